#include "tests/reference/quantised.h"
#include "tests/support/test.h"

#include <math.h>

static const sn_dtype code_types[] = {SN_U8, SN_I8, SN_U16, SN_I16};

/* One scale, one for each place along an axis, or one for each block. */
static coding random_coding(sn_shape shape, sn_dtype dtype, int kind) {
  const int axis = (int)random_int(0, shape.rank - 1);
  coding how = {.axis = random_int(0, 1) ? axis : axis - shape.rank,
                .block_size = kind == 2 ? random_int(1, 20) : 0};
  sn_shape scales = kind == 0 ? SN_SCALAR : kind == 1 ? SN_SHAPE(shape.dims[axis]) : shape;
  if (kind == 2) scales.dims[axis] = (shape.dims[axis] + how.block_size - 1) / how.block_size;
  how.scale = array_random(SN_F32, scales, 0.01, 0.1);
  if (random_int(0, 3)) how.zero = random_codes(dtype, scales);
  return how;
}

TEST_EACH_ISA(every_granularity_and_type_matches_the_reference) {
  for (int round = 0; round < 96; round++) {
    const sn_shape shape =
        round % 8 ? random_shape(1, 3, 0, 19) : random_shape(2, 2, 1, round < 48 ? 300 : 40);
    const sn_dtype dtype = code_types[random_int(0, 3)];
    const coding how = random_coding(shape, dtype, round % 3);
    const array x = array_random(SN_F32, shape, -9, 9), codes = random_codes(dtype, shape);
    sn_quantise_options options = {.size = sizeof options, .block_size = how.block_size, .axis = how.axis};
    expect_equal(sn_dequantise(test_scope(), put(codes), put(how.scale), put(how.zero), &options),
                 reference_dequantise(codes, how));
    options.dtype = dtype;
    expect_equal(sn_quantise(test_scope(), put(x), put(how.scale), put(how.zero), &options),
                 reference_quantise(x, how, dtype));
    test_end_scope();
  }
}

static sn_tensor *quantise(array x, double scale, double zero) {
  return sn_quantise(test_scope(), put(x), put(ARRAY(SN_F32, SN_SCALAR, scale)),
                     put(ARRAY(SN_I8, SN_SCALAR, zero)), NULL);
}

TEST_EACH_ISA(ties_go_to_even_before_the_zero_point_and_the_rest_saturates) {
  const sn_shape shape = SN_SHAPE(9);
  const array x = ARRAY(SN_F32, shape, 1, 3, -1, -3, 1e30, -1e30, INFINITY, NAN, 0);
  expect_equal(quantise(x, 2, 1), ARRAY(SN_I8, shape, 1, 3, 1, -1, 127, -128, 127, -128, 1));
  expect_equal(quantise(x, -2, 1), ARRAY(SN_I8, shape, 1, -1, 1, 3, -128, 127, -128, -128, 1));
  expect_equal(quantise(x, 0, 1), ARRAY(SN_I8, shape, 127, 127, -128, -128, 127, -128, 127, -128, -128));
}

TEST(wide_codes_and_half_scales_dequantise) {
  const array codes = ARRAY(SN_I32, SN_SHAPE(3), -70000, 0, 1 << 20);
  const coding how = {.scale = ARRAY(SN_F16, SN_SCALAR, 0x1p-6)};
  expect_equal(sn_dequantise(test_scope(), put(codes), put(how.scale), NULL, NULL),
               reference_dequantise(codes, how));
}

static void check_dynamic(array x) {
  const coding how = reference_cover(x);
  sn_tensor *scale, *zero, *codes = sn_quantise_dynamic(test_scope(), put(x), &scale, &zero);
  expect_equal(codes, reference_quantise(x, how, SN_U8));
  expect_equal(scale, how.scale);
  expect_equal(zero, how.zero);
}

TEST_EACH_ISA(a_dynamic_range_holds_zero_and_every_element) {
  for (int64_t count = 0; count < 70; count++)
    check_dynamic(array_random(SN_F32, SN_SHAPE(count), count % 3 == 1 ? 1 : -5, count % 3 == 2 ? -1 : 7));
  check_dynamic(array_zeros(SN_F32, SN_SHAPE(2, 9)));
  array large = array_random(SN_F32, SN_SHAPE(3, 7001), -1, 1);
  large.data[large.count - 1] = -3;
  large.data[5000] = 2;
  check_dynamic(large);
}

TEST_EACH_ISA(a_nan_shows_in_the_dynamic_scale) {
  for (int64_t count = 5; count < 30000; count *= 70) {
    array x = array_random(SN_F32, SN_SHAPE(count), -1, 1);
    x.data[count / 2] = NAN;
    sn_tensor *scale;
    sn_quantise_dynamic(test_scope(), put(x), &scale, NULL);
    expect_equal(scale, ARRAY(SN_F32, SN_SCALAR, NAN));
  }
}

TEST(scales_and_zero_points_that_do_not_fit_are_refused) {
  const array x = array_zeros(SN_F32, SN_SHAPE(2, 6)), three = array_ramp(SN_F32, SN_SHAPE(3));
  const array two = array_ramp(SN_F32, SN_SHAPE(2));
  expect_error(sn_quantise(test_scope(), put(x), put(three), NULL, NULL), SN_ERROR_SHAPE,
               "should have the shape 2");
  expect_error(sn_quantise(test_scope(), put(x), put(two), NULL,
                           SN_OPTIONS(sn_quantise_options, .axis = 1, .block_size = 4)),
               SN_ERROR_SHAPE, "should have the shape 2x2");
  expect_error(
      sn_quantise(test_scope(), put(x), put(two), NULL, SN_OPTIONS(sn_quantise_options, .block_size = -1)),
      SN_ERROR_ARGUMENT, "block size");
  expect_error(sn_quantise(test_scope(), put(x), put(two), put(array_zeros(SN_U8, SN_SHAPE(3))), NULL),
               SN_ERROR_SHAPE, "zero point has 3");
  expect_error(sn_quantise(test_scope(), put(x), put(two), put(two), NULL), SN_ERROR_TYPE,
               "codes would be f32");
  expect_error(sn_dequantise(test_scope(), put(array_zeros(SN_I8, SN_SHAPE(2))), put(two),
                             put(array_zeros(SN_U8, SN_SHAPE(2))), NULL),
               SN_ERROR_TYPE, "zero point is u8");
}
