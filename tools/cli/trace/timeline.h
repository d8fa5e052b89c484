/* A saved trace, as `sennet trace` sees it: records from the file, and the graph of tasks that they imply.
 *
 * A task is a job or a wait. A job with children is several: one for each time that it ran, and a join that
 * ends when they all have. Times are in nanoseconds since the trace started. */
#ifndef SENNET_CLI_TIMELINE_H
#define SENNET_CLI_TIMELINE_H

#include "cli.h"

typedef enum event_kind {
  JOB,
  SKIPPED_JOB,
  JOIN,
  PIN,
  EVENT,
  FENCE,
  SCOPE,
  HOST_SPAN,
  THREAD_NAME
} event_kind;

/* The scope of the jobs that the runtime makes for itself, such as packing. */
enum { RUNTIME_SCOPE = 0 };

/* One slice of a job, one span, or a thread's name. */
typedef struct record {
  event_kind kind;
  int thread;
  char *name, *node;
  char *status, *failure; /* how and why a scope or a wait failed, or a job was skipped; or "" */
  int64_t begin, end;     /* `end` is -1 while a span is open */
  int64_t nested;         /* how much of it went to the slices inside it */
  int64_t queued;
  int64_t id, job, parent, scope, width;
  int64_t *after; /* the jobs that had to be done first, for their data or for a buffer */
  size_t after_count;
} record;

typedef struct task task;

typedef struct task_list {
  task **items;
  size_t count;
} task_list;

struct task {
  event_kind kind;
  const record *slices; /* in the order in which they began */
  size_t slice_count;
  int64_t job, parent, scope;
  int64_t begin, end, queued;
  int64_t work;  /* on all threads together */
  int64_t busy;  /* how long at least one thread was on it */
  int64_t width; /* how many threads it could use */
  task_list needs, feeds;

  /* A simulation's own. */
  size_t unmet;
  double left, finish;
};

typedef struct timeline {
  record *records;
  size_t record_count;
  int64_t threads, dropped;
  task *tasks; /* by job, and then by time */
  size_t task_count;
  task_list by_scope; /* by scope, and then by time */
} timeline;

static inline int64_t earlier(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static inline int64_t later(int64_t a, int64_t b) {
  return a > b ? a : b;
}

static inline int compare_numbers(int64_t a, int64_t b) {
  return (a > b) - (a < b);
}

static inline bool is_wait(event_kind kind) {
  return kind == PIN || kind == EVENT || kind == FENCE;
}

static inline double in_ms(double ns) {
  return ns / 1e6;
}

/* read.c and graph.c. The caller must free the timeline, also after a failure. */

bool read_records(const char *path, timeline *self, sn_error *error);
void build_graph(timeline *self);
void free_timeline(timeline *self);

/* A part of `by_scope`. */
task_list tasks_of(const timeline *self, int64_t scope);

/* path.c */

/* What a scope's time went to. */
typedef enum cause {
  OWN_JOBS,
  OTHER_JOBS,
  NO_THREAD,
  NOT_SUBMITTED,
  HELD_PIN,
  OPEN_EVENT,
  OPEN_FENCE,
  CAUSE_COUNT
} cause;

/* The part of a task that lies on a path. */
typedef struct step {
  const task *task;
  int64_t begin, end;
  int64_t delay; /* since the step before */
} step;

/* The chain of tasks that ended the scope when it did. `spent` adds up to the scope's time. */
typedef struct critical_path {
  step *steps; /* in order; for the caller to free */
  size_t count;
  int64_t spent[CAUSE_COUNT];
} critical_path;

critical_path find_critical_path(const timeline *self, const record *scope);

/* simulate.c. Both take one scope's tasks, and leave out its waits and what other scopes do for it. */

double simulate(task_list tasks, int64_t threads);

/* The time on as many threads as the tasks could use. */
double find_span(task_list tasks);

/* svg.c */

typedef struct scope_list {
  const record **items; /* in the order in which they began */
  size_t count;
} scope_list;

/* Draws the scopes, and marks the slowest one's critical path. */
void draw_timeline(FILE *file, const timeline *trace, scope_list scopes);

#endif
