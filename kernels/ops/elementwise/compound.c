/* Ops of more than two operands: where, scale-bias, and the chains that a model fuses. */
#include "kernels/ops/elementwise/program.h"

static bool plan_where(sn__op *op) {
  sn_dtype dtype;
  if (!sn__op_expect_type(op, 0, "condition", SN__TYPE(SN_BOOL)) || !sn__common_type(op, 1, &dtype) ||
      !sn__program_begin(op, dtype, NULL))
    return false;
  size_t size = sn_dtype_size(op->in[1].dtype);
  sn__step step = {.kind = SN__STEP_PAIRWISE,
                   .a = 1,
                   .b = 2,
                   .c = 0,
                   .pairwise = sn__pairwise_kernels_for(op->isa)->choice(size)};
  sn__program_step(op, step, op->in[1].dtype, 0.1 * (double)size);
  sn__program_end(op);
  return true;
}

const sn__op_class sn__where_class = SN__PROGRAM_CLASS("where", SN__OP_ELEMENTWISE, plan_where);

sn_tensor *sn_where(sn_scope *scope, sn_tensor *condition, sn_tensor *yes, sn_tensor *no) {
  return sn__submit(scope, &sn__where_class, NULL, 0, SN__INPUTS(condition, yes, no));
}

static bool plan_scale_bias(sn__op *op) {
  sn_dtype dtype;
  if (!sn__op_expect_type(op, 0, "x", SN__NUMBERS) || !sn__common_type(op, 0, &dtype) ||
      !sn__program_begin(op, dtype, NULL))
    return false;
  sn__emit_binary(op, SN_BINARY_ADD, sn__emit_binary(op, SN_BINARY_MUL, 0, 1), 2);
  sn__program_end(op);
  return true;
}

const sn__op_class sn__scale_bias_class =
    SN__PROGRAM_CLASS("scale_bias", SN__OP_ELEMENTWISE, plan_scale_bias);

sn_tensor *sn_scale_bias(sn_scope *scope, sn_tensor *x, sn_tensor *scale, sn_tensor *bias) {
  return sn__submit(scope, &sn__scale_bias_class, NULL, 0, SN__INPUTS(x, scale, bias));
}

/* The steps come from ops that were planned before, so they need no checks. */
static bool plan_fused(sn__op *op) {
  const sn__fused_params *params = op->params;
  sn_dtype dtype;
  if (!sn__common_type(op, 0, &dtype) || !sn__program_begin(op, dtype, NULL)) return false;
  int values[SN__WALK_OPERANDS + SN__FUSED_STEPS];
  for (int i = 0; i < SN__WALK_OPERANDS; i++) values[i] = i;
  for (int i = 0; i < params->step_count; i++) {
    const sn__fused_step *step = &params->steps[i];
    sn__unary_params f = {
        .op = step->activation.op, .alpha = step->activation.alpha, .beta = step->activation.beta};
    values[SN__WALK_OPERANDS + i] = step->b < 0
                                        ? sn__emit_unary(op, f, values[step->a])
                                        : sn__emit_binary(op, step->op, values[step->a], values[step->b]);
  }
  sn__program_end(op);
  return true;
}

const sn__op_class sn__fused_class = SN__PROGRAM_CLASS("fused", SN__OP_ELEMENTWISE, plan_fused);
