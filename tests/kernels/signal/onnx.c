#include "tests/support/onnx.h"
#include "tests/reference/signal.h"

static array integer(double value) {
  return ARRAY(SN_I64, SN_SCALAR, value);
}

TEST(onnx_dft_moves_its_axis_to_an_input_and_changes_its_default) {
  static const struct {
    int opset, axis;
    const char *inputs, *attributes;
  } cases[] = {{17, 1, "x,n", ""}, {17, 0, "x,n", "axis=0"}, {20, 2, "x,n", ""}, {20, 1, "x,n,axis", ""}};
  array x = array_random(SN_F32, SN_SHAPE(3, 4, 5, 2), -1, 1);
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    onnx_graph *g = onnx_begin(cases[i].opset);
    onnx_input(g, "x", x);
    onnx_constant(g, "n", integer(6));
    onnx_input(g, "axis", integer(-3));
    onnx_node(g, "DFT", cases[i].inputs, "y", cases[i].attributes);
    expect_close(onnx_run(g, "y")[0], reference_dft(x, cases[i].axis, &(sn_dft_options){.length = 6}), 0,
                 1e-5);
  }
}

/* PyTorch's exporter leaves out the signal's last axis. */
TEST(onnx_stft_takes_a_generated_window_and_a_signal_without_components) {
  array x = array_random(SN_F32, SN_SHAPE(2, 30, 1), -1, 1), flat = x;
  flat.shape.rank = 2;
  onnx_graph *g = onnx_begin(17);
  onnx_input(g, "x", flat);
  onnx_constant(g, "step", integer(3));
  onnx_constant(g, "n", integer(4));
  onnx_node(g, "HannWindow", "n", "w", "");
  onnx_node(g, "STFT", "x,step,w,n", "y", "");
  array window = ARRAY(SN_F32, SN_SHAPE(4), 0, 0.5, 1, 0.5);
  expect_close(onnx_run(g, "y")[0], reference_stft(x, window, 4, 3, false), 0, 1e-6);
}

TEST(onnx_hamming_window_changes_its_coefficients_at_opset_29) {
  static const struct {
    int opset;
    const char *attributes;
    double first;
  } cases[] = {{17, "", 4.0 / 46}, {29, "", 0.08}, {29, "alpha=0.75 beta=0.25", 0.5}};
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    onnx_graph *g = onnx_begin(cases[i].opset);
    onnx_input(g, "n", integer(2));
    onnx_node(g, "HammingWindow", "n", "y", cases[i].attributes);
    expect_close(onnx_run(g, "y")[0], ARRAY(SN_F32, SN_SHAPE(2), cases[i].first, 1), 1e-6, 0);
  }
}
