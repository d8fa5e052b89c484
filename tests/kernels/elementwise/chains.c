#include "model/passes/passes.h"
#include "tests/kernels/elementwise/operands.h"
#include "tests/support/onnx.h"

#include <stdio.h>

static sn__weights weights;
static sn__graph graph;

static sn_scope *open_graph(void) {
  weights = (sn__weights){.runtime = test_runtime()};
  sn__graph_open(&graph, &weights);
  return &graph.scope;
}

static sn_tensor *input(sn_dtype dtype, sn_shape shape) {
  return sn__graph_value(&graph, dtype, &shape);
}

/* Runs the pass, closes the graph and returns how many nodes were left. `also` is a second output, or NULL.
 */
static size_t nodes_after_pass(sn_tensor *output, sn_tensor *also) {
  sn_tensor *outputs[] = {output, also};
  sn__graph_set_outputs(&graph, outputs, also ? 2 : 1);
  sn__graph_rewrite(&graph, sn__pass_chains);
  size_t count = graph.node_count;
  ck_assert_ptr_null(sn__graph_close(&graph));
  sn__weights_destroy(&weights);
  return count;
}

TEST(a_chain_with_branches_that_meet_again_becomes_one_node) {
  sn_scope *s = open_graph();
  sn_tensor *channels = input(SN_F32, SN_SHAPE(8));
  sn_tensor *t = sn_scale_bias(s, input(SN_F32, SN_SHAPE(5, 8)), channels, channels);
  sn_tensor *gate = sn_tanh(s, sn_add(s, sn_mul(s, t, t), sn_scalar(s, SN_F32, 1)));
  ck_assert_uint_eq(nodes_after_pass(sn_mul(s, t, gate), NULL), 1);
}

TEST(a_value_that_is_an_output_or_has_another_reader_is_kept) {
  sn_scope *s = open_graph();
  sn_tensor *t = sn_exp(s, input(SN_F32, SN_SHAPE(8)));
  ck_assert_uint_eq(nodes_after_pass(sn_neg(s, t), t), 2);
  s = open_graph();
  t = sn_exp(s, input(SN_F32, SN_SHAPE(8)));
  ck_assert_uint_eq(nodes_after_pass(sn_neg(s, t), sn_abs(s, t)), 3);
}

TEST(a_value_that_is_broadcast_is_not_computed_for_each_repeat) {
  sn_scope *s = open_graph();
  sn_tensor *gate = sn_sigmoid(s, input(SN_F32, SN_SHAPE(8)));
  ck_assert_uint_eq(nodes_after_pass(sn_mul(s, input(SN_F32, SN_SHAPE(100, 8)), gate), NULL), 2);
}

TEST(other_types_and_comparisons_are_not_fused) {
  static const sn_dtype dtypes[] = {SN_F16, SN_F64, SN_I64};
  for (size_t i = 0; i < COUNT_OF(dtypes); i++) {
    sn_scope *s = open_graph();
    ck_assert_uint_eq(nodes_after_pass(sn_neg(s, sn_square(s, input(dtypes[i], SN_SHAPE(8)))), NULL), 2);
  }
  sn_scope *s = open_graph();
  sn_tensor *x = input(SN_F32, SN_SHAPE(8));
  ck_assert_uint_eq(nodes_after_pass(sn_less(s, sn_exp(s, x), x), NULL), 2);
}

TEST(a_chain_is_cut_where_its_steps_or_inputs_run_out) {
  sn_scope *s = open_graph();
  sn_tensor *x = input(SN_F32, SN_SHAPE(8));
  for (int i = 0; i < 33; i++) x = sn_sin(s, x);
  ck_assert_uint_eq(nodes_after_pass(x, NULL), 3);
  s = open_graph();
  x = input(SN_F32, SN_SHAPE(8));
  for (int i = 0; i < 14; i++) x = sn_add(s, x, input(SN_F32, SN_SHAPE(8)));
  ck_assert_uint_eq(nodes_after_pass(x, NULL), 2);
}

/* Each node reads the one before it, and perhaps an earlier one, an input or a constant. */
static onnx_graph *random_graph(int node_count) {
  static const char *const unary[] = {"Tanh", "Neg", "Relu", "Sigmoid", "Abs", "Softsign"};
  static const char *const binary[] = {"Add", "Mul", "Sub", "Add", "Mul", "Div", "Max", "Mean"};
  sn_shape shape = SN_SHAPE(random_int(1, 3), random_int(1, 70), random_int(1, 20));
  onnx_graph *g = onnx_begin(18);
  onnx_input(g, "v0", awkward_values(SN_F32, shape));
  for (int i = 1; i <= node_count; i++) {
    char other[16], inputs[40], output[16];
    int kind = (int)random_int(0, 4);
    snprintf(other, sizeof other, "%c%d", kind == 1 ? 'v' : 'x', kind == 1 ? (int)random_int(0, i - 1) : i);
    if (kind == 2) onnx_input(g, other, array_random(SN_F32, part_of(shape), -2, 2));
    if (kind > 2) onnx_constant(g, other, array_random(SN_F32, random_shape(0, 4, 1, 1), -2, 2));
    if (kind == 0)
      snprintf(inputs, sizeof inputs, "v%d", i - 1);
    else if (random_int(0, 1))
      snprintf(inputs, sizeof inputs, "v%d,%s", i - 1, other);
    else
      snprintf(inputs, sizeof inputs, "%s,v%d", other, i - 1);
    snprintf(output, sizeof output, i == node_count ? "y" : "v%d", i);
    onnx_node(g,
              kind ? binary[random_int(0, COUNT_OF(binary) - 1)] : unary[random_int(0, COUNT_OF(unary) - 1)],
              inputs, output, "");
  }
  return g;
}

TEST_EACH_ISA(fusing_a_random_graph_changes_no_value) {
  for (int round = 0; round < 100; round++) {
    onnx_graph *g = random_graph((int)random_int(2, 40));
    array want = get(onnx_run_with(g, "y", SN_OPTIONS(sn_model_options, .skip_passes = "chains"), NULL)[0]);
    expect_equal(onnx_run(g, "y")[0], want);
    test_end_scope();
  }
}

TEST_EACH_ISA(a_result_can_be_written_into_part_of_a_concat) {
  static const int64_t widths[] = {1, 3, 24, 700};
  for (size_t round = 0; round < 2 * COUNT_OF(widths); round++) {
    int64_t width = widths[round / 2];
    sn_dtype dtype = round % 2 ? SN_F32 : SN_I16;
    array x = array_random(dtype, SN_SHAPE(30000 / width, width), -9, 9),
          row = array_random(dtype, SN_SHAPE(width), -9, 9);
    onnx_graph *g = onnx_begin(18);
    onnx_input(g, "x", x);
    onnx_constant(g, "row", row);
    onnx_node(g, "Neg", "x", "left", "");
    onnx_node(g, "Max", "x,row", "right", "");
    onnx_node(g, "Concat", "left,right", "y", "axis=1");
    array want = array_zeros(dtype, SN_SHAPE(x.shape.dims[0], 2 * width));
    for (int64_t i = 0; i < x.count; i++) {
      want.data[i + i / width * width] = -x.data[i];
      want.data[i + i / width * width + width] = fmax(x.data[i], row.data[i % width]);
    }
    expect_equal(onnx_run(g, "y")[0], want);
  }
}
