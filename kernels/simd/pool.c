#include "kernels/simd/lean.h"

#include "kernels/simd/lanes.h"
#include "kernels/simd/pool.h"

#include <math.h>

/* Enough independent accumulators to hide the latency of an addition. */
enum { BLOCK = 4 };

INLINE vf identity(sn__pooling_kind kind) {
  return vf_splat(kind == SN__POOLING_MAX ? -INFINITY : 0);
}

INLINE vf accumulate(sn__pooling_kind kind, vf total, vf v, vf centre) {
  switch (kind) {
  /* A comparison's -1 is the bits of a NaN, and vf_max keeps one that the total already holds. */
  case SN__POOLING_MAX: return (vf)((vi)vf_max(v, total) | vf_is_nan(v));
  case SN__POOLING_MAGNITUDES: return total + vf_abs(v);
  case SN__POOLING_SQUARES: return vf_fma(v - centre, v - centre, total);
  default: return total + v;
  }
}

/* Elements 0, 2, 4 and so on. It reads nothing past the last of them. */
INLINE vf load_evens(const float *from) {
  vf low = vf_load(from), high = vf_load(from + LANES - 1);
#if defined(__clang__)
  vf v = {0};
  UNROLL for (int lane = 0; lane < LANES; lane++) {
    v[lane] = lane < LANES / 2 ? low[2 * lane] : high[2 * lane - LANES + 1];
  }
  return v;
#else
  return __builtin_shuffle(low, high, 2 * vi_lanes() - (vi_lanes() >= LANES / 2));
#endif
}

typedef enum access { WHOLE, PARTIAL, EVENS } access;

/* Where the vectors of a block lie, one after another. */
typedef struct spacing {
  int64_t in, out, centres;
} spacing;

/* Folds `count` vectors side by side. The first is for channel `c`, and PARTIAL ones have `lanes` lanes. */
INLINE void fold_block(sn__pooling_kind kind, const sn__pooling *f, const float *in, float *out, int64_t c,
                       spacing apart, int count, access how, int64_t lanes) {
  vf totals[BLOCK], centres[BLOCK];
  UNROLL for (int k = 0; k < count; k++) {
    totals[k] = identity(kind);
    centres[k] = kind == SN__POOLING_SQUARES && f->centres
                     ? vf_load_first(f->centres + c + k * apart.centres, lanes)
                     : vf_zero();
  }
  for (int64_t i = 0; i < f->outer.count; i++)
    for (int64_t j = 0; j < f->inner.count; j++) {
      const float *tap = in + i * f->outer.step + j * f->inner.step + c;
      UNROLL for (int k = 0; k < count; k++) {
        const float *from = tap + k * apart.in;
        vf v = how == WHOLE ? vf_load(from) : how == EVENS ? load_evens(from) : vf_load_first(from, lanes);
        totals[k] = accumulate(kind, totals[k], v, centres[k]);
      }
    }
  UNROLL for (int k = 0; k < count; k++) {
    if (kind != SN__POOLING_MAX && f->divisor != 0) totals[k] /= f->divisor;
    if (kind != SN__POOLING_MAX && f->root) totals[k] = vf_sqrt(totals[k]);
    if (how == PARTIAL)
      vf_store_first(out + c + k * apart.out, totals[k], lanes);
    else
      vf_store(out + c + k * apart.out, totals[k]);
  }
}

/* One channel at stride 2, as in a channels-first image: the lanes are pixels. */
INLINE void fold_evens(sn__pooling_kind kind, const sn__pooling *f, const float *in, float *out) {
  for (int64_t next = 0; next < f->pixels; next += LANES) {
    int64_t p = next + LANES <= f->pixels ? next : f->pixels - LANES;
    fold_block(kind, f, in + 2 * p, out + p, 0, (spacing){0}, 1, EVENS, LANES);
  }
}

