/* The transforms of the Toom-Cook algorithm along a line of channels-last pixels.
 *
 * A patch of eight pixels and a filter are each evaluated at the points 0, 1, -1, 2, -2, 1/2, -1/2 and
 * infinity. The eight products give a tile of four results for five taps, or of six results for three. A
 * filter's value at infinity is its fifth or third tap, so with fewer taps that product is zero.
 *
 * Transformed values are read and written in whole vectors. Nothing past the channels of an image's pixel is
 * touched. Distances are in floats. */
#ifndef SN_KERNELS_SIMD_TOOM_H
#define SN_KERNELS_SIMD_TOOM_H

#include "kernels/simd/gemm.h"

enum { SN__TOOM_POINTS = 8, SN__TOOM_INFINITY = 7, SN__TOOM_SHORT_TILE = 4, SN__TOOM_LONG_TILE = 6 };

/* Sums of squares: of a whole patch, and of a pixel that no window of its tile is short of. For a short tile
 * that is the fourth, and for a long one the least of the second, the fourth and the sixth. */
typedef struct sn__toom_energy {
  float patch, probe;
} sn__toom_energy;

typedef struct sn__toom_patch {
  const float *pixels[SN__TOOM_POINTS];
  int64_t channels, point_stride;
  float slope; /* of a leaky relu that comes first, from 0 to 1 */
  int tile;
} sn__toom_patch;

/* Some rows of a packed panel, for each of up to five taps. */
typedef struct sn__toom_filters {
  const float *taps;
  int64_t tap_stride;
  int64_t count; /* elements of each tap, in whole vectors */
  int64_t point_stride;
  int tap_count;
  bool has_infinity; /* the value there is wanted, and is the last tap */
  sn__gemm_storage storage;
} sn__toom_filters;

/* y = clamp(leaky relu(transform(products) + bias + residual)) */
typedef struct sn__toom_tile {
  const float *products;
  int64_t point_stride, channels;
  bool has_infinity;
  int size, pixels;             /* the second counts those that are inside the image */
  const float *bias, *residual; /* each may be NULL */
  float *y;
  int64_t stride, residual_stride; /* between the tile's pixels */
  float slope;                     /* above 0, and at most 1 */
  float low, high;
} sn__toom_tile;

typedef struct sn__toom_kernels {
  sn__toom_energy (*input)(float *to, const sn__toom_patch *patch);
  void (*filters)(float *to, const sn__toom_filters *filters);
  /* Returns whether the transform was finite. */
  bool (*output)(const sn__toom_tile *tile);
  /* Whether some filter of a packed panel, other than one of zeros, is whole numbers, or of one sign, or has
   * only zeros for some tap or channel. */
  bool (*needs_direct_sums)(const float *panel, int64_t taps, int64_t channels, int64_t columns,
                            sn__gemm_storage storage);
} sn__toom_kernels;

SN__DECLARE_KERNELS(sn__toom_kernels);

#endif
