/* The `int8` pass fires where it should, and not where it would be wrong. Every case also compares the
 * results with those of no passes. The scales are powers of two, so both ways round alike. */
#include "tests/kernels/int8/layer.h"
#include "tests/model/jobs.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define expect_jobs(graph, outputs, names) ck_assert_str_eq(rewritten_jobs(graph, outputs), names)

/* What every graph of channels-first images begins and ends with. */
#define WITHIN(names) "quantise transpose " names " dequantise transpose"
#define CONV "quantised_conv"

static const char *text(const char *format, const char *a, const char *b) {
  enum { SIZE = 128 };
  char *formatted = test_alloc(SIZE);
  snprintf(formatted, SIZE, format, a, b, b);
  return formatted;
}

/* y = dequantise(quantise(x)), with a scale of 2^exponent. Zero points from 0 up are u8. */
static void add_pair(onnx_graph *g, const char *x, const char *y, int exponent, int zero) {
  add_scalar(g, text("%s.s", y, ""), ldexp(1, exponent));
  onnx_constant(g, text("%s.z", y, ""), ARRAY(zero < 0 ? SN_I8 : SN_U8, SN_SCALAR, zero));
  onnx_node(g, "QuantizeLinear", text("%s,%s.s,%s.z", x, y), text("%s.q", y, ""), "");
  onnx_node(g, "DequantizeLinear", text("%s.q,%s.s,%s.z", y, y), y, "");
}

/* A node with a pair after it. */
static void add_step(onnx_graph *g, const char *op, const char *inputs, const char *y, const char *attributes,
                     int exponent, int zero) {
  onnx_node(g, op, inputs, text("%s.f", y, ""), attributes);
  add_pair(g, text("%s.f", y, ""), y, exponent, zero);
}

/* Weights and a bias, each behind a dequantiser. Returns the inputs of a Conv of `x`. */
static const char *add_weights(onnx_graph *g, const char *x, const char *name, sn_shape shape) {
  const array scales = array_zeros(SN_F32, SN_SHAPE(shape.dims[0]));
  for (int64_t i = 0; i < scales.count; i++) scales.data[i] = ldexp(1, -8 - (int)(i % 2));
  onnx_constant(g, text("%s.wq", name, ""), random_codes(SN_I8, shape));
  onnx_constant(g, text("%s.bq", name, ""), array_random(SN_I32, scales.shape, -200, 200));
  onnx_constant(g, text("%s.ws", name, ""), scales);
  onnx_node(g, "DequantizeLinear", text("%s.wq,%s.ws", name, name), text("%s.w", name, ""), "axis=0");
  onnx_node(g, "DequantizeLinear", text("%s.bq,%s.ws", name, name), text("%s.b", name, ""), "axis=0");
  return text("%s,%s.w,%s.b", x, name);
}

enum { CHANNELS = 43 };

static const char *pointwise(onnx_graph *g, const char *x, const char *name) {
  return add_weights(g, x, name, SN_SHAPE(CHANNELS, CHANNELS, 1, 1));
}

/* "x" is a dequantised image. */
static onnx_graph *with_image(void) {
  onnx_graph *g = onnx_begin(19);
  onnx_input(g, "image", array_random(SN_F32, SN_SHAPE(2, CHANNELS, 6, 8), -2, 2));
  add_pair(g, "image", "x", -6, -3);
  return g;
}

/* "c" is a dequantised convolution of that. */
static onnx_graph *with_conv(void) {
  onnx_graph *g = with_image();
  add_step(g, "Conv", pointwise(g, "x", "c"), "c", "", -5, 131);
  return g;
}

static void add_ints(onnx_graph *g, const char *name, sn_shape values) {
  array list = array_zeros(SN_I64, SN_SHAPE(values.rank));
  for (int i = 0; i < values.rank; i++) list.data[i] = (double)values.dims[i];
  onnx_constant(g, name, list);
}

