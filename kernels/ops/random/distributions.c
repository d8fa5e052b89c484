/* Independent draws from a distribution, a block at a time: in f64 for an f64 result, and otherwise in f32.
 */
#include "kernels/dispatch/axes.h"
#include "kernels/dispatch/broadcast.h"
#include "kernels/dispatch/cast.h"
#include "kernels/ops/random/source.h"

#include <float.h>
#include <math.h>

enum { BLOCK = SN__RANDOM_BLOCK };
enum { KEY, A, B };

/* f64 draws go through libm, one at a time. */
enum { F64_SLOWDOWN = 12 };

typedef union block {
  float f32[BLOCK];
  double f64[BLOCK];
} block;

typedef struct distribution {
  const char *name;
  const char *a, *b; /* the parameters' names; b is NULL where there is one */
  double cycles;     /* for each element, in f32 */
} distribution;

static const distribution distributions[] = {
    [SN_RANDOM_UNIFORM] = {"random_uniform", "low", "high", 2},
    [SN_RANDOM_NORMAL] = {"random_normal", "mean", "deviation", 3},
    [SN_RANDOM_TRUNCATED_NORMAL] = {"random_truncated_normal", "mean", "deviation", 7},
    [SN_RANDOM_LOG_NORMAL] = {"random_log_normal", "mean", "deviation", 4},
    [SN_RANDOM_EXPONENTIAL] = {"random_exponential", "rate", NULL, 3},
    [SN_RANDOM_BERNOULLI] = {"random_bernoulli", "probability", NULL, 2},
};

/* Planning */

static bool check_scalars(sn__op *op, const sn__random_params *p, sn_dtype dtype) {
  const distribution *d = &distributions[p->op];
  double largest = dtype == SN_F64 ? DBL_MAX : FLT_MAX;
  if (!(fabs(p->a) <= largest)) return sn__reject(op, SN_ERROR_ARGUMENT, "%s is %g: not finite", d->a, p->a);
  if (d->b && !(fabs(p->b) <= largest))
    return sn__reject(op, SN_ERROR_ARGUMENT, "%s is %g: not finite", d->b, p->b);
  if (p->op == SN_RANDOM_UNIFORM && p->a > p->b)
    return sn__reject(op, SN_ERROR_ARGUMENT, "low is %g, which is above high, %g", p->a, p->b);
  if (sn__random_is_gaussian(p->op) && p->b < 0)
    return sn__reject(op, SN_ERROR_ARGUMENT, "deviation must not be negative, and is %g", p->b);
  if (p->op == SN_RANDOM_EXPONENTIAL && p->a <= 0)
    return sn__reject(op, SN_ERROR_ARGUMENT, "rate must be positive, and is %g", p->a);
  if (p->op == SN_RANDOM_BERNOULLI && (p->a < 0 || p->a > 1))
    return sn__reject(op, SN_ERROR_ARGUMENT, "probability must be in [0, 1], and is %g", p->a);
  return true;
}

/* Checks a parameter tensor, and broadcasts `shape` with it. */
static bool check_tensor(sn__op *op, int index, const char *name, sn_shape *shape) {
  if (!op->in[index].dtype) return sn__reject(op, SN_ERROR_ARGUMENT, "%s is NULL", name);
  return sn__op_expect_type(op, index, name, SN__FLOATS) &&
         sn__broadcast_shape(op, shape, &op->in[index].shape);
}

/* The op's state is a walk for each parameter tensor, so that neither shortens the other's runs. */
static void plan_walk(sn__op *op, int index) {
  sn__walk *walk = (sn__walk *)op->state + (index - A);
  sn__walk_init(walk, &op->out[0].shape, 1);
  sn__broadcast_strides(&op->in[index].shape, &op->out[0].shape, walk->strides[0]);
  sn__walk_merge(walk);
}

static bool plan(sn__op *op) {
  const sn__random_params *p = op->params;
  if (p->op < SN_RANDOM_UNIFORM || p->op > SN_RANDOM_BERNOULLI)
    return sn__reject(op, SN_ERROR_ARGUMENT, "%d is not a distribution", (int)p->op);
  const distribution *d = &distributions[p->op];
  op->name = d->name;

  bool has_tensors = op->input_count > A;
  sn_dtype dtype = !p->dtype && has_tensors ? op->in[A].dtype : p->dtype;
  sn_shape shape = p->shape;
  if (has_tensors) {
    if (!sn__check_sizes(op, "the shape", &shape, 0)) return false;
    if (!check_tensor(op, A, d->a, &shape) || (d->b && !check_tensor(op, B, d->b, &shape))) return false;
  } else if (!check_scalars(op, p, dtype)) {
    return false;
  }
  if (!sn__dtype_in(dtype, p->op == SN_RANDOM_BERNOULLI ? SN__ANY_TYPE : SN__FLOATS))
    return sn__reject(op, SN_ERROR_TYPE, "the result cannot be %s", sn_dtype_name(dtype));
  if (!sn__op_output(op, 0, dtype, shape)) return false;
  if (has_tensors) plan_walk(op, A);
  if (has_tensors && d->b) plan_walk(op, B);
  sn__op_stage(op, sn__ceil_div(op->out[0].count, BLOCK),
               BLOCK * d->cycles * (dtype == SN_F64 ? F64_SLOWDOWN : 1));
  return true;
}

