/* The ops that pack a convolution's weights. Their parameters have no padding, since they are keys, and say
 * nothing of the image's size. */
#ifndef SN_KERNELS_OPS_CONV_WEIGHTS_H
#define SN_KERNELS_OPS_CONV_WEIGHTS_H

#include "kernels/dispatch/op.h"
#include "kernels/gemm/gemm.h"

/* Finds a weight in any layout. Channels count within their group, and taps in row-major order. */
typedef struct sn__weight_strides {
  int64_t origin, group, out, in, tap;
} sn__weight_strides;

/* Packed matrices, in the order [group][block][tap set]. A block is `block` of the group's output channels,
 * with zeros past the last. A tap's number splits into its set, its place in the depth and its place among
 * the columns:
 *
 *   rows     [depth tap][input channel]
 *   columns  [column tap][channel of the block] */
typedef struct sn__matrix_weights {
  sn__weight_strides from;
  sn__gemm_layout layout;
  int64_t groups, in, out, block;
  int64_t tap_sets, depth_taps, column_taps;
  int64_t set_stride; /* between the weights of one set and the next */
} sn__matrix_weights;
extern const sn__op_class sn__matrix_weights_class;

/* One filter for each output channel, as kernels/simd/depthwise.h wants them. */
typedef struct sn__depthwise_weights {
  int64_t origin, channel_stride, tap_stride;
  int64_t channels, taps;
} sn__depthwise_weights;
extern const sn__op_class sn__depthwise_weights_class;

/* A layout with its columns rounded up to whole vectors, which are faster to store, for products in scratch.
 */
static inline sn__gemm_layout sn__whole_vector_layout(sn__isa isa, int64_t depth, int64_t columns) {
  sn__gemm_layout layout = sn__gemm_layout_for(isa, depth, columns);
  layout.columns = sn__round_up(columns, sn__gemm_kernels_for((sn__isa)layout.isa)->lanes);
  return layout;
}

#endif
