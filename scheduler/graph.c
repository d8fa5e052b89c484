/* Moves jobs from submitted to finished. One change can finish any number of jobs in turn, so each walk keeps
 * its own list of the jobs that are due, and nothing recurses. */
#include "scheduler/order.h"
#include "scheduler/pool.h"

static sn__job *take_due(sn__job **due) {
  sn__job *job = *due;
  if (job) *due = job->next_due;
  return job;
}

/* Barriers */

static void follow_barrier(sn__job *job) {
  sn__group *group = job->group;
  job->barrier_id = group->barrier_id;
  job->barrier = group->barrier;
  if (job->barrier) {
    job->blockers++;
    sn__list_append(&job->barrier->followers, &job->link);
  } else if (!job->failure) {
    job->failure = sn__failure_retain(group->barrier_failure);
  }
  if (!(job->flags & SN__JOB_BARRIER)) return;
  group->barrier = SN__CONTAINER(job, sn__barrier, job);
  group->barrier_id = job->id;
}

static void lift_barrier(sn__barrier *barrier, sn__job **due) {
  sn__group *group = barrier->job.group;
  if (group->barrier == barrier) group->barrier = NULL;
  if (!group->barrier_failure) group->barrier_failure = sn__failure_retain(barrier->job.failure);
  while (barrier->followers.first) {
    sn__job *job = SN__CONTAINER(sn__list_take(&barrier->followers), sn__job, link);
    if (!job->failure) job->failure = sn__failure_retain(barrier->job.failure);
    job->barrier = NULL;
    sn__job_unblock(job, due);
  }
}

/* Finishing */

void sn__graph_queue_callback(sn__pool *pool, sn__job *job) {
  if (atomic_load_explicit(&pool->closed, memory_order_relaxed)) {
    sn__list_append(&pool->finished, &job->link);
    return;
  }
  if (job->parent) job->parent->holds++; /* until sn__graph_child_retired */
  sn__list_append(&pool->callbacks[SN__PRIORITIES - 1 - job->callback_delay], &job->link);
  sn__this_thread.callbacks_queued++;
}

static void finish(sn__pool *pool, sn__job *job, sn__job **due) {
  sn__job *parent = job->parent;
  if (sn__trace_is_on(&pool->trace)) sn__trace_finish(&pool->trace, job);
  sn__order_leave(job, due);
  if (job->flags & SN__JOB_BARRIER) lift_barrier(SN__CONTAINER(job, sn__barrier, job), due);
  if (parent) {
    if (job->failure && !parent->failure) parent->failure = sn__failure_retain(job->failure);
    sn__list_remove(&parent->children, &job->sibling);
  }
  if (!(job->flags & SN__JOB_ROOT)) {
    pool->completed++;
    sn__ready_job_finished(&pool->ready, job->group);
  }
  if (job->type->finished) job->type->finished(job);
  if (job->flags & SN__JOB_RETIRES_HOST)
    sn__graph_queue_callback(pool, job);
  else
    sn__list_append(&pool->finished, &job->link);
}

static void arm_again(sn__job *job, sn__job **due) {
  job->again = false;
  job->state = SN__JOB_BLOCKED;
  job->holds = 1;
  job->blockers = 1;
  sn__job_unblock(job, due);
}

/* A job finishes when its last hold goes, and then so may its parents. */
static void drop_hold(sn__pool *pool, sn__job *job, sn__job **due) {
  for (; job && --job->holds == 0; job = job->parent) {
    if (job->again) {
      arm_again(job, due);
      return;
    }
    finish(pool, job, due);
  }
}

static void end_work(sn__pool *pool, sn__job *job, sn__job **due) {
  if (job->share) sn__share_give(&pool->shares, job);
  job->state = SN__JOB_FINISHING;
  drop_hold(pool, job, due);
}

static void note_time(sn__pool *pool, sn__job *job) {
  if (sn__trace_is_on(&pool->trace)) job->ready_ns = uv_hrtime();
}

/* Decides what becomes of a job whose accesses have all been granted. */
static void advance(sn__pool *pool, sn__job *job, bool unblocked, sn__job **due) {
  if (job->flags & SN__JOB_HELD) {
    note_time(pool, job);
    if (job->type->granted) job->type->granted(job);
    /* A closing pool runs no more jobs, so a hold has nothing to protect, and must not keep it open. */
    if (!atomic_load_explicit(&pool->closing, memory_order_relaxed)) {
      job->state = SN__JOB_GRANTED;
      sn__list_append(&pool->held, &job->link);
      return;
    }
  } else if (job->type->run && !job->failure) {
    if (!sn__job_is_cancelled(pool, job)) {
      note_time(pool, job);
      sn__ready_add(&pool->ready, job, unblocked);
      return;
    }
    job->failure = &sn__cancelled;
  }
  end_work(pool, job, due);
}

