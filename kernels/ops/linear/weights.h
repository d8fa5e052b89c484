/* Packing for an op that multiplies by whole matrices of one of its inputs. */
#ifndef SN_KERNELS_OPS_LINEAR_WEIGHTS_H
#define SN_KERNELS_OPS_LINEAR_WEIGHTS_H

#include "kernels/dispatch/op.h"
#include "kernels/gemm/gemm.h"

/* Dense matrices, packed one after another. This has no padding, since it keys them. */
typedef struct sn__packed_matrices {
  sn__gemm_layout layout;
  int64_t matrices;
  int32_t transposed; /* each is given as columns x depth */
  float scale;        /* unless it is 1, the layout stores floats, and the packing cannot be undone */
} sn__packed_matrices;

/* Has `run` see input `index` packed, or returns false as sn__op_pack does. */
bool sn__pack_matrices(sn__op *op, int index, const sn__packed_matrices *matrices);

#endif
