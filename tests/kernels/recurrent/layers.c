#include "tests/reference/recurrent.h"
#include "tests/support/test.h"

#include <math.h>

#define USUAL ((sn_recurrent_options){0})

/* The four cells: a GRU is two, by where its reset gate acts. */
enum { CELL_COUNT = 4 };

static recurrent_layer layer_of(int cell, sn_dtype dtype, int64_t steps, int64_t batch, int64_t inputs,
                                int64_t hidden, sn_recurrent_options options) {
  static const sn_recurrent_op ops[] = {SN_RECURRENT_RNN, SN_RECURRENT_GRU, SN_RECURRENT_GRU,
                                        SN_RECURRENT_LSTM};
  options.linear_before_reset = cell == 2;
  return random_layer(ops[cell], dtype, steps, batch, inputs, hidden, options);
}

static sn_tensor *submit(const recurrent_layer *l, sn_tensor *x, sn_recurrent_state *last) {
  sn_tensor *(*put_weight)(array) = random_int(0, 1) ? put_constant : put;
  sn_recurrent_options options = l->options;
  options.lengths = put(l->lengths);
  options.peepholes = put_weight(l->peepholes);
  sn_recurrent_state initial = {put(l->h), put(l->c)};
  return sn_recurrent(test_scope(), l->op, x, put_weight(l->w), put_weight(l->r), put_weight(l->bias),
                      &initial, last, &options);
}

static void expect_reference_from(const recurrent_layer *l, sn_tensor *x) {
  recurrent_results want = reference_recurrent(l);
  sn_recurrent_state last;
  expect_close(submit(l, x, &last), want.y, 2e-5, 1e-5);
  expect_close(last.h, want.h, 2e-5, 1e-5);
  if (l->op == SN_RECURRENT_LSTM)
    expect_close(last.c, want.c, 2e-5, 1e-5);
  else
    ck_assert_ptr_null(last.c);
  ck_assert_int_eq(test_end_scope(), SN_OK);
}

static void expect_reference(const recurrent_layer *l) {
  expect_reference_from(l, put(l->x));
}

static array random_lengths(int64_t batch, int64_t steps) {
  array lengths = array_zeros(random_int(0, 1) ? SN_I32 : SN_I64, SN_SHAPE(batch));
  for (int64_t i = 0; i < batch; i++) lengths.data[i] = (double)random_int(0, steps);
  return lengths;
}

static recurrent_layer varied_layer(int cell, sn_dtype dtype, int64_t hidden) {
  sn_recurrent_options options = {.direction = (sn_direction)random_int(0, 2),
                                  .batch_first = random_int(0, 1)};
  int64_t steps = random_int(1, 4), batch = random_int(0, 2) ? random_int(1, 7) : random_int(8, 20);
  recurrent_layer l = layer_of(cell, dtype, steps, batch, random_int(1, 9), hidden, options);
  if (!random_int(0, 3)) l.bias = NO_ARRAY;
  if (!random_int(0, 3)) l.h = NO_ARRAY;
  if (!random_int(0, 3)) l.c = NO_ARRAY;
  if (!random_int(0, 2)) l.lengths = random_lengths(batch, steps);
  return l;
}

TEST_EACH_ISA(layers_match_the_reference_at_every_remainder) {
  for (int64_t hidden = 1; hidden <= 84; hidden += hidden < 20 ? 1 : 7)
    for (int cell = 0; cell < CELL_COUNT; cell++) {
      recurrent_layer l = varied_layer(cell, SN_F32, hidden);
      expect_reference(&l);
    }
}

TEST_EACH_ISA(activations_clip_peepholes_and_coupling_match_the_reference) {
  static const sn_activation choices[] = {{SN_UNARY_SIGMOID},
                                          {SN_UNARY_TANH},
                                          {SN_UNARY_RELU},
                                          {SN_UNARY_AFFINE, 0.3f, 0.1f},
                                          {SN_UNARY_LEAKY_RELU, 0.2f},
                                          {SN_UNARY_SCALED_TANH, 0.8f, 1.5f},
                                          {SN_UNARY_HARD_SIGMOID, 0.2f, 0.5f},
                                          {SN_UNARY_ELU, 0.7f},
                                          {SN_UNARY_SOFTSIGN},
                                          {SN_UNARY_SOFTPLUS},
                                          {SN_UNARY_IDENTITY}};
  for (int round = 0; round < 120; round++) {
    recurrent_layer l = varied_layer(round % CELL_COUNT, SN_F32, random_int(1, 20));
    int64_t directions = l.r.shape.dims[0], hidden = l.r.shape.dims[2];
    sn_activation activations[6];
    for (int i = 0; i < 6; i++) activations[i] = choices[random_int(0, COUNT_OF(choices) - 1)];
    if (random_int(0, 1)) {
      l.options.activations = activations;
      l.options.activation_count = (size_t)directions * (l.op == SN_RECURRENT_LSTM  ? 3
                                                         : l.op == SN_RECURRENT_GRU ? 2
                                                                                    : 1);
    }
    /* Unbounded activations would otherwise grow past any tolerance. */
    if (l.options.activations || random_int(0, 1)) l.options.clip = (float)random_real(0.3, 1.5);
    if (l.op == SN_RECURRENT_LSTM) {
      l.options.input_forget = random_int(0, 1);
      if (random_int(0, 1)) l.peepholes = array_random(SN_F32, SN_SHAPE(directions, 3 * hidden), -1, 1);
    }
    expect_reference(&l);
  }
}

