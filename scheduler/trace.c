#include "scheduler/trace.h"

#include <string.h>

enum { DEFAULT_CAPACITY = 1 << 16 };

static _Thread_local int thread_number;

static int this_thread(void) {
  static _Atomic int next_host_thread = SN__FIRST_HOST_THREAD;
  if (thread_number == 0)
    thread_number = atomic_fetch_add_explicit(&next_host_thread, 1, memory_order_relaxed);
  return thread_number;
}

void sn__trace_name_worker(int index) {
  thread_number = index + 1;
}

void sn__copy_name(char *to, size_t size, const char *name) {
  size_t length = name ? strnlen(name, size - 1) : 0;
  while (length > 0 && (name[length] & 0xc0) == 0x80) length--;
  if (length > 0) memcpy(to, name, length);
  to[length] = '\0';
}

bool sn__trace_init(sn__trace *trace, sn__heap *heap, int threads) {
  trace->heap = heap;
  trace->threads = threads;
  return uv_mutex_init(&trace->lock) == 0;
}

void sn__trace_destroy(sn__trace *trace) {
  sn__free(trace->ring);
  uv_mutex_destroy(&trace->lock);
}

void sn__trace_add_counter(sn__trace *trace, const char *name, const _Atomic size_t *value) {
  trace->counters[trace->counter_count].name = name;
  trace->counters[trace->counter_count++].value = value;
}

sn_status sn__trace_start(sn__trace *trace, const sn_trace_options *options, sn_error *error) {
  sn_trace_options settings;
  sn_error fault;
  if (!sn__read_options(&settings, sizeof settings, options, &fault))
    return sn__error(error, fault.code, "%s", fault.message);
  size_t capacity = settings.capacity ? settings.capacity : DEFAULT_CAPACITY;
  sn__slice *ring =
      capacity < SIZE_MAX / sizeof *ring ? sn__alloc(trace->heap, capacity * sizeof *ring) : NULL;
  if (!ring) return sn__error(error, SN_ERROR_OUT_OF_MEMORY, "out of memory for %zu trace events", capacity);
  sn__lock(&trace->lock);
  sn__slice *old = trace->ring;
  trace->ring = ring;
  trace->capacity = capacity;
  trace->recorded = 0;
  trace->start_ns = uv_hrtime();
  atomic_store_explicit(&trace->on, true, memory_order_relaxed);
  sn__unlock(&trace->lock);
  sn__free(old);
  return SN_OK;
}

static uint64_t dropped(const sn__trace *trace) {
  return trace->recorded > trace->capacity ? trace->recorded - trace->capacity : 0;
}

uint64_t sn__trace_dropped(sn__trace *trace) {
  sn__lock(&trace->lock);
  uint64_t count = dropped(trace);
  sn__unlock(&trace->lock);
  return count;
}

uint64_t sn__trace_origin(sn__trace *trace) {
  sn__lock(&trace->lock);
  const uint64_t origin = trace->start_ns;
  sn__unlock(&trace->lock);
  return origin;
}

static sn__slice *append(sn__trace *trace, const sn__slice *event) {
  sn__slice *place = &trace->ring[trace->recorded++ % trace->capacity];
  *place = *event;
  return place;
}

/* With no job, the event has no uses. */
static void record(sn__trace *trace, const sn__slice *event, const sn__job *job) {
  sn__lock(&trace->lock);
  sn__slice *place = append(trace, event);
  for (int i = 0, count = 0; job && i < job->access_count; i++) {
    const sn__access *access = &job->accesses[i];
    if (!access->order) continue;
    if (count == SN__EVENT_USES) {
      place = append(trace, &(sn__slice){.kind = SN__EVENT_MORE_USES});
      count = 0;
    }
    place->resources[count] = (uintptr_t)access->resource;
    place->modes[count++] = access->mode;
  }
  sn__unlock(&trace->lock);
}

static void describe(const sn__job *job, sn__slice *event) {
  event->end_ns = uv_hrtime();
  event->scope = job->group->id;
  event->job = job->id;
  event->parent = job->parent ? job->parent->id : 0;
  event->barrier = job->barrier_id;
  event->width = job->tiles.count;
  memcpy(event->label, job->group->label, sizeof event->label);
  job->type->describe(job, event);
}

void sn__trace_job(sn__trace *trace, const sn__job *job, uint64_t start_ns, bool starts) {
  sn__slice slice = {
      .kind = SN__EVENT_SLICE, .thread = this_thread(), .start_ns = start_ns, .starts = starts};
  slice.queued_ns = starts && job->ready_ns ? start_ns - job->ready_ns : 0;
  describe(job, &slice);
  for (int i = 0; i < trace->counter_count; i++)
    slice.counters[i] = atomic_load_explicit(trace->counters[i].value, memory_order_relaxed);
  record(trace, &slice, starts ? job : NULL);
}

static void note_failure(sn__slice *event, const sn__failure *failure) {
  event->status = (unsigned char)(failure ? failure->code : SN_OK);
  sn__copy_name(event->failure, sizeof event->failure, failure ? failure->message : NULL);
}

static void record_wait(sn__trace *trace, const sn__job *job) {
  sn__slice wait = {.category = "wait", .start_ns = job->ready_ns, .starts = true};
  wait.kind = job->flags & SN__JOB_ROOT ? SN__EVENT_SCOPE : SN__EVENT_WAIT;
  wait.is_inert = job->flags & SN__JOB_INERT;
  describe(job, &wait);
  note_failure(&wait, job->failure);
  record(trace, &wait, job);
}

/* It takes no time, but links the scope that it fails to what it waited for. */
static void record_skipped(sn__trace *trace, const sn__job *job) {
  sn__slice skipped = {.kind = SN__EVENT_WAIT, .starts = true};
  describe(job, &skipped);
  skipped.category = "skipped";
  skipped.start_ns = skipped.end_ns;
  skipped.queued_ns = job->ready_ns ? skipped.end_ns - job->ready_ns : 0;
  note_failure(&skipped, job->failure);
  record(trace, &skipped, job);
}

void sn__trace_finish(sn__trace *trace, const sn__job *job) {
  if (job->type->is_wait)
    record_wait(trace, job);
  else if (job->type->run && !job->started)
    record_skipped(trace, job);
}

void sn__trace_span(sn__trace *trace, const char *name, uint64_t start_ns) {
  sn__slice span = {.category = "host", .kind = SN__EVENT_SPAN, .end_ns = uv_hrtime()};
  span.start_ns = start_ns < span.end_ns ? start_ns : span.end_ns;
  sn__copy_name(span.name, sizeof span.name, name);
  record(trace, &span, NULL);
}

bool sn__trace_copy(sn__trace *trace, sn__events *events) {
  sn__lock(&trace->lock);
  *events = (sn__events){.dropped = dropped(trace), .origin_ns = trace->start_ns};
  events->count = (size_t)(trace->recorded - events->dropped);
  events->items = sn__alloc(trace->heap, events->count * sizeof *events->items);
  for (size_t i = 0; events->items && i < events->count; i++)
    events->items[i] = trace->ring[(events->dropped + i) % trace->capacity];
  sn__unlock(&trace->lock);
  if (!events->items || !sn__events_link(events, trace->heap)) return false;
  for (sn__slice *event = events->items; event < events->items + events->count; event++) {
    event->start_ns = event->start_ns > events->origin_ns ? event->start_ns - events->origin_ns : 0;
    event->end_ns = event->end_ns > events->origin_ns ? event->end_ns - events->origin_ns : 0;
  }
  return true;
}

void sn__events_free(sn__events *events) {
  sn__free(events->items);
  sn__free(events->edges);
}
