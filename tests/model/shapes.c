/* One model at many shapes: what is done once, what is kept, and what may be dropped. */
#include "tests/model/jobs.h"
#include "tests/support/folder.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 192, HEADS = 4, WEIGHT_BYTES = WIDTH * WIDTH * 4 };

static size_t live_bytes(void) {
  sn_runtime_stats stats = {sizeof stats};
  sn_runtime_wait(test_runtime(), SN_FOREVER);
  sn_runtime_get_stats(test_runtime(), &stats);
  return stats.live_bytes;
}

static void add_integers(onnx_graph *g, const char *name, int64_t count, double first, double second) {
  array values = ARRAY(SN_I64, SN_SHAPE(2), first, second);
  values.shape.dims[0] = values.count = count;
  onnx_constant(g, name, values);
}

/* An encoder's layer as exporters write it, with shape arithmetic and a weight that must be transposed. */
static onnx_graph *encoder(void) {
  onnx_graph *g = onnx_begin(17);
  onnx_input(g, "x", array_zeros(SN_F32, SN_SHAPE(1, 1, WIDTH)));
  onnx_constant(g, "w", array_random(SN_F32, SN_SHAPE(WIDTH, WIDTH), -0.1, 0.1));
  onnx_constant(g, "tied", array_random(SN_F32, SN_SHAPE(WIDTH, WIDTH), -0.1, 0.1));
  onnx_constant(g, "bias", array_random(SN_F32, SN_SHAPE(WIDTH), -1, 1));
  add_integers(g, "heads", 2, HEADS, WIDTH / (double)HEADS);
  onnx_node(g, "MatMul", "x,w", "p", "");
  onnx_node(g, "Add", "p,bias", "q", "");
  onnx_node(g, "Shape", "q", "leading", "end=2");
  onnx_node(g, "Concat", "leading,heads", "split", "axis=0");
  onnx_node(g, "Reshape", "q,split", "r", "allowzero=1");
  onnx_node(g, "Transpose", "r", "v", "perm=[0,2,1,3]");
  onnx_node(g, "Transpose", "r", "k", "perm=[0,2,3,1]");
  onnx_node(g, "MatMul", "v,k", "scores", "");
  onnx_node(g, "Softmax", "scores", "odds", "");
  onnx_node(g, "MatMul", "odds,v", "mixed", "");
  onnx_node(g, "Transpose", "mixed", "back", "perm=[0,2,1,3]");
  onnx_node(g, "Shape", "x", "whole", "");
  onnx_node(g, "Reshape", "back,whole", "merged", "allowzero=1");
  onnx_node(g, "Transpose", "tied", "out", "");
  onnx_node(g, "MatMul", "merged,out", "projected", "");
  onnx_node(g, "Add", "projected,x", "y", "");
  return g;
}

static array sentence(int64_t batch, int64_t length) {
  return array_random(SN_F32, SN_SHAPE(batch, length, WIDTH), -1, 1);
}

static sn_tensor *run(sn_model *model, array values) {
  sn_tensor *x = put(values), *y;
  sn_model_run(test_scope(), model, &x, 1, &y, 1, NULL);
  return y;
}

TEST(results_have_the_same_bits_whatever_shapes_ran_before) {
  const array inputs[] = {sentence(1, 1), sentence(2, 7), sentence(1, WIDTH / HEADS), sentence(HEADS, HEADS),
                          sentence(0, 5)};
  array fresh[COUNT_OF(inputs)];
  onnx_graph *g = encoder();
  for (size_t i = 0; i < COUNT_OF(inputs); i++) {
    sn_model *model = load_graph(g, "y", NULL),
             *plain = load_graph(g, "y", SN_OPTIONS(sn_model_options, .skip_passes = "all"));
    fresh[i] = get(run(model, inputs[i]));
    expect_close(run(plain, inputs[i]), fresh[i], 0, 1e-4);
    sn_model_release(model);
    sn_model_release(plain);
  }
  for (size_t first = 0; first < COUNT_OF(inputs); first++) {
    sn_model *model = load_graph(g, "y", SN_OPTIONS(sn_model_options, .max_plans = 1));
    for (size_t i = first; i < first + 2 * COUNT_OF(inputs); i++)
      expect_equal(run(model, inputs[i % COUNT_OF(inputs)]), fresh[i % COUNT_OF(inputs)]);
    sn_model_release(model);
  }
}

