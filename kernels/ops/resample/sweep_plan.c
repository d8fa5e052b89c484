#include "kernels/ops/resample/sweep.h"

enum {
  UNIT_ELEMENTS = 4096, /* of the result and of the blended rows, so that a unit works within the L1 cache */
  MAX_BAND_ROWS = 64,   /* each has its list of taps in the scratch */
  MAX_PIXEL_ELEMENTS = 2048,   /* more after the last filtered axis are a row of their own */
  MAX_PICK_ENTRIES = 1 << 22,  /* which bounds the tables at 32 MB */
  MAX_WARM_ELEMENTS = 1 << 18, /* a larger result does not stay in L2 */
  WIDEST_VECTOR = 16,
  CACHE_LINE = 64
};

/* Lists the axes before `end`, with neighbours that have no filter as one. There is always at least one. */
static void list_outer_axes(sn__sweep *s, const sn_shape *shape, const sn__filter *const *filters, int end) {
  int64_t strides[SN_MAX_RANK];
  sn__shape_strides(shape, strides);
  s->rows = s->outer_taps = 1;
  for (int axis = 0; axis < end; axis++) {
    const sn__filter *filter = filters[axis];
    int64_t size = filter ? filter->out_size : shape->dims[axis];
    s->rows *= size;
    s->outer_taps *= filter ? filter->taps : 1;
    if (!filter && axis && !filters[axis - 1]) {
      s->outer_count--;
      size *= s->outer[s->outer_count].size;
    }
    s->outer[s->outer_count++] = (sn__sweep_axis){.size = size, .in_stride = strides[axis], .filter = filter};
  }
  if (!end) s->outer[s->outer_count++] = (sn__sweep_axis){.size = 1};
}

/* Cuts rows into pieces of about equal length, none of which reads or writes much more than a unit. */
static void cut_rows(sn__sweep *s) {
  int64_t longer_row = sn__max(s->pixels, s->filter ? s->filter->in_size : 0) * s->channels;
  s->piece_pixels = sn__ceil_div(s->pixels, sn__max(1, sn__ceil_div(longer_row, UNIT_ELEMENTS)));
  if (s->channels < WIDEST_VECTOR)
    s->piece_pixels = sn__min(sn__round_up(s->piece_pixels, WIDEST_VECTOR), s->pixels);
  s->pieces = sn__ceil_div(s->pixels, s->piece_pixels);
  s->longest_span = s->filter ? 0 : s->piece_pixels;
}

static bool tabulate_pixels(sn__op *op, sn__sweep *s) {
  const sn__filter *f = s->filter;
  s->spans = sn__op_table(op, s->pieces, sizeof *s->spans);
  s->offsets = sn__op_table(op, s->pixels * f->taps, sizeof *s->offsets);
  s->weights = sn__op_table(op, s->pixels * f->taps, sizeof *s->weights);
  if (!s->spans || !s->offsets || !s->weights) return false;
  for (int64_t piece = 0; piece < s->pieces; piece++) {
    int64_t begin = piece * s->piece_pixels * f->taps;
    int64_t end = sn__min((piece + 1) * s->piece_pixels, s->pixels) * f->taps;
    int64_t lowest = f->in_size, highest = 0;
    for (int64_t i = begin; i < end; i++) {
      lowest = sn__min(lowest, f->indices[i]);
      highest = sn__max(highest, f->indices[i]);
    }
    for (int64_t i = begin; i < end; i++) {
      s->offsets[i] = (f->indices[i] - lowest) * s->channels;
      s->weights[i] = (float)f->weights[i];
    }
    s->spans[piece] = (sn__sweep_span){lowest * s->channels, (highest + 1 - lowest) * s->channels};
    s->longest_span = sn__max(s->longest_span, s->spans[piece].length);
  }
  return true;
}

/* Fills in one tap of the vector that starts at element `first` of a piece. Lanes past the end of the row
 * repeat its last element. */
static sn__pick_window tabulate_vector(const sn__sweep *s, int64_t piece, int64_t first, int64_t tap,
                                       int lanes, int32_t *offsets, float *weights) {
  int64_t first_pixel = piece * s->piece_pixels, lowest = INT32_MAX, highest = 0;
  int64_t last = sn__min(s->piece_pixels, s->pixels - first_pixel) * s->channels - 1;
  for (int lane = 0; lane < lanes; lane++) {
    int64_t element = sn__min(first + lane, last);
    int64_t entry = (first_pixel + element / s->channels) * s->filter->taps + tap;
    offsets[lane] = (int32_t)(s->offsets[entry] + element % s->channels);
    weights[lane] = s->weights[entry];
    lowest = sn__min(lowest, offsets[lane]);
    highest = sn__max(highest, offsets[lane]);
  }
  /* Whole vectors load faster, so the window grows as far as the span allows. */
  int64_t span = s->spans[piece].length, width = sn__min(sn__round_up(highest + 1 - lowest, lanes), span);
  int64_t start = sn__min(lowest, span - width);
  for (int lane = 0; lane < lanes; lane++) offsets[lane] -= (int32_t)start;
  return (sn__pick_window){(int32_t)start, (int32_t)width};
}

