/* For ops that expand into others, and compute in another type than they are given. */
#ifndef SN_KERNELS_OPS_ELEMENTWISE_AS_TYPE_H
#define SN_KERNELS_OPS_ELEMENTWISE_AS_TYPE_H

#include <sennet/ops/cast.h>

/* As sn_cast, but NULL and a tensor that has the type come back as they are. Its type must be known. */
static inline sn_tensor *sn__as_type(sn_scope *scope, sn_tensor *x, sn_dtype dtype) {
  return !x || sn_tensor_dtype(x) == dtype ? x : sn_cast(scope, x, dtype);
}

#endif
