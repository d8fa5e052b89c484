/* Streams of tiny jobs. Whether one forms depends on the clock, so most of these make the worker eager. */
#include "tests/support/stream.h"
#include "memory/runtime.h"

enum { MANY = 3 * SN__MAILBOX_SIZE + 5 };

static void count_up(sn_job *job, size_t tile, void *user) {
  (void)tile;
  float *counter = sn_job_data(job, 0);
  if (*counter != (float)(uintptr_t)user) sn_job_fail(job, "out of order");
  (*counter)++;
}

static void submit_counts(sn_scope *scope, sn_tensor *counter, uintptr_t from, uintptr_t to) {
  for (; from < to; from++)
    submit_small(scope, count_up, (void *)from, counter); /* NOLINT(performance-no-int-to-ptr) */
}

static unsigned in_mailbox(void) {
  const sn__mailbox *mailbox = &test_runtime()->pool.stream.mailbox;
  return mailbox->poster.shown_put - mailbox->reader.shown_taken;
}

TEST(a_job_in_the_mailbox_has_its_place_in_the_order) {
  gate follower = {0};
  sn_scope *scope = held_stream(2, &follower);
  sn_tensor *counter = filled(1, 0);
  submit_counts(scope, counter, 0, 1);
  ck_assert_uint_eq(in_mailbox(), 1);
  ck_assert_ptr_null(sn_tensor_pin(counter, SN_READ, 0, NULL));
  submit_counts(scope, counter, 1, 2);
  sn_fence *later =
      submit_alone(count_up, (void *)2, counter, SN_READ_WRITE); /* NOLINT(performance-no-int-to-ptr) */
  gate_open(&follower);
  ck_assert_int_eq(finish(later), SN_OK);
  ck_assert_int_eq(finish(sn_scope_end(scope)), SN_OK);
  ck_assert_float_eq(element(counter, 0), 3);
  sn_tensor_release(counter);
}

TEST(a_full_mailbox_does_not_wait_for_a_follower_that_is_held_up) {
  gate follower = {0};
  sn_scope *scope = held_stream(1, &follower);
  sn_tensor *counter = filled(1, 0);
  submit_counts(scope, counter, 0, MANY);
  sn_fence *done = sn_scope_end(scope), *read = sn_tensor_read_fence(counter);
  ck_assert_int_eq(sn_fence_poll(read), SN_PENDING);
  gate_open(&follower);
  ck_assert(finish(done) == SN_OK && finish(read) == SN_OK);
  ck_assert_float_eq(element(counter, 0), MANY);
  sn_tensor_release(counter);
}

TEST(other_work_goes_past_a_stream) {
  gate follower = {0}, others = {0};
  sn_scope *scope = held_stream(2, &follower);
  submit_small(scope, tile_touches_gate, &others, NULL);
  submit_job(scope, tile_touches_gate, &others, NULL, SN_READ);
  gate_await(&others, 1);
  ck_assert_int_eq(finish(submit_alone(tile_touches_gate, &others, NULL, SN_READ)), SN_OK);
  ck_assert_int_eq(gate_arrivals(&others), 2);
  gate_open(&follower);
  ck_assert_int_eq(finish(sn_scope_end(scope)), SN_OK);
  ck_assert_int_eq(gate_arrivals(&others), 3);
}

TEST(a_stream_starts_its_jobs_and_drops_their_tensors_with_no_further_call) {
  gate follower = {0}, last = {0};
  sn_scope *scope = held_stream(2, &follower);
  sn_tensor *counter = filled(1, 0);
  submit_counts(scope, counter, 0, 5);
  sn_tensor_release(counter);
  submit_small(scope, tile_touches_gate, &last, NULL);
  gate_open(&follower);
  gate_await(&last, 1);
  ck_assert_int_eq(sn_runtime_wait(test_runtime(), SN_FOREVER), SN_OK);
  ck_assert_uint_eq(current_stats().live_bytes, 0);
  ck_assert_int_eq(finish(sn_scope_end(scope)), SN_OK);
}

