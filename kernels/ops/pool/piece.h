/* How a windowed pool is computed. A unit of work is a piece of one output row. Under a large window, it has
 * only a block of the channels.
 *
 * A channels-first image is taken as many images of one channel, so both layouts are rows of pixels. Where it
 * saves work, the rows under a window are first folded into one, and that is then folded along its length. */
#ifndef SN_KERNELS_OPS_POOL_PIECE_H
#define SN_KERNELS_OPS_POOL_PIECE_H

#include "kernels/ops/pool/pool.h"
#include "kernels/simd/pool.h"

typedef enum sn__pool_method {
  SN__POOL_DIRECT,    /* one vector fold over the whole window */
  SN__POOL_SEPARABLE, /* one over depth and height into scratch, and one over width */
  SN__POOL_SEARCH,    /* a maximum and its index */
  SN__POOL_POWERS     /* in scalars, for norms other than 1 and 2 */
} sn__pool_method;

typedef struct sn__pool_plan {
  sn__geometry geometry;
  sn__pool_method method;
  sn__pooling_kind kind;
  int64_t planes, channels; /* of each image: their product is its channel count */
  int64_t pitch;            /* between the pixels of a plane */
  int64_t piece_width, pieces;
  int64_t piece_channels, channel_blocks;
  int64_t line_elements; /* of scratch, for the folded row; results are staged after it */
  sn__span interior;
} sn__pool_plan;

/* The op's state is an sn__pool_plan, and its input is f32. Scratch holds the line and two pieces. */
void sn__pool_run_pieces(const sn__tile *tile);

#endif
