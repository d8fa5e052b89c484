/* Quantising, dequantising, and the products of quantised matrices. */
#include "kernels/ops/elementwise/as_type.h"
#include "kernels/ops/quantised/lstm.h"
#include "kernels/ops/quantised/product.h"
#include "kernels/ops/quantised/quantise.h"
#include "kernels/ops/recurrent/recurrent.h"
#include "model/onnx/import.h"
#include "model/onnx/narrow.h"

#include <string.h>

static sn__quantise_params read_granularity(sn__import *node) {
  return (sn__quantise_params){.block_size = sn__attr_int(node, "block_size", 0),
                               .axis = sn__attr_small(node, "axis", 1)};
}

/* An attribute that names a type, where 0 names none. */
static sn_dtype optional_dtype(sn__import *node, const char *name, sn_dtype fallback) {
  return sn__attr_int(node, name, 0) ? sn__attr_dtype(node, name, fallback) : fallback;
}

static sn_tensor *as_float(sn__import *node, sn_tensor *x) {
  return sn__dtype_in(sn_tensor_dtype(x), SN__SINGLES) ? x : sn_cast(node->scope, x, SN_F32);
}

static void import_quantise(sn__import *node) {
  sn_tensor *scale = node->in[SN__QUANTISE_SCALE], *zero = node->in[SN__QUANTISE_ZERO];
  sn__quantise_params params = read_granularity(node);
  const sn__narrow_type narrow = sn__narrow_type_of(sn__attr_int(node, "output_dtype", 0));
  params.dtype = narrow.bits ? narrow.dtype : optional_dtype(node, "output_dtype", SN_DTYPE_NONE);
  params.bits = narrow.bits ? narrow.bits : sn__narrow_bits(zero);
  if (params.bits && sn__dtype_in(narrow.bits ? narrow.dtype : sn_tensor_dtype(zero), SN__FLOATS))
    sn__import_reject(node, SN_ERROR_UNSUPPORTED, "%d-bit floats may be weights, but not results",
                      params.bits);
  const sn_dtype precision = optional_dtype(node, "precision", sn_tensor_dtype(scale));
  if (sn__dtype_in(precision, SN__HALVES)) params.precision = precision;
  node->out[0] =
      sn__submit(node->scope, &sn__quantise_class, &params, sizeof params,
                 SN__INPUTS(as_float(node, node->in[SN__QUANTISE_X]), as_float(node, scale), zero));
}

static void import_dequantise(sn__import *node) {
  sn__quantise_params params = read_granularity(node);
  params.dtype = optional_dtype(node, "output_dtype", SN_DTYPE_NONE);
  if (sn__dtype_in(sn_tensor_dtype(node->in[SN__QUANTISE_X]), SN__INTEGERS))
    params.bits = sn__narrow_bits(node->in[SN__QUANTISE_X]);
  node->out[0] =
      sn__submit(node->scope, &sn__dequantise_class, &params, sizeof params, node->in, SN__QUANTISE_INPUTS);
}

static void import_quantise_dynamic(sn__import *node) {
  node->out[0] = sn_quantise_dynamic(node->scope, node->in[0], &node->out[1], &node->out[2]);
}

static void import_gather_blocks(sn__import *node) {
  sn_tensor *const *in = node->in;
  const int narrow_bits = sn__narrow_bits(in[0]);
  const sn__gather_codes_params params = {
      .coding = {.block_size = sn__attr_int(node, "block_size", 128),
                 .axis = sn__attr_small(node, "quantize_axis", 1),
                 .bits = narrow_bits ? narrow_bits : sn__attr_small(node, "bits", 4)},
      .axis = sn__attr_small(node, "gather_axis", 0),
      .packed = !narrow_bits};
  node->out[0] = sn__submit(node->scope, &sn__gather_codes_class, &params, sizeof params,
                            SN__INPUTS(in[0], in[2], in[3], in[1]));
}

/* Products */

static void import_matmul_integer(sn__import *node) {
  sn_tensor *const *in = node->in;
  node->out[0] =
      sn_matmul_integer(node->scope, in[0], in[1],
                        SN_OPTIONS(sn_matmul_integer_options, .a_zero_point = in[2], .b_zero_point = in[3]));
}

static void import_matmul_to_float(sn__import *node) {
  sn_tensor *const *in = node->in;
  node->out[0] = sn_matmul_integer(node->scope, in[0], in[1],
                                   SN_OPTIONS(sn_matmul_integer_options, .a_scale = in[2], .b_scale = in[3],
                                              .a_zero_point = in[4], .b_zero_point = in[5], .bias = in[6]));
}

