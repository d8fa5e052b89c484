#include "tests/support/onnx.h"
#include "tests/reference/resample.h"

#define RESIZE(...) SN_OPTIONS(sn_resize_options, __VA_ARGS__)

/* One node on `x`, with the constants "a" and "b", and the empty one "none". */
static sn_tensor *run_node(int opset, const char *op, const char *inputs, const char *attributes, array x,
                           array a, array b) {
  onnx_graph *g = onnx_begin(opset);
  onnx_input(g, "x", x);
  onnx_constant(g, "none", array_zeros(SN_F32, SN_SHAPE(0)));
  if (a.data) onnx_constant(g, "a", a);
  if (b.data) onnx_constant(g, "b", b);
  onnx_node(g, op, inputs, "y", attributes);
  return onnx_run(g, "y")[0];
}

static array four_values(void) {
  return ARRAY(SN_F32, SN_SHAPE(1, 4), 0, 2, 4, 8);
}

static array scales(double last) {
  return ARRAY(SN_F32, SN_SHAPE(2), 1, last);
}

TEST(upsample_and_resize_10_are_asymmetric) {
  array x = four_values(), linear = ARRAY(SN_F32, SN_SHAPE(1, 8), 0, 1, 2, 3, 4, 6, 8, 8);
  expect_equal(run_node(7, "Upsample", "x", "mode='linear' scales=[1.0,2.0]", x, NO_ARRAY, NO_ARRAY), linear);
  expect_equal(run_node(9, "Upsample", "x,a", "mode='bilinear'", x, scales(2), NO_ARRAY), linear);
  expect_equal(run_node(10, "Resize", "x,a", "mode='linear'", x, scales(2), NO_ARRAY), linear);
}

TEST(resize_10_rounds_down_to_grow_and_up_to_shrink) {
  array x = four_values();
  expect_equal(run_node(10, "Resize", "x,a", "", x, scales(1.5), NO_ARRAY),
               ARRAY(SN_F32, SN_SHAPE(1, 6), 0, 0, 2, 4, 4, 8));
  expect_equal(run_node(10, "Resize", "x,a", "", x, scales(0.75), NO_ARRAY),
               ARRAY(SN_F32, SN_SHAPE(1, 3), 0, 4, 8));
}

TEST(resize_11_takes_empty_tensors_for_inputs_left_out) {
  array sizes = ARRAY(SN_I64, SN_SHAPE(2), 1, 2);
  expect_equal(run_node(11, "Resize", "x,none,none,a",
                        "coordinate_transformation_mode='tf_half_pixel_for_nn'", four_values(), sizes,
                        NO_ARRAY),
               ARRAY(SN_F32, SN_SHAPE(1, 2), 2, 8));
}

TEST(resize_13_crops_and_extrapolates) {
  array roi = ARRAY(SN_F64, SN_SHAPE(4), 0, 0.5, 1, 1.5), sizes = ARRAY(SN_I64, SN_SHAPE(2), 1, 3);
  expect_equal(
      run_node(13, "Resize", "x,a,,b",
               "mode='linear' coordinate_transformation_mode='tf_crop_and_resize' extrapolation_value=7.0",
               four_values(), roi, sizes),
      ARRAY(SN_F32, SN_SHAPE(1, 3), 3, 8, 7));
}

TEST(resize_18_takes_axes_and_an_aspect_ratio) {
  array x = array_random(SN_F32, SN_SHAPE(8, 2, 12), -1, 1);
  const char *attributes = "mode='cubic' cubic_coeff_a=-0.5 antialias=1 exclude_outside=1 axes=[-1,0] "
                           "keep_aspect_ratio_policy='not_larger'";
  expect_close(run_node(18, "Resize", "x,,,a", attributes, x, ARRAY(SN_I64, SN_SHAPE(2), 6, 6), NO_ARRAY),
               naive_resize(x, (int64_t[]){4, 6}, NULL,
                            RESIZE(.axes = SN_AXES(0, 2), .interpolation = SN_INTERPOLATE_CUBIC,
                                   .cubic_a = -0.5F, .antialias = true, .exclude_outside = true)),
               0, 2e-6);
}

TEST(resize_nodes_need_one_list_of_the_right_length) {
  array x = four_values(), one = ARRAY(SN_F32, SN_SHAPE(1), 2);
  expect_error(run_node(13, "Resize", "x", "", x, NO_ARRAY, NO_ARRAY), SN_ERROR_ARGUMENT, "neither");
  expect_error(run_node(13, "Resize", "x,,a,b", "", x, scales(2), ARRAY(SN_I64, SN_SHAPE(2), 1, 2)),
               SN_ERROR_ARGUMENT, "both");
  expect_error(run_node(13, "Resize", "x,,a", "", x, one, NO_ARRAY), SN_ERROR_SHAPE, "1 scales for 2 axes");
  expect_error(run_node(13, "Resize", "x,,a", "coordinate_transformation_mode='tf_crop_and_resize'", x,
                        scales(2), NO_ARRAY),
               SN_ERROR_SHAPE, "roi has 0 values");
}

