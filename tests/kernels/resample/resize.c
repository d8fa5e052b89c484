#include "tests/reference/resample.h"
#include "tests/support/test.h"

#include <math.h>

#define RESIZE(...) SN_OPTIONS(sn_resize_options, __VA_ARGS__)

static bool is_float(sn_dtype dtype) {
  return dtype <= SN_F64;
}

/* Integers fill their type, so that cubic results saturate. */
static array random_image(sn_dtype dtype, sn_shape shape) {
  if (is_float(dtype)) return array_random(dtype, shape, -1, 1);
  double span = dtype == SN_BOOL ? 2 : ldexp(1, (int)fmin(8 * (double)sn_dtype_size(dtype), 50));
  double lowest = dtype <= SN_I64 ? -span / 2 : 0;
  return array_random(dtype, shape, lowest, lowest + span - 0.25);
}

static void expect_resized(sn_tensor *y, array x, array want, const sn_resize_options *o) {
  ck_assert_int_eq(get(y).dtype, x.dtype);
  if (o->interpolation == SN_INTERPOLATE_NEAREST)
    expect_equal(y, want);
  else if (is_float(x.dtype))
    expect_close(y, want, 0, x.dtype == SN_F64 ? 1e-12 : 4e-6);
  else
    expect_close(sn_cast(test_scope(), y, SN_F64), want, 0, 0.501);
  test_end_scope();
}

static void compare(array x, sn_shape sizes, const sn_resize_options *o) {
  expect_resized(sn_resize(test_scope(), put(x), sizes, o), x, naive_resize(x, sizes.dims, NULL, o), o);
}

static sn_resize_options random_options(int rank) {
  sn_resize_options o = {sizeof o};
  o.interpolation = (sn_interpolation)random_int(0, SN_INTERPOLATE_CUBIC);
  o.coordinates = (sn_resize_coordinates)random_int(0, SN_RESIZE_CROP);
  o.rounding = (sn_resize_rounding)random_int(0, SN_RESIZE_CEIL);
  o.cubic_a = random_int(0, 1) ? -0.5F : 0;
  o.antialias = random_int(0, 1);
  /* These two can put a whole filter outside, which leaves nothing to weigh. */
  o.exclude_outside =
      random_int(0, 1) && o.coordinates != SN_RESIZE_TF_HALF_PIXEL && o.coordinates != SN_RESIZE_ASYMMETRIC;
  o.outside_value = 1;
  int first = (int)random_int(0, rank - 1);
  for (int i = 0; i < rank; i++) {
    if (i && random_int(0, 2) == 0) continue;
    o.crop_start[o.axes.count] = random_real(-0.3, 0.6);
    o.crop_end[o.axes.count] = random_real(0.2, 1.3);
    o.axes.axes[o.axes.count++] = (first + i) % rank;
  }
  return o;
}

TEST_EACH_ISA(resize_matches_the_reference_on_any_axes_and_type) {
  for (int round = 0; round < 700; round++) {
    int rank = (int)random_int(1, 4), longest = (int[]){150, 40, 14, 8}[rank - 1];
    sn_resize_options o = random_options(rank);
    sn_dtype dtype = round % 2 ? SN_F32 : round % 4 ? SN_U8 : (sn_dtype)random_int(SN_F32, SN_BOOL);
    if (dtype == SN_I64 || dtype >= SN_U64) o.interpolation = SN_INTERPOLATE_NEAREST;
    array x = random_image(dtype, random_shape(rank, rank, 1, longest));
    compare(x, random_shape(o.axes.count, o.axes.count, 1, longest), &o);
  }
}

TEST_EACH_ISA(resize_by_keeps_the_fraction_of_a_scaled_size) {
  for (int round = 0; round < 200; round++) {
    sn_resize_options o = random_options(3);
    if (o.interpolation == SN_INTERPOLATE_NEAREST) o.interpolation = SN_INTERPOLATE_LINEAR;
    array x = random_image(SN_F32, random_shape(3, 3, 3, 9));
    float scales[3];
    double extents[3];
    int64_t sizes[3];
    for (int i = 0; i < o.axes.count; i++) {
      scales[i] = (float)random_int(6, 40) / 16;
      extents[i] = (double)x.shape.dims[o.axes.axes[i]] * scales[i];
      sizes[i] = (int64_t)extents[i];
    }
    expect_resized(sn_resize_by(test_scope(), put(x), scales, (size_t)o.axes.count, &o), x,
                   naive_resize(x, sizes, extents, &o), &o);
  }
}

