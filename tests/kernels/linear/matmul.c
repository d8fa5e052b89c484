#include "kernels/ops/linear/linear.h"
#include "tests/reference/linear.h"
#include "tests/support/test.h"

#include <math.h>

static bool coin(void) {
  return random_int(0, 1);
}

static sn_tensor *put_either(array values) {
  return coin() ? put(values) : put_constant(values);
}

static void use_back_end(sn_gemm gemm) {
  test_restart(SN_OPTIONS(sn_runtime_options, .threads = 3, .gemm = gemm));
}

/* Sizes of 1 choose other paths, so they come up often. */
static int64_t random_size(int64_t longest) {
  const int64_t kind = random_int(0, 19);
  return kind == 0 ? 0 : kind < 5 ? 1 : random_int(2, kind < 11 ? 9 : longest);
}

/* Some of the last axes of `shape`, some of them shrunk to 1. */
static sn_shape broadcasting_to(sn_shape shape) {
  sn_shape part = {(int)random_int(0, shape.rank)};
  for (int i = 0; i < part.rank; i++)
    part.dims[i] = random_int(0, 3) ? shape.dims[shape.rank - part.rank + i] : 1;
  return part;
}

static sn_shape matrices(sn_shape batch, int64_t rows, int64_t columns, bool transposed) {
  batch.dims[batch.rank++] = transposed ? columns : rows;
  batch.dims[batch.rank++] = transposed ? rows : columns;
  return batch;
}

static double tolerance(sn_dtype dtype) {
  return dtype == SN_F64 ? 1e-12 : dtype == SN_F32 || dtype == SN_F16 || dtype == SN_BF16 ? 3e-5 : 0;
}

static void check_matmul(sn_dtype dtype, sn_shape a_shape, sn_shape b_shape, sn_matmul_options options,
                         double low, double high) {
  array a = array_random(dtype, a_shape, low, high), b = array_random(dtype, b_shape, low, high);
  array want =
      reference_matmul(a, b, options.transpose_a, options.transpose_b, options.alpha ? options.alpha : 1);
  expect_close(sn_matmul(test_scope(), put_either(a), put_either(b), &options), want, tolerance(dtype),
               tolerance(dtype));
  test_end_scope();
}

static void check_random_matmul(sn_dtype dtype, int64_t longest, double low, double high) {
  const sn_matmul_options options = {sizeof options, coin(), coin(), coin() ? 0 : 2};
  const sn_shape batch = random_shape(0, 2, 1, 3);
  const int64_t depth = random_size(longest);
  const sn_shape a = matrices(broadcasting_to(batch), random_size(longest), depth, options.transpose_a);
  const sn_shape b = matrices(broadcasting_to(batch), depth, random_size(longest), options.transpose_b);
  check_matmul(dtype, random_int(0, 7) ? a : SN_SHAPE(depth), random_int(0, 7) ? b : SN_SHAPE(depth), options,
               low, high);
}

TEST_EACH_ISA(matmul_matches_the_reference) {
  for (int round = 0; round < 400; round++) check_random_matmul(SN_F32, 80, -1, 1);
}

TEST(a_long_batch_of_tiny_matrices_broadcasts) {
  for (int i = 0; i < 8; i++) {
    const sn_matmul_options options = {sizeof options, i & 1, i & 2, 0.5};
    check_matmul(SN_F32, matrices(SN_SHAPE(90, 1), 3, 4, options.transpose_a),
                 matrices(SN_SHAPE(70), 4, i & 4 ? 1 : 2, options.transpose_b), options, -1, 1);
  }
}

TEST_EACH_ISA(matmul_takes_doubles_and_halves) {
  static const sn_dtype types[] = {SN_F64, SN_F64, SN_F16, SN_BF16};
  for (int round = 0; round < 120; round++) check_random_matmul(types[round % 4], 40, -1, 1);
}