/* Running */

/* Repeats the first of `count` elements through the rest. */
static void repeat(void *elements, sn_dtype dtype, int64_t count) {
  float *f32 = elements;
  double *f64 = elements;
  if (dtype == SN_F64)
    for (int64_t i = 1; i < count; i++) f64[i] = f64[0];
  else
    for (int64_t i = 1; i < count; i++) f32[i] = f32[0];
}

/* Reads a parameter tensor, as `dtype`, for `count` elements of the result from `start` on. */
static void read_parameter(block *to, sn_dtype dtype, const sn__tile *tile, int index, int64_t start,
                           int64_t count) {
  const sn__walk *walk = (const sn__walk *)tile->op->state + (index - A);
  sn_dtype given = tile->op->in[index].dtype;
  bool varies = sn__walk_step(walk, 0) != 0;
  for (sn__run run = sn__run_first(walk, start, start + count); run.count; sn__run_next(walk, &run)) {
    void *target = (char *)to + (run.index - start) * (int64_t)sn_dtype_size(dtype);
    const void *source = (const char *)tile->in[index] + run.offsets[0] * (int64_t)sn_dtype_size(given);
    sn__convert(tile->op->isa, target, dtype, source, given, varies ? run.count : 1);
    if (!varies) repeat(target, dtype, run.count);
  }
}

static void normal_f64(double *to, sn__isa isa, const sn__random_key *key, int64_t index, int attempt) {
  sn__random_unit_f64(to, isa, key, index, attempt);
  for (int i = 0; i < BLOCK; i += 2) {
    double radius = sqrt(-2 * log(to[i])), angle = 2 * M_PI * to[i + 1];
    to[i] = radius * cos(angle);
    to[i + 1] = radius * sin(angle);
  }
}

static void redraw_tails_f64(double *values, sn__isa isa, const sn__random_key *key, int64_t index) {
  double others[BLOCK];
  bool outside = true;
  for (int attempt = 1; outside; attempt++) {
    normal_f64(others, isa, key, index, attempt);
    outside = false;
    for (int i = 0; i < BLOCK; i++) {
      if (fabs(values[i]) > SN__RANDOM_TRUNCATION) values[i] = others[i];
      outside |= fabs(values[i]) > SN__RANDOM_TRUNCATION;
    }
  }
}

static double apply_parameters_f64(sn_random_op op, double v, double a, double b) {
  switch (op) {
  case SN_RANDOM_UNIFORM: v = a * (1 - v) + b * v; return v < a || v >= b ? a : v;
  case SN_RANDOM_LOG_NORMAL: return exp(v * b + a);
  case SN_RANDOM_EXPONENTIAL: return -log(v) / a;
  case SN_RANDOM_BERNOULLI: return v < a;
  default: return v * b + a;
  }
}

static void draw_f64(double *to, sn__isa isa, const sn__random_key *key, int64_t index, sn_random_op op,
                     const double *a, const double *b) {
  if (sn__random_is_gaussian(op))
    normal_f64(to, isa, key, index, 0);
  else
    sn__random_unit_f64(to, isa, key, index, 0);
  if (op == SN_RANDOM_TRUNCATED_NORMAL) redraw_tails_f64(to, isa, key, index);
  for (int i = 0; i < BLOCK; i++) to[i] = apply_parameters_f64(op, to[i], a[i], b[i]);
}

/* A uniform draw that would round up to `high` as a half wraps round to `low`. */
static void wrap_halves(float *values, sn__isa isa, sn_dtype dtype, const float *low, const float *high) {
  uint16_t halves[BLOCK];
  sn__convert(isa, halves, dtype, values, SN_F32, BLOCK);
  sn__convert(isa, values, SN_F32, halves, dtype, BLOCK);
  for (int i = 0; i < BLOCK; i++) values[i] = values[i] >= high[i] ? low[i] : values[i];
}

