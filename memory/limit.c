/* What happens when memory runs short: models drop what they can make again, and failing that, a job fails.
 */
#include "memory/runtime.h"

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
void sn__runtime_evict(sn__storage *storage) {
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

sn__failure *sn__storage_failure(sn__storage *storage, size_t bytes) {
  if (!sn__storage_has_limit(storage))
    return sn__failure_new(storage->heap, SN_ERROR_OUT_OF_MEMORY, "out of memory for %zu bytes", bytes);
  return sn__failure_new(storage->heap, SN_ERROR_OUT_OF_MEMORY,
                         "out of memory for %zu bytes, with %zu live and a limit of %zu", bytes,
                         sn__storage_usage(storage).live, storage->limit);
}
