/* 3x3 filters, transformed for kernels/simd/int8_winograd.h.
 *
 * They lie in panels of the kernels' `columns`. A panel starts with the i32 sums of its signed codes, and
 * goes on with its points for one *slice* of the channels after another. */
#ifndef SN_KERNELS_OPS_INT8_WINOGRAD_WEIGHTS_H
#define SN_KERNELS_OPS_INT8_WINOGRAD_WEIGHTS_H

#include "kernels/dispatch/op.h"

/* Plain data with no padding: the pack's parameters. */
typedef struct sn__int8_points {
  int64_t side, count; /* of a square, and its points */
  int64_t columns, panels;
  int64_t slice, slices; /* the first is even, and the last slice is padded to it */
  int64_t panel_bytes;
} sn__int8_points;

sn__int8_points sn__int8_points_for(sn__isa isa, int side, int64_t channels, int64_t filters);

/* Bytes from the start of the pack. */
static inline int64_t sn__int8_slice_offset(const sn__int8_points *p, int64_t panel, int64_t slice) {
  return panel * p->panel_bytes + p->columns * (4 + slice * p->count * p->slice * 2);
}

extern const sn__op_class sn__int8_points_class;

#endif
