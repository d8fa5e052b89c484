#include "kernels/simd/activation.h"
#include "tests/kernels/elementwise/operands.h"

static bool takes(sn_unary_op op, sn_dtype dtype) {
  if (op == SN_UNARY_IDENTITY) return true;
  if (dtype == SN_BOOL) return op == SN_UNARY_NOT || op == SN_UNARY_BITWISE_NOT;
  return is_float(dtype) ? op <= SN_UNARY_IS_FINITE : op <= SN_UNARY_SHRINK || op == SN_UNARY_BITWISE_NOT;
}

TEST_EACH_ISA(each_unary_op_matches_the_reference_or_refuses_the_type) {
  for (sn_unary_op op = 0; op <= SN_UNARY_BITWISE_NOT; op++) {
    for (sn_dtype dtype = SN_F32; dtype <= SN_BOOL; dtype++) {
      array x = awkward_values(dtype, SN_SHAPE(random_int(130, 200)));
      double alpha = (double)random_int(1, 7) / 4, beta = (double)random_int(8, 14) / 4;
      sn_tensor *y = sn_unary(test_scope(), op, put(x), alpha, beta);
      if (!takes(op, dtype))
        expect_error(y, SN_ERROR_TYPE, sn_dtype_name(dtype));
      else
        expect_close(y, reference_unary(op, x, alpha, beta), tolerance(dtype), tolerance(dtype) / 4);
    }
    test_end_scope();
  }
}

TEST_EACH_ISA(an_element_gets_the_same_bits_wherever_it_lies) {
  array x = awkward_values(SN_F32, SN_SHAPE(48));
  x.data[5] = 1e6;
  x.data[21] = -1e20;
  for (sn_unary_op op = 0; op <= SN_UNARY_ATANH; op++) {
    array whole = get(sn_unary(test_scope(), op, put(x), 1.5, 2));
    for (int64_t start = 1; start <= 17; start++) {
      sn_shape shape = SN_SHAPE(48 - 2 * start);
      sn_tensor *part = put(array_from(SN_F32, shape, x.data + start, (size_t)shape.dims[0]));
      expect_equal(sn_unary(test_scope(), op, part, 1.5, 2),
                   array_from(SN_F32, shape, whole.data + start, (size_t)shape.dims[0]));
    }
    test_end_scope();
  }
}

TEST(each_named_unary_function_calls_its_own_code) {
  static sn_tensor *(*const named[])(sn_scope *, sn_tensor *) = {
      [SN_UNARY_ABS] = sn_abs,
      [SN_UNARY_NEG] = sn_neg,
      [SN_UNARY_SIGN] = sn_sign,
      [SN_UNARY_CEIL] = sn_ceil,
      [SN_UNARY_FLOOR] = sn_floor,
      [SN_UNARY_ROUND] = sn_round,
      [SN_UNARY_SQUARE] = sn_square,
      [SN_UNARY_CUBE] = sn_cube,
      [SN_UNARY_RELU] = sn_relu,
      [SN_UNARY_RELU6] = sn_relu6,
      [SN_UNARY_SIGMOID] = sn_sigmoid,
      [SN_UNARY_SWISH] = sn_swish,
      [SN_UNARY_HARD_SWISH] = sn_hard_swish,
      [SN_UNARY_SOFTPLUS] = sn_softplus,
      [SN_UNARY_SOFTSIGN] = sn_softsign,
      [SN_UNARY_GELU] = sn_gelu,
      [SN_UNARY_MISH] = sn_mish,
      [SN_UNARY_RECIPROCAL] = sn_reciprocal,
      [SN_UNARY_SQRT] = sn_sqrt,
      [SN_UNARY_RSQRT] = sn_rsqrt,
      [SN_UNARY_EXP] = sn_exp,
      [SN_UNARY_EXPM1] = sn_expm1,
      [SN_UNARY_LOG] = sn_log,
      [SN_UNARY_LOG1P] = sn_log1p,
      [SN_UNARY_ERF] = sn_erf,
      [SN_UNARY_SIN] = sn_sin,
      [SN_UNARY_COS] = sn_cos,
      [SN_UNARY_TAN] = sn_tan,
      [SN_UNARY_ASIN] = sn_asin,
      [SN_UNARY_ACOS] = sn_acos,
      [SN_UNARY_ATAN] = sn_atan,
      [SN_UNARY_SINH] = sn_sinh,
      [SN_UNARY_COSH] = sn_cosh,
      [SN_UNARY_TANH] = sn_tanh,
      [SN_UNARY_ASINH] = sn_asinh,
      [SN_UNARY_ACOSH] = sn_acosh,
      [SN_UNARY_ATANH] = sn_atanh,
      [SN_UNARY_IS_NAN] = sn_is_nan,
      [SN_UNARY_IS_INF] = sn_is_inf,
      [SN_UNARY_IS_FINITE] = sn_is_finite,
  };
  sn_scope *s = test_scope();
  array x = awkward_values(SN_F64, SN_SHAPE(100));
  for (sn_unary_op op = 0; op < COUNT_OF(named); op++)
    if (named[op]) expect_close(named[op](s, put(x)), reference_unary(op, x, 1, 0), 1e-12, 1e-12);
  expect_equal(sn_clip(s, put(x), -0.1, 0.3), reference_unary(SN_UNARY_CLIP, x, -0.1, 0.3));
  expect_equal(sn_leaky_relu(s, put(x), 0.1), reference_unary(SN_UNARY_LEAKY_RELU, x, 0.1, 0));
  expect_equal(sn_elu(s, put(x), 2), reference_unary(SN_UNARY_ELU, x, 2, 0));
  expect_equal(sn_hard_sigmoid(s, put(x), 0.2, 0.5), reference_unary(SN_UNARY_HARD_SIGMOID, x, 0.2, 0.5));
  expect_close(sn_selu(s, put(x)), reference_unary(SN_UNARY_SELU, x, 1.67326324, 1.05070099), 1e-8, 0);
  expect_equal(sn_activate(s, put(x), (sn_activation){SN_UNARY_AFFINE, 2, 3}),
               reference_unary(SN_UNARY_AFFINE, x, 2, 3));
  expect_equal(sn_not(s, put(ARRAY(SN_BOOL, SN_SHAPE(2), 0, 1))), ARRAY(SN_BOOL, SN_SHAPE(2), 1, 0));
}

