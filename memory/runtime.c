#include "memory/runtime.h"
#include "scheduler/cpus.h"
#include "scheduler/fence.h"

#include <string.h>

static void free_runtime(sn__pool *pool) {
  sn_runtime *runtime = SN__CONTAINER(pool, sn_runtime, pool);
  sn_allocator hooks = pool->heap.hooks;
  for (sn__registered *record = runtime->registered, *next; record; record = next) {
    next = record->next;
    sn__free(record);
  }
  uv_mutex_destroy(&runtime->attachment_lock);
  uv_mutex_destroy(&runtime->evictor_lock);
  sn__storage_destroy(&runtime->storage);
  sn__pool_free(pool);
  hooks.release(runtime, sizeof *runtime, SN__CACHE_LINE, hooks.user);
}

void sn__runtime_add_evictor(sn_runtime *runtime, sn__evictor *evictor) {
  sn__lock(&runtime->evictor_lock);
  sn__list_append(&runtime->evictors, &evictor->link);
  sn__unlock(&runtime->evictor_lock);
}

void sn__runtime_remove_evictor(sn_runtime *runtime, sn__evictor *evictor) {
  sn__lock(&runtime->evictor_lock);
  sn__list_remove(&runtime->evictors, &evictor->link);
  sn__unlock(&runtime->evictor_lock);
}

/* The free jobs wait until the lock is dropped, since retiring jobs can end a model. */
static void evict(sn__storage *storage) {
  sn_runtime *runtime = SN__CONTAINER(storage, sn_runtime, storage);
  sn__pool *outer = sn__batch_begin(&runtime->pool);
  sn__lock(&runtime->evictor_lock);
  SN__LIST_EACH(link, &runtime->evictors) {
    sn__evictor *evictor = SN__CONTAINER(link, sn__evictor, link);
    evictor->evict(evictor);
  }
  sn__unlock(&runtime->evictor_lock);
  sn__batch_end(outer);
}

static sn_status settle_threads(int *threads, sn_error *error) {
  if (*threads < 0 || *threads > SN__MAX_THREADS)
    return sn__error(error, SN_ERROR_ARGUMENT,
                     "threads is %d, and must be from 1 to %d, or 0 for the default", *threads,
                     SN__MAX_THREADS);
  if (*threads == 0) *threads = sn__available_cores();
  return SN_OK;
}

static bool read_allocator(sn_allocator *hooks, const sn_allocator *given, sn_error *error) {
  if (!sn__read_options(hooks, sizeof *hooks, given ? given : &sn__default_allocator, error)) return false;
  if (hooks->allocate && hooks->release) return true;
  sn__error(error, SN_ERROR_ARGUMENT, "an allocator needs both of its hooks");
  return false;
}

sn_runtime *sn__runtime_create(sn_runtime_options options, sn_error *error) {
  sn_allocator hooks;
  if (settle_threads(&options.threads, error) != SN_OK || !read_allocator(&hooks, options.allocator, error))
    return NULL;
  options.allocator = &hooks;
  sn_runtime *runtime = hooks.allocate(sizeof *runtime, SN__CACHE_LINE, hooks.user);
  if (!runtime) {
    sn__failure_report(&sn__out_of_memory, error);
    return NULL;
  }
  memset(runtime, 0, sizeof *runtime);
  runtime->pool.destroy = free_runtime;
  runtime->storage.evict = evict;
  if (!sn__storage_init(&runtime->storage, &runtime->pool.heap, options.memory_limit) ||
      uv_mutex_init_recursive(&runtime->attachment_lock) != 0 || uv_mutex_init(&runtime->evictor_lock) != 0) {
    sn__error(error, SN_ERROR_IO, "cannot create a lock");
  } else if (sn__pool_init(&runtime->pool, &options, error)) {
    sn__trace_add_counter(&runtime->pool.trace, "live bytes", &runtime->storage.live);
    return runtime;
  }
  hooks.release(runtime, sizeof *runtime, SN__CACHE_LINE, hooks.user);
  return NULL;
}

sn_status sn_runtime_destroy(sn_runtime *runtime) {
  if (!runtime) return SN_OK;
  if (sn__this_thread.inside_job) return SN_ERROR_WOULD_BLOCK;
  sn__pool_close(&runtime->pool);
  sn_runtime_trim(runtime);
  sn__pool_release(&runtime->pool);
  return SN_OK;
}

sn_status sn_runtime_drive(sn_runtime *runtime, uint64_t budget_ns) {
  return runtime ? sn__pool_drive(&runtime->pool, budget_ns) : SN_ERROR_ARGUMENT;
}

