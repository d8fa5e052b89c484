#include "tests/reference/pool.h"
#include "tests/support/test.h"

#include <math.h>

typedef struct example {
  array x; /* channels first */
  sn_window window;
  sn_pool_options options;
} example;

/* Pads may be wider than the kernel, so some windows hold nothing else. */
static void random_axis(sn_window *w, int axis, int64_t longest, int64_t *size) {
  w->kernel[axis] = random_int(1, longest > 8 ? 6 : 3);
  w->strides[axis] = random_int(0, 3);
  w->dilations[axis] = random_int(0, 2);
  if (w->auto_pad == SN_AUTO_PAD_NONE) {
    w->pads_begin[axis] = random_int(0, 2);
    w->pads_end[axis] = random_int(0, 2);
  }
  int64_t extent = (w->kernel[axis] - 1) * (w->dilations[axis] == 2 ? 2 : 1) + 1;
  int64_t least = extent - w->pads_begin[axis] - w->pads_end[axis];
  *size = (least > 1 ? least : 1) + random_int(0, longest);
}

/* It has either long rows or many channels, since vectors lie along one or the other. */
static example random_example(sn_dtype dtype, double low, double high) {
  example e = {.options = {sizeof e.options, random_int(0, 1), random_int(0, 1), random_int(0, 1),
                           random_int(0, 1), random_int(0, 1)}};
  e.window.auto_pad = random_int(0, 1) ? SN_AUTO_PAD_NONE : (sn_auto_pad)random_int(0, 3);
  int rank = (int)random_int(1, 3);
  bool wide = random_int(0, 1);
  sn_shape shape = {rank + 2, {random_int(1, 2), random_int(1, wide || rank == 3 ? 3 : 90)}};
  for (int i = 0; i < rank; i++)
    random_axis(&e.window, i, i < rank - 1 ? 3 : wide ? 80 : 8, &shape.dims[2 + i]);
  e.x = array_random(dtype, shape, low, high);
  return e;
}

static sn_tensor *input(const example *e) {
  return put(reference_in_layout(e->x, e->options.input_layout));
}

static array output(const example *e, array channels_first) {
  return reference_in_layout(channels_first, e->options.output_layout);
}

static void add_special_values(array x) {
  static const double specials[] = {NAN, INFINITY, -INFINITY};
  for (int i = 0; i < 6; i++) x.data[random_int(0, x.count - 1)] = specials[i % 3];
}

static sn_dtype float_type(int round) {
  return round % 8 == 0 ? SN_F16 : round % 8 == 1 ? SN_BF16 : SN_F32;
}

static void check_max(const example *e) {
  expect_equal(sn_max_pool(test_scope(), input(e), &e->window, &e->options),
               output(e, reference_max_pool(e->x, e->window, e->options, NULL)));
}

static void check_average(const example *e) {
  expect_close(sn_average_pool(test_scope(), input(e), &e->window, &e->options),
               output(e, reference_average_pool(e->x, e->window, e->options)), 1e-5, 1e-6);
}

TEST_EACH_ISA(max_and_average_pools_match_the_reference) {
  for (int round = 0; round < 200; round++) {
    example e = random_example(float_type(round), -2, 1);
    if (round % 3 == 0) add_special_values(e.x);
    check_max(&e);
    check_average(&e);
    ck_assert_int_eq(test_end_scope(), SN_OK);
  }
}

TEST_EACH_ISA(lp_pool_matches_the_reference) {
  static const double powers[] = {1, 2, 2, 3, 0.5};
  for (int round = 0; round < 100; round++) {
    example e = random_example(round % 7 ? SN_F32 : SN_BF16, -2, 2);
    double p = powers[round % COUNT_OF(powers)];
    if (round % 3 == 0) add_special_values(e.x);
    expect_close(sn_lp_pool(test_scope(), input(&e), &e.window, p, &e.options),
                 output(&e, reference_lp_pool(e.x, e.window, p, e.options)), 1e-5, 0);
    ck_assert_int_eq(test_end_scope(), SN_OK);
  }
}

TEST_EACH_ISA(indices_name_the_first_maximum_in_either_order) {
  static const sn_dtype types[] = {SN_F32, SN_F16, SN_I8, SN_U8};
  for (int round = 0; round < 60; round++) {
    sn_dtype dtype = types[round % COUNT_OF(types)];
    example e = random_example(dtype, dtype == SN_U8 ? 120 : -9, dtype == SN_U8 ? 135 : 3);
    if (dtype == SN_F32) add_special_values(e.x);
    array indices, want = reference_max_pool(e.x, e.window, e.options, &indices);
    sn_tensor *got;
    expect_equal(sn_max_pool_with_indices(test_scope(), input(&e), &e.window, &got, &e.options),
                 output(&e, want));
    expect_equal(got, output(&e, indices));
    check_max(&e);
    ck_assert_int_eq(test_end_scope(), SN_OK);
  }
}

