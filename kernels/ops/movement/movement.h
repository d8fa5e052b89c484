/* The movement ops, as a model's passes see them.
 *
 * Where a public function takes a looser form than the parameters here, it expands into one of these classes
 * once the shapes are known. So a pass only ever meets these forms, and may submit them itself. */
#ifndef SN_KERNELS_OPS_MOVEMENT_MOVEMENT_H
#define SN_KERNELS_OPS_MOVEMENT_MOVEMENT_H

#include "kernels/dispatch/op.h"

#include <sennet/ops/movement.h>

/* One element of any type, in the first bytes. The others are zero. */
typedef union sn__element {
  uint64_t bits;
  unsigned char bytes[8];
} sn__element;

/* Reshape, flatten, squeeze and unsqueeze. Whatever its parameters, it is a view of all of input 0 with the
 * shape of op->out[0]. Make one with sn_reshape. */
extern const sn__op_class sn__reshape_class;

/* As sn_reshape, but a size of 0 stands for that of the same axis of x. */
sn_tensor *sn__reshape_copying(sn_scope *scope, sn_tensor *x, sn_shape shape);

/* Its parameter is the sn_axes permutation, with no negative axis. It is a view if only axes of size 1 move.
 */
extern const sn__op_class sn__transpose_class;

/* The parameter of each is the sn_shape that its public function takes. */
extern const sn__op_class sn__expand_class, sn__tile_class;

/* The parameter of each is an int, which sn__join_axis resolves. A concat of one input is a view. Input 1 of
 * a split, if it is there, holds the sizes. A split into contiguous ranges expands into slices instead. */
extern const sn__op_class sn__concat_class, sn__split_class;

static inline int sn__join_axis(const sn__op *op) {
  int axis = *(const int *)op->params;
  return axis < 0 ? axis + op->in[0].shape.rank : axis;
}

/* Along each axis i, place j of the result is place starts[i] + j * steps[i] of the input. An axis of the
 * result with under two places has a step of 1. A contiguous range is a view. */
typedef struct sn__slice_params {
  sn_shape shape; /* of the result */
  int64_t starts[SN_MAX_RANK], steps[SN_MAX_RANK];
} sn__slice_params;
extern const sn__op_class sn__slice_class;

/* The inverse: a copy of input 0, in which that slice is replaced by the elements of input 1, in order. */
extern const sn__op_class sn__paste_class;

/* One entry for each axis of input 0, and zeros after those. A negative one crops. Input 1 is usually left
 * out; if it is there, it holds the value. A pad of nothing is a view. */
typedef struct sn__pad_params {
  int64_t before[SN_MAX_RANK], after[SN_MAX_RANK];
  sn__element value; /* in the type of input 0, so `bits` is 0 for a pad of zeros */
  sn_pad_mode mode;
} sn__pad_params;
extern const sn__op_class sn__pad_class;

/* Depth-to-space and space-to-depth. */
typedef struct sn__block_params {
  int64_t height, width;
  sn_block_order order;
  sn_layout layout;
  bool to_space;
} sn__block_params;
extern const sn__op_class sn__block_class;

#endif
