/* Reads whole files, and writes sets of files that appear together or not at all. */
#ifndef SENNET_CLI_FILES_H
#define SENNET_CLI_FILES_H

#include "cli.h"

/* A whole file, with a zero byte after it, for the caller to free; or NULL. */
char *read_file(const char *path, size_t *size, sn_error *error);

bool is_folder(const char *path);
bool has_suffix(const char *name, const char *suffix);

/* Files that are being written beside the ones that they will replace. It starts as zeros. */
typedef struct staging {
  struct staged_file *files;
  size_t count;
} staging;

/* Opens a file for the caller to write and close, and creates its folders. A symbolic link is written
 * through. A device or a pipe is written at once. */
FILE *stage_file(staging *self, const char *path, sn_error *error);

/* Puts all of the files in place, or leaves everything as it was. Both of these empty the staging. */
bool commit_files(staging *self, sn_error *error);
void discard_files(staging *self);

/* Reports errno, and returns false. */
bool cannot_write(const char *path, sn_error *error);

#endif