static sn_tensor *dynamic_product(sn_scope *scope, sn_tensor *x, sn_tensor *codes, sn_tensor *scale,
                                  sn_tensor *zero, sn_tensor *bias) {
  sn_matmul_integer_options options = {
      .size = sizeof options, .b_scale = scale, .b_zero_point = zero, .bias = bias};
  sn_tensor *a = sn_quantise_dynamic(scope, x, &options.a_scale, &options.a_zero_point);
  return sn_matmul_integer(scope, a, codes, &options);
}

static void import_dynamic_matmul(sn__import *node) {
  sn_tensor *const *in = node->in;
  node->out[0] = dynamic_product(node->scope, in[0], in[1], in[2], in[3], in[4]);
}

/* The sums are multiplied by one factor, a_scale * b_scale / y_scale, and then rounded. */
static void import_linear_matmul(sn__import *node) {
  enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, Y_SCALE, Y_ZERO };
  sn_scope *scope = node->scope;
  sn_tensor *const *in = node->in;
  sn_tensor *one = sn_constant(scope, SN_F32, SN_SCALAR, &(float){1});
  sn_matmul_integer_options options = {
      .size = sizeof options, .a_zero_point = in[A_ZERO], .b_zero_point = in[B_ZERO]};
  if (sn__rank_of(in[A_SCALE]) == 0 || (sn__constant_data(in[A_SCALE]) && in[A_SCALE]->count == 1)) {
    options.a_scale = one;
    options.b_scale = sn_div(scope, sn_mul(scope, in[A_SCALE], in[B_SCALE]), in[Y_SCALE]);
  } else {
    options.a_scale = sn_div(scope, sn_cast(scope, in[A_SCALE], SN_F32), in[Y_SCALE]);
    options.b_scale = in[B_SCALE];
  }
  node->out[0] = sn_quantise(scope, sn_matmul_integer(scope, in[A], in[B], &options), one, in[Y_ZERO], NULL);
}

static void import_matmul_bits(sn__import *node) {
  enum { X, CODES, SCALES, ZEROS, GROUPS, BIAS, INT8_ACCURACY = 4 };
  sn_tensor *const *in = node->in;
  const sn__dense_blocks_params params = {.inputs = sn__attr_int(node, "K", 0),
                                          .bits = sn__attr_small(node, "bits", 4),
                                          .quantise_x =
                                              sn__attr_int(node, "accuracy_level", 0) == INT8_ACCURACY};
  const int64_t outputs = sn__attr_int(node, "N", -1), block_size = sn__attr_int(node, "block_size", 0);
  if (in[GROUPS]) {
    sn__import_reject(node, SN_ERROR_UNSUPPORTED, "g_idx, which reorders the blocks, is not supported");
    return;
  }
  if (params.bits != 2 && params.bits != 4 && params.bits != 8) {
    sn__import_reject(node, SN_ERROR_UNSUPPORTED, "codes of %d bits are not supported", params.bits);
    return;
  }
  if (params.inputs <= 0 || outputs < 0 || block_size <= 0 || block_size % 8) {
    sn__import_reject(node, SN_ERROR_ARGUMENT,
                      "K is %" PRId64 ", N %" PRId64 " and block_size %" PRId64 ", which describe no weights",
                      params.inputs, outputs, block_size);
    return;
  }
  const sn_shape given = sn_tensor_shape(in[CODES]);
  const sn_shape shape =
      SN_SHAPE(outputs, sn__ceil_div(params.inputs, block_size), sn__size_mul(block_size / 8, params.bits));
  if (sn__size_mul(sn__size_mul(shape.dims[0], shape.dims[1]), shape.dims[2]) != sn_shape_count(given))
    sn__import_reject(node, SN_ERROR_SHAPE, "B should be %s, and is %s", sn__shape_text(&shape).text,
                      sn__shape_text(&given).text);
  sn_tensor *codes = sn__shape_equal(&given, &shape) ? in[CODES] : sn_reshape(node->scope, in[CODES], shape);
  node->out[0] = sn__submit(node->scope, &sn__dense_blocks_class, &params, sizeof params,
                            SN__INPUTS(in[X], codes, in[SCALES], in[ZEROS], in[BIAS], NULL));
}

/* What each byte of bitsandbytes' codes stands for, as [256, 2]: the high four bits come first. */
static sn_tensor *pairs_of_values(sn_scope *scope, bool is_normal) {
  enum { CODES = 16 };
  static const float fp4[CODES] = {0, 1.0F / 192,  2.0F / 3,  1,  1.0F / 3,  0.5F,  1.0F / 6,  0.25F,
                                   0, -1.0F / 192, -2.0F / 3, -1, -1.0F / 3, -0.5F, -1.0F / 6, -0.25F};
  /* Quantiles of the normal distribution. */
  static const float nf4[CODES] = {
      -1,         -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
      0.0795803F, 0.1609302F,  0.2461123F,   0.33791524F, 0.44070983F,  0.562617F,    0.72295684F,   1};
  const float *values = is_normal ? nf4 : fp4;
  float pairs[CODES * CODES][2];
  for (int byte = 0; byte < CODES * CODES; byte++) {
    pairs[byte][0] = values[byte / CODES];
    pairs[byte][1] = values[byte % CODES];
  }
  return sn_constant(scope, SN_F32, SN_SHAPE((int64_t)CODES * CODES, 2), pairs);
}

