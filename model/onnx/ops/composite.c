/* Operators that only combine others. */
#include "model/onnx/ops/attributes.h"
#include "model/onnx/ops/softmax.h"
#include "model/onnx/ops/window.h"

#include <string.h>

static void import_gated_unit(sn__import *node) {
  sn_unary_op code = (sn_unary_op)node->row->code;
  if (sn__attr_choice(node, "approximate", "none|tanh")) code = SN_UNARY_GELU_TANH;
  sn_tensor *gate = sn_unary(node->scope, code, node->in[0], sn__attr_float(node, "alpha", 1), 0);
  node->out[0] = sn_mul(node->scope, gate, node->in[1]);
}

/* An odd element is cropped from the end, or added there. */
static void import_center_crop_pad(sn__import *node) {
  sn_shape x = sn_tensor_shape(node->in[0]);
  sn_pad_options options = {.size = sizeof options, .axes = sn__import_axes(node, "axes", 2)};
  int64_t sizes[SN_MAX_RANK];
  int count = sn__input_ints(node, 1, sizes, SN_MAX_RANK);
  int axes = options.axes.count ? options.axes.count : x.rank;
  if (count != axes) sn__import_reject(node, SN_ERROR_SHAPE, "shape has %d sizes for %d axes", count, axes);
  for (int i = 0; i < count; i++) {
    int axis = options.axes.count ? options.axes.axes[i] : i;
    if (axis < -x.rank || axis >= x.rank) continue; /* which the pad refuses */
    int64_t growth = sn__size_add(sizes[i], -x.dims[axis < 0 ? axis + x.rank : axis]);
    options.before[i] = growth / 2;
    options.after[i] = growth - growth / 2;
  }
  node->out[0] = sn_pad(node->scope, node->in[0], &options);
}

/* Losses. Halves are summed in f32, since a count of targets soon passes their range. */

static sn_tensor *widened(sn_scope *s, sn_tensor *x) {
  return sn__dtype_in(sn_tensor_dtype(x), SN__HALVES) ? sn_cast(s, x, SN_F32) : x;
}

static sn_tensor *zero_where(sn_scope *s, sn_tensor *mask, sn_tensor *x, sn_dtype dtype) {
  return mask ? sn_where(s, mask, sn_scalar(s, dtype, 0), x) : x;
}

/* The result has the type of input 0. */
static sn_tensor *likelihood_loss(sn__import *node, sn_tensor *log_probabilities) {
  enum { MEAN, SUM, NONE };
  sn_scope *s = node->scope;
  sn_dtype given = sn_tensor_dtype(node->in[0]), dtype = given == SN_F64 ? SN_F64 : SN_F32;
  if (!sn__dtype_in(given, SN__FLOATS) || !sn__dtype_in(sn_tensor_dtype(node->in[1]), SN__INDICES))
    sn__import_reject(node, SN_ERROR_TYPE, "it takes floats, and targets of i32 or i64");
  if (node->in[2] && sn__rank_of(node->in[2]) != 1)
    sn__import_reject(node, SN_ERROR_SHAPE, "the weights should be a vector");

  int64_t ignore_index = sn__attr_int(node, "ignore_index", 0);
  sn_tensor *targets = sn_cast(s, node->in[1], SN_I64), *ignored = NULL;
  if (sn__attr_has(node, "ignore_index"))
    ignored = sn_equal(s, targets, sn_constant(s, SN_I64, SN_SCALAR, &ignore_index));
  targets = zero_where(s, ignored, targets, SN_I64);
  sn_tensor *picked = sn_gather_elements(s, log_probabilities, sn_unsqueeze(s, targets, SN_AXES(1)), 1);
  sn_tensor *loss = sn_neg(s, widened(s, sn_squeeze(s, picked, SN_AXES(1))));
  sn_tensor *weights = node->in[2] ? widened(s, sn_gather(s, node->in[2], targets, 0)) : NULL;
  loss = zero_where(s, ignored, weights ? sn_mul(s, loss, weights) : loss, dtype);

  int reduction = sn__attr_choice(node, "reduction", "mean|sum|none");
  if (reduction == MEAN && (weights || ignored)) {
    weights = zero_where(s, ignored, weights ? weights : sn_scalar(s, dtype, 1), dtype);
    loss =
        sn_div(s, sn_reduce_sum(s, loss, SN_ALL_AXES, false), sn_reduce_sum(s, weights, SN_ALL_AXES, false));
  } else if (reduction != NONE) {
    loss = sn_reduce(s, reduction == SUM ? SN_REDUCE_SUM : SN_REDUCE_MEAN, loss, SN_ALL_AXES, NULL);
  }
  return given == dtype ? loss : sn_cast(s, loss, given);
}

