/* Ops that compute each element of their result from the same place in their operands.
 *
 * Like every op, these submit jobs and never block, on whichever thread has the scope. They borrow their
 * operands, and return a tensor that the scope owns, or NULL with the cause recorded in the scope.
 *
 * Operands broadcast as in NumPy, and must have one type, except that a mix of f32, f16 and bf16 gives f32.
 * Integers wrap around and never trap. Each family has one entry point that takes an op code, and the named
 * functions at the end are short for calls of those. */
#ifndef SENNET_OPS_ELEMENTWISE_H
#define SENNET_OPS_ELEMENTWISE_H

#include <sennet/tensor.h>

SN_BEGIN_DECLS

/* Functions of one tensor. Those that name `alpha` or `beta` take them as they are, with no defaults, and the
 * others ignore them. */
typedef enum sn_unary_op {
  SN_UNARY_IDENTITY = 0, /* of any type */

  /* Of floats and integers. */
  SN_UNARY_ABS = 1,
  SN_UNARY_NEG = 2,
  SN_UNARY_SIGN = 3,
  SN_UNARY_CEIL = 4,
  SN_UNARY_FLOOR = 5,
  SN_UNARY_ROUND = 6, /* halves go to the even neighbour */
  SN_UNARY_SQUARE = 7,
  SN_UNARY_CUBE = 8,
  SN_UNARY_CLIP = 9, /* min(max(x, alpha), beta) */
  SN_UNARY_RELU = 10,
  SN_UNARY_RELU6 = 11,
  SN_UNARY_SHRINK = 12, /* x + beta below -alpha, x - beta above alpha, and 0 between */

  /* Of floats. */
  SN_UNARY_AFFINE = 13,           /* alpha * x + beta */
  SN_UNARY_LEAKY_RELU = 14,       /* alpha * x below 0 */
  SN_UNARY_THRESHOLDED_RELU = 15, /* x above alpha, and otherwise 0 */
  SN_UNARY_ELU = 16,              /* alpha * (exp(x) - 1) below 0 */
  SN_UNARY_SELU = 17,             /* beta * elu(x, alpha) */
  SN_UNARY_CELU = 18,             /* alpha * (exp(x / alpha) - 1) below 0; alpha is not 0 */
  SN_UNARY_SIGMOID = 19,
  SN_UNARY_HARD_SIGMOID = 20, /* clip(alpha * x + beta, 0, 1) */
  SN_UNARY_SWISH = 21,        /* x * sigmoid(alpha * x) */
  SN_UNARY_HARD_SWISH = 22,   /* x * clip(x / 6 + 1 / 2, 0, 1) */
  SN_UNARY_SOFTPLUS = 23,     /* log(1 + exp(x)) */
  SN_UNARY_SOFTSIGN = 24,     /* x / (1 + |x|) */
  SN_UNARY_GELU = 25,         /* x * (1 + erf(x / sqrt(2))) / 2 */
  SN_UNARY_GELU_TANH = 26,    /* its approximation through tanh */
  SN_UNARY_MISH = 27,         /* x * tanh(softplus(x)) */
  SN_UNARY_SCALED_TANH = 28,  /* alpha * tanh(beta * x) */
  SN_UNARY_RECIPROCAL = 29,
  SN_UNARY_SQRT = 30,
  SN_UNARY_RSQRT = 31, /* 1 / sqrt(x) */
  SN_UNARY_POW = 32,   /* x to the power alpha */
  SN_UNARY_EXP = 33,
  SN_UNARY_EXPM1 = 34,
  SN_UNARY_LOG = 35,
  SN_UNARY_LOG1P = 36,
  SN_UNARY_ERF = 37,
  SN_UNARY_SIN = 38,
  SN_UNARY_COS = 39,
  SN_UNARY_TAN = 40,
  SN_UNARY_ASIN = 41,
  SN_UNARY_ACOS = 42,
  SN_UNARY_ATAN = 43,
  SN_UNARY_SINH = 44,
  SN_UNARY_COSH = 45,
  SN_UNARY_TANH = 46,
  SN_UNARY_ASINH = 47,
  SN_UNARY_ACOSH = 48,
  SN_UNARY_ATANH = 49,

  /* From floats to bool. */
  SN_UNARY_IS_NAN = 50,
  SN_UNARY_IS_INF = 51,
  SN_UNARY_IS_FINITE = 52,

  SN_UNARY_NOT = 53,        /* of bool */
  SN_UNARY_BITWISE_NOT = 54 /* of integers or bool */
} sn_unary_op;

