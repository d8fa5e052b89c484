#include "kernels/ops/elementwise/elementwise.h"
#include "kernels/dispatch/cast.h"
#include "model/onnx/ops/attributes.h"

#include <math.h>

/* The value of a finished constant of one element, if a double holds it exactly and it is not NaN. */
static bool constant_scalar(sn_tensor *tensor, double *value) {
  const void *data = sn__constant_data(tensor);
  if (!data || sn_shape_count(sn_tensor_shape(tensor)) != 1) return false;
  sn__convert(SN__ISA_BASELINE, value, SN_F64, data, sn_tensor_dtype(tensor), 1);
  return sn__dtype_in(sn_tensor_dtype(tensor), SN__FLOATS) ? !isnan(*value) : fabs(*value) < 0x1p53;
}

/* The row's function, whose parameters are the attributes of these names. */
static void apply(sn__import *node, const char *alpha, const char *beta) {
  const sn_activation f = sn__default_activation(node->row->code);
  node->out[0] = sn_unary(node->scope, f.op, node->in[0], sn__attr_float(node, alpha, f.alpha),
                          sn__attr_float(node, beta, f.beta));
}

static void unary(sn__import *node) {
  apply(node, "alpha", "beta");
}

static void selu(sn__import *node) {
  apply(node, "alpha", "gamma");
}

static void shrink(sn__import *node) {
  apply(node, "lambd", "bias");
}

static void gelu(sn__import *node) {
  sn_unary_op code = sn__attr_choice(node, "approximate", "none|tanh") ? SN_UNARY_GELU_TANH : SN_UNARY_GELU;
  node->out[0] = sn_unary(node->scope, code, node->in[0], 0, 0);
}

/* The operator's first versions take integers too. */
static void error_function(sn__import *node) {
  sn_scope *s = node->scope;
  sn_tensor *x = node->in[0];
  sn_dtype dtype = sn_tensor_dtype(x);
  node->out[0] =
      sn__dtype_in(dtype, SN__INTEGERS) ? sn_cast(s, sn_erf(s, sn_cast(s, x, SN_F64)), dtype) : sn_erf(s, x);
}

static void is_inf(sn__import *node) {
  bool positive = sn__attr_int(node, "detect_positive", 1);
  bool negative = sn__attr_int(node, "detect_negative", 1);
  double wanted = NAN; /* which nothing equals */
  if (positive) wanted = INFINITY;
  if (negative) wanted = -INFINITY;
  if (positive && negative)
    node->out[0] = sn_is_inf(node->scope, node->in[0]);
  else
    node->out[0] = sn_binary_scalar(node->scope, SN_BINARY_EQUAL, node->in[0], wanted);
}

static void clip_by_attributes(sn__import *node) {
  apply(node, "min", "max");
}

static void clip(sn__import *node) {
  sn_scope *s = node->scope;
  sn_tensor *x = node->in[0];
  double bounds[2] = {-INFINITY, INFINITY};
  bool known = true;
  for (int i = 1; i <= 2; i++) {
    if (!node->in[i]) continue;
    sn_shape shape = sn_tensor_shape(node->in[i]);
    if (sn_shape_count(shape) != 1) {
      sn__import_reject(node, SN_ERROR_SHAPE, "%s must be a scalar, but is %s", i == 1 ? "min" : "max",
                        sn__shape_text(&shape).text);
      return;
    }
    known = known && constant_scalar(node->in[i], &bounds[i - 1]);
  }
  if (known) {
    node->out[0] = sn_clip(s, x, bounds[0], bounds[1]);
    return;
  }
  if (node->in[1]) x = sn_max(s, x, sn_reshape(s, node->in[1], SN_SCALAR));
  node->out[0] = node->in[2] ? sn_min(s, x, sn_reshape(s, node->in[2], SN_SCALAR)) : x;
}

static void binary(sn__import *node) {
  node->out[0] = sn_binary(node->scope, node->row->code, node->in[0], node->in[1]);
}

static void power(sn__import *node) {
  sn_tensor *x = node->in[0], *y = node->in[1];
  double exponent;
  if (sn__dtype_in(sn_tensor_dtype(x), SN__FLOATS) && sn__rank_of(y) <= sn__rank_of(x) &&
      constant_scalar(y, &exponent)) {
    sn__unary_params f = sn__power(exponent);
    node->out[0] = sn_unary(node->scope, f.op, x, f.alpha, f.beta);
  } else {
    node->out[0] = sn_pow(node->scope, x, y);
  }
}

static void prelu(sn__import *node) {
  sn_shape x = sn_tensor_shape(node->in[0]), slope = sn_tensor_shape(node->in[1]);
  if (sn__broadcasts_to(&slope, &x))
    binary(node);
  else
    sn__import_reject(node, SN_ERROR_SHAPE, "a slope of %s does not broadcast to x, which is %s",
                      sn__shape_text(&slope).text, sn__shape_text(&x).text);
}

static void mod(sn__import *node) {
  int64_t truncates = sn__attr_int(node, "fmod", 0);
  if (truncates != 0 && truncates != 1)
    sn__import_reject(node, SN_ERROR_ARGUMENT, "fmod must be 0 or 1, but is %" PRId64, truncates);
  node->out[0] = sn_binary(node->scope, truncates ? SN_BINARY_FMOD : SN_BINARY_MOD, node->in[0], node->in[1]);
}

