#include "kernels/dispatch/axes.h"
#include "kernels/ops/resample/sweep.h"

#include <limits.h>
#include <math.h>

typedef struct resize_state {
  sn_axes axes;                    /* that of each size or scale */
  sn__filter filters[SN_MAX_RANK]; /* by axis; one with no taps is not applied */
  int sweep_count;
  sn__sweep sweeps[2];
} resize_state;

static bool check_options(sn__op *op, const sn_resize_options *o) {
  const struct {
    const char *name;
    unsigned value, last;
  } choices[] = {{"interpolation", o->interpolation, SN_INTERPOLATE_CUBIC},
                 {"coordinates", o->coordinates, SN_RESIZE_CROP},
                 {"rounding", o->rounding, SN_RESIZE_CEIL},
                 {"aspect", o->aspect, SN_RESIZE_COVER}};
  for (size_t i = 0; i < sizeof choices / sizeof *choices; i++)
    if (choices[i].value > choices[i].last)
      return sn__reject(op, SN_ERROR_ARGUMENT, "%d is not a choice for %s", (int)choices[i].value,
                        choices[i].name);
  if (!(fabsf(o->cubic_a) <= 100))
    return sn__reject(op, SN_ERROR_ARGUMENT, "the cubic coefficient %g is not between -100 and 100",
                      o->cubic_a);
  /* Sums are kept in floats or doubles, which cannot hold the widest integers. */
  sn__dtypes summable = SN__NUMBERS & ~(SN__TYPE(SN_I64) | SN__TYPE(SN_U64));
  return o->interpolation == SN_INTERPOLATE_NEAREST || sn__op_expect_type(op, 0, "x", summable);
}

static bool resolve_axes(sn__op *op, const sn__resize_params *p, sn_axes *axes) {
  const char *what = p->by_scale ? "scales" : "sizes";
  int rank = op->in[0].shape.rank, named = p->options.axes.count;
  if (p->count < 0 || p->count > rank)
    return sn__reject(op, SN_ERROR_SHAPE, "there are %d %s but x has %d axes", p->count, what, rank);
  if (named && named != p->count)
    return sn__reject(op, SN_ERROR_ARGUMENT, "there are %d %s for %d axes", p->count, what, named);
  axes->count = p->count;
  for (int i = 0; i < p->count; i++) axes->axes[i] = named ? p->options.axes.axes[i] : i - p->count;
  unsigned mask;
  return sn__resolve_axes(op, axes, rank, &mask);
}

/* Comes before any axis is measured, since one entry can decide them all. */
static bool check_entries(sn__op *op, const sn__resize_params *p, const int *axes) {
  for (int i = 0; i < p->count; i++) {
    if (p->by_scale && (!(p->scales[i] > 0) || isinf(p->scales[i])))
      return sn__reject(op, SN_ERROR_ARGUMENT, "the scale of axis %d is %g, but must be finite and above 0",
                        axes[i], p->scales[i]);
    if (!p->by_scale && p->sizes[i] < 0)
      return sn__reject(op, SN_ERROR_ARGUMENT, "the size of axis %d is negative: %" PRId64, axes[i],
                        p->sizes[i]);
  }
  return true;
}

/* A float scale stands for any number that rounds to it, so 10 * 0.7F is 7 and not a little less. */
static double scaled_extent(int64_t size, float scale) {
  double extent = (double)size * scale, rounded = extent < 0x1p23 ? (float)extent : extent;
  return rounded == floor(rounded) ? rounded : extent;
}

/* The entry whose scale all axes take, or -1 if each has its own. */
static int leading_entry(const sn__op *op, const sn__resize_params *p, const int *axes) {
  int leader = -1;
  double best = 0;
  for (int i = 0; i < p->count && p->options.aspect != SN_RESIZE_STRETCH; i++) {
    int64_t size = op->in[0].shape.dims[axes[i]];
    if (!size) continue;
    double scale = (double)p->sizes[i] / (double)size;
    if (leader >= 0 && (p->options.aspect == SN_RESIZE_FIT ? scale >= best : scale <= best)) continue;
    leader = i;
    best = scale;
  }
  return leader;
}

