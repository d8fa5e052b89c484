/* A planned matmul: matmul.c works out its geometry, and product.c cuts it into units and runs them. */
#ifndef SN_KERNELS_OPS_LINEAR_PRODUCT_H
#define SN_KERNELS_OPS_LINEAR_PRODUCT_H

#include "kernels/dispatch/broadcast.h"
#include "kernels/gemm/gemm.h"
#include "kernels/ops/linear/linear.h"

/* The inputs that have a stride, which are those before the slope. */
enum { SN__PRODUCT_OPERANDS = SN__MATMUL_SLOPE };

/* What follows the sums, in order. The activation goes with the residual. */
typedef enum sn__apart { SN__APART_SCALE, SN__APART_BIAS, SN__APART_RESIDUAL, SN__APART_NONE } sn__apart;

typedef struct sn__product {
  /* Geometry. Each batch is a rows x depth matrix times a depth x columns one. */
  sn_dtype dtype;
  int64_t batches, rows, columns, depth;
  sn__walk batch; /* where each operand starts: in elements, but in whole matrices for B; its rank may be 0 */
  int64_t row_strides[SN__PRODUCT_OPERANDS], column_strides[SN__PRODUCT_OPERANDS];
  int64_t b_depth_stride; /* A's is 1 */
  int a, b;               /* the inputs that play these parts: a matrix times a vector swaps them */
  int64_t b_matrices;     /* how many different ones the batches use */

  /* Method. */
  enum { SN__PRODUCT_PACKED, SN__PRODUCT_UNPACKED, SN__PRODUCT_TYPED, SN__PRODUCT_SMALL } kernel;
  bool tries_blas; /* before that kernel, which then is not the packed one */
  sn__apart apart; /* this and the later steps are passes of their own, since the kernel cannot do it */
  sn__gemm_layout layout;                    /* of a packed B, or a small one */
  int64_t row_step, column_step, depth_step; /* the size of a unit; each stage is a step of depth */
  int64_t row_blocks, column_blocks;
} sn__product;

/* Fills in the method, given the geometry of a result that is not empty, and declares the work. */
bool sn__product_plan(sn__op *op, sn__product *product);
void sn__product_run(const sn__tile *tile);

/* small.c: whether a product that is not packed suits it, and then its work and its sums alone. */
bool sn__product_is_small(const sn__product *product);
void sn__product_plan_small(sn__op *op, sn__product *product);
void sn__product_run_small(const sn__tile *tile, const sn__product *product, int64_t c_stride);

#endif
