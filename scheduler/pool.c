/* The pool's threads: workers, host threads that help while they wait, and host threads that drive.
 *
 * There are `threads` slots, and a thread holds one while it works. `awake` is kept to the same number, so a
 * host thread that comes to help sends a spinning worker to sleep, and one that leaves wakes it if need be.
 */
#include "scheduler/pool.h"
#include "scheduler/float_mode.h"
#include "scheduler/lull.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>

enum { DEFAULT_SPIN_NS = 100000, WORKER_STACK_BYTES = 4 << 20 };

static _Thread_local bool inside_job;
static _Thread_local int this_slot;

int sn__this_slot(void) {
  return this_slot;
}

bool sn__inside_job(void) {
  return inside_job;
}

static int load(const _Atomic int *value) {
  return atomic_load_explicit(value, memory_order_relaxed);
}

/* Only the lock's holder writes, so this need not be a locked instruction. */
static void add(_Atomic int *value, int change) {
  atomic_store_explicit(value, load(value) + change, memory_order_relaxed);
}

static bool is_idle(const sn__pool *pool) {
  return pool->submitted == pool->completed && pool->busy == 0 && !pool->callbacks.first &&
         !pool->finished.first;
}

static bool is_in_lull(const sn__pool *pool) {
  return atomic_load_explicit(&pool->in_lull, memory_order_relaxed);
}

void sn__job_retire(sn__job *job) {
  if (!(job->flags & SN__JOB_KEEPS_FAILURE)) sn__failure_release(job->failure);
  job->type->retire(job);
}

/* Publishes how urgent the work on offer is, and returns a worker to wake for it, if one is needed. */
static sn__worker *offer_work(sn__pool *pool, bool *tell_host) {
  sn__job *next = sn__ready_next(&pool->ready, 0, pool->busy > 0);
  int urgency = pool->callbacks.first ? SN__CALLBACK_PRIORITY : next ? sn__job_priority(next) : SN__NO_WORK;
  if (urgency != load(&pool->urgency)) atomic_store_explicit(&pool->urgency, urgency, memory_order_relaxed);
  const bool in_lull = urgency == SN__NO_WORK && pool->busy == 0;
  if (in_lull != is_in_lull(pool)) atomic_store_explicit(&pool->in_lull, in_lull, memory_order_relaxed);
  bool host_must_work = urgency != SN__NO_WORK && pool->worker_count == 0 && pool->busy < pool->threads;
  if (pool->waiters > 0 && (host_must_work || is_idle(pool))) uv_cond_broadcast(&pool->changed);
  *tell_host = host_must_work && pool->busy == 0 && !pool->host_knows;
  pool->host_knows = *tell_host || (pool->host_knows && urgency != SN__NO_WORK && pool->busy == 0);

  /* A thread that is awake and holds no slot will see the offer, and wake the next if more is left. */
  sn__worker *worker = pool->asleep;
  if (urgency == SN__NO_WORK || !worker || load(&pool->awake) > pool->busy || pool->busy >= pool->threads)
    return NULL;
  pool->asleep = worker->next_asleep;
  add(&pool->awake, 1);
  return worker;
}

void sn__pool_unlock(sn__pool *pool) {
  bool tell_host;
  sn__list finished = pool->finished;
  pool->finished = (sn__list){0};
  sn__worker *worker = offer_work(pool, &tell_host);
  void (*on_ready)(void *) = tell_host ? pool->on_ready : NULL;
  void *user = pool->on_ready_user;
  sn__unlock(&pool->lock);
  if (worker) uv_sem_post(&worker->wake);
  if (on_ready) on_ready(user);
  SN__LIST_EACH(link, &finished) sn__job_retire(SN__CONTAINER(link, sn__job, link));
}

void sn__signal_set(sn__pool *pool, sn__signal *signal, sn_status status) {
  atomic_store_explicit(&signal->status, (int)status, memory_order_release);
  if (signal->awaited) uv_cond_broadcast(&pool->changed);
}

typedef enum outcome { WORKED, NO_WORK, NOT_FOR_ME } outcome;

/* Retires this thread's finished jobs, and perhaps one callback. */
static void retire_finished(sn__pool *pool, bool with_callback) {
  sn__link *callback = with_callback ? sn__list_take(&pool->callbacks) : NULL;
  sn__job *parent = callback ? SN__CONTAINER(callback, sn__job, link)->parent : NULL;
  if (callback) sn__list_append(&pool->finished, callback);
  sn__pool_unlock(pool);
  sn__pool_lock(pool);
  sn__graph_child_retired(pool, parent);
}

