#include "kernels/dispatch/cast.h"
#include "kernels/ops/resample/sweep.h"

#include <math.h>
#include <string.h>

/* The unit at hand, and a tile's scratch. */
typedef struct band {
  const sn__sweep *sweep;
  sn__isa isa;
  int64_t rows, piece, first_pixel, pixels;
  int64_t span, length;    /* elements read from each input row, and written to each row of the result */
  int64_t pitch, y_stride; /* elements between the result's pixels, and between its rows */
  const void *x;           /* the start of the span in the first row of the input */
  void *y;                 /* the unit's first element */

  int64_t *offsets;        /* [rows][outer_taps]: the input rows that make each row */
  double *weights;         /* the same */
  float *single_weights;   /* the same */
  int64_t *prefix_offsets; /* the same for all outer axes but the last, which rows mostly share */
  double *prefix_weights;
  bool *outside;          /* [rows] */
  void *blended, *staged; /* rows before the row's filter, and rows before or after a change of type */
} band;

/* Blended rows start on cache lines. */
static int64_t blended_stride(int64_t span) {
  return (span + 15) & ~(int64_t)15;
}

enum { OFFSETS, WEIGHTS, SINGLE_WEIGHTS, PREFIX_OFFSETS, PREFIX_WEIGHTS, OUTSIDE, BLENDED, STAGED, PARTS };

/* Works out where each part of the scratch starts, and returns its whole size. */
static int64_t lay_out(const sn__sweep *s, int64_t starts[PARTS]) {
  const int64_t wide = sizeof(double), narrow = sizeof(float);
  int64_t taps = s->band_rows * s->outer_taps, length = s->piece_pixels * s->channels, total = 0;
  int64_t bytes[PARTS] = {[OFFSETS] = taps * wide,
                          [WEIGHTS] = taps * wide,
                          [SINGLE_WEIGHTS] = taps * narrow,
                          [PREFIX_OFFSETS] = s->outer_taps * wide,
                          [PREFIX_WEIGHTS] = s->outer_taps * wide,
                          [OUTSIDE] = s->band_rows * (int64_t)sizeof(bool)};
  if (s->method == SN__SWEEP_DOUBLES) {
    bytes[BLENDED] = s->longest_span * wide;
    bytes[STAGED] = sn__max(s->longest_span, length) * wide;
  } else if (!s->nearest) {
    bytes[BLENDED] = s->band_rows * blended_stride(s->longest_span) * narrow;
    bytes[STAGED] = s->to == SN_U8 ? s->band_rows * length * narrow : 0;
  }
  for (int part = 0; part < PARTS; part++) {
    starts[part] = total;
    total += sn__round_up(bytes[part], 64);
  }
  return total;
}

int64_t sn__sweep_scratch_bytes(const sn__sweep *sweep) {
  int64_t starts[PARTS];
  return lay_out(sweep, starts);
}

static void share_scratch(band *b, char *scratch) {
  int64_t starts[PARTS];
  lay_out(b->sweep, starts);
  b->offsets = (int64_t *)(scratch + starts[OFFSETS]);
  b->weights = (double *)(scratch + starts[WEIGHTS]);
  b->single_weights = (float *)(scratch + starts[SINGLE_WEIGHTS]);
  b->prefix_offsets = (int64_t *)(scratch + starts[PREFIX_OFFSETS]);
  b->prefix_weights = (double *)(scratch + starts[PREFIX_WEIGHTS]);
  b->outside = (bool *)(scratch + starts[OUTSIDE]);
  b->blended = scratch + starts[BLENDED];
  b->staged = scratch + starts[STAGED];
}

static bool is_outside(const sn__filter *filter, int64_t element) {
  return filter && (element < filter->inside_begin || element >= filter->inside_end);
}

/* Combines each of the first `count` taps of the prefix with each tap of `elements` elements of an axis, and
 * returns the number that each element has. It works backwards, so one element may be written over the
 * prefix. */
static int64_t extend_prefix(const band *b, int64_t count, const sn__sweep_axis *axis, int64_t first,
                             int64_t elements, int64_t *offsets, double *weights) {
  const sn__filter *f = axis->filter;
  int64_t taps = f ? f->taps : 1, stride = axis->in_stride;
  const int64_t *indices = f ? f->indices + first * taps : NULL;
  const double *factors = f ? f->weights + first * taps : NULL;
  for (int64_t i = count - 1; i >= 0; i--) {
    int64_t offset = b->prefix_offsets[i];
    double weight = b->prefix_weights[i];
    for (int64_t tap = 0; tap < taps; tap++) {
      for (int64_t from = tap, to = i * taps + tap; from < elements * taps;
           from += taps, to += count * taps) {
        offsets[to] = offset + (f ? indices[from] : first + from) * stride;
        weights[to] = f ? weight * factors[from] : weight;
      }
    }
  }
  return count * taps;
}

