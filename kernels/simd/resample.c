#include "kernels/simd/resample.h"
#include "kernels/simd/lanes.h"

#include <math.h>

/* As vf_load_up_to, for bytes. */
INLINE vf load_bytes_up_to(const uint8_t *from, int64_t count) {
#if defined(SN__BUILD_AVX512)
  __m128i bytes = count >= LANES ? _mm_loadu_si128((const void *)from)
                                 : _mm_maskz_loadu_epi8((__mmask16)((1U << count) - 1), from);
  return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(bytes));
#else
#if defined(SN__BUILD_AVX2)
  if (count >= LANES) return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from)));
#endif
  vi whole = {0};
  for (int lane = 0; lane < LANES; lane++)
    if (lane < count) whole[lane] = from[lane];
  return __builtin_convertvector(whole, vf);
#endif
}

/* Asks for the line of the result that will be written `distance` elements later, so that the wait for it
 * overlaps with other work. It may lie past the end, which a prefetch ignores. */
INLINE void prefetch_result(const float *y, int64_t distance) {
  __builtin_prefetch((const char *)y + distance * (int64_t)sizeof *y, 1, 2);
}

typedef enum fold { SUM, SUM_U8, LARGEST } fold;

/* Folds the taps of `vectors` vectors of one run from element `i` on, each of `count` lanes. */
INLINE void fold_vectors(float *y, const void *x, const int64_t *offsets, const float *weights, int64_t taps,
                         int64_t i, int vectors, int64_t count, fold how) {
  vf totals[4];
  UNROLL for (int v = 0; v < vectors; v++) totals[v] = vf_splat(how == LARGEST && taps ? -INFINITY : 0);
  for (int64_t tap = 0; tap < taps; tap++) {
    vf weight = vf_splat(weights[tap]);
    UNROLL for (int v = 0; v < vectors; v++) {
      int64_t at = offsets[tap] + i + v * LANES;
      vf value = how == SUM_U8 ? load_bytes_up_to((const uint8_t *)x + at, count)
                               : vf_load_up_to((const float *)x + at, count);
      totals[v] = how == LARGEST ? vf_max(value * weight, totals[v]) : vf_fma(value, weight, totals[v]);
    }
  }
  UNROLL for (int v = 0; v < vectors; v++) vf_store_up_to(y + i + v * LANES, totals[v], count);
}

INLINE void fold_run(float *y, const void *x, const int64_t *offsets, const float *weights, int64_t taps,
                     int64_t length, fold how) {
  int64_t i = 0;
  for (; i + 4 * LANES <= length; i += 4 * LANES)
    fold_vectors(y, x, offsets, weights, taps, i, 4, LANES, how);
  for (; i + LANES <= length; i += LANES) fold_vectors(y, x, offsets, weights, taps, i, 1, LANES, how);
  if (i < length) fold_vectors(y, x, offsets, weights, taps, i, 1, (length - i) % LANES, how);
}

INLINE void fold_runs(float *y, const void *x, sn__blend b, fold how) {
  for (int64_t run = 0; run < b.runs; run++)
    fold_run(y + run * b.y_stride, x, b.offsets + run * b.taps, b.weights + run * b.taps, b.taps, b.length,
             how);
}

INLINE vf mix(const float *p, const float *q, vf p_weight, vf q_weight, int64_t count, int taps) {
  vf first = vf_load_up_to(p, count);
  return taps == 1 ? first : vf_fma(vf_load_up_to(q, count), q_weight, first * p_weight);
}

/* Nearest and linear, whose one or two taps stay in registers. A run of a vector or more ends with a whole
 * vector, which overlaps the one before. */
INLINE void mix_runs(float *y, const float *x, sn__blend b, int taps, bool cold) {
  enum { AHEAD = 1024 };
  for (int64_t run = 0; run < b.runs; run++, y += b.y_stride, b.offsets += taps, b.weights += taps) {
    const float *p = x + b.offsets[0], *q = x + b.offsets[taps - 1];
    vf p_weight = vf_splat(b.weights[0]), q_weight = vf_splat(b.weights[taps - 1]);
    int64_t last = b.length - LANES;
    if (last < 0) {
      vf_store_first(y, mix(p, q, p_weight, q_weight, b.length, taps), b.length);
      continue;
    }
    for (int64_t i = 0; i < last; i += LANES) {
      if (cold) prefetch_result(y + i, AHEAD);
      vf_store(y + i, mix(p + i, q + i, p_weight, q_weight, LANES, taps));
    }
    if (cold) prefetch_result(y + last, AHEAD);
    vf_store(y + last, mix(p + last, q + last, p_weight, q_weight, LANES, taps));
  }
}

static void blend(float *y, const float *x, const sn__blend *b) {
  if (b->taps > 2)
    fold_runs(y, x, *b, SUM);
  else if (b->taps == 2 && !b->cold)
    mix_runs(y, x, *b, 2, false);
  else if (b->taps == 2)
    mix_runs(y, x, *b, 2, true);
  else
    mix_runs(y, x, *b, 1, b->cold);
}

static void blend_u8(float *y, const uint8_t *x, const sn__blend *b) {
  fold_runs(y, x, *b, SUM_U8);
}

/* One tap of one vector. */
typedef struct pick_step {
  sn__pick_window window;
  const int32_t *offsets;
  vi index;
  vf weight;
} pick_step;

INLINE pick_step step_at(const sn__pick *p, int64_t step) {
  pick_step s = {.window = p->windows[step],
                 .offsets = p->offsets + step * LANES,
                 .weight = vf_load(p->weights + step * LANES)};
  memcpy(&s.index, s.offsets, sizeof s.index);
  return s;
}

