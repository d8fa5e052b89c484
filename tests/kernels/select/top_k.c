#include "tests/reference/select.h"
#include "tests/support/test.h"

#include <math.h>
#include <string.h>

static void compare(array x, int64_t k, int axis, bool smallest) {
  array want_indices,
      want = naive_top_k(x, k, axis < 0 ? axis + x.shape.rank : axis, smallest, &want_indices);
  sn_tensor *indices;
  expect_equal(
      sn_top_k(test_scope(), put(x), k, axis, &indices, SN_OPTIONS(sn_top_k_options, .smallest = smallest)),
      want);
  expect_equal(indices, want_indices);
  test_end_scope();
}

/* A narrow range gives many ties. */
static array random_values(sn_dtype dtype, sn_shape shape) {
  const double specials[] = {NAN, -NAN, INFINITY, -INFINITY, 0.0, -0.0, 1};
  double reach = random_int(0, 1) ? 4 : sn_dtype_size(dtype) < 4 ? 127 : 2e9;
  array x = array_random(dtype, shape, dtype >= SN_U8 ? 0 : -reach, dtype >= SN_U8 ? 2 * reach : reach);
  for (int64_t left = dtype <= SN_F64 ? random_int(0, 1) * x.count / 3 : 0; left; left--)
    x.data[random_int(0, x.count - 1)] = specials[random_int(0, COUNT_OF(specials) - 1)];
  return x;
}

TEST_EACH_ISA(top_k_matches_the_reference_on_any_axis_and_type) {
  for (int round = 0; round < 300; round++) {
    sn_shape shape = random_shape(1, 3, round % 20 ? 1 : 0, 3);
    int axis = (int)random_int(0, shape.rank - 1);
    shape.dims[axis] = random_int(0, round % 3 ? 80 : 900);
    array x = random_values(round % 2 ? SN_F32 : (sn_dtype)random_int(SN_F32, SN_U64), shape);
    int64_t k = random_int(0, (int64_t)fmin((double)shape.dims[axis], round % 5 ? 40 : 200));
    compare(x, k, round % 4 ? axis : axis - shape.rank, random_int(0, 1));
  }
}

TEST_EACH_ISA(top_k_takes_rows_that_are_in_order_already) {
  array x = array_ramp(SN_F32, SN_SHAPE(1000));
  const int64_t ks[] = {1, 32, 33, 128, 499, 500, 1000};
  for (size_t i = 0; i < 2 * COUNT_OF(ks); i++) compare(x, ks[i / 2], 0, i % 2);
}

/* Checks a result without sorting: it is in order, and the rest of the row comes after it. */
static void expect_best_of_each_column(array x, int64_t k) {
  sn_tensor *indices;
  const array values = get(sn_top_k(test_scope(), put(x), k, 0, &indices, NULL)), places = get(indices);
  const int64_t columns = x.shape.dims[1];
  int64_t faults = 0;
  for (int64_t i = 0; i < values.count; i++) {
    faults += values.data[i] != x.data[(int64_t)places.data[i] * columns + i % columns];
    if (i < columns) continue;
    const double before = values.data[i - columns];
    faults +=
        before < values.data[i] || (before == values.data[i] && places.data[i - columns] >= places.data[i]);
  }
  int64_t as_good = 0;
  for (int64_t i = 0; i < x.count; i++) {
    const int64_t last = (k - 1) * columns + i % columns, place = i / columns;
    as_good += x.data[i] > values.data[last] ||
               (x.data[i] == values.data[last] && place <= (int64_t)places.data[last]);
  }
  ck_assert_int_eq(faults, 0);
  ck_assert_int_eq(as_good, k * columns);
  test_end_scope();
}

