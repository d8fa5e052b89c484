/* Memory straight from the system, on huge pages. Any thread may call; it has its own lock.
 *
 * Most weights and activations are far smaller than a huge page, so blocks share them. That spares the TLB,
 * and neighbouring addresses then never compete for a set of the second cache: together 1 to 3% of an
 * inference. Free neighbours merge, so that when sizes change from run to run, the next blocks lie on pages
 * that the last ones have paid for. */
#ifndef SN_ALLOCATOR_PAGES_H
#define SN_ALLOCATOR_PAGES_H

#include "base/list.h"
#include "base/lock.h"

#include <stdatomic.h>

/* The C library serves anything smaller better. */
enum { SN__SMALLEST_PAGED = 8192 };

enum { SN__HOLE_BINS = 160 };

typedef struct sn__pages {
  uv_mutex_t lock;
  sn__list regions;
  sn__list holes[SN__HOLE_BINS]; /* by size, four bins for each doubling */
  size_t mapped_bytes;
  _Atomic size_t idle_bytes; /* of pages that are in memory and hold no block; written with the lock held */
} sn__pages;

typedef enum sn__lifetime {
  SN__PASSING, /* such as an activation: its pages stay in memory for the next one */
  SN__LASTING  /* such as a weight: they go back to the system */
} sn__lifetime;

/* A block aligned to a cache line, or NULL. Give it back with the same size and lifetime. */
void *sn__pages_take(sn__pages *pages, size_t bytes, sn__lifetime lifetime);
void sn__pages_give(sn__pages *pages, void *block, size_t bytes, sn__lifetime lifetime);

/* A passing block on pages that are in memory already, or NULL. */
void *sn__pages_reuse(sn__pages *pages, size_t bytes);

/* Returns the idle pages to the system. */
void sn__pages_trim(sn__pages *pages);

#endif
