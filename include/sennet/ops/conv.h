/* Convolution and transposed convolution of images with 1 to 3 spatial axes, in f32, f16 or bf16.
 *
 * Mark the weights constant, so that they are packed once, and keep images in SN_NHWC between layers.
 *
 * Like every op, these submit jobs and never block, on whichever thread has the scope. They borrow their
 * operands, and return a tensor that the scope owns, or NULL with the cause recorded in the scope. */
#ifndef SENNET_OPS_CONV_H
#define SENNET_OPS_CONV_H

#include <sennet/ops/elementwise.h>
#include <sennet/ops/movement.h>
#include <sennet/ops/pool.h>

SN_BEGIN_DECLS

/* The order of the weights' axes. O has every output channel, I the input channels of one group, and HW
 * stands for all of the spatial axes. */
typedef enum sn_weight_layout { SN_OIHW = 0, SN_OHWI = 1, SN_HWIO = 2 } sn_weight_layout;

typedef struct sn_conv_options {
  size_t size;
  sn_layout input_layout, output_layout;
  sn_weight_layout weight_layout;
  /* The channels split into this many groups, each with its own filters; 0 means 1. One group for each input
   * channel makes a depthwise convolution. */
  int64_t groups;
  /* What the window's pads hold: zeros, SN_PAD_REFLECT or SN_PAD_EDGE. Not for sn_conv_transpose. */
  sn_pad_mode pad_mode;

  /* Added after the bias. It has the result's layout and shape, except that it may lack the last channels. */
  sn_tensor *residual;
  /* Applied last: an activation, or PRelu with one slope for each output channel, but not both. */
  sn_activation activation;
  sn_tensor *slope;

  /* For sn_conv_transpose alone: elements added at the end of each spatial axis. */
  int64_t output_padding[SN_MAX_WINDOW_RANK];
  /* For sn_conv_transpose alone: the result's spatial sizes, from which the pads then follow. An odd element
   * of padding goes at the beginning, or at the end under SN_AUTO_PAD_SAME_UPPER. */
  int64_t output_size[SN_MAX_WINDOW_RANK];

  /* Rules out Winograd's algorithm for 3x3 kernels. That is up to three times as fast, but it rounds a few
   * times more coarsely. */
  bool no_winograd;
} sn_conv_options;

/* Slides the filters `w` over `x` without flipping them, as ONNX's Conv does. `bias` has one element for each
 * output channel, or is NULL. A NULL window has strides of 1 and no padding. */
SN_API sn_tensor *sn_conv(sn_scope *scope, sn_tensor *x, sn_tensor *w, sn_tensor *bias,
                          const sn_window *window, const sn_conv_options *options);

/* The adjoint of sn_conv with the same weights and window. So O has the channels of `x`, and I the result's
 * channels in one group. Along each axis the result's size is
 *
 *   stride * (size - 1) + dilation * (kernel - 1) + 1 + output_padding - pad_begin - pad_end
 *
 * and under the two SAME modes it is stride * size. */
SN_API sn_tensor *sn_conv_transpose(sn_scope *scope, sn_tensor *x, sn_tensor *w, sn_tensor *bias,
                                    const sn_window *window, const sn_conv_options *options);

SN_END_DECLS
#endif
