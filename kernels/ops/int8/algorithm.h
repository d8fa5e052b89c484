/* What the ways of computing an integer convolution have in common.
 *
 * Each reads channels-last codes, makes exact sums a tile at a time, and hands the tile to the epilogue while
 * it is in the first cache. kernels/simd/int8_conv.h describes a tile. */
#ifndef SN_KERNELS_OPS_INT8_ALGORITHM_H
#define SN_KERNELS_OPS_INT8_ALGORITHM_H

#include "kernels/ops/int8/int8.h"
#include "kernels/simd/int8_conv.h"

/* The most pixels in a tile of sums. */
enum { SN__SUMS_ROWS = 5 * SN__IGEMM_ROW_STEP };

typedef struct sn__int8_conv sn__int8_conv;

/* What stays the same for the tiles of one unit after another. */
typedef struct sn__int8_epilogue {
  sn__filter_terms terms;
  const sn__tile *tile;
  const sn__int8_conv *conv;
  const sn__operand *operands; /* the convolution's own, and their elements */
  const void *const *in;
  const sn__int8_conv_kernels *kernels;
  int32_t *sums; /* a tile for the algorithm to use */
  void *scratch; /* the algorithm's own part, which is aligned */
  sn__quantiser x, y;
  sn__filters filters;
  int64_t channel;
  sn__requantisation task;
  bool activates; /* in a pass of its own, over the values that `task` leaves in the tile */
} sn__int8_epilogue;

/* A planned convolution whose result is not empty. */
struct sn__int8_conv {
  /* The class sets these three. An op may have two convolutions, and then the second's x is no input. */
  const sn__int8_conv_params *params;
  int first_input;
  sn_dtype x_type;

  sn__geometry geometry;
  int64_t groups, group_in, group_out; /* the last two count one group's channels */
  int64_t out_channels;
  int64_t pixel_stride;   /* of x, as `run` sees it */
  sn_dtype dtype;         /* of the result, before any table */
  int64_t plane;          /* the pixels of one channel if the result is written in planes, and otherwise 0 */
  double epilogue_cycles; /* for each element of the result */

  /* An algorithm sets these two, the op's stages, and the scratch that it needs for itself. */
  void (*run)(const sn__int8_conv *conv, sn__int8_epilogue *epilogue);
  const void *plan;
};

/* Fills in all of `conv` that no algorithm chooses, for an x of that shape, or rejects the op. */
bool sn__int8_conv_check(sn__op *op, sn__int8_conv *conv, const sn_shape *x);

static inline sn_shape sn__int8_result_shape(const sn__int8_conv *conv) {
  return sn__geometry_output(&conv->geometry, conv->out_channels, conv->params->output_layout);
}

static inline sn_dtype sn__int8_result_type(const sn__int8_conv *conv) {
  return conv->params->table.dtype ? conv->params->table.dtype : conv->dtype;
}

/* The algorithms. Each returns false after it has rejected the op. The direct one serves every case. */
bool sn__int8_plan_direct(sn__op *op, sn__int8_conv *conv);
bool sn__int8_plan_depthwise(sn__op *op, sn__int8_conv *conv);
bool sn__int8_plan_winograd(sn__op *op, sn__int8_conv *conv, int side);

/* The side of the squares with which Winograd's algorithm pays best, or 0 if it does not. */
int sn__int8_winograd_side(const sn__op *op, const sn__int8_conv *conv);

/* The scratch that comes before the algorithm's. */
int64_t sn__int8_epilogue_bytes(const sn__int8_conv *conv);

void sn__int8_epilogue_begin(sn__int8_epilogue *epilogue, const sn__tile *tile, const sn__int8_conv *conv,
                             void *scratch);

/* Says which filters the next tiles are for, and works out their `terms`. */
void sn__int8_epilogue_select(sn__int8_epilogue *epilogue, sn__span channels);

/* Makes results of a tile, which it may overwrite. Its rows are consecutive pixels, which are counted through
 * the batch, and lie in one image if the result is written in planes. */
void sn__int8_epilogue_run(sn__int8_epilogue *epilogue, int32_t *sums, int64_t pixel, int64_t pixels);

#endif