TEST(roi_align_shifts_by_half_a_pixel_from_opset_16) {
  array x = array_random(SN_F32, SN_SHAPE(2, 3, 6, 7), -1, 1);
  array regions = ARRAY(SN_F32, SN_SHAPE(1, 4), 1, 2, 9, 8), indices = ARRAY(SN_I64, SN_SHAPE(1), 1);
  for (int opset = 10; opset <= 22; opset += 6) {
    sn_roi_align_options o = {sizeof o, .spatial_scale = 0.5F, .samples = 3, .pooling = SN_ROI_MAX,
                              .unaligned = opset < 16};
    expect_close(run_node(opset, "RoiAlign", "x,a,b",
                          "mode='max' output_height=2 output_width=3 sampling_ratio=3 spatial_scale=0.5", x,
                          regions, indices),
                 naive_roi_align(x, regions, indices, 2, 3, &o), 0, 1e-5);
  }
}

TEST(grid_sample_renames_its_modes_at_opset_20) {
  array x = array_random(SN_F32, SN_SHAPE(1, 2, 4, 5), -1, 1),
        grid = array_random(SN_F32, SN_SHAPE(1, 3, 3, 2), -2, 2);
  array want = naive_grid_sample(
      x, grid,
      SN_OPTIONS(sn_grid_sample_options, .interpolation = SN_INTERPOLATE_CUBIC, .padding = SN_GRID_REFLECT));
  expect_close(
      run_node(16, "GridSample", "x,a", "mode='bicubic' padding_mode='reflection'", x, grid, NO_ARRAY), want,
      0, 1e-5);
  expect_close(run_node(20, "GridSample", "x,a", "mode='cubic' padding_mode='reflection'", x, grid, NO_ARRAY),
               want, 0, 1e-5);
}

/* A model whose image `c` is `x` after a convolution that changes nothing, so the passes keep it
 * channels-last. */
static onnx_graph *begin_channels_last(array x) {
  int64_t channels = x.shape.dims[1];
  array identity = array_zeros(SN_F32, SN_SHAPE(channels, channels, 1, 1));
  for (int64_t i = 0; i < channels; i++) identity.data[i * channels + i] = 1;
  onnx_graph *g = onnx_begin(19);
  onnx_input(g, "x", x);
  onnx_constant(g, "w", identity);
  onnx_node(g, "Conv", "x,w", "c", "");
  return g;
}

TEST(resize_runs_channels_last_into_a_concat) {
  for (int64_t channels = 3; channels < 30; channels += 17) {
    array x = array_random(SN_F32, SN_SHAPE(1, channels, 5, 6), -1, 1);
    onnx_graph *g = begin_channels_last(x);
    onnx_constant(g, "scales", ARRAY(SN_F32, SN_SHAPE(4), 1, 1, 2, 3));
    onnx_node(g, "Resize", "c,,scales", "nearest", "");
    onnx_node(g, "Resize", "c,,scales", "linear", "mode='linear'");
    onnx_node(g, "Concat", "linear,nearest", "both", "axis=1");
    onnx_node(g, "MaxPool", "both", "y", "kernel_shape=[1,1]");
    array want = array_zeros(SN_F32, SN_SHAPE(1, 2 * channels, 10, 18));
    for (sn_interpolation how = 0; how <= SN_INTERPOLATE_NEAREST; how++) {
      array half =
          naive_resize(x, (int64_t[]){10, 18}, NULL, RESIZE(.axes = SN_AXES(2, 3), .interpolation = how));
      for (int64_t i = 0; i < half.count; i++) want.data[how * half.count + i] = half.data[i];
    }
    expect_close(onnx_run(g, "y")[0], want, 0, 2e-6);
  }
}

TEST(sampling_ops_run_channels_last) {
  array x = array_random(SN_F32, SN_SHAPE(1, 20, 5, 6), -1, 1),
        grid = array_random(SN_F32, SN_SHAPE(1, 3, 4, 2), -1, 1);
  array regions = ARRAY(SN_F32, SN_SHAPE(1, 4), 1, 0, 5, 4), indices = array_zeros(SN_I64, SN_SHAPE(1));
  onnx_graph *g = begin_channels_last(x);
  onnx_constant(g, "grid", grid);
  onnx_constant(g, "regions", regions);
  onnx_constant(g, "indices", indices);
  onnx_node(g, "GridSample", "c,grid", "sampled", "");
  onnx_node(g, "RoiAlign", "c,regions,indices", "pooled", "output_height=2 output_width=3");
  sn_tensor **y = onnx_run(g, "sampled,pooled");
  expect_close(y[0], naive_grid_sample(x, grid, &(sn_grid_sample_options){0}), 0, 1e-5);
  expect_close(y[1], naive_roi_align(x, regions, indices, 2, 3, &(sn_roi_align_options){0}), 0, 1e-5);
}
