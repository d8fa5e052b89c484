/* A runtime: one pool of threads and one allocator, for any number of scopes and models.
 *
 * Runtimes are independent of each other, and a handle belongs to the runtime that made it. */
#ifndef SENNET_RUNTIME_H
#define SENNET_RUNTIME_H

#include <sennet/base.h>

SN_BEGIN_DECLS

/* Where all of a runtime's memory comes from. Both hooks may be called from any thread, until the runtime
 * is destroyed and its last handle is released. They must not call Sennet. */
typedef struct sn_allocator {
  size_t size; /* as in options: SN_OPTIONS(sn_allocator, .allocate = ..., .release = ...) */
  void *(*allocate)(size_t bytes, size_t alignment, void *user);            /* NULL when there is no memory */
  void (*release)(void *block, size_t bytes, size_t alignment, void *user); /* as they were asked for */
  void *user;
} sn_allocator;

/* Who multiplies matrices. The choice changes rounding, so it is fixed for a runtime's life. */
typedef enum sn_gemm {
  SN_GEMM_AUTO = 0,   /* whichever is faster for the kind of product */
  SN_GEMM_BLAS = 1,   /* OpenBLAS for every matmul and dense, where it can be used safely */
  SN_GEMM_BUILTIN = 2 /* Sennet's own kernels; OpenBLAS is never loaded */
} sn_gemm;

/* For `spin_ns`: an idle worker sleeps at once. */
#define SN_NO_SPIN UINT64_MAX

typedef struct sn_runtime_options {
  size_t size;
  /* At most this many threads compute at once, up to 256. By default, one for each physical core within the
   * affinity mask and the cgroup's CPU quota. */
  int threads;
  sn_gemm gemm;
  /* How long an idle worker watches for work before it sleeps. By default it is up to 100 microseconds, and
   * less where the host has been leaving long pauses. */
  uint64_t spin_ns;
  /* Bytes of tensor storage, scratch and models, live and cached together. What can be made again is dropped
   * first. A job or a load that would still go past it fails with SN_ERROR_OUT_OF_MEMORY, and the runtime
   * goes on. No limit by default. */
  size_t memory_limit;
  /* A new scope is refused with SN_ERROR_WOULD_BLOCK while this many of its priority or higher are
   * unfinished, open ones included. So background work cannot crowd out urgent work. No bound by default. */
  size_t max_scopes;
  /* By default, the C library's allocator for small blocks, and huge pages for the others. */
  const sn_allocator *allocator;
  /* "baseline", "avx2", "avx512" or "neon". By default the environment's SENNET_ISA, or else the best that
   * the CPU has. A suffix "-dot" does without dot-product instructions such as VNNI, and "+dot" insists on
   * them. */
  const char *isa;
  /* Called, in a workerless runtime, when work becomes ready and no thread is driving. It runs inside the
   * call that made the work ready, so it should only signal a thread, and must not call Sennet. */
  void (*on_ready)(void *user);
  void *on_ready_user;
  /* Starts no threads. Jobs run inside sn_runtime_drive and inside waits, on the host's own threads. */
  bool workerless;
  /* Called on each worker as it starts, with its number from 0, to set its affinity or real-time priority. It
   * may come after sn_runtime_create has returned, and it must not call Sennet. */
  void (*on_worker_start)(int index, void *user);
  void *on_worker_start_user;
} sn_runtime_options;

/* Returns a runtime that the caller must destroy, or NULL. */
SN_API sn_runtime *sn_runtime_create(const sn_runtime_options *options, sn_error *error);

/* Cancels all work, delivers every completion and joins the workers. Blocks until running tiles end, so a
 * job or callback is refused with SN_ERROR_WOULD_BLOCK. No other call may be given `runtime` during or after
 * this one. A pin that is still waiting fails with SN_CANCELLED. One that is held keeps its memory, but no
 * fence or pin waits for it any longer, and if it writes, its tensor is cancelled. Afterwards scopes can
 * still be ended, completions taken from queues, and tensors, pins, fences and models read and released.
 * Accepts NULL.
 */
SN_API sn_status sn_runtime_destroy(sn_runtime *runtime);

/* Runs ready jobs of a workerless runtime on this thread. Blocks until none is left or the budget is spent,
 * so a job or callback is refused with SN_ERROR_WOULD_BLOCK. It may overrun by one tile, and a budget of 0
 * runs one. Several threads may drive at once. Returns SN_PENDING if work is still ready, and SN_OK if none
 * is, though some may be waiting for a pin or running on another thread. A runtime with workers is refused
 * with SN_ERROR_ARGUMENT. */
SN_API sn_status sn_runtime_drive(sn_runtime *runtime, uint64_t budget_ns);

/* Blocks until no job is left, free jobs and callbacks included. Returns SN_OK, or SN_PENDING when the time
 * runs out. A pin that is held counts as a job. */
SN_API sn_status sn_runtime_wait(sn_runtime *runtime, uint64_t timeout_ns);

/* Returns cached blocks, and the scratch of idle threads, to the allocator. */
SN_API void sn_runtime_trim(sn_runtime *runtime);

typedef struct sn_runtime_stats {
  size_t size;            /* set by the caller to sizeof(sn_runtime_stats) */
  size_t live_bytes;      /* what tensors, running jobs and models hold */
  size_t peak_live_bytes; /* the most that live_bytes has been */
  size_t cached_bytes;    /* storage and scratch kept for reuse */
  uint64_t system_allocations;
  uint64_t jobs_submitted;
  uint64_t jobs_finished;
  size_t unfinished_scopes;
  size_t started_scopes; /* those that have begun to run and have jobs left */
  const char *isa;       /* the instruction set in use, in static storage */
  int threads;
} sn_runtime_stats;

/* Fills in the fields that `stats->size` has room for. */
SN_API void sn_runtime_get_stats(sn_runtime *runtime, sn_runtime_stats *stats);

SN_END_DECLS
#endif
