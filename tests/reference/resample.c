#include "tests/reference/resample.h"

#include <math.h>

static double clamp(double value, double low, double high) {
  return fmin(fmax(value, low), high);
}

static double kernel(sn_interpolation interpolation, double offset, double a) {
  double d = fabs(offset);
  if (interpolation == SN_INTERPOLATE_LINEAR) return d < 1 ? 1 - d : 0;
  if (d < 1) return (a + 2) * d * d * d - (a + 3) * d * d + 1;
  return d > 1 && d < 2 ? a * d * d * d - 5 * a * d * d + 8 * a * d - 4 * a : 0;
}

typedef struct axis_resize {
  double in, out, extent, start, end;
} axis_resize;

static double place_of(double i, axis_resize a, sn_resize_coordinates coordinates) {
  double centre = (i + 0.5) * a.in / a.extent;
  switch (coordinates) {
  case SN_RESIZE_HALF_PIXEL: return centre - 0.5;
  case SN_RESIZE_HALF_PIXEL_SYMMETRIC: return a.in / 2 * (1 - a.out / a.extent) + centre - 0.5;
  case SN_RESIZE_PYTORCH_HALF_PIXEL: return a.out == 1 ? 0 : centre - 0.5;
  case SN_RESIZE_ALIGN_CORNERS: return a.out == 1 ? 0 : i * (a.in - 1) / (a.out - 1);
  case SN_RESIZE_ASYMMETRIC: return i * a.in / a.extent;
  case SN_RESIZE_TF_HALF_PIXEL: return centre;
  default: return (a.start + (a.end - a.start) * (a.out == 1 ? 0.5 : i / (a.out - 1))) * (a.in - 1);
  }
}

static double rounded(double place, sn_resize_rounding rounding) {
  double below = floor(place), part = place - below;
  bool up[] = {part > 0.5, part >= 0.5, false, part > 0};
  return below + up[rounding];
}

static double interpolate(const double *line, int64_t stride, double place, axis_resize a,
                          const sn_resize_options *o) {
  if (o->interpolation == SN_INTERPOLATE_NEAREST)
    return line[(int64_t)clamp(rounded(place, o->rounding), 0, a.in - 1) * stride];
  double squeeze = o->antialias ? fmin(1, a.extent / a.in) : 1, sum = 0, total = 0;
  for (int64_t j = (int64_t)(place - 2 / squeeze) - 1; j <= (int64_t)(place + 2 / squeeze) + 1; j++) {
    double weight =
        kernel(o->interpolation, ((double)j - place) * squeeze, o->cubic_a != 0 ? o->cubic_a : -0.75);
    if (weight == 0 || (o->exclude_outside && (j < 0 || j >= (int64_t)a.in))) continue;
    sum += weight * line[(int64_t)clamp((double)j, 0, a.in - 1) * stride];
    total += weight;
  }
  return sum / total;
}

static array resize_axis(array x, int axis, axis_resize a, const sn_resize_options *o) {
  sn_shape shape = x.shape;
  shape.dims[axis] = (int64_t)a.out;
  array y = array_zeros(x.dtype, shape);
  int64_t stride = 1;
  for (int later = axis + 1; later < shape.rank; later++) stride *= shape.dims[later];
  for (int64_t i = 0; i < y.count; i++) {
    const double *line = x.data + i / stride / shape.dims[axis] * x.shape.dims[axis] * stride + i % stride;
    y.data[i] =
        interpolate(line, stride, place_of((double)(i / stride % shape.dims[axis]), a, o->coordinates), a, o);
  }
  return y;
}

static void fill_outside(array y, int axis, axis_resize a, double value) {
  for (int64_t i = 0; i < y.count; i++) {
    int64_t at[SN_MAX_RANK];
    array_coordinates(&y.shape, i, at);
    double place = place_of((double)at[axis], a, SN_RESIZE_CROP);
    if (place < 0 || place > a.in - 1) y.data[i] = value;
  }
}

static array saturated(array x) {
  if (x.dtype < SN_I8 || x.dtype > SN_U64) return x;
  double span = ldexp(1, 8 * (int)sn_dtype_size(x.dtype)), lowest = x.dtype <= SN_I64 ? -span / 2 : 0;
  array y = array_zeros(SN_F64, x.shape);
  for (int64_t i = 0; i < y.count; i++) y.data[i] = clamp(x.data[i], lowest, lowest + span - 1);
  return y;
}

array naive_resize(array x, const int64_t *sizes, const double *extents, const sn_resize_options *o) {
  bool crops = o->coordinates == SN_RESIZE_CROP;
  axis_resize axes[SN_MAX_RANK];
  for (int i = 0; i < o->axes.count; i++) {
    axes[i] = (axis_resize){(double)x.shape.dims[o->axes.axes[i]], (double)sizes[i],
                            extents ? extents[i] : (double)sizes[i], o->crop_start[i], o->crop_end[i]};
    if (crops || axes[i].extent != axes[i].in) x = resize_axis(x, o->axes.axes[i], axes[i], o);
  }
  for (int i = 0; i < o->axes.count && crops; i++)
    fill_outside(x, o->axes.axes[i], axes[i], o->outside_value);
  return o->interpolation == SN_INTERPOLATE_NEAREST ? x : saturated(x);
}