/* Hidden units in parts, the batch in groups, the projection in blocks of rows, and steps in several spans.
 */
static const int64_t large_sizes[][4] = {
    {3, 1, 20, 390}, {1, 2, 70, 130}, {2, 9, 5, 200}, {5, 70, 3, 24}, {3500, 1, 2, 5}};

TEST_EACH_ISA(every_way_to_share_the_work_matches_the_reference) {
  for (size_t i = 0; i < COUNT_OF(large_sizes); i++)
    for (int cell = 0; cell < CELL_COUNT; cell++) {
      const int64_t *size = large_sizes[i];
      sn_recurrent_options options = {.direction = (sn_direction)((i + (size_t)cell) % 3)};
      recurrent_layer l = layer_of(cell, SN_F32, size[0], size[1], size[2], size[3], options);
      if (size[1] > 2) l.lengths = random_lengths(size[1], size[0]);
      expect_reference(&l);
    }
}

static recurrent_layer shared_layer;

static sn_tensor *submit_shared_layer(void) {
  return submit(&shared_layer, put(shared_layer.x), NULL);
}

TEST(layers_give_the_same_bits_on_any_threads) {
  for (size_t i = 0; i < COUNT_OF(large_sizes); i++)
    for (int cell = 1; cell < CELL_COUNT; cell++) {
      const int64_t *size = large_sizes[i];
      shared_layer = layer_of(cell, SN_F32, size[0], size[1], size[2], size[3], USUAL);
      expect_same_bits_on_any_threads(submit_shared_layer);
    }
}

TEST(halves_are_rounded_only_at_the_end) {
  for (int round = 0; round < 2 * CELL_COUNT; round++) {
    recurrent_layer l = varied_layer(round / 2, round % 2 ? SN_F16 : SN_BF16, 11);
    expect_reference(&l);
  }
}

TEST(any_size_may_be_zero) {
  for (int zero = 0; zero < 4; zero++)
    for (int cell = 0; cell < CELL_COUNT; cell++) {
      int64_t size[4] = {2, 3, 4, 5};
      size[zero] = 0;
      recurrent_layer l = layer_of(cell, SN_F32, size[0], size[1], size[2], size[3],
                                   (sn_recurrent_options){.direction = SN_DIRECTION_BOTH});
      expect_reference(&l);
    }
}

TEST_EACH_ISA(nan_and_infinity_stay_in_their_own_sequence) {
  for (int cell = 0; cell < CELL_COUNT; cell++) {
    recurrent_layer l = layer_of(cell, SN_F32, 3, 4, 1, 5, (sn_recurrent_options){.batch_first = true});
    l.x.data[1] = NAN;
    l.x.data[3] = INFINITY;
    l.x.data[8] = NAN; /* in the padding */
    l.lengths = ARRAY(SN_I32, SN_SHAPE(4), 3, 3, 2, 3);
    expect_reference(&l);
  }
}

TEST(a_layer_waits_for_a_pending_shape) {
  recurrent_layer l = varied_layer(3, SN_F32, 6);
  expect_reference_from(&l, put_pending(l.x));
}

TEST(stepping_through_the_state_gives_the_bits_of_one_call) {
  for (int cell = 0; cell < CELL_COUNT; cell++) {
    recurrent_layer l = layer_of(cell, SN_F32, 6, 2, 7, 19, USUAL);
    sn_scope *s = test_scope();
    sn_tensor *x = put(l.x), *w = put_constant(l.w), *r = put_constant(l.r), *bias = put_constant(l.bias);
    sn_recurrent_state whole, state = {NULL, NULL};
    sn_recurrent(s, l.op, x, w, r, bias, NULL, &whole, &l.options);
    for (int step = 0; step < 6; step++)
      (cell == 0   ? sn_rnn
       : cell == 3 ? sn_lstm
                   : sn_gru)(s, sn_slice(s, x, 0, step, step + 1), w, r, bias, &state, &state, &l.options);
    expect_equal(state.h, get(whole.h));
  }
}

