/* Multinomial and dropout. */
#include "tests/reference/random.h"
#include "tests/support/test.h"

#include <math.h>

static array class_counts(array drawn, int64_t row, int64_t classes) {
  int64_t samples = drawn.shape.dims[drawn.shape.rank - 1];
  array counts = array_zeros(SN_F64, SN_SHAPE(classes));
  for (int64_t i = 0; i < samples; i++) {
    double index = drawn.data[row * samples + i];
    if (index < 0 || index >= (double)classes) ck_abort_msg("class %g of %d", index, (int)classes);
    counts.data[(int64_t)index]++;
  }
  return counts;
}

static void expect_rate(double count, double trials, double p) {
  ck_assert_double_le(fabs(count - trials * p), 5 * sqrt(trials * p * (1 - p)));
}

TEST_EACH_ISA(classes_are_drawn_by_their_probabilities) {
  enum { SAMPLES = 20001 };
  static const sn_dtype types[] = {SN_F32, SN_F64, SN_F16};
  static const int64_t sizes[] = {1, 2, 5, 17, 64, 131};
  sn_rng rng = {.seed = 1};
  for (size_t i = 0; i < COUNT_OF(sizes); i++) {
    array logits = array_random(types[i % 3], SN_SHAPE(2, sizes[i]), 1000, 1002);
    array drawn = get(sn_multinomial(test_scope(), &rng, put(logits), SAMPLES, i % 2 ? SN_I32 : SN_I64));
    for (int64_t row = 0; row < 2; row++) {
      array counts = class_counts(drawn, row, sizes[i]), p = reference_class_probabilities(logits, row);
      for (int64_t j = 0; j < sizes[i]; j++) expect_rate(counts.data[j], SAMPLES, p.data[j]);
    }
  }
}

TEST_EACH_ISA(impossible_classes_are_never_drawn) {
  enum { SAMPLES = 3000 };
  array logits =
      ARRAY(SN_F32, SN_SHAPE(4, 3), -INFINITY, 0, -1e8, NAN, 5, 5, 1, INFINITY, 3, NAN, -INFINITY, NAN);
  array p = ARRAY(SN_F64, SN_SHAPE(4, 3), 0, 1, 0, 0, 0.5, 0.5, 0, 1, 0, 1 / 3.0, 1 / 3.0, 1 / 3.0);
  array drawn = get(sn_multinomial(test_scope(), &(sn_rng){.seed = 2}, put_pending(logits), SAMPLES, SN_I64));
  for (int64_t i = 0; i < p.count; i++)
    expect_rate(class_counts(drawn, i / 3, 3).data[i % 3], SAMPLES, p.data[i]);
}

TEST(each_row_has_draws_of_its_own) {
  enum { ROWS = 8000 };
  array drawn = get(sn_multinomial(test_scope(), &(sn_rng){.seed = 3},
                                   put(array_zeros(SN_F32, SN_SHAPE(ROWS, 4))), 1, SN_I32));
  drawn.shape = SN_SHAPE(ROWS);
  for (int i = 0; i < 4; i++) expect_rate(class_counts(drawn, 0, 4).data[i], ROWS, 0.25);
}

TEST(multinomial_of_nothing_is_empty) {
  sn_rng rng = {0};
  expect_equal(sn_multinomial(test_scope(), &rng, put(array_zeros(SN_F32, SN_SHAPE(0, 3))), 2, SN_I32),
               array_zeros(SN_I32, SN_SHAPE(0, 2)));
  expect_equal(sn_multinomial(test_scope(), &rng, put(array_zeros(SN_F32, SN_SHAPE(3))), 0, SN_I64),
               array_zeros(SN_I64, SN_SHAPE(0)));
}

