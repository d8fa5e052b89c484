#include "tests/reference/quantised.h"

#include <math.h>

static double lowest_code(sn_dtype dtype) {
  return dtype == SN_I8 ? INT8_MIN : dtype == SN_I16 ? INT16_MIN : 0;
}

static double highest_code(sn_dtype dtype) {
  return lowest_code(dtype) + (sn_dtype_size(dtype) == 1 ? UINT8_MAX : UINT16_MAX);
}

static int64_t scale_index(array x, coding how, int64_t index) {
  int64_t at[SN_MAX_RANK];
  if (how.scale.count == 1) return 0;
  const int axis = how.axis < 0 ? how.axis + x.shape.rank : how.axis;
  array_coordinates(&x.shape, index, at);
  if (!how.block_size) return at[axis];
  at[axis] /= how.block_size;
  return array_index(&how.scale.shape, at);
}

array reference_quantise(array x, coding how, sn_dtype dtype) {
  array codes = array_zeros(dtype, x.shape);
  for (int64_t i = 0; i < x.count; i++) {
    const int64_t at = scale_index(x, how, i);
    const double code =
        rint((double)(float)(x.data[i] / how.scale.data[at])) + (how.zero.data ? how.zero.data[at] : 0);
    codes.data[i] = fmin(fmax(code, lowest_code(dtype)), highest_code(dtype));
  }
  return codes;
}

array reference_dequantise(array codes, coding how) {
  array x = array_zeros(how.scale.dtype, codes.shape);
  for (int64_t i = 0; i < x.count; i++) {
    const int64_t at = scale_index(x, how, i);
    x.data[i] = (codes.data[i] - (how.zero.data ? how.zero.data[at] : 0)) * how.scale.data[at];
  }
  return x;
}

coding reference_cover(array x) {
  float low = 0, high = 0;
  for (int64_t i = 0; i < x.count; i++) {
    low = fminf(low, (float)x.data[i]);
    high = fmaxf(high, (float)x.data[i]);
  }
  const float scale = low == high ? 1 : (high - low) / 255;
  return (coding){.scale = ARRAY(SN_F32, SN_SCALAR, scale),
                  .zero = ARRAY(SN_U8, SN_SCALAR, rintf(-low / scale))};
}

static double broadcast_at(array small, const sn_shape *shape, int64_t index) {
  int64_t at[SN_MAX_RANK], own[SN_MAX_RANK];
  array_coordinates(shape, index, at);
  for (int axis = 0; axis < small.shape.rank; axis++)
    own[axis] = small.shape.dims[axis] == 1 ? 0 : at[axis + shape->rank - small.shape.rank];
  return small.data[array_index(&small.shape, own)];
}

array reference_centred(array codes, array zero, array scale) {
  array x = array_zeros(SN_F64, codes.shape);
  for (int64_t i = 0; i < x.count; i++)
    x.data[i] = (codes.data[i] - (zero.data ? broadcast_at(zero, &x.shape, i) : 0)) *
                (scale.data ? broadcast_at(scale, &x.shape, i) : 1);
  return x;
}

array reference_round_spans(array x) {
  array rounded = array_zeros(x.dtype, x.shape);
  const int64_t depth = x.shape.dims[x.shape.rank - 1];
  for (int64_t i = 0; i < x.count; i++) {
    const int64_t row = i - i % depth, first = i % depth / 32 * 32;
    float top = 0;
    for (int64_t k = first; k < first + 32 && k < depth; k++) top = fmaxf(top, fabsf((float)x.data[row + k]));
    if (top > 0) rounded.data[i] = (double)rintf((float)x.data[i] * (127 / top)) * (top / 127);
  }
  return rounded;
}

array reference_pack_codes(array codes, int bits) {
  sn_shape shape = codes.shape;
  const int64_t length = shape.dims[shape.rank - 1], each = 8 / bits, bytes = (length + each - 1) / each;
  shape.dims[shape.rank - 1] = bytes;
  array packed = array_zeros(SN_U8, shape);
  for (int64_t i = 0; i < codes.count; i++)
    packed.data[i / length * bytes + i % length / each] += ((int)codes.data[i] & ((1 << bits) - 1))
                                                           << (i % length % each * bits);
  return packed;
}

array random_codes(sn_dtype dtype, sn_shape shape) {
  array codes = array_zeros(dtype, shape);
  const int64_t low = (int64_t)lowest_code(dtype), high = (int64_t)highest_code(dtype);
  for (int64_t i = 0; i < codes.count; i++) {
    const int64_t choice = random_int(0, 5);
    codes.data[i] = (double)(choice == 0 ? low : choice == 1 ? high : random_int(low, high));
  }
  return codes;
}
