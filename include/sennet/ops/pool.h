/* Pooling, and the window that it shares with convolution.
 *
 * An image has a batch axis, a channel axis and 1 to 3 spatial axes, in either sn_layout. These ops take f32,
 * f16 and bf16, and sn_max_pool takes i8 and u8 too.
 *
 * Like every op, these submit jobs and never block, on whichever thread has the scope. They borrow their
 * operands, and return a tensor that the scope owns, or NULL with the cause recorded in the scope. */
#ifndef SENNET_OPS_POOL_H
#define SENNET_OPS_POOL_H

#include <sennet/tensor.h>

SN_BEGIN_DECLS

#define SN_MAX_WINDOW_RANK 3

/* The two SAME modes pad just enough for ceil(size / stride) outputs, half at each end. */
typedef enum sn_auto_pad {
  SN_AUTO_PAD_NONE = 0,       /* the window's own pads */
  SN_AUTO_PAD_SAME_UPPER = 1, /* an odd element goes at the end */
  SN_AUTO_PAD_SAME_LOWER = 2, /* an odd element goes at the beginning */
  SN_AUTO_PAD_VALID = 3       /* no padding */
} sn_auto_pad;

/* How a kernel slides over an image. Entry i is for spatial axis i, so a picture's height comes first, and
 * entries past the image's last axis must be zero. No entry may exceed 2^31 - 1.
 *
 *   {.kernel = {3, 3}, .strides = {2, 2}, .auto_pad = SN_AUTO_PAD_SAME_UPPER} */
typedef struct sn_window {
  int64_t kernel[SN_MAX_WINDOW_RANK];    /* 0 means the weights' size in a convolution, and 1 in a pool */
  int64_t strides[SN_MAX_WINDOW_RANK];   /* 0 means 1 */
  int64_t dilations[SN_MAX_WINDOW_RANK]; /* the distance between taps; 0 means 1 */
  int64_t pads_begin[SN_MAX_WINDOW_RANK];
  int64_t pads_end[SN_MAX_WINDOW_RANK];
  sn_auto_pad auto_pad; /* with any but SN_AUTO_PAD_NONE, the pads must be zero */
} sn_window;

typedef struct sn_pool_options {
  size_t size;
  sn_layout input_layout, output_layout;
  /* Keeps a last window that overhangs the padded image, unless it would start past the image itself. */
  bool ceil_mode;
  /* Average only: padding counts in the divisor. */
  bool count_padding;
  /* Indices only: they count as if the first spatial axis were the contiguous one. */
  bool column_major_indices;
} sn_pool_options;

/* The largest element under each window. Padding never wins, and a NaN always does. A window that holds only
 * padding gives minus infinity, or the lowest integer. */
SN_API sn_tensor *sn_max_pool(sn_scope *scope, sn_tensor *x, const sn_window *window,
                              const sn_pool_options *options);

/* The same, and `*indices` says where each first occurs: an i64 tensor of the result's shape and layout. An
 * index counts the elements of x in NCHW order, whatever its layout, and is -1 for a window of padding. */
SN_API sn_tensor *sn_max_pool_with_indices(sn_scope *scope, sn_tensor *x, const sn_window *window,
                                           sn_tensor **indices, const sn_pool_options *options);

/* The mean under each window. It is 0 for a window that holds only padding. */
SN_API sn_tensor *sn_average_pool(sn_scope *scope, sn_tensor *x, const sn_window *window,
                                  const sn_pool_options *options);

/* The p-norm under each window, for p > 0. */
SN_API sn_tensor *sn_lp_pool(sn_scope *scope, sn_tensor *x, const sn_window *window, double p,
                             const sn_pool_options *options);

/* Each channel's maximum or mean over all spatial axes, which are kept with size 1. There may be any number
 * of them. The mean of no elements is NaN. Of the options, only the layouts apply. */
SN_API sn_tensor *sn_global_max_pool(sn_scope *scope, sn_tensor *x, const sn_pool_options *options);
SN_API sn_tensor *sn_global_average_pool(sn_scope *scope, sn_tensor *x, const sn_pool_options *options);

/* Returns the global average, and sets `*variance` to each channel's mean squared distance from it. */
SN_API sn_tensor *sn_global_mean_variance(sn_scope *scope, sn_tensor *x, sn_tensor **variance,
                                          const sn_pool_options *options);

/* Undoes sn_max_pool_with_indices as far as it can: a tensor of `shape` that is zero, but for each element of
 * x at the place that its index counts to in row-major order. It takes any type. */
SN_API sn_tensor *sn_max_unpool(sn_scope *scope, sn_tensor *x, sn_tensor *indices, sn_shape shape);

/* Adds up overlapping blocks, as in overlap-add or PyTorch's fold. x is [batch, channels * taps, blocks] of
 * any number type, with a block for each place of the window over the spatial sizes `image`. The result is
 * SN_NCHW. */
SN_API sn_tensor *sn_col2im(sn_scope *scope, sn_tensor *x, sn_shape image, const sn_window *window);

SN_END_DECLS
#endif