static void count_large_transposes(const sn_trace_slice *slice, void *jobs) {
  static uint64_t last;
  if (strncmp(slice->name, "transpose", 9) != 0 || !strstr(slice->shapes, "192x192") || slice->job == last)
    return;
  last = slice->job;
  ++*(int *)jobs;
}

TEST(each_fold_and_pack_runs_once_though_first_runs_overlap) {
  sn_model *model = load_graph(encoder(), "y", SN_OPTIONS(sn_model_options, .max_plans = 2));
  sn_trace_start(test_runtime(), NULL, NULL);
  for (int length = 2; length < 80; length++) run(model, sentence(1, length));
  ck_assert_int_eq(test_end_scope(), SN_OK);
  int folds = 0;
  sn_trace_visit(test_runtime(), count_large_transposes, &folds);
  ck_assert_int_eq(folds, 1);
  ck_assert_int_le(traced_jobs("pack"), 3); /* two weights, and perhaps the bias */
  sn_model_release(model);
}

TEST(a_weight_is_kept_once_and_comes_back_exactly_for_another_use) {
  const array w = array_random(SN_F32, SN_SHAPE(2 * WIDTH, 4 * WIDTH), -1, 1);
  const size_t bytes = (size_t)w.count * sizeof(float);
  onnx_graph *g = onnx_begin(17);
  onnx_input(g, "x", array_zeros(SN_F32, SN_SHAPE(1, 1)));
  onnx_constant(g, "w", w);
  onnx_node(g, "Transpose", "w", "t", "");
  onnx_node(g, "MatMul", "x,t", "y", "");
  sn_model *model = load_graph(g, "y,w", NULL);
  for (int round = 0; round < 2; round++) {
    sn_tensor *x = put(array_ramp(SN_F32, SN_SHAPE(3, 4 * WIDTH))), *y;
    sn_model_run(test_scope(), model, &x, 1, &y, 1,
                 SN_OPTIONS(sn_run_options, .output_names = (const char *[]){round ? "w" : "y"}));
    if (round) expect_equal(y, w);
    ck_assert_int_eq(test_end_scope(), SN_OK);
    if (!round) ck_assert_uint_lt(live_bytes(), bytes + bytes / 5);
  }
  sn_model_release(model);
}

static onnx_graph *convolutions(void) {
  onnx_graph *g = onnx_begin(17);
  onnx_input(g, "x", array_zeros(SN_F32, SN_SHAPE(1, 64, 1, 1)));
  add_conv(g, "x", "a", 64, 64, 3);
  add_conv(g, "a", "y", 64, 64, 3);
  return g;
}

TEST(what_can_be_made_again_is_evicted_before_a_job_fails) {
  enum { LIMIT = 6 << 20 };
  onnx_graph *g = convolutions();
  const array small = array_random(SN_F32, SN_SHAPE(1, 64, 2, 2), -1, 1),
              large = array_random(SN_F32, SN_SHAPE(1, 64, 32, 32), -1, 1);
  test_restart(SN_OPTIONS(sn_runtime_options, .memory_limit = LIMIT, .threads = 1));
  sn_model *model = load_graph(g, "y", NULL);
  const array want_small = get(run(model, small)), want_large = get(run(model, large));
  ck_assert_int_eq(test_end_scope(), SN_OK);
  const size_t before = live_bytes();
  enum { PIECE = 1 << 16 }; /* which no allocator rounds up */
  sn_tensor *crowd[LIMIT / PIECE];
  const size_t pieces = (LIMIT - before + WEIGHT_BYTES) / PIECE;
  for (size_t i = 0; i < pieces; i++)
    ck_assert((crowd[i] = sn_tensor_create(test_runtime(), SN_U8, SN_SHAPE(PIECE), NULL, NULL, NULL)));
  for (size_t i = 0; i < pieces; i++) sn_tensor_release(crowd[i]);
  ck_assert_uint_lt(live_bytes(), before);
  expect_error(run(model, array_zeros(SN_F32, SN_SHAPE(1, 64, 128, 100))), SN_ERROR_OUT_OF_MEMORY, "memory");
  expect_equal(run(model, small), want_small);
  expect_equal(run(model, large), want_large);
  sn_model_release(model);
}

static void write_model(const char *path, onnx_graph *g, size_t cut) {
  size_t size;
  const void *bytes = onnx_bytes(g, "y", &size);
  FILE *file = fopen(path, "wb");
  ck_assert(fwrite(bytes, 1, size - cut, file) == size - cut && fclose(file) == 0);
}

