/* From a tile of sums to its place in the result. */
#include "kernels/ops/int8/algorithm.h"
#include "kernels/simd/activation.h"
#include "kernels/simd/int8_map.h"
#include "kernels/simd/move.h"

#include <math.h>

/* The depthwise kernel writes past the last row. */
enum { TILE_BYTES = (SN__SUMS_ROWS + SN__DEPTHWISE_GROUP) * SN__SUMS_STRIDE * (int)sizeof(int32_t) };

/* A result in planes is first written to a second tile, by pixel. */
int64_t sn__int8_epilogue_bytes(const sn__int8_conv *conv) {
  return conv->plane ? 2 * TILE_BYTES : TILE_BYTES;
}

static float scale_of(const sn__int8_epilogue *e, int index) {
  return e->in[index] ? *(const float *)e->in[index] : 1;
}

static int32_t zero_of(const sn__int8_epilogue *e, int index) {
  return e->in[index] ? sn__code_at(e->in[index], e->operands[index].dtype, 0) : 0;
}

static sn__filters filters_of(const sn__int8_epilogue *e) {
  const sn__operand *in = e->operands;
  const bool has_scales = in[SN__INT8_W_SCALE].count > 1;
  return (sn__filters){.scale =
                           scale_of(e, SN__INT8_X_SCALE) * (has_scales ? 1 : scale_of(e, SN__INT8_W_SCALE)),
                       .zero = zero_of(e, SN__INT8_W_ZERO),
                       .dtype = in[SN__INT8_W].dtype};
}

/* The first kernel counts in steps of the result's scale where it can, so that one product does all the
 * scaling. That takes an activation that is a clamp, and for a true clamp a scale that keeps the order. */
void sn__int8_epilogue_begin(sn__int8_epilogue *e, const sn__tile *tile, const sn__int8_conv *conv,
                             void *scratch) {
  const sn__int8_conv_params *p = conv->params;
  e->tile = tile;
  e->conv = conv;
  e->operands = tile->op->in + conv->first_input;
  e->in = tile->in + conv->first_input;
  e->kernels = sn__int8_conv_kernels_for(tile->op->isa);
  e->sums = scratch;
  e->scratch = (char *)scratch + sn__int8_epilogue_bytes(conv);

  const sn__quantiser y = {
      .dtype = conv->dtype, .zero = zero_of(e, SN__INT8_Y_ZERO), .scale = scale_of(e, SN__INT8_Y_SCALE)};
  const sn__quantiser values = {.dtype = SN_F32, .scale = 1};
  float low, high;
  const bool is_clamp = sn__activation_is_clamp(p->activation, &low, &high);
  e->activates = p->activation.op != SN_UNARY_IDENTITY && !(is_clamp && y.scale > 0 && isfinite(y.scale));
  const sn__quantiser first = e->activates ? values : y;
  const sn__steps unbounded = {-INFINITY, INFINITY},
                  clamp = e->activates ? unbounded : (sn__steps){low, high};

  e->x = (sn__quantiser){.dtype = conv->x_type, .zero = zero_of(e, SN__INT8_X_ZERO), .scale = 1};
  e->filters = filters_of(e);
  e->filters.unit = p->step != 0 ? p->step : first.scale;
  e->task = (sn__requantisation){.terms = &e->terms,
                                 .rounding = p->rounding,
                                 .step = p->step != 0 ? p->step / first.scale : 0,
                                 .residual_stride = e->operands[SN__INT8_RESIDUAL].pitch,
                                 .residual_quantiser = {.dtype = p->residual.dtype,
                                                        .zero = p->residual.zero,
                                                        .scale = p->residual.scale / first.scale},
                                 .bounds = first.dtype == SN_F32 ? clamp
                                                                 : sn__steps_within(y, clamp.low, clamp.high),
                                 .y_quantiser = first};
  e->y = y;
}

