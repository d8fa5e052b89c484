#include "tests/reference/random.h"
#include "tests/support/test.h"

#include <float.h>
#include <math.h>

static sn_tensor *normal_of(sn_rng rng, int64_t count) {
  return sn_random_normal(test_scope(), &rng, SN_F32, SN_SHAPE(count), 0, 1);
}

/* Of standard draws, times the root of their number, so that it is a standard normal draw itself. */
static double correlation(const double *a, const double *b, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; i++) sum += a[i] * b[i];
  return sum / sqrt((double)count);
}

TEST(the_reference_generator_gives_threefrys_known_answer) {
  uint32_t x[4] = {0}, key[4] = {0}, answer[4] = {0x9c6ca96a, 0xe17eae66, 0xfc10ecd4, 0x5256a7d8};
  reference_threefry(x, key);
  ck_assert_mem_eq(x, answer, sizeof x);
}

TEST_EACH_ISA(draws_match_the_reference) {
  static const sn_random_op ops[] = {SN_RANDOM_UNIFORM, SN_RANDOM_NORMAL, SN_RANDOM_LOG_NORMAL,
                                     SN_RANDOM_EXPONENTIAL, SN_RANDOM_BERNOULLI};
  sn_rng rng = {.seed = 0x0123456789abcdef, .counter = UINT32_MAX - 50};
  for (int round = 0; round < 100; round++) {
    sn_random_op op = ops[round % COUNT_OF(ops)];
    sn_shape shape = random_shape(0, 3, 0, 12);
    double a = (float)random_real(0.1, 0.9), b = (float)random_real(1, 2);
    array want = reference_random(rng, op, shape, a, b);
    expect_close(sn_random(test_scope(), &rng, op, SN_F32, shape, a, b), want, 4e-6, 2e-6);
  }
}

TEST_EACH_ISA(draws_follow_their_distributions) {
  sn_rng rng = {.seed = 1};
  for (sn_random_op op = SN_RANDOM_UNIFORM; op <= SN_RANDOM_EXPONENTIAL; op++)
    for (int wide = 0; wide < 2; wide++) {
      array draws = get(sn_random(test_scope(), &rng, op, wide ? SN_F64 : SN_F32, SN_SHAPE(40000), 0.5, 1.5));
      ck_assert_double_lt(reference_distance(draws, op, 0.5, 1.5), 2.3);
    }
}

TEST(named_functions_are_their_op_codes) {
  sn_scope *s = test_scope();
  sn_rng named = {.seed = 2}, coded = named;
  sn_shape shape = SN_SHAPE(70);
  sn_tensor *draws[] = {NULL, NULL, NULL, NULL, NULL, NULL};
  draws[0] = sn_random_uniform(s, &named, SN_F32, shape, 0.5, 2);
  draws[1] = sn_random_normal(s, &named, SN_F32, shape, 0.5, 2);
  draws[2] = sn_random_truncated_normal(s, &named, SN_F32, shape, 0.5, 2);
  draws[3] = sn_random_log_normal(s, &named, SN_F32, shape, 0.5, 2);
  draws[4] = sn_random_exponential(s, &named, SN_F32, shape, 0.5);
  draws[5] = sn_random_bernoulli(s, &named, SN_F32, shape, 0.5);
  for (sn_random_op op = SN_RANDOM_UNIFORM; op <= SN_RANDOM_BERNOULLI; op++)
    expect_equal(draws[op - SN_RANDOM_UNIFORM], get(sn_random(s, &coded, op, SN_F32, shape, 0.5, 2)));
}

TEST(a_normal_has_its_tails) {
  array draws = get(normal_of((sn_rng){.seed = 3}, 1000000));
  double beyond = 0, expected = 1e6 * erfc(3.5 / sqrt(2));
  for (int64_t i = 0; i < draws.count; i++) beyond += fabs(draws.data[i]) > 3.5;
  ck_assert_double_eq_tol(beyond, expected, 4 * sqrt(expected));
}

