/* Checks and plans the windowed pools. */
#include "kernels/dispatch/cast.h"
#include "kernels/ops/movement/movement.h"
#include "kernels/ops/pool/piece.h"

#include <string.h>

enum {
  /* A piece reads about this many elements of each input row, so that a folded row stays in L1. */
  PIECE_ELEMENTS = 4096,
  /* The kernel folds this many pixels side by side. */
  NARROW_PIECE = 4,
  /* A piece that would take longer has fewer channels, down to a cache line of them, and then fewer pixels.
   */
  MOST_PIECE_CYCLES = 500000,
  LINE_CHANNELS = 16,
  /* From this many outputs on, a row of one channel is worth its fixed cost. */
  LONG_ROW = 96,
  /* Fewer channels do not fill a vector. */
  VECTOR_CHANNELS = 8
};

/* For each tap of each element, where vectors are full; and for a tap that calls pow. */
#define VECTOR_TAP_CYCLES 0.25
#define POWER_TAP_CYCLES 60

/* The cycles that one channel takes for each column that a piece reads, and for each output. */
typedef struct costs {
  double column, output;
} costs;

static sn_axes channels_last(int rank) {
  sn_axes perm = {rank};
  for (int i = 1; i < rank; i++) perm.axes[i] = i == rank - 1 ? 1 : i + 1;
  return perm;
}

/* The most taps of a window that can be inside the image. */
static double live_taps(const sn__window_axis *axis) {
  return (double)sn__min(axis->kernel, sn__ceil_div(axis->in, axis->dilation));
}

static sn__pooling_kind kind_of_fold(const sn__pool_params *params) {
  if (params->kind == SN__POOL_MAX) return SN__POOLING_MAX;
  if (params->kind == SN__POOL_AVERAGE) return SN__POOLING_SUM;
  return params->p == 1 ? SN__POOLING_MAGNITUDES : SN__POOLING_SQUARES;
}

static costs choose_method(const sn__op *op, sn__pool_plan *s) {
  const sn__pool_params *params = op->params;
  const sn__window_axis *axes = s->geometry.axes;
  const double rows = live_taps(&axes[SN__DEPTH]) * live_taps(&axes[SN__HEIGHT]);
  const double columns = live_taps(&axes[SN__WIDTH]);
  if (op->output_count > 1) {
    s->method = SN__POOL_SEARCH;
    return (costs){.output = 4 + rows * (columns + 8) / (double)sn__min(s->channels, 4)};
  }
  if (params->kind == SN__POOL_LP && params->p != 1 && params->p != 2) {
    s->method = SN__POOL_POWERS;
    return (costs){.output = POWER_TAP_CYCLES * (rows * columns + 1)};
  }
  /* Storing the folded row costs about as much as loading two more. Few channels cannot fill a vector,
   * whereas a whole row does. */
  const double stride = (double)sn__min(axes[SN__WIDTH].stride, axes[SN__WIDTH].in);
  const double tap =
      s->channels < VECTOR_CHANNELS && stride > 1 ? 2.0 / (double)s->channels : VECTOR_TAP_CYCLES;
  const costs direct = {.output = rows * columns * tap + VECTOR_TAP_CYCLES};
  const costs separable = {.column = (rows + 2) * VECTOR_TAP_CYCLES,
                           .output = columns * tap + VECTOR_TAP_CYCLES};
  const bool separates =
      axes[SN__DEPTH].kernel > 1 || separable.column * stride + separable.output < direct.output;
  s->method = separates ? SN__POOL_SEPARABLE : SN__POOL_DIRECT;
  return separates ? separable : direct;
}

/* Bytes are pooled as floats, which hold them exactly. A channels-first image is transposed where its rows
 * are too short for vectors to pay, or where a search needs channels to fill them. */
static bool prepare_input(sn__op *op, sn__pool_plan *s) {
  const sn__geometry *g = &s->geometry;
  bool interleaved = ((const sn__pool_params *)op->params)->input_layout == SN_NHWC;
  s->channels = interleaved ? g->channels : 1;
  if (op->in[0].dtype != SN_F32)
    return sn__op_pack(op, 0, &sn__cast_class, &(sn_dtype){SN_F32}, sizeof(sn_dtype));
  bool long_rows = g->axes[SN__WIDTH].out >= LONG_ROW && op->output_count == 1;
  if (interleaved || long_rows || g->channels < VECTOR_CHANNELS || g->in_pixels < 2) return true;
  sn_axes perm = channels_last(g->rank + 2);
  s->channels = g->channels;
  return sn__op_pack(op, 0, &sn__transpose_class, &perm, sizeof perm);
}

static int64_t columns_read(const sn__window_axis *width, int64_t outputs) {
  return sn__min((outputs - 1) * width->stride + sn__window_extent(width), width->in);
}

static double piece_cycles(const sn__pool_plan *s, costs cost, int64_t outputs) {
  const double columns = (double)columns_read(&s->geometry.axes[SN__WIDTH], outputs);
  return (double)s->piece_channels * (cost.column * columns + cost.output * (double)outputs);
}

