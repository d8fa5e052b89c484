#include "model/onnx/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

static const char *last_error(void) {
  return uv_strerror(uv_translate_sys_error(errno));
}

const char *sn__file_open(const char *path, int *fd, uint64_t *size) {
  struct stat status;
  *fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (*fd < 0) return last_error();
  const char *fault = NULL;
  if (fstat(*fd, &status) != 0)
    fault = last_error();
  else if (!S_ISREG(status.st_mode))
    fault = S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file";
  if (fault)
    close(*fd);
  else
    *size = (uint64_t)status.st_size;
  return fault;
}

const char *sn__file_read(int fd, uint64_t offset, void *to, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t count = pread(fd, (char *)to + done, size - done, (off_t)(offset + done));
    if (count == 0) return "it is truncated";
    if (count < 0 && errno != EINTR) return last_error();
    if (count > 0) done += (size_t)count;
  }
  return NULL;
}