TEST(cancelling_reaches_the_jobs_of_a_stream) {
  gate follower = {0}, skipped = {0};
  sn_scope *scope = held_stream(2, &follower);
  for (int i = 0; i < 5; i++) submit_small(scope, tile_touches_gate, &skipped, NULL);
  sn_fence *done = sn_scope_end(scope);
  sn_fence_cancel(done);
  gate_open(&follower);
  ck_assert_int_eq(finish(done), SN_CANCELLED);
  ck_assert_int_eq(gate_arrivals(&skipped), 0);
}

TEST(a_flood_of_jobs_with_no_cost_given_keeps_its_order) {
  enum { FLOOD = 30000, COUNTERS = 3 };
  sn_tensor *counters[COUNTERS] = {filled(1, 0), filled(1, 0), filled(1, 0)};
  sn_scope *scope = sn_scope_begin(test_runtime(), NULL);
  for (uintptr_t i = 0; i < FLOOD; i++) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    submit_job(scope, count_up, (void *)(i / COUNTERS), counters[i % COUNTERS], SN_READ_WRITE);
  ck_assert_int_eq(finish(sn_scope_end(scope)), SN_OK);
  for (int i = 0; i < COUNTERS; i++) {
    ck_assert_float_eq(element(counters[i], 0) * COUNTERS, FLOOD);
    sn_tensor_release(counters[i]);
  }
}

TEST(the_jobs_of_an_ended_scope_let_go_of_their_tensors_one_by_one) {
  enum { LENGTH = 256 };
  gate follower = {0};
  sn_scope *scope = held_stream(1, &follower);
  sn_tensor *zeros = filled(LENGTH, 0), *x = zeros;
  for (uintptr_t i = 0; i < MANY; i++) submit_counts(scope, x = sn_add(scope, x, zeros), i, i + 1);
  sn_fence *done = sn_scope_end(scope);
  gate_open(&follower);
  ck_assert_int_eq(finish(done), SN_OK);
  ck_assert_uint_le(current_stats().peak_live_bytes, 4 * sizeof(float) * LENGTH);
  sn_tensor_release(zeros);
}

static void touch_gate(void *data, void *user) {
  (void)data;
  gate_touch(user);
}

TEST(an_open_scope_that_has_paused_does_not_keep_the_tensors_of_finished_jobs) {
  gate follower = {0}, last = {0}, released = {0};
  float cell = 0;
  sn_scope *scope = held_stream(1, &follower);
  sn_tensor *counter = filled(1, 0);
  sn_tensor *wrapped =
      sn_tensor_wrap(test_runtime(), SN_F32, SN_SCALAR, &cell,
                     SN_OPTIONS(sn_tensor_options, .release = touch_gate, .user = &released), NULL);
  submit_counts(scope, wrapped, 0, 1);
  sn_tensor_release(wrapped);
  submit_counts(scope, counter, 0, MANY);
  submit_small(scope, tile_passes_gate, &last, counter);
  gate_open(&follower);
  gate_await(&last, 1);
  ck_assert_int_eq(gate_arrivals(&released), 1);
  gate_open(&last);
  ck_assert_int_eq(finish(sn_scope_end(scope)), SN_OK);
  sn_tensor_release(counter);
}

TEST(an_op_gets_through_all_its_stages_before_the_jobs_that_follow_it) {
  gate follower = {0}, later = {0};
  sn_scope *scope = held_stream(1, &follower);
  sn_tensor *index = sn_tensor_create(test_runtime(), SN_I64, SN_SHAPE(1), (int64_t[]){2}, NULL, NULL);
  sn_tensor *hot = sn_one_hot(scope, index, NULL, 4, -1);
  submit_small(scope, tile_passes_gate, &later, NULL);
  gate_open(&follower);
  gate_await(&later, 1);
  ck_assert_int_eq(sn_tensor_status(hot, NULL), SN_OK);
  ck_assert_float_eq(element(hot, 2), 1);
  gate_open(&later);
  ck_assert_int_eq(finish(sn_scope_end(scope)), SN_OK);
  sn_tensor_release(index);
}
