/* Rewrites only round differently: they make no NaN or infinity, and move no exact result across a jump. */
#include "tests/model/jobs.h"

#include <math.h>
#include <string.h>

static onnx_graph *with_input(array x) {
  onnx_graph *g = onnx_begin(20);
  onnx_input(g, "x", x);
  return g;
}

TEST(a_half_is_rounded_before_a_floor_however_far_behind_it) {
  /* In f16, 0.1 is 0.09998, and ten times that rounds to 1. */
  onnx_graph *g = with_input(ARRAY(SN_F16, SN_SHAPE(1, 2), 0.1, 0.25));
  onnx_constant(g, "ten", ARRAY(SN_F16, SN_SCALAR, 10));
  onnx_constant(g, "one", ARRAY(SN_F16, SN_SCALAR, 1));
  onnx_node(g, "Mul", "x,ten", "m", "");
  onnx_node(g, "Floor", "m", "near", "");
  onnx_node(g, "Sub", "m,one", "d", "");
  onnx_node(g, "Transpose", "d", "t", "");
  onnx_node(g, "Cast", "t", "wide", "to=1");
  onnx_node(g, "Floor", "wide", "far", "");
  onnx_node(g, "Equal", "m,one", "same", "");
  onnx_node(g, "Cast", "m", "whole", "to=6");
  expect_equal(onnx_run(g, "near")[0], ARRAY(SN_F16, SN_SHAPE(1, 2), 1, 2));
  expect_equal(onnx_run(g, "far")[0], ARRAY(SN_F32, SN_SHAPE(2, 1), 0, 1));
  expect_equal(onnx_run(g, "same")[0], ARRAY(SN_BOOL, SN_SHAPE(1, 2), 1, 0));
  expect_equal(onnx_run(g, "whole")[0], ARRAY(SN_I32, SN_SHAPE(1, 2), 1, 2));
}

TEST(is_inf_sees_a_half_overflow_and_argmax_a_tie) {
  onnx_graph *g = with_input(ARRAY(SN_F16, SN_SHAPE(2), 50000, 60000));
  onnx_node(g, "Add", "x,x", "sum", "");
  onnx_node(g, "IsInf", "sum", "overflows", "");
  onnx_node(g, "ArgMax", "sum", "first", "");
  expect_equal(onnx_run(g, "overflows")[0], ARRAY(SN_BOOL, SN_SHAPE(2), 1, 1));
  expect_equal(onnx_run(g, "first")[0], ARRAY(SN_I64, SN_SHAPE(1), 0));
}

TEST(halves_before_the_last_product_stay_wide) {
  onnx_graph *g = with_input(array_random(SN_F16, SN_SHAPE(4, 4), -1, 1));
  onnx_node(g, "Softmax", "x", "s", "");
  onnx_node(g, "MatMul", "s,s", "m", "");
  onnx_node(g, "Floor", "m", "y", "");
  ck_assert_str_eq(rewritten_jobs(g, "y"), "widen softmax matmul narrow widen floor narrow");
}

TEST(a_sum_is_divided_before_its_floor) {
  enum { MEANS = 256, TERMS = 9 };
  array x = array_zeros(SN_F32, SN_SHAPE(MEANS, TERMS)), ones = array_zeros(SN_F32, SN_SHAPE(TERMS, 1));
  array want = array_zeros(SN_F32, SN_SHAPE(MEANS, 1));
  for (int i = 0; i < MEANS * TERMS; i++) {
    const int mean = i / TERMS;
    x.data[i] = want.data[mean] = mean;
    ones.data[i % TERMS] = 1;
  }
  onnx_graph *g = with_input(x);
  onnx_constant(g, "ones", ones);
  add_scalar(g, "terms", TERMS);
  onnx_node(g, "MatMul", "x,ones", "sum", "");
  onnx_node(g, "Div", "sum,terms", "mean", "");
  onnx_node(g, "Floor", "mean", "down", "");
  onnx_node(g, "Ceil", "mean", "up", "");
  expect_equal(onnx_run(g, "down")[0], want);
  expect_equal(onnx_run(g, "up")[0], want);
  ck_assert_str_eq(rewritten_jobs(g, "mean"), "matmul");
}

