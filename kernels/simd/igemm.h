/* The microkernel of 8-bit products. One call multiplies any number of rows of A by one panel of B:
 *
 *   C[i][j] = initial[j] + sum over taps t and k < depth of A[i][t][k] * B[t][k][j]
 *
 * Sums    Exact on every instruction set: nothing saturates, and they wrap as i32 does.
 * A       Unsigned codes, in the form that `stage` writes: each is `a_bytes` wide, and less by `a_shift`.
 *         Signed codes become unsigned by adding 128, and so does their zero point. Where `a_bytes` is 1 and
 *         `a_shift` is 0, u8 codes are that form already, and can be read in place. A needs no alignment.
 * B       Signed codes, packed by kernels/ops/quantised/panels.h as [tap][depth / group][column][group],
 *         with the columns rounded up to `lanes`. Unsigned codes become signed by subtracting 128, and so do
 *         their zero points. It is fastest when aligned to a vector.
 * Depth   A multiple of `group`. Packing pads each tap with zeros, so A must be readable that far, and
 *         what it holds there reaches no result.
 * Edges   C and `initial` are touched in whole vectors, so their rows have room up to the next multiple of
 *         `lanes`. C is meant to be scratch that stays in L1 until the caller's epilogue has read it.
 * Zeros   Zero points are the caller's. With za and zb[j] for those of A and B in the forms above, the true
 *         product comes from initial[j] = (a_shift - za) * (the sum of column j of B), and then, unless
 *         every zb is 0, from subtracting zb[j] * (the sum of a - za over row i of A). */
#ifndef SN_KERNELS_SIMD_IGEMM_H
#define SN_KERNELS_SIMD_IGEMM_H

#include "kernels/simd/integer_isa.h"

#include <stdint.h>

/* Where the rows of a staged A are, in elements of `a_bytes`. Tap t of row i starts at
 *
 *   data + (row_offsets ? row_offsets[i] : i * stride) + (tap_offsets ? tap_offsets[t] : 0)
 *
 * A plain matrix has neither table. A convolution gives its window as the taps, over an input that is padded
 * with its zero point. */
typedef struct sn__igemm_rows {
  const void *data;
  int64_t stride;
  const int64_t *row_offsets;
  const int64_t *tap_offsets;
  int64_t taps; /* 1 if there is no table, whatever this says */
} sn__igemm_rows;

typedef struct sn__igemm_block {
  int64_t rows;
  int64_t columns; /* of the panel, from 1 to the kernels' `panel` */
  int64_t depth;   /* of one tap; it may be 0 */
  sn__igemm_rows a;
  const int8_t *b;
  const int32_t *initial; /* NULL for zeros */
  int32_t *c;
  int64_t c_stride;
} sn__igemm_block;

/* These hold for every instruction set. The tallest tile's height divides the step. */
enum { SN__IGEMM_ROW_STEP = 12, SN__IGEMM_WIDEST_PANEL = 64 };

typedef struct sn__igemm_kernels {
  int lanes; /* sums in a vector */
  int panel; /* columns in a whole panel: a multiple of `lanes` that divides SN__IGEMM_WIDEST_PANEL */
  int group; /* steps of depth that one instruction takes: 2 or 4 */
  int a_bytes, a_shift;
  int products_per_cycle; /* about, for sn__op_stage */

  void (*multiply)(const sn__igemm_block *block);

  /* Only in `for_small_codes`: faster still, for a depth that is a multiple of two groups. It sums each pair
   * with the one a group further on in 16 bits. So of those four codes, the positive ones must sum to 128 at
   * most, and the negative ones to -128 at least. */
  void (*multiply_tiny)(const sn__igemm_block *block);

  /* Writes `count` u8 or i8 codes in the form that `multiply` reads. It touches nothing past them. */
  void (*stage)(void *to, const void *codes, int64_t count, bool is_signed);

  /* Faster kernels of the same `lanes`, `panel` and `a_shift`, or NULL. They are exact only if, in each
   * column of B, every two codes from an even depth on pass sn__is_small_pair. */
  const struct sn__igemm_kernels *for_small_codes;
} sn__igemm_kernels;

SN__DECLARE_INTEGER_KERNELS(sn__igemm_kernels);

/* Whether 16 bits hold the sum of these codes' products with any two u8. */
static inline bool sn__is_small_pair(int first, int second) {
  return first + second >= -128 && first + second <= 128;
}

#endif