/* The codes are not evenly spaced, so no integer kernel serves. The weights fold to floats. */
static void import_matmul_codebook(sn__import *node) {
  enum { X, CODES, PEAKS };
  enum { FP4, NF4 };
  sn_scope *scope = node->scope;
  sn_tensor *const *in = node->in;
  const int64_t inputs = sn__attr_int(node, "K", 0), outputs = sn__attr_int(node, "N", 0);
  const int64_t block_size = sn__attr_int(node, "block_size", 0), type = sn__attr_int(node, "quant_type", -1);
  const int64_t blocks = sn_shape_count(sn_tensor_shape(in[PEAKS]));
  if (type != FP4 && type != NF4)
    sn__import_reject(node, SN_ERROR_ARGUMENT, "quant_type is %" PRId64 ", and not 0 or 1", type);
  if (sn_tensor_dtype(in[CODES]) != SN_U8) sn__import_reject(node, SN_ERROR_TYPE, "B should be u8");
  if (inputs <= 0 || outputs <= 0 || block_size <= 0 ||
      sn__size_mul(inputs, outputs) != sn__size_mul(blocks, block_size)) {
    sn__import_reject(node, SN_ERROR_UNSUPPORTED,
                      "K is %" PRId64 " and N %" PRId64 ", which do not make %" PRId64
                      " whole blocks of %" PRId64,
                      inputs, outputs, blocks, block_size);
    return;
  }
  sn_tensor *values =
      sn_gather(scope, pairs_of_values(scope, type == NF4), sn_cast(scope, in[CODES], SN_I32), 0);
  sn_tensor *peaks = sn_reshape(scope, sn_cast(scope, in[PEAKS], SN_F32), SN_SHAPE(blocks, 1));
  sn_tensor *weights = sn_mul(scope, sn_reshape(scope, values, SN_SHAPE(blocks, block_size)), peaks);
  weights = sn__as_type(scope, sn_reshape(scope, weights, SN_SHAPE(outputs, inputs)), sn_tensor_dtype(in[X]));
  node->out[0] = sn_matmul(scope, in[X], weights, SN_OPTIONS(sn_matmul_options, .transpose_b = true));
}

/* The LSTM. Its first inputs are the standard operator's, with W and R as [directions, inputs, gates]. */

enum { W_SCALE = SN__RECURRENT_INPUT_COUNT, W_ZERO, R_SCALE, R_ZERO, LSTM_INPUTS };

/* [directions] or [directions, gates], as [directions, 1, 1 or gates]. */
static sn_tensor *by_direction(sn_scope *scope, sn_tensor *x) {
  return sn_unsqueeze(scope, x, sn__rank_of(x) == 1 ? SN_AXES(1, 2) : SN_AXES(1));
}

static sn_tensor *float_weights(sn_scope *scope, sn_tensor *codes, sn_tensor *scale, sn_tensor *zero) {
  sn_tensor *centred =
      sn_sub(scope, sn_cast(scope, codes, SN_F32), sn_cast(scope, by_direction(scope, zero), SN_F32));
  return sn_transpose(scope, sn_mul(scope, centred, by_direction(scope, scale)), SN_AXES(0, 2, 1));
}

/* What few models set is left to the standard operator, on dequantised weights. */
static void import_float_lstm(sn__import *node) {
  sn_tensor *in[16] = {0};
  memcpy(in, node->in, SN__RECURRENT_INPUT_COUNT * sizeof in[0]);
  in[SN__RECURRENT_W] = float_weights(node->scope, in[SN__RECURRENT_W], node->in[W_SCALE], node->in[W_ZERO]);
  in[SN__RECURRENT_R] = float_weights(node->scope, in[SN__RECURRENT_R], node->in[R_SCALE], node->in[R_ZERO]);
  sn__import standard = *node;
  standard.in = in;
  standard.input_count = SN__RECURRENT_INPUT_COUNT;
  standard.row = sn__onnx_recurrent_ops;
  while (strcmp(standard.row->name, "LSTM") != 0) standard.row++;
  if (in[SN__RECURRENT_W] && in[SN__RECURRENT_R]) standard.row->import(&standard);
}

