/* A lapse is made by moving the pace's own start back, so nothing here waits or depends on speed. */
#include "scheduler/pace.h"
#include "tests/support/test.h"

#include <uv.h>

static bool holds_after_a_second(sn__pace *pace) {
  pace->since_ns = uv_hrtime() - 1000000000;
  pace->tick_ns = 0;
  return sn__pace_holds(pace);
}

/* Counts jobs that took under a microsecond each. It tries again if the system holds it up. */
static bool starts_after_fast_jobs(sn__pace *pace, uint64_t count) {
  for (sn__pace before = *pace;; *pace = before) {
    const uint64_t start_ns = pace->since_ns = uv_hrtime();
    pace->untimed = count - 1;
    const bool starts = sn__pace_starts(pace);
    if (pace->since_ns - start_ns < count * 1000) return starts;
  }
}

TEST(a_fast_stream_survives_one_lapse_but_not_two) {
  sn__pace pace = {0};
  ck_assert(starts_after_fast_jobs(&pace, 100));
  ck_assert(holds_after_a_second(&pace));
  ck_assert(!holds_after_a_second(&pace));
}

TEST(a_few_tiny_jobs_do_not_make_up_for_a_long_one) {
  sn__pace pace = {0};
  ck_assert(starts_after_fast_jobs(&pace, 100));
  ck_assert(holds_after_a_second(&pace));
  ck_assert(!starts_after_fast_jobs(&pace, 100));
  ck_assert(!holds_after_a_second(&pace));
  ck_assert(!starts_after_fast_jobs(&pace, 1000));
  ck_assert(starts_after_fast_jobs(&pace, 20000));
  ck_assert(holds_after_a_second(&pace));
}
