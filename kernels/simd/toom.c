#include "kernels/simd/lean.h"

#include "kernels/simd/lanes.h"
#include "kernels/simd/stored.h"
#include "kernels/simd/toom.h"

#include <math.h>

enum { POINTS = SN__TOOM_POINTS, MOST_TAPS = 5 };

/* The address is an integer meanwhile, since the last step may leave the tensor. */
#define STEP(pointer, floats)                                                       \
  do {                                                                              \
    uintptr_t address = (uintptr_t)(pointer) + (uintptr_t)(floats) * sizeof(float); \
    __asm__("" : "=r"(pointer) : "0"(address));                                     \
  } while (0)

INLINE vf scaled_sum(float factor, vf x, vf rest) {
  return vf_fma(vf_splat(factor), x, rest);
}

/* These two step a pointer in a way that the compiler cannot follow. It would otherwise work out a pointer
 * for each stream before the loop, which takes longer than the few vectors of a pixel do. */

INLINE vf load_next(const float **from, int64_t stride, int64_t left) {
  const vf v = vf_load_up_to(*from, left);
  STEP(*from, stride);
  return v;
}

INLINE void store_next(float **to, int64_t stride, vf v, int64_t left) {
  vf_store_up_to(*to, v, left);
  STEP(*to, stride);
}

INLINE vf leaky_relu(vf x, vf slope) {
  return vf_max(x * slope, x);
}

/* The input. Each value's coefficients are those of the polynomial whose roots are the other points. */

typedef struct squares {
  vf others[2], probes[3];
} squares;

INLINE void input_vector(float *to, const sn__toom_patch *p, int64_t c, int64_t left, squares *sums,
                         const bool activates) {
  vf d[POINTS];
  UNROLL for (int i = 0; i < POINTS; i++) {
    d[i] = vf_load_up_to(p->pixels[i] + c, left);
    if (activates) d[i] = leaky_relu(d[i], vf_splat(p->slope));
    vf *sum = i % 2 == 1 && i < 6 ? &sums->probes[i / 2] : &sums->others[i / 4];
    *sum = vf_fma(d[i], d[i], *sum);
  }
  const vf even[] = {scaled_sum(-4.25F, d[4], d[2] + d[6]),
                     scaled_sum(-1.25F, d[4], scaled_sum(0.25F, d[2], d[6])),
                     scaled_sum(-5, d[4], scaled_sum(4, d[2], d[6]))};
  const vf odd[] = {scaled_sum(-4.25F, d[3], d[1] + d[5]),
                    scaled_sum(-1.25F, d[3], scaled_sum(0.25F, d[1], d[5])),
                    scaled_sum(-5, d[3], scaled_sum(4, d[1], d[5]))};
  static const float points[] = {1, 2, 0.5F};
  const int64_t stride = p->point_stride;
  to += c;
  store_next(&to, stride, scaled_sum(5.25F, d[4] - d[2], d[0] - d[6]), LANES);
  UNROLL for (int i = 0; i < 3; i++) {
    store_next(&to, stride, i ? scaled_sum(points[i], odd[i], even[i]) : even[i] + odd[i], LANES);
    store_next(&to, stride, i ? scaled_sum(-points[i], odd[i], even[i]) : even[i] - odd[i], LANES);
  }
  vf_store(to, scaled_sum(5.25F, d[3] - d[5], d[7] - d[1]));
}

INLINE sn__toom_energy input_patch(float *to, const sn__toom_patch *p, const bool activates) {
  squares sums = {0};
  int64_t c = 0;
  for (; c + LANES <= p->channels; c += LANES) input_vector(to, p, c, LANES, &sums, activates);
  if (c < p->channels) input_vector(to, p, c, (p->channels - c) & (LANES - 1), &sums, activates);
  const vf *probes = sums.probes;
  sn__toom_energy energy = {
      .patch = vf_sum((sums.others[0] + sums.others[1]) + (probes[0] + probes[2]) + probes[1]),
      .probe = vf_sum(probes[1])};
  if (p->tile == SN__TOOM_SHORT_TILE) return energy;
  const float first = vf_sum(probes[0]), last = vf_sum(probes[2]), outer = first < last ? first : last;
  energy.probe = outer < energy.probe ? outer : energy.probe;
  return energy;
}

