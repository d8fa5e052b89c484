/* The operators, and what the pass makes of their spellings. */
#include "tests/model/jobs.h"
#include "tests/reference/linear.h"
#include "tests/reference/quantised.h"

#include <math.h>
#include <string.h>

enum {
  FLOAT8_E4M3FN = 17,
  FLOAT8_E4M3FNUZ,
  FLOAT8_E5M2,
  FLOAT8_E5M2FNUZ,
  UINT4,
  INT4,
  FLOAT4,
  FLOAT8_E8M0,
  UINT2,
  INT2
};

static array floats(sn_shape shape) {
  return array_random(SN_F32, shape, -1, 1);
}

static array scales(sn_shape shape) {
  return array_random(SN_F32, shape, 0.001, 0.01);
}

/* Adds a constant of 4-bit codes, and returns them. */
static array add_nibbles(onnx_graph *g, const char *name, bool is_signed, sn_shape shape) {
  array codes = array_zeros(SN_I32, shape);
  uint8_t *bytes = test_alloc((size_t)codes.count);
  for (int64_t i = 0; i < codes.count; i++) {
    codes.data[i] = (double)(random_int(0, 15) - (is_signed ? 8 : 0));
    bytes[i / 2] |= (uint8_t)(((int)codes.data[i] & 0xf) << (i % 2 * 4));
  }
  onnx_raw_constant(g, name, is_signed ? INT4 : UINT4, shape, bytes, (size_t)(codes.count + 1) / 2);
  return codes;
}

TEST(codebook_weights_take_the_high_bits_first_and_a_peak_for_each_block) {
  const array fp4 = ARRAY(SN_F32, SN_SHAPE(2, 2), 2, -1, -2, 0);
  const array nf4 = ARRAY(SN_F32, SN_SHAPE(2, 2), -0.789835, 4, 0.6758305, -4);
  const char *const attributes[] = {"K=2 N=2 block_size=2 quant_type=0", "K=2 N=2 block_size=2 quant_type=1",
                                    "K=3 N=2 block_size=2 quant_type=1"};
  for (size_t i = 0; i < COUNT_OF(attributes); i++) {
    onnx_graph *g = onnx_begin(17);
    onnx_input(g, "x", ARRAY(SN_F32, SN_SHAPE(2, 2), 1, 0, 0, 1));
    onnx_constant(g, "codes", ARRAY(SN_U8, SN_SHAPE(2), 0x3b, 0xf0));
    onnx_constant(g, "peaks", ARRAY(SN_F32, SN_SHAPE(2), 2, 4));
    onnx_node(g, "com.microsoft.MatMulBnb4", "x,codes,peaks", "y", attributes[i]);
    sn_tensor *y = onnx_run(g, "y")[0];
    if (i == 2)
      expect_error(y, SN_ERROR_UNSUPPORTED, "do not make 2 whole blocks of 2");
    else
      expect_close(y, i ? nf4 : fp4, 1e-6, 0);
  }
}

TEST(narrow_weights_widen_exactly) {
  static const struct {
    int type;
    size_t size;
    uint8_t bytes[5];
    double values[5];
  } cases[] = {
      {FLOAT8_E4M3FN, 5, {0x01, 0x38, 0x7e, 0xc4, 0xff}, {0x1p-9, 1, 448, -3, NAN}},
      {FLOAT8_E4M3FNUZ, 5, {0x01, 0x40, 0x7f, 0xcc, 0x80}, {0x1p-10, 1, 240, -3, NAN}},
      {FLOAT8_E5M2, 5, {0x01, 0x3c, 0x7b, 0xfc, 0x7d}, {0x1p-16, 1, 57344, -INFINITY, NAN}},
      {FLOAT8_E5M2FNUZ, 5, {0x01, 0x40, 0x7f, 0xc6, 0x80}, {0x1p-17, 1, 57344, -3, NAN}},
      {FLOAT8_E8M0, 5, {1, 127, 128, 254, 255}, {0x1p-126, 1, 2, 0x1p127, NAN}},
      {FLOAT4, 3, {0x21, 0xf7, 0x03}, {0.5, 1, 6, -6, 1.5}},
      {UINT4, 3, {0x21, 0xf7, 0x08}, {1, 2, 7, 15, 8}},
      {INT4, 3, {0x21, 0xf7, 0x08}, {1, 2, 7, -1, -8}},
      {UINT2, 2, {0xe4, 0x02}, {0, 1, 2, 3, 2}},
      {INT2, 2, {0xe4, 0x01}, {0, 1, -2, -1, 1}},
  };
  for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
    onnx_graph *g = onnx_begin(25);
    onnx_raw_constant(g, "w", cases[i / 2].type, SN_SHAPE(5), cases[i / 2].bytes, cases[i / 2].size - i % 2);
    onnx_node(g, "Cast", "w", "y", "to=1");
    if (i % 2)
      expect_error(onnx_run(g, "y")[0], SN_ERROR_FORMAT, "but it holds");
    else
      expect_equal(onnx_run(g, "y")[0], array_from(SN_F32, SN_SHAPE(5), cases[i / 2].values, 5));
  }
}

