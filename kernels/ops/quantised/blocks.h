/* A planned product with quantised weights: what blocks_plan.c works out, and blocks_run.c follows. A unit is
 * a block of rows and some strips of columns. */
#ifndef SN_KERNELS_OPS_QUANTISED_BLOCKS_H
#define SN_KERNELS_OPS_QUANTISED_BLOCKS_H

#include "kernels/ops/quantised/product.h"
#include "kernels/simd/blocks.h"

typedef enum sn__blocks_kernel {
  SN__BLOCKS_BY_SPANS, /* x is rounded to 8 bits */
  SN__BLOCKS_BY_ROWS,  /* a few rows of floats, with weights that are dequantised in registers */
  SN__BLOCKS_BY_PANELS /* more rows, which share a panel that is dequantised into scratch */
} sn__blocks_kernel;

enum {
  SN__BLOCKS_UNIT_COLUMNS = 64,
  SN__BLOCKS_PANEL_FLOATS = 6144 /* of a dequantised panel, which stays in L1 */
};

typedef struct sn__blocks_plan {
  sn__blocks_kernel kernel;
  sn__block_weights weights; /* without their addresses */
  int64_t rows, columns, depth;
  int64_t padded_depth; /* to the end of the last word */
  int64_t row_step, column_units;
  bool rounds_first; /* a stage of its own rounds x into the workspace; otherwise each tile does, into scratch
                      */
} sn__blocks_plan;

void sn__blocks_run(const sn__tile *tile);

#endif
