/* The host's allocator, and a cache in front of it for records: jobs, handles, plans and the like.
 *
 * Any thread may allocate and free. Freeing takes no lock, so a worker that retires jobs does not contend
 * with the thread that submits them, and may free while it holds any lock. Once the cache is warm, neither
 * reaches the system. */
#ifndef SN_ALLOCATOR_HEAP_H
#define SN_ALLOCATOR_HEAP_H

#include "allocator/pages.h"

#include <sennet/runtime.h>
#include <stdatomic.h>

enum { SN__MAX_THREADS = 256, SN__RECORD_CLASSES = 40 };
#define SN__LARGEST_BLOCK ((size_t)1 << 50)

/* Caches have a few shelves, so that threads which work for different scopes each get back the memory that is
 * in their own CPU's cache. The pool sets a thread's shelf as it starts a job. */
enum { SN__SHELVES = 4 };
extern _Thread_local int sn__this_shelf;

/* While a thread sets this, the records that it takes are charged: they count as live, and against the memory
 * limit, until they are freed. That is for a model's own records, which may be many. */
extern _Thread_local bool sn__is_charging;

typedef struct sn__shelf {
  _Alignas(SN__CACHE_LINE) uv_mutex_t lock;
  struct sn__record *spare[SN__RECORD_CLASSES]; /* guarded by `lock` */
  struct {
    _Alignas(SN__CACHE_LINE) _Atomic(struct sn__record *) top;
  } returned[SN__RECORD_CLASSES]; /* pushed by anyone, and taken from only under `lock` */
  struct sn__heap *heap;
} sn__shelf;

typedef struct sn__heap {
  sn_allocator hooks;
  sn__pages pages; /* in place of the default hooks, for all but small blocks */
  _Atomic uint64_t system_allocations;
  _Atomic size_t charged;
  bool (*admit)(void *context, size_t bytes); /* whether a charge fits, or NULL if any does */
  void *admit_context;
  sn__shelf shelves[SN__SHELVES]; /* a record returns to the one that it came from */
} sn__heap;

/* The C library's allocator. */
extern const sn_allocator sn__default_allocator;

bool sn__heap_init(sn__heap *heap, const sn_allocator *hooks);
void sn__heap_destroy(sn__heap *heap);

/* Gives the cached records back to the system. */
void sn__heap_trim(sn__heap *heap);

/* Straight from the hooks or the pages, aligned to a cache line. */
void *sn__system_alloc(sn__heap *heap, size_t bytes, sn__lifetime lifetime);
void sn__system_free(sn__heap *heap, void *block, size_t bytes, sn__lifetime lifetime);

/* Whether a block of this size comes from the pages. */
bool sn__heap_is_paged(const sn__heap *heap, size_t bytes);

/* A record, aligned to 16 bytes, or NULL. The second is zeroed, and checks its multiplication. */
void *sn__alloc(sn__heap *heap, size_t bytes);
void *sn__calloc(sn__heap *heap, size_t count, size_t item_size);
void sn__free(void *payload);

/* Makes room for one more item in an array that holds `count`, by doubling. On failure it is unchanged. */
bool sn__grow(sn__heap *heap, void *array_pointer, size_t count, size_t item_size);

#endif
