#include "kernels/ops/recurrent/layer.h"

#include <sennet/ops/movement.h>
#include <sennet/scope.h>

const sn__op_class sn__recurrent_class = {.name = "recurrent",
                                          .flags = SN__OP_WIDENS | SN__OP_IS_PRODUCT,
                                          .optional_inputs = UINT32_MAX << SN__RECURRENT_BIAS,
                                          .state_size = sizeof(sn__layer),
                                          .plan = sn__recurrent_plan,
                                          .run = sn__recurrent_run};

sn_tensor *sn_recurrent(sn_scope *scope, sn_recurrent_op op, sn_tensor *x, sn_tensor *w, sn_tensor *r,
                        sn_tensor *bias, const sn_recurrent_state *initial, sn_recurrent_state *last,
                        const sn_recurrent_options *options) {
  sn_recurrent_state from = initial ? *initial : (sn_recurrent_state){NULL, NULL};
  sn_tensor *results[3] = {NULL, NULL, NULL};
  sn_recurrent_options o;
  if (sn__scope_options(scope, sn__recurrent_class.name, &o, sizeof o, options)) {
    sn__recurrent_params params = {.op = op,
                                   .direction = o.direction,
                                   .batch_first = o.batch_first,
                                   .input_forget = o.input_forget,
                                   .linear_before_reset = o.linear_before_reset,
                                   .clip = o.clip,
                                   .activation_count = o.activations ? o.activation_count : 0};
    for (size_t i = 0; i < params.activation_count && i < SN__RECURRENT_MAX_ACTIVATIONS; i++)
      params.activations[i] = o.activations[i];
    int states = op == SN_RECURRENT_LSTM ? 2 : 1;
    sn__submit_many(scope, &sn__recurrent_class, &params, sizeof params,
                    SN__INPUTS(x, w, r, bias, o.lengths, from.h, from.c, o.peepholes), results,
                    last ? 1 + states : 1);
  }
  if (last) *last = (sn_recurrent_state){results[1], results[2]};
  return results[0];
}

sn_tensor *sn_rnn(sn_scope *scope, sn_tensor *x, sn_tensor *w, sn_tensor *r, sn_tensor *bias,
                  const sn_recurrent_state *initial, sn_recurrent_state *last,
                  const sn_recurrent_options *options) {
  return sn_recurrent(scope, SN_RECURRENT_RNN, x, w, r, bias, initial, last, options);
}

sn_tensor *sn_gru(sn_scope *scope, sn_tensor *x, sn_tensor *w, sn_tensor *r, sn_tensor *bias,
                  const sn_recurrent_state *initial, sn_recurrent_state *last,
                  const sn_recurrent_options *options) {
  return sn_recurrent(scope, SN_RECURRENT_GRU, x, w, r, bias, initial, last, options);
}

sn_tensor *sn_lstm(sn_scope *scope, sn_tensor *x, sn_tensor *w, sn_tensor *r, sn_tensor *bias,
                   const sn_recurrent_state *initial, sn_recurrent_state *last,
                   const sn_recurrent_options *options) {
  return sn_recurrent(scope, SN_RECURRENT_LSTM, x, w, r, bias, initial, last, options);
}

/* The results are the four gates of w and of r, and then the eight parts of the bias if there is one. */
static bool expand_split(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  const sn_shape *w = &op->in[0].shape, *r = &op->in[1].shape;
  if (r->rank != 3 || r->dims[1] != 4 * r->dims[2])
    return sn__reject(op, SN_ERROR_SHAPE, "r should be D x 4H x H, and is %s", sn__shape_text(r).text);
  if (w->rank != 3 || w->dims[0] != r->dims[0] || w->dims[1] != r->dims[1])
    return sn__reject(op, SN_ERROR_SHAPE, "w is %s, which does not go with an r of %s",
                      sn__shape_text(w).text, sn__shape_text(r).text);
  sn_shape bias = SN_SHAPE(r->dims[0], 2 * r->dims[1]);
  if (inputs[2] && !sn__shape_equal(&op->in[2].shape, &bias))
    return sn__reject(op, SN_ERROR_SHAPE, "bias should be %s, and is %s", sn__shape_text(&bias).text,
                      sn__shape_text(&op->in[2].shape).text);
  return sn_split(scope, inputs[0], 1, NULL, outputs, 4) == SN_OK &&
         sn_split(scope, inputs[1], 1, NULL, outputs + 4, 4) == SN_OK &&
         (!inputs[2] || sn_split(scope, inputs[2], 1, NULL, outputs + 8, 8) == SN_OK);
}

static const sn__op_class split_class = {
    .name = "lstm_split", .optional_inputs = SN__BIT(2), .expand = expand_split};

sn_status sn_lstm_split(sn_scope *scope, sn_tensor *w, sn_tensor *r, sn_tensor *bias, sn_lstm_gates *gates) {
  if (!gates) {
    sn__scope_reject(scope, SN_ERROR_ARGUMENT, "lstm_split: gates is NULL");
    return sn_scope_status(scope, NULL);
  }
  sn_tensor *parts[16] = {NULL};
  sn__submit_many(scope, &split_class, NULL, 0, SN__INPUTS(w, r, bias), parts, bias ? 16 : 8);
  for (int gate = 0; gate < 4; gate++) {
    gates->w[gate] = parts[gate];
    gates->r[gate] = parts[4 + gate];
    gates->w_bias[gate] = parts[8 + gate];
    gates->r_bias[gate] = parts[12 + gate];
  }
  return sn_scope_status(scope, NULL);
}
