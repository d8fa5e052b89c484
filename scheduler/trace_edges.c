/* Works out which traced jobs had to follow which. Jobs that conflict on a resource never overlap, so its
 * uses in the order of time are in the order of submission, as far as that matters. */
#include "scheduler/trace.h"

#include <stdlib.h>

#define NO_EVENT SIZE_MAX

/* An event under a key to sort by: its use of a resource, its job, or its scope. */
typedef struct entry {
  uint64_t key, time;
  size_t event;
  unsigned mode;
} entry;

typedef struct listing {
  entry *entries;
  size_t count;
} listing;

typedef struct linker {
  sn__events *events;
  sn__heap *heap;
  listing uses, jobs, scopes;
  bool has_memory;
} linker;

static int compare_numbers(uint64_t a, uint64_t b) {
  return (a > b) - (a < b);
}

static int compare_entries(const void *a, const void *b) {
  const entry *x = a, *y = b;
  if (x->key != y->key) return compare_numbers(x->key, y->key);
  return x->time != y->time ? compare_numbers(x->time, y->time) : compare_numbers(x->event, y->event);
}

static int compare_edges(const void *a, const void *b) {
  const sn__edge *x = a, *y = b;
  if (x->to != y->to) return compare_numbers(x->to, y->to);
  return x->from != y->from ? compare_numbers(x->from, y->from) : x->is_reuse - y->is_reuse;
}

/* A wait may begin long before its turn, so it counts from its end. */
static void list_events(linker *self) {
  size_t owner = NO_EVENT;
  for (size_t i = 0; i < self->events->count; i++) {
    const sn__slice *event = &self->events->items[i];
    if (event->kind != SN__EVENT_MORE_USES) owner = i;
    if (owner == NO_EVENT) continue;
    const sn__slice *first = &self->events->items[owner];
    const uint64_t time = first->kind == SN__EVENT_SLICE ? first->start_ns : first->end_ns;
    for (int k = 0; k < SN__EVENT_USES && event->resources[k]; k++)
      self->uses.entries[self->uses.count++] =
          (entry){.key = event->resources[k], .time = time, .event = owner, .mode = event->modes[k]};
    if (event->job == 0) continue;
    self->jobs.entries[self->jobs.count++] = (entry){.key = event->job, .time = event->end_ns, .event = i};
    self->scopes.entries[self->scopes.count++] =
        (entry){.key = event->scope, .time = event->end_ns, .event = i};
  }
  qsort(self->uses.entries, self->uses.count, sizeof(entry), compare_entries);
  qsort(self->jobs.entries, self->jobs.count, sizeof(entry), compare_entries);
  qsort(self->scopes.entries, self->scopes.count, sizeof(entry), compare_entries);
}

/* The last event with a key that had ended by a time, or NO_EVENT. */
static size_t last_with(const listing *sorted, uint64_t key, uint64_t time) {
  const entry bound = {.key = key, .time = time, .event = NO_EVENT};
  size_t low = 0, high = sorted->count;
  while (low < high) {
    const size_t middle = low + (high - low) / 2;
    if (compare_entries(&sorted->entries[middle], &bound) < 0)
      low = middle + 1;
    else
      high = middle;
  }
  return low > 0 && sorted->entries[low - 1].key == key ? sorted->entries[low - 1].event : NO_EVENT;
}

static void add_edge(linker *self, size_t from, size_t to, bool is_reuse) {
  sn__events *events = self->events;
  if (from == NO_EVENT || from == to) return;
  if (sn__grow(self->heap, &events->edges, events->edge_count, sizeof *events->edges))
    events->edges[events->edge_count++] = (sn__edge){.from = from, .to = to, .is_reuse = is_reuse};
  else
    self->has_memory = false;
}

/* An edge leaves a job at its last slice, and a scope at its last job. A parent that is still running has
 * none to its child. */
static void link_uses(linker *self, const entry *from, const entry *to, bool is_reuse) {
  const sn__slice *source = &self->events->items[from->event];
  const size_t last = source->kind == SN__EVENT_SCOPE ? last_with(&self->scopes, source->scope, to->time)
                                                      : last_with(&self->jobs, source->job, to->time);
  if (source->job == 0 || source->job != self->events->items[to->event].parent)
    add_edge(self, last, to->event, is_reuse);
}

static void link_resources(linker *self) {
  const entry *write = NULL, *reads = self->uses.entries; /* the last write, and the first use since */
  const entry *inert = NULL; /* the last pin since then that was to write, and gave up */
  for (const entry *use = self->uses.entries; use < self->uses.entries + self->uses.count; use++) {
    if (use == self->uses.entries || use[-1].key != use->key || (use[-1].mode & SN__DESTROYS) ||
        (use->mode & SN__CREATES)) {
      write = NULL;
      inert = NULL;
      reads = use;
    }
    if (self->events->items[use->event].is_inert) {
      if (use->mode & SN__WRITES) inert = use;
      continue;
    }
    if (inert) link_uses(self, inert, use, true);
    const bool waits_for_reads = use->mode & (SN__WRITES | SN__TRAILS);
    if (write && ((use->mode & SN__READS) || reads == use))
      link_uses(self, write, use, !(use->mode & SN__READS));
    for (const entry *read = reads; waits_for_reads && read < use; read++) link_uses(self, read, use, true);
    if (use->mode & SN__WRITES) {
      write = use;
      inert = NULL;
    }
    if (waits_for_reads) reads = use + 1;
  }
}

static void drop_repeats(sn__events *events) {
  size_t kept = 0;
  if (events->edge_count > 0) qsort(events->edges, events->edge_count, sizeof *events->edges, compare_edges);
  for (size_t i = 0; i < events->edge_count; i++) {
    const sn__edge edge = events->edges[i];
    if (kept == 0 || edge.to != events->edges[kept - 1].to || edge.from != events->edges[kept - 1].from)
      events->edges[kept++] = edge;
  }
  events->edge_count = kept;
}

bool sn__events_link(sn__events *events, sn__heap *heap) {
  entry *entries = sn__calloc(heap, events->count, (SN__EVENT_USES + 2) * sizeof *entries);
  if (!entries) return false;
  linker self = {.events = events,
                 .heap = heap,
                 .jobs = {entries},
                 .scopes = {entries + events->count},
                 .uses = {entries + 2 * events->count},
                 .has_memory = true};
  list_events(&self);
  link_resources(&self);
  for (size_t i = 0; i < events->count; i++) {
    const sn__slice *event = &events->items[i];
    if (event->starts && event->barrier)
      add_edge(&self, last_with(&self.jobs, event->barrier, UINT64_MAX), i, false);
  }
  drop_repeats(events);
  sn__free(entries);
  return self.has_memory;
}
