#include "kernels/ops/resample/filter.h"

#include <math.h>
#include <string.h>

enum { MAX_TABLE_ENTRIES = 1 << 26 };

/* `place` over the scale. Multiplying first keeps ties exact where the extent is whole. Elsewhere the scale
 * is a float that stands for some decimal, and rounding the quotient to a float restores the ties of that. */
static double unscale(const sn__filter *f, double place, bool nearest) {
  double quotient = place * (double)f->in_size / f->extent;
  return nearest && f->extent != floor(f->extent) && quotient < 0x1p20 ? (float)quotient : quotient;
}

/* Where an element of the result lies in the input. */
static double source_place(const sn__filter *f, int64_t element, const sn_resize_options *options) {
  bool nearest = options->interpolation == SN_INTERPOLATE_NEAREST;
  double i = (double)element, in = (double)f->in_size, out = (double)f->out_size;
  switch (options->coordinates) {
  case SN_RESIZE_HALF_PIXEL_SYMMETRIC: return unscale(f, i + 0.5 + (f->extent - out) / 2, nearest) - 0.5;
  case SN_RESIZE_PYTORCH_HALF_PIXEL: return out > 1 ? unscale(f, i + 0.5, nearest) - 0.5 : 0;
  case SN_RESIZE_ALIGN_CORNERS: return out > 1 ? i * (in - 1) / (out - 1) : 0;
  case SN_RESIZE_ASYMMETRIC: return unscale(f, i, nearest);
  case SN_RESIZE_TF_HALF_PIXEL: return unscale(f, i + 0.5, nearest);
  case SN_RESIZE_CROP:
    if (out == 1) return (f->crop_start + f->crop_end) * (in - 1) / 2;
    /* The end is spelt out, since a rounding error there could push it outside. */
    if (i == out - 1) return f->crop_end * (in - 1);
    return f->crop_start * (in - 1) + i * (f->crop_end - f->crop_start) * (in - 1) / (out - 1);
  default: return unscale(f, i + 0.5, nearest) - 0.5;
  }
}

static int64_t clamp_index(const sn__filter *f, int64_t index) {
  return sn__max(0, sn__min(index, f->in_size - 1));
}

static int64_t nearest_index(const sn__filter *f, double place, const sn__resize_params *params) {
  bool up = params->ceil_when_shrinking && f->extent < (double)f->in_size;
  switch (up ? SN_RESIZE_CEIL : params->options.rounding) {
  case SN_RESIZE_HALF_DOWN: return (int64_t)ceil(place - 0.5);
  case SN_RESIZE_HALF_UP: return (int64_t)floor(place + 0.5);
  case SN_RESIZE_FLOOR: return (int64_t)floor(place);
  default: return (int64_t)ceil(place);
  }
}

/* The filter's shape: it is `stretch` times as wide as usual, and reaches `radius` elements to each side. */
typedef struct footprint {
  double stretch, radius;
  int64_t width;
} footprint;

static footprint footprint_of(const sn__filter *f, const sn_resize_options *options) {
  if (options->interpolation == SN_INTERPOLATE_NEAREST) return (footprint){.width = 1};
  double stretch = options->antialias ? fmax(1, (double)f->in_size / f->extent) : 1;
  double radius = options->interpolation == SN_INTERPOLATE_CUBIC ? 2 * stretch : stretch;
  return (footprint){.stretch = stretch, .radius = radius, .width = (int64_t)ceil(2 * radius)};
}

/* Writes the taps with a weight, and returns their number. */
static int64_t weigh(const sn__filter *f, double place, footprint shape, const sn_resize_options *options,
                     int64_t *indices, double *weights) {
  int64_t first = (int64_t)floor(place - shape.radius) + 1, lowest = clamp_index(f, first), count = 0;
  double total = 0;
  memset(weights, 0, (size_t)f->taps * sizeof *weights);
  for (int64_t i = first; i < first + shape.width; i++) {
    if (options->exclude_outside && i != clamp_index(f, i)) continue;
    double distance = fabs((double)i - place) / shape.stretch;
    double weight = options->interpolation == SN_INTERPOLATE_CUBIC
                        ? sn__cubic_weight(distance, options->cubic_a)
                        : fmax(0, 1 - distance);
    weights[clamp_index(f, i) - lowest] += weight;
    total += weight;
  }
  for (int64_t tap = 0; tap < f->taps && total != 0; tap++) {
    if (weights[tap] == 0) continue;
    indices[count] = lowest + tap;
    weights[count++] = weights[tap] / total;
  }
  return count;
}

static void set_taps(sn__filter *f, int64_t element, double place, footprint shape,
                     const sn__resize_params *params) {
  int64_t *indices = f->indices + element * f->taps, count = 0;
  double *weights = f->weights + element * f->taps;
  if (f->taps > 1) count = weigh(f, place, shape, &params->options, indices, weights);
  if (!count) {
    indices[0] = clamp_index(f, nearest_index(f, place, params));
    weights[count++] = 1;
  }
  /* Spare taps share the last one's weight. */
  double share = weights[count - 1] / (double)(f->taps - count + 1);
  for (int64_t tap = count - 1; tap < f->taps; tap++) {
    indices[tap] = indices[count - 1];
    weights[tap] = share;
  }
}

bool sn__filter_build(sn__op *op, sn__filter *f, const sn__resize_params *params) {
  footprint shape = footprint_of(f, &params->options);
  f->taps = sn__min(shape.width, f->in_size);
  int64_t entries = sn__size_mul(f->out_size, f->taps);
  if (entries > MAX_TABLE_ENTRIES)
    return sn__reject(op, SN_ERROR_LIMIT,
                      "an axis from %" PRId64 " to %" PRId64 " elements needs more than %d weights",
                      f->in_size, f->out_size, MAX_TABLE_ENTRIES);
  f->indices = sn__op_table(op, entries, sizeof *f->indices);
  f->weights = sn__op_table(op, entries, sizeof *f->weights);
  if (!f->indices || !f->weights) return false;

  /* Places rise or fall steadily, so those inside are one range. */
  f->inside_begin = f->inside_end = 0;
  for (int64_t element = 0; element < f->out_size; element++) {
    double place = source_place(f, element, &params->options);
    if (params->options.coordinates != SN_RESIZE_CROP || (place >= 0 && place <= (double)(f->in_size - 1))) {
      if (!f->inside_end) f->inside_begin = element;
      f->inside_end = element + 1;
    } else {
      place = place < 0 ? 0 : (double)(f->in_size - 1);
    }
    set_taps(f, element, place, shape, params);
  }
  return true;
}
