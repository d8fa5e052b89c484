#include "kernels/ops/elementwise/program.h"

#include <string.h>

static const char *const names[SN__UNARY_COUNT] = {
    "identity",     "abs",        "neg",        "sign",
    "ceil",         "floor",      "round",      "square",
    "cube",         "clip",       "relu",       "relu6",
    "shrink",       "affine",     "leaky_relu", "thresholded_relu",
    "elu",          "selu",       "celu",       "sigmoid",
    "hard_sigmoid", "swish",      "hard_swish", "softplus",
    "softsign",     "gelu",       "gelu_tanh",  "mish",
    "scaled_tanh",  "reciprocal", "sqrt",       "rsqrt",
    "pow",          "exp",        "expm1",      "log",
    "log1p",        "erf",        "sin",        "cos",
    "tan",          "asin",       "acos",       "atan",
    "sinh",         "cosh",       "tanh",       "asinh",
    "acosh",        "atanh",      "is_nan",     "is_inf",
    "is_finite",    "not",        "bitwise_not"};

static sn__dtypes types_of(sn_unary_op code) {
  if (code == SN_UNARY_IDENTITY) return SN__ANY_TYPE;
  if (code <= SN_UNARY_SHRINK) return SN__NUMBERS;
  if (code <= SN_UNARY_IS_FINITE) return SN__FLOATS;
  return code == SN_UNARY_NOT ? SN__TYPE(SN_BOOL) : SN__INTEGERS | SN__TYPE(SN_BOOL);
}

static sn_activation to_activation(const sn__unary_params *f) {
  return (sn_activation){f->op, (float)f->alpha, (float)f->beta};
}

static bool plan(sn__op *op) {
  const sn__unary_params *f = op->params;
  if ((unsigned)f->op >= SN__UNARY_COUNT)
    return sn__reject(op, SN_ERROR_ARGUMENT, "%d is not a unary op", (int)f->op);
  op->name = names[f->op];
  bool keeps_type = (int)f->op < SN__ACTIVATION_COUNT;
  const char *fault = keeps_type ? sn__unary_fault(to_activation(f)) : NULL;
  if (fault) return sn__reject(op, SN_ERROR_ARGUMENT, "%s", fault);
  if (!sn__op_expect_type(op, 0, "x", types_of(f->op))) return false;
  if (!sn__program_begin(op, keeps_type || f->op == SN_UNARY_BITWISE_NOT ? op->in[0].given : SN_BOOL, NULL))
    return false;
  sn__emit_unary(op, *f, 0);
  sn__program_end(op);
  return true;
}

const sn__op_class sn__unary_class = SN__PROGRAM_CLASS("unary", SN__OP_ELEMENTWISE, plan);

bool sn__op_as_activation(const sn__op *op, sn_activation *activation) {
  if (op->cls != &sn__unary_class || op->in[0].dtype != SN_F32 || op->out[0].dtype != SN_F32) return false;
  *activation = to_activation(op->params);
  return true;
}

/* A square root differs from the power only at -0 and at minus infinity, as it does in NumPy. */
static sn_unary_op power_code(double exponent) {
  static const struct {
    double exponent;
    sn_unary_op code;
  } powers[] = {{1, SN_UNARY_IDENTITY}, {2, SN_UNARY_SQUARE},   {3, SN_UNARY_CUBE},
                {0.5, SN_UNARY_SQRT},   {-0.5, SN_UNARY_RSQRT}, {-1, SN_UNARY_RECIPROCAL}};
  for (size_t i = 0; i < sizeof powers / sizeof *powers; i++)
    if (powers[i].exponent == exponent) return powers[i].code;
  return SN_UNARY_POW;
}

sn__unary_params sn__power(double exponent) {
  return (sn__unary_params){power_code(exponent), exponent};
}

sn_tensor *sn_unary(sn_scope *scope, sn_unary_op op, sn_tensor *x, double alpha, double beta) {
  /* Dispatch would refuse this too, but it knows only the name of the class. */
  if (!x && (unsigned)op < SN__UNARY_COUNT)
    return sn__scope_reject(scope, SN_ERROR_ARGUMENT, "%s: x is NULL", names[op]);
  sn__unary_params f; /* parameters are compared by their bytes, padding included */
  memset(&f, 0, sizeof f);
  f.op = op;
  f.alpha = alpha;
  f.beta = beta;
  return sn__submit(scope, &sn__unary_class, &f, sizeof f, SN__INPUTS(x));
}

