/* Integer convolution of 3x3 by Winograd's algorithm, for CPUs that have no dot product of bytes. The sums
 * are exactly those of the direct way, so the choice between the two changes no bit.
 *
 * The squares are the outputs of a coarser window, which is cut into bands and staged as any other. A unit is
 * one band by some neighbouring panels of the weights. */
#include "kernels/ops/int8/staging.h"
#include "kernels/ops/int8/winograd_weights.h"
#include "kernels/ops/quantised/panels.h"
#include "kernels/simd/int8_winograd.h"

enum {
  BAND_SQUARES = 18,     /* enough to repay a pass over the weights, while a panel's products stay near L1 */
  FEWEST_CHANNELS = 8,   /* with fewer, the transforms cost more than they save */
  LONGEST_UNIT = 400000, /* cycles */
  STREAMED_BYTES = 6     /* of weights cost a cycle, as they come from beyond the core's own caches */
};

typedef struct winograd {
  sn__int8_points points;
  const sn__igemm_kernels *form; /* of the staged input */
  sn__geometry squares;
  sn__bands bands;
  int64_t square_stride, point_stride; /* of the transformed input */
  int64_t width;                       /* of a band, in pixels */
  int64_t unit_panels, band_units;
  int64_t staged_at, points_at, products_at, sums_at; /* bytes into scratch, after the sums of rows */
} winograd;

/* Planning */

static sn__geometry squares_of(const sn__geometry *g, int side) {
  sn__geometry squares = *g;
  for (int i = SN__HEIGHT; i <= SN__WIDTH; i++) {
    squares.axes[i].out = sn__ceil_div(g->axes[i].out, side);
    squares.axes[i].kernel = side + 2;
    squares.axes[i].stride = side;
  }
  squares.out_pixels = squares.axes[SN__HEIGHT].out * squares.axes[SN__WIDTH].out;
  return squares;
}

/* For one square and one panel. */
static double panel_cycles(const sn__int8_points *p, const sn__igemm_kernels *form) {
  return (double)(p->count * p->slices) * ((double)(p->slice * p->columns) / form->products_per_cycle + 6);
}

static double input_cycles(const sn__int8_points *p) {
  return 2.5 * (double)(p->count * sn__ceil_div(p->slices * p->slice, p->columns));
}

static double image_cycles(const sn__op *op, const sn__int8_conv *conv, const sn__igemm_kernels *form,
                           int side) {
  const sn__int8_points p = sn__int8_points_for(op->isa, side, conv->group_in, conv->group_out);
  const double squares = (double)squares_of(&conv->geometry, side).out_pixels;
  const double computed = squares * (input_cycles(&p) + (double)p.panels * panel_cycles(&p, form));
  return computed + (double)p.panels * (double)p.panel_bytes / STREAMED_BYTES;
}

int sn__int8_winograd_side(const sn__op *op, const sn__int8_conv *conv) {
  const sn__geometry *g = &conv->geometry;
  const sn__igemm_kernels *form = sn__igemm_kernels_for(sn__op_integer_isa(op));
  if (form->a_bytes != 2 || !op->in[SN__INT8_W].constant || g->rank != 2 || conv->groups > 1 ||
      conv->group_in < FEWEST_CHANNELS)
    return 0;
  for (int i = SN__HEIGHT; i <= SN__WIDTH; i++)
    if (g->axes[i].kernel != 3 || g->axes[i].stride > 1 || g->axes[i].dilation > 1) return 0;
  double least = (double)g->out_pixels * 9 * (double)conv->group_in *
                 (double)sn__round_up(conv->group_out, form->lanes) / form->products_per_cycle;
  int best = 0;
  for (int side = 2; side <= 4; side += 2) {
    const double cycles = image_cycles(op, conv, form, side);
    if (cycles >= least) continue;
    least = cycles;
    best = side;
  }
  return best;
}

static int64_t band_squares(const winograd *w) {
  return w->bands.axes[SN__HEIGHT].outputs * w->bands.axes[SN__WIDTH].outputs;
}

static void lay_out_scratch(sn__op *op, winograd *w) {
  const sn__int8_points *p = &w->points;
  const int64_t squares = band_squares(w), pixels = squares * p->side * p->side, line = 64;
  /* Each stride has an odd number of lines, so that neither squares nor points crowd a set of the cache. */
  w->square_stride = sn__round_up(p->slices * p->slice, 32) | 32;
  w->point_stride = squares * w->square_stride | 32;
  w->width = w->bands.axes[SN__WIDTH].outputs * p->side;
  w->staged_at = sn__round_up(pixels * 4, line);
  w->points_at = w->staged_at + sn__round_up(w->bands.staged_count * 2, line) + line;
  w->products_at = w->points_at + p->count * w->point_stride * 2;
  w->sums_at = w->products_at + sn__round_up(p->count * squares * p->columns * 4, line);
  op->scratch_bytes = w->sums_at + pixels * SN__SUMS_STRIDE * 4;
}

