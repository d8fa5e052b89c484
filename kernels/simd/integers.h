/* Vectors of narrow integers, and their dot products, for the instruction set being compiled for. */
#ifndef SN_KERNELS_SIMD_INTEGERS_H
#define SN_KERNELS_SIMD_INTEGERS_H

#include "kernels/simd/lanes.h"

/* The build gives the sets with dot products their suffix. */
#ifdef SN__INTEGER_SUFFIX
#define SN__JOIN(type, suffix) type##_##suffix
#define SN__SUFFIXED(type, suffix) SN__JOIN(type, suffix)
#define SN__DEFINE_INTEGER_KERNELS(type) const type SN__SUFFIXED(type, SN__INTEGER_SUFFIX)
#else
#define SN__DEFINE_INTEGER_KERNELS(type) SN__DEFINE_KERNELS(type)
#endif

/* Whether one instruction sums four products of bytes. The 16-lane test build acts as if one did. */
#if defined(SN__INTEGER_SUFFIX) && \
    (defined(__AVX512VNNI__) || defined(__AVXVNNI__) || defined(__ARM_FEATURE_DOTPROD))
#define SN__HAS_DOTS
#elif defined(SN__BUILD_WIDE)
#define SN__HAS_DOTS
#endif

/* An intrinsic of the x86 vector in use, and its type. */
#if defined(SN__BUILD_AVX512)
#define X86(name) _mm512_##name
typedef __m512i x86_vector;
#elif defined(SN__BUILD_AVX2)
#define X86(name) _mm256_##name
typedef __m256i x86_vector;
#elif defined(SN__BUILD_SSE2)
#define X86(name) _mm_##name
typedef __m128i x86_vector;
#endif

typedef int16_t vs __attribute__((vector_size(LANES * 4)));
typedef uint16_t vus __attribute__((vector_size(LANES * 4)));

INLINE vi vi_load(const void *from) {
  vi v;
  memcpy(&v, from, sizeof v);
  return v;
}

INLINE void vi_store(void *to, vi v) {
  memcpy(to, &v, sizeof v);
}

/* Four bytes in every lane. */
INLINE vi vi_load_splat(const void *from) {
  int32_t word;
  memcpy(&word, from, sizeof word);
  return vi_splat(word);
}

/* These two wrap. */
INLINE vi vi_add(vi a, vi b) {
  return (vi)((vu)a + (vu)b);
}

INLINE vi vi_multiply_add(vi a, vi b, vi c) {
  return (vi)((vu)a * (vu)b + (vu)c);
}

INLINE vf vf_from_ints(vi v) {
  return __builtin_convertvector(v, vf);
}

/* The nearest integers, with ties to even. Magnitudes are under 2^22. */
INLINE vi vi_round(vf v) {
#if defined(X86)
  return (vi)X86(cvtps_epi32)(v);
#elif defined(SN__BUILD_NEON)
  return vcvtnq_s32_f32(v);
#else
  const vf shift = vf_splat(0x1.8p23F);
  return (vi)(v + shift) - (vi)shift;
#endif
}

/* LANES unsigned bytes, one in each lane. */
INLINE vi vi_load_bytes(const uint8_t *from) {
#if defined(SN__BUILD_AVX512)
  return (vi)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
#elif defined(SN__BUILD_AVX2)
  return (vi)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from));
#else
  typedef uint8_t bytes __attribute__((vector_size(LANES)));
  bytes narrow;
  memcpy(&narrow, from, sizeof narrow);
  return __builtin_convertvector(narrow, vi);
#endif
}

/* Twice LANES signed bytes, as i16. */
INLINE vi vi_load_widened(const int8_t *from) {
#if defined(SN__BUILD_AVX512)
  return (vi)_mm512_cvtepi8_epi16(_mm256_loadu_si256((const void *)from));
#elif defined(SN__BUILD_AVX2)
  return (vi)_mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)from));
#elif defined(SN__BUILD_SSE2)
  const __m128i bytes = _mm_loadl_epi64((const void *)from);
  return (vi)_mm_srai_epi16(_mm_unpacklo_epi8(bytes, bytes), 8);
#else
  vs wide = {0};
  for (int i = 0; i < 2 * LANES; i++) wide[i] = from[i];
  return (vi)wide;
#endif
}

