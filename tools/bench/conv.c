/* Times each kind of convolution on one thread, as a share of the FMA peak that it measures beside each.
 *
 *   conv [KIND ...]
 *
 * Operations are counted as for the direct method, so Winograd's algorithm can pass 100%. Operands stay in
 * the caches where they fit. SENNET_ISA picks the instruction set. */
#include "tools/bench/peak.h"

#include <math.h>
#include <sennet/sennet.h>
#include <stdio.h>
#include <uv.h>

/* A square kernel on a square image, padded to keep its size at stride 1, with a bias and a relu. In
 * a "line", both are one row. */
typedef struct layer {
  const char *kind;
  int side, in, out, kernel, stride, groups;
} layer;

static const layer layers[] = {
    {"first", 224, 3, 64, 7, 2, 1},
    {"first", 224, 3, 32, 3, 2, 1},
    {"first", 128, 3, 24, 5, 2, 1},
    {"pointwise", 112, 16, 96, 1, 1, 1},
    {"pointwise", 64, 24, 24, 1, 1, 1},
    {"pointwise", 56, 144, 24, 1, 1, 1},
    {"pointwise", 56, 64, 256, 1, 1, 1},
    {"pointwise", 28, 512, 128, 1, 1, 1},
    {"pointwise", 14, 256, 1024, 1, 1, 1},
    {"pointwise", 7, 2048, 512, 1, 1, 1},
    {"strided", 56, 256, 512, 1, 2, 1},
    {"strided", 56, 128, 128, 3, 2, 1},
    {"strided", 14, 512, 512, 3, 2, 1},
    {"3x3", 208, 12, 16, 3, 1, 1},
    {"3x3", 55, 16, 64, 3, 1, 1},
    {"3x3", 56, 64, 64, 3, 1, 1},
    {"3x3", 56, 128, 128, 3, 1, 1},
    {"3x3", 28, 128, 128, 3, 1, 1},
    {"3x3", 13, 64, 256, 3, 1, 1},
    {"3x3", 14, 256, 256, 3, 1, 1},
    {"3x3", 7, 512, 512, 3, 1, 1},
    {"depthwise", 112, 32, 32, 3, 1, 32},
    {"depthwise", 112, 96, 96, 3, 2, 96},
    {"depthwise", 14, 384, 384, 3, 1, 384},
    {"depthwise", 7, 1152, 1152, 5, 1, 1152},
    {"grouped", 56, 128, 128, 3, 1, 32},
    {"grouped", 28, 256, 256, 3, 1, 32},
    {"grouped", 14, 512, 512, 3, 1, 32},
    {"line", 16384, 32, 32, 7, 1, 1},
    {"line", 8192, 128, 128, 11, 1, 1},
    {"line", 1536, 256, 256, 3, 1, 1},
    {"line", 1536, 256, 256, 7, 1, 1},
    {"line", 72, 1024, 1024, 3, 1, 1},
    {"line", 360, 1024, 1024, 3, 1, 1},
    {"line", 24, 512, 512, 5, 1, 1},
    {"narrow", 224, 32, 3, 9, 1, 1},
    {"transposed", 32, 128, 64, 4, 2, 1},
    {"transposed", 96, 16, 1, 2, 2, 1},
};

enum { TIMED_NS = 60000000, MIN_RUNS = 4 };

static bool is(const layer *l, const char *kind) {
  return strcmp(l->kind, kind) == 0;
}

static sn_tensor *filled(sn_runtime *runtime, sn_shape shape, bool constant) {
  const int64_t count = sn_shape_count(shape);
  float *data = malloc((size_t)count * sizeof *data);
  if (!data) return NULL;
  for (int64_t i = 0; i < count; i++) data[i] = (float)(i * 37 % 101) / 101 - 0.5F;
  sn_tensor *tensor = sn_tensor_create(runtime, SN_F32, shape, data,
                                       SN_OPTIONS(sn_tensor_options, .constant = constant), NULL);
  free(data);
  return tensor;
}

