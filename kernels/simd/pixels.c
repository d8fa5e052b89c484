#include "kernels/simd/pixels.h"
#include "kernels/simd/vector.h"

INLINE vf load(const float *from, int64_t lanes) {
  return lanes == LANES ? vf_load(from) : vf_load_first(from, lanes);
}

INLINE void sum_vector(const sn__pixel_sum *s, int64_t i, int64_t c, int64_t lanes) {
  vf total = s->start ? load(s->start + i * s->start_stride + c, lanes) : vf_zero();
  for (int64_t tap = 0; tap < s->taps; tap++) {
    const vf term = load(s->from + i * s->from_stride + tap * s->tap_stride + c, lanes);
    total += s->scale ? term * load(s->scale + c, lanes) : term;
  }
  if (lanes == LANES)
    vf_store(s->to + i * s->to_stride + c, total);
  else
    vf_store_first(s->to + i * s->to_stride + c, total, lanes);
}

static void fill_scalars(float *to, int64_t stride, int64_t count, float value) {
  int64_t i = 0;
  if (stride == 1)
    for (; i + LANES <= count; i += LANES) vf_store(to + i, vf_splat(value));
  for (; i < count; i++) to[i * stride] = value;
}

/* With so few channels, the partial vectors of neighbouring pixels would wait for each other's stores. */
static void sum_scalars(const sn__pixel_sum *s, int64_t c) {
  float *to = s->to + c;
  const float *from = s->from + c;
  const float scale = s->scale ? s->scale[c] : 1;
  const int64_t to_stride = s->to_stride, from_stride = s->from_stride, pixels = s->pixels;
#pragma GCC unroll 4
  for (int64_t i = 0; i < pixels; i++) to[i * to_stride] += from[i * from_stride] * scale;
}

static void sum(const sn__pixel_sum *shared) {
  const sn__pixel_sum s = *shared; /* a copy, which the stores cannot alias */
  if (s.channels < 4 && s.taps == 0 && s.start_stride == 0) {
    for (int64_t c = 0; c < s.channels; c++)
      fill_scalars(s.to + c, s.to_stride, s.pixels, s.start ? s.start[c] : 0);
    return;
  }
  if (s.channels < 4 && s.taps == 1 && s.start == s.to && s.start_stride == s.to_stride) {
    for (int64_t c = 0; c < s.channels; c++) sum_scalars(&s, c);
    return;
  }
  for (int64_t i = 0; i < s.pixels; i++) {
    int64_t c = 0;
    for (; c + LANES <= s.channels; c += LANES) sum_vector(&s, i, c, LANES);
    if (c < s.channels) sum_vector(&s, i, c, s.channels - c);
  }
}

INLINE vf affine_vector(const sn__pixel_affine *a, const float *from, int64_t c, int64_t lanes) {
  vf v = load(from + c, lanes) * load(a->scale + c, lanes);
  if (a->shift) v += load(a->shift + c, lanes);
  return vf_clamp(v, vf_splat(a->low), vf_splat(a->high));
}

static void affine(float *to, const sn__pixel_affine *shared) {
  const sn__pixel_affine a = *shared;
  const float *from = a.from;
  for (int64_t i = 0; i < a.pixels; i++, to += a.to_stride, from += a.from_stride) {
    int64_t c = 0;
    for (; c + LANES <= a.channels; c += LANES) {
      __builtin_prefetch(from + 2 * a.from_stride + c); /* the hardware loses track of rows that lie apart */
      vf_store(to + c, affine_vector(&a, from, c, LANES));
    }
    if (c < a.channels) vf_store_first(to + c, affine_vector(&a, from, c, a.channels - c), a.channels - c);
  }
}

SN__DEFINE_KERNELS(sn__pixel_kernels) = {sum, affine};
