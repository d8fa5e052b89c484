/* What the kernels of blocks.h share. */
#ifndef SN_KERNELS_SIMD_BLOCKS_VECTOR_H
#define SN_KERNELS_SIMD_BLOCKS_VECTOR_H

#include "kernels/simd/blocks.h"
#include "kernels/simd/integers.h"

/* How far ahead the codes are fetched, in bytes: what arrives from memory within its latency. */
enum { FETCH_DISTANCE = 2048, CACHE_LINE = 64, LOW_NIBBLES = 0x0f0f0f0f };

/* Vector `index` of the scales or the zero points. */
INLINE vf load_factors(const void *table, sn_dtype type, int64_t index) {
  if (type == SN_F32) return vf_load((const float *)table + index * LANES);
  const uint16_t *halves = (const uint16_t *)table + index * LANES;
  if (type == SN_F16) return vf_load_f16(halves);
#if defined(SN__BUILD_AVX512)
  return (vf)((vu)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)halves)) << 16);
#elif defined(SN__BUILD_AVX2)
  return (vf)((vu)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)halves)) << 16);
#else
  typedef uint16_t narrow __attribute__((vector_size(2 * LANES)));
  narrow bits;
  memcpy(&bits, halves, sizeof bits);
  return (vf)(__builtin_convertvector(bits, vu) << 16);
#endif
}

INLINE vi low_nibbles(vi words) {
  return words & LOW_NIBBLES;
}

INLINE vi high_nibbles(vi words) {
  return (vi)((vu)words >> 4) & LOW_NIBBLES;
}

#define EACH_ROW UNROLL for (int i = 0; i < rows; i++)

#endif
