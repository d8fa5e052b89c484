/* Finds a tensor's external data, which must belong to the model: a file must not be able to have any other
 * read into its outputs. */
#include "model/onnx/file.h"
#include "model/onnx/reader.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bool climbs_out(const char *location) {
  int depth = location[0] == '/' ? -1 : 0;
  for (const char *name = location; *name && depth >= 0; name += strspn(name, "/")) {
    const size_t length = strcspn(name, "/");
    if (strncmp(name, "..", length) != 0)
      depth++;
    else if (length == 2)
      depth--;
    name += length;
  }
  return depth < 0;
}

static bool is_inside(const char *path, const char *folder, size_t length) {
  return strncmp(path, folder, length) == 0 && (length <= 1 || path[length] == '/');
}

/* If a real path is a blob of a Hugging Face cache, the length of the cache's path; and otherwise 0. */
static size_t cache_length(const char *path) {
  enum { LEVELS = 3 };
  const char *tail = path + strlen(path);
  for (int level = 0; tail && level < LEVELS; level++) tail = memrchr(path, '/', (size_t)(tail - path));
  const bool is_blob =
      tail && (fnmatch("/blobs/[0-9a-f][0-9a-f]/*", tail, 0) == 0 || fnmatch("/*--*/blobs/*", tail, 0) == 0);
  return is_blob ? (size_t)(tail - path) : 0;
}

/* Links may lead out of the folder only to where the model's own file really is, or to another blob of the
 * cache that holds it. */
static bool stays_with_model(const sn__onnx_source *source, const char *real_path) {
  char real[PATH_MAX];
  if (realpath(source->folder, real) && is_inside(real_path, real, strlen(real))) return true;
  if (!source->path || !realpath(source->path, real)) return false;
  const size_t cache = cache_length(real);
  return is_inside(real_path, real, (size_t)(strrchr(real, '/') - real)) ||
         (cache > 0 && cache == cache_length(real_path) && is_inside(real_path, real, cache));
}

const char *sn__find_external(const sn__onnx_source *source, const char *location, uint64_t offset,
                              uint64_t bytes, char real[PATH_MAX]) {
  char path[PATH_MAX];
  if (!source->folder) return "no folder was given to look in";
  if (climbs_out(location)) return "it lies outside the model's folder";
  if (snprintf(path, sizeof path, "%s/%s", source->folder, location) >= (int)sizeof path)
    return "its path is too long";
  if (!realpath(path, real)) return uv_strerror(uv_translate_sys_error(errno));
  if (!stays_with_model(source, real)) return "it lies outside the model's folder";
  int file;
  uint64_t size;
  const char *fault = sn__file_open(real, &file, &size);
  if (fault) return fault;
  close(file);
  return offset <= size && bytes <= size - offset ? NULL : "it is truncated";
}
