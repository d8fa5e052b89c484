/* A transform that fits a tile. A unit moves one signal into each lane of its scratch, transforms them all,
 * and moves them out. The inputs are x, the window and the roots of unity. */
#include "kernels/ops/signal/signal.h"
#include "kernels/simd/fft.h"
#include "kernels/simd/move.h"

#include <math.h>
#include <string.h>

enum { X, WINDOW, ROOTS };

typedef struct direct_plan {
  sn__fft fft;
  const sn__fft_kernels *kernels;
  int64_t element, vector, buffer; /* bytes */
  int from_pitch, to_pitch;        /* vectors from one sample to the next in the scratch */
} direct_plan;

int sn__fft_radix(int64_t n) {
  for (int radix = 2; radix <= SN__FFT_LARGEST_RADIX; radix++)
    if (n % radix == 0) return radix;
  return 0;
}

static bool choose_passes(const sn__transform *t, sn__fft *fft) {
  *fft = (sn__fft){.form = SN__FFT_COMPLEX, .inverse = t->inverse, .length = t->length};
  if (t->length % 2 == 0 && t->from_one_side) fft->form = SN__FFT_FROM_BINS;
  if (t->length % 2 == 0 && !t->inverse && t->signals.from.components == 1) fft->form = SN__FFT_TO_BINS;
  int64_t rest = fft->form == SN__FFT_COMPLEX ? t->length : t->length / 2;
  if (rest > SN__FFT_LONGEST) return false;
  while (rest > 1) {
    int radix = rest % 4 == 0 ? 4 : sn__fft_radix(rest);
    if (!radix) return false;
    fft->radices[fft->passes++] = (uint8_t)radix;
    rest /= radix;
  }
  return true;
}

bool sn__is_direct(const sn__transform *transform) {
  sn__fft fft;
  return choose_passes(transform, &fft);
}

static bool plan(sn__op *op) {
  const sn__transform *t = op->params;
  direct_plan *d = op->state;
  sn_dtype dtype = op->in[X].dtype;
  if (!choose_passes(t, &d->fft))
    return sn__reject(op, SN_ERROR_LIMIT, "a length of %" PRId64 " does not fit a tile", t->length);
  d->kernels = dtype == SN_F64 ? sn__fft_f64_kernels_for(op->isa) : sn__fft_kernels_for(op->isa);
  d->element = (int64_t)sn_dtype_size(dtype);
  d->vector = d->kernels->lanes * d->element;
  d->from_pitch = d->fft.form == SN__FFT_TO_BINS ? 1 : 2;
  d->to_pitch = d->fft.form == SN__FFT_FROM_BINS ? 1 : 2;
  int64_t numbers = d->fft.form == SN__FFT_COMPLEX ? t->length : t->length / 2 + 1;
  if (d->fft.form == SN__FFT_TO_BINS) numbers = sn__max(numbers, t->signals.to.samples);
  d->buffer = 2 * numbers * d->vector;
  op->scratch_bytes = 2 * d->buffer;

  int64_t signals = t->signals.groups * t->signals.members;
  double cycles_per_number = 3 * d->kernels->lanes; /* to move it in and out */
  for (int i = 0; i < d->fft.passes; i++) cycles_per_number += 3 + d->fft.radices[i];
  op->flops = 5 * (double)signals * (double)numbers * log2((double)numbers);
  sn__op_stage(op, sn__ceil_div(signals, d->kernels->lanes), 200 + (double)numbers * cycles_per_number);
  return sn__op_output(op, 0, dtype, t->signals.shape);
}

/* The same elements on their way back, with the columns again contiguous where they can be. */
static sn__grid reversed(sn__grid g) {
  return sn__grid_reversed(g.from_row == g.item ? sn__grid_transposed(g) : g);
}

/* Moves `count` signals from `first` on into the lanes of a buffer, or their results out of them. */
static void move_signals(const sn__tile *tile, char *buffer, int64_t first, int64_t count, bool inward) {
  const sn__signals *s = &((const sn__transform *)tile->op->params)->signals;
  const direct_plan *d = tile->op->state;
  const sn__move_kernels *kernels = sn__move_kernels_for(tile->op->isa);
  const sn__signal_layout *side = inward ? &s->from : &s->to;
  int pitch = inward ? d->from_pitch : d->to_pitch;
  /* Where a signal is as dense in the tensor as in the buffer, its components move together. */
  bool is_dense = side->sample == pitch && side->components == pitch;
  sn__grid grid = {.rows = is_dense ? side->samples * pitch : side->samples,
                   .item = d->element,
                   .to_row = is_dense ? d->vector : pitch * d->vector,
                   .to_column = d->element,
                   .from_row = is_dense ? d->element : side->sample * d->element,
                   .from_column = side->member * d->element};
  for (int64_t lane = 0; lane < count && grid.rows; lane += grid.columns) {
    int64_t group = (first + lane) / s->members, member = (first + lane) % s->members;
    grid.columns = sn__min(count - lane, s->members - member);
    sn__grid back = reversed(grid);
    for (int64_t c = 0; c < (is_dense ? 1 : side->components); c++) {
      int64_t offset = (group * side->group + member * side->member + c) * d->element;
      char *lanes = buffer + c * d->vector + lane * d->element;
      if (inward)
        kernels->copy(lanes, (const char *)tile->in[X] + offset, &grid);
      else
        kernels->copy((char *)tile->out[0] + offset, lanes, &back);
    }
  }
}

static void run(const sn__tile *tile) {
  const sn__transform *t = tile->op->params;
  const sn__signals *s = &t->signals;
  const direct_plan *d = tile->op->state;
  const sn__fft_kernels *kernels = d->kernels;
  int64_t wanted = t->from_one_side ? t->length / 2 + 1 : t->length;
  bool has_gaps = s->from.samples < wanted || s->from.components < d->from_pitch;
  char *data = tile->scratch;
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    int64_t first = unit * kernels->lanes, count = sn__min(kernels->lanes, s->groups * s->members - first);
    if (has_gaps || count < kernels->lanes) memset(data, 0, (size_t)d->buffer);
    move_signals(tile, data, first, count, true);
    if (tile->in[WINDOW])
      kernels->weigh(data, tile->in[WINDOW], s->from.samples, d->from_pitch, (int)s->from.components);
    if (t->from_one_side && d->fft.form == SN__FFT_COMPLEX) {
      memset(data + d->vector, 0, (size_t)d->vector); /* bin 0 is real, whatever the source says */
      kernels->mirror(data, t->length);
    }
    char *result = kernels->transform(&d->fft, tile->in[ROOTS], data, data + d->buffer);
    if (d->fft.form == SN__FFT_TO_BINS && s->to.samples == t->length) kernels->mirror(result, t->length);
    move_signals(tile, result, first, count, false);
  }
}

static const sn__op_class direct_class = {.name = "fft",
                                          .optional_inputs = SN__BIT(WINDOW),
                                          .state_size = sizeof(direct_plan),
                                          .plan = plan,
                                          .run = run};

sn_tensor *sn__direct_fft(sn_scope *scope, sn_tensor *x, sn_tensor *window, const sn__transform *transform) {
  sn_tensor *roots = sn__roots(scope, sn_tensor_dtype(x), SN__ROOTS, transform->length, 0);
  return sn__submit(scope, &direct_class, transform, sizeof *transform, SN__INPUTS(x, window, roots));
}
