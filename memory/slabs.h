/* Storage for a cache that grows: equal slabs, each with room to spare after it.
 *
 * Several buffers may share it, each seeing the start of every slab up to a length of its own. What a buffer
 * sees never changes, so they need no order among them. Only the buffer that ends where the storage is filled
 * to can be extended in place, and the first job to claim that room gets it. Any thread may call. */
#ifndef SN_MEMORY_SLABS_H
#define SN_MEMORY_SLABS_H

#include "allocator/storage.h"

/* One buffer's part of such storage. All zeros is none. */
typedef struct sn__slabs {
  struct sn__slab_storage *storage;
  char *data;
  size_t count, stride; /* the stride, like the lengths, is in bytes */
  size_t length;
  size_t claimed_from; /* the length of the slabs that these extend */
} sn__slabs;

/* New storage for slabs of this length, or false. */
bool sn__slabs_create(sn__slabs *slabs, sn__storage *from, size_t count, size_t length);

/* Longer slabs in the same storage as `shorter`, or false if the room after those is taken or too small. */
bool sn__slabs_extend(sn__slabs *slabs, const sn__slabs *shorter, size_t length);

/* Leaves none. Room at the end is free to be claimed again, as after a step that was cancelled. */
void sn__slabs_release(sn__slabs *slabs);

void sn__slabs_copy_dense(const sn__slabs *slabs, char *to);

#endif
