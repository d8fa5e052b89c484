#include "kernels/ops/resample/sampler.h"

bool sn__sampling_describe(sn__op *op, sn__sampling *s, sn_layout layout) {
  const sn_shape *shape = &op->in[0].shape;
  if (!sn__op_expect_layout(op, layout) || !sn__op_expect_type(op, 0, "x", SN__SINGLES)) return false;
  if (shape->rank < 3)
    return sn__reject(op, SN_ERROR_SHAPE, "x is %s, but needs a batch, channels and a spatial axis",
                      sn__shape_text(shape).text);
  int first = layout == SN_NCHW ? 2 : 1;
  int64_t strides[SN_MAX_RANK];
  sn__shape_strides(shape, strides);
  s->layout = layout;
  s->axis_count = shape->rank - 2;
  s->channels = shape->dims[layout == SN_NCHW ? 1 : shape->rank - 1];
  s->in_pixels = sn__shape_product(shape, first, first + s->axis_count);
  for (int axis = 0; axis < s->axis_count; axis++) {
    s->sizes[axis] = shape->dims[first + axis];
    s->strides[axis] = strides[first + axis];
  }
  return true;
}

/* A batch ends with the point that fills it. */
static int64_t tap_capacity(const sn__sampling *s) {
  return sn__round_up(SN__SAMPLER_TAPS + s->point_taps, 16);
}

bool sn__sampling_output(sn__op *op, sn__sampling *s, int64_t images, const int64_t *sizes,
                         int64_t point_taps) {
  sn_shape shape = {s->axis_count + 2, {images}};
  int first = s->layout == SN_NCHW ? 2 : 1;
  shape.dims[s->layout == SN_NCHW ? 1 : shape.rank - 1] = s->channels;
  for (int axis = 0; axis < s->axis_count; axis++) shape.dims[first + axis] = sizes[axis];
  if (!sn__op_output(op, 0, op->in[0].given, shape)) return false;
  if (sn_shape_count(shape) && !s->in_pixels)
    return sn__reject(op, SN_ERROR_SHAPE, "x is %s, which has no pixels to sample",
                      sn__shape_text(&op->in[0].shape).text);
  s->out_pixels = sn__shape_product(&shape, first, first + s->axis_count);
  s->point_taps = point_taps;
  op->scratch_bytes = SN__SAMPLER_POINTS * (int64_t)sizeof(int64_t) +
                      tap_capacity(s) * (int64_t)(sizeof(int64_t) + sizeof(float));
  return true;
}

double sn__sampling_cycles(const sn__op *op, const sn__sampling *s, double taps) {
  int64_t lanes = s->layout == SN_NHWC ? sn__resample_kernels_for(op->isa)->lanes : 1;
  return 40 + taps * (double)(3 + sn__ceil_div(s->channels, lanes) * (lanes > 1 ? 2 : 1));
}

bool sn__sampling_permute(sn_layout *layout, const sn_axes *perm) {
  /* Channels go last if the axes after the batch turn left by one, and first if they turn right. */
  int turning = perm->count - 1, turn = *layout == SN_NCHW ? 1 : turning - 1;
  for (int i = 0; i < turning; i++)
    if (perm->axes[1 + i] != 1 + (i + turn) % turning) return false;
  *layout = *layout == SN_NCHW ? SN_NHWC : SN_NCHW;
  return true;
}

static int64_t pixel_stride(const sn__sampling *s) {
  return s->layout == SN_NHWC ? s->channels : 1;
}

sn__sampler sn__sampler_begin(const sn__tile *tile, const sn__sampling *s, int64_t from, int64_t to,
                              int64_t pixel) {
  int64_t *ends = tile->scratch, *offsets = ends + SN__SAMPLER_POINTS;
  return (sn__sampler){.sampling = s,
                       .tile = tile,
                       .x = (const float *)tile->in[0] + from * s->channels * s->in_pixels,
                       .y =
                           (float *)tile->out[0] + to * s->channels * s->out_pixels + pixel * pixel_stride(s),
                       .ends = ends,
                       .offsets = offsets,
                       .weights = (float *)(offsets + tap_capacity(s))};
}

void sn__sampler_flush(sn__sampler *sampler) {
  const sn__sampling *s = sampler->sampling;
  const sn__resample_kernels *kernels = sn__resample_kernels_for(sampler->tile->op->isa);
  sn__points points = {.offsets = sampler->offsets,
                       .weights = sampler->weights,
                       .ends = sampler->ends,
                       .count = sampler->points,
                       .channels = s->channels,
                       .max = sampler->max};
  if (s->layout == SN_NHWC)
    kernels->sample_pixels(sampler->y, sampler->x, &points);
  else
    kernels->sample_planes(sampler->y, s->out_pixels, sampler->x, s->in_pixels, &points);
  sampler->y += sampler->points * pixel_stride(s);
  sampler->points = sampler->taps = 0;
}