TEST(a_file_is_read_in_pieces_and_within_the_memory_limit) {
  sn_error error;
  onnx_graph *g = encoder();
  const array x = sentence(1, 3);
  sn_model *whole = load_graph(g, "y", NULL);
  const array want = get(run(whole, x));
  sn_model_release(whole);
  folder_enter();
  write_model("net.onnx", g, 0);
  write_model("cut.onnx", g, WEIGHT_BYTES / 2);
  sn_model *models[] = {sn_model_load(test_runtime(), "net.onnx", NULL, NULL),
                        sn_model_load_async(test_scope(), "net.onnx", NULL)};
  for (int i = 0; i < 2; i++) {
    expect_equal(run(models[i], x), want);
    sn_model_release(models[i]);
  }
  ck_assert(!sn_model_load(test_runtime(), "cut.onnx", NULL, &error) && strstr(error.message, "truncated"));
  test_restart(SN_OPTIONS(sn_runtime_options, .memory_limit = WEIGHT_BYTES * 3 / 2));
  ck_assert(!sn_model_load(test_runtime(), "net.onnx", NULL, &error) && error.code == SN_ERROR_OUT_OF_MEMORY);
  folder_leave();
}

TEST(a_sum_that_broadcasts_only_at_some_sizes_is_right_at_all) {
  onnx_graph *g = onnx_begin(17);
  onnx_input(g, "x", array_zeros(SN_F32, SN_SHAPE(1, 1)));
  onnx_input(g, "r", array_zeros(SN_F32, SN_SHAPE(1, 1)));
  onnx_constant(g, "w", ARRAY(SN_F32, SN_SHAPE(1, 2), 1, 2));
  onnx_node(g, "MatMul", "x,w", "p", "");
  onnx_node(g, "Add", "p,r", "y", "");
  sn_model *model = load_graph(g, "y", NULL);
  sn_tensor *same[] = {put(ARRAY(SN_F32, SN_SHAPE(1, 1), 3)), put(ARRAY(SN_F32, SN_SHAPE(1, 2), 1, 1))}, *y;
  sn_tensor *wider[] = {same[0], put(ARRAY(SN_F32, SN_SHAPE(2, 1), 10, 20))};
  for (int round = 0; round < 2; round++) {
    sn_model_run(test_scope(), model, same, 2, &y, 1, NULL);
    expect_equal(y, ARRAY(SN_F32, SN_SHAPE(1, 2), 4, 7));
    sn_model_run(test_scope(), model, wider, 2, &y, 1, NULL);
    expect_equal(y, ARRAY(SN_F32, SN_SHAPE(2, 2), 13, 16, 23, 26));
  }
  sn_model_release(model);
}

TEST(the_nodes_after_a_size_that_depends_on_data_are_fused) {
  onnx_graph *g = onnx_begin(17);
  onnx_input(g, "x", ARRAY(SN_F32, SN_SHAPE(4), 0, 1, 0, 1));
  onnx_node(g, "NonZero", "x", "places", "");
  onnx_node(g, "Cast", "places", "a", "to=1");
  onnx_node(g, "Sigmoid", "a", "b", "");
  onnx_node(g, "Mul", "a,b", "y", "");
  ck_assert_ptr_nonnull(strstr(rewritten_jobs(g, "y"), "swish"));
}

TEST(an_inner_value_can_be_an_output_and_a_default_can_be_replaced) {
  onnx_graph *g = onnx_begin(17);
  onnx_input(g, "x", ARRAY(SN_F32, SN_SHAPE(1), 0));
  onnx_input(g, "gain", ARRAY(SN_F32, SN_SHAPE(1), 0));
  onnx_constant(g, "gain", ARRAY(SN_F32, SN_SHAPE(1), 2));
  onnx_node(g, "Mul", "x,gain", "inner", "");
  onnx_node(g, "Neg", "inner", "y", "");
  sn_model *model = load_graph(g, "y", NULL);
  sn_tensor *x = put(ARRAY(SN_F32, SN_SHAPE(1), 3)), *y;
  sn_model_run(test_scope(), model, &x, 1, &y, 1,
               SN_OPTIONS(sn_run_options, .output_names = (const char *[]){"inner"}));
  expect_equal(y, ARRAY(SN_F32, SN_SHAPE(1), 6));
  sn_run_options options = {sizeof options, .weight_count = 1, .weight_names = (const char *[]){"gain"},
                            .weights = &x};
  sn_model_run(test_scope(), model, &x, 1, &y, 1, &options);
  expect_equal(y, ARRAY(SN_F32, SN_SHAPE(1), -9));
  options.weight_names = (const char *[]){"x"};
  sn_model_run(test_scope(), model, &x, 1, &y, 1, &options);
  expect_error(y, SN_ERROR_ARGUMENT, "no weight called");
  sn_model_release(model);
}

