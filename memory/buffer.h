/* A pinned buffer: storage that never moves, the order of the jobs that touch it, and its free job.
 *
 * Tensors hold references to a buffer. Jobs do not: the free job waits its turn behind them. `data` is set by
 * the first writer as it starts, and the order makes that visible to everyone after it. A cache's
 * writer sets `slabs` instead, and then the first reader that needs `data` makes it. */
#ifndef SN_MEMORY_BUFFER_H
#define SN_MEMORY_BUFFER_H

#include "memory/runtime.h"
#include "memory/slabs.h"

#include <sennet/shape.h>

/* Something derived from a constant, such as its packed form, which lives as long as the buffer. */
typedef struct sn__attachment {
  struct sn__attachment *next;
  void *value;
  void (*destroy)(void *value);
  size_t key_size;
  char key[];
} sn__attachment;

/* Smaller constants, such as an op's scalars, come and go with scopes, so their blocks are cached. */
enum { SN__SMALLEST_LASTING = 4096 };

typedef struct sn__buffer {
  sn__order order;
  _Atomic(char *) data;
  size_t bytes;
  sn__slabs slabs;
  sn_runtime *runtime;
  _Atomic int references;
  _Atomic bool constant;
  _Atomic bool settled; /* constant, and written without failure, so anyone may read it at any time */
  bool read_only, wrapped, lasting;
  bool is_recorded;          /* it stands for a value of a recording, and never has storage */
  unsigned char narrow_bits; /* 2, 4 or 8 for a weight that its file holds in a type narrower than ours */
  sn_dtype fits;             /* a half type that holds every value of an f32 constant, where that is known */
  const void *_Atomic nursery; /* the scope for a job's children that made it, while that is open */
  sn__attachment *attachments; /* guarded by the runtime's attachment lock */
  void (*release)(void *data, void *user);
  void *user;
  sn__job free_job; /* part of the buffer, so that releasing cannot fail */
  sn__access free_access;
} sn__buffer;

/* A buffer with no storage yet, and one reference. */
sn__buffer *sn__buffer_new(sn_runtime *runtime, size_t bytes);

/* The last release chains the free job on the reuse fence. */
void sn__buffer_release(sn__buffer *buffer);

/* Gives the buffer storage if it has none, zeroed if asked. Only its writer may call this. A cache
 * becomes dense, and leaves the storage that it shared. */
sn__failure *sn__buffer_bind(sn__buffer *buffer, bool zeroed);

/* Makes sure that `data` holds what was written. Any reader may call this. */
sn__failure *sn__buffer_make_dense(sn__buffer *buffer);

/* SN_PENDING, SN_OK or the failure's code. */
sn_status sn__buffer_status(sn__buffer *buffer, sn_error *error);

bool sn__buffer_is_settled(sn__buffer *buffer);

/* Why the buffer may not be written, or NULL. */
static inline const char *sn__buffer_refuses_writes(const sn__buffer *buffer) {
  if (buffer->is_recorded) return "belongs to a recording";
  if (buffer->constant) return "is constant";
  return buffer->read_only ? "wraps read-only memory" : NULL;
}

/* The attachment with this key. A new one has no value yet. NULL without memory. Needs the attachment lock.
 */
sn__attachment *sn__buffer_attachment(sn__buffer *buffer, const void *key, size_t key_size);

#endif
