/* Convolution in which each output channel depends on one input channel. */
#include "kernels/simd/depthwise.h"
#include "kernels/ops/conv/band.h"

enum {
  UNIT_CYCLES = 16000, /* repay listing the rows and cutting them into tiles */
  MIN_ROWS = 4,        /* of a band, so that most input rows are read from the cache again */
  LONG_ROWS = 512,     /* pixels, past which those rows would not stay there */
  SMALL_PLANE = 64     /* pixels, which are too few to share out by rows */
};

typedef struct depthwise {
  sn__bands bands;
  sn__depthwise shape;   /* of a whole row, and all channels */
  bool shares_rows;      /* the list of input rows follows the image; otherwise each output row has its own */
  int64_t block, blocks; /* channels to a unit, and units to a band */
  int64_t listed_rows;
} depthwise;

/* An input row, by its tap along the depth and its place along the height, or NULL for padding. */
static const float *input_row(const sn__conv *conv, const sn__band *band, const float *x, int64_t tap,
                              int64_t place) {
  const depthwise *d = conv->plan;
  const sn__band_axis *axes = d->bands.axes;
  const sn__window_axis *deep = &conv->geometry.axes[SN__DEPTH], *down = &conv->geometry.axes[SN__HEIGHT];
  int64_t z = tap * axes[SN__DEPTH].tap_step, y = place;
  if (!d->bands.staged_count) {
    z += sn__window_coordinate(deep, band->begin[SN__DEPTH], 0);
    y += sn__window_coordinate(down, band->begin[SN__HEIGHT], 0);
    if (z < 0 || z >= deep->in || y < 0 || y >= down->in) return NULL;
  }
  return x + z * axes[SN__DEPTH].stride + y * axes[SN__HEIGHT].stride;
}

static void list_rows(const sn__conv *conv, const sn__band *band, const float *x, const float **rows) {
  const depthwise *d = conv->plan;
  const sn__band_axis *down = &d->bands.axes[SN__HEIGHT];
  const sn__window_axis *axes = conv->geometry.axes;
  const int64_t height = band->size[SN__HEIGHT], kernel = axes[SN__HEIGHT].kernel;
  if (d->shares_rows) {
    for (int64_t i = 0; i <= (height - 1) * down->output_step + (kernel - 1) * down->tap_step; i++)
      rows[i] = input_row(conv, band, x, 0, i);
    return;
  }
  for (int64_t y = 0; y < height; y++)
    for (int64_t z = 0; z < axes[SN__DEPTH].kernel; z++)
      for (int64_t tap = 0; tap < kernel; tap++)
        *rows++ = input_row(conv, band, x, z, y * down->output_step + tap * down->tap_step);
}

static void run_unit(const sn__conv *conv, const sn__conv_data *data, const sn__band *band, sn__span channels,
                     void *scratch) {
  const depthwise *d = conv->plan;
  const sn__geometry *g = &conv->geometry;
  const float **rows = scratch;
  sn__depthwise shape = d->shape;
  shape.channels = channels.end - channels.begin;
  shape.out_width = band->size[SN__WIDTH];
  shape.out_pitch = data->pitch;
  shape.out_row_pitch = shape.out_width * data->pitch;
  if (d->bands.staged_count) {
    float *staged = (float *)(rows + d->listed_rows);
    sn__band_stage(conv, &d->bands, band, data->x, (sn__span){0, g->channels}, conv->group_out, staged);
    list_rows(conv, band, staged, rows);
  } else {
    shape.pad = -sn__window_coordinate(&g->axes[SN__WIDTH], band->begin[SN__WIDTH], 0);
    list_rows(conv, band, data->x + band->image * conv->image_stride + channels.begin, rows);
  }
  const bool finished = sn__conv_only_clamps(&data->epilogue, &shape.low, &shape.high);
  sn__depthwise_kernels_for(conv->isa)->run(&shape, rows, data->w + channels.begin * g->taps,
                                            data->epilogue.bias ? data->epilogue.bias + channels.begin : NULL,
                                            data->y + band->pixel * data->pitch + channels.begin,
                                            band->size[SN__HEIGHT]);
  if (!finished) sn__conv_finish(conv, data, band->pixel, band->pixels, channels);
}

