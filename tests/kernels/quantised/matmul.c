#include "tests/kernels/quantised/sets.h"
#include "tests/reference/linear.h"
#include "tests/reference/quantised.h"

#include <math.h>

typedef struct product {
  array a, b, a_zero, b_zero, a_scale, b_scale, bias, residual;
  bool transpose_b, is_constant, has_relu;
} product;

static sn_dtype random_byte_type(void) {
  return random_int(0, 1) ? SN_U8 : SN_I8;
}

static sn_tensor *submit(const product *p) {
  const array b = p->transpose_b ? array_transpose(p->b, SN_AXES(1, 0)) : p->b;
  return sn_matmul_integer(test_scope(), put(p->a), p->is_constant ? put_constant(b) : put(b),
                           SN_OPTIONS(sn_matmul_integer_options, .a_zero_point = put(p->a_zero),
                                      .b_zero_point = put(p->b_zero), .a_scale = put(p->a_scale),
                                      .b_scale = put(p->b_scale), .bias = put(p->bias),
                                      .residual = put(p->residual),
                                      .activation = {p->has_relu ? SN_UNARY_RELU : SN_UNARY_IDENTITY},
                                      .transpose_b = p->transpose_b));
}

static void check(const product *p) {
  array want = reference_matmul(reference_centred(p->a, p->a_zero, p->a_scale),
                                reference_centred(p->b, p->b_zero, p->b_scale), false, false, 1);
  want = reference_add_scaled(reference_add_scaled(want, p->bias, 1), p->residual, 1);
  for (int64_t i = 0; p->has_relu && i < want.count; i++) want.data[i] = fmax(want.data[i], 0);
  want.dtype = p->a_scale.data ? SN_F32 : SN_I32;
  const double tolerance = p->a_scale.data ? 1e-6 : 0;
  expect_close(submit(p), want, tolerance, tolerance);
  test_end_scope();
}

static product random_product(int64_t rows, int64_t depth, int64_t columns) {
  product p = {.a = random_codes(random_byte_type(), SN_SHAPE(rows, depth)),
               .b = random_codes(random_byte_type(), SN_SHAPE(depth, columns)),
               .transpose_b = random_int(0, 1),
               .is_constant = random_int(0, 1)};
  if (random_int(0, 2)) p.a_zero = random_codes(p.a.dtype, random_int(0, 1) ? SN_SCALAR : SN_SHAPE(rows, 1));
  if (random_int(0, 2)) p.b_zero = random_codes(p.b.dtype, random_int(0, 1) ? SN_SCALAR : SN_SHAPE(columns));
  return p;
}

static void check_sums(void) {
  for (int round = 0; round < 24; round++) {
    const product p = random_product(random_int(1, round % 8 ? 9 : 110), random_int(0, round % 8 ? 70 : 9),
                                     random_int(1, 140));
    check(&p);
  }
}

TEST(sums_are_exact_with_any_zero_points) {
  on_each_integer_isa(check_sums);
}

/* For small and for tiny codes: from weights with no outlier, over panels with a few, to panels with too
 * many. */
static void check_outliers(void) {
  for (int round = 0; round < 16; round++) {
    product p = random_product(1 + round % 9, 96, 75 - 8 * (round % 3));
    const double centre = p.b.dtype == SN_U8 ? 128 : 0;
    for (int64_t i = 0; i < p.b.count; i++)
      if (random_int(0, 2000) >= round / 2 * (i % p.b.shape.dims[1]))
        p.b.data[i] = centre + trunc((p.b.data[i] - centre) / (round % 2 ? 4 : 2));
    p.is_constant = true;
    check(&p);
  }
}

TEST(sums_are_exact_however_many_weights_are_large) {
  on_each_integer_isa(check_outliers);
}

static void check_epilogues(void) {
  for (int round = 0; round < 16; round++) {
    const int64_t rows = random_int(1, 14), columns = random_int(1, 90);
    product p = random_product(rows, 20, columns);
    p.a_scale = array_random(SN_F32, round & 1 ? SN_SCALAR : SN_SHAPE(rows, 1), 0.001, 0.002);
    p.b_scale = array_random(SN_F32, round & 2 ? SN_SCALAR : SN_SHAPE(columns), -0.004, 0.004);
    if (round & 4) p.bias = array_random(SN_F32, SN_SHAPE(columns), -1, 1);
    if (round & 8) p.residual = array_random(SN_F32, SN_SHAPE(rows, columns), -1, 1);
    p.has_relu = round % 3 == 0;
    check(&p);
  }
}

