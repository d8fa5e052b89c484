#include "tests/kernels/reduce/cases.h"
#include "tests/reference/reduce.h"

TEST(cumsum_matches_in_each_direction_and_type) {
  for (int round = 0; round < 300; round++) {
    sn_shape shape = round % 10 ? shape_with_a_long_axis(1, 4) : SN_SHAPE(2, random_int(0, 3), 600);
    array x = small_values(type_up_to(SN_U64), shape);
    if (is_float(x.dtype) && round % 3 == 0) x = with_specials(x);
    int axis = any_axis(shape.rank);
    sn_cumsum_options options = {.size = sizeof options, .exclusive = coin(), .reverse = coin()};
    expect_close(sn_cumsum(test_scope(), round % 7 ? put(x) : put_pending(x), axis, &options),
                 reference_cumsum(x, axis, options.exclusive, options.reverse), 0, 0);
    test_end_scope();
  }
}

TEST(cumsum_may_write_over_its_input) {
  sn_tensor *x = put(ARRAY(SN_I32, SN_SHAPE(3), 1, 2, 3));
  sn_cumsum(sn_into(test_scope(), x), x, 0, SN_OPTIONS(sn_cumsum_options, .exclusive = true));
  expect_equal(x, ARRAY(SN_I32, SN_SHAPE(3), 0, 1, 3));
}

TEST(cumsum_refuses_scalars_and_bool) {
  expect_error(sn_cumsum(test_scope(), put(array_zeros(SN_F32, SN_SCALAR)), 0, NULL), SN_ERROR_ARGUMENT,
               "axis");
  expect_error(sn_cumsum(test_scope(), put(array_zeros(SN_BOOL, SN_SHAPE(2))), 0, NULL), SN_ERROR_TYPE,
               "bool");
}

TEST(a_long_axis_carries_its_totals_from_stage_to_stage) {
  const sn_shape shapes[] = {SN_SHAPE(1, 250001), SN_SHAPE(1, 1100, 601)};
  for (int i = 0; i < 2; i++) {
    array x = small_values(i ? SN_F32 : SN_I64, shapes[i]);
    sn_cumsum_options options = {.size = sizeof options, .exclusive = i, .reverse = !i};
    expect_equal(sn_cumsum(test_scope(), put(x), 1, &options), reference_cumsum(x, 1, i, !i));
  }
}

TEST(cumprod_starts_from_one_and_wraps) {
  sn_tensor *x = put(ARRAY(SN_F32, SN_SHAPE(3, 2), 2, 0.5, 3, -1, 4, 0));
  expect_equal(
      sn_cumprod(test_scope(), x, 0, SN_OPTIONS(sn_cumsum_options, .exclusive = true, .reverse = true)),
      ARRAY(SN_F32, SN_SHAPE(3, 2), 12, 0, 4, 0, 1, 1));
  expect_equal(sn_cumprod(test_scope(), put(ARRAY(SN_I8, SN_SHAPE(3), -5, 20, 2)), 0, NULL),
               ARRAY(SN_I8, SN_SHAPE(3), -5, -100, 56));
}

TEST(log_cumsum_exp_does_not_overflow) {
  array x =
      ARRAY(SN_F64, SN_SHAPE(9), -INFINITY, -2000, -2000, 2000, 2000 + log(3), INFINITY, INFINITY, NAN, 0);
  expect_close(sn_log_cumsum_exp(test_scope(), put(x), 0, NULL),
               ARRAY(SN_F64, SN_SHAPE(9), -INFINITY, -2000, -2000 + log(2), 2000, 2000 + log(4), INFINITY,
                     INFINITY, NAN, NAN),
               1e-15, 0);
}
