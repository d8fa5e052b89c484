/* The pool's life, and its lock. */
#include "scheduler/pool.h"

/* A few wake-ups' worth, which is also about the longest gap between the jobs of one inference. */
enum { DEFAULT_SPIN_NS = 100000 };

/* Enough scopes that no thread lacks one while others finish, and few enough to bound their memory. */
enum { STARTED_SCOPES_PER_THREAD = 2 };

void sn__pool_lock(sn__pool *pool) {
  sn__lock(&pool->lock);
  pool->lock_count++;
  sn__inbox_drain(pool);
}

bool sn__pool_has_work(sn__pool *pool) {
  return atomic_load(&pool->urgency) != SN__NO_WORK || sn__shares_best(&pool->shares) ||
         atomic_load(&pool->inbox);
}

int sn__pool_callback_priority(const sn__pool *pool) {
  int level = SN__PRIORITIES - 1;
  while (level >= 0 && !pool->callbacks[level].first) level--;
  return level;
}

/* A thread retires its jobs in its slot, so the pool does not look idle too soon. */
bool sn__pool_is_idle(sn__pool *pool) {
  return pool->submitted == pool->completed && sn__pool_callback_priority(pool) == SN__NO_WORK &&
         !pool->finished.first && sn__crew_count(&pool->crew).working == 0;
}

sn__worker *sn__pool_offer(sn__pool *pool) {
  const sn__job *next = sn__ready_next(&pool->ready, NULL, false);
  int urgency = sn__pool_callback_priority(pool);
  if (next && sn__job_priority(next) > urgency) urgency = sn__job_priority(next);
  if (urgency != atomic_load_explicit(&pool->urgency, memory_order_relaxed))
    atomic_store(&pool->urgency, urgency);

  /* The thread that takes a job offers the next, so one is enough for all that are listed. */
  const int wanted = (urgency != SN__NO_WORK) + (sn__shares_best(&pool->shares) != NULL);
  const bool wants_driver =
      wanted > 0 && pool->worker_count == 0 && sn__crew_count(&pool->crew).working < pool->threads;
  if (pool->waiters > 0 && (wants_driver || (atomic_load(&pool->idle_waiters) > 0 && sn__pool_is_idle(pool))))
    uv_cond_broadcast(&pool->changed);
  return wanted > 0 && pool->worker_count > 0 ? sn__crew_choose(&pool->crew, wanted) : NULL;
}

/* Whether a workerless runtime has work that no thread is driving, and that its host has not heard of. */
static bool has_news_for_host(sn__pool *pool) {
  if (pool->worker_count > 0) return false;
  const bool is_left = atomic_load(&pool->urgency) != SN__NO_WORK && sn__crew_count(&pool->crew).awake == 0;
  const bool is_news = is_left && !pool->host_knows;
  pool->host_knows = is_left;
  return is_news;
}

void sn__pool_unlock(sn__pool *pool) {
  const sn__list finished = pool->finished;
  pool->finished = (sn__list){0};
  sn__worker *chosen = sn__pool_offer(pool);
  void (*on_ready)(void *) = has_news_for_host(pool) ? pool->on_ready : NULL;
  void *user = pool->on_ready_user;
  sn__unlock(&pool->lock);
  sn__crew_wake(chosen);
  if (on_ready) on_ready(user);
  SN__LIST_EACH(link, &finished) {
    sn__job *job = SN__CONTAINER(link, sn__job, link);
    if (!(job->flags & SN__JOB_KEEPS_FAILURE)) sn__failure_release(job->failure);
    job->type->retire(job);
  }
}

void sn__signal_set(sn__pool *pool, sn__signal *signal, sn_status status) {
  atomic_store_explicit(&signal->status, (int)status, memory_order_release);
  if (signal->awaited) uv_cond_broadcast(&pool->changed);
}

static void take_options(sn__pool *pool, const sn_runtime_options *options) {
  pool->threads = options->threads;
  pool->crew.threads = options->threads;
  pool->ready.max_started = STARTED_SCOPES_PER_THREAD * options->threads;
  pool->heeds_lulls = options->spin_ns == 0;
  pool->spin_ns = pool->heeds_lulls ? DEFAULT_SPIN_NS : options->spin_ns;
  if (options->spin_ns == SN_NO_SPIN) pool->spin_ns = 0;
  pool->max_scopes = options->max_scopes ? options->max_scopes : SIZE_MAX;
  pool->on_ready = options->on_ready;
  pool->on_ready_user = options->on_ready_user;
  pool->on_worker_start = options->on_worker_start;
  pool->on_worker_start_user = options->on_worker_start_user;
}

bool sn__pool_init(sn__pool *pool, const sn_runtime_options *options, sn_error *error) {
  pool->references = 1;
  pool->urgency = SN__NO_WORK;
  take_options(pool, options);
  sn__group_init(&pool->own, 0, 0);
  /* These hold no resources on Linux, so a failure leaves nothing to undo. */
  if (!sn__heap_init(&pool->heap, options->allocator) ||
      !sn__trace_init(&pool->trace, &pool->heap, pool->threads) || uv_mutex_init(&pool->lock) != 0 ||
      uv_mutex_init(&pool->crew.lock) != 0 || uv_cond_init(&pool->changed) != 0) {
    sn__error(error, SN_ERROR_IO, "cannot create a lock");
    return false;
  }
  sn__trace_add_counter(&pool->trace, "ready jobs", &pool->ready.job_count);
  if (!sn__shares_init(&pool->shares, &pool->heap, pool->threads)) {
    sn__failure_report(&sn__out_of_memory, error);
    sn__pool_free(pool);
    return false;
  }
  const int status = options->workerless ? 0 : sn__start_workers(pool);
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
    sn__pool_wait(pool, NULL, NULL, SN_FOREVER);
    sn__pool_lock(pool);
  } while (!sn__pool_is_idle(pool));
  atomic_store(&pool->closed, true);
  sn__pool_unlock(pool);
  sn__crew_dismiss(&pool->crew);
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

void sn__pool_free(sn__pool *pool) {
  sn__free(pool->workers);
  sn__shares_destroy(&pool->shares, &pool->heap);
  sn__trace_destroy(&pool->trace);
  uv_cond_destroy(&pool->changed);
  uv_mutex_destroy(&pool->lock);
  uv_mutex_destroy(&pool->crew.lock);
  sn__heap_destroy(&pool->heap);
}
