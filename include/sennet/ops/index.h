/* Ops that read or write the places that another tensor names.
 *
 * They take data of every element type. Indices are i32 or i64, and a negative one counts from the end of its
 * axis. One that is out of range fails the job with SN_ERROR_RANGE, and the message gives it.
 *
 * Like every op, these submit jobs and never block, on whichever thread has the scope. They borrow their
 * operands, and return a tensor that the scope owns, or NULL with the cause recorded in the scope. */
#ifndef SENNET_OPS_INDEX_H
#define SENNET_OPS_INDEX_H

#include <sennet/tensor.h>

SN_BEGIN_DECLS

/* Picks slices along `axis`, which gives way to the axes of `indices`. For axis 1:
 * result[a, i, j, b] = x[a, indices[i, j], b]. */
SN_API sn_tensor *sn_gather(sn_scope *scope, sn_tensor *x, sn_tensor *indices, int axis);

/* Picks one element for each index. `indices` has the rank of `x`, and is no larger along the other axes. For
 * axis 1: result[a, i, b] = x[a, indices[a, i, b], b]. */
SN_API sn_tensor *sn_gather_elements(sn_scope *scope, sn_tensor *x, sn_tensor *indices, int axis);

/* Picks one slice for each tuple of coordinates along the last axis of `indices`. The first `batch_axes` axes
 * of the two go together. With one of those, and pairs:
 * result[n, i, b] = x[n, indices[n, i, 0], indices[n, i, 1], b]. */
SN_API sn_tensor *sn_gather_nd(sn_scope *scope, sn_tensor *x, sn_tensor *indices, int batch_axes);

/* How an update meets the element in its place. Updates to one place apply in their row-major order, so the
 * last one that is set wins. Integers wrap, min and max pass a NaN on, and for bool, add is or and mul is
 * and. */
typedef enum sn_scatter_op {
  SN_SCATTER_SET = 0,
  SN_SCATTER_ADD = 1,
  SN_SCATTER_MUL = 2,
  SN_SCATTER_MIN = 3,
  SN_SCATTER_MAX = 4,
  SN_SCATTER_MEAN = 5 /* of the element and its updates; integers are exact and round down; not for bool */
} sn_scatter_op;

/* A copy of `x`, with `updates` applied to the places that sn_gather_elements would read. */
SN_API sn_tensor *sn_scatter_elements(sn_scope *scope, sn_tensor *x, sn_tensor *indices, sn_tensor *updates,
                                      int axis, sn_scatter_op op);

/* A copy of `x`, with `updates` applied to the places that sn_gather_nd would read with no batch axes. */
SN_API sn_tensor *sn_scatter_nd(sn_scope *scope, sn_tensor *x, sn_tensor *indices, sn_tensor *updates,
                                sn_scatter_op op);

/* Inserts an axis of size `depth`, which is on at each index and off elsewhere. `values` holds off and then
 * on, in the result's type; NULL stands for f32 0 and 1. Here indices may be any numbers, which are
 * truncated, and one that is out of range turns nothing on. */
SN_API sn_tensor *sn_one_hot(sn_scope *scope, sn_tensor *indices, sn_tensor *values, int64_t depth, int axis);

/* Keeps the slices along `axis` for which a vector of bool is true. Those past its end are dropped. The
 * result's shape is pending. */
SN_API sn_tensor *sn_compress(sn_scope *scope, sn_tensor *x, sn_tensor *condition, int axis);

/* Reverses the first lengths[b] steps of each sequence b, and copies the rest. `time_axis` is 0 or 1, and the
 * batch is the other. A length must be from 0 to the size of that axis. */
SN_API sn_tensor *sn_reverse_sequence(sn_scope *scope, sn_tensor *x, sn_tensor *lengths, int time_axis);

typedef struct sn_unique_options {
  size_t size;
  bool unsorted; /* keeps the order in which they first occur */
} sn_unique_options;

/* The distinct slices along `axis`, in rising order. -0 equals 0, and all NaNs are one value, the largest.
 * Three vectors of i64 go to the pointers that are not NULL: where each slice of the result first occurs in
 * x, where each slice of x is in the result, and how often each slice of the result occurs. The sizes that
 * depend on data are pending. */
SN_API sn_tensor *sn_unique(sn_scope *scope, sn_tensor *x, int axis, sn_tensor **firsts, sn_tensor **inverse,
                            sn_tensor **counts, const sn_unique_options *options);

SN_END_DECLS
#endif
