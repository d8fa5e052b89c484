/* Quantised weights times floats. */
#include "kernels/simd/lean.h"

#include "kernels/simd/blocks_vector.h"

/* Sums in flight, to cover the latency of an FMA. */
enum { CHAINS = 4 };

INLINE vf zero_points(const sn__block_weights *w, int64_t index) {
  return w->zeros ? load_factors(w->zeros, w->zero_type, index) : vf_splat((float)w->zero);
}

/* The code of one step of a word, less its zero point. */
INLINE vf centred(vi words, vf zero, const int step, const int bits) {
  const vi bytes = bits == 8 ? words : step < 4 ? low_nibbles(words) : high_nibbles(words);
  return vf_from_ints(vi_byte(bytes, step % 4)) - zero;
}

INLINE void tile(const sn__block_task *task, int64_t column, const int rows, const int bits) {
  const sn__block_weights *w = task->weights;
  const int steps = 32 / bits, chains = rows == 1 ? CHAINS : 2;
  const uint32_t *codes = w->codes + column * w->words;
  const float *a = task->a;
  const int64_t a_stride = task->a_stride;
  vf totals[SN__FLOAT_BLOCK_ROWS] = {0};
  for (int64_t word = 0, index = column / LANES * w->blocks; word < w->words; index++) {
    const vf zero = zero_points(w, index);
    const int64_t end = word + w->block_words < w->words ? word + w->block_words : w->words;
    vf sums[SN__FLOAT_BLOCK_ROWS][CHAINS] = {0};
    for (; word < end; word++, codes += LANES, a += steps) {
      const vi words = vi_load(codes);
      prefetch_past(codes, FETCH_DISTANCE);
      UNROLL for (int step = 0; step < steps; step++) {
        const vf weights = centred(words, zero, step, bits);
        EACH_ROW sums[i][step % chains] =
            vf_fma(vf_splat(a[i * a_stride + step]), weights, sums[i][step % chains]);
      }
    }
    const vf scale = load_factors(w->scales, w->scale_type, index);
    EACH_ROW {
      UNROLL for (int chain = 1; chain < chains; chain++) sums[i][0] += sums[i][chain];
      totals[i] = vf_fma(sums[i][0], scale, totals[i]);
    }
  }
  EACH_ROW vf_store_up_to(task->c + i * task->c_stride + column, totals[i], task->end - column);
}

INLINE void sweep(const sn__block_task *task, const int rows) {
  for (int64_t column = task->begin; column < task->end; column += LANES) {
    if (task->weights->bits == 4)
      tile(task, column, rows, 4);
    else
      tile(task, column, rows, 8);
  }
}

static void multiply(const sn__block_task *task) {
  switch (task->rows) {
  case 1: sweep(task, 1); break;
  case 2: sweep(task, 2); break;
  case 3: sweep(task, 3); break;
  default: sweep(task, SN__FLOAT_BLOCK_ROWS);
  }
}

INLINE void dequantise_as(const int bits, const sn__block_weights *w, int64_t column, int64_t begin,
                          int64_t end, float *to, int64_t stride) {
  const uint32_t *codes = w->codes + column * w->words + begin * LANES;
  for (int64_t word = begin, block = begin / w->block_words; word < end; block++) {
    const int64_t index = column / LANES * w->blocks + block, block_end = (block + 1) * w->block_words;
    const vf zero = zero_points(w, index), scale = load_factors(w->scales, w->scale_type, index);
    for (; word < end && word < block_end; word++, codes += LANES) {
      const vi words = vi_load(codes);
      prefetch_past(codes, FETCH_DISTANCE);
      UNROLL for (int step = 0; step < 32 / bits; step++) {
        vf_store(to, centred(words, zero, step, bits) * scale);
        to += stride;
      }
    }
  }
}

static void dequantise(const sn__block_weights *w, int64_t column, int64_t begin, int64_t end, float *to,
                       int64_t stride) {
  if (w->bits == 4)
    dequantise_as(4, w, column, begin, end, to, stride);
  else
    dequantise_as(8, w, column, begin, end, to, stride);
}

SN__DEFINE_KERNELS(sn__float_block_kernels) = {
    .lanes = LANES, .multiply = multiply, .dequantise = dequantise};
