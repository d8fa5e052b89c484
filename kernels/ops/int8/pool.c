/* Pools of channels-last codes. A unit is a piece of one row of the result, by a block of channels. */
#include "kernels/ops/int8/int8.h"
#include "kernels/simd/int8_map.h"

enum {
  PIECE = 128, /* pixels */
  BLOCK = 64   /* channels: a cache line */
};

typedef struct pool {
  sn__geometry geometry;
  sn__span interior; /* of a row */
  int64_t pieces, blocks, block;
} pool;

/* A global pool's window is the whole image, as one row. */
static bool resolve(sn__op *op, const sn__int8_pool_params *p, sn__geometry *g) {
  const sn_shape *x = &op->in[0].shape;
  if (!sn__window_resolve(op, p->is_global ? &(sn_window){0} : &p->pool.window, x, SN_NHWC, NULL,
                          p->pool.ceil_mode, g))
    return false;
  if (!p->is_global) return true;
  for (int i = 0; i < SN_MAX_WINDOW_RANK; i++) {
    const int64_t size = i == SN__WIDTH ? g->in_pixels : 1;
    g->axes[i] = (sn__window_axis){.in = size, .out = 1, .kernel = size, .stride = 1, .dilation = 1};
  }
  g->taps = g->in_pixels;
  g->out_pixels = 1;
  return true;
}

static bool plan(sn__op *op) {
  const sn__int8_pool_params *p = op->params;
  pool *s = op->state;
  const sn__geometry *g = &s->geometry;
  const bool averages = p->pool.kind == SN__POOL_AVERAGE;
  op->name = averages ? "quantised_average_pool" : "quantised_max_pool";
  if (!sn__op_expect_type(op, 0, "x", SN__CODE_TYPES) || !resolve(op, p, &s->geometry) ||
      !sn__op_output(op, 0, averages ? p->result.dtype : op->in[0].dtype,
                     sn__geometry_output(g, g->channels, SN_NHWC)))
    return false;
  if (averages && g->taps > SN__CODED_POOL_MOST_TAPS)
    return sn__reject(op, SN_ERROR_LIMIT, "the window is too large");
  op->takes_pitch = op->in[0].takes_pitch = true;
  if (!op->out[0].count) return true;

  const sn__window_axis *across = &g->axes[SN__WIDTH];
  s->interior = sn__window_interior(across);
  s->pieces = sn__ceil_div(across->out, PIECE);
  const int64_t pieces = g->batch * g->out_pixels / across->out * s->pieces;
  s->block = pieces < 4 * op->threads ? sn__min(BLOCK, g->channels) : g->channels;
  s->blocks = sn__ceil_div(g->channels, s->block);
  const double read =
      (double)sn__min(g->taps, g->in_pixels) * (double)(sn__min(across->out, PIECE) * s->block);
  sn__op_stage(op, pieces * s->blocks, 200 + read / (averages ? 8 : 16));
  return true;
}

/* An axis's share of an average's divisor. What overhangs the pads in ceil mode never counts. */
static int64_t counted_taps(sn__window_axis axis, int64_t output, bool count_padding) {
  if (count_padding) {
    axis.in += axis.pad_begin + axis.pad_end;
    axis.pad_begin = 0;
  }
  const sn__span taps = sn__window_taps(&axis, output);
  return taps.end - taps.begin;
}

/* Aims the task at the window of one output of the image `x`. */
static void aim(const sn__op *op, const uint8_t *x, const int64_t output[], sn__coded_pooling *task) {
  const sn__int8_pool_params *p = op->params;
  const sn__window_axis *axes = ((const pool *)op->state)->geometry.axes;
  int64_t stride = op->in[0].pitch;
  task->x = x;
  task->x_stride = axes[SN__WIDTH].stride * stride;
  task->divisor = 1;
  for (int i = SN__WIDTH; i >= 0; i--) {
    const sn__span taps = sn__window_taps(&axes[i], output[i]);
    task->taps[i] = taps.end - taps.begin;
    task->tap_strides[i] = task->taps[i] > 1 ? axes[i].dilation * stride : 0;
    if (task->taps[i]) task->x += sn__window_coordinate(&axes[i], output[i], taps.begin) * stride;
    if (p->pool.kind == SN__POOL_AVERAGE)
      task->divisor *= (float)counted_taps(axes[i], output[i], p->pool.count_padding);
    stride *= axes[i].in;
  }
}

static void run(const sn__tile *tile) {
  const sn__op *op = tile->op;
  const sn__int8_pool_params *p = op->params;
  const pool *s = op->state;
  const sn__geometry *g = &s->geometry;
  const sn__int8_map_kernels *kernels = sn__int8_map_kernels_for(op->isa);
  const int64_t width = g->axes[SN__WIDTH].out, height = g->axes[SN__HEIGHT].out,
                depth = g->axes[SN__DEPTH].out;
  sn__coded_pooling task = {.x_quantiser = p->x, .y_stride = op->pitch, .y_quantiser = p->result};
  task.x_quantiser.dtype = op->in[0].dtype;
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    const int64_t channel = unit % s->blocks * s->block, piece = unit / s->blocks, row = piece / s->pieces;
    const int64_t begin = piece % s->pieces * PIECE, end = sn__min(begin + PIECE, width);
    const uint8_t *x =
        (const uint8_t *)tile->in[0] + row / (height * depth) * g->in_pixels * op->in[0].pitch + channel;
    task.channels = sn__min(s->block, g->channels - channel);
    for (int64_t column = begin; column < end; column += task.pixels) {
      const bool is_interior = column >= s->interior.begin && column < s->interior.end;
      task.pixels = is_interior ? sn__min(end, s->interior.end) - column : 1;
      task.y = (uint8_t *)tile->out[0] + (row * width + column) * op->pitch + channel;
      aim(op, x, (const int64_t[]){row / height % depth, row % height, column}, &task);
      (p->pool.kind == SN__POOL_AVERAGE ? kernels->average_pool : kernels->max_pool)(&task);
    }
  }
}

const sn__op_class sn__int8_pool_class = {
    .name = "quantised_pool", .state_size = sizeof(pool), .plan = plan, .run = run};
