/* Integer convolution as one matrix product. A unit is one band of pixels by some neighbouring pieces of the
 * weights. */
#include "kernels/ops/int8/product.h"

enum {
  BAND_CYCLES = 30000,       /* repay the work of setting a band up */
  LONGEST_UNIT = 400000,     /* cycles */
  UNITS_PER_THREAD = 8,      /* at least, where the pieces allow it, so that threads end together */
  MAX_BAND = 1024,           /* pixels, which bounds the table of offsets */
  LIGHT_WEIGHTS = 192 * 1024 /* bytes that stay in L2 from band to band */
};

typedef struct direct {
  sn__int8_product_plan product;
  int64_t tile_pieces, unit_pieces;
  int64_t band_units;
} direct;

static void multiply_band(sn__int8_product *p) {
  const int64_t pixels = p->band.pixels;
  const int64_t step = sn__round_up(sn__even_size(pixels, SN__SUMS_ROWS), SN__IGEMM_ROW_STEP);
  for (int64_t row = 0; row < pixels; row += step) {
    const int64_t rows = sn__min(step, pixels - row);
    sn__int8_product_sum(p, (sn__span){row, row + rows});
    sn__int8_epilogue_run(p->epilogue, p->epilogue->sums, p->band.pixel + row, rows);
  }
}

static void run(const sn__int8_conv *conv, sn__int8_epilogue *epilogue) {
  const direct *d = conv->plan;
  const sn__tile *tile = epilogue->tile;
  sn__int8_product *p = sn__int8_product_begin(&d->product, epilogue);
  for (int64_t unit = tile->begin, done; unit < tile->end; unit += done) {
    /* The units that follow on the same band share its staging. */
    const int64_t within = unit % d->band_units;
    if (within == 0 || !sn__scratch_carries_over(tile, unit))
      sn__int8_product_set_band(p, sn__band_at(&d->product.bands, &conv->geometry, unit / d->band_units));
    done = sn__min(d->band_units - within, tile->end - unit);
    const int64_t end = sn__min((within + done) * d->unit_pieces, d->product.pieces);
    for (int64_t piece = within * d->unit_pieces; piece < end; piece += d->tile_pieces) {
      sn__int8_product_select(p, (sn__span){piece, sn__min(piece + d->tile_pieces, end)});
      multiply_band(p);
    }
  }
}

/* Light weights allow small bands, which balance well. Heavy ones should pass through as seldom as can be. */
static int64_t best_band(const sn__int8_product_plan *p) {
  if (sn__size_mul(p->weights.groups, p->weights.group_bytes) > LIGHT_WEIGHTS) return 2 * SN__SUMS_ROWS;
  return sn__min(sn__max((int64_t)(BAND_CYCLES / p->pixel_cycles), SN__SUMS_ROWS), MAX_BAND);
}

static void cut_units(sn__op *op, direct *d) {
  const sn__int8_product_plan *p = &d->product;
  const double cycles = p->pixel_cycles * (double)p->band_pixels + (double)p->bands.staged_count / 16;
  d->tile_pieces = SN__SUMS_COLUMNS / p->weights.piece.columns;
  d->unit_pieces = sn__min(d->tile_pieces, p->pieces);
  while (d->unit_pieces > 1 && (cycles * (double)d->unit_pieces > LONGEST_UNIT * (double)p->pieces ||
                                p->bands.count * p->pieces < UNITS_PER_THREAD * op->threads * d->unit_pieces))
    d->unit_pieces /= 2;
  d->band_units = sn__ceil_div(p->pieces, d->unit_pieces);
  sn__op_stage(op, p->bands.count * d->band_units, cycles / (double)d->band_units);
}

bool sn__int8_plan_direct(sn__op *op, sn__int8_conv *conv) {
  direct *d = sn__op_table(op, 1, sizeof *d);
  if (!d || !sn__int8_product_plan_weights(op, conv, &d->product)) return false;
  const sn__conv image = {.geometry = conv->geometry, .pixel_stride = conv->pixel_stride};
  if (!sn__int8_product_plan_bands(op, conv, &d->product,
                                   sn__bands_cut(&image, best_band(&d->product), op->threads)))
    return false;
  cut_units(op, d);
  op->scratch_bytes = d->product.scratch_bytes;
  op->name = conv->geometry.taps == 1 ? "quantised_conv.pointwise" : "quantised_conv.direct";
  conv->plan = d;
  conv->run = run;
  return true;
}
