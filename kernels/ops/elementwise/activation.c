#include "kernels/simd/activation.h"

#include <math.h>

const char *sn__unary_fault(sn_activation activation) {
  if ((unsigned)activation.op >= SN__ACTIVATION_COUNT)
    return "the activation is not a unary op from floats to floats";
  if (activation.op == SN_UNARY_CELU && activation.alpha == 0) return "celu's alpha must not be 0";
  if (activation.op == SN_UNARY_CLIP && (isnan(activation.alpha) || isnan(activation.beta)))
    return "a clip's bounds must not be NaN";
  return NULL;
}

const char *sn__activation_fault(sn_activation activation) {
  sn_unary_op op = activation.op;
  bool needs_both = op == SN_UNARY_SELU || op == SN_UNARY_SCALED_TANH;
  bool needs_alpha = needs_both || op == SN_UNARY_SWISH || op == SN_UNARY_ELU || op == SN_UNARY_HARD_SIGMOID;
  if ((needs_alpha && activation.alpha == 0) || (needs_both && activation.beta == 0))
    return "the activation's alpha or beta is 0, and they have no defaults: write {SN_UNARY_SWISH, 1}, for "
           "one";
  return sn__unary_fault(activation);
}

bool sn__activation_is_clamp(sn_activation activation, float *low, float *high) {
  sn_unary_op op = activation.op;
  const bool rectifies = op == SN_UNARY_RELU || op == SN_UNARY_RELU6;
  *low = rectifies ? 0 : -INFINITY;
  *high = op == SN_UNARY_RELU6 ? 6 : INFINITY;
  if (op != SN_UNARY_CLIP) return rectifies || op == SN_UNARY_IDENTITY;
  *low = activation.alpha;
  *high = activation.beta;
  return true;
}

double sn__activation_cycles(sn_activation activation) {
  sn_unary_op op = activation.op;
  if (op == SN_UNARY_IDENTITY) return 0;
  if (op <= SN_UNARY_THRESHOLDED_RELU || op == SN_UNARY_HARD_SIGMOID || op == SN_UNARY_HARD_SWISH) return 0.2;
  if (op == SN_UNARY_POW || op == SN_UNARY_LOG1P || op >= SN_UNARY_ASINH) return 8;
  return op >= SN_UNARY_SIN && op != SN_UNARY_TANH ? 2 : 1;
}
