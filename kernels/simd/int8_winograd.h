/* Winograd's algorithm for 3x3 filters, in integers, with exact results.
 *
 * A *square* of side x side results comes from (side + 2)^2 *points*, each one product of a transformed input
 * by a transformed filter. The side is 2 or 4. Both transforms are scaled to integers, which fit 16 bits, so
 * this pays where the plain product has to widen its bytes anyway.
 *
 * The scaling leaves each result multiplied by 4, or by 9 * 64, modulo 2^32. The odd part has an inverse
 * there, but the power of two costs top bits. So the inputs are centred on 0, and a sum runs over only so
 * many channels that it cannot need those bits. */
#ifndef SN_KERNELS_SIMD_INT8_WINOGRAD_H
#define SN_KERNELS_SIMD_INT8_WINOGRAD_H

#include "kernels/simd/int8_conv.h"

/* What the input transform takes from each unsigned code. */
enum { SN__INT8_WINOGRAD_CENTRE = 128 };

/* The most channels in one sum: 9 * 128 * 128 times as many is under 2^29, or 2^25. */
static inline int64_t sn__int8_winograd_depth(int side) {
  return side == 2 ? 3584 : 224;
}

/* Each row of it turns three taps into one point. */
static inline const int8_t (*sn__int8_winograd_filter(int side))[3] {
  static const int8_t of_2[4][3] = {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}};
  static const int8_t of_4[6][3] = {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}};
  return side == 2 ? of_2 : of_4;
}

/* A row of squares. Its input is staged codes of 16 bits, and its points lie as [point][square][channel]. */
typedef struct sn__int8_squares_in {
  int side;
  int64_t squares, channels; /* those are read and written up to a multiple of `columns` */
  const int16_t *x;
  int64_t pixel_stride, row_stride;
  int16_t *points;
  int64_t square_stride, point_stride;
} sn__int8_squares_in;

/* products[point][square][column] = the sum over k < depth of a[point][square][k] * b[point][k / 2][column][k
 * % 2]. The depth is even. */
typedef struct sn__int8_point_products {
  int64_t points, squares, depth;
  const int16_t *a;
  int64_t square_stride, point_stride;
  const int16_t *b;
  int32_t *products;
} sn__int8_point_products;

/* A row of squares, from their products to `side` rows of a tile of sums. */
typedef struct sn__int8_squares_out {
  int side;
  int64_t squares;
  const int32_t *products;
  int64_t point_stride;
  const int32_t *initial; /* for each column; or NULL to add to the sums that are there */
  int32_t *sums;
  int64_t row_stride;
} sn__int8_squares_out;

typedef struct sn__int8_winograd_kernels {
  int columns; /* the filters that are taken at once */
  void (*transform_input)(const sn__int8_squares_in *task);
  void (*multiply)(const sn__int8_point_products *task);
  void (*transform_output)(const sn__int8_squares_out *task);
} sn__int8_winograd_kernels;

SN__DECLARE_KERNELS(sn__int8_winograd_kernels);

#endif
