/* The DFT and the STFT, which differ only in where their signals lie, and how a transform of any length is
 * made from direct ones. */
#include "kernels/ops/elementwise/as_type.h"
#include "kernels/ops/signal/signal.h"
#include "kernels/simd/fft.h"

#include <sennet/ops/movement.h>

/* The square of an index of Bluestein's padded signal must fit 63 bits. */
#define LONGEST ((int64_t)1 << 29)

/* Vocoders take the phase of short frames as atan(im / re). In f32, the few terms of a quiet bin often cancel
 * to exactly 0 / 0, where the samples' true spectrum does not. So frames up to this long are done in f64. */
enum { LONGEST_PRECISE_FRAME = 32 };

/* Rows of complex numbers */

static sn__signal_layout row_layout(int64_t members, int64_t length) {
  return (sn__signal_layout){.group = sn__size_mul(members, 2 * length),
                             .member = 2 * length,
                             .sample = 2,
                             .samples = length,
                             .components = 2};
}

static sn_tensor *transform_rows(sn_scope *scope, sn_tensor *x, int64_t count, int64_t n);

/* Cooley and Tukey's step, with a row seen as a matrix: transforms its columns, applies the twiddle factors,
 * transforms its rows, and transposes. So even one signal fills the vectors and the threads. */
static sn_tensor *split_rows(sn_scope *scope, sn_tensor *x, int64_t count, int64_t height, int64_t width) {
  int64_t n = height * width;
  sn__signal_layout columns = {
      .group = 2 * n, .member = 2, .sample = 2 * width, .samples = height, .components = 2};
  sn_tensor *twiddles = sn__roots(scope, sn_tensor_dtype(x), SN__TWIDDLES, n, width);
  const sn__signals signals = {
      .groups = count, .members = width, .from = columns, .to = columns, .shape = SN_SHAPE(count, n, 2)};
  x = sn__direct_fft(scope, x, NULL, &(sn__transform){.signals = signals, .length = height});
  x = sn__modulate(scope, x, twiddles,
                   &(sn__modulation){.rows = count, .from_length = n, .to_length = n, .scale = 1});
  x = transform_rows(scope, x, count * height, width);
  return sn_transpose(scope, sn_reshape(scope, x, SN_SHAPE(count, height, width, 2)), SN_AXES(0, 2, 1, 3));
}

/* Bluestein's algorithm: since 2jk = j^2 + k^2 - (k - j)^2, a transform of any length is a convolution with a
 * chirp, which transforms of a convenient length compute. */
static sn_tensor *convolve_rows(sn_scope *scope, sn_tensor *x, int64_t count, int64_t n) {
  int64_t padded = 4;
  while (padded < 2 * n - 1) padded *= 2;
  if (padded / 4 * 3 >= 2 * n - 1) padded = padded / 4 * 3;
  sn_dtype dtype = sn_tensor_dtype(x);
  sn_tensor *chirp = sn__roots(scope, dtype, SN__CHIRP, n, 0);
  sn_tensor *filter = transform_rows(scope, sn__roots(scope, dtype, SN__CHIRP_FILTER, n, padded), 1, padded);
  sn__modulation before = {.rows = count, .from_length = n, .to_length = padded, .scale = 1};
  sn__modulation between = {.rows = count,
                            .from_length = padded,
                            .to_length = padded,
                            .scale = 1 / (double)padded,
                            .conjugates_result = true};
  sn__modulation after = {
      .rows = count, .from_length = padded, .to_length = n, .scale = 1, .conjugates_source = true};
  x = transform_rows(scope, sn__modulate(scope, x, chirp, &before), count, padded);
  x = transform_rows(scope, sn__modulate(scope, x, filter, &between), count, padded);
  return sn__modulate(scope, x, chirp, &after);
}

/* A factor of n near its root that a direct transform can take, or 0 if n has too large a prime. */
static int64_t column_height(int64_t n) {
  int64_t height = 1;
  for (int64_t rest = n; rest > 1;) {
    int radix = sn__fft_radix(rest);
    if (!radix) return 0;
    if (height * height < n && height * radix <= SN__FFT_LONGEST) height *= radix;
    rest /= radix;
  }
  return height;
}

