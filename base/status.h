/* Reporting an error to the caller. */
#ifndef SN_BASE_STATUS_H
#define SN_BASE_STATUS_H

#include "base/printf.h"

#include <sennet/base.h>

/* Fills in a caller's error, which may be NULL, and returns the code. */
sn_status sn__error(sn_error *error, sn_status code, const char *format, ...) SN__PRINTF(3);

#endif
