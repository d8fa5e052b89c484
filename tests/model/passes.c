/* Each pass fires where it should, and not where it would be wrong. Every case also checks the results. */
#include "tests/model/jobs.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define expect_jobs(graph, outputs, names) ck_assert_str_eq(rewritten_jobs(graph, outputs), names)
#define expect_job(graph, outputs, name) ck_assert_ptr_nonnull(strstr(rewritten_jobs(graph, outputs), name))
#define expect_no_job(graph, outputs, name) ck_assert_ptr_null(strstr(rewritten_jobs(graph, outputs), name))

static array noise(sn_shape shape) {
  return array_random(SN_F32, shape, -2, 2);
}

static onnx_graph *with_input(sn_shape shape) {
  onnx_graph *g = onnx_begin(17);
  onnx_input(g, "x", noise(shape));
  return g;
}

/* "c" is a convolution of an image whose width equals its channels, so that a wrong axis still broadcasts. */
static onnx_graph *with_conv(void) {
  onnx_graph *g = with_input(SN_SHAPE(1, 3, 8, 8));
  add_conv(g, "x", "c", 3, 8, 3);
  return g;
}

static void add_ints(onnx_graph *g, const char *name, sn_shape values) {
  array list = array_zeros(SN_I64, SN_SHAPE(values.rank));
  for (int i = 0; i < values.rank; i++) list.data[i] = (double)values.dims[i];
  onnx_constant(g, name, list);
}

TEST(shape_arithmetic_and_reshapes_leave_no_job) {
  onnx_graph *g = with_input(SN_SHAPE(2, 3, 4));
  onnx_node(g, "Shape", "x", "s", "");
  onnx_node(g, "Flatten", "x", "f", "");
  onnx_node(g, "Reshape", "f,s", "r", "");
  onnx_node(g, "Relu", "r", "y", "");
  expect_jobs(g, "y", "relu");
}

TEST(transposes_cancel_only_if_they_are_inverses) {
  for (int inverse = 0; inverse < 2; inverse++) {
    onnx_graph *g = with_input(SN_SHAPE(3, 3, 3));
    onnx_node(g, "Transpose", "x", "t", "perm=[1,2,0]");
    onnx_node(g, "Relu", "t", "r", "");
    onnx_node(g, "Transpose", "r", "y", inverse ? "perm=[2,0,1]" : "perm=[1,2,0]");
    expect_jobs(g, "y", inverse ? "relu" : "relu transpose");
  }
}

TEST(slices_merge) {
  onnx_graph *g = with_input(SN_SHAPE(9, 9));
  add_ints(g, "a", SN_SHAPE(1, 8));
  add_ints(g, "b", SN_SHAPE(9, 0));
  add_ints(g, "steps", SN_SHAPE(2, -2));
  onnx_node(g, "Slice", "x,a,b,,steps", "s", "");
  onnx_node(g, "Slice", "s,a,b,,steps", "y", "");
  expect_jobs(g, "y", "slice");
}

TEST(an_expand_stays_where_it_widens_the_result) {
  for (int widens = 0; widens < 2; widens++) {
    onnx_graph *g = with_input(SN_SHAPE(1, 4));
    onnx_input(g, "z", noise(SN_SHAPE(widens ? 1 : 3, 4)));
    add_ints(g, "shape", SN_SHAPE(3, 4));
    onnx_node(g, "Expand", "x,shape", "e", "");
    onnx_node(g, "Add", "e,z", "y", "");
    expect_jobs(g, "y", widens ? "expand add" : "add");
  }
}

TEST(a_half_model_converts_at_its_edges_but_a_cast_still_rounds) {
  onnx_graph *g = onnx_begin(17);
  onnx_input(g, "x", array_random(SN_F16, SN_SHAPE(4, 4), -1, 1));
  onnx_node(g, "MatMul", "x,x", "m", "");
  onnx_node(g, "Softmax", "m", "y", "");
  expect_jobs(g, "y", "widen matmul softmax narrow");

  g = onnx_begin(17);
  onnx_input(g, "x", ARRAY(SN_F32, SN_SHAPE(1), 2049));
  onnx_node(g, "Cast", "x", "h", "to=10");
  onnx_node(g, "Abs", "h", "a", "");
  onnx_node(g, "Cast", "a", "y", "to=1");
  expect_equal(onnx_run(g, "y")[0], ARRAY(SN_F32, SN_SHAPE(1), 2048));
}

