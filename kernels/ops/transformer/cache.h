/* How the ops that fill a cache cut up the copying of its past. */
#ifndef SN_KERNELS_OPS_TRANSFORMER_CACHE_H
#define SN_KERNELS_OPS_TRANSFORMER_CACHE_H

#include <stdint.h>

enum { SN__CACHE_PIECE_BYTES = 1 << 16 };

/* Whether a cache grows in place is known only when the job runs, and it nearly always does. So its past
 * counts for a small part of its cost: too little to wake threads for each token, but enough to cut a long
 * copy into several tiles. */
static inline double sn__cache_cycles(int64_t written_bytes, int64_t past_bytes) {
  enum { BYTES_PER_CYCLE = 8, STEPS_PER_COPY = 64 };
  return ((double)written_bytes + (double)past_bytes / STEPS_PER_COPY) / BYTES_PER_CYCLE;
}

#endif
