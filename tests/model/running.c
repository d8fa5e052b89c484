#include "tests/model/jobs.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* It has folded and packed weights, a branch, halves and a shape that depends on data. */
static onnx_graph *network(void) {
  onnx_graph *g = onnx_begin(17);
  onnx_input(g, "x", array_zeros(SN_F32, SN_SHAPE(1, 3, 1, 1)));
  add_scalar(g, "two", 2);
  add_conv(g, "x", "a", 3, 16, 3);
  add_conv(g, "a", "b", 16, 16, 3);
  onnx_node(g, "Mul", "b,two", "c", "");
  add_conv(g, "a", "d", 16, 8, 1);
  onnx_node(g, "Concat", "c,d", "e", "axis=1");
  onnx_node(g, "GlobalAveragePool", "e", "f", "");
  onnx_node(g, "Cast", "f", "h", "to=10");
  onnx_node(g, "Relu", "h", "r", "");
  onnx_node(g, "NonZero", "r", "n", "");
  onnx_node(g, "Neg", "n", "z", "");
  return g;
}

static array image(int64_t size) {
  return array_random(SN_F32, SN_SHAPE(1, 3, size, size), -1, 1);
}

static sn_tensor *run(sn_scope *scope, sn_model *model, sn_tensor *x) {
  sn_tensor *outputs[2];
  sn_model_run(scope, model, &x, 1, outputs, sn_model_output_count(model), NULL);
  return outputs[0];
}

static sn_runtime_stats settled_stats(void) {
  sn_runtime_stats stats = {sizeof stats};
  ck_assert_int_eq(sn_runtime_wait(test_runtime(), SN_FOREVER), SN_OK);
  sn_runtime_get_stats(test_runtime(), &stats);
  return stats;
}

TEST(a_run_costs_the_host_one_job) {
  test_restart(SN_OPTIONS(sn_runtime_options, .workerless = true));
  sn_model *model = load_graph(network(), "e,z", NULL);
  sn_tensor *x = put(image(8));
  sn_runtime_stats before = settled_stats(), after = {sizeof after};
  sn_tensor *y = run(test_scope(), model, x);
  sn_runtime_get_stats(test_runtime(), &after);
  ck_assert_uint_eq(after.jobs_submitted - before.jobs_submitted, 1);
  ck_assert_int_eq(sn_tensor_shape(y).rank, -1);
  ck_assert_int_eq(get(y).shape.dims[1], 24);
  sn_model_release(model);
}

TEST(pipelined_runs_give_the_same_bits_as_serial_ones) {
  enum { RUNS = 40 };
  array inputs[RUNS], serial[RUNS];
  onnx_graph *g = network();
  test_restart(SN_OPTIONS(sn_runtime_options, .threads = 1));
  sn_model *model = load_graph(g, "e,z", NULL);
  for (int i = 0; i < RUNS; i++)
    serial[i] = get(run(test_scope(), model, put(inputs[i] = image(random_int(20, 25)))));
  sn_model_release(model);
  for (int threads = 2; threads <= 8; threads += threads == 3 ? 5 : 1) {
    test_restart(SN_OPTIONS(sn_runtime_options, .threads = threads));
    model = load_graph(g, "e,z", SN_OPTIONS(sn_model_options, .max_plans = 3));
    sn_tensor *results[RUNS];
    for (int i = 0; i < RUNS; i++) {
      sn_scope *scope = sn_scope_begin(test_runtime(), NULL);
      results[i] = sn_tensor_retain(run(scope, model, put(inputs[i])));
      sn_fence_release(sn_scope_end(scope));
    }
    sn_model_release(model);
    for (int i = 0; i < RUNS; i++) {
      expect_equal(results[i], serial[i]);
      sn_tensor_release(results[i]);
    }
  }
}

TEST(cancelling_the_first_run_at_any_point_leaves_the_model_usable) {
  test_restart(SN_OPTIONS(sn_runtime_options, .workerless = true));
  onnx_graph *g = network();
  array x = image(8), want = NO_ARRAY;
  for (int tiles = 0, finished = 0; !finished; tiles++) {
    sn_model *model = load_graph(g, "e,z", NULL);
    sn_scope *scope = sn_scope_begin(test_runtime(), NULL);
    run(scope, model, put(x));
    sn_fence *first = sn_scope_end(scope);
    for (int i = 0; i < tiles; i++) sn_runtime_drive(test_runtime(), 0);
    finished = sn_fence_poll(first) == SN_OK;
    sn_fence_cancel(first);
    ck_assert_int_eq(sn_fence_wait(first, SN_FOREVER), finished ? SN_OK : SN_CANCELLED);
    sn_fence_release(first);
    sn_tensor *y = run(test_scope(), model, put(x));
    if (!want.data) want = get(y);
    expect_equal(y, want);
    sn_model_release(model);
    ck_assert_int_eq(test_end_scope(), SN_OK);
  }
}

