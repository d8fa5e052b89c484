/* The index ops, as the importer and a model's passes see them. Inputs are in the public functions' order. */
#ifndef SN_KERNELS_OPS_INDEX_INDEX_H
#define SN_KERNELS_OPS_INDEX_INDEX_H

#include "kernels/dispatch/op.h"

#include <sennet/ops/index.h>

/* An element of i32 indices if they are narrow, and otherwise of i64. */
static inline int64_t sn__index_at(const void *indices, bool narrow, int64_t at) {
  return narrow ? ((const int32_t *)indices)[at] : ((const int64_t *)indices)[at];
}

/* Its parameter is the int axis, which may be negative. */
extern const sn__op_class sn__gather_class;

typedef struct sn__one_hot_params {
  int64_t depth;
  int axis;
  bool wraps; /* a negative index counts from the end, and is not simply out of range */
} sn__one_hot_params;
extern const sn__op_class sn__one_hot_class;

#endif
