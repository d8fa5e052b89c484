/* Errors, and cancellation. */
#include "tests/support/gate.h"

static sn_tensor *failed_tensor(void) {
  sn_tensor *x = filled(4, 0);
  ck_assert_int_eq(finish(submit_alone(tile_fails, NULL, x, SN_WRITE)), SN_ERROR_JOB);
  return x;
}

TEST(a_failure_follows_the_data_into_any_scope_and_skips_its_readers) {
  sn_tensor *x = failed_tensor(), *y = sn_relu(test_scope(), x);
  gate reader = {0};
  sn_error error;
  sn_fence *read = submit_alone(tile_touches_gate, &reader, y, SN_READ);
  ck_assert_int_eq(sn_fence_wait(read, SN_FOREVER), SN_ERROR_JOB);
  ck_assert_str_eq(sn_fence_message(read), "broken on purpose");
  ck_assert_int_eq(gate_arrivals(&reader), 0);
  ck_assert_int_eq(sn_tensor_status(y, &error), SN_ERROR_JOB);
  ck_assert_str_eq(error.message, "broken on purpose");
  ck_assert_ptr_null(sn_tensor_pin(y, SN_READ, SN_FOREVER, NULL));
  ck_assert_int_eq(finish(sn_tensor_read_fence(y)), SN_ERROR_JOB);
  ck_assert_int_eq(finish(sn_tensor_reuse_fence(y)), SN_OK);
  sn_fence_release(read);
  sn_tensor_release(x);
}

TEST(only_a_whole_write_that_reads_nothing_clears_a_failure) {
  sn_tensor *x = failed_tensor(), *part = sn_tensor_view(x, 0, SN_SHAPE(3), NULL);
  gate ran = {0};
  ck_assert_int_eq(finish(submit_alone(tile_touches_gate, &ran, part, SN_WRITE)), SN_OK);
  ck_assert_int_eq(sn_tensor_status(x, NULL), SN_ERROR_JOB);
  ck_assert_int_eq(finish(submit_alone(tile_touches_gate, &ran, x, SN_READ_WRITE)), SN_ERROR_JOB);
  ck_assert_int_eq(sn_tensor_status(x, NULL), SN_ERROR_JOB);
  ck_assert_int_eq(finish(submit_alone(tile_touches_gate, &ran, x, SN_WRITE)), SN_OK);
  ck_assert_int_eq(sn_tensor_status(part, NULL), SN_OK);
  ck_assert_int_eq(gate_arrivals(&ran), 2);
  sn_tensor_release(x);
  sn_tensor_release(part);
}

TEST(a_failed_reader_does_not_harm_the_next_writer) {
  sn_tensor *x = filled(1, 2);
  sn_fence *read = submit_alone(tile_fails, NULL, x, SN_READ);
  sn_add(sn_into(test_scope(), x), x, x);
  ck_assert_int_eq(test_end_scope(), SN_OK);
  ck_assert_int_eq(finish(read), SN_ERROR_JOB);
  ck_assert_float_eq(element(x, 0), 4);
  sn_tensor_release(x);
}

TEST(a_bad_call_fails_the_rest_of_its_scope_and_is_what_the_fence_reports) {
  sn_scope *scope = sn_scope_begin(test_runtime(), NULL);
  sn_tensor *two = filled(2, 0), *three = filled(3, 0);
  sn_error error;
  submit_job(scope, tile_fails, NULL, NULL, SN_READ);
  ck_assert_ptr_null(sn_relu(scope, sn_add(scope, two, three)));
  ck_assert_ptr_null(sn_relu(scope, two));
  ck_assert_int_eq(sn_scope_status(scope, &error), SN_ERROR_SHAPE);
  sn_fence *done = sn_scope_end(scope);
  ck_assert_int_eq(sn_fence_wait(done, SN_FOREVER), SN_ERROR_SHAPE);
  ck_assert_str_eq(sn_fence_message(done), error.message);
  sn_fence_release(done);
  sn_tensor_release(two);
  sn_tensor_release(three);
}

