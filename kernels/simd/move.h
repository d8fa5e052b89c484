/* Copies of a grid of items between two strided places: the inner loops of every op that only moves data. */
#ifndef SN_KERNELS_SIMD_MOVE_H
#define SN_KERNELS_SIMD_MOVE_H

#include "kernels/simd/isa.h"

#include <stdint.h>

/* Rows and columns of items, each of `item` contiguous bytes. All three are at least 1. The strides are in
 * bytes, and those of the source may be zero or negative. */
typedef struct sn__grid {
  int64_t rows, columns, item;
  int64_t to_row, to_column;
  int64_t from_row, from_column;
} sn__grid;

/* The same copy, with its rows and columns exchanged. */
static inline sn__grid sn__grid_transposed(sn__grid g) {
  return (sn__grid){.rows = g.columns,
                    .columns = g.rows,
                    .item = g.item,
                    .to_row = g.to_column,
                    .to_column = g.to_row,
                    .from_row = g.from_column,
                    .from_column = g.from_row};
}

/* The copy that takes the same items back. */
static inline sn__grid sn__grid_reversed(sn__grid g) {
  return (sn__grid){.rows = g.rows,
                    .columns = g.columns,
                    .item = g.item,
                    .to_row = g.from_row,
                    .to_column = g.from_column,
                    .from_row = g.to_row,
                    .from_column = g.to_column};
}

/* Source and destination are disjoint and need no alignment. No byte outside their items is touched. */
typedef struct sn__move_kernels {
  /* Finds the runs, fills, reversals and transposes among grids by their strides. */
  void (*copy)(void *to, const void *from, const sn__grid *grid);
  /* In place of `from_column`, column c of the source is `offsets[c]` bytes into its row. */
  void (*gather)(void *to, const void *from, const sn__grid *grid, const int64_t *offsets);
  /* In place of `to_column`, the same for the destination. The columns are written in order. */
  void (*scatter)(void *to, const void *from, const sn__grid *grid, const int64_t *offsets);
} sn__move_kernels;

SN__DECLARE_KERNELS(sn__move_kernels);

#endif
