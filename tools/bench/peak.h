/* The multiply-add peak of one core, against which the kernels' benchmarks are read. */
#ifndef TOOLS_BENCH_PEAK_H
#define TOOLS_BENCH_PEAK_H

#include "kernels/simd/isa.h"

#ifdef __x86_64__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

enum { CHAINS = 12, PEAK_STEPS = 20000 };

/* Independent chains of multiply-adds. It returns their floating-point operations. */
#define DEFINE_PEAK(name, lanes, fused)                                                      \
  static double name(void) {                                                                 \
    typedef float vector __attribute__((vector_size((lanes)*4)));                            \
    static volatile float seed = 0.5f;                                                       \
    vector x = seed + (vector){0}, sums[CHAINS];                                             \
    for (int i = 0; i < CHAINS; i++) sums[i] = x + (float)i;                                 \
    for (int step = 0; step < PEAK_STEPS; step++)                                            \
      _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) sums[i] = fused(sums[i], x); \
    _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) x += sums[i];                  \
    seed = x[0] > 0 ? 0.5f : 0.25f;                                                          \
    return 2.0 * (lanes)*CHAINS * PEAK_STEPS;                                                \
  }

#ifdef __aarch64__
#define BASELINE_FMA(sum, x) vfmaq_f32(sum, x, x)
#else
#define BASELINE_FMA(sum, x) ((sum) * (x) + (x))
#endif
DEFINE_PEAK(peak_baseline, 4, BASELINE_FMA)

#ifdef __x86_64__
#define AVX2_FMA(sum, x) _mm256_fmadd_ps(x, x, sum)
#define AVX512_FMA(sum, x) _mm512_fmadd_ps(x, x, sum)
__attribute__((target("avx2,fma"))) static double peak_avx2(void);
__attribute__((target("avx512f"))) static double peak_avx512(void);
DEFINE_PEAK(peak_avx2, 8, AVX2_FMA)
DEFINE_PEAK(peak_avx512, 16, AVX512_FMA)
#endif

/* Keeps the FMA units full for about 100 microseconds, and returns the floating-point operations done. */
static double peak_spell(sn__isa isa) {
#ifdef __x86_64__
  if (isa == SN__ISA_AVX512) return peak_avx512();
  if (isa == SN__ISA_AVX2) return peak_avx2();
#endif
  (void)isa;
  return peak_baseline();
}

#endif