TEST_EACH_ISA(large_windows_and_rows_of_several_pieces_match_the_reference) {
  static const struct {
    sn_shape shape;
    sn_window window;
  } cases[] = {
      {{4, {1, 20, 13, 13}}, {.kernel = {13, 13}, .auto_pad = SN_AUTO_PAD_SAME_UPPER}},
      {{4, {1, 130, 4, 100}}, {.kernel = {5, 5}, .auto_pad = SN_AUTO_PAD_SAME_UPPER}},
      {{4, {1, 130, 4, 100}}, {.kernel = {3, 3}, .strides = {2, 2}, .pads_begin = {1, 1}}},
      {{4, {1, 1, 3, 9001}}, {.kernel = {3, 3}, .strides = {1, 2}, .pads_end = {0, 9000}}},
  };
  for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
    example e = {array_random(SN_F32, cases[i / 2].shape, -1, 1),
                 cases[i / 2].window,
                 {sizeof e.options, i % 2, i % 2}};
    check_max(&e);
    check_average(&e);
  }
}

TEST(a_window_of_many_taps_is_cut_by_channels_and_by_pixels) {
  for (sn_layout layout = SN_NCHW; layout <= SN_NHWC; layout++) {
    const example e = {
        .x = array_random(SN_F32, SN_SHAPE(1, 37, 250, 253), -1, 1),
        .window = {.kernel = {250, 250}},
        .options = {.size = sizeof e.options, .input_layout = SN_NHWC, .output_layout = layout}};
    array indices;
    const array want = output(&e, reference_max_pool(e.x, e.window, e.options, &indices));
    sn_tensor *x = input(&e), *got;
    expect_equal(sn_max_pool(test_scope(), x, &e.window, &e.options), want);
    expect_equal(sn_max_pool_with_indices(test_scope(), x, &e.window, &got, &e.options), want);
    expect_equal(got, output(&e, indices));
  }
  const array x = array_random(SN_F32, SN_SHAPE(1, 20, 30, 33), -1, 1);
  const sn_window window = {.kernel = {30, 30}};
  expect_close(sn_lp_pool(test_scope(), put(x), &window, 3, NULL),
               reference_lp_pool(x, window, 3, (sn_pool_options){0}), 1e-5, 0);
}

TEST(the_last_of_two_elements_with_one_index_is_unpooled) {
  enum { PLACES = 100003, COUNT = 140000 };
  const array x = array_ramp(SN_F32, SN_SHAPE(COUNT)), indices = array_zeros(SN_I32, x.shape);
  const array want = array_zeros(SN_F32, SN_SHAPE(2, PLACES));
  for (int64_t i = 0; i < COUNT; i++) {
    const int64_t place = i % PLACES * 2;
    indices.data[i] = (double)place;
    want.data[place] = x.data[i];
  }
  expect_equal(sn_max_unpool(test_scope(), put(x), put(indices), want.shape), want);
}

TEST(a_high_power_does_not_overflow) {
  array x = ARRAY(SN_F32, SN_SHAPE(1, 1, 2), 0x1p100, -0x1p99);
  expect_close(sn_lp_pool(test_scope(), put(x), &(sn_window){.kernel = {2}}, 100, NULL),
               ARRAY(SN_F32, SN_SHAPE(1, 1, 1), 0x1p100), 1e-6, 0);
}

TEST(ceil_mode_counts_pads_but_not_what_overhangs_them) {
  sn_window window = {.kernel = {3}, .strides = {2}, .pads_begin = {1}, .pads_end = {1}};
  expect_equal(sn_average_pool(test_scope(), put(ARRAY(SN_F32, SN_SHAPE(1, 1, 4), 3, 6, 9, 12)), &window,
                               SN_OPTIONS(sn_pool_options, .ceil_mode = true, .count_padding = true)),
               ARRAY(SN_F32, SN_SHAPE(1, 1, 3), 3, 9, 6));
}

