/* Copies and conversions between element types.
 *
 * Like every op, these submit jobs and never block, on whichever thread has the scope. They borrow their
 * operands, and return a tensor that the scope owns, or NULL with the cause recorded in the scope. */
#ifndef SENNET_OPS_CAST_H
#define SENNET_OPS_CAST_H

#include <sennet/tensor.h>

SN_BEGIN_DECLS

/* A copy of `x`, of any type. With sn_into, this assigns one tensor to another. */
SN_API sn_tensor *sn_copy(sn_scope *scope, sn_tensor *x);

/* Converts between any two types. Floats round to nearest, ties to even. A float becomes an integer by
 * truncation, and saturates, with NaN as 0. Integers wrap. Anything but zero is true. */
SN_API sn_tensor *sn_cast(sn_scope *scope, sn_tensor *x, sn_dtype dtype);

SN_END_DECLS
#endif
