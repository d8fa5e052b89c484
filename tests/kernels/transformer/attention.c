#include "kernels/ops/linear/linear.h"
#include "tests/reference/linear.h"
#include "tests/support/test.h"

#include <math.h>

static array in_layout(array x, sn_attention_layout layout) {
  return layout == SN_ATTENTION_TOKENS_FIRST ? array_transpose(x, SN_AXES(0, 2, 1, 3)) : x;
}

static void check(array q, array k, array v, array mask, double scale) {
  const sn_attention_layout layout = (sn_attention_layout)random_int(0, 1);
  const sn_attention_options options = {sizeof options, layout, scale, put(mask)};
  sn_tensor *got = sn_attention(test_scope(), put(in_layout(q, layout)), put(in_layout(k, layout)),
                                put(in_layout(v, layout)), &options);
  array want = reference_attention(q, k, v, mask, scale ? scale : 1 / sqrt(fmax(1, (double)q.shape.dims[3])));
  expect_close(got, in_layout(want, layout), 1e-5, 1e-5);
  test_end_scope();
}

static array uniform(sn_shape shape) {
  return array_random(SN_F32, shape, -2, 2);
}

static void check_random(sn_dtype dtype, int64_t queries, int64_t keys) {
  const int64_t batch = random_int(1, 2), groups = random_int(1, 2), heads = groups * random_int(1, 2);
  const int64_t depth = random_int(0, 36), width = random_int(0, 36);
  sn_shape mask = {(int)random_int(0, 4)};
  const int64_t scores[] = {batch, heads, queries, keys};
  for (int i = 0; i < mask.rank; i++) mask.dims[i] = random_int(0, 2) ? scores[4 - mask.rank + i] : 1;
  array q = array_random(dtype, SN_SHAPE(batch, heads, queries, depth), -2, 2);
  array k = array_random(dtype, SN_SHAPE(random_int(1, batch), groups, keys, depth), -2, 2);
  array v = array_random(dtype, SN_SHAPE(random_int(1, batch), groups, keys, width), -2, 2);
  check(q, k, v, random_int(0, 3) ? array_random(dtype, mask, -3, 3) : NO_ARRAY, keys % 2 ? 0 : 0.3);
}

TEST_EACH_ISA(attention_matches_the_reference) {
  for (int round = 0; round < 120; round++)
    check_random(round % 6 ? SN_F32 : SN_F16, random_int(0, round % 2 ? 4 : 20), round % 41);
}

TEST_EACH_ISA(attention_runs_over_several_blocks_of_queries_and_keys) {
  for (int round = 0; round < 3; round++) {
    check_random(SN_F32, random_int(1, 9), random_int(257, 800));
    check_random(SN_F32, random_int(145, 300), random_int(1, 20));
  }
}

TEST_EACH_ISA(masked_keys_have_no_weight_and_a_row_with_none_left_is_nan) {
  enum { KEYS = 600 };
  array mask = array_zeros(SN_F32, SN_SHAPE(5, KEYS));
  for (int key = 0; key < KEYS; key++) {
    mask.data[key] = key < 550 ? -INFINITY : 0;
    mask.data[KEYS + key] = key > 3 ? -INFINITY : 0;
    mask.data[2 * KEYS + key] = -INFINITY;
    mask.data[3 * KEYS + key] = key == 7 ? NAN : 0;
    mask.data[4 * KEYS + key] = key % 2 ? -3e38f : 0;
  }
  check(uniform(SN_SHAPE(1, 1, 5, 8)), uniform(SN_SHAPE(1, 1, KEYS, 8)), uniform(SN_SHAPE(1, 1, KEYS, 3)),
        mask, 0);
}

TEST(large_scores_do_not_overflow) {
  array q = ARRAY(SN_F32, SN_SHAPE(1, 1, 2, 1), 1000, -1000), k = ARRAY(SN_F32, SN_SHAPE(1, 1, 2, 1), 3, 4);
  check(q, k, uniform(SN_SHAPE(1, 1, 2, 3)), NO_ARRAY, 0);
}

