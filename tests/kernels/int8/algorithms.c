/* Each algorithm against the naive sums, over remainders, windows and the extreme codes. */
#include "kernels/dispatch/dispatch.h"
#include "kernels/ops/int8/int8.h"
#include "kernels/ops/quantised/panels.h"
#include "tests/kernels/int8/layer.h"

#include <string.h>

static const sn_window same = {.auto_pad = SN_AUTO_PAD_SAME_UPPER};

/* The op that would run a layer. The caller releases it. */
static sn__op *planned(const layer *l, sn_tensor *w) {
  const sn__int8_conv_params params = {.window = l->window, .groups = l->options.groups};
  sn__op *op =
      sn__op_new(test_runtime(), &sn__int8_conv_class, &params, sizeof params, SN__INT8_INPUTS, 1, NULL);
  sn__op_describe_input(op, SN__INT8_X, put(l->x));
  sn__op_describe_input(op, SN__INT8_W, w);
  ck_assert(sn__op_plan(op));
  return op;
}

/* Winograd's is only for instruction sets that widen their bytes. It is asked of about 32 filters, which fill
 * its panels on each of those. */
static void expect_algorithm(const layer *l, const char *name) {
  sn__op *op = planned(l, put_constant(l->w));
  if (strstr(name, "winograd") && sn__igemm_kernels_for(sn__op_integer_isa(op))->a_bytes == 1)
    name = "direct";
  ck_assert_str_eq(strchr(op->name, '.') + 1, name);
  sn__op_release(op);
}

static layer random_window(int rank, int64_t channels, int64_t filters, int64_t groups) {
  sn_shape x = {rank + 2, {random_int(1, 2), channels}}, kernel = {rank};
  sn_window window = {0};
  for (int i = 0; i < rank; i++) {
    kernel.dims[i] = random_int(1, rank == 3 ? 3 : 5);
    window.strides[i] = random_int(0, 1) ? 1 : random_int(2, 4);
    window.dilations[i] = random_int(0, 2) ? 1 : random_int(2, 3);
    window.pads_begin[i] = random_int(0, 1) * random_int(0, 4);
    window.pads_end[i] = random_int(0, 1) * random_int(0, 4);
    const int64_t reach =
        (kernel.dims[i] - 1) * window.dilations[i] + 1 - window.pads_begin[i] - window.pads_end[i];
    x.dims[i + 2] = sn__max(reach, 1) + random_int(0, rank == 1 ? 80 : rank == 2 ? 8 : 2);
  }
  layer l = layer_of(x, filters, kernel, groups);
  l.window = window;
  return l;
}

TEST_EACH_ISA(direct_takes_any_window) {
  for (int round = 0; round < 45; round++) {
    const int64_t groups = random_int(0, 1) ? 1 : random_int(2, 4);
    layer_check(random_window(1 + round % 3, groups * random_int(1, 5), groups * random_int(2, 5), groups));
  }
}

TEST_EACH_ISA(pointwise_takes_every_remainder_of_filters_and_channels) {
  for (int64_t filters = 1; filters <= 81; filters++)
    layer_check(
        layer_of(SN_SHAPE(1 + filters % 2, 1 + filters % 37, 1 + filters % 13), filters, SN_SHAPE(1), 1));
}

TEST_EACH_ISA(groups_lie_side_by_side_in_a_tile) {
  const int64_t sizes[][3] = {{20, 4, 4}, {70, 2, 1}, {9, 1, 9}, {3, 8, 24}, {2, 3, 70}};
  for (size_t i = 0; i < COUNT_OF(sizes); i++) {
    const int64_t groups = sizes[i][0];
    layer_check(
        layer_of(SN_SHAPE(1, groups * sizes[i][1], 4, 5), groups * sizes[i][2], SN_SHAPE(2, 2), groups));
  }
}

TEST_EACH_ISA(long_rows_and_heavy_weights_are_cut_into_bands) {
  layer l = layer_of(SN_SHAPE(1, 3, 2500), 5, SN_SHAPE(3), 1);
  l.window = (sn_window){.dilations = {5}, .pads_begin = {5}, .pads_end = {5}};
  layer_check(l);
  layer_check(layer_of(SN_SHAPE(1, 2, 40, 70), 3, SN_SHAPE(2, 2), 1));
  layer_check(layer_of(SN_SHAPE(1, 1030, 3), 200, SN_SHAPE(1), 1));
}

/* Each 16 filters get codes within 40 of a centre of their own, and some of them one pair that is just too
 * large for 16 bits. */
