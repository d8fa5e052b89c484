/* What sn_quantised_conv promises at its edges. */
#include "tests/kernels/int8/layer.h"

#include <math.h>

/* Multiplies a row of codes by one weight of 1. */
static layer passing(array x) {
  return (layer){.x = x,
                 .w = ARRAY(SN_I8, SN_SHAPE(1, 1, 1), 1),
                 .options = {.size = sizeof(sn_quantised_conv_options)}};
}

TEST_EACH_ISA(ties_go_to_even_before_the_zero_point_is_added) {
  layer l = passing(ARRAY(SN_I8, SN_SHAPE(1, 1, 6), -3, -1, 1, 3, 5, 127));
  l.y_scale = ARRAY(SN_F32, SN_SCALAR, 2);
  l.y_zero = ARRAY(SN_U8, SN_SCALAR, 201);
  expect_equal(layer_run(&l), ARRAY(SN_U8, SN_SHAPE(1, 1, 6), 199, 201, 201, 203, 203, 255));
}

TEST_EACH_ISA(odd_scales_give_what_the_formula_does) {
  layer l = passing(ARRAY(SN_I8, SN_SHAPE(1, 1, 3), -4, 0, 4));
  l.y_zero = ARRAY(SN_I8, SN_SCALAR, 10);
  const double cases[][4] = {
      {-2, 12, 10, 8}, {0, -128, -128, 127}, {INFINITY, 10, 10, 10}, {NAN, -128, -128, -128}};
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    l.y_scale = ARRAY(SN_F32, SN_SCALAR, cases[i][0]);
    expect_equal(layer_run(&l), array_from(SN_I8, l.x.shape, cases[i] + 1, 3));
  }
  l.y_scale = ARRAY(SN_F32, SN_SCALAR, -2);
  l.options.activation.op = SN_UNARY_RELU;
  expect_equal(layer_run(&l), ARRAY(SN_I8, l.x.shape, 10, 10, 8));
  l.y_scale = l.y_zero = NO_ARRAY;
  l.x_scale = ARRAY(SN_F32, SN_SCALAR, INFINITY);
  expect_equal(layer_run(&l), ARRAY(SN_F32, l.x.shape, 0, NAN, INFINITY));
}

TEST_EACH_ISA(sums_wrap) {
  layer l = passing(ARRAY(SN_U8, SN_SHAPE(1, 1, 2), 0, 2));
  l.bias = ARRAY(SN_I32, SN_SHAPE(1), INT32_MAX);
  expect_equal(layer_run(&l), ARRAY(SN_I32, l.x.shape, INT32_MAX, INT32_MIN + 1.0));
}

TEST_EACH_ISA(empty_operands_leave_the_bias) {
  layer_check(layer_of(SN_SHAPE(0, 3, 4), 2, SN_SHAPE(2), 1));
  layer_check(layer_of(SN_SHAPE(1, 3, 4), 0, SN_SHAPE(2), 1));
  layer_check(layer_of(SN_SHAPE(2, 0, 4), 3, SN_SHAPE(2), 1));
  for (int64_t groups = 1; groups <= 16; groups += 15) {
    layer l = layer_of(SN_SHAPE(1, 16, 0, 9), 16, SN_SHAPE(3, 3), groups);
    l.window = (sn_window){.pads_begin = {5, 1}, .pads_end = {5, 1}};
    layer_check(l);
  }
}

TEST_EACH_ISA(great_strides_and_dilations_need_little_memory) {
  for (int64_t groups = 1; groups <= 2; groups++) {
    layer l = layer_of(SN_SHAPE(1, 2, 3, 3), 2, SN_SHAPE(2, 2), groups);
    l.window =
        (sn_window){.dilations = {1 << 29, 1 << 29}, .pads_begin = {1 << 29}, .pads_end = {0, 1 << 29}};
    layer_check(l);
    l.window = (sn_window){.strides = {INT32_MAX, INT32_MAX}, .pads_end = {INT32_MAX, INT32_MAX}};
    layer_check(l);
  }
}

TEST(weights_need_not_be_constant_nor_shapes_known) {
  const layer l = layer_of(SN_SHAPE(1, 16, 10, 10), 16, SN_SHAPE(3, 3), 1);
  const sn_quantised_conv_options *options =
      SN_OPTIONS(sn_quantised_conv_options, .x_zero_point = put(l.x_zero), .w_zero_point = put(l.w_zero));
  layer_expect(&l, sn_quantised_conv(test_scope(), put_pending(l.x), put(l.w), NULL, NULL, options));
}

TEST(bad_operands_are_named) {
  const layer good = {.x = random_codes(SN_U8, SN_SHAPE(1, 4, 5)),
                      .w = random_codes(SN_I8, SN_SHAPE(6, 4, 2)),
                      .options = {.size = sizeof good.options}};
  const array one = ARRAY(SN_F32, SN_SCALAR, 1);
  layer l = good;
  l.x.dtype = SN_F32;
  expect_error(layer_run(&l), SN_ERROR_TYPE, "x is f32");
  l = good;
  l.w_zero = ARRAY(SN_U8, SN_SCALAR, 0);
  expect_error(layer_run(&l), SN_ERROR_TYPE, "w_zero_point is u8, and must be i8");
  l.w_zero = random_codes(SN_I8, SN_SHAPE(4));
  expect_error(layer_run(&l), SN_ERROR_SHAPE, "w_zero_point has the shape 4, but w has 6 filters");
  l = good;
  l.x_scale = array_zeros(SN_F32, SN_SHAPE(4));
  expect_error(layer_run(&l), SN_ERROR_SHAPE, "x_scale has the shape 4, but must have one element");
  l.x_scale = one;
  l.options.dtype = SN_I32;
  expect_error(layer_run(&l), SN_ERROR_ARGUMENT, "takes no scale");
  l.options.dtype = SN_F32;
  l.y_scale = one;
  expect_error(layer_run(&l), SN_ERROR_ARGUMENT, "takes no y_scale");
  l.options.dtype = SN_F16;
  expect_error(layer_run(&l), SN_ERROR_TYPE, "must be f32, i8, i32 or u8");
  l = good;
  l.bias = array_zeros(SN_F32, SN_SHAPE(6));
  expect_error(layer_run(&l), SN_ERROR_TYPE, "bias is f32");
  l.bias = array_zeros(SN_I32, SN_SHAPE(1));
  expect_error(layer_run(&l), SN_ERROR_SHAPE, "bias has the shape 1");
  l = good;
  l.options.groups = 4;
  expect_error(layer_run(&l), SN_ERROR_SHAPE, "do not divide into 4 groups");
  l.options.groups = 2;
  expect_error(layer_run(&l), SN_ERROR_SHAPE, "x has 4 channels");
  l.options.groups = -1;
  expect_error(layer_run(&l), SN_ERROR_ARGUMENT, "-1 groups");
}