TEST(halves_stay_wide_through_movement_by_open_sizes) {
  onnx_graph *g = onnx_begin(17);
  onnx_input(g, "x", array_random(SN_F16, SN_SHAPE(2, 4, 4), -1, 1));
  onnx_node(g, "MatMul", "x,x", "m", "");
  onnx_node(g, "Shape", "m", "shape", "");
  onnx_node(g, "Flatten", "m", "flat", "");
  onnx_node(g, "Softmax", "flat", "s", "");
  onnx_node(g, "Reshape", "s,shape", "r", "");
  onnx_node(g, "MatMul", "r,x", "y", "");
  expect_jobs(g, "y", "widen matmul softmax matmul narrow");
}

TEST(swish_needs_the_same_value_on_both_sides) {
  for (int same = 0; same < 2; same++) {
    onnx_graph *g = with_input(SN_SHAPE(40));
    onnx_input(g, "z", noise(SN_SHAPE(40)));
    onnx_node(g, "Sigmoid", same ? "x" : "z", "s", "");
    onnx_node(g, "Mul", "s,x", "y", "");
    ck_assert_int_eq(strcmp(rewritten_jobs(g, "y"), "swish") == 0, same);
  }
}

TEST(hard_swish_and_gelu_need_their_exact_constants) {
  for (int exact = 0; exact < 2; exact++) {
    onnx_graph *g = with_input(SN_SHAPE(40));
    add_scalar(g, "zero", 0);
    add_scalar(g, "one", 1);
    add_scalar(g, "three", exact ? 3 : 3.01);
    add_scalar(g, "six", 6);
    add_scalar(g, "half", 0.5);
    add_scalar(g, "root", exact ? sqrt(2) : 1.41);
    add_scalar(g, "cubic", exact ? 0.044715 : 0.045);
    add_scalar(g, "slope", sqrt(2 / M_PI));
    add_scalar(g, "power", 3);
    static const char *const nodes[][3] = {
        {"Add", "x,three", "a"},  {"Clip", "a,zero,six", "b"}, {"Mul", "x,b", "c"},
        {"Div", "c,six", "hard"}, {"Div", "x,root", "d"},      {"Erf", "d", "e"},
        {"Add", "e,one", "f"},    {"Mul", "x,f", "h"},         {"Mul", "h,half", "gelu"},
        {"Pow", "x,power", "i"},  {"Mul", "cubic,i", "j"},     {"Add", "x,j", "k"},
        {"Mul", "k,slope", "l"},  {"Tanh", "l", "m"},          {"Add", "one,m", "n"},
        {"Mul", "half,x", "o"},   {"Mul", "o,n", "tanh"}};
    for (size_t i = 0; i < COUNT_OF(nodes); i++) onnx_node(g, nodes[i][0], nodes[i][1], nodes[i][2], "");
    const char *jobs = rewritten_jobs(g, "hard,gelu,tanh");
    if (exact)
      ck_assert_str_eq(jobs, "hard_swish gelu gelu_tanh");
    else
      ck_assert(!strstr(jobs, "swish") && !strstr(jobs, "gelu"));
  }
}

TEST(layer_norm_needs_trailing_axes) {
  for (int trailing = 0; trailing < 2; trailing++) {
    onnx_graph *g = with_input(SN_SHAPE(2, 6, 6));
    add_scalar(g, "epsilon", 1e-5);
    onnx_constant(g, "gain", noise(SN_SHAPE(6)));
    onnx_node(g, "ReduceMean", "x", "mean", trailing ? "axes=[-1]" : "axes=[1]");
    onnx_node(g, "Sub", "x,mean", "d", "");
    onnx_node(g, "Mul", "d,d", "square", "");
    onnx_node(g, "ReduceMean", "square", "variance", trailing ? "axes=[2]" : "axes=[1]");
    onnx_node(g, "Add", "variance,epsilon", "v", "");
    onnx_node(g, "Sqrt", "v", "deviation", "");
    onnx_node(g, "Div", "d,deviation", "n", "");
    onnx_node(g, "Mul", "n,gain", "scaled", "");
    onnx_node(g, "Add", "scaled,gain", "y", "");
    ck_assert_int_eq(strcmp(rewritten_jobs(g, "y"), "layer_norm") == 0, trailing);
  }
}

