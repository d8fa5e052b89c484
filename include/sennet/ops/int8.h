/* Convolution of 8-bit codes, in images with 1 to 3 spatial axes. A code stands for (code - zero) * scale.
 *
 * Mark the weights constant, so that they are packed once, and keep images in SN_NHWC between layers.
 *
 * Like every op, this submits jobs and never blocks, on whichever thread has the scope. It borrows its
 * operands, and returns a tensor that the scope owns, or NULL with the cause recorded in the scope. */
#ifndef SENNET_OPS_INT8_H
#define SENNET_OPS_INT8_H

#include <sennet/ops/elementwise.h>
#include <sennet/ops/pool.h>

SN_BEGIN_DECLS

typedef struct sn_quantised_conv_options {
  size_t size;
  sn_layout input_layout, output_layout;
  /* The channels split into this many groups, each with its own filters; 0 means 1. */
  int64_t groups;
  /* Each scale is f32, and each zero point has the type of its codes. They have one element, except that
   * those of `w` may have one for each filter. NULL stands for a scale of 1, or a zero point of 0. */
  sn_tensor *x_scale, *x_zero_point;
  sn_tensor *w_scale, *w_zero_point;
  sn_tensor *y_scale, *y_zero_point;
  /* The result's type: SN_I32 for the sums themselves, SN_F32 for their values, or SN_U8 or SN_I8 for the
   * codes of those. By default it is the type of `y_zero_point`; or u8 with a `y_scale`; or f32 with another
   * scale; or else i32. */
  sn_dtype dtype;
  /* Applied to the values, before they become codes. */
  sn_activation activation;
} sn_quantised_conv_options;

/* Slides the filters `w`, whose layout is SN_OIHW, over `x`, as ONNX's ConvInteger and QLinearConv do. Each
 * is u8 or i8, and padding holds the zero point. The sums are exact on every CPU, and wrap as i32 does.
 * `bias` has an element for each filter, or is NULL: i32 is added to the sums, and f32 to their values. Codes
 * are rounded to nearest even, and saturate. */
SN_API sn_tensor *sn_quantised_conv(sn_scope *scope, sn_tensor *x, sn_tensor *w, sn_tensor *bias,
                                    const sn_window *window, const sn_quantised_conv_options *options);

SN_END_DECLS
#endif
