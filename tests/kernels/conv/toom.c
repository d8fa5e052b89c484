/* Long kernels along one axis, which take the Toom-Cook algorithm. */
#include "kernels/dispatch/dispatch.h"
#include "kernels/ops/conv/conv.h"
#include "tests/kernels/conv/layer.h"

#include <math.h>
#include <string.h>

static layer line(int64_t in, int64_t out, int64_t length, int64_t kernel, int64_t dilation) {
  layer l = layer_of(false, SN_SHAPE(1, in, length), out, SN_SHAPE(kernel), 1);
  l.window = (sn_window){.dilations = {dilation}, .auto_pad = SN_AUTO_PAD_SAME_UPPER};
  return l;
}

static bool takes_toom(const layer *l) {
  const sn__conv_params params = {.window = l->window, .groups = 1};
  sn__op *op = sn__op_new(test_runtime(), l->transposed ? &sn__conv_transpose_class : &sn__conv_class,
                          &params, sizeof params, SN__CONV_INPUTS, 1, NULL);
  sn__op_describe_input(op, SN__CONV_X, put(l->x));
  sn__op_describe_input(op, SN__CONV_W, put_constant(l->w));
  const bool takes = sn__op_plan(op) && strstr(op->name, ".toom");
  sn__op_release(op);
  return takes;
}

TEST_EACH_ISA(toom_covers_every_kernel_dilation_and_edge) {
  for (int round = 0; round < 24; round++) {
    const int64_t kernel = 2 + round / 2, dilation = round % 5 < 2 ? 1 : random_int(2, 4);
    const int64_t length = round % 2 && kernel > 2 ? random_int(100, 130) : random_int(250, 330);
    layer l = line(random_int(45, 60), random_int(45, 60), length + 20 * dilation, kernel, dilation);
    l.window = (sn_window){
        .dilations = {dilation}, .pads_begin = {random_int(0, kernel)}, .pads_end = {random_int(0, kernel)}};
    if (round % 3 == 0) l.options.pad_mode = round % 2 ? SN_PAD_REFLECT : SN_PAD_EDGE;
    ck_assert_msg(takes_toom(&l), "round %d", round);
    layer_check(l);
  }
}

TEST_EACH_ISA(toom_runs_on_through_rows_images_and_slices_of_channels) {
  layer rows = layer_of(false, SN_SHAPE(2, 40, 3, 38), 50, SN_SHAPE(1, 7), 1);
  rows.window.auto_pad = SN_AUTO_PAD_SAME_UPPER;
  const layer layers[] = {rows, line(300, 70, 50, 3, 1), line(140, 20, 290, 9, 2), line(32, 32, 1000, 5, 40)};
  for (size_t i = 0; i < COUNT_OF(layers); i++) {
    ck_assert_msg(takes_toom(&layers[i]), "layer %zu", i);
    layer_check(layers[i]);
  }
}

TEST_EACH_ISA(toom_takes_each_phase_of_a_transposed_convolution) {
  for (int round = 0; round < 16; round++) {
    const int64_t stride = random_int(2, 5), kernel = stride * (2 + round % 4),
                  length = round < 14 ? random_int(4, 70) : 330;
    layer l = layer_of(true, SN_SHAPE(random_int(1, 2), random_int(64, 70), round == 0 ? 1 : length),
                       random_int(16, 40), SN_SHAPE(kernel), 1);
    l.window = (sn_window){.strides = {stride},
                           .pads_begin = {random_int(0, kernel / 2)},
                           .pads_end = {random_int(0, kernel / 2 - 1)}};
    if (round % 3 == 0) l.window.pads_begin[0] += round ? stride : 0;
    l.options.output_padding[0] = random_int(0, stride - 1);
    ck_assert_msg(takes_toom(&l), "round %d", round);
    layer_check(l);
  }
}

static array plain_sums(const layer *l) {
  return reference_conv(l->x, l->w, l->window, l->options);
}

/* The sum of the magnitudes in each result's own window, which is all that may bear on its error. */
static array window_sizes(layer l) {
  const array x = l.x;
  l.x = array_zeros(SN_F32, x.shape);
  l.w = array_random(SN_F32, l.w.shape, 1, 1);
  for (int64_t i = 0; i < x.count; i++) l.x.data[i] = fabs(x.data[i]);
  return plain_sums(&l);
}

