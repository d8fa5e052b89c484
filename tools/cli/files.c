#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

char *read_file(const char *path, size_t *size, sn_error *error) {
  struct stat status;
  FILE *file = fopen(path, "rb");
  size_t capacity = file && fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode)
                        ? (size_t)status.st_size + 2
                        : 1 << 16;
  char *data = NULL;
  for (*size = 0; file && !feof(file) && !ferror(file); capacity *= 2) {
    char *larger = realloc(data, capacity);
    if (!larger) break;
    data = larger;
    *size += fread(data + *size, 1, capacity - *size - 1, file);
    data[*size] = '\0';
  }
  if (!file || !feof(file)) {
    fail(error, "cannot read %s: %s", path, strerror(errno));
    free(data);
    data = NULL;
  }
  if (file) fclose(file);
  return data;
}

bool is_folder(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool has_suffix(const char *name, const char *suffix) {
  size_t length = strlen(name);
  return length >= strlen(suffix) && strcasecmp(name + length - strlen(suffix), suffix) == 0;
}

bool cannot_write(const char *path, sn_error *error) {
  return fail(error, "cannot write %s: %s", path, strerror(errno));
}

typedef struct staged_file {
  char *target, *partial;
  bool replaces; /* something was at the target */
  bool swapped;  /* which now lies at the partial path */
} staged_file;

static bool make_folders_above(const char *path, sn_error *error) {
  char *copy = format_text("%s", path);
  bool made = true;
  for (char *slash = strchr(copy + 1, '/'); made && slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    if (mkdir(copy, 0777) != 0 && errno != EEXIST)
      made = fail(error, "cannot create %s: %s", copy, strerror(errno));
    *slash = '/';
  }
  free(copy);
  return made;
}

/* The length of a path's folder, with its last slash. */
static int folder_length(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? (int)(slash + 1 - path) : 0;
}

/* Where a chain of links ends, though nothing may be there yet. The caller has ruled out a loop. */
static char *follow_links(const char *path) {
  char *target = format_text("%s", path);
  for (;;) {
    char link[PATH_MAX];
    int length = (int)readlink(target, link, sizeof link);
    if (length <= 0) return target;
    char *next = format_text("%.*s%.*s", link[0] == '/' ? 0 : folder_length(target), target, length, link);
    free(target);
    target = next;
  }
}

/* `old` describes the file that is to be replaced, if there is one. */
static FILE *open_partial(staging *self, const char *path, const struct stat *old) {
  char *target = follow_links(path);
  char *partial =
      format_text("%.*s.sennet-%ld-%zu.part", folder_length(target), target, (long)getpid(), self->count);
  self->files = grow(self->files, self->count, sizeof *self->files);
  self->files[self->count++] = (staged_file){.target = target, .partial = partial, .replaces = old != NULL};
  FILE *file = fopen(partial, "wbxe");
  if (file && old) fchmod(fileno(file), old->st_mode & 0777);
  return file;
}

FILE *stage_file(staging *self, const char *path, sn_error *error) {
  if (!make_folders_above(path, error)) return NULL;
  struct stat old;
  FILE *file = NULL;
  if (stat(path, &old) != 0) {
    if (errno == ENOENT) file = open_partial(self, path, NULL);
  } else if (!S_ISREG(old.st_mode)) {
    file = fopen(path, "wbe");
  } else if (access(path, W_OK) == 0) {
    file = open_partial(self, path, &old);
  }
  if (!file) cannot_write(path, error);
  return file;
}

/* Swapping keeps the old file until all the new ones are in place. Not every file system can do it. */
static bool put_in_place(staged_file *file) {
  file->swapped =
      file->replaces && renameat2(AT_FDCWD, file->partial, AT_FDCWD, file->target, RENAME_EXCHANGE) == 0;
  return file->swapped || rename(file->partial, file->target) == 0;
}

static void take_back(const staged_file *file) {
  if (file->swapped) rename(file->partial, file->target);
  if (!file->replaces) unlink(file->target);
}

bool commit_files(staging *self, sn_error *error) {
  size_t placed = 0;
  while (placed < self->count && put_in_place(&self->files[placed])) placed++;
  bool committed = placed == self->count || cannot_write(self->files[placed].target, error);
  while (!committed && placed > 0) take_back(&self->files[--placed]);
  discard_files(self);
  return committed;
}

void discard_files(staging *self) {
  for (size_t i = 0; i < self->count; i++) {
    unlink(self->files[i].partial);
    free(self->files[i].partial);
    free(self->files[i].target);
  }
  free(self->files);
  *self = (staging){0};
}