static void take_slot(sn__pool *pool, sn__runner *runner) {
  while (pool->slots[runner->slot]) runner->slot = (runner->slot + 1) % pool->threads;
  pool->slots[this_slot = runner->slot] = true;
  pool->busy++;
}

static void leave_slot(sn__pool *pool, const sn__runner *runner) {
  pool->slots[runner->slot] = false;
  pool->busy--;
}

/* Does the most urgent piece of work. The jobs that this finishes are retired at the next unlock, which is
 * before the next job starts, so it finds their storage free and still in the cache. */
static outcome work_once(sn__pool *pool, sn__runner *runner, bool runs_host_code) {
  if (pool->busy >= pool->threads) return NOT_FOR_ME;
  bool callback = pool->callbacks.first != NULL;
  sn__job *job = callback ? NULL : sn__ready_next(&pool->ready, runner->last_group, pool->busy > 0);
  if (!runs_host_code && (callback || (job && (job->flags & SN__JOB_RUNS_HOST)))) return NOT_FOR_ME;
  if (!callback && !job && !pool->finished.first) return NO_WORK;
  take_slot(pool, runner);
  if (!job)
    retire_finished(pool, callback);
  else if (runs_host_code && pool->worker_count > 0 && sn__stream_forms(pool, &runner->pace, job))
    sn__stream_follow(pool, runner, job);
  else
    sn__run_job(pool, runner, job);
  leave_slot(pool, runner);
  return WORKED;
}

/* A thread that stops working retires in its slot, or the pool would look idle too soon. With no slot free,
 * it does not. */
static void stop_working(sn__pool *pool, sn__runner *runner) {
  if (!pool->finished.first || pool->busy >= pool->threads) return;
  take_slot(pool, runner);
  retire_finished(pool, false);
  leave_slot(pool, runner);
}

static bool is_set(const sn__signal *signal) {
  return atomic_load_explicit(&signal->status, memory_order_acquire) != SN_PENDING;
}

/* Watches for work without the lock. Returns false if the time ran out first. A worker has no signal, and
 * gives way to a helper. With a `lull`, the time may be cut short. */
static bool spin(sn__pool *pool, const sn__signal *signal, sn__lull *lull, uint64_t *until_ns) {
  if (pool->spin_ns == 0) return false;
  sn__pool_unlock(pool);
  uint64_t now = uv_hrtime();
  if (*until_ns == 0) *until_ns = pool->spin_ns < UINT64_MAX - now ? now + pool->spin_ns : UINT64_MAX;
  for (int spins = 1; now < *until_ns; spins++) {
    if (load(&pool->urgency) != SN__NO_WORK || atomic_load_explicit(&pool->closing, memory_order_relaxed))
      break;
    if (signal ? is_set(signal) : load(&pool->awake) > pool->threads) break;
    if (lull && is_in_lull(pool) && !sn__lull_may_be_short(lull, now)) *until_ns = now;
    sn__relax();
    if (spins % 32 == 0) now = uv_hrtime();
  }
  if (lull && now < *until_ns) sn__lull_end(lull, now);
  sn__pool_lock(pool);
  return now < *until_ns && !atomic_load_explicit(&pool->closing, memory_order_relaxed);
}

static void sleep_until_needed(sn__pool *pool, sn__worker *worker) {
  add(&pool->awake, -1);
  worker->next_asleep = pool->asleep;
  pool->asleep = worker;
  sn__pool_unlock(pool); /* which wakes this very worker if work has come */
  uv_sem_wait(&worker->wake);
  sn__pool_lock(pool);
}

static void worker_main(void *argument) {
  sn__worker *worker = argument;
  sn__pool *pool = worker->pool;
  sn__runner runner = {.slot = worker->index, .deadline_ns = SN_FOREVER};
  sn__lull lull = {0};
  char name[24];
  snprintf(name, sizeof name, "sennet %d", worker->index + 1);
  pthread_setname_np(pthread_self(), name);
  sn__trace_name_worker(worker->index);
  sn__swap_float_mode(SN__JOB_FLOAT_MODE);
  inside_job = true;

  sn__pool_lock(pool);
  for (uint64_t spin_until = 0; !pool->closed;) {
    bool surplus = load(&pool->awake) > pool->threads && !pool->finished.first;
    if (!surplus && work_once(pool, &runner, true) == WORKED) {
      spin_until = 0;
    } else if ((surplus || !spin(pool, NULL, pool->heeds_lulls ? &lull : NULL, &spin_until)) &&
               !pool->closed) {
      sleep_until_needed(pool, worker);
      sn__lull_end(&lull, uv_hrtime());
      spin_until = 0;
    }
  }
  sn__pool_unlock(pool);
}

