#include "scheduler/failure.h"

#include <stdio.h>
#include <string.h>

sn__failure sn__cancelled = {.code = SN_CANCELLED, .message = "the work was cancelled"};
sn__failure sn__out_of_memory = {.code = SN_ERROR_OUT_OF_MEMORY, .message = "out of memory"};

sn__failure *sn__failure_vnew(sn__heap *heap, sn_status code, const char *context, const char *format,
                              va_list arguments) {
  char text[sizeof((sn_error *)0)->message];
  int start = context ? snprintf(text, sizeof text, "%.200s: ", context) : 0;
  vsnprintf(text + start, sizeof text - (size_t)start, format, arguments);
  size_t bytes = strlen(text) + 1;
  sn__failure *failure = sn__alloc(heap, sizeof *failure + bytes);
  if (!failure) return &sn__out_of_memory;
  *failure = (sn__failure){.references = 1, .code = code, .message = memcpy(failure + 1, text, bytes)};
  return failure;
}

sn__failure *sn__failure_new(sn__heap *heap, sn_status code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  sn__failure *failure = sn__failure_vnew(heap, code, NULL, format, arguments);
  va_end(arguments);
  return failure;
}

static bool is_counted(sn__failure *failure) {
  return failure && atomic_load_explicit(&failure->references, memory_order_relaxed) != 0;
}

sn__failure *sn__failure_retain(sn__failure *failure) {
  if (is_counted(failure)) sn__retain(&failure->references);
  return failure;
}

void sn__failure_release(sn__failure *failure) {
  if (is_counted(failure) && sn__release(&failure->references)) sn__free(failure);
}

void sn__failure_keep_first(sn__failure **slot, sn__failure *failure) {
  if (*slot)
    sn__failure_release(failure);
  else
    *slot = failure;
}

sn_status sn__failure_report(const sn__failure *failure, sn_error *error) {
  return failure ? sn__error(error, failure->code, "%s", failure->message) : SN_OK;
}
