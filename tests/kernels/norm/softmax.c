#include "tests/kernels/reduce/cases.h"
#include "tests/reference/movement.h"
#include "tests/reference/norm.h"

static void check_softmaxes(array x, int axis) {
  sn_scope *s = test_scope();
  sn_tensor *t = coin() ? put(x) : put_pending(x);
  expect_close(sn_softmax(s, t, axis), reference_softmax(x, SN_AXES(axis), false), 3e-6, 1e-37);
  expect_close(sn_log_softmax(s, t, axis), reference_softmax(x, SN_AXES(axis), true), 1e-6, 1e-6);
  expect_equal(sn_hardmax(s, t, axis), reference_hardmax(x, SN_AXES(axis)));
  test_end_scope();
}

TEST_EACH_ISA(softmax_matches_for_every_row_length) {
  for (int length = 1; length <= 140; length++)
    check_softmaxes(array_random(SN_F32, SN_SHAPE(random_int(1, 19), length), -8, 8), -1);
}

TEST_EACH_ISA(softmax_matches_on_any_axis_with_nan_and_infinities) {
  for (int round = 0; round < 150; round++) {
    double centre = coin() ? 0 : 500;
    array x = array_random(type_up_to(SN_BF16), shape_with_a_long_axis(1, 4), centre - 8, centre + 8);
    check_softmaxes(coin() ? x : with_specials(x), any_axis(x.shape.rank));
  }
}

TEST_EACH_ISA(softmax_matches_on_long_and_empty_axes) {
  check_softmaxes(array_random(SN_F32, SN_SHAPE(50001), -4, 4), 0);
  check_softmaxes(array_random(SN_F32, SN_SHAPE(20001, 2), -4, 4), 0);
  check_softmaxes(array_random(SN_F32, SN_SHAPE(2, 3, 601), -4, 4), 1);
  check_softmaxes(array_random(SN_F32, SN_SHAPE(257, 70), -4, 4), 0);
  check_softmaxes(array_zeros(SN_F32, SN_SHAPE(2, 0)), 1);
  check_softmaxes(array_zeros(SN_F32, SN_SHAPE(2, 0)), 0);
}

TEST_EACH_ISA(softmax_gives_masked_values_exactly_zero) {
  array x = ARRAY(SN_F32, SN_SHAPE(2, 3), 1, -INFINITY, 1, -3e38, 3e38, -1e4);
  expect_equal(sn_softmax(test_scope(), put(x), 1), ARRAY(SN_F32, SN_SHAPE(2, 3), 0.5, 0, 0.5, 0, 1, 0));
}

TEST_EACH_ISA(log_softmax_keeps_a_tiny_log_probability) {
  for (int64_t length = 2; length < 40; length += 3) {
    array x = array_random(SN_F32, SN_SHAPE(length, 1), -22, -18);
    x.data[random_int(0, length - 1)] = 0;
    x = naive_repeat(x, SN_SHAPE(length, 3));
    const array want = reference_softmax(x, SN_AXES(0), true), rows = array_transpose(x, SN_AXES(1, 0));
    expect_close(sn_log_softmax(test_scope(), put(x), 0), want, 1e-5, 0);
    expect_close(sn_log_softmax(test_scope(), put(rows), 1), array_transpose(want, SN_AXES(1, 0)), 1e-5, 0);
  }
}

static sn_tensor *many_short_rows(void) {
  random_seed(2);
  sn_tensor *x = put(array_random(SN_F32, SN_SHAPE(1001, 3, 21), -4, 4));
  x = sn_log_softmax(test_scope(), x, -1);
  return sn_softmax(test_scope(), sn_reshape(test_scope(), x, SN_SHAPE(-1, 3)), -1);
}

TEST(softmax_has_the_same_bits_on_any_threads) {
  expect_same_bits_on_any_threads(many_short_rows);
}

TEST(softmax_refuses_other_types_and_axes) {
  expect_error(sn_softmax(test_scope(), put(array_zeros(SN_I32, SN_SHAPE(2))), 0), SN_ERROR_TYPE, "i32");
  expect_error(sn_hardmax(test_scope(), put(array_zeros(SN_F32, SN_SHAPE(2))), 1), SN_ERROR_ARGUMENT, "axis");
}