static void fill(block *to, sn_dtype dtype, double value) {
  if (dtype == SN_F64)
    for (int i = 0; i < BLOCK; i++) to->f64[i] = value;
  else
    for (int i = 0; i < BLOCK; i++) to->f32[i] = (float)value;
}

static void run(const sn__tile *tile) {
  const sn__op *op = tile->op;
  const sn__random_params *p = op->params;
  sn__random_key key = sn__random_tile_key(tile);
  sn_dtype dtype = op->out[0].dtype, working = dtype == SN_F64 ? SN_F64 : SN_F32;
  block a, b, values;
  fill(&a, working, p->a);
  fill(&b, working, p->b);
  for (int64_t index = tile->begin; index < tile->end; index++) {
    int64_t start = index * BLOCK, count = sn__min(BLOCK, op->out[0].count - start);
    if (op->input_count > A) {
      read_parameter(&a, working, tile, A, start, count);
      if (distributions[p->op].b) read_parameter(&b, working, tile, B, start, count);
    }
    if (working == SN_F64)
      draw_f64(values.f64, op->isa, &key, index, p->op, a.f64, b.f64);
    else
      sn__random_kernels_for(op->isa)->draw(values.f32, &key, index, p->op, a.f32, b.f32);
    if (p->op == SN_RANDOM_UNIFORM && sn__dtype_in(dtype, SN__HALVES))
      wrap_halves(values.f32, op->isa, dtype, a.f32, b.f32);
    void *to = (char *)tile->out[0] + start * (int64_t)sn_dtype_size(dtype);
    sn__convert(op->isa, to, dtype, &values, working, count);
  }
}

const sn__op_class sn__random_class = {.name = "random",
                                       .flags = SN__OP_DRAWS,
                                       .optional_inputs = SN__BIT(KEY) | SN__BIT(B),
                                       .state_size = 2 * sizeof(sn__walk),
                                       .plan = plan,
                                       .run = run};

/* The public functions */

sn_tensor *sn_random(sn_scope *scope, sn_rng *rng, sn_random_op op, sn_dtype dtype, sn_shape shape, double a,
                     double b) {
  sn__random_params params = {.op = op, .dtype = dtype, .shape = shape, .a = a, .b = b};
  sn_tensor *result;
  return sn__random_submit(scope, rng, &sn__random_class, &params.source, sizeof params, SN__INPUTS(NULL),
                           &result, 1);
}

sn_tensor *sn_random_with(sn_scope *scope, sn_rng *rng, sn_random_op op, sn_dtype dtype, sn_shape shape,
                          sn_tensor *a, sn_tensor *b) {
  sn__random_params params = {.op = op, .dtype = dtype, .shape = shape};
  sn_tensor *result;
  return sn__random_submit(scope, rng, &sn__random_class, &params.source, sizeof params,
                           SN__INPUTS(NULL, a, b), &result, 1);
}

sn_tensor *sn_random_uniform(sn_scope *scope, sn_rng *rng, sn_dtype dtype, sn_shape shape, double low,
                             double high) {
  return sn_random(scope, rng, SN_RANDOM_UNIFORM, dtype, shape, low, high);
}

sn_tensor *sn_random_normal(sn_scope *scope, sn_rng *rng, sn_dtype dtype, sn_shape shape, double mean,
                            double deviation) {
  return sn_random(scope, rng, SN_RANDOM_NORMAL, dtype, shape, mean, deviation);
}

sn_tensor *sn_random_truncated_normal(sn_scope *scope, sn_rng *rng, sn_dtype dtype, sn_shape shape,
                                      double mean, double deviation) {
  return sn_random(scope, rng, SN_RANDOM_TRUNCATED_NORMAL, dtype, shape, mean, deviation);
}

sn_tensor *sn_random_log_normal(sn_scope *scope, sn_rng *rng, sn_dtype dtype, sn_shape shape, double mean,
                                double deviation) {
  return sn_random(scope, rng, SN_RANDOM_LOG_NORMAL, dtype, shape, mean, deviation);
}

sn_tensor *sn_random_exponential(sn_scope *scope, sn_rng *rng, sn_dtype dtype, sn_shape shape, double rate) {
  return sn_random(scope, rng, SN_RANDOM_EXPONENTIAL, dtype, shape, rate, 0);
}

sn_tensor *sn_random_bernoulli(sn_scope *scope, sn_rng *rng, sn_dtype dtype, sn_shape shape,
                               double probability) {
  return sn_random(scope, rng, SN_RANDOM_BERNOULLI, dtype, shape, probability, 0);
}
