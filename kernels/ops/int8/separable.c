/* The depthwise descents take their lines straight from the sums of the 1x1 convolution, which are rounded to
 * their codes' values but never packed into bytes. A unit is a band of rows by a block of channels. */
#include "kernels/ops/int8/depthwise.h"
#include "kernels/ops/int8/product.h"
#include "kernels/simd/activation.h"

enum {
  LONGEST_UNIT = 500000, /* cycles; the rows where two bands meet are expanded twice, so bands are tall */
  ROWS_PER_OVERLAP =
      12,           /* where bands are that tall, each thread keeps to its own, as in the layers around */
  BLOCK_VECTORS = 4 /* so the ring and both tiles of sums fit L1, and codes are written in whole quads */
};

typedef struct separable {
  sn__int8_conv expand, depthwise;
  sn__int8_product_plan product;
  sn__descent_plan descents;
  int64_t bands;        /* in one image */
  int64_t depthwise_at; /* in scratch, in bytes */
} separable;

/* The most outputs along a row whose inputs fit a tile of sums. */
static int64_t widest_strip(const sn__window_axis *across) {
  return (SN__SUMS_ROWS - sn__window_extent(across)) / across->stride + 1;
}

/* The rows of the depthwise step's input that some rows of its result read. */
static sn__span rows_under(const sn__window_axis *down, sn__span rows) {
  const int64_t top = sn__window_coordinate(down, rows.begin, 0);
  const int64_t bottom = sn__window_coordinate(down, rows.end - 1, down->kernel - 1) + 1;
  const int64_t begin = sn__min(sn__max(top, 0), down->in);
  return (sn__span){begin, sn__max(sn__min(bottom, down->in), begin)};
}

/* Running */

typedef struct block {
  sn__descent descent; /* first, so that `fill` finds the rest */
  sn__int8_product *product;
  sn__span summed; /* the band's pixels whose sums are in the tile */
} block;

/* Narrow images are multiplied several rows at a time, which makes for whole register tiles. */
static void expand_line(sn__descent *descent, float *to, int64_t pixel) {
  block *b = (void *)descent;
  const sn__int8_epilogue *e = b->product->epilogue;
  const int64_t width = descent->epilogue->conv->geometry.axes[SN__WIDTH].in;
  const int64_t first = pixel - b->product->band.pixel, count = descent->line.end - descent->line.begin;
  if (count > 0 && (first < b->summed.begin || first + count > b->summed.end)) {
    const int64_t pixels =
        descent->plan->strips == 1 ? (SN__SUMS_ROWS - count) / width * width + count : count;
    b->summed = (sn__span){first, sn__min(first + pixels, b->product->band.pixels)};
    sn__int8_product_sum(b->product, b->summed);
  }
  const sn__summed_pixels from = {.sums =
                                      e->sums + (count > 0 ? first - b->summed.begin : 0) * SN__SUMS_STRIDE,
                                  .terms = &e->terms,
                                  .bounds = e->task.bounds,
                                  .offset = (float)(e->y.zero - descent->epilogue->x.zero)};
  e->kernels->round_line(to, &descent->line, &from);
}

/* The expansion sees all the pixels of the batch as one row. */
static sn__band band_under(const sn__geometry *g, int64_t image, sn__span rows) {
  const sn__span under = rows_under(&g->axes[SN__HEIGHT], rows);
  const int64_t width = g->axes[SN__WIDTH].in;
  const int64_t pixel = image * g->in_pixels + under.begin * width,
                pixels = (under.end - under.begin) * width;
  return (sn__band){.begin = {0, 0, pixel}, .size = {1, 1, pixels}, .pixel = pixel, .pixels = pixels};
}

static void run(const sn__tile *tile) {
  const separable *s = tile->op->state;
  const sn__geometry *g = &s->depthwise.geometry;
  const int64_t block_pieces = sn__ceil_div(s->descents.block, s->product.weights.piece.columns);
  sn__int8_epilogue expand, depthwise;
  sn__int8_epilogue_begin(&expand, tile, &s->expand, tile->scratch);
  sn__int8_epilogue_begin(&depthwise, tile, &s->depthwise, (char *)tile->scratch + s->depthwise_at);
  block b = {.descent = {.plan = &s->descents, .epilogue = &depthwise, .fill = expand_line},
             .product = sn__int8_product_begin(&s->product, &expand)};
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    const int64_t index = unit % s->descents.blocks, band = unit / s->descents.blocks,
                  image = band / s->bands;
    const sn__span rows = sn__even_part(g->axes[SN__HEIGHT].out, s->bands, band % s->bands);
    if (index == 0 || !sn__scratch_carries_over(tile, unit))
      sn__int8_product_set_band(b.product, band_under(g, image, rows));
    sn__int8_product_select(
        b.product, (sn__span){index * block_pieces, sn__min((index + 1) * block_pieces, s->product.pieces)});
    sn__descent_select(&b.descent, index);
    b.summed = (sn__span){0};
    for (int64_t strip = 0; strip < s->descents.strips; strip++)
      sn__descent_run(&b.descent, image, rows, strip);
  }
}

/* Planning */

