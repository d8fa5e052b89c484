#include "kernels/ops/transformer/transformer.h"
#include "tests/kernels/transformer/operands.h"

#include <float.h>
#include <math.h>

static void check(array q, array k, array v, array mask, double scale) {
  const sn_attention_layout layout = (sn_attention_layout)random_int(0, 1);
  const sn_attention_options options = {sizeof options, layout, scale, put(mask)};
  sn_tensor *got = sn_attention(test_scope(), put(in_layout(q, layout)), put(in_layout(k, layout)),
                                put(in_layout(v, layout)), &options);
  array want = reference_attention(q, k, v, (attention_rules){.scale = scale, .masks = {mask}});
  expect_close(got, in_layout(want, layout), 1e-5, 1e-5);
  test_end_scope();
}

static sn_shape random_mask_shape(sn_shape scores) {
  sn_shape mask = {(int)random_int(0, 4)};
  for (int i = 0; i < mask.rank; i++) mask.dims[i] = random_int(0, 2) ? scores.dims[4 - mask.rank + i] : 1;
  return mask;
}

static void check_random(sn_dtype dtype, int64_t queries, int64_t keys) {
  const int64_t batch = random_int(1, 2), groups = random_int(1, 2), heads = groups * random_int(1, 2);
  const int64_t depth = random_int(0, 36), width = random_int(0, 36);
  const sn_shape mask = random_mask_shape(SN_SHAPE(batch, heads, queries, keys));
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
    sn__attention_params params = sn__plain_attention(sn__tokens_first(0));
    params.operands[SN__ATTENTION_Q] = (sn__head_layout){.axes = {1, 2, 0, 3}};
    params.operands[SN__ATTENTION_K] = (sn__head_layout){.axes = {0, 1, 3, 2}};
    params.operands[SN__ATTENTION_V] = (sn__head_layout){.axes = {3, 2, 1, 0}};
    sn_tensor *in[SN__ATTENTION_INPUTS] = {put(array_transpose(q, SN_AXES(2, 0, 1, 3))),
                                           put(array_transpose(k, SN_AXES(0, 1, 3, 2))),
                                           put(array_transpose(v, SN_AXES(3, 2, 1, 0)))};
    expect_close(
        sn__submit(test_scope(), &sn__attention_class, &params, sizeof params, in, SN__ATTENTION_INPUTS),
        in_layout(reference_attention(q, k, v, (attention_rules){0}), SN_ATTENTION_TOKENS_FIRST), 1e-5, 1e-5);
  }
}

TEST_EACH_ISA(keys_and_values_far_apart_are_read_through_a_copy) {
  array q = uniform(SN_SHAPE(1, 1, 200, 5)), k = uniform(SN_SHAPE(1, 1, 256, 5)),
        v = uniform(SN_SHAPE(1, 1, 256, 3));
  sn__attention_params params = sn__plain_attention(sn__heads_first());
  params.operands[SN__ATTENTION_K] = (sn__head_layout){.axes = {0, 1, 3, 2}};
  sn_tensor *in[SN__ATTENTION_INPUTS] = {put(q), put(array_transpose(k, SN_AXES(0, 1, 3, 2))), put(v)};
  expect_close(
      sn__submit(test_scope(), &sn__attention_class, &params, sizeof params, in, SN__ATTENTION_INPUTS),
      reference_attention(q, k, v, (attention_rules){0}), 1e-5, 1e-5);
  const sn_shape wide = SN_SHAPE(1, 64, 9, 4);
  array x = uniform(SN_SHAPE(1, 64, 100, 4)), y = uniform(wide);
  const sn_attention_layout layout = SN_ATTENTION_TOKENS_FIRST;
  expect_close(sn_attention(test_scope(), put(in_layout(x, layout)), put(in_layout(y, layout)),
                            put(in_layout(y, layout)), SN_OPTIONS(sn_attention_options, .layout = layout)),
               in_layout(reference_attention(x, y, y, (attention_rules){0}), layout), 1e-5, 1e-5);
}

static void spoil_unfilled(array cache, array lengths) {
  for (int64_t i = 0; i < cache.count; i++) {
    int64_t at[SN_MAX_RANK];
    array_coordinates(&cache.shape, i, at);
    if ((double)at[2] >= lengths.data[at[0]]) cache.data[i] = NAN;
  }
}