static void *aligned_table(sn__op *op, int64_t bytes) {
  char *table = sn__op_table(op, bytes + CACHE_LINE, 1);
  return table ? table + (-(uintptr_t)table % CACHE_LINE) : NULL;
}

/* Pixels of a few elements gain from `pick` only where it can shuffle, which is when the row grows. */
static bool should_pick(const sn__sweep *s, int lanes) {
  const sn__filter *f = s->filter;
  bool shuffles = lanes > 4 && s->channels < lanes / 2 && f->out_size >= f->in_size;
  return s->method == SN__SWEEP_SINGLES && (s->channels == 1 || shuffles) && s->longest_span <= INT32_MAX &&
         s->pixels * s->channels * f->taps <= MAX_PICK_ENTRIES;
}

static bool tabulate_elements(sn__op *op, sn__sweep *s, int lanes) {
  int64_t taps = s->filter->taps;
  s->steps_per_piece = sn__ceil_div(s->piece_pixels * s->channels, lanes) * taps;
  int64_t steps = s->pieces * s->steps_per_piece;
  sn__pick_window *windows = sn__op_table(op, steps, sizeof *windows);
  int32_t *offsets = aligned_table(op, steps * lanes * (int64_t)sizeof *offsets);
  float *weights = aligned_table(op, steps * lanes * (int64_t)sizeof *weights);
  if (!windows || !offsets || !weights) return false;
  for (int64_t step = 0; step < steps; step++)
    windows[step] = tabulate_vector(s, step / s->steps_per_piece, step % s->steps_per_piece / taps * lanes,
                                    step % taps, lanes, offsets + step * lanes, weights + step * lanes);
  s->pick = (sn__pick){.windows = windows, .offsets = offsets, .weights = weights, .taps = taps};
  return true;
}

static double cycles_per_row(const sn__sweep *s, int lanes) {
  double length = (double)(s->piece_pixels * s->channels), taps = s->filter ? (double)s->filter->taps : 0;
  double blended = s->outer_taps > 1 ? (double)s->outer_taps * (double)s->longest_span : 0;
  if (s->method == SN__SWEEP_DOUBLES) return 3 * (blended + length * (taps + 2));
  if (s->method == SN__SWEEP_BYTES) return 3 * (double)s->piece_pixels + length / 8;
  double per_tap =
      s->pick.windows ? length / lanes : (double)(s->piece_pixels * sn__ceil_div(s->channels, lanes));
  return 20 + length / 4 + blended / lanes + 2 * taps * per_tap;
}

bool sn__sweep_plan(sn__op *op, sn__sweep *s, const sn_shape *shape, const sn__filter *const *filters) {
  int last = 0, lanes = sn__resample_kernels_for(op->isa)->lanes;
  for (int axis = 0; axis < shape->rank; axis++) {
    if (!filters[axis]) continue;
    last = axis;
    s->crops |= sn__filter_crops(filters[axis]);
  }
  bool singles = s->nearest ? sn_dtype_size(s->from) == sizeof(float) : sn__sweep_sum_type(s->from) == SN_F32;
  s->method = s->nearest ? SN__SWEEP_BYTES : SN__SWEEP_DOUBLES;
  if (singles) s->method = SN__SWEEP_SINGLES;

  int64_t after = sn__shape_product(shape, last + 1, shape->rank);
  s->filter = after <= MAX_PIXEL_ELEMENTS ? filters[last] : NULL;
  s->pixels = s->filter ? s->filter->out_size : after;
  s->channels = s->filter ? after : 1;
  s->takes_pitch = s->filter && singles && s->to != SN_U8 && last == shape->rank - 2;
  list_outer_axes(s, shape, filters, s->filter ? last : last + 1);
  s->cold = s->to != SN_U8 && s->rows * s->pixels * s->channels > MAX_WARM_ELEMENTS;
  cut_rows(s);
  if (s->filter && (!tabulate_pixels(op, s) || (should_pick(s, lanes) && !tabulate_elements(op, s, lanes))))
    return false;

  int64_t longest = sn__max(sn__max(s->longest_span, s->piece_pixels * s->channels), s->outer_taps);
  s->band_rows = sn__max(1, sn__min(UNIT_ELEMENTS / longest, sn__min(MAX_BAND_ROWS, s->rows)));
  op->scratch_bytes = sn__max(op->scratch_bytes, sn__sweep_scratch_bytes(s));
  sn__op_stage(op, sn__ceil_div(s->rows, s->band_rows) * s->pieces,
               (double)s->band_rows * cycles_per_row(s, lanes));
  return true;
}
