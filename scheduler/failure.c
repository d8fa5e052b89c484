#include "scheduler/failure.h"

#include <stdio.h>
#include <string.h>

sn__failure sn__cancelled = {0, SN_CANCELLED, "the work was cancelled"};
sn__failure sn__out_of_memory = {0, SN_ERROR_OUT_OF_MEMORY, "out of memory"};

int sn_version(void) {
  return SN_VERSION;
}

const char *sn_status_name(sn_status status) {
  static const char *const names[] = {
      [SN_OK] = "ok",
      [SN_PENDING] = "pending",
      [SN_CANCELLED] = "cancelled",
      [SN_ERROR_ARGUMENT] = "bad argument",
      [SN_ERROR_SHAPE] = "wrong shape",
      [SN_ERROR_TYPE] = "wrong type",
      [SN_ERROR_RANGE] = "index out of range",
      [SN_ERROR_OUT_OF_MEMORY] = "out of memory",
      [SN_ERROR_LIMIT] = "past a limit",
      [SN_ERROR_WOULD_BLOCK] = "would block",
      [SN_ERROR_TIMEOUT] = "timed out",
      [SN_ERROR_IO] = "input or output error",
      [SN_ERROR_FORMAT] = "bad file format",
      [SN_ERROR_UNSUPPORTED] = "unsupported",
      [SN_ERROR_JOB] = "job failed",
  };
  return (size_t)status < sizeof names / sizeof names[0] ? names[status] : "unknown status";
}

sn__failure *sn__failure_vnew(sn__heap *heap, sn_status code, const char *context, const char *format,
                              va_list arguments) {
  char text[sizeof((sn_error *)0)->message];
  int start = context ? snprintf(text, sizeof text, "%.200s: ", context) : 0;
  vsnprintf(text + start, sizeof text - (size_t)start, format, arguments);
  size_t bytes = strlen(text) + 1;
  sn__failure *failure = sn__alloc(heap, sizeof *failure + bytes);
  if (!failure) return &sn__out_of_memory;
  *failure = (sn__failure){1, code, memcpy(failure + 1, text, bytes)};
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

sn_status sn__error(sn_error *error, sn_status code, const char *format, ...) {
  if (!error) return code;
  va_list arguments;
  va_start(arguments, format);
  error->code = code;
  vsnprintf(error->message, sizeof error->message, format, arguments);
  va_end(arguments);
  return code;
}

bool sn__read_any_options(void *copy, size_t size, const void *options, sn_error *error) {
  enum { LARGEST_OPTIONS = 4096 };
  memset(copy, 0, size);
  if (!options) return true;
  size_t given = *(const size_t *)options;
  if (given < sizeof(size_t) || given > LARGEST_OPTIONS) {
    sn__error(error, SN_ERROR_ARGUMENT, "the options' size is %zu; make them with SN_OPTIONS", given);
    return false;
  }
  for (size_t i = size; i < given; i++) {
    if (!((const char *)options)[i]) continue;
    sn__error(error, SN_ERROR_UNSUPPORTED, "the options set a field that this version of Sennet lacks");
    return false;
  }
  memcpy(copy, options, given < size ? given : size);
  return true;
}