/* Works out the sizes and the range of the filter for entry `i`. */
static bool measure_axis(sn__op *op, const sn__resize_params *p, const int *axes, int i, sn__filter *f) {
  const int64_t *dims = op->in[0].shape.dims;
  *f = (sn__filter){.in_size = dims[axes[i]], .crop_end = 1};
  if (p->by_scale) {
    f->extent = scaled_extent(f->in_size, p->scales[i]);
  } else {
    int leader = leading_entry(op, p, axes);
    f->extent = leader < 0 ? (double)p->sizes[i]
                           : (double)f->in_size * (double)p->sizes[leader] / (double)dims[axes[leader]];
  }
  if (f->extent > (double)SN__MAX_ELEMENTS)
    return sn__reject(op, SN_ERROR_LIMIT, "axis %d would have %g elements, which is too many", axes[i],
                      f->extent);
  f->out_size = (int64_t)(p->by_scale ? f->extent : f->extent + 0.5);
  if (p->options.coordinates != SN_RESIZE_CROP) return true;
  f->crop_start = p->options.crop_start[i];
  f->crop_end = p->options.crop_end[i];
  if (fabs(f->crop_start) < 1e30 && fabs(f->crop_end) < 1e30) return true;
  return sn__reject(op, SN_ERROR_ARGUMENT, "axis %d cannot be cropped from %g to %g", axes[i], f->crop_start,
                    f->crop_end);
}

static bool changes_axis(const sn__filter *f) {
  return f->extent != (double)f->in_size || f->crop_start != 0 || f->crop_end != 1;
}

/* One sweep does the work of the axes that shrink again for each row that the others add. Where both factors
 * are large, it is cheaper to shrink first. */
static bool shrinks_first(const resize_state *state, const sn_resize_options *options) {
  enum { LARGE_FACTOR = 4 };
  double growth = 1, shrinkage = 1;
  for (int axis = 0; axis < SN_MAX_RANK; axis++) {
    const sn__filter *f = &state->filters[axis];
    if (!f->taps) continue;
    /* A second sweep would blend the outside value, which has to stay exact. */
    if (f->out_size < f->in_size && sn__filter_crops(f)) return false;
    growth *= fmax(1, (double)f->out_size / (double)f->in_size);
    shrinkage *= fmax(1, (double)f->in_size / (double)f->out_size);
  }
  return options->interpolation != SN_INTERPOLATE_NEAREST && fmin(growth, shrinkage) >= LARGE_FACTOR;
}

static bool plan_sweeps(sn__op *op, resize_state *state, const sn_resize_options *options) {
  sn_dtype dtype = op->in[0].dtype, between = sn__sweep_sum_type(dtype);
  sn_shape shape = op->in[0].shape;
  state->sweep_count = shrinks_first(state, options) ? 2 : 1;
  for (int i = 0; i < state->sweep_count; i++) {
    bool last = i == state->sweep_count - 1;
    const sn__filter *filters[SN_MAX_RANK] = {0};
    sn_shape result = shape;
    for (int axis = 0; axis < shape.rank; axis++) {
      const sn__filter *f = &state->filters[axis];
      if (!f->taps || (state->sweep_count == 2 && last == (f->out_size < f->in_size))) continue;
      filters[axis] = f;
      result.dims[axis] = f->out_size;
    }
    state->sweeps[i] = (sn__sweep){.from = i ? between : dtype,
                                   .to = last ? dtype : between,
                                   .nearest = options->interpolation == SN_INTERPOLATE_NEAREST,
                                   .outside_value = options->outside_value};
    if (!sn__sweep_plan(op, &state->sweeps[i], &shape, filters)) return false;
    if (!last) op->workspace_bytes = sn_shape_count(result) * (int64_t)sn_dtype_size(between);
    op->takes_pitch = state->sweeps[i].takes_pitch;
    shape = result;
  }
  return true;
}