static void import_likelihood_loss(sn__import *node) {
  node->out[0] = likelihood_loss(node, node->in[0]);
}

static void import_cross_entropy_loss(sn__import *node) {
  sn_scope *s = node->scope;
  sn_tensor *x = node->in[0];
  sn_dtype given = sn_tensor_dtype(x);
  const sn__softmax_params params = {.axis = 1, .logarithm = true};
  sn_tensor *logs =
      given == SN_F64 ? sn__softmax_of_doubles(node, &params) : sn_log_softmax(s, widened(s, x), 1);
  node->out[0] = likelihood_loss(node, logs);
  if (sn__import_wants(node, 1))
    node->out[1] = sn__dtype_in(given, SN__HALVES) ? sn_cast(s, logs, given) : logs;
}

/* ONNX Runtime's fused operators are spelt out, and the passes fuse them again in Sennet's own way. */

static void import_biased_gelu(sn__import *node) {
  sn_tensor *x = node->in[1] ? sn_add(node->scope, node->in[0], node->in[1]) : node->in[0];
  node->out[0] = sn_unary(node->scope, (sn_unary_op)node->row->code, x, 0, 0);
}

static void import_quick_gelu(sn__import *node) {
  node->out[0] = sn_unary(node->scope, SN_UNARY_SWISH, node->in[0], sn__attr_float(node, "alpha", 1.702F), 0);
}

#define ACTIVATIONS                                                                                         \
  "Relu|Tanh|Sigmoid|Softplus|Softsign|HardSwish|LeakyRelu|ThresholdedRelu|Elu|Celu|Selu|HardSigmoid|Clip|" \
  "ScaledTanh"

/* The activation that the node names, with ONNX's default parameters. */
static sn_activation named_activation(sn__import *node) {
  static const sn_unary_op codes[] = {
      SN_UNARY_RELU,     SN_UNARY_TANH,       SN_UNARY_SIGMOID,    SN_UNARY_SOFTPLUS,
      SN_UNARY_SOFTSIGN, SN_UNARY_HARD_SWISH, SN_UNARY_LEAKY_RELU, SN_UNARY_THRESHOLDED_RELU,
      SN_UNARY_ELU,      SN_UNARY_CELU,       SN_UNARY_SELU,       SN_UNARY_HARD_SIGMOID,
      SN_UNARY_CLIP,     SN_UNARY_SCALED_TANH};
  if (!sn__attr_has(node, "activation")) return (sn_activation){0};
  return sn__default_activation(codes[sn__attr_choice(node, "activation", ACTIVATIONS)]);
}

static void activate(sn__import *node, sn_activation f) {
  if (f.op) node->out[0] = sn_unary(node->scope, f.op, node->out[0], f.alpha, f.beta);
}

/* Imports the node as the standard operator whose attributes and first inputs it has. */
static void import_as(sn__import *node, const sn__onnx_op *table, const char *name) {
  while (strcmp(table->name, name) != 0) table++;
  sn__import plain = *node;
  plain.row = table;
  table->import(&plain);
}

static void import_fused_conv(sn__import *node) {
  sn_activation f = named_activation(node);
  float parameters[] = {f.alpha, f.beta};
  sn__attr_floats(node, "activation_params", parameters, 2);
  import_as(node, sn__onnx_conv_ops, "Conv");
  if (node->in[3]) node->out[0] = sn_add(node->scope, node->out[0], node->in[3]);
  activate(node, (sn_activation){f.op, parameters[0], parameters[1]});
}

