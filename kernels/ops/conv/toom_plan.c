/* Whether the Toom-Cook algorithm pays, and how its work and memory are laid out. */
#include "kernels/ops/conv/toom.h"

#include <string.h>

enum {
  POINTS = SN__TOOM_POINTS,
  LINE = 16,            /* floats */
  FEWEST_CHANNELS = 16, /* with fewer, the transforms cost what the products save */
  BLOCK_COLUMNS = 32,   /* at least, so that a unit writes whole pairs of cache lines */
  SLICE_DEPTH = 256,    /* of a product, so that its panel stays in L1 */
  TILE_STEP = 6,        /* the height of a register tile */
  FEWEST_TILES = 24,    /* of a run, to repay fetching the weights */
  MOST_TILES = 96,
  RUN_INPUT = 32 * 1024,     /* floats of a run's transformed input, which should stay in L2 */
  LIGHT_FILTERS = 64 * 1024, /* floats that stay there beside it */
  UNIT_CYCLES = 500000,
  STAGE_CYCLES = 5000, /* what it costs threads to meet */
  LONG_ROW = 4096      /* pixels, at which the fixed costs no longer count */
};

/* The products for each tile and each pair of channels, where direct sums take one for each tap of each
 * result. */
static int64_t product_count(const sn__toom *t) {
  return (POINTS - 1) * t->groups + t->has_infinity;
}

static int64_t row_count(const sn__geometry *g) {
  return g->batch * g->axes[SN__DEPTH].out * g->axes[SN__HEIGHT].out;
}

/* A phase of a transposed convolution has every stride-th tap, backwards. */
static void split_into_phases(sn__toom *t) {
  const sn__window_axis given = t->axis;
  const int64_t taps = given.kernel / given.stride, skipped = given.pad_begin / given.stride;
  t->phases = given.stride;
  t->crop = given.pad_begin % given.stride;
  t->axis = (sn__window_axis){.in = given.in,
                              .out = sn__ceil_div(given.out + t->crop, given.stride),
                              .kernel = taps,
                              .stride = 1,
                              .dilation = 1,
                              .pad_begin = taps - 1 - skipped};
}

/* All that follows from the shapes alone, and so may change the bits. */
static sn__toom shape_of(const sn__conv *conv, bool transposed) {
  sn__toom t = {.axis = conv->geometry.axes[SN__WIDTH], .phases = 1};
  if (transposed) split_into_phases(&t);
  const sn__window_axis *axis = &t.axis;
  t.layout = sn__gemm_layout_for(conv->isa, axis->kernel * conv->group_in, conv->group_out);
  t.tile = axis->kernel <= 3 ? SN__TOOM_LONG_TILE : SN__TOOM_SHORT_TILE;
  t.groups = (int)sn__ceil_div(axis->kernel - 1, t.tile);
  t.has_infinity = axis->kernel - (t.groups - 1) * t.tile == POINTS + 1 - t.tile;
  t.points = t.has_infinity ? POINTS : POINTS - 1;
  t.halo = (t.groups - 1) * axis->dilation;
  t.row_tiles = sn__ceil_div(axis->out, t.tile * axis->dilation) * axis->dilation + t.halo;
  t.tiles = row_count(&conv->geometry) * t.row_tiles - t.halo;
  t.slice = sn__even_size(conv->group_in, SLICE_DEPTH / t.groups);
  t.slices = sn__ceil_div(conv->group_in, t.slice);
  const int64_t filters = product_count(&t) * t.phases * conv->group_out;
  t.is_light = filters * conv->group_in <= LIGHT_FILTERS;
  t.shares_input = POINTS * t.tiles < filters;
  return t;
}

/* Cycles, as sn__gemm_cycles counts them. */

static double input_cycles(const sn__conv *conv) {
  return 60 + 2.5 * (double)conv->group_in;
}

static double filter_cycles(const sn__conv *conv, const sn__toom *t, int64_t columns) {
  return (double)(product_count(t) * conv->group_in * columns) / 4;
}

/* The products and the output of one tile. */
static double tile_cycles(const sn__conv *conv, const sn__toom *t, int64_t columns) {
  const double depth = (double)(product_count(t) * conv->group_in + 8 * POINTS * t->slices);
  return (double)columns * (depth / SN__PRODUCTS_PER_CYCLE + 3 + conv->epilogue_cycles * t->tile);
}

static bool applies(const sn__conv *conv, bool transposed) {
  const sn__geometry *g = &conv->geometry;
  const sn__window_axis *axis = &g->axes[SN__WIDTH];
  for (const sn__window_axis *other = g->axes; other < axis; other++)
    if (other->kernel > 1 || other->stride > 1 || other->pad_begin || other->in != other->out) return false;
  const int64_t taps = axis->kernel / axis->stride;
  if (conv->groups > 1 || sn__min(conv->group_in, conv->group_out) < FEWEST_CHANNELS || taps < 2 ||
      taps > SN__TOOM_MOST_TAPS)
    return false;
  if (transposed) return axis->dilation == 1 && axis->kernel % axis->stride == 0;
  return axis->stride == 1 && axis->dilation <= sn__min(axis->out, MOST_TILES);
}

static bool beats_direct_sums(const sn__conv *conv, const sn__toom *t, double tiles, double pixels) {
  const int64_t columns = t->phases * conv->group_out;
  const double direct =
      pixels * (double)columns *
      ((double)(t->axis.kernel * conv->group_in) / SN__PRODUCTS_PER_CYCLE + conv->epilogue_cycles);
  const double fixed = STAGE_CYCLES + filter_cycles(conv, t, columns) + (double)t->halo * input_cycles(conv);
  return fixed + tiles * (input_cycles(conv) + tile_cycles(conv, t, columns)) < direct;
}

