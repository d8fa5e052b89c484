#include "tests/support/onnx.h"

#include <stdio.h>

static sn_tensor *run_node(const char *op, array x, array c, const char *attributes) {
  onnx_graph *g = onnx_begin(29);
  onnx_input(g, "x", x);
  if (c.data) onnx_constant(g, "c", c);
  onnx_node(g, op, c.data ? "x,c" : "x", "y", attributes);
  return onnx_run(g, "y")[0];
}

TEST(bit_cast_keeps_the_bits) {
  array x = ARRAY(SN_F16, SN_SHAPE(2), 1, -2);
  expect_equal(sn_bit_cast(test_scope(), put(x), SN_U16), ARRAY(SN_U16, SN_SHAPE(2), 0x3c00, 0xc000));
  expect_equal(run_node("BitCast", ARRAY(SN_I8, SN_SHAPE(2), 0, 7), NO_ARRAY, "to=9"),
               ARRAY(SN_BOOL, SN_SHAPE(2), 0, 1));
  expect_error(sn_bit_cast(test_scope(), put(x), SN_F32), SN_ERROR_TYPE, "do not make f32");
}

/* Along axis 1 of a tensor of rank 3, a bit at a time. */
static array naive_pack(array x, int radix, int group, sn_dtype word) {
  const int64_t *dims = x.shape.dims, word_bits = word == SN_U8 ? 8 : 32;
  uint64_t values = 1;
  int width = 0;
  for (int i = 0; i < group; i++) values *= (uint64_t)radix;
  while ((uint64_t)1 << width < values) width++;
  int64_t groups = (dims[1] + group - 1) / group, words = (groups * width + word_bits - 1) / word_bits;
  array y = array_zeros(word, SN_SHAPE(dims[0], words, dims[2]));
  for (int64_t i = 0; i < dims[0] * groups * dims[2]; i++) {
    int64_t slice = i / dims[2] / groups, g = i / dims[2] % groups, column = i % dims[2];
    uint64_t value = 0, place = 1;
    for (int64_t k = g * group; k < (g + 1) * group && k < dims[1]; k++, place *= (uint64_t)radix)
      value += place * (uint64_t)x.data[(slice * dims[1] + k) * dims[2] + column];
    for (int64_t bit = g * width; value; bit++, value >>= 1)
      y.data[(slice * words + bit / word_bits) * dims[2] + column] +=
          (double)((value & 1) << bit % word_bits);
  }
  return y;
}

TEST(codes_pack_into_words_and_back) {
  static const int forms[][2] = {{2, 1}, {8, 1}, {32, 1}, {256, 1}, {3, 5}, {5, 3}, {3, 39}, {255, 7}};
  for (int round = 0; round < 32; round++) {
    int radix = forms[round % 8][0], group = forms[round % 8][1];
    sn_dtype word = round & 8 ? SN_U32 : SN_U8;
    array x = array_zeros(SN_U8, SN_SHAPE(2, random_int(0, round & 16 ? 2000 : 20), random_int(1, 3)));
    for (int64_t i = 0; i < x.count; i++) x.data[i] = (double)random_int(0, radix - 1);
    array words = naive_pack(x, radix, group, word);
    char form[64], packing[96];
    snprintf(form, sizeof form, "axis=1 radix=%d group_size=%d", radix, group);
    snprintf(packing, sizeof packing, "%s output_type=%d", form, word == SN_U8 ? 2 : 12);
    expect_equal(run_node("Pack", x, NO_ARRAY, packing), words);
    expect_equal(run_node("Unpack", words, ARRAY(SN_I64, SN_SCALAR, (double)x.shape.dims[1]), form), x);
  }
}

TEST(packing_refuses_what_does_not_fit) {
  array x = ARRAY(SN_U8, SN_SHAPE(2), 1, 8);
  expect_error(run_node("Pack", x, NO_ARRAY, "bits=3"), SN_ERROR_RANGE, "8 is no code");
  expect_error(run_node("Pack", x, NO_ARRAY, "radix=2 group_size=63"), SN_ERROR_ARGUMENT, "groups of 63");
  expect_error(run_node("Pack", x, NO_ARRAY, "bits=4 radix=16"), SN_ERROR_FORMAT, "either");
  expect_error(run_node("Unpack", x, ARRAY(SN_I64, SN_SCALAR, 6), "bits=3"), SN_ERROR_SHAPE, "3 words");
  expect_error(run_node("DequantizePacked", x, NO_ARRAY, "format='gguf:q4_0' shape=[32]"), SN_ERROR_SHAPE,
               "18 bytes");
  expect_error(run_node("DequantizePacked", x, NO_ARRAY, "format='gguf:iq1_s' shape=[256]"),
               SN_ERROR_UNSUPPORTED, "gguf:iq1_s");
}

/* The sums are of what the reference evaluator of ONNX 1.24 makes of the same bytes. */
TEST(gguf_blocks_decode_as_in_onnx) {
  static const struct {
    const char *name;
    int elements, bytes;
    double sums[2];
  } formats[] = {
      {"q4_0", 32, 18, {-55.9218139648, -5690.78125}},
      {"q4_1", 32, 20, {343.292205811, 7757.51074219}},
      {"q5_0", 32, 22, {-15.5399169922, -2821.40625}},
      {"q5_1", 32, 24, {791.213897705, -1739304.81396}},
      {"q8_0", 32, 34, {635.385620117, -36.8503494263}},
      {"q8_1", 32, 36, {441.574401855, -139312.5}},
      {"q2_k", 256, 84, {-122347706.57, 1806734.03906}},
      {"q3_k", 256, 110, {-49057920, -1687.18304443}},
      {"q4_k", 256, 144, {107500.067841, -3053716851.7}},
      {"q5_k", 256, 176, {221429.656036, 15.9536978602}},
      {"q6_k", 256, 210, {-2960216.14062, -3633.25671387}},
      {"q8_k", 256, 292, {9.59825809036e-10, 6288.18135032}},
      {"iq4_nl", 32, 18, {-724.466552734, -60056.21875}},
      {"iq4_xs", 256, 136, {-38472.7853394, -1153273.24805}},
      {"tq1_0", 256, 54, {-0.344787597656, 0.038791179657}},
      {"tq2_0", 256, 66, {-10773.3164062, 3666}},
      {"mxfp4", 32, 17, {1.29892125766e-36, 104704}},
      {"nvfp4", 64, 36, {7445.41601562, 20451.828125}},
      {"q1_0", 128, 18, {1.7509765625, 857.3125}},
  };
  for (size_t f = 0; f < COUNT_OF(formats); f++) {
    int elements = formats[f].elements;
    array x = array_zeros(SN_U8, SN_SHAPE(2 * formats[f].bytes)), sums = array_zeros(SN_F64, SN_SHAPE(2));
    for (int i = 0; i < x.count; i++) x.data[i] = (i * i * 5 + i * 41 + 1) % 251;
    char attributes[64];
    snprintf(attributes, sizeof attributes, "format='gguf:%s' shape=[2,%d]", formats[f].name, elements);
    array y = get(run_node("DequantizePacked", x, NO_ARRAY, attributes));
    for (int i = 0; i < y.count; i++) sums.data[i / elements] += y.data[i] * (i % elements % 29 + 1);
    expect_close(put(sums), ARRAY(SN_F64, SN_SHAPE(2), formats[f].sums[0], formats[f].sums[1]), 1e-10, 0);
  }
}
