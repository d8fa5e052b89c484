#include "kernels/ops/pool/window.h"

static bool check_entries(sn__op *op, const char *name, const int64_t *entries, int rank) {
  for (int i = 0; i < SN_MAX_WINDOW_RANK; i++) {
    if (entries[i] < 0 || entries[i] > INT32_MAX)
      return sn__reject(op, SN_ERROR_ARGUMENT, "%s[%d] is %" PRId64 ", outside 0 to 2^31 - 1", name, i,
                        entries[i]);
    if (entries[i] && i >= rank)
      return sn__reject(op, SN_ERROR_ARGUMENT, "%s[%d] is set, but x has %d spatial axes", name, i, rank);
  }
  return true;
}

static bool check_window(sn__op *op, const sn_window *window, int rank) {
  if (!check_entries(op, "kernel", window->kernel, rank) ||
      !check_entries(op, "strides", window->strides, rank) ||
      !check_entries(op, "dilations", window->dilations, rank) ||
      !check_entries(op, "pads_begin", window->pads_begin, rank) ||
      !check_entries(op, "pads_end", window->pads_end, rank))
    return false;
  if ((unsigned)window->auto_pad > SN_AUTO_PAD_VALID)
    return sn__reject(op, SN_ERROR_ARGUMENT, "%d is not an auto_pad mode", (int)window->auto_pad);
  for (int i = 0; i < rank; i++)
    if (window->auto_pad != SN_AUTO_PAD_NONE && (window->pads_begin[i] || window->pads_end[i]))
      return sn__reject(op, SN_ERROR_ARGUMENT, "pads and auto_pad cannot both be set");
  return true;
}

static bool check_weights(sn__op *op, int axis, int64_t size, int64_t stated) {
  if (size < 1 || size > INT32_MAX)
    return sn__reject(op, SN_ERROR_SHAPE, "the weights have %" PRId64 " taps along spatial axis %d", size,
                      axis);
  if (stated && stated != size)
    return sn__reject(op, SN_ERROR_SHAPE, "kernel[%d] is %" PRId64 " but the weights have %" PRId64, axis,
                      stated, size);
  return true;
}

bool sn__window_check(sn__op *op, const sn_window *window, const sn_shape *x, sn_layout layout,
                      const int64_t *kernel, sn__geometry *geometry) {
  int rank = x->rank - 2;
  if (rank < 1 || rank > SN_MAX_WINDOW_RANK)
    return sn__reject(op, SN_ERROR_SHAPE, "x needs a batch, channels and 1 to 3 spatial axes, but is %s",
                      sn__shape_text(x).text);
  if (!sn__op_expect_layout(op, layout) || !check_window(op, window, rank)) return false;

  const int64_t *sizes = x->dims + (layout == SN_NHWC ? 1 : 2);
  *geometry = (sn__geometry){.rank = rank,
                             .batch = x->dims[0],
                             .channels = x->dims[layout == SN_NHWC ? rank + 1 : 1],
                             .in_pixels = 1,
                             .taps = 1};
  for (int i = rank - SN_MAX_WINDOW_RANK; i < rank; i++) {
    sn__window_axis *axis = &geometry->axes[i + SN_MAX_WINDOW_RANK - rank];
    *axis = (sn__window_axis){.in = 1, .kernel = 1, .stride = 1, .dilation = 1};
    if (i < 0) continue;
    if (kernel && !check_weights(op, i, kernel[i], window->kernel[i])) return false;
    axis->in = sizes[i];
    axis->kernel = kernel ? kernel[i] : sn__max(window->kernel[i], 1);
    axis->stride = sn__max(window->strides[i], 1);
    axis->dilation = sn__max(window->dilations[i], 1);
    axis->pad_begin = window->pads_begin[i];
    axis->pad_end = window->pads_end[i];
    geometry->in_pixels *= axis->in;
    geometry->taps = sn__size_mul(geometry->taps, axis->kernel);
    if (sn__window_extent(axis) > INT32_MAX || geometry->taps > SN__MAX_ELEMENTS)
      return sn__reject(op, SN_ERROR_LIMIT, "the kernel is too large along spatial axis %d", i);
  }
  return true;
}