TEST_EACH_ISA(resize_handles_every_number_of_channels) {
  for (int64_t channels = 1; channels <= 83; channels++) {
    for (sn_interpolation how = 0; how <= SN_INTERPOLATE_CUBIC; how++) {
      array x = random_image(channels % 3 ? SN_F32 : SN_U8, SN_SHAPE(1, 3, 5, channels));
      compare(x, SN_SHAPE(5, 9), RESIZE(.axes = SN_AXES(1, 2), .interpolation = how));
    }
  }
}

TEST_EACH_ISA(resize_cuts_long_rows_and_wide_pixels_into_pieces) {
  const struct {
    sn_shape from, to;
  } cases[] = {{SN_SHAPE(2, 3000), SN_SHAPE(3, 5001)},   {SN_SHAPE(2, 9001), SN_SHAPE(1, 700)},
               {SN_SHAPE(2, 900, 3), SN_SHAPE(3, 1501)}, {SN_SHAPE(2, 70, 40), SN_SHAPE(2, 141)},
               {SN_SHAPE(2, 2, 4500), SN_SHAPE(1, 3)},   {SN_SHAPE(3, 300), SN_SHAPE(200, 5)},
               {SN_SHAPE(300, 3, 2), SN_SHAPE(5, 200)}};
  const sn_dtype types[] = {SN_F32, SN_U8, SN_I16};
  for (size_t i = 0; i < COUNT_OF(cases); i++)
    for (size_t t = 0; t < COUNT_OF(types); t++)
      for (sn_interpolation how = 0; how <= SN_INTERPOLATE_NEAREST; how++)
        compare(random_image(types[t], cases[i].from), cases[i].to,
                RESIZE(.axes = SN_AXES(0, 1), .interpolation = how, .antialias = true));
}

TEST_EACH_ISA(resize_spreads_nan_and_infinity_no_further_than_the_filter) {
  for (int64_t channels = 1; channels < 30; channels += 9) {
    array x = random_image(SN_F32, SN_SHAPE(6, 21, channels));
    x.data[0] = INFINITY;
    x.data[x.count / 2 + 5] = NAN;
    x.data[x.count - 1] = -INFINITY;
    compare(x, SN_SHAPE(12, 42), RESIZE(.axes = SN_AXES(0, 1), .coordinates = SN_RESIZE_ASYMMETRIC));
    compare(x, SN_SHAPE(4, 7), RESIZE(.axes = SN_AXES(0, 1), .antialias = true));
  }
}

TEST(resize_takes_the_last_axes_by_default) {
  array x = ARRAY(SN_F32, SN_SHAPE(2, 1, 2), 0, 4, 8, 0);
  expect_equal(sn_resize(test_scope(), put_pending(x), SN_SHAPE(4), NULL),
               ARRAY(SN_F32, SN_SHAPE(2, 1, 4), 0, 1, 3, 4, 8, 6, 2, 0));
  expect_equal(sn_resize(test_scope(), put(x), SN_SHAPE(1, 2), NULL), x);
}

TEST(resize_rounds_integers_to_even) {
  for (sn_dtype dtype = SN_U8; dtype <= SN_U16; dtype++)
    expect_equal(
        sn_resize(test_scope(), put(ARRAY(dtype, SN_SHAPE(6), 0, 1, 1, 2, 254, 255)), SN_SHAPE(3), NULL),
        ARRAY(dtype, SN_SHAPE(3), 0, 2, 254));
}

TEST(a_float_scale_stands_for_the_number_that_it_was_rounded_from) {
  const sn_resize_options *o = RESIZE(.interpolation = SN_INTERPOLATE_NEAREST,
                                      .coordinates = SN_RESIZE_ASYMMETRIC, .rounding = SN_RESIZE_FLOOR);
  sn_tensor *x = put(array_ramp(SN_F32, SN_SHAPE(10)));
  expect_equal(sn_resize_by(test_scope(), x, (float[]){0.7F}, 1, o),
               ARRAY(SN_F32, SN_SHAPE(7), 0, 1, 2, 4, 5, 7, 8));
  expect_equal(sn_resize_by(test_scope(), x, (float[]){1.0F / 3}, 1, o), ARRAY(SN_F32, SN_SHAPE(3), 0, 3, 6));
}

TEST(aligned_corners_end_on_the_corner_at_a_fractional_size) {
  sn_tensor *x = put(ARRAY(SN_F32, SN_SHAPE(5), 0, 3, 6, 9, 12));
  expect_close(sn_resize_by(test_scope(), x, (const float[]){1.5F}, 1,
                            SN_OPTIONS(sn_resize_options, .coordinates = SN_RESIZE_ALIGN_CORNERS)),
               ARRAY(SN_F32, SN_SHAPE(7), 0, 2, 4, 6, 8, 10, 12), 1e-6, 0);
}

