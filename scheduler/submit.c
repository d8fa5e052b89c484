/* How a job reaches the graph.
 *
 * Moving the graph from one core's cache to another's costs more than a small job does. So a scope leaves its
 * job in the inbox, with no lock, whenever a thread of the pool's is about to look there. Whoever takes the
 * lock to add a job empties the inbox first, so the order is that of submission either way. */
#include "scheduler/pool.h"

static _Thread_local struct {
  sn__pool *pool;
  sn__list jobs;
} batch;

bool sn__inbox_drain(sn__pool *pool) {
  if (!atomic_load(&pool->inbox)) return false;
  sn__job *newest = atomic_exchange(&pool->inbox, NULL), *oldest = NULL;
  while (newest) {
    sn__job *job = newest;
    newest = job->next_due;
    job->next_due = oldest;
    oldest = job;
    sn__prefetch_to_write(job, sizeof *job);
    sn__prefetch_to_write(job->accesses, (size_t)job->access_count * sizeof *job->accesses);
  }
  while (oldest) {
    sn__job *job = oldest;
    oldest = job->next_due;
    sn__graph_add(pool, job);
  }
  return true;
}

/* A small job could not start before the thread that has its group's small jobs is free. That thread, like
 * an idle one, empties the inbox after it has stopped counting as such. */
static bool will_be_seen(sn__pool *pool, const sn__group *group, bool is_small) {
  if (atomic_load_explicit(&pool->closing, memory_order_relaxed)) return false;
  return (is_small && atomic_load(&group->small_taken)) || sn__crew_is_watching(&pool->crew);
}

/* Only for a job of an open scope, which keeps its group, its root and the pool from ending meanwhile. */
static bool post(sn__pool *pool, sn__job *job) {
  const sn__group *group = job->group;
  const bool is_small = job->flags & SN__JOB_SMALL;
  if (!will_be_seen(pool, group, is_small)) return false;
  job->next_due = atomic_load_explicit(&pool->inbox, memory_order_relaxed);
  while (!atomic_compare_exchange_weak(&pool->inbox, &job->next_due, job)) continue;
  if (!will_be_seen(pool, group, is_small)) {
    sn__pool_lock(pool);
    sn__pool_unlock(pool);
  }
  return true;
}

void sn__submit_job(sn__pool *pool, sn__job *job) {
  if (batch.pool == pool) {
    sn__list_append(&batch.jobs, &job->link);
    return;
  }
  if ((job->flags & SN__JOB_OF_SCOPE) && post(pool, job)) return;
  sn__pool_lock(pool);
  sn__graph_add(pool, job);
  sn__pool_unlock(pool);
}

sn__pool *sn__batch_begin(sn__pool *pool) {
  sn__pool *outer = batch.pool;
  if (outer != pool) sn__batch_flush();
  batch.pool = pool;
  return outer;
}

/* Unlocking retires jobs, which can submit more. */
void sn__batch_flush(void) {
  while (batch.jobs.first) {
    sn__pool_lock(batch.pool);
    while (batch.jobs.first)
      sn__graph_add(batch.pool, SN__CONTAINER(sn__list_take(&batch.jobs), sn__job, link));
    sn__pool_unlock(batch.pool);
  }
}

void sn__batch_end(sn__pool *outer) {
  sn__batch_flush();
  batch.pool = outer;
}
