/* When storage is bound and freed, the cache, the limit and the statistics. */
#include "memory/runtime.h"
#include "tests/support/gate.h"
#include "tests/support/ledger.h"

#include <pthread.h>

enum { COUNT = 1024, BYTES = COUNT * sizeof(float) };

TEST(storage_is_bound_when_its_writer_starts_and_freed_after_its_last_reader) {
  test_restart(SN_OPTIONS(sn_runtime_options, .workerless = true));
  sn_scope *scope = sn_scope_begin(test_runtime(), NULL);
  sn_tensor *x = filled(COUNT, 1), *y = x;
  for (int i = 0; i < 10; i++) y = sn_copy(scope, y);
  sn_tensor_release(x);
  sn_fence_release(sn_scope_end(scope));
  for (int i = 0; i < 10; i++) {
    ck_assert_uint_eq(current_stats().live_bytes, BYTES);
    sn_runtime_drive(test_runtime(), 0);
  }
  ck_assert_uint_eq(current_stats().live_bytes, 0);
  ck_assert_uint_eq(current_stats().peak_live_bytes, 2 * (size_t)BYTES);
}

TEST(storage_of_any_size_is_aligned_and_stays_in_place) {
  for (int64_t count = 0; count < 3000000; count = count * 3 + 1) {
    sn_tensor *x = sn_tensor_create(test_runtime(), SN_U8, SN_SHAPE(count), NULL, NULL, NULL);
    sn_pin *pin = sn_tensor_pin(x, SN_READ, 0, NULL);
    const void *data = sn_pin_data(pin);
    ck_assert(data && (uintptr_t)data % 64 == 0);
    sn_pin_release(pin);
    sn_copy(sn_into(test_scope(), x), put_pending(array_zeros(SN_U8, SN_SHAPE(count))));
    ck_assert_int_eq(test_end_scope(), SN_OK);
    pin = sn_tensor_pin(x, SN_READ, 0, NULL);
    ck_assert_ptr_eq(sn_pin_data(pin), data);
    sn_pin_release(pin);
    sn_tensor_release(x);
  }
}

TEST(a_freed_block_is_reused_zeroed_until_the_cache_is_trimmed) {
  static ledger books;
  sn_allocator hooks = ledger_hooks(&books);
  test_restart(SN_OPTIONS(sn_runtime_options, .workerless = true, .allocator = &hooks));
  long idle_blocks = books.blocks;
  sn_tensor_release(filled(COUNT, 1));
  sn_runtime_stats before = current_stats();
  ck_assert(before.live_bytes == 0 && before.cached_bytes == BYTES);
  sn_tensor *x = sn_tensor_create(test_runtime(), SN_F32, SN_SHAPE(COUNT - 1), NULL, NULL, NULL);
  ck_assert_float_eq(element(x, COUNT - 2), 0);
  ck_assert_uint_eq(current_stats().system_allocations, before.system_allocations);
  sn_tensor_release(x);
  sn_runtime_trim(test_runtime());
  ck_assert_uint_eq(current_stats().cached_bytes, 0);
  ck_assert_int_eq(books.blocks, idle_blocks);
}

TEST(a_job_past_the_memory_limit_fails_and_the_runtime_goes_on) {
  test_restart(SN_OPTIONS(sn_runtime_options, .memory_limit = 2 * (size_t)BYTES));
  sn_tensor *x = filled(COUNT, 1), *y = sn_relu(test_scope(), x);
  sn_error error;
  expect_error(sn_relu(test_scope(), sn_add(test_scope(), x, y)), SN_ERROR_OUT_OF_MEMORY, "limit of 8192");
  ck_assert_ptr_null(sn_tensor_create(test_runtime(), SN_F32, SN_SHAPE(3 * COUNT), NULL, NULL, &error));
  ck_assert_int_eq(error.code, SN_ERROR_OUT_OF_MEMORY);
  sn_runtime_wait(test_runtime(), SN_FOREVER);
  ck_assert_float_eq(element(sn_add(test_scope(), x, x), 0), 2);
  sn_tensor_release(x);
}

TEST(the_cache_gives_way_before_the_limit_refuses) {
  test_restart(SN_OPTIONS(sn_runtime_options, .memory_limit = 2 * (size_t)BYTES));
  for (int64_t count = 1; count <= 2 * COUNT; count *= 2) {
    sn_tensor_release(filled(count, 1));
    ck_assert_uint_le(current_stats().cached_bytes, 2 * (size_t)BYTES);
  }
}

