/* A planned recurrent layer: what plan.c works out, pack.c bakes and run.c follows.
 *
 * The first stage projects every input through W, as one matrix product, and sets up the state. Each later
 * one runs a span of phases. A phase is one product with R and the gates after it, and a step has one or two.
 */
#ifndef SN_KERNELS_OPS_RECURRENT_LAYER_H
#define SN_KERNELS_OPS_RECURRENT_LAYER_H

#include "kernels/gemm/gemm.h"
#include "kernels/ops/recurrent/recurrent.h"
#include "kernels/simd/recurrent.h"

/* How R and the bias are packed. It has no padding, since it keys them. */
typedef struct sn__recurrent_layout {
  int64_t directions, hidden;
  int64_t blocks; /* of a vector's worth of hidden units */
  int32_t isa, gates;
  int32_t phases, cells[2];
  int16_t lanes;
  int16_t storage; /* of R: an sn__gemm_storage */
} sn__recurrent_layout;

/* The panels of one direction's R that come before a phase's. `phases` gives the number of them all. */
static inline int64_t sn__panels_before(const sn__recurrent_layout *layout, int phase) {
  int64_t panels = 0;
  for (int i = 0; i < phase; i++)
    panels += sn__ceil_div(layout->blocks * sn__cell_gates((sn__cell_kind)layout->cells[i]), SN__STEP_PANEL);
  return panels;
}

static inline int64_t sn__step_panel_floats(const sn__recurrent_layout *layout) {
  return layout->hidden * SN__STEP_PANEL * layout->lanes / (layout->storage == SN__STORED_F32 ? 1 : 2);
}

/* Their parameters are an sn__recurrent_layout. The packed bias
 * has what the projection adds to each of its columns, and then each direction's candidate bias, in whole
 * blocks. */
extern const sn__op_class sn__recurrent_pack_r_class, sn__recurrent_pack_bias_class;

/* How far apart neighbours are along each axis of a tensor, in rows. */
typedef struct sn__row_strides {
  int64_t step, direction, batch;
} sn__row_strides;

typedef struct sn__layer {
  int64_t steps, batch;
  sn__row_strides x, y, state;
  sn__recurrent_layout layout;
  bool has_extras;
  sn__cell_extras extras[2];

  /* A unit of the projection is a block of rows and columns, and a share of the state's rows. */
  sn__gemm_layout projection;
  int64_t unit_rows, unit_columns, row_units, state_share;

  /* A unit of the recurrence is a direction, a group of the batch and a part of the blocks. */
  int64_t group_rows, groups, part_blocks, parts;
  int64_t span; /* the phases in a stage: 1 if there are several parts, since each needs all of h */
  int64_t phase_count;
  int64_t panels[2],
      direction_panels; /* where each phase's R starts in a direction's, and how long that is */

  /* The workspace has h, h again, c and a GRU's reset h, each as [directions, batch, state_stride]; and then
   * the lengths and the projections. These are in floats. */
  int64_t state_stride, state_size, lengths_offset, projected_offset;
} sn__layer;

bool sn__recurrent_plan(sn__op *op);
void sn__recurrent_run(const sn__tile *tile);

#endif