static bool are_separable(const sn__op *op, const sn__int8_conv *expand, const sn__int8_conv *depthwise) {
  const sn__int8_conv_params *p = expand->params;
  const sn__window_axis *across = &depthwise->geometry.axes[SN__WIDTH];
  float low, high;
  return sn__is_pointwise(&expand->geometry) && expand->groups == 1 && expand->group_in > 0 &&
         p->input_layout == SN_NHWC && p->output_layout == SN_NHWC &&
         sn__dtype_in(expand->dtype, SN__CODE_TYPES) && !p->table.dtype && p->step == 0 &&
         !op->in[SN__INT8_RESIDUAL].dtype && sn__activation_is_clamp(p->activation, &low, &high) &&
         depthwise->params->input_layout == SN_NHWC && depthwise->params->output_layout == SN_NHWC &&
         sn__int8_suits_depthwise(depthwise) && widest_strip(across) >= 2 * SN__DEPTHWISE_GROUP;
}

bool sn__int8_are_separable(const sn__op *expand, const sn__op *depthwise) {
  return depthwise->out[0].count > 0 && are_separable(expand, expand->state, depthwise->state);
}

static bool check(sn__op *op, separable *s) {
  const sn__int8_conv_params *steps = ((const sn__int8_separable_params *)op->params)->steps;
  const sn__operand *x = &op->in[SN__INT8_X];
  s->expand =
      (sn__int8_conv){.params = &steps[SN__INT8_EXPAND], .x_type = x->dtype, .pixel_stride = x->pitch};
  if (!sn__int8_conv_check(op, &s->expand, &x->shape)) return false;
  const sn_shape wide = sn__int8_result_shape(&s->expand);
  s->depthwise = (sn__int8_conv){
      .params = &steps[SN__INT8_DEPTHWISE], .first_input = SN__INT8_INPUTS, .x_type = s->expand.dtype};
  if (!sn__int8_conv_check(op, &s->depthwise, &wide)) return false;
  if (!are_separable(op, &s->expand, &s->depthwise))
    return sn__reject(op, SN_ERROR_SHAPE, "its steps do not fit together");
  return sn__op_output(op, 0, sn__int8_result_type(&s->depthwise), sn__int8_result_shape(&s->depthwise));
}

static void cut_bands(sn__op *op, separable *s) {
  const sn__geometry *g = &s->depthwise.geometry;
  const sn__window_axis *down = &g->axes[SN__HEIGHT];
  const double cycles = s->product.pixel_cycles * (double)g->in_pixels / (double)s->descents.blocks +
                        s->descents.row_cycles * (double)(s->descents.strips * down->out);
  const int64_t overlap = sn__window_extent(down) - down->stride;
  s->bands = 1 + (int64_t)(cycles / LONGEST_UNIT);
  if (s->bands > 1 || down->in >= ROWS_PER_OVERLAP * overlap * op->threads ||
      g->batch * s->descents.blocks < op->threads)
    s->bands = sn__round_up(s->bands, op->threads);
  s->bands = sn__min(s->bands, down->out);
  sn__op_stage(op, g->batch * s->bands * s->descents.blocks, cycles / (double)s->bands);
}

/* The largest band of the expansion, which is a part of its one row. */
static sn__bands expanded_bands(const separable *s) {
  const sn__window_axis *down = &s->depthwise.geometry.axes[SN__HEIGHT];
  const int64_t rows = (sn__ceil_div(down->out, s->bands) - 1) * down->stride + sn__window_extent(down);
  const sn__conv image = {.geometry = s->expand.geometry, .pixel_stride = s->expand.pixel_stride};
  sn__bands bands = sn__bands_cut(&image, image.geometry.out_pixels, 1);
  bands.axes[SN__WIDTH].outputs = sn__min(rows, down->in) * s->depthwise.geometry.axes[SN__WIDTH].in;
  return bands;
}

static bool plan(sn__op *op) {
  separable *s = op->state;
  if (!check(op, s)) return false;
  if (!op->out[0].count) return true;
  if (!sn__int8_product_plan_weights(op, &s->expand, &s->product)) return false;
  const int64_t channels = sn__round_up(BLOCK_VECTORS * s->product.kernels->lanes, s->product.kernels->panel);
  if (!sn__descent_plan_for(op, &s->depthwise, channels, widest_strip(&s->depthwise.geometry.axes[SN__WIDTH]),
                            &s->descents))
    return false;
  cut_bands(op, s);
  if (!sn__int8_product_plan_bands(op, &s->expand, &s->product, expanded_bands(s))) return false;
  s->depthwise_at = sn__int8_epilogue_bytes(&s->expand) + s->product.scratch_bytes;
  op->scratch_bytes = s->depthwise_at + sn__int8_epilogue_bytes(&s->depthwise) + s->descents.scratch_bytes;
  op->takes_pitch = op->in[SN__INT8_X].takes_pitch = op->in[SN__INT8_INPUTS + SN__INT8_RESIDUAL].takes_pitch =
      true;
  return true;
}

enum { REQUIRED_INPUTS = SN__BIT(SN__INT8_X) | SN__BIT(SN__INT8_W) | SN__BIT(SN__INT8_INPUTS + SN__INT8_W) };

const sn__op_class sn__int8_separable_class = {.name = "quantised_conv.separable",
                                               .flags = SN__OP_IS_PRODUCT,
                                               .optional_inputs = ~(uint32_t)REQUIRED_INPUTS,
                                               .state_size = sizeof(separable),
                                               .plan = plan,
                                               .run = run};
