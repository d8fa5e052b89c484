#include "tests/reference/reduce.h"
#include "tests/kernels/reduce/cases.h"

static sn_tensor *reduce(sn_reduce_op op, sn_tensor *x, sn_axes axes, bool keep_dims) {
  return sn_reduce(test_scope(), op, x, axes, SN_OPTIONS(sn_reduce_options, .keep_dims = keep_dims));
}

static void check_reduce(sn_reduce_op op, array x, sn_axes axes) {
  bool keep_dims = coin();
  array want = reference_reduce(op, x, axes, keep_dims);
  /* A sum that cancels is only as accurate as its terms are large. */
  double tolerance = x.dtype == SN_F64 ? 1e-13 : is_float(want.dtype) ? 2e-6 : 0;
  expect_close(reduce(op, put(x), axes, keep_dims), want, tolerance, tolerance * sqrt((double)x.count));
  test_end_scope();
}

static array values_for(sn_reduce_op op, sn_dtype dtype, sn_shape shape) {
  array x = small_values(dtype, shape);
  for (int64_t i = 0; i < x.count; i++) {
    if (op == SN_REDUCE_LOG_SUM) x.data[i] = round_to_type(dtype, fabs(x.data[i]) + 1);
    if (op == SN_REDUCE_PROD && is_float(dtype)) x.data[i] = round_to_type(dtype, 1 + x.data[i] / 64);
    if (op == SN_REDUCE_PROD && !is_float(dtype) && i >= 8) x.data[i] = x.data[i] < 0 ? -1 : 1;
    if (op == SN_REDUCE_L2 && !is_float(dtype)) x.data[i] = fmod(x.data[i], 2);
  }
  return x;
}

TEST_EACH_ISA(every_reduction_matches_on_any_axes_and_type) {
  for (int round = 0; round < 800; round++) {
    sn_reduce_op op = (sn_reduce_op)(round % (SN_REDUCE_COUNT_NON_ZERO + 1));
    bool takes_bool = op >= SN_REDUCE_ANY || op == SN_REDUCE_MIN || op == SN_REDUCE_MAX;
    sn_shape shape = shape_with_a_long_axis(1, 4);
    check_reduce(op, values_for(op, type_up_to(takes_bool ? SN_BOOL : SN_U64), shape), any_axes(shape.rank));
  }
}

TEST_EACH_ISA(reductions_carry_nan_and_infinities) {
  for (int round = 0; round < 320; round++) {
    sn_reduce_op op = (sn_reduce_op)(round % (SN_REDUCE_COUNT_NON_ZERO + 1));
    sn_shape shape = shape_with_a_long_axis(2, 3);
    check_reduce(op, with_specials(values_for(op, type_up_to(SN_F64), shape)), any_axes(shape.rank));
  }
}

static void check_index_reduce(array x, sn_axes axes) {
  sn_index_reduce_op op = (sn_index_reduce_op)random_int(0, SN_INDEX_ABS_MIN);
  sn_index_reduce_options options = {.size = sizeof options, .keep_dims = coin(), .last = coin()};
  expect_equal(sn_index_reduce(test_scope(), op, put(x), axes, &options),
               reference_index_reduce(op, x, axes, options.keep_dims, options.last));
  test_end_scope();
}

static array with_ties(array x) {
  for (int64_t i = 0; i < x.count; i++) x.data[i] = round(x.data[i] * 4) / 4;
  return x;
}

TEST_EACH_ISA(index_reductions_pick_the_first_or_last_extreme) {
  for (int round = 0; round < 400; round++) {
    array x = with_ties(small_values(type_up_to(SN_BOOL), shape_with_a_long_axis(1, 4)));
    check_index_reduce(is_float(x.dtype) && coin() ? with_specials(x) : x, any_axes(x.shape.rank));
  }
}

static void check_statistic(array x, sn_axes axes) {
  sn_statistic_op op = (sn_statistic_op)coin();
  sn_statistic_options options = {.size = sizeof options, .keep_dims = coin(), .corrected = coin()};
  expect_close(sn_statistic(test_scope(), op, put(x), axes, &options),
               reference_statistic(op, x, axes, options.keep_dims, options.corrected),
               x.dtype == SN_F64 ? 1e-12 : 2e-6, 0);
  test_end_scope();
}

TEST_EACH_ISA(statistics_are_accurate_far_from_zero) {
  for (int round = 0; round < 150; round++) {
    sn_dtype dtype = type_up_to(SN_F64);
    double centre = dtype == SN_F32 && coin() ? 1e6 : 0;
    array x = array_random(dtype, shape_with_a_long_axis(1, 4), centre - 1, centre + 1);
    check_statistic(x, any_axes(x.shape.rank));
  }
}

