#include "tests/kernels/quantised/sets.h"
#include "tests/reference/linear.h"
#include "tests/reference/quantised.h"

#include <math.h>
#include <string.h>

typedef enum zero_kind { MIDDLE_ZERO, PACKED_ZEROS, FLOAT_ZEROS } zero_kind;

typedef struct layer {
  array x, codes, bias, residual; /* the codes are [outputs, whole blocks], one to an element */
  coding how;
  zero_kind zeros;
  int bits;
  bool quantise_x, has_relu;
} layer;

static array codes_of(int bits, sn_shape shape) {
  array codes = random_codes(SN_U8, shape);
  for (int64_t i = 0; i < codes.count; i++) codes.data[i] = fmod(codes.data[i], 1 << bits);
  return codes;
}

static layer random_layer(int64_t rows, int64_t inputs, int64_t outputs, int bits, int64_t block_size) {
  static const sn_dtype scale_types[] = {SN_F32, SN_F16, SN_BF16};
  const sn_shape blocks = SN_SHAPE(outputs, (inputs + block_size - 1) / block_size);
  layer l = {.x = array_random(SN_F32, SN_SHAPE(rows, inputs), -1, 1),
             .codes = codes_of(bits, SN_SHAPE(outputs, blocks.dims[1] * block_size)),
             .how = {.scale = array_random(scale_types[random_int(0, 2)], blocks, -1.0 / (1 << bits),
                                           1.0 / (1 << bits)),
                     .axis = 1,
                     .block_size = block_size},
             .zeros = (zero_kind)random_int(MIDDLE_ZERO, FLOAT_ZEROS),
             .bits = bits,
             .has_relu = random_int(0, 3) == 0};
  l.how.zero = l.zeros == FLOAT_ZEROS ? array_random(SN_F32, blocks, 0, 1 << bits) : codes_of(bits, blocks);
  for (int64_t i = 0; l.zeros == MIDDLE_ZERO && i < l.how.zero.count; i++)
    l.how.zero.data[i] = 1 << (bits - 1);
  if (random_int(0, 1)) l.bias = array_random(SN_F32, SN_SHAPE(outputs), -1, 1);
  if (random_int(0, 1)) l.residual = array_random(SN_F32, SN_SHAPE(rows, outputs), -1, 1);
  return l;
}

static sn_tensor *submit(const layer *l) {
  array codes = reference_pack_codes(l->codes, l->bits);
  codes.shape = SN_SHAPE(codes.shape.dims[0], l->how.scale.shape.dims[1], l->how.block_size * l->bits / 8);
  const array zeros = l->zeros == PACKED_ZEROS ? reference_pack_codes(l->how.zero, l->bits) : l->how.zero;
  return sn_dense_blocks(test_scope(), put(l->x), put_constant(codes), put_constant(l->how.scale),
                         SN_OPTIONS(sn_dense_blocks_options,
                                    .zero_points = l->zeros == MIDDLE_ZERO ? NULL : put_constant(zeros),
                                    .bias = put(l->bias), .residual = put(l->residual),
                                    .activation = {l->has_relu ? SN_UNARY_RELU : SN_UNARY_IDENTITY},
                                    .bits = l->bits, .quantise_x = l->quantise_x));
}

static void check(const layer *l) {
  const int64_t outputs = l->codes.shape.dims[0], inputs = l->x.shape.dims[1];
  const array padded = reference_dequantise(l->codes, l->how);
  array weights = array_zeros(SN_F32, SN_SHAPE(outputs, inputs));
  for (int64_t j = 0; j < outputs; j++)
    memcpy(weights.data + j * inputs, padded.data + j * padded.shape.dims[1],
           (size_t)inputs * sizeof(double));
  array want = reference_matmul(l->quantise_x ? reference_round_spans(l->x) : l->x, weights, false, true, 1);
  want = reference_add_scaled(reference_add_scaled(want, l->bias, 1), l->residual, 1);
  for (int64_t i = 0; l->has_relu && i < want.count; i++) want.data[i] = fmax(want.data[i], 0);
  expect_close(submit(l), want, 1e-5, 2e-5);
  test_end_scope();
}

TEST_EACH_ISA(floats_times_codes_of_every_width_match_the_reference) {
  for (int round = 0; round < 36; round++) {
    const layer l = random_layer(round % 12 + 1, random_int(0, 90), random_int(1, 80), 2 << (round / 12),
                                 8 * random_int(1, 5));
    check(&l);
  }
  const layer deep = random_layer(10, 900, 18, 4, 24), tall = random_layer(150, 17, 18, 8, 16);
  check(&deep);
  check(&tall);
}

