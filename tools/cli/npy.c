/* NumPy's .npy format: versions 1 to 3, either byte order, and C or Fortran order. */
#include "cli.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char magic[] = "\x93NUMPY";
enum { MAGIC_SIZE = sizeof magic - 1 };

static const char *const type_codes[] = {
    [SN_F32] = "f4", [SN_F16] = "f2", [SN_F64] = "f8", [SN_I8] = "i1",  [SN_I16] = "i2", [SN_I32] = "i4",
    [SN_I64] = "i8", [SN_U8] = "u1",  [SN_U16] = "u2", [SN_U32] = "u4", [SN_U64] = "u8", [SN_BOOL] = "b1",
};

typedef struct header {
  sn_dtype dtype;
  sn_shape shape;
  bool big_endian, fortran_order;
} header;

bool is_npy(const char *data, size_t size) {
  return size >= MAGIC_SIZE && memcmp(data, magic, MAGIC_SIZE) == 0;
}

/* What follows a key in the header's Python dictionary, or "". */
static const char *value_of(const char *dictionary, const char *key) {
  const char *at = strstr(dictionary, key);
  return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static bool parse_dictionary(const char *dictionary, header *about, sn_error *error) {
  const char *code = value_of(dictionary, "descr"), *sizes = value_of(dictionary, "shape");
  *about =
      (header){.big_endian = *code == '>', .fortran_order = *value_of(dictionary, "fortran_order") == 'T'};
  code += strspn(code, "<>|=");
  size_t length = strcspn(code, "'\"");
  for (sn_dtype dtype = SN_F32; dtype <= SN_BOOL; dtype++)
    if (type_codes[dtype] && length == 2 && memcmp(code, type_codes[dtype], 2) == 0) about->dtype = dtype;
  if (!about->dtype)
    return fail(error, "its element type, \"%.*s\", is not a number that Sennet has",
                length < 16 ? (int)length : 16, code);
  if (*sizes != '(') return fail(error, "its header is damaged");
  for (sizes += 1 + strspn(sizes + 1, " "); isdigit((unsigned char)*sizes); sizes += strspn(sizes, "L, ")) {
    char *end;
    if (about->shape.rank == SN_MAX_RANK)
      return fail(error, "it has more than the limit of %d axes", SN_MAX_RANK);
    about->shape.dims[about->shape.rank++] = strtoll(sizes, &end, 10);
    sizes = end;
  }
  if (*sizes != ')') return fail(error, "its header is damaged");
  return sn_shape_count(about->shape) >= 0 || fail(error, "its shape is too large");
}

/* Where a file in Fortran order has the element that is at `index` in C order. */
static size_t fortran_index(size_t index, const sn_shape *shape) {
  size_t place = 0;
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    size_t length = (size_t)shape->dims[axis];
    place = place * length + index % length;
    index /= length;
  }
  return place;
}

static void copy_elements(unsigned char *to, const char *from, const header *about) {
  size_t size = sn_dtype_size(about->dtype), count = (size_t)sn_shape_count(about->shape);
  if (about->big_endian || about->fortran_order) {
    for (size_t i = 0; i < count; i++) {
      const char *element = from + size * (about->fortran_order ? fortran_index(i, &about->shape) : i);
      for (size_t byte = 0; byte < size; byte++)
        to[i * size + byte] = (unsigned char)element[about->big_endian ? size - 1 - byte : byte];
    }
  } else {
    memcpy(to, from, count * size);
  }
  if (about->dtype == SN_BOOL)
    for (size_t i = 0; i < count; i++) to[i] = to[i] != 0;
}

/* After the magic come two bytes of version, and the dictionary's length: 2 bytes in version 1, and 4 later.
 * `elements_at` gets the place where the dictionary ends. */
static bool parse_header(const char *data, size_t size, header *about, size_t *elements_at, sn_error *error) {
  const size_t length_at = MAGIC_SIZE + 2;
  if (size < length_at) return fail(error, "it is truncated");
  const size_t start = length_at + (data[MAGIC_SIZE] == 1 ? 2 : 4);
  if (size < start) return fail(error, "it is truncated");
  size_t length = 0;
  for (size_t at = start - 1; at >= length_at; at--) length = length << 8 | (unsigned char)data[at];
  if (length > size - start) return fail(error, "it is truncated");
  if (data[MAGIC_SIZE] < 1 || data[MAGIC_SIZE] > 3)
    return fail(error, "it is of .npy version %d, and Sennet has 1 to 3", data[MAGIC_SIZE]);
  char *dictionary = memcpy(allocate(length + 1, 1), data + start, length);
  bool parsed = parse_dictionary(dictionary, about, error);
  free(dictionary);
  *elements_at = start + length;
  return parsed;
}

sn_tensor *parse_npy(sn_runtime *runtime, const char *data, size_t size, sn_error *error) {
  header about = {0};
  size_t start = 0;
  if (!parse_header(data, size, &about, &start, error)) return NULL;
  size_t bytes = (size_t)sn_shape_count(about.shape) * sn_dtype_size(about.dtype);
  if (size - start < bytes) {
    fail(error, "it is truncated: its elements take %zu bytes, and it has %zu", bytes, size - start);
    return NULL;
  }
  sn_tensor *tensor = sn_tensor_create(runtime, about.dtype, about.shape, NULL, NULL, error);
  sn_pin *pin = tensor ? sn_tensor_pin(tensor, SN_WRITE, 0, error) : NULL;
  if (pin) copy_elements(sn_pin_data(pin), data + start, &about);
  sn_pin_release(pin);
  if (pin) return tensor;
  sn_tensor_release(tensor);
  return NULL;
}

npy_file make_npy(sn_dtype dtype, sn_shape shape, void *elements) {
  enum { PREFIX = MAGIC_SIZE + 4, ALIGNMENT = 64 };
  char dictionary[256];
  size_t size = sn_dtype_size(dtype);
  int length = snprintf(dictionary, sizeof dictionary, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                        size > 1 ? '<' : '|', type_codes[dtype]);
  for (int axis = 0; axis < shape.rank; axis++)
    length +=
        snprintf(dictionary + length, sizeof dictionary - (size_t)length, "%" PRId64 ",", shape.dims[axis]);
  length += snprintf(dictionary + length, sizeof dictionary - (size_t)length, "), }");
  int padded = (PREFIX + length + ALIGNMENT) / ALIGNMENT * ALIGNMENT - PREFIX;
  npy_file file = {.elements = elements, .elements_size = (size_t)sn_shape_count(shape) * size};
  file.header_size = (size_t)snprintf(file.header, sizeof file.header, "%s%c%c%c%c%-*s\n", magic, 1, 0,
                                      padded & 0xff, padded >> 8, padded - 1, dictionary);
  return file;
}
