#include "tests/kernels/elementwise/operands.h"

static bool takes(sn_binary_op op, sn_dtype dtype) {
  if (op >= SN_BINARY_EQUAL && op <= SN_BINARY_GREATER_EQUAL) return true;
  if (dtype == SN_BOOL) return op >= SN_BINARY_AND && op <= SN_BINARY_BITWISE_XOR;
  return is_float(dtype) ? op <= SN_BINARY_ATAN2 : op <= SN_BINARY_PRELU || op >= SN_BINARY_BITWISE_AND;
}

TEST_EACH_ISA(each_binary_op_matches_the_reference_or_refuses_the_type) {
  for (sn_binary_op op = 0; op <= SN_BINARY_ROTATE_RIGHT; op++) {
    for (sn_dtype dtype = SN_F32; dtype <= SN_BOOL; dtype++) {
      sn_shape shape = SN_SHAPE(random_int(300, 370));
      array a = awkward_values(dtype, shape), b = awkward_values(dtype, shape);
      for (int64_t i = 0; op == SN_BINARY_POW && !is_float(dtype) && i < b.count; i++)
        b.data[i] = fmod(b.data[i], 100);
      sn_tensor *y = sn_binary(test_scope(), op, put(a), put(b));
      if (!takes(op, dtype))
        expect_error(y, SN_ERROR_TYPE, sn_dtype_name(dtype));
      else
        expect_close(y, reference_binary(op, a, b), tolerance(dtype), is_float(dtype) ? 1e-37 : 0);
    }
    test_end_scope();
  }
}

TEST_EACH_ISA(every_length_of_remainder_is_computed) {
  for (int64_t length = 0; length <= 66; length++) {
    array a = awkward_values(SN_F32, SN_SHAPE(length)), b = awkward_values(SN_F32, SN_SHAPE(length));
    sn_scope *s = test_scope();
    array less = reference_binary(SN_BINARY_LESS, a, b);
    expect_equal(sn_add(s, put(a), put(b)), reference_binary(SN_BINARY_ADD, a, b));
    expect_equal(sn_less(s, put(a), put(b)), less);
    expect_equal(sn_where(s, put(less), put(a), put(b)), reference_choose(less, a, b));
    test_end_scope();
  }
}

TEST(each_named_binary_function_calls_its_own_code) {
  static sn_tensor *(*const named[])(sn_scope *, sn_tensor *, sn_tensor *) = {
      [SN_BINARY_ADD] = sn_add,
      [SN_BINARY_SUB] = sn_sub,
      [SN_BINARY_MUL] = sn_mul,
      [SN_BINARY_DIV] = sn_div,
      [SN_BINARY_MOD] = sn_mod,
      [SN_BINARY_POW] = sn_pow,
      [SN_BINARY_MIN] = sn_min,
      [SN_BINARY_MAX] = sn_max,
      [SN_BINARY_PRELU] = sn_prelu,
      [SN_BINARY_EQUAL] = sn_equal,
      [SN_BINARY_NOT_EQUAL] = sn_not_equal,
      [SN_BINARY_LESS] = sn_less,
      [SN_BINARY_LESS_EQUAL] = sn_less_equal,
      [SN_BINARY_GREATER] = sn_greater,
      [SN_BINARY_GREATER_EQUAL] = sn_greater_equal,
      [SN_BINARY_AND] = sn_and,
      [SN_BINARY_OR] = sn_or,
      [SN_BINARY_XOR] = sn_xor,
  };
  for (sn_binary_op op = 0; op < COUNT_OF(named); op++) {
    sn_dtype dtype = op >= SN_BINARY_AND ? SN_BOOL : SN_F64;
    array a = awkward_values(dtype, SN_SHAPE(30, 1)), b = awkward_values(dtype, SN_SHAPE(30));
    if (named[op]) expect_equal(named[op](test_scope(), put(a), put(b)), reference_binary(op, a, b));
  }
}