static sn_tensor *transform_rows(sn_scope *scope, sn_tensor *x, int64_t count, int64_t n) {
  if (!x) return NULL;
  sn__signal_layout rows = row_layout(count, n);
  sn__transform whole = {
      .signals = {.groups = 1, .members = count, .from = rows, .to = rows, .shape = SN_SHAPE(count, n, 2)},
      .length = n};
  if (sn__is_direct(&whole)) return sn__direct_fft(scope, x, NULL, &whole);
  int64_t height = column_height(n);
  return height ? split_rows(scope, x, count, height, n / height) : convolve_rows(scope, x, count, n);
}

/* Signals as they lie */

/* Copies the signals into rows, and their transforms out again. */
static sn_tensor *transform_by_rows(sn_scope *scope, sn_tensor *x, sn_tensor *window,
                                    const sn__transform *t) {
  const sn__signals *s = &t->signals;
  int64_t count = s->groups * s->members;
  sn__signal_copy in = {.signals = *s,
                        .scale = t->inverse ? 1 / (double)t->length : 1,
                        .conjugates = t->inverse,
                        .from_one_side = t->from_one_side};
  sn__signal_copy out = {.signals = *s, .scale = 1, .conjugates = t->inverse};
  in.signals.to = out.signals.from = row_layout(s->members, t->length);
  in.signals.shape = SN_SHAPE(count, t->length, 2);
  x = transform_rows(scope, sn__copy_signals(scope, x, window, &in), count, t->length);
  return sn__copy_signals(scope, x, NULL, &out);
}

static sn_tensor *transform(sn_scope *scope, sn_tensor *x, sn_tensor *window, const sn__transform *t,
                            bool precise) {
  sn_dtype given = sn_tensor_dtype(x), computed = precise || given == SN_F64 ? SN_F64 : SN_F32;
  x = sn__as_type(scope, x, computed);
  window = sn__as_type(scope, window, computed);
  sn_tensor *y =
      sn__is_direct(t) ? sn__direct_fft(scope, x, window, t) : transform_by_rows(scope, x, window, t);
  return sn__as_type(scope, y, given);
}

static bool check_length(sn__op *op, int64_t length) {
  if (length >= 1 && length <= LONGEST) return true;
  return sn__reject(op, length < 1 ? SN_ERROR_SHAPE : SN_ERROR_LIMIT,
                    "the length is %" PRId64 ", and must be from 1 to %" PRId64, length, LONGEST);
}

static bool check_result(sn__op *op, const sn_shape *shape) {
  const char *why;
  sn_status fault = sn__shape_fault(shape, &why);
  if (!fault) return true;
  return sn__reject(op, fault, "the result would be %s, %s", sn__shape_text(shape).text, why);
}

/* The DFT */

typedef struct dft_params {
  int64_t length;
  int axis;
  bool inverse, one_sided;
} dft_params;

/* The signals along an axis. Its neighbours in memory are a group, or where it has none, all signals are. */
static sn__signal_layout axis_layout(const sn_shape *shape, int axis) {
  int64_t components = shape->dims[shape->rank - 1], sample = sn__shape_product(shape, axis + 1, shape->rank);
  int64_t slab = shape->dims[axis] * sample;
  return (sn__signal_layout){.group = slab,
                             .member = sample == components ? slab : components,
                             .sample = sample,
                             .samples = shape->dims[axis],
                             .components = components};
}

static bool expand_dft(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  const dft_params *p = op->params;
  const sn_shape *x = &op->in[0].shape;
  int axis, last = x->rank - 1;
  if (!sn__op_expect_type(op, 0, "x", SN__FLOATS)) return false;
  if (x->rank < 2 || (x->dims[last] != 1 && x->dims[last] != 2))
    return sn__reject(op, SN_ERROR_SHAPE,
                      "x has the shape %s, but needs an axis of samples, and a last one of size 1 or 2",
                      sn__shape_text(x).text);
  if (!sn__op_axis(op, p->axis, x->rank, &axis)) return false;
  if (axis == last) return sn__reject(op, SN_ERROR_ARGUMENT, "the last axis holds components, not samples");

  sn__transform t = {.length = p->length, .inverse = p->inverse, .from_one_side = p->inverse && p->one_sided};
  if (!t.length) t.length = t.from_one_side ? 2 * (x->dims[axis] - 1) : x->dims[axis];
  if (!check_length(op, t.length)) return false;
  sn__signals *s = &t.signals;
  s->shape = *x;
  s->shape.dims[axis] = p->one_sided && !p->inverse ? t.length / 2 + 1 : t.length;
  s->shape.dims[last] = t.from_one_side ? 1 : 2;
  if (!check_result(op, &s->shape)) return false;

  int64_t outer = sn__shape_product(x, 0, axis), inner = sn__shape_product(x, axis + 1, last);
  s->groups = inner == 1 ? 1 : outer;
  s->members = inner == 1 ? outer : inner;
  s->from = axis_layout(x, axis);
  s->from.samples = sn__min(s->from.samples, t.from_one_side ? t.length / 2 + 1 : t.length);
  s->to = axis_layout(&s->shape, axis);
  outputs[0] = transform(scope, inputs[0], NULL, &t, false);
  return outputs[0];
}

