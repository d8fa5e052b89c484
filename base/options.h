/* Reading an options struct, which starts with its size and may be of any version. */
#ifndef SN_BASE_OPTIONS_H
#define SN_BASE_OPTIONS_H

#include <sennet/base.h>
#include <string.h>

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
