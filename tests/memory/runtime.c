/* A runtime's options, its allocator and its end. */
#include "tests/support/gate.h"
#include "tests/support/ledger.h"

#include <pthread.h>
#include <string.h>

static void note_release(void *data, void *user) {
  (void)data;
  gate_touch(user);
}

TEST(handles_outlive_their_runtime_and_the_last_one_frees_it) {
  ledger books = {0};
  sn_allocator hooks = ledger_hooks(&books);
  sn_runtime *runtime =
      sn_runtime_create(SN_OPTIONS(sn_runtime_options, .threads = 2, .allocator = &hooks), NULL);
  float value = 5;
  gate released = {0}, delivered = {0};
  sn_tensor *x =
      sn_tensor_wrap(runtime, SN_F32, SN_SCALAR, &value,
                     SN_OPTIONS(sn_tensor_options, .release = note_release, .user = &released), NULL);
  sn_pin *pin = sn_tensor_pin(x, SN_READ_WRITE, 0, NULL);
  sn_scope *ended = sn_scope_begin(runtime, NULL), *open = sn_scope_begin(runtime, NULL);
  sn_tensor *y = sn_tensor_retain(sn_relu(ended, x));
  sn_relu(open, y);
  sn_fence *done = sn_scope_end(ended);
  sn_fence_on_done(done, callback_touches_gate, &delivered);
  ck_assert_int_eq(sn_runtime_destroy(runtime), SN_OK);

  ck_assert(gate_arrivals(&delivered) == 1 && sn_tensor_status(y, NULL) == SN_CANCELLED);
  ck_assert_int_eq(sn_fence_on_done(done, callback_touches_gate, &delivered), SN_CANCELLED);
  ck_assert_int_eq(finish(done), SN_CANCELLED);
  ck_assert_int_eq(finish(sn_scope_end(open)), SN_CANCELLED);
  sn_tensor_release(y);
  sn_tensor_release(x);
  ck_assert(gate_arrivals(&released) == 0 && *(float *)sn_pin_data(pin) == 5);
  sn_pin_release(pin);
  ck_assert(gate_arrivals(&released) == 1 && books.blocks == 0);
}

static void *destroy(void *runtime) {
  sn_runtime_destroy(runtime);
  return NULL;
}

TEST(destruction_waits_for_the_running_tile_and_wakes_a_waiting_host) {
  sn_runtime *runtime = sn_runtime_create(SN_OPTIONS(sn_runtime_options, .threads = 1), NULL);
  sn_scope *first = sn_scope_begin(runtime, NULL), *second = sn_scope_begin(runtime, NULL);
  gate tiles = {0};
  pthread_t destroyer;
  sn_job_submit(first, tile_passes_gate, &tiles, NULL, 0, SN_OPTIONS(sn_job_options, .tiles = 100));
  gate_await(&tiles, 1);
  submit_job(second, tile_passes_gate, &tiles, NULL, SN_READ);
  sn_fence *running = sn_scope_end(first), *queued = sn_scope_end(second);
  pthread_create(&destroyer, NULL, destroy, runtime);
  ck_assert_int_eq(finish(queued), SN_CANCELLED);
  ck_assert_int_eq(sn_fence_poll(running), SN_PENDING);
  gate_open(&tiles);
  pthread_join(destroyer, NULL);
  ck_assert(sn_fence_poll(running) == SN_CANCELLED && gate_arrivals(&tiles) == 1);
  sn_fence_release(running);
}

static void *pin_to_read(void *tensor) {
  static sn_error error;
  ck_assert_ptr_null(sn_tensor_pin(tensor, SN_READ, SN_FOREVER, &error));
  return &error;
}

TEST(destruction_does_not_grant_a_pin_while_another_is_held) {
  sn_runtime *runtime = sn_runtime_create(NULL, NULL);
  sn_tensor *x = sn_tensor_create(runtime, SN_F32, SN_SCALAR, NULL, NULL, NULL);
  sn_pin *held = sn_tensor_pin(x, SN_WRITE, 0, NULL);
  pthread_t reader;
  void *error;
  pthread_create(&reader, NULL, pin_to_read, x);
  for (sn_runtime_stats stats = {sizeof stats}; stats.jobs_submitted < 2;)
    sn_runtime_get_stats(runtime, &stats);
  sn_runtime_destroy(runtime);
  pthread_join(reader, &error);
  ck_assert_int_eq(((sn_error *)error)->code, SN_CANCELLED);
  sn_pin_release(held);
  sn_tensor_release(x);
}

TEST(a_tensor_that_is_being_written_through_a_pin_does_not_look_finished_after_destruction) {
  sn_runtime *runtime = sn_runtime_create(NULL, NULL);
  sn_tensor *x = sn_tensor_create(runtime, SN_F32, SN_SCALAR, NULL, NULL, NULL);
  sn_pin *held = sn_tensor_pin(x, SN_WRITE, 0, NULL);
  sn_fence *written = sn_tensor_read_fence(x);
  sn_runtime_destroy(runtime);
  sn_error error;
  ck_assert_int_eq(sn_fence_poll(written), SN_CANCELLED);
  ck_assert(!sn_tensor_pin(x, SN_READ, 0, &error) && error.code == SN_CANCELLED);
  sn_pin_release(held);
  sn_fence_release(written);
  sn_tensor_release(x);
}

static void pin_again(sn_pin *pin, const sn_error *error, void *tensor) {
  sn_pin_release(pin);
  if (!error) sn_tensor_pin_async(tensor, SN_READ, pin_again, tensor, NULL);
}

