#include "tests/support/onnx.h"
#include "tests/reference/recurrent.h"

#include <stdio.h>

static const char *const names[] = {
    [SN_RECURRENT_RNN] = "RNN", [SN_RECURRENT_GRU] = "GRU", [SN_RECURRENT_LSTM] = "LSTM"};

static onnx_graph *graph_of(const recurrent_layer *l, int opset, const char *outputs,
                            const char *attributes) {
  onnx_graph *g = onnx_begin(opset);
  onnx_input(g, "x", l->x);
  onnx_constant(g, "w", l->w);
  onnx_constant(g, "r", l->r);
  onnx_constant(g, "b", l->bias);
  if (l->lengths.data) onnx_input(g, "lengths", l->lengths);
  onnx_input(g, "h0", l->h);
  if (l->c.data) onnx_input(g, "c0", l->c);
  if (l->peepholes.data) onnx_constant(g, "p", l->peepholes);
  char inputs[64];
  snprintf(inputs, sizeof inputs, "x,w,r,b,%s,h0%s%s", l->lengths.data ? "lengths" : "",
           l->c.data ? ",c0" : "", l->peepholes.data ? ",p" : "");
  onnx_node(g, names[l->op], inputs, outputs, attributes);
  return g;
}

static void expect_reference(const recurrent_layer *l, int opset, const char *attributes) {
  const char *outputs = l->op == SN_RECURRENT_LSTM ? "y,h,c" : "y,h";
  sn_tensor **out = onnx_run(graph_of(l, opset, outputs, attributes), outputs);
  recurrent_results want = reference_recurrent(l);
  expect_close(out[0], want.y, 2e-5, 1e-5);
  expect_close(out[1], want.h, 2e-5, 1e-5);
  if (l->op == SN_RECURRENT_LSTM) expect_close(out[2], want.c, 2e-5, 1e-5);
}

static recurrent_layer small_layer(sn_recurrent_op op, sn_recurrent_options options) {
  return random_layer(op, SN_F32, 4, 3, 2, 5, options);
}

TEST(every_onnx_version_takes_directions_lengths_and_clip) {
  static const int opsets[] = {7, 14, 22};
  for (sn_recurrent_op op = SN_RECURRENT_RNN; op <= SN_RECURRENT_LSTM; op++)
    for (size_t i = 0; i < COUNT_OF(opsets); i++) {
      recurrent_layer l =
          small_layer(op, (sn_recurrent_options){.direction = SN_DIRECTION_BOTH, .clip = 0.5f});
      l.lengths = ARRAY(SN_I32, SN_SHAPE(3), 2, 4, 1);
      expect_reference(&l, opsets[i], "hidden_size=5 direction='bidirectional' clip=0.5");
      l = small_layer(op, (sn_recurrent_options){.direction = SN_DIRECTION_REVERSE, .batch_first = i > 0});
      expect_reference(&l, opsets[i], i > 0 ? "direction='reverse' layout=1" : "direction='reverse'");
    }
}

TEST(onnx_cells_take_their_own_attributes) {
  recurrent_layer l = small_layer(SN_RECURRENT_GRU, (sn_recurrent_options){.linear_before_reset = true});
  expect_reference(&l, 7, "linear_before_reset=1");
  l = small_layer(SN_RECURRENT_LSTM, (sn_recurrent_options){.input_forget = true});
  l.peepholes = array_random(SN_F32, SN_SHAPE(1, 15), -1, 1);
  expect_reference(&l, 7, "input_forget=1");
  l = small_layer(SN_RECURRENT_RNN, (sn_recurrent_options){0});
  expect_reference(&l, 7, "activations=['Tanh','Tanh']");
}

TEST(only_activations_with_parameters_consume_them) {
  sn_activation given[] = {
      {SN_UNARY_SIGMOID},  {SN_UNARY_LEAKY_RELU, 0.25f},      {SN_UNARY_SCALED_TANH, 0.5f, 2},
      {SN_UNARY_SOFTSIGN}, {SN_UNARY_AFFINE, 0.75f, -0.125f}, {SN_UNARY_ELU, 1}};
  recurrent_layer l = small_layer(
      SN_RECURRENT_LSTM, (sn_recurrent_options){.direction = SN_DIRECTION_BOTH, .activations = given});
  expect_reference(
      &l, 14,
      "direction='bidirectional' activations=['Sigmoid','LeakyRelu','ScaledTanh','Softsign','Affine','Elu'] "
      "activation_alpha=[0.25,0.5,0.75] activation_beta=[2.0,-0.125]");
  sn_activation defaults[] = {{SN_UNARY_HARD_SIGMOID, 0.2f, 0.5f},
                              {SN_UNARY_THRESHOLDED_RELU, 1},
                              {SN_UNARY_LEAKY_RELU, 0.01f},
                              {SN_UNARY_SIGMOID},
                              {SN_UNARY_RELU},
                              {SN_UNARY_SOFTPLUS}};
  l.options.activations = defaults;
  expect_reference(&l, 14,
                   "direction='bidirectional' "
                   "activations=['HardSigmoid','ThresholdedRelu','LeakyRelu','sigmoid','Relu','Softplus']");
}

TEST(any_onnx_output_may_stand_alone) {
  recurrent_layer l = small_layer(SN_RECURRENT_LSTM, (sn_recurrent_options){0});
  recurrent_results want = reference_recurrent(&l);
  expect_close(onnx_run(graph_of(&l, 14, "y", ""), "y")[0], want.y, 2e-5, 1e-5);
  expect_close(onnx_run(graph_of(&l, 14, ",h", ""), "h")[0], want.h, 2e-5, 1e-5);
  expect_close(onnx_run(graph_of(&l, 14, ",,c", ""), "c")[0], want.c, 2e-5, 1e-5);
}

TEST(bad_onnx_attributes_are_refused) {
  static const struct {
    const char *attributes, *words;
    sn_status code;
  } cases[] = {{"hidden_size=4", "hidden_size is 4", SN_ERROR_SHAPE},
               {"layout=2", "layout", SN_ERROR_ARGUMENT},
               {"clip=0.0", "clip", SN_ERROR_ARGUMENT},
               {"clip=-1.0", "clip", SN_ERROR_ARGUMENT},
               {"direction='sideways'", "sideways", SN_ERROR_UNSUPPORTED},
               {"activations=['Tanh']", "expected 3", SN_ERROR_ARGUMENT},
               {"activations=['Sigmoid','Tanh','Gelu']", "Gelu", SN_ERROR_UNSUPPORTED}};
  recurrent_layer l = small_layer(SN_RECURRENT_LSTM, (sn_recurrent_options){0});
  for (size_t i = 0; i < COUNT_OF(cases); i++)
    expect_error(onnx_run(graph_of(&l, 14, "y", cases[i].attributes), "y")[0], cases[i].code, cases[i].words);
}
