#include "tests/support/test.h"

static void check_col2im(sn_dtype dtype, sn_shape image, const sn_window *w) {
  sn_shape taps = {image.rank}, blocks = {image.rank}, shape = {image.rank + 2, {2, random_int(1, 2)}};
  for (int k = 0; k < image.rank; k++) {
    int64_t padded = image.dims[k] + w->pads_begin[k] + w->pads_end[k];
    taps.dims[k] = w->kernel[k];
    blocks.dims[k] = (padded - (w->kernel[k] - 1) * w->dilations[k] - 1) / w->strides[k] + 1;
    shape.dims[k + 2] = image.dims[k];
  }
  int64_t tap_count = sn_shape_count(taps), block_count = sn_shape_count(blocks);
  array x = array_zeros(dtype, SN_SHAPE(2, shape.dims[1] * tap_count, block_count)),
        want = array_zeros(dtype, shape);
  for (int64_t i = 0; i < x.count; i++) {
    int64_t tap[SN_MAX_RANK], at[SN_MAX_RANK];
    array_coordinates(&taps, i / block_count % tap_count, tap);
    array_coordinates(&blocks, i % block_count, at);
    bool inside = true;
    for (int k = 0; k < image.rank; k++) {
      at[k] = at[k] * w->strides[k] + tap[k] * w->dilations[k] - w->pads_begin[k];
      inside &= at[k] >= 0 && at[k] < image.dims[k];
    }
    x.data[i] = (double)random_int(0, 4);
    int64_t channel = i / block_count / tap_count;
    if (inside) want.data[channel * sn_shape_count(image) + array_index(&image, at)] += x.data[i];
  }
  expect_equal(sn_col2im(test_scope(), put(x), image, w), want);
  test_end_scope();
}

TEST(col2im_adds_each_tap_of_each_block_where_it_came_from) {
  for (int round = 0; round < 80; round++) {
    sn_shape image = random_shape(1, 3, 5, 9);
    sn_window window = {0};
    for (int k = 0; k < image.rank; k++) {
      window.kernel[k] = random_int(1, 3);
      window.strides[k] = random_int(1, 3);
      window.dilations[k] = random_int(1, 2);
      window.pads_begin[k] = random_int(0, 2);
      window.pads_end[k] = random_int(0, 2);
    }
    check_col2im(round % 2 ? SN_F32 : (sn_dtype)random_int(SN_F32, SN_U64), image, &window);
  }
}

TEST(col2im_cuts_long_rows_and_tall_images_into_pieces) {
  check_col2im(SN_F32, SN_SHAPE(301, 60),
               &(sn_window){.kernel = {3, 2}, .strides = {1, 1}, .dilations = {2, 1}});
  check_col2im(SN_F32, SN_SHAPE(20000),
               &(sn_window){.kernel = {64}, .strides = {16}, .dilations = {1}, .pads_begin = {5}});
}

TEST(col2im_adds_a_large_kernel_in_bands_of_taps) {
  check_col2im(SN_F32, SN_SHAPE(3, 101, 112),
               &(sn_window){.kernel = {3, 101, 111}, .strides = {1, 1, 1}, .dilations = {1, 1, 1}});
}

TEST(col2im_refuses_the_wrong_number_of_blocks) {
  sn_tensor *x = put(array_zeros(SN_F32, SN_SHAPE(1, 4, 5)));
  expect_error(sn_col2im(test_scope(), x, SN_SHAPE(3, 3), &(sn_window){.kernel = {2, 2}}), SN_ERROR_SHAPE,
               "4 blocks of 4 taps");
}
