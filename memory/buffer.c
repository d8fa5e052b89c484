#include "memory/buffer.h"

#include <stdio.h>
#include <string.h>

sn__buffer *sn__buffer_new(sn_runtime *runtime, size_t bytes) {
  sn__buffer *buffer = sn__alloc(sn__runtime_heap(runtime), sizeof *buffer);
  if (!buffer) return NULL;
  memset(buffer, 0, offsetof(sn__buffer, free_job));
  buffer->bytes = bytes;
  buffer->runtime = runtime;
  atomic_init(&buffer->references, 1);
  sn__pool_retain(&runtime->pool);
  return buffer;
}

static void describe_free(const sn__job *job, sn__slice *slice) {
  slice->category = "free";
  sn__copy_name(slice->name, sizeof slice->name, "free");
  snprintf(slice->shapes, sizeof slice->shapes, "%zu bytes", SN__CONTAINER(job, sn__buffer, free_job)->bytes);
}

/* A free job takes no turn in the queue: the thread that makes it ready does it before anything else. */
static void free_buffer(sn__job *job) {
  sn__buffer *buffer = SN__CONTAINER(job, sn__buffer, free_job);
  sn_runtime *runtime = buffer->runtime;
  uint64_t start_ns = sn__trace_is_on(&runtime->pool.trace) ? uv_hrtime() : 0;
  if (buffer->release) buffer->release(buffer->data, buffer->user);
  if (buffer->data && !buffer->wrapped)
    sn__storage_give(&runtime->storage, buffer->data, buffer->bytes, buffer->lasting);
  sn__slabs_release(&buffer->slabs);
  if (start_ns) sn__trace_job(&runtime->pool.trace, job, start_ns, true);
  for (sn__attachment *attachment = buffer->attachments, *next; attachment; attachment = next) {
    next = attachment->next;
    if (attachment->value) attachment->destroy(attachment->value);
    sn__free(attachment);
  }
  sn__failure_release(buffer->order.failure);
  sn__free(buffer);
  sn__pool_release(&runtime->pool);
}

void sn__buffer_release(sn__buffer *buffer) {
  static const sn__job_type type = {.describe = describe_free, .retire = free_buffer};
  if (!buffer || !sn__release(&buffer->references)) return;
  sn__pool *pool = &buffer->runtime->pool;
  buffer->free_access = (sn__access){.resource = &buffer->order, .mode = SN__TRAILS | SN__DESTROYS};
  buffer->free_job = (sn__job){.type = &type,
                               .group = &pool->own,
                               .accesses = &buffer->free_access,
                               .access_count = 1,
                               .flags = buffer->release ? SN__JOB_RETIRES_HOST : 0};
  /* Another thread may run the free job, which has this one's reference, while this one retires others. */
  sn__pool_retain(pool);
  sn__submit_job(pool, &buffer->free_job);
  sn__pool_release(pool);
}

/* Two readers may both copy, so that neither waits. */
sn__failure *sn__buffer_make_dense(sn__buffer *buffer) {
  if (!buffer->slabs.storage || buffer->data) return NULL;
  sn__storage *storage = &buffer->runtime->storage;
  char *dense = sn__storage_take(storage, buffer->bytes, buffer->lasting), *none = NULL;
  if (!dense) return sn__storage_failure(storage, buffer->bytes);
  sn__slabs_copy_dense(&buffer->slabs, dense);
  if (!atomic_compare_exchange_strong(&buffer->data, &none, dense))
    sn__storage_give(storage, dense, buffer->bytes, buffer->lasting);
  return NULL;
}

sn__failure *sn__buffer_bind(sn__buffer *buffer, bool zeroed) {
  if (buffer->slabs.storage) {
    sn__failure *failure = sn__buffer_make_dense(buffer);
    if (!failure) sn__slabs_release(&buffer->slabs);
    return failure;
  }
  if (buffer->data) return NULL;
  sn__storage *storage = &buffer->runtime->storage;
  char *data = sn__storage_take(storage, buffer->bytes, buffer->lasting);
  if (!data) return sn__storage_failure(storage, buffer->bytes);
  if (zeroed) memset(data, 0, buffer->bytes);
  atomic_store_explicit(&buffer->data, data, memory_order_release);
  return NULL;
}

sn_status sn__buffer_status(sn__buffer *buffer, sn_error *error) {
  sn__pool *pool = &buffer->runtime->pool;
  sn__pool_lock(pool);
  bool pending = buffer->order.writers > 0;
  sn__failure *failure = pending ? NULL : sn__failure_retain(buffer->order.failure);
  sn__pool_unlock(pool);
  sn_status status = pending ? SN_PENDING : sn__failure_report(failure, error);
  sn__failure_release(failure);
  return status;
}

bool sn__buffer_is_settled(sn__buffer *buffer) {
  if (atomic_load_explicit(&buffer->settled, memory_order_acquire)) return true;
  if (!buffer->constant || sn__buffer_status(buffer, NULL) != SN_OK) return false;
  atomic_store_explicit(&buffer->settled, true, memory_order_release);
  return true;
}

sn__attachment *sn__buffer_attachment(sn__buffer *buffer, const void *key, size_t key_size) {
  for (sn__attachment *known = buffer->attachments; known; known = known->next)
    if (known->key_size == key_size && memcmp(known->key, key, key_size) == 0) return known;
  sn__attachment *added = sn__alloc(sn__runtime_heap(buffer->runtime), sizeof *added + key_size);
  if (!added) return NULL;
  *added = (sn__attachment){.next = buffer->attachments, .key_size = key_size};
  memcpy(added->key, key, key_size);
  buffer->attachments = added;
  return added;
}