/* Blocks lie along the channels while those last, and across neighbouring pixels for the rest. */
INLINE void fold(sn__pooling_kind kind, const sn__pooling *given, const float *in, float *out) {
  sn__pooling f = *given;
  if (f.in_pitch == f.channels && f.out_pitch == f.channels && !f.centres) {
    f.channels *= f.pixels;
    f.pixels = 1;
  }
  if (f.channels == 1 && f.in_pitch == 2 && f.out_pitch == 1 && f.pixels >= LANES && !f.centres) {
    fold_evens(kind, &f, in, out);
    return;
  }
  int64_t blocked = f.channels - f.channels % (BLOCK * LANES);
  spacing along = {.in = LANES, .out = LANES, .centres = LANES},
          across = {.in = f.in_pitch, .out = f.out_pitch, .centres = 0};
  for (int64_t p = 0; p < f.pixels; p += BLOCK) {
    int64_t end = p + BLOCK < f.pixels ? p + BLOCK : f.pixels, c = blocked;
    for (int64_t q = p; q < end; q++)
      for (int64_t b = 0; b < blocked; b += BLOCK * LANES)
        fold_block(kind, &f, in + q * f.in_pitch, out + q * f.out_pitch, b, along, BLOCK, WHOLE, LANES);
    for (; end - p == BLOCK && c + LANES <= f.channels; c += LANES)
      fold_block(kind, &f, in + p * f.in_pitch, out + p * f.out_pitch, c, across, BLOCK, WHOLE, LANES);
    if (end - p == BLOCK && c < f.channels) {
      fold_block(kind, &f, in + p * f.in_pitch, out + p * f.out_pitch, c, across, BLOCK, PARTIAL,
                 f.channels - c);
      continue;
    }
    for (; c < f.channels; c += LANES)
      for (int64_t q = p; q < end; q++) {
        if (c + LANES <= f.channels)
          fold_block(kind, &f, in + q * f.in_pitch, out + q * f.out_pitch, c, along, 1, WHOLE, LANES);
        else
          fold_block(kind, &f, in + q * f.in_pitch, out + q * f.out_pitch, c, along, 1, PARTIAL,
                     f.channels - c);
      }
  }
}

INLINE float fold_run(sn__pooling_kind kind, const float *in, int64_t count, float centre) {
  vf totals[BLOCK], centres = vf_splat(centre);
  UNROLL for (int k = 0; k < BLOCK; k++) totals[k] = identity(kind);
  for (; count >= BLOCK * LANES; count -= BLOCK * LANES, in += BLOCK * LANES) {
    UNROLL for (int k = 0; k < BLOCK; k++) {
      totals[k] = accumulate(kind, totals[k], vf_load(in + k * LANES), centres);
    }
  }
  for (; count >= LANES; count -= LANES, in += LANES)
    totals[0] = accumulate(kind, totals[0], vf_load(in), centres);
  vf last = accumulate(kind, totals[1], vf_load_first(in, count), centres);
  totals[1] = vf_select(vi_lanes() < (int32_t)count, last, totals[1]);
  if (kind != SN__POOLING_MAX) return vf_sum((totals[0] + totals[1]) + (totals[2] + totals[3]));
  UNROLL for (int k = 1; k < BLOCK; k++) totals[0] = accumulate(kind, totals[0], totals[k], centres);
  return vf_has_nan(totals[0]) ? NAN : vf_greatest(totals[0]);
}

static void search(float *maxima, int32_t *pixels, const float *image, int64_t channels, int64_t pitch,
                   int64_t first, sn__pooling_taps taps) {
  for (int64_t c = 0; c < channels; c += LANES) {
    /* The pixels travel as the bits of floats, which are only ever moved. */
    vf best = vf_load_up_to(maxima + c, channels - c);
    vf where = vf_load_up_to((float *)pixels + c, channels - c);
    for (int64_t k = 0, pixel = first; k < taps.count; k++, pixel += taps.step) {
      vf v = vf_load_up_to(image + pixel * pitch + c, channels - c);
      vi wins = ((vi)where < 0) | ~((v <= best) | vf_is_nan(best));
      best = vf_select(wins, v, best);
      where = vf_select(wins, (vf)vi_splat((int32_t)pixel), where);
    }
    vf_store_up_to(maxima + c, best, channels - c);
    vf_store_up_to((float *)pixels + c, where, channels - c);
  }
}

#define FOLD(name, kind)                                                       \
  static void fold_##name(const sn__pooling *f, const float *in, float *out) { \
    fold(kind, f, in, out);                                                    \
  }                                                                            \
  static float fold_run_##name(const float *in, int64_t count, float centre) { \
    return fold_run(kind, in, count, centre);                                  \
  }
FOLD(max, SN__POOLING_MAX)
FOLD(sum, SN__POOLING_SUM)
FOLD(magnitudes, SN__POOLING_MAGNITUDES)
FOLD(squares, SN__POOLING_SQUARES)

SN__DEFINE_KERNELS(sn__pool_kernels) = {
    .fold = {fold_max, fold_sum, fold_magnitudes, fold_squares},
    .fold_run = {fold_run_max, fold_run_sum, fold_run_magnitudes, fold_run_squares},
    .search = search,
};
