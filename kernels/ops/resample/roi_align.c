/* A bin's samples form a grid, so their weights are products of one for the row and one for the column.
 * Samples that touch the same pixel are merged along each axis first, and a bin reads each of its pixels
 * once. */
#include "kernels/ops/index/index.h"
#include "kernels/ops/resample/sampler.h"

#include <math.h>

enum { X, REGIONS, BATCH_INDICES };
enum { MAX_SAMPLES = 4096 };

/* One row or column that a bin touches. For a mean, `high` is the sum of its weights. For a maximum, only its
 * highest weight matters to a positive pixel, and only its lowest to a negative one. */
typedef struct line {
  int64_t index;
  float high, low;
} line;

typedef struct bin_lines {
  line *lines;
  int64_t count;
  bool misses; /* whether a sample lies outside the image, and so is 0 */
} bin_lines;

/* A region along one axis. */
typedef struct side {
  int64_t size;
  double start, bin_length, samples;
} side;

typedef struct roi_state {
  sn__sampling sampling;
  int64_t max_lines[2];
  int64_t lines_offset; /* in the scratch */
} roi_state;

static bool check_regions(sn__op *op) {
  const sn__operand *regions = &op->in[REGIONS], *indices = &op->in[BATCH_INDICES];
  if (!sn__op_expect_type(op, REGIONS, "regions", SN__SINGLES) ||
      !sn__op_expect_type(op, BATCH_INDICES, "batch_indices", SN__INDICES))
    return false;
  if (regions->shape.rank != 2 || regions->shape.dims[1] != 4)
    return sn__reject(op, SN_ERROR_SHAPE, "regions is %s, but should be Rx4",
                      sn__shape_text(&regions->shape).text);
  if (indices->dtype && (indices->shape.rank != 1 || indices->count != regions->shape.dims[0]))
    return sn__reject(op, SN_ERROR_SHAPE, "batch_indices is %s, but there are %" PRId64 " regions",
                      sn__shape_text(&indices->shape).text, regions->shape.dims[0]);
  return true;
}

static bool plan(sn__op *op) {
  const sn__roi_align_params *p = op->params;
  const sn_roi_align_options *o = &p->options;
  roi_state *state = op->state;
  sn__sampling *s = &state->sampling;
  if (p->height < 1 || p->width < 1)
    return sn__reject(op, SN_ERROR_ARGUMENT, "a region cannot have %" PRId64 "x%" PRId64 " bins", p->height,
                      p->width);
  if (o->samples < 0 || o->samples > MAX_SAMPLES)
    return sn__reject(op, SN_ERROR_ARGUMENT, "a bin takes from 0 to %d samples, not %d", MAX_SAMPLES,
                      o->samples);
  if ((unsigned)o->pooling > SN_ROI_MAX)
    return sn__reject(op, SN_ERROR_ARGUMENT, "%d is not a kind of pooling", (int)o->pooling);
  if (!isfinite(o->spatial_scale))
    return sn__reject(op, SN_ERROR_ARGUMENT, "the spatial scale is %g", o->spatial_scale);
  if (!sn__sampling_describe(op, s, o->layout) || !check_regions(op)) return false;
  if (s->axis_count != 2)
    return sn__reject(op, SN_ERROR_SHAPE, "x is %s, but should have 4 axes",
                      sn__shape_text(&op->in[X].shape).text);

  for (int axis = 0; axis < 2; axis++)
    state->max_lines[axis] = o->samples ? sn__min(2 * (int64_t)o->samples, s->sizes[axis]) : s->sizes[axis];
  int64_t regions = op->in[REGIONS].shape.dims[0], pixels = state->max_lines[0] * state->max_lines[1];
  if (!sn__sampling_output(op, s, regions, (int64_t[]){p->height, p->width},
                           o->pooling == SN_ROI_MAX ? 2 * pixels + 1 : pixels))
    return false;
  state->lines_offset = op->scratch_bytes;
  op->scratch_bytes += (state->max_lines[0] + state->max_lines[1]) * (int64_t)sizeof(line);
  /* A unit is one row of one region's bins. */
  sn__op_stage(op, regions * p->height,
               (double)p->width * (60 + sn__sampling_cycles(op, s, o->samples ? (double)pixels : 16)));
  return true;
}

/* In floats, as other engines work it out, since the number of samples jumps with the length. */
static side side_of(float from, float to, int64_t size, int64_t bins, const sn_roi_align_options *o) {
  float shift = o->unaligned ? 0 : 0.5F;
  float start = from * o->spatial_scale - shift, length = (to * o->spatial_scale - shift) - start;
  if (o->unaligned && length < 1) length = 1;
  float bin_length = length / (float)bins, samples = o->samples ? (float)o->samples : ceilf(bin_length);
  return (side){.size = size,
                .start = start,
                .bin_length = bin_length,
                .samples = isfinite(start) && isfinite(length) ? samples : 0};
}

/* Samples come in rising order, so a line that is known already is one of the last two. */
static void touch(bin_lines *bin, int64_t index, float weight, bool max) {
  for (int64_t i = sn__max(0, bin->count - 2); i < bin->count; i++) {
    line *known = &bin->lines[i];
    if (known->index != index) continue;
    const float higher = weight > known->high ? weight : known->high;
    known->high = max ? higher : known->high + weight;
    known->low = weight < known->low ? weight : known->low;
    return;
  }
  bin->lines[bin->count++] = (line){.index = index, .high = weight, .low = weight};
}