TEST(quantising_to_a_narrow_type_keeps_to_its_range) {
  onnx_graph *g = onnx_begin(25);
  onnx_input(g, "x", ARRAY(SN_F32, SN_SHAPE(3), -100, 2, 100));
  add_scalar(g, "one", 1);
  onnx_raw_constant(g, "zero", INT4, SN_SCALAR, &(uint8_t){1}, 1);
  onnx_raw_constant(g, "float_zero", FLOAT8_E5M2, SN_SCALAR, &(uint8_t){0}, 1);
  onnx_node(g, "QuantizeLinear", "x,one,zero", "four", "");
  onnx_node(g, "DequantizeLinear", "four,one,zero", "y", "");
  onnx_node(g, "QuantizeLinear", "x,one", "two", "output_dtype=25");
  onnx_node(g, "DequantizeLinear", "two,one", "z", "");
  sn_tensor **results = onnx_run(g, "y,z");
  expect_equal(results[0], ARRAY(SN_F32, SN_SHAPE(3), -9, 2, 6));
  expect_equal(results[1], ARRAY(SN_F32, SN_SHAPE(3), 0, 2, 3));
  onnx_node(g, "QuantizeLinear", "x,one,float_zero", "eight", "");
  expect_error(onnx_run(g, "eight")[0], SN_ERROR_UNSUPPORTED, "8-bit floats");
}

TEST(a_half_scale_divides_in_halves) {
  onnx_graph *g = onnx_begin(21);
  onnx_input(g, "x", ARRAY(SN_F16, SN_SHAPE(1), 20.046875));
  onnx_constant(g, "scale", ARRAY(SN_F16, SN_SCALAR, 0.0999755859375));
  onnx_node(g, "QuantizeLinear", "x,scale", "half", "");
  onnx_node(g, "QuantizeLinear", "x,scale", "single", "precision=1");
  sn_tensor **results = onnx_run(g, "half,single");
  /* The quotient is 200.52, whose nearest f16 is the tie 200.5. */
  expect_equal(results[0], ARRAY(SN_U8, SN_SHAPE(1), 200));
  expect_equal(results[1], ARRAY(SN_U8, SN_SHAPE(1), 201));
}

TEST(the_dynamic_chain_becomes_one_product) {
  for (int by_column = 0; by_column < 2; by_column++) {
    const sn_shape each = by_column ? SN_SHAPE(24) : SN_SCALAR;
    onnx_graph *g = onnx_begin(20);
    onnx_input(g, "x", floats(SN_SHAPE(2, 5, 24)));
    onnx_constant(g, "w", random_codes(by_column ? SN_I8 : SN_U8, SN_SHAPE(24, 24)));
    onnx_constant(g, "w_zero", random_codes(by_column ? SN_I8 : SN_U8, each));
    onnx_constant(g, "w_scale", scales(each));
    onnx_constant(g, "bias", floats(SN_SHAPE(24)));
    onnx_node(g, "DynamicQuantizeLinear", "x", "q,scale,zero", "");
    onnx_node(g, "Mul", by_column ? "w_scale,scale" : "scale,w_scale", "factor", "");
    onnx_node(g, "MatMulInteger", "q,w,zero,w_zero", "sums", "");
    onnx_node(g, "Cast", "sums", "wide", "to=1");
    onnx_node(g, "Mul", "wide,factor", "product", "");
    onnx_node(g, "Add", "bias,product", "biased", "");
    onnx_node(g, "Add", "biased,x", "summed", "");
    onnx_node(g, "Sigmoid", "summed", "gate", "");
    onnx_node(g, "Mul", "summed,gate", "y", "");
    ck_assert_str_eq(rewritten_jobs(g, "y"), "quantise_dynamic matmul_integer");
  }
}