sn_status sn_runtime_wait(sn_runtime *runtime, uint64_t timeout_ns) {
  return runtime ? sn__pool_wait(&runtime->pool, NULL, NULL, timeout_ns) : SN_ERROR_ARGUMENT;
}

void sn_runtime_trim(sn_runtime *runtime) {
  if (!runtime) return;
  sn__storage_trim(&runtime->storage);
  sn__heap_trim(&runtime->pool.heap);
}

void sn_runtime_get_stats(sn_runtime *runtime, sn_runtime_stats *stats) {
  if (!runtime || !stats) return;
  sn__pool *pool = &runtime->pool;
  sn_runtime_stats now = {.size = stats->size, .isa = runtime->isa_name, .threads = pool->threads};
  now.system_allocations = pool->heap.system_allocations;
  const sn__usage usage = sn__storage_usage(&runtime->storage);
  now.live_bytes = usage.live;
  now.peak_live_bytes = usage.peak;
  now.cached_bytes = usage.cached;
  sn__pool_lock(pool);
  now.jobs_submitted = pool->submitted;
  now.jobs_finished = pool->completed;
  now.unfinished_scopes = pool->scopes[0];
  for (int level = 0; level < SN__PRIORITIES; level++)
    now.started_scopes += (size_t)pool->ready.levels[level].started;
  sn__pool_unlock(pool);
  memcpy(stats, &now, now.size < sizeof now ? now.size : sizeof now);
}

static sn_status no_runtime(sn_error *error) {
  return sn__error(error, SN_ERROR_ARGUMENT, "the runtime is NULL");
}

sn__failure *sn__storage_failure(sn__storage *storage, size_t bytes) {
  if (!sn__storage_has_limit(storage))
    return sn__failure_new(storage->heap, SN_ERROR_OUT_OF_MEMORY, "out of memory for %zu bytes", bytes);
  return sn__failure_new(storage->heap, SN_ERROR_OUT_OF_MEMORY,
                         "out of memory for %zu bytes, with %zu live and a limit of %zu", bytes,
                         sn__storage_usage(storage).live, storage->limit);
}

sn_event *sn_event_create(sn_runtime *runtime, const sn_event_options *options, sn_error *error) {
  sn_event_options settings;
  if (!runtime) no_runtime(error);
  if (!runtime || !sn__read_options(&settings, sizeof settings, options, error)) return NULL;
  sn_event *event = sn__event_new(&runtime->pool, settings.label);
  if (!event) sn__failure_report(&sn__out_of_memory, error);
  return event;
}

uint64_t sn_trace_clock(void) {
  return uv_hrtime();
}

uint64_t sn_trace_origin(sn_runtime *runtime) {
  return runtime ? sn__trace_origin(&runtime->pool.trace) : 0;
}

void sn_trace_span(sn_runtime *runtime, const char *name, uint64_t start_ns) {
  if (runtime && sn__trace_is_on(&runtime->pool.trace)) sn__trace_span(&runtime->pool.trace, name, start_ns);
}

sn_status sn_trace_start(sn_runtime *runtime, const sn_trace_options *options, sn_error *error) {
  return runtime ? sn__trace_start(&runtime->pool.trace, options, error) : no_runtime(error);
}

void sn_trace_stop(sn_runtime *runtime) {
  if (runtime) runtime->pool.trace.on = false;
}

uint64_t sn_trace_dropped(sn_runtime *runtime) {
  return runtime ? sn__trace_dropped(&runtime->pool.trace) : 0;
}

sn_status sn_trace_save(sn_runtime *runtime, const char *path, sn_error *error) {
  return runtime ? sn__trace_save_json(&runtime->pool.trace, path, error) : no_runtime(error);
}

sn_status sn_trace_save_graph(sn_runtime *runtime, const sn_fence *scope_fence, const char *path,
                              sn_error *error) {
  if (!runtime) return no_runtime(error);
  if (!scope_fence || scope_fence->pool != &runtime->pool || !scope_fence->group)
    return sn__error(error, SN_ERROR_ARGUMENT, "the fence is not that of one of this runtime's scopes");
  return sn__trace_save_graph(&runtime->pool.trace, scope_fence->group, path, error);
}

sn_status sn_trace_visit(sn_runtime *runtime, void (*visit)(const sn_trace_slice *slice, void *user),
                         void *user) {
  return runtime && visit ? sn__trace_visit(&runtime->pool.trace, visit, user) : SN_ERROR_ARGUMENT;
}