/* With each option on or off at random. */
static void check_causal(sn_dtype dtype, sn_shape queries, int64_t groups, int64_t keys, int64_t width) {
  const int64_t batch = queries.dims[0], heads = queries.dims[1];
  array q = array_random(dtype, queries, -2, 2);
  array k = array_random(dtype, SN_SHAPE(batch, groups, keys, queries.dims[3]), -2, 2);
  array v = array_random(dtype, SN_SHAPE(batch, groups, keys, width), -2, 2);
  attention_rules rules = {.queries_last = true, .reach_on = 1, .zeroes_hidden_rows = true};
  const sn_shape mask = random_mask_shape(SN_SHAPE(batch, heads, queries.dims[2], keys));
  if (random_int(0, 1))
    rules.masks[0] = random_int(0, 1) ? coin_flips(mask) : array_random(dtype, mask, -3, 3);
  if (random_int(0, 2) == 0) rules.reach_back = random_int(1, keys + 1);
  if (random_int(0, 3) == 0) rules.softcap = 1.5;
  if (random_int(0, 3) == 0) rules.scale = 1.25;
  if (random_int(0, 3) == 0) rules.sinks = uniform(SN_SHAPE(heads));
  if (random_int(0, 1)) {
    rules.lengths = array_random(random_int(0, 1) ? SN_I32 : SN_I64, SN_SHAPE(batch), 0, (double)keys);
    spoil_unfilled(k, rules.lengths);
    spoil_unfilled(v, rules.lengths);
  }
  const sn_attention_layout layout = (sn_attention_layout)random_int(0, 1);
  const sn_causal_attention_options options = {.size = sizeof options,
                                               .layout = layout,
                                               .softcap = (float)rules.softcap,
                                               .scale = rules.scale,
                                               .mask = put(rules.masks[0]),
                                               .lengths = put(rules.lengths),
                                               .sinks = put(rules.sinks),
                                               .window = rules.reach_back};
  expect_close(sn_causal_attention(test_scope(), put(in_layout(q, layout)), put(in_layout(k, layout)),
                                   put(in_layout(v, layout)), &options),
               in_layout(reference_attention(q, k, v, rules), layout), 3e-5, 3e-5);
  test_end_scope();
}

static sn_dtype any_float(void) {
  static const sn_dtype types[] = {SN_F32, SN_F32, SN_F16, SN_BF16};
  return types[random_int(0, COUNT_OF(types) - 1)];
}

TEST_EACH_ISA(a_prompt_matches_the_reference) {
  for (int round = 0; round < 60; round++) {
    const int64_t groups = random_int(1, 2), queries = random_int(1, round % 6 ? 20 : 90);
    check_causal(any_float(),
                 SN_SHAPE(random_int(1, 2), groups * random_int(1, 3), queries, random_int(1, 9)), groups,
                 round % 2 ? queries : random_int(0, 140), random_int(1, 9));
  }
}

TEST_EACH_ISA(a_step_matches_the_reference_for_every_size_of_group) {
  for (int round = 0; round < 52; round++)
    check_causal(any_float(), SN_SHAPE(random_int(1, 2), round % 13 + 1, 1, 16 * random_int(1, 2)), 1,
                 random_int(1, 140), 16 * random_int(1, 5));
}

TEST_EACH_ISA(splits_of_a_long_cache_merge_to_the_reference) {
  for (int round = 0; round < 16; round++)
    check_causal(any_float(), SN_SHAPE(1, 2, round % 4 ? 1 : 7, 32), 1, random_int(900, 1300), 32);
}

/* Enough sequences that their keys are not split, though most are short. Three keys have all the weight, so a
 * round that is lost or repeated moves the mean of their values. */
TEST_EACH_ISA(long_units_go_through_their_keys_in_rounds) {
  enum { BATCH = 32, KEYS = 40000, FEATURES = 16, MARKED = 3 };
  const int64_t marked[MARKED] = {5, KEYS / 2, KEYS - 20};
  const array k = array_zeros(SN_F32, SN_SHAPE(1, 1, KEYS, FEATURES)), v = array_zeros(SN_F32, k.shape);
  for (int i = 0; i < MARKED; i++) {
    k.data[marked[i] * FEATURES] = 400;
    for (int j = 0; j < FEATURES; j++) v.data[marked[i] * FEATURES + j] = 2 * i + j;
  }
  const array lengths = array_zeros(SN_I32, SN_SHAPE(BATCH));
  for (int i = 0; i < BATCH; i++) lengths.data[i] = (double)marked[i < MARKED ? i : 0] + 20;
  for (int64_t queries = 1; queries < 20; queries += 12) {
    const array want = array_zeros(SN_F32, SN_SHAPE(BATCH, 1, queries, FEATURES));
    for (int64_t i = 0; i < want.count; i++) {
      const int64_t sequence = i / (queries * FEATURES);
      want.data[i] = (double)((sequence < MARKED ? sequence : 0) + i % FEATURES);
    }
    sn_tensor *q = sn_fill(test_scope(), SN_F32, want.shape, 1);
    expect_close(sn_causal_attention(test_scope(), q, put(k), put(v),
                                     SN_OPTIONS(sn_causal_attention_options, .lengths = put(lengths))),
                 want, 1e-6, 1e-6);
  }
}