TEST(an_activation_reaches_its_product_through_a_reshape) {
  onnx_graph *g = onnx_begin(13);
  onnx_input(g, "x", floats(SN_SHAPE(6, 8)));
  onnx_constant(g, "w", random_codes(SN_I8, SN_SHAPE(8, 5)));
  add_scalar(g, "scale", 0.01);
  onnx_constant(g, "shape", ARRAY(SN_I64, SN_SHAPE(3), 2, -1, 5));
  onnx_node(g, "com.microsoft.DynamicQuantizeMatMul", "x,w,scale", "product", "");
  onnx_node(g, "Reshape", "product,shape", "batches", "");
  onnx_node(g, "Relu", "batches", "y", "");
  ck_assert_str_eq(rewritten_jobs(g, "y"), "quantise_dynamic matmul_integer");
}

/* As in a vision transformer, whose convolution has the passes see its real sizes. */
TEST(a_bias_of_equal_elements_and_a_reshaped_residual_join_their_product) {
  enum { COLUMNS = 300 };
  const array bias = array_zeros(SN_F32, SN_SHAPE(COLUMNS));
  for (int i = 0; i < COLUMNS; i++) bias.data[i] = 0.25;
  onnx_graph *g = onnx_begin(13);
  onnx_input(g, "patches", floats(SN_SHAPE(6, 8, 1)));
  onnx_constant(g, "filters", floats(SN_SHAPE(8, 8, 1)));
  onnx_node(g, "Conv", "patches,filters", "embedded", "");
  onnx_node(g, "Flatten", "embedded", "x", "");
  onnx_input(g, "residual", floats(SN_SHAPE(2, 3, COLUMNS)));
  onnx_constant(g, "w", random_codes(SN_I8, SN_SHAPE(8, COLUMNS)));
  onnx_constant(g, "bias", bias);
  add_scalar(g, "scale", 0.01);
  onnx_constant(g, "shape", ARRAY(SN_I64, SN_SHAPE(3), 2, 3, COLUMNS));
  onnx_node(g, "com.microsoft.DynamicQuantizeMatMul", "x,w,scale", "product", "");
  onnx_node(g, "Add", "product,bias", "biased", "");
  onnx_node(g, "Reshape", "biased,shape", "batches", "");
  onnx_node(g, "Add", "residual,batches", "y", "");
  ck_assert_str_eq(rewritten_jobs(g, "y"), "conv quantise_dynamic matmul_integer");
}

TEST(the_runtimes_own_products_match_the_reference) {
  const array x = floats(SN_SHAPE(3, 10)), w = random_codes(SN_I8, SN_SHAPE(10, 7)),
              bias = floats(SN_SHAPE(7));
  const coding of_w = {scales(SN_SHAPE(7)), random_codes(SN_I8, SN_SHAPE(7)), 1}, of_x = reference_cover(x);
  onnx_graph *g = onnx_begin(13);
  onnx_input(g, "x", x);
  onnx_constant(g, "w", w);
  onnx_constant(g, "w_scale", of_w.scale);
  onnx_constant(g, "w_zero", of_w.zero);
  onnx_constant(g, "bias", bias);
  onnx_node(g, "com.microsoft.DynamicQuantizeMatMul", "x,w,w_scale,w_zero,bias", "y", "");
  onnx_node(g, "DynamicQuantizeLinear", "x", "q,scale,zero", "");
  onnx_node(g, "com.microsoft.MatMulIntegerToFloat", "q,w,scale,w_scale,zero,w_zero,bias", "z", "");
  const array rounded = reference_dequantise(reference_quantise(x, of_x, SN_U8), of_x);
  const array want = reference_add_scaled(
      reference_matmul(rounded, reference_dequantise(w, of_w), false, false, 1), bias, 1);
  sn_tensor **results = onnx_run(g, "y,z");
  expect_close(results[0], want, 1e-6, 1e-6);
  expect_close(results[1], want, 1e-6, 1e-6);
}

