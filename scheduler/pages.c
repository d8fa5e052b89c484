#include "scheduler/pages.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
  HUGE_PAGE = 2 << 20,
  LARGEST_SHARED = 2 * HUGE_PAGE, /* a larger block has a mapping of its own */
  REGION_BYTES = 16 * HUGE_PAGE,
  GRAIN = 2048,
  GRAINS = REGION_BYTES / GRAIN,
  GRAINS_PER_PAGE = HUGE_PAGE / GRAIN
};

typedef struct region {
  sn__link link;
  char *start;
  size_t free_grains;
  bool used[GRAINS];
} region;

/* Huge pages need an aligned start. */
static char *map_aligned(size_t bytes) {
  char *start = mmap(NULL, bytes + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return NULL;
  size_t head = -(uintptr_t)start % HUGE_PAGE, page = (size_t)getpagesize();
  char *block = start + head, *end = block + (bytes + page - 1) / page * page;
  if (head) munmap(start, head);
  munmap(end, HUGE_PAGE - head);
#ifdef MADV_HUGEPAGE
  madvise(block, bytes, MADV_HUGEPAGE);
#endif
  return block;
}

static region *add_region(sn__pages *pages) {
  region *added = calloc(1, sizeof *added);
  if (!added || !(added->start = map_aligned(REGION_BYTES))) {
    free(added);
    return NULL;
  }
  added->free_grains = GRAINS;
  sn__list_append(&pages->regions, &added->link);
  return added;
}

/* The first fit, which keeps the blocks on few pages. */
static char *take_from(region *from, size_t grains) {
  const bool *end = from->used + GRAINS;
  for (bool *at = from->used; from->free_grains >= grains && (at = memchr(at, false, (size_t)(end - at)));) {
    if ((size_t)(end - at) < grains) break;
    bool *obstacle = memrchr(at, true, grains);
    if (!obstacle) {
      memset(at, true, grains);
      from->free_grains -= grains;
      return from->start + (at - from->used) * GRAIN;
    }
    at = obstacle;
  }
  return NULL;
}

static size_t grains_for(size_t bytes) {
  return (bytes + GRAIN - 1) / GRAIN;
}

void *sn__pages_take(sn__pages *pages, size_t bytes) {
  if (bytes > LARGEST_SHARED) return map_aligned(bytes);
  char *block = NULL;
  sn__lock(&pages->lock);
  for (sn__link *link = pages->regions.first; link && !block; link = link->next)
    block = take_from(SN__CONTAINER(link, region, link), grains_for(bytes));
  region *added = block ? NULL : add_region(pages);
  if (added) block = take_from(added, grains_for(bytes));
  sn__unlock(&pages->lock);
  return block;
}

static region *owner_of(const sn__pages *pages, const char *place) {
  sn__link *link = pages->regions.first;
  while ((uintptr_t)place - (uintptr_t)SN__CONTAINER(link, region, link)->start >= REGION_BYTES)
    link = link->next;
  return SN__CONTAINER(link, region, link);
}

static bool is_empty(const region *owner, const char *page) {
  return !memchr(owner->used + (page - owner->start) / GRAIN, true, GRAINS_PER_PAGE);
}

/* Returns the spare page to the system if it is still empty, and makes `page`, which may be NULL, the spare.
 */
static void replace_spare(sn__pages *pages, char *page) {
  char *old = pages->spare;
  pages->spare = page;
  region *owner = old && old != page ? owner_of(pages, old) : NULL;
  if (!owner || !is_empty(owner, old)) return;
  if (owner->free_grains < GRAINS || (page && owner_of(pages, page) == owner)) {
    madvise(old, HUGE_PAGE, MADV_DONTNEED);
    return;
  }
  sn__list_remove(&pages->regions, &owner->link);
  munmap(owner->start, REGION_BYTES);
  free(owner);
}

void sn__pages_give(sn__pages *pages, void *block, size_t bytes) {
  if (bytes > LARGEST_SHARED) {
    munmap(block, bytes);
    return;
  }
  char *start = block;
  sn__lock(&pages->lock);
  region *owner = owner_of(pages, start);
  memset(owner->used + (start - owner->start) / GRAIN, false, grains_for(bytes));
  owner->free_grains += grains_for(bytes);
  for (char *page = start - (uintptr_t)start % HUGE_PAGE; page < start + bytes; page += HUGE_PAGE)
    if (is_empty(owner, page)) replace_spare(pages, page);
  sn__unlock(&pages->lock);
}

void sn__pages_trim(sn__pages *pages) {
  sn__lock(&pages->lock);
  replace_spare(pages, NULL);
  sn__unlock(&pages->lock);
}
