#include "scheduler/pace.h"

#include <time.h>
#include <uv.h>

enum {
  SLOWEST_NS = 2500, /* for a job, on average */
  FAST_LEAD_NS = 40000,
  MOST_LEAD_NS = 100000,
  TIMED_TOGETHER = 8
};

/* It moves every few milliseconds. */
static uint64_t coarse_ns(void) {
  struct timespec time = {0};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

bool sn__pace_is_fast(const sn__pace *pace) {
  return pace->lead_ns >= FAST_LEAD_NS;
}

/* The exact time costs a third of an empty job. So a fast stream reads it for a few jobs together, and for
 * any that took long enough to move the coarse clock.
 *
 * A fast stream also survives one lapse of any length, which is most often the system's doing. Ending would
 * wake other workers, and on a machine with no core to spare they would cause the next. */
bool sn__pace_holds(sn__pace *pace) {
  const uint64_t tick = coarse_ns();
  const bool was_fast = sn__pace_is_fast(pace);
  if (++pace->untimed < TIMED_TOGETHER && tick == pace->tick_ns && was_fast) return true;
  const uint64_t now = uv_hrtime(), taken_ns = now - pace->since_ns;
  const uint64_t allowed_ns = pace->lead_ns + pace->untimed * SLOWEST_NS;
  pace->untimed = 0;
  pace->tick_ns = tick;
  pace->since_ns = now;
  pace->lead_ns = taken_ns < allowed_ns ? allowed_ns - taken_ns : was_fast ? SLOWEST_NS : 0;
  if (pace->lead_ns > MOST_LEAD_NS) pace->lead_ns = MOST_LEAD_NS;
  return pace->lead_ns > 0;
}
