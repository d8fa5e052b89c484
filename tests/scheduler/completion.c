/* Completions: by callback, through a pollable queue, and on a libuv loop. */
#include "tests/support/gate.h"

#include <poll.h>
#include <sennet/uv.h>
#include <sys/resource.h>

static _Thread_local int calls_here;

static void count_here(sn_fence *fence, void *user) {
  calls_here++;
  callback_touches_gate(fence, user);
}

static sn_fence *finished_fence(void) {
  return sn_scope_end(sn_scope_begin(test_runtime(), NULL));
}

TEST(a_callback_on_a_finished_fence_is_not_called_inline) {
  for (int workerless = 0; workerless < 2; workerless++) {
    test_restart(SN_OPTIONS(sn_runtime_options, .workerless = workerless));
    gate calls = {0};
    sn_fence *done = finished_fence();
    ck_assert_int_eq(sn_fence_poll(done), SN_OK);
    ck_assert_int_eq(sn_fence_on_done(done, count_here, &calls), SN_OK);
    sn_fence_release(done);
    ck_assert_int_eq(calls_here, 0);
    sn_runtime_wait(test_runtime(), SN_FOREVER);
    ck_assert_int_eq(gate_arrivals(&calls), 1);
  }
}

TEST(a_callback_is_not_called_inside_the_cancel_that_completes_its_fence) {
  gate workers = {0}, calls = {0};
  hold_workers(&workers);
  sn_fence *done = submit_alone(tile_fails, NULL, NULL, SN_READ);
  sn_fence_on_done(done, count_here, &calls);
  sn_fence_cancel(done);
  ck_assert_int_eq(finish(done), SN_CANCELLED);
  gate_open(&workers);
  sn_runtime_wait(test_runtime(), SN_FOREVER);
  ck_assert(gate_arrivals(&calls) == 1 && calls_here == 0);
}

static bool is_readable(const sn_queue *queue, int timeout_ms) {
  return poll(&(struct pollfd){sn_queue_fd(queue), POLLIN}, 1, timeout_ms) == 1;
}

TEST(a_queue_is_readable_exactly_while_it_holds_a_completion) {
  sn_queue *queue = sn_queue_create(NULL, NULL);
  gate job = {0};
  sn_fence *fences[] = {finished_fence(), sn_scope_end(NULL),
                        submit_alone(tile_passes_gate, &job, NULL, SN_READ)};
  ck_assert(!is_readable(queue, 0) && !sn_queue_take(queue, NULL));
  for (int i = 0; i < 3; i++) {
    ck_assert_int_eq(sn_queue_watch(queue, fences[i], &fences[i]), SN_OK);
    sn_fence_release(fences[i]);
  }
  for (int i = 0; i < 3; i++) {
    void *user;
    ck_assert_int_eq(is_readable(queue, 0), i < 2);
    if (i == 2) gate_open(&job);
    ck_assert(is_readable(queue, -1));
    sn_fence *taken = sn_queue_take(queue, &user);
    ck_assert(taken == fences[i] && user == &fences[i] && sn_fence_poll(taken) != SN_PENDING);
    sn_fence_release(taken);
  }
  ck_assert(!is_readable(queue, 0));
  sn_queue_release(queue);
}

TEST(a_queue_may_be_released_with_completions_held_and_still_to_come) {
  sn_queue *queue = sn_queue_create(NULL, NULL);
  gate job = {0};
  sn_fence *early = finished_fence(), *late = submit_alone(tile_passes_gate, &job, NULL, SN_READ);
  int descriptor = sn_queue_fd(queue);
  sn_queue_watch(queue, early, NULL);
  sn_queue_watch(queue, late, NULL);
  sn_queue_release(sn_queue_retain(queue));
  ck_assert(is_readable(queue, 0));
  sn_queue_release(queue);
  gate_open(&job);
  ck_assert_int_eq(finish(early) | finish(late), SN_OK);
  sn_runtime_wait(test_runtime(), SN_FOREVER);
  struct pollfd closed = {descriptor, POLLIN};
  ck_assert(poll(&closed, 1, 0) == 1 && closed.revents == POLLNVAL);
}

