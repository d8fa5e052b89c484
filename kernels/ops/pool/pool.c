/* Checks and plans the windowed pools. */
#include "kernels/dispatch/cast.h"
#include "kernels/ops/movement/movement.h"
#include "kernels/ops/pool/piece.h"

#include <string.h>

/* A piece reads about this many elements of each input row, so that a folded row stays in the first cache. */
enum { PIECE_ELEMENTS = 4096 };

/* From this many outputs on, a row of one channel is worth its fixed cost. */
enum { LONG_ROW = 96 };

static sn_axes channels_last(int rank) {
  sn_axes perm = {rank};
  for (int i = 1; i < rank; i++) perm.axes[i] = i == rank - 1 ? 1 : i + 1;
  return perm;
}

/* The most taps of a window that can be inside the image. */
static double live_taps(const sn__window_axis *axis) {
  return (double)sn__min(axis->kernel, sn__ceil_div(axis->in, axis->dilation));
}

/* Chooses the method, and returns the cycles that it takes for each element of the result. */
static double choose_method(const sn__op *op, sn__pool_plan *s) {
  const sn__pool_params *params = op->params;
  const sn__window_axis *axes = s->geometry.axes;
  double rows = live_taps(&axes[SN__DEPTH]) * live_taps(&axes[SN__HEIGHT]),
         columns = live_taps(&axes[SN__WIDTH]);
  bool lp = params->kind == SN__POOL_LP;
  s->kind = params->kind == SN__POOL_MAX ? SN__POOLING_MAX
            : !lp                        ? SN__POOLING_SUM
            : params->p == 1             ? SN__POOLING_MAGNITUDES
                                         : SN__POOLING_SQUARES;
  if (op->output_count > 1) {
    s->method = SN__POOL_SEARCH;
    return 4 + rows * (columns + 8) / (double)sn__min(s->channels, 4);
  }
  if (lp && params->p != 1 && params->p != 2) {
    s->method = SN__POOL_POWERS;
    return 60 * (rows * columns + 1);
  }
  /* Storing the folded row costs about as much as loading two more. Few channels cannot fill a vector,
   * whereas a whole row does. */
  double stride = (double)sn__min(axes[SN__WIDTH].stride, axes[SN__WIDTH].in);
  double tap = s->channels < 8 && stride > 1 ? 2.0 / (double)s->channels : 0.25;
  double direct = rows * columns * tap, separable = (rows + 2) * stride * 0.25 + columns * tap;
  s->method = axes[SN__DEPTH].kernel > 1 || separable < direct ? SN__POOL_SEPARABLE : SN__POOL_DIRECT;
  return (s->method == SN__POOL_DIRECT ? direct : separable) + 0.25;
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
  if (interleaved || long_rows || g->channels < 8 || g->in_pixels < 2) return true;
  sn_axes perm = channels_last(g->rank + 2);
  s->channels = g->channels;
  return sn__op_pack(op, 0, &sn__transpose_class, &perm, sizeof perm);
}

static void plan_pieces(sn__op *op, sn__pool_plan *s) {
  const sn__geometry *g = &s->geometry;
  const sn__window_axis *width = &g->axes[SN__WIDTH];
  s->planes = g->channels / s->channels;
  s->interior = sn__window_interior(width);
  double cycles = choose_method(op, s);
  const bool interleaved = ((const sn__pool_params *)op->params)->input_layout == SN_NHWC;
  op->in[0].takes_pitch = interleaved && (s->method == SN__POOL_DIRECT || s->method == SN__POOL_SEPARABLE);
  s->pitch = op->in[0].takes_pitch ? op->in[0].pitch : s->channels;

  /* Neighbouring pieces both fold the columns that their windows share, so those must be a small part. */
  int64_t columns = PIECE_ELEMENTS / s->channels, extent = sn__window_extent(width);
  if (s->method == SN__POOL_SEPARABLE) columns = sn__max(columns, 4 * extent);
  s->pieces = sn__ceil_div(width->out, sn__max(columns / width->stride, 4));
  s->piece_width = sn__ceil_div(width->out, s->pieces);
  s->pieces = sn__ceil_div(width->out, s->piece_width);
  if (s->method == SN__POOL_SEPARABLE)
    s->line_elements = sn__min((s->piece_width - 1) * width->stride + extent, width->in) * s->channels;
  int64_t elements = s->piece_width * s->channels;
  op->scratch_bytes = (s->line_elements + 2 * elements) * (int64_t)sizeof(float);
  sn__op_stage(op, g->batch * s->planes * (g->out_pixels / width->out) * s->pieces,
               100 + cycles * (double)elements);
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
