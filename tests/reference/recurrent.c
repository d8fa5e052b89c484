#include "tests/reference/recurrent.h"

#include <math.h>
#include <string.h>

static int gates_of(sn_recurrent_op op) {
  return op == SN_RECURRENT_LSTM ? 4 : op == SN_RECURRENT_GRU ? 3 : 1;
}

recurrent_layer random_layer(sn_recurrent_op op, sn_dtype dtype, int64_t steps, int64_t batch, int64_t inputs,
                             int64_t hidden, sn_recurrent_options options) {
  int64_t directions = options.direction == SN_DIRECTION_BOTH ? 2 : 1, rows = gates_of(op) * hidden;
  sn_shape state =
      options.batch_first ? SN_SHAPE(batch, directions, hidden) : SN_SHAPE(directions, batch, hidden);
  double w_bound = 1.5 / sqrt((double)inputs + 1), r_bound = 1 / sqrt((double)hidden + 1);
  recurrent_layer l = {.op = op, .options = options};
  l.options.size = sizeof options;
  l.x = array_random(
      dtype, options.batch_first ? SN_SHAPE(batch, steps, inputs) : SN_SHAPE(steps, batch, inputs), -1, 1);
  l.w = array_random(dtype, SN_SHAPE(directions, rows, inputs), -w_bound, w_bound);
  l.r = array_random(dtype, SN_SHAPE(directions, rows, hidden), -r_bound, r_bound);
  l.bias = array_random(dtype, SN_SHAPE(directions, 2 * rows), -0.5, 0.5);
  l.h = array_random(dtype, state, -1, 1);
  if (op == SN_RECURRENT_LSTM) l.c = array_random(dtype, state, -2, 2);
  return l;
}

static double bounded(double x, double low, double high) {
  return x < low ? low : x > high ? high : x;
}

static double apply(sn_activation f, double x) {
  switch (f.op) {
  case SN_UNARY_SIGMOID: return 1 / (1 + exp(-x));
  case SN_UNARY_TANH: return tanh(x);
  case SN_UNARY_RELU: return x < 0 ? 0 : x;
  case SN_UNARY_AFFINE: return f.alpha * x + f.beta;
  case SN_UNARY_LEAKY_RELU: return x < 0 ? f.alpha * x : x;
  case SN_UNARY_THRESHOLDED_RELU: return x > f.alpha ? x : 0;
  case SN_UNARY_SCALED_TANH: return f.alpha * tanh(f.beta * x);
  case SN_UNARY_HARD_SIGMOID: return bounded(f.alpha * x + f.beta, 0, 1);
  case SN_UNARY_ELU: return x < 0 ? f.alpha * expm1(x) : x;
  case SN_UNARY_SOFTSIGN: return x / (1 + fabs(x));
  case SN_UNARY_SOFTPLUS: return log1p(exp(x));
  default: return x;
  }
}

/* One direction of one sequence, at one step. */
typedef struct cell {
  const recurrent_layer *layer;
  int64_t direction, inputs, hidden;
  const double *x;
  double *h, *c;
} cell;

static sn_activation activation(const cell *at, int index) {
  const recurrent_layer *l = at->layer;
  int each = l->op == SN_RECURRENT_LSTM ? 3 : l->op == SN_RECURRENT_GRU ? 2 : 1;
  if (l->options.activations) return l->options.activations[at->direction * each + index];
  return (sn_activation){index == 0 && l->op != SN_RECURRENT_RNN ? SN_UNARY_SIGMOID : SN_UNARY_TANH};
}

static double gate(const cell *at, int index, double sum) {
  double clip = at->layer->options.clip;
  return apply(activation(at, index), clip > 0 ? bounded(sum, -clip, clip) : sum);
}

/* A row of W times x, or with a `state`, a row of R times that; and then the row's bias. */
static double term(const cell *at, int which, int64_t unit, const double *state) {
  const recurrent_layer *l = at->layer;
  int64_t rows = gates_of(l->op) * at->hidden, row = which * at->hidden + unit;
  int64_t depth = state ? at->hidden : at->inputs;
  const double *weights = (state ? l->r : l->w).data + (at->direction * rows + row) * depth;
  double sum = l->bias.data ? l->bias.data[(2 * at->direction + (state != NULL)) * rows + row] : 0;
  for (int64_t k = 0; k < depth; k++) sum += weights[k] * (state ? state : at->x)[k];
  return sum;
}

