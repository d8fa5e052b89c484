/* The trace's ring of events.
 *
 * Any thread may record, under any other lock: the ring has its own. While the trace is off, the whole cost
 * is one relaxed load. Events hold copies of their names, since the ring outlives models and scopes. The
 * edges between jobs are not kept: they follow from what each job touched, when the ring is read. */
#ifndef SN_SCHEDULER_TRACE_H
#define SN_SCHEDULER_TRACE_H

#include "scheduler/job.h"

#include <sennet/trace.h>

enum { SN__TRACE_COUNTERS = 2, SN__EVENT_USES = 4, SN__FIRST_HOST_THREAD = 1001 };

typedef enum sn__event_kind {
  SN__EVENT_SLICE,
  SN__EVENT_WAIT,     /* a job that took no thread: a pin, an event, a fence, or one that was skipped */
  SN__EVENT_SCOPE,    /* the same for a group's root */
  SN__EVENT_SPAN,     /* the host's own */
  SN__EVENT_MORE_USES /* of the event before it */
} sn__event_kind;

/* A job's `describe` fills in the fields before the blank line. */
struct sn__slice {
  const char *category; /* static */
  char name[SN__LABEL_BYTES], node[48];
  union {
    char shapes[96];
    char failure[96]; /* the message, for a wait or a scope that has a `status` */
  };
  float flops, bytes;

  sn__event_kind kind;
  int thread;
  char label[SN__LABEL_BYTES];
  uint64_t scope, job, parent, barrier;
  uint64_t start_ns, end_ns, queued_ns;
  size_t counters[SN__TRACE_COUNTERS];
  bool starts;          /* its job, whose uses it then has */
  bool is_inert;        /* a pin that held others up, but wrote nothing */
  unsigned char status; /* of a wait or a scope */
  uint32_t width; /* the threads that the job could keep busy: its tiles, unless `describe` knows better */
  unsigned char modes[SN__EVENT_USES];
  uintptr_t resources[SN__EVENT_USES]; /* 0 past the last */
};

typedef struct sn__trace {
  _Atomic bool on;
  sn__heap *heap;
  int threads, counter_count;
  struct {
    const char *name;
    const _Atomic size_t *value;
  } counters[SN__TRACE_COUNTERS];

  uv_mutex_t lock; /* guards the rest */
  sn__slice *ring;
  size_t capacity;
  uint64_t recorded; /* since the start */
  uint64_t start_ns;
} sn__trace;

static inline bool sn__trace_is_on(const sn__trace *trace) {
  return atomic_load_explicit(&trace->on, memory_order_relaxed);
}

bool sn__trace_init(sn__trace *trace, sn__heap *heap, int threads);
void sn__trace_destroy(sn__trace *trace);

/* Samples a value with each slice. Only before any thread records. */
void sn__trace_add_counter(sn__trace *trace, const char *name, const _Atomic size_t *value);

/* Numbers the calling thread as a worker. Other threads get numbers as they first record. */
void sn__trace_name_worker(int index);

sn_status sn__trace_start(sn__trace *trace, const sn_trace_options *options, sn_error *error);
uint64_t sn__trace_dropped(sn__trace *trace);
uint64_t sn__trace_origin(sn__trace *trace);

/* Each records something that ends now: this thread's slice of a job, or a span of the host's. */
void sn__trace_job(sn__trace *trace, const sn__job *job, uint64_t start_ns, bool starts);
void sn__trace_span(sn__trace *trace, const char *name, uint64_t start_ns);

/* Records a job that is finishing, if it has no slices: a wait, or one that was skipped. */
void sn__trace_finish(sn__trace *trace, const sn__job *job);

/* Copies as much of a name as fits, and no part of a UTF-8 character. NULL is "". */
void sn__copy_name(char *to, size_t size, const char *name);

/* One event had to follow another. Both are places in a copy of the ring. */
typedef struct sn__edge {
  size_t from, to; /* the first's last event, and the one that starts the second */
  bool is_reuse;   /* it was only to write what the other used, and not to read what that wrote */
} sn__edge;

/* A copy of the ring, oldest first, with times counted from the start. */
typedef struct sn__events {
  sn__slice *items;
  size_t count;
  sn__edge *edges; /* in the order of `to` */
  size_t edge_count;
  uint64_t dropped, origin_ns;
} sn__events;

/* Free the copy even if that fails, for lack of memory. */
bool sn__trace_copy(sn__trace *trace, sn__events *events);
void sn__events_free(sn__events *events);

/* trace_edges.c */

bool sn__events_link(sn__events *events, sn__heap *heap);

/* trace_export.c */

sn_status sn__trace_visit(sn__trace *trace, void (*visit)(const sn_trace_slice *slice, void *user),
                          void *user);
sn_status sn__trace_save_json(sn__trace *trace, const char *path, sn_error *error);
sn_status sn__trace_save_graph(sn__trace *trace, const sn__group *group, const char *path, sn_error *error);

#endif
