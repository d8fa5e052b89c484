/* Memory straight from the system, on huge pages. Any thread may call; it has its own lock.
 *
 * Most weights and activations are far smaller than a huge page, so blocks share them. That spares the TLB,
 * and neighbouring addresses then never compete for a set of the second cache: together 1 to 3% of an
 * inference. */
#ifndef SN_SCHEDULER_PAGES_H
#define SN_SCHEDULER_PAGES_H

#include "scheduler/list.h"
#include "scheduler/lock.h"

/* The C library serves anything smaller better. */
enum { SN__SMALLEST_PAGED = 8192 };

typedef struct sn__pages {
  uv_mutex_t lock;
  sn__list regions;
  char *spare; /* the page that was emptied last. It is kept, or one block that came and went would cost a
                  page each time */
} sn__pages;

/* A block aligned to a cache line, or NULL. Give it back with the same size. A huge page returns to the
 * system with the last block on it. */
void *sn__pages_take(sn__pages *pages, size_t bytes);
void sn__pages_give(sn__pages *pages, void *block, size_t bytes);

/* Returns the spare page too. */
void sn__pages_trim(sn__pages *pages);

#endif
