/* The classes behind sennet/ops/linear.h, for the passes that match and rewrite them. */
#ifndef SN_KERNELS_OPS_LINEAR_LINEAR_H
#define SN_KERNELS_OPS_LINEAR_LINEAR_H

#include "kernels/dispatch/op.h"

#include <sennet/ops/linear.h>

/* sn_matmul and sn_dense: activation(alpha * a * b + bias + residual). It always has all five inputs, and the
 * last three may be NULL. The bias broadcasts to the result, and costs least as [n]. The residual has the
 * result's shape. It and the activation give the bits that they would as ops of their own. The slope has n
 * elements or one. Only f32 and halves take an activation or a slope. */
enum {
  SN__MATMUL_A,
  SN__MATMUL_B,
  SN__MATMUL_BIAS,
  SN__MATMUL_RESIDUAL,
  SN__MATMUL_SLOPE,
  SN__MATMUL_INPUTS
};

typedef struct sn__matmul_params {
  bool transpose_a, transpose_b;
  bool dense;   /* changes the names in messages and the trace, and lets the residual broadcast */
  double alpha; /* as it is: 0 is not a default here */
  sn_activation activation;
} sn__matmul_params;

extern const sn__op_class sn__matmul_class;

#endif
