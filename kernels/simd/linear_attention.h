/* One token's step of linear attention, on a band of the columns of one head's state. */
#ifndef SN_KERNELS_SIMD_LINEAR_ATTENTION_H
#define SN_KERNELS_SIMD_LINEAR_ATTENTION_H

#include "kernels/simd/isa.h"

#include <stdint.h>

typedef struct sn__state_band {
  float *state;   /* each row has room for the kernels' `band` of columns, all of them set */
  float *factors; /* scratch: one for each row */
  int64_t rows, columns;
} sn__state_band;

/* state = exp(decay) * state, and then state += key outer u. With a beta, u is beta * (value - key * state),
 * and otherwise the value. */
typedef struct sn__state_update {
  const float *key, *value;
  const float *decay, *beta; /* each may be NULL */
  int64_t decay_count;       /* 1, or one for each row */
} sn__state_update;

typedef struct sn__linear_attention_kernels {
  int band;
  void (*update)(const sn__state_band *band, const sn__state_update *update);
  /* y = scale * query * state */
  void (*read)(const sn__state_band *band, const float *query, float scale, float *y);
} sn__linear_attention_kernels;

SN__DECLARE_KERNELS(sn__linear_attention_kernels);

#endif
