/* The recurrence of an LSTM whose R is 8-bit codes. At each step, each row of h is quantised over its own
 * range. The activations are sigmoid and tanh. */
#ifndef SN_KERNELS_OPS_QUANTISED_LSTM_H
#define SN_KERNELS_OPS_QUANTISED_LSTM_H

#include "kernels/dispatch/op.h"

#include <sennet/ops/recurrent.h>

/* With gates = 4 * hidden, in ONNX's order. */
enum {
  SN__QUANTISED_LSTM_PROJECTED, /* x * W and the biases: [directions, steps, batch, gates] */
  SN__QUANTISED_LSTM_R,         /* [directions, hidden, gates] */
  SN__QUANTISED_LSTM_SCALE,     /* [directions] or [directions, gates] */
  SN__QUANTISED_LSTM_ZERO,      /* the same */
  SN__QUANTISED_LSTM_H,         /* [directions, batch, hidden], or NULL */
  SN__QUANTISED_LSTM_C          /* the same */
};

/* Its parameter is an sn_direction. Its results are h at every step, the last h and the last c. */
enum { SN__QUANTISED_LSTM_RESULTS = 3 };

extern const sn__op_class sn__quantised_lstm_class;

#endif