INLINE vf pick_lanes(const float *row, pick_step s) {
  const float *x = row + s.window.start;
#if defined(SN__BUILD_AVX512)
  __m512i index = (__m512i)s.index;
  int32_t width = s.window.width;
  if (width <= LANES) return _mm512_permutexvar_ps(index, vf_load_up_to(x, width));
  if (width <= 2 * LANES)
    return _mm512_permutex2var_ps(vf_load(x), index, vf_load_up_to(x + LANES, width - LANES));
#elif defined(SN__BUILD_AVX2)
  __m256i index = (__m256i)s.index;
  int32_t width = s.window.width;
  if (width <= LANES) return _mm256_permutevar8x32_ps(vf_load_up_to(x, width), index);
  if (width <= 2 * LANES)
    return vf_select(s.index < LANES, _mm256_permutevar8x32_ps(vf_load(x), index),
                     _mm256_permutevar8x32_ps(vf_load_up_to(x + LANES, width - LANES), index));
#endif
  /* Scalar loads are as fast as the gather instructions of AMD's CPUs. */
  vf v = {0};
  UNROLL for (int lane = 0; lane < LANES; lane++) v[lane] = x[s.offsets[lane]];
  return v;
}

/* One vector of every row, with its first two taps in registers. */
INLINE void pick_column(float *y, const float *x, const sn__pick *p, int64_t step, int64_t taps,
                        int64_t count, bool whole_windows) {
  pick_step first = step_at(p, step), second = step_at(p, step + (taps > 1));
  if (whole_windows) first.window.width = second.window.width = LANES;
  for (int64_t r = 0; r < p->rows; r++, y += p->y_stride) {
    const float *row = x + p->row_offsets[r];
    vf total = pick_lanes(row, first);
    if (taps > 1) total = vf_fma(pick_lanes(row, second), second.weight, total * first.weight);
    for (int64_t tap = 2; tap < taps; tap++) {
      pick_step next = step_at(p, step + tap);
      total = vf_fma(pick_lanes(row, next), next.weight, total);
    }
    prefetch_result(y, p->rows * p->y_stride);
    vf_store_up_to(y, total, count);
  }
}

static void pick(float *y, const float *x, const sn__pick *given) {
  const sn__pick p = *given;
  for (int64_t i = 0, step = 0; i < p.length; i += LANES, step += p.taps) {
    /* A row that grows by nearest or linear has no branch left in its loop. */
    bool whole = p.taps <= 2 && p.windows[step].width == LANES && p.windows[step + p.taps - 1].width == LANES;
    if (whole && p.taps == 1)
      pick_column(y + i, x, &p, step, 1, p.length - i, true);
    else if (whole)
      pick_column(y + i, x, &p, step, 2, p.length - i, true);
    else
      pick_column(y + i, x, &p, step, p.taps, p.length - i, false);
  }
}

static void round_to_u8(uint8_t *restrict y, const float *restrict x, int64_t count) {
  /* Adding 1.5 * 2^23 leaves the rounded value in the low bits. The compiler vectorises this. */
  for (int64_t i = 0; i < count; i++) {
    int32_t whole = (int32_t)(sn__f32_bits(x[i] + 0x1.8p23F) - sn__f32_bits(0x1.8p23F));
    y[i] = (uint8_t)(whole < 0 ? 0 : whole > UINT8_MAX ? UINT8_MAX : whole);
  }
}

static void sample_pixels(float *y, const float *x, const sn__points *points) {
  sn__points p = *points;
  for (int64_t i = 0, first = 0; i < p.count; first = p.ends[i], i++, y += p.channels) {
    if (p.max)
      fold_run(y, x, p.offsets + first, p.weights + first, p.ends[i] - first, p.channels, LARGEST);
    else
      fold_run(y, x, p.offsets + first, p.weights + first, p.ends[i] - first, p.channels, SUM);
  }
}

/* Several planes at once share the loads of the taps, and hide each other's latency. */
INLINE void fold_planes(float *y, int64_t y_plane, const float *x, int64_t x_plane, sn__points p, int planes,
                        fold how) {
  for (int64_t i = 0, tap = 0; i < p.count; i++) {
    float totals[4];
    UNROLL for (int c = 0; c < planes; c++) totals[c] = how == LARGEST && tap < p.ends[i] ? -INFINITY : 0;
    for (; tap < p.ends[i]; tap++) {
      UNROLL for (int c = 0; c < planes; c++) {
        float product = x[c * x_plane + p.offsets[tap]] * p.weights[tap];
        totals[c] = how == SUM ? totals[c] + product : product > totals[c] ? product : totals[c];
      }
    }
    UNROLL for (int c = 0; c < planes; c++) y[c * y_plane + i] = totals[c];
  }
}

static void sample_planes(float *y, int64_t y_plane, const float *x, int64_t x_plane, const sn__points *p) {
  for (int64_t c = 0; c < p->channels; c += p->max ? 1 : 4) {
    float *to = y + c * y_plane;
    const float *from = x + c * x_plane;
    switch (p->max ? 0 : p->channels - c) {
    case 0: fold_planes(to, y_plane, from, x_plane, *p, 1, LARGEST); break;
    case 1: fold_planes(to, y_plane, from, x_plane, *p, 1, SUM); break;
    case 2: fold_planes(to, y_plane, from, x_plane, *p, 2, SUM); break;
    case 3: fold_planes(to, y_plane, from, x_plane, *p, 3, SUM); break;
    default: fold_planes(to, y_plane, from, x_plane, *p, 4, SUM); break;
    }
  }
}

SN__DEFINE_KERNELS(sn__resample_kernels) = {
    .lanes = LANES,
    .blend = blend,
    .blend_u8 = blend_u8,
    .pick = pick,
    .round_to_u8 = round_to_u8,
    .sample_pixels = sample_pixels,
    .sample_planes = sample_planes,
};
