/* Takes the result of a vector comparison to where a branch can test it. */
#ifndef SN_KERNELS_SIMD_LANE_BITS_H
#define SN_KERNELS_SIMD_LANE_BITS_H

#include "kernels/simd/vector.h"

/* Bit i says whether a comparison held in lane i. */
INLINE uint32_t lane_bits(vi held) {
#if defined(SN__BUILD_AVX512)
  return _mm512_movepi32_mask((__m512i)held);
#elif defined(SN__BUILD_AVX2)
  return (uint32_t)_mm256_movemask_ps((vf)held);
#elif defined(SN__BUILD_SSE2)
  return (uint32_t)_mm_movemask_ps((vf)held);
#elif defined(SN__BUILD_NEON)
  return (uint32_t)vaddvq_s32(held & (1 << vi_lanes()));
#else
  uint32_t bits = 0;
  for (int lane = 0; lane < LANES; lane++) bits |= (uint32_t)(held[lane] & 1) << lane;
  return bits;
#endif
}

#endif
