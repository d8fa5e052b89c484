/* The operators that take codes, against the naive ops on their values. */
#include "tests/support/onnx.h"
#include "tests/kernels/int8/layer.h"
#include "tests/reference/elementwise.h"
#include "tests/reference/pool.h"

#include <math.h>
#include <stdio.h>

/* Adds the input NAME, with the constants NAMEs and NAMEz for its scale and zero point. Returns its values.
 */
static array add_codes(onnx_graph *g, const char *name, sn_dtype dtype, sn_shape shape) {
  const array codes = random_codes(dtype, shape), scale = array_random(SN_F32, SN_SCALAR, 0.01, 0.02),
              zero = random_codes(dtype, SN_SCALAR);
  char derived[16];
  onnx_input(g, name, codes);
  snprintf(derived, sizeof derived, "%ss", name);
  onnx_constant(g, derived, scale);
  snprintf(derived, sizeof derived, "%sz", name);
  onnx_constant(g, derived, zero);
  return reference_code_values(codes, scale, zero, 0);
}

/* Adds "ys" and "yz" and the node, and expects the codes of `values` from it, with and without the passes. */
static void expect_node(onnx_graph *g, const char *op, const char *inputs, const char *attributes,
                        sn_dtype dtype, array values) {
  const array scale = array_random(SN_F32, SN_SCALAR, 0.01, 0.02),
              zero = ARRAY(dtype, SN_SCALAR, dtype == SN_U8 ? 121 : -7);
  onnx_constant(g, "ys", scale);
  onnx_constant(g, "yz", zero);
  char name[64];
  snprintf(name, sizeof name, "com.microsoft.%s", op);
  onnx_node(g, name, inputs, "y", attributes);
  expect_codes(onnx_run(g, "y")[0], values, dtype, scale.data[0], zero.data[0]);
  expect_codes(onnx_run_with(g, "y", SN_OPTIONS(sn_model_options, .skip_passes = "all"), NULL)[0], values,
               dtype, scale.data[0], zero.data[0]);
  ck_assert_int_eq(test_end_scope(), SN_OK);
}

static onnx_graph *with_layer(const layer *l) {
  onnx_graph *g = onnx_begin(13);
  onnx_input(g, "x", l->x);
  const struct {
    const char *name;
    array values;
  } operands[] = {{"xs", l->x_scale}, {"xz", l->x_zero},  {"w", l->w},       {"ws", l->w_scale},
                  {"wz", l->w_zero},  {"ys", l->y_scale}, {"yz", l->y_zero}, {"b", l->bias}};
  for (size_t i = 0; i < COUNT_OF(operands); i++)
    if (operands[i].values.data) onnx_constant(g, operands[i].name, operands[i].values);
  return g;
}

TEST(the_convolutions_read_every_input_and_attribute) {
  const char *attributes = "group=2 kernel_shape=[3,2] strides=[2,1] dilations=[1,3] pads=[0,1,2,3]";
  layer l = layer_of(SN_SHAPE(2, 4, 9, 8), 6, SN_SHAPE(3, 2), 2);
  l.window = (sn_window){.strides = {2, 1}, .dilations = {1, 3}, .pads_begin = {0, 1}, .pads_end = {2, 3}};
  l.x_zero = random_codes(l.x.dtype, SN_SCALAR);
  l.w_zero = random_codes(l.w.dtype, SN_SHAPE(6));
  onnx_graph *g = with_layer(&l);
  onnx_node(g, "ConvInteger", "x,w,xz,wz", "y", attributes);
  layer_expect(&l, onnx_run(g, "y")[0]);

  l.x_scale = ARRAY(SN_F32, SN_SCALAR, 0.25);
  l.w_scale = array_random(SN_F32, SN_SHAPE(6), 1, 2);
  l.y_scale = ARRAY(SN_F32, SN_SCALAR, 300);
  l.y_zero = ARRAY(SN_I8, SN_SCALAR, 5);
  l.options.dtype = SN_I8;
  l.bias = array_random(SN_I32, SN_SHAPE(6), -9000, 9000);
  g = with_layer(&l);
  onnx_node(g, "QLinearConv", "x,xs,xz,w,ws,wz,ys,yz,b", "y", attributes);
  layer_expect(&l, onnx_run(g, "y")[0]);
}

