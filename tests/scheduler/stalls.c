/* Work that must get through, whatever else the pool is busy with or waiting for. */
#include "base/ranking.h"
#include "memory/scope.h"
#include "tests/support/gate.h"

#include <pthread.h>

static sn_fence *submit_at(sn_priority priority, sn_job_fn run, void *user) {
  sn_scope *scope = sn_scope_begin(test_runtime(), SN_OPTIONS(sn_scope_options, .priority = priority));
  sn_job_submit(scope, run, user, NULL, 0, NULL);
  return sn_scope_end(scope);
}

static _Atomic bool chains_end;
static gate chain_jobs;

static void resubmit(sn_fence *fence, void *user) {
  (void)fence;
  if (chains_end) return;
  sn_fence *next = submit_at(SN_PRIORITY_LOW, tile_touches_gate, &chain_jobs);
  sn_fence_on_done(next, resubmit, user);
  sn_fence_release(next);
}

TEST(callbacks_that_are_refused_for_ever_do_not_keep_jobs_from_running) {
  gate urgent = {0};
  test_restart(SN_OPTIONS(sn_runtime_options, .threads = 2, .max_scopes = 4));
  for (int chain = 0; chain < 6; chain++) resubmit(NULL, NULL);
  gate_await(&chain_jobs, 100);
  ck_assert_int_eq(finish(submit_at(SN_PRIORITY_HIGH, tile_touches_gate, &urgent)), SN_OK);
  chains_end = true;
  sn_runtime_wait(test_runtime(), SN_FOREVER);
}

TEST(an_urgent_job_goes_before_the_callbacks_of_other_scopes) {
  gate called = {0}, urgent = {0};
  test_restart(SN_OPTIONS(sn_runtime_options, .workerless = true));
  sn_fence *low =
      sn_scope_end(sn_scope_begin(test_runtime(), SN_OPTIONS(sn_scope_options, .priority = SN_PRIORITY_LOW)));
  sn_fence_on_done(low, callback_touches_gate, &called);
  sn_fence_release(submit_at(SN_PRIORITY_HIGH, tile_touches_gate, &urgent));
  sn_runtime_drive(test_runtime(), 0);
  ck_assert(gate_arrivals(&urgent) == 1 && gate_arrivals(&called) == 0);
  sn_runtime_wait(test_runtime(), SN_FOREVER);
  sn_fence_release(low);
}

TEST(scopes_that_wait_for_a_pin_do_not_keep_an_urgent_one_behind_background_work) {
  gate started = {0}, background = {0};
  test_restart(SN_OPTIONS(sn_runtime_options, .threads = 2));
  sn_tensor *x = filled(1, 0);
  sn_pin *pin = sn_tensor_pin(x, SN_WRITE, 0, NULL);
  for (int i = 0; i < 4; i++) {
    sn_scope *scope =
        sn_scope_begin(test_runtime(), SN_OPTIONS(sn_scope_options, .priority = SN_PRIORITY_HIGH));
    submit_job(scope, tile_touches_gate, &started, NULL, SN_READ);
    submit_job(scope, tile_touches_gate, &started, x, SN_READ);
    sn_fence_release(sn_scope_end(scope));
  }
  gate_await(&started, 4);
  sn_fence_release(submit_at(SN_PRIORITY_LOW, tile_passes_gate, &background));
  gate_await(&background, 1);
  ck_assert_int_eq(finish(submit_at(SN_PRIORITY_HIGH, tile_touches_gate, &started)), SN_OK);
  gate_open(&background);
  sn_pin_release(pin);
  sn_runtime_wait(test_runtime(), SN_FOREVER);
  sn_tensor_release(x);
}

