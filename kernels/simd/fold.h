/* Folds: the passes over the data that every reduction is made of, and their f32 kernels. */
#ifndef SN_KERNELS_SIMD_FOLD_H
#define SN_KERNELS_SIMD_FOLD_H

#include "kernels/simd/isa.h"

#include <stdint.h>

/* The key of `a` is `a` itself, or |a| under `magnitude`, and then negated under `negate`. */
typedef enum sn__fold {
  SN__FOLD_SUM,     /* the sum of a - b, or of |a - b| under `magnitude` */
  SN__FOLD_SQUARES, /* the sum of (a - b)^2 */
  SN__FOLD_DOT,     /* the sum of a * b */
  SN__FOLD_EXP,     /* the sum of exp(a - b) */
  SN__FOLD_DIFFER,  /* the number of places where a != b */
  SN__FOLD_MAX,     /* the greatest key, or NaN if there is one */
  SN__FOLD_FIND,    /* among the places whose key is b or NaN: minus the first, or the last; else -inf */
  SN__VECTOR_FOLDS,
  SN__FOLD_PRODUCT = SN__VECTOR_FOLDS,
  SN__FOLD_LESSER,    /* the sum of min(a, b) */
  SN__FOLD_GREATER,   /* the sum of max(a, b) */
  SN__FOLD_HIGH_HALF, /* the sum of an integer's upper 32 bits */
} sn__fold;

/* The largest patch. The lengths keep f32 sums short, and so accurate. */
enum { SN__PATCH_OUTPUTS = 1024, SN__PATCH_ROW = 2048, SN__PATCH_COLUMN = 256 };

/* Place i of output o is element o * pitch + i * step. */
typedef struct sn__patch_operand {
  const void *data;
  int64_t pitch, step;
} sn__patch_operand;

/* `length` places, at least 1, for each of `outputs` results. */
typedef struct sn__patch {
  sn__patch_operand a, b;
  int64_t outputs, length;
  bool magnitude, negate, last;
} sn__patch;

typedef void (*sn__fold_fn)(float *results, const sn__patch *patch);

typedef struct sn__fold_kernels {
  sn__fold_fn rows[SN__VECTOR_FOLDS];    /* a.step is 1, and b.step is 0 or 1 */
  sn__fold_fn columns[SN__VECTOR_FOLDS]; /* both pitches are 1 */
  void (*divide)(float *values, int64_t count, float divisor);
  void (*root)(float *values, int64_t count);
  /* Adds each row, which lie `step` apart in x and y, to a sum for each column. y gets the sums after the
   * row, or if `exclusive` those before it. */
  void (*running_sums)(float *y, const float *x, double *sums, int64_t rows, int64_t columns, int64_t step,
                       bool exclusive);
} sn__fold_kernels;

SN__DECLARE_KERNELS(sn__fold_kernels);

#endif