static void list_lines(bin_lines *bin, const side *s, int64_t number, bool max) {
  bin->count = 0;
  bin->misses = false;
  if (s->samples < 1) return;
  double step = fabs(s->bin_length) / s->samples, size = (double)s->size;
  double first = s->start + ((double)number + (s->bin_length < 0)) * s->bin_length + step / 2;
  /* A huge region has its samples more than half a pixel apart, and only those near the image are visited. */
  double skipped = s->samples > MAX_SAMPLES ? fmax(0, floor((-1 - first) / step)) : 0;
  double visited = s->samples > MAX_SAMPLES ? fmin(s->samples - skipped, 2 * size + 6) : s->samples;
  float share = max ? 1 : (float)(1 / s->samples);
  bin->misses = visited < s->samples;
  for (int64_t i = 0; (double)i < visited; i++) {
    double place = first + (skipped + (double)i) * step;
    if (place < -1 || place > size) {
      bin->misses = true;
      continue;
    }
    int64_t below = sn__min(place > 0 ? (int64_t)place : 0, s->size - 1);
    int64_t above = sn__min(below + 1, s->size - 1);
    float fraction = place > 0 && above > below ? (float)(place - (double)below) : 0;
    touch(bin, below, (1 - fraction) * share, max);
    touch(bin, above, fraction * share, max);
  }
}

static void add_bin(sn__sampler *sampler, const bin_lines *rows, const bin_lines *columns) {
  const int64_t *strides = sampler->sampling->strides;
  int64_t *offsets = sampler->offsets + sampler->taps, count = 0;
  float *weights = sampler->weights + sampler->taps;
  for (const line *row = rows->lines; row < rows->lines + rows->count; row++) {
    for (const line *column = columns->lines; column < columns->lines + columns->count; column++) {
      int64_t offset = row->index * strides[0] + column->index * strides[1];
      offsets[count] = offset;
      weights[count++] = row->high * column->high;
      if (!sampler->max) continue;
      offsets[count] = offset;
      weights[count++] = row->low * column->low;
    }
  }
  if (sampler->max && count && (rows->misses || columns->misses)) {
    offsets[count] = offsets[0];
    weights[count++] = 0;
  }
  sn__sampler_add_point(sampler, count);
}

static int64_t image_of(const sn__tile *tile, int64_t region) {
  return tile->in[BATCH_INDICES]
             ? sn__index_at(tile->in[BATCH_INDICES], tile->op->in[BATCH_INDICES].dtype == SN_I32, region)
             : 0;
}

static void run(const sn__tile *tile) {
  const sn__roi_align_params *p = tile->op->params;
  const roi_state *state = tile->op->state;
  const sn__sampling *s = &state->sampling;
  bin_lines rows = {(line *)((char *)tile->scratch + state->lines_offset)};
  bin_lines columns = {rows.lines + state->max_lines[0]};
  for (int64_t region = tile->begin / p->height; region * p->height < tile->end; region++) {
    int64_t image = image_of(tile, region), images = tile->op->in[X].shape.dims[0];
    if (image < 0 || image >= images) {
      sn__tile_fail(tile, SN_ERROR_RANGE,
                    "region %" PRId64 " has batch index %" PRId64 ", but x has %" PRId64 " images", region,
                    image, images);
      return;
    }
    const float *box = (const float *)tile->in[REGIONS] + 4 * region;
    side vertical = side_of(box[1], box[3], s->sizes[0], p->height, &p->options);
    side horizontal = side_of(box[0], box[2], s->sizes[1], p->width, &p->options);
    const int64_t first = sn__max(0, tile->begin - region * p->height);
    const int64_t end = sn__min(p->height, tile->end - region * p->height);
    sn__sampler sampler = sn__sampler_begin(tile, s, image, region, first * p->width);
    sampler.max = p->options.pooling == SN_ROI_MAX;
    for (int64_t y = first; y < end; y++) {
      list_lines(&rows, &vertical, y, sampler.max);
      for (int64_t x = 0; x < p->width; x++) {
        list_lines(&columns, &horizontal, x, sampler.max);
        add_bin(&sampler, &rows, &columns);
      }
    }
    sn__sampler_flush(&sampler);
  }
}

static bool permute(const sn__op *op, void *params, const sn_axes *perm) {
  (void)op;
  return sn__sampling_permute(&((sn__roi_align_params *)params)->options.layout, perm);
}

const sn__op_class sn__roi_align_class = {.name = "roi_align",
                                          .flags = SN__OP_WIDENS,
                                          .optional_inputs = SN__BIT(BATCH_INDICES),
                                          .state_size = sizeof(roi_state),
                                          .plan = plan,
                                          .run = run,
                                          .permute = permute,
                                          .permuted_inputs = SN__BIT(X)};

sn_tensor *sn_roi_align(sn_scope *scope, sn_tensor *x, sn_tensor *regions, sn_tensor *batch_indices,
                        int64_t height, int64_t width, const sn_roi_align_options *options) {
  sn__roi_align_params params = {.height = height, .width = width};
  if (!sn__scope_options(scope, "roi_align", &params.options, sizeof params.options, options)) return NULL;
  if (params.options.spatial_scale == 0) params.options.spatial_scale = 1;
  return sn__submit(scope, &sn__roi_align_class, &params, sizeof params,
                    SN__INPUTS(x, regions, batch_indices));
}
