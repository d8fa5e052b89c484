#include "tests/support/test.h"

#include <math.h>

/* Row operations with known effects turn a diagonal matrix into a full one. */
static double fill_matrix(double *a, int64_t n) {
  double determinant = 1;
  for (int64_t i = 0; i < n; i++) {
    a[i * n + i] = random_real(0.5, 2);
    determinant *= a[i * n + i];
  }
  for (int64_t step = 0; step < 6 * n && n > 1; step++) {
    int64_t from = random_int(0, n - 1), to = (from + random_int(1, n - 1)) % n;
    double factor = random_real(-0.5, 0.5);
    for (int64_t j = 0; j < n; j++) {
      double sum = a[to * n + j] + factor * a[from * n + j];
      a[to * n + j] = a[from * n + j];
      a[from * n + j] = sum;
    }
    determinant = -determinant;
  }
  return determinant;
}

TEST(determinant_matches_in_one_stage_in_many_and_in_bands) {
  static const int64_t sides[] = {0, 1, 2, 3, 10, 101, 550};
  for (size_t i = 0; i < COUNT_OF(sides); i++) {
    int64_t n = sides[i];
    array x = array_zeros(SN_F64, SN_SHAPE(2, n, n)), want = array_zeros(SN_F64, SN_SHAPE(2));
    for (int k = 0; k < 2; k++) want.data[k] = fill_matrix(x.data + k * n * n, n);
    expect_close(sn_determinant(test_scope(), put(x)), want, 1e-10, 0);
  }
}

TEST(determinant_takes_swaps_singular_matrices_and_extremes) {
  array x = ARRAY(SN_F32, SN_SHAPE(3, 2, 2), 0, 2, 3, 0, 0, 1, 0, 2, 0, 1, NAN, 1);
  expect_equal(sn_determinant(test_scope(), put(x)), ARRAY(SN_F32, SN_SHAPE(3), -6, 0, NAN));
  array wide = ARRAY(SN_F64, SN_SHAPE(3, 3), 0x1p900, 0, 0, 0, 0x1p900, 0, 0, 0, 0x1p-1000);
  expect_equal(sn_determinant(test_scope(), put(wide)), ARRAY(SN_F64, SN_SCALAR, 0x1p800));
  expect_error(sn_determinant(test_scope(), put(array_zeros(SN_F32, SN_SHAPE(2, 3)))), SN_ERROR_SHAPE,
               "square");
}
