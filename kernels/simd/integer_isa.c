#include "kernels/simd/integer_isa.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

static bool has_dots(sn__integer_isa isa) {
#if defined(__x86_64__)
  /* Older compilers cannot ask about AVX-VNNI by name. */
  enum { AVX_VNNI_BIT = 1 << 4 };
  unsigned eax, ebx, ecx, edx;
  if (isa == SN__ISA_AVX_VNNI)
    return sn__isa_available(SN__ISA_AVX2) && __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && eax >= 1 &&
           __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax & AVX_VNNI_BIT);
  return isa == SN__ISA_AVX512_VNNI && sn__isa_available(SN__ISA_AVX512) &&
         __builtin_cpu_supports("avx512vnni");
#elif defined(__aarch64__)
  return isa == SN__ISA_NEON_DOT && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP);
#else
  (void)isa;
  return false;
#endif
}

bool sn__integer_isa_available(sn__integer_isa isa) {
  return (int)isa < SN__ISA_COUNT ? sn__isa_available((sn__isa)isa) : has_dots(isa);
}

sn__integer_isa sn__isa_with_dots(sn__isa isa) {
  static const sn__integer_isa extended[] = {[SN__ISA_BASELINE] = SN__ISA_NEON_DOT,
                                             [SN__ISA_AVX2] = SN__ISA_AVX_VNNI,
                                             [SN__ISA_AVX512] = SN__ISA_AVX512_VNNI};
  return isa != SN__ISA_WIDE && has_dots(extended[isa]) ? extended[isa] : (sn__integer_isa)isa;
}
