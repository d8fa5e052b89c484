#include "tests/kernels/transformer/operands.h"

TEST_EACH_ISA(the_rotary_embedding_matches_the_reference) {
  for (int64_t pairs = 0; pairs < 40; pairs++) {
    const int64_t batch = random_int(1, 2), tokens = random_int(1, 3);
    const sn_dtype dtype = pairs % 5 ? SN_F32 : SN_F16;
    const array x = array_random(dtype, SN_SHAPE(batch, 2, tokens, 2 * pairs + random_int(0, 3)), -2, 2);
    const array cos = uniform(SN_SHAPE(9, pairs)), sin = uniform(cos.shape);
    const array positions = array_random(SN_I32, SN_SHAPE(random_int(1, batch), tokens), 0, 8);
    for (sn_rotary_pairing pairing = SN_ROTARY_HALVES; pairing <= SN_ROTARY_NEIGHBOURS; pairing++) {
      const sn_attention_layout layout = (sn_attention_layout)random_int(0, 1);
      expect_close(sn_rotary_embedding(test_scope(), put(in_layout(x, layout)), put(cos), put(sin),
                                       put(positions),
                                       SN_OPTIONS(sn_rotary_options, .layout = layout, .pairing = pairing)),
                   in_layout(reference_rotary(x, cos, sin, positions, pairing), layout), 1e-6, 1e-6);
    }
    test_end_scope();
  }
}

TEST(positions_count_on_from_a_single_one_or_from_zero) {
  const array x = uniform(SN_SHAPE(2, 2, 3, 8)), cos = uniform(SN_SHAPE(9, 4)), sin = uniform(cos.shape);
  expect_close(
      sn_rotary_embedding(test_scope(), put(x), put(cos), put(sin), put(ARRAY(SN_I64, SN_SCALAR, 6)), NULL),
      reference_rotary(x, cos, sin, positions_from(6, 3), false), 1e-6, 1e-6);
  expect_close(sn_rotary_embedding(test_scope(), put(x), put(part_of(cos, 0, 0, 3)),
                                   put(part_of(sin, 0, 0, 3)), NULL, NULL),
               reference_rotary(x, cos, sin, positions_from(0, 3), false), 1e-6, 1e-6);
}

static sn_tensor *rotate(sn_shape cos, sn_shape sin, array positions) {
  return sn_rotary_embedding(test_scope(), put(uniform(SN_SHAPE(2, 2, 3, 8))), put(uniform(cos)),
                             put(uniform(sin)), put(positions), NULL);
}

TEST(the_rotary_embedding_names_what_does_not_fit) {
  const sn_shape table = SN_SHAPE(9, 4);
  expect_error(rotate(table, table, positions_from(7, 3)), SN_ERROR_RANGE,
               "position 9 is outside the 9 rows");
  expect_error(rotate(table, table, positions_from(-1, 3)), SN_ERROR_RANGE, "position -1");
  expect_error(rotate(table, table, positions_from(0, 2)), SN_ERROR_SHAPE, "positions has the shape 1x2");
  expect_error(rotate(table, table, NO_ARRAY), SN_ERROR_SHAPE, "a row for each token, of 2x3");
  expect_error(rotate(table, SN_SHAPE(8, 4), positions_from(0, 3)), SN_ERROR_SHAPE,
               "cos is 9x4 but sin is 8x4");
  expect_error(rotate(SN_SHAPE(9, 5), SN_SHAPE(9, 5), positions_from(0, 3)), SN_ERROR_SHAPE,
               "5 columns, one for each pair, but a head has only 8");
}