/* Caches */

static sn_model *decoder(void) {
  onnx_graph *g = onnx_begin(17);
  onnx_input(g, "past", array_zeros(SN_F32, SN_SHAPE(2, 0, 1)));
  onnx_input(g, "x", array_zeros(SN_F32, SN_SHAPE(2, 1, 1)));
  onnx_node(g, "Concat", "past,x", "present", "axis=1");
  return load_graph(g, "present", NULL);
}

static sn_tensor *step(sn_scope *scope, sn_model *model, sn_tensor *past, float token) {
  sn_tensor *inputs[] = {past, sn_upload(scope, SN_F32, SN_SHAPE(2, 1, 1), (float[]){token, -token})},
            *present;
  sn_model_run(scope, model, inputs, 2, &present, 1, NULL);
  return present;
}

TEST(a_cache_grows_in_place) {
  enum { LENGTH = 4000, STEPS = 200 };
  sn_model *model = decoder();
  sn_tensor *cache = step(test_scope(), model, put(array_zeros(SN_F32, SN_SHAPE(2, LENGTH, 1))), 1);
  for (int i = 0; i < STEPS; i++) cache = step(test_scope(), model, cache, (float)i);
  sn_model_release(model);
  ck_assert_uint_lt(live_bytes(), 8 * LENGTH * sizeof(float) + STEPS * 64);
  const array whole = get(cache);
  for (int i = 0; i < STEPS; i++)
    ck_assert(whole.data[LENGTH + 1 + i] == i && whole.data[whole.count - STEPS + i] == -i);
}

TEST(branches_a_cancelled_step_and_a_write_leave_each_other_and_the_older_cache_right) {
  test_restart(SN_OPTIONS(sn_runtime_options, .workerless = true));
  sn_model *model = decoder();
  sn_tensor *older = step(test_scope(), model, put(array_zeros(SN_F32, SN_SHAPE(2, 0, 1))), 1);
  for (int tiles = 0; tiles < 5; tiles++) {
    sn_runtime_drive(test_runtime(), SN_FOREVER);
    sn_scope *scope = sn_scope_begin(test_runtime(), NULL);
    step(scope, model, older, 9);
    sn_fence *dropped = sn_scope_end(scope);
    for (int i = 0; i < tiles; i++) sn_runtime_drive(test_runtime(), 0);
    sn_fence_cancel(dropped);
    sn_fence_release(dropped);
  }
  sn_tensor *left = step(test_scope(), model, older, 2), *right = step(test_scope(), model, older, 3);
  sn_tensor *longer = step(test_scope(), model, left, 4);
  sn_neg(sn_into(test_scope(), left), left);
  expect_equal(longer, ARRAY(SN_F32, SN_SHAPE(2, 3, 1), 1, 2, 4, -1, -2, -4));
  expect_equal(step(test_scope(), model, left, 5), ARRAY(SN_F32, SN_SHAPE(2, 3, 1), -1, -2, 5, 1, 2, -5));
  expect_equal(right, ARRAY(SN_F32, SN_SHAPE(2, 2, 1), 1, 3, -1, -3));
  expect_equal(older, ARRAY(SN_F32, SN_SHAPE(2, 1, 1), 1, -1));
  sn_model_release(model);
}

/* Cancelling and failing in the middle of a launch */

typedef struct saboteur {
  long until_cancel;
  bool refuses; /* the allocation, which fails a step, in place of cancelling */
  sn_fence *fence;
} saboteur;

/* Another thread cancels while the launch is held at one of its allocations. */
static void *cancel_on_other_thread(void *fence) {
  sn_fence_cancel(fence);
  return NULL;
}

