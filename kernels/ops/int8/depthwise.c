#include "kernels/ops/int8/depthwise.h"
#include "kernels/ops/conv/algorithm.h"
#include "kernels/ops/int8/weights.h"

enum {
  RING_BYTES = 24 * 1024, /* leaves room in L1 for the sums and the taps */
  LARGEST_RING = 1 << 20, /* bytes; only a great stride or dilation needs more */
  UNIT_CYCLES = 30000,    /* repay the lines that two units both convert */
  UNITS_PER_THREAD = 4    /* so that the threads end together */
};

/* Planning */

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
         g->taps <= SN__DEPTHWISE_MOST_TAPS && sn__window_extent(&g->axes[SN__HEIGHT]) <= SN__MOST_LINES &&
         ring_bytes(g, 1, SN__SUMS_COLUMNS) <= LARGEST_RING;
}

/* The widest strips, of whole groups of pixels, whose ring fits. */
static void cut_strips(const sn__geometry *g, int64_t channels, int64_t widest, sn__descent_plan *plan) {
  const int64_t width = g->axes[SN__WIDTH].out;
  widest -= widest % SN__DEPTHWISE_GROUP;
  while (widest > 2 * SN__DEPTHWISE_GROUP && ring_bytes(g, widest, channels) > RING_BYTES)
    widest -= SN__DEPTHWISE_GROUP;
  plan->strip = sn__min(sn__round_up(sn__even_size(width, widest), SN__DEPTHWISE_GROUP), width);
  plan->strips = sn__ceil_div(width, plan->strip);
}

bool sn__descent_plan_for(sn__op *op, const sn__int8_conv *conv, int64_t block, int64_t widest,
                          sn__descent_plan *plan) {
  const sn__geometry *g = &conv->geometry;
  const sn__window_axis *down = &g->axes[SN__HEIGHT];
  const int lanes = sn__int8_conv_kernels_for(op->isa)->lanes;
  *plan = (sn__descent_plan){.block = sn__min(g->channels, block), .lines = lines_for(down)};
  plan->blocks = sn__ceil_div(g->channels, plan->block);
  const int64_t channels = sn__round_up(plan->block, lanes);
  cut_strips(g, channels, widest, plan);
  plan->places = places_for(&g->axes[SN__WIDTH], plan->strip);
  plan->line_floats = plan->places * channels;
  plan->tap_floats = g->taps * SN__SUMS_COLUMNS;
  plan->scratch_bytes = (plan->tap_floats + plan->lines * plan->line_floats) * (int64_t)sizeof(float);
  const double converted = (double)sn__min(down->stride, down->kernel) * (double)plan->line_floats / lanes;
  plan->row_cycles =
      converted + (double)(plan->strip * channels) * ((double)g->taps / (2 * lanes) + conv->epilogue_cycles);
  return sn__op_pack(op, conv->first_input + SN__INT8_W, &sn__int8_taps_class, NULL, 0);
}

/* Descending. The epilogue's scratch has the taps, and then the ring. */

void sn__descent_select(sn__descent *descent, int64_t block) {
  sn__int8_epilogue *e = descent->epilogue;
  const sn__geometry *g = &e->conv->geometry;
  const int64_t channel = block * descent->plan->block;
  sn__int8_epilogue_select(e, (sn__span){channel, sn__min(channel + descent->plan->block, g->channels)});
  e->kernels->load_taps(e->scratch, (const uint8_t *)e->in[SN__INT8_W] + channel, g->channels, g->taps,
                        &e->filters, &e->terms);
}

static const float *line_at(sn__descent *descent, int64_t row) {
  const int64_t slot = row % descent->plan->lines;
  float *line =
      (float *)descent->epilogue->scratch + descent->plan->tap_floats + slot * descent->plan->line_floats;
  if (descent->held[slot] == row) return line;
  descent->held[slot] = row;
  descent->fill(descent, line,
                descent->first_pixel + row * descent->epilogue->conv->geometry.axes[SN__WIDTH].in);
  return line;
}

static void begin_descent(sn__descent *descent, int64_t image, sn__span columns) {
  const sn__geometry *g = &descent->epilogue->conv->geometry;
  const sn__window_axis *across = &g->axes[SN__WIDTH];
  const int64_t first = sn__window_coordinate(across, columns.begin, 0);
  const int64_t needed = (columns.end - columns.begin - 1) * across->stride + sn__window_extent(across);
  const sn__span inside = sn__window_outputs(
      &(sn__window_axis){.in = across->in, .out = needed, .stride = 1, .pad_begin = -first}, 0);
  descent->first_pixel = image * g->in_pixels + (inside.end > inside.begin ? first + inside.begin : 0);
  descent->line = (sn__line){.channels = descent->epilogue->filters.count,
                             .places = descent->plan->places,
                             .begin = inside.begin,
                             .end = inside.end};
  for (int64_t slot = 0; slot < descent->plan->lines; slot++) descent->held[slot] = -1;
}

