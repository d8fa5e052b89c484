/* Convolution as a matrix product whose rows are read where they lie, through tables of offsets.
 *
 * With very few output channels, most of each vector would be idle. Then the taps along a row are *folded*
 * into the columns: each input pixel is multiplied by all of them, and the products are summed at a shift. */
#include "kernels/ops/conv/band.h"
#include "kernels/simd/activation.h"
#include "kernels/simd/pixels.h"

enum {
  UNIT_CYCLES = 40000, /* repay finding a band and staging it, and still let the threads end together */
  FEWEST_PIXELS = 4 * SN__GEMM_ROW_STEP, /* of a band, to repay a pass over the weights */
  MOST_PIXELS = 9 * SN__GEMM_ROW_STEP,   /* of a band with heavy weights, which holds a 14x14 plane */
  MANY_PIECES = 8,                       /* for each thread, at which one left over no longer counts */
  LONGEST_FOLD = 32,        /* pixels of a window, past which the shifted sums cost more than they save */
  MAX_BAND = 2048,          /* pixels, which bounds the table of offsets */
  BAND_INPUT = 96 * 1024,   /* floats that may stay in L2 while the weights pass through */
  LIGHT_WEIGHTS = 48 * 1024 /* floats that stay in L2 from band to band */
};

typedef struct direct {
  sn__gemm_layout layout;
  sn__bands bands;
  sn__gemm_rows rows; /* all but their data */
  bool folds;
  int64_t halo; /* when folding: the pixels by which a row of products is longer than a row of the band */
  int64_t block, blocks;  /* columns to a unit, and units to a group of a band */
  bool weights_first;     /* neighbouring units share their weights, not their band */
  int64_t widening_bytes; /* of the scratch, before the staged input */
} direct;

static int64_t padded_columns(sn__isa isa, int64_t columns) {
  return sn__whole_vector_layout(isa, 1, columns).columns;
}

static bool folding_pays(const sn__conv *conv) {
  const sn__window_axis *axis = &conv->geometry.axes[SN__WIDTH];
  const int64_t full_vector = 8;
  if (axis->kernel == 1 || axis->stride > 1 || axis->dilation > axis->out || conv->group_out >= full_vector)
    return false;
  double depth = (double)conv->group_in * (double)conv->geometry.taps / (double)axis->kernel;
  double plain = depth * (double)(axis->kernel * padded_columns(conv->isa, conv->group_out));
  double folded = (depth + 8) * (double)padded_columns(conv->isa, axis->kernel * conv->group_out) +
                  16 * (double)axis->kernel;
  return sn__window_extent(axis) <= LONGEST_FOLD &&
         folded * (double)(axis->out + sn__window_extent(axis)) < plain * (double)axis->out;
}

/* A 1x1 kernel that visits every pixel needs no rows, and with channels last no images either. */
static void flatten_pointwise(sn__conv *conv) {
  sn__geometry *g = &conv->geometry;
  if (!sn__is_pointwise(g)) return;
  if (conv->channel_stride == 1 && !conv->scale_stride) {
    g->in_pixels = g->out_pixels = g->batch * g->in_pixels;
    g->batch = 1;
  }
  for (int i = 0; i < SN_MAX_WINDOW_RANK; i++)
    g->axes[i].in = g->axes[i].out = i == SN__WIDTH ? g->in_pixels : 1;
}

/* Light weights allow small bands, which balance well. Heavy ones should pass through as seldom as can be. */
static int64_t band_pixels(const sn__conv *conv, const direct *d, int threads) {
  const sn__geometry *g = &conv->geometry;
  const int64_t step = SN__GEMM_ROW_STEP, pixels = g->out_pixels;
  if (sn__gemm_packed_count(&d->layout) <= LIGHT_WEIGHTS) {
    double cycles = sn__gemm_cycles(&d->layout, step, d->layout.columns) / (double)step;
    return sn__min(sn__max((int64_t)(UNIT_CYCLES / cycles), d->folds ? MAX_BAND / 2 : FEWEST_PIXELS),
                   MAX_BAND);
  }
  int64_t input = conv->group_in;
  for (int i = 0; i < SN_MAX_WINDOW_RANK; i++) input *= sn__min(g->axes[i].stride, g->axes[i].kernel);
  int64_t fitting = sn__min(sn__max(BAND_INPUT / input, FEWEST_PIXELS + step / 2), MOST_PIXELS);
  /* A small plane stays whole, unless its panels cannot be shared out evenly. */
  const int64_t pieces = g->batch * conv->groups * sn__panel_count(&d->layout);
  const bool uneven = pieces % threads && pieces < MANY_PIECES * threads;
  const int64_t fewest = pieces < threads ? step / 2 : uneven ? step : FEWEST_PIXELS;
  return pixels >= fewest * threads ? sn__min(fitting, sn__ceil_div(pixels, threads)) : fitting;
}

