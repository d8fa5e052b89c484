/* The runtime: a pool and its storage. It lives until it is destroyed and its last handle is released. */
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

/* The half of sn_runtime_create that knows no kernels. `options` are this version's. */
sn_runtime *sn__runtime_create(sn_runtime_options options, sn_error *error);

void sn__runtime_add_evictor(sn_runtime *runtime, sn__evictor *evictor);
void sn__runtime_remove_evictor(sn_runtime *runtime, sn__evictor *evictor);

/* Says why a block could not be had. */
sn__failure *sn__storage_failure(sn__storage *storage, size_t bytes);

static inline sn__heap *sn__runtime_heap(sn_runtime *runtime) {
  return &runtime->pool.heap;
}

#endif
