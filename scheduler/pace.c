#include "scheduler/pace.h"

#include <time.h>
#include <uv.h>

enum {
  SLOWEST_NS = 2500, /* for a job, on average */
  FAST_LEAD_NS = 40000,
  MOST_LEAD_NS = 100000,
  MOST_DEBT_NS = 20000000,
  TIMED_TOGETHER = 8
};

/* It moves every few milliseconds. */
static uint64_t coarse_ns(void) {
  struct timespec time = {0};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static uint64_t least(uint64_t a, uint64_t b) {
  return a < b ? a : b;
}

static bool is_fast(const sn__pace *pace) {
  return pace->lead_ns >= FAST_LEAD_NS;
}

/* Returns the lapse: the time that was taken beyond the whole lead.
 *
 * The exact time costs a third of an empty job. So a fast stream reads it for a few jobs together, and for
 * any that took long enough to move the coarse clock. */
static uint64_t count_job(sn__pace *pace) {
  const uint64_t tick = coarse_ns();
  if (++pace->untimed < TIMED_TOGETHER && tick == pace->tick_ns && is_fast(pace)) return 0;
  const uint64_t now = uv_hrtime(), taken_ns = now - pace->since_ns;
  const uint64_t allowed_ns = pace->lead_ns + pace->untimed * SLOWEST_NS;
  const uint64_t used_ns = least(taken_ns, allowed_ns), left_ns = allowed_ns - used_ns;
  pace->untimed = 0;
  pace->tick_ns = tick;
  pace->since_ns = now;
  pace->lead_ns = least(left_ns, MOST_LEAD_NS);
  pace->debt_ns -= least(pace->debt_ns, left_ns - pace->lead_ns);
  return taken_ns - used_ns;
}

bool sn__pace_starts(sn__pace *pace) {
  return count_job(pace) == 0 && is_fast(pace) && pace->debt_ns == 0;
}

/* A lone lapse of any length is most often the system's doing, so a fast stream survives it. Ending would
 * wake other workers, and on a machine with no core to spare they would cause the next. Lapses that keep
 * coming are long jobs, which those workers should share. */
bool sn__pace_holds(sn__pace *pace) {
  const bool forgives = is_fast(pace) && pace->debt_ns == 0;
  const uint64_t lapse_ns = count_job(pace);
  if (lapse_ns == 0) return true;
  pace->debt_ns = least(pace->debt_ns + lapse_ns, MOST_DEBT_NS);
  if (forgives) pace->lead_ns = SLOWEST_NS;
  return forgives;
}
