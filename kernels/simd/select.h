/* The scans that the selection ops spend their time in. */
#ifndef SN_KERNELS_SIMD_SELECT_H
#define SN_KERNELS_SIMD_SELECT_H

#include "kernels/simd/isa.h"

#include <stddef.h>
#include <stdint.h>

/* A box with its corners in order. */
typedef struct sn__rectangle {
  float low[2], high[2], area;
} sn__rectangle;

/* Boxes field by field. */
typedef struct sn__rectangles {
  float *low[2], *high[2], *area;
  int64_t count;
} sn__rectangles;

typedef struct sn__select_kernels {
  /* The first i where x[i] * sign <= bound does not hold, as with a NaN, or else `count`. */
  int64_t (*skip_up_to)(const float *x, int64_t count, float sign, float bound);
  /* Whether the intersection over union of `box` with any of `boxes` is above a threshold of 0 or more. */
  bool (*overlaps)(const sn__rectangles *boxes, const sn__rectangle *box, float threshold);
  /* Sets bit i % 64 of words[i / 64] if element i, of `size` bytes, has any bit of `mask`, and clears the
   * others of those words. Returns the number set. */
  int64_t (*mark_non_zero)(uint64_t *words, const void *x, int64_t count, size_t size, uint64_t mask);
} sn__select_kernels;

SN__DECLARE_KERNELS(sn__select_kernels);

#endif
