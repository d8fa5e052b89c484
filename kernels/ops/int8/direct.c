/* Integer convolution as a matrix product whose rows are read through tables of offsets.
 *
 * A unit is one band of pixels by some neighbouring pieces of the weights. */
#include "kernels/ops/int8/staging.h"
#include "kernels/ops/int8/weights.h"

enum {
  BAND_CYCLES = 30000,       /* repay the work of setting a band up */
  LONGEST_UNIT = 400000,     /* cycles */
  MAX_BAND = 1024,           /* pixels, which bounds the table of offsets */
  LIGHT_WEIGHTS = 192 * 1024 /* bytes that stay in L2 from band to band */
};

typedef struct direct {
  sn__int8_weights weights;
  const sn__igemm_kernels *kernels;
  sn__bands bands;
  bool in_place;
  sn__igemm_rows rows; /* all but their data */
  int64_t depth;       /* of a tap, as the microkernel takes it */
  int64_t pieces, tile_pieces, unit_pieces;
  int64_t band_units;
  int64_t band_pixels;
  int64_t places; /* of a staged band, if its windows have several taps */
  int64_t row_sums_bytes;
} direct;

/* Planning */

/* A 1x1 kernel that visits every pixel needs no rows, and with channels last no images either. */
static void flatten_pointwise(sn__int8_conv *conv) {
  sn__geometry *g = &conv->geometry;
  if (!sn__is_pointwise(g)) return;
  if (!conv->plane) {
    g->in_pixels *= g->batch;
    g->out_pixels = g->in_pixels;
    g->batch = 1;
  }
  for (int i = 0; i < SN_MAX_WINDOW_RANK; i++)
    g->axes[i].in = g->axes[i].out = i == SN__WIDTH ? g->in_pixels : 1;
}

/* Taps that touch along a row count as one, of greater depth. So few channels are padded only once. */
static int64_t taps_together(const sn__int8_conv *conv) {
  const sn__window_axis *axis = &conv->geometry.axes[SN__WIDTH];
  return conv->groups == 1 && axis->dilation == 1 && axis->stride <= axis->kernel ? axis->kernel : 1;
}

static double pixel_cycles(const sn__int8_conv *conv, const direct *d) {
  const double columns = (double)conv->groups * (double)sn__round_up(conv->group_out, d->kernels->lanes);
  return columns * (double)d->depth * (double)d->weights.piece.taps / d->kernels->products_per_cycle +
         conv->epilogue_cycles * (double)conv->out_channels;
}

/* Light weights allow small bands, which balance well. Heavy ones should pass through as seldom as can be. */
static int64_t best_band(const sn__int8_conv *conv, const direct *d) {
  if (sn__size_mul(d->weights.groups, d->weights.group_bytes) > LIGHT_WEIGHTS) return 2 * SN__SUMS_ROWS;
  return sn__min(sn__max((int64_t)(BAND_CYCLES / pixel_cycles(conv, d)), SN__SUMS_ROWS), MAX_BAND);
}

/* With several taps, staging costs little beside the products. */
static bool can_read_in_place(const sn__op *op, const sn__int8_conv *conv, const direct *d) {
  return d->kernels->a_bytes == 1 && !d->kernels->for_small_codes &&
         d->kernels->a_shift == sn__sign_bit(op->in[SN__INT8_X].dtype) &&
         d->depth == d->weights.piece.depth && conv->geometry.taps == 1 &&
         !sn__reads_padding(&conv->geometry);
}

/* For one form of a band. It has slack for the depth that packing adds to the last tap. */
static int64_t staged_bytes(const direct *d, const sn__igemm_kernels *kernels) {
  return kernels
             ? sn__round_up(d->bands.staged_count * kernels->a_bytes + kernels->group * kernels->a_bytes, 64)
             : 0;
}

