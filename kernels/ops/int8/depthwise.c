/* Integer convolution in which each channel has one filter of its own.
 *
 * The sums are short, so f32 holds them exactly, and its fused multiply-add is as fast as widening products
 * of integers would be. A unit is a rectangle of the result by a block of channels. It goes down row by row,
 * and keeps the lines of input that it has converted in a ring, which stays in the first cache. */
#include "kernels/ops/conv/algorithm.h"
#include "kernels/ops/int8/algorithm.h"
#include "kernels/ops/int8/weights.h"

enum {
  RING_BYTES = 24 * 1024, /* leaves room in L1 for the sums and the taps */
  LARGEST_RING = 1 << 20, /* bytes; only a great stride or dilation needs more */
  MOST_LINES = 64,
  UNIT_CYCLES = 30000, /* repay the lines that two units both convert */
  UNITS_PER_THREAD = 4
};

typedef struct depthwise {
  int64_t blocks, block; /* of channels */
  int64_t strips, strip; /* of columns */
  int64_t bands;         /* of rows, in one image */
  int64_t lines, places; /* of the ring, and in a line */
  int64_t line_floats, tap_floats;
} depthwise;

static int64_t places_for(const sn__window_axis *across, int64_t outputs) {
  return (sn__round_up(outputs, SN__DEPTHWISE_GROUP) - 1) * across->stride + sn__window_extent(across);
}

static int64_t lines_for(const sn__window_axis *down) {
  return sn__min(sn__window_extent(down), down->in);
}

static int64_t ring_bytes(const sn__geometry *g, int64_t outputs, int64_t channels) {
  return lines_for(&g->axes[SN__HEIGHT]) * places_for(&g->axes[SN__WIDTH], outputs) * channels *
         (int64_t)sizeof(float);
}

bool sn__int8_suits_depthwise(const sn__int8_conv *conv) {
  const sn__geometry *g = &conv->geometry;
  return conv->groups > 1 && conv->group_in == 1 && conv->group_out == 1 && g->rank < 3 && g->in_pixels > 0 &&
         g->taps <= SN__DEPTHWISE_MOST_TAPS && sn__window_extent(&g->axes[SN__HEIGHT]) <= MOST_LINES &&
         ring_bytes(g, 1, SN__SUMS_COLUMNS) <= LARGEST_RING;
}

/* One unit, while it runs. */
typedef struct sweep {
  const sn__int8_conv *conv;
  sn__int8_epilogue *epilogue;
  const uint8_t *x; /* the unit's first channel, at the start of its image */
  sn__line line;    /* all but its pixels */
  int64_t first_column;
  float *ring;
  int64_t held[MOST_LINES]; /* the row of the image that each line has, or -1 */
} sweep;

static const float *line_at(sweep *s, int64_t row) {
  const depthwise *d = s->conv->plan;
  const int64_t slot = row % d->lines;
  float *line = s->ring + slot * d->line_floats;
  if (s->held[slot] == row) return line;
  s->held[slot] = row;
  s->line.x = s->x + (row * s->conv->geometry.axes[SN__WIDTH].in + s->first_column) * s->conv->pixel_stride;
  s->epilogue->kernels->load_line(line, &s->line);
  return line;
}

static void begin_sweep(sweep *s, int64_t image, sn__span columns) {
  const sn__int8_conv *conv = s->conv;
  const depthwise *d = conv->plan;
  const sn__int8_epilogue *e = s->epilogue;
  const sn__window_axis *across = &conv->geometry.axes[SN__WIDTH];
  const int64_t first = sn__window_coordinate(across, columns.begin, 0);
  const int64_t needed = (columns.end - columns.begin - 1) * across->stride + sn__window_extent(across);
  const sn__span inside = sn__window_outputs(
      &(sn__window_axis){.in = across->in, .out = needed, .stride = 1, .pad_begin = -first}, 0);
  s->x = (const uint8_t *)e->tile->in[SN__INT8_X] + image * conv->geometry.in_pixels * conv->pixel_stride +
         e->channel;
  s->first_column = inside.end > inside.begin ? first + inside.begin : 0;
  s->line = (sn__line){.channels = e->filters.count,
                       .places = d->places,
                       .begin = inside.begin,
                       .end = inside.end,
                       .x_stride = conv->pixel_stride,
                       .ahead = (int)sn__min(2 * across->in * conv->pixel_stride, INT32_MAX),
                       .quantiser = e->x};
  for (int64_t slot = 0; slot < d->lines; slot++) s->held[slot] = -1;
}