TEST_EACH_ISA(dropout_scales_what_its_mask_keeps) {
  static const sn_dtype types[] = {SN_F32, SN_F64, SN_F16, SN_BF16};
  sn_rng rng = {.seed = 4};
  for (int round = 0; round < 40; round++) {
    double ratio = round < 4 ? 0 : random_real(0.2, 0.8), kept = 0;
    array x = array_random(types[round % 4], round < 12 ? SN_SHAPE(5003) : random_shape(0, 3, 0, 9), -4, 4);
    if (x.count > 1) x.data[1] = round % 3 ? NAN : INFINITY;
    sn_rng same = rng;
    sn_tensor *mask, *y = sn_dropout(test_scope(), &rng, round % 5 ? put(x) : put_pending(x), ratio, &mask);
    array keeps = get(mask), want = array_zeros(x.dtype, x.shape);
    ck_assert_int_eq(keeps.dtype, SN_BOOL);
    for (int64_t i = 0; i < x.count; i++) {
      want.data[i] = x.data[i] * keeps.data[i] / (1 - ratio);
      kept += keeps.data[i];
    }
    expect_rate(kept, (double)x.count, 1 - ratio);
    expect_close(y, want, x.dtype == SN_F64 ? 1e-15 : 3e-7, 0);
    expect_equal(sn_dropout(test_scope(), &same, put(x), ratio, NULL), get(y));
  }
}

static sn_tensor *many_classes(void) {
  array logits = array_random(SN_F32, SN_SHAPE(7, 300), -2, 2);
  return sn_multinomial(test_scope(), &(sn_rng){.seed = 5}, put(logits), 2500, SN_I32);
}

static sn_tensor *much_dropout(void) {
  return sn_dropout(test_scope(), &(sn_rng){.seed = 6}, put(array_ramp(SN_F32, SN_SHAPE(100001))), 0.5, NULL);
}

TEST(samples_are_the_same_on_any_threads) {
  expect_same_bits_on_any_threads(many_classes);
  expect_same_bits_on_any_threads(much_dropout);
}

TEST(bad_sampling_is_refused) {
  sn_rng rng = {0};
  array x = array_zeros(SN_F32, SN_SHAPE(2, 3));
  expect_error(sn_multinomial(test_scope(), &rng, put(x), -1, SN_I32), SN_ERROR_ARGUMENT, "-1 samples");
  expect_error(sn_multinomial(test_scope(), &rng, put(x), INT64_MAX, SN_I32), SN_ERROR_LIMIT, "multinomial");
  expect_error(sn_multinomial(test_scope(), &rng, put(x), 1, SN_F32), SN_ERROR_TYPE, "i32 or i64");
  expect_error(sn_multinomial(test_scope(), &rng, put(array_zeros(SN_F32, SN_SHAPE(2, 0))), 1, SN_I32),
               SN_ERROR_SHAPE, "no classes");
  expect_error(sn_dropout(test_scope(), &rng, put(x), 1, NULL), SN_ERROR_ARGUMENT, "[0, 1)");
  expect_error(sn_dropout(test_scope(), &rng, put(x), NAN, NULL), SN_ERROR_ARGUMENT, "ratio");
  expect_error(sn_dropout(test_scope(), &rng, put(array_zeros(SN_I32, SN_SCALAR)), 0.5, NULL), SN_ERROR_TYPE,
               "i32");
}

TEST(multinomial_weighs_the_chunks_of_a_long_row_against_each_other) {
  static const int64_t classes[] = {5, 8191, 20000, 39999};
  array logits = array_zeros(SN_F32, SN_SHAPE(2, 40000));
  for (int64_t i = 0; i < logits.count; i++) logits.data[i] = i % 2 ? NAN : -INFINITY;
  for (int k = 0; k < 4; k++) {
    logits.data[classes[k]] = 100 + log(k + 1);
    logits.data[40000 + classes[k]] = k % 2 ? INFINITY : 1e30;
  }
  sn_rng rng = {.seed = 1};
  array drawn = get(sn_multinomial(test_scope(), &rng, put(logits), 10000, SN_I32));
  int counts[2][4] = {0}, total = 0;
  for (int64_t i = 0; i < drawn.count; i++)
    for (int k = 0; k < 4; k++) counts[i / 10000][k] += drawn.data[i] == (double)classes[k];
  for (int k = 0; k < 4; k++) {
    ck_assert_double_eq_tol(counts[0][k], 1000 * (k + 1), 200);
    ck_assert_double_eq_tol(counts[1][k], 5000 * (k % 2), k % 2 ? 200 : 0.5);
    total += counts[0][k] + counts[1][k];
  }
  ck_assert_int_eq(total, 20000);
}