static void cut_units(sn__op *op, const sn__int8_conv *conv, winograd *w) {
  const sn__int8_points *p = &w->points;
  const double squares = (double)band_squares(w);
  const double cycles =
      squares * (panel_cycles(p, w->form) + conv->epilogue_cycles * (double)(p->side * p->side * p->columns));
  const int64_t for_threads = sn__ceil_div(2 * op->threads, sn__max(w->bands.count, 1));
  const int64_t parts = sn__max(1 + (int64_t)(cycles * (double)p->panels / LONGEST_UNIT), for_threads);
  w->unit_panels = sn__ceil_div(p->panels, parts);
  w->band_units = sn__ceil_div(p->panels, w->unit_panels);
  sn__op_stage(op, w->bands.count * w->band_units,
               cycles * (double)w->unit_panels + squares * input_cycles(p));
}

/* Running */

/* The band at hand. Its rows and columns are the pixels that are inside the result. */
typedef struct work {
  const winograd *plan;
  const sn__int8_winograd_kernels *kernels;
  sn__int8_epilogue *epilogue;
  sn__band band;
  int64_t rows, columns;
  int16_t *staged, *points;
  int32_t *products, *sums, *row_sums;
  bool has_row_sums;
} work;

static void transform_band(const work *k) {
  const winograd *w = k->plan;
  sn__int8_squares_in task = {.side = (int)w->points.side,
                              .squares = k->band.size[SN__WIDTH],
                              .channels = w->squares.channels,
                              .pixel_stride = w->bands.axes[SN__WIDTH].stride,
                              .row_stride = w->bands.axes[SN__HEIGHT].stride,
                              .square_stride = w->square_stride,
                              .point_stride = w->point_stride};
  for (int64_t row = 0; row < k->band.size[SN__HEIGHT]; row++) {
    task.x = k->staged + row * task.side * task.row_stride;
    task.points = k->points + row * task.squares * task.square_stride;
    k->kernels->transform_input(&task);
  }
}

/* The places' sums borrow the room of the products. */
static void sum_windows(work *k) {
  const winograd *w = k->plan;
  const int64_t channels = w->squares.channels, down = w->bands.axes[SN__HEIGHT].stride / channels;
  k->epilogue->kernels->sum_rows(k->products, &(sn__igemm_rows){.data = k->staged, .stride = channels},
                                 w->form, (k->rows + 2) * down, channels, sn__unsigned_zero(k->epilogue->x));
  const sn__int8_windows windows = {.rows = k->rows,
                                    .columns = w->width,
                                    .row_step = down,
                                    .column_step = 1,
                                    .taps = {1, 3, 3},
                                    .tap_steps = {0, down, 1}};
  sn__int8_sum_windows(k->row_sums, k->products, &windows);
  k->has_row_sums = true;
}

static void add_slice(const work *k, int64_t panel, int64_t slice, const int32_t *initial) {
  const winograd *w = k->plan;
  const sn__int8_points *p = &w->points;
  const char *packed = k->epilogue->in[SN__INT8_W];
  k->kernels->multiply(
      &(sn__int8_point_products){.points = p->count,
                                 .squares = k->band.pixels,
                                 .depth = p->slice,
                                 .a = k->points + slice * p->slice,
                                 .square_stride = w->square_stride,
                                 .point_stride = w->point_stride,
                                 .b = (const void *)(packed + sn__int8_slice_offset(p, panel, slice)),
                                 .products = k->products});
  sn__int8_squares_out task = {.side = (int)p->side,
                               .squares = k->band.size[SN__WIDTH],
                               .point_stride = k->band.pixels * p->columns,
                               .initial = initial,
                               .row_stride = w->width * SN__SUMS_STRIDE};
  for (int64_t row = 0; row < k->band.size[SN__HEIGHT]; row++) {
    task.products = k->products + row * task.squares * p->columns;
    task.sums = k->sums + row * p->side * task.row_stride;
    k->kernels->transform_output(&task);
  }
}

