/* The operators that take codes with their scales and zero points. All but the convolutions are spelt out as
 * dequantise, an op on f32, and quantise, which the `int8` pass then treats as it does any QDQ graph. */
#include "kernels/ops/int8/int8.h"
#include "kernels/dispatch/dispatch.h"
#include "kernels/ops/linear/linear.h"
#include "kernels/ops/norm/norm.h"
#include "model/onnx/ops/window.h"

#include <sennet/ops/quantised.h>

static sn_layout layout_of(sn__import *node) {
  return sn__attr_int(node, "channels_last", 0) ? SN_NHWC : SN_NCHW;
}

static sn_tensor *convolve(sn__import *node, sn_tensor *w, sn_tensor *bias,
                           sn_quantised_conv_options options) {
  const sn_window window = sn__import_window(node);
  options.size = sizeof options;
  options.input_layout = options.output_layout = layout_of(node);
  options.groups = sn__attr_int(node, "group", 1);
  if (options.groups < 1)
    sn__import_reject(node, SN_ERROR_ARGUMENT, "group is %" PRId64 ", but needs at least 1", options.groups);
  return sn_quantised_conv(node->scope, node->in[0], w, bias, &window, &options);
}

static void import_conv_integer(sn__import *node) {
  sn_tensor *const *in = node->in;
  node->out[0] =
      convolve(node, in[1], NULL, (sn_quantised_conv_options){.x_zero_point = in[2], .w_zero_point = in[3]});
}

static void import_conv(sn__import *node) {
  sn_tensor *const *in = node->in;
  const sn_quantised_conv_options options = {.x_scale = in[1],
                                             .x_zero_point = in[2],
                                             .w_scale = in[4],
                                             .w_zero_point = in[5],
                                             .y_scale = in[6],
                                             .y_zero_point = in[7]};
  node->out[0] = convolve(node, in[3], in[8], options);
}

/* Whether the node has an input that only an optional one before it keeps its row from demanding. */
static bool require(sn__import *node, int index) {
  if (index < node->input_count && node->in[index]) return true;
  sn__import_reject(node, SN_ERROR_FORMAT, "input %d is missing", index);
  return false;
}

/* The values of the codes at input `first`, whose scale and zero point follow them. */
static sn_tensor *values_at(sn__import *node, int first) {
  if (!require(node, first) || !require(node, first + 1)) return NULL;
  return sn_dequantise(node->scope, node->in[first], node->in[first + 1], node->in[first + 2], NULL);
}

/* Sets the result to the codes of `values`, by the scale at input `scale` and the zero point after it. With
 * no zero point they have the type of input `like`. */
static void give_codes(sn__import *node, sn_tensor *values, int scale, int like) {
  if (!values || !require(node, scale)) return;
  sn_tensor *zero = node->in[scale + 1];
  node->out[0] =
      sn_quantise(node->scope, values, node->in[scale], zero,
                  SN_OPTIONS(sn_quantise_options, .dtype = sn_tensor_dtype(zero ? zero : node->in[like])));
}

static void import_binary(sn__import *node) {
  sn_tensor *a = values_at(node, 0), *b = values_at(node, 3);
  give_codes(node, sn_binary(node->scope, (sn_binary_op)node->row->code, a, b), 6, 0);
}

static void import_sigmoid(sn__import *node) {
  give_codes(node, sn_sigmoid(node->scope, values_at(node, 0)), 3, 0);
}

static void import_leaky_relu(sn__import *node) {
  const float alpha = sn__attr_float(node, "alpha", 0.01F);
  give_codes(node, sn_leaky_relu(node->scope, values_at(node, 0), alpha), 3, 0);
}

static void import_softmax(sn__import *node) {
  const sn__softmax_params params = {.axis = sn__attr_small(node, "axis", -1),
                                     .flatten = sn__attr_int(node, "opset", 13) < 13};
  sn_tensor *x = values_at(node, 0);
  give_codes(node, sn__submit(node->scope, &sn__softmax_class, &params, sizeof params, &x, 1), 3, 0);
}

static void import_where(sn__import *node) {
  sn_tensor *yes = values_at(node, 1), *no = values_at(node, 4);
  give_codes(node, sn_where(node->scope, node->in[0], yes, no), 7, 1);
}

static void import_pool(sn__import *node) {
  const sn_pool_options options = {.size = sizeof options,
                                   .input_layout = layout_of(node),
                                   .output_layout = layout_of(node),
                                   .ceil_mode = sn__attr_int(node, "ceil_mode", 0) != 0,
                                   .count_padding = sn__attr_int(node, "count_include_pad", 0) != 0};
  if (!sn__attr_has(node, "kernel_shape"))
    sn__import_reject(node, SN_ERROR_FORMAT, "the attribute kernel_shape is missing");
  const sn_window window = sn__import_window(node);
  give_codes(node, sn_average_pool(node->scope, values_at(node, 0), &window, &options), 3, 0);
}

