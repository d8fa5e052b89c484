#include "allocator/storage.h"
#include "allocator/poison.h"

/* The start of a cached block, and the header of a scratch block. */
typedef struct sn__block {
  struct sn__block *next;
  size_t bytes;
} block;

/* Each doubling has four classes, so rounding up wastes under a fifth. No step is less than a cache line. */
enum { STEP_BITS = 2, STEPS_PER_DOUBLING = 1 << STEP_BITS, LEAST_SHIFT = 6 };

/* A larger block is in no core's cache, so the pages serve it as well, and do not round it up. */
enum { LARGEST_CLASSED_ON_PAGES = 1 << 20 };

/* A host's allocator gets its blocks back once the cache holds this much, and twice the peak besides. Fixed
 * shapes stay far below that. */
enum { ALWAYS_CACHED_BYTES = 16 << 20 };

/* Returns the class, and rounds `bytes` up to its size. */
static int classify(size_t *bytes) {
  size_t last = *bytes ? *bytes - 1 : 0;
  const bool is_small = last < STEPS_PER_DOUBLING << LEAST_SHIFT;
  int shift = is_small ? LEAST_SHIFT : 63 - __builtin_clzll(last) - STEP_BITS;
  size_t step = last >> shift;
  *bytes = (step + 1) << shift;
  return (shift - LEAST_SHIFT) * STEPS_PER_DOUBLING + (int)step;
}

static bool has_class(const sn__storage *storage, size_t bytes, bool lasting) {
  return !lasting && !(bytes > LARGEST_CLASSED_ON_PAGES && sn__heap_is_paged(storage->heap, bytes));
}

static size_t exact_size(size_t bytes) {
  return bytes > sizeof(block) ? bytes : sizeof(block);
}

/* Accounts. These need the lock. */

static size_t live(const sn__storage *storage) {
  return atomic_load_explicit(&storage->live, memory_order_relaxed);
}

static size_t in_use(const sn__storage *storage) {
  return live(storage) + atomic_load_explicit(&storage->heap->charged, memory_order_relaxed);
}

static size_t held(const sn__storage *storage) {
  return in_use(storage) + storage->cached + storage->scratch_bytes;
}

static size_t idle(const sn__storage *storage) {
  return atomic_load_explicit(&storage->heap->pages.idle_bytes, memory_order_relaxed);
}

static void note_peak(sn__storage *storage) {
  if (in_use(storage) > storage->peak) storage->peak = in_use(storage);
}

static void set_live(sn__storage *storage, size_t bytes) {
  atomic_store_explicit(&storage->live, bytes, memory_order_relaxed);
  note_peak(storage);
}

sn__usage sn__storage_usage(sn__storage *storage) {
  sn__lock(&storage->lock);
  note_peak(storage);
  const sn__usage usage = {.live = in_use(storage),
                           .peak = storage->peak,
                           .cached = storage->cached + storage->scratch_bytes + idle(storage)};
  sn__unlock(&storage->lock);
  return usage;
}

/* Giving up the cache */

static void free_scratch(sn__storage *storage, block *scratch) {
  if (!scratch) return;
  sn__lock(&storage->lock);
  storage->scratch_bytes -= scratch->bytes;
  sn__unlock(&storage->lock);
  sn__system_free(storage->heap, scratch, scratch->bytes, SN__PASSING);
}

static void empty_cache(sn__storage *storage, size_t smallest) {
  block *all = NULL;
  sn__lock(&storage->lock);
  for (int index = classify(&smallest); index < SN__STORAGE_CLASSES && storage->cached > 0; index++) {
    for (int shelf = 0; shelf < SN__SHELVES; shelf++) {
      while (storage->cache[shelf][index]) {
        block *cached = storage->cache[shelf][index];
        storage->cache[shelf][index] = cached->next;
        storage->cached -= cached->bytes;
        cached->next = all;
        all = cached;
      }
    }
  }
  sn__unlock(&storage->lock);
  for (block *next; all; all = next) {
    next = all->next;
    sn__system_free(storage->heap, all, all->bytes, SN__PASSING);
  }
}

void sn__storage_trim(sn__storage *storage) {
  for (int slot = 0; slot < SN__MAX_THREADS; slot++)
    free_scratch(storage,
                 atomic_exchange_explicit(&storage->scratch[slot].block, NULL, memory_order_acquire));
  empty_cache(storage, 0);
  sn__pages_trim(&storage->heap->pages);
}

/* Reaching the system */

static void *allocate(sn__storage *storage, size_t bytes, sn__lifetime lifetime, bool is_cache_large) {
  sn__heap *heap = storage->heap;
  const bool may_reuse = lifetime == SN__PASSING && sn__heap_is_paged(heap, bytes);
  void *taken = may_reuse ? sn__pages_reuse(&heap->pages, bytes) : NULL;
  if (!taken && (may_reuse || is_cache_large)) empty_cache(storage, SN__SMALLEST_PAGED);
  if (!taken && may_reuse) taken = sn__pages_reuse(&heap->pages, bytes);
  return taken ? taken : sn__system_alloc(heap, bytes, lifetime);
}

