/* Reads a TensorProto, whose elements may be raw bytes, a typed list, or a range of another file. */
#include "model/onnx/narrow.h"
#include "model/onnx/reader.h"
#include "model/weights.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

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
  uint64_t skimmed_offset, skimmed_length; /* in place of that */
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

sn_shape sn__read_dims(sn__reader *reader, sn__bytes message, uint64_t number) {
  sn_shape shape = {0};
  for (sn__field field; sn__reader_field(reader, &message, &field);) {
    for (uint64_t size;
         field.number == number && sn__reader_number(reader, &field.bytes, SN__VARINT, &size);) {
      if (shape.rank < SN_MAX_RANK) shape.dims[shape.rank] = (int64_t)size;
      shape.rank += shape.rank <= SN_MAX_RANK;
    }
  }
  return shape;
}

static description describe(sn__reader *reader, sn__bytes message) {
  description about = {.name = "", .location = "", .shape = sn__read_dims(reader, message, DIMS)};
  for (sn__field field; sn__reader_field(reader, &message, &field);) {
    if (field.number == SN__SKIMMED_OFFSET) about.skimmed_offset = field.value;
    if (field.number == SN__SKIMMED_LENGTH && reader->source.path) about.skimmed_length = field.value;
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

static bool parse_size(const char *text, uint64_t *size) {
  char *end;
  if (!text) return true;
  *size = strtoull(text, &end, 10);
  return text[0] >= '0' && text[0] <= '9' && !*end;
}

static void locate_external(sn__reader *reader, const description *about, uint64_t bytes,
                            sn__payload *where) {
  char real[PATH_MAX];
  uint64_t length = bytes;
  const char *fault = NULL;
  if (!parse_size(about->offset, &where->offset) || !parse_size(about->length, &length))
    fault = "its offset or length is no number";
  else if (length != bytes)
    fault = "its length does not match the tensor's shape";
  else
    fault = sn__find_external(&reader->source, about->location, where->offset, bytes, real);
  if (fault) {
    sn__reader_fail(reader, SN_ERROR_IO, "cannot read tensor \"%s\" from %s: %s", about->name,
                    about->location, fault);
    return;
  }
  where->location = about->location;
  where->path =
      sn__reader_string(reader, (sn__bytes){(unsigned char *)real, (unsigned char *)real + strlen(real)});
}

static sn__wire_type wire_type_of(const description *about) {
  const int list = types[about->data_type].list;
  return list == FLOAT_DATA ? SN__FIXED32 : list == DOUBLE_DATA ? SN__FIXED64 : SN__VARINT;
}

static size_t listed_size(const description *about) {
  return about->narrow.bits ? 1 : sn_dtype_size(about->dtype);
}

/* Checks that the tensor has that many bytes, and says where. Returns false if they are in a typed list. */
static bool locate(sn__reader *reader, sn__bytes message, const description *about, uint64_t bytes,
                   sn__payload *where) {
  *where = (sn__payload){.name = about->name};
  if (about->is_external) {
    locate_external(reader, about, bytes, where);
    return true;
  }
  uint64_t held = about->skimmed_length ? about->skimmed_length : sn__bytes_size(about->raw);
  const bool is_raw = held > 0;
  if (!is_raw)
    held = sn__reader_count_numbers(reader, message, (uint64_t)types[about->data_type].list,
                                    wire_type_of(about)) *
           listed_size(about);
  if (held != bytes)
    sn__reader_fail(reader, SN_ERROR_FORMAT,
                    "tensor \"%s\" is %s, which takes %" PRIu64 " bytes, but it holds %" PRIu64, about->name,
                    sn__shape_text(&about->shape).text, bytes, held);
  if (about->skimmed_length > reader->file_size)
    sn__reader_fail(reader, SN_ERROR_FORMAT, "the file is damaged");
  where->offset = about->skimmed_offset;
  where->memory = about->skimmed_length ? NULL : about->raw.begin;
  return is_raw;
}

static void read_list(sn__reader *reader, sn__bytes message, const description *about, char *to) {
  const uint64_t list = (uint64_t)types[about->data_type].list;
  for (sn__field field; sn__reader_field(reader, &message, &field);)
    for (uint64_t value;
         field.number == list && sn__reader_number(reader, &field.bytes, wire_type_of(about), &value);
         to += listed_size(about))
      memcpy(to, &value, listed_size(about));
}

sn_tensor *sn__read_tensor(sn__reader *reader, sn__bytes message, bool constant, const char **name,
                           sn__payload *later) {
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
  sn__payload where;
  const bool is_raw = locate(reader, message, &about, bytes, &where);
  if (reader->failure) return NULL;
  sn_tensor *tensor =
      sn__tensor_bound(reader->document->runtime, dtype, &about.shape, constant, &reader->failure);
  if (!tensor) return NULL;
  where.tensor = tensor;
  /* The bytes of a skimmed file are gone by then. */
  const bool may_wait =
      is_raw && !(where.memory && reader->source.path) && dtype != SN_BOOL && !about.narrow.bits;
  if (later && may_wait && bytes > SN__LARGEST_SMALL_WEIGHT) {
    *later = where;
    return tensor;
  }
  if (is_raw)
    reader->failure = sn__payload_fetch(reader->payloads, &where, 0, bytes);
  else
    read_list(reader, message, &about, sn__tensor_data(tensor));
  if (reader->failure) {
    sn_tensor_release(tensor);
    return NULL;
  }
  unsigned char *elements = sn__tensor_data(tensor);
  for (uint64_t i = 0; dtype == SN_BOOL && i < bytes; i++) elements[i] = elements[i] != 0;
  if (about.narrow.bits) sn__widen_narrow(tensor, about.data_type);
  return tensor;
}
