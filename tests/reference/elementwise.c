#include "tests/reference/elementwise.h"

#include <math.h>

/* Wide enough for every value of every integer type. */
typedef __int128 whole;
typedef unsigned __int128 modular;

static bool is_integer(sn_dtype dtype) {
  return dtype >= SN_I8 && dtype <= SN_U64;
}

static double wrap(sn_dtype dtype, whole value) {
  whole period = (whole)1 << (8 * sn_dtype_size(dtype));
  value = (value % period + period) % period;
  return (double)(dtype <= SN_I64 && value >= period / 2 ? value - period : value);
}

static double bound(double x, double low, double high) {
  return isnan(x) ? x : fmin(fmax(x, low), high);
}

static double logistic(double x) {
  return x < 0 ? exp(x) / (1 + exp(x)) : 1 / (1 + exp(-x));
}

static double activation(sn_unary_op op, double x, double alpha, double beta) {
  double soft = x > 40 ? x : log1p(exp(x)), unit = x > 0 ? x : alpha * expm1(x);
  switch (op) {
  case SN_UNARY_CLIP: return bound(x, alpha, beta);
  case SN_UNARY_RELU: return bound(x, 0, INFINITY);
  case SN_UNARY_RELU6: return bound(x, 0, 6);
  case SN_UNARY_SHRINK: return x < -alpha ? x + beta : x > alpha ? x - beta : 0;
  case SN_UNARY_AFFINE: return alpha * x + beta;
  case SN_UNARY_LEAKY_RELU: return x >= 0 ? x : alpha * x;
  case SN_UNARY_THRESHOLDED_RELU: return x > alpha ? x : 0;
  case SN_UNARY_ELU: return unit;
  case SN_UNARY_SELU: return beta * unit;
  case SN_UNARY_CELU: return bound(x, 0, INFINITY) + bound(alpha * expm1(x / alpha), -INFINITY, 0);
  case SN_UNARY_SIGMOID: return logistic(x);
  case SN_UNARY_HARD_SIGMOID: return bound(alpha * x + beta, 0, 1);
  case SN_UNARY_SWISH: return x * logistic(alpha * x);
  case SN_UNARY_HARD_SWISH: return x * bound(x / 6 + 0.5, 0, 1);
  case SN_UNARY_SOFTPLUS: return soft;
  case SN_UNARY_SOFTSIGN: return x == 0 ? 0 : copysign(1 / (1 + 1 / fabs(x)), x);
  case SN_UNARY_GELU: return x == -INFINITY ? 0 : x / 2 * erfc(-x / sqrt(2));
  case SN_UNARY_GELU_TANH:
    return x == -INFINITY ? 0 : x * logistic(2 * sqrt(2 / M_PI) * (x + 0.044715 * pow(x, 3)));
  case SN_UNARY_MISH: return x * tanh(soft);
  default: return alpha * tanh(beta * x);
  }
}

double reference_function(sn_unary_op op, double x, double alpha, double beta) {
  switch (op) {
  case SN_UNARY_IDENTITY: return x;
  case SN_UNARY_ABS: return fabs(x);
  case SN_UNARY_NEG: return -x;
  case SN_UNARY_SIGN: return isnan(x) ? x : (x > 0) - (x < 0);
  case SN_UNARY_CEIL: return ceil(x);
  case SN_UNARY_FLOOR: return floor(x);
  case SN_UNARY_ROUND: return isinf(x) ? x : x - remainder(x, 1);
  case SN_UNARY_SQUARE: return pow(x, 2);
  case SN_UNARY_CUBE: return pow(x, 3);
  case SN_UNARY_RECIPROCAL: return 1 / x;
  case SN_UNARY_SQRT: return sqrt(x);
  case SN_UNARY_RSQRT: return 1 / sqrt(x);
  case SN_UNARY_POW: return pow(x, alpha);
  case SN_UNARY_EXP: return exp(x);
  case SN_UNARY_EXPM1: return expm1(x);
  case SN_UNARY_LOG: return log(x);
  case SN_UNARY_LOG1P: return log1p(x);
  case SN_UNARY_ERF: return erf(x);
  case SN_UNARY_SIN: return sin(x);
  case SN_UNARY_COS: return cos(x);
  case SN_UNARY_TAN: return tan(x);
  case SN_UNARY_ASIN: return asin(x);
  case SN_UNARY_ACOS: return acos(x);
  case SN_UNARY_ATAN: return atan(x);
  case SN_UNARY_SINH: return sinh(x);
  case SN_UNARY_COSH: return cosh(x);
  case SN_UNARY_TANH: return tanh(x);
  case SN_UNARY_ASINH: return asinh(x);
  case SN_UNARY_ACOSH: return acosh(x);
  case SN_UNARY_ATANH: return atanh(x);
  case SN_UNARY_IS_NAN: return isnan(x) != 0;
  case SN_UNARY_IS_INF: return isinf(x) != 0;
  case SN_UNARY_IS_FINITE: return isfinite(x) != 0;
  case SN_UNARY_NOT: return x == 0;
  default: return activation(op, x, alpha, beta);
  }
}