static void import_global_pool(sn__import *node) {
  const sn_pool_options options = {
      .size = sizeof options, .input_layout = layout_of(node), .output_layout = layout_of(node)};
  give_codes(node, sn_global_average_pool(node->scope, values_at(node, 0), &options), 3, 0);
}

/* The result's scale and zero point come first, and then three inputs for each part. */
static void import_concat(sn__import *node) {
  const int count = (node->input_count - 2) / 3;
  if (2 + 3 * count != node->input_count)
    sn__import_reject(node, SN_ERROR_FORMAT, "each part needs its codes, a scale and a zero point");
  if (!sn__attr_has(node, "axis")) sn__import_reject(node, SN_ERROR_FORMAT, "the attribute axis is missing");
  sn__tensor_list parts;
  if (!sn__list_open(&parts, node->scope, (size_t)count)) return;
  for (int i = 0; i < count; i++) parts.items[i] = values_at(node, 2 + 3 * i);
  give_codes(node, sn_concat(node->scope, parts.items, (size_t)count, sn__attr_small(node, "axis", 0)), 0, 2);
  sn__list_close(&parts);
}

/* B may have a scale for each column of the result. C is i32, on the scale of the sums. */
static void import_gemm(sn__import *node) {
  enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, C, Y_SCALE };
  sn_scope *scope = node->scope;
  sn_tensor *const *in = node->in;
  if (sn__rank_of(in[A]) != 2 || sn__rank_of(in[B]) != 2) {
    sn__import_reject(node, SN_ERROR_SHAPE, "A and B must be matrices");
    return;
  }
  const sn__matmul_params params = {.transpose_a = sn__attr_int(node, "transA", 0) != 0,
                                    .transpose_b = sn__attr_int(node, "transB", 0) != 0,
                                    .alpha = sn__attr_float(node, "alpha", 1)};
  sn_tensor *a = values_at(node, A), *bias = NULL;
  sn_tensor *b = sn_dequantise(scope, in[B], in[B_SCALE], in[B_ZERO],
                               SN_OPTIONS(sn_quantise_options, .axis = params.transpose_b ? 0 : 1));
  if (in[C]) {
    sn_tensor *scale =
        sn_binary_scalar(scope, SN_BINARY_MUL, sn_mul(scope, in[A_SCALE], in[B_SCALE]), params.alpha);
    bias = sn_mul(scope, sn_cast(scope, in[C], SN_F32), scale);
  }
  sn_tensor *y =
      sn__submit(scope, &sn__matmul_class, &params, sizeof params, SN__INPUTS(a, b, bias, NULL, NULL));
  if (in[Y_SCALE])
    give_codes(node, y, Y_SCALE, A);
  else
    node->out[0] = y;
}

#define CONV_ATTRIBUTES SN__WINDOW_ATTRIBUTES " group"

const sn__onnx_op sn__onnx_int8_ops[] = {
    {"ConvInteger", 10, 2, 4, import_conv_integer, CONV_ATTRIBUTES},
    {"QGemm", 1, 6, 9, import_gemm, "alpha transA transB", .domain = SN__ONNX_RUNTIME_DOMAIN},
    {"QLinearAdd", 1, 2, 8, import_binary, "", .code = SN_BINARY_ADD, .domain = SN__ONNX_RUNTIME_DOMAIN},
    {"QLinearAveragePool", 1, 2, 5, import_pool,
     SN__WINDOW_ATTRIBUTES " ceil_mode count_include_pad channels_last", .domain = SN__ONNX_RUNTIME_DOMAIN},
    {"QLinearConcat", 1, 5, SN__ONNX_VARIADIC, import_concat, "axis", .domain = SN__ONNX_RUNTIME_DOMAIN},
    {"QLinearConv", 10, 8, 9, import_conv, CONV_ATTRIBUTES},
    {"QLinearConv", 1, 8, 9, import_conv, CONV_ATTRIBUTES " channels_last",
     .domain = SN__ONNX_RUNTIME_DOMAIN},
    {"QLinearGlobalAveragePool", 1, 5, 5, import_global_pool, "channels_last",
     .domain = SN__ONNX_RUNTIME_DOMAIN},
    {"QLinearLeakyRelu", 1, 2, 5, import_leaky_relu, "alpha", .domain = SN__ONNX_RUNTIME_DOMAIN},
    {"QLinearMul", 1, 2, 8, import_binary, "", .code = SN_BINARY_MUL, .domain = SN__ONNX_RUNTIME_DOMAIN},
    {"QLinearSigmoid", 1, 2, 5, import_sigmoid, "", .domain = SN__ONNX_RUNTIME_DOMAIN},
    {"QLinearSoftmax", 1, 2, 5, import_softmax, "axis opset", .domain = SN__ONNX_RUNTIME_DOMAIN},
    {"QLinearWhere", 1, 9, 9, import_where, "", .domain = SN__ONNX_RUNTIME_DOMAIN},
    {0},
};
