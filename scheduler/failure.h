/* Why something failed. A failure is immutable and counted, so that one cause can travel with the data to
 * every job, buffer and fence that it reaches. Any thread may retain or release one, under any lock. */
#ifndef SN_SCHEDULER_FAILURE_H
#define SN_SCHEDULER_FAILURE_H

#include "allocator/heap.h"
#include "base/options.h"
#include "base/references.h"
#include "base/status.h"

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

/* As sn__error. With no failure, it returns SN_OK. */
sn_status sn__failure_report(const sn__failure *failure, sn_error *error);

#endif
