#include "tests/support/test.h"

#include <math.h>

/* Compares two slices along axis 1 of a tensor of rank 3. */
static int compare_slices(array x, int64_t a, int64_t b) {
  const int64_t *dims = x.shape.dims;
  for (int64_t i = 0; i < dims[0]; i++) {
    for (int64_t j = 0; j < dims[2]; j++) {
      double left = x.data[(i * dims[1] + a) * dims[2] + j], right = x.data[(i * dims[1] + b) * dims[2] + j];
      if (left != right) return left < right ? -1 : 1;
    }
  }
  return 0;
}

/* These properties leave only one possible result. */
static void check_unique(array x, bool unsorted) {
  sn_tensor *parts[3], *given = put(x);
  sn_tensor *values = sn_unique(test_scope(), given, -2, &parts[0], &parts[1], &parts[2],
                                SN_OPTIONS(sn_unique_options, .unsorted = unsorted));
  array firsts = get(parts[0]), inverse = get(parts[1]), counts = array_zeros(SN_I64, firsts.shape);
  ck_assert_int_eq(inverse.count, x.shape.dims[1]);
  bool holds = true;
  for (int64_t i = 0; i < inverse.count; i++) {
    int64_t slice = (int64_t)inverse.data[i], first = (int64_t)firsts.data[slice];
    holds &= compare_slices(x, i, first) == 0 && (counts.data[slice] > 0 || first == i);
    counts.data[slice]++;
  }
  for (int64_t b = 0; b < firsts.count; b++) {
    for (int64_t a = 0; a < b; a++) {
      int order = compare_slices(x, (int64_t)firsts.data[a], (int64_t)firsts.data[b]);
      holds &= unsorted ? order != 0 && firsts.data[a] < firsts.data[b] : order < 0;
    }
  }
  ck_assert(holds);
  expect_equal(parts[2], counts);
  expect_equal(values, get(sn_gather(test_scope(), given, parts[0], 1)));
  test_end_scope();
}

TEST(unique_finds_the_distinct_slices_of_any_type) {
  for (int round = 0; round < 60; round++) {
    sn_dtype dtype = (sn_dtype)random_int(SN_F32, SN_BOOL);
    int64_t least = round % 10 ? 1 : 0;
    array x = array_zeros(
        dtype, SN_SHAPE(random_int(least, 2), random_int(0, round % 3 ? 40 : 2), random_int(1, 2)));
    for (int64_t i = 0; i < x.count; i++) x.data[i] = (double)random_int(dtype <= SN_I64 ? -1 : 0, 1);
    check_unique(x, round % 2);
  }
}

TEST(unique_merges_runs_that_span_many_units) {
  check_unique(array_random(SN_I32, SN_SHAPE(1, 40001, 1), -200, 200), false);
  check_unique(array_random(SN_I8, SN_SHAPE(3, 9001, 1), -3, 3), true);
}

TEST(unique_has_one_zero_and_one_nan) {
  sn_tensor *counts, *x = put(ARRAY(SN_F32, SN_SHAPE(6), NAN, -0.0, INFINITY, -NAN, 0, -1));
  expect_equal(sn_unique(test_scope(), x, 0, NULL, NULL, &counts, NULL),
               ARRAY(SN_F32, SN_SHAPE(4), -1, 0, INFINITY, NAN));
  expect_equal(counts, ARRAY(SN_I64, SN_SHAPE(4), 1, 2, 1, 2));
}
