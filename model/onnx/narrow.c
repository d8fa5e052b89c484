#include "model/onnx/narrow.h"

#include "kernels/simd/half.h"

#include <math.h>

/* Which codes of a float type are not numbers. */
typedef enum specials {
  ALL_FINITE,
  NAN_AT_THE_TOP,       /* the greatest magnitude */
  NAN_FOR_MINUS_ZERO,   /* the "fnuz" types */
  TOP_EXPONENT_AS_IEEE, /* infinity, and then NaNs */
} specials;

enum { FIRST_NARROW_TYPE = 17 };

/* In the order of TensorProto.DataType. */
static const struct format {
  sn__narrow_type type;
  int mantissa_bits, bias;
  specials specials;
} formats[] = {
    {{8, SN_F16}, .mantissa_bits = 3, .bias = 7, .specials = NAN_AT_THE_TOP},        /* float8e4m3fn */
    {{8, SN_F16}, .mantissa_bits = 3, .bias = 8, .specials = NAN_FOR_MINUS_ZERO},    /* float8e4m3fnuz */
    {{8, SN_F16}, .mantissa_bits = 2, .bias = 15, .specials = TOP_EXPONENT_AS_IEEE}, /* float8e5m2 */
    {{8, SN_F16}, .mantissa_bits = 2, .bias = 16, .specials = NAN_FOR_MINUS_ZERO},   /* float8e5m2fnuz */
    {{4, SN_U8}},
    {{4, SN_I8}},
    {{4, SN_F16}, .mantissa_bits = 1, .bias = 1, .specials = ALL_FINITE}, /* float4e2m1 */
    {{8, SN_F32}},                                                        /* float8e8m0: a power of two */
    {{2, SN_U8}},
    {{2, SN_I8}},
};

sn__narrow_type sn__narrow_type_of(int64_t data_type) {
  const uint64_t index = (uint64_t)data_type - FIRST_NARROW_TYPE;
  return index < sizeof formats / sizeof formats[0] ? formats[index].type : (sn__narrow_type){0};
}

static float float_value(const struct format *format, int code) {
  const int sign = 1 << (format->type.bits - 1), one = 1 << format->mantissa_bits;
  const int exponent = code % sign / one, mantissa = code % one;
  if (format->specials == NAN_AT_THE_TOP && code % sign == sign - 1) return NAN;
  if (format->specials == NAN_FOR_MINUS_ZERO && code == sign) return NAN;
  const int last_place = (exponent ? exponent : 1) - format->bias - format->mantissa_bits;
  float magnitude = ldexpf((float)(exponent ? one + mantissa : mantissa), last_place);
  if (format->specials == TOP_EXPONENT_AS_IEEE && exponent == sign / one - 1)
    magnitude = mantissa ? NAN : INFINITY;
  return code & sign ? -magnitude : magnitude;
}

/* The bits of a code in the wider type. */
static uint32_t widened(const struct format *format, int code) {
  const int codes = 1 << format->type.bits;
  switch (format->type.dtype) {
  case SN_U8: return (uint32_t)code;
  case SN_I8: return (uint32_t)(code < codes / 2 ? code : code - codes);
  case SN_F16: return sn__f32_to_f16(float_value(format, code));
  default: return code == codes - 1 ? sn__f32_bits(NAN) : code == 0 ? 1U << 22 : (uint32_t)code << 23;
  }
}

void sn__widen_narrow(sn_tensor *tensor, int64_t data_type) {
  const struct format *format = &formats[data_type - FIRST_NARROW_TYPE];
  const int bits = format->type.bits, codes = 1 << bits;
  const size_t size = sn_dtype_size(tensor->dtype);
  uint32_t table[256];
  for (int code = 0; code < codes; code++) table[code] = widened(format, code);
  /* Backwards, so that each code is read before it is overwritten. */
  unsigned char *data = sn__tensor_data(tensor);
  for (size_t i = (size_t)tensor->count; i-- > 0;) {
    const size_t bit = i * (size_t)bits;
    const uint32_t value = table[(data[bit / 8] >> (bit % 8)) & (codes - 1)];
    for (size_t byte = 0; byte < size; byte++) data[i * size + byte] = (unsigned char)(value >> (8 * byte));
  }
  tensor->buffer->narrow_bits = (unsigned char)bits;
}
