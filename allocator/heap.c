#include "allocator/heap.h"
#include "allocator/poison.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

_Thread_local int sn__this_shelf;
_Thread_local bool sn__is_charging;

/* The header in front of each record. */
typedef struct sn__record {
  union {
    sn__shelf *shelf;        /* while it is in use */
    struct sn__record *next; /* while it is cached */
  };
  uint64_t bytes : 63; /* with this header */
  uint64_t is_charged : 1;
} record;

/* Sizes step by a cache line at first. Then each doubling has a few classes, so that rounding up wastes at
 * most a fifth of a record: a large model keeps tens of thousands of them. */
enum {
  HEADER = 16,
  FINE_CLASSES = 16,
  LARGEST_FINE = FINE_CLASSES * SN__CACHE_LINE,
  CLASSES_PER_DOUBLING = 4,
  LARGEST_CACHED = LARGEST_FINE << ((SN__RECORD_CLASSES - FINE_CLASSES) / CLASSES_PER_DOUBLING),
};

static void *default_allocate(size_t bytes, size_t alignment, void *user) {
  (void)user;
  void *block = NULL;
  return posix_memalign(&block, alignment, bytes) == 0 ? block : NULL;
}

static void default_release(void *block, size_t bytes, size_t alignment, void *user) {
  (void)bytes;
  (void)alignment;
  (void)user;
  free(block);
}

const sn_allocator sn__default_allocator = {
    .size = sizeof(sn_allocator), .allocate = default_allocate, .release = default_release};

bool sn__heap_init(sn__heap *heap, const sn_allocator *hooks) {
  heap->hooks = *hooks;
  for (sn__shelf *shelf = heap->shelves; shelf < heap->shelves + SN__SHELVES; shelf++) {
    shelf->heap = heap;
    if (uv_mutex_init(&shelf->lock) != 0) return false;
  }
  return uv_mutex_init(&heap->pages.lock) == 0;
}

void sn__heap_destroy(sn__heap *heap) {
  sn__heap_trim(heap);
  for (int i = 0; i < SN__SHELVES; i++) uv_mutex_destroy(&heap->shelves[i].lock);
  uv_mutex_destroy(&heap->pages.lock);
}

/* AddressSanitizer watches only what the C library allocates. */
bool sn__heap_is_paged(const sn__heap *heap, size_t bytes) {
#ifdef __SANITIZE_ADDRESS__
  bytes = 0;
#endif
  return bytes >= SN__SMALLEST_PAGED && heap->hooks.allocate == default_allocate;
}

void *sn__system_alloc(sn__heap *heap, size_t bytes, sn__lifetime lifetime) {
  if (bytes > SIZE_MAX / 2) return NULL;
  atomic_fetch_add_explicit(&heap->system_allocations, 1, memory_order_relaxed);
  if (sn__heap_is_paged(heap, bytes)) return sn__pages_take(&heap->pages, bytes, lifetime);
  return heap->hooks.allocate(bytes, SN__CACHE_LINE, heap->hooks.user);
}

void sn__system_free(sn__heap *heap, void *block, size_t bytes, sn__lifetime lifetime) {
  SN__UNPOISON(block, bytes);
  if (sn__heap_is_paged(heap, bytes))
    sn__pages_give(&heap->pages, block, bytes, lifetime);
  else
    heap->hooks.release(block, bytes, SN__CACHE_LINE, heap->hooks.user);
}

static int class_of(size_t bytes) {
  if (bytes <= LARGEST_FINE) return (int)((bytes - 1) / SN__CACHE_LINE);
  const int doublings = 63 - __builtin_clzll((bytes - 1) / LARGEST_FINE);
  const size_t base = (size_t)LARGEST_FINE << doublings;
  const int step = (int)((bytes - 1 - base) * CLASSES_PER_DOUBLING / LARGEST_FINE >> doublings);
  return FINE_CLASSES + doublings * CLASSES_PER_DOUBLING + step;
}

static size_t size_of_class(int index) {
  if (index < FINE_CLASSES) return (size_t)(index + 1) * SN__CACHE_LINE;
  const int coarse = index - FINE_CLASSES;
  const size_t base = (size_t)LARGEST_FINE << (coarse / CLASSES_PER_DOUBLING);
  return base + base / CLASSES_PER_DOUBLING * (size_t)(coarse % CLASSES_PER_DOUBLING + 1);
}

/* The stack that this thread pushed a record on last, which is only compared, since it may have gone. */
static _Thread_local const void *last_pushed;

/* Needs the shelf's lock, so that the stack can only grow meanwhile. */
static record *pop(_Atomic(record *) *top) {
  record *taken = atomic_load_explicit(top, memory_order_acquire);
  while (taken && !atomic_compare_exchange_weak_explicit(top, &taken, taken->next, memory_order_acquire,
                                                         memory_order_acquire))
    continue;
  return taken;
}

