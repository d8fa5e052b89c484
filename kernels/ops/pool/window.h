/* The geometry of a sliding window, for pooling, convolution and their gradients.
 *
 * Every image is taken to have three spatial axes: depth, height and width. Those that it lacks come first,
 * with size 1. Kernels, strides, dilations and pads are below 2^31, so a padded coordinate cannot overflow.
 */
#ifndef SN_KERNELS_OPS_POOL_WINDOW_H
#define SN_KERNELS_OPS_POOL_WINDOW_H

#include "kernels/dispatch/op.h"

#include <sennet/ops/pool.h>

enum { SN__DEPTH, SN__HEIGHT, SN__WIDTH };

/* Tap k of output o reads coordinate o * stride + k * dilation - pad_begin. */
typedef struct sn__window_axis {
  int64_t in, out;
  int64_t kernel, stride, dilation; /* each at least 1 */
  int64_t pad_begin, pad_end;
} sn__window_axis;

typedef struct sn__geometry {
  int rank; /* how many of the axes the image really has */
  int64_t batch, channels;
  sn__window_axis axes[SN_MAX_WINDOW_RANK];
  int64_t in_pixels, out_pixels, taps; /* products over the axes, each at most SN__MAX_ELEMENTS */
} sn__geometry;

/* Checks `window` against an image of shape `x`, or rejects the op. `kernel` is NULL for a pool. For a
 * convolution it has the weights' size along each of the image's spatial axes. */
bool sn__window_resolve(sn__op *op, const sn_window *window, const sn_shape *x, sn_layout layout,
                        const int64_t *kernel, bool ceil_mode, sn__geometry *geometry);

/* The first half of that, for a transposed convolution, which has its own rule for sizes. It leaves `out` and
 * `out_pixels` zero, and the pads as the window gives them. */
bool sn__window_check(sn__op *op, const sn_window *window, const sn_shape *x, sn_layout layout,
                      const int64_t *kernel, sn__geometry *geometry);

/* The shape of a result with this many channels. */
sn_shape sn__geometry_output(const sn__geometry *geometry, int64_t channels, sn_layout layout);

/* The distance from a window's first tap to just past its last. */
static inline int64_t sn__window_extent(const sn__window_axis *axis) {
  return (axis->kernel - 1) * axis->dilation + 1;
}

static inline int64_t sn__window_coordinate(const sn__window_axis *axis, int64_t output, int64_t tap) {
  return output * axis->stride + tap * axis->dilation - axis->pad_begin;
}

/* [begin, end), where begin <= end. */
typedef struct sn__span {
  int64_t begin, end;
} sn__span;

/* The taps of one output that fall inside the image. */
sn__span sn__window_taps(const sn__window_axis *axis, int64_t output);

/* The outputs for which one tap falls inside the image. */
sn__span sn__window_outputs(const sn__window_axis *axis, int64_t tap);

/* The outputs for which every tap does. */
sn__span sn__window_interior(const sn__window_axis *axis);

typedef enum sn__window_fill { SN__FILL_ZERO, SN__FILL_REFLECT, SN__FILL_EDGE } sn__window_fill;

/* The element that stands at a coordinate of a padded axis of `size`, or -1 for a zero. */
static inline int64_t sn__window_source(int64_t coordinate, int64_t size, sn__window_fill fill) {
  if (coordinate >= 0 && coordinate < size) return coordinate;
  if (fill == SN__FILL_ZERO || size == 0) return -1;
  if (fill == SN__FILL_EDGE || size == 1) return coordinate < 0 ? 0 : size - 1;
  int64_t period = 2 * (size - 1), phase = (coordinate < 0 ? -coordinate : coordinate) % period;
  return phase < size ? phase : period - phase;
}

/* The permutation that takes an image from SN_NCHW to SN_NHWC. */
static inline sn_axes sn__to_channels_last(int rank) {
  sn_axes perm = {.count = rank};
  for (int axis = 1; axis < rank; axis++) perm.axes[axis] = axis + 1 < rank ? axis + 1 : 1;
  return perm;
}

#endif