/* Finds the input rows of each of the band's rows, from row `first` of the result on. */
static void list_rows(const band *b, int64_t first) {
  const sn__sweep *s = b->sweep;
  const sn__sweep_axis *last = &s->outer[s->outer_count - 1];
  for (int64_t r = 0, run; r < b->rows; r += run) {
    int64_t rest = (first + r) / last->size, start = (first + r) % last->size, count = 1;
    bool outside = false;
    b->prefix_offsets[0] = 0;
    b->prefix_weights[0] = 1;
    for (int i = s->outer_count - 2; i >= 0; i--) {
      int64_t element = rest % s->outer[i].size;
      rest /= s->outer[i].size;
      count = extend_prefix(b, count, &s->outer[i], element, 1, b->prefix_offsets, b->prefix_weights);
      outside |= is_outside(s->outer[i].filter, element);
    }
    run = sn__min(last->size - start, b->rows - r);
    extend_prefix(b, count, last, start, run, b->offsets + r * s->outer_taps, b->weights + r * s->outer_taps);
    for (int64_t i = 0; s->crops && i < run; i++)
      b->outside[r + i] = outside || is_outside(last->filter, start + i);
  }
  for (int64_t i = 0, count = b->rows * s->outer_taps; i < count; i++)
    b->single_weights[i] = (float)b->weights[i];
}

static void blend_rows(const band *b, float *y, int64_t y_stride) {
  const sn__resample_kernels *kernels = sn__resample_kernels_for(b->isa);
  sn__blend rows = {.offsets = b->offsets,
                    .weights = b->single_weights,
                    .runs = b->rows,
                    .taps = b->sweep->outer_taps,
                    .length = b->span,
                    .y_stride = y_stride,
                    .cold = b->sweep->cold && y == b->y};
  if (b->sweep->from == SN_U8)
    kernels->blend_u8(y, b->x, &rows);
  else
    kernels->blend(y, b->x, &rows);
}

/* Applies the row's filter to the rows at `b->offsets` in `x`. */
static void filter_rows(const band *b, float *y, int64_t y_stride, const float *x) {
  const sn__sweep *s = b->sweep;
  const sn__resample_kernels *kernels = sn__resample_kernels_for(b->isa);
  int64_t taps = s->filter->taps;
  if (s->pick.windows && b->pitch == s->channels) {
    int64_t step = b->piece * s->steps_per_piece, entry = step * kernels->lanes;
    kernels->pick(y, x,
                  &(sn__pick){.row_offsets = b->offsets,
                              .windows = s->pick.windows + step,
                              .offsets = s->pick.offsets + entry,
                              .weights = s->pick.weights + entry,
                              .rows = b->rows,
                              .taps = taps,
                              .length = b->length,
                              .y_stride = y_stride});
    return;
  }
  int64_t entry = b->first_pixel * taps;
  sn__blend pixels = {.offsets = s->offsets + entry,
                      .weights = s->weights + entry,
                      .runs = b->pixels,
                      .taps = taps,
                      .length = s->channels,
                      .y_stride = b->pitch,
                      .cold = s->cold};
  for (int64_t r = 0; r < b->rows; r++) kernels->blend(y + r * y_stride, x + b->offsets[r], &pixels);
}

static void run_singles(const band *b) {
  const sn__sweep *s = b->sweep;
  bool rounds = s->to == SN_U8;
  float *y = rounds ? b->staged : b->y;
  int64_t y_stride = rounds ? b->length : b->y_stride;
  if (!s->filter) {
    blend_rows(b, y, y_stride);
  } else if (s->outer_taps == 1 && s->from != SN_U8) {
    filter_rows(b, y, y_stride, b->x);
  } else {
    blend_rows(b, b->blended, blended_stride(b->span));
    for (int64_t r = 0; r < b->rows; r++) b->offsets[r] = r * blended_stride(b->span);
    filter_rows(b, y, y_stride, b->blended);
  }
  for (int64_t r = 0; rounds && r < b->rows; r++)
    sn__resample_kernels_for(b->isa)->round_to_u8((uint8_t *)b->y + r * b->y_stride, y + r * y_stride,
                                                  b->length);
}

static void filter_doubles(const band *b, double *y, const double *x) {
  const sn__sweep *s = b->sweep;
  int64_t taps = s->filter->taps;
  memset(y, 0, (size_t)b->length * sizeof *y);
  for (int64_t pixel = b->first_pixel; pixel < b->first_pixel + b->pixels; pixel++, y += s->channels)
    for (int64_t tap = pixel * taps; tap < (pixel + 1) * taps; tap++)
      for (int64_t c = 0; c < s->channels; c++) y[c] += s->filter->weights[tap] * x[s->offsets[tap] + c];
}