static double both_terms(const cell *at, int which, int64_t unit) {
  return term(at, which, unit, NULL) + term(at, which, unit, at->h);
}

static double lstm_gate(const cell *at, int which, int64_t unit) {
  const double *peepholes = at->layer->peepholes.data;
  double peep = peepholes ? peepholes[(3 * at->direction + which) * at->hidden + unit] * at->c[unit] : 0;
  return gate(at, 0, both_terms(at, which, unit) + peep);
}

static double lstm_unit(const cell *at, int64_t unit) {
  double input = lstm_gate(at, 0, unit);
  double forget = at->layer->options.input_forget ? 1 - input : lstm_gate(at, 2, unit);
  at->c[unit] = forget * at->c[unit] + input * gate(at, 1, both_terms(at, 3, unit));
  return lstm_gate(at, 1, unit) * apply(activation(at, 2), at->c[unit]);
}

static double gru_unit(const cell *at, int64_t unit, const double *reset_h) {
  double update = gate(at, 0, both_terms(at, 0, unit));
  double recalled = at->layer->options.linear_before_reset
                        ? gate(at, 0, both_terms(at, 1, unit)) * term(at, 2, unit, at->h)
                        : term(at, 2, unit, reset_h);
  return (1 - update) * gate(at, 1, term(at, 2, unit, NULL) + recalled) + update * at->h[unit];
}

static void take_step(const cell *at, double *y, double *reset_h) {
  sn_recurrent_op op = at->layer->op;
  for (int64_t unit = 0; op == SN_RECURRENT_GRU && unit < at->hidden; unit++)
    reset_h[unit] = gate(at, 0, both_terms(at, 1, unit)) * at->h[unit];
  for (int64_t unit = 0; unit < at->hidden; unit++)
    y[unit] = op == SN_RECURRENT_LSTM  ? lstm_unit(at, unit)
              : op == SN_RECURRENT_GRU ? gru_unit(at, unit, reset_h)
                                       : gate(at, 0, both_terms(at, 0, unit));
  memcpy(at->h, y, (size_t)at->hidden * sizeof(double));
}

static array starting_state(array initial, sn_dtype dtype, sn_shape shape) {
  array state = array_zeros(dtype, shape);
  if (initial.data) memcpy(state.data, initial.data, (size_t)state.count * sizeof(double));
  return state;
}

recurrent_results reference_recurrent(const recurrent_layer *l) {
  bool by_batch = l->options.batch_first;
  int64_t steps = l->x.shape.dims[by_batch], batch = l->x.shape.dims[!by_batch], inputs = l->x.shape.dims[2];
  int64_t directions = l->r.shape.dims[0], hidden = l->r.shape.dims[2];
  sn_shape state = by_batch ? SN_SHAPE(batch, directions, hidden) : SN_SHAPE(directions, batch, hidden);
  recurrent_results out = {array_zeros(l->x.dtype, by_batch ? SN_SHAPE(batch, steps, directions, hidden)
                                                            : SN_SHAPE(steps, directions, batch, hidden)),
                           starting_state(l->h, l->x.dtype, state), starting_state(l->c, l->x.dtype, state)};
  double *reset_h = array_zeros(SN_F64, SN_SHAPE(hidden)).data;
  for (int64_t d = 0; d < directions; d++)
    for (int64_t b = 0; b < batch; b++) {
      int64_t length = l->lengths.data ? (int64_t)l->lengths.data[b] : steps;
      int64_t offset = (by_batch ? b * directions + d : d * batch + b) * hidden;
      cell at = {l, d, inputs, hidden, NULL, out.h.data + offset, out.c.data + offset};
      for (int64_t i = 0; i < length; i++) {
        int64_t t = d == 1 || l->options.direction == SN_DIRECTION_REVERSE ? length - 1 - i : i;
        int64_t y_row = by_batch ? (b * steps + t) * directions + d : (t * directions + d) * batch + b;
        at.x = l->x.data + (by_batch ? b * steps + t : t * batch + b) * inputs;
        take_step(&at, out.y.data + y_row * hidden, reset_h);
      }
    }
  return out;
}