TEST(rms_norm_is_found_where_one_is_divided_by_the_root) {
  for (int dividend = 1; dividend <= 2; dividend++) {
    onnx_graph *g = with_input(SN_SHAPE(2, 6, 6));
    add_scalar(g, "epsilon", 1e-5);
    add_scalar(g, "dividend", dividend);
    onnx_constant(g, "gain", noise(SN_SHAPE(6)));
    onnx_node(g, "Mul", "x,x", "square", "");
    onnx_node(g, "ReduceMean", "square", "mean", "axes=[-1]");
    onnx_node(g, "Add", "mean,epsilon", "v", "");
    onnx_node(g, "Sqrt", "v", "root", "");
    onnx_node(g, "Div", "dividend,root", "factor", "");
    onnx_node(g, "Mul", "x,factor", "n", "");
    onnx_node(g, "Mul", "gain,n", "y", "");
    ck_assert_int_eq(strcmp(rewritten_jobs(g, "y"), "rms_norm") == 0, dividend == 1);
  }
}

TEST(a_spelt_norm_between_convolutions_stays_channels_last) {
  onnx_graph *g = with_conv();
  add_scalar(g, "epsilon", 1e-5);
  onnx_node(g, "Tanh", "c", "t", "");
  onnx_node(g, "ReduceMean", "t", "mean", "axes=[2,3]");
  onnx_node(g, "Sub", "t,mean", "d", "");
  onnx_node(g, "Mul", "d,d", "square", "");
  onnx_node(g, "ReduceMean", "square", "variance", "axes=[2,3]");
  onnx_node(g, "Add", "variance,epsilon", "v", "");
  onnx_node(g, "Sqrt", "v", "deviation", "");
  onnx_node(g, "Div", "d,deviation", "n", "");
  add_conv(g, "n", "y", 8, 8, 3);
  expect_jobs(g, "y", "conv instance_norm conv transpose");
}

TEST(group_norm_needs_rows_of_whole_channels) {
  static const int64_t rows[] = {1, 4, 16};
  for (size_t i = 0; i < COUNT_OF(rows); i++) {
    onnx_graph *g = with_conv();
    add_ints(g, "rows", SN_SHAPE(1, rows[i], -1));
    add_ints(g, "image", SN_SHAPE(1, 8, 8, 8));
    onnx_constant(g, "k", noise(SN_SHAPE(rows[i])));
    onnx_constant(g, "gain", noise(SN_SHAPE(8, 1, 1)));
    onnx_node(g, "Reshape", "c,rows", "grouped", "");
    onnx_node(g, "InstanceNormalization", "grouped,k,k", "normal", "");
    onnx_node(g, "Reshape", "normal,image", "n", "");
    onnx_node(g, "Mul", "n,gain", "scaled", "");
    onnx_node(g, "Add", "scaled,gain", "shifted", "");
    add_conv(g, "shifted", "y", 8, 8, 3);
    ck_assert_int_eq(strcmp(rewritten_jobs(g, "y"), "conv group_norm conv transpose") == 0, rows[i] <= 8);
  }
}

static onnx_graph *with_attention(const char *softmax) {
  onnx_graph *g = with_input(SN_SHAPE(2, 5, 3, 8));
  onnx_input(g, "mask", noise(SN_SHAPE(2, 1, 1, 5)));
  add_scalar(g, "root", 3);
  onnx_node(g, "Transpose", "x", "q", "perm=[0,2,1,3]");
  onnx_node(g, "Transpose", "x", "k", "perm=[0,2,3,1]");
  onnx_node(g, "MatMul", "q,k", "scores", "");
  onnx_node(g, "Div", "scores,root", "scaled", "");
  onnx_node(g, "Add", "mask,scaled", "masked", "");
  onnx_node(g, "Softmax", "masked", "p", softmax);
  onnx_node(g, "MatMul", "p,q", "heads", "");
  onnx_node(g, "Transpose", "heads", "y", "perm=[0,2,1,3]");
  return g;
}

