/* Naive quantising and dequantising. A product of codes is reference_matmul of what they dequantise to. */
#ifndef TESTS_REFERENCE_QUANTISED_H
#define TESTS_REFERENCE_QUANTISED_H

#include "tests/reference/array.h"

/* A scale and a zero point, which may be NO_ARRAY, as sn_quantise takes them. */
typedef struct coding {
  array scale, zero;
  int axis;
  int64_t block_size;
} coding;

array reference_quantise(array x, coding how, sn_dtype dtype);
array reference_dequantise(array codes, coding how);

/* The coding with which u8 codes cover `x`. */
coding reference_cover(array x);

/* (codes - zero) * scale, where those two broadcast to the codes or are NO_ARRAY. */
array reference_centred(array codes, array zero, array scale);

/* Each 32 elements of a row, rounded to multiples of their greatest magnitude / 127. */
array reference_round_spans(array x);

/* Codes of 2, 4 or 8 bits as u8, packed along the last axis. Each row starts a byte. */
array reference_pack_codes(array codes, int bits);

/* Codes of the whole range of a type, a third of them at its ends. */
array random_codes(sn_dtype dtype, sn_shape shape);

#endif
