/* How quickly a worker has been getting through the jobs of one group, which decides whether they stream. */
#ifndef SN_SCHEDULER_PACE_H
#define SN_SCHEDULER_PACE_H

#include <stdbool.h>
#include <stdint.h>

typedef struct sn__pace {
  uint64_t group_id, since_ns;
  uint64_t lead_ns;          /* over the slowest pace that still makes a stream */
  uint64_t debt_ns;          /* what streams have lost in lapses, and later jobs have yet to make up */
  uint64_t untimed, tick_ns; /* the jobs since `since_ns`, and the coarse clock then */
} sn__pace;

/* Counts a job outside a stream, and says whether one should start. */
bool sn__pace_starts(sn__pace *pace);

/* Counts a job of a stream, and says whether that should go on. */
bool sn__pace_holds(sn__pace *pace);

#endif
