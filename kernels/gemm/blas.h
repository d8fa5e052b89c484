/* OpenBLAS, as a single-threaded multiply of one tile.
 *
 * A private copy of the library is opened by the first product that wants it, and never closed. Whether it
 * can be used is settled then, for the whole process, until that exits. Any thread may call; past 64 at once,
 * the others wait. */
#ifndef SN_KERNELS_GEMM_BLAS_H
#define SN_KERNELS_GEMM_BLAS_H

#include <sennet/shape.h>

/* C = alpha * A * B, plus C if it accumulates. A and C are row-major, and so is B or its transpose. */
typedef struct sn__blas_task {
  sn_dtype dtype; /* f32 or f64 */
  int64_t rows, columns, depth;
  const void *a, *b;
  void *c;
  int64_t a_stride, b_stride, c_stride;
  bool transposed_b, accumulates;
  double alpha;
} sn__blas_task;

/* Returns false, with C untouched, where OpenBLAS is missing, unsafe or slow, or cannot take these sizes. */
bool sn__blas_multiply(const sn__blas_task *task);

/* Whether a build, which describes itself in these two strings, is known to get f64 products wrong. */
bool sn__blas_has_wrong_f64(const char *config, const char *core);

#endif
