#include "tests/kernels/movement/cases.h"

#include <math.h>

TEST_EACH_ISA(fills_take_every_type_and_size) {
  for (int round = 0; round < 60; round++) {
    array value = random_values(random_type(), SN_SCALAR);
    sn_shape shape = ragged_shape(0, 3, 20000);
    expect_equal(sn_fill(test_scope(), value.dtype, shape, value.data[0]), naive_repeat(value, shape));
    test_end_scope();
  }
}

TEST(triangles_match_the_reference) {
  for (int round = 0; round < 150; round++) {
    array x = random_values(random_type(), ragged_shape(2, 4, 8000));
    int64_t diagonal = round < 2 ? INT64_MAX : round < 4 ? INT64_MIN : random_int(-8, 8);
    expect_equal((round % 2 ? sn_triu : sn_tril)(test_scope(), put_somehow(x), diagonal),
                 naive_triangle(x, diagonal, round % 2));
    test_end_scope();
  }
}

TEST(an_eye_is_where_both_triangles_meet) {
  for (int round = 0; round < 60; round++) {
    array ones = naive_repeat(ARRAY(random_type(), SN_SCALAR, 1), ragged_shape(2, 2, 8000));
    int64_t diagonal = random_int(-6, 6);
    expect_equal(sn_eye(test_scope(), ones.dtype, ones.shape.dims[0], ones.shape.dims[1], diagonal),
                 naive_triangle(naive_triangle(ones, diagonal, true), diagonal, false));
    test_end_scope();
  }
}

static sn_tensor *range(sn_dtype dtype, double start, double end, double step) {
  sn_scope *s = test_scope();
  return sn_range(s, sn_scalar(s, dtype, start), sn_scalar(s, dtype, end), sn_scalar(s, dtype, step));
}

TEST(ranges_match_the_reference) {
  for (sn_dtype dtype = SN_F32; dtype < SN_BOOL; dtype++) {
    for (int round = 0; round < 12; round++) {
      double start = (double)random_int(0, 127), end = (double)random_int(0, 127),
             step = (double)random_int(1, 9);
      if (dtype <= SN_F64) step /= 16;
      if (dtype < SN_U8 && round % 2) step = -step;
      expect_equal(range(dtype, start, end, step), naive_range(dtype, start, end, step));
    }
    test_end_scope();
  }
}

TEST(a_range_of_i64_is_exact_from_end_to_end) {
  sn_scope *s = test_scope();
  const int64_t given[] = {INT64_MIN, INT64_MAX, INT64_MAX}, want[] = {INT64_MIN, -1, INT64_MAX - 1};
  sn_tensor *operands[3];
  for (int i = 0; i < 3; i++) operands[i] = sn_upload(s, SN_I64, SN_SCALAR, &given[i]);
  sn_tensor *y = sn_range(s, operands[0], operands[1], operands[2]);
  const int64_t *got = get_bytes(y);
  ck_assert_int_eq(sn_tensor_shape(y).dims[0], 3);
  for (int i = 0; i < 3; i++) ck_assert_int_eq(got[i], want[i]);
}

TEST(a_shape_is_read_once_it_is_known) {
  array x = array_zeros(SN_U8, SN_SHAPE(2, 0, 5));
  expect_equal(sn_shape_of(test_scope(), put_pending(x)), ARRAY(SN_I64, SN_SHAPE(3), 2, 0, 5));
  expect_equal(sn_shape_of(test_scope(), put(ARRAY(SN_F32, SN_SCALAR, 1))), array_zeros(SN_I64, SN_SHAPE(0)));
}

TEST(bad_generators_are_explained) {
  expect_error(sn_fill(test_scope(), SN_DTYPE_NONE, SN_SCALAR, 0), SN_ERROR_TYPE, "not an element type");
  expect_error(sn_fill(test_scope(), SN_F32, SN_SHAPE(-3), 0), SN_ERROR_SHAPE, "negative size -3");
  expect_error(sn_eye(test_scope(), SN_F32, INT64_MAX, 2, 0), SN_ERROR_LIMIT, "eye");
  expect_error(sn_triu(test_scope(), put(array_ramp(SN_F32, SN_SHAPE(3))), 0), SN_ERROR_SHAPE,
               "rank 2 or more");
  expect_error(range(SN_I32, 0, 5, 0), SN_ERROR_ARGUMENT, "the step is 0");
  expect_error(range(SN_F32, 0, NAN, 1), SN_ERROR_ARGUMENT, "end is not finite");
  expect_error(range(SN_F64, -1e308, 1e308, 1e-300), SN_ERROR_LIMIT, "range");
  expect_error(range(SN_BOOL, 0, 1, 1), SN_ERROR_TYPE, "start");
}