TEST_EACH_ISA(a_residual_block_is_its_convolutions) {
  for (int rounds = 0; rounds < 2; rounds++) {
    onnx_graph *g = with_conv();
    onnx_node(g, "Conv", add_weights(g, "c", "d", SN_SHAPE(CHANNELS, 1, 3, 3)), "sums",
              "group=43 pads=[1,1,1,1]");
    add_step(g, "Relu", "sums", "d", "", -5, 7);
    const char *inputs = add_weights(g, "d", "e", SN_SHAPE(CHANNELS, CHANNELS, 3, 3));
    if (rounds)
      add_step(g, "Conv", inputs, "e", "pads=[1,1,1,1]", -4, -11);
    else
      onnx_node(g, "Conv", inputs, "e", "pads=[1,1,1,1]");
    onnx_node(g, "Add", "c,e", "sum", "");
    add_step(g, "Relu", "sum", "y", "", -3, -101);
    expect_jobs(g, "y", WITHIN(CONV " " CONV " " CONV));
  }
}

static const char *random_depthwise_window(int64_t channels, int64_t kernel) {
  enum { SIZE = 128 };
  char *attributes = test_alloc(SIZE);
  int pads[4];
  for (int i = 0; i < 4; i++) pads[i] = (int)random_int(0, kernel);
  const int down = (int)random_int(1, 3), across = (int)random_int(1, 2), dilation = (int)random_int(1, 2);
  snprintf(attributes, SIZE, "group=%d pads=[%d,%d,%d,%d] strides=[%d,%d] dilations=[%d,1]", (int)channels,
           pads[0], pads[1], pads[2], pads[3], down, across, dilation);
  return attributes;
}

/* Wide images have several strips, and tall ones several bands. */
TEST_EACH_ISA(an_expansion_joins_its_depthwise_convolution_and_changes_no_code) {
  for (int round = 0; round < 24; round++) {
    const int64_t depth = random_int(1, 20), channels = random_int(2, 80), kernel = random_int(2, 5);
    const int64_t height = random_int(9, round % 4 ? 12 : 60), width = random_int(5, round % 3 ? 14 : 90);
    onnx_graph *g = onnx_begin(19);
    onnx_input(g, "image", array_random(SN_F32, SN_SHAPE(1 + round % 2, depth, height, width), -2, 2));
    add_pair(g, "image", "x", -6, round % 4 < 2 ? -3 : 120);
    onnx_node(g, "Conv", add_weights(g, "x", "c", SN_SHAPE(channels, depth, 1, 1)), "sums", "");
    add_step(g, round % 3 ? "Relu" : "Identity", "sums", "c", "", -6, round % 5 ? 90 : -20);
    onnx_constant(g, "other_zero", ARRAY(round % 5 ? SN_U8 : SN_I8, SN_SCALAR, 77));
    onnx_node(g, "DequantizeLinear", round % 2 ? "c.q,c.s,other_zero" : "c.q,c.s,c.z", "wide", "");
    add_step(g, "Conv", add_weights(g, "wide", "y", SN_SHAPE(channels, 1, kernel, kernel)), "y",
             random_depthwise_window(channels, kernel), -4, 128);
    ck_assert_ptr_null(strstr(rewritten_jobs(g, "y"), CONV " " CONV));
    const sn_model_options *apart = SN_OPTIONS(sn_model_options, .skip_passes = "separable");
    expect_close(onnx_run(g, "y")[0], get(onnx_run_with(g, "y", apart, NULL)[0]), 0, 0);
    ck_assert_int_eq(test_end_scope(), SN_OK);
  }
}

TEST_EACH_ISA(a_residual_may_be_f32_and_a_result_too) {
  onnx_graph *g = with_image();
  onnx_node(g, "Conv", pointwise(g, "x", "a"), "a", "");
  onnx_node(g, "Conv", pointwise(g, "x", "b"), "sums", "");
  add_step(g, "Relu", "sums", "b", "", -5, 9);
  onnx_node(g, "Tanh", "a", "r", "");
  onnx_node(g, "Add", "b,r", "sum", "");
  onnx_node(g, "Elu", "sum", "y", "");
  ck_assert_ptr_nonnull(strstr(rewritten_jobs(g, "y"), CONV " transpose"));
  ck_assert_ptr_null(strstr(rewritten_jobs(g, "y"), "add"));
}

