/* How quickly a worker has been getting through the jobs of one group, which decides whether they stream. */
#ifndef SN_SCHEDULER_PACE_H
#define SN_SCHEDULER_PACE_H

#include <stdbool.h>
#include <stdint.h>

typedef struct sn__pace {
  uint64_t group_id, since_ns;
  uint64_t lead_ns;          /* over the slowest pace that still makes a stream */
  uint64_t untimed, tick_ns; /* the jobs since `since_ns`, and the coarse clock then */
} sn__pace;

/* Counts a job, and says whether any lead is left. */
bool sn__pace_holds(sn__pace *pace);

/* Whether the lead is large enough to start a stream. */
bool sn__pace_is_fast(const sn__pace *pace);

#endif
