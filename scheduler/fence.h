/* Fences. Each is a job that writes a resource of its own, so whatever waits for a fence is just a reader.
 *
 * A scope's fence is the root of its group. A snapshot waits on a buffer, and a combined fence on others. An
 * event's is held by the host. A fence's status is atomic, and once that is set, its failure no longer
 * changes. */
#ifndef SN_SCHEDULER_FENCE_H
#define SN_SCHEDULER_FENCE_H

#include "scheduler/pool.h"

#include <sennet/fence.h>

struct sn_fence {
  sn__signal signal;
  _Atomic int references;  /* its job holds one until it retires */
  sn__pool *pool;          /* NULL in a static fence, which is done and is not counted */
  sn__group *group;        /* a scope's */
  const char *event_label; /* an event's */
  bool combined, cancelled;
  sn__order done;
  sn__job job;
  sn__access accesses[]; /* the first is the write to `done` */
};

/* For a call that cannot even make a fence. */
extern sn_fence sn__fence_out_of_memory, sn__fence_bad_argument;

/* A fence whose job is yet to be submitted, or NULL. It has two references: the caller's and its job's. The
 * extra bytes follow its accesses. */
sn_fence *sn__fence_new(sn__pool *pool, int access_count, size_t extra_bytes);

/* Begins a group, and returns its fence or NULL. Its jobs name `&fence->job` as their parent. If the pool's
 * bound on scopes is reached, it sets `full`. */
sn_fence *sn__fence_begin_group(sn__pool *pool, const char *label, int priority, bool *full);

/* Lets the fence finish when the group's jobs have. It takes over `failure`, which may be NULL, and which
 * comes before any job's. */
void sn__fence_end_group(sn_fence *fence, sn__failure *failure);

/* A fence that is done when an access of this mode would be granted. The resource must outlive that. */
sn_fence *sn__fence_snapshot(sn__pool *pool, sn__order *resource, unsigned mode);

/* event.c: a pending event, or NULL. */
sn_event *sn__event_new(sn__pool *pool, const char *label);

/* event.c: a barrier that waits for a fence, for a scope to submit. NULL without memory. */
sn__job *sn__barrier_new(sn__pool *pool, sn_fence *fence);

/* A job that retires when a fence is done. */
typedef struct sn__watcher {
  sn__job job;
  sn__access access;
  sn_fence *fence;
} sn__watcher;

/* Submits a watcher for a fence that has a pool. It holds a reference to the fence, for `retire` to drop. */
void sn__fence_watch(sn_fence *fence, sn__watcher *watcher, const sn__job_type *type);

#endif
