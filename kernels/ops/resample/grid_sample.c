#include "kernels/ops/resample/filter.h"
#include "kernels/ops/resample/sampler.h"

#include <math.h>

enum { UNIT_POINTS = SN__SAMPLER_POINTS, MAX_AXIS_TAPS = 4 };

static const int axis_taps[] = {
    [SN_INTERPOLATE_LINEAR] = 2, [SN_INTERPOLATE_NEAREST] = 1, [SN_INTERPOLATE_CUBIC] = 4};

/* How coordinates fall on one spatial axis. */
typedef struct grid_axis {
  int64_t size, stride;
  double half_length, middle; /* a coordinate times the one, plus the other, is a place in pixels */
  double low, high;           /* the places of -1 and 1 */
  int64_t period;             /* of the reflected image */
} grid_axis;

typedef struct grid_state {
  sn__sampling sampling;
  grid_axis axes[SN_MAX_RANK]; /* in the order of a point's coordinates */
  int64_t units_per_image;
} grid_state;

static bool check_grid(sn__op *op, int axis_count) {
  const sn_shape *x = &op->in[0].shape, *grid = &op->in[1].shape;
  if (!sn__op_expect_type(op, 1, "grid", SN__SINGLES)) return false;
  if (grid->rank == x->rank && grid->dims[0] == x->dims[0] && grid->dims[grid->rank - 1] == axis_count)
    return true;
  return sn__reject(op, SN_ERROR_SHAPE,
                    "grid is %s, but for an x of %s it needs %d axes, with %" PRId64
                    " images and %d coordinates",
                    sn__shape_text(grid).text, sn__shape_text(x).text, x->rank, x->dims[0], axis_count);
}

static bool plan(sn__op *op) {
  const sn_grid_sample_options *o = op->params;
  grid_state *state = op->state;
  sn__sampling *s = &state->sampling;
  if ((unsigned)o->interpolation > SN_INTERPOLATE_CUBIC)
    return sn__reject(op, SN_ERROR_ARGUMENT, "%d is not a choice for interpolation", (int)o->interpolation);
  if ((unsigned)o->padding > SN_GRID_REFLECT)
    return sn__reject(op, SN_ERROR_ARGUMENT, "%d is not a choice for padding", (int)o->padding);
  if (!sn__sampling_describe(op, s, o->layout) || !check_grid(op, s->axis_count)) return false;

  int64_t taps = 1;
  for (int i = 0; i < s->axis_count; i++) {
    int64_t size = s->sizes[s->axis_count - 1 - i], length = size - o->align_corners;
    double half = (double)length / 2, middle = (double)(size - 1) / 2;
    state->axes[i] = (grid_axis){.size = size,
                                 .stride = s->strides[s->axis_count - 1 - i],
                                 .half_length = half,
                                 .middle = middle,
                                 .low = middle - half,
                                 .high = middle + half,
                                 .period = sn__max(1, 2 * length)};
    taps *= axis_taps[o->interpolation];
  }
  const int64_t *grid_dims = op->in[1].shape.dims;
  if (!sn__sampling_output(op, s, grid_dims[0], grid_dims + 1, taps)) return false;
  state->units_per_image = sn__ceil_div(s->out_pixels, UNIT_POINTS);
  sn__op_stage(op, grid_dims[0] * state->units_per_image,
               (double)sn__min(UNIT_POINTS, s->out_pixels) * sn__sampling_cycles(op, s, (double)taps));
  return true;
}

/* Brings a place that is beyond the image near enough to fit an integer, without changing what it reads. It
 * is NaN if it reads nothing. */
static double bring_near(const grid_axis *axis, double place, sn_grid_padding padding) {
  if (padding == SN_GRID_REFLECT) return fmod(place, 2 * (double)axis->period); /* even, to keep ties */
  if (padding == SN_GRID_BORDER && !isnan(place)) return place < 0 ? 0 : (double)(axis->size - 1);
  return place > -2 && place < (double)(axis->size + 1) ? place : NAN;
}

/* The pixel that stands for one outside the image, or -1 for a zero. */
static int64_t pad_index(const grid_axis *axis, int64_t index, const sn_grid_sample_options *o) {
  if (o->padding == SN_GRID_ZEROS) return -1;
  if (o->padding == SN_GRID_BORDER) return index < 0 ? 0 : axis->size - 1;
  int64_t phase = (index % axis->period + axis->period) % axis->period;
  return phase < axis->size ? phase : axis->period - phase - !o->align_corners;
}