TEST_EACH_ISA(matmul_of_integers_is_exact) {
  static const sn_dtype types[] = {SN_I8, SN_I16, SN_I32, SN_I64, SN_U8, SN_U16, SN_U32, SN_U64};
  for (int round = 0; round < 160; round++) {
    const sn_dtype dtype = types[round % 8];
    const bool one_byte = sn_dtype_size(dtype) == 1;
    check_random_matmul(dtype, one_byte ? 63 : 70, round % 8 < 4 ? -1 : 0, one_byte ? 1.9 : 12);
  }
}

TEST(wide_integers_keep_every_bit_and_wrap) {
  const int64_t a[] = {(INT64_C(1) << 60) + 1, INT64_MAX}, b[] = {3, 0, 0, 2};
  sn_scope *s = test_scope();
  const int64_t *c = get_bytes(
      sn_matmul(s, sn_upload(s, SN_I64, SN_SHAPE(2), a), sn_upload(s, SN_I64, SN_SHAPE(2, 2), b), NULL));
  ck_assert_int_eq(c[0], (INT64_C(3) << 60) + 3);
  ck_assert_int_eq(c[1], -2);
}

TEST(openblas_matches_the_reference) {
  use_back_end(SN_GEMM_BLAS);
  for (int round = 0; round < 200; round++) check_random_matmul(round % 2 ? SN_F32 : SN_F64, 50, -1, 1);
}

/* Each has several units, or several stages, on one path or another. */
static const int64_t long_shapes[][3] = {{400, 5, 300},  {300, 530, 9}, {2, 600, 530},  {7, 70, 600},
                                         {1, 9000, 260}, {700, 90, 1},  {100, 1300, 70}};

TEST(long_products_match_on_each_back_end) {
  for (sn_gemm gemm = SN_GEMM_BLAS; gemm <= SN_GEMM_BUILTIN; gemm++) {
    use_back_end(gemm);
    for (size_t i = 0; i < 3 * COUNT_OF(long_shapes); i++) {
      const int64_t *size = long_shapes[i / 3];
      const sn_matmul_options options = {sizeof options, coin(), i % 3 == 1};
      check_matmul(i % 3 == 2 ? SN_F64 : SN_F32, matrices(SN_SCALAR, size[0], size[1], options.transpose_a),
                   matrices(SN_SCALAR, size[1], size[2], options.transpose_b), options, -0.3, 0.3);
    }
  }
}

static double activated(double x, sn_unary_op op, const array *slope, int64_t column) {
  if (slope->data) return x < 0 ? x * slope->data[column % slope->count] : x;
  switch (op) {
  case SN_UNARY_RELU: return fmax(x, 0);
  case SN_UNARY_CLIP: return fmin(fmax(x, 0.5), 1);
  case SN_UNARY_SWISH: return x / (1 + exp(-0.5 * x));
  case SN_UNARY_GELU: return x * (1 + erf(x / sqrt(2))) / 2;
  default: return x;
  }
}

static void check_dense(sn_dtype dtype, sn_shape batch, int64_t rows, int64_t inputs, int64_t outputs) {
  static const sn_unary_op ops[] = {SN_UNARY_IDENTITY, SN_UNARY_IDENTITY, SN_UNARY_RELU,
                                    SN_UNARY_CLIP,     SN_UNARY_SWISH,    SN_UNARY_GELU};
  const sn_unary_op op = dtype == SN_F64 ? SN_UNARY_IDENTITY : ops[random_int(0, COUNT_OF(ops) - 1)];
  const bool transposed = coin(), sloped = dtype != SN_F64 && op == SN_UNARY_IDENTITY && coin();
  array x = array_random(dtype, matrices(batch, rows, inputs, false), -1, 1);
  array weights =
      array_random(dtype, matrices(coin() ? SN_SCALAR : batch, inputs, outputs, transposed), -0.5, 0.5);
  array want = reference_matmul(x, weights, false, transposed, 1);
  array bias = coin()   ? array_random(dtype, SN_SHAPE(outputs), -1, 1)
               : coin() ? array_random(dtype, broadcasting_to(want.shape), -1, 1)
                        : NO_ARRAY;
  array residual =
      coin() ? NO_ARRAY : array_random(dtype, coin() ? want.shape : broadcasting_to(want.shape), -1, 1);
  array slope = sloped ? array_random(dtype, SN_SHAPE(random_int(0, 3) ? outputs : 1), -1, 1) : NO_ARRAY;
  want = reference_add_scaled(reference_add_scaled(want, bias, 1), residual, 1);
  for (int64_t i = 0; i < want.count; i++) want.data[i] = activated(want.data[i], op, &slope, i % outputs);

  const sn_dense_options options = {
      sizeof options, transposed, put(residual), {op, 0.5f, 1}, put_either(slope)};
  expect_close(sn_dense(test_scope(), put(x), put_either(weights), put_either(bias), &options), want,
               tolerance(dtype), tolerance(dtype));
  test_end_scope();
}