sn_tensor *sn_activate(sn_scope *scope, sn_tensor *x, sn_activation activation) {
  const char *fault = sn__activation_fault(activation);
  if (fault) return sn__scope_reject(scope, SN_ERROR_ARGUMENT, "activate: %s", fault);
  return sn_unary(scope, activation.op, x, activation.alpha, activation.beta);
}

sn_tensor *sn_clip(sn_scope *scope, sn_tensor *x, double low, double high) {
  return sn_unary(scope, SN_UNARY_CLIP, x, low, high);
}

sn_tensor *sn_leaky_relu(sn_scope *scope, sn_tensor *x, double alpha) {
  return sn_unary(scope, SN_UNARY_LEAKY_RELU, x, alpha, 0);
}

sn_tensor *sn_elu(sn_scope *scope, sn_tensor *x, double alpha) {
  return sn_unary(scope, SN_UNARY_ELU, x, alpha, 0);
}

sn_tensor *sn_hard_sigmoid(sn_scope *scope, sn_tensor *x, double alpha, double beta) {
  return sn_unary(scope, SN_UNARY_HARD_SIGMOID, x, alpha, beta);
}

sn_tensor *sn_selu(sn_scope *scope, sn_tensor *x) {
  return sn_unary(scope, SN_UNARY_SELU, x, 1.6732632423543772, 1.0507009873554805);
}

sn_tensor *sn_swish(sn_scope *scope, sn_tensor *x) {
  return sn_unary(scope, SN_UNARY_SWISH, x, 1, 0);
}

#define NAMED(name, code)                          \
  sn_tensor *name(sn_scope *scope, sn_tensor *x) { \
    return sn_unary(scope, code, x, 0, 0);         \
  }
NAMED(sn_abs, SN_UNARY_ABS)
NAMED(sn_neg, SN_UNARY_NEG)
NAMED(sn_sign, SN_UNARY_SIGN)
NAMED(sn_ceil, SN_UNARY_CEIL)
NAMED(sn_floor, SN_UNARY_FLOOR)
NAMED(sn_round, SN_UNARY_ROUND)
NAMED(sn_square, SN_UNARY_SQUARE)
NAMED(sn_cube, SN_UNARY_CUBE)
NAMED(sn_relu, SN_UNARY_RELU)
NAMED(sn_relu6, SN_UNARY_RELU6)
NAMED(sn_sigmoid, SN_UNARY_SIGMOID)
NAMED(sn_hard_swish, SN_UNARY_HARD_SWISH)
NAMED(sn_softplus, SN_UNARY_SOFTPLUS)
NAMED(sn_softsign, SN_UNARY_SOFTSIGN)
NAMED(sn_gelu, SN_UNARY_GELU)
NAMED(sn_mish, SN_UNARY_MISH)
NAMED(sn_reciprocal, SN_UNARY_RECIPROCAL)
NAMED(sn_sqrt, SN_UNARY_SQRT)
NAMED(sn_rsqrt, SN_UNARY_RSQRT)
NAMED(sn_exp, SN_UNARY_EXP)
NAMED(sn_expm1, SN_UNARY_EXPM1)
NAMED(sn_log, SN_UNARY_LOG)
NAMED(sn_log1p, SN_UNARY_LOG1P)
NAMED(sn_erf, SN_UNARY_ERF)
NAMED(sn_sin, SN_UNARY_SIN)
NAMED(sn_cos, SN_UNARY_COS)
NAMED(sn_tan, SN_UNARY_TAN)
NAMED(sn_asin, SN_UNARY_ASIN)
NAMED(sn_acos, SN_UNARY_ACOS)
NAMED(sn_atan, SN_UNARY_ATAN)
NAMED(sn_sinh, SN_UNARY_SINH)
NAMED(sn_cosh, SN_UNARY_COSH)
NAMED(sn_tanh, SN_UNARY_TANH)
NAMED(sn_asinh, SN_UNARY_ASINH)
NAMED(sn_acosh, SN_UNARY_ACOSH)
NAMED(sn_atanh, SN_UNARY_ATANH)
NAMED(sn_is_nan, SN_UNARY_IS_NAN)
NAMED(sn_is_inf, SN_UNARY_IS_INF)
NAMED(sn_is_finite, SN_UNARY_IS_FINITE)
NAMED(sn_not, SN_UNARY_NOT)
