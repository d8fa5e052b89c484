/* The sums of a convolution as a matrix product, whose rows are the windows of a band of pixels. They are
 * read through tables of offsets, in place or from a staged copy. */
#ifndef SN_KERNELS_OPS_INT8_PRODUCT_H
#define SN_KERNELS_OPS_INT8_PRODUCT_H

#include "kernels/ops/int8/staging.h"
#include "kernels/ops/int8/weights.h"

typedef struct sn__int8_product_plan {
  sn__int8_weights weights;
  const sn__igemm_kernels *kernels;
  int64_t depth; /* of a tap, as the microkernel takes it */
  int64_t pieces;
  double pixel_cycles; /* for all the pieces, with the epilogue */

  sn__bands bands;
  bool in_place;
  sn__igemm_rows rows; /* all but their data */
  int64_t band_pixels;
  int64_t places; /* of a staged band, if its windows have several taps */
  int64_t row_sums_bytes, scratch_bytes;
} sn__int8_product_plan;

/* Packs the weights, and fills in what comes before `bands`. A 1x1 kernel's pixels become one long row. Like
 * the next, it returns false after it has rejected the op. */
bool sn__int8_product_plan_weights(sn__op *op, sn__int8_conv *conv, sn__int8_product_plan *plan);

/* Fills in the rest, for bands that are no larger than the given ones. */
bool sn__int8_product_plan_bands(sn__op *op, const sn__int8_conv *conv, sn__int8_product_plan *plan,
                                 sn__bands bands);

/* The band's input, as the ordinary kernels read it or those for small codes. */
typedef struct sn__int8_form {
  const sn__igemm_kernels *kernels;
  char *scratch;
  const char *a; /* NULL until a piece asks for it */
} sn__int8_form;

/* One thread's product, with the band and the pieces at hand. */
typedef struct sn__int8_product {
  _Alignas(64) int32_t initial[SN__SUMS_STRIDE];
  const sn__int8_product_plan *plan;
  sn__int8_epilogue *epilogue;
  sn__int8_staging staging;
  sn__band band;
  sn__int8_form forms[2];
  int32_t *row_sums;
  int64_t summed_group; /* whose sums those are, or -1 */
  int64_t piece_count;
  sn__int8_piece pieces[SN__SUMS_COLUMNS];
} sn__int8_product;

/* It takes `scratch_bytes` of the epilogue's scratch, and lies there itself. So it keeps its band for as long
 * as the scratch carries over. */
sn__int8_product *sn__int8_product_begin(const sn__int8_product_plan *plan, sn__int8_epilogue *epilogue);

void sn__int8_product_set_band(sn__int8_product *product, sn__band band);

/* Chooses pieces that together fit a tile, and selects their filters in the epilogue. */
void sn__int8_product_select(sn__int8_product *product, sn__span pieces);

/* Makes the epilogue's tile of sums, for some of the band's pixels. */
void sn__int8_product_sum(sn__int8_product *product, sn__span pixels);

#endif
