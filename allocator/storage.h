/* The caching allocator for tensor storage and scratch, and the memory limit. Any thread may call; it has
 * its own lock.
 *
 * Sizes are rounded up to four classes for each doubling, and a class hands out the block that it got back
 * last, which is likely to be in the cache. So fixed shapes stop reaching the system after a run or two. When
 * sizes change, the cached blocks are merged for reuse before the process grows. */
#ifndef SN_ALLOCATOR_STORAGE_H
#define SN_ALLOCATOR_STORAGE_H

#include "allocator/heap.h"

enum { SN__STORAGE_CLASSES = 192 };

typedef struct sn__storage {
  sn__heap *heap;
  size_t limit;
  /* Frees what can be made again, before a request is refused. It is called with no lock held. */
  void (*evict)(struct sn__storage *storage);

  _Alignas(SN__CACHE_LINE) uv_mutex_t lock;
  _Atomic size_t live; /* written with the lock held */
  size_t peak, cached, scratch_bytes;
  struct sn__block *cache[SN__SHELVES][SN__STORAGE_CLASSES];
  /* For each of the pool's slots. A thread takes the block out while it uses it, so trimming cannot. */
  struct {
    _Alignas(SN__CACHE_LINE) _Atomic(struct sn__block *) block;
  } scratch[SN__MAX_THREADS];
} sn__storage;

bool sn__storage_init(sn__storage *storage, sn__heap *heap, size_t limit);
void sn__storage_destroy(sn__storage *storage);
void sn__storage_trim(sn__storage *storage);

/* A block aligned to 64 bytes, or NULL. A `lasting` one, such as a weight, has its exact size and is not
 * cached. Give it back with the same arguments. */
void *sn__storage_take(sn__storage *storage, size_t bytes, bool lasting);
void sn__storage_give(sn__storage *storage, void *given, size_t bytes, bool lasting);

/* The slot's scratch, grown to at least `bytes`, or NULL. */
void *sn__scratch_take(sn__storage *storage, int slot, size_t bytes);
void sn__scratch_give(sn__storage *storage, int slot, void *scratch);

/* The live bytes count the heap's charged records too. */
typedef struct sn__usage {
  size_t live, peak, cached;
} sn__usage;

sn__usage sn__storage_usage(sn__storage *storage);

static inline bool sn__storage_has_limit(const sn__storage *storage) {
  return storage->limit < SN__LARGEST_BLOCK;
}

#endif
