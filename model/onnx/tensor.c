/* Reads a TensorProto, whose elements may be raw bytes, a typed list, or a range of another file. */
#include "model/onnx/file.h"
#include "model/onnx/narrow.h"
#include "model/onnx/reader.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Tensors are copied from ONNX files as they are, which needs a little-endian CPU"
#endif

enum {
  DIMS = 1,
  DATA_TYPE = 2,
  FLOAT_DATA = 4,
  INT32_DATA = 5,
  INT64_DATA = 7,
  NAME = 8,
  RAW_DATA = 9,
  DOUBLE_DATA = 10,
  UINT64_DATA = 11,
  EXTERNAL_DATA = 13,
  DATA_LOCATION = 14
};

static const struct {
  sn_dtype dtype;
  int list; /* the field that holds its elements, when they are not raw */
  const char *name;
} types[] = {
    {.name = "undefined"},
    {SN_F32, FLOAT_DATA},
    {SN_U8, INT32_DATA},
    {SN_I8, INT32_DATA},
    {SN_U16, INT32_DATA},
    {SN_I16, INT32_DATA},
    {SN_I32, INT32_DATA},
    {SN_I64, INT64_DATA},
    {.name = "string"},
    {SN_BOOL, INT32_DATA},
    {SN_F16, INT32_DATA},
    {SN_F64, DOUBLE_DATA},
    {SN_U32, UINT64_DATA},
    {SN_U64, UINT64_DATA},
    {.name = "complex64"},
    {.name = "complex128"},
    {SN_BF16, INT32_DATA},
    {.list = INT32_DATA, .name = "float8e4m3fn"},
    {.list = INT32_DATA, .name = "float8e4m3fnuz"},
    {.list = INT32_DATA, .name = "float8e5m2"},
    {.list = INT32_DATA, .name = "float8e5m2fnuz"},
    {.list = INT32_DATA, .name = "uint4"},
    {.list = INT32_DATA, .name = "int4"},
    {.list = INT32_DATA, .name = "float4e2m1"},
    {.list = INT32_DATA, .name = "float8e8m0"},
    {.list = INT32_DATA, .name = "uint2"},
    {.list = INT32_DATA, .name = "int2"},
};

static size_t type_index(int64_t data_type) {
  return (uint64_t)data_type < sizeof types / sizeof types[0] ? (size_t)data_type : 0;
}

sn_dtype sn__onnx_dtype(int64_t data_type) {
  return types[type_index(data_type)].dtype;
}

const char *sn__onnx_type_name(int64_t data_type) {
  return types[type_index(data_type)].name;
}

typedef struct description {
  const char *name;
  int64_t data_type;
  sn_dtype dtype; /* in memory */
  sn__narrow_type narrow;
  sn_shape shape;
  sn__bytes raw;
  bool is_external;
  const char *location, *offset, *length;
} description;

static void read_external_entry(sn__reader *reader, sn__bytes message, description *about) {
  const char *key = "", *value = "";
  for (sn__field field; sn__reader_field(reader, &message, &field);)
    if (field.number <= 2) *(field.number == 1 ? &key : &value) = sn__reader_string(reader, field.bytes);
  if (strcmp(key, "location") == 0) about->location = value;
  if (strcmp(key, "offset") == 0) about->offset = value;
  if (strcmp(key, "length") == 0) about->length = value;
}

static description describe(sn__reader *reader, sn__bytes message) {
  description about = {.name = "", .location = ""};
  for (sn__field field; sn__reader_field(reader, &message, &field);) {
    for (uint64_t size; field.number == DIMS && sn__reader_number(reader, &field.bytes, SN__VARINT, &size);) {
      if (about.shape.rank < SN_MAX_RANK) about.shape.dims[about.shape.rank] = (int64_t)size;
      about.shape.rank += about.shape.rank <= SN_MAX_RANK;
    }
    if (field.number == DATA_TYPE) about.data_type = (int64_t)field.value;
    if (field.number == NAME) about.name = sn__reader_string(reader, field.bytes);
    if (field.number == RAW_DATA) about.raw = field.bytes;
    if (field.number == EXTERNAL_DATA) read_external_entry(reader, field.bytes, &about);
    if (field.number == DATA_LOCATION) about.is_external = field.value == 1;
  }
  about.narrow = sn__narrow_type_of(about.data_type);
  about.dtype = about.narrow.bits ? about.narrow.dtype : sn__onnx_dtype(about.data_type);
  return about;
}

static bool is_inside(const char *path, const char *folder, size_t length) {
  return strncmp(path, folder, length) == 0 && (length <= 1 || path[length] == '/');
}

/* Links may lead out of the folder only to where the model's own file really is, as in Hugging Face's cache.
 */
static bool stays_with_model(const sn__onnx_source *source, const char *real_path) {
  char real[PATH_MAX];
  if (realpath(source->folder, real) && is_inside(real_path, real, strlen(real))) return true;
  return source->path && realpath(source->path, real) &&
         is_inside(real_path, real, (size_t)(strrchr(real, '/') - real));
}

static bool parse_size(const char *text, uint64_t *size) {
  char *end;
  if (!text) return true;
  *size = strtoull(text, &end, 10);
  return text[0] >= '0' && text[0] <= '9' && !*end;
}

