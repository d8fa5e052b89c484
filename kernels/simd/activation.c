#include "kernels/simd/activation.h"
#include "kernels/simd/lane_bits.h"
#include "kernels/simd/math.h"
#include "kernels/simd/sleef.h"

INLINE vf vf_unit_clamp(vf x) {
  return vf_clamp(x, vf_zero(), vf_splat(1));
}

/* From 2^23 on every float is whole, so adding that drops the fraction. */
INLINE vf vf_round(vf x) {
  vf a = vf_abs(x);
  return vf_select(a < 0x1p23f, vf_with_sign((a + 0x1p23f) - 0x1p23f, x), x);
}

INLINE vf vf_floor(vf x) {
  vf near = vf_round(x);
  return vf_select(near > x, near - 1.0f, near);
}

/* `negative` below 0, and x elsewhere. */
INLINE vf vf_below_zero(vf x, vf negative) {
  return vf_select(x < 0.0f, negative, x);
}

INLINE vf vf_shrink(vf x, vf limit, vf bias) {
  return vf_select(x < -limit, x + bias, vf_select(x > limit, x - bias, vf_zero()));
}

INLINE vf vf_softsign(vf x) {
  vf bounded = vf_clamp(x, vf_splat(-0x1p30f), vf_splat(0x1p30f));
  return bounded / (1.0f + vf_abs(bounded));
}

/* (1 + tanh(u)) / 2 is sigmoid(2 u). */
INLINE vf vf_gelu_tanh(vf x) {
  x = vf_max(vf_splat(-20), x);
  return vf_gated(x, x * vf_fma(x * x, vf_splat(-0.10294324f), vf_splat(-2.3022082f)));
}

/* With e = exp(x) and n = e (e + 2), tanh(log(1 + e)) is n / (n + 2). Here e and n are 2^32 times that, since
 * x e is still a normal number where e is not. From 20 on, the result is x. */
INLINE vf vf_mish(vf x) {
  const vf lower = vf_splat(0x1p-32f), two = vf_splat(2);
  const vf e = vf_exp_raised(x), n = e * vf_fma(e, lower, two);
  return vf_select(x > 20.0f, x, x * (n / vf_fma(n, lower, two)) * lower);
}

/* Out of line, so that the usual path keeps its registers. */
__attribute__((noinline)) static void patch_far_angles(bool is_cosine, const vf *x, vf *y) {
  const vf far = is_cosine ? VF_LONG_TAIL(cos, u35, 1e9f, *x) : VF_LONG_TAIL(sin, u35, 1e9f, *x);
  *y = vf_select(vf_abs(*x) > VF_MOST_RADIANS, far, *y);
}

INLINE vf vf_sinusoid(bool is_cosine, vf x) {
  const vf near = is_cosine ? vf_cos(x) : vf_sin(x);
  if (__builtin_expect(lane_bits(vf_abs(x) > VF_MOST_RADIANS) == 0, 1)) return near;
  vf angles = x, patched = near;
  patch_far_angles(is_cosine, &angles, &patched);
  return patched;
}

