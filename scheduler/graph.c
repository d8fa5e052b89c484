/* Moves jobs from submitted to finished. One change can finish any number of jobs in turn, so each walk keeps
 * its own list of the jobs that are due, and nothing recurses. */
#include "scheduler/order.h"
#include "scheduler/pool.h"

static sn__job *take_due(sn__job **due) {
  sn__job *job = *due;
  if (job) *due = job->next_due;
  return job;
}

static void finish(sn__pool *pool, sn__job *job, sn__job **due) {
  sn__job *parent = job->parent;
  sn__order_leave(job, due);
  if (parent) {
    if (!parent->failure) parent->failure = sn__failure_retain(job->failure);
    if (!sn__job_is_root(parent)) {
      if (job->last_slice > parent->last_slice) parent->last_slice = job->last_slice;
      sn__list_remove(&parent->children, &job->sibling);
    }
  }
  if (!sn__job_is_root(job)) {
    pool->completed++;
    sn__ready_job_finished(&pool->ready, job->group);
  }
  if (job->type->finished) job->type->finished(job);
  bool for_worker = (job->flags & SN__JOB_RETIRES_HOST) && !pool->closed;
  if (for_worker && parent) parent->holds++; /* until sn__graph_child_retired */
  sn__list_append(for_worker ? &pool->callbacks : &pool->finished, &job->link);
}

/* A job finishes when its last hold goes, and then so may its parents. */
static void drop_hold(sn__pool *pool, sn__job *job, sn__job **due) {
  for (; job && --job->holds == 0; job = job->parent) finish(pool, job, due);
}

static void end_work(sn__pool *pool, sn__job *job, sn__job **due) {
  job->state = SN__JOB_FINISHING;
  drop_hold(pool, job, due);
}

/* Decides what becomes of a job whose accesses have all been granted. */
static void advance(sn__pool *pool, sn__job *job, bool unblocked, sn__job **due) {
  if (job->flags & SN__JOB_HELD) {
    job->type->granted(job);
    /* A closing pool runs no more jobs, so a hold has nothing to protect, and must not keep it open. */
    if (!atomic_load_explicit(&pool->closing, memory_order_relaxed)) {
      job->state = SN__JOB_GRANTED;
      sn__list_append(&pool->held, &job->link);
      return;
    }
  } else if (job->type->run && !job->failure) {
    if (!sn__job_is_cancelled(pool, job)) {
      job->state = SN__JOB_READY;
      if (sn__trace_is_on(&pool->trace)) job->ready_ns = uv_hrtime();
      sn__ready_add(&pool->ready, job, unblocked);
      return;
    }
    job->failure = &sn__cancelled;
  }
  end_work(pool, job, due);
}

static void advance_all(sn__pool *pool, sn__job *due) {
  for (sn__job *job; (job = take_due(&due));) advance(pool, job, true, &due);
}

typedef struct inheritance {
  sn__pool *pool;
  int priority;
  sn__job *due;
} inheritance;

static void raise_priority(sn__job *job, void *context) {
  inheritance *walk = context;
  if (sn__job_priority(job) >= walk->priority) return;
  bool listed = job->state == SN__JOB_READY || job->state == SN__JOB_SPLIT;
  if (listed) sn__ready_remove(&walk->pool->ready, job);
  atomic_store_explicit(&job->priority, (unsigned char)walk->priority, memory_order_relaxed);
  if (listed) sn__ready_add(&walk->pool->ready, job, false);
  job->next_due = walk->due;
  walk->due = job;
}

/* Makes everything that `job` waits for as urgent as it is. */
static void pass_on_priority(sn__pool *pool, sn__job *job) {
  inheritance walk = {pool, sn__job_priority(job), NULL};
  for (; job; job = take_due(&walk.due)) {
    sn__order_each_blocker(job, walk.priority, raise_priority, &walk);
    SN__LIST_EACH(link, &job->children) raise_priority(SN__CONTAINER(link, sn__job, sibling), &walk);
  }
}

void sn__graph_add(sn__pool *pool, sn__job *job) {
  sn__job *parent = job->parent, *due = NULL;
  job->id = ++pool->submitted;
  job->holds = 1;
  sn__ready_job_known(&pool->ready, job->group);
  if (parent) {
    parent->holds++;
    if (!sn__job_is_root(parent)) sn__list_append(&parent->children, &job->sibling);
    if (sn__job_priority(parent) > sn__job_priority(job))
      atomic_store_explicit(&job->priority, (unsigned char)sn__job_priority(parent), memory_order_relaxed);
  }
  sn__order_join(job);
  if (job->blockers == 0) {
    advance(pool, job, false, &due);
    advance_all(pool, due);
  } else if (sn__job_priority(job) > 0) {
    pass_on_priority(pool, job);
  }
}

static _Thread_local struct {
  sn__pool *pool;
  sn__list jobs;
} batch;

void sn__batch_begin(sn__pool *pool) {
  batch.pool = pool;
}

/* Unlocking retires jobs, which can submit more. */
void sn__batch_flush(void) {
  while (batch.jobs.first) {
    sn__pool_lock(batch.pool);
    for (sn__link *link; (link = sn__list_take(&batch.jobs));)
      sn__graph_add(batch.pool, SN__CONTAINER(link, sn__job, link));
    sn__pool_unlock(batch.pool);
  }
}

void sn__batch_end(void) {
  sn__batch_flush();
  batch.pool = NULL;
}

void sn__submit_job(sn__pool *pool, sn__job *job) {
  if (batch.pool == pool) {
    sn__list_append(&batch.jobs, &job->link);
    return;
  }
  sn__pool_lock(pool);
  sn__graph_add(pool, job);
  sn__pool_unlock(pool);
}

void sn__graph_add_root(sn__job *root) {
  root->holds = 1;
  root->state = SN__JOB_RUNNING;
  sn__order_join(root);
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

void sn__job_let_go(sn__pool *pool, sn__job *job) {
  /* A closing pool has let go already, and may be retiring the job without the lock. */
  if (job->state == SN__JOB_FINISHING) return;
  job->flags &= (unsigned char)~SN__JOB_HELD;
  if (job->state == SN__JOB_BLOCKED) return;
  if (job->state == SN__JOB_GRANTED) sn__list_remove(&pool->held, &job->link);
  sn__graph_work_done(pool, job);
}

/* Blocked jobs are skipped when their turn comes, and running ones notice between tiles. */
void sn__graph_cancel(sn__pool *pool, sn__group *group) {
  sn__job *withdrawn = NULL;
  atomic_store_explicit(group ? &group->cancelled : &pool->closing, true, memory_order_relaxed);
  sn__ready_withdraw(&pool->ready, group, &withdrawn);
  for (sn__job *job; (job = take_due(&withdrawn));) {
    if (!job->failure) job->failure = &sn__cancelled;
    sn__graph_work_done(pool, job);
  }
  while (!group && pool->held.first) sn__job_let_go(pool, SN__CONTAINER(pool->held.first, sn__job, link));
}