TEST(a_linear_product_rounds_to_its_own_codes) {
  for (int is_constant = 0; is_constant < 2; is_constant++) {
    onnx_graph *g = onnx_begin(21);
    onnx_input(g, "a", ARRAY(SN_U8, SN_SHAPE(2, 2), 11, 13, 255, 255));
    (is_constant ? onnx_constant : onnx_input)(g, "a_scale", ARRAY(SN_F32, SN_SHAPE(1), 0.5));
    onnx_constant(g, "a_zero", ARRAY(SN_U8, SN_SCALAR, 10));
    onnx_constant(g, "b", ARRAY(SN_I8, SN_SHAPE(2, 2), 3, 0, 2, -1));
    onnx_constant(g, "b_scale", ARRAY(SN_F32, SN_SHAPE(2), 2, 4));
    onnx_constant(g, "b_zero", ARRAY(SN_I8, SN_SHAPE(2), 1, 0));
    add_scalar(g, "y_scale", 2);
    onnx_constant(g, "y_zero", ARRAY(SN_I8, SN_SCALAR, 1));
    onnx_node(g, "QLinearMatMul", "a,a_scale,a_zero,b,b_scale,b_zero,y_scale,y_zero", "y", "");
    expect_equal(onnx_run(g, "y")[0], ARRAY(SN_I8, SN_SHAPE(2, 2), 3, -2, 127, -128));
  }
}

/* "w", from 8-bit codes with one scale, or with one for each place along an axis. */
static void add_weights(onnx_graph *g, sn_shape shape, int axis) {
  const sn_shape each = axis < 0 ? SN_SCALAR : SN_SHAPE(shape.dims[axis]);
  const sn_dtype dtype = random_int(0, 1) ? SN_U8 : SN_I8;
  onnx_constant(g, "codes", random_codes(dtype, shape));
  onnx_constant(g, "w_scale", scales(each));
  onnx_constant(g, "w_zero", random_codes(dtype, each));
  onnx_node(g, "DequantizeLinear", "codes,w_scale,w_zero", "w", axis == 0 ? "axis=0" : "");
}

TEST(a_product_between_quantisers_is_one_of_codes) {
  onnx_graph *g = onnx_begin(13);
  onnx_input(g, "q", random_codes(SN_I8, SN_SHAPE(5, 20)));
  add_scalar(g, "scale", 0.01);
  add_weights(g, SN_SHAPE(9, 20), 0);
  onnx_constant(g, "bias_codes", array_random(SN_I32, SN_SHAPE(9), -100, 100));
  onnx_node(g, "DequantizeLinear", "bias_codes,scale", "bias", "");
  onnx_node(g, "DequantizeLinear", "q,scale", "x", "");
  onnx_node(g, "Gemm", "x,w,bias", "y", "transB=1");
  ck_assert_str_eq(rewritten_jobs(g, "y"), "matmul_integer");
}

TEST_EACH_ISA(weights_alone_stay_in_their_codes) {
  for (int round = 0; round < 8; round++) {
    const bool transposed = round & 1, by_column = round & 2;
    onnx_graph *g = onnx_begin(13);
    onnx_input(g, "x", floats(SN_SHAPE(round & 4 ? 11 : 2, 23)));
    add_weights(g, transposed ? SN_SHAPE(19, 23) : SN_SHAPE(23, 19), by_column ? !transposed : -1);
    onnx_node(g, transposed ? "Transpose" : "Identity", "w", "matrix", "");
    onnx_node(g, "MatMul", "x,matrix", "product", "");
    onnx_node(g, "Relu", "product", "y", "");
    ck_assert_str_eq(rewritten_jobs(g, "y"), "dense_blocks");
  }
}

TEST_EACH_ISA(blocks_of_four_bits_stay_in_their_codes) {
  for (int round = 0; round < 8; round++) {
    const bool is_signed = round & 1, transposed = round & 2, has_zeros = round & 4;
    const sn_shape blocks = transposed ? SN_SHAPE(9, 3) : SN_SHAPE(3, 9);
    onnx_graph *g = onnx_begin(21);
    onnx_input(g, "x", floats(SN_SHAPE(round % 3 ? 3 : 12, 37)));
    add_nibbles(g, "codes", is_signed, transposed ? SN_SHAPE(9, 37) : SN_SHAPE(37, 9));
    add_nibbles(g, "zeros", is_signed, blocks);
    onnx_constant(g, "scales", scales(blocks));
    onnx_node(g, "DequantizeLinear", has_zeros ? "codes,scales,zeros" : "codes,scales", "w",
              transposed ? "axis=1 block_size=16" : "axis=0 block_size=16");
    onnx_node(g, "Gemm", "x,w", "y", transposed ? "transB=1" : "");
    ck_assert_str_eq(rewritten_jobs(g, "y"), "dense_blocks");
  }
}

