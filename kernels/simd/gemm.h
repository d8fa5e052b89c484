/* The matrix-multiply microkernels. Ops reach them through the driver in kernels/gemm/gemm.h.
 *
 * One call multiplies any number of rows of A by one panel of B, a register tile at a time:
 *
 *   sum = bias[j] + the sum over taps t and k < depth of A[i][t][k] * B[t * depth + k][j]
 *   C[i][j] = clamp(sum + C[i][j], if it accumulates, + addend[i][j])
 *
 * A       Read in place, one float at a time, so it needs no packing, alignment or slack.
 * B       Read in whole vectors: each row must be readable up to the next multiple of `lanes` columns. What
 *         is there past `columns` reaches no result. It is fastest when aligned to a vector. It may be
 *         stored as halves, which are widened exactly. Distances in it are in floats even then.
 * Edges   C, bias and addend are touched only within `rows` and `columns`.
 * Aliases The addend may be C itself. Nothing else may overlap C.
 * Bits    Each element is summed in the order written above, whichever tile it falls in. */
#ifndef SN_KERNELS_SIMD_GEMM_H
#define SN_KERNELS_SIMD_GEMM_H

#include "kernels/simd/isa.h"

#include <stdint.h>

/* Where the rows of A are, in floats. A row is `taps` runs of equal depth, and run t of row i starts at
 *
 *   data + (row_offsets ? row_offsets[i] : i * stride) + (tap_offsets ? tap_offsets[t] : 0)
 *
 * A plain matrix has neither table. A convolution gives its window as the taps, over an input that is padded.
 */
typedef struct sn__gemm_rows {
  const float *data;
  int64_t stride;
  const int64_t *row_offsets;
  const int64_t *tap_offsets;
  int64_t taps; /* 1 if there is no table, whatever this says */
} sn__gemm_rows;

typedef enum sn__gemm_storage {
  SN__STORED_F32,
  SN__STORED_F16,
  SN__STORED_BF16,
  SN__STORAGES
} sn__gemm_storage;

typedef struct sn__gemm_block {
  int64_t rows, columns;
  int64_t depth; /* of one tap; it may be 0 */
  sn__gemm_rows a;
  const float *b;
  int64_t b_stride;
  float *c;
  int64_t c_stride;
  const float *bias, *addend; /* each may be NULL */
  int64_t addend_stride;
  int64_t addend_columns; /* 0 for all, or fewer than `columns`; only the multiplies take it */
  bool clamps;            /* a NaN comes through */
  float low, high;
  /* A hint: memory that the next call will read, to be fetched into L2 meanwhile. Any address will do. */
  const void *ahead;
  int64_t ahead_bytes;
  bool accumulates;
  sn__gemm_storage storage; /* of B; only the multiplies take halves, and then with no gaps between rows */
  /* Room for the panel in floats, so that halves are widened once and not by each tile. It may be NULL unless
   * the panel is of other than `best_vectors`. */
  float *widened;
} sn__gemm_block;

/* The rows times the panels that `multiply_across` can take. */
enum { SN__GEMM_ROW_PANELS = 6 };

typedef struct sn__gemm_kernels {
  int lanes;
  int best_vectors, max_vectors; /* a panel's fastest width, and its greatest, in vectors */
  bool widens_f16;               /* whether that is fast enough to be worth the bytes that it saves */

  /* `columns` is from 1 to max_vectors * lanes. */
  void (*multiply)(const sn__gemm_block *block);

  /* Up to three rows, which need several panels side by side to keep the FMA units busy, and to draw on the
   * memory in several streams. `columns` is two or more whole panels of `best_vectors`, which start
   * `panel_stride` floats apart. */
  void (*multiply_across)(const sn__gemm_block *block, int64_t panel_stride);

  /* C = A * B, plus C if it accumulates, for a plain A of a row or two and a transposed B: here
   * `b_stride` is the distance between its columns, of which there may be any number, with no slack. Each
   * lane sums its own share of the depth. */
  void (*dots)(const sn__gemm_block *block);

  /* C = clamp(C + bias + addend), for any number of columns. */
  void (*finish)(const sn__gemm_block *block);

  /* Copies depth x columns of B into a panel whose rows are `columns` rounded up to `lanes`, and
   * fills the rest of each row with zeros. B[k][j] is b[k * depth_stride + j * column_stride]. */
  void (*pack)(float *panel, const float *b, int64_t depth, int64_t columns, int64_t depth_stride,
               int64_t column_stride);
} sn__gemm_kernels;

SN__DECLARE_KERNELS(sn__gemm_kernels);

#endif