static void cut_units(sn__op *op, const sn__int8_conv *conv, direct *d) {
  const int64_t pixels = d->bands.axes[SN__HEIGHT].outputs * d->bands.axes[SN__WIDTH].outputs;
  d->pieces = d->weights.groups * d->weights.group_pieces;
  d->tile_pieces = SN__SUMS_COLUMNS / d->weights.piece.columns;
  const double cycles =
      (pixel_cycles(conv, d) * (double)pixels + (double)d->bands.staged_count / 16) / (double)d->pieces;
  d->unit_pieces = sn__min(d->tile_pieces, d->pieces);
  while (d->unit_pieces > 1 && (cycles * (double)d->unit_pieces > LONGEST_UNIT ||
                                d->bands.count * d->pieces < 2 * op->threads * d->unit_pieces))
    d->unit_pieces /= 2;
  d->band_units = sn__ceil_div(d->pieces, d->unit_pieces);
  sn__op_stage(op, d->bands.count * d->band_units, cycles * (double)d->pieces / (double)d->band_units);
  d->band_pixels = pixels;
  if (conv->geometry.taps > 1 && conv->group_in) d->places = d->bands.staged_count / conv->geometry.channels;
  d->row_sums_bytes = sn__round_up((pixels + d->places) * (int64_t)sizeof(int32_t), 64);
}

static bool list_rows(sn__op *op, direct *d) {
  const sn__band_axis *down = &d->bands.axes[SN__HEIGHT], *across = &d->bands.axes[SN__WIDTH];
  const int64_t row_stride = down->output_step * down->stride;
  d->rows.stride = across->output_step * across->stride;
  if (down->outputs == 1 || row_stride == across->outputs * d->rows.stride) return true;
  int64_t *offsets = sn__op_table(op, down->outputs * across->outputs, sizeof *offsets);
  if (!offsets) return false;
  d->rows.row_offsets = offsets;
  for (int64_t y = 0; y < down->outputs; y++)
    for (int64_t x = 0; x < across->outputs; x++) *offsets++ = y * row_stride + x * d->rows.stride;
  return true;
}

static bool list_taps(sn__op *op, const sn__int8_conv *conv, direct *d) {
  const sn__window_axis *axes = conv->geometry.axes;
  d->rows.taps = d->weights.piece.taps;
  if (d->rows.taps == 1) return true;
  int64_t steps[SN_MAX_WINDOW_RANK];
  for (int i = 0; i < SN_MAX_WINDOW_RANK; i++) steps[i] = d->bands.axes[i].tap_step * d->bands.axes[i].stride;
  int64_t *offsets = sn__op_table(op, d->rows.taps, sizeof *offsets);
  if (!offsets) return false;
  d->rows.tap_offsets = offsets;
  for (int64_t z = 0; z < axes[SN__DEPTH].kernel; z++)
    for (int64_t y = 0; y < axes[SN__HEIGHT].kernel; y++)
      for (int64_t x = 0; x < axes[SN__WIDTH].kernel; x += taps_together(conv))
        *offsets++ = z * steps[SN__DEPTH] + y * steps[SN__HEIGHT] + x * steps[SN__WIDTH];
  return true;
}

/* Running */

/* The band's input, as the ordinary kernels read it or those for small codes. */
typedef struct form {
  const sn__igemm_kernels *kernels;
  char *scratch;
  const char *a; /* NULL until a piece asks for it */
} form;

/* The band at hand. */
typedef struct product {
  const sn__int8_conv *conv;
  sn__int8_epilogue *epilogue;
  sn__int8_staging staging;
  sn__band band;
  form forms[2];
  int32_t *row_sums;
  int64_t summed_group; /* whose sums those are, or -1 */
} product;

static const char *input_in_place(const sn__int8_conv *conv, const sn__band *band, const char *x) {
  const direct *d = conv->plan;
  const sn__geometry *g = &conv->geometry;
  x += band->image * g->in_pixels * conv->pixel_stride;
  for (int i = 0; i < SN_MAX_WINDOW_RANK; i++)
    x += sn__window_coordinate(&g->axes[i], band->begin[i], 0) * d->bands.axes[i].stride;
  return x;
}

static const form *form_for(product *p, const sn__int8_piece *piece) {
  form *f = &p->forms[piece->is_small];
  if (f->a) return f;
  p->staging.form = f->kernels;
  sn__int8_stage(&p->staging, &p->band, f->scratch);
  f->a = f->scratch;
  return f;
}