/* Whole rows gather in the tile, so that narrow images need few calls of the epilogue. */
static void sweep_rows(sweep *s, int64_t image, sn__span rows, sn__span columns) {
  const sn__geometry *g = &s->conv->geometry;
  const sn__window_axis *down = &g->axes[SN__HEIGHT], *across = &g->axes[SN__WIDTH];
  sn__int8_epilogue *e = s->epilogue;
  const float *lines[MOST_LINES];
  sn__depthwise_row task = {.pixels = columns.end - columns.begin,
                            .channels = e->filters.count,
                            .lines = lines,
                            .places = s->line.places,
                            .taps = e->scratch,
                            .width = across->kernel,
                            .stride = across->stride,
                            .dilation = across->dilation,
                            .terms = &e->terms};
  int64_t gathered = 0;
  for (int64_t y = rows.begin; y < rows.end; y++) {
    const sn__span taps = sn__window_taps(down, y);
    task.first_tap = taps.begin * across->kernel;
    task.line_count = taps.end - taps.begin;
    for (int64_t i = 0; i < task.line_count; i++)
      lines[i] = line_at(s, sn__window_coordinate(down, y, taps.begin + i));
    e->kernels->depthwise(e->sums + gathered * SN__SUMS_STRIDE, &task);
    gathered += task.pixels;
    if (task.pixels == across->out && y + 1 < rows.end && gathered + task.pixels <= SN__SUMS_ROWS / 2)
      continue;
    sn__int8_epilogue_run(e, e->sums, image * g->out_pixels + y * across->out + columns.end - gathered,
                          gathered);
    gathered = 0;
  }
}

static void run(const sn__int8_conv *conv, sn__int8_epilogue *e) {
  const depthwise *d = conv->plan;
  const sn__geometry *g = &conv->geometry;
  const sn__tile *tile = e->tile;
  sweep s = {.conv = conv, .epilogue = e, .ring = (float *)e->scratch + d->tap_floats};
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    const int64_t channel = unit % d->blocks * d->block, rectangle = unit / d->blocks;
    const int64_t column = rectangle % d->strips * d->strip, band = rectangle / d->strips;
    if (unit == tile->begin || d->blocks > 1) {
      sn__int8_epilogue_select(e, (sn__span){channel, sn__min(channel + d->block, g->channels)});
      e->kernels->load_taps(e->scratch, (const uint8_t *)tile->in[SN__INT8_W] + channel, g->channels, g->taps,
                            &e->filters, &e->terms);
    }
    const sn__span columns = {column, sn__min(column + d->strip, g->axes[SN__WIDTH].out)};
    begin_sweep(&s, band / d->bands, columns);
    sweep_rows(&s, band / d->bands, sn__even_part(g->axes[SN__HEIGHT].out, d->bands, band % d->bands),
               columns);
  }
}

/* The widest strips, of whole groups of pixels, whose ring fits. */
static void cut_strips(const sn__geometry *g, int64_t channels, depthwise *d) {
  const int64_t width = g->axes[SN__WIDTH].out;
  int64_t widest = SN__SUMS_ROWS / SN__DEPTHWISE_GROUP * SN__DEPTHWISE_GROUP;
  while (widest > 2 * SN__DEPTHWISE_GROUP && ring_bytes(g, widest, channels) > RING_BYTES)
    widest -= SN__DEPTHWISE_GROUP;
  d->strip = sn__min(sn__round_up(sn__even_size(width, widest), SN__DEPTHWISE_GROUP), width);
  d->strips = sn__ceil_div(width, d->strip);
}

bool sn__int8_plan_depthwise(sn__op *op, sn__int8_conv *conv) {
  depthwise *d = sn__op_table(op, 1, sizeof *d);
  if (!d) return false;
  const sn__geometry *g = &conv->geometry;
  const sn__window_axis *down = &g->axes[SN__HEIGHT], *across = &g->axes[SN__WIDTH];
  const int lanes = sn__int8_conv_kernels_for(op->isa)->lanes;
  *d = (depthwise){.block = sn__min(g->channels, SN__SUMS_COLUMNS), .lines = lines_for(down)};
  d->blocks = sn__ceil_div(g->channels, d->block);
  const int64_t channels = sn__round_up(d->block, lanes);
  cut_strips(g, channels, d);
  d->places = places_for(across, d->strip);
  d->line_floats = d->places * channels;
  d->tap_floats = g->taps * SN__SUMS_COLUMNS;

  const double converted = (double)sn__min(down->stride, down->kernel) * (double)d->line_floats / lanes;
  const double row_cycles =
      converted + (double)(d->strip * channels) * ((double)g->taps / (2 * lanes) + conv->epilogue_cycles);
  const int64_t columns = g->batch * d->strips * d->blocks;
  const int64_t for_threads = sn__ceil_div(UNITS_PER_THREAD * op->threads, columns);
  const int64_t by_cycles = (int64_t)(row_cycles * (double)down->out / UNIT_CYCLES);
  d->bands = sn__min(sn__max(sn__max(sn__min(for_threads, by_cycles * 4), by_cycles), 1), down->out);
  sn__op_stage(op, columns * d->bands, row_cycles * (double)down->out / (double)d->bands);

  op->scratch_bytes = (d->tap_floats + d->lines * d->line_floats) * (int64_t)sizeof(float);
  op->name = "quantised_conv.depthwise";
  conv->plan = d;
  conv->run = run;
  return sn__op_pack(op, SN__INT8_W, &sn__int8_taps_class, NULL, 0);
}