TEST(attention_needs_a_softmax_over_keys_that_no_one_else_reads) {
  expect_jobs(with_attention("axis=-1"), "y", "attention");
  expect_no_job(with_attention("axis=2"), "y", "attention");
  expect_no_job(with_attention("axis=-1"), "y,p", "attention");
}

TEST(a_residual_block_is_its_convolutions_and_one_transpose) {
  onnx_graph *g = with_conv();
  onnx_constant(g, "mean", noise(SN_SHAPE(8)));
  onnx_constant(g, "variance", array_random(SN_F32, SN_SHAPE(8), 1, 2));
  onnx_node(g, "BatchNormalization", "c,mean,mean,mean,variance", "n", "");
  onnx_node(g, "Relu", "n", "r", "");
  add_conv(g, "r", "d", 8, 8, 3);
  onnx_node(g, "Add", "r,d", "sum", "");
  onnx_node(g, "Tanh", "sum", "t", "");
  onnx_node(g, "MaxPool", "t", "y", "kernel_shape=[2,2]");
  expect_jobs(g, "y", "conv conv max_pool transpose");
}

TEST(a_channel_shuffle_stays_channels_last) {
  onnx_graph *g = with_conv();
  add_ints(g, "split", SN_SHAPE(1, 2, 4, 8, 8));
  add_ints(g, "whole", SN_SHAPE(1, 8, 8, 8));
  onnx_node(g, "Reshape", "c,split", "groups", "");
  onnx_node(g, "Transpose", "groups", "mixed", "perm=[0,2,1,3,4]");
  onnx_node(g, "Reshape", "mixed,whole", "shuffled", "");
  add_conv(g, "shuffled", "y", 8, 8, 3);
  expect_jobs(g, "y", "conv transpose conv transpose");
}

TEST(an_expanded_constant_fuses_unless_one_element_differs) {
  for (int differs = 0; differs < 2; differs++) {
    onnx_graph *g = with_conv();
    array slopes = array_zeros(SN_F32, SN_SHAPE(1, 8, 8, 8));
    for (int64_t i = 0; i < slopes.count; i++) slopes.data[i] = (double)(i >> 6) + (differs && i == 511);
    onnx_constant(g, "slopes", slopes);
    onnx_node(g, "PRelu", "c,slopes", "y", "");
    expect_jobs(g, "y", differs ? "conv prelu transpose" : "conv transpose");
  }
}

TEST(a_constant_along_another_axis_is_not_taken_for_channels) {
  static const char *const ops[] = {"Mul", "Add", "PRelu"}, *const jobs[] = {"mul", "add", "prelu"};
  for (size_t i = 0; i < COUNT_OF(ops); i++) {
    for (int channels = 0; channels < 2; channels++) {
      onnx_graph *g = with_conv();
      onnx_constant(g, "k", noise(channels ? SN_SHAPE(8, 1, 1) : SN_SHAPE(8)));
      onnx_node(g, ops[i], "c,k", "y", "");
      ck_assert_int_eq(strstr(rewritten_jobs(g, "y"), jobs[i]) == NULL, channels);
    }
  }
}

TEST(only_scales_and_offsets_fuse_past_an_activation_and_nothing_into_a_shared_result) {
  onnx_graph *g = with_conv();
  add_scalar(g, "minus", -2);
  onnx_node(g, "Relu", "c", "r", "");
  onnx_node(g, "Mul", "r,minus", "y", "");
  onnx_constant(g, "k", noise(SN_SHAPE(8, 1, 1)));
  onnx_node(g, "Add", "k,y", "shifted", "");
  onnx_node(g, "Mul", "shifted,k", "scaled", "");
  onnx_node(g, "Relu", "scaled", "again", "");
  expect_jobs(g, "y", "conv transpose");
  expect_jobs(g, "again", "conv relu transpose");
  expect_job(g, "y,r", "mul");
  expect_job(g, "r,c", "relu");
}