static void run(const sn__conv *conv, const sn__conv_data *data, const sn__tile *tile) {
  const depthwise *d = conv->plan;
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    sn__band band = sn__band_at(&d->bands, &conv->geometry, unit / d->blocks);
    int64_t channel = unit % d->blocks * d->block;
    run_unit(conv, data, &band, (sn__span){channel, sn__min(channel + d->block, conv->out_channels)},
             tile->scratch);
  }
}

static void describe_rows(const sn__conv *conv, depthwise *d) {
  const sn__window_axis *axes = conv->geometry.axes;
  const sn__band_axis *down = &d->bands.axes[SN__HEIGHT], *across = &d->bands.axes[SN__WIDTH];
  const int64_t kernel_rows = axes[SN__DEPTH].kernel * axes[SN__HEIGHT].kernel;
  const int64_t span =
      (down->outputs - 1) * down->output_step + (axes[SN__HEIGHT].kernel - 1) * down->tap_step + 1;
  d->shares_rows = axes[SN__DEPTH].kernel == 1 && span <= down->outputs * kernel_rows;
  /* The staged input follows the list, so it ends on a cache line. */
  d->listed_rows = sn__round_up(down->outputs * kernel_rows, 8);
  d->shape =
      (sn__depthwise){.kernel_rows = kernel_rows,
                      .row_stride = d->shares_rows ? down->output_step : kernel_rows,
                      .row_dilation = d->shares_rows ? down->tap_step : 1,
                      .kernel_width = axes[SN__WIDTH].kernel,
                      .stride = across->output_step,
                      .dilation = across->tap_step,
                      .in_width = d->bands.staged_count ? down->stride / across->stride : axes[SN__WIDTH].in,
                      .in_pitch = across->stride};
}

bool sn__conv_plan_depthwise(sn__op *op, sn__conv *conv) {
  depthwise *d = sn__op_table(op, 1, sizeof *d);
  if (!d) return false;
  const sn__geometry *g = &conv->geometry;
  const int64_t channels = conv->out_channels, width = g->axes[SN__WIDTH].out;
  const bool stages = conv->channel_stride != 1 || conv->fill != SN__FILL_ZERO || conv->group_out > 1;
  const double pixel_cycles = (double)sn__round_up(channels, 8) *
                              (sn__depthwise_cycles(g->taps) + conv->epilogue_cycles + (stages ? 1 : 0));
  /* A small plane stays whole, and splits by channels as the product before it did. */
  const bool by_channels = !stages && g->out_pixels <= SMALL_PLANE;
  int64_t pixels = sn__max((int64_t)(UNIT_CYCLES / pixel_cycles), sn__min(MIN_ROWS * width, LONG_ROWS));
  if (g->batch < op->threads && pixel_cycles * (double)g->out_pixels > 2 * UNIT_CYCLES)
    pixels = sn__min(pixels, sn__ceil_div(g->out_pixels, op->threads));
  *d = (depthwise){.bands = sn__bands_cut(conv, by_channels ? SMALL_PLANE : pixels, op->threads)};
  if (stages) sn__bands_stage(&d->bands, g, channels);
  describe_rows(conv, d);

  const double cycles =
      pixel_cycles * (double)(d->bands.axes[SN__HEIGHT].outputs * d->bands.axes[SN__WIDTH].outputs);
  const int64_t blocks = by_channels ? sn__round_up(1 + (int64_t)(cycles / UNIT_CYCLES), op->threads) : 1;
  d->block = sn__round_up(sn__ceil_div(channels, blocks), 2 * SN__DEPTHWISE_GROUP);
  d->blocks = sn__ceil_div(channels, d->block);
  sn__op_stage(op, d->bands.count * d->blocks, cycles / (double)d->blocks);
  op->scratch_bytes = sn__size_add(d->listed_rows * (int64_t)sizeof(float *),
                                   sn__size_mul(d->bands.staged_count, sizeof(float)));
  op->name = "conv.depthwise";
  conv->plan = d;
  conv->run = run;
  const sn__weight_strides *w = &conv->weights;
  const sn__depthwise_weights weights = {.origin = w->origin,
                                         .channel_stride = w->group / conv->group_out,
                                         .tap_stride = w->tap,
                                         .channels = channels,
                                         .taps = g->taps};
  return sn__op_pack(op, SN__CONV_W, &sn__depthwise_weights_class, &weights, sizeof weights);
}
