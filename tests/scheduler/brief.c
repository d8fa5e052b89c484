/* Jobs that a stream runs from their briefs, outside the graph.
 *
 * Taking the pool's lock would list them. So there is one worker, and the test only posts jobs and opens
 * gates until the job in question has started. */
#include "memory/scope.h"
#include "tests/support/stream.h"

#include <string.h>

typedef struct probe {
  gate gate;
  bool was_unlisted;
  sn_job_fn then;
} probe;

static void run_probe(sn_job *job, size_t tile, void *user) {
  sn__pool *pool = &test_runtime()->pool;
  probe *self = user;
  sn__lock(&pool->lock);
  self->was_unlisted = pool->stream.unlisted != NULL;
  sn__unlock(&pool->lock);
  if (self->then) self->then(job, tile, NULL);
  gate_pass(&self->gate);
}

static void add_one_to_each(sn_job *job, size_t tile, void *user) {
  (void)tile, (void)user;
  for (size_t i = 0; sn_job_tensor(job, i); i++) ++*(float *)sn_job_data(job, i);
}

/* Lets the follower go on, and returns when it is inside the probe. */
static bool starts_unlisted(gate *follower, probe *job) {
  gate_open(follower);
  gate_await(&job->gate, 1);
  return job->was_unlisted;
}

static sn_status end_after(probe *job, sn_scope *scope) {
  gate_open(&job->gate);
  return finish(sn_scope_end(scope));
}

TEST(a_job_gets_its_tensors_however_many_they_are) {
  for (size_t count = 0; count <= SN__BRIEF_OPERANDS + 1; count++) {
    gate follower = {0};
    probe job = {.then = add_one_to_each};
    sn_scope *scope = held_stream(1, &follower);
    sn_use uses[SN__BRIEF_OPERANDS + 1];
    for (size_t i = 0; i < count; i++) uses[i] = (sn_use){filled(1, (float)i), SN_READ_WRITE};
    sn_job_submit(scope, run_probe, &job, uses, count, SN_OPTIONS(sn_job_options, .cost_ns = 1));
    ck_assert(starts_unlisted(&follower, &job) == (count <= SN__BRIEF_OPERANDS));
    ck_assert_int_eq(end_after(&job, scope), SN_OK);
    for (size_t i = 0; i < count; i++) {
      ck_assert_float_eq(element(uses[i].tensor, 0), (float)i + 1);
      sn_tensor_release(uses[i].tensor);
    }
  }
}

TEST(a_running_job_holds_up_its_own_tensors_and_no_others) {
  gate follower = {0};
  probe job = {0};
  sn_scope *scope = held_stream(1, &follower);
  sn_tensor *done_with = filled(1, 0), *in_use = filled(1, 0);
  submit_small(scope, add_one_to_each, NULL, done_with);
  submit_small(scope, run_probe, &job, in_use);
  ck_assert(starts_unlisted(&follower, &job));
  ck_assert_ptr_null(sn_tensor_pin(in_use, SN_READ, 0, NULL));
  ck_assert_float_eq(element(done_with, 0), 1);
  sn_fence *done = sn_scope_end(scope);
  uint64_t finished, known;
  sn_fence_progress(done, &finished, &known);
  ck_assert(finished == 2 && known == 3);
  ck_assert_int_eq(sn_fence_poll(done), SN_PENDING);
  gate_open(&job.gate);
  ck_assert_int_eq(finish(done), SN_OK);
  sn_tensor_release(done_with);
  sn_tensor_release(in_use);
}

TEST(a_job_waits_for_a_pin_and_those_after_it_go_past) {
  gate follower = {0};
  probe later = {0};
  sn_scope *scope = held_stream(1, &follower);
  sn_tensor *pinned = filled(1, 0);
  sn_pin *pin = sn_tensor_pin(pinned, SN_READ, 0, NULL);
  submit_small(scope, add_one_to_each, NULL, pinned);
  submit_small(scope, run_probe, &later, NULL);
  ck_assert(starts_unlisted(&follower, &later));
  ck_assert_float_eq(*(const float *)sn_pin_data(pin), 0);
  sn_pin_release(pin);
  ck_assert_int_eq(end_after(&later, scope), SN_OK);
  ck_assert_float_eq(element(pinned, 0), 1);
  sn_tensor_release(pinned);
}