TEST(a_prepared_model_packs_nothing_more_even_for_another_batch_size) {
  sn_model *model = load_graph(network(), "e", NULL);
  sn_trace_start(test_runtime(), NULL, NULL);
  sn_model_prepare(test_scope(), model, &SN_SHAPE(1, 3, 32, 32), 1,
                   SN_OPTIONS(sn_prepare_options, .output_names = (const char *[]){"e"}, .output_count = 1));
  ck_assert_int_eq(test_end_scope(), SN_OK);
  ck_assert_int_gt(traced_jobs("pack"), 0);
  sn_trace_start(test_runtime(), NULL, NULL);
  get(run(test_scope(), model, put(image(32))));
  get(run(test_scope(), model, put(array_zeros(SN_F32, SN_SHAPE(2, 3, 32, 32)))));
  ck_assert_int_eq(traced_jobs("pack"), 0);
  sn_model_release(model);
}

TEST(a_warm_workerless_run_makes_no_system_allocation) {
  test_restart(SN_OPTIONS(sn_runtime_options, .workerless = true, .threads = 1));
  sn_model *model = load_graph(network(), "e,z", NULL);
  array x = image(16);
  uint64_t warm = 0;
  for (int i = 0; i < 20; i++) {
    run(test_scope(), model, put(x));
    ck_assert_int_eq(test_end_scope(), SN_OK);
    if (i == 2) warm = settled_stats().system_allocations;
  }
  ck_assert_uint_eq(settled_stats().system_allocations, warm);
  sn_model_release(model);
}

TEST(states_can_be_written_in_place_even_when_they_trade_places) {
  onnx_graph *g = onnx_begin(17);
  onnx_input(g, "a", ARRAY(SN_I64, SN_SHAPE(1), 0));
  onnx_input(g, "b", ARRAY(SN_I64, SN_SHAPE(1), 0));
  onnx_node(g, "Add", "a,b", "sum", "");
  sn_model *model = load_graph(g, "sum,a", NULL);
  sn_tensor *state[] = {put(ARRAY(SN_I64, SN_SHAPE(1), 1)), put(ARRAY(SN_I64, SN_SHAPE(1), 0))}, *outputs[2];
  for (int i = 0; i < 20; i++)
    sn_model_run(test_scope(), model, state, 2, outputs, 2, SN_OPTIONS(sn_run_options, .into = state));
  ck_assert_ptr_eq(outputs[1], state[1]);
  expect_equal(state[0], ARRAY(SN_I64, SN_SHAPE(1), 10946));
  expect_equal(state[1], ARRAY(SN_I64, SN_SHAPE(1), 6765));

  sn_tensor *wrong[] = {put(array_zeros(SN_I64, SN_SHAPE(2))), NULL};
  sn_model_run(test_scope(), model, state, 2, outputs, 2, SN_OPTIONS(sn_run_options, .into = wrong));
  expect_error(outputs[0], SN_ERROR_SHAPE, "destination is i64 2");
  sn_model_release(model);
}

TEST(only_the_nodes_behind_the_wanted_outputs_run) {
  onnx_graph *g = onnx_begin(17);
  onnx_input(g, "x", ARRAY(SN_I64, SN_SHAPE(1), 0));
  onnx_node(g, "Gather", "x,x", "fails", "");
  onnx_node(g, "Neg", "x", "y", "");
  sn_model *model = load_graph(g, "fails,y", NULL);
  sn_tensor *x = put(ARRAY(SN_I64, SN_SHAPE(1), 77)), *y;
  sn_model_run(test_scope(), model, &x, 1, &y, 1,
               SN_OPTIONS(sn_run_options, .output_names = (const char *[]){"y"}));
  expect_equal(y, ARRAY(SN_I64, SN_SHAPE(1), -77));
  expect_error(run(test_scope(), model, x), SN_ERROR_RANGE, "77");
  x = put(ARRAY(SN_I64, SN_SHAPE(1), 0));
  sn_model_run(test_scope(), model, &x, 1, &y, 1,
               SN_OPTIONS(sn_run_options, .output_names = (const char *[]){"why"}));
  expect_error(y, SN_ERROR_ARGUMENT, "\"why\"");
  sn_model_release(model);
}

TEST(inputs_that_do_not_fit_are_named) {
  sn_model *model = load_graph(network(), "e", NULL);
  sn_tensor *y;
  expect_error(run(test_scope(), model, put(array_zeros(SN_F32, SN_SHAPE(2, 5)))), SN_ERROR_SHAPE,
               "\"x\" should be ?×?×?×? and is 2×5");
  expect_error(run(test_scope(), model, put(array_zeros(SN_U8, SN_SHAPE(1, 3, 4, 4)))), SN_ERROR_TYPE,
               "should be f32 and is u8");
  expect_error(run(test_scope(), model, put(array_zeros(SN_F32, SN_SHAPE(1, 2, 4, 4)))), SN_ERROR_SHAPE,
               "node \"a\"");
  ck_assert_int_eq(sn_model_run(test_scope(), model, NULL, 0, &y, 1, NULL), SN_ERROR_ARGUMENT);
  expect_error(y, SN_ERROR_ARGUMENT, "1 inputs, and was given 0");
  sn_model_release(model);
}