static void cut_pieces(sn__pool_plan *s, costs cost) {
  const sn__window_axis *width = &s->geometry.axes[SN__WIDTH];
  /* Neighbouring pieces both fold the columns that their windows share, so those must be a small part. */
  int64_t columns = PIECE_ELEMENTS / s->channels;
  if (s->method == SN__POOL_SEPARABLE) columns = sn__max(columns, 4 * sn__window_extent(width));
  s->piece_width = sn__even_size(width->out, sn__max(columns / width->stride, NARROW_PIECE));
  s->piece_channels = s->channels;
  while (piece_cycles(s, cost, s->piece_width) > MOST_PIECE_CYCLES && s->piece_channels > LINE_CHANNELS)
    s->piece_channels = sn__round_up(s->piece_channels / 2, LINE_CHANNELS);
  while (piece_cycles(s, cost, s->piece_width) > MOST_PIECE_CYCLES) {
    /* Halving stops where it would mostly repeat shared columns. */
    const int64_t half = sn__ceil_div(s->piece_width, 2);
    if (piece_cycles(s, cost, half) > 0.75 * piece_cycles(s, cost, s->piece_width)) break;
    s->piece_width = half;
  }
  s->pieces = sn__ceil_div(width->out, s->piece_width);
  s->channel_blocks = sn__ceil_div(s->channels, s->piece_channels);
}

static void plan_pieces(sn__op *op, sn__pool_plan *s) {
  const sn__geometry *g = &s->geometry;
  const sn__window_axis *width = &g->axes[SN__WIDTH];
  s->planes = g->channels / s->channels;
  s->interior = sn__window_interior(width);
  s->kind = kind_of_fold(op->params);
  const costs cost = choose_method(op, s);
  const bool interleaved = ((const sn__pool_params *)op->params)->input_layout == SN_NHWC;
  op->in[0].takes_pitch = interleaved && (s->method == SN__POOL_DIRECT || s->method == SN__POOL_SEPARABLE);
  s->pitch = op->in[0].takes_pitch ? op->in[0].pitch : s->channels;
  cut_pieces(s, cost);
  if (s->method == SN__POOL_SEPARABLE)
    s->line_elements = columns_read(width, s->piece_width) * s->piece_channels;
  op->scratch_bytes = (s->line_elements + 2 * s->piece_width * s->piece_channels) * (int64_t)sizeof(float);
  sn__op_stage(op, g->batch * s->planes * (g->out_pixels / width->out) * s->pieces * s->channel_blocks,
               100 + piece_cycles(s, cost, s->piece_width));
}

static bool plan(sn__op *op) {
  static const char *const names[] = {"max_pool", "average_pool", "lp_pool"};
  const sn__pool_params *params = op->params;
  const sn__operand *x = &op->in[0];
  sn__pool_plan *s = op->state;
  op->name = names[params->kind];
  sn__dtypes bytes = params->kind == SN__POOL_MAX ? SN__TYPE(SN_I8) | SN__TYPE(SN_U8) : 0;
  if (!sn__op_expect_type(op, 0, "x", SN__SINGLES | bytes) ||
      !sn__op_expect_layout(op, params->output_layout) ||
      !sn__window_resolve(op, &params->window, &x->shape, params->input_layout, NULL, params->ceil_mode,
                          &s->geometry))
    return false;
  if (params->kind == SN__POOL_LP && !(params->p > 0))
    return sn__reject(op, SN_ERROR_ARGUMENT, "p must be positive, but is %g", params->p);
  if (op->output_count > 1 && s->geometry.in_pixels > INT32_MAX)
    return sn__reject(op, SN_ERROR_LIMIT, "for indices, a channel must have fewer than 2^31 pixels");

  sn_shape shape = sn__geometry_output(&s->geometry, s->geometry.channels, params->output_layout);
  if (!sn__op_output(op, 0, x->given, shape)) return false;
  if (op->output_count > 1 && !sn__op_output(op, 1, SN_I64, shape)) return false;
  op->takes_pitch = params->output_layout == SN_NHWC;
  if (!op->out[0].count) return true;
  if (!prepare_input(op, s)) return false;
  plan_pieces(op, s);
  return true;
}

bool sn__pool_permute(const sn__op *op, void *params, const sn_axes *perm) {
  sn__pool_params *pool = params;
  int rank = op->in[0].shape.rank;
  if (pool->input_layout != SN_NCHW || pool->output_layout != SN_NCHW || perm->count != rank) return false;
  if (memcmp(perm->axes, channels_last(rank).axes, (size_t)rank * sizeof(int)) != 0) return false;
  pool->input_layout = pool->output_layout = SN_NHWC;
  return true;
}

const sn__op_class sn__pool_class = {.name = "pool",
                                     .flags = SN__OP_WIDENS,
                                     .state_size = sizeof(sn__pool_plan),
                                     .plan = plan,
                                     .run = sn__pool_run_pieces,
                                     .permute = sn__pool_permute,
                                     .permuted_inputs = SN__BIT(0)};