TEST(a_scale_stays_out_of_weights_that_it_would_overflow_or_underflow) {
  static const struct {
    double x, weight, factor;
    const char *op;
  } cases[] = {{1e-20, 1e20, 1e20, "Mul"}, {1e-36, 1e36, 1e4, "Mul"},   {1e30, 1e-25, 1e-25, "Mul"},
               {1e30, 1e-25, 1e25, "Div"}, {1e-20, 1e20, 1e-20, "Div"}, {1e35, 1e-35, 1e-5, "Mul"}};
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    for (int convolves = 0; convolves < 2; convolves++) {
      const sn_shape shape = convolves ? SN_SHAPE(1, 1, 1, 1) : SN_SHAPE(1, 1);
      onnx_graph *g = with_input(ARRAY(SN_F32, shape, cases[i].x));
      onnx_constant(g, "w", ARRAY(SN_F32, shape, cases[i].weight));
      add_scalar(g, "k", cases[i].factor);
      onnx_node(g, convolves ? "Conv" : "MatMul", "x,w", "m", "");
      onnx_node(g, cases[i].op, "m,k", "y", "");
      const double factor = strcmp(cases[i].op, "Div") == 0 ? 1 / cases[i].factor : cases[i].factor;
      expect_close(onnx_run(g, "y")[0], ARRAY(SN_F32, shape, cases[i].x * cases[i].weight * factor), 1e-6, 0);
    }
  }
}

TEST(a_convolution_s_decayed_channel_does_not_keep_a_scale_out) {
  onnx_graph *g = with_input(array_random(SN_F32, SN_SHAPE(1, 1, 1, 1), 1, 2));
  onnx_constant(g, "w", ARRAY(SN_F32, SN_SHAPE(2, 1, 1, 1), 1, 1e-25));
  onnx_constant(g, "k", ARRAY(SN_F32, SN_SHAPE(2, 1, 1), 3, 1e-25));
  onnx_node(g, "Conv", "x,w", "c", "");
  onnx_node(g, "Mul", "c,k", "y", "");
  ck_assert_str_eq(rewritten_jobs(g, "y"), "conv");
}

TEST(a_denormal_epsilon_is_kept_even_after_a_product) {
  const double tiny = 1e-38F;
  for (int multiplies = 0; multiplies < 2; multiplies++) {
    onnx_graph *g = with_input(ARRAY(SN_F32, SN_SHAPE(2, 1), 0, 1));
    onnx_constant(g, "w", ARRAY(SN_F32, SN_SHAPE(1, 1), 1));
    add_scalar(g, "small", 2 * tiny);
    add_scalar(g, "half", 0.5);
    add_scalar(g, "low", -90);
    onnx_node(g, "Mul", "small,half", "tiny", "");
    onnx_node(g, multiplies ? "MatMul" : "Identity", multiplies ? "x,w" : "x", "m", "");
    onnx_node(g, "Max", "m,tiny", "larger", "");
    onnx_node(g, "Log", "larger", "by_max", "");
    onnx_node(g, "Clip", "m,tiny", "clipped", "");
    onnx_node(g, "Log", "clipped", "by_clip", "");
    onnx_node(g, "Add", "m,tiny", "sum", "");
    onnx_node(g, "Div", "x,sum", "share", "");
    onnx_node(g, "Cast", "sum", "truth", "to=9");
    onnx_node(g, "Cast", "sum", "wide", "to=11");
    onnx_node(g, "Add", "m,low", "exponent", "");
    onnx_node(g, "Exp", "exponent", "power", "");
    const array logarithms = ARRAY(SN_F32, SN_SHAPE(2, 1), log(tiny), 0);
    expect_close(onnx_run(g, "by_max")[0], logarithms, 1e-6, 0);
    expect_close(onnx_run(g, "by_clip")[0], logarithms, 1e-6, 0);
    expect_equal(onnx_run(g, "share")[0], ARRAY(SN_F32, SN_SHAPE(2, 1), 0, 1));
    expect_equal(onnx_run(g, "truth")[0], ARRAY(SN_BOOL, SN_SHAPE(2, 1), 1, 1));
    expect_equal(onnx_run(g, "wide")[0], ARRAY(SN_F64, SN_SHAPE(2, 1), tiny, 1));
    expect_close(onnx_run(g, "power")[0], ARRAY(SN_F32, SN_SHAPE(2, 1), exp(-90), exp(-89)), 1e-5, 0);
  }
}

TEST(an_infinite_factor_stays_out_of_a_layer_norm) {
  onnx_graph *g = with_input(ARRAY(SN_F32, SN_SHAPE(1, 2), -1, 1));
  onnx_constant(g, "gain", ARRAY(SN_F32, SN_SHAPE(2), 1, 1));
  onnx_constant(g, "shift", ARRAY(SN_F32, SN_SHAPE(2), 0.5, -0.5));
  add_scalar(g, "k", INFINITY);
  onnx_node(g, "LayerNormalization", "x,gain,shift", "n", "");
  onnx_node(g, "Mul", "n,k", "y", "");
  expect_equal(onnx_run(g, "y")[0], ARRAY(SN_F32, SN_SHAPE(1, 2), -INFINITY, INFINITY));
}