static sn__toom_energy input(float *to, const sn__toom_patch *p) {
  return p->slope == 1 ? input_patch(to, p, false) : input_patch(to, p, true);
}

/* The filters. Each value is divided by that of the input's polynomial at the same point. */

INLINE void filters_stored(float *to, const sn__toom_filters *shared, const sn__gemm_storage storage) {
  const sn__toom_filters f = *shared;
  static const float points[] = {1, 2, 0.5F}, scales[] = {-2.0F / 9, 1.0F / 90, 32.0F / 45};
  for (int64_t v = 0; v < f.count / LANES; v++, to += LANES) {
    vf g[MOST_TAPS];
    UNROLL for (int t = 0; t < MOST_TAPS; t++) g[t] =
        t < f.tap_count ? load_weights(f.taps + t * f.tap_stride, v, storage) : vf_zero();
    vf_store(to, g[0]);
    UNROLL for (int i = 0; i < 3; i++) {
      const float square = points[i] * points[i];
      const vf even =
          (i ? scaled_sum(square, scaled_sum(square, g[4], g[2]), g[0]) : g[4] + g[2] + g[0]) * scales[i];
      const vf odd = i ? scaled_sum(square, g[3], g[1]) : g[3] + g[1];
      vf_store(to + (2 * i + 1) * f.point_stride, scaled_sum(points[i] * scales[i], odd, even));
      vf_store(to + (2 * i + 2) * f.point_stride, scaled_sum(-points[i] * scales[i], odd, even));
    }
    if (f.has_infinity)
      vf_store(to + SN__TOOM_INFINITY * f.point_stride, f.tap_count == MOST_TAPS ? g[4] : g[2]);
  }
}

static void filters(float *to, const sn__toom_filters *f) {
  if (f->storage == SN__STORED_F16)
    filters_stored(to, f, SN__STORED_F16);
  else if (f->storage == SN__STORED_BF16)
    filters_stored(to, f, SN__STORED_BF16);
  else
    filters_stored(to, f, SN__STORED_F32);
}

/* The output. Result j is the sum of the products, each times its point to the power j. */

/* Returns zeros, or NaN where a result was not finite. */
INLINE vf output_vector(const sn__toom_tile *t, int64_t c, int64_t left, const int size, const int pixels,
                        const bool activates) {
  const float *products = t->products + c;
  const float *residual = t->residual ? t->residual + c : NULL;
  float *to = t->y + c;
  const vf at_zero = load_next(&products, t->point_stride, LANES);
  vf pairs[2][3]; /* the sums, and the differences, for each point and its negative */
  UNROLL for (int i = 0; i < 3; i++) {
    const vf above = load_next(&products, t->point_stride, LANES);
    const vf below = load_next(&products, t->point_stride, LANES);
    pairs[0][i] = above + below;
    pairs[1][i] = above - below;
  }
  const vf bias = t->bias ? vf_load_up_to(t->bias + c, left) : vf_zero();
  vf check = vf_zero();
  UNROLL for (int j = 0; j < size; j++) {
    if (j >= pixels) continue; /* clang does not unroll a loop with a break */
    const vf *terms = pairs[j % 2];
    const float power = (float)(1 << j);
    vf y = scaled_sum(power, terms[1], scaled_sum(1 / power, terms[2], terms[0]));
    if (j == 0) y += at_zero;
    if (j == size - 1 && t->has_infinity) y += vf_load(products);
    check = scaled_sum(0, y, check);
    y += bias;
    if (t->residual) y += load_next(&residual, t->residual_stride, left);
    if (activates) y = vf_clamp(leaky_relu(y, vf_splat(t->slope)), vf_splat(t->low), vf_splat(t->high));
    store_next(&to, t->stride, y, left);
  }
  return check;
}

