/* Orders the jobs that touch one resource.
 *
 * A reader waits for the last write. A writer waits for that write and for every read since.
 * Everything here needs the pool's lock. */
#ifndef SN_SCHEDULER_ORDER_H
#define SN_SCHEDULER_ORDER_H

#include "scheduler/job.h"

/* Lists all of a job's accesses, and counts in `blockers` those that must wait. */
void sn__order_join(sn__job *job);

/* Takes a finished job's accesses off their lists, and leaves its outcome on what it wrote. Each job that
 * this leaves with no blocker is pushed on `due`. The accesses need not have been granted. */
void sn__order_leave(sn__job *job, sn__job **due);

/* Takes one blocker off a job, and pushes it on `due` if that was the last. */
static inline void sn__job_unblock(sn__job *job, sn__job **due) {
  if (--job->blockers > 0) return;
  job->next_due = *due;
  *due = job;
}

/* Whether an access would be granted at once. */
bool sn__order_admits(const sn__order *order, unsigned mode);

/* Calls `visit` for the jobs that `job` waits for directly, or enough of them that each one below `priority`
 * is reached if `visit` goes on from there. */
void sn__order_each_blocker(const sn__job *job, int priority, void (*visit)(sn__job *blocker, void *context),
                            void *context);

/* Gives a running job zeroed orders, one for each access. Its children that name the same resources are
 * listed there, so they take the job's place and are ordered only among themselves. */
void sn__order_lend(sn__job *job, sn__order *lent_orders);

/* Whether a job reads a resource, writes it, both or neither. It needs no lock while the job runs. */
unsigned sn__order_mode(const sn__job *job, const sn__order *resource);

#endif
