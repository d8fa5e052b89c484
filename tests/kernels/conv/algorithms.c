/* Each test draws shapes that lead to one of the algorithms. */
#include "tests/kernels/conv/layer.h"

#include <math.h>

/* Draws strides, dilations and pads under which the kernel fits. */
static void draw_window(layer *l, int64_t max_stride, int64_t max_dilation) {
  sn_window *window = &l->window;
  if (!random_int(0, 4))
    window->auto_pad = (sn_auto_pad)random_int(SN_AUTO_PAD_SAME_UPPER, SN_AUTO_PAD_SAME_LOWER);
  if (!l->transposed && !random_int(0, 2))
    l->options.pad_mode = random_int(0, 1) ? SN_PAD_REFLECT : SN_PAD_EDGE;
  const bool padded = random_int(0, 3);
  for (int i = 0; i < l->x.shape.rank - 2; i++) {
    window->strides[i] = random_int(1, max_stride);
    window->dilations[i] = random_int(0, 2) ? 1 : random_int(1, max_dilation);
    const int64_t size = l->x.shape.dims[i + 2], reach = (l->w.shape.dims[i + 2] - 1) * window->dilations[i];
    if (l->transposed) l->options.output_padding[i] = random_int(0, window->strides[i] - 1);
    if (window->auto_pad) continue;
    if (l->transposed) {
      const int64_t spare = (size - 1) * window->strides[i] + reach, most = spare / 2 < 3 ? spare / 2 : 3;
      window->pads_begin[i] = random_int(0, most);
      window->pads_end[i] = random_int(0, most);
      if (!random_int(0, 5)) l->options.output_size[i] = random_int(spare / 2 + 1, spare + 3);
    } else {
      window->pads_begin[i] = padded ? random_int(0, 3) : 0;
      window->pads_end[i] = (padded ? random_int(0, 3) : 0) + (reach < size ? 0 : reach + 1 - size);
    }
  }
}

static layer draw_layer(bool transposed, int64_t groups, int64_t group_in, int64_t group_out,
                        int64_t max_kernel) {
  static const int64_t longest[] = {70, 15, 6};
  const int rank = (int)random_int(1, 3);
  sn_shape x = random_shape(rank + 2, rank + 2, 1, longest[rank - 1]);
  x.dims[0] = random_int(1, 2);
  x.dims[1] = groups * group_in;
  return layer_of(transposed, x, groups * group_out,
                  random_shape(rank, rank, 1, rank == 3 && max_kernel > 3 ? 3 : max_kernel), groups);
}

static layer padded_square(sn_shape x, int64_t out_channels, int64_t kernel, int64_t stride, int64_t groups) {
  layer l = layer_of(false, x, out_channels, SN_SHAPE(kernel, kernel), groups);
  l.window = (sn_window){.strides = {stride, stride},
                         .pads_begin = {kernel / 2, kernel / 2},
                         .pads_end = {kernel / 2, kernel / 2}};
  return l;
}

TEST_EACH_ISA(general_windows_match_the_reference) {
  for (int round = 0; round < 150; round++) {
    layer l =
        draw_layer(false, random_int(0, 2) ? 1 : random_int(2, 3), random_int(1, 7), random_int(1, 20), 4);
    draw_window(&l, 3, 9);
    layer_check(l);
  }
}

TEST(a_last_axis_of_one_pixel_changes_nothing) {
  for (int round = 0; round < 24; round++) {
    const int64_t depth = round % 3 ? 1 : 4;
    layer l = layer_of(round % 2, SN_SHAPE(2, 4, depth, 20, 1), 4, SN_SHAPE(depth / 2 + 1, 3, 1),
                       round % 4 < 2 ? 1 : 4);
    l.window = (sn_window){.strides = {1, random_int(1, 2), random_int(1, 2)}, .pads_begin = {0, 1}};
    layer_check(l);
  }
}

TEST_EACH_ISA(pointwise_covers_every_width_of_panel) {
  for (int64_t channels = 1; channels <= 100; channels++)
    layer_check(draw_layer(false, 1, random_int(1, 20), channels, 1));
}

TEST_EACH_ISA(few_output_channels_fold_their_taps) {
  for (int round = 0; round < 40; round++) {
    const int64_t groups = random_int(1, 2);
    layer l = layer_of(false,
                       SN_SHAPE(random_int(1, 2), groups * random_int(6, 12), random_int(1, 5),
                                random_int(30, round ? 90 : 1500)),
                       groups * random_int(1, 4), SN_SHAPE(random_int(2, 3), random_int(3, 9)), groups);
    draw_window(&l, 1, 2);
    layer_check(l);
  }
}

TEST_EACH_ISA(depthwise_matches_with_any_multiplier) {
  for (int round = 0; round < 150; round++) {
    layer l = draw_layer(false, random_int(2, 36), 1, random_int(0, 3) ? 1 : random_int(2, 9), 5);
    draw_window(&l, 3, 9);
    layer_check(l);
  }
}

TEST_EACH_ISA(small_square_groups_match_and_keep_a_nan_to_themselves) {
  for (int round = 0; round < 45; round++) {
    const int64_t group = 4 << round % 3;
    layer l = draw_layer(round % 5 == 0, 16 * random_int(1, round % 4 ? 2 : 6) / group, group, group, 3);
    draw_window(&l, l.transposed ? 1 : 2, 4);
    l.x.data[random_int(0, l.x.count - 1)] = NAN;
    layer_check(l);
  }
}