static void import_fused_gemm(sn__import *node) {
  sn_activation f = named_activation(node);
  f.alpha = sn__attr_float(node, "activation_alpha", f.alpha);
  f.beta = sn__attr_float(node, f.op == SN_UNARY_SELU ? "activation_gamma" : "activation_beta", f.beta);
  import_as(node, sn__onnx_linear_ops, "Gemm");
  activate(node, f);
}

/* With the attribute, the rows of x are along its first axis, before the batch's. */
static sn_tensor *batch_first(sn__import *node, sn_tensor *x, const char *attribute) {
  const int rank = sn__rank_of(x);
  if (!sn__attr_int(node, attribute, 0) || rank < 3) return x;
  sn_axes perm = {rank};
  for (int axis = 0; axis < rank - 2; axis++) perm.axes[axis] = axis + 1;
  perm.axes[rank - 1] = rank - 1;
  return sn_transpose(node->scope, x, perm);
}

static sn_tensor *product_operand(sn__import *node, int index) {
  sn_tensor *x = batch_first(node, node->in[index], index ? "transBatchB" : "transBatchA");
  const int rank = sn__rank_of(x);
  if (!sn__attr_int(node, index ? "transB" : "transA", 0) || rank < 2) return x;
  sn_axes perm = {rank};
  for (int axis = 0; axis < rank - 2; axis++) perm.axes[axis] = axis;
  perm.axes[rank - 2] = rank - 1;
  perm.axes[rank - 1] = rank - 2;
  return sn_transpose(node->scope, x, perm);
}

static void import_fused_matmul(sn__import *node) {
  const float alpha = sn__attr_float(node, "alpha", 1);
  sn_tensor *a = product_operand(node, 0), *b = product_operand(node, 1);
  node->out[0] = sn_matmul(node->scope, a, b, NULL);
  if (alpha != 1) node->out[0] = sn_binary_scalar(node->scope, SN_BINARY_MUL, node->out[0], alpha);
}

#define LOSS "ignore_index reduction=mean|sum|none"
#define RUNTIME .domain = SN__ONNX_RUNTIME_DOMAIN

const sn__onnx_op sn__onnx_composite_ops[] = {
    {"CenterCropPad", 18, 2, 2, import_center_crop_pad, "axes", SN__BIT(1)},
    {"GeGLU", 29, 2, 2, import_gated_unit, "approximate=none|tanh", .code = SN_UNARY_GELU},
    {"NegativeLogLikelihoodLoss", 12, 2, 3, import_likelihood_loss, LOSS},
    {"SoftmaxCrossEntropyLoss", 12, 2, 3, import_cross_entropy_loss, LOSS},
    {"SwiGLU", 28, 2, 2, import_gated_unit, "alpha", .code = SN_UNARY_SWISH},

    {"BiasGelu", 1, 2, 2, import_biased_gelu, "", .code = SN_UNARY_GELU, RUNTIME},
    {"FastGelu", 1, 1, 2, import_biased_gelu, "", .code = SN_UNARY_GELU_TANH, RUNTIME},
    {"FusedConv", 1, 2, 4, import_fused_conv,
     SN__WINDOW_ATTRIBUTES " group activation_params activation=" ACTIVATIONS, RUNTIME},
    {"FusedGemm", 1, 2, 3, import_fused_gemm,
     "alpha beta transA transB activation_alpha activation_beta activation_gamma activation=" ACTIVATIONS,
     RUNTIME},
    {"FusedMatMul", 1, 2, 2, import_fused_matmul, "alpha transA transB transBatchA transBatchB", RUNTIME},
    {"Gelu", 1, 1, 1, import_biased_gelu, "", .code = SN_UNARY_GELU, RUNTIME},
    {"QuickGelu", 1, 1, 1, import_quick_gelu, "alpha", RUNTIME},
    {0},
};
