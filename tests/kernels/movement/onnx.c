/* The versions and forms of the ONNX operators that the conformance cases leave out. */
#include "tests/support/onnx.h"
#include "tests/kernels/movement/cases.h"

#define INTS(...) ARRAY(SN_I64, SN_SHAPE(COUNT_OF(((double[]){__VA_ARGS__}))), __VA_ARGS__)

/* Runs one node on `x`, and on a constant `c` unless that is NO_ARRAY. */
static sn_tensor *run_node(int opset, const char *op, array x, array c, const char *attributes) {
  onnx_graph *g = onnx_begin(opset);
  onnx_input(g, "x", x);
  if (c.data) onnx_constant(g, "c", c);
  onnx_node(g, op, c.data ? "x,c" : "x", "y", attributes);
  return onnx_run(g, "y")[0];
}

TEST(old_versions_take_their_lists_as_attributes) {
  array x = array_ramp(SN_F32, SN_SHAPE(1, 4, 1, 3));
  expect_equal(run_node(7, "Squeeze", x, NO_ARRAY, "axes=[2]"), naive_reshape(x, SN_SHAPE(1, 4, 3)));
  expect_equal(run_node(11, "Squeeze", x, NO_ARRAY, ""), naive_reshape(x, SN_SHAPE(4, 3)));
  expect_equal(run_node(11, "Unsqueeze", x, NO_ARRAY, "axes=[-1]"),
               naive_reshape(x, SN_SHAPE(1, 4, 1, 3, 1)));
  expect_equal(run_node(9, "Slice", x, NO_ARRAY, "starts=[1] ends=[-1] axes=[1]"),
               naive_slice(x, (sn_axis_slice){1, 1, 3, 1}));
  expect_equal(run_node(9, "Slice", x, NO_ARRAY, "starts=[0,2] ends=[9,9]"),
               naive_slice(x, (sn_axis_slice){1, 2, 4, 1}));
  expect_equal(run_node(10, "Pad", x, NO_ARRAY, "pads=[0,1,0,0,0,-2,0,0] value=2.5"),
               naive_pad(x, 1, 1, -2, SN_PAD_CONSTANT, 2.5));
  expect_equal(run_node(10, "Pad", x, NO_ARRAY, "pads=[0,0,0,2,0,0,0,1] mode='reflect'"),
               naive_pad(x, 3, 2, 1, SN_PAD_REFLECT, 0));
  expect_equal(run_node(7, "DepthToSpace", x, NO_ARRAY, "blocksize=2"),
               naive_depth_to_space(x, 2, 2, SN_BLOCK_DCR));
}

TEST(an_old_split_takes_its_sizes_as_an_attribute) {
  array x = array_ramp(SN_F32, SN_SHAPE(2, 5));
  onnx_graph *g = onnx_begin(11);
  onnx_input(g, "x", x);
  onnx_node(g, "Split", "x", "a,b", "axis=-1 split=[1,4]");
  sn_tensor **parts = onnx_run(g, "a,b");
  expect_equal(parts[0], naive_slice(x, (sn_axis_slice){1, 0, 1, 1}));
  expect_equal(parts[1], naive_slice(x, (sn_axis_slice){1, 1, 5, 1}));
}

TEST(an_old_split_refuses_uneven_parts) {
  onnx_graph *g = onnx_begin(13);
  onnx_input(g, "x", array_ramp(SN_F32, SN_SHAPE(5)));
  onnx_node(g, "Split", "x", "a,b", "");
  expect_error(onnx_run(g, "a,b")[0], SN_ERROR_SHAPE, "2 equal parts");
}

TEST(a_pad_value_may_be_a_constant_or_an_input) {
  array x = array_ramp(SN_F16, SN_SHAPE(2, 3));
  for (int constant = 0; constant < 2; constant++) {
    onnx_graph *g = onnx_begin(18);
    onnx_input(g, "x", x);
    (constant ? onnx_constant : onnx_input)(g, "value", ARRAY(SN_F16, SN_SCALAR, -1.5));
    onnx_constant(g, "pads", INTS(2, 1));
    onnx_constant(g, "axes", INTS(-1));
    onnx_node(g, "Pad", "x,pads,value,axes", "y", "");
    expect_equal(onnx_run(g, "y")[0], naive_pad(x, 1, 2, 1, SN_PAD_CONSTANT, -1.5));
  }
}

TEST(an_empty_list_of_axes_squeezes_nothing) {
  array x = array_ramp(SN_F32, SN_SHAPE(1, 2));
  expect_equal(run_node(13, "Squeeze", x, array_zeros(SN_I64, SN_SHAPE(0)), ""), x);
}

TEST(malformed_movement_nodes_are_explained) {
  array x = array_ramp(SN_F32, SN_SHAPE(2, 3));
  expect_error(run_node(13, "Concat", x, x, ""), SN_ERROR_FORMAT, "axis is missing");
  expect_error(run_node(9, "Slice", x, NO_ARRAY, "starts=[0,0] ends=[1]"), SN_ERROR_SHAPE,
               "2 starts, but 1 ends");
  expect_error(run_node(13, "Pad", x, INTS(1, 1), ""), SN_ERROR_SHAPE, "each of 2 axes");
  expect_error(run_node(13, "Reshape", x, INTS(6, 1, 0), ""), SN_ERROR_SHAPE, "only 2 axes");
  expect_error(run_node(9, "EyeLike", INTS(1), NO_ARRAY, ""), SN_ERROR_SHAPE, "should be a matrix");
}

TEST(center_crop_pad_puts_an_odd_element_at_the_end) {
  array x = array_ramp(SN_I32, SN_SHAPE(1, 5));
  expect_equal(run_node(18, "CenterCropPad", x, INTS(2, 2), ""), ARRAY(SN_I32, SN_SHAPE(2, 2), 1, 2, 0, 0));
  expect_equal(run_node(18, "CenterCropPad", x, INTS(8), "axes=[-1]"),
               ARRAY(SN_I32, SN_SHAPE(1, 8), 0, 0, 1, 2, 3, 4, 0, 0));
  expect_error(run_node(18, "CenterCropPad", x, INTS(2), "axes=[2]"), SN_ERROR_ARGUMENT, "axis 2");
}

TEST(split_counts_an_unnamed_last_output) {
  onnx_graph *g = onnx_begin(13);
  onnx_input(g, "x", array_ramp(SN_F32, SN_SHAPE(6)));
  onnx_node(g, "Split", "x", "a,b,", "");
  expect_equal(onnx_run(g, "b")[0], ARRAY(SN_F32, SN_SHAPE(2), 2, 3));
}
