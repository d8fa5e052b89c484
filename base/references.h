/* Reference counts, which any thread may change. */
#ifndef SN_BASE_REFERENCES_H
#define SN_BASE_REFERENCES_H

#include <stdatomic.h>
#include <stdbool.h>

static inline void sn__retain(_Atomic int *references) {
  atomic_fetch_add_explicit(references, 1, memory_order_relaxed);
}

/* Returns true for the last reference. */
static inline bool sn__release(_Atomic int *references) {
  return atomic_fetch_sub_explicit(references, 1, memory_order_acq_rel) == 1;
}

#endif