static void advance_all(sn__pool *pool, sn__job *due) {
  while (due) {
    sn__job *job = take_due(&due);
    advance(pool, job, true, &due);
  }
}

void sn__graph_work_done(sn__pool *pool, sn__job *job) {
  sn__job *due = NULL;
  end_work(pool, job, &due);
  advance_all(pool, due);
}

void sn__graph_child_retired(sn__pool *pool, sn__job *parent) {
  sn__job *due = NULL;
  drop_hold(pool, parent, &due);
  advance_all(pool, due);
}

/* Adding */

typedef struct inheritance {
  sn__pool *pool;
  int priority;
  sn__job *due;
} inheritance;

static void raise_priority(sn__job *job, void *context) {
  inheritance *walk = context;
  if (sn__job_priority(job) >= walk->priority) return;
  sn__ready_raise(&walk->pool->ready, job, walk->priority);
  if (job->share) atomic_store_explicit(&job->share->priority, walk->priority, memory_order_relaxed);
  job->next_due = walk->due;
  walk->due = job;
}

/* Makes everything that `job` waits for as urgent as it is. */
static void pass_on_priority(sn__pool *pool, sn__job *job) {
  inheritance walk = {.pool = pool, .priority = sn__job_priority(job)};
  for (; job; job = take_due(&walk.due)) {
    if (job->barrier) raise_priority(&job->barrier->job, &walk);
    sn__order_each_blocker(job, walk.priority, raise_priority, &walk);
    SN__LIST_EACH(link, &job->children) raise_priority(SN__CONTAINER(link, sn__job, sibling), &walk);
  }
}

static void adopt(sn__job *parent, sn__job *job) {
  parent->holds++;
  sn__list_append(&parent->children, &job->sibling);
  if (sn__job_priority(parent) > sn__job_priority(job))
    atomic_store_explicit(&job->priority, (unsigned char)sn__job_priority(parent), memory_order_relaxed);
}

void sn__graph_add(sn__pool *pool, sn__job *job) {
  sn__job *due = NULL;
  job->id = ++pool->submitted;
  job->holds = 1;
  if (job->type->is_wait) note_time(pool, job);
  sn__ready_job_known(&pool->ready, job->group);
  if (job->parent) adopt(job->parent, job);
  if (job->flags & SN__JOB_OF_SCOPE) follow_barrier(job);
  sn__order_join(job);
  if (job->blockers == 0) {
    advance(pool, job, false, &due);
    advance_all(pool, due);
  } else if (sn__job_priority(job) > 0) {
    pass_on_priority(pool, job);
  }
}

void sn__graph_add_root(sn__job *root) {
  root->flags |= SN__JOB_ROOT;
  root->holds = 1;
  root->state = SN__JOB_GRANTED;
  sn__order_join(root);
}

/* Letting go, and cancelling */

void sn__job_let_go(sn__pool *pool, sn__job *job) {
  /* A closing pool has let go already, and may be retiring the job without the lock. */
  if (job->state == SN__JOB_FINISHING) return;
  if (job->state == SN__JOB_GRANTED && !(job->flags & SN__JOB_ROOT)) sn__list_remove(&pool->held, &job->link);
  sn__graph_work_done(pool, job);
}

/* What a barrier waits for may never come. The last one's followers wait for the others' only by their
 * accesses, so they are lifted from the last to the first. */
static void cancel_barriers(sn__pool *pool, sn__group *group) {
  for (sn__barrier *barrier = group->barrier, *earlier; barrier; barrier = earlier) {
    sn__job *job = &barrier->job;
    earlier = job->barrier;
    if (earlier) sn__list_remove(&earlier->followers, &job->link);
    if (!job->failure) job->failure = &sn__cancelled;
    sn__graph_work_done(pool, job);
  }
}

/* Blocked jobs are skipped when their turn comes, and running ones notice between tiles. */
void sn__graph_cancel(sn__pool *pool, sn__group *group) {
  sn__job *withdrawn = NULL;
  atomic_store(group ? &group->cancelled : &pool->closing, true);
  sn__ready_withdraw(&pool->ready, group, &withdrawn);
  while (withdrawn) {
    sn__job *job = take_due(&withdrawn);
    if (!job->failure) job->failure = &sn__cancelled;
    sn__graph_work_done(pool, job);
  }
  if (group) cancel_barriers(pool, group);
  while (!group && pool->held.first) {
    sn__job *job = SN__CONTAINER(pool->held.first, sn__job, link);
    if (job->type->abandoned) job->type->abandoned(job);
    sn__job_let_go(pool, job);
  }
}
