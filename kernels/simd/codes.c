#include "kernels/simd/lean.h"

#include "kernels/simd/codes.h"
#include "kernels/simd/integers.h"
#include "kernels/simd/math.h"

#include <math.h>

/* Quantising */

/* The bounds come before the rounding, which they commute with, so that it never overflows. */
INLINE vi to_codes(vf x, vf scale, vf zero, vf low, vf high) {
  const vf bounded = vf_min(vf_max(x / scale, low - zero), high - zero);
  return vi_round(bounded) + vi_round(zero);
}

static void quantise(void *codes, const float *x, int64_t count, const sn__coding *shared) {
  const sn__coding coding = *shared; /* a copy, which the stores cannot alias */
  const vf low = vf_splat(coding.low), high = vf_splat(coding.high);
  const bool are_bytes = coding.dtype == SN_U8 || coding.dtype == SN_I8;
  vf scale = vf_splat(coding.scales[0]), zero = vf_splat(coding.zeros[0]);
  uint8_t *bytes = codes;
  int64_t i = 0;
  if (are_bytes && !coding.varies)
    for (; i + LANES <= count; i += LANES)
      vi_store_bytes(bytes + i, to_codes(vf_load(x + i), scale, zero, low, high));
  for (; i < count; i += LANES) {
    const int64_t left = count - i < LANES ? count - i : LANES;
    if (coding.varies) {
      scale = vf_load_up_to(coding.scales + i, left);
      zero = vf_load_up_to(coding.zeros + i, left);
    }
    const vi result = to_codes(vf_load_up_to(x + i, left), scale, zero, low, high);
    if (are_bytes && left == LANES)
      vi_store_bytes(bytes + i, result);
    else if (are_bytes)
      KEEP_ROLLED for (int lane = 0; lane < left; lane++) bytes[i + lane] = (uint8_t)result[lane];
    else
      KEEP_ROLLED for (int lane = 0; lane < left; lane++)((uint16_t *)codes)[i + lane] =
          (uint16_t)result[lane];
  }
}

/* Dequantising */

INLINE vf from_bytes(const uint8_t *bytes, int32_t flip) {
  return vf_from_ints((vi_load_bytes(bytes) ^ flip) - flip);
}

static void dequantise(float *y, const void *codes, int64_t count, const sn__coding *shared) {
  const sn__coding coding = *shared;
  const int32_t flip = coding.dtype == SN_I8 ? 128 : 0;
  const uint8_t *bytes = codes;
  vf scale = vf_splat(coding.scales[0]), zero = vf_splat(coding.zeros[0]);
  int64_t i = 0;
  if (coding.dtype != SN_F32 && !coding.varies)
    for (; i + LANES <= count; i += LANES) vf_store(y + i, (from_bytes(bytes + i, flip) - zero) * scale);
  for (; i < count; i += LANES) {
    const int64_t left = count - i;
    if (coding.varies) {
      scale = vf_load_up_to(coding.scales + i, left);
      zero = vf_load_up_to(coding.zeros + i, left);
    }
    vf values;
    if (coding.dtype == SN_F32) {
      values = vf_load_up_to((const float *)codes + i, left);
    } else if (left >= LANES) {
      values = from_bytes(bytes + i, flip);
    } else {
      uint8_t last[LANES] = {0};
      memcpy(last, bytes + i, (size_t)left);
      values = from_bytes(last, flip);
    }
    vf_store_up_to(y + i, (values - zero) * scale, left);
  }
}

/* Statistics */

static sn__range range(const float *x, int64_t count) {
  vf low[2] = {0}, high[2] = {0};
  vi unordered = {0};
  int64_t i = 0;
  for (; i + 2 * LANES <= count; i += 2 * LANES) {
    UNROLL for (int half = 0; half < 2; half++) {
      const vf v = vf_load(x + i + half * LANES);
      low[half] = vf_min(v, low[half]);
      high[half] = vf_max(v, high[half]);
      unordered |= v != v; /* NOLINT(misc-redundant-expression) */
    }
  }
  for (; i < count; i += LANES) {
    const vf v = vf_load_up_to(x + i, count - i);
    low[0] = vf_min(v, low[0]);
    high[0] = vf_max(v, high[0]);
    unordered |= v != v; /* NOLINT(misc-redundant-expression) */
  }
  return (sn__range){.low = -vf_greatest(-vf_min(low[0], low[1])),
                     .high = vf_has_nan((vf)unordered) ? NAN : vf_greatest(vf_max(high[0], high[1]))};
}

