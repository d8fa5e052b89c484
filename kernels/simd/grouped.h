/* Convolution in square groups of 4, 8 or 16 channels, of which a vector holds one or more.
 *
 * A product for each group would leave lanes idle, or be bound by broadcasting the input. Here each turn r
 * multiplies whole vectors of the input, as a depthwise convolution does, and lane l of its sums belongs to
 * output channel l ^ r. So lanes move once for each sum, and not for each tap. No group's lanes meet
 * another's. */
#ifndef SN_KERNELS_SIMD_GROUPED_H
#define SN_KERNELS_SIMD_GROUPED_H

#include "kernels/simd/gemm.h"

/* The turns whose sums are in registers together. */
enum { SN__GROUPED_TURNS = 4 };

/* The weights are packed as [vector of channels][turn / 4][tap][turn % 4][lane]. Distances are in floats. */
typedef struct sn__grouped {
  int64_t pixels, channels; /* the second is a whole number of vectors */
  int group;
  sn__gemm_rows x; /* each run is all the channels of a pixel, and there is a table of taps */
  const float *weights;
  const float *bias; /* may be NULL */
  float *y;
  int64_t pitch;
  float low, high; /* a NaN comes through the clamp */
} sn__grouped;

typedef struct sn__grouped_kernels {
  int lanes;
  void (*run)(const sn__grouped *task);
} sn__grouped_kernels;

SN__DECLARE_KERNELS(sn__grouped_kernels);

#endif
