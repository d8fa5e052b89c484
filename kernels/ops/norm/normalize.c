/* Lp and mean-variance normalisation, over any axes, as reductions and elementwise ops. */
#include "kernels/ops/elementwise/as_type.h"
#include "kernels/ops/norm/norm.h"
#include "kernels/ops/reduce/reduce.h"

#include <math.h>

static sn_dtype wide_type(const sn__op *op) {
  return op->in[0].given == SN_F64 ? SN_F64 : SN_F32;
}

/* Checks the op, and returns x as f32 or f64. */
static sn_tensor *begin(sn__op *op, sn_scope *scope, sn_tensor *x) {
  const sn__normalize_params *p = op->params;
  uint32_t axes;
  if (!sn__op_expect_type(op, 0, "x", SN__FLOATS) ||
      !sn__check_norm_settings(op, p->epsilon, p->activation) ||
      !sn__reduced_axes(op, &(sn__reduce_params){.axes = p->axes}, op->in[0].shape.rank, &axes))
    return NULL;
  return sn__as_type(scope, x, wide_type(op));
}

/* The op's result: x / (divisor + epsilon), or 0 where that is a division by 0. */
static sn_tensor *finish(const sn__op *op, sn_scope *scope, sn_tensor *x, sn_tensor *divisor) {
  const sn__normalize_params *p = op->params;
  if (p->epsilon > 0) {
    divisor = sn_binary_scalar(scope, SN_BINARY_ADD, divisor, p->epsilon);
  } else {
    sn_tensor *is_zero = sn_binary_scalar(scope, SN_BINARY_EQUAL, divisor, 0);
    divisor = sn_where(scope, is_zero, sn_scalar(scope, wide_type(op), INFINITY), divisor);
  }
  sn_tensor *y = sn_div(scope, x, divisor);
  if (p->activation.op != SN_UNARY_IDENTITY) y = sn_activate(scope, y, p->activation);
  return op->in[0].given == wide_type(op) ? y : sn_cast(scope, y, op->in[0].given);
}

static bool expand_lp(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  const sn__normalize_params *p = op->params;
  if (p->p != 1 && p->p != 2) return sn__reject(op, SN_ERROR_ARGUMENT, "p should be 1 or 2 and is %d", p->p);
  sn_tensor *x = begin(op, scope, inputs[0]);
  if (!x) return false;
  sn_tensor *norm = sn_reduce(scope, p->p == 1 ? SN_REDUCE_L1 : SN_REDUCE_L2, x, p->axes,
                              SN_OPTIONS(sn_reduce_options, .keep_dims = true));
  outputs[0] = finish(op, scope, x, norm);
  return outputs[0] != NULL;
}

static bool expand_mean_variance(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  sn_axes axes = ((const sn__normalize_params *)op->params)->axes;
  sn_tensor *x = begin(op, scope, inputs[0]);
  if (!x) return false;
  /* The second round removes what the rounding of the first mean left. */
  for (int round = 0; round < 2; round++) x = sn_sub(scope, x, sn_reduce_mean(scope, x, axes, true));
  sn_tensor *deviation = sn_statistic(scope, SN_STATISTIC_STANDARD_DEVIATION, x, axes,
                                      SN_OPTIONS(sn_statistic_options, .keep_dims = true));
  outputs[0] = finish(op, scope, x, deviation);
  return outputs[0] != NULL;
}

const sn__op_class sn__lp_normalize_class = {.name = "lp_normalize", .expand = expand_lp};
const sn__op_class sn__mean_variance_class = {.name = "mean_variance_normalize",
                                              .expand = expand_mean_variance};

static sn_tensor *submit(sn_scope *scope, const sn__op_class *cls, sn_tensor *x, int p, sn_axes axes,
                         const sn_normalize_options *options) {
  sn_normalize_options o;
  if (!sn__scope_options(scope, cls->name, &o, sizeof o, options)) return NULL;
  sn__normalize_params params = {
      .p = p, .axes = axes, .epsilon = sn__epsilon_or(o.epsilon, 0), .activation = o.activation};
  return sn__submit(scope, cls, &params, sizeof params, SN__INPUTS(x));
}

sn_tensor *sn_lp_normalize(sn_scope *scope, sn_tensor *x, int p, int axis,
                           const sn_normalize_options *options) {
  return submit(scope, &sn__lp_normalize_class, x, p, SN_AXES(axis), options);
}

sn_tensor *sn_mean_variance_normalize(sn_scope *scope, sn_tensor *x, sn_axes axes,
                                      const sn_normalize_options *options) {
  return submit(scope, &sn__mean_variance_class, x, 0, axes, options);
}
