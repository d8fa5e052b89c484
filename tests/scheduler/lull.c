/* When a worker stops spinning between a host's submissions. The times are made up. */
#include "scheduler/lull.h"
#include "tests/support/test.h"

enum { START = 1000, SHORT = 50000, FRAME = 16000000 };

static bool spins_through(sn__lull *lull, uint64_t length_ns) {
  const bool spins = sn__lull_may_be_short(lull, START);
  ck_assert(sn__lull_may_be_short(lull, START + length_ns - 1) == spins);
  sn__lull_end(lull, START + length_ns);
  return spins;
}

TEST(a_frame_loop_ends_the_spinning_and_one_short_lull_brings_it_back) {
  sn__lull lull = {0};
  for (int frame = 0; frame < 5; frame++) ck_assert(spins_through(&lull, FRAME) == (frame < 2));
  ck_assert(!spins_through(&lull, SHORT));
  ck_assert(spins_through(&lull, SHORT));
}

TEST(a_host_that_submits_twice_in_a_frame_always_finds_a_worker_spinning) {
  sn__lull lull = {0};
  for (int frame = 0; frame < 5; frame++)
    ck_assert(spins_through(&lull, SHORT) && spins_through(&lull, FRAME));
}

TEST(a_wait_for_another_worker_is_no_lull) {
  sn__lull lull = {0};
  for (int i = 0; i < 3; i++) sn__lull_end(&lull, FRAME);
  for (int frame = 0; frame < 2; frame++) ck_assert(spins_through(&lull, FRAME));
  sn__lull_end(&lull, START);
  ck_assert(!spins_through(&lull, FRAME));
}