TEST(the_bridge_calls_back_on_the_loop_and_keeps_it_alive_only_meanwhile) {
  uv_loop_t loop;
  uv_loop_init(&loop);
  sn_uv_bridge *bridge = sn_uv_open(&loop, NULL, NULL);
  gate calls = {0}, ran = {0};
  ck_assert(!uv_loop_alive(&loop));
  for (int i = 0; i < 200; i++) {
    sn_fence *done = i % 2 ? finished_fence() : submit_alone(tile_touches_gate, &ran, NULL, SN_READ);
    ck_assert_int_eq(sn_uv_on_done(bridge, done, count_here, &calls), SN_OK);
    sn_fence_release(done);
  }
  ck_assert_int_eq(gate_arrivals(&calls), 0);
  uv_run(&loop, UV_RUN_DEFAULT);
  ck_assert(gate_arrivals(&calls) == 200 && calls_here == 200);
  sn_uv_close(bridge);
  uv_run(&loop, UV_RUN_DEFAULT);
  ck_assert_int_eq(uv_loop_close(&loop), 0);
}

static void watch_again(sn_fence *fence, void *bridge) {
  if (++calls_here < 3) ck_assert_int_eq(sn_uv_on_done(bridge, fence, watch_again, bridge), SN_OK);
}

TEST(a_closed_bridge_delivers_what_is_outstanding_and_what_that_asks_for) {
  uv_loop_t loop;
  uv_loop_init(&loop);
  sn_uv_bridge *bridge = sn_uv_open(&loop, NULL, NULL);
  gate job = {0};
  sn_fence *done = submit_alone(tile_passes_gate, &job, NULL, SN_READ);
  sn_uv_on_done(bridge, done, watch_again, bridge);
  sn_uv_close(bridge);
  ck_assert(uv_run(&loop, UV_RUN_NOWAIT) != 0 && calls_here == 0);
  gate_open(&job);
  uv_run(&loop, UV_RUN_DEFAULT);
  ck_assert_int_eq(calls_here, 3);
  ck_assert_int_eq(uv_loop_close(&loop), 0);
  sn_fence_release(done);
}

TEST(the_bridge_delivers_the_cancellations_of_a_destroyed_runtime) {
  uv_loop_t loop;
  uv_loop_init(&loop);
  sn_uv_bridge *bridge = sn_uv_open(&loop, NULL, NULL);
  sn_runtime *runtime = sn_runtime_create(SN_OPTIONS(sn_runtime_options, .workerless = true), NULL);
  gate calls = {0};
  sn_scope *scope = sn_scope_begin(runtime, NULL);
  submit_job(scope, tile_fails, NULL, NULL, SN_READ);
  sn_fence *done = sn_scope_end(scope);
  sn_uv_on_done(bridge, done, count_here, &calls);
  sn_runtime_destroy(runtime);
  ck_assert_int_eq(finish(done), SN_CANCELLED);
  sn_uv_close(bridge);
  uv_run(&loop, UV_RUN_DEFAULT);
  ck_assert(calls_here == 1 && uv_loop_close(&loop) == 0);
}

TEST(a_bridge_needs_a_loop_and_a_queue_needs_a_descriptor) {
  sn_error error;
  ck_assert(!sn_uv_open(NULL, NULL, &error) && error.code == SN_ERROR_ARGUMENT);
  struct rlimit usual;
  ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &usual), 0);
  bool limited = setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}) == 0;
  sn_queue *queue = sn_queue_create(NULL, &error);
  setrlimit(RLIMIT_NOFILE, &usual);
  ck_assert(limited && !queue && error.code == SN_ERROR_IO);
  ck_assert_str_eq(error.message, "cannot create a completion queue: too many open files");
}