TEST(a_sum_stays_where_both_of_its_operands_have_other_readers) {
  onnx_graph *g = with_conv();
  add_step(g, "Conv", pointwise(g, "c", "d"), "d", "", -4, -9);
  add_step(g, "Add", "c,d", "e", "", -4, 100);
  add_step(g, "Sub", "e,d", "y", "", -4, 90);
  expect_jobs(g, "y", WITHIN(CONV " " CONV " quantised_add quantised_sub"));
}

TEST(codes_that_are_read_with_another_scale_are_not_rounded_in_place) {
  onnx_graph *g = with_conv();
  add_scalar(g, "other", 0.125);
  onnx_node(g, "DequantizeLinear", "c.q,other,c.z", "d", "");
  add_step(g, "Add", "d,x", "y", "", -2, 128);
  ck_assert_ptr_nonnull(strstr(rewritten_jobs(g, "y"), "quantised_add"));
}

TEST_EACH_ISA(a_swish_between_quantisers_is_a_table) {
  for (int is_shared = 0; is_shared < 2; is_shared++) {
    onnx_graph *g = with_conv();
    add_step(g, "Sigmoid", "c", "gate", "", -8, -128);
    add_step(g, "Mul", "c,gate", "swish", "", -6, -100);
    add_step(g, is_shared ? "PRelu" : "Neg", is_shared ? "c,swish" : "swish", "a", "", -6, 200);
    add_step(g, "Conv", pointwise(g, "a", "y"), "y", "", -4, 128);
    if (is_shared) add_step(g, "Add", "y,c", "z", "", -4, 128);
    expect_jobs(g, is_shared ? "z" : "y", is_shared ? WITHIN(CONV " lookup " CONV) : WITHIN(CONV " " CONV));
  }
}

TEST_EACH_ISA(a_table_takes_scalars_but_slopes_by_channel_need_a_product) {
  onnx_graph *g = with_conv();
  add_scalar(g, "three.f", 3);
  add_pair(g, "three.f", "three", -4, 0);
  add_step(g, "Add", "c,three", "shifted", "", -5, 30);
  onnx_constant(g, "slopes.f", array_random(SN_F32, SN_SHAPE(CHANNELS, 1, 1), -1, 1));
  add_step(g, "PRelu", "shifted,slopes.f", "y", "", -5, 30);
  expect_jobs(g, "y", WITHIN(CONV " quantised_prelu"));
}

/* A batch norm of `x` in sixteenths, and then a relu and a pair that give "y". */
static void add_batch_norm(onnx_graph *g, const char *x) {
  const array terms = array_zeros(SN_F32, SN_SHAPE(CHANNELS)), variances = array_zeros(SN_F32, terms.shape);
  for (int i = 0; i < CHANNELS; i++) {
    terms.data[i] = (double)random_int(-40, 40) / 16;
    variances.data[i] = 3.75;
  }
  onnx_constant(g, "t", terms);
  onnx_constant(g, "v", variances);
  onnx_node(g, "BatchNormalization", text("%s,t,t,t,v", x, ""), "n", "epsilon=0.25");
  add_step(g, "Relu", "n", "y", "", -5, 30);
}

/* With no convolution before it, the image stays channels-first. */
TEST_EACH_ISA(a_batch_norm_between_quantisers_is_one_pass_in_either_layout) {
  for (int is_last = 0; is_last < 2; is_last++) {
    onnx_graph *g = is_last ? with_conv() : with_image();
    add_batch_norm(g, is_last ? "c" : "x");
    add_step(g, "Conv", pointwise(g, "y", "z"), "z", "", -3, 128);
    ck_assert_ptr_nonnull(strstr(rewritten_jobs(g, "z"), is_last ? CONV " quantised_mul " CONV
                                                                 : "quantise quantised_mul transpose " CONV));
  }
}

