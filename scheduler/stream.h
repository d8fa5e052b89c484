/* A stream: a scope that submits tiny jobs as fast as a worker runs them.
 *
 * Sharing the graph between two cores would cost several times more than such jobs do. So one worker follows
 * the stream, and keeps the graph in its own cache. The scope leaves its jobs in a mailbox. The finished ones
 * go back the same way, for the scope's thread to retire, since the references that they hold are in that
 * thread's cache. A job that has nothing to wait for is run from its brief, and is not listed in the graph.
 *
 * This changes no order, since sn__pool_lock first lists the running job, and then those in the mailbox. Only
 * small jobs go this way, and those of one group run one at a time in any case. Jobs that were wrongly
 * presumed small end the stream after two of them, or a few more if they take under a few milliseconds, and
 * it does not form again until tiny ones have made up for the time. */
#ifndef SN_SCHEDULER_STREAM_H
#define SN_SCHEDULER_STREAM_H

#include "scheduler/mailbox.h"
#include "scheduler/pace.h"

typedef struct sn__stream {
  sn__mailbox mailbox;

  /* Under the pool's lock. */
  sn__job *unlisted;    /* the job that is running outside the graph, if any */
  bool retires_at_once; /* nothing is handed back, since a limit makes the memory that jobs hold matter */
  bool is_eager;        /* for tests: a stream forms at the first small job, and keeps going at any pace */
  bool may_grow;        /* the scope has not ended */
  sn__list skipped;     /* jobs that finished as another thread drained them, for the worker to retire */
} sn__stream;

/* Leaves a scope's own job in the mailbox if its group is followed, or returns false. It needs no lock.
 * `unused` is as for sn__mailbox_post. */
bool sn__stream_post(sn__pool *pool, sn__job *job, sn__job **unused);

/* The rest need the pool's lock. */

/* Brings the graph up to date with the stream. */
void sn__stream_drain(sn__pool *pool);

/* Notes a job that a worker is about to run, and says whether a stream has formed. */
bool sn__stream_forms(const sn__pool *pool, sn__pace *pace, const sn__job *job);

/* Runs that job, and then follows its group for as long as the pace holds and nothing else calls. */
struct sn__runner;
void sn__stream_follow(sn__pool *pool, struct sn__runner *runner, sn__job *job);

#endif
