/* Packed matrices of 8-bit codes, and the product of some rows with a strip of their columns.
 *
 * Most trained weights are small enough for the kernels' `for_small_codes`, all but a few. So where there are
 * such kernels, packing takes a code out of each pair that is too large, and lists these outliers for the
 * product to add on their own. A panel with too many of them is packed for the ordinary kernels. The sums are
 * the same either way. */
#ifndef SN_KERNELS_OPS_QUANTISED_MATRIX_H
#define SN_KERNELS_OPS_QUANTISED_MATRIX_H

#include "kernels/ops/quantised/panels.h"

/* The parameters of a pack. It has no padding. */
typedef struct sn__code_matrices {
  sn__panels panels;
  int64_t count;
  sn__code_strides strides;
  int64_t most_outliers;                    /* in a panel; -1 if none is packed for small codes */
  int64_t panels_bytes, outliers_at, bytes; /* in one packed matrix: the ends of its three parts */
} sn__code_matrices;

/* Has `run` see input `index`, which is matrices of depth x columns or their transposes, packed. */
bool sn__pack_code_matrices(sn__op *op, int index, int64_t depth, int64_t columns, bool transposed,
                            sn__code_matrices *matrices);

/* Dense rows of codes. Each form that the kernels need is made when a panel first asks for it. */
typedef struct sn__code_rows {
  const uint8_t *codes;
  int64_t rows;
  bool is_signed;
  char *scratch;            /* of sn__code_rows_bytes */
  sn__igemm_rows staged[2]; /* for ordinary and for small codes; zero these */
} sn__code_rows;

int64_t sn__code_rows_bytes(const sn__code_matrices *matrices, int64_t rows);

enum { SN__STRIP = SN__IGEMM_WIDEST_PANEL };

/* Writes the sums of kernels/simd/igemm.h, with their rows SN__STRIP apart, for as many columns of one packed
 * matrix or for all that are left. `column` is a multiple of that number. */
void sn__multiply_strip(const sn__code_matrices *matrices, const void *packed, int64_t column,
                        sn__code_rows *a, int32_t *sums, int32_t column_sums[SN__STRIP]);

/* About how many cycles some rows and columns of a product take. */
double sn__code_product_cycles(const sn__code_matrices *matrices, int64_t rows, int64_t columns);

/* Writes the `column_offsets` of an sn__rescaling, in a whole strip, from `count` zero points that are `step`
 * apart. NULL stands for zeros. */
void sn__column_offsets(const sn__code_matrices *matrices, const uint8_t *zeros, int64_t step, int64_t count,
                        int32_t offsets[SN__STRIP]);

/* Whether any of those would not be 0. */
bool sn__has_column_offsets(const sn__code_matrices *matrices, const uint8_t *zeros, int64_t step,
                            int64_t count);

#endif
