/* The packs that lay out quantised weights in the strips of kernels/simd/blocks.h. Their parameters have no
 * padding. */
#ifndef SN_KERNELS_OPS_QUANTISED_STRIPS_H
#define SN_KERNELS_OPS_QUANTISED_STRIPS_H

#include "kernels/dispatch/op.h"

/* A matrix whose element [k][j] is number k * depth_stride + j * column_stride of an operand. Elements of 2
 * or 4 bits share bytes, the first in the low bits, and then each column starts a byte. */
typedef struct sn__strip_source {
  int64_t depth, columns;
  int64_t depth_stride, column_stride;
  int32_t bits;  /* 32 for floats */
  int32_t shift; /* added to signed codes, to make them unsigned */
} sn__strip_source;

typedef struct sn__strip_params {
  sn__strip_source source;
  int32_t lanes;
  int32_t stored; /* for codes their bits, 4 or 8, and otherwise an sn_dtype that holds every element */
} sn__strip_params;

extern const sn__op_class sn__code_strips_class, sn__scale_strips_class, sn__zero_strips_class;

/* Element `index` of unsigned codes of 2, 4 or 8 bits. */
static inline int sn__packed_code(const uint8_t *codes, int64_t index, int bits) {
  const int64_t bit = index * bits;
  return (codes[bit >> 3] >> (bit & 7)) & ((1 << bits) - 1);
}

#endif
