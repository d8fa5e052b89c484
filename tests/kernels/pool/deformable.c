#include "tests/support/onnx.h"

#include <math.h>
#include <stdio.h>

/* Every axis has a stride of 2, a dilation of 2 and pads of 2. */
typedef struct layer {
  array x, w, offsets, bias, mask;
  sn_shape image, kernel, out;
  int groups, offset_groups;
} layer;

static double interpolate(const layer *l, const double *plane, const double *place) {
  double sum = 0;
  for (int corner = 0; corner < 1 << l->image.rank; corner++) {
    int64_t at[SN_MAX_RANK];
    double weight = 1;
    for (int k = 0; k < l->image.rank; k++) {
      at[k] = (int64_t)floor(place[k]) + (corner >> k & 1);
      weight *= at[k] >= 0 && at[k] < l->image.dims[k] ? 1 - fabs(place[k] - (double)at[k]) : 0;
    }
    if (weight != 0) sum += weight * plane[array_index(&l->image, at)];
  }
  return sum;
}

static double sample(const layer *l, int64_t image, int64_t channel, int64_t tap, int64_t pixel) {
  int64_t channels = l->x.shape.dims[1], pixels = sn_shape_count(l->out), taps[SN_MAX_RANK], at[SN_MAX_RANK];
  int64_t field =
      (image * channels + channel) / (channels / l->offset_groups) * sn_shape_count(l->kernel) + tap;
  double place[SN_MAX_RANK] = {0};
  array_coordinates(&l->kernel, tap, taps);
  array_coordinates(&l->out, pixel, at);
  for (int k = 0; k < l->image.rank; k++)
    place[k] =
        2 * (double)(at[k] + taps[k] - 1) + l->offsets.data[(field * l->image.rank + k) * pixels + pixel];
  double value = interpolate(l, l->x.data + (image * channels + channel) * sn_shape_count(l->image), place);
  return l->mask.data ? value * l->mask.data[field * pixels + pixel] : value;
}

static sn_shape with_leading(int64_t first, int64_t second, sn_shape rest) {
  sn_shape shape = {rest.rank + 2, {first, second}};
  for (int k = 0; k < rest.rank; k++) shape.dims[k + 2] = rest.dims[k];
  return shape;
}

static array naive_deformable(const layer *l) {
  int64_t filters = l->w.shape.dims[0], group_in = l->w.shape.dims[1], group_out = filters / l->groups;
  int64_t taps = sn_shape_count(l->kernel), pixels = sn_shape_count(l->out), channels = l->x.shape.dims[1];
  array y = array_zeros(SN_F32, with_leading(2, filters, l->out));
  for (int64_t i = 0; i < y.count && l->bias.data; i++) y.data[i] = l->bias.data[i / pixels % filters];
  for (int64_t i = 0; i < 2 * channels * taps * pixels; i++) {
    int64_t pixel = i % pixels, tap = i / pixels % taps, channel = i / pixels / taps % channels;
    int64_t image = i / pixels / taps / channels, first = channel / group_in * group_out;
    double value = sample(l, image, channel, tap, pixel);
    for (int64_t f = first; f < first + group_out; f++)
      y.data[(image * filters + f) * pixels + pixel] +=
          value * l->w.data[(f * group_in + channel % group_in) * taps + tap];
  }
  return y;
}

static layer random_layer(sn_shape image, sn_shape kernel, int64_t channels, int64_t filters, int groups,
                          int offset_groups) {
  layer l = {
      .image = image, .kernel = kernel, .out = image, .groups = groups, .offset_groups = offset_groups};
  for (int k = 0; k < image.rank; k++) l.out.dims[k] = (image.dims[k] + 5 - 2 * kernel.dims[k]) / 2 + 1;
  int64_t fields = offset_groups * sn_shape_count(kernel);
  l.x = array_random(SN_F32, with_leading(2, channels, image), -1, 1);
  l.w = array_random(SN_F32, with_leading(filters, channels / groups, kernel), -1, 1);
  l.offsets = array_random(SN_F32, with_leading(2, fields * image.rank, l.out), -2, 2);
  if (random_int(0, 1)) l.bias = array_random(SN_F32, SN_SHAPE(filters), -1, 1);
  if (random_int(0, 1)) l.mask = array_random(SN_F32, with_leading(2, fields, l.out), 0, 1);
  return l;
}

static sn_tensor *run_layer(const layer *l) {
  static const char *const twos[] = {"", "2", "2,2", "2,2,2"};
  const char *each = twos[l->image.rank];
  char inputs[32], attributes[128];
  onnx_graph *g = onnx_begin(19);
  onnx_input(g, "x", l->x);
  onnx_constant(g, "w", l->w);
  onnx_input(g, "offsets", l->offsets);
  if (l->bias.data) onnx_constant(g, "b", l->bias);
  if (l->mask.data) onnx_input(g, "m", l->mask);
  snprintf(inputs, sizeof inputs, "x,w,offsets,%s,%s", l->bias.data ? "b" : "", l->mask.data ? "m" : "");
  snprintf(attributes, sizeof attributes, "strides=[%s] dilations=[%s] pads=[%s,%s] group=%d offset_group=%d",
           each, each, each, each, l->groups, l->offset_groups);
  onnx_node(g, "DeformConv", inputs, "y", attributes);
  return onnx_run(g, "y")[0];
}

TEST_EACH_ISA(deformable_convolution_matches_for_any_axes_and_groups) {
  for (int round = 0; round < 18; round++) {
    int rank = round % 3 + 1, groups = (int)random_int(1, 3);
    layer l = random_layer(random_shape(rank, rank, 1, 8 - rank), random_shape(rank, rank, 1, 3),
                           6 * random_int(1, 3), groups * random_int(1, 9), groups, (int)random_int(1, 3));
    expect_close(run_layer(&l), naive_deformable(&l), 0, 1e-4);
    test_end_scope();
  }
}

TEST(deformable_convolution_shares_out_pixels_and_filters) {
  layer l = random_layer(SN_SHAPE(20, 21), SN_SHAPE(3, 3), 32, 270, 1, 2);
  expect_close(run_layer(&l), naive_deformable(&l), 0, 2e-4);
}

TEST(deformable_convolution_reads_zero_at_wild_offsets_and_checks_their_shape) {
  layer l = random_layer(SN_SHAPE(3), SN_SHAPE(3), 1, 1, 1, 1);
  l.x.data[0] = NAN;
  l.bias = NO_ARRAY;
  for (int i = 0; i < l.offsets.count; i++) l.offsets.data[i] = i % 2 ? NAN : i % 4 ? 1e30 : -INFINITY;
  expect_equal(run_layer(&l), array_zeros(SN_F32, SN_SHAPE(2, 1, 2)));
  l.offsets = array_zeros(SN_F32, SN_SHAPE(2, 3, 1));
  expect_error(run_layer(&l), SN_ERROR_SHAPE, "should be 2x3x2");
}