static void expect_i64(sn_binary_op op, int64_t a, int64_t b, int64_t want) {
  sn_scope *s = test_scope();
  sn_tensor *y = sn_binary(s, op, sn_upload(s, SN_I64, SN_SCALAR, &a), sn_upload(s, SN_I64, SN_SCALAR, &b));
  ck_assert_int_eq(*(const int64_t *)get_bytes(y), want);
}

TEST_EACH_ISA(i64_is_exact_and_never_traps) {
  const int64_t odd = ((int64_t)1 << 53) + 1;
  expect_i64(SN_BINARY_ADD, odd, 2, odd + 2);
  expect_i64(SN_BINARY_MUL, odd, 3, odd * 3);
  expect_i64(SN_BINARY_MAX, odd, odd - 1, odd);
  expect_i64(SN_BINARY_DIV, odd * 3, -3, -odd);
  expect_i64(SN_BINARY_MOD, odd, 2, 1);
  expect_i64(SN_BINARY_POW, 3, 39, 4052555153018976267);
  expect_i64(SN_BINARY_POW, -1, INT64_MAX, -1);
  expect_i64(SN_BINARY_DIV, INT64_MIN, -1, INT64_MIN);
  expect_i64(SN_BINARY_FLOOR_DIV, INT64_MIN, -1, INT64_MIN);
  expect_i64(SN_BINARY_FMOD, INT64_MIN, -1, 0);
  expect_i64(SN_BINARY_DIV, 7, 0, 0);
  expect_i64(SN_BINARY_ROTATE_LEFT, INT64_MIN + 1, 1, 3);
}

TEST_EACH_ISA(u64_past_the_sign_bit_stays_unsigned) {
  sn_scope *s = test_scope();
  sn_tensor *top = sn_upload(s, SN_U64, SN_SCALAR, &(uint64_t){UINT64_MAX}), *two = sn_scalar(s, SN_U64, 2);
  ck_assert_uint_eq(*(const uint64_t *)get_bytes(sn_div(s, top, two)), UINT64_MAX / 2);
  ck_assert_uint_eq(*(const uint64_t *)get_bytes(sn_binary(s, SN_BINARY_SHIFT_RIGHT, top, two)),
                    UINT64_MAX / 4);
  expect_equal(sn_greater(s, top, two), ARRAY(SN_BOOL, SN_SCALAR, 1));
}

TEST(an_exponent_may_have_another_type) {
  sn_scope *s = test_scope();
  sn_shape shape = SN_SHAPE(3);
  expect_equal(sn_pow(s, put(ARRAY(SN_F32, shape, -2, 4, 0.5)), put(ARRAY(SN_I64, shape, 3, -1, 2))),
               ARRAY(SN_F32, shape, -8, 0.25, 0.25));
  expect_equal(sn_pow(s, put(ARRAY(SN_I32, shape, -2, 10, 2)), put(ARRAY(SN_F16, shape, 3, 0.5, -1))),
               ARRAY(SN_I32, shape, -8, 3, 0));
  expect_equal(sn_pow(s, put(ARRAY(SN_F16, shape, 1, 2, 3)), sn_scalar(s, SN_F32, 2)),
               ARRAY(SN_F16, shape, 1, 4, 9));
  expect_equal(sn_pow(s, put(ARRAY(SN_U8, shape, 1, 2, 3)), sn_scalar(s, SN_I8, -1)),
               ARRAY(SN_U8, shape, 1, 0, 0));
}

TEST(a_mix_of_f32_and_halves_gives_f32_and_any_other_mix_is_refused) {
  sn_scope *s = test_scope();
  expect_equal(sn_add(s, sn_scalar(s, SN_F16, 2048), sn_scalar(s, SN_BF16, 1)),
               ARRAY(SN_F32, SN_SCALAR, 2049));
  expect_error(sn_add(s, sn_scalar(s, SN_F16, 1), sn_scalar(s, SN_I32, 1)), SN_ERROR_TYPE,
               "add: the operands must have one type, but are f16 and i32");
}

