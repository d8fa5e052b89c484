/* The engine behind transpose, slice, expand, tile and the like: a copy from one strided box to another.
 *
 * An op lists the box's axes with their strides on both sides. Planning merges those that it can, gives the
 * two that matter most to a microkernel as a grid, and cuts that into units that stay in the first-level
 * cache. */
#ifndef SN_KERNELS_OPS_MOVEMENT_STRIDED_H
#define SN_KERNELS_OPS_MOVEMENT_STRIDED_H

#include "kernels/ops/movement/movement.h"
#include "kernels/simd/move.h"

enum {
  SN__BOX_RANK = 2 * SN_MAX_RANK, /* a tile has two axes for each of its input's */
  SN__BOX_TABLE = 64,             /* the most columns whose sources are listed */
  SN__LONGEST_ITEM = 1024,        /* bytes; a longer run stays an axis, so that it can be cut */
  SN__MOVE_UNIT = 16 * 1024       /* the bytes that a unit of any movement op aims at */
};

typedef struct sn__box_axis {
  int64_t size, to, from;
} sn__box_axis;

/* Strides and offsets count elements. The axes are in the destination's order, with the fastest last. */
typedef struct sn__box {
  int rank;
  sn__box_axis axes[SN__BOX_RANK];
  int64_t to_offset, from_offset;
} sn__box;

/* A planned box, in bytes. Its units are the places of `loops`, of which the last two step over the blocks of
 * the grid, if there is more than one. */
typedef struct sn__strided {
  const sn__move_kernels *kernels;
  sn__grid grid; /* one whole block */
  int64_t to_offset, from_offset;
  int loop_count;
  bool blocked;
  int64_t last_rows, last_columns; /* in the last block along each side */
  sn__box_axis loops[SN__BOX_RANK];
  bool tabled; /* the columns stand for several short axes, and their sources are listed */
  int64_t offsets[SN__BOX_TABLE];
} sn__strided;

/* An estimate for a stage. */
static inline double sn__move_cycles(int64_t items, int64_t item_bytes) {
  return 20 + (double)items * (0.25 + (double)item_bytes / 16);
}

/* Plans the copy of a box of the first result's type that is not empty, and adds its stage. */
void sn__strided_plan(sn__op *op, sn__strided *plan, const sn__box *box);

/* The same for all of the first result: from as many elements, or from one. */
void sn__strided_plan_copy(sn__op *op, sn__strided *plan);
void sn__strided_plan_fill(sn__op *op, sn__strided *plan);

/* Copies the units of a tile. */
void sn__strided_copy(const sn__strided *plan, void *to, const void *from, const sn__tile *tile);

/* For a class whose state is an sn__strided, and whose one result is a box of input 0. Given the sizes and
 * source strides, this fills in those of a dense destination, and plans the copy, or a view where that will
 * do. The result is already declared. */
void sn__strided_plan_dense(sn__op *op, sn__box *box);
void sn__strided_run(const sn__tile *tile);

#endif
