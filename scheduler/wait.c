/* The host's threads: they wait, and meanwhile may help the workers, or drive a pool that has none. */
#include "scheduler/float_mode.h"
#include "scheduler/pool.h"

static uint64_t deadline_after(uint64_t timeout_ns) {
  const uint64_t now = timeout_ns == SN_FOREVER ? 0 : uv_hrtime();
  return timeout_ns >= SN_FOREVER - now ? SN_FOREVER : now + timeout_ns;
}

/* A helper spins as a worker would. A driver returns when it finds nothing. */
static void work_until_done(sn__pool *pool, sn__runner *runner) {
  uint64_t spin_until = 0;
  do {
    const sn__outcome outcome = sn__work(pool, runner);
    if (outcome == SN__NOT_FOR_ME) return;
    if (outcome == SN__WORKED) spin_until = 0;
    if (runner->role == SN__DRIVER ? outcome != SN__WORKED : !sn__spin(pool, runner, NULL, &spin_until))
      return;
  } while (!sn__runner_must_stop(runner));
}

/* Lends this thread to the pool. It has the lock before and after. */
static void lend_thread(sn__pool *pool, sn__runner *runner, sn__role role) {
  runner->role = role;
  pool->helpers += role == SN__HELPER;
  sn__crew_arrive(&pool->crew);
  sn__pool_unlock(pool);
  const uint64_t float_mode = sn__swap_float_mode(SN__EXACT_FLOAT_MODE);
  sn__this_thread.inside_job = true;
  work_until_done(pool, runner);
  sn__this_thread.inside_job = false;
  sn__this_shelf = 0;
  sn__swap_float_mode(float_mode);
  sn__crew_depart(&pool->crew);
  sn__pool_lock(pool);
  pool->helpers -= role == SN__HELPER;
}

/* Unlike sn__pool_unlock this keeps the lock until it sleeps, so that no change is missed. */
static void sleep_until_changed(sn__pool *pool, sn__signal *signal, uint64_t deadline_ns) {
  const uint64_t now = uv_hrtime();
  const uint64_t longest = UINT64_MAX / 4; /* libuv adds the time to it, which must not wrap */
  sn__crew_wake(sn__pool_offer(pool));
  if (signal) signal->awaited = true;
  pool->waiters++;
  if (deadline_ns == SN_FOREVER)
    uv_cond_wait(&pool->changed, &pool->lock);
  else if (now < deadline_ns)
    (void)uv_cond_timedwait(&pool->changed, &pool->lock,
                            deadline_ns - now < longest ? deadline_ns - now : longest);
  pool->waiters--;
  sn__inbox_drain(pool);
}

static bool has_work(sn__pool *pool) {
  return sn__pool_callback_priority(pool) != SN__NO_WORK || sn__ready_next(&pool->ready, NULL, false) ||
         sn__shares_best(&pool->shares);
}

static bool should_drive(sn__pool *pool) {
  return pool->worker_count == 0 && sn__crew_count(&pool->crew).working < pool->threads && has_work(pool);
}

static bool wait_is_over(sn__pool *pool, const sn__signal *signal) {
  return signal ? sn__signal_is_set(signal) : sn__pool_is_idle(pool);
}

static sn_status wait_or_help(sn__pool *pool, sn__signal *signal, const sn__group *awaited,
                              uint64_t timeout_ns, bool helps) {
  if (signal && sn__signal_is_set(signal)) return SN_OK;
  if (signal && timeout_ns == 0) return SN_PENDING;
  if (sn__this_thread.inside_job && timeout_ns != 0) return SN_ERROR_WOULD_BLOCK;
  sn__runner runner = {.deadline_ns = deadline_after(timeout_ns), .signal = signal, .awaited = awaited};
  if (!signal) atomic_fetch_add(&pool->idle_waiters, 1);
  sn__pool_lock(pool);
  if (signal && helps && pool->helpers < pool->worker_count) lend_thread(pool, &runner, SN__HELPER);
  bool is_over = wait_is_over(pool, signal);
  while (!is_over && !sn__runner_must_stop(&runner)) {
    if (pool->finished.first) {
      sn__pool_unlock(pool);
      sn__pool_lock(pool);
    } else if (should_drive(pool)) {
      lend_thread(pool, &runner, SN__DRIVER);
    } else {
      sleep_until_changed(pool, signal, runner.deadline_ns);
    }
    is_over = wait_is_over(pool, signal);
  }
  if (!signal) atomic_fetch_sub(&pool->idle_waiters, 1);
  sn__pool_unlock(pool);
  return is_over ? SN_OK : SN_PENDING;
}

sn_status sn__pool_wait(sn__pool *pool, sn__signal *signal, const sn__group *awaited, uint64_t timeout_ns) {
  return wait_or_help(pool, signal, awaited, timeout_ns, timeout_ns == SN_FOREVER);
}

sn_status sn__pool_help(sn__pool *pool, sn__signal *signal, const sn__group *awaited, uint64_t timeout_ns) {
  return wait_or_help(pool, signal, awaited, timeout_ns, true);
}

sn_status sn__pool_drive(sn__pool *pool, uint64_t budget_ns) {
  if (pool->worker_count > 0) return SN_ERROR_ARGUMENT;
  if (sn__this_thread.inside_job) return SN_ERROR_WOULD_BLOCK;
  sn__runner runner = {.deadline_ns = deadline_after(budget_ns)};
  sn__pool_lock(pool);
  lend_thread(pool, &runner, SN__DRIVER);
  const bool more = has_work(pool);
  pool->host_knows = more;
  sn__pool_unlock(pool);
  return more ? SN_PENDING : SN_OK;
}