TEST_EACH_ISA(large_reductions_match_when_cut_into_blocks_and_chunks) {
  const struct {
    sn_shape shape;
    sn_axes axes;
  } cases[] = {{SN_SHAPE(70001), SN_ALL_AXES},          {SN_SHAPE(23001, 3), SN_AXES(0)},
               {SN_SHAPE(2, 1100, 33), SN_AXES(1)},     {SN_SHAPE(9, 2, 4099), SN_AXES(0, 2)},
               {SN_SHAPE(3, 5, 1300), SN_AXES(1)},      {SN_SHAPE(5000, 3), SN_AXES(1)},
               {SN_SHAPE(40, 2, 60, 17), SN_AXES(0, 2)}};
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    array x = small_values(SN_F32, cases[i].shape), whole = small_values(SN_I32, cases[i].shape);
    check_reduce(SN_REDUCE_MEAN, x, cases[i].axes);
    check_reduce(SN_REDUCE_LOG_SUM_EXP, x, cases[i].axes);
    check_statistic(x, cases[i].axes);
    check_index_reduce(i % 2 ? with_ties(x) : x, cases[i].axes);
    check_reduce(SN_REDUCE_MEAN, whole, cases[i].axes);
    check_index_reduce(whole, cases[i].axes);
  }
}

TEST_EACH_ISA(long_sums_do_not_drift) {
  sn_scope *s = test_scope();
  sn_tensor *tenths = sn_fill(s, SN_F32, SN_SHAPE(1 << 20, 2), 0.1);
  expect_close(sn_reduce_mean(s, tenths, SN_ALL_AXES, false), ARRAY(SN_F32, SN_SCALAR, 0.1), 2e-6, 0);
  expect_close(sn_reduce_mean(s, tenths, SN_AXES(0), false), ARRAY(SN_F32, SN_SHAPE(2), 0.1, 0.1), 2e-6, 0);
  expect_equal(sn_reduce_sum(s, sn_fill(s, SN_F16, SN_SHAPE(6000), 1), SN_ALL_AXES, false),
               ARRAY(SN_F16, SN_SCALAR, 6000));
}

static int64_t reduce_three(sn_reduce_op op, sn_dtype dtype, int64_t a, int64_t b, int64_t c) {
  sn_tensor *x = sn_upload(test_scope(), dtype, SN_SHAPE(3), (int64_t[]){a, b, c});
  return *(const int64_t *)get_bytes(reduce(op, x, SN_ALL_AXES, false));
}

TEST(wide_integers_stay_exact) {
  const int64_t big = ((int64_t)1 << 53) + 1;
  ck_assert_int_eq(reduce_three(SN_REDUCE_SUM, SN_I64, big, 1, 1), big + 2);
  ck_assert_int_eq(reduce_three(SN_REDUCE_SUM, SN_I64, INT64_MAX, 1, 0), INT64_MIN);
  ck_assert_int_eq(reduce_three(SN_REDUCE_PROD, SN_I64, big, 3, -1), -3 * big);
  ck_assert_int_eq(reduce_three(SN_REDUCE_MAX, SN_I64, big - 1, big, INT64_MIN), big);
  ck_assert_int_eq(reduce_three(SN_REDUCE_MIN, SN_U64, -1, INT64_MIN, big), big);
  ck_assert_int_eq(reduce_three(SN_REDUCE_MEAN, SN_I64, INT64_MAX, INT64_MAX, INT64_MAX - 1), INT64_MAX - 1);
  ck_assert_int_eq(reduce_three(SN_REDUCE_MEAN, SN_I64, INT64_MIN, INT64_MIN, INT64_MIN + 1), INT64_MIN + 1);
  ck_assert_int_eq(reduce_three(SN_REDUCE_MEAN, SN_U64, -1, -1, -4), -2);
  sn_tensor *x = sn_upload(test_scope(), SN_I64, SN_SHAPE(3), (int64_t[]){big - 1, big, INT64_MIN});
  expect_equal(sn_argmax(test_scope(), x, 0, false), ARRAY(SN_I64, SN_SCALAR, 1));
  expect_equal(sn_index_reduce(test_scope(), SN_INDEX_ABS_MAX, x, SN_ALL_AXES, NULL),
               ARRAY(SN_I64, SN_SCALAR, 2));
}