TEST_EACH_ISA(blocks_that_a_mask_hides_change_nothing) {
  enum { TOKENS = 150 };
  const double fills[] = {-INFINITY, -FLT_MAX, 0};
  for (size_t i = 0; i < COUNT_OF(fills); i++) {
    array mask = array_zeros(fills[i] != 0 ? SN_F32 : SN_BOOL, SN_SHAPE(TOKENS, TOKENS));
    for (int64_t at = 0; at < mask.count; at++) {
      const int64_t behind = at / TOKENS - at % TOKENS;
      mask.data[at] = behind < 0 || behind > 20 ? fills[i] : 1;
    }
    const sn_shape shape = SN_SHAPE(1, 1, TOKENS, 4);
    check(uniform(shape), uniform(shape), uniform(shape), mask, 0);
  }
}

TEST_EACH_ISA(a_row_of_the_lowest_floats_weighs_all_keys_alike) {
  const array mask = ARRAY(SN_F32, SN_SCALAR, -FLT_MAX), v = uniform(SN_SHAPE(1, 1, 150, 16));
  for (int64_t queries = 1; queries < 30; queries += 20)
    check(uniform(SN_SHAPE(1, 1, queries, 16)), uniform(v.shape), v, mask, 0);
}

TEST(one_query_serves_every_batch_and_head) {
  check(uniform(SN_SHAPE(1, 1, 3, 4)), uniform(SN_SHAPE(2, 3, 5, 4)), uniform(SN_SHAPE(2, 1, 5, 6)), NO_ARRAY,
        0);
}

TEST(a_large_scale_does_not_overflow_the_queries) {
  array q = ARRAY(SN_F32, SN_SHAPE(1, 1, 1, 1), 0x1p126),
        k = ARRAY(SN_F32, SN_SHAPE(1, 1, 2, 1), 0x1p-126, 0x1.2p-126);
  check(q, k, uniform(SN_SHAPE(1, 1, 2, 3)), NO_ARRAY, 8);
}

TEST(attention_waits_for_a_pending_shape) {
  array x = uniform(SN_SHAPE(1, 2, 3, 4));
  expect_close(sn_attention(test_scope(), put(x), put_pending(x), put(x), NULL),
               reference_attention(x, x, x, (attention_rules){0}), 1e-5, 1e-5);
}

static sn_tensor *self_attention(void) {
  sn_tensor *x = put(uniform(SN_SHAPE(1, 3, 290, 24)));
  return sn_attention(test_scope(), x, x, x, NULL);
}

static sn_tensor *step_over_a_long_cache(void) {
  sn_tensor *cache = put(uniform(SN_SHAPE(1, 2, 1500, 32)));
  return sn_causal_attention(test_scope(), put(uniform(SN_SHAPE(1, 6, 1, 32))), cache, cache, NULL);
}

TEST(attention_has_the_same_bits_on_any_threads) {
  expect_same_bits_on_any_threads(self_attention);
  expect_same_bits_on_any_threads(step_over_a_long_cache);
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
      attend_to(good, good, SN_OPTIONS(sn_attention_options, .mask = put(array_zeros(SN_I32, SN_SHAPE(5))))),
      SN_ERROR_TYPE, "the mask is i32");
  expect_error(attend_to(good, good, SN_OPTIONS(sn_attention_options, .layout = 2)), SN_ERROR_ARGUMENT,
               "not a layout");
}

static sn_tensor *attend_causally(const sn_causal_attention_options *options) {
  sn_tensor *x = put(uniform(SN_SHAPE(2, 4, 3, 8)));
  return sn_causal_attention(test_scope(), x, x, x, options);
}

#define CAUSALLY(...) attend_causally(SN_OPTIONS(sn_causal_attention_options, __VA_ARGS__))

TEST(causal_attention_names_what_does_not_fit) {
  expect_error(CAUSALLY(.lengths = put(ARRAY(SN_I32, SN_SHAPE(2), 3, 4))), SN_ERROR_RANGE,
               "causal_attention: batch 1 has a length of 4, with 3 keys");
  expect_error(CAUSALLY(.lengths = put(ARRAY(SN_I64, SN_SHAPE(2), -1, 3))), SN_ERROR_RANGE, "a length of -1");
  expect_error(CAUSALLY(.lengths = put(array_zeros(SN_I32, SN_SHAPE(4)))), SN_ERROR_SHAPE,
               "4 values, for a batch of 2");
  expect_error(CAUSALLY(.sinks = put(uniform(SN_SHAPE(3)))), SN_ERROR_SHAPE, "3 sinks for 4 heads");
  expect_error(CAUSALLY(.window = -2), SN_ERROR_ARGUMENT, "window cannot have -2");
  expect_error(CAUSALLY(.softcap = NAN), SN_ERROR_ARGUMENT, "softcap");
}
