#include "base/options.h"
#include "base/status.h"

/* Far more than any options struct will have. A larger size was never set. */
enum { LARGEST_OPTIONS = 4096 };

bool sn__read_any_options(void *copy, size_t size, const void *options, sn_error *error) {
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