TEST(top_k_merges_the_parts_of_long_rows) {
  const array one_more = array_random(SN_F32, SN_SHAPE((1 << 18) + 1, 1), -1, 1);
  expect_best_of_each_column(one_more, 5);
  expect_best_of_each_column(one_more, 3000);
  const array ties = array_random(SN_I16, SN_SHAPE(70001, 2), -300, 300);
  expect_best_of_each_column(ties, 9000);
  expect_best_of_each_column(ties, 25000);
  expect_best_of_each_column(ties, 70001);
}

TEST(top_k_tells_wide_integers_apart) {
  const int64_t values[] = {INT64_MAX - 1, INT64_MIN, INT64_MAX, -1};
  sn_tensor *as_signed = sn_upload(test_scope(), SN_I64, SN_SHAPE(4), values);
  sn_tensor *as_unsigned = sn_upload(test_scope(), SN_U64, SN_SHAPE(4), values);
  ck_assert(!memcmp(get_bytes(sn_top_k(test_scope(), as_signed, 3, 0, NULL, NULL)),
                    (int64_t[]){INT64_MAX, INT64_MAX - 1, -1}, 3 * sizeof *values));
  ck_assert(!memcmp(get_bytes(sn_top_k(test_scope(), as_unsigned, 3, 0, NULL, NULL)),
                    (int64_t[]){-1, INT64_MIN, INT64_MAX}, 3 * sizeof *values));
}

TEST(top_k_takes_a_pending_input) {
  sn_tensor *indices, *x = put_pending(ARRAY(SN_F32, SN_SHAPE(5), 5, 9, NAN, 1, 9));
  expect_equal(sn_top_k(test_scope(), x, 3, -1, &indices, NULL), ARRAY(SN_F32, SN_SHAPE(3), NAN, 9, 9));
  expect_equal(indices, ARRAY(SN_I64, SN_SHAPE(3), 2, 1, 4));
}

TEST(top_k_refuses_what_makes_no_sense) {
  array x = array_zeros(SN_F32, SN_SHAPE(2, 3));
  sn_tensor *indices = put(x);
  expect_error(sn_top_k(test_scope(), put(x), 4, 1, &indices, NULL), SN_ERROR_ARGUMENT,
               "k is 4, but axis 1 has 3");
  ck_assert_ptr_null(indices);
  expect_error(sn_top_k(test_scope(), put(x), -1, 0, NULL, NULL), SN_ERROR_ARGUMENT, "k is -1");
  expect_error(sn_top_k(test_scope(), put(array_zeros(SN_BOOL, x.shape)), 1, 0, NULL, NULL), SN_ERROR_TYPE,
               "bool");
}

TEST(a_long_row_s_bar_may_be_a_tie_an_infinity_or_a_nan) {
  enum { LENGTH = 60000, K = 10000 };
  const double grounds[] = {0, INFINITY, -INFINITY, NAN};
  array x = array_zeros(SN_F32, SN_SHAPE(LENGTH)), want = array_zeros(SN_I64, SN_SHAPE(K));
  for (size_t round = 0; round < 2 * COUNT_OF(grounds); round++) {
    const bool smallest = round % 2;
    const double ground = grounds[round / 2];
    for (int i = 0; i < LENGTH; i++) x.data[i] = ground;
    x.data[LENGTH - 1] = 1;
    const bool one_is_first = smallest ? !(ground < 1) : ground < 1;
    for (int i = 0; i < K; i++) want.data[i] = (i - one_is_first + LENGTH) % LENGTH;
    sn_tensor *indices;
    sn_top_k(test_scope(), put(x), K, 0, &indices, SN_OPTIONS(sn_top_k_options, .smallest = smallest));
    expect_equal(indices, want);
    test_end_scope();
  }
}

static sn_tensor *top_of_many_rows(void) {
  sn_tensor *indices;
  sn_top_k(test_scope(), put(array_random(SN_I8, SN_SHAPE(60, 900), -9, 9)), 50, 1, &indices, NULL);
  return indices;
}

TEST(top_k_gives_the_same_bits_on_any_threads) {
  expect_same_bits_on_any_threads(top_of_many_rows);
}
