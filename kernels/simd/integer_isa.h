/* The instruction sets of the integer products, which go beyond those of isa.h by dot-product instructions.
 *
 * Only the sources in the build's `integer_sources` are compiled for them. Integer sums are exact, so using
 * those instructions or not changes no bit of a result. */
#ifndef SN_KERNELS_SIMD_INTEGER_ISA_H
#define SN_KERNELS_SIMD_INTEGER_ISA_H

#include "kernels/simd/isa.h"

/* The values below SN__ISA_COUNT are those of sn__isa. */
typedef enum sn__integer_isa {
  SN__ISA_AVX_VNNI = SN__ISA_COUNT,
  SN__ISA_AVX512_VNNI,
  SN__ISA_NEON_DOT,
  SN__INTEGER_ISA_COUNT
} sn__integer_isa;

/* Whether this build has the kernels and this CPU can run them. */
bool sn__integer_isa_available(sn__integer_isa isa);

/* `isa` with its dot-product instructions where they are available, and otherwise `isa` itself. */
sn__integer_isa sn__isa_with_dots(sn__isa isa);

#ifdef __aarch64__
#define SN__IF_AARCH64(table) &(table)
#else
#define SN__IF_AARCH64(table) 0
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type name. */
#define SN__DECLARE_INTEGER_KERNELS(type)                                                      \
  extern const type type##_baseline, type##_avx2, type##_avx512, type##_wide, type##_avx_vnni, \
      type##_avx512_vnni, type##_neon_dot;                                                     \
  static inline const type *type##_for(sn__integer_isa isa) {                                  \
    static const type *const tables[] = {&type##_baseline,                                     \
                                         SN__IF_AVX2(type##_avx2),                             \
                                         SN__IF_AVX512(type##_avx512),                         \
                                         SN__IF_WIDE(type##_wide),                             \
                                         SN__IF_AVX2(type##_avx_vnni),                         \
                                         SN__IF_AVX512(type##_avx512_vnni),                    \
                                         SN__IF_AARCH64(type##_neon_dot)};                     \
    return tables[isa];                                                                        \
  }                                                                                            \
  struct type
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
