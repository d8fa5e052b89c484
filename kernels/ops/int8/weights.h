/* An integer convolution's weights, packed for the microkernel.
 *
 * Each group's filters are cut into *pieces* of one panel. Pieces are counted through all the groups, so
 * neighbouring ones hold neighbouring channels of the result.
 *
 * Where a whole tensor has one scale, or codes have 7 bits, most pieces lie close enough around some centre
 * for the kernels' `for_small_codes`. Such a piece is packed for those, less its centre, which then counts as
 * a part of the zero points. The sums are the same either way. */
#ifndef SN_KERNELS_OPS_INT8_WEIGHTS_H
#define SN_KERNELS_OPS_INT8_WEIGHTS_H

#include "kernels/ops/pool/window.h"
#include "kernels/ops/quantised/panels.h"

/* Plain data with no padding: the pack's parameters. */
typedef struct sn__int8_weights {
  /* A whole piece. Where the taps along a row count as one, its depth is all of theirs. */
  sn__panels piece;
  int64_t groups, group_out;
  int64_t group_pieces;
  int64_t piece_bytes, group_bytes;
} sn__int8_weights;

/* For the op's SN_OIHW weights, with `taps` runs of `depth` codes to a filter. */
sn__int8_weights sn__int8_weights_for(const sn__op *op, const sn__operand *w, int64_t groups, int64_t taps,
                                      int64_t depth);

typedef struct sn__int8_piece {
  int64_t group;
  sn__span channels; /* of the result */
  bool is_small;
  int32_t centre;
  sn__panel panel;
} sn__int8_piece;

sn__int8_piece sn__int8_piece_at(const sn__int8_weights *weights, const void *packed, int64_t index);

extern const sn__op_class sn__int8_weights_class;

/* Depthwise filters, as [tap][channel]. It has no parameters. */
extern const sn__op_class sn__int8_taps_class;

#endif