/* One group's rows of A, from pixel `first` of the band on. */
static sn__igemm_rows rows_from(const sn__int8_conv *conv, const form *f, int64_t group, int64_t first) {
  sn__igemm_rows rows = ((const direct *)conv->plan)->rows;
  const int64_t skipped = rows.row_offsets ? 0 : first * rows.stride;
  rows.data = f->a + (group * conv->group_in + skipped) * f->kernels->a_bytes;
  if (rows.row_offsets) rows.row_offsets += first;
  return rows;
}

/* Windows overlap, so each staged place is summed once. */
static void sum_windows(const product *p, const form *f, int64_t group) {
  const sn__int8_conv *conv = p->conv;
  const direct *d = conv->plan;
  const sn__band_axis *axes = d->bands.axes;
  const int64_t channels = conv->geometry.channels;
  int32_t *place_sums = p->row_sums + d->band_pixels;
  const sn__igemm_rows places = {.data = rows_from(conv, f, group, 0).data, .stride = channels};
  p->epilogue->kernels->sum_rows(place_sums, &places, f->kernels, d->places, conv->group_in,
                                 sn__unsigned_zero(p->epilogue->x));
  sn__int8_windows windows = {.rows = p->band.size[SN__HEIGHT],
                              .columns = p->band.size[SN__WIDTH],
                              .row_step = axes[SN__HEIGHT].output_step * axes[SN__HEIGHT].stride / channels,
                              .column_step = axes[SN__WIDTH].output_step};
  for (int i = 0; i < SN_MAX_WINDOW_RANK; i++) {
    windows.taps[i] = conv->geometry.axes[i].kernel;
    windows.tap_steps[i] = axes[i].tap_step * axes[i].stride / channels;
  }
  sn__int8_sum_windows(p->row_sums, place_sums, &windows);
}

static const int32_t *row_sums_of(product *p, const form *f, int64_t group) {
  if (p->summed_group == group) return p->row_sums;
  const direct *d = p->conv->plan;
  const sn__igemm_rows rows = rows_from(p->conv, f, group, 0);
  if (d->places)
    sum_windows(p, f, group);
  else
    p->epilogue->kernels->sum_rows(p->row_sums, &rows, f->kernels, p->band.pixels, p->conv->group_in,
                                   sn__unsigned_zero(p->epilogue->x));
  p->summed_group = group;
  return p->row_sums;
}

/* The pieces go in order, since each writes whole vectors over the start of the next. */
static void multiply_rows(product *p, const sn__int8_piece *pieces, int64_t count, const int32_t *initial,
                          sn__span rows) {
  const direct *d = p->conv->plan;
  sn__int8_epilogue *e = p->epilogue;
  sn__igemm_block block = {.rows = rows.end - rows.begin, .c_stride = SN__SUMS_STRIDE};
  for (const sn__int8_piece *piece = pieces; piece < pieces + count; piece++) {
    const form *f = form_for(p, piece);
    const int64_t column = piece->channels.begin - e->channel;
    block.columns = piece->panel.columns;
    block.depth = piece->is_small ? sn__round_up(d->depth, f->kernels->group) : d->depth;
    block.a = rows_from(p->conv, f, piece->group, rows.begin);
    block.b = piece->panel.codes;
    block.initial = initial + column;
    block.c = e->sums + column;
    f->kernels->multiply(&block);
    if (e->terms.has_zeros)
      e->kernels->subtract_zeros(block.c, row_sums_of(p, f, piece->group) + rows.begin,
                                 e->terms.zero + column, block.rows, block.columns);
  }
  sn__int8_epilogue_run(e, e->sums, p->band.pixel + rows.begin, block.rows);
}

