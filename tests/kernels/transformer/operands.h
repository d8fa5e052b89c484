/* Seeded operands for the tests of this folder. */
#ifndef TESTS_KERNELS_TRANSFORMER_OPERANDS_H
#define TESTS_KERNELS_TRANSFORMER_OPERANDS_H

#include "tests/reference/movement.h"
#include "tests/reference/transformer.h"
#include "tests/support/onnx.h"

static inline array uniform(sn_shape shape) {
  return array_random(SN_F32, shape, -2, 2);
}

static inline array coin_flips(sn_shape shape) {
  array flips = array_zeros(SN_BOOL, shape);
  for (int64_t i = 0; i < flips.count; i++) flips.data[i] = (double)random_int(0, 1);
  return flips;
}

static inline array in_layout(array x, sn_attention_layout layout) {
  return layout == SN_ATTENTION_TOKENS_FIRST ? array_transpose(x, SN_AXES(0, 2, 1, 3)) : x;
}

static inline array joined(array a, array b, int axis) {
  return naive_concat((const array[]){a, b}, 2, axis);
}

static inline array part_of(array x, int axis, int64_t start, int64_t end) {
  return naive_slice(x, (sn_axis_slice){.axis = axis, .start = start, .end = end, .step = 1});
}

/* The positions of a batch whose sequences all start at `first`. */
static inline array positions_from(int64_t first, int64_t tokens) {
  array positions = array_ramp(SN_I64, SN_SHAPE(1, tokens));
  for (int64_t i = 0; i < tokens; i++) positions.data[i] += (double)first;
  return positions;
}

#endif
