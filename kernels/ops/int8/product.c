#include "kernels/ops/int8/product.h"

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

static double pixel_cycles(const sn__int8_conv *conv, const sn__int8_product_plan *plan) {
  const double columns = (double)conv->groups * (double)sn__round_up(conv->group_out, plan->kernels->lanes);
  return columns * (double)plan->depth * (double)plan->weights.piece.taps /
             plan->kernels->products_per_cycle +
         conv->epilogue_cycles * (double)conv->out_channels;
}

/* With several taps, staging costs little beside the products. */
static bool can_read_in_place(const sn__int8_conv *conv, const sn__int8_product_plan *plan) {
  return plan->kernels->a_bytes == 1 && !plan->kernels->for_small_codes &&
         plan->kernels->a_shift == sn__sign_bit(conv->x_type) && plan->depth == plan->weights.piece.depth &&
         conv->geometry.taps == 1 && !sn__reads_padding(&conv->geometry);
}

/* For one form of a band. It has slack for the depth that packing adds to the last tap. */
static int64_t staged_bytes(const sn__int8_product_plan *plan, const sn__igemm_kernels *kernels) {
  return kernels ? sn__round_up(
                       plan->bands.staged_count * kernels->a_bytes + kernels->group * kernels->a_bytes, 64)
                 : 0;
}

/* The tables count elements, so those of an f32 convolution serve. */
static bool list_rows(sn__op *op, const sn__int8_conv *conv, sn__int8_product_plan *plan) {
  const int64_t across = conv->geometry.axes[SN__WIDTH].kernel / taps_together(conv);
  sn__gemm_rows rows = {0};
  if (!sn__bands_list_rows(op, &plan->bands, 0, &rows) ||
      !sn__bands_list_taps(op, &plan->bands, &conv->geometry, across, &rows))
    return false;
  plan->rows = (sn__igemm_rows){.stride = rows.stride,
                                .row_offsets = rows.row_offsets,
                                .tap_offsets = rows.tap_offsets,
                                .taps = rows.taps};
  return true;
}

bool sn__int8_product_plan_weights(sn__op *op, sn__int8_conv *conv, sn__int8_product_plan *plan) {
  flatten_pointwise(conv);
  const int w = conv->first_input + SN__INT8_W;
  const int64_t together = taps_together(conv);
  *plan = (sn__int8_product_plan){.weights = sn__int8_weights_for(op, &op->in[w], conv->groups,
                                                                  conv->geometry.taps / together,
                                                                  together * conv->group_in)};
  plan->kernels = sn__panels_kernels(&plan->weights.piece);
  plan->depth = sn__panels_depth(&plan->weights.piece);
  plan->pieces = plan->weights.groups * plan->weights.group_pieces;
  plan->pixel_cycles = pixel_cycles(conv, plan);
  return sn__op_pack(op, w, &sn__int8_weights_class, &plan->weights, sizeof plan->weights);
}

bool sn__int8_product_plan_bands(sn__op *op, const sn__int8_conv *conv, sn__int8_product_plan *plan,
                                 sn__bands bands) {
  const sn__geometry *g = &conv->geometry;
  plan->bands = bands;
  plan->in_place = can_read_in_place(conv, plan);
  if (!plan->in_place) sn__bands_stage(&plan->bands, g, g->channels);
  if (plan->bands.staged_count > SN__MAX_ELEMENTS)
    return sn__reject(op, SN_ERROR_LIMIT, "the window is too large");
  plan->band_pixels = bands.axes[SN__HEIGHT].outputs * bands.axes[SN__WIDTH].outputs;
  if (g->taps > 1 && conv->group_in) plan->places = plan->bands.staged_count / g->channels;
  plan->row_sums_bytes = sn__round_up((plan->band_pixels + plan->places) * (int64_t)sizeof(int32_t), 64);
  plan->scratch_bytes = (int64_t)sizeof(sn__int8_product) + plan->row_sums_bytes +
                        staged_bytes(plan, plan->kernels) +
                        staged_bytes(plan, plan->kernels->for_small_codes);
  return list_rows(op, conv, plan);
}

/* Running */

sn__int8_product *sn__int8_product_begin(const sn__int8_product_plan *plan, sn__int8_epilogue *epilogue) {
  sn__int8_product *p = epilogue->scratch;
  p->epilogue = epilogue;
  if (sn__scratch_carries_over(epilogue->tile, epilogue->tile->begin)) return p;
  char *staged = (char *)(p + 1) + plan->row_sums_bytes;
  p->plan = plan;
  p->forms[0] = (sn__int8_form){.kernels = plan->kernels, .scratch = staged};
  p->forms[1] = (sn__int8_form){.kernels = plan->kernels->for_small_codes,
                                .scratch = staged + staged_bytes(plan, plan->kernels)};
  p->row_sums = (void *)(p + 1);
  sn__int8_staging_begin(&p->staging, epilogue, &epilogue->conv->geometry, &plan->bands, plan->kernels);
  return p;
}

