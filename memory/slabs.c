#include "memory/slabs.h"
#include "base/references.h"

#include <string.h>

typedef struct sn__slab_storage {
  _Atomic int references;
  _Atomic size_t filled;
  sn__storage *from;
} slab_storage;

/* Growing by half copies each element twice on average, and wastes at most a third. Some extra room spares a
 * short cache its first few copies: so many times its length, up to so many bytes. */
enum { EXTRA_LENGTHS = 16, MOST_EXTRA_BYTES = 8192 };

static size_t stride_for(size_t length) {
  const size_t extra = length < MOST_EXTRA_BYTES / EXTRA_LENGTHS ? EXTRA_LENGTHS * length : MOST_EXTRA_BYTES;
  const size_t room = length / 2 + extra;
  return (length + room) / SN__CACHE_LINE * SN__CACHE_LINE + SN__CACHE_LINE;
}

bool sn__slabs_create(sn__slabs *slabs, sn__storage *from, size_t count, size_t length) {
  const size_t stride = stride_for(length);
  slab_storage *storage = count < SN__LARGEST_BLOCK / stride ? sn__alloc(from->heap, sizeof *storage) : NULL;
  char *data = storage ? sn__storage_take(from, count * stride, false) : NULL;
  if (!data) {
    sn__free(storage);
    return false;
  }
  *storage = (slab_storage){.references = 1, .filled = length, .from = from};
  *slabs = (sn__slabs){.storage = storage,
                       .data = data,
                       .count = count,
                       .stride = stride,
                       .length = length,
                       .claimed_from = length};
  return true;
}

bool sn__slabs_extend(sn__slabs *slabs, const sn__slabs *shorter, size_t length) {
  size_t filled = shorter->length;
  if (length <= filled || length > shorter->stride ||
      !atomic_compare_exchange_strong(&shorter->storage->filled, &filled, length))
    return false;
  sn__retain(&shorter->storage->references);
  *slabs = *shorter;
  slabs->length = length;
  slabs->claimed_from = shorter->length;
  return true;
}

void sn__slabs_release(sn__slabs *slabs) {
  slab_storage *storage = slabs->storage;
  if (!storage) return;
  size_t filled = slabs->length;
  atomic_compare_exchange_strong(&storage->filled, &filled, slabs->claimed_from);
  if (sn__release(&storage->references)) {
    sn__storage_give(storage->from, slabs->data, slabs->count * slabs->stride, false);
    sn__free(storage);
  }
  *slabs = (sn__slabs){0};
}

void sn__slabs_copy_dense(const sn__slabs *slabs, char *to) {
  for (size_t i = 0; i < slabs->count; i++)
    memcpy(to + i * slabs->length, slabs->data + i * slabs->stride, slabs->length);
}
