/* The classes of the quantised products, for the importer and the passes. */
#ifndef SN_KERNELS_OPS_QUANTISED_PRODUCT_H
#define SN_KERNELS_OPS_QUANTISED_PRODUCT_H

#include "kernels/dispatch/op.h"

#include <sennet/ops/quantised.h>

/* sn_matmul_integer. It always has all the inputs, and those after B may be NULL. */
enum {
  SN__INTEGER_A,
  SN__INTEGER_B,
  SN__INTEGER_A_ZERO,
  SN__INTEGER_B_ZERO,
  SN__INTEGER_A_SCALE,
  SN__INTEGER_B_SCALE,
  SN__INTEGER_BIAS,
  SN__INTEGER_RESIDUAL,
  SN__INTEGER_INPUTS
};

typedef struct sn__matmul_integer_params {
  sn_activation activation;
  bool transpose_b;
} sn__matmul_integer_params;

extern const sn__op_class sn__matmul_integer_class;

/* sn_dense_blocks. It always has all the inputs, and those after the scales may be NULL. */
enum {
  SN__BLOCKS_X,
  SN__BLOCKS_CODES,
  SN__BLOCKS_SCALES,
  SN__BLOCKS_ZEROS,
  SN__BLOCKS_BIAS,
  SN__BLOCKS_RESIDUAL,
  SN__BLOCKS_INPUTS
};

typedef enum sn__blocks_form {
  SN__BLOCKS_PACKED, /* as the public function says */
  /* A matrix of u8 or i8, with the scales and zero points that sn_dequantise would take: one, one for each
   * output, or one for each block of inputs. */
  SN__BLOCKS_INPUTS_FIRST,
  SN__BLOCKS_OUTPUTS_FIRST
} sn__blocks_form;

typedef struct sn__dense_blocks_params {
  sn_activation activation;
  sn__blocks_form form;
  int64_t block_size; /* for a matrix: 0 if all inputs share their scale */
  int64_t inputs;     /* what x must have, or 0 for any number that the blocks suit */
  int bits;
  bool quantise_x;
} sn__dense_blocks_params;

extern const sn__op_class sn__dense_blocks_class;

#endif