static uint64_t deadline_after(uint64_t timeout_ns) {
  uint64_t now = timeout_ns == SN_FOREVER ? 0 : uv_hrtime();
  return timeout_ns >= SN_FOREVER - now ? SN_FOREVER : now + timeout_ns;
}

static bool has_passed(uint64_t deadline_ns) {
  return deadline_ns != SN_FOREVER && uv_hrtime() >= deadline_ns;
}

/* Lends a host thread to the pool, until its signal is set, its time is up, or it finds nothing to do. A
 * helper stands in for a worker: it spins as one would, but leaves the host's code to the others. */
static void work_as_host(sn__pool *pool, sn__runner *runner, bool as_helper) {
  uint64_t float_mode = sn__swap_float_mode(SN__JOB_FLOAT_MODE), spin_until = 0;
  inside_job = true;
  pool->helpers += as_helper;
  add(&pool->awake, as_helper);
  do {
    outcome result = work_once(pool, runner, !as_helper);
    if (result == WORKED)
      spin_until = 0;
    else if (result == NOT_FOR_ME || !as_helper || !spin(pool, runner->signal, NULL, &spin_until))
      break;
  } while (!(runner->signal && is_set(runner->signal)) && !has_passed(runner->deadline_ns));
  stop_working(pool, runner);
  add(&pool->awake, -as_helper);
  pool->helpers -= as_helper;
  inside_job = false;
  sn__this_shelf = 0;
  sn__swap_float_mode(float_mode);
}

static bool wait_is_over(const sn__pool *pool, const sn__signal *signal) {
  return signal ? is_set(signal) : is_idle(pool);
}

/* Unlike sn__pool_unlock this keeps the lock until it sleeps, so that no change is missed. */
static void sleep_until_changed(sn__pool *pool, sn__signal *signal, uint64_t deadline_ns) {
  bool tell_host;
  sn__worker *worker = offer_work(pool, &tell_host);
  if (worker) uv_sem_post(&worker->wake);
  if (signal) signal->awaited = true;
  pool->waiters++;
  uint64_t now = uv_hrtime(), longest = UINT64_MAX / 4;
  if (deadline_ns == SN_FOREVER)
    uv_cond_wait(&pool->changed, &pool->lock);
  else if (now < deadline_ns)
    (void)uv_cond_timedwait(&pool->changed, &pool->lock,
                            deadline_ns - now < longest ? deadline_ns - now : longest);
  pool->waiters--;
}

static bool has_work_for_host(sn__pool *pool) {
  return pool->worker_count == 0 && pool->busy < pool->threads &&
         (pool->callbacks.first || sn__ready_next(&pool->ready, 0, pool->busy > 0));
}

sn_status sn__pool_wait(sn__pool *pool, sn__signal *signal, uint64_t timeout_ns) {
  if (signal && is_set(signal)) return SN_OK;
  if (signal && timeout_ns == 0) return SN_PENDING;
  if (inside_job && timeout_ns != 0) return SN_ERROR_WOULD_BLOCK;
  sn__runner runner = {.deadline_ns = deadline_after(timeout_ns), .signal = signal};
  sn__pool_lock(pool);
  if (signal && timeout_ns == SN_FOREVER && pool->helpers < pool->worker_count)
    work_as_host(pool, &runner, true);
  while (!wait_is_over(pool, signal) && !has_passed(runner.deadline_ns)) {
    if (has_work_for_host(pool))
      work_as_host(pool, &runner, false);
    else
      sleep_until_changed(pool, signal, runner.deadline_ns);
  }
  bool over = wait_is_over(pool, signal);
  sn__pool_unlock(pool);
  return over ? SN_OK : SN_PENDING;
}

