#include "kernels/simd/softmax.h"
#include "kernels/dispatch/axes.h"
#include "kernels/ops/norm/norm.h"

#include <sennet/ops/reduce.h>
#include <string.h>

/* The tensor as outer x length x inner, with the op's axis in the middle. */
typedef struct slicing {
  int axis, end; /* the axes that make up `length` */
  int64_t outer, length, inner;
  int64_t width, strips; /* how the inner columns are cut into units */
} slicing;

static bool slice(sn__op *op, slicing *s) {
  const sn__softmax_params *params = op->params;
  const sn_shape *shape = &op->in[0].shape;
  if (!sn__op_expect_type(op, 0, "x", SN__SINGLES) || !sn__op_axis(op, params->axis, shape->rank, &s->axis))
    return false;
  s->end = params->flatten ? shape->rank : s->axis + 1;
  s->outer = sn__shape_product(shape, 0, s->axis);
  s->length = sn__shape_product(shape, s->axis, s->end);
  s->inner = sn__shape_product(shape, s->end, shape->rank);
  return true;
}

/* A strip of columns is read three times, so it must stay in L2. Within that, wide ones stream better, and
 * narrow ones share out better. */
enum {
  NARROW_STRIP = 64, /* for columns longer than LONG_COLUMN */
  LONG_COLUMN = 256,
  MIDDLE_STRIP = 256,
  SHORT_COLUMN = 64, /* up to this long, they may have the widest strip */
  FEWEST_WIDE_STRIPS = 4,
  LONGEST_COPIED_COLUMN = 2048, /* a strip of longer ones is worked on in the result, not in scratch */
  WIDEST_VECTOR = 16
};

static int64_t strip_width(const slicing *s) {
  if (s->length > LONG_COLUMN) return NARROW_STRIP;
  if (s->length > SHORT_COLUMN || s->inner < FEWEST_WIDE_STRIPS * SN__SOFTMAX_WIDTH) return MIDDLE_STRIP;
  return SN__SOFTMAX_WIDTH;
}

static bool plan_softmax(sn__op *op) {
  slicing *s = op->state;
  if (((const sn__softmax_params *)op->params)->logarithm) op->name = "log_softmax";
  if (!slice(op, s)) return false;
  s->width = strip_width(s);
  s->strips = sn__ceil_div(s->inner, s->width);
  int64_t columns = s->inner == 1 ? 1 : sn__round_up(sn__min(s->inner, s->width), WIDEST_VECTOR);
  if (s->inner > 1 && s->length <= LONGEST_COPIED_COLUMN)
    op->scratch_bytes = s->length * columns * (int64_t)sizeof(float);
  sn__op_stage(op, s->outer * s->strips, (double)(s->length * columns) + (s->length > 4 ? 20 : 2));
  return sn__op_output(op, 0, op->in[0].given, op->in[0].shape);
}

static void run_softmax(const sn__tile *tile) {
  const slicing *s = tile->op->state;
  const sn__softmax_kernels *kernels = sn__softmax_kernels_for(tile->op->isa);
  bool logarithm = ((const sn__softmax_params *)tile->op->params)->logarithm;
  const float *x = tile->in[0];
  float *y = tile->out[0];
  if (s->inner == 1) {
    int64_t at = tile->begin * s->length;
    kernels->rows(y + at, x + at, tile->end - tile->begin, s->length, logarithm);
    return;
  }
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    int64_t column = unit % s->strips * s->width, at = unit / s->strips * s->length * s->inner + column;
    kernels->columns(y + at, x + at, sn__min(s->width, s->inner - column), s->length, s->inner, logarithm,
                     tile->op->scratch_bytes ? tile->scratch : NULL);
  }
}

static bool permute_softmax(const sn__op *op, void *params, const sn_axes *perm) {
  const slicing *s = op->state;
  sn__softmax_params *p = params;
  if (s->end == s->axis + 1) {
    p->axis = sn__permuted_axis(perm, s->axis);
    p->flatten = false;
    return true;
  }
  for (int axis = 0; axis < s->axis; axis++)
    if (perm->axes[axis] >= s->axis) return false;
  return true;
}

const sn__op_class sn__softmax_class = {.name = "softmax",
                                        .flags = SN__OP_WIDENS,
                                        .state_size = sizeof(slicing),
                                        .plan = plan_softmax,
                                        .run = run_softmax,
                                        .permute = permute_softmax,
                                        .permuted_inputs = SN__BIT(0)};

/* Hardmax is an argmax, and this op, which marks the places that it found. */
typedef struct mark_params {
  slicing slices;
  sn_shape shape;
  sn_dtype dtype;
} mark_params;

static bool plan_mark(sn__op *op) {
  const mark_params *p = op->params;
  sn__op_stage(op, p->slices.outer, (double)p->slices.inner * (2 + 0.2 * (double)p->slices.length));
  return sn__op_output(op, 0, p->dtype, p->shape);
}

static void run_mark(const sn__tile *tile) {
  const slicing *s = &((const mark_params *)tile->op->params)->slices;
  const int64_t *places = tile->in[0];
  float *y = tile->out[0];
  int64_t slab = s->length * s->inner;
  memset(y + tile->begin * slab, 0, (size_t)((tile->end - tile->begin) * slab) * sizeof *y);
  for (int64_t o = tile->begin; o < tile->end; o++)
    for (int64_t c = 0; c < s->inner; c++) y[o * slab + places[o * s->inner + c] * s->inner + c] = 1;
}

static const sn__op_class mark_class = {
    .name = "hardmax", .flags = SN__OP_WIDENS, .plan = plan_mark, .run = run_mark};

static bool expand_hardmax(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  mark_params mark = {.shape = op->in[0].shape, .dtype = op->in[0].given};
  if (!slice(op, &mark.slices)) return false;
  sn_axes axes = {0};
  for (int axis = mark.slices.axis; axis < mark.slices.end; axis++) axes.axes[axes.count++] = axis;
  outputs[0] = inputs[0];
  if (op->in[0].count > 0) {
    sn_tensor *places = sn_index_reduce(scope, SN_INDEX_MAX, inputs[0], axes, NULL);
    outputs[0] = sn__submit(scope, &mark_class, &mark, sizeof mark, SN__INPUTS(places));
  }
  return outputs[0] != NULL;
}

const sn__op_class sn__hardmax_class = {.name = "hardmax", .expand = expand_hardmax};

sn_tensor *sn_softmax(sn_scope *scope, sn_tensor *x, int axis) {
  sn__softmax_params params = {.axis = axis};
  return sn__submit(scope, &sn__softmax_class, &params, sizeof params, SN__INPUTS(x));
}

sn_tensor *sn_log_softmax(sn_scope *scope, sn_tensor *x, int axis) {
  sn__softmax_params params = {.axis = axis, .logarithm = true};
  return sn__submit(scope, &sn__softmax_class, &params, sizeof params, SN__INPUTS(x));
}

sn_tensor *sn_hardmax(sn_scope *scope, sn_tensor *x, int axis) {
  sn__softmax_params params = {.axis = axis};
  return sn__submit(scope, &sn__hardmax_class, &params, sizeof params, SN__INPUTS(x));
}
