/* Between f32 values and integer codes: the kernels on either side of a quantised product. Each touches only
 * the elements that it is asked for, unless it says otherwise. */
#ifndef SN_KERNELS_SIMD_CODES_H
#define SN_KERNELS_SIMD_CODES_H

#include "kernels/simd/isa.h"

#include <sennet/shape.h>

/* value = (code - zero) * scale, along a run of elements. */
typedef struct sn__coding {
  const float *scales, *zeros;
  bool varies;    /* there is one of each for every element, and not one for all */
  sn_dtype dtype; /* the codes' */
  float low, high;
} sn__coding;

typedef struct sn__range {
  float low, high;
} sn__range;

/* What turns a strip of sums from kernels/simd/igemm.h into results:
 *
 *   sum = sums[i][j] + row_offsets[i] * column_sums[j] + row_sums[i] * column_offsets[j]
 *   C[i][j] = sum * (row_scales[i] * column_scales[j]) + bias[i][j] + residual[i][j]
 *
 * The integers wrap. `sums`, `column_sums` and `column_offsets` are read in whole vectors. */
typedef struct sn__rescaling {
  int64_t rows, columns;
  const int32_t *sums;
  int64_t sums_stride;
  const int32_t *row_offsets, *column_sums;
  const int32_t *row_sums, *column_offsets; /* the second is NULL if all are 0 */
  const float *row_scales;                  /* NULL for an i32 C, which ends with the first line */
  const float *column_scales;
  bool one_column_scale;
  const float *bias, *residual; /* each may be NULL */
  int64_t bias_stride, residual_stride;
  void *c;
  int64_t c_stride;
} sn__rescaling;

typedef struct sn__code_kernels {
  /* To codes of 8 or 16 bits, within the coding's bounds. Ties go to even, and NaN to the lowest code. */
  void (*quantise)(void *codes, const float *x, int64_t count, const sn__coding *coding);

  /* From u8, i8 or f32. The last may be `y` itself. */
  void (*dequantise)(float *y, const void *codes, int64_t count, const sn__coding *coding);

  /* The least range that holds 0 and every element. Its top is NaN if an element is. */
  sn__range (*range)(const float *x, int64_t count);

  /* The sum of 8-bit codes, with 128 added to each if they are signed. It wraps. */
  uint32_t (*sum)(const void *codes, int64_t count, bool is_signed);

  void (*rescale)(const sn__rescaling *task);

  /* The gates of an LSTM, in ONNX's order and `gate_stride` apart, update `c` and give `h`. */
  void (*lstm_cell)(float *h, float *c, const float *gates, int64_t gate_stride, int64_t count);
} sn__code_kernels;

SN__DECLARE_KERNELS(sn__code_kernels);

#endif
