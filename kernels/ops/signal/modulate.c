/* The products and copies between the FFTs of a long transform. A unit is a block of one signal. */
#include "kernels/ops/signal/signal.h"

enum { X, WINDOW, FACTORS };
enum { BLOCK = 1024, SAMPLE_CYCLES = 8 };

typedef struct number {
  double re, im;
} number;

static bool plan(sn__op *op) {
  const sn__signals *s = &((const sn__modulation *)op->params)->signals;
  if (!sn__op_output(op, 0, op->in[X].dtype, s->shape)) return false;
  sn__op_stage(op, s->groups * s->members * sn__ceil_div(s->to.samples, BLOCK),
               SAMPLE_CYCLES * (double)sn__min(s->to.samples, BLOCK));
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
static inline number modulated(const sn__tile *tile, const sn__modulation *m, int64_t origin, int64_t j,
                               bool is_f64) {
  const sn__signal_layout *from = &m->signals.from;
  int64_t length = m->signals.to.samples;
  bool is_mirrored = m->from_one_side && 2 * j > length;
  int64_t place = is_mirrored ? length - j : j;
  if (place >= from->samples) return (number){0, 0};

  bool is_real = from->components == 1 || (m->from_one_side && (j == 0 || 2 * j == length));
  double weight = tile->in[WINDOW] ? m->scale * load(tile->in[WINDOW], j, is_f64) : m->scale;
  number x = {weight * load(tile->in[X], origin + place * from->sample, is_f64),
              is_real ? 0 : weight * load(tile->in[X], origin + place * from->sample + 1, is_f64)};
  if (is_mirrored != m->conjugates_source) x.im = -x.im;
  if (!tile->in[FACTORS]) return x;
  number factor = {load(tile->in[FACTORS], 2 * j, is_f64), load(tile->in[FACTORS], 2 * j + 1, is_f64)};
  return (number){x.re * factor.re - x.im * factor.im, x.re * factor.im + x.im * factor.re};
}

static void run(const sn__tile *tile) {
  const sn__modulation m = *(const sn__modulation *)tile->op->params;
  const sn__signals *s = &m.signals;
  bool is_f64 = tile->op->in[X].dtype == SN_F64;
  int64_t blocks = sn__ceil_div(s->to.samples, BLOCK);
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    int64_t group = unit / blocks / s->members, member = unit / blocks % s->members;
    int64_t from = group * s->from.group + member * s->from.member;
    int64_t to = group * s->to.group + member * s->to.member;
    int64_t first = unit % blocks * BLOCK, end = sn__min(first + BLOCK, s->to.samples);
    for (int64_t j = first; j < end; j++) {
      number y = modulated(tile, &m, from, j, is_f64);
      store(tile->out[0], to + j * s->to.sample, y.re, is_f64);
      if (s->to.components == 2)
        store(tile->out[0], to + j * s->to.sample + 1, m.conjugates_result ? -y.im : y.im, is_f64);
    }
  }
}

static const sn__op_class modulate_class = {
    .name = "fft.modulate", .optional_inputs = SN__BIT(WINDOW) | SN__BIT(FACTORS), .plan = plan, .run = run};

sn_tensor *sn__modulate(sn_scope *scope, sn_tensor *x, sn_tensor *window, sn_tensor *factors,
                        const sn__modulation *modulation) {
  return sn__submit(scope, &modulate_class, modulation, sizeof *modulation, SN__INPUTS(x, window, factors));
}