sn_status sn__pool_drive(sn__pool *pool, uint64_t budget_ns) {
  if (pool->worker_count > 0) return SN_ERROR_ARGUMENT;
  if (inside_job) return SN_ERROR_WOULD_BLOCK;
  sn__runner runner = {.deadline_ns = deadline_after(budget_ns)};
  sn__pool_lock(pool);
  work_as_host(pool, &runner, false);
  bool more = pool->host_knows = pool->callbacks.first || sn__ready_next(&pool->ready, 0, pool->busy > 0);
  sn__pool_unlock(pool);
  return more ? SN_PENDING : SN_OK;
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

static int start_workers(sn__pool *pool) {
  sigset_t before;
  block_signals(&before);
  uv_thread_options_t options = {.flags = UV_THREAD_HAS_STACK_SIZE, .stack_size = WORKER_STACK_BYTES};
  int status = 0;
  sn__pool_lock(pool);
  while (status == 0 && pool->worker_count < pool->threads) {
    sn__worker *worker = &pool->workers[pool->worker_count];
    *worker = (sn__worker){.pool = pool, .index = pool->worker_count};
    if ((status = uv_sem_init(&worker->wake, 0)) != 0) break;
    if ((status = uv_thread_create_ex(&worker->thread, &options, worker_main, worker)) != 0) {
      uv_sem_destroy(&worker->wake);
      break;
    }
    pool->worker_count++;
    add(&pool->awake, 1);
  }
  sn__unlock(&pool->lock);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return status;
}

void sn__pool_free(sn__pool *pool) {
  sn__free(pool->workers);
  sn__trace_destroy(&pool->trace);
  uv_cond_destroy(&pool->changed);
  uv_mutex_destroy(&pool->lock);
  uv_mutex_destroy(&pool->stream.mailbox.lock);
  sn__heap_destroy(&pool->heap);
}

bool sn__pool_init(sn__pool *pool, const sn_runtime_options *options, sn_error *error) {
  pool->references = 1;
  pool->urgency = SN__NO_WORK;
  pool->threads = options->threads;
  pool->spin_ns = options->spin_ns == SN_NO_SPIN ? 0 : options->spin_ns ? options->spin_ns : DEFAULT_SPIN_NS;
  pool->heeds_lulls = options->spin_ns == 0;
  pool->max_scopes = options->max_scopes ? options->max_scopes : SIZE_MAX;
  pool->stream.retires_at_once = options->memory_limit != 0;
  pool->on_ready = options->on_ready;
  pool->on_ready_user = options->on_ready_user;
  pool->ready.max_started = 2 * pool->threads;
  sn__group_init(&pool->own, 0, 0);
  /* These hold no resources on Linux, so a failure leaves nothing to undo. */
  if (!sn__heap_init(&pool->heap, options->allocator) || !sn__trace_init(&pool->trace, &pool->heap) ||
      uv_mutex_init(&pool->lock) != 0 || uv_mutex_init(&pool->stream.mailbox.lock) != 0 ||
      uv_cond_init(&pool->changed) != 0) {
    sn__error(error, SN_ERROR_IO, "cannot create a lock");
    return false;
  }
  sn__trace_add_counter(&pool->trace, "ready jobs", &pool->ready.job_count);
  if (options->workerless) return true;

  pool->workers = sn__calloc(&pool->heap, (size_t)pool->threads, sizeof *pool->workers);
  int status = pool->workers ? start_workers(pool) : UV_ENOMEM;
  if (status == 0) return true;
  sn__error(error, status == UV_ENOMEM ? SN_ERROR_OUT_OF_MEMORY : SN_ERROR_IO,
            "cannot start worker %d of %d: %s", pool->worker_count + 1, pool->threads, uv_strerror(status));
  sn__pool_close(pool);
  sn__pool_free(pool);
  return false;
}

void sn__pool_close(sn__pool *pool) {
  sn__pool_lock(pool);
  sn__graph_cancel(pool, NULL);
  /* Another thread may release a handle at any time, so idleness counts only while the lock is held. */
  do {
    sn__pool_unlock(pool);
    sn__pool_wait(pool, NULL, SN_FOREVER);
    sn__pool_lock(pool);
  } while (!is_idle(pool));
  pool->closed = true;
  for (; pool->asleep; pool->asleep = pool->asleep->next_asleep) uv_sem_post(&pool->asleep->wake);
  sn__pool_unlock(pool);
  for (int i = 0; i < pool->worker_count; i++) {
    uv_thread_join(&pool->workers[i].thread);
    uv_sem_destroy(&pool->workers[i].wake);
  }
}

void sn__pool_retain(sn__pool *pool) {
  sn__retain(&pool->references);
}

void sn__pool_release(sn__pool *pool) {
  if (sn__release(&pool->references)) pool->destroy(pool);
}
