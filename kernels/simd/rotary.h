/* The rotary embedding of one head's features. */
#ifndef SN_KERNELS_SIMD_ROTARY_H
#define SN_KERNELS_SIMD_ROTARY_H

#include "kernels/simd/isa.h"

#include <stdint.h>

/* Pair i is features i and pairs + i, or if interleaved, 2i and 2i + 1. The features after those stay. */
typedef struct sn__rotation {
  const float *cos, *sin; /* one for each pair */
  int64_t pairs, features;
  int64_t second; /* how much further on in the tables the second of a pair finds its own entry */
  bool interleaved;
} sn__rotation;

typedef struct sn__rotary_kernels {
  /* `y` and `x` are disjoint. Each product is rounded, as it is where a model spells this out. */
  void (*rotate)(float *y, const float *x, const sn__rotation *rotation);
} sn__rotary_kernels;

SN__DECLARE_KERNELS(sn__rotary_kernels);

#endif