TEST(a_branch_that_is_chosen_in_a_run_may_change_the_shape) {
  onnx_graph *g = onnx_begin(17), *yes = onnx_begin(17), *no = onnx_begin(17);
  onnx_input(g, "x", ARRAY(SN_F32, SN_SHAPE(1), 0));
  add_scalar(g, "zero", 0);
  onnx_node(yes, "Concat", "x,x", "twice", "axis=0");
  onnx_node(no, "Max", "x,zero", "floor", "");
  onnx_branch(g, "yes", yes, "twice");
  onnx_branch(g, "no", no, "floor");
  onnx_node(g, "Greater", "x,zero", "positive", "");
  onnx_node(g, "If", "positive", "chosen", "then_branch=#yes else_branch=#no");
  onnx_node(g, "Neg", "chosen", "y", "");
  sn_model *model = load_graph(g, "y", NULL);
  for (int x = -2; x <= 2; x++)
    expect_equal(run(test_scope(), model, put(ARRAY(SN_F32, SN_SHAPE(1), x))),
                 x > 0 ? ARRAY(SN_F32, SN_SHAPE(2), -x, -x) : ARRAY(SN_F32, SN_SHAPE(1), 0));
  sn_model_release(model);
}

typedef struct flaky_heap {
  _Atomic long until_failure, blocks;
} flaky_heap;

static void *flaky_allocate(size_t bytes, size_t alignment, void *user) {
  flaky_heap *heap = user;
  void *block = NULL;
  if (heap->until_failure-- != 0 && posix_memalign(&block, alignment, bytes) == 0) heap->blocks++;
  return block;
}

static void flaky_release(void *block, size_t bytes, size_t alignment, void *user) {
  (void)bytes;
  (void)alignment;
  ((flaky_heap *)user)->blocks--;
  free(block);
}

/* Loads the model and pipelines three runs. Those that succeed must be right. */
static bool load_and_run(sn_runtime *runtime, sn_model **model, const void *bytes, size_t size,
                         const float *x, const float *want) {
  enum { RUNS = 3, RESULTS = 24 * 8 * 8 };
  sn_error error = {SN_ERROR_OUT_OF_MEMORY};
  if (!*model) *model = sn_model_load_memory(runtime, bytes, size, NULL, &error);
  ck_assert_int_eq(error.code, SN_ERROR_OUT_OF_MEMORY);
  sn_fence *fences[RUNS];
  static float got[RUNS][RESULTS];
  bool all = *model != NULL;
  for (int i = 0; *model && i < RUNS; i++) {
    sn_scope *scope = sn_scope_begin(runtime, NULL);
    sn_download(scope, run(scope, *model, sn_upload(scope, SN_F32, SN_SHAPE(1, 3, 8, 8), x)), got[i],
                sizeof got[i]);
    fences[i] = sn_scope_end(scope);
  }
  for (int i = 0; *model && i < RUNS; i++) {
    sn_status status = sn_fence_wait(fences[i], SN_FOREVER);
    ck_assert_msg(status == SN_OK || status == SN_ERROR_OUT_OF_MEMORY, "%s", sn_fence_message(fences[i]));
    if (status == SN_OK) ck_assert_mem_eq(got[i], want, sizeof got[i]);
    all &= status == SN_OK;
    sn_fence_release(fences[i]);
  }
  return all;
}

TEST(each_allocation_can_fail_and_the_runtime_goes_on) {
  onnx_graph *g = network();
  size_t size;
  const void *bytes = onnx_bytes(g, "e,z", &size);
  sn_model *model = load_graph(g, "e,z", NULL);
  sn_tensor *input = put(image(8));
  const float *x = get_bytes(input), *want = get_bytes(run(test_scope(), model, input));
  sn_model_release(model);
  long failures = 0;
  for (int workerless = 0; workerless < 2; workerless++) {
    for (long nth = 0, reached = 1; reached; nth++) {
      flaky_heap heap = {nth, 0};
      sn_allocator hooks = {sizeof hooks, flaky_allocate, flaky_release, &heap};
      sn_runtime *runtime = sn_runtime_create(
          SN_OPTIONS(sn_runtime_options, .threads = 2, .allocator = &hooks, .workerless = workerless), NULL);
      model = NULL;
      if (runtime) failures += !load_and_run(runtime, &model, bytes, size, x, want);
      reached = atomic_exchange(&heap.until_failure, -1) < 0;
      if (runtime) ck_assert(load_and_run(runtime, &model, bytes, size, x, want));
      sn_model_release(model);
      sn_runtime_destroy(runtime);
      ck_assert_msg(heap.blocks == 0, "failing allocation %ld leaks %ld blocks", nth, (long)heap.blocks);
    }
  }
  ck_assert_int_gt(failures, 100);
}