TEST_EACH_ISA(a_host_scalar_acts_as_a_tensor_would) {
  for (sn_binary_op op = 0; op <= SN_BINARY_ROTATE_RIGHT; op++) {
    for (sn_dtype dtype = SN_F32; dtype <= SN_BOOL; dtype++) {
      if (!takes(op, dtype)) continue;
      array a = awkward_values(dtype, SN_SHAPE(3, 23)), b = ARRAY(dtype, SN_SCALAR, dtype == SN_BOOL ? 1 : 3);
      expect_close(sn_binary_scalar(test_scope(), op, put(a), b.data[0]), reference_binary(op, a, b),
                   tolerance(dtype), 0);
    }
    test_end_scope();
  }
}

TEST(each_short_cut_for_a_power_matches_pow) {
  array x = array_random(SN_F32, SN_SHAPE(50), 0.1, 9);
  for (int halves = -4; halves <= 8; halves++)
    expect_close(sn_binary_scalar(test_scope(), SN_BINARY_POW, put(x), halves / 2.0),
                 reference_unary(SN_UNARY_POW, x, halves / 2.0, 0), 3e-7, 0);
}

TEST(a_host_scalar_that_an_integer_cannot_hold_is_refused) {
  array x = array_zeros(SN_U8, SN_SHAPE(2));
  expect_error(sn_binary_scalar(test_scope(), SN_BINARY_ADD, put(x), 256), SN_ERROR_ARGUMENT,
               "256 is not a value of u8");
  expect_error(sn_binary_scalar(test_scope(), SN_BINARY_LESS, put(x), -1), SN_ERROR_ARGUMENT,
               "-1 is not a value of u8");
  expect_error(sn_binary_scalar(test_scope(), SN_BINARY_MUL, put(x), 0.5), SN_ERROR_ARGUMENT,
               "0.5 is not a value of u8");
}

TEST(a_smaller_operand_lies_along_the_named_axes_on_either_side) {
  array large = array_random(SN_F32, SN_SHAPE(2, 3, 4, 5), -1, 1), small = array_ramp(SN_F32, SN_SHAPE(2, 4)),
        laid = small;
  laid.shape = SN_SHAPE(2, 1, 4, 1);
  expect_equal(sn_binary_along(test_scope(), SN_BINARY_SUB, put(large), put_pending(small), SN_AXES(0, 2)),
               reference_binary(SN_BINARY_SUB, large, laid));
  expect_equal(sn_binary_along(test_scope(), SN_BINARY_SUB, put(small), put(large), SN_AXES(0, -2)),
               reference_binary(SN_BINARY_SUB, laid, large));
  expect_error(sn_binary_along(test_scope(), SN_BINARY_ADD, put(large), put(small), SN_AXES(2, 0)),
               SN_ERROR_ARGUMENT, "must ascend");
  expect_error(sn_binary_along(test_scope(), SN_BINARY_ADD, put(large), put(small), SN_AXES(1)),
               SN_ERROR_ARGUMENT, "rank 2");
  expect_error(sn_binary_along(test_scope(), SN_BINARY_ADD, put(large), put(small), SN_AXES(0, 1)),
               SN_ERROR_SHAPE, "do not broadcast");
}