TEST(destruction_ends_a_pin_callback_that_keeps_asking_again) {
  sn_runtime *runtime = sn_runtime_create(NULL, NULL);
  sn_tensor *x = sn_tensor_create(runtime, SN_F32, SN_SCALAR, NULL, NULL, NULL);
  pin_again(NULL, NULL, x);
  ck_assert_int_eq(sn_runtime_destroy(runtime), SN_OK);
  sn_tensor_release(x);
}

static sn_status compute_on(const sn_allocator *hooks) {
  sn_error error;
  sn_runtime *runtime =
      sn_runtime_create(SN_OPTIONS(sn_runtime_options, .threads = 1, .allocator = hooks), &error);
  if (!runtime) return error.code;
  static const uint16_t ones[4] = {0x3c00, 0x3c00, 0x3c00, 0x3c00};
  int64_t places[8] = {0};
  sn_scope *scope = sn_scope_begin(runtime, NULL);
  sn_tensor *x = sn_upload(scope, SN_F16, SN_SHAPE(2, 2), ones);
  sn_matmul(sn_into(scope, x), x, sn_constant(scope, SN_F16, SN_SHAPE(2, 2), ones), NULL);
  sn_download(scope, sn_copy(scope, sn_non_zero(scope, x)), places, sizeof places);
  sn_status status = finish(sn_scope_end(scope));
  sn_runtime_destroy(runtime);
  ck_assert(status != SN_OK || places[7] == 1);
  return status;
}

TEST(any_allocation_may_be_refused_with_no_crash_and_no_leak) {
  sn_status status = SN_PENDING;
  for (long period = 1; period < 150; period++) {
    ledger books = {.refuse_every = period};
    sn_allocator hooks = ledger_hooks(&books);
    status = compute_on(&hooks);
    ck_assert_msg(status == SN_OK || status == SN_ERROR_OUT_OF_MEMORY, "%ld: %s", period,
                  sn_status_name(status));
    ck_assert_int_eq(books.blocks, 0);
  }
  ck_assert_int_eq(status, SN_OK);
}

static sn_status try_options(const void *options) {
  sn_error error = {0};
  sn_runtime_destroy(sn_runtime_create(options, &error));
  return error.code;
}

TEST(options_of_an_earlier_or_a_later_version_are_understood) {
  sn_runtime_options earlier;
  memset(&earlier, 0xff, sizeof earlier);
  earlier.size = offsetof(sn_runtime_options, gemm);
  earlier.threads = 2;
  ck_assert_int_eq(try_options(&earlier), SN_OK);
  struct {
    sn_runtime_options known;
    int64_t added;
  } later = {{sizeof later, .threads = 1}};
  ck_assert_int_eq(try_options(&later), SN_OK);
  later.added = 1;
  ck_assert_int_eq(try_options(&later), SN_ERROR_UNSUPPORTED);
  ck_assert_int_eq(try_options(&(sn_runtime_options){.threads = 1}), SN_ERROR_ARGUMENT);
}

TEST(every_call_refuses_an_unknown_option_with_the_same_code) {
  size_t later[32] = {sizeof later, [31] = 1};
  const void *options = later;
  sn_error error;
  ck_assert_int_eq(finish(sn_scope_end(sn_scope_begin(test_runtime(), options))), SN_ERROR_UNSUPPORTED);
  ck_assert_int_eq(sn_trace_start(test_runtime(), options, NULL), SN_ERROR_UNSUPPORTED);
  ck_assert_int_eq(sn_job_submit(test_scope(), tile_fails, NULL, NULL, 0, options), SN_ERROR_UNSUPPORTED);
  ck_assert(!sn_queue_create(options, &error) && error.code == SN_ERROR_UNSUPPORTED);
  ck_assert(!sn_tensor_create(test_runtime(), SN_U8, SN_SCALAR, NULL, options, &error) &&
            error.code == SN_ERROR_UNSUPPORTED);
}

TEST(options_that_make_no_sense_are_refused) {
  ck_assert_int_eq(try_options(SN_OPTIONS(sn_runtime_options, .threads = -1)), SN_ERROR_ARGUMENT);
  ck_assert_int_eq(try_options(SN_OPTIONS(sn_runtime_options, .threads = 257)), SN_ERROR_ARGUMENT);
  ck_assert_int_eq(try_options(SN_OPTIONS(sn_runtime_options, .gemm = (sn_gemm)3)), SN_ERROR_ARGUMENT);
  ck_assert_int_eq(try_options(SN_OPTIONS(sn_runtime_options, .isa = "abacus")), SN_ERROR_UNSUPPORTED);
  ck_assert_int_eq(
      try_options(SN_OPTIONS(sn_runtime_options, .allocator = SN_OPTIONS(sn_allocator, .user = NULL))),
      SN_ERROR_ARGUMENT);
  sn_allocator unsized = ledger_hooks(NULL);
  unsized.size = 0;
  ck_assert_int_eq(try_options(SN_OPTIONS(sn_runtime_options, .allocator = &unsized)), SN_ERROR_ARGUMENT);
  sn_scope *scope = sn_scope_begin(test_runtime(), SN_OPTIONS(sn_scope_options, .priority = (sn_priority)2));
  ck_assert_int_eq(finish(sn_scope_end(scope)), SN_ERROR_ARGUMENT);
  ck_assert_int_eq(sn_job_submit(test_scope(), NULL, NULL, NULL, 0, NULL), SN_ERROR_ARGUMENT);
}
