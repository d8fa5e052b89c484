#include "tests/support/test.h"

#include <math.h>

#define CROP(...) SN_OPTIONS(sn_crop_frame_options, __VA_ARGS__)

static const int64_t pixel_bytes[] = {3, 3, 4, 4, 1, 2};

/* Component `c` of a pixel: red, green and blue, or Y, U and V. */
static double component(array frame, const sn_crop_frame_options *o, int64_t x, int64_t y, int c) {
  const int64_t pitch = frame.shape.dims[1], pair = x / 2;
  const double *row = frame.data + y * pitch;
  if (o->format == SN_FRAME_YUYV) return c == 0 ? row[2 * x] : row[4 * pair + 2 * c - 1];
  if (o->format == SN_FRAME_NV12)
    return c == 0 ? row[x] : frame.data[(o->chroma_row + y / 2) * pitch + 2 * pair + c - 1];
  const bool is_reversed = o->format == SN_FRAME_BGR || o->format == SN_FRAME_BGRA;
  return row[x * pixel_bytes[o->format] + (is_reversed ? 2 - c : c)];
}

static double interpolated(array frame, const sn_crop_frame_options *o, double x, double y, int c) {
  x = fmin(fmax(x - 0.5, 0), (double)o->frame_width - 1);
  y = fmin(fmax(y - 0.5, 0), (double)o->frame_height - 1);
  double sum = 0;
  for (int64_t i = (int64_t)y; i <= (int64_t)ceil(y); i++)
    for (int64_t j = (int64_t)x; j <= (int64_t)ceil(x); j++)
      sum += (1 - fabs(y - (double)i)) * (1 - fabs(x - (double)j)) * component(frame, o, j, i, c);
  return sum;
}

static double primary_at(array frame, const sn_crop_frame_options *o, double x, double y, int primary) {
  /* The usual rounded tables: Y's weight, V's in red, U's and V's in green, and U's in blue. */
  static const double tables[][5] = {{1.164384, 1.596027, -0.391762, -0.812968, 2.017232},
                                     {1.164384, 1.792741, -0.213249, -0.532909, 2.112402},
                                     {1, 1.402, -0.344136, -0.714136, 1.772}};
  const bool is_inside = x >= 0 && x <= (double)o->frame_width && y >= 0 && y <= (double)o->frame_height;
  if (!is_inside && !o->repeat_edge) return o->outside_value;
  if (o->format < SN_FRAME_NV12) return interpolated(frame, o, x, y, primary);
  const double *t = tables[o->colours];
  const double luma = t[0] * (interpolated(frame, o, x, y, 0) - (o->colours == SN_FRAME_JPEG ? 0 : 16));
  const double u = interpolated(frame, o, x, y, 1) - 128, v = interpolated(frame, o, x, y, 2) - 128;
  const double rgb[] = {luma + t[1] * v, luma + t[2] * u + t[3] * v, luma + t[4] * u};
  return fmin(fmax(rgb[primary], 0), 255);
}

/* For regions with angles, and options with no default left. */
static array naive_crop(array frame, array regions, int64_t height, int64_t width,
                        const sn_crop_frame_options *o) {
  const int64_t count = regions.shape.dims[0], pixels = height * width;
  array y = array_zeros(SN_F32, o->layout == SN_NCHW ? SN_SHAPE(count, 3, height, width)
                                                     : SN_SHAPE(count, height, width, 3));
  for (int64_t i = 0; i < y.count; i++) {
    const double *r = regions.data + i / (3 * pixels) * 5;
    const int64_t pixel = (o->layout == SN_NCHW ? i : i / 3) % pixels, row = pixel / width;
    const int c = (int)((o->layout == SN_NCHW ? i / pixels : i) % 3);
    const double along = (((double)(pixel % width) + 0.5) / (double)width - 0.5) * r[2];
    const double below = (((double)row + 0.5) / (double)height - 0.5) * r[3];
    const double value = primary_at(frame, o, r[0] + along * cos(r[4]) - below * sin(r[4]),
                                    r[1] + along * sin(r[4]) + below * cos(r[4]), o->bgr ? 2 - c : c);
    y.data[i] = (value * o->scale - o->mean[c]) / o->std[c];
  }
  return y;
}

