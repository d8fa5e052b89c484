#include "tests/support/onnx.h"
#include "tests/reference/norm.h"
#include "tests/reference/reduce.h"

static onnx_graph *graph_on(int opset, array x) {
  onnx_graph *g = onnx_begin(opset);
  onnx_input(g, "x", x);
  return g;
}

static array weights(onnx_graph *g, const char *name, sn_dtype dtype, sn_shape shape) {
  array values = array_random(dtype, shape, 0.5, 2);
  onnx_constant(g, name, values);
  return values;
}

static array reshaped(array x, sn_shape shape) {
  x.shape = shape;
  return x;
}

TEST(onnx_softmaxes_flatten_before_opset_13) {
  array x = array_random(SN_F32, SN_SHAPE(2, 3, 4), -3, 3);
  for (int opset = 7; opset <= 13; opset += 2) {
    onnx_graph *g = graph_on(opset, x);
    onnx_node(g, "Softmax", "x", "a", "");
    onnx_node(g, "LogSoftmax", "x", "b", "axis=1");
    onnx_node(g, "Hardmax", "x", "c", "axis=1");
    sn_tensor **y = onnx_run(g, "a,b,c");
    sn_axes middle = opset < 13 ? SN_AXES(1, 2) : SN_AXES(1);
    expect_close(y[0], reference_softmax(x, opset < 13 ? middle : SN_AXES(2), false), 2e-6, 0);
    expect_close(y[1], reference_softmax(x, middle, true), 1e-6, 1e-6);
    expect_equal(y[2], reference_hardmax(x, middle));
  }
}

typedef struct batch_norm {
  onnx_graph *graph;
  array x, scale, bias, mean, variance;
} batch_norm;

static batch_norm batch_norm_on(int opset, sn_dtype dtype, sn_shape shape, sn_shape per_channel) {
  batch_norm b = {.x = array_random(dtype, shape, -2, 2)};
  b.graph = graph_on(opset, b.x);
  if (opset >= 15) dtype = SN_F32;
  b.scale = weights(b.graph, "s", dtype, per_channel);
  b.bias = weights(b.graph, "b", dtype, per_channel);
  b.mean = weights(b.graph, "m", dtype, per_channel);
  b.variance = weights(b.graph, "v", dtype, per_channel);
  return b;
}

TEST(onnx_batch_norm_infers_in_every_version) {
  const struct {
    int opset;
    sn_dtype dtype;
    sn_shape shape, per_channel, seen_as;
    const char *attributes;
  } cases[] = {{7, SN_F32, SN_SHAPE(2, 3, 4), SN_SHAPE(3, 4), SN_SHAPE(2, 12), "spatial=0"},
               {7, SN_F64, SN_SHAPE(2, 3, 4), SN_SHAPE(3), SN_SHAPE(2, 3, 4), "spatial=1 momentum=0.5"},
               {9, SN_F32, SN_SHAPE(5), SN_SHAPE(1), SN_SHAPE(5, 1), ""},
               {14, SN_F32, SN_SHAPE(2, 3), SN_SHAPE(3), SN_SHAPE(2, 3), "training_mode=0"},
               {15, SN_F16, SN_SHAPE(1, 3, 2, 2), SN_SHAPE(3), SN_SHAPE(1, 3, 4), ""}};
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    batch_norm b = batch_norm_on(cases[i].opset, cases[i].dtype, cases[i].shape, cases[i].per_channel);
    onnx_node(b.graph, "BatchNormalization", "x,s,b,m,v", "y", cases[i].attributes);
    array want =
        reference_batch_norm(reshaped(b.x, cases[i].seen_as), b.scale, b.bias, b.mean, b.variance, 1e-5);
    expect_close(onnx_run(b.graph, "y")[0], reshaped(want, b.x.shape), 2e-6, 2e-6);
  }
}

TEST(onnx_batch_norm_trains_before_opset_14_if_it_has_more_outputs) {
  batch_norm b = batch_norm_on(9, SN_F32, SN_SHAPE(2, 3, 4), SN_SHAPE(3));
  onnx_node(b.graph, "BatchNormalization", "x,s,b,m,v", "y,rm,rv,sm,sv", "momentum=0.75");
  sn_tensor **y = onnx_run(b.graph, "y,rm,rv,sm,sv");
  array mean = reference_reduce(SN_REDUCE_MEAN, b.x, SN_AXES(0, 2), false);
  array variance = reference_statistic(SN_STATISTIC_VARIANCE, b.x, SN_AXES(0, 2), false, false);
  expect_close(y[0], reference_channel_norm(b.x, b.scale, b.bias, 3, 2, 1e-5), 2e-6, 2e-6);
  expect_close(y[3], mean, 1e-6, 1e-6);
  expect_close(y[4], variance, 1e-6, 1e-6);
  for (int c = 0; c < 3; c++) {
    mean.data[c] = 0.75 * b.mean.data[c] + 0.25 * mean.data[c];
    variance.data[c] = 0.75 * b.variance.data[c] + 0.25 * variance.data[c];
  }
  expect_close(y[1], mean, 1e-6, 1e-6);
  expect_close(y[2], variance, 1e-6, 1e-6);
}