TEST_EACH_ISA(rounding_takes_halves_to_even_and_leaves_large_values) {
  sn_shape shape = SN_SHAPE(7);
  sn_tensor *x = put(ARRAY(SN_F32, shape, 0.5, 1.5, -2.5, 8388607.5, -8388607.5, 8388609, 0x1.fffffep-2));
  expect_equal(sn_round(test_scope(), x), ARRAY(SN_F32, shape, 0, 2, -2, 8388608, -8388608, 8388609, 0));
  expect_equal(sn_floor(test_scope(), x), ARRAY(SN_F32, shape, 0, 1, -3, 8388607, -8388608, 8388609, 0));
  expect_equal(sn_ceil(test_scope(), x), ARRAY(SN_F32, shape, 1, 2, -2, 8388608, -8388607, 8388609, 1));
}

TEST_EACH_ISA(activations_reach_their_limits_exactly) {
  sn_scope *s = test_scope();
  sn_shape shape = SN_SHAPE(5);
  sn_tensor *x = put(ARRAY(SN_F32, shape, -INFINITY, -200, 200, INFINITY, NAN));
  expect_equal(sn_exp(s, x), ARRAY(SN_F32, shape, 0, 0, INFINITY, INFINITY, NAN));
  expect_equal(sn_sigmoid(s, x), ARRAY(SN_F32, shape, 0, 0, 1, 1, NAN));
  expect_equal(sn_tanh(s, x), ARRAY(SN_F32, shape, -1, -1, 1, 1, NAN));
  expect_equal(sn_erf(s, x), ARRAY(SN_F32, shape, -1, -1, 1, 1, NAN));
  expect_equal(sn_gelu(s, x), ARRAY(SN_F32, shape, 0, 0, 200, INFINITY, NAN));
  expect_equal(sn_softplus(s, x), ARRAY(SN_F32, shape, 0, 0, 200, INFINITY, NAN));
  expect_equal(sn_hard_swish(s, sn_abs(s, x)), ARRAY(SN_F32, shape, INFINITY, 200, 200, INFINITY, NAN));
}

TEST(a_clip_with_crossed_bounds_gives_the_upper_one) {
  for (sn_dtype dtype = SN_F32; dtype < SN_BOOL; dtype++)
    expect_equal(sn_clip(test_scope(), put(ARRAY(dtype, SN_SHAPE(3), 0, 3, 9)), 5, 2),
                 ARRAY(dtype, SN_SHAPE(3), 2, 2, 2));
}