TEST(reducing_nothing_gives_the_identity) {
  for (int op = 0; op <= SN_REDUCE_COUNT_NON_ZERO; op++) {
    check_reduce((sn_reduce_op)op, array_zeros(SN_F32, SN_SHAPE(2, 0, 3)), SN_AXES(1));
    check_reduce((sn_reduce_op)op, array_zeros(SN_F32, SN_SHAPE(2, 0, 3)), SN_AXES(2));
  }
  check_statistic(array_zeros(SN_F32, SN_SHAPE(2, 0)), SN_AXES(1));
  const struct {
    sn_reduce_op op;
    sn_dtype dtype;
    double want;
  } cases[] = {{SN_REDUCE_MAX, SN_I8, -128}, {SN_REDUCE_MIN, SN_U16, 65535}, {SN_REDUCE_MEAN, SN_I32, 0},
               {SN_REDUCE_PROD, SN_I64, 1},  {SN_REDUCE_MAX, SN_BOOL, 0},    {SN_REDUCE_MIN, SN_BOOL, 1}};
  for (size_t i = 0; i < COUNT_OF(cases); i++)
    expect_equal(reduce(cases[i].op, put(array_zeros(cases[i].dtype, SN_SHAPE(0))), SN_ALL_AXES, false),
                 ARRAY(cases[i].dtype, SN_SCALAR, cases[i].want));
}

TEST(named_reductions_take_scalars_and_pending_inputs) {
  sn_scope *s = test_scope();
  array x = ARRAY(SN_F32, SN_SHAPE(2, 2), 1, 5, 4, 3);
  expect_equal(sn_reduce_sum(s, put_pending(x), SN_AXES(0), false), ARRAY(SN_F32, SN_SHAPE(2), 5, 8));
  expect_equal(sn_reduce_prod(s, put(x), SN_AXES(1), true), ARRAY(SN_F32, SN_SHAPE(2, 1), 5, 12));
  expect_equal(sn_reduce_min(s, put(x), SN_AXES(1), false), ARRAY(SN_F32, SN_SHAPE(2), 1, 3));
  expect_equal(sn_argmin(s, put(x), -1, false), ARRAY(SN_I64, SN_SHAPE(2), 0, 1));
  expect_equal(sn_reduce_max(s, sn_scalar(s, SN_F16, -3), SN_ALL_AXES, true), ARRAY(SN_F16, SN_SCALAR, -3));
  expect_equal(reduce(SN_REDUCE_L1, sn_scalar(s, SN_F32, -3), SN_ALL_AXES, true),
               ARRAY(SN_F32, SN_SCALAR, 3));
}

static sn_tensor *large_sum_and_variances(void) {
  random_seed(1);
  sn_scope *s = test_scope();
  sn_tensor *x = put(array_random(SN_F32, SN_SHAPE(4001, 70), -1, 1));
  return sn_add(s, sn_reduce_mean(s, x, SN_ALL_AXES, false),
                sn_statistic(s, SN_STATISTIC_VARIANCE, x, SN_AXES(0), NULL));
}

TEST(reductions_have_the_same_bits_on_any_threads) {
  expect_same_bits_on_any_threads(large_sum_and_variances);
}

TEST(bad_reductions_are_refused_by_cause) {
  array x = array_zeros(SN_F32, SN_SHAPE(2, 0));
  expect_error(reduce(SN_REDUCE_SUM, put(x), SN_AXES(2), false), SN_ERROR_ARGUMENT, "axis");
  expect_error(reduce(SN_REDUCE_SUM, put(x), SN_AXES(1, -1), false), SN_ERROR_ARGUMENT,
               "axis 1 is named twice");
  expect_error(reduce(SN_REDUCE_SUM, put(x), (sn_axes){9}, false), SN_ERROR_ARGUMENT,
               "9 is not a number of axes");
  expect_error(reduce((sn_reduce_op)99, put(x), SN_ALL_AXES, false), SN_ERROR_ARGUMENT,
               "99 is not an op code");
  expect_error(sn_argmax(test_scope(), put(x), 1, false), SN_ERROR_SHAPE, "no extreme value");
  x.dtype = SN_BOOL;
  expect_error(reduce(SN_REDUCE_SUM, put(x), SN_ALL_AXES, false), SN_ERROR_TYPE, "bool");
  expect_error(sn_statistic(test_scope(), SN_STATISTIC_VARIANCE, put(x), SN_ALL_AXES, NULL), SN_ERROR_TYPE,
               "bool");
}
