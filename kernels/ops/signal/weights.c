/* Windows and mel filters. Both are worked out in f64, a block at a time, and rounded once. */
#include "kernels/dispatch/cast.h"
#include "kernels/ops/signal/signal.h"

#include <math.h>

enum { BLOCK = 256 };

static bool declare(sn__op *op, sn_dtype dtype, sn_shape shape, double cycles_per_element) {
  if (!sn__dtype_in(dtype, SN__NUMBERS))
    return sn__reject(op, SN_ERROR_TYPE, "the result must be of a number type");
  if (!sn__op_output(op, 0, dtype, shape)) return false;
  int64_t count = op->out[0].count;
  sn__op_stage(op, sn__ceil_div(count, BLOCK), cycles_per_element * (double)sn__min(count, BLOCK));
  return true;
}

static void generate(const sn__tile *tile, double (*element)(const sn__op *op, int64_t index)) {
  const sn__operand *y = &tile->op->out[0];
  for (int64_t first = tile->begin * BLOCK; first < tile->end * BLOCK; first += BLOCK) {
    double block[BLOCK];
    int64_t count = sn__min(BLOCK, y->count - first);
    for (int64_t i = 0; i < count; i++) block[i] = element(tile->op, first + i);
    char *to = (char *)tile->out[0] + (size_t)first * sn_dtype_size(y->dtype);
    sn__convert(tile->op->isa, to, y->dtype, block, SN_F64, count);
  }
}

typedef struct window_params {
  double terms[3];
  int64_t length;
  sn_dtype dtype;
  int32_t periodic;
} window_params;

static bool plan_window(sn__op *op) {
  const window_params *p = op->params;
  return declare(op, p->dtype, SN_SHAPE(p->length), 80);
}

static double window_element(const sn__op *op, int64_t index) {
  const window_params *p = op->params;
  int64_t period = p->periodic ? p->length : p->length - 1;
  /* Both halves come from the same angles, so that the window is exactly symmetric. */
  double angle = period ? 2 * M_PI * (double)sn__min(index, period - index) / (double)period : M_PI;
  return p->terms[0] + p->terms[2] * cos(2 * angle) - p->terms[1] * cos(angle);
}

static void run_window(const sn__tile *tile) {
  generate(tile, window_element);
}

static const sn__op_class window_class = {.name = "window", .plan = plan_window, .run = run_window};

sn_tensor *sn__cosine_window(sn_scope *scope, sn_dtype dtype, int64_t length, bool periodic,
                             const double terms[3]) {
  window_params p = {
      .terms = {terms[0], terms[1], terms[2]}, .length = length, .dtype = dtype, .periodic = periodic};
  return sn__submit(scope, &window_class, &p, sizeof p, NULL, 0);
}

sn_tensor *sn_hann_window(sn_scope *scope, sn_dtype dtype, int64_t length, bool periodic) {
  return sn__cosine_window(scope, dtype, length, periodic, (const double[]){0.5, 0.5, 0});
}

sn_tensor *sn_hamming_window(sn_scope *scope, sn_dtype dtype, int64_t length, bool periodic) {
  return sn__cosine_window(scope, dtype, length, periodic, (const double[]){0.54, 0.46, 0});
}

sn_tensor *sn_blackman_window(sn_scope *scope, sn_dtype dtype, int64_t length, bool periodic) {
  return sn__cosine_window(scope, dtype, length, periodic, (const double[]){0.42, 0.5, 0.08});
}

typedef struct mel_params {
  int64_t bands, dft_length, sample_rate;
  double low_hertz, high_hertz;
  int64_t dtype;
} mel_params;

typedef struct mel_plan {
  const double *corners; /* band b rises from bin corners[b] to the next corner, and falls to the one after */
} mel_plan;

enum { MOST_BANDS = 1 << 16 };
#define MEL_KNEE_HERTZ 700.0

static bool plan_mel(sn__op *op) {
  const mel_params *p = op->params;
  if (p->bands < 0 || p->bands > MOST_BANDS)
    return sn__reject(op, SN_ERROR_ARGUMENT, "there can be 0 to %d bands, and not %" PRId64, MOST_BANDS,
                      p->bands);
  if (p->dft_length < 1 || p->sample_rate < 1)
    return sn__reject(op, SN_ERROR_ARGUMENT,
                      "the length is %" PRId64 " and the sample rate %" PRId64 ", but both must be positive",
                      p->dft_length, p->sample_rate);
  if (!(p->low_hertz >= 0 && p->low_hertz < p->high_hertz && isfinite(p->high_hertz)))
    return sn__reject(op, SN_ERROR_ARGUMENT, "%g to %g Hz is not a range of frequencies", p->low_hertz,
                      p->high_hertz);
  double *corners = sn__op_table(op, p->bands + 2, sizeof *corners);
  if (!corners) return false;
  /* The mel scale's own factor cancels. ONNX's last corner is one step short of the upper edge. */
  double low = log1p(p->low_hertz / MEL_KNEE_HERTZ);
  double step = (log1p(p->high_hertz / MEL_KNEE_HERTZ) - low) / (double)(p->bands + 2);
  for (int64_t i = 0; i < p->bands + 2; i++) {
    double hertz = i ? MEL_KNEE_HERTZ * expm1(low + (double)i * step) : p->low_hertz;
    corners[i] = floor(((double)p->dft_length + 1) * hertz / (double)p->sample_rate);
  }
  ((mel_plan *)op->state)->corners = corners;
  return declare(op, (sn_dtype)p->dtype, SN_SHAPE(p->dft_length / 2 + 1, p->bands), 20);
}

static double mel_element(const sn__op *op, int64_t index) {
  int64_t bands = ((const mel_params *)op->params)->bands, row = index / bands;
  const double *corners = ((const mel_plan *)op->state)->corners + index % bands;
  double bin = (double)row, low = corners[0], peak = corners[1], high = corners[2];
  if (bin == peak) return 1;
  if (bin <= low || bin >= high) return 0;
  return bin < peak ? (bin - low) / (peak - low) : (high - bin) / (high - peak);
}

static void run_mel(const sn__tile *tile) {
  generate(tile, mel_element);
}

static const sn__op_class mel_class = {
    .name = "mel_weights", .state_size = sizeof(mel_plan), .plan = plan_mel, .run = run_mel};

sn_tensor *sn_mel_weights(sn_scope *scope, sn_dtype dtype, int64_t bands, int64_t dft_length,
                          int64_t sample_rate, double low_hertz, double high_hertz) {
  mel_params p = {.bands = bands,
                  .dft_length = dft_length,
                  .sample_rate = sample_rate,
                  .low_hertz = low_hertz,
                  .high_hertz = high_hertz,
                  .dtype = dtype};
  return sn__submit(scope, &mel_class, &p, sizeof p, NULL, 0);
}