TEST(weights_that_no_op_takes_as_codes_are_dequantised_once) {
  onnx_graph *g = onnx_begin(13);
  onnx_input(g, "x", floats(SN_SHAPE(3, 8)));
  add_weights(g, SN_SHAPE(4, 6), 0);
  onnx_constant(g, "shape", ARRAY(SN_I64, SN_SHAPE(2), 8, 3));
  onnx_node(g, "Reshape", "w,shape", "matrix", "");
  onnx_node(g, "Neg", "matrix", "negated", "");
  onnx_node(g, "MatMul", "x,negated", "y", "");
  ck_assert_str_eq(rewritten_jobs(g, "y"), "matmul");
}

TEST(a_gather_dequantises_only_what_it_picks) {
  for (int round = 0; round < 6; round++) {
    onnx_graph *g = onnx_begin(13);
    onnx_input(g, "indices", ARRAY(SN_I64, SN_SHAPE(2, 2), 6, -7, 3, 3));
    add_weights(g, SN_SHAPE(7, 300), round % 3 - 1);
    onnx_node(g, "Gather", "w,indices", "y", round < 3 ? "" : "axis=1");
    ck_assert_str_eq(rewritten_jobs(g, "y"), "gather_codes");
  }
}

/* Rows 4, 0 and 4 of five. */
static array picked_rows(array table) {
  const int64_t length = table.shape.dims[1];
  array rows = array_zeros(SN_F32, SN_SHAPE(3, length));
  for (int64_t i = 0; i < rows.count; i++)
    rows.data[i] = table.data[(i / length == 1 ? 0 : 4) * length + i % length];
  return rows;
}

TEST(blocks_are_gathered_from_packed_bytes_and_from_four_bit_types) {
  const sn_shape shape = SN_SHAPE(5, 40), blocks = SN_SHAPE(5, 3);
  for (int round = 0; round < 6; round++) {
    const bool is_signed = round / 2 == 1, packed = round / 2 == 2, has_zeros = round % 2;
    onnx_graph *g = onnx_begin(21);
    const array codes = add_nibbles(g, packed ? "unused_codes" : "codes", is_signed, shape);
    coding how = {scales(blocks), add_nibbles(g, packed ? "unused_zeros" : "zeros", is_signed, blocks), 1,
                  16};
    if (packed) onnx_constant(g, "codes", reference_pack_codes(codes, 4));
    if (packed) onnx_constant(g, "zeros", reference_pack_codes(how.zero, 4));
    for (int64_t i = 0; !has_zeros && i < how.zero.count; i++) how.zero.data[i] = packed ? 8 : 0;
    onnx_constant(g, "scales", how.scale);
    onnx_input(g, "indices", ARRAY(SN_I32, SN_SHAPE(3), 4, 0, -1));
    onnx_node(g, "com.microsoft.GatherBlockQuantized",
              has_zeros ? "codes,indices,scales,zeros" : "codes,indices,scales", "y", "block_size=16");
    expect_equal(onnx_run(g, "y")[0], picked_rows(reference_dequantise(codes, how)));
    onnx_input(g, "past", ARRAY(SN_I64, SN_SCALAR, 5));
    onnx_node(g, "com.microsoft.GatherBlockQuantized", "codes,past,scales", "z", "block_size=16");
    expect_error(onnx_run(g, "z")[0], SN_ERROR_RANGE, "index 5");
  }
}

static onnx_graph *bits_product(const char *attributes) {
  onnx_graph *g = onnx_begin(21);
  onnx_input(g, "x", floats(SN_SHAPE(1, 3, 64)));
  onnx_constant(g, "codes", random_codes(SN_U8, SN_SHAPE(64, 2, 16)));
  onnx_constant(g, "scales", scales(SN_SHAPE(128)));
  onnx_constant(g, "bias", floats(SN_SHAPE(64)));
  onnx_node(g, "com.microsoft.MatMulNBits", "x,codes,scales,,,bias", "product", attributes);
  onnx_node(g, "Add", "x,product", "y", "");
  return g;
}

TEST(a_product_of_bits_takes_its_residual_and_checks_its_attributes) {
  ck_assert_str_eq(rewritten_jobs(bits_product("K=64 N=64 block_size=32 accuracy_level=4"), "y"),
                   "dense_blocks");
  expect_error(onnx_run(bits_product("K=64 N=65 block_size=32"), "y")[0], SN_ERROR_SHAPE,
               "B should be 65x2x16");
  expect_error(onnx_run(bits_product("K=60 N=64 block_size=32"), "y")[0], SN_ERROR_SHAPE, "60 inputs");
  expect_error(onnx_run(bits_product("K=64 N=64 block_size=0"), "y")[0], SN_ERROR_ARGUMENT, "no weights");
}