/* Whole rows gather in the tile, so that narrow images need few calls of the epilogue. */
void sn__descent_run(sn__descent *descent, int64_t image, sn__span rows, int64_t strip) {
  const sn__geometry *g = &descent->epilogue->conv->geometry;
  const sn__window_axis *down = &g->axes[SN__HEIGHT], *across = &g->axes[SN__WIDTH];
  sn__int8_epilogue *e = descent->epilogue;
  const sn__span columns = {strip * descent->plan->strip,
                            sn__min((strip + 1) * descent->plan->strip, across->out)};
  begin_descent(descent, image, columns);
  const float *lines[SN__MOST_LINES];
  sn__depthwise_row task = {.pixels = columns.end - columns.begin,
                            .channels = e->filters.count,
                            .lines = lines,
                            .places = descent->line.places,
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
      lines[i] = line_at(descent, sn__window_coordinate(down, y, taps.begin + i));
    e->kernels->depthwise(e->sums + gathered * SN__SUMS_STRIDE, &task);
    gathered += task.pixels;
    if (task.pixels == across->out && y + 1 < rows.end && gathered + task.pixels <= SN__SUMS_ROWS / 2)
      continue;
    sn__int8_epilogue_run(e, e->sums, image * g->out_pixels + y * across->out + columns.end - gathered,
                          gathered);
    gathered = 0;
  }
}

/* The algorithm. A unit is one descent, down a band of rows. */

typedef struct depthwise {
  sn__descent_plan descents;
  int64_t bands; /* in one image */
} depthwise;

static void load_line(sn__descent *s, float *to, int64_t pixel) {
  const sn__int8_epilogue *e = s->epilogue;
  const int64_t stride = e->conv->pixel_stride, two_rows = 2 * e->conv->geometry.axes[SN__WIDTH].in * stride;
  const sn__coded_pixels from = {.x = (const uint8_t *)e->in[SN__INT8_X] + pixel * stride + e->channel,
                                 .stride = stride,
                                 .ahead = (int)sn__min(two_rows, INT32_MAX),
                                 .quantiser = e->x};
  e->kernels->load_line(to, &s->line, &from);
}

static void run(const sn__int8_conv *conv, sn__int8_epilogue *e) {
  const depthwise *d = conv->plan;
  const int64_t blocks = d->descents.blocks, strips = d->descents.strips;
  sn__descent s = {.plan = &d->descents, .epilogue = e, .fill = load_line};
  for (int64_t unit = e->tile->begin; unit < e->tile->end; unit++) {
    const int64_t band = unit / blocks / strips;
    const sn__span rows = sn__even_part(conv->geometry.axes[SN__HEIGHT].out, d->bands, band % d->bands);
    if (unit == e->tile->begin || blocks > 1) sn__descent_select(&s, unit % blocks);
    sn__descent_run(&s, band / d->bands, rows, unit / blocks % strips);
  }
}

bool sn__int8_plan_depthwise(sn__op *op, sn__int8_conv *conv) {
  depthwise *d = sn__op_table(op, 1, sizeof *d);
  if (!d || !sn__descent_plan_for(op, conv, SN__SUMS_COLUMNS, SN__SUMS_ROWS, &d->descents)) return false;
  const int64_t height = conv->geometry.axes[SN__HEIGHT].out;
  const int64_t descents = conv->geometry.batch * d->descents.strips * d->descents.blocks;
  const double cycles = d->descents.row_cycles * (double)height;
  const int64_t for_threads = sn__ceil_div(UNITS_PER_THREAD * op->threads, descents);
  const int64_t by_cycles = (int64_t)(cycles / UNIT_CYCLES);
  d->bands = sn__min(sn__max(sn__max(sn__min(for_threads, by_cycles * 4), by_cycles), 1), height);
  sn__op_stage(op, descents * d->bands, cycles / (double)d->bands);
  op->scratch_bytes = d->descents.scratch_bytes;
  op->name = "quantised_conv.depthwise";
  conv->plan = d;
  conv->run = run;
  return true;
}
