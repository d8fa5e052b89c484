/* The Toom-Cook algorithm, which is Winograd's in one dimension, for kernels that lie along a row.
 *
 * A tile is four or six results, a dilation apart. Each of the eight points is a matrix product over many
 * tiles. A long kernel is cut into groups of four taps, and the patch of each group is that of a later tile,
 * so it is transformed once. Tiles are numbered through all the rows, each of which ends in a halo of tiles
 * that have a patch and no results.
 *
 * A transposed convolution is one plain convolution for each phase of its stride, all on the same patches.
 *
 * The weights are packed as for direct sums, and transformed in each run, which costs about as much as five
 * tiles. So they have one form for any length, and take no more memory. The first stage transforms the
 * weights or the input, whichever is smaller, and each unit of the second transforms its own part of the
 * other.
 *
 * A result gets rounding errors in proportion to all the patches of its tile. So a tile takes direct sums
 * where those far outweigh one of its windows, or anything is not finite. So do filters that count or
 * average, whose sums a model may rely on to be exact, or never negative, and filters that ignore part of
 * their window, which could hide a hole in the rest. */
#ifndef SN_KERNELS_OPS_CONV_TOOM_H
#define SN_KERNELS_OPS_CONV_TOOM_H

#include "kernels/ops/conv/algorithm.h"
#include "kernels/simd/toom.h"

enum { SN__TOOM_MOST_TAPS = 64 };

typedef struct sn__toom {
  const sn__toom_kernels *kernels;
  sn__gemm_layout layout; /* of one phase */
  sn__window_axis axis;   /* of the plain convolution */
  /* Its output i in phase p is pixel i * phases + p - crop of the result's row. */
  int64_t phases, crop;
  int tile, groups, points;
  bool has_infinity;              /* the last group has the one more tap that takes that point */
  int64_t row_tiles, halo, tiles; /* the first counts its halo, and the last all but the last row's */
  int64_t run;                    /* the tiles of a unit */
  int64_t block, blocks;          /* its columns, and how many such blocks a phase has */
  int64_t slice, slices;          /* the same for the input channels of a product */
  bool transforms;                /* if not, every tile takes direct sums, and there is one stage */
  bool shares_input;              /* the first stage transforms that, and not the weights */
  bool is_light;                  /* the transformed weights stay in L2 */
  int64_t in_stride;              /* between the tiles of the transformed input */
  int64_t in_point, filter_point, product_point; /* between points */
  int64_t group_offsets[SN__TOOM_MOST_TAPS / SN__TOOM_SHORT_TILE];
  int64_t products_at, span_at,
      widened_at;     /* in the scratch, which starts with the operand that is not shared */
  const float *zeros; /* a pixel of padding */
} sn__toom;

void sn__toom_run(const sn__conv *conv, const sn__conv_data *data, const sn__tile *tile);

#endif