/* For pieces that together fit a tile. */
static void multiply_pieces(product *p, int64_t first, int64_t count) {
  const direct *d = p->conv->plan;
  sn__int8_epilogue *e = p->epilogue;
  sn__int8_piece pieces[SN__SUMS_COLUMNS];
  pieces[0] = sn__int8_piece_at(&d->weights, e->tile->in[SN__INT8_W], first);
  for (int64_t i = 1; i < count; i++)
    pieces[i] = sn__int8_piece_at(&d->weights, e->tile->in[SN__INT8_W], first + i);
  sn__int8_epilogue_select(e, (sn__span){pieces[0].channels.begin, pieces[count - 1].channels.end});
  _Alignas(64) int32_t initial[SN__SUMS_STRIDE];
  for (const sn__int8_piece *piece = pieces; piece < pieces + count; piece++) {
    const int64_t column = piece->channels.begin - e->channel;
    e->kernels->start_sums(initial + column, e->terms.initial + column, piece->panel.sums,
                           d->kernels->a_shift - sn__unsigned_zero(e->x), piece->panel.columns);
    if (!piece->centre) continue;
    for (int64_t j = 0; j < piece->panel.columns; j++) e->terms.zero[column + j] -= piece->centre;
    e->terms.has_zeros = true;
  }
  const int64_t pixels = p->band.pixels;
  const int64_t step = sn__round_up(sn__even_size(pixels, SN__SUMS_ROWS), SN__IGEMM_ROW_STEP);
  for (int64_t row = 0; row < pixels; row += step)
    multiply_rows(p, pieces, count, initial, (sn__span){row, sn__min(row + step, pixels)});
}

static void run(const sn__int8_conv *conv, sn__int8_epilogue *epilogue) {
  const direct *d = conv->plan;
  const sn__tile *tile = epilogue->tile;
  char *staged = (char *)epilogue->scratch + d->row_sums_bytes;
  product p = {
      .conv = conv,
      .epilogue = epilogue,
      .forms = {{.kernels = d->kernels, .scratch = staged},
                {.kernels = d->kernels->for_small_codes, .scratch = staged + staged_bytes(d, d->kernels)}},
      .row_sums = epilogue->scratch};
  sn__int8_staging_begin(&p.staging, epilogue, &conv->geometry, &d->bands, d->kernels);
  for (int64_t unit = tile->begin, done; unit < tile->end; unit += done) {
    p.band = sn__band_at(&d->bands, &conv->geometry, unit / d->band_units);
    p.forms[0].a = p.forms[1].a = d->in_place ? input_in_place(conv, &p.band, tile->in[SN__INT8_X]) : NULL;
    p.summed_group = -1;

    /* The units that follow on the same band share its staging. */
    const int64_t within = unit % d->band_units;
    done = sn__min(d->band_units - within, tile->end - unit);
    const int64_t end = sn__min((within + done) * d->unit_pieces, d->pieces);
    for (int64_t piece = within * d->unit_pieces; piece < end; piece += d->tile_pieces)
      multiply_pieces(&p, piece, sn__min(d->tile_pieces, end - piece));
  }
}

bool sn__int8_plan_direct(sn__op *op, sn__int8_conv *conv) {
  direct *d = sn__op_table(op, 1, sizeof *d);
  if (!d) return false;
  flatten_pointwise(conv);
  const sn__geometry *g = &conv->geometry;
  const int64_t together = taps_together(conv);
  *d = (direct){.weights = sn__int8_weights_for(op, &op->in[SN__INT8_W], conv->groups, g->taps / together,
                                                together * conv->group_in)};
  d->kernels = sn__panels_kernels(&d->weights.piece);
  d->depth = sn__panels_depth(&d->weights.piece);
  d->bands = sn__bands_cut(&(sn__conv){.geometry = *g, .pixel_stride = conv->pixel_stride},
                           best_band(conv, d), op->threads);
  d->in_place = can_read_in_place(op, conv, d);
  if (!d->in_place) sn__bands_stage(&d->bands, g, g->channels);
  if (d->bands.staged_count > SN__MAX_ELEMENTS)
    return sn__reject(op, SN_ERROR_LIMIT, "the window is too large");
  cut_units(op, conv, d);
  op->scratch_bytes =
      d->row_sums_bytes + staged_bytes(d, d->kernels) + staged_bytes(d, d->kernels->for_small_codes);
  op->name = g->taps == 1 ? "quantised_conv.pointwise" : "quantised_conv.direct";
  conv->plan = d;
  conv->run = run;
  return list_rows(op, d) && list_taps(op, conv, d) &&
         sn__op_pack(op, SN__INT8_W, &sn__int8_weights_class, &d->weights, sizeof d->weights);
}
