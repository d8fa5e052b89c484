/* Times each kind of convolution on one thread, as a share of the FMA peak that it measures beside each.
 *
 *   conv [KIND ...]
 *
 * It gives the range of each kind, or every layer of the kinds that are named. Operations are counted as for
 * the direct method, so Winograd's algorithm can pass 100%. Operands stay in the caches where they fit, and
 * each figure is the best of several runs. SENNET_ISA picks the instruction set. */
#include "memory/runtime.h"
#include "tools/bench/bench.h"
#include "tools/bench/peak.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

typedef enum kind {
  FIRST,
  POINTWISE,
  STRIDED,
  THREE_BY_THREE,
  DEPTHWISE,
  GROUPED,
  LINE,
  NARROW,
  TRANSPOSED,
  KINDS
} kind;

static const struct {
  const char *name, *title;
} kinds[KINDS] = {
    [FIRST] = {"first", "A first layer, of 3 channels"},
    [POINTWISE] = {"pointwise", "1×1"},
    [STRIDED] = {"strided", "1×1 and 3×3 with stride 2"},
    [THREE_BY_THREE] = {"3x3", "3×3"},
    [DEPTHWISE] = {"depthwise", "Depthwise"},
    [GROUPED] = {"grouped", "3×3 in 32 groups"},
    [LINE] = {"line", "In one dimension"},
    [NARROW] = {"narrow", "9×9 with 3 outputs"},
    [TRANSPOSED] = {"transposed", "Transposed, with 1 output or 64"},
};

/* A square kernel on a square image, padded to keep its size at stride 1, with a bias and a relu. In a LINE,
 * both are one row. */
typedef struct layer {
  kind kind;
  int side, in, out, kernel, stride, groups;
} layer;

static const layer layers[] = {
    {FIRST, 224, 3, 64, 7, 2, 1},
    {FIRST, 224, 3, 32, 3, 2, 1},
    {FIRST, 128, 3, 24, 5, 2, 1},
    {POINTWISE, 112, 16, 96, 1, 1, 1},
    {POINTWISE, 64, 24, 24, 1, 1, 1},
    {POINTWISE, 56, 144, 24, 1, 1, 1},
    {POINTWISE, 56, 64, 256, 1, 1, 1},
    {POINTWISE, 28, 512, 128, 1, 1, 1},
    {POINTWISE, 14, 256, 1024, 1, 1, 1},
    {POINTWISE, 7, 2048, 512, 1, 1, 1},
    {STRIDED, 56, 256, 512, 1, 2, 1},
    {STRIDED, 56, 128, 128, 3, 2, 1},
    {STRIDED, 14, 512, 512, 3, 2, 1},
    {THREE_BY_THREE, 208, 12, 16, 3, 1, 1},
    {THREE_BY_THREE, 55, 16, 64, 3, 1, 1},
    {THREE_BY_THREE, 56, 64, 64, 3, 1, 1},
    {THREE_BY_THREE, 56, 128, 128, 3, 1, 1},
    {THREE_BY_THREE, 28, 128, 128, 3, 1, 1},
    {THREE_BY_THREE, 13, 64, 256, 3, 1, 1},
    {THREE_BY_THREE, 14, 256, 256, 3, 1, 1},
    {THREE_BY_THREE, 7, 512, 512, 3, 1, 1},
    {DEPTHWISE, 112, 32, 32, 3, 1, 32},
    {DEPTHWISE, 112, 96, 96, 3, 2, 96},
    {DEPTHWISE, 14, 384, 384, 3, 1, 384},
    {DEPTHWISE, 7, 1152, 1152, 5, 1, 1152},
    {GROUPED, 56, 128, 128, 3, 1, 32},
    {GROUPED, 28, 256, 256, 3, 1, 32},
    {GROUPED, 14, 512, 512, 3, 1, 32},
    {LINE, 16384, 32, 32, 7, 1, 1},
    {LINE, 8192, 128, 128, 11, 1, 1},
    {LINE, 1536, 256, 256, 3, 1, 1},
    {LINE, 1536, 256, 256, 7, 1, 1},
    {LINE, 72, 1024, 1024, 3, 1, 1},
    {LINE, 360, 1024, 1024, 3, 1, 1},
    {LINE, 24, 512, 512, 5, 1, 1},
    {NARROW, 224, 32, 3, 9, 1, 1},
    {TRANSPOSED, 32, 128, 64, 4, 2, 1},
    {TRANSPOSED, 96, 16, 1, 2, 2, 1},
};

enum { TIMED_NS = 60000000, MIN_RUNS = 4 };

static sn_tensor *patterned_tensor(sn_runtime *runtime, sn_shape shape, bool constant) {
  float *data = patterned_floats(sn_shape_count(shape));
  sn_tensor *tensor = sn_tensor_create(runtime, SN_F32, shape, data,
                                       SN_OPTIONS(sn_tensor_options, .constant = constant), NULL);
  free(data);
  return tensor;
}

