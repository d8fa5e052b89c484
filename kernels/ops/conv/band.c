#include "kernels/ops/conv/band.h"
#include "kernels/simd/move.h"

#include <string.h>

static int64_t count_parts(int64_t size, int64_t largest, int64_t multiple) {
  int64_t parts = sn__ceil_div(size, largest);
  return parts == 1 ? 1 : sn__min(sn__round_up(parts, multiple), size);
}

sn__bands sn__bands_cut(const sn__conv *conv, int64_t pixels, int threads) {
  const sn__window_axis *axes = conv->geometry.axes;
  const int64_t height = axes[SN__HEIGHT].out, width = axes[SN__WIDTH].out;
  const int64_t parts[] = {axes[SN__DEPTH].out, count_parts(height, sn__max(pixels / width, 1), threads),
                           count_parts(width, sn__max(pixels, 1), height == 1 ? threads : 1)};
  sn__bands bands = {.count = conv->geometry.batch};
  int64_t stride = conv->pixel_stride;
  for (int i = SN__WIDTH; i >= 0; i--) {
    bands.axes[i] = (sn__band_axis){.parts = parts[i],
                                    .outputs = sn__ceil_div(axes[i].out, parts[i]),
                                    .output_step = axes[i].out > 1 ? axes[i].stride : 1,
                                    .tap_step = axes[i].kernel > 1 ? axes[i].dilation : 1,
                                    .stride = stride};
    bands.count *= parts[i];
    stride *= axes[i].in;
  }
  return bands;
}

static int64_t span_of(const sn__window_axis *axis, int64_t outputs) {
  return (outputs - 1) * axis->stride + sn__window_extent(axis);
}

void sn__bands_stage(sn__bands *bands, const sn__geometry *geometry, int64_t channels) {
  int64_t count = channels;
  for (int i = SN__WIDTH; i >= 0; i--) {
    sn__band_axis *axis = &bands->axes[i];
    int64_t span = span_of(&geometry->axes[i], axis->outputs);
    int64_t runs = sn__size_mul(geometry->axes[i].kernel, axis->outputs);
    axis->by_tap = runs < span;
    if (axis->by_tap) {
      axis->output_step = 1;
      axis->tap_step = axis->outputs;
    }
    axis->stride = count;
    count = sn__size_mul(count, sn__min(span, runs));
  }
  bands->staged_count = count;
}

bool sn__bands_list_rows(sn__op *op, const sn__bands *bands, int64_t halo, sn__gemm_rows *rows) {
  const sn__band_axis *down = &bands->axes[SN__HEIGHT], *across = &bands->axes[SN__WIDTH];
  const int64_t width = across->outputs + halo, row_stride = down->output_step * down->stride;
  rows->stride = across->output_step * across->stride;
  if (down->outputs == 1 || row_stride == width * rows->stride) return true;
  int64_t *offsets = sn__op_table(op, down->outputs * width, sizeof *offsets);
  if (!offsets) return false;
  rows->row_offsets = offsets;
  for (int64_t y = 0; y < down->outputs; y++)
    for (int64_t x = 0; x < width; x++) *offsets++ = y * row_stride + x * rows->stride;
  return true;
}

bool sn__bands_list_taps(sn__op *op, const sn__bands *bands, const sn__geometry *geometry, int64_t across,
                         sn__gemm_rows *rows) {
  const sn__window_axis *axes = geometry->axes;
  int64_t steps[SN_MAX_WINDOW_RANK];
  for (int i = 0; i < SN_MAX_WINDOW_RANK; i++) steps[i] = bands->axes[i].tap_step * bands->axes[i].stride;
  rows->taps = axes[SN__DEPTH].kernel * axes[SN__HEIGHT].kernel * across;
  if (rows->taps == 1) return true;
  int64_t *offsets = sn__op_table(op, rows->taps, sizeof *offsets);
  if (!offsets) return false;
  rows->tap_offsets = offsets;
  for (int64_t z = 0; z < axes[SN__DEPTH].kernel; z++)
    for (int64_t y = 0; y < axes[SN__HEIGHT].kernel; y++)
      for (int64_t x = 0; x < across; x++)
        *offsets++ = z * steps[SN__DEPTH] + y * steps[SN__HEIGHT] + x * steps[SN__WIDTH];
  return true;
}

