/* The reductions that every pool is made of. Distances are in elements, and nothing is aligned. */
#ifndef SN_KERNELS_SIMD_POOL_H
#define SN_KERNELS_SIMD_POOL_H

#include "kernels/simd/isa.h"

#include <stdint.h>

typedef enum sn__pooling_kind {
  SN__POOLING_MAX, /* a NaN wins, and no elements give minus infinity */
  SN__POOLING_SUM,
  SN__POOLING_MAGNITUDES, /* the sum of absolute values */
  SN__POOLING_SQUARES,    /* the sum of squared distances from a centre */
  SN__POOLING_KINDS
} sn__pooling_kind;

typedef struct sn__pooling_taps {
  int64_t count, step;
} sn__pooling_taps;

/* out[p * out_pitch + c] is the fold, in order over i and j, of
 * in[p * in_pitch + i * outer.step + j * inner.step + c], for p below `pixels` and c below `channels`. */
typedef struct sn__pooling {
  int64_t pixels, channels;
  int64_t in_pitch, out_pitch;
  sn__pooling_taps outer, inner;
  const float *centres; /* one for each channel, or NULL for zero */
  float divisor;        /* each result is divided by it, unless it is 0 */
  bool root;            /* each result is replaced by its square root */
} sn__pooling;

typedef struct sn__pool_kernels {
  void (*fold[SN__POOLING_KINDS])(const sn__pooling *fold, const float *in, float *out);
  /* Folds contiguous elements into one, in an order that depends only on `count`. */
  float (*fold_run[SN__POOLING_KINDS])(const float *in, int64_t count, float centre);
  /* Goes on with each channel's search for its first maximum, over pixels first, first + taps.step and so on
   * of an image whose pixels are `pitch` apart. A search starts with a pixel of -1, and the first NaN ends
   * it. */
  void (*search)(float *maxima, int32_t *pixels, const float *image, int64_t channels, int64_t pitch,
                 int64_t first, sn__pooling_taps taps);
} sn__pool_kernels;

SN__DECLARE_KERNELS(sn__pool_kernels);

#endif