static void pass(void *user) {
  gate_pass(user);
}

TEST(a_queued_job_is_cancelled_at_once_and_its_scope_waits_for_its_cleanup) {
  gate workers = {0}, calls = {0};
  sn_tensor *x = filled(1, 0);
  hold_workers(&workers);
  sn_scope *scope = sn_scope_begin(test_runtime(), NULL);
  sn_job_submit(scope, tile_touches_gate, &calls, &(sn_use){x, SN_WRITE}, 1,
                SN_OPTIONS(sn_job_options, .cleanup = pass));
  sn_fence *done = sn_scope_end(scope);
  sn_fence_cancel(done);
  ck_assert_int_eq(sn_tensor_status(x, NULL), SN_CANCELLED);
  ck_assert_int_eq(gate_arrivals(&calls), 0);
  gate_open(&workers);
  gate_await(&calls, 1);
  ck_assert_int_eq(sn_fence_poll(done), SN_PENDING);
  gate_open(&calls);
  ck_assert_int_eq(finish(done), SN_CANCELLED);
  ck_assert_int_eq(gate_arrivals(&calls), 1);
  sn_tensor_release(x);
}

TEST(a_cancelled_job_completes_only_after_what_it_waits_for) {
  gate writer = {0}, reader = {0};
  sn_tensor *x = filled(1, 0);
  sn_fence *write = submit_alone(tile_passes_gate, &writer, x, SN_WRITE);
  sn_fence *read = submit_alone(tile_touches_gate, &reader, x, SN_READ);
  sn_fence_cancel(read);
  ck_assert_int_eq(sn_fence_poll(read), SN_PENDING);
  gate_open(&writer);
  ck_assert_int_eq(finish(read), SN_CANCELLED);
  ck_assert_int_eq(finish(write), SN_OK);
  ck_assert_int_eq(gate_arrivals(&reader), 0);
  sn_tensor_release(x);
}

TEST(a_running_job_stops_between_tiles) {
  gate tiles = {0};
  sn_scope *scope = sn_scope_begin(test_runtime(), NULL);
  sn_job_submit(scope, tile_passes_gate, &tiles, NULL, 0, SN_OPTIONS(sn_job_options, .tiles = 1000));
  sn_fence *done = sn_scope_end(scope);
  gate_await(&tiles, current_stats().threads);
  sn_fence_cancel(done);
  ck_assert_int_eq(sn_fence_poll(done), SN_PENDING);
  gate_open(&tiles);
  ck_assert_int_eq(finish(done), SN_CANCELLED);
  ck_assert_int_eq(gate_arrivals(&tiles), current_stats().threads);
}

TEST(cancelling_a_combined_fence_reaches_its_unfinished_scopes_and_no_others) {
  gate workers = {0}, ran = {0};
  sn_fence *early = submit_alone(tile_touches_gate, &ran, NULL, SN_READ);
  sn_fence_wait(early, SN_FOREVER);
  hold_workers(&workers);
  sn_fence *queued = submit_alone(tile_touches_gate, &ran, NULL, SN_READ);
  sn_fence_release(submit_alone(tile_touches_gate, &ran, NULL, SN_READ));
  sn_fence *inner = sn_fence_all((sn_fence *[]){early, queued}, 2);
  sn_fence *outer = sn_fence_all((sn_fence *[]){inner, queued}, 2);
  sn_fence_cancel(outer);
  gate_open(&workers);
  ck_assert_int_eq(finish(outer), SN_CANCELLED);
  ck_assert_int_eq(finish(inner), SN_CANCELLED);
  ck_assert_int_eq(finish(queued), SN_CANCELLED);
  ck_assert_int_eq(finish(early), SN_OK);
  sn_runtime_wait(test_runtime(), SN_FOREVER);
  ck_assert_int_eq(gate_arrivals(&ran), 2);
}