TEST(a_failure_marks_what_the_job_wrote_and_skips_its_readers) {
  gate follower = {0}, reader = {0};
  probe last = {0};
  sn_scope *scope = held_stream(1, &follower);
  sn_tensor *x = filled(1, 0);
  submit_small(scope, tile_fails, NULL, x);
  submit_small(scope, tile_touches_gate, &reader, x);
  submit_small(scope, run_probe, &last, NULL);
  ck_assert(starts_unlisted(&follower, &last));
  ck_assert_int_eq(end_after(&last, scope), SN_ERROR_JOB);
  ck_assert_int_eq(gate_arrivals(&reader), 0);
  ck_assert_int_eq(sn_tensor_status(x, NULL), SN_ERROR_JOB);
  sn_tensor_release(x);
}

static void double_in_a_child(sn_job *job, size_t tile, void *user) {
  (void)tile, (void)user;
  sn_tensor *x = sn_job_tensor(job, 0);
  sn_add(sn_into(sn_job_scope(job), x), x, x);
}

TEST(children_come_before_the_jobs_that_follow_their_parent) {
  gate follower = {0};
  probe parent = {.then = double_in_a_child};
  sn_scope *scope = held_stream(1, &follower);
  sn_tensor *x = filled(1, 3);
  submit_small(scope, run_probe, &parent, x);
  submit_small(scope, add_one_to_each, NULL, x);
  ck_assert(starts_unlisted(&follower, &parent));
  ck_assert_int_eq(end_after(&parent, scope), SN_OK);
  ck_assert_float_eq(element(x, 0), 7);
  sn_tensor_release(x);
}

TEST(cancelling_lets_the_running_job_finish_and_skips_the_rest) {
  gate follower = {0}, skipped = {0};
  probe job = {0};
  sn_scope *scope = held_stream(1, &follower);
  submit_small(scope, run_probe, &job, NULL);
  submit_small(scope, tile_touches_gate, &skipped, NULL);
  ck_assert(starts_unlisted(&follower, &job));
  sn_fence *done = sn_scope_end(scope);
  sn_fence_cancel(done);
  ck_assert_int_eq(sn_fence_poll(done), SN_PENDING);
  gate_open(&job.gate);
  ck_assert_int_eq(finish(done), SN_CANCELLED);
  ck_assert_int_eq(gate_arrivals(&skipped), 0);
}

static void count_named(const sn_trace_slice *slice, void *user) {
  *(int *)user += strcmp(slice->name, "named") == 0;
}

TEST(a_trace_shows_jobs_that_were_posted_before_it_started) {
  gate follower = {0};
  probe job = {0};
  int slices = 0;
  sn_scope *scope = held_stream(1, &follower);
  sn_job_submit(scope, run_probe, &job, NULL, 0, SN_OPTIONS(sn_job_options, .name = "named", .cost_ns = 1));
  ck_assert_int_eq(sn_trace_start(test_runtime(), NULL, NULL), SN_OK);
  ck_assert(!starts_unlisted(&follower, &job));
  ck_assert_int_eq(end_after(&job, scope), SN_OK);
  sn_trace_visit(test_runtime(), count_named, &slices);
  ck_assert_int_eq(slices, 1);
}

static void count_tile(sn_job *job, size_t tile, void *user) {
  (void)job, (void)tile;
  ++*(int *)user;
}

static void negate(void *user) {
  *(int *)user *= -1;
}

TEST(a_record_that_is_used_again_keeps_nothing_of_its_last_job) {
  enum { ENOUGH = 2 * SN__MAILBOX_BATCH };
  gate follower = {0};
  probe last = {0};
  int tiles = 0;
  sn_scope *scope = held_stream(1, &follower);
  sn_tensor *x = filled(1, 0), *y = filled(1, 0);
  for (int i = 0; i < ENOUGH; i++) submit_small(scope, add_one_to_each, NULL, x);
  submit_small(scope, run_probe, &last, NULL);
  ck_assert(starts_unlisted(&follower, &last));
  /* The first to come back is the follower's own job, which was listed. */
  for (int i = 0; i < 2; i++) submit_small(scope, add_one_to_each, NULL, x);
  ck_assert_ptr_nonnull(scope->blank_job);
  sn_job_submit(scope, count_tile, &tiles, &(sn_use){y, SN_READ}, 1,
                SN_OPTIONS(sn_job_options, .tiles = 3, .cleanup = negate));
  ck_assert_int_eq(end_after(&last, scope), SN_OK);
  ck_assert_int_eq(tiles, -3);
  ck_assert_float_eq(element(x, 0), ENOUGH + 2);
  sn_tensor_release(x);
  sn_tensor_release(y);
}
