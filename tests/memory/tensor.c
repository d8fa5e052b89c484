/* Tensors over our storage and the host's, and pins. */
#include "tests/support/gate.h"

#include <pthread.h>

static _Thread_local int releases_here;

static void note_release(void *data, void *user) {
  ck_assert_ptr_nonnull(data);
  releases_here++;
  gate_touch(user);
}

static sn_tensor *wrap(float *values, int64_t count, gate *released, bool read_only) {
  return sn_tensor_wrap(
      test_runtime(), SN_F32, SN_SHAPE(count), values,
      SN_OPTIONS(sn_tensor_options, .read_only = read_only, .release = note_release, .user = released), NULL);
}

TEST(wrapped_memory_is_used_in_place_at_element_alignment) {
  static _Alignas(64) float values[40] = {0, 1, 2};
  static gate released;
  sn_tensor *x = wrap(values + 1, 37, &released, false);
  sn_add(sn_into(test_scope(), x), x, sn_scalar(test_scope(), SN_F32, 10));
  ck_assert_int_eq(finish(sn_tensor_reuse_fence(x)), SN_OK);
  ck_assert(values[0] == 0 && values[1] == 11 && values[37] == 10 && values[38] == 0);
  sn_tensor_release(x);
}

TEST(the_release_callback_runs_once_on_a_worker_after_the_last_use) {
  float values[2] = {0};
  gate released = {0}, reader = {0};
  sn_tensor *x = wrap(values, 2, &released, false), *view = sn_tensor_view(x, 1, SN_SCALAR, NULL);
  sn_pin *pin = sn_tensor_pin(view, SN_READ, 0, NULL);
  sn_fence *read = submit_alone(tile_passes_gate, &reader, x, SN_READ);
  sn_tensor_release(x);
  sn_tensor_release(view);
  gate_open(&reader);
  ck_assert_int_eq(finish(read), SN_OK);
  ck_assert_int_eq(gate_arrivals(&released), 0);
  sn_pin_release(pin);
  sn_runtime_wait(test_runtime(), SN_FOREVER);
  ck_assert(gate_arrivals(&released) == 1 && releases_here == 0);
}

TEST(the_release_callback_runs_after_a_failure_but_not_after_a_refusal) {
  float values[2];
  gate released = {0};
  ck_assert_ptr_null(wrap((float *)(void *)((char *)values + 2), 1, &released, false));
  ck_assert_ptr_null(wrap(NULL, 1, &released, false));
  ck_assert_ptr_null(wrap(values, -1, &released, false));
  sn_tensor *x = wrap(values, 2, &released, false);
  sn_fence *write = submit_alone(tile_fails, NULL, x, SN_WRITE);
  sn_tensor_release(x);
  ck_assert_int_eq(finish(write), SN_ERROR_JOB);
  sn_runtime_wait(test_runtime(), SN_FOREVER);
  ck_assert_int_eq(gate_arrivals(&released), 1);
}

static void expect_writes_refused(sn_tensor *x, const char *words) {
  sn_error error;
  expect_error(sn_relu(sn_into(test_scope(), x), x), SN_ERROR_ARGUMENT, words);
  ck_assert_int_eq(sn_job_submit(test_scope(), tile_fails, NULL, &(sn_use){x, SN_WRITE}, 1, NULL),
                   SN_ERROR_ARGUMENT);
  test_end_scope();
  ck_assert(!sn_tensor_pin(x, SN_READ_WRITE, 0, &error) && error.code == SN_ERROR_ARGUMENT);
  ck_assert_float_eq(element(sn_relu(test_scope(), x), 0), 3);
}

TEST(read_only_memory_refuses_every_kind_of_write) {
  static const float value = 3;
  static gate released;
  sn_tensor *x = wrap((float *)&value, 1, &released, true);
  expect_writes_refused(x, "read-only");
  sn_tensor_release(x);
}

TEST(a_constant_takes_earlier_writes_and_refuses_later_ones_through_any_view) {
  sn_tensor *x = filled(1, 1), *view = sn_tensor_view(x, 0, SN_SHAPE(1), NULL);
  sn_pin *pin = sn_tensor_pin(x, SN_READ, 0, NULL);
  sn_upload(sn_into(test_scope(), x), SN_F32, SN_SHAPE(1), &(float){3});
  sn_tensor_make_constant(x);
  sn_pin_release(pin);
  expect_writes_refused(view, "is constant");
  sn_tensor_release(x);
  sn_tensor_release(view);
}

TEST(a_destination_that_has_become_constant_is_refused) {
  sn_tensor *x = filled(1, 3);
  sn_scope *into = sn_into(test_scope(), x);
  sn_tensor_make_constant(x);
  expect_error(sn_add(into, x, x), SN_ERROR_ARGUMENT, "is constant");
  ck_assert_float_eq(element(x, 0), 3);
  sn_tensor_release(x);
}