static bool plan(sn__op *op) {
  static const char *const names[] = {"resize.linear", "resize.nearest", "resize.cubic"};
  const sn__resize_params *p = op->params;
  const sn__operand *x = &op->in[0];
  resize_state *state = op->state;
  const int *axes = state->axes.axes;
  if (!check_options(op, &p->options) || !resolve_axes(op, p, &state->axes) || !check_entries(op, p, axes))
    return false;
  sn_shape shape = x->shape;
  for (int i = 0; i < p->count; i++) {
    sn__filter *f = &state->filters[axes[i]];
    if (!measure_axis(op, p, axes, i, f)) return false;
    shape.dims[axes[i]] = f->out_size;
  }
  if (!sn__op_output(op, 0, x->given, shape)) return false;
  if (!sn_shape_count(shape)) return true;
  if (!x->count)
    return sn__reject(op, SN_ERROR_SHAPE, "x is %s, which is empty, so it cannot become %s",
                      sn__shape_text(&x->shape).text, sn__shape_text(&shape).text);

  bool changes = false;
  for (int i = 0; i < p->count; i++) {
    sn__filter *f = &state->filters[axes[i]];
    if (!changes_axis(f)) continue;
    if (!sn__filter_build(op, f, p)) return false;
    changes = true;
  }
  op->name = names[p->options.interpolation];
  if (changes) return plan_sweeps(op, state, &p->options);
  sn__op_view(op, 0);
  return true;
}

static void run(const sn__tile *tile) {
  const resize_state *state = tile->op->state;
  const sn__sweep *sweep = &state->sweeps[tile->stage];
  bool last = tile->stage == state->sweep_count - 1;
  sn__sweep_run(sweep, tile, tile->stage ? tile->workspace : tile->in[0],
                last ? tile->out[0] : tile->workspace,
                last && sweep->takes_pitch ? tile->op->pitch : sweep->channels);
}

static bool permute(const sn__op *op, void *params, const sn_axes *perm) {
  const resize_state *state = op->state;
  sn__resize_params *p = params;
  p->options.axes.count = p->count;
  for (int i = 0; i < p->count; i++) p->options.axes.axes[i] = sn__permuted_axis(perm, state->axes.axes[i]);
  return true;
}

const sn__op_class sn__resize_class = {.name = "resize",
                                       .flags = SN__OP_WIDENS,
                                       .state_size = sizeof(resize_state),
                                       .plan = plan,
                                       .run = run,
                                       .permute = permute,
                                       .permuted_inputs = SN__BIT(0)};

static sn_tensor *submit(sn_scope *scope, sn_tensor *x, sn__resize_params *p,
                         const sn_resize_options *options) {
  if (!sn__scope_options(scope, "resize", &p->options, sizeof p->options, options)) return NULL;
  if (p->options.cubic_a == 0) p->options.cubic_a = -0.75F;
  return sn__submit(scope, &sn__resize_class, p, sizeof *p, SN__INPUTS(x));
}

sn_tensor *sn_resize(sn_scope *scope, sn_tensor *x, sn_shape sizes, const sn_resize_options *options) {
  sn__resize_params params = {.count = sizes.rank};
  for (int i = 0; i < sn__min(sizes.rank, SN_MAX_RANK); i++) params.sizes[i] = sizes.dims[i];
  return submit(scope, x, &params, options);
}

sn_tensor *sn_resize_by(sn_scope *scope, sn_tensor *x, const float *scales, size_t count,
                        const sn_resize_options *options) {
  if (count > 0 && !scales) return sn__scope_reject(scope, SN_ERROR_ARGUMENT, "resize: scales is NULL");
  sn__resize_params params = {.count = count < INT_MAX ? (int)count : INT_MAX, .by_scale = true};
  for (int i = 0; i < sn__min(params.count, SN_MAX_RANK); i++) params.scales[i] = scales[i];
  return submit(scope, x, &params, options);
}
