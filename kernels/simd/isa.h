/* Instruction sets, and how a kernel table is found for one.
 *
 * Each vector source in this folder is compiled once per instruction set and exports a table of functions:
 *
 *   SN__DECLARE_KERNELS(sn__cast_kernels);         in its header, after the table's typedef
 *   SN__DEFINE_KERNELS(sn__cast_kernels) = {...};  in its source
 *   sn__cast_kernels_for(op->isa)                  where an op is planned or run */
#ifndef SN_KERNELS_SIMD_ISA_H
#define SN_KERNELS_SIMD_ISA_H

#include <stdbool.h>

typedef enum sn__isa {
  SN__ISA_BASELINE, /* 4 lanes: SSE2 on x86-64, NEON on AArch64, and plain C elsewhere */
  SN__ISA_AVX2,     /* 8 lanes, with FMA and F16C */
  SN__ISA_AVX512,   /* 16 lanes, with F, BW, DQ and VL */
  SN__ISA_WIDE,     /* the 16-lane code without AVX-512, to test it on any CPU; see the wide_lanes option */
  SN__ISA_COUNT
} sn__isa;

const char *sn__isa_name(sn__isa isa);

/* Whether this build has the kernels and this CPU can run them. */
bool sn__isa_available(sn__isa isa);

#ifdef SN__HAVE_AVX2
#define SN__IF_AVX2(table) &(table)
#else
#define SN__IF_AVX2(table) 0
#endif

#ifdef SN__HAVE_AVX512
#define SN__IF_AVX512(table) &(table)
#else
#define SN__IF_AVX512(table) 0
#endif

#ifdef SN__HAVE_WIDE_LANES
#define SN__IF_WIDE(table) &(table)
#else
#define SN__IF_WIDE(table) 0
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type name. */
#define SN__DECLARE_KERNELS(type)                                                                 \
  extern const type type##_baseline, type##_avx2, type##_avx512, type##_wide;                     \
  static inline const type *type##_for(sn__isa isa) {                                             \
    static const type *const tables[] = {&type##_baseline, SN__IF_AVX2(type##_avx2),              \
                                         SN__IF_AVX512(type##_avx512), SN__IF_WIDE(type##_wide)}; \
    return tables[isa];                                                                           \
  }                                                                                               \
  struct type
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