TEST(unary_ops_keep_every_bit_of_64_bit_integers) {
  sn_scope *s = test_scope();
  const int64_t values[] = {INT64_MIN, -((int64_t)1 << 53) - 1, INT64_MAX};
  sn_tensor *x = sn_upload(s, SN_I64, SN_SHAPE(3), values);
  ck_assert_mem_eq(get_bytes(sn_clip(s, x, -INFINITY, INFINITY)), values, sizeof values);
  const int64_t magnitudes[] = {INT64_MIN, ((int64_t)1 << 53) + 1, INT64_MAX};
  ck_assert_mem_eq(get_bytes(sn_abs(s, x)), magnitudes, sizeof values);
  const int64_t shrunk[] = {INT64_MIN + 2, -((int64_t)1 << 53) + 1, INT64_MAX - 2};
  ck_assert_mem_eq(get_bytes(sn_unary(s, SN_UNARY_SHRINK, x, 1.5, 1.5)), shrunk, sizeof values);
}

TEST(a_unary_op_takes_scalars_and_empty_and_pending_tensors) {
  expect_equal(sn_neg(test_scope(), put(ARRAY(SN_F32, SN_SCALAR, 2))), ARRAY(SN_F32, SN_SCALAR, -2));
  expect_equal(sn_is_nan(test_scope(), put(array_zeros(SN_F16, SN_SHAPE(3, 0)))),
               array_zeros(SN_BOOL, SN_SHAPE(3, 0)));
  array x = awkward_values(SN_F16, SN_SHAPE(3, 5));
  expect_equal(sn_relu(test_scope(), put_pending(x)), reference_unary(SN_UNARY_RELU, x, 0, 0));
}

TEST(bad_unary_codes_and_parameters_are_refused) {
  array x = array_zeros(SN_F32, SN_SHAPE(2));
  expect_error(sn_unary(test_scope(), 55, put(x), 0, 0), SN_ERROR_ARGUMENT, "55 is not a unary op");
  expect_error(sn_unary(test_scope(), -1, put(x), 0, 0), SN_ERROR_ARGUMENT, "-1 is not a unary op");
  expect_error(sn_unary(test_scope(), SN_UNARY_CELU, put(x), 0, 0), SN_ERROR_ARGUMENT, "alpha must not be 0");
  expect_error(sn_clip(test_scope(), put(x), NAN, 1), SN_ERROR_ARGUMENT, "must not be NaN");
  ck_assert_ptr_nonnull(sn__activation_fault((sn_activation){SN_UNARY_IS_NAN}));
  ck_assert_ptr_null(sn__activation_fault((sn_activation){0}));
  ck_assert_ptr_nonnull(sn__activation_fault((sn_activation){SN_UNARY_SWISH}));
  ck_assert_ptr_nonnull(sn__activation_fault((sn_activation){SN_UNARY_SELU, 1}));
}

TEST(a_null_operand_of_a_unary_op_is_refused_in_the_name_of_that_op) {
  expect_error(sn_relu(test_scope(), NULL), SN_ERROR_ARGUMENT, "relu: x is NULL");
  expect_error(sn_unary(test_scope(), -1, NULL, 0, 0), SN_ERROR_ARGUMENT, "is NULL");
}

TEST(only_clamps_report_bounds) {
  for (sn_unary_op op = 0; op <= SN_UNARY_ATANH; op++) {
    float low, high;
    bool clamps = sn__activation_is_clamp((sn_activation){op, -1, 2}, &low, &high);
    ck_assert(clamps == (op == SN_UNARY_IDENTITY || (op >= SN_UNARY_CLIP && op <= SN_UNARY_RELU6)));
    ck_assert(low == (clamps ? reference_function(op, -INFINITY, -1, 2) : -INFINITY));
    ck_assert(high == (clamps ? reference_function(op, INFINITY, -1, 2) : INFINITY));
  }
}

TEST(an_epilogue_touches_only_its_own_columns) {
  enum { ROWS = 3, STRIDE = 40 };
  for (sn__isa isa = 0; isa < SN__ISA_COUNT; isa++) {
    for (int columns = 0; sn__isa_available(isa) && columns <= STRIDE; columns++) {
      float data[ROWS * STRIDE], slopes[STRIDE];
      for (int i = 0; i < ROWS * STRIDE; i++) data[i] = (float)(i % 7 - 3);
      for (int i = 0; i < STRIDE; i++) slopes[i] = (float)i;
      const sn__activation_kernels *kernels = sn__activation_kernels_for(isa);
      sn__activate(kernels, (sn_activation){SN_UNARY_AFFINE, 2, 1}, data, ROWS, columns, STRIDE);
      kernels->prelu(data, slopes, ROWS, columns, STRIDE);
      int wrong = 0;
      for (int i = 0; i < ROWS * STRIDE; i++) {
        int before = i % 7 - 3, column = i % STRIDE, after = 2 * before + 1;
        wrong += data[i] != (float)(column >= columns ? before : after < 0 ? after * column : after);
      }
      ck_assert_int_eq(wrong, 0);
    }
  }
}