TEST_EACH_ISA(a_pass_can_fold_any_transpose_of_k_and_v) {
  for (int64_t queries = 2; queries < 20; queries += 15) {
    array q = uniform(SN_SHAPE(2, 3, queries, 20)), k = uniform(SN_SHAPE(2, 3, 33, 20)),
          v = uniform(SN_SHAPE(2, 3, 33, 5));
    const sn__attention_params params = {{{1, 2, 0, 3}, {0, 1, 3, 2}, {3, 2, 1, 0}, {0, 2, 1, 3}}, 0.25};
    sn_tensor *got = sn__submit(test_scope(), &sn__attention_class, &params, sizeof params,
                                SN__INPUTS(put(array_transpose(q, SN_AXES(2, 0, 1, 3))),
                                           put(array_transpose(k, SN_AXES(0, 1, 3, 2))),
                                           put(array_transpose(v, SN_AXES(3, 2, 1, 0))), NULL));
    expect_close(got, in_layout(reference_attention(q, k, v, NO_ARRAY, 0.25), SN_ATTENTION_TOKENS_FIRST),
                 1e-5, 1e-5);
  }
}

TEST(attention_waits_for_a_pending_shape) {
  array x = uniform(SN_SHAPE(1, 2, 3, 4));
  expect_close(sn_attention(test_scope(), put(x), put_pending(x), put(x), NULL),
               reference_attention(x, x, x, NO_ARRAY, 0.5), 1e-5, 1e-5);
}

static sn_tensor *self_attention(void) {
  sn_tensor *x = put(uniform(SN_SHAPE(1, 3, 290, 24)));
  return sn_attention(test_scope(), x, x, x, NULL);
}

TEST(attention_has_the_same_bits_on_any_threads) {
  expect_same_bits_on_any_threads(self_attention);
}

static sn_tensor *attend_to(sn_shape k, sn_shape v, const sn_attention_options *options) {
  return sn_attention(test_scope(), put(uniform(SN_SHAPE(2, 4, 3, 8))), put(uniform(k)), put(uniform(v)),
                      options);
}

TEST(attention_names_what_does_not_fit) {
  const sn_shape good = SN_SHAPE(2, 4, 5, 8);
  expect_error(attend_to(SN_SHAPE(4, 5, 8), good, NULL), SN_ERROR_SHAPE, "k must have 4 axes");
  expect_error(attend_to(SN_SHAPE(2, 4, 5, 7), good, NULL), SN_ERROR_SHAPE, "q has 8 features but k has 7");
  expect_error(attend_to(good, SN_SHAPE(2, 4, 6, 8), NULL), SN_ERROR_SHAPE, "k has 5 tokens but v has 6");
  expect_error(attend_to(good, SN_SHAPE(3, 4, 5, 8), NULL), SN_ERROR_SHAPE, "batch of 2 but v has 3");
  expect_error(attend_to(SN_SHAPE(2, 3, 5, 8), good, NULL), SN_ERROR_SHAPE, "3 heads of k do not divide");
  expect_error(attend_to(SN_SHAPE(2, 0, 5, 8), good, NULL), SN_ERROR_SHAPE, "0 heads of k do not divide");
  expect_error(attend_to(good, good, SN_OPTIONS(sn_attention_options, .mask = put(uniform(SN_SHAPE(5, 3))))),
               SN_ERROR_SHAPE, "the scores, 2x4x3x5");
  expect_error(
      attend_to(good, good, SN_OPTIONS(sn_attention_options, .mask = put(array_zeros(SN_BOOL, SN_SHAPE(5))))),
      SN_ERROR_TYPE, "bool");
  expect_error(attend_to(good, good, SN_OPTIONS(sn_attention_options, .layout = 2)), SN_ERROR_ARGUMENT,
               "not a layout");
}