static void *allocate_and_cancel(size_t bytes, size_t alignment, void *user) {
  saboteur *self = user;
  void *block = NULL;
  pthread_t other;
  if (self->fence && self->until_cancel-- == 0) {
    if (self->refuses) return NULL;
    pthread_create(&other, NULL, cancel_on_other_thread, self->fence);
    pthread_join(other, NULL);
  }
  return posix_memalign(&block, alignment, bytes) == 0 ? block : NULL;
}

static void release_block(void *block, size_t bytes, size_t alignment, void *user) {
  (void)bytes, (void)alignment, (void)user;
  free(block);
}

static void sabotage_each_allocation(bool refuses) {
  char name[2][16] = {"shared"};
  onnx_graph *g = onnx_begin(17);
  onnx_input(g, "x", array_zeros(SN_F32, SN_SHAPE(4)));
  onnx_node(g, "Neg", "x", "shared", "");
  onnx_node(g, "ArgMax", "x", "size", "");
  onnx_node(g, "Expand", "shared,size", "late", "");
  for (int i = 1; i <= 60; i++) {
    char inputs[40];
    snprintf(inputs, sizeof inputs, i == 30 ? "%s,shared" : "%s,x", name[(i - 1) % 2]);
    snprintf(name[i % 2], sizeof name[0], "n%d", i);
    onnx_node(g, "Add", inputs, name[i % 2], "");
    if (i == 1) onnx_node(g, "NonZero", "shared", "places", "");
  }
  for (long nth = 0, reached = 1; reached; nth++) {
    saboteur state = {nth, refuses};
    sn_allocator hooks = {sizeof hooks, allocate_and_cancel, release_block, &state};
    test_restart(SN_OPTIONS(sn_runtime_options, .workerless = true, .allocator = &hooks));
    sn_model *model = load_graph(g, "n60,late,places", SN_OPTIONS(sn_model_options, .skip_passes = "all"));
    sn_tensor *x = put(ARRAY(SN_F32, SN_SHAPE(4), 0, 2, 1, 0)), *outputs[3];
    sn_model_run(test_scope(), model, &x, 1, outputs, 3, NULL);
    const array want = get(outputs[0]);
    sn_runtime_wait(test_runtime(), SN_FOREVER);
    sn_runtime_trim(test_runtime());
    sn_scope *scope = sn_scope_begin(test_runtime(), NULL);
    sn_model_run(scope, model, &x, 1, outputs, 3, NULL);
    state.fence = sn_scope_end(scope);
    const sn_status status = sn_fence_wait(state.fence, SN_FOREVER);
    reached = state.until_cancel < 0;
    if (reached && refuses)
      ck_assert(status == SN_ERROR_OUT_OF_MEMORY || status == SN_OK); /* a second try may have got it */
    else
      ck_assert_int_eq(status, reached ? SN_CANCELLED : SN_OK);
    sn_fence_release(state.fence);
    state.fence = NULL;
    sn_model_run(test_scope(), model, &x, 1, outputs, 3, NULL);
    expect_equal(outputs[0], want);
    sn_model_release(model);
    test_restart(SN_OPTIONS(sn_runtime_options, .workerless = true));
  }
}

TEST(cancelling_at_any_allocation_frees_nothing_that_a_later_step_reads) {
  sabotage_each_allocation(false);
}

TEST(nor_does_failing_a_step_at_any_allocation) {
  sabotage_each_allocation(true);
}

TEST(the_bindings_of_a_long_graph_stop_growing_after_a_few_shapes) {
  char name[2][16] = {"x"};
  onnx_graph *g = onnx_begin(17);
  onnx_input(g, "x", array_zeros(SN_F32, SN_SHAPE(1)));
  for (int i = 1; i <= 1500; i++) {
    snprintf(name[i % 2], sizeof name[0], "n%d", i);
    onnx_node(g, "Softmax", name[(i - 1) % 2], name[i % 2], "");
  }
  sn_model *model = load_graph(g, "n1500", NULL);
  sn_runtime_stats early = {sizeof early}, late = {sizeof late};
  for (int length = 1; length <= 8; length++) {
    sn_model_prepare(test_scope(), model, (sn_shape[]){SN_SHAPE(length)}, 1, NULL);
    sn_runtime_wait(test_runtime(), SN_FOREVER);
    sn_runtime_get_stats(test_runtime(), length <= 3 ? &early : &late);
  }
  ck_assert_uint_le(late.live_bytes, early.live_bytes + early.live_bytes / 10);
  sn_model_release(model);
}
