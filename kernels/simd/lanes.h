/* Work across the lanes of a vector, and on the last few lanes of a row. */
#ifndef SN_KERNELS_SIMD_LANES_H
#define SN_KERNELS_SIMD_LANES_H

#include "kernels/simd/vector.h"

#include <stdbool.h>

/* For a loop over a remainder, which the compiler would otherwise copy out for each possible count. */
#ifdef __clang__
#define KEEP_ROLLED _Pragma("clang loop unroll(disable)")
#else
#define KEEP_ROLLED _Pragma("GCC unroll 1")
#endif

/* The greatest lane of a vector without NaN. */
INLINE float vf_greatest(vf v) {
#if defined(SN__BUILD_AVX512)
  return _mm512_reduce_max_ps(v);
#elif defined(SN__BUILD_AVX2) || defined(SN__BUILD_SSE2)
#if defined(SN__BUILD_AVX2)
  __m128 quad = _mm_max_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
#else
  __m128 quad = v;
#endif
  quad = _mm_max_ps(quad, _mm_movehl_ps(quad, quad));
  return _mm_cvtss_f32(_mm_max_ss(quad, _mm_shuffle_ps(quad, quad, 1)));
#elif defined(SN__BUILD_NEON)
  return vmaxvq_f32(v);
#else
  float greatest = v[0];
  for (int lane = 1; lane < LANES; lane++) greatest = v[lane] > greatest ? v[lane] : greatest;
  return greatest;
#endif
}

INLINE vi vf_is_nan(vf v) {
  return v != v; /* NOLINT(misc-redundant-expression) */
}

INLINE bool vf_has_nan(vf v) {
#if defined(SN__BUILD_AVX512)
  return _mm512_cmp_ps_mask(v, v, _CMP_UNORD_Q) != 0;
#elif defined(SN__BUILD_AVX2)
  return _mm256_movemask_ps(_mm256_cmp_ps(v, v, _CMP_UNORD_Q)) != 0;
#elif defined(SN__BUILD_SSE2)
  return _mm_movemask_ps(_mm_cmpunord_ps(v, v)) != 0;
#else
  bool found = false;
  for (int lane = 0; lane < LANES; lane++) found |= __builtin_isnan(v[lane]) != 0;
  return found;
#endif
}

/* Lane i of the result is lane from[i] of `v`, modulo LANES. */
INLINE vf vf_pick_lanes(vf v, vi from) {
#if defined(SN__BUILD_AVX512)
  return _mm512_permutexvar_ps((__m512i)from, v);
#elif defined(SN__BUILD_AVX2)
  return _mm256_permutevar8x32_ps(v, (__m256i)from);
#else
  vf picked = v;
  for (int lane = 0; lane < LANES; lane++) picked[lane] = v[from[lane] & (LANES - 1)];
  return picked;
#endif
}

/* The first `count` lanes of `v`, and `rest` in the others. */
INLINE vf vf_keep_first(vf v, ptrdiff_t count, float rest) {
  return vf_select(vi_lanes() < (int32_t)count, v, vf_splat(rest));
}

/* A whole vector if `left` elements fill one, and otherwise just those. */
INLINE vf vf_load_up_to(const float *from, ptrdiff_t left) {
  return __builtin_expect(left >= LANES, 1) ? vf_load(from) : vf_load_first(from, left);
}

INLINE void vf_store_up_to(float *to, vf v, ptrdiff_t left) {
  if (__builtin_expect(left >= LANES, 1))
    vf_store(to, v);
  else
    vf_store_first(to, v, left);
}

/* Work down columns takes a few rows at a time, so that their sums stay in registers. Those rows are far
 * apart: the prefetcher follows one stream in each of several pages, but not several in one. */
enum { STREAMS = 4 };

typedef struct row_set {
  int64_t first, count, gap;
} row_set;

INLINE int64_t row_sets(int64_t rows) {
  return (rows + STREAMS - 1) / STREAMS;
}

/* Only the last set may have fewer than STREAMS rows. */
INLINE row_set row_set_at(int64_t rows, int64_t index) {
  int64_t gap = rows / STREAMS;
  return index < gap ? (row_set){.first = index, .count = STREAMS, .gap = gap}
                     : (row_set){.first = gap * STREAMS, .count = rows % STREAMS, .gap = 1};
}

#endif
