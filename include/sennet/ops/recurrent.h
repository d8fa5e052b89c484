/* Recurrent layers, with the equations and the weight layouts of ONNX.
 *
 * Like every op, these submit jobs and never block, on whichever thread has the scope. They borrow their
 * operands, and return a tensor that the scope owns, or NULL with the cause recorded in the scope.
 *
 * With D directions, G gates and H hidden units, the tensors are f32, f16 or bf16, and shaped so:
 *
 *                 by default               with batch_first
 *   x             [steps, batch, inputs]   [batch, steps, inputs]
 *   the result    [steps, D, batch, H]     [batch, steps, D, H]
 *   each state    [D, batch, H]            [batch, D, H]
 *   w             [D, G * H, inputs]
 *   r             [D, G * H, H]
 *   bias          [D, 2 * G * H]: that of w, and then that of r. It may be NULL.
 *
 * Constant weights are packed once, so mark them with sn_tensor_make_constant. */
#ifndef SENNET_OPS_RECURRENT_H
#define SENNET_OPS_RECURRENT_H

#include <sennet/ops/elementwise.h>

SN_BEGIN_DECLS

typedef enum sn_recurrent_op {
  SN_RECURRENT_RNN = 1, /* one gate; its activation is tanh */
  SN_RECURRENT_GRU = 2, /* update, reset and candidate; sigmoid for the first two, and tanh */
  SN_RECURRENT_LSTM = 3 /* input, output, forget and cell; sigmoid for the first three, tanh, and tanh of c */
} sn_recurrent_op;

typedef enum sn_direction {
  SN_DIRECTION_FORWARD = 0,
  SN_DIRECTION_REVERSE = 1,
  SN_DIRECTION_BOTH = 2
} sn_direction;

/* What a layer carries from step to step. Only an LSTM has `c`. */
typedef struct sn_recurrent_state {
  sn_tensor *h, *c;
} sn_recurrent_state;

typedef struct sn_recurrent_options {
  size_t size;
  sn_direction direction;
  bool batch_first;
  bool input_forget;        /* LSTM: the forget gate is 1 minus the input gate */
  bool linear_before_reset; /* GRU: the reset gate scales r * h + its bias, as in PyTorch, and not h */
  float clip;               /* if not 0, bounds the magnitude of each gate before its activation */
  /* In place of the usual ones: 1 for an RNN, 2 for a GRU and 3 for an LSTM, for each direction in turn. */
  const sn_activation *activations;
  size_t activation_count;
  /* i32 or i64 [batch], each from 0 to `steps`. Past its length, a sequence's result is 0 and its state stays
   * as it is. In reverse it starts from its own last step. */
  sn_tensor *lengths;
  /* LSTM: [D, 3 * H], the weights of c in the input, output and forget gates. */
  sn_tensor *peepholes;
} sn_recurrent_options;

/* Runs one layer, and returns h at every step. A NULL `initial`, or a NULL in it, stands for zeros. Unless
 * `last` is NULL, it gets the state after the last step, which the scope owns. The two may be one struct. */
SN_API sn_tensor *sn_recurrent(sn_scope *scope, sn_recurrent_op op, sn_tensor *x, sn_tensor *w, sn_tensor *r,
                               sn_tensor *bias, const sn_recurrent_state *initial, sn_recurrent_state *last,
                               const sn_recurrent_options *options);

/* sn_recurrent by name. */
SN_API sn_tensor *sn_rnn(sn_scope *scope, sn_tensor *x, sn_tensor *w, sn_tensor *r, sn_tensor *bias,
                         const sn_recurrent_state *initial, sn_recurrent_state *last,
                         const sn_recurrent_options *options);
SN_API sn_tensor *sn_gru(sn_scope *scope, sn_tensor *x, sn_tensor *w, sn_tensor *r, sn_tensor *bias,
                         const sn_recurrent_state *initial, sn_recurrent_state *last,
                         const sn_recurrent_options *options);
SN_API sn_tensor *sn_lstm(sn_scope *scope, sn_tensor *x, sn_tensor *w, sn_tensor *r, sn_tensor *bias,
                          const sn_recurrent_state *initial, sn_recurrent_state *last,
                          const sn_recurrent_options *options);

/* An LSTM's weights gate by gate, in the order input, output, forget, cell. */
typedef struct sn_lstm_gates {
  sn_tensor *w[4];                  /* [D, H, inputs] */
  sn_tensor *r[4];                  /* [D, H, H] */
  sn_tensor *w_bias[4], *r_bias[4]; /* [D, H], or NULL where there is no bias */
} sn_lstm_gates;

/* Takes an LSTM's weights apart, into tensors that the scope owns. On failure they are all NULL. */
SN_API sn_status sn_lstm_split(sn_scope *scope, sn_tensor *w, sn_tensor *r, sn_tensor *bias,
                               sn_lstm_gates *gates);

SN_END_DECLS
#endif
