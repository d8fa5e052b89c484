/* What a thread does while it holds a slot: it chooses work, runs it, and chooses again.
 *
 * The thread that finishes a job has the lock, and starts the next before it lets go. The others come and go
 * through shares, and take the lock only for work that is listed. */
#include "scheduler/pool.h"

_Thread_local sn__thread sn__this_thread;

bool sn__runner_must_stop(const sn__runner *runner) {
  return (runner->signal && sn__signal_is_set(runner->signal)) ||
         (runner->deadline_ns != SN_FOREVER && uv_hrtime() >= runner->deadline_ns);
}

/* Running. Each function here starts without the lock, and says whether it has ended with it. */

static uint64_t trace_time(const sn__pool *pool) {
  return sn__trace_is_on(&pool->trace) ? uv_hrtime() : 0;
}

/* Threads that share one scope share its memory too. */
static void choose_shelf(const sn__pool *pool, const sn__runner *runner) {
  const bool has_own = atomic_load_explicit(&pool->has_many_scopes, memory_order_relaxed);
  sn__this_shelf = has_own ? runner->slot % SN__SHELVES : 0;
}

/* Finishing a job needs nothing from the inbox, which stays in the submitter's cache meanwhile. */
static void lock_after(sn__pool *pool, sn__runner *runner, const sn__job *job) {
  sn__lock(&pool->lock);
  pool->lock_count++;
  sn__ready_stop(&pool->ready, job);
  runner->last_group = job->group;
}

static void run_turn(const sn__pool *pool, sn__job *job, sn__turn *turn) {
  if (sn__job_is_cancelled(pool, job))
    turn->failure = &sn__cancelled;
  else
    job->type->run(job, turn);
}

static sn__failure *prepare(sn__job *job, bool starts) {
  return starts && job->type->prepare ? job->type->prepare(job) : NULL;
}

static bool run_alone(sn__pool *pool, sn__runner *runner, sn__job *job, bool starts) {
  const uint64_t start_ns = trace_time(pool);
  sn__turn turn = {.end = 1, .slot = runner->slot, .failure = prepare(job, starts)};
  if (!turn.failure) run_turn(pool, job, &turn);
  if (turn.kept) job->type->drop_kept(job, &turn);
  if (start_ns) sn__trace_job(&pool->trace, job, start_ns, starts);
  lock_after(pool, runner, job);
  if (turn.failure) sn__failure_keep_first(&job->failure, turn.failure);
  job->again = turn.again;
  sn__graph_work_done(pool, job);
  return true;
}

static bool is_outranked(sn__pool *pool, const sn__share *share) {
  const int priority = sn__share_priority(share);
  return atomic_load_explicit(&pool->urgency, memory_order_relaxed) > priority ||
         sn__share_priority(sn__shares_best(&pool->shares)) > priority;
}

static bool may_run(const sn__runner *runner, const sn__job *job) {
  if (runner->role != SN__HELPER) return true;
  return !(job->flags & SN__JOB_RUNS_HOST) && (!(job->flags & SN__JOB_LONG) || job->group == runner->awaited);
}

/* Enters a share that no thread is at, and wakes as many as it has tiles for. */
static void open_share(sn__pool *pool, sn__share *share) {
  const int64_t spare = sn__share_tiles_left(&pool->shares, share) - 1;
  sn__share_open(&pool->shares, share);
  if (spare < 1 || pool->threads == 1) return;
  if (pool->worker_count > 0) {
    sn__crew_wake(sn__crew_choose(&pool->crew, spare));
  } else {
    sn__pool_lock(pool); /* the drivers that wait hear of it through the unlock */
    sn__pool_unlock(pool);
  }
}

/* One thread's time at one stage. */
typedef struct stint {
  uint64_t start_ns;
  bool starts;
  sn__failure *failure;
  bool was_called_away;
} stint;

static void run_tiles(sn__pool *pool, const sn__runner *runner, sn__share *share, stint *current) {
  sn__job *job = share->job;
  sn__turn turn = {.stage = share->stage, .slot = runner->slot, .failure = current->failure};
  bool ran = false;
  current->was_called_away = !may_run(runner, job);
  while (!turn.failure && !current->was_called_away && sn__share_claim(&pool->shares, share, &turn)) {
    run_turn(pool, job, &turn);
    ran = true;
    current->was_called_away = is_outranked(pool, share) || sn__runner_must_stop(runner);
  }
  if (turn.kept) job->type->drop_kept(job, &turn);
  if (current->start_ns && (ran || current->starts))
    sn__trace_job(&pool->trace, job, current->start_ns, current->starts);
  current->failure = turn.failure;
}

