/* The products and copies between the FFTs of a long transform. A unit is a block of one signal. */
#include "kernels/ops/signal/signal.h"
#include "kernels/simd/fft.h"

#include <string.h>

enum { X, WEIGHTS };
enum { BLOCK = 1024, COPY_CYCLES = 5, PRODUCT_CYCLES = 1 };

static bool plan_copy(sn__op *op) {
  const sn__signals *s = &((const sn__signal_copy *)op->params)->signals;
  if (!sn__op_output(op, 0, op->in[X].dtype, s->shape)) return false;
  sn__op_stage(op, s->groups * s->members * sn__ceil_div(s->to.samples, BLOCK),
               COPY_CYCLES * (double)sn__min(s->to.samples, BLOCK));
  return true;
}

static inline double load(const void *data, int64_t index, bool is_f64) {
  return is_f64 ? ((const double *)data)[index] : ((const float *)data)[index];
}

static inline void store(void *data, int64_t index, double value, bool is_f64) {
  if (is_f64)
    ((double *)data)[index] = value;
  else
    ((float *)data)[index] = (float)value;
}

/* Sample j of a result, for the source that starts at element `origin`. */
static inline sn__complex sample(const sn__tile *tile, const sn__signal_copy *c, int64_t origin, int64_t j,
                                 bool is_f64) {
  const sn__signal_layout *from = &c->signals.from;
  int64_t length = c->signals.to.samples;
  bool is_mirrored = c->from_one_side && 2 * j > length;
  int64_t place = is_mirrored ? length - j : j;
  if (place >= from->samples) return (sn__complex){0, 0};

  bool is_real = from->components == 1 || (c->from_one_side && (j == 0 || 2 * j == length));
  double weight = tile->in[WEIGHTS] ? c->scale * load(tile->in[WEIGHTS], j, is_f64) : c->scale;
  double re = weight * load(tile->in[X], origin + place * from->sample, is_f64);
  double im = is_real ? 0 : weight * load(tile->in[X], origin + place * from->sample + 1, is_f64);
  return (sn__complex){re, is_mirrored != c->conjugates ? -im : im};
}

static void run_copy(const sn__tile *tile) {
  const sn__signal_copy c = *(const sn__signal_copy *)tile->op->params;
  const sn__signals *s = &c.signals;
  bool is_f64 = tile->op->in[X].dtype == SN_F64;
  int64_t blocks = sn__ceil_div(s->to.samples, BLOCK);
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    int64_t group = unit / blocks / s->members, member = unit / blocks % s->members;
    int64_t from = group * s->from.group + member * s->from.member;
    int64_t to = group * s->to.group + member * s->to.member;
    int64_t first = unit % blocks * BLOCK, end = sn__min(first + BLOCK, s->to.samples);
    for (int64_t j = first; j < end; j++) {
      sn__complex y = sample(tile, &c, from, j, is_f64);
      store(tile->out[0], to + j * s->to.sample, y.re, is_f64);
      if (s->to.components == 2) store(tile->out[0], to + j * s->to.sample + 1, y.im, is_f64);
    }
  }
}

static const sn__op_class copy_class = {
    .name = "fft.copy", .optional_inputs = SN__BIT(WEIGHTS), .plan = plan_copy, .run = run_copy};

sn_tensor *sn__copy_signals(sn_scope *scope, sn_tensor *x, sn_tensor *window, const sn__signal_copy *copy) {
  return sn__submit(scope, &copy_class, copy, sizeof *copy, SN__INPUTS(x, window));
}

static bool plan_product(sn__op *op) {
  const sn__modulation *m = op->params;
  if (!sn__op_output(op, 0, op->in[X].dtype, SN_SHAPE(m->rows, m->to_length, 2))) return false;
  sn__op_stage(op, m->rows * sn__ceil_div(m->to_length, BLOCK),
               PRODUCT_CYCLES * (double)sn__min(m->to_length, BLOCK));
  return true;
}

static void run_product(const sn__tile *tile) {
  const sn__op *op = tile->op;
  const sn__modulation *m = op->params;
  const sn__fft_kernels *kernels =
      op->in[X].dtype == SN_F64 ? sn__fft_f64_kernels_for(op->isa) : sn__fft_kernels_for(op->isa);
  const double scales[] = {m->scale, m->conjugates_source ? -m->scale : m->scale,
                           m->conjugates_result ? -1 : 1};
  int64_t blocks = sn__ceil_div(m->to_length, BLOCK), size = 2 * (int64_t)sn_dtype_size(op->in[X].dtype);
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    int64_t row = unit / blocks, first = unit % blocks * BLOCK, count = sn__min(BLOCK, m->to_length - first);
    int64_t given = sn__max(0, sn__min(count, m->from_length - first));
    char *y = (char *)tile->out[0] + (row * m->to_length + first) * size;
    if (given)
      kernels->multiply(y, (const char *)tile->in[X] + (row * m->from_length + first) * size,
                        (const char *)tile->in[WEIGHTS] + first * size, given, scales);
    memset(y + given * size, 0, (size_t)((count - given) * size));
  }
}

static const sn__op_class product_class = {.name = "fft.modulate", .plan = plan_product, .run = run_product};

sn_tensor *sn__modulate(sn_scope *scope, sn_tensor *x, sn_tensor *factors, const sn__modulation *modulation) {
  return sn__submit(scope, &product_class, modulation, sizeof *modulation, SN__INPUTS(x, factors));
}
