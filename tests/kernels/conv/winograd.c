/* Winograd's algorithm gives each pixel the value of its own window, whatever lies beside that. */
#include "tests/kernels/conv/layer.h"

#include <math.h>

/* Each form, in units and in stages. All have ragged tiles. */
static const struct {
  int64_t channels, height, width, stride;
} kinds[] = {{16, 29, 30, 1}, {19, 13, 15, 1}, {24, 5, 6, 1}, {64, 21, 19, 2}};

static layer layer_of_kind(size_t kind) {
  const int64_t channels = kinds[kind].channels, stride = kinds[kind].stride;
  layer l = layer_of(false, SN_SHAPE(1, channels, kinds[kind].height, kinds[kind].width), channels,
                     SN_SHAPE(3, 3), 1);
  l.window = (sn_window){.strides = {stride, stride}, .pads_begin = {1, 1}, .pads_end = {1, 1}};
  return l;
}

/* Expects each sum within `rtol` of the sum of its own terms' sizes. */
static void expect_own_windows(const layer *l, double rtol) {
  const array got = get(layer_run(l)), want = reference_conv(l->x, l->w, l->window, l->options);
  array x = array_zeros(SN_F32, l->x.shape), w = array_zeros(SN_F32, l->w.shape);
  for (int64_t i = 0; i < x.count; i++) x.data[i] = fabs(l->x.data[i]);
  for (int64_t i = 0; i < w.count; i++) w.data[i] = fabs(l->w.data[i]);
  const array sizes = reference_conv(x, w, l->window, l->options);
  for (int64_t i = 0; i < want.count; i++) {
    const double a = got.data[i], b = want.data[i];
    if (isfinite(b) ? fabs(a - b) <= rtol * sizes.data[i] : a == b || (isnan(a) && isnan(b))) continue;
    ck_abort_msg("element %d is %g, and should be %g", (int)i, a, b);
  }
  ck_assert_int_eq(test_end_scope(), SN_OK);
}

TEST_EACH_ISA(a_nan_an_infinity_or_a_spike_stays_in_its_windows) {
  static const double values[] = {NAN, INFINITY, 1e30, -9999};
  for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
    layer l = layer_of_kind(kind);
    for (int64_t i = 0; i <= kinds[kind].height / 2; i++)
      l.x.data[random_int(0, l.x.count - 1)] = (float)values[(kind + (size_t)i) % COUNT_OF(values)];
    expect_own_windows(&l, 1e-5);
  }
}

TEST_EACH_ISA(a_window_of_zeros_sums_to_zero_at_any_scale) {
  for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
    layer l = layer_of_kind(kind);
    const int64_t height = kinds[kind].height, width = kinds[kind].width;
    for (int64_t i = 0; i < l.x.count; i++) {
      const bool in_hole = i / width % height % 7 < 3 && i % width % 5 < 3;
      l.x.data[i] *= in_hole ? 0 : kind == 1 ? 0x1p-80 : 1;
    }
    expect_own_windows(&l, 1e-5);
  }
}

/* The first filter uses only the channels that have holes. In odd rounds the rest ignore those, in blocks. */
TEST_EACH_ISA(channels_that_a_filter_ignores_do_not_hide_a_hole_from_it) {
  for (size_t round = 0; round < 2 * COUNT_OF(kinds); round++) {
    layer l = layer_of_kind(round / 2);
    const int64_t channels = l.x.shape.dims[1], height = l.x.shape.dims[2], width = l.x.shape.dims[3];
    for (int64_t i = 0; i < channels / 2 * height * width; i++)
      if (i / width % height % 7 < 3 && i % width % 5 < 3) l.x.data[i] = 0;
    for (int64_t i = 0; i < l.w.count; i++) {
      const bool is_first = i / 9 < channels, has_holes = i / 9 % channels < channels / 2;
      if (is_first ? !has_holes : has_holes && round % 2) l.w.data[i] = 0;
    }
    expect_own_windows(&l, 1e-5);
  }
}

TEST_EACH_ISA(a_spike_under_a_masked_tap_changes_nothing) {
  for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
    layer l = layer_of_kind(kind);
    for (int64_t i = 0; i < l.w.count; i++) l.w.data[i] *= i % 9 < 5;
    l.x.data[3 * kinds[kind].width + 3] = 1e20F;
    expect_own_windows(&l, 1e-5);
  }
}

TEST_EACH_ISA(filters_of_whole_numbers_count_exactly) {
  for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
    layer l = layer_of_kind(kind);
    for (int64_t i = 0; i < l.x.count; i++) l.x.data[i] = (double)random_int(0, 255);
    for (int64_t i = 0; i < l.w.count; i++) l.w.data[i] = (double)random_int(-2, 2);
    expect_own_windows(&l, 0);
  }
}

TEST(filters_of_one_sign_keep_the_sign_of_a_channel_s_squares) {
  layer l = layer_of_kind(0);
  const int64_t channels = kinds[0].channels;
  for (int64_t i = 0; i < l.x.count; i++) l.x.data[i] = random_int(0, 9) ? 0 : fabs(l.x.data[i]);
  for (int64_t i = 0; i < l.w.count; i++) l.w.data[i] = i / 9 % (channels + 1) == 0 ? 1.0F / 9 : 0;
  expect_own_windows(&l, 1e-6);
}

TEST(huge_weights_do_not_overflow_in_the_transform) {
  layer l = layer_of_kind(0);
  for (int64_t i = 0; i < l.x.count; i++) l.x.data[i] *= 0x1p-10;
  for (int64_t i = 0; i < 9; i++) l.w.data[i] = 0x1.8p127;
  expect_own_windows(&l, 1e-5);
}

TEST(direct_tiles_get_the_whole_epilogue) {
  for (int round = 0; round < 16; round++) {
    layer l = layer_of_kind((size_t)round % 3);
    l.options.pad_mode = round % 2 ? SN_PAD_REFLECT : SN_PAD_CONSTANT;
    l.x.data[random_int(0, l.x.count - 1)] = NAN;
    layer_check(l);
  }
}

/* Too large for the reference, so the direct algorithm stands in for it. */
TEST(a_deep_layer_goes_band_by_band) {
  layer l = layer_of(false, SN_SHAPE(1, 168, 39, 34), 168, SN_SHAPE(3, 3), 1);
  l.x.data[l.x.count - 40] = NAN;
  sn_tensor *x = put(l.x), *w = put_constant(l.w);
  const array want = get(sn_conv(test_scope(), x, w, NULL, &(sn_window){.pads_end = {2, 2}},
                                 SN_OPTIONS(sn_conv_options, .no_winograd = true)));
  expect_close(sn_conv(test_scope(), x, w, NULL, &(sn_window){.pads_end = {2, 2}}, NULL), want, 1e-5, 4e-5);
}