static const sn__op_class dft_class = {.name = "dft", .expand = expand_dft};

sn_tensor *sn_dft(sn_scope *scope, sn_tensor *x, int axis, const sn_dft_options *options) {
  sn_dft_options o;
  if (!sn__scope_options(scope, "dft", &o, sizeof o, options)) return NULL;
  dft_params p = {.length = o.length, .axis = axis, .inverse = o.inverse, .one_sided = o.one_sided};
  return sn__submit(scope, &dft_class, &p, sizeof p, SN__INPUTS(x));
}

/* The STFT */

typedef struct stft_params {
  int64_t frame_length, step;
  bool two_sided;
} stft_params;

static bool check_stft(sn__op *op, int64_t *length) {
  const stft_params *p = op->params;
  const sn__operand *x = &op->in[0], *window = &op->in[1];
  if (!sn__op_expect_type(op, 0, "the signal", SN__FLOATS) ||
      !sn__op_expect_type(op, 1, "the window", x->given == SN_F64 ? SN__TYPE(SN_F64) : SN__SINGLES))
    return false;
  if (x->shape.rank != 2 && (x->shape.rank != 3 || (x->shape.dims[2] != 1 && x->shape.dims[2] != 2)))
    return sn__reject(op, SN_ERROR_SHAPE,
                      "the signal has the shape %s, and must be batch x samples, or batch x samples x 1 or 2",
                      sn__shape_text(&x->shape).text);
  *length = window->dtype ? window->count : x->shape.dims[1];
  if (p->frame_length) *length = p->frame_length;
  if (!check_length(op, *length)) return false;
  if (window->dtype && !sn__shape_equal(&window->shape, &SN_SHAPE(*length)))
    return sn__reject(op, SN_ERROR_SHAPE, "the window should be a vector of %" PRId64 ", and is %s", *length,
                      sn__shape_text(&window->shape).text);
  if (p->step < 1)
    return sn__reject(op, SN_ERROR_ARGUMENT, "the step is %" PRId64 ", but needs at least 1", p->step);
  if (*length > x->shape.dims[1])
    return sn__reject(op, SN_ERROR_SHAPE,
                      "the signal has %" PRId64 " samples, too few for a frame of %" PRId64, x->shape.dims[1],
                      *length);
  return true;
}

static bool expand_stft(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  const stft_params *p = op->params;
  const sn_shape *x = &op->in[0].shape;
  sn__transform t = {0};
  if (!check_stft(op, &t.length)) return false;
  int64_t samples = x->dims[1], components = x->rank == 3 ? x->dims[2] : 1, step = sn__min(p->step, samples);
  int64_t frames = (samples - t.length) / step + 1, bins = p->two_sided ? t.length : t.length / 2 + 1;
  t.signals = (sn__signals){.groups = x->dims[0],
                            .members = frames,
                            .from = {.group = samples * components,
                                     .member = step * components,
                                     .sample = components,
                                     .samples = t.length,
                                     .components = components},
                            .to = row_layout(frames, bins),
                            .shape = SN_SHAPE(x->dims[0], frames, bins, 2)};
  if (!check_result(op, &t.signals.shape)) return false;
  outputs[0] = transform(scope, inputs[0], inputs[1], &t, t.length <= LONGEST_PRECISE_FRAME);
  return outputs[0];
}

static const sn__op_class stft_class = {.name = "stft", .optional_inputs = SN__BIT(1), .expand = expand_stft};

sn_tensor *sn_stft(sn_scope *scope, sn_tensor *signal, sn_tensor *window, int64_t frame_length, int64_t step,
                   const sn_stft_options *options) {
  sn_stft_options o;
  if (!sn__scope_options(scope, "stft", &o, sizeof o, options)) return NULL;
  stft_params p = {.frame_length = frame_length, .step = step, .two_sided = o.two_sided};
  return sn__submit(scope, &stft_class, &p, sizeof p, SN__INPUTS(signal, window));
}