INLINE bool output_tile(const sn__toom_tile *restrict t, const int size) {
  const bool activates = t->slope != 1 || t->low != -INFINITY || t->high != INFINITY;
  const int64_t whole = t->pixels == size ? t->channels & -LANES : 0;
  vf check = vf_zero();
  if (activates)
    for (int64_t c = 0; c < whole; c += LANES) check += output_vector(t, c, LANES, size, size, true);
  else
    for (int64_t c = 0; c < whole; c += LANES) check += output_vector(t, c, LANES, size, size, false);
  for (int64_t c = whole; c < t->channels; c += LANES)
    check += output_vector(t, c, t->channels - c, size, t->pixels, true);
  return !vf_has_nan(check);
}

static bool output(const sn__toom_tile *t) {
  return t->size == SN__TOOM_SHORT_TILE ? output_tile(t, SN__TOOM_SHORT_TILE)
                                        : output_tile(t, SN__TOOM_LONG_TILE);
}

/* The filters that must not be transformed */

INLINE bool any(vi mask) {
  return vf_has_nan((vf)mask);
}

/* Vector `v` of a panel, whose rows are [tap][channel]. */
typedef struct filter_vector {
  const float *panel;
  int64_t v, vectors;
  sn__gemm_storage storage;
} filter_vector;

/* The lanes that are 0 in some of `count` rows, or with `in_all` in all of them. */
INLINE vi zeros_in(const filter_vector *f, int64_t first, int64_t step, int64_t count, const bool in_all) {
  vi zeros = vi_splat(in_all ? -1 : 0);
  for (int64_t i = 0; i < count; i++) {
    const vi is_zero = load_weights(f->panel, (first + i * step) * f->vectors + f->v, f->storage) == 0.0F;
    zeros = in_all ? zeros & is_zero : zeros | is_zero;
  }
  return zeros;
}

/* Such a filter has a zero in its first tap or its first channel, which is quick to rule out. */
static bool ignores_a_tap_or_channel(const filter_vector *f, vi live, int64_t taps, int64_t channels) {
  if (!any(live & (zeros_in(f, 0, 1, channels, false) | zeros_in(f, 0, channels, taps, false)))) return false;
  vi ignores = {0};
  for (int64_t c = 0; c < channels; c++) ignores |= zeros_in(f, c, channels, taps, true);
  for (int64_t tap = 0; tap < taps; tap++) ignores |= zeros_in(f, tap * channels, 1, channels, true);
  return any(live & ignores);
}

static bool needs_direct_sums(const float *panel, int64_t taps, int64_t channels, int64_t columns,
                              sn__gemm_storage storage) {
  const float rounder = 0x1p23F; /* from here on every float is whole, so adding it drops the fraction */
  const int64_t vectors = (columns + LANES - 1) / LANES;
  for (int64_t v = 0; v < vectors; v++) {
    const vi real = vi_lanes() < (int32_t)(columns - v * LANES);
    vi positive = {0}, negative = {0}, fraction = {0}, open = real;
    for (int64_t i = 0; i < taps * channels && any(open); i++) {
      const vf w = load_weights(panel, i * vectors + v, storage), size = vf_abs(w);
      positive |= w > 0.0F;
      negative |= w < 0.0F;
      fraction |= (size < rounder) & ((size + rounder) - rounder != size);
      open = real & ~(positive & negative & fraction);
    }
    const vi live = real & (positive | negative);
    const filter_vector f = {.panel = panel, .v = v, .vectors = vectors, .storage = storage};
    if (any(open & live) || ignores_a_tap_or_channel(&f, live, taps, channels)) return true;
  }
  return false;
}

SN__DEFINE_KERNELS(sn__toom_kernels) = {
    .input = input, .filters = filters, .output = output, .needs_direct_sums = needs_direct_sums};