TEST(a_scale_does_not_fold_past_a_residual) {
  onnx_graph *g = with_conv();
  add_scalar(g, "two", 2);
  add_conv(g, "c", "d", 8, 8, 1);
  onnx_node(g, "Add", "d,c", "sum", "");
  onnx_node(g, "Mul", "sum,two", "y", "");
  expect_jobs(g, "y", "conv conv mul transpose");
}

TEST(channels_of_zeros_are_left_out_of_a_residual) {
  for (int zeros = 0; zeros < 2; zeros++) {
    onnx_graph *g = with_conv();
    onnx_constant(g, "more", zeros ? array_zeros(SN_F32, SN_SHAPE(1, 4, 8, 8)) : noise(SN_SHAPE(1, 4, 8, 8)));
    add_conv(g, "c", "d", 8, 12, 1);
    onnx_node(g, "Concat", "c,more", "wide", "axis=1");
    onnx_node(g, "Add", "d,wide", "y", "");
    expect_jobs(g, "y", zeros ? "conv conv transpose" : "conv concat conv transpose");
  }
}

TEST(a_pad_folds_into_a_convolution_only_where_that_is_the_same) {
  static const struct {
    const char *mode, *conv;
    double value;
    int64_t left;
    bool folds;
  } cases[] = {{"", "", 0, 1, true},
               {"", "pads=[1,1,1,1]", 0, 1, true},
               {"mode='reflect'", "", 0, 2, true},
               {"mode='edge'", "", 0, 2, true},
               {"", "", 1, 1, false},
               {"", "", 0, -1, false},
               {"mode='reflect'", "pads=[1,1,1,1]", 0, 1, false},
               {"", "auto_pad='SAME_UPPER'", 0, 1, false}};
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    onnx_graph *g = with_input(SN_SHAPE(1, 3, 7, 7));
    add_ints(g, "pads", SN_SHAPE(0, 0, 1, cases[i].left, 0, 0, 0, 2));
    add_scalar(g, "value", cases[i].value);
    onnx_constant(g, "w", noise(SN_SHAPE(5, 3, 3, 3)));
    onnx_node(g, "Pad", "x,pads,value", "p", cases[i].mode);
    onnx_node(g, "Conv", "p,w", "y", cases[i].conv);
    expect_jobs(g, "y", cases[i].folds ? "conv transpose" : "pad conv transpose");
  }
}

TEST(producers_write_straight_into_a_concat_but_only_to_one_place) {
  onnx_graph *g = with_conv();
  add_conv(g, "x", "d", 3, 5, 1);
  onnx_node(g, "Concat", "c,d", "y", "axis=1");
  onnx_node(g, "Concat", "c,c", "twice", "axis=1");
  onnx_node(g, "Concat", "c,x", "mixed", "axis=1");
  expect_jobs(g, "y", "conv conv transpose");
  expect_job(g, "twice", "concat");
  expect_job(g, "y,mixed,d", "concat");
}

TEST(a_skip_connection_lies_in_its_concat_if_its_other_readers_take_a_pitch) {
  for (int takes = 0; takes < 2; takes++) {
    onnx_graph *g = with_conv();
    onnx_node(g, takes ? "MaxPool" : "Softmax", "c", "p",
              takes ? "kernel_shape=[3,3] pads=[1,1,1,1]" : "axis=1");
    add_conv(g, "p", "d", 8, 8, 3);
    onnx_node(g, "Concat", "c,d", "both", "axis=1");
    add_conv(g, "both", "y", 16, 8, 1);
    expect_jobs(g, "y",
                takes ? "conv max_pool conv conv transpose" : "conv softmax conv concat conv transpose");
  }
}

