/* One thread's stint at one job. */
#include "scheduler/pool.h"

#include <sched.h>

/* Threads in even slots start on the first half of the tiles, and the others on the second. Two threads so
 * keep to the same halves from one job to the next, and find their operands in their own caches. Both go
 * forwards, as prefetching expects. Claims shrink as a half runs out: there are few of them, and the threads
 * end together.
 *
 * `claims` is what this thread last saw of the job's. */
static bool claim_tiles(const sn__pool *pool, sn__job *job, sn__turn *turn, uint64_t *claims) {
  const sn__tiles tiles = job->tiles;
  for (int tried = 0, half = turn->slot & 1; tried < 2; tried++, half = !half) {
    int64_t left = sn__tiles_left(tiles, *claims, half), count = left / (pool->threads + (pool->threads & 1));
    if (left <= 0) continue;
    count = count < 1 ? 1 : count < tiles.most ? count : tiles.most;
    const uint64_t claim = (uint64_t)count << (32 * half);
    *claims = atomic_fetch_add_explicit(&job->claims, claim, memory_order_relaxed);
    left = sn__tiles_left(tiles, *claims, half);
    *claims += claim;
    if (left <= 0) continue;
    turn->tile = (half ? tiles.count : (tiles.count + 1) / 2) - left;
    turn->end = turn->tile + (count < left ? count : left);
    return true;
  }
  return false;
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
  bool ran = false, alone = job->tiles.count == 1;
  uint64_t claims = 0;
  while (!turn->failure && !atomic_load_explicit(&job->stopped, memory_order_relaxed)) {
    if (alone)
      atomic_store_explicit(&job->claims, 1, memory_order_relaxed);
    else if (!claim_tiles(pool, job, turn, &claims))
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
  sn__tiles tiles = !stopped && job->type->tiles ? job->type->tiles(job, job->stage + 1) : (sn__tiles){0};
  if (tiles.count == 0) {
    sn__graph_work_done(pool, job);
    return;
  }
  job->stage++;
  job->tiles = tiles;
  atomic_store_explicit(&job->claims, 0, memory_order_relaxed);
  set_state(pool, job, SN__JOB_SPLIT);
}

void sn__job_enter(sn__pool *pool, sn__job *job) {
  sn__ready_admit(&pool->ready, job->group);
  set_state(pool, job, job->tiles.count > 1 ? SN__JOB_SPLIT : SN__JOB_RUNNING);
  job->started = true;
  job->runners++;
}

void sn__run_job(sn__pool *pool, sn__runner *runner, sn__job *job) {
  sn__group *group = job->group;
  bool starts = !job->started, small = starts && sn__job_is_small(&pool->ready, job);
  sn__turn turn = {.stage = job->stage, .end = 1, .slot = runner->slot};
  sn__job_enter(pool, job);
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
