#include "tests/support/onnx.h"
#include "tests/reference/pool.h"

#include <stdio.h>

static sn_tensor **run_node(int opset, const char *op, array x, const char *outputs, const char *attributes) {
  onnx_graph *graph = onnx_begin(opset);
  onnx_input(graph, "x", x);
  onnx_node(graph, op, "x", outputs, attributes);
  return onnx_run(graph, outputs);
}

/* Each version gets every attribute that it has. */
TEST(every_version_of_the_windowed_pools_is_imported) {
  array x = array_random(SN_F32, SN_SHAPE(2, 3, 8, 9), -1, 1);
  for (int opset = 7; opset <= 27; opset++) {
    static const struct {
      const char *op, *attribute;
      int ceil_since, dilations_since;
    } ops[] = {
        {"MaxPool", "", 10, 10}, {"AveragePool", " count_include_pad=1", 10, 19}, {"LpPool", " p=3", 18, 18}};
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
      bool dilated = opset >= ops[i].dilations_since;
      sn_window window = {{3, 2}, {2, 3}, {1, 1 + dilated}, {1, 0}, {1, 1}};
      sn_pool_options options = {.ceil_mode = opset >= ops[i].ceil_since, .count_padding = true};
      char attributes[200];
      snprintf(attributes, sizeof attributes, "kernel_shape=[3,2] strides=[2,3] pads=[1,0,1,1]%s%s%s",
               ops[i].attribute, options.ceil_mode ? " ceil_mode=1" : "", dilated ? " dilations=[1,2]" : "");
      array want = i == 0   ? reference_max_pool(x, window, options, NULL)
                   : i == 1 ? reference_average_pool(x, window, options)
                            : reference_lp_pool(x, window, 3, options);
      expect_close(run_node(opset, ops[i].op, x, "y", attributes)[0], want, 1e-5, 1e-6);
    }
  }
}

TEST(max_pool_indices_count_through_batches_and_channels) {
  array x = ARRAY(SN_F32, SN_SHAPE(2, 1, 2, 2), 0, 9, 0, 0, 0, 0, 8, 0);
  sn_tensor **rows = run_node(8, "MaxPool", x, "y,i", "kernel_shape=[2,2]");
  expect_equal(rows[0], ARRAY(SN_F32, SN_SHAPE(2, 1, 1, 1), 9, 8));
  expect_equal(rows[1], ARRAY(SN_I64, SN_SHAPE(2, 1, 1, 1), 1, 6));
  expect_equal(run_node(8, "MaxPool", x, "y,i", "kernel_shape=[2,2] storage_order=1")[1],
               ARRAY(SN_I64, SN_SHAPE(2, 1, 1, 1), 2, 5));
}

TEST(auto_pad_chooses_the_end_for_an_odd_element) {
  array x = ARRAY(SN_I8, SN_SHAPE(1, 1, 3), -1, -2, -3);
  expect_equal(run_node(12, "MaxPool", x, "y", "kernel_shape=[2] auto_pad='SAME_UPPER'")[0], x);
  expect_equal(run_node(12, "MaxPool", x, "y", "kernel_shape=[2] auto_pad='SAME_LOWER'")[0],
               ARRAY(SN_I8, x.shape, -1, -1, -2));
  expect_equal(run_node(12, "MaxPool", x, "y", "kernel_shape=[2] auto_pad='VALID'")[0],
               ARRAY(SN_I8, SN_SHAPE(1, 1, 2), -1, -2));
}

TEST(the_global_pools_are_imported) {
  array x = ARRAY(SN_F32, SN_SHAPE(1, 2, 2), 1, 3, -4, -8);
  expect_equal(run_node(7, "GlobalAveragePool", x, "y", "")[0], ARRAY(SN_F32, SN_SHAPE(1, 2, 1), 2, -6));
  expect_equal(run_node(7, "GlobalMaxPool", x, "y", "")[0], ARRAY(SN_F32, SN_SHAPE(1, 2, 1), 3, -4));
}

TEST(bad_window_attributes_are_refused_by_name) {
  static const struct {
    const char *attributes;
    sn_status code;
    const char *words;
  } cases[] = {
      {"strides=[1,1]", SN_ERROR_FORMAT, "kernel_shape is missing"},
      {"kernel_shape=[2]", SN_ERROR_SHAPE, "kernel_shape has 1 values"},
      {"kernel_shape=[2,2] pads=[1,1]", SN_ERROR_SHAPE, "pads has 2 values"},
      {"kernel_shape=[2,2] strides=[1,0]", SN_ERROR_ARGUMENT, "strides has 0"},
      {"kernel_shape=[2,2] pads=[0,0,-1,0]", SN_ERROR_ARGUMENT, "pads has -1"},
      {"kernel_shape=[2,2] dilations=[1,9223372036854775807]", SN_ERROR_ARGUMENT, "dilations[1]"},
  };
  array x = array_zeros(SN_F32, SN_SHAPE(1, 1, 4, 4));
  for (size_t i = 0; i < COUNT_OF(cases); i++)
    expect_error(run_node(12, "MaxPool", x, "y", cases[i].attributes)[0], cases[i].code, cases[i].words);
}