TEST_EACH_ISA(toom_keeps_damage_to_the_windows_that_hold_it) {
  enum { LENGTH = 200, CHANNELS = 48 };
  static const double damages[] = {NAN, INFINITY, -3e38, 1e9};
  static const int64_t kernels[] = {2, 3, 4, 5, 7, 11};
  for (size_t round = 0; round < COUNT_OF(kernels); round++) {
    layer l = line(CHANNELS, 2 * CHANNELS, LENGTH, kernels[round], 1 + round % 2);
    ck_assert(takes_toom(&l));
    for (size_t i = 0; i < COUNT_OF(damages); i++) l.x.data[i * LENGTH + 15 + 37 * i] = (float)damages[i];
    for (int64_t i = 0; i < CHANNELS * 27; i++) l.x.data[i / 27 * LENGTH + 161 + i % 27] = 0;
    const array want = plain_sums(&l), got = get(layer_run(&l)), sizes = window_sizes(l);
    for (int64_t i = 0; i < want.count; i++) {
      const double y = got.data[i], expected = want.data[i];
      if (isfinite(expected) ? !(fabs(y - expected) <= 1e-6 * sizes.data[i])
          : isnan(expected)  ? !isnan(y)
                             : y != expected)
        ck_abort_msg("with %d taps, element %d is %g, and not %g", (int)kernels[round], (int)i, y, expected);
    }
  }
}

TEST_EACH_ISA(toom_does_not_overflow_where_direct_sums_would_not) {
  layer l = line(32, 32, 200, 5, 1);
  for (int64_t i = 0; i < l.x.count; i++) l.x.data[i] *= 0x1p-8;
  l.w.data[4] = 0x1p127;
  ck_assert(takes_toom(&l));
  expect_close(layer_run(&l), plain_sums(&l), 1e-4, 2e-5);
}

TEST_EACH_ISA(toom_leaves_filters_that_count_exact) {
  layer l = line(32, 40, 200, 5, 1);
  for (int64_t i = 0; i < l.x.count; i++) l.x.data[i] = (double)random_int(-9, 9);
  for (int64_t i = 0; i < l.w.count; i++) l.w.data[i] = i < 32 * 32 * 5 ? (double)random_int(-3, 3) : 0.125;
  ck_assert(takes_toom(&l));
  expect_equal(layer_run(&l), plain_sums(&l));
}

/* Filter 0 ignores half of the channels, or its first two taps, and all that it does see of a stretch is
 * zeros. */
TEST_EACH_ISA(toom_keeps_a_hole_that_only_one_filter_sees) {
  enum { LENGTH = 200, CHANNELS = 32, TAPS = 5, HOLE = 100 };
  for (int by_tap = 0; by_tap < 2; by_tap++) {
    for (int hole = HOLE; hole < HOLE + 4; hole++) {
      layer l = line(CHANNELS, 40, LENGTH, TAPS, 1);
      for (int i = 0; i < CHANNELS * TAPS; i++)
        if (by_tap ? i % TAPS < 2 : i / TAPS >= CHANNELS / 2) l.w.data[i] = 0;
      for (int c = 0; c < (by_tap ? CHANNELS : CHANNELS / 2); c++)
        for (int tap = by_tap ? 2 : 0; tap < TAPS; tap++) l.x.data[c * LENGTH + hole - TAPS / 2 + tap] = 0;
      ck_assert(takes_toom(&l));
      ck_assert_double_eq(get(layer_run(&l)).data[hole], 0);
    }
  }
}

TEST_EACH_ISA(a_leaky_relu_on_the_input_has_the_bits_of_a_separate_one) {
  const layer layers[] = {line(33, 40, 200, 3, 2), line(32, 32, 300, 7, 1), line(9, 1, 300, 7, 1),
                          line(5, 12, 9, 1, 1)};
  for (const layer *l = layers; l < layers + COUNT_OF(layers); l++) {
    sn_scope *s = test_scope();
    const sn_activation leak = {SN_UNARY_LEAKY_RELU, 0.1F};
    sn__conv_params params = {.window = l->window, .groups = 1};
    l->x.data[4] = -INFINITY;
    sn_tensor *x = put(l->x), *w = put_constant(l->w);
    const array want = get(sn_conv(s, sn_activate(s, x, leak), w, NULL, &l->window, NULL));
    params.input_activation = leak;
    expect_equal(
        sn__submit(s, &sn__conv_class, &params, sizeof params, SN__INPUTS(x, w, NULL, NULL, NULL, NULL)),
        want);
  }
}

static layer repeated;

static sn_tensor *run_repeated(void) {
  return layer_run(&repeated);
}

TEST(toom_gives_the_same_bits_on_any_threads) {
  for (int round = 0; round < 2; round++) {
    repeated = round ? line(32, 70, 1500, 7, 3) : line(64, 100, 330, 3, 1);
    repeated.x.data[100] = 1e9;
    ck_assert(takes_toom(&repeated));
    expect_same_bits_on_any_threads(run_repeated);
  }
}