static const char *input_in_place(const sn__int8_product *p) {
  const sn__int8_conv *conv = p->epilogue->conv;
  const sn__geometry *g = &conv->geometry;
  const char *x =
      (const char *)p->epilogue->in[SN__INT8_X] + p->band.image * g->in_pixels * conv->pixel_stride;
  for (int i = 0; i < SN_MAX_WINDOW_RANK; i++)
    x += sn__window_coordinate(&g->axes[i], p->band.begin[i], 0) * p->plan->bands.axes[i].stride;
  return x;
}

void sn__int8_product_set_band(sn__int8_product *p, sn__band band) {
  p->band = band;
  p->forms[0].a = p->forms[1].a = p->plan->in_place ? input_in_place(p) : NULL;
  p->summed_group = -1;
}

void sn__int8_product_select(sn__int8_product *p, sn__span pieces) {
  const sn__int8_product_plan *plan = p->plan;
  sn__int8_epilogue *e = p->epilogue;
  const int64_t count = pieces.end - pieces.begin;
  p->piece_count = count;
  for (int64_t i = 0; i < count; i++)
    p->pieces[i] = sn__int8_piece_at(&plan->weights, e->in[SN__INT8_W], pieces.begin + i);
  sn__int8_epilogue_select(e, (sn__span){p->pieces[0].channels.begin, p->pieces[count - 1].channels.end});
  for (const sn__int8_piece *piece = p->pieces; piece < p->pieces + count; piece++) {
    const int64_t column = piece->channels.begin - e->channel;
    e->kernels->start_sums(p->initial + column, e->terms.initial + column, piece->panel.sums,
                           plan->kernels->a_shift - sn__unsigned_zero(e->x), piece->panel.columns);
    if (!piece->centre) continue;
    for (int64_t j = 0; j < piece->panel.columns; j++) e->terms.zero[column + j] -= piece->centre;
    e->terms.has_zeros = true;
  }
}

static const sn__int8_form *form_for(sn__int8_product *p, const sn__int8_piece *piece) {
  sn__int8_form *f = &p->forms[piece->is_small];
  if (f->a) return f;
  p->staging.form = f->kernels;
  sn__int8_stage(&p->staging, &p->band, f->scratch);
  f->a = f->scratch;
  return f;
}

/* One group's rows of A, from pixel `first` of the band on. */
static sn__igemm_rows rows_from(const sn__int8_product *p, const sn__int8_form *f, int64_t group,
                                int64_t first) {
  sn__igemm_rows rows = p->plan->rows;
  const int64_t skipped = rows.row_offsets ? 0 : first * rows.stride;
  rows.data = f->a + (group * p->epilogue->conv->group_in + skipped) * f->kernels->a_bytes;
  if (rows.row_offsets) rows.row_offsets += first;
  return rows;
}

/* Windows overlap, so each staged place is summed once. */
static void sum_windows(const sn__int8_product *p, const sn__int8_form *f, int64_t group) {
  const sn__int8_conv *conv = p->epilogue->conv;
  const sn__int8_product_plan *plan = p->plan;
  const sn__band_axis *axes = plan->bands.axes;
  const int64_t channels = conv->geometry.channels;
  int32_t *place_sums = p->row_sums + plan->band_pixels;
  const sn__igemm_rows places = {.data = rows_from(p, f, group, 0).data, .stride = channels};
  p->epilogue->kernels->sum_rows(place_sums, &places, f->kernels, plan->places, conv->group_in,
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

static const int32_t *row_sums_of(sn__int8_product *p, const sn__int8_form *f, int64_t group) {
  if (p->summed_group == group) return p->row_sums;
  const sn__int8_product_plan *plan = p->plan;
  const sn__igemm_rows rows = rows_from(p, f, group, 0);
  if (plan->places)
    sum_windows(p, f, group);
  else
    p->epilogue->kernels->sum_rows(p->row_sums, &rows, f->kernels, p->band.pixels,
                                   p->epilogue->conv->group_in, sn__unsigned_zero(p->epilogue->x));
  p->summed_group = group;
  return p->row_sums;
}

/* The pieces go in order, since each writes whole vectors over the start of the next. */
void sn__int8_product_sum(sn__int8_product *p, sn__span pixels) {
  const sn__int8_product_plan *plan = p->plan;
  sn__int8_epilogue *e = p->epilogue;
  sn__igemm_block block = {.rows = pixels.end - pixels.begin, .c_stride = SN__SUMS_STRIDE};
  for (const sn__int8_piece *piece = p->pieces; piece < p->pieces + p->piece_count; piece++) {
    const sn__int8_form *f = form_for(p, piece);
    const int64_t column = piece->channels.begin - e->channel;
    block.columns = piece->panel.columns;
    block.depth = piece->is_small ? sn__round_up(plan->depth, f->kernels->group) : plan->depth;
    block.a = rows_from(p, f, piece->group, pixels.begin);
    block.b = piece->panel.codes;
    block.initial = p->initial + column;
    block.c = e->sums + column;
    f->kernels->multiply(&block);
    if (e->terms.has_zeros)
      e->kernels->subtract_zeros(block.c, row_sums_of(p, f, piece->group) + pixels.begin,
                                 e->terms.zero + column, block.rows, block.columns);
  }
}
