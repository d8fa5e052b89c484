/* Which thread runs what, and when. A workerless runtime makes the order of jobs exact. */
#include "kernels/dispatch/op.h"
#include "tests/support/gate.h"

#include <fenv.h>
#include <float.h>
#include <pthread.h>
#include <stdatomic.h>

static _Atomic int computing, most_computing;
static _Thread_local int library_tiles_here, host_tiles_here;

static void compute(void) {
  int now = ++computing, most = most_computing;
  while (now > most && !atomic_compare_exchange_weak(&most_computing, &most, now)) continue;
  for (volatile int i = 0; i < 2000; i++) continue;
  computing--;
}

static bool plan_probe(sn__op *op) {
  sn__op_stage(op, 8, 100000);
  return sn__op_output(op, 0, SN_U8, SN_SCALAR);
}

static void run_probe(const sn__tile *tile) {
  (void)tile;
  library_tiles_here++;
  compute();
}

static void run_host_probe(sn_job *job, size_t tile, void *user) {
  (void)job, (void)tile, (void)user;
  host_tiles_here++;
  compute();
}

static void note_callback(sn_fence *fence, void *user) {
  (void)fence, (void)user;
  host_tiles_here++;
}

static sn_fence *submit_probes(sn_runtime *runtime) {
  static const sn__op_class probe = {.name = "probe", .plan = plan_probe, .run = run_probe};
  sn_scope *scope = sn_scope_begin(runtime, NULL);
  sn__submit(scope, &probe, NULL, 0, NULL, 0);
  sn_job_submit(scope, run_host_probe, NULL, NULL, 0, SN_OPTIONS(sn_job_options, .tiles = 4));
  sn_fence *done = sn_scope_end(scope);
  sn_fence_on_done(done, note_callback, NULL);
  return done;
}

static void *submit_and_wait(void *runtime) {
  int failures = 0;
  for (int i = 0; i < 100; i++) failures += finish(submit_probes(runtime)) != SN_OK;
  ck_assert_int_eq(failures, 0);
  return NULL;
}

TEST(at_most_n_threads_compute_however_many_hosts_wait) {
  for (int setting = 0; setting < 6; setting++) {
    int threads = 1 + setting / 2;
    test_restart(SN_OPTIONS(sn_runtime_options, .threads = threads, .workerless = setting % 2));
    pthread_t hosts[5];
    for (size_t i = 0; i < COUNT_OF(hosts); i++)
      pthread_create(&hosts[i], NULL, submit_and_wait, test_runtime());
    for (size_t i = 0; i < COUNT_OF(hosts); i++) pthread_join(hosts[i], NULL);
    ck_assert_int_le(most_computing, threads);
  }
}

TEST(a_waiting_host_takes_no_slot_beyond_the_workers) {
  gate workers = {0};
  hold_workers(&workers);
  sn_fence *done = submit_probes(test_runtime());
  ck_assert_int_eq(sn_fence_wait(done, 1000000), SN_PENDING);
  ck_assert_int_eq(most_computing, 0);
  gate_open(&workers);
  ck_assert_int_eq(finish(done), SN_OK);
}

TEST(a_waiting_host_runs_only_the_librarys_jobs_and_only_with_no_time_limit) {
  for (int i = 0; i < 50; i++) {
    sn_fence *done = submit_probes(test_runtime());
    ck_assert_int_eq(sn_fence_wait(done, SN_FOREVER - 1000000), SN_OK);
    sn_fence_release(done);
  }
  ck_assert_int_eq(library_tiles_here, 0);
  submit_and_wait(test_runtime());
  ck_assert_int_eq(host_tiles_here, 0);
}

static char ran[32];
static size_t ran_count;

static void log_letter(sn_job *job, size_t tile, void *user) {
  (void)job, (void)tile;
  ran[ran_count++] = *(const char *)user;
}

static void submit_letter(const char *letter, sn_priority priority, size_t tiles, sn_tensor *x,
                          sn_access access) {
  sn_scope *scope = sn_scope_begin(test_runtime(), SN_OPTIONS(sn_scope_options, .priority = priority));
  sn_job_submit(scope, log_letter, (void *)letter, &(sn_use){x, access}, x != NULL,
                SN_OPTIONS(sn_job_options, .tiles = tiles));
  sn_fence_release(sn_scope_end(scope));
}

TEST(urgent_work_goes_first_and_cuts_in_between_tiles) {
  test_restart(SN_OPTIONS(sn_runtime_options, .workerless = true));
  submit_letter("l", SN_PRIORITY_LOW, 1, NULL, SN_READ);
  submit_letter("n", SN_PRIORITY_NORMAL, 3, NULL, SN_READ);
  sn_runtime_drive(test_runtime(), 0);
  submit_letter("h", SN_PRIORITY_HIGH, 2, NULL, SN_READ);
  sn_runtime_drive(test_runtime(), SN_FOREVER);
  ck_assert_str_eq(ran, "nhhnnl");
}

