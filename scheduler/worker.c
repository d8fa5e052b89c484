/* The pool's own threads: they work, then spin, then sleep. */
#include "scheduler/float_mode.h"
#include "scheduler/lull.h"
#include "scheduler/pool.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>

/* Host jobs run on it too, and some C libraries' default is as little as 128 KB. */
enum { WORKER_STACK_BYTES = 4 << 20 };

/* Reading the clock costs a few spins, and each look at the inbox takes it out of a submitter's cache. So
 * both happen only this often, which is about every microsecond. */
enum { SPINS_PER_LOOK = 32 };

static bool is_surplus(const sn__pool *pool, const sn__runner *runner) {
  return runner->role == SN__WORKER && sn__crew_count(&pool->crew).awake > pool->threads;
}

static bool is_on_offer(sn__pool *pool, bool with_inbox) {
  if (sn__shares_best(&pool->shares)) return true;
  const bool is_listed =
      atomic_load(&pool->urgency) != SN__NO_WORK || (with_inbox && atomic_load(&pool->inbox));
  return is_listed && !atomic_load(&pool->is_sought);
}

bool sn__spin(sn__pool *pool, const sn__runner *runner, sn__lull *lull, uint64_t *until_ns) {
  uint64_t now = uv_hrtime();
  if (*until_ns == 0) *until_ns = pool->spin_ns < UINT64_MAX - now ? now + pool->spin_ns : UINT64_MAX;
  for (int spins = 1; now < *until_ns; spins++) {
    const bool looks = spins % SPINS_PER_LOOK == 0;
    if (is_on_offer(pool, looks) || sn__runner_must_stop(runner)) break;
    sn__relax();
    if (!looks) continue;
    if (is_surplus(pool, runner)) break;
    now = uv_hrtime();
    const bool is_lull = lull && sn__crew_count(&pool->crew).working == 0;
    if ((is_lull && !sn__lull_may_be_short(lull, now)) || atomic_load(&pool->closing)) *until_ns = now;
  }
  if (lull && now < *until_ns) sn__lull_end(lull, now);
  return now < *until_ns;
}

static void sleep_until_needed(sn__pool *pool, sn__worker *worker, bool only_if_surplus) {
  if (!sn__crew_rest(&pool->crew, worker, only_if_surplus)) return;
  if (sn__pool_has_work(pool)) sn__crew_wake(sn__crew_choose(&pool->crew, 1)); /* which may be this worker */
  uv_sem_wait(&worker->wake);
}

static void introduce(const sn__pool *pool, const sn__worker *worker) {
  char name[24];
  snprintf(name, sizeof name, "sennet %d", worker->index + 1);
  pthread_setname_np(pthread_self(), name);
  sn__trace_name_worker(worker->index);
  sn__this_thread.inside_job = true;
  if (pool->on_worker_start) pool->on_worker_start(worker->index, pool->on_worker_start_user);
  sn__swap_float_mode(SN__EXACT_FLOAT_MODE);
}

static void worker_main(void *argument) {
  sn__worker *worker = argument;
  sn__pool *pool = worker->pool;
  sn__runner runner = {.role = SN__WORKER, .deadline_ns = SN_FOREVER, .slot = worker->index};
  sn__lull lull = {0};
  introduce(pool, worker);
  uv_sem_wait(&worker->wake); /* until all have started */
  for (uint64_t spin_until = 0; !atomic_load(&pool->closed);) {
    if (is_surplus(pool, &runner)) {
      sleep_until_needed(pool, worker, true);
      spin_until = 0;
    } else if (sn__pool_has_work(pool) && sn__work(pool, &runner) == SN__WORKED) {
      spin_until = 0;
    }
    if (!sn__spin(pool, &runner, pool->heeds_lulls ? &lull : NULL, &spin_until)) {
      sleep_until_needed(pool, worker, false);
      sn__lull_end(&lull, uv_hrtime());
      spin_until = 0;
    }
  }
}

/* Signals are the host's business, so workers block all but those that concern the thread itself. A fault
 * that is blocked kills the process, and bypasses the host's crash handler. */
static void block_signals(sigset_t *before) {
  static const int own[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF};
  sigset_t blocked;
  sigfillset(&blocked);
  for (size_t i = 0; i < sizeof own / sizeof own[0]; i++) sigdelset(&blocked, own[i]);
  pthread_sigmask(SIG_BLOCK, &blocked, before);
}

static int start_worker(sn__pool *pool, int index) {
  const uv_thread_options_t options = {.flags = UV_THREAD_HAS_STACK_SIZE, .stack_size = WORKER_STACK_BYTES};
  sn__worker *worker = &pool->workers[index];
  *worker = (sn__worker){.pool = pool, .index = index};
  int status = uv_sem_init(&worker->wake, 0);
  if (status != 0) return status;
  status = uv_thread_create_ex(&worker->thread, &options, worker_main, worker);
  if (status != 0) uv_sem_destroy(&worker->wake);
  return status;
}

int sn__start_workers(sn__pool *pool) {
  pool->workers = sn__calloc(&pool->heap, (size_t)pool->threads, sizeof *pool->workers);
  if (!pool->workers) return UV_ENOMEM;
  sigset_t before;
  int status = 0;
  block_signals(&before);
  while (status == 0 && pool->worker_count < pool->threads) {
    status = start_worker(pool, pool->worker_count);
    if (status == 0) pool->worker_count++;
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  for (int i = 0; i < pool->worker_count; i++) {
    sn__crew_arrive(&pool->crew);
    uv_sem_post(&pool->workers[i].wake);
  }
  return status;
}
