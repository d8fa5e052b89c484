#include "tests/reference/resample.h"
#include "tests/support/test.h"

#include <math.h>

#define GRID_SAMPLE(...) SN_OPTIONS(sn_grid_sample_options, __VA_ARGS__)

static array in_layout(array x, sn_layout layout) {
  sn_axes perm = {x.shape.rank};
  for (int axis = 1; axis < perm.count; axis++) perm.axes[axis] = axis % (perm.count - 1) + 1;
  return layout == SN_NHWC ? array_transpose(x, perm) : x;
}

/* Half of the coordinates are eighths, which fall on pixels, on edges and on ties. */
static array random_grid(sn_dtype dtype, int rank, int64_t images, int64_t longest) {
  sn_shape shape = random_shape(rank, rank, 1, longest);
  shape.dims[0] = images;
  shape.dims[rank - 1] = rank - 2;
  double reach = random_int(0, 2) ? 1.2 : 7;
  array grid = array_random(dtype, shape, -reach, reach);
  for (int64_t i = 0; i < grid.count; i++)
    if (random_int(0, 1)) grid.data[i] = round(grid.data[i] * 8) / 8;
  return grid;
}

TEST_EACH_ISA(grid_sample_matches_the_reference_in_every_mode) {
  for (int round = 0; round < 216; round++) {
    sn_grid_sample_options o = {sizeof o, .interpolation = round % 3, .padding = round / 3 % 3,
                                .align_corners = round / 9 % 2};
    int axes = (int[]){2, 1, 2, 3, 2, 4}[round / 18 % 6];
    sn_shape shape = random_shape(axes + 2, axes + 2, 1, axes > 2 ? 4 : 9);
    shape.dims[0] = random_int(0, 9) ? random_int(1, 2) : 0;
    if (axes == 1) shape.dims[1] = random_int(1, 83);
    array x = array_random(round % 5 ? SN_F32 : SN_BF16, shape, -1, 1);
    array grid =
        random_grid(round % 7 ? SN_F32 : SN_F16, shape.rank, shape.dims[0], (int[]){40, 24, 5, 3}[axes - 1]);
    array want = naive_grid_sample(x, grid, &o);
    for (o.layout = SN_NCHW; o.layout <= SN_NHWC; o.layout++)
      expect_close(sn_grid_sample(test_scope(), put(in_layout(x, o.layout)), put(grid), &o),
                   in_layout(want, o.layout), 0, 1e-5);
    test_end_scope();
  }
}

TEST_EACH_ISA(grid_sample_takes_coordinates_without_bounds) {
  sn_tensor *x = put(ARRAY(SN_F32, SN_SHAPE(1, 1, 2), 3, 5));
  sn_tensor *grid =
      put_pending(ARRAY(SN_F32, SN_SHAPE(1, 5, 1), NAN, INFINITY, -INFINITY, 0x1p100, -0x1p100));
  sn_shape shape = SN_SHAPE(1, 1, 5);
  expect_equal(sn_grid_sample(test_scope(), x, grid, NULL), array_zeros(SN_F32, shape));
  expect_equal(sn_grid_sample(test_scope(), x, grid, GRID_SAMPLE(.padding = SN_GRID_BORDER)),
               ARRAY(SN_F32, shape, 0, 5, 3, 5, 3));
  array reflected = get(sn_grid_sample(test_scope(), x, grid, GRID_SAMPLE(.padding = SN_GRID_REFLECT)));
  for (int i = 0; i < 5; i++) ck_assert(i < 3 ? reflected.data[i] == 0 : fabs(reflected.data[i] - 4) <= 1);
}

TEST_EACH_ISA(zero_padding_does_not_read_the_image) {
  sn_tensor *x = put(ARRAY(SN_F32, SN_SHAPE(1, 1, 2, 2), NAN, INFINITY, NAN, 8));
  sn_tensor *grid = put(ARRAY(SN_F32, SN_SHAPE(1, 1, 3, 2), 1, 1, -3, 0, 1, -1));
  expect_equal(sn_grid_sample(test_scope(), x, grid, NULL),
               ARRAY(SN_F32, SN_SHAPE(1, 1, 1, 3), 2, 0, INFINITY));
}