sn__band sn__band_at(const sn__bands *bands, const sn__geometry *geometry, int64_t index) {
  sn__band band = {.pixels = 1};
  int64_t stride = 1;
  for (int i = SN__WIDTH; i >= 0; i--) {
    int64_t parts = bands->axes[i].parts, size = geometry->axes[i].out;
    sn__span span = {0, size};
    if (parts > 1) {
      span = sn__even_part(size, parts, index % parts);
      index /= parts;
    }
    band.begin[i] = span.begin;
    band.size[i] = span.end - span.begin;
    band.pixel += span.begin * stride;
    band.pixels *= band.size[i];
    stride *= size;
  }
  band.image = index;
  band.pixel += index * stride;
  return band;
}

typedef struct staging {
  const sn__conv *conv;
  const sn__bands *bands;
  const sn__band *band;
  const sn__move_kernels *kernels;
  int64_t channels, repeat;
} staging;

static void copy_pixels(const staging *s, float *to, const float *from, int64_t from_stride, int64_t count) {
  const int64_t size = sizeof(float);
  const sn__grid grid = {.rows = count,
                         .columns = s->channels,
                         .item = size,
                         .to_row = s->bands->axes[SN__WIDTH].stride * size,
                         .to_column = s->repeat * size,
                         .from_row = from_stride * size,
                         .from_column = s->conv->channel_stride * size};
  for (int64_t i = 0; i < s->repeat; i++) s->kernels->copy(to + i, from, &grid);
}

static void stage_axis(const staging *s, int i, float *to, const float *from, int64_t from_stride);

/* Stages `count` places along axis `i`, for the coordinates from `first` on in steps of `step`. */
static void stage_run(const staging *s, int i, float *to, const float *from, int64_t from_stride,
                      int64_t first, int64_t step, int64_t count) {
  const int64_t size = s->conv->geometry.axes[i].in, to_stride = s->bands->axes[i].stride;
  for (int64_t place = 0, done; place < count; place += done) {
    int64_t coordinate = first + place * step, source = sn__window_source(coordinate, size, s->conv->fill);
    done = 1;
    if (source < 0) {
      memset(to + place * to_stride, 0, (size_t)to_stride * sizeof(float));
    } else if (i < SN__WIDTH) {
      stage_axis(s, i + 1, to + place * to_stride, from + source * from_stride,
                 from_stride / s->conv->geometry.axes[i + 1].in);
    } else {
      if (source == coordinate) done = sn__min(count - place, sn__ceil_div(size - source, step));
      copy_pixels(s, to + place * to_stride, from + source * from_stride, done > 1 ? step * from_stride : 0,
                  done);
    }
  }
}

static void stage_axis(const staging *s, int i, float *to, const float *from, int64_t from_stride) {
  const sn__window_axis *axis = &s->conv->geometry.axes[i];
  const sn__band_axis *staged = &s->bands->axes[i];
  const int64_t begin = s->band->begin[i], size = s->band->size[i];
  if (!staged->by_tap) {
    stage_run(s, i, to, from, from_stride, sn__window_coordinate(axis, begin, 0), 1, span_of(axis, size));
    return;
  }
  for (int64_t tap = 0; tap < axis->kernel; tap++)
    stage_run(s, i, to + tap * staged->tap_step * staged->stride, from, from_stride,
              sn__window_coordinate(axis, begin, tap), axis->stride, size);
}

void sn__band_stage(const sn__conv *conv, const sn__bands *bands, const sn__band *band, const float *x,
                    sn__span channels, int64_t repeat, float *staged) {
  const sn__geometry *g = &conv->geometry;
  const staging s = {.conv = conv,
                     .bands = bands,
                     .band = band,
                     .kernels = sn__move_kernels_for(conv->isa),
                     .channels = channels.end - channels.begin,
                     .repeat = repeat};
  x += band->image * conv->image_stride + channels.begin * conv->channel_stride;
  stage_axis(&s, SN__DEPTH, staged, x, g->axes[SN__HEIGHT].in * g->axes[SN__WIDTH].in * conv->pixel_stride);
}