TEST(neighbours_calls_and_seeds_are_uncorrelated) {
  enum { COUNT = 50000 };
  array draws = get(normal_of((sn_rng){.seed = 4}, COUNT + 64));
  for (int lag = 1; lag <= 64; lag++)
    ck_assert_double_lt(fabs(correlation(draws.data, draws.data + lag, COUNT)), 4.5);
  sn_rng others[] = {{5, 0}, {4, 1}, {4 + (1ULL << 32), 0}, {4, 1ULL << 32}};
  for (size_t i = 0; i < COUNT_OF(others); i++)
    ck_assert_double_lt(fabs(correlation(draws.data, get(normal_of(others[i], COUNT)).data, COUNT)), 4.5);
}

TEST(only_an_accepted_call_takes_a_counter) {
  sn_rng rng = {.seed = 6, .counter = 10};
  sn_tensor *first = sn_random_normal(test_scope(), &rng, SN_F32, SN_SHAPE(5), 0, 1);
  sn_random_normal(test_scope(), &rng, SN_F32, SN_SHAPE(0), 0, 1);
  ck_assert_uint_eq(rng.counter, 12);
  expect_equal(first, get(normal_of((sn_rng){6, 10}, 5)));
  expect_error(sn_random_normal(test_scope(), &rng, SN_F32, SN_SHAPE(5), 0, -1), SN_ERROR_ARGUMENT,
               "deviation");
  ck_assert_uint_eq(rng.counter, 12);
}

TEST(a_pending_parameter_does_not_delay_the_counter) {
  sn_rng rng = {.seed = 7};
  array mean = array_zeros(SN_F32, SN_SHAPE(100));
  sn_tensor *late = sn_random_with(test_scope(), &rng, SN_RANDOM_NORMAL, SN_DTYPE_NONE, SN_SCALAR,
                                   put_pending(mean), sn_scalar(test_scope(), SN_F32, 1));
  ck_assert_uint_eq(rng.counter, 1);
  expect_equal(late, get(normal_of((sn_rng){.seed = 7}, 100)));
}

static sn_shape with_some_ones(sn_shape shape) {
  sn_shape part = {.rank = (int)random_int(0, shape.rank)};
  for (int i = 0; i < part.rank; i++)
    part.dims[i] = random_int(0, 1) ? shape.dims[shape.rank - part.rank + i] : 1;
  return part;
}

static double broadcast_at(array x, const sn_shape *shape, int64_t index) {
  int64_t at[SN_MAX_RANK], own[SN_MAX_RANK];
  array_coordinates(shape, index, at);
  for (int i = 0; i < x.shape.rank; i++) own[i] = at[shape->rank - x.shape.rank + i] % x.shape.dims[i];
  return x.data[array_index(&x.shape, own)];
}

TEST_EACH_ISA(tensor_parameters_broadcast) {
  static const sn_dtype types[] = {SN_F32, SN_F64, SN_F16, SN_BF16};
  for (int round = 0; round < 60; round++) {
    sn_dtype dtype = types[round % 4];
    sn_shape shape = random_shape(0, 4, round % 10 ? 1 : 0, 7);
    array mean = array_random(types[random_int(0, 3)], with_some_ones(shape), -5, 5);
    array deviation = array_random(types[random_int(0, 3)], with_some_ones(shape), 0, 2);
    sn_rng rng = {.seed = (uint64_t)round}, same = rng;
    array want = get(sn_random_normal(test_scope(), &same, dtype == SN_F64 ? SN_F64 : SN_F32, shape, 0, 1));
    want.dtype = dtype;
    for (int64_t i = 0; i < want.count; i++)
      want.data[i] = broadcast_at(mean, &shape, i) + broadcast_at(deviation, &shape, i) * want.data[i];
    expect_close(
        sn_random_with(test_scope(), &rng, SN_RANDOM_NORMAL, dtype, shape, put(mean), put(deviation)), want,
        1e-6, 2e-6);
  }
}

