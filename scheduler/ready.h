/* The jobs that a thread could start now, and which it starts first.
 *
 * Everything here needs the pool's lock. */
#ifndef SN_SCHEDULER_READY_H
#define SN_SCHEDULER_READY_H

#include "scheduler/job.h"

typedef struct sn__ready {
  struct {
    sn__ranking lanes; /* of admitted groups, oldest first, while they have a job that any thread may take */
    sn__ranking waiting; /* the same for groups that have not been admitted */
    sn__list paused;     /* started jobs that all of their threads have left for something more urgent */
    int started;         /* admitted scopes of this priority that have jobs left */
    int running;         /* jobs of this priority that threads are at */
  } levels[SN__PRIORITIES];
  int max_started;
  _Atomic size_t job_count; /* that are listed; atomic for the trace's sake */
} sn__ready;

void sn__group_init(sn__group *group, uint64_t id, int priority);

/* Keeps count of a group's jobs, and so of the started scopes. */
void sn__ready_job_known(sn__ready *ready, sn__group *group);
void sn__ready_job_finished(sn__ready *ready, sn__group *group);

/* Lists a job as SN__JOB_READY. One that was just `unblocked` goes to the front, since its operands are in
 * the cache. */
void sn__ready_add(sn__ready *ready, sn__job *job, bool unblocked);

/* The job that a thread should turn to, still listed, or NULL. `last` is the group that the thread has just
 * worked for, or NULL, and `has_small` says whether its small jobs are this thread's. */
sn__job *sn__ready_next(sn__ready *ready, sn__group *last, bool has_small);

/* Makes a listed job SN__JOB_RUNNING, and says when no thread is at it any more. */
void sn__ready_start(sn__ready *ready, sn__job *job);
void sn__ready_stop(sn__ready *ready, const sn__job *job);

/* Keeps a group's small jobs for one thread, or gives them up. */
void sn__ready_take_small(sn__ready *ready, sn__group *group, bool taken);

/* Raises the priority of a job in any state. */
void sn__ready_raise(sn__ready *ready, sn__job *job, int priority);

/* Takes off the listed jobs of a group, or for NULL all that any thread may take, and pushes them on `due`.
 */
void sn__ready_withdraw(sn__ready *ready, sn__group *group, sn__job **due);

#endif