static void log_after_gate(sn_job *job, size_t tile, void *user) {
  gate_pass(user);
  log_letter(job, tile, (void *)"n");
}

TEST(a_worker_leaves_a_running_job_for_an_urgent_one) {
  test_restart(SN_OPTIONS(sn_runtime_options, .threads = 1));
  gate tiles = {0};
  sn_job_submit(test_scope(), log_after_gate, &tiles, NULL, 0, SN_OPTIONS(sn_job_options, .tiles = 3));
  gate_await(&tiles, 1);
  submit_letter("h", SN_PRIORITY_HIGH, 1, NULL, SN_READ);
  gate_open(&tiles);
  sn_runtime_wait(test_runtime(), SN_FOREVER);
  ck_assert_str_eq(ran, "nhnn");
}

static void spawn_letter(sn_job *job, size_t tile, void *user) {
  (void)tile;
  submit_job(sn_job_scope(job), log_letter, user, sn_job_tensor(job, 0), SN_WRITE);
}

TEST(whatever_an_urgent_job_waits_for_inherits_its_priority) {
  test_restart(SN_OPTIONS(sn_runtime_options, .workerless = true));
  sn_tensor *x = filled(1, 0);
  sn_scope *low = sn_scope_begin(test_runtime(), SN_OPTIONS(sn_scope_options, .priority = SN_PRIORITY_LOW));
  submit_job(low, spawn_letter, (void *)"c", x, SN_WRITE);
  sn_fence_release(sn_scope_end(low));
  sn_runtime_drive(test_runtime(), 0);
  submit_letter("n", SN_PRIORITY_NORMAL, 1, NULL, SN_READ);
  submit_letter("r", SN_PRIORITY_LOW, 1, x, SN_READ);
  submit_letter("r", SN_PRIORITY_LOW, 1, x, SN_READ);
  submit_letter("w", SN_PRIORITY_LOW, 1, x, SN_WRITE);
  submit_letter("l", SN_PRIORITY_LOW, 1, x, SN_READ);
  submit_letter("h", SN_PRIORITY_HIGH, 1, x, SN_READ);
  sn_runtime_drive(test_runtime(), SN_FOREVER);
  ck_assert_str_eq(ran, "crrwhnl");
  sn_tensor_release(x);
}

static void spawn_letter_after_gate(sn_job *job, size_t tile, void *user) {
  (void)tile;
  sn_scope *children = sn_job_scope(job);
  gate_pass(user);
  submit_job(children, log_letter, (void *)"c", NULL, SN_READ);
}

TEST(a_child_inherits_the_priority_that_its_running_parent_was_raised_to) {
  test_restart(SN_OPTIONS(sn_runtime_options, .threads = 1));
  gate parent = {0};
  sn_tensor *x = filled(1, 0);
  sn_scope *low = sn_scope_begin(test_runtime(), SN_OPTIONS(sn_scope_options, .priority = SN_PRIORITY_LOW));
  submit_job(low, spawn_letter_after_gate, &parent, x, SN_WRITE);
  sn_fence_release(sn_scope_end(low));
  gate_await(&parent, 1);
  submit_letter("n", SN_PRIORITY_NORMAL, 1, NULL, SN_READ);
  submit_letter("h", SN_PRIORITY_HIGH, 1, x, SN_READ);
  gate_open(&parent);
  sn_runtime_wait(test_runtime(), SN_FOREVER);
  ck_assert_str_eq(ran, "chn");
  sn_tensor_release(x);
}

/* A scope that starts at once, and cannot finish while `blocked` is pinned. */
static void submit_stalling_scope(gate *started, sn_tensor *blocked, sn_priority priority) {
  static gate finished;
  sn_scope *scope = sn_scope_begin(test_runtime(), SN_OPTIONS(sn_scope_options, .priority = priority));
  submit_job(scope, tile_touches_gate, started, NULL, SN_READ);
  submit_job(scope, tile_touches_gate, &finished, blocked, SN_READ);
  sn_fence_release(sn_scope_end(scope));
}

