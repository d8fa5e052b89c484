/* Global pools. Each channel's pixels are folded in chunks, and then the chunks are, which lets threads share
 * one image and keeps long sums accurate. The variance is a second such pass, around the finished mean. */
#include "kernels/ops/pool/pool.h"
#include "kernels/simd/pool.h"

#include <math.h>

enum {
  PLANAR_CHUNK = 16384,    /* pixels; the kernel spreads them over many sums of its own */
  INTERLEAVED_CHUNK = 256, /* pixels, at least */
  CHUNKS_PER_UNIT = 4,     /* folded side by side, for images with few channels */
  UNIT_CHANNELS = 256      /* at most */
};

typedef struct state {
  int64_t channels, pixels;
  int64_t chunk_pixels, chunks;
  int64_t unit_channels, unit_chunks;
  int64_t channel_blocks, chunk_blocks;
} state;

/* The mean or maximum, or else the variance. */
typedef struct pass {
  sn__pooling_kind kind;
  float divisor;
  float *result;
  int64_t pitch;
  const float *means;
} pass;

static pass begin_pass(const sn__tile *tile, bool variance) {
  const sn__op *op = tile->op;
  const state *s = op->state;
  int64_t pitch = op->takes_pitch ? op->pitch : s->channels;
  if (variance)
    return (pass){.kind = SN__POOLING_SQUARES,
                  .divisor = (float)s->pixels,
                  .result = tile->out[1],
                  .pitch = s->channels,
                  .means = tile->out[0]};
  if (((const sn__pool_params *)op->params)->kind == SN__POOL_MAX)
    return (pass){.kind = SN__POOLING_MAX, .divisor = 0, .result = tile->out[0], .pitch = pitch};
  return (pass){.kind = SN__POOLING_SUM, .divisor = (float)s->pixels, .result = tile->out[0], .pitch = pitch};
}

/* Chunks of one image, for a block of channels. */
typedef struct block {
  const float *image;
  const float *centres; /* from the block's first channel on, as is `out` */
  float *out;           /* a row of channels for each chunk of the image */
  float divisor;
  sn__span channels, chunks;
} block;

static void fold_planar(const sn__op *op, sn__pooling_kind kind, const block *b) {
  const state *s = op->state;
  const sn__pool_kernels *kernels = sn__pool_kernels_for(op->isa);
  int64_t chunk = b->chunks.begin, first = chunk * s->chunk_pixels;
  int64_t count = sn__min(s->chunk_pixels, s->pixels - first);
  for (int64_t c = 0; c < b->channels.end - b->channels.begin; c++) {
    const float *in = b->image + (b->channels.begin + c) * s->pixels + first;
    float total = kernels->fold_run[kind](in, count, b->centres ? b->centres[c] : 0);
    b->out[chunk * s->channels + c] = b->divisor != 0 ? total / b->divisor : total;
  }
}

static void fold_interleaved(const sn__op *op, sn__pooling_kind kind, const block *b) {
  const state *s = op->state;
  sn__pooling fold = {.channels = b->channels.end - b->channels.begin,
                      .in_pitch = s->chunk_pixels * s->channels,
                      .out_pitch = s->channels,
                      .outer.count = 1,
                      .centres = b->centres,
                      .divisor = b->divisor};
  int64_t whole = sn__min(s->pixels / s->chunk_pixels, b->chunks.end);
  for (int64_t chunk = b->chunks.begin; chunk < b->chunks.end; chunk += fold.pixels) {
    fold.pixels = sn__max(whole - chunk, 1);
    fold.inner =
        (sn__pooling_taps){sn__min(s->chunk_pixels, s->pixels - chunk * s->chunk_pixels), s->channels};
    sn__pool_kernels_for(op->isa)->fold[kind](&fold, b->image + chunk * fold.in_pitch + b->channels.begin,
                                              b->out + chunk * s->channels);
  }
}

static sn__span nth_block(int64_t index, int64_t size, int64_t total) {
  return (sn__span){index * size, sn__min((index + 1) * size, total)};
}

static void fold_pixels(const sn__tile *tile, const pass *p, int64_t unit) {
  const state *s = tile->op->state;
  int64_t image = unit / s->channel_blocks / s->chunk_blocks;
  block b = {.image = (const float *)tile->in[0] + image * s->pixels * s->channels,
             .channels = nth_block(unit % s->channel_blocks, s->unit_channels, s->channels),
             .chunks = nth_block(unit / s->channel_blocks % s->chunk_blocks, s->unit_chunks, s->chunks)};
  if (p->means) b.centres = p->means + image * s->channels + b.channels.begin;
  if (s->chunks == 1) {
    b.out = p->result + image * p->pitch + b.channels.begin;
    b.divisor = p->divisor;
  } else {
    b.out = (float *)tile->workspace + image * s->chunks * s->channels + b.channels.begin;
  }
  if (s->pixels == 0 && p->kind != SN__POOLING_MAX)
    for (int64_t c = 0; c < b.channels.end - b.channels.begin; c++) b.out[c] = NAN;
  else if (((const sn__pool_params *)tile->op->params)->input_layout == SN_NHWC)
    fold_interleaved(tile->op, p->kind, &b);
  else
    fold_planar(tile->op, p->kind, &b);
}

