/* What a runtime holds: a pool and its storage. runtime/runtime.c creates it, and it lives until it is
 * destroyed and its last handle is released. */
#ifndef SN_MEMORY_RUNTIME_H
#define SN_MEMORY_RUNTIME_H

#include "allocator/storage.h"
#include "scheduler/pool.h"

/* Something that holds memory which it could make again: a model. */
typedef struct sn__evictor {
  sn__link link;
  void (*evict)(struct sn__evictor *evictor); /* from any thread, and it must not wait or allocate */
} sn__evictor;

/* The start of a record that lives as long as the runtime: a custom op. */
typedef struct sn__registered {
  struct sn__registered *next;
} sn__registered;

struct sn_runtime {
  sn__pool pool;
  sn__storage storage;
  /* Guards every buffer's attachments. It is recursive, since packing a constant may first widen it. */
  uv_mutex_t attachment_lock;
  uv_mutex_t evictor_lock;
  sn__list evictors;
  _Atomic(sn__registered *) registered; /* it only grows, at its start */
  /* The kernels' settings, which are fixed, and mean nothing to this folder. */
  int isa, integer_isa;
  const char *isa_name;
  sn_gemm gemm;
};

/* limit.c */

void sn__runtime_add_evictor(sn_runtime *runtime, sn__evictor *evictor);
void sn__runtime_remove_evictor(sn_runtime *runtime, sn__evictor *evictor);

/* The storage's `evict` hook, which calls each evictor. */
void sn__runtime_evict(sn__storage *storage);

/* Says why a block could not be had. */
sn__failure *sn__storage_failure(sn__storage *storage, size_t bytes);

static inline sn_status sn__no_runtime(sn_error *error) {
  return sn__error(error, SN_ERROR_ARGUMENT, "the runtime is NULL");
}

static inline sn__heap *sn__runtime_heap(sn_runtime *runtime) {
  return &runtime->pool.heap;
}

#endif
