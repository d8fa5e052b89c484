/* One thread's stint at one job. */
#include "scheduler/pool.h"

#include <sched.h>

/* Threads in even slots take tiles from the front, and the others from the back. Two threads so keep to the
 * same halves from one job to the next, and find their operands in their own caches. */
static bool claim_tile(sn__job *job, sn__turn *turn) {
  bool from_back = turn->slot & 1;
  uint64_t claims =
      atomic_fetch_add_explicit(&job->claims, from_back ? (uint64_t)1 << 32 : 1, memory_order_relaxed);
  uint64_t front = claims & UINT32_MAX, back = claims >> 32;
  turn->tile = (int64_t)(from_back ? job->tiles - 1 - back : front);
  return front + back < job->tiles;
}

static bool should_leave(const sn__pool *pool, const sn__runner *runner, const sn__job *job) {
  return atomic_load_explicit(&pool->urgency, memory_order_relaxed) > sn__job_priority(job) ||
         (runner->signal &&
          atomic_load_explicit(&runner->signal->status, memory_order_relaxed) != SN_PENDING) ||
         (runner->deadline_ns != SN_FOREVER && uv_hrtime() >= runner->deadline_ns);
}

/* The job is offered before it is prepared, since another thread takes about that long to arrive. */
static void await_preparation(const sn__job *job) {
  for (int spins = 0; !atomic_load_explicit(&job->prepared, memory_order_acquire); spins++) {
    if (spins < 1000)
      sn__relax();
    else
      sched_yield();
  }
}

/* Returns whether it ran a tile. */
static bool run_tiles(sn__pool *pool, const sn__runner *runner, sn__job *job, sn__turn *turn) {
  bool ran = false, alone = job->tiles == 1;
  while (!turn->failure && !atomic_load_explicit(&job->stopped, memory_order_relaxed)) {
    if (alone)
      atomic_store_explicit(&job->claims, 1, memory_order_relaxed);
    else if (!claim_tile(job, turn))
      break;
    if (sn__job_is_cancelled(pool, job)) {
      turn->failure = &sn__cancelled;
      break;
    }
    job->type->run(job, turn);
    ran = true;
    if (alone || should_leave(pool, runner, job)) break;
  }
  if (turn->failure) atomic_store_explicit(&job->stopped, true, memory_order_relaxed);
  return ran;
}

static void set_state(sn__pool *pool, sn__job *job, sn__job_state state) {
  if (job->state == state) return;
  if (job->state == SN__JOB_READY || job->state == SN__JOB_SPLIT) sn__ready_remove(&pool->ready, job);
  job->state = (unsigned char)state;
  if (state == SN__JOB_SPLIT) sn__ready_add(&pool->ready, job, false);
}

static void leave_job(sn__pool *pool, sn__job *job) {
  bool stopped = atomic_load_explicit(&job->stopped, memory_order_relaxed);
  job->runners--;
  if (!stopped && !sn__job_is_claimed(job)) return;
  set_state(pool, job, SN__JOB_RUNNING);
  if (job->runners > 0) return;
  int64_t tiles = !stopped && job->type->tiles ? job->type->tiles(job, job->stage + 1) : 0;
  if (tiles == 0) {
    sn__graph_work_done(pool, job);
    return;
  }
  job->stage++;
  job->tiles = (uint32_t)tiles;
  atomic_store_explicit(&job->claims, 0, memory_order_relaxed);
  set_state(pool, job, SN__JOB_SPLIT);
}

void sn__run_job(sn__pool *pool, sn__runner *runner, sn__job *job) {
  sn__group *group = job->group;
  bool starts = !job->started, small = starts && sn__job_is_small(&pool->ready, job);
  sn__turn turn = {.stage = job->stage, .slot = runner->slot};
  sn__ready_admit(&pool->ready, group);
  set_state(pool, job, job->tiles > 1 ? SN__JOB_SPLIT : SN__JOB_RUNNING);
  job->started = true;
  job->runners++;
  if (small) group->running_small = true;
  runner->last_group = group->id;
  /* Threads that share one scope share its memory too. */
  sn__this_shelf = pool->scopes[0] > 1 ? runner->slot % SN__SHELVES : 0;
  sn__pool_unlock(pool);

  uint64_t start_ns = sn__trace_is_on(&pool->trace) ? uv_hrtime() : 0;
  if (starts) {
    if (job->type->prepare && (turn.failure = job->type->prepare(job)))
      atomic_store_explicit(&job->stopped, true, memory_order_relaxed);
    atomic_store_explicit(&job->prepared, true, memory_order_release);
  } else {
    await_preparation(job);
  }
  bool ran = run_tiles(pool, runner, job, &turn);
  uint64_t slice = start_ns && (ran || starts) ? sn__trace_job(&pool->trace, job, start_ns, starts) : 0;

  sn__lock(&pool->lock); /* finishing a job needs nothing from the mailbox */
  if (small) group->running_small = false;
  if (slice > job->last_slice) job->last_slice = slice;
  if (turn.failure) sn__failure_keep_first(&job->failure, turn.failure);
  leave_job(pool, job);
}