/* Books the bytes against the limit first, so that two threads cannot pass it together. */
static void *try_system(sn__storage *storage, size_t bytes, sn__lifetime lifetime, bool as_scratch) {
  sn__lock(&storage->lock);
  const bool fits = held(storage) + bytes <= storage->limit;
  const bool is_cache_large = storage->cached > 2 * storage->peak + ALWAYS_CACHED_BYTES;
  if (fits) storage->scratch_bytes += bytes;
  sn__unlock(&storage->lock);
  if (!fits) return NULL;
  void *taken = allocate(storage, bytes, lifetime, is_cache_large);
  sn__lock(&storage->lock);
  if (!taken || !as_scratch) storage->scratch_bytes -= bytes;
  if (taken && !as_scratch) set_live(storage, live(storage) + bytes);
  const bool keeps_too_much = held(storage) + idle(storage) > storage->limit;
  sn__unlock(&storage->lock);
  if (keeps_too_much) sn__pages_trim(&storage->heap->pages);
  return taken;
}

/* What is cheapest to lose goes first: the cache, and then what models can make again. Returns false when
 * nothing more can. */
static bool make_room(sn__storage *storage, int attempt) {
  if (attempt > 1) return false;
  if (attempt == 1 && storage->evict) storage->evict(storage);
  sn__storage_trim(storage);
  return true;
}

static void *take_from_system(sn__storage *storage, size_t bytes, sn__lifetime lifetime, bool as_scratch) {
  if (bytes > storage->limit) return NULL;
  for (int attempt = 0;; attempt++) {
    void *taken = try_system(storage, bytes, lifetime, as_scratch);
    if (taken || !make_room(storage, attempt)) return taken;
  }
}

static bool admit_charge(void *context, size_t bytes) {
  sn__storage *storage = context;
  for (int attempt = 0;; attempt++) {
    sn__lock(&storage->lock);
    const bool fits = held(storage) + idle(storage) + bytes <= storage->limit;
    sn__unlock(&storage->lock);
    if (fits || !make_room(storage, attempt)) return fits;
  }
}

bool sn__storage_init(sn__storage *storage, sn__heap *heap, size_t limit) {
  storage->heap = heap;
  storage->limit = limit && limit < SN__LARGEST_BLOCK ? limit : SN__LARGEST_BLOCK;
  heap->admit = sn__storage_has_limit(storage) ? admit_charge : NULL;
  heap->admit_context = storage;
  return uv_mutex_init(&storage->lock) == 0;
}

void sn__storage_destroy(sn__storage *storage) {
  sn__storage_trim(storage);
  uv_mutex_destroy(&storage->lock);
}

/* Blocks */

static block *take_cached(sn__storage *storage, int index, size_t bytes) {
  sn__lock(&storage->lock);
  block **top = &storage->cache[sn__this_shelf][index];
  for (int shelf = 0; !*top && shelf < SN__SHELVES; shelf++) top = &storage->cache[shelf][index];
  block *taken = *top;
  if (taken) {
    *top = taken->next;
    storage->cached -= bytes;
    set_live(storage, live(storage) + bytes);
  }
  sn__unlock(&storage->lock);
  return taken;
}

void *sn__storage_take(sn__storage *storage, size_t bytes, bool lasting) {
  if (bytes > storage->limit) return NULL;
  if (!has_class(storage, bytes, lasting))
    return take_from_system(storage, exact_size(bytes), lasting ? SN__LASTING : SN__PASSING, false);
  size_t rounded = bytes;
  const int index = classify(&rounded);
  block *taken = take_cached(storage, index, rounded);
  if (!taken) taken = take_from_system(storage, rounded, SN__PASSING, false);
  if (!taken) return NULL;
  SN__POISON(taken, rounded);
  SN__UNPOISON(taken, bytes);
  return taken;
}

void sn__storage_give(sn__storage *storage, void *given, size_t bytes, bool lasting) {
  const bool is_cached = has_class(storage, bytes, lasting);
  const int index = is_cached ? classify(&bytes) : 0;
  if (is_cached) {
    SN__POISON(given, bytes);
    SN__UNPOISON(given, sizeof(block));
  } else {
    bytes = exact_size(bytes);
    sn__system_free(storage->heap, given, bytes, lasting ? SN__LASTING : SN__PASSING);
  }
  sn__lock(&storage->lock);
  set_live(storage, live(storage) - bytes);
  if (is_cached) {
    *(block *)given = (block){.next = storage->cache[sn__this_shelf][index], .bytes = bytes};
    storage->cache[sn__this_shelf][index] = given;
    storage->cached += bytes;
  }
  sn__unlock(&storage->lock);
}

void *sn__scratch_take(sn__storage *storage, int slot, size_t bytes) {
  if (bytes > storage->limit) return NULL;
  size_t whole = bytes + SN__CACHE_LINE;
  block *scratch = atomic_exchange_explicit(&storage->scratch[slot].block, NULL, memory_order_acquire);
  if (!scratch || scratch->bytes < whole) {
    free_scratch(storage, scratch);
    classify(&whole);
    scratch = take_from_system(storage, whole, SN__PASSING, true);
    if (!scratch) return NULL;
    scratch->bytes = whole;
  }
  char *start = (char *)scratch + SN__CACHE_LINE;
  SN__POISON(start, scratch->bytes - SN__CACHE_LINE);
  SN__UNPOISON(start, bytes);
  return start;
}

void sn__scratch_give(sn__storage *storage, int slot, void *scratch) {
  block *header = (block *)(void *)((char *)scratch - SN__CACHE_LINE);
  atomic_store_explicit(&storage->scratch[slot].block, header, memory_order_release);
}
