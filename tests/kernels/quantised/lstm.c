#include "tests/kernels/quantised/sets.h"
#include "tests/reference/quantised.h"
#include "tests/reference/recurrent.h"
#include "tests/support/onnx.h"

#include <string.h>

/* Adds the codes, scales and zero points of W or R, and returns the standard operator's weights. */
static array add_weights(onnx_graph *g, const char *const names[3], sn_shape standard, bool by_column) {
  const int64_t directions = standard.dims[0], gates = standard.dims[1], depth = standard.dims[2];
  const sn_dtype dtype = by_column ? SN_U8 : SN_I8;
  const sn_shape each = by_column ? SN_SHAPE(directions, gates) : SN_SHAPE(directions);
  const double centre = by_column ? 128 : 0;
  const array codes = random_codes(dtype, SN_SHAPE(directions, depth, gates));
  array scale = array_random(SN_F32, each, 0.01 / (double)depth, 0.02 / (double)depth);
  array zero = array_random(dtype, each, centre - 20, centre + 20);
  onnx_constant(g, names[0], codes);
  onnx_constant(g, names[1], scale);
  onnx_constant(g, names[2], zero);
  scale.shape = zero.shape = SN_SHAPE(directions, 1, by_column ? gates : 1);
  return array_transpose(reference_centred(codes, zero, scale), SN_AXES(0, 2, 1));
}

static onnx_graph *build(recurrent_layer *layer, bool by_column) {
  static const char *const directions[] = {"direction='forward'", "direction='reverse'",
                                           "direction='bidirectional'"};
  onnx_graph *g = onnx_begin(14);
  onnx_input(g, "x", layer->x);
  layer->w = add_weights(g, (const char *const[]){"w", "ws", "wz"}, layer->w.shape, by_column);
  layer->r = add_weights(g, (const char *const[]){"r", "rs", "rz"}, layer->r.shape, by_column);
  onnx_constant(g, "b", layer->bias);
  if (layer->h.data) onnx_input(g, "h0", layer->h);
  if (layer->c.data) onnx_input(g, "c0", layer->c);
  if (layer->lengths.data) onnx_input(g, "lengths", layer->lengths);
  onnx_node(g, "com.microsoft.DynamicQuantizeLSTM",
            layer->lengths.data ? "x,w,r,b,lengths,h0,c0,,ws,wz,rs,rz"
            : layer->h.data     ? "x,w,r,b,,h0,c0,,ws,wz,rs,rz"
                                : "x,w,r,b,,,,,ws,wz,rs,rz",
            "y,h,c", directions[layer->options.direction]);
  return g;
}

static recurrent_layer lstm(int64_t steps, int64_t batch, int64_t hidden, sn_direction direction) {
  return random_layer(SN_RECURRENT_LSTM, SN_F32, steps, batch, 12, hidden,
                      (sn_recurrent_options){.direction = direction});
}

static void check(recurrent_layer layer, bool by_column, double tolerance) {
  sn_tensor **results = onnx_run(build(&layer, by_column), "y,h,c");
  const recurrent_results want = reference_recurrent(&layer);
  expect_close(results[0], want.y, 0, tolerance);
  expect_close(results[1], want.h, 0, tolerance);
  expect_close(results[2], want.c, 0, tolerance);
}

/* What rounding x and h to 8 bits can do to these layers' results, which are up to 1. */
static const double ROUNDING = 6e-3;

static void check_directions(void) {
  for (int round = 0; round < 6; round++) {
    recurrent_layer layer =
        lstm(round, round == 4 ? 26 : 1 + round % 3, random_int(5, 40), (sn_direction)(round % 3));
    if (round == 3) layer.h = layer.c = NO_ARRAY;
    check(layer, round % 2, ROUNDING);
  }
}

TEST(the_lstm_is_the_standard_one_but_for_rounding) {
  on_each_integer_isa(check_directions);
}

TEST(an_lstm_with_lengths_is_the_standard_one) {
  recurrent_layer layer = lstm(4, 2, 9, SN_DIRECTION_BOTH);
  layer.lengths = ARRAY(SN_I32, SN_SHAPE(2), 2, 4);
  check(layer, true, 1e-5);
}

static sn_tensor *wide_lstm(void) {
  recurrent_layer layer = lstm(3, 1, 192, SN_DIRECTION_FORWARD);
  return onnx_run(build(&layer, false), "y")[0];
}

TEST(threads_that_share_the_hidden_units_change_no_bit) {
  expect_same_bits_on_any_threads(wide_lstm);
}