static void store_doubles(const band *b, void *y, double *values, int64_t count) {
  if (sn__dtype_in(b->sweep->to, SN__INTEGERS))
    for (int64_t i = 0; i < count; i++) values[i] = rint(values[i]);
  sn__convert(b->isa, y, b->sweep->to, values, SN_F64, count);
}

static void run_doubles(const band *b) {
  const sn__sweep *s = b->sweep;
  int64_t from_size = (int64_t)sn_dtype_size(s->from), to_size = (int64_t)sn_dtype_size(s->to);
  double *blended = b->blended, *staged = b->staged;
  for (int64_t r = 0; r < b->rows; r++) {
    memset(blended, 0, (size_t)b->span * sizeof *blended);
    for (int64_t tap = r * s->outer_taps; tap < (r + 1) * s->outer_taps; tap++) {
      sn__convert(b->isa, staged, SN_F64, (const char *)b->x + b->offsets[tap] * from_size, s->from, b->span);
      for (int64_t i = 0; i < b->span; i++) blended[i] += b->weights[tap] * staged[i];
    }
    if (s->filter) filter_doubles(b, staged, blended);
    store_doubles(b, (char *)b->y + r * b->y_stride * to_size, s->filter ? staged : blended, b->length);
  }
}

static inline void copy_pixels(const band *b, char *y, const char *x, int64_t size, int64_t pixel_bytes) {
  const int64_t *offsets = b->sweep->offsets + b->first_pixel;
  for (int64_t i = 0, count = b->pixels; i < count; i++)
    memcpy(y + i * pixel_bytes, x + offsets[i] * size, (size_t)pixel_bytes);
}

static void run_bytes(const band *b) {
  int64_t size = (int64_t)sn_dtype_size(b->sweep->from);
  for (int64_t r = 0; r < b->rows; r++) {
    const char *x = (const char *)b->x + b->offsets[r] * size;
    char *y = (char *)b->y + r * b->y_stride * size;
    bool repeats = r && b->offsets[r] == b->offsets[r - 1];
    if (repeats || !b->sweep->filter) {
      memcpy(y, repeats ? y - b->y_stride * size : x, (size_t)(b->length * size));
      continue;
    }
    /* A constant size turns each memcpy into moves. */
    switch (b->sweep->channels * size) {
    case 1: copy_pixels(b, y, x, size, 1); break;
    case 2: copy_pixels(b, y, x, size, 2); break;
    case 3: copy_pixels(b, y, x, size, 3); break;
    case 4: copy_pixels(b, y, x, size, 4); break;
    case 8: copy_pixels(b, y, x, size, 8); break;
    default: copy_pixels(b, y, x, size, b->sweep->channels * size); break;
    }
  }
}

static void fill_outside(const band *b) {
  const sn__sweep *s = b->sweep;
  size_t size = sn_dtype_size(s->to);
  double value = s->outside_value;
  _Alignas(double) char element[sizeof(double)];
  store_doubles(b, element, &value, 1);
  for (int64_t r = 0; r < b->rows; r++) {
    for (int64_t i = 0; i < b->pixels; i++) {
      if (!b->outside[r] && !is_outside(s->filter, b->first_pixel + i)) continue;
      char *y = (char *)b->y + (size_t)(r * b->y_stride + i * b->pitch) * size;
      for (int64_t c = 0; c < s->channels; c++) memcpy(y + (size_t)c * size, element, size);
    }
  }
}

void sn__sweep_run(const sn__sweep *s, const sn__tile *tile, const void *x, void *y, int64_t pitch) {
  int64_t from_size = (int64_t)sn_dtype_size(s->from), to_size = (int64_t)sn_dtype_size(s->to);
  band b = {.sweep = s, .isa = tile->op->isa, .pitch = pitch, .y_stride = s->pixels * pitch};
  share_scratch(&b, tile->scratch);
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    int64_t first_row = unit / s->pieces * s->band_rows;
    b.rows = sn__min(s->band_rows, s->rows - first_row);
    b.piece = unit % s->pieces;
    b.first_pixel = b.piece * s->piece_pixels;
    b.pixels = sn__min(s->piece_pixels, s->pixels - b.first_pixel);
    b.length = b.pixels * s->channels;
    sn__sweep_span span = s->filter ? s->spans[b.piece] : (sn__sweep_span){b.first_pixel, b.pixels};
    b.span = span.length;
    b.x = (const char *)x + span.start * from_size;
    b.y = (char *)y + (first_row * b.y_stride + b.first_pixel * pitch) * to_size;

    list_rows(&b, first_row);
    switch (s->method) {
    case SN__SWEEP_SINGLES: run_singles(&b); break;
    case SN__SWEEP_DOUBLES: run_doubles(&b); break;
    case SN__SWEEP_BYTES: run_bytes(&b); break;
    }
    if (s->crops) fill_outside(&b);
  }
}