static void cut_units(sn__op *op, const sn__conv *conv, direct *d) {
  const sn__gemm_layout *layout = &d->layout;
  const int64_t pixels = d->bands.axes[SN__HEIGHT].outputs * d->bands.axes[SN__WIDTH].outputs;
  const int64_t panels = sn__panel_count(layout);
  const double cycles = sn__gemm_cycles(layout, pixels, layout->columns) +
                        conv->epilogue_cycles * (double)(pixels * conv->group_out) +
                        (double)d->bands.staged_count / 4;
  bool splits =
      !d->folds && (sn__gemm_packed_count(layout) > LIGHT_WEIGHTS || d->bands.count < 2 * op->threads);
  int64_t blocks = splits ? sn__min(panels, 1 + (int64_t)(cycles / UNIT_CYCLES)) : 1;
  d->block = sn__ceil_div(panels, blocks) * layout->panel;
  d->blocks = sn__ceil_div(layout->columns, d->block);
  d->weights_first =
      !d->bands.staged_count && op->in[SN__CONV_W].count > 2 * (op->in[0].count + op->out[0].count);
  sn__op_stage(op, d->bands.count * conv->groups * d->blocks, cycles / (double)d->blocks);
}

/* Taps that touch along a row count as one, of greater depth. */
static bool list_taps(sn__op *op, const sn__conv *conv, direct *d) {
  const sn__band_axis *across = &d->bands.axes[SN__WIDTH];
  const bool joined = d->folds || across->tap_step * across->stride == conv->group_in;
  return sn__bands_list_taps(op, &d->bands, &conv->geometry,
                             joined ? 1 : conv->geometry.axes[SN__WIDTH].kernel, &d->rows);
}

static const float *input_in_place(const sn__conv *conv, const direct *d, const sn__band *band,
                                   const float *x) {
  const sn__geometry *g = &conv->geometry;
  x += band->image * conv->image_stride;
  for (int i = 0; i < SN_MAX_WINDOW_RANK; i++)
    x += sn__window_coordinate(&g->axes[i], band->begin[i], 0) * d->bands.axes[i].stride;
  return x;
}

static void stage_prologue(const sn__conv *conv, const sn__conv_data *data, const sn__band *band,
                           sn_activation clamp, float *staged) {
  sn__pixel_affine affine = {.pixels = band->pixels,
                             .channels = conv->group_in,
                             .from = data->x + band->pixel * conv->pixel_stride,
                             .from_stride = conv->pixel_stride,
                             .to_stride = conv->group_in,
                             .scale = data->scale + band->image * conv->scale_stride,
                             .shift = data->shift};
  sn__activation_is_clamp(clamp, &affine.low, &affine.high);
  sn__pixel_kernels_for(conv->isa)->affine(staged, &affine);
}

static void stage_input(const sn__conv *conv, const sn__conv_data *data, const sn__tile *tile,
                        const sn__band *band, sn__span channels, float *staged) {
  const direct *d = conv->plan;
  if (data->scale)
    stage_prologue(conv, data, band, ((const sn__conv_params *)tile->op->params)->input_activation, staged);
  else
    sn__band_stage(conv, &d->bands, band, data->x, channels, 1, staged);
  sn__conv_activate_input(conv, staged, d->bands.staged_count);
}

static void multiply(const sn__conv_data *data, sn__gemm_task *task, const sn__band *band, int64_t channel) {
  task->rows = band->pixels;
  task->c = data->y + band->pixel * data->pitch + channel;
  task->c_stride = data->pitch;
  task->epilogue = sn__conv_epilogue_at(data, band->pixel, channel);
  sn__gemm(task);
}

static void multiply_folded(const sn__conv *conv, const sn__conv_data *data, sn__gemm_task *task,
                            const sn__band *band, int64_t channel) {
  const direct *d = conv->plan;
  const sn__window_axis *axis = &conv->geometry.axes[SN__WIDTH];
  const int64_t width = band->size[SN__WIDTH];
  task->rows = band->size[SN__HEIGHT] * (width + d->halo);
  sn__gemm(task);
  sn__pixel_sum sum = {.pixels = width,
                       .channels = conv->group_out,
                       .to_stride = data->pitch,
                       .start = data->epilogue.bias ? data->epilogue.bias + channel : NULL,
                       .from_stride = task->c_stride,
                       .taps = axis->kernel,
                       .tap_stride = axis->dilation * task->c_stride + conv->group_out};
  for (int64_t y = 0; y < band->size[SN__HEIGHT]; y++) {
    sum.to = data->y + (band->pixel + y * width) * data->pitch + channel;
    sum.from = task->c + y * (width + d->halo) * task->c_stride;
    sn__pixel_kernels_for(conv->isa)->sum(&sum);
  }
  sn__conv_finish(conv, data, band->pixel, band->pixels, (sn__span){channel, channel + conv->group_out});
}

