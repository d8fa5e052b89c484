#include "kernels/ops/recurrent/recurrent.h"
#include "model/onnx/ops/attributes.h"

#include <strings.h>

enum { MAX_ACTIVATIONS = SN__RECURRENT_MAX_ACTIVATIONS };

static const struct function {
  const char *name;
  int parameters; /* none, alpha, or alpha and beta */
  sn_unary_op code;
} functions[] = {
    {"Affine", 2, SN_UNARY_AFFINE},
    {"Elu", 1, SN_UNARY_ELU},
    {"HardSigmoid", 2, SN_UNARY_HARD_SIGMOID},
    {"LeakyRelu", 1, SN_UNARY_LEAKY_RELU},
    {"Relu", 0, SN_UNARY_RELU},
    {"ScaledTanh", 2, SN_UNARY_SCALED_TANH},
    {"Sigmoid", 0, SN_UNARY_SIGMOID},
    {"Softplus", 0, SN_UNARY_SOFTPLUS},
    {"Softsign", 0, SN_UNARY_SOFTSIGN},
    {"Tanh", 0, SN_UNARY_TANH},
    {"ThresholdedRelu", 1, SN_UNARY_THRESHOLDED_RELU},
};

static const struct function *find_function(const char *name) {
  for (size_t i = 0; i < sizeof functions / sizeof functions[0]; i++)
    if (strcasecmp(functions[i].name, name) == 0) return &functions[i];
  return NULL;
}

/* Each function that has an alpha or a beta takes the next one of the list, while that lasts. */
static size_t read_activations(sn__import *node, sn_activation activations[MAX_ACTIVATIONS]) {
  const char *names[MAX_ACTIVATIONS];
  float alphas[MAX_ACTIVATIONS], betas[MAX_ACTIVATIONS];
  int count = sn__attr_strings(node, "activations", names, MAX_ACTIVATIONS);
  int alpha_count = sn__attr_floats(node, "activation_alpha", alphas, MAX_ACTIVATIONS);
  int beta_count = sn__attr_floats(node, "activation_beta", betas, MAX_ACTIVATIONS);
  for (int i = 0, alpha = 0, beta = 0; i < count; i++) {
    const struct function *function = find_function(names[i]);
    if (!function) {
      sn__import_reject(node, SN_ERROR_UNSUPPORTED, "the activation %s is not one of ONNX's", names[i]);
      return 0;
    }
    activations[i] = sn__default_activation(function->code);
    if (function->parameters >= 1 && alpha < alpha_count) activations[i].alpha = alphas[alpha++];
    if (function->parameters >= 2 && beta < beta_count) activations[i].beta = betas[beta++];
  }
  return (size_t)count;
}

/* The sizes come from the weights, and the attribute can only agree. */
static void check_hidden_size(sn__import *node) {
  sn_shape r = sn_tensor_shape(node->in[SN__RECURRENT_R]);
  if (r.rank != 3) return;
  int64_t hidden = sn__attr_int(node, "hidden_size", r.dims[2]);
  if (hidden != r.dims[2])
    sn__import_reject(node, SN_ERROR_SHAPE, "hidden_size is %" PRId64 ", but R is %s", hidden,
                      sn__shape_text(&r).text);
}

static void import_recurrent(sn__import *node) {
  sn__recurrent_params params = {
      .op = (sn_recurrent_op)node->row->code,
      .direction = (sn_direction)sn__attr_choice(node, "direction", "forward|reverse|bidirectional"),
      .input_forget = sn__attr_int(node, "input_forget", 0) != 0,
      .linear_before_reset = sn__attr_int(node, "linear_before_reset", 0) != 0,
      .clip = sn__attr_float(node, "clip", 0)};
  if (sn__attr_has(node, "clip") && params.clip == 0)
    sn__import_reject(node, SN_ERROR_ARGUMENT, "clip must be positive, and is 0");
  int64_t layout = sn__attr_int(node, "layout", 0);
  if (layout != 0 && layout != 1)
    sn__import_reject(node, SN_ERROR_ARGUMENT, "layout must be 0 or 1, and is %" PRId64, layout);
  params.batch_first = layout == 1;
  params.activation_count = read_activations(node, params.activations);
  /* RNN's default is a list of two whatever the direction, and exporters write it out. */
  if (params.op == SN_RECURRENT_RNN && params.direction != SN_DIRECTION_BOTH && params.activation_count == 2)
    params.activation_count = 1;
  check_hidden_size(node);

  int results = params.op == SN_RECURRENT_LSTM ? 3 : 2;
  while (results > 1 && !sn__import_wants(node, results - 1)) results--;
  sn__submit_many(node->scope, &sn__recurrent_class, &params, sizeof params, node->in,
                  SN__RECURRENT_INPUT_COUNT, node->out, results);
}

#define SHARED \
  "activation_alpha activation_beta activations clip direction=forward|reverse|bidirectional hidden_size"

const sn__onnx_op sn__onnx_recurrent_ops[] = {
    {"GRU", 7, 3, 6, import_recurrent, SHARED " linear_before_reset", .code = SN_RECURRENT_GRU},
    {"GRU", 14, 3, 6, import_recurrent, SHARED " linear_before_reset layout", .code = SN_RECURRENT_GRU},
    {"LSTM", 7, 3, 8, import_recurrent, SHARED " input_forget", .code = SN_RECURRENT_LSTM},
    {"LSTM", 14, 3, 8, import_recurrent, SHARED " input_forget layout", .code = SN_RECURRENT_LSTM},
    {"RNN", 7, 3, 6, import_recurrent, SHARED, .code = SN_RECURRENT_RNN},
    {"RNN", 14, 3, 6, import_recurrent, SHARED " layout", .code = SN_RECURRENT_RNN},
    {0},
};
