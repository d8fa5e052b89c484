#include "tests/reference/resample.h"
#include "tests/support/test.h"

#include <math.h>

#define ROI_ALIGN(...) SN_OPTIONS(sn_roi_align_options, __VA_ARGS__)

/* Some are inverted, and some reach outside. They are multiples of 1/8 plus 1/1024, so that floats hold them
 * and no sample is on the very edge, where the result jumps. */
static array random_regions(int64_t count) {
  array regions = array_zeros(SN_F32, SN_SHAPE(count, 4));
  for (int64_t i = 0; i < regions.count; i++)
    regions.data[i] = (double)(i % 4 < 2 ? random_int(-30, 60) : random_int(20, 130)) / 8 + 1.0 / 1024;
  return regions;
}

TEST_EACH_ISA(roi_align_matches_the_reference_in_both_layouts) {
  for (int round = 0; round < 150; round++) {
    sn_roi_align_options o = {sizeof o, .spatial_scale = round % 3 ? 0 : 0.5F, .samples = round % 4};
    o.pooling = (sn_roi_pooling)random_int(0, 1);
    o.unaligned = random_int(0, 1);
    sn_shape shape = random_shape(4, 4, 1, 12), bins = random_shape(2, 2, 1, 4);
    shape.dims[0] = 2;
    shape.dims[1] = round % 10 ? shape.dims[1] : 64 + round / 7;
    array x = array_random(round % 7 ? SN_F32 : SN_F16, shape, -1, round % 5 ? 1 : -0.5);
    array regions = random_regions(random_int(0, 4));
    array indices = array_random(round % 2 ? SN_I32 : SN_I64, SN_SHAPE(regions.shape.dims[0]), 0, 1.9);
    if (round % 11 == 0) indices = NO_ARRAY;
    array want = naive_roi_align(x, regions, indices, bins.dims[0], bins.dims[1], &o);
    for (o.layout = SN_NCHW; o.layout <= SN_NHWC; o.layout++) {
      sn_axes perm = o.layout == SN_NHWC ? SN_AXES(0, 2, 3, 1) : SN_AXES(0, 1, 2, 3);
      expect_close(sn_roi_align(test_scope(), put(array_transpose(x, perm)), put(regions), put(indices),
                                bins.dims[0], bins.dims[1], &o),
                   array_transpose(want, perm), 0, 1e-5);
    }
    test_end_scope();
  }
}

TEST(roi_align_takes_more_bins_and_pixels_than_one_batch_holds) {
  array x = array_random(SN_F32, SN_SHAPE(1, 2, 50, 60), 0, 1);
  array regions = ARRAY(SN_F32, SN_SHAPE(2, 4), 1.3, 0.7, 58.1, 49.2, -2500.25, 3, 2400.25, 5);
  for (int64_t bins = 1; bins < 30; bins += 19)
    expect_close(sn_roi_align(test_scope(), put(x), put_pending(regions), NULL, bins, bins, NULL),
                 naive_roi_align(x, regions, NO_ARRAY, bins, bins, ROI_ALIGN(.samples = 0)), 0, 2e-5);
}

TEST(roi_align_is_zero_for_regions_without_bounds) {
  array regions = ARRAY(SN_F32, SN_SHAPE(4, 4), NAN, 0, 1, 1, 0, 0, INFINITY, 1, -1e30, -1e30, 1e30, 1e30,
                        1e20, 0, 2e20, 1);
  sn_tensor *x = put(array_ramp(SN_F32, SN_SHAPE(1, 1, 3, 3)));
  for (int samples = 0; samples <= 2; samples += 2)
    expect_close(sn_roi_align(test_scope(), x, put(regions), NULL, 1, 1, ROI_ALIGN(.samples = samples)),
                 array_zeros(SN_F32, SN_SHAPE(4, 1, 1, 1)), 0, 1e-20);
}

static sn_tensor *align(sn_shape x, sn_shape regions, array indices, int64_t bins,
                        const sn_roi_align_options *o) {
  return sn_roi_align(test_scope(), put(array_zeros(SN_F32, x)), put(array_zeros(SN_F32, regions)),
                      put(indices), bins, bins, o);
}

TEST(roi_align_refuses_what_makes_no_sense) {
  sn_shape x = SN_SHAPE(2, 1, 3, 3), one = SN_SHAPE(1, 4);
  expect_error(align(x, one, ARRAY(SN_I64, SN_SHAPE(1), 2), 1, NULL), SN_ERROR_RANGE, "batch index 2");
  expect_error(align(x, one, ARRAY(SN_I32, SN_SHAPE(1), -1), 1, NULL), SN_ERROR_RANGE, "batch index -1");
  expect_error(align(x, one, ARRAY(SN_I64, SN_SHAPE(2), 0, 0), 1, NULL), SN_ERROR_SHAPE, "1 regions");
  expect_error(align(x, SN_SHAPE(1, 5), NO_ARRAY, 1, NULL), SN_ERROR_SHAPE, "regions is 1x5");
  expect_error(align(SN_SHAPE(1, 3, 3), one, NO_ARRAY, 1, NULL), SN_ERROR_SHAPE, "4 axes");
  expect_error(align(SN_SHAPE(1, 1, 0, 3), one, NO_ARRAY, 1, NULL), SN_ERROR_SHAPE, "no pixels");
  expect_error(align(x, one, NO_ARRAY, 0, NULL), SN_ERROR_ARGUMENT, "0x0 bins");
  expect_error(align(x, one, NO_ARRAY, 1, ROI_ALIGN(.samples = 1 << 30)), SN_ERROR_ARGUMENT, "samples");
  expect_error(align(x, one, NO_ARRAY, 1, ROI_ALIGN(.spatial_scale = NAN)), SN_ERROR_ARGUMENT,
               "spatial scale");
}

static sn_tensor *align_many(void) {
  sn_tensor *x = put(array_random(SN_F32, SN_SHAPE(1, 20, 14, 14), -1, 1));
  return sn_roi_align(test_scope(), x, put(random_regions(100)), NULL, 7, 7, NULL);
}

TEST(roi_align_gives_the_same_bits_on_any_threads) {
  expect_same_bits_on_any_threads(align_many);
}