static sn_crop_frame_options draw_options(sn_frame_format format) {
  sn_crop_frame_options o = {.size = sizeof o,
                             .format = format,
                             .scale = 1.0F / 256,
                             .mean = {0.1F, 0.5F, -1},
                             .std = {1, 2, 0.5F},
                             .outside_value = 114};
  o.colours = (sn_frame_colours)random_int(SN_FRAME_BT601, SN_FRAME_JPEG);
  o.frame_width = random_int(1, 30);
  o.frame_height = random_int(1, 20);
  o.chroma_row = o.frame_height + random_int(0, 1);
  o.layout = random_int(0, 1) ? SN_NCHW : SN_NHWC;
  o.bgr = random_int(0, 1);
  o.repeat_edge = random_int(0, 1);
  return o;
}

TEST_EACH_ISA(cropping_a_frame_matches_the_reference_in_every_format) {
  for (int round = 0; round < 72; round++) {
    const sn_crop_frame_options o = draw_options((sn_frame_format)(round % 6));
    const int64_t columns = o.frame_width + (o.format >= SN_FRAME_NV12 ? o.frame_width % 2 : 0);
    const int64_t rows = o.format == SN_FRAME_NV12 ? o.chroma_row + (o.frame_height + 1) / 2 : o.frame_height;
    const array frame =
        array_random(SN_U8, SN_SHAPE(rows, columns * pixel_bytes[o.format] + 5 * random_int(0, 1)), 0, 255);
    const array regions = array_random(SN_F32, SN_SHAPE(random_int(0, 3), 5), -8, 24);
    const int64_t height = random_int(1, 4), width = round == 1 ? 1100 : random_int(1, round % 5 ? 20 : 140);
    sn_tensor *given = round % 2 ? put_pending(regions) : put(regions);
    expect_close(sn_crop_frame(test_scope(), put(frame), given, height, width, &o),
                 naive_crop(frame, regions, height, width, &o), 0, 1e-4);
    test_end_scope();
  }
}

/* Two rows of two grey pixels: 10 and 20, and then 30 and 40. Returns the first channel of the crop. */
static sn_tensor *crop_greys(array regions, int64_t height, int64_t width, sn_crop_frame_options o) {
  sn_tensor *frame = put(ARRAY(SN_U8, SN_SHAPE(2, 2, 3), 10, 10, 10, 20, 20, 20, 30, 30, 30, 40, 40, 40));
  o.size = sizeof o;
  o.scale = 1;
  sn_scope *s = test_scope();
  return sn_reshape(s, sn_slice(s, sn_crop_frame(s, frame, put(regions), height, width, &o), 1, 0, 1),
                    SN_SHAPE(-1));
}

TEST(regions_are_corners_or_turn_clockwise_about_a_centre) {
  const sn_crop_frame_options plain = {0}, relative = {.relative = true};
  expect_equal(crop_greys(NO_ARRAY, 2, 2, plain), ARRAY(SN_F32, SN_SHAPE(4), 10, 20, 30, 40));
  expect_equal(crop_greys(ARRAY(SN_F16, SN_SHAPE(1, 4), 1, 0, 2, 2), 2, 1, plain),
               ARRAY(SN_F32, SN_SHAPE(2), 20, 40));
  expect_equal(crop_greys(ARRAY(SN_F32, SN_SHAPE(1, 4), 1, 0.5, 0, 1), 1, 2, relative),
               ARRAY(SN_F32, SN_SHAPE(2), 40, 30));
  expect_close(crop_greys(ARRAY(SN_F32, SN_SHAPE(1, 5), 1, 1, 2, 2, M_PI / 2), 2, 2, plain),
               ARRAY(SN_F32, SN_SHAPE(4), 20, 40, 10, 30), 1e-5, 0);
}