void sn__int8_epilogue_select(sn__int8_epilogue *e, sn__span channels) {
  const sn__operand *operands = e->operands;
  const void *const *in = e->in;
  sn__filters *f = &e->filters;
  e->channel = channels.begin;
  f->count = channels.end - channels.begin;
  if (operands[SN__INT8_W_SCALE].count > 1) f->scales = (const float *)in[SN__INT8_W_SCALE] + e->channel;
  if (operands[SN__INT8_W_ZERO].count > 1) f->zeros = (const uint8_t *)in[SN__INT8_W_ZERO] + e->channel;
  if (operands[SN__INT8_BIAS].dtype == SN_I32)
    f->integer_bias = (const int32_t *)in[SN__INT8_BIAS] + e->channel;
  if (operands[SN__INT8_BIAS].dtype == SN_F32) f->bias = (const float *)in[SN__INT8_BIAS] + e->channel;
  e->kernels->prepare(&e->terms, f);
}

/* Rows of pixels, each with the selected channels. */
typedef struct block {
  void *data;
  int64_t stride;
} block;

static block requantise(sn__int8_epilogue *e, int32_t *sums, int64_t pixel, int64_t pixels, block to) {
  const sn__op *op = e->tile->op;
  const sn__int8_conv_params *p = e->conv->params;
  const block values = {.data = sums, .stride = SN__SUMS_STRIDE}, written = e->activates ? values : to;
  sn__requantisation *task = &e->task;
  task->sums = sums;
  task->rows = pixels;
  task->columns = e->filters.count;
  task->y = written.data;
  task->y_stride = written.stride;
  if (e->in[SN__INT8_RESIDUAL])
    task->residual = (const char *)e->in[SN__INT8_RESIDUAL] +
                     (pixel * task->residual_stride + e->channel) * (p->residual.dtype == SN_F32 ? 4 : 1);
  e->kernels->requantise(task);
  if (e->activates) {
    sn__activate(sn__activation_kernels_for(op->isa), p->activation, values.data, pixels, task->columns,
                 values.stride);
    if (e->y.dtype == SN_F32) return values;
    e->kernels->quantise(to.data, to.stride, values.data, pixels, task->columns, e->y);
  }
  if (p->table.dtype)
    sn__int8_map_kernels_for(op->isa)->look_up(to.data, to.data, pixels, task->columns, to.stride,
                                               p->table.entries);
  return to;
}

void sn__int8_epilogue_run(sn__int8_epilogue *e, int32_t *sums, int64_t pixel, int64_t pixels) {
  const sn__op *op = e->tile->op;
  const sn__int8_conv *conv = e->conv;
  const int64_t size = sn__dtype_in(conv->dtype, SN__CODE_TYPES) ? 1 : 4, plane = conv->plane;
  const int64_t pitch = op->takes_pitch ? op->pitch : conv->out_channels, channels = e->filters.count;
  const int64_t place = plane ? (pixel / plane * conv->out_channels + e->channel) * plane + pixel % plane
                              : pixel * pitch + e->channel;
  char *y = (char *)e->tile->out[0] + place * size;
  block made = {.data = sums, .stride = SN__SUMS_STRIDE};
  if (conv->dtype != SN_I32)
    made = requantise(e, sums, pixel, pixels,
                      plane ? (block){.data = (char *)e->sums + TILE_BYTES, .stride = SN__SUMS_STRIDE}
                            : (block){.data = y, .stride = pitch});
  if (made.data == y) return;
  const sn__grid grid = {.rows = plane ? channels : pixels,
                         .columns = plane ? pixels : channels,
                         .item = size,
                         .to_row = (plane ? plane : pitch) * size,
                         .to_column = size,
                         .from_row = (plane ? 1 : made.stride) * size,
                         .from_column = (plane ? made.stride : 1) * size};
  sn__move_kernels_for(op->isa)->copy(y, made.data, &grid);
}