TEST_EACH_ISA(a_batch_norm_straight_after_a_convolution_joins_it) {
  onnx_graph *g = with_image();
  onnx_node(g, "Conv", pointwise(g, "x", "c"), "c", "");
  add_batch_norm(g, "c");
  expect_jobs(g, "y", WITHIN(CONV));
}

TEST_EACH_ISA(a_difference_by_channel_keeps_its_order) {
  for (int is_reversed = 0; is_reversed < 2; is_reversed++) {
    onnx_graph *g = with_conv();
    add_step(g, "GlobalMaxPool", "c", "peak", "", -5, 131);
    add_step(g, "Sub", is_reversed ? "peak,c" : "c,peak", "y", "", -4, 128);
    expect_jobs(g, "y", WITHIN(CONV " quantised_max_pool quantised_sub"));
  }
}

TEST_EACH_ISA(a_squeeze_and_excite_stays_in_codes) {
  onnx_graph *g = with_conv();
  add_step(g, "MaxPool", "c", "p", "kernel_shape=[3,2] strides=[1,2] pads=[0,0,0,1]", -5, 131);
  add_step(g, "GlobalAveragePool", "p", "mean", "", -6, -90);
  add_step(g, "Conv", pointwise(g, "mean", "e"), "e", "", -4, -1);
  add_step(g, "Sigmoid", "e", "gate", "", -8, 0);
  add_step(g, "Mul", "gate,p", "y", "", -5, 128);
  expect_jobs(g, "y", WITHIN(CONV " quantised_max_pool quantised_average_pool " CONV " quantised_mul"));
}

TEST(a_max_pool_with_an_empty_window_stays_in_f32) {
  onnx_graph *g = with_image();
  onnx_node(g, "MaxPool", "x", "y", "kernel_shape=[2,2] pads=[2,0,0,0]");
  expect_jobs(g, "y", "quantise dequantise transpose max_pool");
}

TEST_EACH_ISA(convolutions_write_into_a_concat_and_read_from_a_split) {
  onnx_graph *g = with_conv();
  add_step(g, "Conv", pointwise(g, "c", "a"), "a", "", -4, -9);
  add_step(g, "Conv", add_weights(g, "c", "b", SN_SHAPE(CHANNELS, 1, 1, 3)), "b", "group=43 pads=[0,1,0,1]",
           -5, 99);
  add_step(g, "Concat", "a,b", "both", "axis=1", -4, -9);
  onnx_node(g, "Split", "both", "left,right", "axis=1 num_outputs=2");
  add_step(g, "Conv", add_weights(g, "left", "d", SN_SHAPE(CHANNELS, CHANNELS, 3, 3)), "d", "pads=[1,1,1,1]",
           -2, 128);
  add_step(g, "Add", "d,right", "y", "", -2, 128);
  expect_jobs(g, "y", WITHIN(CONV " " CONV " " CONV " " CONV));
}

TEST(a_resize_moves_codes_unless_it_interpolates) {
  for (int is_linear = 0; is_linear < 2; is_linear++) {
    onnx_graph *g = with_conv();
    onnx_constant(g, "scales", ARRAY(SN_F32, SN_SHAPE(4), 1, 1, 2, 2));
    add_step(g, "Resize", "c,,scales", "r", is_linear ? "mode='linear'" : "", -5, 131);
    add_step(g, "Conv", pointwise(g, "r", "y"), "y", "", -4, 128);
    expect_jobs(g, "y",
                is_linear ? WITHIN(CONV " dequantise resize quantise " CONV) : WITHIN(CONV " resize " CONV));
  }
}