static sn_tensor *sample(sn_dtype dtype, sn_shape x, sn_shape grid, const sn_grid_sample_options *o) {
  return sn_grid_sample(test_scope(), put(array_zeros(dtype, x)), put(array_zeros(SN_F32, grid)), o);
}

TEST(grid_sample_refuses_what_makes_no_sense) {
  sn_shape x = SN_SHAPE(1, 1, 3, 3), grid = SN_SHAPE(1, 2, 2, 2);
  expect_error(sample(SN_I32, x, grid, NULL), SN_ERROR_TYPE, "i32");
  expect_error(sample(SN_F32, SN_SHAPE(3, 3), grid, NULL), SN_ERROR_SHAPE, "a spatial axis");
  expect_error(sample(SN_F32, x, SN_SHAPE(1, 2, 2, 3), NULL), SN_ERROR_SHAPE, "2 coordinates");
  expect_error(sample(SN_F32, x, SN_SHAPE(2, 2, 2, 2), NULL), SN_ERROR_SHAPE, "1 images");
  expect_error(sample(SN_F32, SN_SHAPE(1, 1, 3, 0), grid, NULL), SN_ERROR_SHAPE, "no pixels");
  expect_error(sample(SN_F32, x, grid, GRID_SAMPLE(.padding = 3)), SN_ERROR_ARGUMENT, "padding");
  expect_error(sample(SN_F32, x, grid, GRID_SAMPLE(.interpolation = 3)), SN_ERROR_ARGUMENT, "interpolation");
  expect_error(sample(SN_F32, x, grid, GRID_SAMPLE(.layout = 2)), SN_ERROR_ARGUMENT, "layout");
}

static sn_tensor *sample_large(void) {
  sn_tensor *x = put(array_random(SN_F32, SN_SHAPE(2, 5, 30, 30), -1, 1));
  return sn_grid_sample(test_scope(), x, put(array_random(SN_F32, SN_SHAPE(2, 70, 90, 2), -1.1, 1.1)), NULL);
}

TEST(grid_sample_gives_the_same_bits_on_any_threads) {
  expect_same_bits_on_any_threads(sample_large);
}

TEST(affine_grid_maps_the_centres_or_the_corners_of_pixels) {
  for (int round = 0; round < 12; round++) {
    int axes = 2 + round % 2;
    bool align_corners = round & 2;
    sn_shape size = random_shape(axes + 2, axes + 2, 2, 4), shape = {axes + 2, {size.dims[0]}};
    if (round < 4) size.dims[axes + 1] = 300;
    for (int i = 1; i <= axes; i++) shape.dims[i] = size.dims[i + 1];
    shape.dims[axes + 1] = axes;
    array theta = array_random(round % 3 ? SN_F32 : SN_F64, SN_SHAPE(size.dims[0], axes, axes + 1), -1, 1);
    array want = array_zeros(theta.dtype, shape);
    for (int64_t i = 0; i < want.count; i++) {
      int64_t at[SN_MAX_RANK];
      array_coordinates(&shape, i, at);
      const double *map = theta.data + (at[0] * axes + at[axes + 1]) * (axes + 1);
      want.data[i] = map[axes];
      for (int k = 0; k < axes; k++) {
        double place = (double)at[axes - k], length = (double)shape.dims[axes - k];
        want.data[i] +=
            map[k] * (align_corners ? 2 * place / (length - 1) - 1 : (2 * place + 1) / length - 1);
      }
    }
    expect_close(sn_affine_grid(test_scope(), put(theta), size, align_corners), want, 2e-7, 1e-12);
  }
  expect_error(
      sn_affine_grid(test_scope(), put(array_zeros(SN_F32, SN_SHAPE(1, 2, 3))), SN_SHAPE(2, 1, 4, 4), false),
      SN_ERROR_SHAPE, "2x2x3");
}