TEST(resize_can_keep_the_aspect_ratio) {
  array x = random_image(SN_F32, SN_SHAPE(4, 7));
  sn_resize_options o = {sizeof o, .axes = SN_AXES(0, 1), .aspect = SN_RESIZE_FIT};
  expect_resized(sn_resize(test_scope(), put(x), SN_SHAPE(6, 6), &o), x,
                 naive_resize(x, (int64_t[]){3, 6}, (double[]){24.0 / 7, 6}, &o), &o);
  o.aspect = SN_RESIZE_COVER;
  expect_resized(sn_resize(test_scope(), put(x), SN_SHAPE(6, 6), &o), x,
                 naive_resize(x, (int64_t[]){6, 11}, (double[]){6, 10.5}, &o), &o);
}

TEST(resize_gives_empty_results) {
  expect_equal(sn_resize(test_scope(), put(array_zeros(SN_F32, SN_SHAPE(0, 3))), SN_SHAPE(5), NULL),
               array_zeros(SN_F32, SN_SHAPE(0, 5)));
  expect_equal(sn_resize_by(test_scope(), put(array_zeros(SN_U8, SN_SHAPE(2, 3))), (float[]){0.1F}, 1, NULL),
               array_zeros(SN_U8, SN_SHAPE(2, 0)));
}

static sn_tensor *resize_zeros(sn_dtype dtype, sn_shape shape, sn_shape sizes, const sn_resize_options *o) {
  return sn_resize(test_scope(), put(array_zeros(dtype, shape)), sizes, o);
}

TEST(resize_refuses_what_makes_no_sense) {
  sn_shape shape = SN_SHAPE(2, 3);
  expect_error(resize_zeros(SN_I64, shape, shape, NULL), SN_ERROR_TYPE, "i64");
  expect_error(resize_zeros(SN_F32, shape, SN_SHAPE(1, 1, 1), NULL), SN_ERROR_SHAPE,
               "3 sizes but x has 2 axes");
  expect_error(resize_zeros(SN_F32, shape, SN_SHAPE(-4), NULL), SN_ERROR_ARGUMENT, "axis 1 is negative");
  expect_error(resize_zeros(SN_F32, SN_SHAPE(3, 2), SN_SHAPE(1, INT64_MIN),
                            SN_OPTIONS(sn_resize_options, .aspect = SN_RESIZE_FIT)),
               SN_ERROR_ARGUMENT, "axis 1 is negative");
  expect_error(resize_zeros(SN_F32, shape, SN_SHAPE(INT64_MAX), NULL), SN_ERROR_LIMIT, "too many");
  expect_error(resize_zeros(SN_F32, shape, SN_SHAPE(1 << 30), NULL), SN_ERROR_LIMIT, "weights");
  expect_error(resize_zeros(SN_F32, SN_SHAPE(2, 0), shape, NULL), SN_ERROR_SHAPE, "empty");
  expect_error(resize_zeros(SN_F32, shape, shape, RESIZE(.axes = SN_AXES(1, -1))), SN_ERROR_ARGUMENT,
               "twice");
  expect_error(resize_zeros(SN_F32, shape, shape, RESIZE(.axes = SN_AXES(1))), SN_ERROR_ARGUMENT,
               "2 sizes for 1");
  expect_error(resize_zeros(SN_F32, shape, shape, RESIZE(.rounding = 9)), SN_ERROR_ARGUMENT, "rounding");
  expect_error(resize_zeros(SN_F32, shape, shape, RESIZE(.cubic_a = NAN)), SN_ERROR_ARGUMENT, "cubic");
  expect_error(resize_zeros(SN_F32, shape, shape, RESIZE(.coordinates = SN_RESIZE_CROP, .crop_end = {NAN})),
               SN_ERROR_ARGUMENT, "cropped");
  const float scales[] = {0, -1, NAN, INFINITY};
  for (size_t i = 0; i < COUNT_OF(scales); i++)
    expect_error(sn_resize_by(test_scope(), put(array_zeros(SN_F32, shape)), &scales[i], 1, NULL),
                 SN_ERROR_ARGUMENT, "the scale of axis 1");
}

static sn_tensor *resize_large(void) {
  return sn_resize(test_scope(), put(random_image(SN_F32, SN_SHAPE(6, 90, 110))), SN_SHAPE(171, 93),
                   RESIZE(.interpolation = SN_INTERPOLATE_CUBIC, .antialias = true));
}

TEST(resize_gives_the_same_bits_on_any_threads) {
  expect_same_bits_on_any_threads(resize_large);
}