static void check_random_dense(int rounds) {
  static const sn_dtype types[] = {SN_F32, SN_F32, SN_F32, SN_F32, SN_F16, SN_F64};
  for (int round = 0; round < rounds; round++) {
    const int64_t rows = random_size(30), inputs = random_size(40);
    check_dense(types[round % 6], random_shape(0, 2, 1, 3), rows, inputs, random_size(100));
  }
}

TEST_EACH_ISA(dense_fuses_bias_residual_and_activation) {
  check_random_dense(360);
}

TEST(dense_fuses_the_same_after_openblas) {
  use_back_end(SN_GEMM_BLAS);
  check_random_dense(180);
}

TEST(dense_adds_once_and_activates_last_over_a_long_depth) {
  for (sn_gemm gemm = SN_GEMM_BLAS; gemm <= SN_GEMM_BUILTIN; gemm++) {
    use_back_end(gemm);
    for (size_t i = 0; i < 2 * COUNT_OF(long_shapes); i++) {
      const int64_t *size = long_shapes[i / 2];
      if (size[1] < 2000) check_dense(SN_F32, SN_SCALAR, size[0], size[1], size[2]);
    }
  }
}

static void check_fusion(sn_shape batch, int64_t rows, int64_t inputs, int64_t outputs) {
  sn_scope *s = test_scope();
  sn_tensor *x = put(array_random(SN_F32, matrices(batch, rows, inputs, false), -1, 1));
  sn_dense_options options = {sizeof options, .transpose_weights = coin()};
  sn_tensor *w =
      put_either(array_random(SN_F32, matrices(batch, inputs, outputs, options.transpose_weights), -1, 1));
  const sn_shape result = matrices(batch, rows, outputs, false);
  sn_tensor *bias = put(array_random(SN_F32, coin() ? SN_SHAPE(outputs) : broadcasting_to(result), -1, 1));
  sn_tensor *plain = sn_dense(s, x, w, bias, &options);
  options.residual = put(array_random(SN_F32, coin() ? result : broadcasting_to(result), -1, 1));
  options.activation.op = SN_UNARY_GELU;
  expect_equal(sn_dense(s, x, w, bias, &options),
               get(sn_activate(s, sn_add(s, plain, options.residual), options.activation)));
  test_end_scope();
}

TEST_EACH_ISA(a_fused_residual_and_activation_have_the_bits_of_separate_ops) {
  for (sn_gemm gemm = SN_GEMM_BLAS; gemm <= SN_GEMM_BUILTIN; gemm++) {
    use_back_end(gemm);
    for (int round = 0; round < 60; round++) {
      const int64_t rows = random_size(14), inputs = random_size(round % 3 ? 30 : 1700);
      check_fusion(random_shape(0, 1, 1, 3), rows, inputs, random_size(90));
    }
  }
}

TEST_EACH_ISA(nan_and_infinity_reach_only_their_own_row_and_column) {
  array x = array_random(SN_F32, SN_SHAPE(9, 20), 0.5, 1),
        weights = array_random(SN_F32, SN_SHAPE(20, 21), 0.5, 1);
  x.data[3 * 20 + 19] = NAN;
  x.data[5 * 20] = INFINITY;
  weights.data[20] = INFINITY;
  array want = reference_matmul(x, weights, false, false, 1);
  const sn_dense_options relu = {sizeof relu, .activation = {SN_UNARY_RELU}};
  expect_close(sn_dense(test_scope(), put(x), put_constant(weights), NULL, &relu), want, 1e-5, 0);
  expect_close(sn_dense(test_scope(), put(x), put(weights), NULL, &relu), want, 1e-5, 0);
}