TEST(scales_addends_and_an_activation_follow_the_sum) {
  on_each_integer_isa(check_epilogues);
}

TEST(batches_broadcast_and_vectors_lose_their_axis) {
  const sn_shape shapes[][4] = {
      /* a, b, and their zero points */
      {SN_SHAPE(2, 3, 5), SN_SHAPE(5, 7), SN_SHAPE(2, 3, 1), SN_SHAPE(1, 7)},
      {SN_SHAPE(2, 1, 3, 8), SN_SHAPE(4, 8, 7), SN_SHAPE(3, 1), SN_SHAPE(4, 1, 7)},
      {SN_SHAPE(2, 1, 4), SN_SHAPE(2, 4, 3), SN_SCALAR, SN_SHAPE(2, 1, 1)},
      {SN_SHAPE(5), SN_SHAPE(2, 5, 7), SN_SCALAR, SN_SHAPE(7)},
      {SN_SHAPE(2, 3, 5), SN_SHAPE(5), SN_SHAPE(2, 1, 1), SN_SCALAR},
      {SN_SHAPE(5), SN_SHAPE(5), SN_SCALAR, SN_SCALAR},
      {SN_SHAPE(0, 5), SN_SHAPE(5, 2), SN_SCALAR, SN_SCALAR},
  };
  for (size_t i = 0; i < COUNT_OF(shapes); i++) {
    product p = {.a = random_codes(SN_U8, shapes[i][0]),
                 .b = random_codes(SN_I8, shapes[i][1]),
                 .a_zero = random_codes(SN_U8, shapes[i][2]),
                 .b_zero = random_codes(SN_I8, shapes[i][3]),
                 .is_constant = true};
    check(&p);
    p.a_scale = array_random(SN_F32, shapes[i][2], 0.001, 0.002);
    p.b_scale = array_random(SN_F32, shapes[i][3], 0.001, 0.002);
    p.residual = array_random(SN_F32, reference_matmul(p.a, p.b, false, false, 1).shape, -1, 1);
    check(&p);
  }
}

TEST(a_vector_of_zero_points_for_a_is_one_for_each_row) {
  const product p = {.a = ARRAY(SN_U8, SN_SHAPE(2, 2), 1, 2, 3, 4),
                     .b = ARRAY(SN_I8, SN_SHAPE(2, 2), 1, 0, 0, 1),
                     .a_zero = ARRAY(SN_U8, SN_SHAPE(2), 1, 10)};
  expect_equal(submit(&p), ARRAY(SN_I32, SN_SHAPE(2, 2), 0, 1, -7, -6));
}

TEST(operands_that_do_not_fit_are_refused) {
  const product good = {.a = random_codes(SN_U8, SN_SHAPE(2, 3)), .b = random_codes(SN_I8, SN_SHAPE(3, 4))};
  product p = good;
  p.b = random_codes(SN_I8, SN_SHAPE(4, 3));
  expect_error(submit(&p), SN_ERROR_SHAPE, "inner size of 3");
  p = good;
  p.b_zero = random_codes(SN_I8, SN_SHAPE(3));
  expect_error(submit(&p), SN_ERROR_SHAPE, "one for each column");
  p.b_zero = random_codes(SN_U8, SN_SCALAR);
  expect_error(submit(&p), SN_ERROR_TYPE, "must be i8");
  p = good;
  p.bias = array_zeros(SN_F32, SN_SHAPE(2, 1));
  expect_error(submit(&p), SN_ERROR_ARGUMENT, "without scales");
  p.a_scale = array_zeros(SN_F32, SN_SCALAR);
  expect_error(submit(&p), SN_ERROR_ARGUMENT, "both scales");
  p.b_scale = p.a_scale;
  expect_error(submit(&p), SN_ERROR_SHAPE, "bias has the shape 2x1");
}

static sn_tensor *large_product(void) {
  product p = random_product(130, 64, 200);
  p.a_scale = p.b_scale = array_random(SN_F32, SN_SCALAR, 0.01, 0.02);
  return submit(&p);
}

TEST(a_product_has_the_same_bits_on_any_threads) {
  expect_same_bits_on_any_threads(large_product);
}