static void narrow_weights(const layer *l) {
  const int64_t panel = 16 * l->w.count / l->w.shape.dims[0], middle = l->w.dtype == SN_U8 ? 128 : 0;
  for (int64_t first = 0; first < l->w.count; first += panel) {
    const int64_t centre = middle + random_int(0, 1) * random_int(-60, 60);
    for (int64_t i = first; i < first + panel && i < l->w.count; i++)
      l->w.data[i] = (double)(centre + random_int(-40, 40));
    if (random_int(0, 2)) continue;
    l->w.data[first] = (double)(centre + 64);
    l->w.data[first + l->w.count / l->w.shape.dims[0] / l->w.shape.dims[1]] = (double)(centre + 65);
  }
}

TEST_EACH_ISA(pieces_of_small_codes_mix_with_others) {
  for (int round = 0; round < 24; round++) {
    const int64_t groups = 1 + round % 2;
    const layer l = round < 8
                        ? layer_of(SN_SHAPE(1, 12 * groups, 7), 70, SN_SHAPE(1), groups)
                        : random_window(1, groups * random_int(2, 9), groups * random_int(17, 40), groups);
    narrow_weights(&l);
    for (int64_t i = 0; round % 4 == 0 && i < l.x.count; i++) l.x.data[i] = l.x.dtype == SN_U8 ? 255 : 127;
    layer_check(l);
  }
}

TEST_EACH_ISA(depthwise_takes_any_window_and_remainder) {
  for (int round = 0; round < 40; round++) {
    const int64_t channels = round % 8 ? random_int(2, 35) : random_int(60, 140);
    const layer l = random_window(1 + round % 2, channels, channels, channels);
    expect_algorithm(&l, "depthwise");
    layer_check(l);
  }
}

TEST_EACH_ISA(depthwise_takes_its_common_windows_at_every_width) {
  for (int64_t width = 1; width <= 36; width++) {
    const int64_t size = width % 2 ? 3 : 5, stride = 1 + width / 2 % 2;
    layer l = layer_of(SN_SHAPE(1, 5, width == 36 ? 40 : 4, width > 32 ? 4 * width : width), 5,
                       SN_SHAPE(size, size), 5);
    l.window = (sn_window){.strides = {stride, stride}, .auto_pad = SN_AUTO_PAD_SAME_LOWER};
    layer_check(l);
  }
}

TEST_EACH_ISA(winograd_takes_ragged_squares) {
  const struct {
    sn_shape x;
    int64_t filters;
    const char *algorithm;
  } cases[] = {{SN_SHAPE(2, 17, 11, 15), 32, "winograd4"},
               {SN_SHAPE(1, 16, 4, 91), 29, "winograd4"},
               {SN_SHAPE(1, 19, 23, 20), 27, "winograd4"},
               {SN_SHAPE(1, 35, 2, 29), 31, "winograd2"}};
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    layer l = layer_of(cases[i].x, cases[i].filters, SN_SHAPE(3, 3), 1);
    l.window = same;
    expect_algorithm(&l, cases[i].algorithm);
    layer_check(l);
    l.window = (sn_window){.pads_begin = {2, 0}, .pads_end = {0, 3}};
    layer_check(l);
  }
}

static void fill(array codes, double code) {
  for (int64_t i = 0; i < codes.count; i++) codes.data[i] = code;
}

/* Each corner of the codes' square, with the zero points at the opposite one. All results are the same. */
static void expect_extremes(layer l, const char *algorithm) {
  l.x.dtype = SN_U8;
  l.w.dtype = SN_I8;
  const int64_t depth = l.w.count / l.w.shape.dims[0];
  for (int corner = 0; corner < 4; corner++) {
    fill(l.x, corner & 1 ? 255 : 0);
    fill(l.w, corner & 2 ? 127 : -128);
    l.x_zero = ARRAY(SN_U8, SN_SCALAR, 255 - l.x.data[0]);
    l.w_zero = ARRAY(SN_I8, SN_SCALAR, -1 - l.w.data[0]);
    expect_algorithm(&l, algorithm);
    sn_tensor *sums = layer_run(&l);
    const array want = array_zeros(SN_I32, get(sums).shape);
    fill(want, (int32_t)(depth * (corner == 0 || corner == 3 ? 255 * 255 : -255 * 255)));
    expect_equal(sums, want);
  }
}