TEST(onnx_batch_norm_refuses_statistics_of_another_length) {
  batch_norm b = batch_norm_on(15, SN_F32, SN_SHAPE(2, 3, 4), SN_SHAPE(1));
  onnx_node(b.graph, "BatchNormalization", "x,s,b,m,v", "y", "");
  expect_error(onnx_run(b.graph, "y")[0], SN_ERROR_SHAPE, "scale should have 3 values and has 1");
}

TEST(onnx_group_norm_has_weights_for_each_group_before_opset_21) {
  array x = array_random(SN_F32, SN_SHAPE(2, 4, 3), -2, 2);
  onnx_graph *g = graph_on(18, x);
  array scale = weights(g, "s", SN_F32, SN_SHAPE(2)), bias = weights(g, "b", SN_F32, SN_SHAPE(2));
  onnx_node(g, "GroupNormalization", "x,s,b", "y", "num_groups=2 epsilon=0.0");
  array want = reference_channel_norm(reshaped(x, SN_SHAPE(2, 2, 6)), scale, bias, 2, 1, 0);
  expect_close(onnx_run(g, "y")[0], reshaped(want, x.shape), 2e-6, 2e-6);
}

TEST(onnx_layer_norm_gives_its_statistics_in_the_stash_type) {
  onnx_graph *g = graph_on(17, ARRAY(SN_F16, SN_SHAPE(1, 2), 1, 5));
  onnx_constant(g, "s", ARRAY(SN_F16, SN_SHAPE(2), 1, 2));
  onnx_node(g, "LayerNormalization", "x,s", "y,,r", "epsilon=0.0");
  onnx_node(g, "LayerNormalization", "x,s", "z,m", "stash_type=16");
  sn_tensor **y = onnx_run(g, "y,r,m");
  expect_equal(y[0], ARRAY(SN_F16, SN_SHAPE(1, 2), -1, 2));
  expect_equal(y[1], ARRAY(SN_F32, SN_SHAPE(1, 1), 0.5));
  expect_equal(y[2], ARRAY(SN_BF16, SN_SHAPE(1, 1), 3));
}

TEST(onnx_normalisations_of_old_opsets_match) {
  array x = array_random(SN_F32, SN_SHAPE(2, 5, 3, 2), -2, 2);
  onnx_graph *g = graph_on(9, x);
  array scale = weights(g, "s", SN_F32, SN_SHAPE(5)), bias = weights(g, "b", SN_F32, SN_SHAPE(5));
  onnx_node(g, "InstanceNormalization", "x,s,b", "i", "");
  onnx_node(g, "LRN", "x", "r", "size=4 alpha=0.5");
  onnx_node(g, "LpNormalization", "x", "p", "p=1 axis=1");
  onnx_node(g, "MeanVarianceNormalization", "x", "m", "axes=[1,3]");
  sn_tensor **y = onnx_run(g, "i,r,p,m");
  expect_close(y[0], reference_channel_norm(x, scale, bias, 5, 1, 1e-5), 2e-6, 2e-6);
  expect_close(y[1], reference_local_response(x, 4, 0.5, 0.75, 1), 2e-6, 0);
  expect_close(y[2], reference_lp_normalize(x, 1, 1, 0), 2e-6, 0);
  expect_close(y[3], reference_mean_variance(x, SN_AXES(1, 3), 1e-9), 2e-6, 2e-6);
}

TEST(softmax_of_doubles_keeps_their_precision_in_both_versions) {
  const double third = 1.0 / 3, log_two = 0.6931471805599453;
  array x = ARRAY(SN_F64, SN_SHAPE(1, 2, 2), 900, 900 + log_two, 900 + log_two, 900);
  onnx_graph *g = graph_on(13, x);
  onnx_node(g, "Softmax", "x", "y", "axis=1");
  expect_close(onnx_run(g, "y")[0], ARRAY(SN_F64, x.shape, third, 2 * third, 2 * third, third), 1e-12, 0);
  g = graph_on(11, array_zeros(SN_F64, x.shape));
  onnx_node(g, "LogSoftmax", "x", "y", "");
  const double quarter = -2 * log_two;
  expect_close(onnx_run(g, "y")[0], ARRAY(SN_F64, x.shape, quarter, quarter, quarter, quarter), 1e-12, 0);
}

TEST(mean_variance_normalisation_takes_doubles_and_an_epsilon) {
  array x = array_random(SN_F64, SN_SHAPE(3, 7), -2, 2);
  onnx_graph *g = graph_on(29, x);
  onnx_node(g, "MeanVarianceNormalization", "x", "y", "axes=[1] epsilon=0.25");
  expect_close(onnx_run(g, "y")[0], reference_mean_variance(x, SN_AXES(1), 0.25), 1e-12, 1e-12);
}
