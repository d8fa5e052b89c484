/* Products with weights that stay quantised: codes of 4 or 8 bits, with a scale for each block of depth.
 *
 * Strips  A vector's worth of columns, padded with zeros. Codes are [strip][word][column], and scales and
 *         zero points [strip][block][column].
 * Words   32 bits of one column's unsigned codes. Byte i holds step i of 8-bit codes. Of 4-bit ones it holds
 *         step i in its low half, and step i + 4 in its high half.
 * Bits    An element's do not depend on the rows or columns beside it in a call. */
#ifndef SN_KERNELS_SIMD_BLOCKS_H
#define SN_KERNELS_SIMD_BLOCKS_H

#include "kernels/simd/integer_isa.h"

#include <sennet/shape.h>

typedef struct sn__block_weights {
  int64_t words, blocks;          /* in a column */
  int64_t block_words;            /* in each block but the last */
  int bits, zero;                 /* the zero point is this one if there is no table of them */
  sn_dtype scale_type, zero_type; /* f32, f16 or bf16 */
  const uint32_t *codes;
  const void *scales, *zeros;
} sn__block_weights;

/* C[i][j] = the sum over k of A[i][k] * weights[k][j], for columns [begin, end), which start a strip. */
typedef struct sn__block_task {
  const sn__block_weights *weights;
  int64_t begin, end;
  int64_t rows;
  const void *a;
  int64_t a_stride;
  float *c; /* at column 0 */
  int64_t c_stride;
} sn__block_task;

enum { SN__FLOAT_BLOCK_ROWS = 4 };

typedef struct sn__float_block_kernels {
  int lanes;

  /* For up to SN__FLOAT_BLOCK_ROWS rows of floats, which reach to the end of the last word. One row alone is
   * summed in another order than several. */
  void (*multiply)(const sn__block_task *task);

  /* Writes words [begin, end) of the strip that starts at `column`, as a vector for each step of depth. */
  void (*dequantise)(const sn__block_weights *weights, int64_t column, int64_t begin, int64_t end, float *to,
                     int64_t stride);
} sn__float_block_kernels;

SN__DECLARE_KERNELS(sn__float_block_kernels);

enum { SN__SPAN = 32, SN__SPAN_ROWS = 8 };

/* Part of a row of A, rounded to 8 bits. */
typedef struct sn__span {
  int8_t codes[SN__SPAN];
  float scale;
  int32_t offset; /* the sum of the codes, times minus the weights' one zero point */
  float sum;      /* of the codes */
} sn__span;

/* For 4-bit weights whose blocks are whole spans. A span's integer sums are exact. */
typedef struct sn__span_kernels {
  /* Rounds a row of `depth` floats, and zeros after it, to `count` spans that are `stride` apart. */
  void (*round)(sn__span *spans, int64_t count, int64_t stride, const float *x, int64_t depth, int zero);

  /* For up to SN__SPAN_ROWS rows of spans, as [span][row]. */
  void (*multiply)(const sn__block_task *task);
} sn__span_kernels;

SN__DECLARE_INTEGER_KERNELS(sn__span_kernels);

#endif
