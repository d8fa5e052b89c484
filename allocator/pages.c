#include "allocator/pages.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Blocks are whole grains. A grain is a quarter of the smallest block, which bounds the waste, and its tag
 * takes under 2% more. */
enum { HUGE_PAGE = 2 << 20, GRAIN = 2048, GRAINS_PER_PAGE = HUGE_PAGE / GRAIN };

/* A larger weight has a mapping of its own, so that all of it goes back to the system. */
enum { LARGEST_SHARED_WEIGHT = 2 * HUGE_PAGE };

/* Each region is several times all before it, so that there are few, and blocks seldom lie in two. It takes
 * only addresses until it is used. */
enum { SMALLEST_REGION = 16 * HUGE_PAGE, LARGEST_REGION = 512 * HUGE_PAGE, REGION_GROWTH = 4 };

/* The holes of a block's own bin may be too small, so only a few are tried. */
enum { TRIES_IN_OWN_BIN = 8 };

/* One for each grain. It means something only at the two ends of a block or a hole. */
typedef struct tag {
  sn__link link; /* at a hole's start */
  struct region *region;
  size_t hole_grains; /* 0 for a block */
} tag;

typedef struct page {
  int used_grains;
  bool in_memory;
} page;

typedef struct region {
  sn__link link;
  char *start;
  size_t grains, used_grains;
  page *pages;
  tag tags[];
} region;

static size_t grains_for(size_t bytes) {
  return (bytes + GRAIN - 1) / GRAIN;
}

