#include "kernels/ops/signal/signal.h"
#include "model/onnx/import.h"

static int64_t input_integer(sn__import *node, int index, const char *name) {
  int64_t value = 0;
  if (sn__input_ints(node, index, &value, 1) != 1)
    sn__import_reject(node, SN_ERROR_SHAPE, "%s should be one number", name);
  return value;
}

static double input_real(sn__import *node, int index, const char *name) {
  double value = 0;
  if (sn__input_reals(node, index, &value, 1) != 1)
    sn__import_reject(node, SN_ERROR_SHAPE, "%s should be one number", name);
  return value;
}

/* An optional length. To the ops a zero is the default, so it is refused here. */
static int64_t input_length(sn__import *node, int index, const char *name) {
  if (!node->in[index]) return 0;
  int64_t length = input_integer(node, index, name);
  if (length < 1)
    sn__import_reject(node, SN_ERROR_ARGUMENT, "%s is %" PRId64 ", but needs at least 1", name, length);
  return length;
}

static void import_dft(sn__import *node) {
  int axis = node->opset < 20 ? sn__attr_small(node, "axis", 1) : -2;
  if (node->in[2]) {
    sn_axes axes = sn__import_axes(node, "axis", 2);
    if (axes.count != 1) sn__import_reject(node, SN_ERROR_SHAPE, "axis should be one number");
    axis = axes.axes[0];
  }
  sn_dft_options options = {.size = sizeof options,
                            .length = input_length(node, 1, "dft_length"),
                            .inverse = sn__attr_int(node, "inverse", 0) != 0,
                            .one_sided = sn__attr_int(node, "onesided", 0) != 0};
  node->out[0] = sn_dft(node->scope, node->in[0], axis, &options);
}

static void import_stft(sn__import *node) {
  int64_t step = input_integer(node, 1, "frame_step"), length = input_length(node, 3, "frame_length");
  sn_stft_options options = {.size = sizeof options, .two_sided = !sn__attr_int(node, "onesided", 1)};
  node->out[0] = sn_stft(node->scope, node->in[0], node->in[2], length, step, &options);
}

enum { HANN, BLACKMAN, OLD_HAMMING, HAMMING };

static void import_window(sn__import *node) {
  sn_dtype dtype = sn__attr_dtype(node, "output_datatype", SN_F32);
  int64_t length = input_integer(node, 0, "size");
  bool periodic = sn__attr_int(node, "periodic", 1) != 0;
  if (node->row->code == HANN) node->out[0] = sn_hann_window(node->scope, dtype, length, periodic);
  if (node->row->code == BLACKMAN) node->out[0] = sn_blackman_window(node->scope, dtype, length, periodic);
  if (node->row->code == HANN || node->row->code == BLACKMAN) return;
  double terms[3] = {25.0 / 46, 21.0 / 46};
  if (node->row->code == HAMMING) {
    terms[0] = sn__attr_float(node, "alpha", 0.54F);
    terms[1] = sn__attr_float(node, "beta", 0.46F);
  }
  node->out[0] = sn__cosine_window(node->scope, dtype, length, periodic, terms);
}

static void import_mel(sn__import *node) {
  int64_t bands = input_integer(node, 0, "num_mel_bins"), length = input_integer(node, 1, "dft_length");
  int64_t rate = input_integer(node, 2, "sample_rate");
  double low = input_real(node, 3, "lower_edge_hertz"), high = input_real(node, 4, "upper_edge_hertz");
  sn_dtype dtype = sn__attr_dtype(node, "output_datatype", SN_F32);
  node->out[0] = sn_mel_weights(node->scope, dtype, bands, length, rate, low, high);
}

#define WINDOW "output_datatype=type periodic"

const sn__onnx_op sn__onnx_signal_ops[] = {
    {"BlackmanWindow", 17, 1, 1, import_window, WINDOW, SN__BIT(0), BLACKMAN},
    {"DFT", 17, 1, 2, import_dft, "axis inverse onesided", SN__BIT(1)},
    {"DFT", 20, 1, 3, import_dft, "inverse onesided", SN__BIT(1) | SN__BIT(2)},
    {"HammingWindow", 17, 1, 1, import_window, WINDOW, SN__BIT(0), OLD_HAMMING},
    {"HammingWindow", 29, 1, 1, import_window, WINDOW " alpha beta", SN__BIT(0), HAMMING},
    {"HannWindow", 17, 1, 1, import_window, WINDOW, SN__BIT(0), HANN},
    {"MelWeightMatrix", 17, 5, 5, import_mel, "output_datatype=type",
     SN__BIT(0) | SN__BIT(1) | SN__BIT(2) | SN__BIT(3) | SN__BIT(4)},
    {"STFT", 17, 2, 4, import_stft, "onesided", SN__BIT(1) | SN__BIT(3)},
    {0},
};
