/* Integer convolution in which each channel has one filter of its own.
 *
 * The sums are short, so f32 holds them exactly, and its fused multiply-add is as fast as widening products
 * of integers would be. A *descent* goes down a strip of the result row by row, for a block of channels. It
 * keeps the lines of input that it has converted in a ring, which stays in the first cache. */
#ifndef SN_KERNELS_OPS_INT8_DEPTHWISE_H
#define SN_KERNELS_OPS_INT8_DEPTHWISE_H

#include "kernels/ops/int8/algorithm.h"

enum { SN__MOST_LINES = 64 };

typedef struct sn__descent_plan {
  int64_t blocks, block; /* of channels */
  int64_t strips, strip; /* of columns */
  int64_t lines, places; /* of the ring, and in a line */
  int64_t line_floats, tap_floats, scratch_bytes;
  double row_cycles; /* of one descent */
} sn__descent_plan;

bool sn__int8_suits_depthwise(const sn__int8_conv *conv);

/* Packs the taps too, and returns false after it has rejected the op. Strips are at most `widest` columns,
 * which is from SN__DEPTHWISE_GROUP to SN__SUMS_ROWS. */
bool sn__descent_plan_for(sn__op *op, const sn__int8_conv *conv, int64_t block, int64_t widest,
                          sn__descent_plan *plan);

typedef struct sn__descent sn__descent;

struct sn__descent {
  /* The caller sets these three. `fill` writes `line`, whose first pixel is that one of x, counted through
   * the batch. It is asked for rows from the top down. */
  const sn__descent_plan *plan;
  sn__int8_epilogue *epilogue;
  void (*fill)(sn__descent *descent, float *to, int64_t pixel);

  sn__line line;
  int64_t first_pixel;          /* of a line in the image's first row */
  int64_t held[SN__MOST_LINES]; /* the row of the image that each line has, or -1 */
};

/* Says which block of channels the next descents are for. */
void sn__descent_select(sn__descent *descent, int64_t block);

void sn__descent_run(sn__descent *descent, int64_t image, sn__span rows, int64_t strip);

#endif
