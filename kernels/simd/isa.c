#include "kernels/simd/isa.h"

const char *sn__isa_name(sn__isa isa) {
  static const char *const names[SN__ISA_COUNT] = {"baseline", "avx2", "avx512", "wide"};
#ifdef __aarch64__
  if (isa == SN__ISA_BASELINE) return "neon";
#endif
  return names[isa];
}

bool sn__isa_available(sn__isa isa) {
#ifdef SN__HAVE_AVX2
  /* Every CPU with AVX2 and FMA has F16C, which older compilers cannot ask about. */
  bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (isa == SN__ISA_AVX2) return avx2;
#endif
#ifdef SN__HAVE_AVX512
  if (isa == SN__ISA_AVX512)
    return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#endif
#ifdef SN__HAVE_WIDE_LANES
  if (isa == SN__ISA_WIDE) return true;
#endif
  return isa == SN__ISA_BASELINE;
}
