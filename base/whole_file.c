#include "base/whole_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A regular file is written beside its place and then renamed, so that it appears whole. Anything else is
 * written directly, since renaming would replace the device, pipe or link itself. */
typedef struct destination {
  char target[PATH_MAX];       /* where the path's links end */
  char partial[PATH_MAX + 48]; /* empty when writing directly */
} destination;

static char *last_name(char *path) {
  char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

/* The descriptor that a link such as /proc/self/fd/1 stands for, or -1. */
static int descriptor_behind(char *link) {
  char *name = last_name(link), *end;
  long number = strtol(name, &end, 10);
  struct stat linked, held;
  if (end == name || *end || number < 0 || number > INT_MAX) return -1;
  if (stat(link, &linked) != 0 || fstat((int)number, &held) != 0) return -1;
  return linked.st_dev == held.st_dev && linked.st_ino == held.st_ino ? (int)number : -1;
}

/* Follows links to their end, where nothing need be yet, or to one of the process's descriptors. */
static bool follow_links(const char *path, char *target, int *descriptor) {
  enum { MOST_LINKS = 40 }; /* as in the kernel */
  char link[PATH_MAX], *name = target;
  for (int depth = 0; depth <= MOST_LINKS; depth++) {
    size_t room = PATH_MAX - (size_t)(name - target);
    if ((size_t)snprintf(name, room, "%s", path) >= room) {
      errno = ENAMETOOLONG;
      return false;
    }
    ssize_t length = readlink(target, link, sizeof link - 1);
    if (length < 0) return true;
    *descriptor = descriptor_behind(target);
    if (*descriptor >= 0) return true;
    link[length] = '\0';
    name = link[0] == '/' ? target : last_name(target);
    path = link;
  }
  errno = ELOOP;
  return false;
}

/* Returns a descriptor, or -1 with errno set. */
static int open_destination(const char *path, destination *to) {
  static _Atomic unsigned saves;
  int descriptor = -1;
  if (!follow_links(path, to->target, &descriptor)) return -1;
  /* Opening /dev/stdout afresh would write over what the process has sent to a file there. */
  if (descriptor >= 0) return fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  struct stat old;
  bool exists = stat(path, &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) return open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
  if (exists && access(path, W_OK) != 0) return -1;
  snprintf(to->partial, sizeof to->partial, "%.*s.sennet-trace-%ld-%u.part",
           (int)(last_name(to->target) - to->target), to->target, (long)getpid(), saves++);
  descriptor = open(to->partial, O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL, 0666);
  if (descriptor < 0) to->partial[0] = '\0';
  if (descriptor >= 0 && exists) fchmod(descriptor, old.st_mode & 0777);
  return descriptor;
}

/* Closes the descriptor, and returns 0 or the cause of a failure. */
static int write_to(int descriptor, void (*write)(FILE *file, void *context), void *context) {
  FILE *file = fdopen(descriptor, "w");
  if (!file) {
    const int cause = errno;
    close(descriptor);
    return cause;
  }
  write(file, context);
  const int cause = ferror(file) ? errno : 0;
  return fclose(file) == 0 ? cause : errno;
}

int sn__write_whole_file(const char *path, void (*write)(FILE *file, void *context), void *context) {
  destination to = {.partial = ""};
  const int descriptor = open_destination(path, &to);
  int cause = descriptor < 0 ? errno : write_to(descriptor, write, context);
  if (cause == 0 && to.partial[0] && rename(to.partial, to.target) != 0) cause = errno;
  if (cause != 0 && to.partial[0]) unlink(to.partial);
  return cause;
}