static array part_of(array x, int64_t part, int64_t parts) {
  sn_shape shape = x.shape;
  shape.dims[1] /= parts;
  array y = array_zeros(x.dtype, shape);
  int64_t size = y.count / shape.dims[0];
  for (int64_t i = 0; i < y.count; i++) y.data[i] = x.data[(i / size * parts + part) * size + i % size];
  return y;
}

TEST(an_lstms_weights_split_into_gates) {
  recurrent_layer l = layer_of(3, SN_F32, 1, 1, 3, 5, (sn_recurrent_options){.direction = SN_DIRECTION_BOTH});
  sn_lstm_gates gates;
  ck_assert_int_eq(sn_lstm_split(test_scope(), put_pending(l.w), put(l.r), put(l.bias), &gates), SN_OK);
  for (int gate = 0; gate < 4; gate++) {
    expect_equal(gates.w[gate], part_of(l.w, gate, 4));
    expect_equal(gates.r[gate], part_of(l.r, gate, 4));
    expect_equal(gates.w_bias[gate], part_of(l.bias, gate, 8));
    expect_equal(gates.r_bias[gate], part_of(l.bias, 4 + gate, 8));
  }
  ck_assert_int_eq(sn_lstm_split(test_scope(), put(l.w), put(l.r), NULL, &gates), SN_OK);
  ck_assert(gates.r[3] && !gates.w_bias[0] && !gates.r_bias[3]);
  ck_assert_int_eq(sn_lstm_split(test_scope(), put(l.r), put(l.w), NULL, &gates), SN_ERROR_SHAPE);
  expect_error(gates.w[0], SN_ERROR_SHAPE, "r should be");
}

/* Changes one field of a sound layer. */
#define EXPECT_REFUSAL(cell, field, value, code, words)            \
  do {                                                             \
    recurrent_layer l = layer_of(cell, SN_F32, 3, 2, 4, 5, USUAL); \
    l.field = value;                                               \
    expect_error(submit(&l, put(l.x), NULL), code, words);         \
  } while (0)

TEST(bad_layers_are_refused) {
  EXPECT_REFUSAL(3, op, (sn_recurrent_op)0, SN_ERROR_ARGUMENT, "not a kind of layer");
  EXPECT_REFUSAL(3, x, array_zeros(SN_F32, SN_SHAPE(3, 4)), SN_ERROR_SHAPE, "x should have 3 axes");
  EXPECT_REFUSAL(3, x, array_zeros(SN_F64, SN_SHAPE(3, 2, 4)), SN_ERROR_TYPE, "f64");
  EXPECT_REFUSAL(3, w, array_zeros(SN_F32, SN_SHAPE(1, 20, 3)), SN_ERROR_SHAPE, "w should be 1x20x4");
  EXPECT_REFUSAL(1, r, array_zeros(SN_F32, SN_SHAPE(1, 20, 5)), SN_ERROR_SHAPE, "r should be 1x15x5");
  EXPECT_REFUSAL(0, bias, array_zeros(SN_F32, SN_SHAPE(1, 5)), SN_ERROR_SHAPE, "bias should be 1x10");
  EXPECT_REFUSAL(3, c, array_zeros(SN_F32, SN_SHAPE(1, 1, 5)), SN_ERROR_SHAPE, "initial c should be 1x2x5");
  EXPECT_REFUSAL(1, c, array_zeros(SN_F32, SN_SHAPE(1, 2, 5)), SN_ERROR_ARGUMENT, "only an LSTM");
  EXPECT_REFUSAL(3, options.linear_before_reset, true, SN_ERROR_ARGUMENT, "only a GRU");
  EXPECT_REFUSAL(3, options.direction, SN_DIRECTION_BOTH, SN_ERROR_SHAPE, "r should be 2x20x5");
  EXPECT_REFUSAL(3, options.direction, (sn_direction)-1, SN_ERROR_ARGUMENT, "not a direction");
  EXPECT_REFUSAL(3, options.clip, NAN, SN_ERROR_ARGUMENT, "clip");
  EXPECT_REFUSAL(3, lengths, ARRAY(SN_I32, SN_SHAPE(2), 3, 4), SN_ERROR_RANGE, "sequence 1 has length 4");
  EXPECT_REFUSAL(0, lengths, ARRAY(SN_I64, SN_SHAPE(2), -1, 0), SN_ERROR_RANGE, "length -1");
}

TEST(bad_activations_are_refused) {
  sn_activation activations[8] = {{SN_UNARY_IS_NAN}};
  recurrent_layer l = layer_of(0, SN_F32, 1, 1, 1, 1,
                               (sn_recurrent_options){.activations = activations, .activation_count = 8});
  expect_error(submit(&l, put(l.x), NULL), SN_ERROR_ARGUMENT, "expected 1 activations, and got 8");
  l.options.activation_count = 1;
  expect_error(submit(&l, put(l.x), NULL), SN_ERROR_ARGUMENT, "activation");
}