/* A function from floats to floats that dense, convolution and normalisation apply to their result while it
 * is in the cache: {SN_UNARY_LEAKY_RELU, 0.1f}. All zeros is the identity. The parameters have no
 * defaults, so swish, elu, selu, hard sigmoid and scaled tanh are refused where one is left at 0. */
typedef struct sn_activation {
  sn_unary_op op;
  float alpha, beta;
} sn_activation;

/* Functions of two tensors, `a` and `b`. */
typedef enum sn_binary_op {
  /* Of floats and integers. An integer's quotient and remainder by 0 are both 0. */
  SN_BINARY_ADD = 0,
  SN_BINARY_SUB = 1,
  SN_BINARY_MUL = 2,
  SN_BINARY_DIV = 3,         /* integers round towards 0 */
  SN_BINARY_REVERSE_SUB = 4, /* b - a */
  SN_BINARY_REVERSE_DIV = 5, /* b / a */
  SN_BINARY_FLOOR_DIV = 6,   /* rounds down */
  SN_BINARY_MOD = 7,         /* what FLOOR_DIV leaves: it has the sign of b */
  SN_BINARY_FMOD = 8,        /* what rounding towards 0 leaves: it has the sign of a */
  SN_BINARY_POW = 9,         /* b may have another type, and the result has a's */
  SN_BINARY_MIN = 10,        /* NaN if either is */
  SN_BINARY_MAX = 11,
  SN_BINARY_SQUARED_DIFFERENCE = 12,
  SN_BINARY_PRELU = 13, /* a * b where a is below 0, and otherwise a */

  /* Of floats. */
  SN_BINARY_MEAN = 14,
  SN_BINARY_ATAN2 = 15, /* the angle of the point (b, a) */

  /* From any type to bool. */
  SN_BINARY_EQUAL = 16,
  SN_BINARY_NOT_EQUAL = 17,
  SN_BINARY_LESS = 18,
  SN_BINARY_LESS_EQUAL = 19,
  SN_BINARY_GREATER = 20,
  SN_BINARY_GREATER_EQUAL = 21,

  /* Of bool. */
  SN_BINARY_AND = 22,
  SN_BINARY_OR = 23,
  SN_BINARY_XOR = 24,

  /* Of integers, and the first three of bool too. A shift by a negative count, or by the type's width or
   * more, moves every bit out. */
  SN_BINARY_BITWISE_AND = 25,
  SN_BINARY_BITWISE_OR = 26,
  SN_BINARY_BITWISE_XOR = 27,
  SN_BINARY_SHIFT_LEFT = 28,
  SN_BINARY_SHIFT_RIGHT = 29, /* a signed type keeps its sign */
  SN_BINARY_ROTATE_LEFT = 30, /* by b modulo the type's width */
  SN_BINARY_ROTATE_RIGHT = 31
} sn_binary_op;

/* op(x). For an integer `x`, the bounds of a clip saturate to its type. */
SN_API sn_tensor *sn_unary(sn_scope *scope, sn_unary_op op, sn_tensor *x, double alpha, double beta);

/* op(a, b). */
SN_API sn_tensor *sn_binary(sn_scope *scope, sn_binary_op op, sn_tensor *a, sn_tensor *b);

/* op(a, b) for a host scalar. Beside halves it is rounded to f32, and beside integers it must be a value of
 * their type, unless it is an exponent. */
SN_API sn_tensor *sn_binary_scalar(sn_scope *scope, sn_binary_op op, sn_tensor *a, double b);

/* op(a, b), where the axes of the operand of lower rank lie along `axes` of the other, which must ascend. So
 * SN_AXES(1) adds a vector to the channels of an NCHW image. */
SN_API sn_tensor *sn_binary_along(sn_scope *scope, sn_binary_op op, sn_tensor *a, sn_tensor *b, sn_axes axes);

/* op(op(tensors[0], tensors[1]), tensors[2]) and so on, for one tensor or more. SN_BINARY_MEAN gives the mean
 * of them all. Comparisons are refused. */
SN_API sn_tensor *sn_nary(sn_scope *scope, sn_binary_op op, sn_tensor *const *tensors, size_t count);

