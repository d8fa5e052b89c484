#include "memory/shape.h"

#include <inttypes.h>
#include <stdio.h>

static const struct {
  const char *name;
  size_t size;
} dtypes[SN__DTYPE_COUNT] = {
    [SN_DTYPE_NONE] = {"none", 0}, [SN_F32] = {"f32", 4},   [SN_F16] = {"f16", 2}, [SN_BF16] = {"bf16", 2},
    [SN_F64] = {"f64", 8},         [SN_I8] = {"i8", 1},     [SN_I16] = {"i16", 2}, [SN_I32] = {"i32", 4},
    [SN_I64] = {"i64", 8},         [SN_U8] = {"u8", 1},     [SN_U16] = {"u16", 2}, [SN_U32] = {"u32", 4},
    [SN_U64] = {"u64", 8},         [SN_BOOL] = {"bool", 1},
};

size_t sn_dtype_size(sn_dtype dtype) {
  return (unsigned)dtype < SN__DTYPE_COUNT ? dtypes[dtype].size : 0;
}

const char *sn_dtype_name(sn_dtype dtype) {
  return (unsigned)dtype < SN__DTYPE_COUNT ? dtypes[dtype].name : "unknown";
}

int64_t sn_shape_count(sn_shape shape) {
  if (shape.rank < 0 || shape.rank > SN_MAX_RANK) return -1;
  int64_t product = 1;
  bool empty = false;
  for (int axis = 0; axis < shape.rank; axis++) {
    if (shape.dims[axis] < 0) return -1;
    empty |= shape.dims[axis] == 0;
    product = sn__size_mul(product, sn__max(shape.dims[axis], 1));
  }
  if (product > SN__MAX_ELEMENTS) return -1;
  return empty ? 0 : product;
}

bool sn__shape_equal(const sn_shape *a, const sn_shape *b) {
  if (a->rank != b->rank) return false;
  for (int axis = 0; axis < a->rank; axis++)
    if (a->dims[axis] != b->dims[axis]) return false;
  return true;
}

int64_t sn__shape_product(const sn_shape *shape, int begin, int end) {
  int64_t product = 1;
  for (int axis = begin; axis < end; axis++) product *= shape->dims[axis];
  return product;
}

void sn__shape_strides(const sn_shape *shape, int64_t strides[SN_MAX_RANK]) {
  int64_t stride = 1;
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    strides[axis] = stride;
    stride *= shape->dims[axis];
  }
}

sn__text sn__shape_text(const sn_shape *shape) {
  sn__text out = {"scalar"};
  if (shape->rank < 0 || shape->rank > SN_MAX_RANK) {
    snprintf(out.text, sizeof out.text, "of rank %d", shape->rank);
    return out;
  }
  size_t length = 0;
  for (int axis = 0; axis < shape->rank; axis++)
    length += (size_t)snprintf(out.text + length, sizeof out.text - length, "%s%" PRId64, axis ? "x" : "",
                               shape->dims[axis]);
  return out;
}

sn_status sn__shape_fault(const sn_shape *shape, const char **why) {
  *why = "which is past the limit of 8 axes";
  if (shape->rank > SN_MAX_RANK) return SN_ERROR_LIMIT;
  *why = shape->rank == -1 ? SN__WHY_NO_RANK : "which is not a valid shape";
  if (shape->rank < 0) return SN_ERROR_SHAPE;
  for (int axis = 0; axis < shape->rank; axis++)
    if (shape->dims[axis] < 0) return SN_ERROR_SHAPE;
  *why = "which is too large: the limit is 2^46 elements";
  return sn_shape_count(*shape) < 0 ? SN_ERROR_LIMIT : SN_OK;
}
