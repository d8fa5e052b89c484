/* sennet trace. */
#include "files.h"
#include "timeline.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { SHOWN_STEPS = 8, DRAWN_SCOPES = 8 };

static const int64_t simulated_threads[] = {1, 2, 4, 8, 16, 64};
enum { SIMULATIONS = sizeof simulated_threads / sizeof simulated_threads[0] };

static const struct {
  const char *key, *phrase;
} causes[CAUSE_COUNT] = {
    [OWN_JOBS] = {"running", "running its jobs"},
    [OTHER_JOBS] = {"other_scopes", "waiting for other scopes' jobs, or for packing"},
    [NO_THREAD] = {"thread", "waiting for a thread"},
    [NOT_SUBMITTED] = {"submission", "waiting for jobs to be submitted or handed on"},
    [HELD_PIN] = {"pin", "waiting for a pin"},
    [OPEN_EVENT] = {"event", "waiting for an event"},
    [OPEN_FENCE] = {"fence", "waiting for a fence"},
};

typedef struct analysis {
  const record *scope;
  critical_path path;
  size_t jobs;
  double time, work, span, simulated[SIMULATIONS];
} analysis;

static analysis analyse(const timeline *trace, const record *scope) {
  task_list tasks = tasks_of(trace, scope->scope);
  analysis result = {.scope = scope,
                     .path = find_critical_path(trace, scope),
                     .time = (double)(scope->end - scope->begin),
                     .span = find_span(tasks)};
  for (size_t i = 0; i < tasks.count; i++) {
    const task *item = tasks.items[i];
    result.work += (double)item->work;
    result.jobs += item->kind == JOB && (item == trace->tasks || item[-1].job != item->job);
  }
  for (int i = 0; i < SIMULATIONS; i++) result.simulated[i] = simulate(tasks, simulated_threads[i]);
  return result;
}

/* Leaves the `wanted` items that come first in one order, and puts them in another. */
static size_t keep_first(void *items, size_t count, size_t item_size, size_t wanted,
                         int (*rank)(const void *, const void *), int (*order)(const void *, const void *)) {
  if (count <= wanted) return count;
  qsort(items, count, item_size, rank);
  qsort(items, wanted, item_size, order);
  return wanted;
}

static int longest_step_first(const void *left, const void *right) {
  const step *a = left, *b = right;
  return compare_numbers(b->delay + b->end - b->begin, a->delay + a->end - a->begin);
}

static int earliest_step_first(const void *a, const void *b) {
  return compare_numbers(((const step *)a)->begin, ((const step *)b)->begin);
}

static void print_steps(analysis *self, bool whole) {
  critical_path *path = &self->path;
  size_t shown = keep_first(path->steps, path->count, sizeof *path->steps, whole ? path->count : SHOWN_STEPS,
                            longest_step_first, earliest_step_first);
  printf("  critical path of %zu step%s%s\n", path->count, path->count == 1 ? "" : "s",
         shown < path->count ? ", with these the longest" : "");
  printf("  %10s %10s %10s\n", "at", "waited", "took");
  for (size_t i = 0; i < shown; i++) {
    const step *taken = &path->steps[i];
    const record *slice = taken->task->slices;
    printf("  %10.3f %10.3f %10.3f  %s%s%s", in_ms((double)(taken->begin - self->scope->begin)),
           in_ms((double)taken->delay), in_ms((double)(taken->end - taken->begin)), slice->name,
           slice->node[0] ? "  " : "", slice->node);
    if (slice->scope != self->scope->scope && slice->scope != RUNTIME_SCOPE)
      printf("  (scope %" PRId64 ")", slice->scope);
    if (slice->status[0]) printf("  (%s)", slice->kind == SKIPPED_JOB ? "skipped" : "failed");
    putchar('\n');
  }
}

static void print_text(analysis *self, bool whole) {
  printf("Scope %" PRId64 ", \"%s\", began at %.3f ms and took %.3f ms\n", self->scope->scope,
         self->scope->name, in_ms((double)self->scope->begin), in_ms(self->time));
  if (self->scope->status[0]) printf("  FAILED (%s): %s\n", self->scope->status, self->scope->failure);
  for (int i = 0; i < CAUSE_COUNT; i++)
    if (self->path.spent[i] > 0)
      printf("  %10.3f ms %5.1f%%  %s\n", in_ms((double)self->path.spent[i]),
             100 * (double)self->path.spent[i] / self->time, causes[i].phrase);
  printf("  work %.3f ms in %zu job%s, span %.3f ms", in_ms(self->work), self->jobs,
         self->jobs == 1 ? "" : "s", in_ms(self->span));
  if (self->span > 0) printf(", parallelism %.1f", self->work / self->span);
  fputs("\n  simulated ms, by threads", stdout);
  for (int i = 0; i < SIMULATIONS; i++)
    printf("  %" PRId64 ": %.3f", simulated_threads[i], in_ms(self->simulated[i]));
  putchar('\n');
  print_steps(self, whole);
  putchar('\n');
}

static void print_json_outcome(const record *item) {
  fputs(", \"status\": ", stdout);
  print_json_string(item->status[0] ? item->status : sn_status_name(SN_OK));
  fputs(", \"failure\": ", stdout);
  print_json_string(item->failure);
}