static void check_spans(void) {
  for (int64_t rows = 1; rows <= 18; rows++) {
    layer l = random_layer(rows == 18 ? 70 : rows, random_int(1, 130), random_int(1, rows == 18 ? 9 : 70),
                           rows % 5 ? 4 : 2, 32 * random_int(1, 2));
    l.quantise_x = true;
    check(&l);
  }
  /* The greatest sums that there can be. */
  layer l = random_layer(2, 32, 3, 4, 32);
  l.quantise_x = true;
  for (int64_t i = 0; i < l.x.count; i++) l.x.data[i] = i < 32 ? 1 : -1;
  for (int64_t i = 0; i < l.codes.count; i++) l.codes.data[i] = 15;
  check(&l);
}

TEST(rounded_spans_times_codes_match_the_reference) {
  on_each_integer_isa(check_spans);
}

TEST_EACH_ISA(a_row_that_is_not_finite_or_tiny_harms_no_other) {
  layer l = random_layer(4, 64, 5, 4, 32);
  l.quantise_x = true;
  l.has_relu = false;
  l.bias = l.residual = NO_ARRAY;
  const array before = get(submit(&l));
  l.x.data[3] = NAN;
  l.x.data[64 + 40] = INFINITY;
  for (int k = 0; k < 64; k++) l.x.data[128 + k] = 2e-38;
  array want = array_zeros(SN_F32, before.shape);
  for (int i = 0; i < 20; i++) want.data[i] = i < 10 ? NAN : i < 15 ? 0 : before.data[i];
  expect_equal(submit(&l), want);
}

static sn_tensor *dense(sn_shape x, sn_shape codes, int64_t scales, int64_t zeros, int bits) {
  return sn_dense_blocks(test_scope(), put(array_zeros(SN_F32, x)), put(array_zeros(SN_U8, codes)),
                         put(array_zeros(SN_F32, SN_SHAPE(scales))),
                         SN_OPTIONS(sn_dense_blocks_options,
                                    .zero_points = put(array_zeros(SN_U8, SN_SHAPE(zeros))), .bits = bits));
}

TEST(packed_data_of_the_wrong_size_is_refused) {
  expect_equal(dense(SN_SHAPE(40), SN_SHAPE(2, 3, 8), 6, 4, 4), array_zeros(SN_F32, SN_SHAPE(2)));
  expect_error(dense(SN_SHAPE(49), SN_SHAPE(2, 3, 8), 6, 4, 4), SN_ERROR_SHAPE, "3 blocks of 16");
  expect_error(dense(SN_SHAPE(40), SN_SHAPE(2, 24), 6, 4, 4), SN_ERROR_SHAPE, "[outputs, blocks, bytes]");
  expect_error(dense(SN_SHAPE(40), SN_SHAPE(2, 3, 7), 6, 4, 4), SN_ERROR_SHAPE, "a multiple of 8");
  expect_error(dense(SN_SHAPE(40), SN_SHAPE(2, 3, 8), 5, 4, 4), SN_ERROR_SHAPE, "should have 6");
  expect_error(dense(SN_SHAPE(40), SN_SHAPE(2, 3, 8), 6, 3, 4), SN_ERROR_SHAPE, "should have 4");
  expect_error(dense(SN_SHAPE(40), SN_SHAPE(2, 3, 8), 6, 4, 3), SN_ERROR_ARGUMENT, "not 3");
  expect_error(sn_dense_blocks(test_scope(), put(array_zeros(SN_F32, SN_SHAPE(40))),
                               put(array_zeros(SN_U8, SN_SHAPE(2, 3, 8))),
                               put(array_zeros(SN_F32, SN_SHAPE(3, 2))), NULL),
               SN_ERROR_SHAPE, "the 2 outputs first");
}

static sn_tensor *large_layers(void) {
  layer rounded = random_layer(70, 128, 200, 4, 32), plain = random_layer(70, 128, 200, 4, 32);
  rounded.quantise_x = true;
  return sn_add(test_scope(), submit(&rounded), submit(&plain));
}

TEST(a_layer_has_the_same_bits_on_any_threads) {
  expect_same_bits_on_any_threads(large_layers);
}