TEST_EACH_ISA(uniform_never_reaches_its_upper_bound) {
  static const struct {
    sn_dtype dtype;
    double low, high;
  } cases[] = {{SN_F16, 0, 1},           {SN_BF16, -2, -1},           {SN_F32, 1, 1 + 0x1p-22},
               {SN_F64, 1, 1 + 0x1p-51}, {SN_F32, -FLT_MAX, FLT_MAX}, {SN_F64, -DBL_MAX, DBL_MAX}};
  sn_rng rng = {.seed = 8};
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    array draws = get(
        sn_random_uniform(test_scope(), &rng, cases[i].dtype, SN_SHAPE(20000), cases[i].low, cases[i].high));
    int64_t outside = 0, above_low = 0;
    for (int64_t j = 0; j < draws.count; j++) {
      outside += !(draws.data[j] >= cases[i].low && draws.data[j] < cases[i].high);
      above_low += draws.data[j] > cases[i].low;
    }
    ck_assert_int_eq(outside, 0);
    ck_assert_int_gt(above_low, 5000);
  }
}

TEST(bernoulli_gives_any_type_at_its_rate) {
  enum { COUNT = 10000 };
  array p = ARRAY(SN_F32, SN_SHAPE(4, 1), 0, 0.25, 1, NAN);
  sn_rng rng = {.seed = 9};
  for (sn_dtype dtype = SN_F32; dtype <= SN_BOOL; dtype++) {
    array draws =
        get(sn_random_with(test_scope(), &rng, SN_RANDOM_BERNOULLI, dtype, SN_SHAPE(COUNT), put(p), NULL));
    double ones[4] = {0};
    for (int64_t i = 0; i < draws.count; i++) ones[i / COUNT] += draws.data[i];
    ck_assert_int_eq(draws.dtype, dtype);
    ck_assert(ones[0] == 0 && ones[2] == COUNT && ones[3] == 0);
    ck_assert_double_eq_tol(ones[1], COUNT * 0.25, 4.5 * sqrt(COUNT * 0.25 * 0.75));
  }
}

static sn_tensor *many_truncated(void) {
  return sn_random_truncated_normal(test_scope(), &(sn_rng){.seed = 10}, SN_F32, SN_SHAPE(200001), 0, 1);
}

TEST(draws_are_the_same_on_any_threads) {
  expect_same_bits_on_any_threads(many_truncated);
}

TEST(bad_draws_are_refused) {
  sn_rng rng = {0};
  sn_shape shape = SN_SHAPE(3);
  array pair = array_zeros(SN_F32, SN_SHAPE(2));
  expect_error(sn_random_normal(test_scope(), NULL, SN_F32, shape, 0, 1), SN_ERROR_ARGUMENT, "rng is NULL");
  expect_error(sn_random(test_scope(), &rng, (sn_random_op)99, SN_F32, shape, 0, 1), SN_ERROR_ARGUMENT, "99");
  expect_error(sn_random_normal(test_scope(), &rng, SN_I32, shape, 0, 1), SN_ERROR_TYPE, "i32");
  expect_error(sn_random_normal(test_scope(), &rng, SN_F32, shape, NAN, 1), SN_ERROR_ARGUMENT, "mean");
  expect_error(sn_random_uniform(test_scope(), &rng, SN_F32, shape, 0, 1e300), SN_ERROR_ARGUMENT, "high");
  expect_error(sn_random_uniform(test_scope(), &rng, SN_F32, shape, 2, 1), SN_ERROR_ARGUMENT, "above high");
  expect_error(sn_random_exponential(test_scope(), &rng, SN_F32, shape, 0), SN_ERROR_ARGUMENT, "rate");
  expect_error(sn_random_bernoulli(test_scope(), &rng, SN_BOOL, shape, 1.5), SN_ERROR_ARGUMENT, "[0, 1]");
  expect_error(sn_random_normal(test_scope(), &rng, SN_F32, SN_SHAPE(-1), 0, 1), SN_ERROR_SHAPE, "-1");
  expect_error(sn_random_with(test_scope(), &rng, SN_RANDOM_NORMAL, SN_F32, SN_SCALAR, put(pair), NULL),
               SN_ERROR_ARGUMENT, "deviation is NULL");
  expect_error(sn_random_with(test_scope(), &rng, SN_RANDOM_BERNOULLI, SN_F32, shape, put(pair), NULL),
               SN_ERROR_SHAPE, "broadcast");
  expect_error(
      sn_random_with(test_scope(), &rng, SN_RANDOM_BERNOULLI, SN_F32, (sn_shape){.rank = 9}, put(pair), NULL),
      SN_ERROR_LIMIT, "rank 9");
}
