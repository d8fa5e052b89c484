/* Packing for an op that multiplies by whole matrices of one of its inputs. */
#ifndef SN_KERNELS_OPS_LINEAR_WEIGHTS_H
#define SN_KERNELS_OPS_LINEAR_WEIGHTS_H

#include "kernels/dispatch/op.h"
#include "kernels/gemm/gemm.h"

/* Dense matrices, packed one after another. This has no padding, since it keys them. */
typedef struct sn__packed_matrices {
  sn__gemm_layout layout;
  int64_t matrices;
  int64_t transposed; /* each is given as columns x depth */
} sn__packed_matrices;
extern const sn__op_class sn__packed_matrices_class;

#endif
