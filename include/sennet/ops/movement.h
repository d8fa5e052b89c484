/* Ops that rearrange elements without computing on them, and ops that make simple tensors.
 *
 * They take every element type and keep every bit. A negative axis counts from the end.
 *
 * Like every op, these submit jobs and never block, on whichever thread has the scope. They borrow their
 * operands, and return a tensor that the scope owns, or NULL with the cause recorded in the scope. */
#ifndef SENNET_OPS_MOVEMENT_H
#define SENNET_OPS_MOVEMENT_H

#include <sennet/tensor.h>

SN_BEGIN_DECLS

/* Views. These four submit no job: the result shares the storage and fences of `x`, so a write to either
 * shows in both. If the shape of `x` is or was pending, or `x` was computed from such a tensor, the result is
 * a copy, so that timing never decides. */

/* The elements of `x`, in order, under another shape. One size may be -1, and is then worked out. */
SN_API sn_tensor *sn_reshape(sn_scope *scope, sn_tensor *x, sn_shape shape);

/* A matrix whose rows are the axes before `axis`, and whose columns are the rest. `axis` may equal the rank.
 */
SN_API sn_tensor *sn_flatten(sn_scope *scope, sn_tensor *x, int axis);

/* Drops the given axes, which must have size 1, or every axis of size 1 if the list is empty. */
SN_API sn_tensor *sn_squeeze(sn_scope *scope, sn_tensor *x, sn_axes axes);

/* Inserts axes of size 1. `axes` are their places in the result. */
SN_API sn_tensor *sn_unsqueeze(sn_scope *scope, sn_tensor *x, sn_axes axes);

/* Copies. The result never shares storage with an input. */

/* Axis i of the result is axis perm.axes[i] of `x`. SN_AXES(0, 2, 3, 1) turns NCHW into NHWC. */
SN_API sn_tensor *sn_transpose(sn_scope *scope, sn_tensor *x, sn_axes perm);

/* Broadcasts `x` against `shape`, as an elementwise op would. A size of 1 in `shape` keeps that of `x`. */
SN_API sn_tensor *sn_expand(sn_scope *scope, sn_tensor *x, sn_shape shape);

/* Repeats the whole of `x`, repeats.dims[i] times along axis i. `repeats` has the rank of `x`. */
SN_API sn_tensor *sn_tile(sn_scope *scope, sn_tensor *x, sn_shape repeats);

/* Joins one or more tensors along `axis`. They agree in type, and in size along every other axis. */
SN_API sn_tensor *sn_concat(sn_scope *scope, sn_tensor *const *inputs, size_t count, int axis);

/* Cuts `x` along `axis` into `count` parts, whose `sizes` add up to that of the axis. With NULL for `sizes`,
 * each part takes size / count, rounded up, or what is left. On failure every part is NULL. */
SN_API sn_status sn_split(sn_scope *scope, sn_tensor *x, int axis, const int64_t *sizes, sn_tensor **parts,
                          size_t count);

/* Places start, start + step, ... along an axis, up to but without `end`. A negative start or end counts from
 * the end of the axis, and both are then clamped to it. So an end of INT64_MAX runs to the last place, and
 * with a negative step INT64_MIN runs to the first. The step is not 0. */
typedef struct sn_axis_slice {
  int axis;
  int64_t start, end, step;
} sn_axis_slice;

/* Slices `count` different axes, and keeps the others whole. */
SN_API sn_tensor *sn_strided_slice(sn_scope *scope, sn_tensor *x, const sn_axis_slice *slices, size_t count);

/* The same for one axis and a step of 1. */
SN_API sn_tensor *sn_slice(sn_scope *scope, sn_tensor *x, int axis, int64_t start, int64_t end);

/* What surrounds the elements a b c. A pad may be longer than its axis: the pattern goes on. */
typedef enum sn_pad_mode {
  SN_PAD_CONSTANT = 0,  /* v v | a b c | v v */
  SN_PAD_REFLECT = 1,   /* c b | a b c | b a */
  SN_PAD_SYMMETRIC = 2, /* b a | a b c | c b */
  SN_PAD_EDGE = 3,      /* a a | a b c | c c */
  SN_PAD_WRAP = 4       /* b c | a b c | a b */
} sn_pad_mode;

typedef struct sn_pad_options {
  size_t size;
  /* Elements to add at each end of an axis. A negative number crops, before anything is added. */
  int64_t before[SN_MAX_RANK], after[SN_MAX_RANK];
  sn_axes axes; /* the axes that `before` and `after` speak of; by default 0, 1, 2, ... */
  sn_pad_mode mode;
  double value;            /* for SN_PAD_CONSTANT; converted as sn_cast would */
  sn_tensor *value_tensor; /* in place of `value`: one element of the type of `x` */
} sn_pad_options;

/* sn_pad(s, x, SN_OPTIONS(sn_pad_options, .before = {0, 0, 1, 1}, .after = {0, 0, 1, 1})) */
SN_API sn_tensor *sn_pad(sn_scope *scope, sn_tensor *x, const sn_pad_options *options);

/* How the deep image's channels are numbered, from the slowest part to the fastest. */
typedef enum sn_block_order {
  SN_BLOCK_DCR = 0, /* block row, block column, channel */
  SN_BLOCK_CRD = 1  /* channel, block row, block column: a pixel shuffle */
} sn_block_order;

typedef struct sn_block_options {
  size_t size;
  sn_block_order order;
  sn_layout layout; /* of both `x` and the result */
} sn_block_options;

/* Spreads the channels of each pixel of a rank-4 image over a block of pixels. */
SN_API sn_tensor *sn_depth_to_space(sn_scope *scope, sn_tensor *x, int64_t block_height, int64_t block_width,
                                    const sn_block_options *options);

/* The inverse: gathers each block of pixels into the channels of one. */
SN_API sn_tensor *sn_space_to_depth(sn_scope *scope, sn_tensor *x, int64_t block_height, int64_t block_width,
                                    const sn_block_options *options);

/* Keep the upper or the lower triangle of each matrix in the last two axes, and zero the rest. The triangle
 * includes `diagonal`, which is 0 for the main one, and positive above it. */
SN_API sn_tensor *sn_triu(sn_scope *scope, sn_tensor *x, int64_t diagonal);
SN_API sn_tensor *sn_tril(sn_scope *scope, sn_tensor *x, int64_t diagonal);

/* A copy of the same bits, as another type of the same size, which may not be bool. */
SN_API sn_tensor *sn_bit_cast(sn_scope *scope, sn_tensor *x, sn_dtype dtype);

/* New tensors. */

/* Every element is `value`, converted as sn_cast would. For an integer that no double holds, use sn_expand.
 */
SN_API sn_tensor *sn_fill(sn_scope *scope, sn_dtype dtype, sn_shape shape, double value);

/* A matrix with ones on `diagonal`, as sn_triu counts it, and zeros elsewhere. */
SN_API sn_tensor *sn_eye(sn_scope *scope, sn_dtype dtype, int64_t rows, int64_t columns, int64_t diagonal);

/* The vector start, start + step, ... up to but without `end`. Each operand is one number, and all have the
 * type of the result. Unless they are constants, the result's shape is pending. */
SN_API sn_tensor *sn_range(sn_scope *scope, sn_tensor *start, sn_tensor *end, sn_tensor *step);

/* The sizes of the axes of `x`, as a vector of i64. */
SN_API sn_tensor *sn_shape_of(sn_scope *scope, sn_tensor *x);

SN_END_DECLS
#endif
