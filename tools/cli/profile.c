/* Sums a trace of runs, made one after another, by op or by node.
 *
 * Each moment of a run is divided evenly among the threads that are at a job then, or else lies between jobs.
 * So the rows add up to the run. They are means over the runs of middling length, which shrugs off a busy
 * machine. */
#include "cli.h"

#include <stdlib.h>
#include <string.h>

/* A slice at first, and after each grouping a job, a node or an op. */
typedef struct entry {
  char name[32], detail[148];
  uint64_t job, scope;
  uint64_t ready_ns, start_ns, end_ns;
  double ns, flops, bytes, jobs;
} entry;

typedef struct table {
  entry *items;
  size_t count;
} table;

/* From when its first job was ready until its last was done. */
typedef struct run {
  uint64_t start_ns, end_ns;
} run;

typedef struct run_list {
  run *items;
  size_t count;
} run_list;

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static void collect(const sn_trace_slice *slice, void *user) {
  table *slices = user;
  slices->items = grow(slices->items, slices->count, sizeof *slices->items);
  entry *added = &slices->items[slices->count++];
  *added = (entry){.job = slice->job,
                   .scope = slice->scope_id,
                   .ready_ns = slice->start_ns > slice->queued_ns ? slice->start_ns - slice->queued_ns : 0,
                   .start_ns = slice->start_ns,
                   .end_ns = slice->start_ns + slice->duration_ns,
                   .flops = slice->flops,
                   .bytes = slice->bytes,
                   .jobs = 1};
  snprintf(added->name, sizeof added->name, "%s", slice->name);
  if (strcmp(slice->category, "free") != 0)
    snprintf(added->detail, sizeof added->detail, "%s  %s", slice->shapes, slice->node);
}

/* Choosing the runs */

static int by_length(const void *left, const void *right) {
  const run *a = left, *b = right;
  return ORDER(a->end_ns - a->start_ns, b->end_ns - b->start_ns);
}

/* Each run is a scope, and their numbers rise by one. The runtime's own jobs have the number 0. */
static run_list find_runs(table slices, size_t most) {
  run_list runs = {.items = allocate(most, sizeof(run))};
  uint64_t last_scope = 0;
  for (size_t i = 0; i < slices.count; i++)
    if (slices.items[i].scope > last_scope) last_scope = slices.items[i].scope;
  for (size_t i = 0; i < slices.count; i++) {
    const entry *slice = &slices.items[i];
    const size_t age = (size_t)(last_scope - slice->scope);
    if (slice->scope == 0 || age >= most) continue;
    run *own = &runs.items[age];
    if (own->end_ns == 0 || slice->ready_ns < own->start_ns) own->start_ns = slice->ready_ns;
    if (slice->end_ns > own->end_ns) own->end_ns = slice->end_ns;
    if (age >= runs.count) runs.count = age + 1;
  }
  return runs;
}

/* Leaves out the fastest quarter and the slowest. */
static void keep_middling(run_list *runs) {
  const size_t quarter = runs->count / 4;
  qsort(runs->items, runs->count, sizeof *runs->items, by_length);
  runs->count -= 2 * quarter;
  memmove(runs->items, runs->items + quarter, runs->count * sizeof *runs->items);
}

/* Keeps the slices that start within a run, and cuts off what a free job has past its end. */
static void keep_slices_of(run_list runs, table *slices) {
  size_t kept = 0;
  for (size_t i = 0; i < slices->count; i++) {
    entry slice = slices->items[i];
    for (const run *own = runs.items; own < runs.items + runs.count; own++) {
      if (slice.start_ns < own->start_ns || slice.start_ns > own->end_ns) continue;
      if (slice.end_ns > own->end_ns) slice.end_ns = own->end_ns;
      slices->items[kept++] = slice;
      break;
    }
  }
  slices->count = kept;
}

/* Dividing the time */

/* Where a slice, or with NULL a run, starts or ends. */
typedef struct boundary {
  uint64_t time_ns;
  entry *slice;
  int change; /* 1 at a start, and -1 at an end */
} boundary;

static int by_moment(const void *a, const void *b) {
  return ORDER(((const boundary *)a)->time_ns, ((const boundary *)b)->time_ns);
}

