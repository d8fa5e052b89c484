/* ONNX's 8-bit and 4-bit floats, and its 4-bit and 2-bit integers. They may be weights, which are widened
 * exactly when they are read. */
#ifndef SN_MODEL_ONNX_NARROW_H
#define SN_MODEL_ONNX_NARROW_H

#include "memory/tensor.h"

typedef struct sn__narrow_type {
  int bits;       /* 0 for a type that is not narrow */
  sn_dtype dtype; /* what it is widened to */
} sn__narrow_type;

/* For any of ONNX's TensorProto.DataType. */
sn__narrow_type sn__narrow_type_of(int64_t data_type);

/* Widens, in place, a new tensor whose storage starts with its elements as the file packs them. */
void sn__widen_narrow(sn_tensor *tensor, int64_t data_type);

/* The bits that each element had in the file, if the tensor is such a weight or a view of one. Otherwise, and
 * for NULL, 0. */
static inline int sn__narrow_bits(const sn_tensor *tensor) {
  return tensor && tensor->buffer ? tensor->buffer->narrow_bits : 0;
}

#endif