static void run(const sn__conv *conv, const sn__conv_data *data, const sn__tile *tile) {
  const direct *d = conv->plan;
  const int64_t bands = d->bands.count, blocks = conv->groups * d->blocks;
  float *staged = tile->scratch ? (void *)((char *)tile->scratch + d->widening_bytes) : NULL;
  sn__gemm_task task = {.layout = &d->layout, .a = d->rows, .scratch = tile->scratch};
  for (int64_t unit = tile->begin, done; unit < tile->end; unit += done) {
    int64_t block = d->weights_first ? unit / bands : unit % blocks, group = block / d->blocks;
    sn__band band = sn__band_at(&d->bands, &conv->geometry, d->weights_first ? unit % bands : unit / blocks);
    sn__span channels = {group * conv->group_in, (group + 1) * conv->group_in};
    block -= group * d->blocks;
    if (d->bands.staged_count && (block == 0 || !sn__scratch_carries_over(tile, unit)))
      stage_input(conv, data, tile, &band, channels, staged);
    task.a.data = d->bands.staged_count ? staged : input_in_place(conv, d, &band, data->x) + channels.begin;

    /* The units that follow on the same input go in the same call. */
    done = d->weights_first && bands > 1 ? 1 : sn__min(d->blocks - block, tile->end - unit);
    task.packed = data->w + group * sn__gemm_packed_count(&d->layout);
    task.begin = block * d->block;
    task.end = sn__min((block + done) * d->block, d->layout.columns);
    if (d->folds) {
      task.c = staged + d->bands.staged_count;
      task.c_stride = d->layout.columns;
      multiply_folded(conv, data, &task, &band, group * conv->group_out);
    } else {
      multiply(data, &task, &band, group * conv->group_out);
    }
  }
}

bool sn__conv_pack_direct(sn__op *op, const sn__conv *conv, const sn__gemm_layout *layout, int64_t folded) {
  const sn__matrix_weights weights = {.from = conv->weights,
                                      .layout = *layout,
                                      .groups = conv->groups,
                                      .in = conv->group_in,
                                      .out = conv->group_out,
                                      .block = conv->group_out,
                                      .tap_sets = 1,
                                      .depth_taps = conv->geometry.taps / folded,
                                      .column_taps = folded};
  return sn__op_pack(op, SN__CONV_W, &sn__matrix_weights_class, &weights, sizeof weights);
}

bool sn__conv_plan_direct(sn__op *op, sn__conv *conv) {
  direct *d = sn__op_table(op, 1, sizeof *d);
  if (!d) return false;
  flatten_pointwise(conv);
  const sn__geometry *g = &conv->geometry;
  *d = (direct){.folds = folding_pays(conv)};
  const int64_t folded = d->folds ? g->axes[SN__WIDTH].kernel : 1;
  d->halo = d->folds ? sn__window_extent(&g->axes[SN__WIDTH]) - 1 : 0;
  d->layout = (d->folds ? sn__whole_vector_layout : sn__gemm_layout_for)(
      op->isa, g->taps / folded * conv->group_in, folded * conv->group_out);
  d->layout = sn__gemm_layout_narrowed(d->layout, op->in[SN__CONV_W].fits);
  /* Folding needs bands that are wider than the dilation, so that their input is never staged by tap. */
  d->bands = sn__bands_cut(conv, band_pixels(conv, d, op->threads), d->folds ? 1 : op->threads);
  if (conv->channel_stride != 1 || conv->scaled || conv->input_slope != 1 || sn__reads_padding(g))
    sn__bands_stage(&d->bands, g, conv->group_in);

  int64_t products = d->bands.axes[SN__HEIGHT].outputs * (d->bands.axes[SN__WIDTH].outputs + d->halo);
  int64_t floats = sn__size_add(d->bands.staged_count, d->folds ? products * d->layout.columns : 0);
  d->widening_bytes = sn__gemm_widening_bytes(&d->layout, products);
  op->scratch_bytes = sn__size_add(d->widening_bytes, sn__size_mul(floats, sizeof(float)));
  op->name = d->folds ? "conv.folded" : g->taps == 1 ? "conv.pointwise" : "conv.direct";
  conv->plan = d;
  conv->run = run;
  cut_units(op, conv, d);
  return sn__bands_list_rows(op, &d->bands, d->halo, &d->rows) && list_taps(op, conv, d) &&
         sn__conv_pack_direct(op, conv, &d->layout, folded);
}
