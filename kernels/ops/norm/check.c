#include "kernels/ops/norm/norm.h"
#include "kernels/simd/activation.h"

const char *const sn__norm_input_names[] = {"x", "scale", "bias", "residual", "mean", "variance"};

bool sn__check_norm(sn__op *op, float epsilon, sn_activation activation) {
  for (int i = 0; i < op->input_count; i++)
    if (!sn__op_expect_type(op, i, sn__norm_input_names[i], SN__SINGLES)) return false;
  if (op->input_count > SN__NORM_RESIDUAL) {
    const sn__operand *x = &op->in[SN__NORM_X], *residual = &op->in[SN__NORM_RESIDUAL];
    if (residual->dtype && !sn__shape_equal(&residual->shape, &x->shape))
      return sn__reject(op, SN_ERROR_SHAPE, "x is %s but the residual is %s", sn__shape_text(&x->shape).text,
                        sn__shape_text(&residual->shape).text);
  }
  return sn__check_norm_settings(op, epsilon, activation);
}

bool sn__check_norm_settings(sn__op *op, float epsilon, sn_activation activation) {
  if (!(epsilon >= 0))
    return sn__reject(op, SN_ERROR_ARGUMENT, "epsilon should be 0 or more and is %g", epsilon);
  const char *fault = sn__activation_fault(activation);
  return !fault || sn__reject(op, SN_ERROR_ARGUMENT, "%s", fault);
}

bool sn__check_layout(sn_scope *scope, const char *op_name, sn_layout layout) {
  if (layout == SN_NCHW || layout == SN_NHWC) return true;
  sn__scope_reject(scope, SN_ERROR_ARGUMENT, "%s: %d is not a layout", op_name, (int)layout);
  return false;
}