TEST(a_view_shares_storage_and_fences_and_must_fit) {
  sn_tensor *x = put(array_ramp(SN_F32, SN_SHAPE(2, 3))), *flat = sn_reshape(test_scope(), x, SN_SHAPE(6));
  sn_tensor *row = sn_tensor_view(x, 3, SN_SHAPE(3), NULL), *last = sn_tensor_view(row, 2, SN_SCALAR, NULL);
  sn_pin *pin = sn_tensor_pin(last, SN_WRITE, 0, NULL);
  *(float *)sn_pin_data(pin) = 42;
  ck_assert_int_eq(sn_tensor_status(flat, NULL), SN_PENDING);
  sn_pin_release(pin);
  ck_assert_float_eq(element(flat, 5), 42);
  ck_assert_ptr_null(sn_tensor_view(row, 1, SN_SHAPE(3), NULL));
  ck_assert_ptr_null(sn_tensor_view(row, -1, SN_SHAPE(1), NULL));
  ck_assert_ptr_null(sn_tensor_view(row, INT64_MAX, SN_SHAPE(1), NULL));
  sn_tensor_release(row);
  sn_tensor_release(last);
}

TEST(a_tensor_of_another_runtime_is_refused) {
  sn_runtime *other = sn_runtime_create(SN_OPTIONS(sn_runtime_options, .workerless = true), NULL);
  sn_tensor *x = sn_tensor_create(other, SN_F32, SN_SCALAR, NULL, NULL, NULL);
  expect_error(sn_relu(test_scope(), x), SN_ERROR_ARGUMENT, "another runtime");
  sn_tensor_release(x);
  sn_runtime_destroy(other);
}

static void *release_pin(void *pin) {
  sn_pin_release(pin);
  return NULL;
}

TEST(a_pin_holds_up_only_conflicting_jobs_and_any_thread_may_release_it) {
  sn_tensor *x = filled(1, 0);
  gate ran = {0};
  pthread_t other;
  sn_pin *pin = sn_tensor_pin(x, SN_READ, 0, NULL);
  ck_assert_int_eq(finish(submit_alone(tile_touches_gate, &ran, x, SN_READ)), SN_OK);
  sn_fence *write = submit_alone(tile_touches_gate, &ran, x, SN_WRITE);
  sn_tensor_release(x);
  ck_assert_int_eq(sn_fence_wait(write, 100000), SN_PENDING);
  pthread_create(&other, NULL, release_pin, pin);
  ck_assert_int_eq(finish(write), SN_OK);
  pthread_join(other, NULL);
}

TEST(a_pin_with_no_time_leaves_no_trace) {
  sn_tensor *x = filled(1, 0);
  sn_error error;
  sn_pin *reader = sn_tensor_pin(x, SN_READ, 0, NULL);
  uint64_t jobs = current_stats().jobs_submitted;
  ck_assert(!sn_tensor_pin(x, SN_WRITE, 0, &error) && error.code == SN_ERROR_TIMEOUT);
  ck_assert_uint_eq(current_stats().jobs_submitted, jobs);
  ck_assert_int_eq(sn_tensor_status(x, NULL), SN_OK);
  sn_pin_release(reader);
  sn_tensor_release(x);
}

TEST(a_write_pin_that_times_out_clears_no_failure_and_one_that_is_granted_does) {
  sn_tensor *x = filled(1, 0);
  sn_error error;
  sn_pin *reader = sn_tensor_pin(x, SN_READ, 0, NULL);
  sn_fence *write = submit_alone(tile_fails, NULL, x, SN_WRITE);
  ck_assert(!sn_tensor_pin(x, SN_WRITE, 1000, &error) && error.code == SN_ERROR_TIMEOUT);
  sn_pin_release(reader);
  ck_assert_int_eq(finish(sn_tensor_read_fence(x)), SN_ERROR_JOB);
  sn_pin_release(sn_tensor_pin(x, SN_WRITE, SN_FOREVER, NULL));
  ck_assert_int_eq(sn_tensor_status(x, NULL), SN_OK);
  sn_fence_release(write);
  sn_tensor_release(x);
}

TEST(a_tensor_or_a_pin_that_makes_no_sense_is_refused) {
  sn_runtime *runtime = test_runtime();
  sn_error error;
  float value = 0;
  const sn_tensor_options *read_only = SN_OPTIONS(sn_tensor_options, .read_only = true);
  ck_assert(!sn_tensor_create(runtime, SN_DTYPE_NONE, SN_SCALAR, NULL, NULL, &error) &&
            error.code == SN_ERROR_TYPE);
  ck_assert(!sn_tensor_create(runtime, SN_F32, SN_SCALAR, NULL, read_only, &error) &&
            error.code == SN_ERROR_ARGUMENT);
  ck_assert_ptr_null(sn_tensor_create(runtime, SN_F32, (sn_shape){SN_MAX_RANK + 1}, NULL, NULL, &error));
  ck_assert_msg(strstr(error.message, "of rank"), "%s", error.message);
  ck_assert(!sn_tensor_wrap(NULL, SN_F32, SN_SCALAR, &value, NULL, &error) &&
            error.code == SN_ERROR_ARGUMENT);
  sn_tensor *x = filled(1, 0);
  ck_assert_ptr_null(sn_tensor_pin(x, (sn_access)0, 0, &error));
  ck_assert_str_eq(error.message, "0 is not an access");
  sn_tensor_release(x);
}