/* Writes the taps along one axis, and returns their number. */
static inline int weigh_axis(const grid_axis *axis, float coordinate, const sn_grid_sample_options *o,
                             int taps, int64_t *offsets, float *weights) {
  double place = coordinate * axis->half_length + axis->middle;
  if (!(place >= axis->low && place <= axis->high)) place = bring_near(axis, place, o->padding);
  if (isnan(place)) return 0;
  int64_t below = (int64_t)place;
  below -= (double)below > place;
  double fraction = place - (double)below;
  const bool rounds_up = fraction > 0.5 || (fraction == 0.5 && (below & 1));
  const int64_t first = taps == 1 ? below + rounds_up : below + 1 - taps / 2;
  int count = 0;
  for (int64_t index = first; index < first + taps; index++) {
    double distance = fabs((double)index - place);
    int64_t pixel = index >= 0 && index < axis->size ? index : pad_index(axis, index, o);
    offsets[count] = pixel * axis->stride;
    weights[count] = (float)(taps == 1 ? 1 : taps == 2 ? 1 - distance : sn__cubic_weight(distance, -0.75));
    count += pixel >= 0;
  }
  return count;
}

static inline void add_point(sn__sampler *sampler, const grid_state *state, const float *point,
                             const sn_grid_sample_options *o, int taps) {
  int64_t *offsets = sampler->offsets + sampler->taps;
  float *weights = sampler->weights + sampler->taps;
  int count = weigh_axis(&state->axes[0], point[0], o, taps, offsets, weights);
  for (int i = 1; i < state->sampling.axis_count; i++) {
    int64_t axis_offsets[MAX_AXIS_TAPS];
    float axis_weights[MAX_AXIS_TAPS];
    int copies = weigh_axis(&state->axes[i], point[i], o, taps, axis_offsets, axis_weights);
    /* The first copy of the taps so far is written last, over them. */
    for (int copy = copies - 1; copy >= 0; copy--) {
      for (int tap = 0; tap < count; tap++) {
        offsets[copy * count + tap] = offsets[tap] + axis_offsets[copy];
        weights[copy * count + tap] = weights[tap] * axis_weights[copy];
      }
    }
    count *= copies;
  }
  sn__sampler_add_point(sampler, count);
}

/* The usual case, on its own for speed: a bilinear point whose four pixels are all in the image. */
static inline bool add_inner_point(sn__sampler *sampler, const grid_axis *axes, const float *point) {
  double x = point[0] * axes[0].half_length + axes[0].middle;
  double y = point[1] * axes[1].half_length + axes[1].middle;
  if (!(x >= 0 && x < 2 * axes[0].middle && y >= 0 && y < 2 * axes[1].middle)) return false;
  int64_t column = (int64_t)x, row = (int64_t)y, corner = column * axes[0].stride + row * axes[1].stride;
  float right = (float)(x - (double)column), down = (float)(y - (double)row);
  int64_t *offsets = sampler->offsets + sampler->taps;
  float *weights = sampler->weights + sampler->taps;
  offsets[0] = corner;
  offsets[1] = corner + axes[0].stride;
  offsets[2] = corner + axes[1].stride;
  offsets[3] = corner + axes[0].stride + axes[1].stride;
  weights[0] = (1 - right) * (1 - down);
  weights[1] = right * (1 - down);
  weights[2] = (1 - right) * down;
  weights[3] = right * down;
  sn__sampler_add_point(sampler, 4);
  return true;
}

static void run(const sn__tile *tile) {
  const sn_grid_sample_options *o = tile->op->params;
  const grid_state *state = tile->op->state;
  const sn__sampling *s = &state->sampling;
  bool bilinear = o->interpolation == SN_INTERPOLATE_LINEAR && s->axis_count == 2;
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    int64_t image = unit / state->units_per_image, first = unit % state->units_per_image * UNIT_POINTS;
    const float *point = (const float *)tile->in[1] + (image * s->out_pixels + first) * s->axis_count;
    sn__sampler sampler = sn__sampler_begin(tile, s, image, image, first);
    for (int64_t left = sn__min(UNIT_POINTS, s->out_pixels - first); left; left--, point += s->axis_count)
      if (!bilinear || !add_inner_point(&sampler, state->axes, point))
        add_point(&sampler, state, point, o, axis_taps[o->interpolation]);
    sn__sampler_flush(&sampler);
  }
}

static bool permute(const sn__op *op, void *params, const sn_axes *perm) {
  (void)op;
  return sn__sampling_permute(&((sn_grid_sample_options *)params)->layout, perm);
}

const sn__op_class sn__grid_sample_class = {.name = "grid_sample",
                                            .flags = SN__OP_WIDENS,
                                            .state_size = sizeof(grid_state),
                                            .plan = plan,
                                            .run = run,
                                            .permute = permute,
                                            .permuted_inputs = SN__BIT(0)};

sn_tensor *sn_grid_sample(sn_scope *scope, sn_tensor *x, sn_tensor *grid,
                          const sn_grid_sample_options *options) {
  sn_grid_sample_options params;
  if (!sn__scope_options(scope, "grid_sample", &params, sizeof params, options)) return NULL;
  return sn__submit(scope, &sn__grid_sample_class, &params, sizeof params, SN__INPUTS(x, grid));
}
