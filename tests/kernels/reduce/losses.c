#include "tests/support/onnx.h"

#include <math.h>

static sn_tensor *run_loss(const char *op, array x, array targets, array weights, const char *attributes) {
  onnx_graph *g = onnx_begin(13);
  onnx_input(g, "x", x);
  onnx_input(g, "t", targets);
  if (weights.data) onnx_constant(g, "w", weights);
  onnx_node(g, op, weights.data ? "x,t,w" : "x,t", "y", attributes);
  return onnx_run(g, "y")[0];
}

TEST(likelihood_loss_leaves_ignored_targets_out_of_the_sum_and_the_count) {
  const char *op = "NegativeLogLikelihoodLoss";
  array x = ARRAY(SN_F32, SN_SHAPE(3, 2), -1, -2, -INFINITY, NAN, -5, -6);
  array targets = ARRAY(SN_I32, SN_SHAPE(3), 1, -100, 0), weights = ARRAY(SN_F32, SN_SHAPE(2), 1, 3);
  expect_equal(run_loss(op, x, targets, NO_ARRAY, "ignore_index=-100"), ARRAY(SN_F32, SN_SCALAR, 3.5));
  expect_equal(run_loss(op, x, targets, weights, "ignore_index=-100"), ARRAY(SN_F32, SN_SCALAR, 2.75));
  expect_equal(run_loss(op, x, targets, weights, "ignore_index=-100 reduction='none'"),
               ARRAY(SN_F32, SN_SHAPE(3), 6, 0, 5));
  expect_error(run_loss(op, x, targets, NO_ARRAY, ""), SN_ERROR_RANGE, "-100");
}

TEST(cross_entropy_of_even_scores_is_the_log_of_the_classes_for_any_float) {
  array targets = array_zeros(SN_I64, SN_SHAPE(1, 70000));
  for (sn_dtype dtype = SN_F32; dtype <= SN_F64; dtype++) {
    array x = array_zeros(dtype, SN_SHAPE(1, 3, 70000));
    expect_close(run_loss("SoftmaxCrossEntropyLoss", x, targets, NO_ARRAY, "ignore_index=2"),
                 ARRAY(dtype, SN_SCALAR, log(3)), 1e-5, 0);
  }
}

TEST(a_tiny_cross_entropy_of_doubles_is_not_lost) {
  onnx_graph *g = onnx_begin(13);
  onnx_input(g, "x", ARRAY(SN_F64, SN_SHAPE(1, 3), 0, -40, -40));
  onnx_input(g, "label", ARRAY(SN_I64, SN_SHAPE(1), 0));
  onnx_node(g, "SoftmaxCrossEntropyLoss", "x,label", "y", "");
  expect_close(onnx_run(g, "y")[0], ARRAY(SN_F64, SN_SCALAR, 2 * exp(-40)), 1e-14, 0);
}
