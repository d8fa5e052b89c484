#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>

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

sn_status sn__error(sn_error *error, sn_status code, const char *format, ...) {
  if (!error) return code;
  va_list arguments;
  va_start(arguments, format);
  error->code = code;
  vsnprintf(error->message, sizeof error->message, format, arguments);
  va_end(arguments);
  return code;
}
