/* A lapse is made by moving the pace's own start back, so nothing here waits or depends on speed. */
#include "scheduler/pace.h"
#include "tests/support/test.h"

#include <uv.h>

static bool holds_after_a_second(sn__pace *pace) {
  pace->since_ns = uv_hrtime() - 1000000000;
  pace->tick_ns = 0;
  return sn__pace_holds(pace);
}

TEST(a_fast_stream_survives_one_lapse_but_not_two) {
  sn__pace pace = {.lead_ns = 100000};
  ck_assert(sn__pace_is_fast(&pace));
  ck_assert(holds_after_a_second(&pace));
  ck_assert(!sn__pace_is_fast(&pace));
  ck_assert(!holds_after_a_second(&pace));
}