static whole integer_function(sn_unary_op op, whole x, double alpha, double beta) {
  switch (op) {
  case SN_UNARY_SQUARE: return (whole)((modular)x * (modular)x);
  case SN_UNARY_CUBE: return (whole)((modular)x * (modular)x * (modular)x);
  case SN_UNARY_BITWISE_NOT: return -x - 1;
  default: return (whole)reference_function(op, (double)x, alpha, beta);
  }
}

array reference_unary(sn_unary_op op, array x, double alpha, double beta) {
  if (x.dtype == SN_BOOL && op == SN_UNARY_BITWISE_NOT) op = SN_UNARY_NOT;
  array y = array_zeros(op >= SN_UNARY_IS_NAN && op <= SN_UNARY_NOT ? SN_BOOL : x.dtype, x.shape);
  for (int64_t i = 0; i < y.count; i++)
    y.data[i] = is_integer(x.dtype) ? wrap(x.dtype, integer_function(op, (whole)x.data[i], alpha, beta))
                                    : reference_function(op, x.data[i], alpha, beta);
  return y;
}

static double real_pair(sn_binary_op op, double a, double b) {
  switch (op) {
  case SN_BINARY_ADD: return a + b;
  case SN_BINARY_SUB: return a - b;
  case SN_BINARY_MUL: return a * b;
  case SN_BINARY_DIV: return a / b;
  case SN_BINARY_REVERSE_SUB: return b - a;
  case SN_BINARY_REVERSE_DIV: return b / a;
  case SN_BINARY_FLOOR_DIV:
    return isinf(b) && isfinite(a) ? -(a * b < 0) : (double)floorl((long double)a / b);
  case SN_BINARY_MOD: return fmod(a, b) * b < 0 ? fmod(a, b) + b : fmod(a, b);
  case SN_BINARY_FMOD: return fmod(a, b);
  case SN_BINARY_POW: return pow(a, b);
  case SN_BINARY_MIN: return isunordered(a, b) ? NAN : fmin(a, b);
  case SN_BINARY_MAX: return isunordered(a, b) ? NAN : fmax(a, b);
  case SN_BINARY_SQUARED_DIFFERENCE: return pow(a - b, 2);
  case SN_BINARY_PRELU: return a < 0 ? a * b : a;
  case SN_BINARY_MEAN: return (a + b) / 2;
  case SN_BINARY_ATAN2: return atan2(a, b);
  case SN_BINARY_EQUAL: return a == b;
  case SN_BINARY_NOT_EQUAL:
  case SN_BINARY_BITWISE_XOR:
  case SN_BINARY_XOR: return a != b;
  case SN_BINARY_LESS: return a < b;
  case SN_BINARY_LESS_EQUAL: return a <= b;
  case SN_BINARY_GREATER: return a > b;
  case SN_BINARY_GREATER_EQUAL: return a >= b;
  case SN_BINARY_BITWISE_AND:
  case SN_BINARY_AND: return a + b == 2;
  default: return a + b > 0;
  }
}