static bool run(sn_runtime *runtime, const layer *l, sn_tensor *const *operands) {
  const int pad = (l->kernel - 1) / 2, above = is(l, "line") ? 0 : pad;
  const sn_window window = {
      .strides = {l->stride, l->stride}, .pads_begin = {above, pad}, .pads_end = {above, pad}};
  sn_scope *scope = sn_scope_begin(runtime, NULL);
  (is(l, "transposed") ? sn_conv_transpose : sn_conv)(
      scope, operands[0], operands[1], operands[2], &window,
      SN_OPTIONS(sn_conv_options, .input_layout = is(l, "first") ? SN_NCHW : SN_NHWC,
                 .output_layout = SN_NHWC, .groups = l->groups, .activation = {SN_UNARY_RELU}));
  sn_fence *done = sn_scope_end(scope);
  const bool ok = sn_fence_wait(done, SN_FOREVER) == SN_OK;
  if (!ok) fprintf(stderr, "conv: %s\n", sn_fence_message(done));
  sn_fence_release(done);
  return ok;
}

static bool report(sn_runtime *runtime, sn__isa isa, const layer *l) {
  const bool transposed = is(l, "transposed"), line = is(l, "line");
  const sn_shape x =
      is(l, "first") ? SN_SHAPE(1, l->in, l->side, l->side) : SN_SHAPE(1, line ? 1 : l->side, l->side, l->in);
  const sn_shape w = SN_SHAPE(transposed ? l->in : l->out, (transposed ? l->out : l->in) / l->groups,
                              line ? 1 : l->kernel, l->kernel);
  sn_tensor *const operands[] = {filled(runtime, x, false), filled(runtime, w, true),
                                 filled(runtime, SN_SHAPE(l->out), true)};
  double least_ns = INFINITY, peak = 0;
  bool ok = true;
  const uint64_t begin = uv_hrtime();
  for (int runs = 0; ok && (runs < MIN_RUNS || uv_hrtime() - begin < TIMED_NS); runs++) {
    const uint64_t start = uv_hrtime();
    const double operations = peak_spell(isa);
    const uint64_t middle = uv_hrtime();
    ok = run(runtime, l, operands);
    least_ns = fmin(least_ns, (double)(uv_hrtime() - middle));
    peak = fmax(peak, operations / (double)(middle - start));
  }
  for (int i = 0; i < 3; i++) sn_tensor_release(operands[i]);
  const int side = transposed ? l->side : l->side / l->stride;
  const double rate = 2.0 * (line ? 1 : side) * side * (double)sn_shape_count(w) / least_ns;
  if (ok)
    printf("%-10s %5d %5d %5d %6d %6d %6d %8.1f %8.1f %5.0f%%\n", l->kind, l->side, l->in, l->out, l->kernel,
           l->stride, l->groups, least_ns / 1000, rate, 100 * rate / peak);
  return ok;
}

static bool wanted(const layer *l, int argc, char **argv) {
  for (int i = 1; i < argc; i++)
    if (is(l, argv[i])) return true;
  return argc == 1;
}

int main(int argc, char **argv) {
  sn_error error;
  sn_runtime *runtime =
      sn_runtime_create(SN_OPTIONS(sn_runtime_options, .threads = 1, .workerless = true), &error);
  if (!runtime) {
    fprintf(stderr, "conv: %s\n", error.message);
    return 1;
  }
  const sn__isa isa = choose_isa();
  printf("One thread, with %s\n%-10s %5s %5s %5s %6s %6s %6s %8s %8s %6s\n", sn__isa_name(isa), "kind",
         "side", "in", "out", "kernel", "stride", "groups", "us", "GFLOP/s", "peak");
  bool ok = true;
  for (size_t i = 0; ok && i < sizeof layers / sizeof layers[0]; i++)
    if (wanted(&layers[i], argc, argv)) ok = report(runtime, isa, &layers[i]);
  sn_runtime_destroy(runtime);
  return ok ? 0 : 1;
}