static void pad_to_same(sn__window_axis *axis, bool odd_at_end) {
  axis->out = sn__ceil_div(axis->in, axis->stride);
  int64_t total = sn__max((axis->out - 1) * axis->stride + sn__window_extent(axis) - axis->in, 0);
  axis->pad_begin = odd_at_end ? total / 2 : total - total / 2;
  axis->pad_end = total - axis->pad_begin;
}

/* Negative if not even one window fits. */
static int64_t count_windows(const sn__window_axis *axis, bool ceil_mode) {
  int64_t slack = axis->in + axis->pad_begin + axis->pad_end - sn__window_extent(axis);
  if (ceil_mode) slack += axis->stride - 1;
  if (slack < 0) return -1;
  int64_t last = slack / axis->stride;
  return ceil_mode && sn__window_coordinate(axis, last, 0) >= axis->in ? last : last + 1;
}

bool sn__window_resolve(sn__op *op, const sn_window *window, const sn_shape *x, sn_layout layout,
                        const int64_t *kernel, bool ceil_mode, sn__geometry *geometry) {
  if (!sn__window_check(op, window, x, layout, kernel, geometry)) return false;
  geometry->out_pixels = 1;
  for (int i = 0; i < SN_MAX_WINDOW_RANK; i++) {
    sn__window_axis *axis = &geometry->axes[i];
    if (window->auto_pad == SN_AUTO_PAD_SAME_UPPER || window->auto_pad == SN_AUTO_PAD_SAME_LOWER)
      pad_to_same(axis, window->auto_pad == SN_AUTO_PAD_SAME_UPPER);
    else
      axis->out = count_windows(axis, ceil_mode);
    if (axis->out < 0)
      return sn__reject(op, SN_ERROR_SHAPE,
                        "the kernel spans %" PRId64 " along spatial axis %d, where x has %" PRId64
                        " with its pads",
                        sn__window_extent(axis), i + geometry->rank - SN_MAX_WINDOW_RANK,
                        axis->in + axis->pad_begin + axis->pad_end);
    geometry->out_pixels = sn__size_mul(geometry->out_pixels, axis->out);
    if (geometry->out_pixels > SN__MAX_ELEMENTS)
      return sn__reject(op, SN_ERROR_LIMIT, "the pads make the result too large");
  }
  return true;
}

sn_shape sn__geometry_output(const sn__geometry *geometry, int64_t channels, sn_layout layout) {
  int rank = geometry->rank;
  sn_shape shape = {rank + 2, {geometry->batch}};
  shape.dims[layout == SN_NHWC ? rank + 1 : 1] = channels;
  for (int i = 0; i < rank; i++)
    shape.dims[i + (layout == SN_NHWC ? 1 : 2)] = geometry->axes[i + SN_MAX_WINDOW_RANK - rank].out;
  return shape;
}

/* The i in [0, count) for which start + i * step is in [0, size). Most need no division. */
static sn__span inside(int64_t start, int64_t step, int64_t count, int64_t size) {
  sn__span span = {0, count};
  if (start + (count - 1) * step >= size) span.end = start < size ? sn__ceil_div(size - start, step) : 0;
  if (start < 0) span.begin = sn__min(sn__ceil_div(-start, step), span.end);
  return span;
}

sn__span sn__window_taps(const sn__window_axis *axis, int64_t output) {
  return inside(sn__window_coordinate(axis, output, 0), axis->dilation, axis->kernel, axis->in);
}

sn__span sn__window_outputs(const sn__window_axis *axis, int64_t tap) {
  return inside(sn__window_coordinate(axis, 0, tap), axis->stride, axis->out, axis->in);
}

sn__span sn__window_interior(const sn__window_axis *axis) {
  int64_t end = sn__window_outputs(axis, axis->kernel - 1).end;
  return (sn__span){sn__min(sn__window_outputs(axis, 0).begin, end), end};
}