TEST(alpha_scales_the_sums_and_not_the_weights) {
  array x = array_random(SN_F32, SN_SHAPE(20, 9), 1e-20, 2e-20),
        w = array_random(SN_F32, SN_SHAPE(9, 20), 1e20, 2e20);
  const sn_matmul_options options = {sizeof options, .alpha = 1e20};
  array want = reference_matmul(x, w, false, false, options.alpha);
  expect_close(sn_matmul(test_scope(), put(x), put_constant(w), &options), want, 1e-5, 0);
  expect_close(sn_matmul(test_scope(), put(x), put(w), &options), want, 1e-5, 0);
}

TEST(one_constant_serves_products_that_pack_it_differently) {
  array x = array_random(SN_F32, SN_SHAPE(5, 12), -1, 1), w = array_random(SN_F32, SN_SHAPE(12, 12), -1, 1);
  sn_tensor *weights = put_constant(w);
  for (int i = 0; i < 8; i++) {
    const sn_matmul_options options = {sizeof options, false, i & 1, i & 2 ? 3 : 1};
    expect_close(sn_matmul(test_scope(), put(x), weights, &options),
                 reference_matmul(x, w, false, i & 1, options.alpha), 1e-5, 1e-5);
  }
}

TEST(dense_can_write_over_its_input_and_residual) {
  array x = array_random(SN_F32, SN_SHAPE(70, 70), -1, 1), w = array_random(SN_F32, SN_SHAPE(70, 70), -1, 1);
  sn_tensor *state = put(x);
  sn_dense(sn_into(test_scope(), state), state, put_constant(w), NULL,
           SN_OPTIONS(sn_dense_options, .residual = state));
  expect_close(state, reference_add_scaled(reference_matmul(x, w, false, false, 1), x, 1), 1e-5, 1e-5);
}

TEST(matmul_waits_for_a_pending_shape) {
  array a = array_random(SN_F32, SN_SHAPE(2, 3, 4), -1, 1), b = array_random(SN_F32, SN_SHAPE(4, 5), -1, 1);
  expect_close(sn_matmul(test_scope(), put_pending(a), put_constant(b), NULL),
               reference_matmul(a, b, false, false, 1), 1e-5, 1e-6);
}

TEST(a_mix_of_halves_and_singles_gives_singles) {
  array a = array_random(SN_F32, SN_SHAPE(3, 4), -1, 1), b = array_random(SN_F16, SN_SHAPE(4, 5), -1, 1);
  expect_close(sn_matmul(test_scope(), put(a), put_constant(b), NULL),
               reference_matmul(a, b, false, false, 1), 1e-5, 1e-6);
}

static sn_tensor *uniform(sn_shape shape) {
  return put(array_random(SN_F32, shape, -1, 1));
}

static sn_tensor *products_of_each_kind(void) {
  sn_scope *s = test_scope();
  const sn_dense_options gelu = {sizeof gelu, .activation = {SN_UNARY_GELU}};
  sn_tensor *x = uniform(SN_SHAPE(193, 400));
  x = sn_dense(s, x, put_constant(array_random(SN_F32, SN_SHAPE(400, 100), -0.1, 0.1)), NULL, &gelu);
  x = sn_dense(s, x, uniform(SN_SHAPE(100, 600)), NULL, &gelu);
  return sn_matmul(s, x, uniform(SN_SHAPE(600)), NULL);
}

TEST_EACH_ISA(products_have_the_same_bits_on_any_threads) {
  expect_same_bits_on_any_threads(products_of_each_kind);
}

static sn_tensor *product_for_openblas(void) {
  sn_tensor *a = put(array_random(SN_F64, SN_SHAPE(400, 40), -1, 1));
  return sn_matmul(test_scope(), a, put(array_random(SN_F64, SN_SHAPE(40, 300), -1, 1)), NULL);
}

TEST(openblas_has_the_same_bits_on_any_threads) {
  expect_same_bits_on_any_threads(product_for_openblas);
}