TEST_EACH_ISA(a_list_of_any_length_is_folded_from_the_left) {
  static const sn_binary_op ops[] = {SN_BINARY_ADD, SN_BINARY_SUB, SN_BINARY_MAX, SN_BINARY_MEAN,
                                     SN_BINARY_SQUARED_DIFFERENCE};
  static const sn_dtype dtypes[] = {SN_F32, SN_F16, SN_F64, SN_I16};
  for (size_t count = 1; count <= 18; count++) {
    for (size_t round = 0; round < COUNT_OF(ops) * COUNT_OF(dtypes); round++) {
      sn_binary_op op = ops[round % COUNT_OF(ops)];
      sn_dtype dtype = dtypes[round / COUNT_OF(ops)];
      if (op == (is_float(dtype) ? SN_BINARY_SQUARED_DIFFERENCE : SN_BINARY_MEAN)) continue;
      sn_tensor *tensors[18];
      array want = NO_ARRAY;
      for (size_t i = 0; i < count; i++) {
        array x = array_random(dtype, part_of(SN_SHAPE(2, 3, 7)), -9, 9);
        tensors[i] = put(x);
        want = i ? reference_binary(op == SN_BINARY_MEAN ? SN_BINARY_ADD : op, want, x) : x;
      }
      if (op == SN_BINARY_MEAN)
        want = reference_binary(SN_BINARY_DIV, want, ARRAY(dtype, SN_SCALAR, (double)count));
      expect_close(sn_nary(test_scope(), op, tensors, count), want, tolerance(dtype), 10 * tolerance(dtype));
    }
    test_end_scope();
  }
}

TEST(bad_binary_codes_and_lists_are_refused) {
  array x = array_zeros(SN_F32, SN_SHAPE(2));
  expect_error(sn_binary(test_scope(), 32, put(x), put(x)), SN_ERROR_ARGUMENT, "32 is not a binary op");
  expect_error(sn_nary(test_scope(), SN_BINARY_ADD, NULL, 0), SN_ERROR_ARGUMENT, "empty");
  expect_error(sn_nary(test_scope(), SN_BINARY_LESS, (sn_tensor *[]){put(x)}, 1), SN_ERROR_ARGUMENT,
               "less is a comparison");
  expect_error(sn_where(test_scope(), put(x), put(x), put(x)), SN_ERROR_TYPE, "condition");
}

TEST(a_null_operand_of_a_binary_op_is_refused_in_the_name_of_that_op) {
  array x = array_zeros(SN_F32, SN_SHAPE(2));
  expect_error(sn_add(test_scope(), NULL, put(x)), SN_ERROR_ARGUMENT, "add: a is NULL");
  expect_error(sn_less(test_scope(), put(x), NULL), SN_ERROR_ARGUMENT, "less: b is NULL");
  expect_error(sn_binary_scalar(test_scope(), SN_BINARY_MUL, NULL, 2), SN_ERROR_ARGUMENT, "mul: a is NULL");
  expect_error(sn_binary_along(test_scope(), SN_BINARY_SUB, put(x), NULL, SN_AXES(0)), SN_ERROR_ARGUMENT,
               "sub: b is NULL");
  expect_error(sn_binary(test_scope(), -1, NULL, NULL), SN_ERROR_ARGUMENT, "binary: a is NULL");
}

TEST(bitwise_ops_on_bools_are_the_logical_ones) {
  sn_scope *s = test_scope();
  const sn_shape shape = SN_SHAPE(4);
  sn_tensor *a = put(ARRAY(SN_BOOL, shape, 0, 0, 1, 1)), *b = put(ARRAY(SN_BOOL, shape, 0, 1, 0, 1));
  expect_equal(sn_binary(s, SN_BINARY_BITWISE_AND, a, b), ARRAY(SN_BOOL, shape, 0, 0, 0, 1));
  expect_equal(sn_binary(s, SN_BINARY_BITWISE_OR, a, b), ARRAY(SN_BOOL, shape, 0, 1, 1, 1));
  expect_equal(sn_binary(s, SN_BINARY_BITWISE_XOR, a, b), ARRAY(SN_BOOL, shape, 0, 1, 1, 0));
  expect_equal(sn_unary(s, SN_UNARY_BITWISE_NOT, a, 0, 0), ARRAY(SN_BOOL, shape, 1, 1, 0, 0));
}
