/* Between 8-bit codes in memory and vectors of floats. Only the sources in this folder include it.
 *
 * Codes are written a *quad* at a time: four vectors of floats make one vector of bytes. */
#ifndef SN_KERNELS_SIMD_CODED_VECTOR_H
#define SN_KERNELS_SIMD_CODED_VECTOR_H

#include "kernels/simd/integers.h"
#include "kernels/simd/quantiser.h"

enum { QUAD = 4 * LANES };

typedef uint8_t vb __attribute__((vector_size(QUAD)));

/* Adding this to a float of under 2^22 rounds it to an integer, to even, which is then in the low bits. */
#define ROUNDER 0x1.8p23F

/* A whole vector if `left` bytes fill one. Otherwise just those, and zeros. */
INLINE vi vi_load_bytes_up_to(const uint8_t *from, ptrdiff_t left) {
  if (__builtin_expect(left >= LANES, 1)) return vi_load_bytes(from);
#if defined(SN__BUILD_AVX512)
  return (vi)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8((__mmask16)((1U << left) - 1), from));
#else
  uint64_t words[2] = {0};
  KEEP_ROLLED for (ptrdiff_t i = 0; i < left; i++) words[LANES > 8 && i >= 8] |= (uint64_t)from[i]
                                                                                 << (i % 8 * 8);
  return vi_load_bytes((const uint8_t *)words);
#endif
}

/* The first `count` bytes, from 1 to QUAD. */
INLINE void vb_store_first(uint8_t *to, vb v, ptrdiff_t count) {
  if (__builtin_constant_p(count)) {
    memcpy(to, &v, (size_t)count);
    return;
  }
#if defined(SN__BUILD_AVX512)
  _mm512_mask_storeu_epi8(to, UINT64_MAX >> (QUAD - count), (__m512i)v);
#else
  const uint8_t *from = (const uint8_t *)&v;
  UNROLL for (int piece = QUAD; piece > 0; piece /= 2) {
    if (!(count & piece)) continue;
    memcpy(to, from, (size_t)piece);
    to += piece;
    from += piece;
  }
#endif
}

/* Turns codes of either type into their distance from the zero point: a code goes into the low bits of
 * ROUNDER, and one subtraction takes both that and the zero point away. */
typedef struct decoder {
  vi key;
  vf offset;
} decoder;

INLINE decoder decoder_for(sn__quantiser quantiser) {
  return (decoder){.key = (vi)vf_splat(ROUNDER) | sn__sign_bit(quantiser.dtype),
                   .offset = vf_splat(ROUNDER + (float)sn__unsigned_zero(quantiser))};
}

INLINE vf decode(const decoder *d, vi bytes) {
  return (vf)(bytes ^ d->key) - d->offset;
}

/* The reverse, which clamps and rounds to even. NaN gives the lowest code that the bounds allow. */
typedef struct encoder {
  vf low, high;
  vi zero;  /* in each 16 bits */
  vb least; /* the unsigned code of `low` */
  vb flip;
} encoder;

INLINE encoder encoder_for(sn__quantiser quantiser, sn__steps bounds) {
  const int32_t zero = sn__unsigned_zero(quantiser);
  return (encoder){.low = vf_splat(bounds.low),
                   .high = vf_splat(bounds.high),
                   .zero = vi_splat(zero * 0x10001),
                   .least = (vb){0} + (uint8_t)((uint32_t)vi_round(vf_splat(bounds.low))[0] + (uint32_t)zero),
                   .flip = (vb){0} + (uint8_t)sn__sign_bit(quantiser.dtype)};
}

/* Only the first `vectors` of the quad count. If the caller knows that no step is NaN or beyond 2^31, and
 * that the upper bound is the greatest code's, the saturation of the narrowing instructions does most of the
 * clamp.
 */
INLINE vb encode_as(const encoder *e, const vf steps[4], int vectors, bool saturates) {
#if !defined(X86) && !defined(SN__BUILD_NEON)
  saturates = false;
#endif
  vi v[4] = {{0}};
  UNROLL for (int i = 0; i < vectors; i++) v[i] =
      vi_round(saturates ? steps[i] : vf_min(vf_max(steps[i], e->low), e->high));
  UNROLL for (int i = vectors; i < 4; i++) v[i] = v[i - vectors];
#if defined(X86)
  const x86_vector zero = (x86_vector)e->zero;
  const x86_vector low = X86(adds_epi16)(X86(packs_epi32)((x86_vector)v[0], (x86_vector)v[1]), zero);
  const x86_vector high = X86(adds_epi16)(X86(packs_epi32)((x86_vector)v[2], (x86_vector)v[3]), zero);
  x86_vector packed = X86(packus_epi16)(low, high);
  if (saturates) packed = X86(max_epu8)(packed, (x86_vector)e->least);
  const vb bytes = (vb)packed ^ e->flip;
  /* Those work within each 16 bytes. */
  const vi order = vi_lanes() % (LANES / 4) * 4 + vi_lanes() / (LANES / 4);
  return LANES == 4 ? bytes : (vb)vf_pick_lanes((vf)bytes, order);
#elif defined(SN__BUILD_NEON)
  const int16x8_t low = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(v[0]), v[1]), (int16x8_t)e->zero);
  const int16x8_t high = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(v[2]), v[3]), (int16x8_t)e->zero);
  vb bytes = vqmovun_high_s16(vqmovun_s16(low), high);
  if (saturates) bytes = vmaxq_u8(bytes, e->least);
  return bytes ^ e->flip;
#else
  vb bytes;
  UNROLL for (int i = 0; i < 4; i++) vi_store_bytes((uint8_t *)&bytes + i * LANES, v[i] + e->zero);
  return bytes ^ e->flip;
#endif
}

INLINE vb encode(const encoder *e, const vf steps[4], int vectors) {
  return encode_as(e, steps, vectors, false);
}

/* Covers a row of `columns` with calls of `piece(..., first column, vectors, count)`. All but the last have
 * whole vectors, and constants for the last two arguments. An instrumented build makes the same calls from
 * one place, since four copies of each piece take it minutes to compile. */
#ifdef SN__NO_UNROLLING
INLINE int piece_columns(int64_t left) {
  return left >= QUAD ? QUAD : left >= 2 * LANES ? 2 * LANES : left >= LANES ? LANES : (int)left;
}

#define EACH_QUAD(columns, piece, ...)                                        \
  for (int64_t at_ = 0; at_ < (columns); at_ += piece_columns((columns)-at_)) \
  piece(__VA_ARGS__, at_, (piece_columns((columns)-at_) + LANES - 1) / LANES, piece_columns((columns)-at_))
#else
#define EACH_QUAD(columns, piece, ...)                                             \
  do {                                                                             \
    int64_t at_ = 0;                                                               \
    for (; at_ + QUAD <= (columns); at_ += QUAD) piece(__VA_ARGS__, at_, 4, QUAD); \
    if (at_ + 2 * LANES <= (columns)) {                                            \
      piece(__VA_ARGS__, at_, 2, 2 * LANES);                                       \
      at_ += 2 * LANES;                                                            \
    }                                                                              \
    if (at_ + LANES <= (columns)) {                                                \
      piece(__VA_ARGS__, at_, 1, LANES);                                           \
      at_ += LANES;                                                                \
    }                                                                              \
    if (at_ < (columns)) piece(__VA_ARGS__, at_, 1, (columns)-at_);                \
  } while (0)
#endif

#endif