static void bit_shift(sn__import *node) {
  if (!sn__attr_has(node, "direction")) sn__import_reject(node, SN_ERROR_ARGUMENT, "direction is missing");
  sn_binary_op code =
      sn__attr_choice(node, "direction", "LEFT|RIGHT") ? SN_BINARY_SHIFT_RIGHT : SN_BINARY_SHIFT_LEFT;
  node->out[0] = sn_binary(node->scope, code, node->in[0], node->in[1]);
}

static void where(sn__import *node) {
  node->out[0] = sn_where(node->scope, node->in[0], node->in[1], node->in[2]);
}

static void nary(sn__import *node) {
  node->out[0] = sn_nary(node->scope, node->row->code, node->in, (size_t)node->input_count);
}

#define UNARY(name, since, code, attributes) \
  { name, since, 1, 1, unary, attributes, 0, SN_UNARY_##code }
#define BINARY(name, since, code) \
  { name, since, 2, 2, binary, "", 0, SN_BINARY_##code }
#define NARY(name, code) \
  { name, 6, 1, SN__ONNX_VARIADIC, nary, "", 0, SN_BINARY_##code }

const sn__onnx_op sn__onnx_elementwise_ops[] = {
    UNARY("Abs", 6, ABS, ""),
    UNARY("Acos", 7, ACOS, ""),
    UNARY("Acosh", 9, ACOSH, ""),
    BINARY("Add", 7, ADD),
    BINARY("And", 7, AND),
    UNARY("Asin", 7, ASIN, ""),
    UNARY("Asinh", 9, ASINH, ""),
    UNARY("Atan", 7, ATAN, ""),
    UNARY("Atanh", 9, ATANH, ""),
    {"BitShift", 11, 2, 2, bit_shift, "direction=LEFT|RIGHT"},
    BINARY("BitwiseAnd", 18, BITWISE_AND),
    UNARY("BitwiseNot", 18, BITWISE_NOT, ""),
    BINARY("BitwiseOr", 18, BITWISE_OR),
    BINARY("BitwiseXor", 18, BITWISE_XOR),
    UNARY("Ceil", 6, CEIL, ""),
    UNARY("Celu", 12, CELU, "alpha"),
    {"Clip", 6, 1, 1, clip_by_attributes, "min max", .code = SN_UNARY_CLIP},
    {"Clip", 11, 1, 3, clip, ""},
    UNARY("Cos", 7, COS, ""),
    UNARY("Cosh", 9, COSH, ""),
    BINARY("Div", 7, DIV),
    UNARY("Elu", 6, ELU, "alpha"),
    BINARY("Equal", 7, EQUAL),
    {"Erf", 9, 1, 1, error_function, ""},
    UNARY("Exp", 6, EXP, ""),
    UNARY("Expm1", 29, EXPM1, ""),
    UNARY("Floor", 6, FLOOR, ""),
    {"Gelu", 20, 1, 1, gelu, "approximate=none|tanh"},
    BINARY("Greater", 7, GREATER),
    BINARY("GreaterOrEqual", 12, GREATER_EQUAL),
    UNARY("HardSigmoid", 6, HARD_SIGMOID, "alpha beta"),
    UNARY("HardSwish", 14, HARD_SWISH, ""),
    {"IsInf", 10, 1, 1, is_inf, "detect_negative detect_positive"},
    UNARY("IsNaN", 9, IS_NAN, ""),
    UNARY("LeakyRelu", 6, LEAKY_RELU, "alpha"),
    BINARY("Less", 7, LESS),
    BINARY("LessOrEqual", 12, LESS_EQUAL),
    UNARY("Log", 6, LOG, ""),
    UNARY("Log1p", 29, LOG1P, ""),
    NARY("Max", MAX),
    NARY("Mean", MEAN),
    NARY("Min", MIN),
    UNARY("Mish", 18, MISH, ""),
    {"Mod", 10, 2, 2, mod, "fmod"},
    BINARY("Mul", 7, MUL),
    UNARY("Neg", 6, NEG, ""),
    UNARY("Not", 1, NOT, ""),
    BINARY("Or", 7, OR),
    {"PRelu", 7, 2, 2, prelu, "", .code = SN_BINARY_PRELU},
    {"Pow", 7, 2, 2, power, ""},
    UNARY("Reciprocal", 6, RECIPROCAL, ""),
    UNARY("Relu", 6, RELU, ""),
    UNARY("Round", 11, ROUND, ""),
    {"Selu", 6, 1, 1, selu, "alpha gamma", .code = SN_UNARY_SELU},
    {"Shrink", 9, 1, 1, shrink, "bias lambd", .code = SN_UNARY_SHRINK},
    UNARY("Sigmoid", 6, SIGMOID, ""),
    UNARY("Sign", 9, SIGN, ""),
    UNARY("Sin", 7, SIN, ""),
    UNARY("Sinh", 9, SINH, ""),
    UNARY("Softplus", 1, SOFTPLUS, ""),
    UNARY("Softsign", 1, SOFTSIGN, ""),
    UNARY("Sqrt", 6, SQRT, ""),
    BINARY("Sub", 7, SUB),
    NARY("Sum", ADD),
    UNARY("Swish", 24, SWISH, "alpha"),
    UNARY("Tan", 7, TAN, ""),
    UNARY("Tanh", 6, TANH, ""),
    UNARY("ThresholdedRelu", 10, THRESHOLDED_RELU, "alpha"),
    {"Where", 9, 3, 3, where, ""},
    BINARY("Xor", 7, XOR),
    {0},
};