static whole floor_quotient(whole a, whole b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

/* One multiplication at a time, so the exponent has to be small. */
static whole integer_power(whole base, whole exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent % 2 ? base : 1) : 0;
  modular power = 1;
  while (exponent-- > 0) power *= (modular)base;
  return (whole)power;
}

static whole rotated(whole value, whole places, int width) {
  whole result = 0;
  for (int bit = 0; bit < width; bit++)
    result |= (value >> bit & 1) << (((bit + places) % width + width) % width);
  return result;
}

static whole integer_pair(sn_binary_op op, whole a, whole b, int width) {
  whole places = b < 0 || b > width ? width : b;
  switch (op) {
  case SN_BINARY_ADD: return a + b;
  case SN_BINARY_SUB: return a - b;
  case SN_BINARY_MUL: return (whole)((modular)a * (modular)b);
  case SN_BINARY_DIV: return b ? a / b : 0;
  case SN_BINARY_REVERSE_SUB: return b - a;
  case SN_BINARY_REVERSE_DIV: return a ? b / a : 0;
  case SN_BINARY_FLOOR_DIV: return b ? floor_quotient(a, b) : 0;
  case SN_BINARY_MOD: return b ? a - b * floor_quotient(a, b) : 0;
  case SN_BINARY_FMOD: return b ? a % b : 0;
  case SN_BINARY_POW: return integer_power(a, b);
  case SN_BINARY_SQUARED_DIFFERENCE: return integer_power(a - b, 2);
  case SN_BINARY_PRELU: return a < 0 ? a * b : a;
  case SN_BINARY_BITWISE_AND: return a & b;
  case SN_BINARY_BITWISE_OR: return a | b;
  case SN_BINARY_BITWISE_XOR: return a ^ b;
  case SN_BINARY_SHIFT_LEFT: return (whole)((modular)a << places);
  case SN_BINARY_SHIFT_RIGHT: return floor_quotient(a, (whole)1 << places);
  case SN_BINARY_ROTATE_LEFT: return rotated(a, b, width);
  case SN_BINARY_ROTATE_RIGHT: return rotated(a, -b, width);
  default: return (whole)real_pair(op, (double)a, (double)b);
  }
}

static sn_shape common_shape(sn_shape a, sn_shape b) {
  if (a.rank < b.rank) return common_shape(b, a);
  for (int axis = 0; axis < b.rank; axis++)
    if (b.dims[axis] != 1) a.dims[a.rank - b.rank + axis] = b.dims[axis];
  return a;
}

/* The element of `x` that lands at `index` when it is broadcast to `shape`. */
static double element(array x, const sn_shape *shape, int64_t index) {
  int64_t all[SN_MAX_RANK], *own = all + shape->rank - x.shape.rank;
  array_coordinates(shape, index, all);
  for (int axis = 0; axis < x.shape.rank; axis++)
    if (x.shape.dims[axis] == 1) own[axis] = 0;
  return x.data[array_index(&x.shape, own)];
}

array reference_binary(sn_binary_op op, array a, array b) {
  bool compares = op >= SN_BINARY_EQUAL && op <= SN_BINARY_GREATER_EQUAL;
  array y = array_zeros(compares ? SN_BOOL : a.dtype, common_shape(a.shape, b.shape));
  int width = 8 * (int)sn_dtype_size(a.dtype);
  for (int64_t i = 0; i < y.count; i++) {
    double left = element(a, &y.shape, i), right = element(b, &y.shape, i);
    y.data[i] = is_integer(a.dtype) ? wrap(a.dtype, integer_pair(op, (whole)left, (whole)right, width))
                                    : real_pair(op, left, right);
  }
  return y;
}

array reference_choose(array condition, array yes, array no) {
  array y = array_zeros(yes.dtype, common_shape(condition.shape, common_shape(yes.shape, no.shape)));
  for (int64_t i = 0; i < y.count; i++)
    y.data[i] = element(element(condition, &y.shape, i) != 0 ? yes : no, &y.shape, i);
  return y;
}