TEST_EACH_ISA(sums_and_products_broadcast) {
  const sn_shape shapes[][2] = {{SN_SHAPE(3, 1111), SN_SHAPE(3, 1111)},
                                {SN_SHAPE(2, 40, 59), SN_SHAPE(2, 1, 59)},
                                {SN_SHAPE(5, 1), SN_SHAPE(3, 5, 27)},
                                {SN_SHAPE(2, 1030), SN_SHAPE(2, 1)},
                                {SN_SHAPE(4, 1), SN_SHAPE(1, 6)},
                                {SN_SHAPE(3), SN_SHAPE(700, 3)},
                                {SN_SHAPE(5, 1023), SN_SHAPE(1023)},
                                {SN_SHAPE(0, 3), SN_SHAPE(3)},
                                {SN_SCALAR, SN_SCALAR}};
  for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
    onnx_graph *g = onnx_begin(13);
    const sn_dtype dtype = random_code_type();
    const array a = add_codes(g, "a", dtype, shapes[i / 2][0]),
                b = add_codes(g, "b", dtype, shapes[i / 2][1]);
    expect_node(g, i % 2 ? "QLinearMul" : "QLinearAdd", "a,as,az,b,bs,bz,ys,yz", "", dtype,
                reference_binary(i % 2 ? SN_BINARY_MUL : SN_BINARY_ADD, a, b));
  }
}

TEST_EACH_ISA(activations_take_every_code) {
  for (int round = 0; round < 4; round++) {
    onnx_graph *g = onnx_begin(13);
    const sn_dtype dtype = round < 2 ? SN_U8 : SN_I8;
    const array x = add_codes(g, "x", dtype, SN_SHAPE(3000 + round * 21));
    if (round % 2)
      expect_node(g, "QLinearSigmoid", "x,xs,xz,ys,yz", "", dtype,
                  reference_unary(SN_UNARY_SIGMOID, x, 0, 0));
    else
      expect_node(g, "QLinearLeakyRelu", "x,xs,xz,ys,yz", "alpha=0.75", dtype,
                  reference_unary(SN_UNARY_LEAKY_RELU, x, 0.75, 0));
  }
}

TEST_EACH_ISA(averages_count_what_their_attributes_say) {
  for (int round = 0; round < 16; round++) {
    onnx_graph *g = onnx_begin(13);
    const sn_dtype dtype = random_code_type();
    const array x = add_codes(g, "x", dtype, SN_SHAPE(2, 1 + 6 * round, 6, round ? 7 : 300));
    const sn_window window = {.kernel = {3, 2}, .strides = {2, 2}, .pads_begin = {1, 0}, .pads_end = {1, 0}};
    const sn_pool_options options = {.ceil_mode = round % 2, .count_padding = round / 2 % 2};
    char attributes[128];
    snprintf(attributes, sizeof attributes,
             "kernel_shape=[3,2] strides=[2,2] pads=[1,0,1,0] ceil_mode=%d count_include_pad=%d",
             options.ceil_mode, options.count_padding);
    expect_node(g, "QLinearAveragePool", "x,xs,xz,ys,yz", attributes, dtype,
                reference_average_pool(x, window, options));
  }
}

TEST_EACH_ISA(a_global_average_takes_either_layout) {
  for (int last = 0; last < 2; last++) {
    onnx_graph *g = onnx_begin(13);
    array x = add_codes(g, "x", SN_U8, last ? SN_SHAPE(2, 3, 5, 139) : SN_SHAPE(2, 139, 3, 5)), max, mean,
          variance;
    reference_global_pools(last ? array_transpose(x, SN_AXES(0, 3, 1, 2)) : x, &max, &mean, &variance);
    expect_node(g, "QLinearGlobalAveragePool", "x,xs,xz,ys,yz", last ? "channels_last=1" : "", SN_U8,
                reference_in_layout(mean, last ? SN_NHWC : SN_NCHW));
  }
}

TEST_EACH_ISA(max_pools_of_codes_take_every_remainder) {
  for (int64_t channels = 1; channels < 100; channels += 1 + channels / 4) {
    onnx_graph *g = onnx_begin(13);
    const array x = random_codes(random_code_type(), SN_SHAPE(2, channels, 3, 4, 9));
    const sn_window window = {
        .kernel = {2, 2, 3}, .strides = {1, 2, 2}, .dilations = {1, 2, 1}, .pads_begin = {0, 1, 1}};
    onnx_input(g, "x", x);
    onnx_node(g, "MaxPool", "x", "y",
              "kernel_shape=[2,2,3] strides=[1,2,2] dilations=[1,2,1] pads=[0,1,1,0,0,0] ceil_mode=1");
    expect_equal(onnx_run(g, "y")[0],
                 reference_max_pool(x, window, (sn_pool_options){.ceil_mode = true}, NULL));
  }
}

