/* Creates and destroys a runtime, and passes the host's calls on to its parts. */
#include "memory/runtime.h"
#include "runtime/instruction_sets.h"
#include "scheduler/cpus.h"
#include "scheduler/fence.h"

#include <string.h>

int sn_version(void) {
  return SN_VERSION;
}

/* Called when the runtime has been destroyed and its last handle released. */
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

static sn_status check_options(const sn_runtime_options *options, sn_error *error) {
  if (options->threads < 0 || options->threads > SN__MAX_THREADS)
    return sn__error(error, SN_ERROR_ARGUMENT,
                     "threads is %d, and must be from 1 to %d, or 0 for the default", options->threads,
                     SN__MAX_THREADS);
  if ((unsigned)options->gemm > SN_GEMM_BUILTIN)
    return sn__error(error, SN_ERROR_ARGUMENT, "%d is not a GEMM back end", (int)options->gemm);
  return SN_OK;
}

static bool read_allocator(sn_allocator *hooks, const sn_allocator *given, sn_error *error) {
  if (!sn__read_options(hooks, sizeof *hooks, given ? given : &sn__default_allocator, error)) return false;
  if (hooks->allocate && hooks->release) return true;
  sn__error(error, SN_ERROR_ARGUMENT, "an allocator needs both of its hooks");
  return false;
}

/* The pool comes last, as it starts the workers. A failure leaves nothing to undo. */
static bool start(sn_runtime *runtime, const sn_runtime_options *settings, sn__instruction_sets sets,
                  sn_error *error) {
  memset(runtime, 0, sizeof *runtime);
  runtime->isa = (int)sets.floats;
  runtime->integer_isa = (int)sets.integers;
  runtime->isa_name = sn__isa_name(sets.floats);
  runtime->gemm = settings->gemm;
  runtime->pool.destroy = free_runtime;
  runtime->storage.evict = sn__runtime_evict;
  if (!sn__storage_init(&runtime->storage, &runtime->pool.heap, settings->memory_limit) ||
      uv_mutex_init_recursive(&runtime->attachment_lock) != 0 || uv_mutex_init(&runtime->evictor_lock) != 0) {
    sn__error(error, SN_ERROR_IO, "cannot create a lock");
    return false;
  }
  if (!sn__pool_init(&runtime->pool, settings, error)) return false;
  sn__trace_add_counter(&runtime->pool.trace, "live bytes", &runtime->storage.live);
  return true;
}

sn_runtime *sn_runtime_create(const sn_runtime_options *options, sn_error *error) {
  sn_runtime_options settings;
  sn__instruction_sets sets;
  sn_allocator hooks;
  if (!sn__read_options(&settings, sizeof settings, options, error) ||
      check_options(&settings, error) != SN_OK ||
      sn__choose_instruction_sets(settings.isa, &sets, error) != SN_OK ||
      !read_allocator(&hooks, settings.allocator, error))
    return NULL;
  if (settings.threads == 0) settings.threads = sn__available_cores();
  settings.allocator = &hooks;

  sn_runtime *runtime = hooks.allocate(sizeof *runtime, SN__CACHE_LINE, hooks.user);
  if (!runtime) {
    sn__failure_report(&sn__out_of_memory, error);
    return NULL;
  }
  if (start(runtime, &settings, sets, error)) return runtime;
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

sn_event *sn_event_create(sn_runtime *runtime, const sn_event_options *options, sn_error *error) {
  if (!runtime) {
    sn__no_runtime(error);
    return NULL;
  }
  sn_event_options settings;
  if (!sn__read_options(&settings, sizeof settings, options, error)) return NULL;
  sn_event *event = sn__event_new(&runtime->pool, settings.label);
  if (!event) sn__failure_report(&sn__out_of_memory, error);
  return event;
}
