#include "model/passes/match.h"
#include "kernels/ops/conv/conv.h"
#include "kernels/ops/movement/movement.h"

#include <math.h>
#include <sennet/ops/cast.h>

/* Coefficients are merged only within these bounds. Larger ones could overflow a partial sum, or be there to
 * round: x + 2^23 - 2^23. Smaller ones come too near the denormals, which products flush. */
static const double largest_coefficient = 0x1p20, smallest_coefficient = 0x1p-100;

static bool is_f32(const sn__node *node, const sn__op_class *cls) {
  return node && node->op->cls == cls && node->op->in[0].given == SN_F32 && node->op->out[0].given == SN_F32;
}

sn__node *sn__as_unary(sn__node *node, sn_unary_op code) {
  bool matches = is_f32(node, &sn__unary_class) && ((const sn__unary_params *)node->op->params)->op == code;
  return matches ? node : NULL;
}

sn__node *sn__as_binary(sn__node *node, sn_binary_op code) {
  bool matches = is_f32(node, &sn__binary_class) && node->op->in[1].given == SN_F32 &&
                 *(const sn_binary_op *)node->op->params == code;
  return matches ? node : NULL;
}

sn_tensor *sn__operand_of(const sn__graph *graph, const sn_tensor *y, sn_unary_op code) {
  const sn__node *node = sn__as_unary(sn__sole_producer(graph, y, NULL), code);
  return node ? node->in[0] : NULL;
}

bool sn__is_scalar(sn_tensor *x, double *value) {
  const float *data = x && x->dtype == SN_F32 && x->count == 1 ? sn__constant_data(x) : NULL;
  if (data) *value = *data;
  return data && isfinite(*data);
}

static sn_tensor *beside_scalar(const sn__node *node, bool commutes, double *value) {
  for (int side = 0; node && side <= commutes; side++)
    if (sn__is_scalar(node->in[!side], value) && node->in[side]->shape.rank == node->out[0]->shape.rank)
      return node->in[side];
  return NULL;
}

sn_tensor *sn__match_offset(sn__node *node, double *offset) {
  return beside_scalar(sn__as_binary(node, SN_BINARY_ADD), true, offset);
}

sn_tensor *sn__match_scaling(sn__node *node, double *factor) {
  double value = 0;
  sn_tensor *x = beside_scalar(sn__as_binary(node, SN_BINARY_MUL), true, &value);
  const bool divides = !x;
  if (divides) x = beside_scalar(sn__as_binary(node, SN_BINARY_DIV), false, &value);
  if (!x || fabs(value) > largest_coefficient || fabs(value) < 1 / largest_coefficient) return NULL;
  *factor *= divides ? 1 / value : value;
  return x;
}

sn_tensor *sn__unscaled(const sn__graph *graph, sn_tensor *x, double *factor) {
  enum { LONGEST_RUN = 3 };
  for (int i = 0; i < LONGEST_RUN; i++) {
    sn_tensor *before = sn__match_scaling(sn__sole_producer(graph, x, NULL), factor);
    if (!before) break;
    x = before;
  }
  return x;
}

bool sn__needs_denormals(sn_activation activation) {
  const sn_unary_op op = activation.op;
  if (op == SN_UNARY_EXP || op == SN_UNARY_SQUARE || op == SN_UNARY_CUBE || op == SN_UNARY_POW ||
      op == SN_UNARY_RECIPROCAL)
    return true;
  return fpclassify(activation.alpha) == FP_SUBNORMAL || fpclassify(activation.beta) == FP_SUBNORMAL;
}

bool sn__is_about(double value, double expected) {
  const double tolerance = 2e-6; /* exporters often write six digits */
  return fabs(value - expected) <= tolerance * fabs(expected);
}

bool sn__swaps_last_axes(const sn__node *transpose) {
  const sn_axes *perm = transpose ? transpose->op->params : NULL;
  if (!perm || perm->count < 2) return false;
  for (int axis = 0; axis < perm->count - 2; axis++)
    if (perm->axes[axis] != axis) return false;
  return perm->axes[perm->count - 1] == perm->count - 2;
}

sn_tensor *sn__transposed(sn__graph *graph, sn_tensor *x, sn_axes perm) {
  const sn__node *earlier = sn__producer(graph, x, &sn__transpose_class);
  bool moves = false;
  for (int axis = 0; axis < perm.count; axis++) {
    if (earlier) perm.axes[axis] = ((const sn_axes *)earlier->op->params)->axes[perm.axes[axis]];
    moves |= perm.axes[axis] != axis;
  }
  if (earlier) x = earlier->in[0];
  return moves ? sn_transpose(&graph->scope, x, perm) : x;
}

bool sn__is_plain_conv(const sn__node *node) {
  if (!node || node->op->cls != &sn__conv_class || node->op->input_count != SN__CONV_INPUTS) return false;
  const sn__op *op = node->op;
  const sn__conv_params *p = op->params;
  for (int i = 0; i < op->input_count; i++)
    if (node->in[i] && (op->in[i].given != SN_F32 || !op->in[i].count)) return false;
  return op->in[SN__CONV_X].shape.rank == 4 && op->out[0].count && p->input_layout == SN_NHWC &&
         p->output_layout == SN_NHWC && p->weight_layout == SN_OIHW;
}

bool sn__is_pointwise_conv(const sn__node *node) {
  if (!sn__is_plain_conv(node)) return false;
  const sn__op *op = node->op;
  const sn__conv_params *p = op->params;
  for (int i = 0; i < 2; i++)
    if (op->in[SN__CONV_W].shape.dims[2 + i] != 1 || p->window.strides[i] > 1 ||
        op->in[SN__CONV_X].shape.dims[1 + i] != op->out[0].shape.dims[1 + i])
      return false;
  return p->groups == 1;
}

bool sn__is_ordinary_constant(sn_tensor *x) {
  const float *values = x && x->dtype == SN_F32 ? sn__constant_data(x) : NULL;
  if (!values) return false;
  double peak = 0;
  for (int64_t i = 0; i < x->count; i++) {
    if (!(fabsf(values[i]) <= largest_coefficient)) return false;
    peak = fmax(peak, fabsf(values[i]));
  }
  return peak == 0 || peak >= smallest_coefficient;
}

bool sn__can_scale(sn__graph *graph, sn_tensor *peaks, sn_tensor *factors, bool some_may_vanish) {
  sn_scope *scope = &graph->scope;
  sn_tensor *scaled = sn_mul(scope, sn_cast(scope, peaks, SN_F64), sn_cast(scope, factors, SN_F64));
  const double *values = scaled ? sn__constant_data(scaled) : NULL;
  if (!values) return false;
  bool vanishes = false, survives = false;
  for (int64_t i = 0; i < scaled->count; i++) {
    const double size = fabs(values[i]);
    if (!(size <= largest_coefficient)) return false;
    vanishes |= size > 0 && size < smallest_coefficient;
    survives |= size >= smallest_coefficient;
  }
  return !vanishes || (some_may_vanish && survives);
}