/* `yes` where the bool `condition` holds and `no` elsewhere, of any type. */
SN_API sn_tensor *sn_where(sn_scope *scope, sn_tensor *condition, sn_tensor *yes, sn_tensor *no);

/* x * scale + bias, of floats or integers, in one pass. */
SN_API sn_tensor *sn_scale_bias(sn_scope *scope, sn_tensor *x, sn_tensor *scale, sn_tensor *bias);

/* An activation as an op of its own. */
SN_API sn_tensor *sn_activate(sn_scope *scope, sn_tensor *x, sn_activation activation);

/* sn_unary by name, with parameters. An infinite bound leaves that side of a clip open. */
SN_API sn_tensor *sn_clip(sn_scope *scope, sn_tensor *x, double low, double high);
SN_API sn_tensor *sn_leaky_relu(sn_scope *scope, sn_tensor *x, double alpha);
SN_API sn_tensor *sn_elu(sn_scope *scope, sn_tensor *x, double alpha);
SN_API sn_tensor *sn_hard_sigmoid(sn_scope *scope, sn_tensor *x, double alpha, double beta);

/* sn_unary by name, with the usual parameters: 1.6733 and 1.0507 for selu, and 1 for swish. */
SN_API sn_tensor *sn_selu(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_swish(sn_scope *scope, sn_tensor *x);

/* sn_unary by name. */
SN_API sn_tensor *sn_abs(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_neg(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_sign(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_ceil(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_floor(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_round(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_square(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_cube(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_relu(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_relu6(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_sigmoid(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_hard_swish(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_softplus(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_softsign(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_gelu(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_mish(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_reciprocal(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_sqrt(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_rsqrt(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_exp(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_expm1(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_log(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_log1p(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_erf(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_sin(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_cos(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_tan(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_asin(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_acos(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_atan(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_sinh(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_cosh(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_tanh(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_asinh(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_acosh(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_atanh(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_is_nan(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_is_inf(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_is_finite(sn_scope *scope, sn_tensor *x);
SN_API sn_tensor *sn_not(sn_scope *scope, sn_tensor *x);

/* sn_binary by name. As in ONNX, sn_div of integers rounds towards 0, while sn_mod has the sign of `b`. */
SN_API sn_tensor *sn_add(sn_scope *scope, sn_tensor *a, sn_tensor *b);
SN_API sn_tensor *sn_sub(sn_scope *scope, sn_tensor *a, sn_tensor *b);
SN_API sn_tensor *sn_mul(sn_scope *scope, sn_tensor *a, sn_tensor *b);
SN_API sn_tensor *sn_div(sn_scope *scope, sn_tensor *a, sn_tensor *b);
SN_API sn_tensor *sn_mod(sn_scope *scope, sn_tensor *a, sn_tensor *b);
SN_API sn_tensor *sn_pow(sn_scope *scope, sn_tensor *a, sn_tensor *b);
SN_API sn_tensor *sn_min(sn_scope *scope, sn_tensor *a, sn_tensor *b);
SN_API sn_tensor *sn_max(sn_scope *scope, sn_tensor *a, sn_tensor *b);
SN_API sn_tensor *sn_prelu(sn_scope *scope, sn_tensor *a, sn_tensor *b);
SN_API sn_tensor *sn_equal(sn_scope *scope, sn_tensor *a, sn_tensor *b);
SN_API sn_tensor *sn_not_equal(sn_scope *scope, sn_tensor *a, sn_tensor *b);
SN_API sn_tensor *sn_less(sn_scope *scope, sn_tensor *a, sn_tensor *b);
SN_API sn_tensor *sn_less_equal(sn_scope *scope, sn_tensor *a, sn_tensor *b);
SN_API sn_tensor *sn_greater(sn_scope *scope, sn_tensor *a, sn_tensor *b);
SN_API sn_tensor *sn_greater_equal(sn_scope *scope, sn_tensor *a, sn_tensor *b);
SN_API sn_tensor *sn_and(sn_scope *scope, sn_tensor *a, sn_tensor *b);
SN_API sn_tensor *sn_or(sn_scope *scope, sn_tensor *a, sn_tensor *b);
SN_API sn_tensor *sn_xor(sn_scope *scope, sn_tensor *a, sn_tensor *b);

SN_END_DECLS
#endif
