/* NumPy's .npz format: a zip archive of .npy files. */
#include "outputs.h"

#include <stdlib.h>
#include <string.h>

bool is_zip(const char *data, size_t size) {
  return size >= 2 && memcmp(data, "PK", 2) == 0;
}

#ifndef HAVE_ARCHIVES

static bool refuse(sn_error *error) {
  return fail(error, "this sennet was built without minizip, which .npz archives need");
}

bool decode_npz(const char *data, size_t size, npz *arrays, sn_error *error) {
  (void)data;
  (void)size;
  (void)arrays;
  return refuse(error);
}

npz_writer *start_npz(FILE *file, sn_error *error) {
  fclose(file);
  refuse(error);
  return NULL;
}

bool add_to_npz(npz_writer *self, const char *name, const npy_file *array) {
  (void)self;
  (void)name;
  (void)array;
  return false;
}

bool finish_npz(npz_writer *self) {
  (void)self;
  return false;
}

#else

#include <unzip.h>
#include <zip.h>

/* minizip counts the bytes of one call in an int. */
static unsigned piece_of(size_t left) {
  enum { MOST_BYTES = 1 << 30 };
  return left < MOST_BYTES ? (unsigned)left : MOST_BYTES;
}

static voidpf hand_over(voidpf file, const void *path, int mode) {
  (void)path;
  (void)mode;
  return file;
}

/* Has minizip use a file that is already open, and close it. */
static zlib_filefunc64_def functions_for(FILE *file) {
  zlib_filefunc64_def functions;
  fill_fopen64_filefunc(&functions);
  functions.zopen64_file = hand_over;
  functions.opaque = file;
  return functions;
}

/* Closing a member checks its sum. */
static bool inflate_member(unzFile zip, npz_member *member) {
  if (unzOpenCurrentFile(zip) != UNZ_OK) return false;
  for (size_t done = 0; done < member->size;) {
    int count = unzReadCurrentFile(zip, member->data + done, piece_of(member->size - done));
    if (count <= 0) return false;
    done += (size_t)count;
  }
  return unzCloseCurrentFile(zip) == UNZ_OK;
}

static bool read_member(unzFile zip, npz *arrays, sn_error *error) {
  unz_file_info64 info;
  char name[UINT16_MAX + 1];
  if (unzGetCurrentFileInfo64(zip, &info, NULL, 0, NULL, 0, NULL, 0) != UNZ_OK ||
      unzGetCurrentFileInfo64(zip, NULL, name, info.size_filename, NULL, 0, NULL, 0) != UNZ_OK)
    return fail(error, "the archive is truncated or damaged");
  name[info.size_filename] = '\0';
  if (!has_suffix(name, ".npy")) return true;
  arrays->members = grow(arrays->members, arrays->count, sizeof *arrays->members);
  npz_member *member = &arrays->members[arrays->count++];
  *member = (npz_member){.name = format_text("%.*s", (int)(strlen(name) - strlen(".npy")), name),
                         .data = malloc(info.uncompressed_size ? info.uncompressed_size : 1),
                         .size = info.uncompressed_size};
  if (!member->data) return fail(error, "array \"%s\" is too large for memory", member->name);
  return inflate_member(zip, member) ||
         fail(error, "array \"%s\" is damaged, or not packed as NumPy does it", member->name);
}

bool decode_npz(const char *data, size_t size, npz *arrays, sn_error *error) {
  zlib_filefunc64_def functions = functions_for(fmemopen((void *)data, size, "rb"));
  unzFile zip = unzOpen2_64("", &functions);
  if (!zip) return fail(error, "the archive is empty, truncated or damaged");
  bool read = true;
  int status = unzGoToFirstFile(zip);
  for (; read && status == UNZ_OK; status = unzGoToNextFile(zip)) read = read_member(zip, arrays, error);
  unzClose(zip);
  if (!read) return false;
  if (arrays->count == 0) return fail(error, "it is a zip archive with no .npy file in it");
  return status == UNZ_END_OF_LIST_OF_FILE || fail(error, "the archive is truncated or damaged");
}

npz_writer *start_npz(FILE *file, sn_error *error) {
  zlib_filefunc64_def functions = functions_for(file);
  zipFile zip = zipOpen2_64("", APPEND_STATUS_CREATE, NULL, &functions);
  if (!zip) fail(error, "out of memory");
  return zip;
}

static bool store(zipFile zip, const char *data, size_t size) {
  for (size_t done = 0; done < size; done += piece_of(size - done))
    if (zipWriteInFileInZip(zip, data + done, piece_of(size - done)) != ZIP_OK) return false;
  return true;
}

/* As numpy.savez does it: not compressed, and with the format's first date, so that equal results make equal
 * files. */
bool add_to_npz(npz_writer *self, const char *name, const npy_file *array) {
  enum { STORED = 0, UTF8_NAME = 1 << 11 };
  const zip_fileinfo info = {.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
  bool large = array->header_size + array->elements_size >= UINT32_MAX;
  char *member = format_text("%s.npy", name);
  int status = zipOpenNewFileInZip4_64(self, member, &info, NULL, 0, NULL, 0, NULL, STORED, 0, 0, 0, 0, 0,
                                       NULL, 0, 0, UTF8_NAME, large);
  free(member);
  return status == ZIP_OK && store(self, array->header, array->header_size) &&
         store(self, array->elements, array->elements_size) && zipCloseFileInZip(self) == ZIP_OK;
}

bool finish_npz(npz_writer *self) {
  return zipClose(self, NULL) == ZIP_OK;
}

#endif