static bool is_usual_lstm(sn__import *node) {
  static const char *const usual[] = {"Sigmoid", "Tanh", "Tanh"};
  const char *names[SN__RECURRENT_MAX_ACTIVATIONS];
  const int count = sn__attr_strings(node, "activations", names, SN__RECURRENT_MAX_ACTIVATIONS);
  for (int i = 0; i < count; i++)
    if (strcmp(names[i], usual[i % 3]) != 0) return false;
  return !node->in[SN__RECURRENT_LENGTHS] && !node->in[SN__RECURRENT_PEEPHOLES] &&
         !sn__attr_has(node, "clip") && sn__attr_int(node, "input_forget", 0) == 0;
}

/* x * W and both biases, as [directions, steps, batch, gates]. */
static sn_tensor *projection(sn_scope *scope, sn_tensor *const *in) {
  const sn_axes steps = SN_AXES(1);
  sn_tensor *bias = in[SN__RECURRENT_BIAS];
  if (bias) {
    const sn_shape shape = sn_tensor_shape(bias);
    sn_tensor *both = sn_reshape(scope, bias, SN_SHAPE(shape.dims[0], 2, 1, shape.dims[1] / 2));
    bias = sn_add(scope, sn_slice(scope, both, 1, 0, 1), sn_slice(scope, both, 1, 1, 2));
  }
  return dynamic_product(scope, in[SN__RECURRENT_X], sn_unsqueeze(scope, in[SN__RECURRENT_W], steps),
                         sn_unsqueeze(scope, by_direction(scope, in[W_SCALE]), steps),
                         sn_unsqueeze(scope, by_direction(scope, in[W_ZERO]), steps), bias);
}

static void import_lstm(sn__import *node) {
  sn_tensor *const *in = node->in;
  for (int i = W_SCALE; i < LSTM_INPUTS; i++) {
    if (sn__rank_of(in[i]) == 1 || sn__rank_of(in[i]) == 2) continue;
    sn__import_reject(node, SN_ERROR_SHAPE, "input %d should be [directions] or [directions, gates]", i);
    return;
  }
  if (!is_usual_lstm(node)) {
    import_float_lstm(node);
    return;
  }
  if (sn__rank_of(in[SN__RECURRENT_X]) != 3 ||
      (in[SN__RECURRENT_BIAS] && sn__rank_of(in[SN__RECURRENT_BIAS]) != 2)) {
    sn__import_reject(node, SN_ERROR_SHAPE, "X should have 3 axes, and B 2");
    return;
  }
  const sn_direction direction =
      (sn_direction)sn__attr_choice(node, "direction", "forward|reverse|bidirectional");
  sn__submit_many(node->scope, &sn__quantised_lstm_class, &direction, sizeof direction,
                  SN__INPUTS(projection(node->scope, in), in[SN__RECURRENT_R], in[R_SCALE], in[R_ZERO],
                             in[SN__RECURRENT_H], in[SN__RECURRENT_C]),
                  node->out, SN__QUANTISED_LSTM_RESULTS);
}

#define RUNTIME .domain = SN__ONNX_RUNTIME_DOMAIN

const sn__onnx_op sn__onnx_quantised_ops[] = {
    {"DequantizeLinear", 10, 2, 3, import_dequantise, "axis block_size output_dtype"},
    {"DynamicQuantizeLinear", 11, 1, 1, import_quantise_dynamic, ""},
    {"MatMulInteger", 10, 2, 4, import_matmul_integer, ""},
    {"QLinearMatMul", 10, 8, 8, import_linear_matmul, ""},
    {"QuantizeLinear", 10, 2, 3, import_quantise, "axis block_size output_dtype precision saturate"},
    {"DequantizeLinear", 1, 2, 3, import_dequantise, "axis", RUNTIME},
    {"DynamicQuantizeLSTM", 1, 3, LSTM_INPUTS, import_lstm,
     "activation_alpha activation_beta activations clip direction=forward|reverse|bidirectional hidden_size "
     "input_forget",
     RUNTIME},
    {"DynamicQuantizeMatMul", 1, 3, 5, import_dynamic_matmul, "", RUNTIME},
    {"GatherBlockQuantized", 1, 3, 4, import_gather_blocks, "bits block_size gather_axis quantize_axis",
     RUNTIME},
    {"MatMulBnb4", 1, 3, 3, import_matmul_codebook, "K N block_size quant_type", RUNTIME},
    {"MatMulIntegerToFloat", 1, 4, 7, import_matmul_to_float, "", RUNTIME},
    {"MatMulNBits", 1, 3, 6, import_matmul_bits, "K N accuracy_level bits block_size", RUNTIME},
    {"QuantizeLinear", 1, 2, 3, import_quantise, "axis", RUNTIME},
    {0},
};
