/* The trace: which job ran when, on which thread, and what it waited for.
 *
 * Events go into a ring, which keeps the newest. Tracing can start and stop at any time, and the ring can be
 * read at any time. Reading works on a copy and waits for no job, so a job or a callback may do it too. It
 * takes as long as the caller's output does. */
#ifndef SENNET_TRACE_H
#define SENNET_TRACE_H

#include <sennet/base.h>

SN_BEGIN_DECLS

typedef struct sn_trace_options {
  size_t size;
  size_t capacity; /* in events, of about 350 bytes each; 65,536 by default */
} sn_trace_options;

/* Empties the ring and starts recording. */
SN_API sn_status sn_trace_start(sn_runtime *runtime, const sn_trace_options *options, sn_error *error);

/* Stops recording, and keeps the ring. */
SN_API void sn_trace_stop(sn_runtime *runtime);

/* Now, on the trace's clock, which is CLOCK_MONOTONIC in nanoseconds. */
SN_API uint64_t sn_trace_clock(void);

/* The time on that clock at which the trace last started, from which its times count. */
SN_API uint64_t sn_trace_origin(sn_runtime *runtime);

/* Records a span of the host's own, such as rendering, from `start_ns` on that clock until now. The trace
 * shows the name's first 31 bytes. While it is off, this does nothing. */
SN_API void sn_trace_span(sn_runtime *runtime, const char *name, uint64_t start_ns);

/* How many events have been overwritten since the start. */
SN_API uint64_t sn_trace_dropped(sn_runtime *runtime);

/* Writes the ring as Chrome trace JSON, for Perfetto. Blocks on the file, which appears whole or not at all.
 */
SN_API sn_status sn_trace_save(sn_runtime *runtime, const char *path, sn_error *error);

/* Writes the traced jobs of the scope behind `scope_fence`, and the data edges between them, for Graphviz.
 * Blocks on the file, which appears whole or not at all. */
SN_API sn_status sn_trace_save_graph(sn_runtime *runtime, const sn_fence *scope_fence, const char *path,
                                     sn_error *error);

/* One thread's stretch of work on one job. Later versions may add fields at the end. */
typedef struct sn_trace_slice {
  const char *name;     /* the op */
  const char *category; /* "op", "convert", "pack", "free" or "host" */
  const char *node;     /* the model's node, or "" */
  const char *shapes;   /* "f32[2x3] f32[3x4] -> f32[2x4]" */
  const char *scope;    /* the scope's label */
  uint64_t job;         /* the same in all slices of one job */
  uint64_t start_ns;    /* since the trace started */
  uint64_t duration_ns;
  uint64_t queued_ns; /* how long the job had been ready */
  double flops;       /* of the whole job */
  double bytes;       /* that the whole job reads and writes */
  int thread;
  uint64_t scope_id; /* in the order in which scopes began; 0 for the runtime's own jobs */
  uint64_t parent;   /* the job whose child this is, or 0 */
  /* In one slice of each job: the traced jobs and waits that it had to follow. They wrote what it reads, or
   * used what it writes. */
  size_t predecessor_count;
  const uint64_t *predecessors;
} sn_trace_slice;

/* Calls `visit` on this thread for each slice in the ring, in the order in which they ended. A slice is
 * borrowed for the call, which may use any function. */
SN_API sn_status sn_trace_visit(sn_runtime *runtime, void (*visit)(const sn_trace_slice *slice, void *user),
                                void *user);

SN_END_DECLS
#endif