static void fold_chunks(const sn__tile *tile, const pass *p, int64_t image) {
  const state *s = tile->op->state;
  sn__pooling fold = {.pixels = 1,
                      .channels = s->channels,
                      .outer.count = 1,
                      .inner = {s->chunks, s->channels},
                      .divisor = p->divisor};
  sn__pool_kernels_for(tile->op->isa)
      ->fold[p->kind == SN__POOLING_MAX ? SN__POOLING_MAX : SN__POOLING_SUM](
          &fold, (const float *)tile->workspace + image * s->chunks * s->channels,
          p->result + image * p->pitch);
}

static void run(const sn__tile *tile) {
  int64_t stages = ((const state *)tile->op->state)->chunks == 1 ? 1 : 2;
  pass p = begin_pass(tile, tile->stage >= stages);
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    if (tile->stage % stages == 0)
      fold_pixels(tile, &p, unit);
    else
      fold_chunks(tile, &p, unit);
  }
}

static void plan_stages(sn__op *op, state *s, bool interleaved) {
  int64_t batch = op->in[0].shape.dims[0];
  s->chunk_pixels = sn__max(interleaved ? INTERLEAVED_CHUNK : PLANAR_CHUNK, (int64_t)sqrt((double)s->pixels));
  s->chunks = sn__max(sn__ceil_div(s->pixels, s->chunk_pixels), 1);
  s->unit_chunks = interleaved ? CHUNKS_PER_UNIT : 1;
  s->unit_channels = interleaved ? UNIT_CHANNELS : sn__max(PLANAR_CHUNK / (s->pixels + 64), 1);
  s->chunk_blocks = sn__ceil_div(s->chunks, s->unit_chunks);
  s->channel_blocks = sn__ceil_div(s->channels, s->unit_channels);
  if (s->chunks > 1) op->workspace_bytes = op->out[0].count * s->chunks * (int64_t)sizeof(float);

  int64_t units = batch * s->chunk_blocks * s->channel_blocks;
  double cycles = 0.15 * (double)op->in[0].count + (interleaved ? 0.5 : 20) * (double)op->out[0].count;
  for (int result = 0; result < op->output_count; result++) {
    sn__op_stage(op, units, cycles / (double)units);
    if (s->chunks > 1) sn__op_stage(op, batch, 0.25 * (double)(s->chunks * s->channels));
  }
}

static bool plan(sn__op *op) {
  const sn__pool_params *params = op->params;
  const sn_shape *x = &op->in[0].shape;
  state *s = op->state;
  bool max = params->kind == SN__POOL_MAX, interleaved = params->input_layout == SN_NHWC;
  op->name = max ? "global_max_pool" : "global_average_pool";
  if (op->output_count > 1) op->name = "global_mean_variance";
  if (!sn__op_expect_type(op, 0, "x", SN__SINGLES) || !sn__op_expect_layout(op, params->input_layout) ||
      !sn__op_expect_layout(op, params->output_layout))
    return false;
  if (x->rank < 2)
    return sn__reject(op, SN_ERROR_SHAPE, "x needs a batch and channels, but is %s", sn__shape_text(x).text);
  s->channels = x->dims[interleaved ? x->rank - 1 : 1];
  s->pixels = interleaved ? sn__shape_product(x, 1, x->rank - 1) : sn__shape_product(x, 2, x->rank);

  sn_shape shape = *x;
  for (int axis = 1; axis < shape.rank; axis++) shape.dims[axis] = 1;
  shape.dims[params->output_layout == SN_NHWC ? shape.rank - 1 : 1] = s->channels;
  for (int result = 0; result < op->output_count; result++)
    if (!sn__op_output(op, result, op->in[0].given, shape)) return false;
  op->takes_pitch = params->output_layout == SN_NHWC && op->output_count == 1;
  if (op->out[0].count) plan_stages(op, s, interleaved);
  return true;
}

const sn__op_class sn__global_pool_class = {.name = "global_pool",
                                            .flags = SN__OP_WIDENS,
                                            .state_size = sizeof(state),
                                            .plan = plan,
                                            .run = run,
                                            .permute = sn__pool_permute,
                                            .permuted_inputs = SN__BIT(0)};
