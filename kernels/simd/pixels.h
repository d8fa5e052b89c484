/* Work on runs of f32 pixels, for the convolutions that shift their products or have a prologue. Distances
 * are in floats, and nothing need be aligned. */
#ifndef SN_KERNELS_SIMD_PIXELS_H
#define SN_KERNELS_SIMD_PIXELS_H

#include "kernels/simd/isa.h"

#include <stdint.h>

/* to[i][c] = start[i][c] + the sum over t < taps, in order, of from[i][t][c] * scale[c] */
typedef struct sn__pixel_sum {
  int64_t pixels, channels, taps;
  float *to;
  const float *start; /* NULL for zeros; it may be `to` */
  const float *from;
  const float *scale; /* NULL for ones */
  int64_t to_stride, start_stride, from_stride, tap_stride;
} sn__pixel_sum;

/* clamp(from[i][c] * scale[c] + shift[c]), rounded after each step. A NaN comes through. */
typedef struct sn__pixel_affine {
  int64_t pixels, channels;
  const float *from;
  int64_t to_stride, from_stride;
  const float *scale, *shift; /* the shift may be NULL */
  float low, high;
} sn__pixel_affine;

typedef struct sn__pixel_kernels {
  void (*sum)(const sn__pixel_sum *sum);
  void (*affine)(float *to, const sn__pixel_affine *affine); /* `to` may be `from` */
} sn__pixel_kernels;

SN__DECLARE_KERNELS(sn__pixel_kernels);

#endif
