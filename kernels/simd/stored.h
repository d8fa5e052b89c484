/* Reads packed weights, which are floats, or halves with two to a float. */
#ifndef SN_KERNELS_SIMD_STORED_H
#define SN_KERNELS_SIMD_STORED_H

#include "kernels/simd/gemm.h"
#include "kernels/simd/vector.h"

/* Whether f16 widens fast enough to be worth the bytes that it saves. */
#if LANES > 4 || defined(SN__BUILD_NEON)
enum { WIDENS_F16 = true };
#else
enum { WIDENS_F16 = false };
#endif

INLINE vf load_bf16(const void *from) {
#if defined(SN__BUILD_AVX512)
  return (vf)((vu)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from)) << 16);
#elif defined(SN__BUILD_AVX2)
  /* One shuffle, where widening and shifting would be two steps. An index of 0x80 gives a zero. */
  const vu places = (vu)vi_lanes() * 0x02020000U + 0x01008080U;
  return (vf)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(from)), (__m256i)places);
#else
  uint16_t halves __attribute__((vector_size(LANES * 2)));
  memcpy(&halves, from, sizeof halves);
  return (vf)(__builtin_convertvector(halves, vu) << 16);
#endif
}

/* Vector `index` of those that start at `b`. */
INLINE vf load_weights(const float *b, int64_t index, const sn__gemm_storage storage) {
  if (storage == SN__STORED_F32) return vf_load(b + index * LANES);
  const void *halves = b + index * (LANES / 2);
  return storage == SN__STORED_F16 ? vf_load_f16(halves) : load_bf16(halves);
}

#endif