TEST(a_kept_aspect_makes_a_letterbox) {
  expect_equal(crop_greys(NO_ARRAY, 2, 4, (sn_crop_frame_options){.keep_aspect = true, .outside_value = 7}),
               ARRAY(SN_F32, SN_SHAPE(8), 7, 10, 20, 7, 7, 30, 40, 7));
}

TEST_EACH_ISA(a_region_that_is_not_finite_lies_outside) {
  const array regions = ARRAY(SN_F32, SN_SHAPE(4, 5), NAN, 1, 2, 2, 0, 1, 1, INFINITY, 2, 0, 1, 1, 2, 2,
                              INFINITY, 1, 1, NAN, 2, 0);
  for (int flags = 0; flags < 4; flags++) {
    const sn_crop_frame_options o = {.keep_aspect = flags & 1, .repeat_edge = flags & 2, .outside_value = 7};
    expect_equal(crop_greys(regions, 1, 1, o), ARRAY(SN_F32, SN_SHAPE(4), 7, 7, 7, 7));
  }
}

TEST(an_nv12_frame_needs_no_option_but_its_format) {
  sn_tensor *frame = put(ARRAY(SN_U8, SN_SHAPE(3, 2), 16, 16, 235, 235, 128, 128));
  expect_close(sn_crop_frame(test_scope(), frame, NULL, 2, 1, CROP(.format = SN_FRAME_NV12)),
               ARRAY(SN_F32, SN_SHAPE(1, 3, 2, 1), 0, 1, 0, 1, 0, 1), 0, 1e-6);
}

static sn_tensor *crop_zeros(sn_shape frame, const sn_crop_frame_options *o) {
  return sn_crop_frame(test_scope(), put(array_zeros(SN_U8, frame)), NULL, 2, 2, o);
}

TEST(cropping_refuses_a_picture_that_the_frame_does_not_hold) {
  const sn_shape frame = SN_SHAPE(6, 7);
  expect_error(crop_zeros(frame, CROP(.frame_width = 3)), SN_ERROR_SHAPE,
               "no room for 6 rows of 3 pixels in RGB");
  expect_error(crop_zeros(frame, CROP(.format = SN_FRAME_YUYV, .frame_width = 3)), SN_ERROR_SHAPE, "no room");
  expect_error(crop_zeros(frame, CROP(.format = SN_FRAME_NV12, .frame_height = 5)), SN_ERROR_SHAPE,
               "no room");
  expect_error(crop_zeros(frame, CROP(.format = SN_FRAME_NV12, .chroma_row = INT64_MAX)), SN_ERROR_SHAPE,
               "no room");
  expect_error(crop_zeros(SN_SHAPE(0, 6), NULL), SN_ERROR_SHAPE, "no room");
  expect_error(crop_zeros(SN_SHAPE(2, 2, 4), NULL), SN_ERROR_SHAPE, "rows x width x 3");
  expect_error(crop_zeros(frame, CROP(.format = 6)), SN_ERROR_ARGUMENT, "frame format");
  expect_error(crop_zeros(frame, CROP(.frame_height = -1)), SN_ERROR_ARGUMENT, "negative");
  expect_error(crop_greys(array_zeros(SN_F32, SN_SHAPE(1, 3)), 1, 1, (sn_crop_frame_options){0}),
               SN_ERROR_SHAPE, "Rx4 or Rx5");
  expect_error(crop_greys(NO_ARRAY, 0, 1, (sn_crop_frame_options){0}), SN_ERROR_ARGUMENT, "0x1 pixels");
}

static sn_tensor *crop_many(void) {
  sn_tensor *frame = put(array_random(SN_U8, SN_SHAPE(60, 80), 0, 255));
  return sn_crop_frame(test_scope(), frame, put(array_random(SN_F32, SN_SHAPE(5, 5), 0, 40)), 47, 70,
                       CROP(.format = SN_FRAME_NV12));
}

TEST(cropping_gives_the_same_bits_on_any_threads) {
  expect_same_bits_on_any_threads(crop_many);
}