/* For the last thread to leave: whether the job has tiles left, in this stage or in the next. */
static bool has_more(sn__pool *pool, sn__share *share) {
  const sn__job *job = share->job;
  if (sn__share_tiles_left(&pool->shares, share) > 0) return true;
  if (!(job->flags & SN__JOB_STAGED) || atomic_load_explicit(&share->failure, memory_order_relaxed))
    return false;
  const sn__tiles tiles = job->type->tiles(job, share->stage + 1);
  if (tiles.count > 0) sn__share_set_stage(&pool->shares, share, share->stage + 1, tiles);
  return tiles.count > 0;
}

/* The thread has entered the share. */
static bool run_share(sn__pool *pool, sn__runner *runner, sn__share *share, stint current) {
  sn__job *job = share->job;
  bool more;
  for (;;) {
    run_tiles(pool, runner, share, &current);
    if (!sn__share_leave(&pool->shares, share, current.failure)) return false;
    more = has_more(pool, share);
    if (!more || current.was_called_away) break;
    current = (stint){.start_ns = trace_time(pool)};
    open_share(pool, share);
  }
  lock_after(pool, runner, job);
  if (more)
    sn__ready_add(&pool->ready, job, true);
  else
    sn__graph_work_done(pool, job);
  return true;
}

/* Choosing. Each function here starts with the lock. */

static bool is_shared(const sn__job *job) {
  return job->tiles.count > 1 || (job->flags & SN__JOB_STAGED);
}

static bool keeps_small(const sn__job *job) {
  return (job->flags & SN__JOB_SMALL) && !is_shared(job);
}

static bool run_job(sn__pool *pool, sn__runner *runner, sn__job *job) {
  const bool starts = !job->started;
  job->started = true;
  sn__ready_start(&pool->ready, job);
  if (starts && is_shared(job)) sn__share_take(&pool->shares, job);
  if (keeps_small(job) && !runner->has_small) sn__ready_take_small(&pool->ready, job->group, true);
  runner->has_small = keeps_small(job);
  runner->owes_job = false;
  sn__share *share = job->share;
  sn__pool_unlock(pool);

  choose_shelf(pool, runner);
  if (!share) return run_alone(pool, runner, job, starts);
  stint first = {.start_ns = trace_time(pool), .starts = starts};
  first.failure = prepare(job, starts);
  if (starts) sn__share_set_stage(&pool->shares, share, 0, first.failure ? (sn__tiles){0} : job->tiles);
  open_share(pool, share);
  return run_share(pool, runner, share, first);
}

static void run_callback(sn__pool *pool, sn__runner *runner, int priority) {
  sn__link *link = sn__list_take(&pool->callbacks[priority]);
  sn__job *parent = SN__CONTAINER(link, sn__job, link)->parent;
  const unsigned queued = sn__this_thread.callbacks_queued;
  sn__list_append(&pool->finished, link);
  sn__pool_unlock(pool);
  runner->owes_job = sn__this_thread.callbacks_queued != queued;
  sn__pool_lock(pool);
  sn__graph_child_retired(pool, parent);
}

/* At most one of these is set. */
typedef struct choice {
  sn__job *job;
  sn__share *share;
  int callback; /* its priority, or SN__NO_WORK */
} choice;

/* Among equals a callback goes first, but callbacks that only cause each other take turns with the jobs. A
 * listed job comes before a share of a running one, so that pipelined scopes each keep to a core. */
static choice choose(sn__pool *pool, const sn__runner *runner) {
  choice best = {.job = sn__ready_next(&pool->ready, runner->last_group, runner->has_small),
                 .share = sn__shares_best(&pool->shares),
                 .callback = SN__NO_WORK};
  int priority = sn__share_priority(best.share);
  if (best.job && sn__job_priority(best.job) >= priority) {
    priority = sn__job_priority(best.job);
    best.share = NULL;
  } else {
    best.job = NULL;
  }
  const int callback = sn__pool_callback_priority(pool);
  if (priority == SN__NO_WORK || (callback >= priority && !runner->owes_job))
    return (choice){.callback = callback};
  return best;
}

