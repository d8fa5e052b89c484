/* Writes a file so that it appears whole or not at all. */
#ifndef SN_BASE_WHOLE_FILE_H
#define SN_BASE_WHOLE_FILE_H

#include <stdio.h>

/* Calls `write` with the open file. Returns 0, or the errno of a failure. */
int sn__write_whole_file(const char *path, void (*write)(FILE *file, void *context), void *context);

#endif