/* Huge pages need an aligned start. */
static char *map_aligned(size_t bytes) {
  char *start = mmap(NULL, bytes + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return NULL;
  size_t head = -(uintptr_t)start % HUGE_PAGE, small_page = (size_t)getpagesize();
  char *block = start + head, *end = block + (bytes + small_page - 1) / small_page * small_page;
  if (head) munmap(start, head);
  munmap(end, HUGE_PAGE - head);
#ifdef MADV_HUGEPAGE
  madvise(block, bytes, MADV_HUGEPAGE);
#endif
  return block;
}

/* Holes */

static int bin_of(size_t grains) {
  enum { STEP_BITS = 2, BINS_PER_DOUBLING = 1 << STEP_BITS };
  const int shift = grains < BINS_PER_DOUBLING ? 0 : 63 - __builtin_clzll(grains) - STEP_BITS;
  const int bin = BINS_PER_DOUBLING * shift + (int)(grains >> shift);
  return bin < SN__HOLE_BINS ? bin : SN__HOLE_BINS - 1;
}

static void add_hole(sn__pages *pages, region *owner, size_t first, size_t grains) {
  owner->tags[first + grains - 1].hole_grains = grains;
  owner->tags[first] = (tag){.region = owner, .hole_grains = grains};
  sn__list_insert_after(&pages->holes[bin_of(grains)], NULL, &owner->tags[first].link);
}

static void remove_hole(sn__pages *pages, tag *hole) {
  sn__list_remove(&pages->holes[bin_of(hole->hole_grains)], &hole->link);
}

static bool is_in_memory(const tag *hole, size_t grains) {
  const size_t first = (size_t)(hole - hole->region->tags);
  for (size_t i = first / GRAINS_PER_PAGE; i <= (first + grains - 1) / GRAINS_PER_PAGE; i++)
    if (!hole->region->pages[i].in_memory) return false;
  return true;
}

/* About the smallest hole that fits. */
static tag *find_hole(sn__pages *pages, size_t grains, bool only_in_memory) {
  for (int bin = bin_of(grains); bin < SN__HOLE_BINS; bin++) {
    sn__link *link = pages->holes[bin].first;
    for (int tries = 0; link && tries < TRIES_IN_OWN_BIN; tries++, link = link->next) {
      tag *hole = SN__CONTAINER(link, tag, link);
      if (hole->hole_grains >= grains && (!only_in_memory || is_in_memory(hole, grains))) return hole;
    }
  }
  return NULL;
}

/* Pages */

static void count_idle(sn__pages *pages, int change) {
  const size_t idle = atomic_load_explicit(&pages->idle_bytes, memory_order_relaxed);
  atomic_store_explicit(&pages->idle_bytes, idle + (size_t)change * HUGE_PAGE, memory_order_relaxed);
}

static bool is_idle(const page *each) {
  return each->in_memory && each->used_grains == 0;
}

static void return_page(sn__pages *pages, const region *owner, size_t index) {
  madvise(owner->start + index * HUGE_PAGE, HUGE_PAGE, MADV_DONTNEED);
  owner->pages[index].in_memory = false;
  count_idle(pages, -1);
}

/* Adds a block's grains to its pages, with a `sign` of 1, or takes them off, with -1. */
static void count_grains(sn__pages *pages, region *owner, size_t first, size_t grains, int sign) {
  owner->used_grains += (size_t)sign * grains;
  for (size_t at = first, end; at < first + grains; at = end) {
    page *each = &owner->pages[at / GRAINS_PER_PAGE];
    end = (at / GRAINS_PER_PAGE + 1) * GRAINS_PER_PAGE;
    if (end > first + grains) end = first + grains;
    count_idle(pages, -is_idle(each));
    each->used_grains += sign * (int)(end - at);
    each->in_memory = true;
    count_idle(pages, is_idle(each));
  }
}

/* Regions */

static void trim_region(sn__pages *pages, region *owner) {
  for (size_t i = 0; i < owner->grains / GRAINS_PER_PAGE; i++)
    if (is_idle(&owner->pages[i])) return_page(pages, owner, i);
  if (owner->used_grains > 0) return;
  remove_hole(pages, &owner->tags[0]);
  sn__list_remove(&pages->regions, &owner->link);
  pages->mapped_bytes -= owner->grains * GRAIN;
  munmap(owner->start, owner->grains * GRAIN);
  free(owner);
}

static void trim_regions(sn__pages *pages) {
  SN__LIST_EACH(link, &pages->regions) trim_region(pages, SN__CONTAINER(link, region, link));
}

static tag *map_region(sn__pages *pages, size_t bytes) {
  const size_t page_count = (bytes + HUGE_PAGE - 1) / HUGE_PAGE, grains = page_count * GRAINS_PER_PAGE;
  char *start = map_aligned(grains * GRAIN);
  region *added = start ? calloc(1, sizeof *added + grains * sizeof(tag) + page_count * sizeof(page)) : NULL;
  if (!added) {
    if (start) munmap(start, grains * GRAIN);
    return NULL;
  }
  added->start = start;
  added->grains = grains;
  added->pages = (page *)(void *)&added->tags[grains];
  pages->mapped_bytes += grains * GRAIN;
  sn__list_append(&pages->regions, &added->link);
  add_hole(pages, added, 0, grains);
  return &added->tags[0];
}

/* The idle pages have just proved to be of no use, as when sizes keep growing. */
static tag *add_region(sn__pages *pages, size_t bytes) {
  size_t ample = REGION_GROWTH * (pages->mapped_bytes > bytes ? pages->mapped_bytes : bytes);
  if (ample < SMALLEST_REGION) ample = SMALLEST_REGION;
  if (ample > LARGEST_REGION) ample = LARGEST_REGION;
  trim_regions(pages);
  tag *hole = ample > bytes ? map_region(pages, ample) : NULL;
  return hole ? hole : map_region(pages, bytes);
}

static region *owner_of(const sn__pages *pages, const char *place) {
  for (sn__link *link = pages->regions.first;; link = link->next) {
    region *each = SN__CONTAINER(link, region, link);
    if ((uintptr_t)place - (uintptr_t)each->start < each->grains * GRAIN) return each;
  }
}

/* Blocks */

static void *fill_hole(sn__pages *pages, tag *hole, size_t grains) {
  if (!hole) return NULL;
  region *owner = hole->region;
  const size_t first = (size_t)(hole - owner->tags), rest = hole->hole_grains - grains;
  remove_hole(pages, hole);
  if (rest > 0) add_hole(pages, owner, first + grains, rest);
  owner->tags[first].hole_grains = 0;
  owner->tags[first + grains - 1].hole_grains = 0;
  count_grains(pages, owner, first, grains, 1);
  return owner->start + first * GRAIN;
}

static bool has_own_mapping(size_t bytes, sn__lifetime lifetime) {
  return lifetime == SN__LASTING && bytes > LARGEST_SHARED_WEIGHT;
}

void *sn__pages_reuse(sn__pages *pages, size_t bytes) {
  sn__lock(&pages->lock);
  void *block = fill_hole(pages, find_hole(pages, grains_for(bytes), true), grains_for(bytes));
  sn__unlock(&pages->lock);
  return block;
}

void *sn__pages_take(sn__pages *pages, size_t bytes, sn__lifetime lifetime) {
  if (has_own_mapping(bytes, lifetime)) return map_aligned(bytes);
  const size_t grains = grains_for(bytes);
  sn__lock(&pages->lock);
  tag *hole = find_hole(pages, grains, true);
  if (!hole) hole = find_hole(pages, grains, false);
  if (!hole) hole = add_region(pages, bytes);
  void *block = fill_hole(pages, hole, grains);
  sn__unlock(&pages->lock);
  return block;
}

static void merge_hole(sn__pages *pages, region *owner, size_t first, size_t grains) {
  const size_t before = first > 0 ? owner->tags[first - 1].hole_grains : 0;
  const size_t after = first + grains < owner->grains ? owner->tags[first + grains].hole_grains : 0;
  if (before > 0) remove_hole(pages, &owner->tags[first - before]);
  if (after > 0) remove_hole(pages, &owner->tags[first + grains]);
  add_hole(pages, owner, first - before, before + grains + after);
}

/* A few idle pages are kept even after a weight, or one that came and went would cost a page each time. */
static void return_idle_pages(sn__pages *pages, const region *owner, size_t first, size_t grains) {
  enum { KEPT_BYTES = 2 * HUGE_PAGE };
  for (size_t i = first / GRAINS_PER_PAGE; i <= (first + grains - 1) / GRAINS_PER_PAGE; i++)
    if (is_idle(&owner->pages[i]) && pages->idle_bytes > KEPT_BYTES) return_page(pages, owner, i);
}

void sn__pages_give(sn__pages *pages, void *block, size_t bytes, sn__lifetime lifetime) {
  if (has_own_mapping(bytes, lifetime)) {
    munmap(block, bytes);
    return;
  }
  sn__lock(&pages->lock);
  region *owner = owner_of(pages, block);
  const size_t first = (size_t)((char *)block - owner->start) / GRAIN, grains = grains_for(bytes);
  merge_hole(pages, owner, first, grains);
  count_grains(pages, owner, first, grains, -1);
  if (lifetime == SN__LASTING) return_idle_pages(pages, owner, first, grains);
  sn__unlock(&pages->lock);
}

void sn__pages_trim(sn__pages *pages) {
  sn__lock(&pages->lock);
  trim_regions(pages);
  sn__unlock(&pages->lock);
}