TEST_EACH_ISA(the_extreme_codes_sum_exactly) {
  expect_extremes(layer_of(SN_SHAPE(1, 4099, 3), 9, SN_SHAPE(1), 1), "pointwise");
  expect_extremes(layer_of(SN_SHAPE(1, 3, 17, 17), 3, SN_SHAPE(16, 16), 3), "depthwise");
  expect_extremes(layer_of(SN_SHAPE(1, 3, 17, 17), 3, SN_SHAPE(17, 17), 3), "direct");
  for (int64_t channels = 224; channels <= 452; channels += 114)
    expect_extremes(layer_of(SN_SHAPE(1, channels, 14, 14), 32, SN_SHAPE(3, 3), 1), "winograd4");
  expect_extremes(layer_of(SN_SHAPE(1, 3700, 4, 24), 32, SN_SHAPE(3, 3), 1), "winograd2");
}

/* Signs that follow those of a transform take its points to their greatest. */
TEST_EACH_ISA(winograd_takes_any_pattern_of_the_extreme_codes) {
  layer l = layer_of(SN_SHAPE(1, 32, 18, 18), 32, SN_SHAPE(3, 3), 1);
  l.x.dtype = l.x_zero.dtype = l.w.dtype = l.w_zero.dtype = SN_I8;
  l.x_zero = l.w_zero = NO_ARRAY;
  for (int64_t i = 0; i < l.x.count; i++)
    l.x.data[i] = (i % 18 / 2 + i / 18 % 18 / 2 + i / 324) % 2 ? 127 : -128;
  for (int64_t i = 0; i < l.w.count; i++) l.w.data[i] = (i / 9 >> i % 9) % 2 ? 127 : -128;
  expect_algorithm(&l, "winograd4");
  layer_expect(&l, layer_run(&l));
}

static void expect_round_trip(layer l, const char *algorithm) {
  l.window = same;
  expect_algorithm(&l, algorithm);
  sn_tensor *w = put_constant(l.w);
  sn__op *op = planned(&l, w);
  const sn__op *pack = op->in[SN__INT8_W].pack;
  sn_tensor *packed = sn__submit(test_scope(), pack->cls, pack->params, pack->params_size, &w, 1);
  const void *in = get_bytes(packed);
  void *out = test_alloc((size_t)l.w.count);
  sn__tile tile = {.op = pack, .in = &in, .out = &out, .scratch = test_alloc((size_t)pack->scratch_bytes)};
  for (tile.end = pack->stages[0].units; tile.end > 0; tile.end--) {
    tile.begin = tile.end - 1;
    pack->cls->unpack(&tile);
  }
  ck_assert(memcmp(out, get_bytes(w), (size_t)l.w.count) == 0);
  sn__op_release(op);
}

TEST_EACH_ISA(unpacking_gives_back_every_code) {
  for (int round = 0; round < 3; round++) {
    const layer narrow = layer_of(SN_SHAPE(1, 7, 9), 70, SN_SHAPE(3), 1);
    narrow_weights(&narrow);
    expect_round_trip(narrow, "direct");
    expect_round_trip(layer_of(SN_SHAPE(1, 3, 9, 9), 70, SN_SHAPE(2, 5), 1), "direct");
    expect_round_trip(layer_of(SN_SHAPE(1, 15, 9), 57, SN_SHAPE(3), 3), "direct");
    expect_round_trip(layer_of(SN_SHAPE(1, 15, 9), 15, SN_SHAPE(4), 15), "depthwise");
    expect_round_trip(layer_of(SN_SHAPE(1, 231, 16, 16), 31, SN_SHAPE(3, 3), 1), "winograd4");
    expect_round_trip(layer_of(SN_SHAPE(1, 35, 2, 29), 31, SN_SHAPE(3, 3), 1), "winograd2");
  }
}

static sn_tensor *run_seeded(sn_shape x, int64_t filters, int64_t size, int64_t groups) {
  layer l = layer_of(x, filters, SN_SHAPE(size, size), groups);
  l.window = same;
  l.w_scale = array_random(SN_F32, SN_SHAPE(filters), 1e-5, 2e-5);
  l.bias = array_random(SN_F32, SN_SHAPE(filters), -1, 1);
  l.options.activation.op = SN_UNARY_TANH;
  return layer_run(&l);
}

static sn_tensor *run_each_algorithm(void) {
  sn_tensor *results[] = {run_seeded(SN_SHAPE(1, 24, 19, 30), 90, 2, 1),
                          run_seeded(SN_SHAPE(1, 24, 19, 30), 50, 3, 1),
                          run_seeded(SN_SHAPE(1, 70, 19, 30), 70, 3, 70)};
  return sn_concat(test_scope(), results, COUNT_OF(results), 1);
}

TEST(results_have_the_same_bits_on_any_threads) {
  expect_same_bits_on_any_threads(run_each_algorithm);
}