TEST(a_pad_of_zeros_joins_its_convolution) {
  for (int value = 0; value < 2; value++) {
    onnx_graph *g = with_conv();
    add_ints(g, "pads", SN_SHAPE(0, 0, 0, 1, 0, 0, 2, 1));
    add_scalar(g, "value", value);
    add_step(g, "Pad", "c,pads,value", "p", "", -5, 131);
    add_step(g, "Conv", add_weights(g, "p", "y", SN_SHAPE(5, CHANNELS, 2, 2)), "y", "pads=[1,0,0,0]", -3,
             128);
    expect_jobs(g, "y", value ? WITHIN(CONV " dequantise pad quantise " CONV) : WITHIN(CONV " " CONV));
  }
}

TEST(a_negative_scale_is_left_to_the_quantisers) {
  onnx_graph *g = with_image();
  add_scalar(g, "negative", -0.25);
  onnx_node(g, "DequantizeLinear", "x.q,negative", "d", "");
  add_step(g, "MaxPool", "d", "y", "kernel_shape=[2,2]", -2, 128);
  expect_jobs(g, "y", "quantise dequantise transpose max_pool quantise dequantise");
}

TEST(weights_with_scales_by_input_channel_run_in_f32) {
  onnx_graph *g = with_image();
  pointwise(g, "x", "c");
  onnx_node(g, "DequantizeLinear", "c.wq,c.ws", "w", "axis=1");
  onnx_node(g, "Conv", "x,w", "y", "");
  ck_assert_ptr_null(strstr(rewritten_jobs(g, "y"), CONV));
}

/* ONNX Runtime's quantiser has added the bias both before the cast and after the product. */
TEST_EACH_ISA(the_dynamic_chain_is_one_convolution) {
  for (int is_early = 0; is_early < 2; is_early++) {
    onnx_graph *g = onnx_begin(17);
    onnx_input(g, "x", array_random(SN_F32, SN_SHAPE(2, 7, 75), -1, 2));
    onnx_constant(g, "w", random_codes(SN_U8, SN_SHAPE(75, 7, 3)));
    onnx_constant(g, "wz", ARRAY(SN_U8, SN_SCALAR, 115));
    onnx_constant(g, "b", array_random(is_early ? SN_I32 : SN_F32, SN_SHAPE(1, 75, 1), -3, 3));
    add_scalar(g, "ws", 0.004);
    onnx_node(g, "DynamicQuantizeLinear", "x", "q,xs,xz", "");
    onnx_node(g, "Mul", "xs,ws", "scale", "");
    onnx_node(g, "ConvInteger", "q,w,xz,wz", "sums", "pads=[1,1]");
    if (is_early) onnx_node(g, "Add", "sums,b", "biased", "");
    onnx_node(g, "Cast", is_early ? "biased" : "sums", "floats", "to=1");
    onnx_node(g, "Mul", "floats,scale", "values", "");
    if (!is_early) onnx_node(g, "Add", "b,values", "biased", "");
    onnx_node(g, "LeakyRelu", is_early ? "values" : "biased", "a", "");
    onnx_constant(g, "by_place", array_random(SN_F32, SN_SHAPE(75), -1, 1));
    onnx_node(g, "Add", "a,by_place", "y", "");
    ck_assert_ptr_nonnull(strstr(rewritten_jobs(g, "y"), "mul transpose " CONV " add"));
  }
}

TEST(a_term_for_each_place_is_no_bias) {
  onnx_graph *g = onnx_begin(17);
  onnx_input(g, "x", random_codes(SN_U8, SN_SHAPE(1, 3, 5)));
  onnx_constant(g, "w", random_codes(SN_I8, SN_SHAPE(5, 3, 1)));
  onnx_constant(g, "b", array_random(SN_I32, SN_SHAPE(5), -90000, 90000));
  onnx_node(g, "ConvInteger", "x,w", "sums", "");
  onnx_node(g, "Add", "sums,b", "y", "");
  expect_jobs(g, "y", "transpose " CONV " add");
}