/* A dense block's layer: batch norm, relu and a 1x1 convolution of `x`, whose channels end at `channels`. */
static void add_dense_layer(onnx_graph *g, const char *x, const char *y, int64_t channels) {
  char k[16], normal[16], positive[16], inputs[96];
  snprintf(k, sizeof k, "%s.k", y);
  snprintf(normal, sizeof normal, "%s.n", y);
  snprintf(positive, sizeof positive, "%s.p", y);
  snprintf(inputs, sizeof inputs, "%s,%s,%s,%s,%s", x, k, k, k, k);
  onnx_constant(g, k, array_random(SN_F32, SN_SHAPE(channels), 0.2, 1));
  onnx_node(g, "BatchNormalization", inputs, normal, "");
  onnx_node(g, "Relu", normal, positive, "");
  add_conv(g, positive, y, channels, 8, 1);
}

TEST(a_dense_block_is_its_convolutions_however_its_concats_are_spelt) {
  for (int nested = 0; nested < 2; nested++) {
    onnx_graph *g = with_conv();
    add_dense_layer(g, "c", "d", 8);
    onnx_node(g, "Concat", "c,d", "two", "axis=1");
    add_dense_layer(g, "two", "e", 16);
    onnx_node(g, "Concat", nested ? "two,e" : "c,d,e", "three", "axis=1");
    add_dense_layer(g, "three", "y", 24);
    expect_jobs(g, "y", "conv conv conv conv transpose");
  }
}

TEST(a_concat_in_another_order_is_no_range_of_a_later_one) {
  onnx_graph *g = with_conv();
  add_dense_layer(g, "c", "d", 8);
  onnx_node(g, "Concat", "d,c", "two", "axis=1");
  add_dense_layer(g, "two", "e", 16);
  onnx_node(g, "Concat", "c,d,e", "three", "axis=1");
  add_dense_layer(g, "three", "y", 24);
  expect_jobs(g, "y", "conv conv concat conv conv transpose");
}

TEST(a_prologue_needs_a_clamp_and_a_1x1_kernel) {
  for (int kind = 0; kind < 3; kind++) {
    onnx_graph *g = with_input(SN_SHAPE(2, 3, 8, 8));
    add_conv(g, "x", "c", 3, 8, 3);
    onnx_node(g, "MaxPool", "c", "p", "kernel_shape=[1,1]");
    onnx_constant(g, "k", noise(SN_SHAPE(8, 1, 1)));
    onnx_node(g, "Mul", "p,k", "m", "");
    onnx_node(g, kind == 1 ? "Tanh" : "Relu", "m", "a", "");
    add_conv(g, "a", "y", 8, 8, kind == 2 ? 3 : 1);
    expect_jobs(g, "y", kind ? "conv max_pool fused conv transpose" : "conv max_pool conv transpose");
  }
}

TEST(each_convolution_along_a_line_takes_the_leaky_relu_before_it) {
  for (int steep = 0; steep < 2; steep++) {
    onnx_graph *g = with_input(SN_SHAPE(1, 3, 20));
    onnx_constant(g, "w", noise(SN_SHAPE(3, 3, 3)));
    onnx_node(g, "LeakyRelu", "x", "a", steep ? "alpha=2.0" : "alpha=0.1");
    onnx_node(g, "Conv", "a,w", "c", "pads=[1,1]");
    onnx_node(g, "Conv", "a,w", "d", "pads=[2,2] dilations=[2]");
    onnx_node(g, "Add", "c,d", "y", "");
    expect_jobs(g, "y", steep ? "leaky_relu conv conv transpose" : "conv conv transpose");
  }
}

TEST(a_split_of_channels_is_views_unless_a_part_leaves_the_graph) {
  onnx_graph *g = with_input(SN_SHAPE(2, 5, 24));
  onnx_node(g, "Split", "x", "a,b,c", "axis=2");
  onnx_node(g, "Sub", "a,c", "d", "");
  onnx_node(g, "Mul", "d,b", "y", "");
  expect_jobs(g, "y", "fused");
  expect_jobs(g, "y,b", "split fused");
}

TEST(an_unknown_pass_is_refused_by_name) {
  onnx_graph *g = with_conv();
  expect_error(onnx_run_with(g, "c", SN_OPTIONS(sn_model_options, .skip_passes = "layout,fold"), NULL)[0],
               SN_ERROR_ARGUMENT, "\"fold\"");
}