TEST(progress_counts_a_scopes_finished_and_known_jobs) {
  test_restart(SN_OPTIONS(sn_runtime_options, .workerless = true));
  gate ran = {0};
  sn_scope *scope = sn_scope_begin(test_runtime(), NULL);
  for (int i = 0; i < 3; i++) submit_job(scope, tile_touches_gate, &ran, NULL, SN_READ);
  sn_fence *done = sn_scope_end(scope), *combined = sn_fence_all(&done, 1);
  for (uint64_t step = 0, finished, known; step <= 3; step++) {
    sn_fence_progress(done, &finished, &known);
    ck_assert(finished == step && known == 3);
    sn_fence_progress(combined, &finished, &known);
    ck_assert(finished == step / 3 && known == 1);
    sn_runtime_drive(test_runtime(), 0);
  }
  ck_assert_int_eq(finish(done) | finish(combined), SN_OK);
}

typedef struct obstacles {
  sn_runtime *runtime;
  sn_fence *pending;
  sn_tensor *busy, *idle;
  gate checked;
} obstacles;

static void try_to_block(obstacles *self) {
  sn_error error;
  ck_assert_int_eq(sn_fence_wait(self->pending, SN_FOREVER), SN_ERROR_WOULD_BLOCK);
  ck_assert_int_eq(sn_fence_wait(self->pending, 0), SN_PENDING);
  ck_assert_int_eq(sn_runtime_wait(self->runtime, 1), SN_ERROR_WOULD_BLOCK);
  ck_assert_int_eq(sn_runtime_destroy(self->runtime), SN_ERROR_WOULD_BLOCK);
  ck_assert(!sn_tensor_pin(self->busy, SN_READ, SN_FOREVER, &error) && error.code == SN_ERROR_WOULD_BLOCK);
  ck_assert(!sn_model_load(self->runtime, "none.onnx", NULL, &error) && error.code == SN_ERROR_WOULD_BLOCK);
  ck_assert_float_eq(element(self->idle, 0), 5);
  sn_scope *scope = sn_scope_begin(self->runtime, NULL);
  submit_job(scope, tile_touches_gate, &self->checked, NULL, SN_READ);
  sn_fence_release(sn_scope_end(scope));
}

static void tile_tries_to_block(sn_job *job, size_t tile, void *user) {
  (void)job, (void)tile;
  try_to_block(user);
}

static void callback_tries_to_block(sn_fence *fence, void *user) {
  ck_assert_int_eq(sn_fence_wait(fence, SN_FOREVER), SN_OK);
  try_to_block(user);
}

TEST(a_job_or_callback_may_submit_but_is_refused_any_wait) {
  obstacles self = {test_runtime(), .busy = filled(1, 0), .idle = filled(1, 5)};
  sn_pin *pin = sn_tensor_pin(self.busy, SN_WRITE, 0, NULL);
  self.pending = sn_tensor_read_fence(self.busy);
  sn_fence *job = submit_alone(tile_tries_to_block, &self, NULL, SN_READ);
  sn_fence_on_done(job, callback_tries_to_block, &self);
  gate_await(&self.checked, 2);
  sn_pin_release(pin);
  ck_assert_int_eq(finish(job) | finish(self.pending), SN_OK);
  sn_tensor_release(self.busy);
  sn_tensor_release(self.idle);
}

TEST(every_status_has_a_name_of_its_own_and_a_later_one_is_unknown) {
  for (int status = SN_OK; status <= SN_ERROR_JOB; status++)
    for (int other = status + 1; other <= SN_ERROR_JOB + 1; other++)
      ck_assert_str_ne(sn_status_name((sn_status)status), sn_status_name((sn_status)other));
  ck_assert_str_eq(sn_status_name((sn_status)(SN_ERROR_JOB + 1)), "unknown status");
  ck_assert_int_eq(sn_version(), SN_VERSION);
}