static void compute_panel(const sn__int8_conv *conv, work *k, int64_t panel) {
  const winograd *w = k->plan;
  const sn__int8_points *p = &w->points;
  sn__int8_epilogue *e = k->epilogue;
  sn__int8_epilogue_select(
      e, (sn__span){panel * p->columns, sn__min((panel + 1) * p->columns, conv->out_channels)});
  _Alignas(64) int32_t initial[SN__SUMS_COLUMNS] = {0};
  const void *column_sums = (const char *)e->in[SN__INT8_W] + panel * p->panel_bytes;
  e->kernels->start_sums(initial, e->terms.initial, column_sums,
                         SN__INT8_WINOGRAD_CENTRE - sn__unsigned_zero(e->x), e->filters.count);
  for (int64_t slice = 0; slice < p->slices; slice++) add_slice(k, panel, slice, slice ? NULL : initial);

  if (e->terms.has_zeros && !k->has_row_sums) sum_windows(k);
  const int64_t width = conv->geometry.axes[SN__WIDTH].out;
  const int64_t first = k->band.image * conv->geometry.out_pixels +
                        (k->band.begin[SN__HEIGHT] * width + k->band.begin[SN__WIDTH]) * p->side;
  for (int64_t row = 0; row < k->rows; row++) {
    int32_t *sums = k->sums + row * w->width * SN__SUMS_STRIDE;
    if (e->terms.has_zeros)
      e->kernels->subtract_zeros(sums, k->row_sums + row * w->width, e->terms.zero, k->columns,
                                 e->filters.count);
    for (int64_t at = 0; at < k->columns; at += SN__SUMS_ROWS)
      sn__int8_epilogue_run(e, sums + at * SN__SUMS_STRIDE, first + row * width + at,
                            sn__min(SN__SUMS_ROWS, k->columns - at));
  }
}

static int64_t pixels_inside(const sn__int8_conv *conv, const work *k, int axis) {
  const int64_t side = k->plan->points.side;
  return sn__min(k->band.size[axis] * side, conv->geometry.axes[axis].out - k->band.begin[axis] * side);
}

static void run(const sn__int8_conv *conv, sn__int8_epilogue *epilogue) {
  const winograd *w = conv->plan;
  const sn__tile *tile = epilogue->tile;
  char *scratch = epilogue->scratch;
  work k = {.plan = w,
            .kernels = sn__int8_winograd_kernels_for(tile->op->isa),
            .epilogue = epilogue,
            .row_sums = epilogue->scratch,
            .staged = (void *)(scratch + w->staged_at),
            .points = (void *)(scratch + w->points_at),
            .products = (void *)(scratch + w->products_at),
            .sums = (void *)(scratch + w->sums_at)};
  sn__int8_staging staging;
  sn__int8_staging_begin(&staging, epilogue, &w->squares, &w->bands, w->form);
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    const int64_t first = unit % w->band_units * w->unit_panels;
    if (unit == tile->begin || first == 0) {
      k.band = sn__band_at(&w->bands, &w->squares, unit / w->band_units);
      k.rows = pixels_inside(conv, &k, SN__HEIGHT);
      k.columns = pixels_inside(conv, &k, SN__WIDTH);
      k.has_row_sums = false;
    }
    if (first == 0 || !sn__scratch_carries_over(tile, unit)) {
      sn__int8_stage(&staging, &k.band, k.staged);
      transform_band(&k);
    }
    for (int64_t panel = first; panel < sn__min(first + w->unit_panels, w->points.panels); panel++)
      compute_panel(conv, &k, panel);
  }
}

bool sn__int8_plan_winograd(sn__op *op, sn__int8_conv *conv, int side) {
  winograd *w = sn__op_table(op, 1, sizeof *w);
  if (!w) return false;
  *w = (winograd){.points = sn__int8_points_for(op->isa, side, conv->group_in, conv->group_out),
                  .form = sn__igemm_kernels_for(sn__op_integer_isa(op)),
                  .squares = squares_of(&conv->geometry, side)};
  w->bands = sn__bands_cut(&(sn__conv){.geometry = w->squares}, BAND_SQUARES * 4 / side, 1);
  sn__bands_stage(&w->bands, &w->squares, conv->group_in);
  lay_out_scratch(op, w);
  cut_units(op, conv, w);
  op->name = side == 2 ? "quantised_conv.winograd2" : "quantised_conv.winograd4";
  conv->plan = w;
  conv->run = run;
  return sn__op_pack(op, SN__INT8_W, &sn__int8_points_class, &w->points, sizeof w->points);
}