/* Between convolutions the pools run channels-last, and write side by side into the concat's result. */
TEST_EACH_ISA(pools_keep_their_results_when_a_model_is_rewritten) {
  onnx_graph *graph = onnx_begin(19);
  onnx_input(graph, "x", array_random(SN_F32, SN_SHAPE(2, 4, 7, 9), -1, 1));
  onnx_constant(graph, "w", array_random(SN_F32, SN_SHAPE(20, 4, 1, 1), -1, 1));
  onnx_constant(graph, "v", array_random(SN_F32, SN_SHAPE(8, 60, 1, 1), -1, 1));
  onnx_constant(graph, "u", array_random(SN_F32, SN_SHAPE(8, 40, 1, 1), -1, 1));
  onnx_node(graph, "Conv", "x,w", "c", "");
  onnx_node(graph, "MaxPool", "c", "max,indices", "kernel_shape=[3,3] auto_pad='SAME_UPPER'");
  onnx_node(graph, "AveragePool", "c", "mean", "kernel_shape=[5,5] auto_pad='SAME_UPPER'");
  onnx_node(graph, "LpPool", "c", "norm", "kernel_shape=[2,2] auto_pad='SAME_UPPER' p=3");
  onnx_node(graph, "Concat", "max,mean,norm", "local", "axis=1");
  onnx_node(graph, "Conv", "local,v", "y", "");
  onnx_node(graph, "GlobalMaxPool", "c", "top", "");
  onnx_node(graph, "GlobalAveragePool", "c", "middle", "");
  onnx_node(graph, "Concat", "top,middle", "global", "axis=1");
  onnx_node(graph, "Conv", "global,u", "z", "");
  sn_tensor **plain =
      onnx_run_with(graph, "y,z,indices", SN_OPTIONS(sn_model_options, .skip_passes = "all"), NULL);
  sn_tensor **rewritten = onnx_run(graph, "y,z,indices");
  for (int i = 0; i < 3; i++) expect_close(rewritten[i], get(plain[i]), 1e-5, 1e-5);
}

TEST(an_empty_auto_pad_is_none) {
  onnx_graph *g = onnx_begin(12);
  onnx_input(g, "x", ARRAY(SN_F32, SN_SHAPE(1, 1, 3), 1, 3, 2));
  onnx_node(g, "MaxPool", "x", "y", "kernel_shape=[2] pads=[1,0] auto_pad=''");
  expect_equal(onnx_run(g, "y")[0], ARRAY(SN_F32, SN_SHAPE(1, 1, 3), 1, 3, 3));
}

TEST(max_unpool_puts_each_maximum_back) {
  onnx_graph *g = onnx_begin(12);
  onnx_input(g, "x", ARRAY(SN_F32, SN_SHAPE(1, 2, 5), 1, 3, 2, -1, 9, 5, 4, 6, 7, 9));
  onnx_constant(g, "shape", ARRAY(SN_I64, SN_SHAPE(3), 1, 2, 5));
  onnx_node(g, "MaxPool", "x", "m,i", "kernel_shape=[2] strides=[2]");
  onnx_node(g, "MaxUnpool", "m,i,shape", "y", "kernel_shape=[2] strides=[2]");
  onnx_node(g, "MaxUnpool", "m,i", "z", "kernel_shape=[2] strides=[2]");
  expect_equal(onnx_run(g, "y")[0], ARRAY(SN_F32, SN_SHAPE(1, 2, 5), 0, 3, 2, 0, 0, 5, 0, 0, 7, 0));
  expect_error(onnx_run(g, "z")[0], SN_ERROR_RANGE, "index 8");
}

static sn_tensor *pool_regions(array rois) {
  onnx_graph *g = onnx_begin(22);
  onnx_input(g, "x", array_ramp(SN_F32, SN_SHAPE(2, 2, 3, 4)));
  onnx_input(g, "rois", rois);
  onnx_node(g, "MaxRoiPool", "x,rois", "y", "pooled_shape=[2,2] spatial_scale=0.5");
  return onnx_run(g, "y")[0];
}

TEST_EACH_ISA(max_roi_pool_rounds_its_regions_and_gives_zero_off_the_image) {
  expect_equal(pool_regions(ARRAY(SN_F32, SN_SHAPE(2, 5), 0, 0, 0, 5, 4, 1, 4, 2, 1e30, 2)),
               ARRAY(SN_F32, SN_SHAPE(2, 2, 2, 2), 5, 7, 9, 11, 17, 19, 21, 23, 31, 0, 31, 0, 43, 0, 43, 0));
  expect_error(pool_regions(ARRAY(SN_F32, SN_SHAPE(1, 5), 2, 0, 0, 1, 1)), SN_ERROR_RANGE, "image 2");
}

TEST(global_lp_pool_takes_any_power) {
  static const char *const powers[] = {"p=1", "", "p=3"};
  const double norms[] = {12e13, 7.0710678e13, 6e13};
  for (int i = 0; i < 3; i++) {
    onnx_graph *g = onnx_begin(22);
    onnx_input(g, "x", ARRAY(SN_F32, SN_SHAPE(1, 1, 3), 3e13, -4e13, 5e13));
    onnx_node(g, "GlobalLpPool", "x", "y", powers[i]);
    expect_close(onnx_run(g, "y")[0], ARRAY(SN_F32, SN_SHAPE(1, 1, 1), norms[i]), 1e-6, 0);
  }
}
