/* 4-bit weights times spans of 8-bit codes. */
#include "kernels/simd/lean.h"

#include "kernels/simd/blocks_vector.h"

#include <float.h>
#include <math.h>

enum { SPAN_WORDS = SN__SPAN / 8, SPAN_VECTORS = SN__SPAN / LANES };

static void round_span(sn__span *span, const float *x, int zero) {
  vf values[SPAN_VECTORS], greatest = vf_zero(), poison = vf_zero();
  UNROLL for (int v = 0; v < SPAN_VECTORS; v++) {
    values[v] = vf_load(x + v * LANES);
    greatest = vf_max(vf_abs(values[v]), greatest);
    poison += values[v] * 0.0F;
  }
  /* A span that is not finite gives NaN through its scale, and one that is too small to scale gives 0. */
  const float top = vf_greatest(greatest), scale = top / INT8_MAX;
  if (vf_has_nan(poison) || scale < FLT_MIN) {
    *span = (sn__span){.scale = vf_has_nan(poison) ? NAN : 0};
    return;
  }
  const float factor = INT8_MAX / top;
  vi sums = {0};
  UNROLL for (int v = 0; v < SPAN_VECTORS; v++) {
    const vi codes = vi_round(values[v] * factor);
    vi_store_bytes((uint8_t *)span->codes + v * LANES, codes);
    sums += codes;
  }
  span->scale = scale;
  span->sum = vf_sum(vf_from_ints(sums));
  span->offset = -zero * (int32_t)span->sum;
}

static void round_row(sn__span *spans, int64_t count, int64_t stride, const float *x, int64_t depth,
                      int zero) {
  const int64_t whole = depth / SN__SPAN;
  for (int64_t i = 0; i < whole; i++) round_span(spans + i * stride, x + i * SN__SPAN, zero);
  for (int64_t i = whole; i < count; i++) {
    float padded[SN__SPAN] = {0};
    if (i == whole) memcpy(padded, x + i * SN__SPAN, (size_t)(depth % SN__SPAN) * sizeof(float));
    round_span(spans + i * stride, padded, zero);
  }
}

/* A span's sum is begun, gets the products of each four steps, and is ended with its offset. Without a dot
 * product it stays in two halves of 16 bits, each of which takes 16 products of at most 15 * 127. */
#ifdef SN__HAS_DOTS
INLINE vi begin_sum(vi weights, vi codes, int32_t offset) {
  return vi_dot(vi_splat(offset), weights, codes);
}

INLINE vi add_products(vi sum, vi weights, vi codes) {
  return vi_dot(sum, weights, codes);
}

INLINE vi end_sum(vi sum, int32_t offset) {
  (void)offset;
  return sum;
}
#else
INLINE vi begin_sum(vi weights, vi codes, int32_t offset) {
  (void)offset;
  return vi_byte_pair_products(weights, codes);
}

INLINE vi add_products(vi sum, vi weights, vi codes) {
  return vi_accumulate_halves(sum, vi_byte_pair_products(weights, codes));
}

INLINE vi end_sum(vi sum, int32_t offset) {
  return vi_pair_products(sum, vi_splat(0x00010001)) + offset;
}
#endif

INLINE void sum_span(vi *sums, const uint32_t *codes, const sn__span *spans, const int rows) {
  UNROLL for (int line = 0; line < SPAN_WORDS * LANES * 4; line += CACHE_LINE)
      prefetch_past(codes, FETCH_DISTANCE + line);
  UNROLL for (int step = 0; step < SN__SPAN; step += 4) {
    const vi words = vi_load(codes + step / 8 * LANES);
    const vi weights = step % 8 ? high_nibbles(words) : low_nibbles(words);
    EACH_ROW {
      const vi x = vi_load_splat(spans[i].codes + step);
      sums[i] = step ? add_products(sums[i], weights, x) : begin_sum(weights, x, spans[i].offset);
    }
  }
}

INLINE void sweep(const sn__block_task *task, const int rows) {
  const sn__block_weights w = *task->weights;
  const int64_t block_spans = w.block_words / SPAN_WORDS;
  const uint32_t *codes = w.codes + task->begin * w.words;
  for (int64_t column = task->begin; column < task->end; column += LANES) {
    const sn__span *spans = task->a;
    vf totals[SN__SPAN_ROWS];
    EACH_ROW totals[i] = vf_zero();
    for (int64_t index = column / LANES * w.blocks, last = index + w.blocks; index < last; index++) {
      for (int64_t span = 0; span < block_spans; span++, spans += rows, codes += SPAN_WORDS * LANES) {
        vi sums[SN__SPAN_ROWS];
        sum_span(sums, codes, spans, rows);
        vf values[SN__SPAN_ROWS];
        EACH_ROW values[i] = vf_from_ints(end_sum(sums[i], spans[i].offset));
        if (w.zeros) {
          const vf zero = -load_factors(w.zeros, w.zero_type, index);
          EACH_ROW values[i] = vf_fma(zero, vf_splat(spans[i].sum), values[i]);
        }
        const vf scale = load_factors(w.scales, w.scale_type, index);
        EACH_ROW totals[i] = vf_fma(values[i], scale * spans[i].scale, totals[i]);
      }
    }
    EACH_ROW vf_store_up_to(task->c + i * task->c_stride + column, totals[i], task->end - column);
  }
}

#define EACH_HEIGHT(X) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8)
#define DEFINE_SWEEP(rows)                               \
  static void sweep_##rows(const sn__block_task *task) { \
    sweep(task, rows);                                   \
  }
#define LIST_SWEEP(rows) sweep_##rows,
EACH_HEIGHT(DEFINE_SWEEP)

static void multiply(const sn__block_task *task) {
  static void (*const sweeps[SN__SPAN_ROWS])(const sn__block_task *) = {EACH_HEIGHT(LIST_SWEEP)};
  sweeps[task->rows - 1](task);
}

SN__DEFINE_INTEGER_KERNELS(sn__span_kernels) = {.round = round_row, .multiply = multiply};