/* X(code, the result for the vectors x, alpha and beta) */
#define EACH_ACTIVATION(X)                                              \
  X(IDENTITY, x)                                                        \
  X(ABS, vf_abs(x))                                                     \
  X(NEG, -x)                                                            \
  X(SIGN, vf_select(vf_abs(x) > 0.0f, vf_with_sign(vf_splat(1), x), x)) \
  X(CEIL, -vf_floor(-x))                                                \
  X(FLOOR, vf_floor(x))                                                 \
  X(ROUND, vf_round(x))                                                 \
  X(SQUARE, (x * x))                                                    \
  X(CUBE, (x * x * x))                                                  \
  X(CLIP, vf_clamp(x, alpha, beta))                                     \
  X(RELU, vf_max(vf_zero(), x))                                         \
  X(RELU6, vf_clamp(x, vf_zero(), vf_splat(6)))                         \
  X(SHRINK, vf_shrink(x, alpha, beta))                                  \
  X(AFFINE, (alpha * x + beta))                                         \
  X(LEAKY_RELU, vf_below_zero(x, (alpha * x)))                          \
  X(THRESHOLDED_RELU, vf_select(x > alpha, x, vf_zero()))               \
  X(ELU, vf_below_zero(x, (alpha * vf_expm1(x))))                       \
  X(SELU, (beta * vf_below_zero(x, alpha * vf_expm1(x))))               \
  X(CELU, vf_below_zero(x, (alpha * vf_expm1(x / alpha))))              \
  X(SIGMOID, vf_sigmoid(x))                                             \
  X(HARD_SIGMOID, vf_unit_clamp(vf_fma(alpha, x, beta)))                \
  X(SWISH, vf_swish(x, alpha))                                          \
  X(HARD_SWISH, (x * vf_unit_clamp((x + 3.0f) * (1.0f / 6))))           \
  X(SOFTPLUS, vf_softplus(x))                                           \
  X(SOFTSIGN, vf_softsign(x))                                           \
  X(GELU, vf_gelu(x))                                                   \
  X(GELU_TANH, vf_gelu_tanh(x))                                         \
  X(MISH, vf_mish(x))                                                   \
  X(SCALED_TANH, (alpha * vf_tanh(beta * x)))                           \
  X(RECIPROCAL, 1.0f / x)                                               \
  X(SQRT, vf_sqrt(x))                                                   \
  X(RSQRT, 1.0f / vf_sqrt(x))                                           \
  X(POW, VF_LONG_TAIL2(pow, u10, x, alpha))                             \
  X(EXP, vf_exp_gradual(x))                                             \
  X(EXPM1, vf_expm1(x))                                                 \
  X(LOG, vf_log(x))                                                     \
  X(LOG1P, VF_LONG_TAIL(log1p, u10, 1e9f, x))                           \
  X(ERF, vf_erf(x))                                                     \
  X(SIN, vf_sinusoid(false, x))                                         \
  X(COS, vf_sinusoid(true, x))                                          \
  X(TAN, VF_LONG_TAIL(tan, u35, 1e9f, x))                               \
  X(ASIN, VF_LONG_TAIL(asin, u35, INFINITY, x))                         \
  X(ACOS, VF_LONG_TAIL(acos, u35, INFINITY, x))                         \
  X(ATAN, VF_LONG_TAIL(atan, u35, INFINITY, x))                         \
  X(SINH, VF_LONG_TAIL(sinh, u35, 87, x))                               \
  X(COSH, VF_LONG_TAIL(cosh, u35, 87, x))                               \
  X(TANH, vf_tanh(x))                                                   \
  X(ASINH, VF_LONG_TAIL(asinh, u10, 1e9f, x))                           \
  X(ACOSH, VF_LONG_TAIL(acosh, u10, 1e9f, x))                           \
  X(ATANH, VF_LONG_TAIL(atanh, u10, INFINITY, x))

/* A polynomial is one long chain of latencies, and two vectors at a time run up to a third faster. Only the
 * ops that networks use earn the extra code. */
INLINE bool is_common(sn_unary_op op) {
  return (op >= SN_UNARY_CLIP && op <= SN_UNARY_MISH && op != SN_UNARY_SHRINK && op != SN_UNARY_CELU) ||
         op == SN_UNARY_EXP || op == SN_UNARY_ERF || op == SN_UNARY_SIN || op == SN_UNARY_TANH;
}

INLINE void map(vf (*f)(vf, vf, vf), bool in_pairs, float *y, const float *x, int64_t rows, int64_t columns,
                int64_t stride, vf alpha, vf beta) {
  int64_t whole = columns & -(in_pairs ? 2 * LANES : LANES);
  for (; rows > 0; rows--, x += stride, y += stride) {
    for (int64_t i = 0; i < whole; i += in_pairs ? 2 * LANES : LANES) {
      vf first = f(vf_load(x + i), alpha, beta);
      if (in_pairs) vf_store(y + i + LANES, f(vf_load(x + i + LANES), alpha, beta));
      vf_store(y + i, first);
    }
    for (int64_t i = whole; i < columns; i += LANES) {
      int64_t count = columns - i < LANES ? columns - i : LANES;
      vf_store_first(y + i, f(vf_load_first(x + i, count), alpha, beta), count);
    }
  }
}

#define DEFINE(code, result)                                                                          \
  INLINE vf compute_##code(vf x, __attribute__((unused)) vf alpha, __attribute__((unused)) vf beta) { \
    return result;                                                                                    \
  }                                                                                                   \
  static void apply_##code(float *y, const float *x, int64_t rows, int64_t columns, int64_t stride,   \
                           float alpha, float beta) {                                                 \
    map(compute_##code, is_common(SN_UNARY_##code), y, x, rows, columns, stride, vf_splat(alpha),     \
        vf_splat(beta));                                                                              \
  }
EACH_ACTIVATION(DEFINE)

static void prelu(float *data, const float *slopes, int64_t rows, int64_t columns, int64_t stride) {
  int64_t whole = columns & -LANES, rest = columns - whole;
  vf last_slopes = vf_load_first(slopes + whole, rest);
  for (; rows > 0; rows--, data += stride) {
    for (int64_t i = 0; i < whole; i += LANES) {
      vf x = vf_load(data + i);
      vf_store(data + i, vf_below_zero(x, x * vf_load(slopes + i)));
    }
    if (!rest) continue;
    vf x = vf_load_first(data + whole, rest);
    vf_store_first(data + whole, vf_below_zero(x, x * last_slopes), rest);
  }
}

#define ENTRY(code, result) [SN_UNARY_##code] = apply_##code,
SN__DEFINE_KERNELS(sn__activation_kernels) = {.apply = {EACH_ACTIVATION(ENTRY)}, .prelu = prelu};
