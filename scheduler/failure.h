/* Why something failed. A failure is immutable and counted, so that one cause can travel with the data to
 * every job, buffer and fence that it reaches. Any thread may retain or release one, under any lock. */
#ifndef SN_SCHEDULER_FAILURE_H
#define SN_SCHEDULER_FAILURE_H

#include "allocator/heap.h"
#include "base/printf.h"

#include <stdarg.h>
#include <string.h>

typedef struct sn__failure {
  _Atomic int references; /* 0 in a static one, which is not counted */
  sn_status code;
  const char *message;
} sn__failure;

extern sn__failure sn__cancelled, sn__out_of_memory;

/* Never NULL: without memory for the message, the failure is sn__out_of_memory. */
sn__failure *sn__failure_new(sn__heap *heap, sn_status code, const char *format, ...) SN__PRINTF(3);

/* The message is "context: ...", unless the context is NULL. */
sn__failure *sn__failure_vnew(sn__heap *heap, sn_status code, const char *context, const char *format,
                              va_list arguments) SN__VPRINTF(4);

/* Both accept NULL. */
sn__failure *sn__failure_retain(sn__failure *failure);
void sn__failure_release(sn__failure *failure);

/* Keeps the first cause: stores `failure` in an empty slot, and otherwise releases it. */
void sn__failure_keep_first(sn__failure **slot, sn__failure *failure);

/* These fill in a caller's error, which may be NULL, and return the code. No failure is SN_OK. */
sn_status sn__failure_report(const sn__failure *failure, sn_error *error);
sn_status sn__error(sn_error *error, sn_status code, const char *format, ...) SN__PRINTF(3);

/* Copies a caller's options, of any version or NULL, over the whole of `copy`. It refuses a struct with no
 * size, and one from a later version that sets a field which this one would ignore. */
bool sn__read_any_options(void *copy, size_t size, const void *options, sn_error *error);

/* The same, with the usual cases inline. */
static inline bool sn__read_options(void *copy, size_t size, const void *options, sn_error *error) {
  if (!options)
    memset(copy, 0, size);
  else if (*(const size_t *)options == size)
    memcpy(copy, options, size);
  else
    return sn__read_any_options(copy, size, options, error);
  return true;
}

#endif