TEST(statistics_count_jobs_and_scopes_and_fill_only_the_room_given) {
  gate job = {0};
  sn_fence *done = submit_alone(tile_passes_gate, &job, NULL, SN_READ);
  gate_await(&job, 1);
  sn_runtime_stats stats = current_stats();
  ck_assert(stats.jobs_submitted == 1 && stats.jobs_finished == 0);
  ck_assert(stats.unfinished_scopes == 1 && stats.started_scopes == 1 && stats.threads == 3 && stats.isa[0]);
  gate_open(&job);
  finish(done);
  stats = current_stats();
  ck_assert(stats.jobs_finished == 1 && stats.unfinished_scopes == 0 && stats.started_scopes == 0);
  stats =
      (sn_runtime_stats){offsetof(sn_runtime_stats, peak_live_bytes), .live_bytes = 7, .peak_live_bytes = 7};
  sn_runtime_get_stats(test_runtime(), &stats);
  ck_assert(stats.live_bytes == 0 && stats.peak_live_bytes == 7);
}

TEST(the_cache_stays_bounded_while_sizes_keep_growing) {
  enum { MOST = 1 << 21 };
  test_restart(SN_OPTIONS(sn_runtime_options, .workerless = true));
  for (int64_t count = MOST / 64; count <= MOST; count += count / 8)
    sn_tensor_release(sn_tensor_create(test_runtime(), SN_F32, SN_SHAPE(count), NULL, NULL, NULL));
  /* All the sizes together are nine times the last. The bound is twice the peak, 16 MB, and the last block.
   */
  ck_assert_uint_le(current_stats().cached_bytes, 3 * current_stats().peak_live_bytes + (16 << 20));
}

TEST(trimming_gives_back_the_records_of_many_queued_scopes) {
  static ledger books;
  sn_allocator hooks = ledger_hooks(&books);
  test_restart(SN_OPTIONS(sn_runtime_options, .workerless = true, .allocator = &hooks));
  const long idle_blocks = books.blocks;
  for (int i = 0; i < 2000; i++) {
    sn_scope *scope = sn_scope_begin(test_runtime(), NULL);
    sn_neg(scope, sn_scalar(scope, SN_F32, i));
    sn_fence_release(sn_scope_end(scope));
  }
  sn_runtime_wait(test_runtime(), SN_FOREVER);
  sn_runtime_trim(test_runtime());
  ck_assert_int_eq(books.blocks, idle_blocks);
}

typedef struct second_use {
  sn_runtime *runtime;
  sn_tensor *weight;
} second_use;

/* Lets the weight's widening fail, and then uses the weight again, which drops the form that failed. */
static void *use_after_failure(void *context) {
  const second_use *use = context;
  sn_runtime_drive(use->runtime, SN_FOREVER);
  sn_scope *scope = sn_scope_begin(use->runtime, NULL);
  sn_add(scope, use->weight, sn_scalar(scope, SN_F32, 1));
  sn_fence_release(sn_scope_end(scope));
  return NULL;
}

/* A model's run gathers its jobs in a batch, as this does. */
TEST(a_job_in_a_batch_is_ahead_of_the_freeing_of_a_shared_form_that_failed) {
  enum { ELEMENTS = 1 << 20 };
  test_restart(SN_OPTIONS(sn_runtime_options, .workerless = true, .memory_limit = (size_t)3 * ELEMENTS));
  second_use use = {.runtime = test_runtime()};
  use.weight = sn_tensor_create(use.runtime, SN_F16, SN_SHAPE(ELEMENTS), NULL,
                                SN_OPTIONS(sn_tensor_options, .constant = true), NULL);
  sn_tensor *one = sn_scalar(test_scope(), SN_F32, 1);
  sn__pool *outer = sn__batch_begin(&use.runtime->pool);
  sn_tensor *sum = sn_add(test_scope(), use.weight, one);
  pthread_t other;
  pthread_create(&other, NULL, use_after_failure, &use);
  pthread_join(other, NULL);
  ck_assert_int_eq(sn_tensor_status(sum, NULL), SN_ERROR_OUT_OF_MEMORY);
  sn__batch_end(outer);
  expect_error(sum, SN_ERROR_OUT_OF_MEMORY, "out of memory");
  sn_tensor_release(use.weight);
}