/* Opens the file that holds a tensor's bytes, or says why not. */
static const char *open_external(const sn__onnx_source *source, const description *about, uint64_t bytes,
                                 int *fd, uint64_t *offset) {
  char path[PATH_MAX], real[PATH_MAX];
  uint64_t length = bytes, file_size;
  if (!source->folder) return "no folder was given to look in";
  if (!parse_size(about->offset, offset) || !parse_size(about->length, &length))
    return "its offset or length is no number";
  if (length != bytes) return "its length does not match the tensor's shape";
  if (about->location[0] == '/') return "it lies outside the model's folder";
  if (snprintf(path, sizeof path, "%s/%s", source->folder, about->location) >= (int)sizeof path)
    return "its path is too long";
  if (!realpath(path, real)) return uv_strerror(uv_translate_sys_error(errno));
  if (!stays_with_model(source, real)) return "it lies outside the model's folder";
  const char *fault = sn__file_open(real, fd, &file_size);
  if (fault || (*offset <= file_size && bytes <= file_size - *offset)) return fault;
  close(*fd);
  return "it is truncated";
}

static sn_tensor *make_tensor(sn__reader *reader, const description *about, bool constant) {
  if (reader->failure) return NULL;
  return sn__tensor_bound(reader->document->runtime, about->dtype, &about->shape, constant, &reader->failure);
}

static sn_tensor *read_external(sn__reader *reader, const description *about, uint64_t bytes, bool constant) {
  int fd = -1;
  uint64_t offset = 0;
  sn_tensor *tensor = NULL;
  const char *fault = open_external(&reader->source, about, bytes, &fd, &offset);
  if (!fault) {
    if ((tensor = make_tensor(reader, about, constant)))
      fault = sn__file_read(fd, offset, sn__tensor_data(tensor), bytes);
    close(fd);
  }
  if (fault)
    sn__reader_fail(reader, SN_ERROR_IO, "cannot read tensor \"%s\" from %s: %s", about->name,
                    about->location, fault);
  return tensor;
}

static sn_tensor *read_inline(sn__reader *reader, sn__bytes message, const description *about, uint64_t bytes,
                              bool constant) {
  size_t size = about->narrow.bits ? 1 : sn_dtype_size(about->dtype);
  uint64_t list = (uint64_t)types[about->data_type].list;
  sn__wire_type wire = list == FLOAT_DATA ? SN__FIXED32 : list == DOUBLE_DATA ? SN__FIXED64 : SN__VARINT;
  bool is_raw = sn__bytes_size(about->raw) > 0;
  uint64_t held =
      is_raw ? sn__bytes_size(about->raw) : sn__reader_count_numbers(reader, message, list, wire) * size;
  if (held != bytes)
    sn__reader_fail(reader, SN_ERROR_FORMAT,
                    "tensor \"%s\" is %s, which takes %" PRIu64 " bytes, but it holds %" PRIu64, about->name,
                    sn__shape_text(&about->shape).text, bytes, held);
  sn_tensor *tensor = make_tensor(reader, about, constant);
  if (!tensor) return NULL;
  char *to = sn__tensor_data(tensor);
  if (is_raw) memcpy(to, about->raw.begin, bytes);
  for (sn__field field; !is_raw && sn__reader_field(reader, &message, &field);)
    for (uint64_t value; field.number == list && sn__reader_number(reader, &field.bytes, wire, &value);
         to += size)
      memcpy(to, &value, size);
  return tensor;
}

sn_tensor *sn__read_tensor(sn__reader *reader, sn__bytes message, bool constant, const char **name) {
  description about = describe(reader, message);
  sn_dtype dtype = constant ? about.dtype : sn__onnx_dtype(about.data_type);
  const char *why;
  *name = about.name;
  if (about.data_type == 0)
    sn__reader_fail(reader, SN_ERROR_FORMAT, "tensor \"%s\" has no element type", about.name);
  if (!dtype) sn__reader_lacks(reader, "type %s", sn__onnx_type_name(about.data_type));
  sn_status fault = sn__shape_fault(&about.shape, &why);
  if (fault)
    sn__reader_fail(reader, fault, "tensor \"%s\" is %s, %s", about.name, sn__shape_text(&about.shape).text,
                    why);
  if (!dtype || reader->failure) return NULL;

  uint64_t bits = about.narrow.bits ? (uint64_t)about.narrow.bits : 8 * sn_dtype_size(dtype);
  uint64_t bytes = ((uint64_t)sn_shape_count(about.shape) * bits + 7) / 8;
  sn_tensor *tensor = about.is_external ? read_external(reader, &about, bytes, constant)
                                        : read_inline(reader, message, &about, bytes, constant);
  if (reader->failure) {
    sn_tensor_release(tensor);
    return NULL;
  }
  unsigned char *elements = sn__tensor_data(tensor);
  for (uint64_t i = 0; dtype == SN_BOOL && i < bytes; i++) elements[i] = elements[i] != 0;
  if (about.narrow.bits) sn__widen_narrow(tensor, about.data_type);
  return tensor;
}
