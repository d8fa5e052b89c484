/* A lull is a time when no thread has work, so that only the host can bring more.
 *
 * Spinning through a short one saves a wake-up. But in a frame loop or an audio pipeline they are all long,
 * and a spin can cost more than the inference before it. So each worker goes by the last ones that it saw. */
#ifndef SN_SCHEDULER_LULL_H
#define SN_SCHEDULER_LULL_H

#include <stdbool.h>
#include <stdint.h>

enum {
  SN__LONG_LULL_NS = 1000000, /* well over a wake-up, which would make any lull that is slept through long */
  SN__LONG_LULLS = 2          /* with 1, a host that submits twice in a frame would always be misjudged */
};

typedef struct sn__lull {
  uint64_t since_ns; /* 0 outside one */
  int long_ones;     /* in a row */
} sn__lull;

/* Notes that there is a lull, and says whether to spin through it. */
static inline bool sn__lull_may_be_short(sn__lull *lull, uint64_t now_ns) {
  if (lull->since_ns == 0) lull->since_ns = now_ns;
  return lull->long_ones < SN__LONG_LULLS;
}

static inline void sn__lull_end(sn__lull *lull, uint64_t now_ns) {
  if (lull->since_ns == 0) return;
  if (now_ns - lull->since_ns < SN__LONG_LULL_NS)
    lull->long_ones = 0;
  else if (lull->long_ones < SN__LONG_LULLS)
    lull->long_ones++;
  lull->since_ns = 0;
}

#endif