TEST(at_most_twice_n_scopes_start_while_any_job_runs) {
  test_restart(SN_OPTIONS(sn_runtime_options, .threads = 2));
  sn_tensor *x = filled(1, 0);
  sn_pin *pin = sn_tensor_pin(x, SN_WRITE, 0, NULL);
  gate runner = {0}, started = {0}, urgent = {0};
  sn_fence *running = submit_alone(tile_passes_gate, &runner, NULL, SN_READ);
  gate_await(&runner, 1);
  for (int i = 0; i < 20; i++) submit_stalling_scope(&started, x, SN_PRIORITY_NORMAL);
  gate_await(&started, 3);
  submit_stalling_scope(&urgent, x, SN_PRIORITY_HIGH);
  gate_await(&urgent, 1);
  ck_assert_int_eq(sn_runtime_wait(test_runtime(), 2000000), SN_PENDING);
  ck_assert_int_eq(gate_arrivals(&started), 3);
  ck_assert_uint_eq(current_stats().started_scopes, 5);
  /* With nothing running, the cap gives way, or the pin's holder could wait forever. */
  gate_open(&runner);
  gate_await(&started, 20);
  sn_pin_release(pin);
  ck_assert_int_eq(finish(running), SN_OK);
  sn_tensor_release(x);
}

TEST(a_thousand_queued_scopes_hold_the_storage_of_a_few) {
  enum { BYTES = 1 << 14 };
  sn_tensor *x = filled(BYTES / sizeof(float), 1);
  gate workers = {0};
  hold_workers(&workers);
  for (int i = 0; i < 1000; i++) {
    sn_scope *scope = sn_scope_begin(test_runtime(), NULL);
    sn_relu(scope, sn_relu(scope, sn_relu(scope, x)));
    sn_fence_release(sn_scope_end(scope));
  }
  gate_open(&workers);
  sn_runtime_wait(test_runtime(), SN_FOREVER);
  ck_assert_uint_le(current_stats().peak_live_bytes, (size_t)(1 + 3 * 3 * current_stats().threads) * BYTES);
  sn_tensor_release(x);
}

TEST(a_full_queue_refuses_new_scopes_until_one_finishes) {
  test_restart(SN_OPTIONS(sn_runtime_options, .max_scopes = 2));
  gate jobs = {0};
  sn_fence *first = submit_alone(tile_passes_gate, &jobs, NULL, SN_READ);
  sn_scope *second = sn_scope_begin(test_runtime(), NULL), *third = sn_scope_begin(test_runtime(), NULL);
  ck_assert_int_eq(sn_scope_status(second, NULL), SN_OK);
  ck_assert_ptr_null(sn_scalar(third, SN_F32, 1));
  ck_assert_int_eq(finish(sn_scope_end(third)), SN_ERROR_WOULD_BLOCK);
  gate_open(&jobs);
  ck_assert_int_eq(finish(first), SN_OK);
  ck_assert_int_eq(finish(submit_alone(tile_passes_gate, &jobs, NULL, SN_READ)), SN_OK);
  ck_assert_int_eq(finish(sn_scope_end(second)), SN_OK);
}

static sn_scope *begin_at(sn_priority priority) {
  return sn_scope_begin(test_runtime(), SN_OPTIONS(sn_scope_options, .priority = priority));
}

TEST(background_scopes_do_not_fill_the_queue_for_urgent_ones) {
  test_restart(SN_OPTIONS(sn_runtime_options, .max_scopes = 1));
  sn_scope *background = begin_at(SN_PRIORITY_LOW), *urgent = begin_at(SN_PRIORITY_HIGH);
  ck_assert_int_eq(finish(sn_scope_end(begin_at(SN_PRIORITY_HIGH))), SN_ERROR_WOULD_BLOCK);
  ck_assert_int_eq(finish(sn_scope_end(background)), SN_OK);
  ck_assert_int_eq(finish(sn_scope_end(begin_at(SN_PRIORITY_LOW))), SN_ERROR_WOULD_BLOCK);
  ck_assert_int_eq(finish(sn_scope_end(urgent)), SN_OK);
  ck_assert_int_eq(finish(sn_scope_end(begin_at(SN_PRIORITY_LOW))), SN_OK);
}

static bool flushes_denormals(void) {
  volatile float tiny = FLT_MIN;
  return !(tiny / 4 * 4 > 0);
}

static void check_float_mode(sn_job *job, size_t tile, void *user) {
  volatile float one = 1;
  (void)tile, (void)user;
  if (!flushes_denormals() || one + FLT_MIN != one) sn_job_fail(job, "the mode is not that of jobs");
}

TEST(jobs_flush_denormals_and_the_host_gets_its_mode_back) {
  volatile float one = 1;
  fesetround(FE_UPWARD);
  for (int workerless = 0; workerless < 2; workerless++) {
    test_restart(SN_OPTIONS(sn_runtime_options, .workerless = workerless));
    ck_assert_int_eq(finish(submit_alone(check_float_mode, NULL, NULL, SN_READ)), SN_OK);
    ck_assert(!flushes_denormals() && one + FLT_MIN > one);
  }
  fesetround(FE_TONEAREST);
}