TEST(a_concat_has_its_own_quantiser_first) {
  onnx_graph *g = onnx_begin(13);
  const array a = add_codes(g, "a", SN_I8, SN_SHAPE(2, 9)), b = add_codes(g, "b", SN_I8, SN_SHAPE(3, 9));
  const array both = array_zeros(SN_F64, SN_SHAPE(5, 9));
  for (int64_t i = 0; i < both.count; i++) both.data[i] = i < a.count ? a.data[i] : b.data[i - a.count];
  expect_node(g, "QLinearConcat", "ys,yz,a,as,az,b,bs,bz", "axis=0", SN_I8, both);
}

TEST(where_has_a_quantiser_for_each_side) {
  onnx_graph *g = onnx_begin(13);
  const array condition = ARRAY(SN_BOOL, SN_SHAPE(3, 1), 1, 0, 1);
  onnx_input(g, "c", condition);
  const array a = add_codes(g, "a", SN_U8, SN_SHAPE(3, 9)), b = add_codes(g, "b", SN_U8, SN_SHAPE(9));
  expect_node(g, "QLinearWhere", "c,a,as,az,b,bs,bz,ys,yz", "", SN_U8, reference_choose(condition, a, b));
}

TEST(softmax_flattens_as_its_opset_says) {
  for (int flattens = 0; flattens < 2; flattens++) {
    onnx_graph *g = onnx_begin(13);
    const array x = add_codes(g, "x", SN_U8, SN_SHAPE(1, 2, 3)), want = array_zeros(SN_F64, x.shape);
    for (int i = 0; i < 6; i++) {
      double sum = 0;
      for (int k = 0; k < 6; k++) sum += flattens || k % 3 == i % 3 ? exp(x.data[k]) : 0;
      want.data[i] = exp(x.data[i]) / sum;
    }
    expect_node(g, "QLinearSoftmax", "x,xs,xz,ys,yz", flattens ? "axis=1 opset=11" : "axis=1 opset=13", SN_U8,
                want);
  }
}

TEST(gemm_scales_its_bias_as_it_does_its_sums) {
  for (int transposed = 0; transposed < 2; transposed++) {
    onnx_graph *g = onnx_begin(13);
    const array b = random_codes(SN_I8, SN_SHAPE(4, 3)),
                scales = array_random(SN_F32, SN_SHAPE(3), 0.004, 0.008);
    const array a = random_codes(SN_U8, SN_SHAPE(2, 4)), c = ARRAY(SN_I32, SN_SHAPE(3), 900, -7000, 5);
    const array zeros = ARRAY(SN_I8, SN_SHAPE(3), 0, -9, 4), want = array_zeros(SN_F64, SN_SHAPE(2, 3));
    for (int i = 0; i < 6; i++) {
      double sum = c.data[i % 3];
      for (int k = 0; k < 4; k++)
        sum += (a.data[i / 3 * 4 + k] - 100) * (b.data[k * 3 + i % 3] - zeros.data[i % 3]);
      want.data[i] = 0.5 * sum * 0x1p-6 * scales.data[i % 3];
    }
    onnx_input(g, "a", transposed ? array_transpose(a, SN_AXES(1, 0)) : a);
    onnx_constant(g, "as", ARRAY(SN_F32, SN_SCALAR, 0x1p-6));
    onnx_constant(g, "az", ARRAY(SN_U8, SN_SCALAR, 100));
    onnx_constant(g, "b", transposed ? array_transpose(b, SN_AXES(1, 0)) : b);
    onnx_constant(g, "bs", scales);
    onnx_constant(g, "bz", zeros);
    onnx_constant(g, "c", c);
    expect_node(g, "QGemm", "a,as,az,b,bs,bz,c,ys,yz",
                transposed ? "alpha=0.5 transA=1 transB=1" : "alpha=0.5", SN_U8, want);
  }
}

TEST(missing_inputs_are_named) {
  onnx_graph *g = onnx_begin(13);
  add_codes(g, "a", SN_U8, SN_SHAPE(3));
  onnx_node(g, "com.microsoft.QLinearAdd", "a,as,az,a,as,az", "y", "");
  expect_error(onnx_run(g, "y")[0], SN_ERROR_FORMAT, "input 6 is missing");
  g = onnx_begin(13);
  add_codes(g, "a", SN_U8, SN_SHAPE(3));
  onnx_node(g, "com.microsoft.QLinearConcat", "as,az,a,as,az,a", "y", "axis=0");
  expect_error(onnx_run(g, "y")[0], SN_ERROR_FORMAT, "each part needs");
}
