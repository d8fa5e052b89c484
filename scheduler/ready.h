/* The work that a thread could take now, and which it takes first.
 *
 * Everything here needs the pool's lock. */
#ifndef SN_SCHEDULER_READY_H
#define SN_SCHEDULER_READY_H

#include "scheduler/job.h"

enum { SN__NO_WORK = -1 };

typedef struct sn__ready {
  struct {
    sn__list lanes;   /* of admitted groups, oldest first */
    sn__list waiting; /* lanes of groups that have not been admitted, oldest first */
    sn__list split;   /* started jobs with tiles to spare */
    int started;      /* admitted scopes of this priority that have jobs left */
  } levels[SN__PRIORITIES];
  int max_started;
  const sn__group *streamed; /* its small jobs are kept for the worker that follows it: see stream.h */
  _Atomic size_t job_count;  /* in all lanes; atomic for the trace's sake */
} sn__ready;

void sn__group_init(sn__group *group, uint64_t id, int priority);

/* Keeps count of a group's jobs, and so of the started scopes. */
void sn__ready_job_known(sn__ready *ready, sn__group *group);
void sn__ready_job_finished(sn__ready *ready, sn__group *group);

/* Lists a job that is SN__JOB_READY or SN__JOB_SPLIT, and takes it off again. A job that was just `unblocked`
 * goes to the front, since its operands are in the cache. */
void sn__ready_add(sn__ready *ready, sn__job *job, bool unblocked);
void sn__ready_remove(sn__ready *ready, sn__job *job);

/* The job that a thread should turn to, still listed, or NULL. The thread last worked for the group with id
 * `last_group`. While `others_run`, the cap on started scopes holds. */
sn__job *sn__ready_next(sn__ready *ready, uint64_t last_group, bool others_run);

/* Counts the group as started, when a thread takes one of its jobs. */
void sn__ready_admit(sn__ready *ready, sn__group *group);

/* Takes off every listed job of a group, or of all groups for NULL, that no thread is at, and pushes it on
 * `due`. */
void sn__ready_withdraw(sn__ready *ready, sn__group *group, sn__job **due);

static inline bool sn__ready_is_empty(const sn__ready *ready) {
  for (int level = 0; level < SN__PRIORITIES; level++)
    if (ready->levels[level].split.first) return false;
  return atomic_load_explicit(&ready->job_count, memory_order_relaxed) == 0;
}

/* The tiles that `claims` leaves in the first or the second half of a stage. A late claim makes it negative.
 */
static inline int64_t sn__tiles_left(sn__tiles tiles, uint64_t claims, int half) {
  return (int64_t)((tiles.count + !half) / 2) - (int64_t)(uint32_t)(claims >> (32 * half));
}

/* Whether threads have claimed all the tiles of a job's stage. */
static inline bool sn__job_is_claimed(const sn__job *job) {
  uint64_t claims = atomic_load_explicit(&job->claims, memory_order_relaxed);
  return sn__tiles_left(job->tiles, claims, 0) <= 0 && sn__tiles_left(job->tiles, claims, 1) <= 0;
}

static inline bool sn__job_is_small(const sn__ready *ready, const sn__job *job) {
  return (job->flags & SN__JOB_SMALL) || ((job->flags & SN__JOB_REPEATS) && job->group == ready->streamed);
}

static inline int sn__job_priority(const sn__job *job) {
  return atomic_load_explicit(&job->priority, memory_order_relaxed);
}

#endif