TEST_EACH_ISA(winograd_covers_ragged_tiles_and_channels) {
  for (int round = 0; round < 50; round++) {
    const int64_t longest = round % 2 ? 22 : 6;
    layer l = layer_of(
        false, SN_SHAPE(random_int(1, 2), random_int(8, 35), random_int(3, longest), random_int(3, longest)),
        random_int(8, round % 8 ? 35 : 90), SN_SHAPE(3, 3), 1);
    draw_window(&l, 1, 1);
    layer_check(l);
  }
}

TEST_EACH_ISA(winograd_with_stride_2_covers_ragged_tiles_and_channels) {
  for (int round = 0; round < 6; round++) {
    layer l = padded_square(SN_SHAPE(1, random_int(64, 72), random_int(22, 24), random_int(18, 20)),
                            random_int(64, 80), 3, 2, 1);
    l.window.pads_begin[0] = round % 2;
    l.options.pad_mode = round % 3 ? SN_PAD_CONSTANT : SN_PAD_REFLECT;
    layer_check(l);
  }
}

TEST_EACH_ISA(transposed_with_a_kernel_of_its_stride_matches_the_reference) {
  for (int round = 0; round < 18; round++) {
    const int rank = 1 + round % 3;
    sn_shape x = random_shape(rank + 2, rank + 2, 1, 3), kernel = random_shape(rank, rank, 1, 3);
    x.dims[1] = random_int(1, 9);
    x.dims[rank + 1] = random_int(24, rank == 1 ? 300 : 30);
    layer l = layer_of(true, x, random_int(8, 20), kernel, 1);
    for (int i = 0; i < rank; i++) l.window.strides[i] = kernel.dims[i];
    layer_check(l);
  }
}

TEST_EACH_ISA(transposed_matches_the_reference) {
  for (int round = 0; round < 150; round++) {
    const bool depthwise = round % 4 == 0;
    layer l = depthwise ? draw_layer(true, random_int(2, 20), 1, random_int(0, 2) ? 1 : 2, 4)
                        : draw_layer(true, random_int(1, 2), random_int(1, 6),
                                     random_int(1, round % 25 == 1 ? 80 : 6), 4);
    draw_window(&l, round % 3 ? 3 : 1, 3);
    layer_check(l);
  }
}

/* Layers that are large enough to split into many units, in each way that there is. */
static layer large_layer(int index) {
  layer l;
  switch (index) {
  case 0: return padded_square(SN_SHAPE(1, 3, 60, 70), 24, 5, 2, 1);
  case 1: return padded_square(SN_SHAPE(2, 20, 33, 31), 40, 1, 1, 1);
  case 2: return padded_square(SN_SHAPE(1, 400, 5, 5), 200, 1, 1, 1);
  case 3: return padded_square(SN_SHAPE(1, 48, 11, 11), 136, 3, 2, 1);
  case 4: return padded_square(SN_SHAPE(1, 16, 45, 41), 16, 3, 1, 1);
  case 5: return padded_square(SN_SHAPE(1, 120, 6, 6), 136, 3, 1, 1);
  case 6: return padded_square(SN_SHAPE(1, 72, 12, 16), 88, 3, 1, 1);
  case 7: return padded_square(SN_SHAPE(1, 40, 45, 37), 40, 3, 1, 40);
  case 8: return padded_square(SN_SHAPE(1, 500, 7, 7), 500, 5, 1, 500);
  case 9: return padded_square(SN_SHAPE(1, 64, 2, 700), 64, 3, 2, 64);
  case 10: return padded_square(SN_SHAPE(1, 8, 40, 50), 3, 7, 1, 1);
  case 11: return layer_of(false, SN_SHAPE(1, 4, 6000), 10, SN_SHAPE(5), 1);
  case 13: return padded_square(SN_SHAPE(1, 80, 30, 23), 80, 3, 1, 20);
  case 12:
    l = layer_of(true, SN_SHAPE(1, 12, 30, 28), 9, SN_SHAPE(4, 4), 1);
    l.window = (sn_window){.strides = {2, 2}, .pads_begin = {1, 1}, .pads_end = {1, 1}};
    return l;
  default:
    l = layer_of(true, SN_SHAPE(1, 10, 3000), 6, SN_SHAPE(7), 1);
    l.window = (sn_window){.strides = {3}, .pads_begin = {2}};
    return l;
  }
}
enum { LARGE_LAYERS = 15 };

TEST_EACH_ISA(large_layers_match_across_their_units) {
  for (int i = 0; i < LARGE_LAYERS; i++) layer_check(large_layer(i));
}

static layer repeated;

static sn_tensor *run_repeated(void) {
  return layer_run(&repeated);
}

TEST(every_algorithm_gives_the_same_bits_on_any_threads) {
  for (int i = 0; i < LARGE_LAYERS; i++) {
    repeated = large_layer(i);
    layer_complete(&repeated);
    repeated.options.input_layout = SN_NHWC;
    expect_same_bits_on_any_threads(run_repeated);
  }
}