static sn_tensor *zeros(sn_dtype dtype, sn_shape shape) {
  return put(array_zeros(dtype, shape));
}

static sn_tensor *matmul_of(sn_dtype a_type, sn_shape a, sn_dtype b_type, sn_shape b) {
  return sn_matmul(test_scope(), zeros(a_type, a), zeros(b_type, b), NULL);
}

TEST(matmul_names_what_does_not_fit) {
  expect_error(matmul_of(SN_F32, SN_SHAPE(2, 3), SN_F32, SN_SHAPE(4, 5)), SN_ERROR_SHAPE,
               "a (2x3) has an inner size of 3 but b (4x5) has 4");
  expect_error(matmul_of(SN_F32, SN_SHAPE(2, 1, 1), SN_F32, SN_SHAPE(3, 1, 1)), SN_ERROR_SHAPE,
               "do not broadcast");
  expect_error(matmul_of(SN_F32, SN_SHAPE(1), SN_F32, SN_SCALAR), SN_ERROR_SHAPE, "b is a scalar");
  expect_error(matmul_of(SN_F32, SN_SHAPE(1), SN_I32, SN_SHAPE(1)), SN_ERROR_TYPE, "a is f32 but b is i32");
  expect_error(matmul_of(SN_BOOL, SN_SHAPE(1), SN_BOOL, SN_SHAPE(1)), SN_ERROR_TYPE, "bool");
  expect_error(matmul_of(SN_F32, SN_SHAPE(1 << 30, 0), SN_F32, SN_SHAPE(0, 1 << 30)), SN_ERROR_LIMIT,
               "1073741824");
  sn_tensor *x = zeros(SN_I32, SN_SHAPE(1));
  expect_error(sn_matmul(test_scope(), x, x, SN_OPTIONS(sn_matmul_options, .alpha = 0.5)), SN_ERROR_ARGUMENT,
               "whole number");
}

TEST(only_dense_lets_a_residual_broadcast) {
  const sn__matmul_params params = {.alpha = 1};
  sn_tensor *square = zeros(SN_F32, SN_SHAPE(2, 2)), *row = zeros(SN_F32, SN_SHAPE(1, 2));
  expect_error(sn__submit(test_scope(), &sn__matmul_class, &params, sizeof params,
                          SN__INPUTS(square, square, NULL, row, NULL)),
               SN_ERROR_SHAPE, "the residual is 1x2, but the result is 2x2");
}

static sn_tensor *dense_with(sn_dtype dtype, sn_shape bias, const sn_dense_options *options) {
  return sn_dense(test_scope(), zeros(dtype, SN_SHAPE(2, 3)), zeros(dtype, SN_SHAPE(3, 4)),
                  zeros(dtype, bias), options);
}

TEST(dense_names_what_does_not_fit) {
  expect_error(dense_with(SN_F32, SN_SHAPE(3), NULL), SN_ERROR_SHAPE,
               "bias is 3, which does not broadcast to the result, 2x4");
  expect_error(dense_with(SN_I32, SN_SHAPE(4), NULL), SN_ERROR_TYPE, "i32");
  expect_error(dense_with(SN_F64, SN_SHAPE(4), SN_OPTIONS(sn_dense_options, .activation = {SN_UNARY_RELU})),
               SN_ERROR_TYPE, "no activation");
  expect_error(dense_with(SN_F32, SN_SHAPE(4), SN_OPTIONS(sn_dense_options, .activation = {SN_UNARY_NOT})),
               SN_ERROR_ARGUMENT, "activation");
  expect_error(
      dense_with(SN_F32, SN_SHAPE(4), SN_OPTIONS(sn_dense_options, .slope = zeros(SN_F32, SN_SHAPE(3)))),
      SN_ERROR_SHAPE, "3 elements for 4 outputs");
  expect_error(dense_with(SN_F32, SN_SHAPE(4),
                          SN_OPTIONS(sn_dense_options, .activation = {SN_UNARY_RELU},
                                     .slope = zeros(SN_F32, SN_SHAPE(4)))),
               SN_ERROR_ARGUMENT, "not both");
}
