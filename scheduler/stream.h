/* A stream: a scope that submits tiny jobs as fast as a worker runs them.
 *
 * Sharing the graph between two cores would cost several times more than such jobs do. So one worker follows
 * the stream, and keeps the graph in its own cache. The scope leaves its jobs in a mailbox, from which the
 * worker takes a batch at a time. The finished ones go back the same way, for the scope's thread to retire,
 * since the references that they hold are in that thread's cache.
 *
 * This changes no order, since sn__pool_lock first empties the mailbox into the graph. Only small jobs go
 * this way, and those of one group run one at a time in any case. A job that was wrongly presumed small ends
 * the stream when it returns, or a few jobs later if it took under a few milliseconds. */
#ifndef SN_SCHEDULER_STREAM_H
#define SN_SCHEDULER_STREAM_H

#include "scheduler/heap.h"
#include "scheduler/job.h"

enum { SN__STREAM_BATCH = 128 };

typedef struct sn__parcels {
  int count;
  struct sn__parcel {
    sn__job *job;
    size_t bytes; /* to prefetch */
  } items[SN__STREAM_BATCH];
} sn__parcels;

typedef struct sn__stream {
  /* The group that is followed, or NULL. It is only compared, since it may have gone. Writing it takes both
   * locks. */
  _Alignas(SN__CACHE_LINE) const sn__group *_Atomic group;

  /* The mailbox. Its lock comes after the pool's. */
  _Alignas(SN__CACHE_LINE) uv_mutex_t lock;
  sn__parcels submitted, spent;

  /* The worker's side, under the pool's lock. */
  _Alignas(SN__CACHE_LINE) int next; /* the first of `taken` that is not in the graph */
  bool retires_at_once; /* nothing is handed back, since a limit makes the memory that jobs hold matter */
  bool is_eager;        /* for tests: one small job is enough to form a stream */
  bool may_grow;        /* the scope has not ended */
  sn__parcels taken, finished;
  sn__list skipped; /* jobs that finished as another thread drained them, for the worker to retire */
} sn__stream;

/* How quickly a worker has been getting through the jobs of one group. */
typedef struct sn__pace {
  uint64_t group_id, since_ns, lead_ns;
  uint64_t untimed, tick_ns; /* the jobs since `since_ns`, and the coarse clock then */
} sn__pace;

/* Leaves a scope's own job in the mailbox if its group is followed, or returns false. It needs no lock. */
bool sn__stream_post(sn__pool *pool, sn__job *job);

/* The rest need the pool's lock. */

/* Brings the graph up to date with the mailbox. */
void sn__stream_drain(sn__pool *pool);

/* Notes a job that a worker is about to run, and says whether a stream has formed. */
bool sn__stream_forms(const sn__pool *pool, sn__pace *pace, const sn__job *job);

/* Runs that job, and then follows its group for as long as the pace holds and nothing else calls. */
struct sn__runner;
void sn__stream_follow(sn__pool *pool, struct sn__runner *runner, sn__job *job);

#endif
