/* Messages, and memory that the command cannot do without. */
#include "cli.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

bool fail(sn_error *error, const char *format, ...) {
  va_list values;
  va_start(values, format);
  error->code = SN_ERROR_ARGUMENT;
  vsnprintf(error->message, sizeof error->message, format, values);
  va_end(values);
  return false;
}

bool blame(sn_error *error, const char *path) {
  sn_error cause = *error;
  return fail(error, "%s: %s", path, cause.message);
}

void add_name(text *list, const char *name) {
  size_t length = strlen(list->text);
  snprintf(list->text + length, sizeof list->text - length, "%s%s", length ? ", " : "", name);
}

static void *or_exit(void *block) {
  if (block) return block;
  fputs("sennet: out of memory\n", stderr);
  _Exit(EXIT_FAILURE);
}

void *allocate(size_t count, size_t item_size) {
  return or_exit(calloc(count ? count : 1, item_size));
}

char *format_text(const char *format, ...) {
  char *result;
  va_list values;
  va_start(values, format);
  int length = vasprintf(&result, format, values);
  va_end(values);
  return or_exit(length < 0 ? NULL : result);
}

/* The capacity is the next power of two, so it need not be stored. */
void *grow(void *items, size_t count, size_t item_size) {
  bool full = (count & (count - 1)) == 0;
  return full ? or_exit(reallocarray(items, count ? 2 * count : 1, item_size)) : items;
}