static sn_shape input_shape(const layer *l) {
  if (l->kind == FIRST) return SN_SHAPE(1, l->in, l->side, l->side);
  return SN_SHAPE(1, l->kind == LINE ? 1 : l->side, l->side, l->in);
}

static sn_shape weight_shape(const layer *l) {
  if (l->kind == TRANSPOSED) return SN_SHAPE(l->in, l->out / l->groups, l->kernel, l->kernel);
  return SN_SHAPE(l->out, l->in / l->groups, l->kind == LINE ? 1 : l->kernel, l->kernel);
}

/* Each weight is used once for each output pixel, or if transposed, for each input pixel. */
static double operations(const layer *l) {
  const int side = l->kind == TRANSPOSED ? l->side : l->side / l->stride;
  const int pixels = l->kind == LINE ? side : side * side;
  return 2.0 * pixels * (double)sn_shape_count(weight_shape(l));
}

static void run(sn_runtime *runtime, const layer *l, sn_tensor *x, sn_tensor *weights, sn_tensor *bias) {
  const int pad = (l->kernel - 1) / 2, above = l->kind == LINE ? 0 : pad;
  const sn_window window = {
      .strides = {l->stride, l->stride}, .pads_begin = {above, pad}, .pads_end = {above, pad}};
  const sn_conv_options *options =
      SN_OPTIONS(sn_conv_options, .input_layout = l->kind == FIRST ? SN_NCHW : SN_NHWC,
                 .output_layout = SN_NHWC, .groups = l->groups, .activation = {SN_UNARY_RELU});
  sn_scope *scope = sn_scope_begin(runtime, NULL);
  if (l->kind == TRANSPOSED)
    sn_conv_transpose(scope, x, weights, bias, &window, options);
  else
    sn_conv(scope, x, weights, bias, &window, options);
  finish(scope);
}

typedef struct timing {
  double ns, gflops, share;
} timing;

static timing measure(sn_runtime *runtime, const layer *l) {
  sn_tensor *x = patterned_tensor(runtime, input_shape(l), false);
  sn_tensor *weights = patterned_tensor(runtime, weight_shape(l), true);
  sn_tensor *bias = patterned_tensor(runtime, SN_SHAPE(l->out), true);
  double least_ns = INFINITY, peak = 0;
  const uint64_t begin = uv_hrtime();
  for (int runs = 0; runs < MIN_RUNS || ns_since(begin) < TIMED_NS; runs++) {
    uint64_t start = uv_hrtime();
    const double peak_operations = peak_spell(runtime->isa);
    peak = fmax(peak, peak_operations / ns_since(start));
    start = uv_hrtime();
    run(runtime, l, x, weights, bias);
    least_ns = fmin(least_ns, ns_since(start));
  }
  sn_tensor_release(x);
  sn_tensor_release(weights);
  sn_tensor_release(bias);
  const double gflops = operations(l) / least_ns;
  return (timing){.ns = least_ns, .gflops = gflops, .share = gflops / peak};
}

static void print_kind(sn_runtime *runtime, kind wanted) {
  double shares[COUNT_OF(layers)];
  int count = 0;
  for (const layer *l = layers; l < layers + COUNT_OF(layers); l++)
    if (l->kind == wanted) shares[count++] = measure(runtime, l).share;
  print_range(kinds[wanted].title, shares, count);
}

static void print_layers(sn_runtime *runtime, kind wanted) {
  for (const layer *l = layers; l < layers + COUNT_OF(layers); l++) {
    if (l->kind != wanted) continue;
    const timing best = measure(runtime, l);
    printf("| %s | %d | %d | %d | %d | %d | %d | %.1f | %.1f | %.0f%% |\n", kinds[wanted].name, l->side,
           l->in, l->out, l->kernel, l->stride, l->groups, best.ns / 1e3, best.gflops, 100 * best.share);
  }
}

static kind find_kind(const char *name) {
  for (kind k = 0; k < KINDS; k++)
    if (strcmp(kinds[k].name, name) == 0) return k;
  fail("there is no kind \"%s\"", name);
}

int main(int argc, char **argv) {
  sn_runtime *runtime = create_runtime(SN_OPTIONS(sn_runtime_options, .threads = 1, .workerless = true));
  print_machine(runtime, NULL);
  if (argc == 1) {
    print_head("Convolution | Share of the peak");
    for (kind k = 0; k < KINDS; k++) print_kind(runtime, k);
  } else {
    print_head("Kind | Side | In | Out | Kernel | Stride | Groups | µs | GFLOP/s | Share of the peak");
    for (int i = 1; i < argc; i++) print_layers(runtime, find_kind(argv[i]));
  }
  sn_runtime_destroy(runtime);
  return 0;
}