TEST(pools_take_empty_images) {
  sn_window window = {.kernel = {2}, .pads_begin = {1}, .pads_end = {1}};
  expect_equal(sn_max_pool(test_scope(), put(array_zeros(SN_F32, SN_SHAPE(0, 3, 4))), &window, NULL),
               array_zeros(SN_F32, SN_SHAPE(0, 3, 5)));
  expect_equal(sn_average_pool(test_scope(), put(array_zeros(SN_F32, SN_SHAPE(2, 0, 4))), &window, NULL),
               array_zeros(SN_F32, SN_SHAPE(2, 0, 5)));
  expect_equal(sn_max_pool(test_scope(), put(array_zeros(SN_F32, SN_SHAPE(1, 1, 0))), &window, NULL),
               ARRAY(SN_F32, SN_SHAPE(1, 1, 1), -INFINITY));
}

TEST(a_huge_window_costs_only_what_it_covers) {
  sn_window window = {
      .kernel = {INT32_MAX, 3}, .strides = {INT32_MAX, INT32_MAX}, .auto_pad = SN_AUTO_PAD_SAME_LOWER};
  expect_equal(sn_max_pool(test_scope(), put(array_ramp(SN_F32, SN_SHAPE(1, 1, 2, 3))), &window, NULL),
               ARRAY(SN_F32, SN_SHAPE(1, 1, 1, 1), 5));
}

TEST(a_pool_waits_for_a_pending_shape) {
  example e = random_example(SN_F32, -1, 1);
  sn_tensor *x = put_pending(reference_in_layout(e.x, e.options.input_layout));
  expect_equal(sn_max_pool(test_scope(), x, &e.window, &e.options),
               output(&e, reference_max_pool(e.x, e.window, e.options, NULL)));
}

static sn_tensor *large_average(void) {
  return sn_average_pool(test_scope(), put(array_random(SN_F32, SN_SHAPE(1, 60, 60, 40), -1, 1)),
                         &(sn_window){.kernel = {5, 5}, .auto_pad = SN_AUTO_PAD_SAME_UPPER},
                         SN_OPTIONS(sn_pool_options, .input_layout = SN_NHWC, .output_layout = SN_NHWC));
}

TEST(a_pool_has_the_same_bits_on_any_threads) {
  expect_same_bits_on_any_threads(large_average);
}

TEST(bad_windows_are_refused_by_name) {
  static const struct {
    sn_window window;
    sn_status code;
    const char *words;
  } cases[] = {
      {{.kernel = {-1}}, SN_ERROR_ARGUMENT, "kernel[0] is -1"},
      {{.strides = {1, INT64_MAX}}, SN_ERROR_ARGUMENT, "strides[1]"},
      {{.pads_end = {INT64_MIN}}, SN_ERROR_ARGUMENT, "pads_end[0]"},
      {{.dilations = {1, 1, 1}}, SN_ERROR_ARGUMENT, "x has 2 spatial axes"},
      {{.auto_pad = (sn_auto_pad)9}, SN_ERROR_ARGUMENT, "9 is not an auto_pad mode"},
      {{.pads_begin = {1}, .auto_pad = SN_AUTO_PAD_VALID}, SN_ERROR_ARGUMENT, "cannot both be set"},
      {{.kernel = {1, 3}, .dilations = {1, 2}},
       SN_ERROR_SHAPE,
       "spans 5 along spatial axis 1, where x has 4"},
      {{.kernel = {INT32_MAX}, .dilations = {INT32_MAX}}, SN_ERROR_LIMIT, "the kernel is too large"},
      {{.pads_begin = {INT32_MAX, INT32_MAX}}, SN_ERROR_LIMIT, "the pads make the result too large"},
  };
  array x = array_zeros(SN_F32, SN_SHAPE(1, 1, 4, 4));
  for (size_t i = 0; i < COUNT_OF(cases); i++)
    expect_error(sn_max_pool(test_scope(), put(x), &cases[i].window, NULL), cases[i].code, cases[i].words);
}

TEST(bad_operands_are_refused_by_name) {
  sn_window window = {0};
  array x = array_zeros(SN_F32, SN_SHAPE(1, 1, 4));
  expect_error(sn_max_pool(test_scope(), put(x), NULL, NULL), SN_ERROR_ARGUMENT, "the window is NULL");
  expect_error(sn_lp_pool(test_scope(), put(x), &window, 0, NULL), SN_ERROR_ARGUMENT, "p must be positive");
  expect_error(sn_max_pool(test_scope(), put(x), &window, SN_OPTIONS(sn_pool_options, .output_layout = 2)),
               SN_ERROR_ARGUMENT, "2 is not a layout");
  expect_error(sn_average_pool(test_scope(), put(array_zeros(SN_U8, x.shape)), &window, NULL), SN_ERROR_TYPE,
               "u8");
  expect_error(sn_max_pool(test_scope(), put(array_zeros(SN_F32, SN_SHAPE(4, 4))), &window, NULL),
               SN_ERROR_SHAPE, "1 to 3 spatial axes");
}