static bool goes_on_with_small(const sn__runner *runner, choice next) {
  return next.job && next.job->group == runner->last_group && keeps_small(next.job) &&
         may_run(runner, next.job);
}

static void give_up_small(sn__pool *pool, sn__runner *runner) {
  if (runner->has_small) sn__ready_take_small(&pool->ready, runner->last_group, false);
  runner->has_small = false;
}

static choice choose_with_inbox(sn__pool *pool, sn__runner *runner) {
  if (runner->has_small) {
    choice next = choose(pool, runner);
    if (!goes_on_with_small(runner, next) && sn__inbox_drain(pool)) next = choose(pool, runner);
    if (goes_on_with_small(runner, next)) return next;
    give_up_small(pool, runner);
  }
  sn__inbox_drain(pool);
  return choose(pool, runner);
}

/* The loop */

typedef enum step { RAN_AND_LOCKED, RAN, NOTHING, REFUSED } step;

static step join(sn__pool *pool, sn__runner *runner, sn__share *share) {
  if (!share) return NOTHING;
  if (runner->role == SN__HELPER && atomic_load_explicit(&share->runs_host, memory_order_relaxed))
    return REFUSED;
  if (!sn__share_join(share)) return NOTHING;
  /* Whoever offered other work may have counted on this thread. */
  if (sn__pool_has_work(pool) && pool->worker_count > 0) sn__crew_wake(sn__crew_choose(&pool->crew, 1));
  runner->owes_job = false;
  choose_shelf(pool, runner);
  return run_share(pool, runner, share, (stint){.start_ns = trace_time(pool)}) ? RAN_AND_LOCKED : RAN;
}

static step take_locked_step(sn__pool *pool, sn__runner *runner) {
  const choice next = choose_with_inbox(pool, runner);
  runner->last_group = NULL;
  if (next.job && may_run(runner, next.job)) return run_job(pool, runner, next.job) ? RAN_AND_LOCKED : RAN;
  if (next.callback != SN__NO_WORK && runner->role != SN__HELPER) {
    run_callback(pool, runner, next.callback);
    return RAN_AND_LOCKED;
  }
  sn__pool_unlock(pool);
  return next.job || next.callback != SN__NO_WORK ? REFUSED : join(pool, runner, next.share);
}

/* One idle worker at a time goes for the lock, or all would rush it for a single job. */
static step take_unlocked_step(sn__pool *pool, sn__runner *runner) {
  sn__share *share = sn__shares_best(&pool->shares);
  const int urgency = atomic_load(&pool->urgency);
  const bool is_listed =
      atomic_load(&pool->inbox) || (urgency != SN__NO_WORK && urgency >= sn__share_priority(share));
  const bool is_worker = runner->role == SN__WORKER;
  if (!is_listed || (is_worker && atomic_exchange(&pool->is_sought, true))) return join(pool, runner, share);
  sn__lock(&pool->lock);
  pool->lock_count++;
  if (is_worker) atomic_store(&pool->is_sought, false);
  return take_locked_step(pool, runner);
}

static void leave_slot(sn__pool *pool, const sn__runner *runner) {
  sn__crew_leave_slot(&pool->crew, runner->slot);
  if (atomic_load(&pool->idle_waiters) == 0) return;
  sn__lock(&pool->lock);
  if (sn__pool_is_idle(pool)) uv_cond_broadcast(&pool->changed);
  sn__unlock(&pool->lock);
}

sn__outcome sn__work(sn__pool *pool, sn__runner *runner) {
  if (!sn__crew_take_slot(&pool->crew, &runner->slot)) return SN__NOT_FOR_ME;
  sn__this_thread.slot = runner->slot;
  bool worked = false;
  step last = take_unlocked_step(pool, runner);
  while (last == RAN || last == RAN_AND_LOCKED) {
    worked = true;
    if (sn__runner_must_stop(runner)) break;
    last = last == RAN ? take_unlocked_step(pool, runner) : take_locked_step(pool, runner);
  }
  if (last == RAN_AND_LOCKED) {
    give_up_small(pool, runner);
    runner->last_group = NULL;
    sn__inbox_drain(pool);
    sn__pool_unlock(pool);
  }
  leave_slot(pool, runner);
  if (last == REFUSED) return SN__NOT_FOR_ME;
  return worked ? SN__WORKED : SN__FOUND_NOTHING;
}