/* A record that this thread has just freed is in its cache. Taking a spare one instead would, after one
 * backlog, go round all of that backlog's records for good. */
static record *take_cached(sn__shelf *shelf, int index) {
  _Atomic(record *) *top = &shelf->returned[index].top;
  sn__lock(&shelf->lock);
  record *taken = last_pushed == top ? pop(top) : NULL, *next = NULL;
  if (taken) {
    last_pushed = NULL;
  } else {
    taken = shelf->spare[index];
    if (!taken) taken = atomic_exchange_explicit(top, NULL, memory_order_acquire);
    next = taken ? taken->next : NULL;
    shelf->spare[index] = next;
  }
  sn__unlock(&shelf->lock);
  /* Another core freed the next record, so fetch it while this one is filled in. */
  if (next && index < FINE_CLASSES) sn__prefetch_to_write(next, size_of_class(index));
  return taken;
}

void *sn__alloc(sn__heap *heap, size_t bytes) {
  if (bytes > SIZE_MAX / 2) return NULL;
  size_t whole = bytes + HEADER;
  sn__shelf *shelf = &heap->shelves[sn__this_shelf];
  const bool is_cached = whole <= LARGEST_CACHED;
  if (is_cached) whole = size_of_class(class_of(whole));
  if (sn__is_charging && heap->admit && !heap->admit(heap->admit_context, whole)) return NULL;
  record *block = is_cached ? take_cached(shelf, class_of(whole)) : NULL;
  if (!block) block = sn__system_alloc(heap, whole, SN__LASTING);
  if (!block) return NULL;
  *block = (record){.shelf = shelf, .bytes = whole, .is_charged = sn__is_charging};
  if (sn__is_charging) atomic_fetch_add_explicit(&heap->charged, whole, memory_order_relaxed);
  SN__POISON((char *)block + HEADER, whole - HEADER);
  SN__UNPOISON((char *)block + HEADER, bytes);
  return (char *)block + HEADER;
}

void *sn__calloc(sn__heap *heap, size_t count, size_t item_size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, item_size, &bytes)) return NULL;
  void *block = sn__alloc(heap, bytes);
  return block ? memset(block, 0, bytes) : NULL;
}

static record *header_of(void *payload) {
  return (record *)(void *)((char *)payload - HEADER);
}

void sn__free(void *payload) {
  if (!payload) return;
  record *block = header_of(payload);
  sn__shelf *shelf = block->shelf;
  if (block->is_charged)
    atomic_fetch_sub_explicit(&shelf->heap->charged, (size_t)block->bytes, memory_order_relaxed);
  if (block->bytes > LARGEST_CACHED) {
    sn__system_free(shelf->heap, block, block->bytes, SN__LASTING);
    return;
  }
  SN__POISON(payload, block->bytes - HEADER);
  _Atomic(record *) *top = &shelf->returned[class_of(block->bytes)].top;
  last_pushed = top;
  record *next = atomic_load_explicit(top, memory_order_relaxed);
  do block->next = next;
  while (
      !atomic_compare_exchange_weak_explicit(top, &next, block, memory_order_release, memory_order_relaxed));
}

bool sn__grow(sn__heap *heap, void *array_pointer, size_t count, size_t item_size) {
  void *array;
  memcpy(&array, array_pointer, sizeof array);
  size_t used = count * item_size, needed = used + item_size;
  if (!array || needed > header_of(array)->bytes - HEADER) {
    void *larger = sn__alloc(heap, used + needed);
    if (!larger) return false;
    if (array) memcpy(larger, array, used);
    sn__free(array);
    memcpy(array_pointer, &larger, sizeof larger);
    array = larger;
  }
  SN__UNPOISON(array, needed);
  return true;
}

static void free_chain(sn__heap *heap, record *block) {
  for (record *next; block; block = next) {
    next = block->next;
    sn__system_free(heap, block, block->bytes, SN__LASTING);
  }
}

static void trim_shelf(sn__heap *heap, sn__shelf *shelf) {
  for (int index = 0; index < SN__RECORD_CLASSES; index++) {
    sn__lock(&shelf->lock);
    record *spare = shelf->spare[index];
    record *returned = atomic_exchange_explicit(&shelf->returned[index].top, NULL, memory_order_acquire);
    shelf->spare[index] = NULL;
    sn__unlock(&shelf->lock);
    free_chain(heap, spare);
    free_chain(heap, returned);
  }
}

void sn__heap_trim(sn__heap *heap) {
  for (int i = 0; i < SN__SHELVES; i++) trim_shelf(heap, &heap->shelves[i]);
  sn__pages_trim(&heap->pages);
#ifdef __GLIBC__
  if (heap->hooks.allocate == default_allocate)
    malloc_trim(0); /* or it would keep the small ones for itself */
#endif
}