static void print_json_step(const step *taken, const record *scope) {
  fputs("{\"name\": ", stdout);
  print_json_string(taken->task->slices->name);
  fputs(", \"node\": ", stdout);
  print_json_string(taken->task->slices->node);
  printf(", \"skipped\": %s, \"failure\": ", taken->task->kind == SKIPPED_JOB ? "true" : "false");
  print_json_string(taken->task->slices->failure);
  printf(", \"job\": %" PRId64 ", \"scope\": %" PRId64
         ", \"at_ms\": %.6f, \"waited_ms\": %.6f, \"took_ms\": %.6f}",
         taken->task->job, taken->task->scope, in_ms((double)(taken->begin - scope->begin)),
         in_ms((double)taken->delay), in_ms((double)(taken->end - taken->begin)));
}

static void print_json(const analysis *self) {
  printf("{\"scope\": %" PRId64 ", \"label\": ", self->scope->scope);
  print_json_string(self->scope->name);
  print_json_outcome(self->scope);
  printf(", \"begin_ms\": %.6f, \"time_ms\": %.6f, \"jobs\": %zu, \"work_ms\": %.6f, \"span_ms\": %.6f",
         in_ms((double)self->scope->begin), in_ms(self->time), self->jobs, in_ms(self->work),
         in_ms(self->span));
  for (int i = 0; i < CAUSE_COUNT; i++)
    printf("%s\"%s\": %.6f", i ? ", " : ", \"spent_ms\": {", causes[i].key,
           in_ms((double)self->path.spent[i]));
  for (int i = 0; i < SIMULATIONS; i++)
    printf("%s\"%" PRId64 "\": %.6f", i ? ", " : "}, \"simulated_ms\": {", simulated_threads[i],
           in_ms(self->simulated[i]));
  fputs("}, \"path\": [", stdout);
  for (size_t i = 0; i < self->path.count; i++) {
    fputs(i ? ", " : "", stdout);
    print_json_step(&self->path.steps[i], self->scope);
  }
  puts("]}");
}

static int earliest_scope_first(const void *a, const void *b) {
  return compare_numbers((*(const record *const *)a)->begin, (*(const record *const *)b)->begin);
}

static int latest_scope_first(const void *a, const void *b) {
  return earliest_scope_first(b, a);
}

static int slowest_scope_first(const void *left, const void *right) {
  const record *a = *(const record *const *)left, *b = *(const record *const *)right;
  return compare_numbers(b->end - b->begin, a->end - a->begin);
}

static void keep_scopes(scope_list *scopes, long wanted, int (*rank)(const void *, const void *)) {
  if (wanted == 0) return;
  scopes->count = keep_first((void *)scopes->items, scopes->count, sizeof(const record *), (size_t)wanted,
                             rank, earliest_scope_first);
}

/* The ring loses events in the order in which they ended. A scope that began after this time lost none. */
static int64_t whole_since(const timeline *trace) {
  int64_t time = trace->dropped ? INT64_MAX : 0;
  for (size_t i = 0; i < trace->record_count; i++)
    if (trace->records[i].end >= 0) time = earlier(time, trace->records[i].end);
  return time;
}

static bool is_named(const record *scope, const char *name) {
  char *end;
  return strcmp(scope->name, name) == 0 || (strtoll(name, &end, 10) == scope->scope && !*end);
}

static bool choose_scopes(const timeline *trace, const arguments *args, scope_list *scopes, sn_error *error) {
  int64_t since = whole_since(trace);
  scopes->items = allocate(trace->record_count, sizeof(const record *));
  for (size_t i = 0; i < trace->record_count; i++) {
    const record *scope = &trace->records[i];
    if (scope->kind != SCOPE || scope->end < 0 || scope->begin < since) continue;
    const bool is_of_interest = tasks_of(trace, scope->scope).count > 0 || scope->status[0];
    if (is_of_interest && (!args->scope || is_named(scope, args->scope)))
      scopes->items[scopes->count++] = scope;
  }
  if (trace->dropped)
    fprintf(stderr, "sennet: the trace lacks its first %" PRId64 " events, and their scopes are left out\n",
            trace->dropped);
  keep_scopes(scopes, args->last, latest_scope_first);
  keep_scopes(scopes, args->slowest, slowest_scope_first);
  if (scopes->count > 0) return true;
  return args->scope ? fail(error, "no finished scope has the number or the label \"%s\"", args->scope)
                     : fail(error, "the trace has no finished scope with jobs");
}

static bool save_picture(const timeline *trace, scope_list scopes, const arguments *args, sn_error *error) {
  if (!args->last && !args->slowest) keep_scopes(&scopes, DRAWN_SCOPES, latest_scope_first);
  staging files = {0};
  FILE *file = stage_file(&files, args->svg, error);
  bool saved = file != NULL;
  if (file) {
    draw_timeline(file, trace, scopes);
    bool written = !ferror(file);
    saved = (fclose(file) == 0 && written) ? commit_files(&files, error) : cannot_write(args->svg, error);
  }
  discard_files(&files);
  return saved;
}

bool trace_verb(sn_runtime *runtime, const arguments *args, sn_error *error) {
  (void)runtime;
  timeline trace;
  scope_list scopes = {0};
  bool done = read_records(args->paths.items[0], &trace, error);
  if (done) build_graph(&trace);
  done = done && choose_scopes(&trace, args, &scopes, error);
  for (size_t i = 0; done && i < scopes.count; i++) {
    analysis result = analyse(&trace, scopes.items[i]);
    if (args->json)
      print_json(&result);
    else
      print_text(&result, args->nodes);
    free(result.path.steps);
  }
  done = done && flush_output(error) && (!args->svg || save_picture(&trace, scopes, args, error));
  free((void *)scopes.items);
  free_timeline(&trace);
  return done;
}