static bool pays_at_this_length(const sn__conv *conv, const sn__toom *t) {
  return beats_direct_sums(conv, t, (double)t->tiles, (double)(row_count(&conv->geometry) * t->axis.out));
}

/* The other ways of a transposed convolution pack its weights differently, so there the length has no say. It
 * only decides whether the tiles are transformed. */
bool sn__conv_toom_pays(const sn__conv *conv, bool transposed) {
  if (!applies(conv, transposed)) return false;
  const sn__toom t = shape_of(conv, transposed);
  return transposed ? beats_direct_sums(conv, &t, (double)LONG_ROW / t.tile, LONG_ROW)
                    : pays_at_this_length(conv, &t);
}

static void cut_units(sn__op *op, const sn__conv *conv, sn__toom *t) {
  t->block = sn__round_up(BLOCK_COLUMNS, t->layout.panel);
  t->blocks = sn__ceil_div(conv->group_out, t->block);
  const double each = tile_cycles(conv, t, t->block);
  int64_t most = t->shares_input ? (int64_t)(UNIT_CYCLES / each) : RUN_INPUT / (POINTS * conv->group_in);
  most = sn__min(sn__max(most, FEWEST_TILES), MOST_TILES);
  int64_t runs = sn__ceil_div(t->tiles, most);
  if (t->phases * t->blocks % op->threads != 0 && t->tiles >= FEWEST_TILES * op->threads)
    runs = sn__round_up(runs, op->threads);
  t->run = sn__min(sn__round_up(sn__ceil_div(t->tiles, runs), TILE_STEP), t->tiles);
  if (t->transforms && t->shares_input)
    sn__op_stage(op, t->tiles + t->halo, input_cycles(conv));
  else if (t->transforms)
    sn__op_stage(op, t->phases * sn__panel_count(&t->layout) * t->slices,
                 filter_cycles(conv, t, t->layout.panel) / (double)t->slices);
  sn__op_stage(op, sn__ceil_div(t->tiles, t->run) * t->phases * t->blocks, (double)t->run * each);
}

/* Whole pages and a few lines, so that the points lie well apart in the cache's sets. One line apart, a
 * transform's loads are mistaken for its stores, which costs up to a fifth. */
static int64_t point_stride(int64_t floats) {
  enum { PAGE = 1024, LINES_APART = 23 };
  return sn__round_up(floats, PAGE) + LINES_APART * LINE;
}

static void lay_out_memory(sn__op *op, const sn__conv *conv, sn__toom *t) {
  const int64_t patches = (t->shares_input ? t->tiles : t->run) + t->halo, size = sizeof(float);
  t->in_stride = sn__round_up(conv->group_in, LINE);
  t->in_point = point_stride(patches * t->in_stride);
  t->filter_point = point_stride(t->groups * t->slice * t->layout.panel);
  t->product_point = point_stride(t->run * t->block);
  for (int group = 0; group < t->groups; group++)
    t->group_offsets[group] = group * t->axis.dilation * t->in_stride;
  const int64_t input =
      POINTS * t->in_point + sn__round_up(patches * (int64_t)sizeof(sn__toom_energy) / size, LINE);
  const int64_t filters = POINTS * t->filter_point, panels = t->phases * sn__panel_count(&t->layout);
  t->products_at = t->shares_input ? filters : input;
  t->span_at = t->products_at + POINTS * t->product_point;
  t->widened_at = t->span_at + (t->axis.kernel + t->tile) * t->in_stride;
  op->scratch_bytes = t->widened_at * size + sn__gemm_widening_bytes(&t->layout, t->tile);
  op->workspace_bytes = size * (t->shares_input ? input : filters * panels * t->slices);
}

static bool pack_phases(sn__op *op, const sn__conv *conv, const sn__toom *t) {
  sn__matrix_weights weights = {.from = conv->weights,
                                .layout = t->layout,
                                .groups = 1,
                                .in = conv->group_in,
                                .out = conv->group_out,
                                .block = conv->group_out,
                                .tap_sets = t->phases,
                                .depth_taps = t->axis.kernel,
                                .column_taps = 1,
                                .set_stride = conv->weights.tap};
  weights.from.tap *= -t->phases;
  weights.from.origin -= (t->axis.kernel - 1) * weights.from.tap;
  return sn__op_pack(op, SN__CONV_W, &sn__matrix_weights_class, &weights, sizeof weights);
}

bool sn__conv_plan_toom(sn__op *op, sn__conv *conv, bool transposed) {
  sn__toom *t = sn__op_table(op, 1, sizeof *t);
  float *zeros = sn__op_table(op, conv->group_in, sizeof *zeros);
  if (!t || !zeros || !sn__conv_need_channels_last(op, conv)) return false;
  *t = shape_of(conv, transposed);
  t->transforms = pays_at_this_length(conv, t);
  t->zeros = memset(zeros, 0, (size_t)conv->group_in * sizeof *zeros);
  t->layout = sn__gemm_layout_narrowed(t->layout, op->in[SN__CONV_W].fits);
  t->kernels = sn__toom_kernels_for((sn__isa)t->layout.isa);
  cut_units(op, conv, t);
  lay_out_memory(op, conv, t);
  op->name = transposed ? "conv_transpose.toom" : "conv.toom";
  conv->plan = t;
  conv->run = sn__toom_run;
  return transposed ? pack_phases(op, conv, t) : sn__conv_pack_direct(op, conv, &t->layout, 1);
}
