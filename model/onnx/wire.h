/* Protobuf's wire format: a cursor over the fields of one message. It never reads outside its bytes. */
#ifndef SN_MODEL_ONNX_WIRE_H
#define SN_MODEL_ONNX_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct sn__bytes {
  const unsigned char *begin, *end;
} sn__bytes;

typedef enum sn__wire_type {
  SN__VARINT = 0,
  SN__FIXED64 = 1,
  SN__DELIMITED = 2,
  SN__FIXED32 = 5
} sn__wire_type;

typedef enum sn__wire_result {
  SN__WIRE_OK,
  SN__WIRE_END,
  SN__WIRE_TRUNCATED,
  SN__WIRE_MALFORMED
} sn__wire_result;

typedef struct sn__field {
  uint64_t number;
  sn__wire_type type;
  uint64_t value;  /* unless it is delimited */
  sn__bytes bytes; /* of the value, whatever its type; so a number reads as a packed list of one */
} sn__field;

static inline size_t sn__bytes_size(sn__bytes bytes) {
  return (size_t)(bytes.end - bytes.begin);
}

/* Takes one number off the front. */
static inline sn__wire_result sn__wire_number(sn__bytes *rest, sn__wire_type type, uint64_t *value) {
  if (rest->begin == rest->end) return SN__WIRE_END;
  int step = type == SN__VARINT ? 7 : 8, bits = type == SN__FIXED32 ? 32 : 64;
  *value = 0;
  for (int shift = 0; shift < bits; shift += step) {
    if (rest->begin == rest->end) return SN__WIRE_TRUNCATED;
    uint64_t byte = *rest->begin++;
    *value |= (type == SN__VARINT ? byte & 0x7f : byte) << shift;
    if (type == SN__VARINT && byte < 0x80) return SN__WIRE_OK;
  }
  return type == SN__VARINT ? SN__WIRE_MALFORMED : SN__WIRE_OK;
}

/* Takes one field off the front. */
static inline sn__wire_result sn__wire_field(sn__bytes *rest, sn__field *field) {
  uint64_t tag;
  sn__wire_result result = sn__wire_number(rest, SN__VARINT, &tag);
  if (result != SN__WIRE_OK) return result;
  *field =
      (sn__field){.number = tag >> 3, .type = (sn__wire_type)(tag & 7), .bytes = {rest->begin, rest->begin}};
  bool delimited = field->type == SN__DELIMITED;
  if (field->number == 0 || (field->type > SN__DELIMITED && field->type != SN__FIXED32))
    return SN__WIRE_MALFORMED;
  result = sn__wire_number(rest, delimited ? SN__VARINT : field->type, &field->value);
  if (result != SN__WIRE_OK) return result == SN__WIRE_END ? SN__WIRE_TRUNCATED : result;
  if (delimited) {
    if (field->value > sn__bytes_size(*rest)) return SN__WIRE_TRUNCATED;
    field->bytes.begin = rest->begin;
    rest->begin += field->value;
  }
  field->bytes.end = rest->begin;
  return SN__WIRE_OK;
}

#endif