/* The sum of a sample's weighted corners, or the largest of them. */
static double roi_sample(const double *plane, double height, double width, double y, double x, bool max) {
  if (y < -1 || y > height || x < -1 || x > width) return 0;
  y = clamp(y, 0, height - 1);
  x = clamp(x, 0, width - 1);
  double result = max ? -INFINITY : 0;
  for (int down = 0; down < 2; down++) {
    for (int right = 0; right < 2; right++) {
      double row = floor(y) + down, column = floor(x) + right;
      double corner = (1 - fabs(row - y)) * (1 - fabs(column - x)) *
                      plane[(int64_t)(fmin(row, height - 1) * width + fmin(column, width - 1))];
      result = max ? fmax(result, corner) : result + corner;
    }
  }
  return result;
}

array naive_roi_align(array x, array regions, array batch_indices, int64_t height, int64_t width,
                      const sn_roi_align_options *o) {
  const int64_t *dims = x.shape.dims;
  array y = array_zeros(x.dtype, SN_SHAPE(regions.shape.dims[0], dims[1], height, width));
  double scale = o->spatial_scale != 0 ? o->spatial_scale : 1;
  for (int64_t i = 0; i < y.count; i++) {
    int64_t at[SN_MAX_RANK], samples[2];
    array_coordinates(&y.shape, i, at);
    double start[2], bin[2];
    for (int axis = 0; axis < 2; axis++) {
      const double *ends = regions.data + 4 * at[0] + 1 - axis;
      double length = (ends[2] - ends[0]) * scale;
      bin[axis] = (o->unaligned ? fmax(length, 1) : length) / (double)y.shape.dims[2 + axis];
      start[axis] = ends[0] * scale - (o->unaligned ? 0 : 0.5) + (double)at[2 + axis] * bin[axis];
      samples[axis] = o->samples ? o->samples : (int64_t)fmax(0, ceil(bin[axis]));
    }
    int64_t image = batch_indices.data ? (int64_t)batch_indices.data[at[0]] : 0,
            count = samples[0] * samples[1];
    const double *plane = x.data + (image * dims[1] + at[1]) * dims[2] * dims[3];
    for (int64_t s = 0; s < count; s++) {
      int64_t row = s / samples[1], column = s % samples[1];
      double value = roi_sample(plane, (double)dims[2], (double)dims[3],
                                start[0] + ((double)row + 0.5) * bin[0] / (double)samples[0],
                                start[1] + ((double)column + 0.5) * bin[1] / (double)samples[1],
                                o->pooling == SN_ROI_MAX);
      y.data[i] = o->pooling == SN_ROI_AVERAGE ? y.data[i] + value / (double)count
                  : s                          ? fmax(y.data[i], value)
                                               : value;
    }
  }
  return y;
}

static double reflect(double place, double low, double high) {
  if (low == high) return low;
  while (place < low || place > high) place = place < low ? 2 * low - place : 2 * high - place;
  return place;
}

/* Samples the axes of `shape` from `axis` on, in the block of elements that starts at `data`. */
static double grid_sample_from(const double *data, const sn_shape *shape, int axis, const double *point,
                               const sn_grid_sample_options *o) {
  if (axis == shape->rank) return *data;
  int64_t stride = 1;
  for (int later = axis + 1; later < shape->rank; later++) stride *= shape->dims[later];
  double last = (double)shape->dims[axis] - 1, low = o->align_corners ? 0 : -0.5, high = last - low, sum = 0;
  double place = low + (point[shape->rank - 1 - axis] + 1) / 2 * (high - low);
  if (o->padding == SN_GRID_BORDER && (place < low || place > high)) place = clamp(place, 0, last);
  for (int step = -1; step <= 2; step++) {
    double j = floor(place) + step;
    double weight = o->interpolation == SN_INTERPOLATE_NEAREST ? j == nearbyint(place)
                                                               : kernel(o->interpolation, j - place, -0.75);
    if (weight == 0 || (o->padding == SN_GRID_ZEROS && (j < 0 || j > last))) continue;
    j = o->padding == SN_GRID_REFLECT ? reflect(j, low, high) : clamp(j, 0, last);
    sum += weight * grid_sample_from(data + (int64_t)j * stride, shape, axis + 1, point, o);
  }
  return sum;
}

array naive_grid_sample(array x, array grid, const sn_grid_sample_options *options) {
  sn_shape shape = x.shape;
  int64_t in_pixels = 1, out_pixels = 1;
  for (int axis = 2; axis < shape.rank; axis++) {
    in_pixels *= x.shape.dims[axis];
    out_pixels *= shape.dims[axis] = grid.shape.dims[axis - 1];
  }
  array y = array_zeros(x.dtype, shape);
  for (int64_t i = 0; i < y.count; i++) {
    int64_t plane = i / out_pixels, point = plane / shape.dims[1] * out_pixels + i % out_pixels;
    y.data[i] = grid_sample_from(x.data + plane * in_pixels, &x.shape, 2,
                                 grid.data + point * (shape.rank - 2), options);
  }
  return y;
}