/* The low byte of each lane. */
INLINE void vi_store_bytes(uint8_t *to, vi v) {
#if defined(SN__BUILD_AVX512)
  _mm_storeu_si128((void *)to, _mm512_maskz_cvtepi32_epi8(0xffff, (__m512i)v));
#elif defined(SN__BUILD_AVX2)
  const __m256i quads = _mm256_shuffle_epi8((__m256i)v, _mm256_set1_epi32(0x0c080400));
  _mm_storel_epi64((void *)to,
                   _mm_unpacklo_epi32(_mm256_castsi256_si128(quads), _mm256_extracti128_si256(quads, 1)));
#else
  typedef uint8_t bytes __attribute__((vector_size(LANES)));
  const bytes narrow = __builtin_convertvector(v, bytes);
  memcpy(to, &narrow, sizeof narrow);
#endif
}

/* Byte `index` of each lane, as unsigned. */
INLINE vi vi_byte(vi v, const int index) {
#if defined(SN__BUILD_AVX2) || defined(SN__BUILD_AVX512)
  if (index == 1 || index == 2)
    return (vi)X86(shuffle_epi8)((x86_vector)v, (x86_vector)((vi_lanes() % 4 * 4 + index) | ~0xff));
#endif
  return (vi)(((vu)v >> (8 * index)) & 0xff);
}

/* In each lane, the sum of the two products of its i16. */
INLINE vi vi_pair_products(vi a, vi b) {
#if defined(X86)
  return (vi)X86(madd_epi16)((x86_vector)a, (x86_vector)b);
#elif defined(SN__BUILD_NEON)
  return vpaddq_s32(vmull_s16(vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b)),
                    vmull_high_s16((int16x8_t)a, (int16x8_t)b));
#else
  return vi_add((a >> 16) * (b >> 16), ((vi)((vu)a << 16) >> 16) * ((vi)((vu)b << 16) >> 16));
#endif
}

/* In each i16, the sum of the two products of its bytes, which the caller knows to fit. Those of `u` are
 * unsigned, and those of `s` signed. */
INLINE vi vi_byte_pair_products(vi u, vi s) {
#if defined(SN__BUILD_AVX2) || defined(SN__BUILD_AVX512)
  return (vi)X86(maddubs_epi16)((x86_vector)u, (x86_vector)s);
#else
  return (vi)(((vus)u & 0xff) * (vus)((vs)((vus)s << 8) >> 8) + ((vus)u >> 8) * (vus)((vs)s >> 8));
#endif
}

#ifdef SN__HAS_DOTS
/* Adds to each lane the four products of its bytes. Those of `s` are signed. Those of `u` are unsigned,
 * except on NEON, where they are signed too. */
INLINE vi vi_dot(vi sum, vi u, vi s) {
  /* With the intrinsics, GCC copies each sum to another register and back. */
#if defined(SN__BUILD_AVX512)
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(u), "v"(s));
  return sum;
#elif defined(SN__BUILD_AVX2)
  __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(u), "x"(s));
  return sum;
#elif defined(SN__BUILD_NEON)
  return vdotq_s32(sum, (int8x16_t)u, (int8x16_t)s);
#else
  UNROLL for (int i = 0; i < 4; i++) sum =
      vi_multiply_add(vi_byte(u, i), (vi)((vu)s << (24 - 8 * i)) >> 24, sum);
  return sum;
#endif
}
#endif

/* The address is an integer, since it may lie in no object. */
INLINE void prefetch_past(const void *at, int bytes) {
  __builtin_prefetch(
      (const void *)((uintptr_t)at + (uintptr_t)bytes)); /* NOLINT(performance-no-int-to-ptr) */
}

/* Running sums, of i32 and of i16, which wrap. Left to itself a compiler reorders integer additions so that
 * all the products come first and are spilled, or copies each sum from register to register. */
INLINE vi vi_accumulate(vi sum, vi term) {
#if defined(SN__BUILD_AVX2) || defined(SN__BUILD_AVX512)
  __asm__ volatile("vpaddd %1, %0, %0" : "+v"(sum) : "v"(term));
  return sum;
#else
  return vi_add(sum, term);
#endif
}

INLINE vi vi_accumulate_halves(vi sum, vi term) {
#if defined(SN__BUILD_AVX2) || defined(SN__BUILD_AVX512)
  __asm__ volatile("vpaddw %1, %0, %0" : "+v"(sum) : "v"(term));
  return sum;
#else
  return (vi)((vus)sum + (vus)term);
#endif
}

#endif
