/* Holds the f32 functions to the error bounds in docs/ops.md. SENNET_ACCURACY_STEP=n tries every nth float,
 * and prints the worst errors. */
#include "tests/kernels/elementwise/operands.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* |error| <= ulps * ulp(result) + near_zero * min(|x|, 1). */
static const struct bound {
  const char *name;
  sn_unary_op op;
  double ulps, near_zero;
} bounds[] = {
    {"exp", SN_UNARY_EXP, 3},           {"expm1", SN_UNARY_EXPM1, 2},
    {"log", SN_UNARY_LOG, 2},           {"log1p", SN_UNARY_LOG1P, 2},
    {"sigmoid", SN_UNARY_SIGMOID, 4},   {"tanh", SN_UNARY_TANH, 3},
    {"erf", SN_UNARY_ERF, 4},           {"softplus", SN_UNARY_SOFTPLUS, 4},
    {"softsign", SN_UNARY_SOFTSIGN, 2}, {"elu", SN_UNARY_ELU, 2},
    {"swish", SN_UNARY_SWISH, 3, 1e-7}, {"mish", SN_UNARY_MISH, 6},
    {"gelu", SN_UNARY_GELU, 1, 3e-7},   {"gelu_tanh", SN_UNARY_GELU_TANH, 2, 2e-7},
    {"rsqrt", SN_UNARY_RSQRT, 2},       {"sin", SN_UNARY_SIN, 4},
    {"cos", SN_UNARY_COS, 4},           {"tan", SN_UNARY_TAN, 4},
    {"asin", SN_UNARY_ASIN, 4},         {"acos", SN_UNARY_ACOS, 4},
    {"atan", SN_UNARY_ATAN, 4},         {"sinh", SN_UNARY_SINH, 4},
    {"cosh", SN_UNARY_COSH, 4},         {"asinh", SN_UNARY_ASINH, 2},
    {"acosh", SN_UNARY_ACOSH, 2},       {"atanh", SN_UNARY_ATANH, 2},
};

static double error_in_ulps(const struct bound *bound, float x, float got) {
  double want = reference_function(bound->op, x, 1, 0), error = fabs(got - want);
  if (isnan(want) || isnan(got)) return isnan(want) && isnan(got) ? 0 : INFINITY;
  if (got == (float)want) return 0;
  if (isinf(want) || want == 0) return INFINITY;
  if (isinf(got)) error = fabs(copysign(0x1p128, got) - want);
  return (error - bound->near_zero * fmin(fabsf(x), 1)) / fmax(ldexp(1, ilogb(want) - 23), 0x1p-149);
}

static double worst_error(const struct bound *bound, const float *x, int64_t count) {
  sn_scope *s = test_scope();
  sn_tensor *y = sn_unary(s, bound->op, sn_upload(s, SN_F32, SN_SHAPE(count), x), 1, 0);
  const float *got = get_bytes(y);
  double worst = 0;
  for (int64_t i = 0; i < count; i++) {
    double error = error_in_ulps(bound, x[i], got[i]);
    if (error > bound->ulps) ck_abort_msg("%s(%.9g) is %.9g: %g ulp off", bound->name, x[i], got[i], error);
    worst = fmax(worst, error);
  }
  test_end_scope();
  return worst;
}

TEST_EACH_ISA(each_function_keeps_its_error_bound) {
  const char *asked = getenv("SENNET_ACCURACY_STEP");
  uint64_t step = asked ? strtoull(asked, NULL, 10) : 200003;
  enum { IN_RANGE = 20000 };
  float *x = test_alloc((UINT32_MAX / step + 1 + IN_RANGE) * sizeof *x);
  int64_t count = 0;
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += step) {
    memcpy(&x[count], &(uint32_t){(uint32_t)bits}, sizeof *x);
    count++;
  }
  for (int i = 0; i < IN_RANGE; i++) x[count++] = (float)random_real(-1, 1) * (i % 2 ? 110.0f : 4.0f);
  for (size_t i = 0; i < COUNT_OF(bounds); i++) {
    double worst = worst_error(&bounds[i], x, count);
    if (asked) printf("%-10s %.2f ulp\n", bounds[i].name, worst);
  }
}

TEST_EACH_ISA(the_negative_tails_go_down_through_the_denormals) {
  enum { STEPS = 4000 };
  float x[STEPS];
  for (int i = 0; i < STEPS; i++) x[i] = -80 - (float)i / 128;
  worst_error(&(struct bound){"sigmoid", SN_UNARY_SIGMOID, 4}, x, STEPS);
  worst_error(&(struct bound){"softplus", SN_UNARY_SOFTPLUS, 4}, x, STEPS);
  worst_error(&(struct bound){"mish", SN_UNARY_MISH, 6}, x, STEPS);
}

TEST_EACH_ISA(sine_and_cosine_keep_their_bounds_at_their_zeros) {
  enum { QUARTER_TURNS = 1500 };
  float x[QUARTER_TURNS];
  for (int i = 0; i < QUARTER_TURNS; i++) x[i] = (float)(i * M_PI_2);
  worst_error(&(struct bound){"sin", SN_UNARY_SIN, 4}, x, QUARTER_TURNS);
  worst_error(&(struct bound){"cos", SN_UNARY_COS, 4}, x, QUARTER_TURNS);
}

TEST_EACH_ISA(pow_and_atan2_keep_their_error_bounds) {
  enum { PAIRS = 100000 };
  array a = array_zeros(SN_F32, SN_SHAPE(PAIRS)), b = array_random(SN_F32, a.shape, -8, 8);
  for (int i = 0; i < PAIRS; i++) a.data[i] = round_to_type(SN_F32, exp2(random_real(-12, 12)));
  array powers = get(sn_pow(test_scope(), put(a), put(b)));
  array angles = get(sn_binary(test_scope(), SN_BINARY_ATAN2, put(a), put(b)));
  double worst[2] = {0, 0};
  for (int i = 0; i < PAIRS; i++) {
    const double want[] = {pow(a.data[i], b.data[i]), atan2(a.data[i], b.data[i])},
                 got[] = {powers.data[i], angles.data[i]};
    for (int k = 0; k < 2; k++) {
      double error = fabs(got[k] - want[k]) / ldexp(1, ilogb(want[k]) - 23);
      if (!(error <= (k ? 4 : 2)))
        ck_abort_msg("%s(%.9g, %.9g) is %g ulp off", k ? "atan2" : "pow", a.data[i], b.data[i], error);
      worst[k] = fmax(worst[k], error);
    }
  }
  if (getenv("SENNET_ACCURACY_STEP")) printf("pow %.2f ulp, atan2 %.2f ulp\n", worst[0], worst[1]);
}