static uint32_t sum(const void *codes, int64_t count, bool is_signed) {
  const uint8_t *bytes = codes, flip = is_signed ? 128 : 0;
  const vi flips = vi_splat(is_signed ? ~0x7f7f7f7f : 0);
  vi sums = {0};
  int64_t i = 0;
  for (; i + 4 * LANES <= count; i += 4 * LANES) {
    const vi pairs = vi_byte_pair_products(vi_load(bytes + i) ^ flips, vi_splat(0x01010101));
    sums = vi_add(sums, vi_pair_products(pairs, vi_splat(0x00010001)));
  }
  uint32_t total = 0;
  for (int lane = 0; lane < LANES; lane++) total += (uint32_t)sums[lane];
  KEEP_ROLLED for (; i < count; i++) total += bytes[i] ^ flip;
  return total;
}

/* The end of a product */

/* As many as leave registers for their columns' sums and scales. */
enum { RESCALED_VECTORS = 4 };

#define EACH_VECTOR UNROLL for (int v = 0; v < vectors; v++)

/* `vectors` of every row from `column` on, of which the last has `lanes` that are real. A plain task has
 * scales, and no column offsets. */
INLINE void rescale_columns(const sn__rescaling *task, int64_t column, const int vectors, int64_t lanes,
                            const bool is_plain) {
  vi column_sums[RESCALED_VECTORS];
  vf scales[RESCALED_VECTORS], values[RESCALED_VECTORS];
  const bool has_scales = is_plain || task->row_scales;
  EACH_VECTOR {
    column_sums[v] = vi_load(task->column_sums + column + v * LANES);
    scales[v] = !has_scales              ? vf_zero()
                : task->one_column_scale ? vf_splat(*task->column_scales)
                                         : vf_load_up_to(task->column_scales + column + v * LANES, lanes);
  }
  for (int64_t i = 0; i < task->rows; i++) {
    float *c = (float *)task->c + i * task->c_stride + column;
    const vi offset = vi_splat(task->row_offsets[i]);
    const float row_scale = has_scales ? task->row_scales[i] : 0;
    EACH_VECTOR {
      const int64_t j = column + v * LANES;
      vi sums = vi_multiply_add(offset, column_sums[v], vi_load(task->sums + i * task->sums_stride + j));
      if (!is_plain && task->column_offsets)
        sums = vi_multiply_add(vi_splat(task->row_sums[i]), vi_load(task->column_offsets + j), sums);
      values[v] = has_scales ? vf_from_ints(sums) * (scales[v] * row_scale) : (vf)sums;
    }
    if (task->bias)
      EACH_VECTOR values[v] += vf_load_up_to(task->bias + i * task->bias_stride + column + v * LANES, lanes);
    if (task->residual)
      EACH_VECTOR values[v] +=
          vf_load_up_to(task->residual + i * task->residual_stride + column + v * LANES, lanes);
    if (lanes == LANES)
      EACH_VECTOR vf_store(c + v * LANES, values[v]);
    else
      memcpy(c, values, (size_t)lanes * sizeof *c);
  }
}

static void rescale(const sn__rescaling *shared) {
  const sn__rescaling task = *shared;
  int64_t j = 0;
  for (; j + RESCALED_VECTORS * LANES <= task.columns; j += RESCALED_VECTORS * LANES) {
    if (task.row_scales && !task.column_offsets)
      rescale_columns(&task, j, RESCALED_VECTORS, LANES, true);
    else
      rescale_columns(&task, j, RESCALED_VECTORS, LANES, false);
  }
  for (; j < task.columns; j += LANES)
    rescale_columns(&task, j, 1, task.columns - j < LANES ? task.columns - j : LANES, false);
}

static void lstm_cell(float *h, float *c, const float *gates, int64_t gate_stride, int64_t count) {
  for (int64_t i = 0; i < count; i += LANES) {
    const int64_t left = count - i;
    const vf input = vf_sigmoid(vf_load_up_to(gates + i, left));
    const vf output = vf_sigmoid(vf_load_up_to(gates + gate_stride + i, left));
    const vf forget = vf_sigmoid(vf_load_up_to(gates + 2 * gate_stride + i, left));
    const vf candidate = vf_tanh(vf_load_up_to(gates + 3 * gate_stride + i, left));
    const vf cell = vf_fma(forget, vf_load_up_to(c + i, left), input * candidate);
    vf_store_up_to(c + i, cell, left);
    vf_store_up_to(h + i, output * vf_tanh(cell), left);
  }
}

SN__DEFINE_KERNELS(sn__code_kernels) = {.quantise = quantise,
                                        .dequantise = dequantise,
                                        .range = range,
                                        .sum = sum,
                                        .rescale = rescale,
                                        .lstm_cell = lstm_cell};