/* Sets each slice's `ns`, and returns how long the runs had no job running. */
static double divide_time(run_list runs, table slices) {
  boundary *all = allocate(2 * (runs.count + slices.count), sizeof *all);
  size_t count = 0;
  for (size_t i = 0; i < runs.count; i++) {
    all[count++] = (boundary){.time_ns = runs.items[i].start_ns, .change = 1};
    all[count++] = (boundary){.time_ns = runs.items[i].end_ns, .change = -1};
  }
  for (size_t i = 0; i < slices.count; i++) {
    entry *slice = &slices.items[i];
    all[count++] = (boundary){.time_ns = slice->start_ns, .slice = slice, .change = 1};
    all[count++] = (boundary){.time_ns = slice->end_ns, .slice = slice, .change = -1};
  }
  qsort(all, count, sizeof *all, by_moment);

  double earned_ns = 0; /* by a slice that had been running all along */
  double idle_ns = 0;
  int open_slices = 0, open_runs = 0;
  for (size_t i = 0; i < count; i++) {
    const double elapsed_ns = i > 0 ? (double)(all[i].time_ns - all[i - 1].time_ns) : 0;
    if (open_slices > 0)
      earned_ns += elapsed_ns / open_slices;
    else if (open_runs > 0)
      idle_ns += elapsed_ns;
    if (all[i].slice) {
      all[i].slice->ns -= all[i].change * earned_ns;
      open_slices += all[i].change;
    } else {
      open_runs += all[i].change;
    }
  }
  free(all);
  return idle_ns;
}

/* Grouping */

static int by_job(const void *a, const void *b) {
  return ORDER(((const entry *)a)->job, ((const entry *)b)->job);
}

static int by_op(const void *a, const void *b) {
  return strcmp(((const entry *)a)->name, ((const entry *)b)->name);
}

static int by_node(const void *a, const void *b) {
  return by_op(a, b) ? by_op(a, b) : strcmp(((const entry *)a)->detail, ((const entry *)b)->detail);
}

static int by_time(const void *a, const void *b) {
  return ORDER(((const entry *)b)->ns, ((const entry *)a)->ns);
}

/* Every slice of a job has the figures of the whole. */
static void add_slice(entry *job, const entry *slice) {
  job->ns += slice->ns;
}

static void add_job(entry *row, const entry *job) {
  if (job->job < row->job) row->job = job->job;
  row->ns += job->ns;
  row->flops += job->flops;
  row->bytes += job->bytes;
  row->jobs += job->jobs;
}

/* Makes one entry of all that are equal in this order. */
static void group(table *all, int (*order)(const void *, const void *),
                  void (*add)(entry *sum, const entry *part)) {
  qsort(all->items, all->count, sizeof *all->items, order);
  size_t kept = 0;
  for (size_t i = 0; i < all->count; i++) {
    if (kept > 0 && order(&all->items[kept - 1], &all->items[i]) == 0)
      add(&all->items[kept - 1], &all->items[i]);
    else
      all->items[kept++] = all->items[i];
  }
  all->count = kept;
}

static void print_table(FILE *file, table rows, run_list runs, double idle_ns, bool nodes) {
  double total_ns = 0;
  for (size_t i = 0; i < runs.count; i++) total_ns += (double)(runs.items[i].end_ns - runs.items[i].start_ns);
  const double to_us = 1e-3 / (double)runs.count, to_percent = 100 / total_ns;
  fprintf(file, "\n%-24s %6s %10s %6s %8s %7s\n", "op", "jobs", "us", "share", "GFLOP/s", "GB/s");
  for (const entry *row = rows.items; row < rows.items + rows.count; row++) {
    const double ns = row->ns > 1 ? row->ns : 1;
    fprintf(file, "%-24s %6.0f %10.1f %5.1f%% %8.1f %7.1f", row->name, row->jobs / (double)runs.count,
            row->ns * to_us, row->ns * to_percent, row->flops / ns, row->bytes / ns);
    if (nodes && row->detail[0]) fprintf(file, "  %s", row->detail);
    fputc('\n', file);
  }
  fprintf(file, "%-31s %10.1f %5.1f%%\n", "(between jobs)", idle_ns * to_us, idle_ns * to_percent);
  fprintf(file, "%-31s %10.1f %5.1f%%\n", "(the traced run)", total_ns * to_us, 100.0);
}

void print_profile(FILE *file, sn_runtime *runtime, long runs, bool nodes) {
  table all = {0};
  sn_trace_stop(runtime);
  sn_trace_visit(runtime, collect, &all);
  run_list chosen = find_runs(all, (size_t)runs);
  if (sn_trace_dropped(runtime) > 0 && chosen.count > 0) chosen.count--; /* the oldest lacks its start */
  if (chosen.count > 0 && all.items) {
    keep_middling(&chosen);
    keep_slices_of(chosen, &all);
    const double idle_ns = divide_time(chosen, all);
    group(&all, by_job, add_slice);
    group(&all, nodes ? by_node : by_op, add_job);
    qsort(all.items, all.count, sizeof *all.items, nodes ? by_job : by_time);
    print_table(file, all, chosen, idle_ns, nodes);
  } else {
    fputs("\nThere is no profile: one run has more jobs than the trace can hold.\n", file);
  }
  free(chosen.items);
  free(all.items);
}