TEST(a_write_pin_that_timed_out_leaves_nothing_for_readers_to_wait_behind) {
  sn_tensor *x = filled(1, 3);
  sn_pin *reader = sn_tensor_pin(x, SN_READ, 0, NULL);
  for (int i = 0; i < 10; i++) ck_assert_ptr_null(sn_tensor_pin(x, SN_WRITE, 1, NULL));
  ck_assert(element(sn_neg(test_scope(), x), 0) == -3);
  const sn_runtime_stats stats = current_stats();
  ck_assert_uint_eq(stats.jobs_submitted - stats.jobs_finished, 1);
  sn_pin_release(reader);
  sn_tensor_release(x);
}

static void run_long(sn__job *job, sn__turn *turn) {
  (void)job;
  if (!pthread_equal(pthread_self(), *(pthread_t *)(void *)(job + 1))) return;
  turn->failure = &sn__cancelled;
}

static void retire_nothing(sn__job *job) {
  (void)job;
}

TEST(a_waiting_host_leaves_the_long_jobs_of_other_scopes_to_the_workers) {
  static const sn__job_type type = {.run = run_long, .retire = retire_nothing};
  test_restart(SN_OPTIONS(sn_runtime_options, .threads = 1, .spin_ns = SN_NO_SPIN));
  for (int round = 0; round < 200; round++) {
    struct {
      sn__job job;
      pthread_t host;
    } load = {{&type, .tiles = {1, 1}, .flags = SN__JOB_LONG}, pthread_self()};
    sn_scope *other = sn_scope_begin(test_runtime(), NULL), *own = sn_scope_begin(test_runtime(), NULL);
    sn__scope_submit(other, &load.job);
    sn_neg(own, sn_scalar(own, SN_F32, 1));
    ck_assert_int_eq(finish(sn_scope_end(own)), SN_OK);
    sn_runtime_wait(test_runtime(), SN_FOREVER);
    ck_assert_int_eq(finish(sn_scope_end(other)), SN_OK);
  }
}

TEST(a_ranking_gives_its_items_in_order_whatever_was_removed) {
  enum { COUNT = 3000, STEP = 1237 };
  static sn__ranked items[COUNT];
  sn__ranking ranking = {0};
  for (int i = 0; i < COUNT; i++) {
    items[i * STEP % COUNT].key = (uint64_t)(i * STEP % COUNT);
    sn__ranking_add(&ranking, &items[i * STEP % COUNT]);
  }
  for (int first = 0; first < COUNT / 2; first++) {
    ck_assert_ptr_eq(ranking.first, &items[first]);
    sn__ranking_remove(&ranking, ranking.first);
    sn__ranking_remove(&ranking, &items[COUNT / 2 + first * STEP % (COUNT / 2)]);
  }
  ck_assert_ptr_null(ranking.first);
}

static void note_turn(sn_job *job, size_t tile, void *user) {
  static int turns;
  (void)job, (void)tile;
  *(int *)user = turns++;
}

TEST(scopes_that_two_pins_release_start_oldest_first) {
  enum { SCOPES = 20000 };
  static int turns[SCOPES];
  test_restart(SN_OPTIONS(sn_runtime_options, .workerless = true));
  sn_tensor *x[] = {filled(1, 0), filled(1, 0)};
  sn_pin *pins[] = {sn_tensor_pin(x[0], SN_WRITE, 0, NULL), sn_tensor_pin(x[1], SN_WRITE, 0, NULL)};
  for (int i = 0; i < SCOPES; i++) {
    sn_scope *scope = sn_scope_begin(test_runtime(), NULL);
    sn_job_submit(scope, note_turn, &turns[i], &(sn_use){x[i % 2], SN_READ}, 1, NULL);
    sn_fence_release(sn_scope_end(scope));
  }
  for (int i = 0; i < 2; i++) {
    sn_pin_release(pins[i]);
    sn_tensor_release(x[i]);
  }
  sn_runtime_wait(test_runtime(), SN_FOREVER);
  for (int i = 0; i < SCOPES; i++)
    if (turns[i] != i) ck_abort_msg("scope %d had turn %d", i, turns[i]);
}
