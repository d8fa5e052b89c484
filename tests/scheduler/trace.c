/* The trace's ring, and what is written from it. */
#include "tests/support/folder.h"
#include "tests/support/gate.h"

#include <pthread.h>
#include <string.h>

static gate ran;

static void run_named(const char *names) {
  for (; *names; names++) {
    sn_job_submit(test_scope(), tile_touches_gate, &ran, NULL, 0,
                  SN_OPTIONS(sn_job_options, .name = (char[]){*names, '\0'}));
    sn_runtime_wait(test_runtime(), SN_FOREVER);
  }
}

static void append_name(const sn_trace_slice *slice, void *text) {
  ck_assert(strcmp(slice->category, "host") == 0 && strcmp(slice->scope, "test") == 0);
  ((char *)text)[strlen(text)] = slice->name[0];
}

static const char *traced_names(void) {
  char *text = memset(test_alloc(32), 0, 32);
  ck_assert_int_eq(sn_trace_visit(test_runtime(), append_name, text), SN_OK);
  return text;
}

TEST(only_jobs_between_start_and_stop_are_traced) {
  run_named("a");
  ck_assert_str_eq(traced_names(), "");
  sn_trace_start(test_runtime(), NULL, NULL);
  run_named("bc");
  sn_trace_stop(test_runtime());
  run_named("d");
  ck_assert_str_eq(traced_names(), "bc");
}

TEST(the_ring_keeps_the_newest_counts_the_rest_and_is_emptied_by_a_start) {
  sn_trace_start(test_runtime(), SN_OPTIONS(sn_trace_options, .capacity = 3), NULL);
  run_named("abcdefg");
  ck_assert_str_eq(traced_names(), "efg");
  ck_assert_uint_eq(sn_trace_dropped(test_runtime()), 4);
  ck_assert_int_eq(sn_trace_start(test_runtime(), SN_OPTIONS(sn_trace_options, .capacity = SIZE_MAX), NULL),
                   SN_ERROR_OUT_OF_MEMORY);
  sn_trace_start(test_runtime(), NULL, NULL);
  run_named("h");
  ck_assert_str_eq(traced_names(), "h");
  ck_assert_uint_eq(sn_trace_dropped(test_runtime()), 0);
}

static int occurrences(const char *text, const char *word) {
  int count = 0;
  for (; (text = strstr(text, word)); text++) count++;
  return count;
}

TEST(the_graph_has_a_scopes_jobs_and_every_data_edge_between_them) {
  enum { SOURCES = 6 };
  test_restart(SN_OPTIONS(sn_runtime_options, .workerless = true));
  sn_trace_start(test_runtime(), NULL, NULL);
  run_named("x");
  sn_scope *scope = sn_scope_begin(test_runtime(), SN_OPTIONS(sn_scope_options, .label = "say \"\xff\""));
  sn_use uses[SOURCES];
  for (int i = 0; i < SOURCES; i++)
    uses[i] = (sn_use){sn_tensor_retain(sn_relu(scope, sn_scalar(test_scope(), SN_F32, i))), SN_READ};
  sn_job_submit(scope, tile_touches_gate, &ran, uses, SOURCES, SN_OPTIONS(sn_job_options, .name = "sink"));
  sn_fence *done = sn_scope_end(scope);
  sn_runtime_wait(test_runtime(), SN_FOREVER);
  folder_enter();
  ck_assert_int_eq(sn_trace_save_graph(test_runtime(), done, "scope.dot", NULL), SN_OK);
  const char *graph = folder_read("scope.dot");
  ck_assert_ptr_eq(strstr(graph, "strict digraph \"say \\\"?\\\"\" {"), graph);
  ck_assert_int_eq(occurrences(graph, "label="), SOURCES + 1);
  ck_assert_int_eq(occurrences(graph, " -> job"), SOURCES);
  ck_assert_int_eq(sn_trace_save(test_runtime(), "trace.json", NULL), SN_OK);
  ck_assert_int_eq(occurrences(folder_read("trace.json"), "\"ph\":\"s\""), SOURCES);
  ck_assert_int_eq(sn_trace_save_graph(test_runtime(), done, "missing/scope.dot", NULL), SN_ERROR_IO);
  ck_assert_int_eq(sn_trace_save_graph(test_runtime(), sn_fence_all(NULL, 0), "scope.dot", NULL),
                   SN_ERROR_ARGUMENT);
  folder_leave();
  for (int i = 0; i < SOURCES; i++) sn_tensor_release(uses[i].tensor);
  sn_fence_release(done);
}

static _Atomic bool stop_working;

static void *keep_working(void *runtime) {
  while (!stop_working) {
    sn_scope *scope = sn_scope_begin(runtime, NULL);
    sn_tensor *x = sn_scalar(scope, SN_F16, 1);
    for (int i = 0; i < 8; i++) x = sn_add(scope, x, sn_relu(scope, x));
    ck_assert_int_eq(finish(sn_scope_end(scope)), SN_OK);
    gate_touch(&ran);
  }
  return NULL;
}

static void check_times(const sn_trace_slice *slice, void *user) {
  (void)user;
  if (slice->duration_ns > INT64_MAX || slice->queued_ns > INT64_MAX) ck_abort_msg("a time is negative");
}

TEST(the_trace_can_start_stop_and_be_read_while_jobs_run) {
  pthread_t host;
  pthread_create(&host, NULL, keep_working, test_runtime());
  folder_enter();
  for (int i = 1; i <= 100; i++) {
    sn_trace_start(test_runtime(), SN_OPTIONS(sn_trace_options, .capacity = (size_t)i), NULL);
    gate_await(&ran, gate_arrivals(&ran) + 1);
    if (i % 2) sn_trace_stop(test_runtime());
    ck_assert_int_eq(sn_trace_visit(test_runtime(), check_times, NULL), SN_OK);
    if (i % 10 == 0) ck_assert_int_eq(sn_trace_save(test_runtime(), "trace.json", NULL), SN_OK);
  }
  folder_leave();
  stop_working = true;
  pthread_join(host, NULL);
}

static void count_predecessors(const sn_trace_slice *slice, void *count) {
  if (strcmp(slice->name, "neg") == 0) *(size_t *)count = slice->predecessor_count;
}

TEST(a_reader_follows_both_a_pin_that_timed_out_and_the_write_before_it) {
  size_t count = 0;
  sn_trace_start(test_runtime(), NULL, NULL);
  sn_tensor *x = sn_relu(test_scope(), sn_scalar(test_scope(), SN_F32, 1));
  sn_pin *reading = sn_tensor_pin(x, SN_READ, SN_FOREVER, NULL);
  ck_assert_ptr_null(sn_tensor_pin(x, SN_WRITE, 1, NULL));
  ck_assert(element(sn_neg(test_scope(), x), 0) == -1);
  sn_pin_release(reading);
  sn_trace_visit(test_runtime(), count_predecessors, &count);
  ck_assert_uint_eq(count, 2);
}
