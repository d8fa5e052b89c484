#include "tests/support/ledger.h"

#include <check.h>
#include <stdlib.h>

/* Room in front of each block for its size and alignment. The counts are relaxed, so that they hide no race.
 */
enum { HEADER = 64 };

static void *allocate(size_t bytes, size_t alignment, void *user) {
  ledger *self = user;
  long number = atomic_fetch_add_explicit(&self->requests, 1, memory_order_relaxed) + 1;
  long period = atomic_load_explicit(&self->refuse_every, memory_order_relaxed);
  void *block;
  if (alignment > HEADER) ck_abort_msg("an alignment of %zu was asked for", alignment);
  if ((period && number % period == 0) || posix_memalign(&block, HEADER, HEADER + bytes) != 0) return NULL;
  atomic_fetch_add_explicit(&self->blocks, 1, memory_order_relaxed);
  size_t *header = block;
  header[0] = bytes;
  header[1] = alignment;
  return (char *)block + HEADER;
}

static void release(void *block, size_t bytes, size_t alignment, void *user) {
  ledger *self = user;
  size_t *header = (size_t *)((char *)block - HEADER);
  if (header[0] != bytes) ck_abort_msg("a block of %zu bytes was released as one of %zu", header[0], bytes);
  if (header[1] != alignment) ck_abort_msg("an alignment of %zu came back as %zu", header[1], alignment);
  atomic_fetch_sub_explicit(&self->blocks, 1, memory_order_relaxed);
  free(header);
}

sn_allocator ledger_hooks(ledger *self) {
  return (sn_allocator){sizeof(sn_allocator), allocate, release, self};
}