TEST(offsets_that_are_there_to_round_do_not_cancel) {
  onnx_graph *g = with_input(ARRAY(SN_F32, SN_SHAPE(2, 1), 1.25, 2.75));
  onnx_constant(g, "w", ARRAY(SN_F32, SN_SHAPE(1, 1), 1));
  add_scalar(g, "k", 0x1.8p23);
  onnx_node(g, "MatMul", "x,w", "m", "");
  onnx_node(g, "Add", "m,k", "up", "");
  onnx_node(g, "Sub", "up,k", "y", "");
  expect_equal(onnx_run(g, "y")[0], ARRAY(SN_F32, SN_SHAPE(2, 1), 1, 3));
}

TEST(scales_before_a_convolution_do_not_merge_into_infinity) {
  onnx_graph *g = with_input(ARRAY(SN_F32, SN_SHAPE(1, 1, 1, 2), 1e-30, 2e-30));
  onnx_constant(g, "w", ARRAY(SN_F32, SN_SHAPE(1, 1, 1, 1), 1));
  onnx_constant(g, "k", ARRAY(SN_F32, SN_SHAPE(1, 1, 1), 1e25));
  onnx_node(g, "Conv", "x,w", "c", "");
  onnx_node(g, "MaxPool", "c", "p", "kernel_shape=[1,1]");
  onnx_node(g, "Mul", "p,k", "once", "");
  onnx_node(g, "Mul", "once,k", "twice", "");
  onnx_node(g, "Conv", "twice,w", "y", "");
  expect_close(onnx_run(g, "y")[0], ARRAY(SN_F32, SN_SHAPE(1, 1, 1, 2), 1e20, 2e20), 1e-6, 0);
}

TEST(scales_inside_a_swish_do_not_merge_into_infinity) {
  onnx_graph *g = with_input(ARRAY(SN_F32, SN_SHAPE(2), 0, 1));
  add_scalar(g, "k", 1e30);
  onnx_node(g, "Mul", "x,k", "once", "");
  onnx_node(g, "Mul", "once,k", "twice", "");
  onnx_node(g, "Sigmoid", "twice", "gate", "");
  onnx_node(g, "Mul", "x,gate", "y", "");
  expect_equal(onnx_run(g, "y")[0], ARRAY(SN_F32, SN_SHAPE(2), 0, 1));
}

/* 41 times the reciprocal of 41 is just under 1. */
static void add_quotient(onnx_graph *g) {
  onnx_constant(g, "w", ARRAY(SN_F32, SN_SHAPE(1, 1), 1));
  add_scalar(g, "divisor", 41);
  onnx_node(g, "MatMul", "x,w", "m", "");
  onnx_node(g, "Div", "m,divisor", "q", "");
}

static void add_branch_by_data(onnx_graph *g, onnx_graph *branch, const char *inside, const char *outside) {
  onnx_node(g, "RandomUniformLike", "x", "chance", "low=1.0 high=2.0");
  onnx_node(g, "Cast", "chance", "chosen", "to=9");
  onnx_branch(g, "branch", branch, inside);
  onnx_node(g, "If", "chosen", outside, "then_branch=#branch else_branch=#branch");
}

TEST(a_floor_sees_an_exact_quotient_across_the_edge_of_a_branch) {
  const array x = ARRAY(SN_F32, SN_SHAPE(1, 1), 41), one = ARRAY(SN_F32, SN_SHAPE(1, 1), 1);
  onnx_graph *g = with_input(x), *branch = onnx_begin(20);
  add_quotient(branch);
  add_branch_by_data(g, branch, "q", "quotient");
  onnx_node(g, "Floor", "quotient", "y", "");
  expect_equal(onnx_run(g, "y")[0], one);

  g = with_input(x), branch = onnx_begin(20);
  add_quotient(g);
  onnx_node(branch, "Floor", "q", "whole", "");
  add_branch_by_data(g, branch, "whole", "y");
  expect_equal(onnx_run(g, "y")[0], one);
}

TEST(an_offset_before_a_floor_is_added_to_the_finished_sum) {
  onnx_graph *g = with_input(ARRAY(SN_F32, SN_SHAPE(1, 2, 1, 1), 9, -9));
  onnx_constant(g, "w", ARRAY(SN_F32, SN_SHAPE(1, 2, 1, 1), 1, 1));
  add_scalar(g, "third", 1.0 / 3);
  onnx_node(g, "Conv", "x,w", "zero", "");
  onnx_node(g, "Add", "zero,third", "sum", "");
  onnx_node(g, "Sub", "sum,third", "difference", "");
  onnx_node(g, "Floor", "difference", "y", "");
  expect_equal(onnx_run(g, "y")[0], ARRAY(SN_F32, SN_SHAPE(1, 1, 1, 1), 0));
}
