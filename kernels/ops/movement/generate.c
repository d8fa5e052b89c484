/* Tensors that are made from a few numbers: a fill, a range and a shape. */
#include "kernels/dispatch/axes.h"
#include "kernels/dispatch/cast.h"
#include "kernels/ops/movement/strided.h"

#include <math.h>

typedef struct fill_params {
  sn_shape shape;
  double value;
  sn_dtype dtype;
} fill_params;

typedef struct fill_plan {
  sn__element value;
  sn__strided copy;
} fill_plan;

static bool plan_fill(sn__op *op) {
  const fill_params *p = op->params;
  fill_plan *plan = op->state;
  if (!sn_dtype_size(p->dtype))
    return sn__reject(op, SN_ERROR_TYPE, "%d is not an element type", (int)p->dtype);
  if (!sn__check_sizes(op, "the shape", &p->shape, 0) || !sn__op_output(op, 0, p->dtype, p->shape))
    return false;
  sn__convert(op->isa, plan->value.bytes, p->dtype, &p->value, SN_F64, 1);
  if (op->out[0].count) sn__strided_plan_fill(op, &plan->copy);
  return true;
}

static void run_fill(const sn__tile *tile) {
  const fill_plan *plan = tile->op->state;
  sn__strided_copy(&plan->copy, tile->out[0], plan->value.bytes, tile);
}

static const sn__op_class fill_class = {
    .name = "fill", .state_size = sizeof(fill_plan), .plan = plan_fill, .run = run_fill};

sn_tensor *sn_fill(sn_scope *scope, sn_dtype dtype, sn_shape shape, double value) {
  fill_params p = {.shape = shape, .value = value, .dtype = dtype};
  return sn__submit(scope, &fill_class, &p, sizeof p, NULL, 0);
}

/* A range is worked out in f64, or in u64, whose sums wrap to the right bits for every integer type. */
typedef union number {
  double real;
  uint64_t whole;
} number;

typedef struct range_plan {
  sn_dtype wide;
  number start, end, step;
} range_plan;

enum { RANGE_UNIT = 256 };

static int64_t count_reals(const range_plan *r) {
  double count = ceil((r->end.real - r->start.real) / r->step.real);
  if (count <= 0) return 0;
  return count < 0x1p62 ? (int64_t)count : INT64_MAX;
}

static int64_t count_wholes(const range_plan *r, bool is_signed) {
  uint64_t sign = is_signed ? UINT64_C(1) << 63 : 0;
  bool falls = r->step.whole & sign;
  /* With their sign bits flipped, signed numbers compare as unsigned ones. */
  uint64_t low = (falls ? r->end : r->start).whole ^ sign, high = (falls ? r->start : r->end).whole ^ sign;
  if (high <= low) return 0;
  uint64_t count = (high - low - 1) / (falls ? -r->step.whole : r->step.whole) + 1;
  return count > INT64_MAX ? INT64_MAX : (int64_t)count;
}

static bool plan_range(sn__op *op) {
  static const char *const names[] = {"start", "end", "step"};
  range_plan *r = op->state;
  number *values[] = {&r->start, &r->end, &r->step};
  sn_dtype dtype = op->in[0].dtype;
  bool real = sn__dtype_in(dtype, SN__FLOATS);
  r->wide = real ? SN_F64 : SN_U64;
  for (int i = 0; i < 3; i++) {
    if (!sn__op_expect_type(op, i, names[i], i ? SN__TYPE(dtype) : SN__NUMBERS)) return false;
    if (op->in[i].count != 1)
      return sn__reject(op, SN_ERROR_SHAPE, "%s should be one number, and is %s", names[i],
                        sn__shape_text(&op->in[i].shape).text);
    sn__convert(op->isa, values[i], r->wide, op->in[i].value, dtype, 1);
    if (real && !isfinite(values[i]->real))
      return sn__reject(op, SN_ERROR_ARGUMENT, "%s is not finite", names[i]);
  }
  if (real ? r->step.real == 0 : r->step.whole == 0)
    return sn__reject(op, SN_ERROR_ARGUMENT, "the step is 0");
  int64_t count = real ? count_reals(r) : count_wholes(r, sn__dtype_in(dtype, SN__SIGNED));
  if (!sn__op_output(op, 0, dtype, SN_SHAPE(count))) return false;
  sn__op_stage(op, sn__ceil_div(count, RANGE_UNIT), 3 * RANGE_UNIT);
  return true;
}

static void run_range(const sn__tile *tile) {
  const sn__op *op = tile->op;
  const range_plan *r = op->state;
  sn_dtype dtype = op->out[0].dtype;
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    number block[RANGE_UNIT];
    int64_t first = unit * RANGE_UNIT, count = sn__min(RANGE_UNIT, op->out[0].count - first);
    for (int64_t i = 0; i < count; i++) {
      if (r->wide == SN_F64)
        block[i].real = r->start.real + (double)(first + i) * r->step.real;
      else
        block[i].whole = r->start.whole + (uint64_t)(first + i) * r->step.whole;
    }
    sn__convert(op->isa, (char *)tile->out[0] + (size_t)first * sn_dtype_size(dtype), dtype, block, r->wide,
                count);
  }
}

static const sn__op_class range_class = {.name = "range",
                                         .value_inputs = SN__BIT(0) | SN__BIT(1) | SN__BIT(2),
                                         .state_size = sizeof(range_plan),
                                         .plan = plan_range,
                                         .run = run_range};

sn_tensor *sn_range(sn_scope *scope, sn_tensor *start, sn_tensor *end, sn_tensor *step) {
  return sn__submit(scope, &range_class, NULL, 0, SN__INPUTS(start, end, step));
}

/* An upload, so that the result does not wait for the elements of an input whose shape is known. */
static bool expand_shape(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  (void)inputs;
  const sn_shape *shape = &op->in[0].shape;
  outputs[0] = sn_upload(scope, SN_I64, SN_SHAPE(shape->rank), shape->dims);
  return outputs[0];
}

static const sn__op_class shape_class = {.name = "shape_of", .expand = expand_shape};

sn_tensor *sn_shape_of(sn_scope *scope, sn_tensor *x) {
  return sn__submit(scope, &shape_class, NULL, 0, SN__INPUTS(x));
}
