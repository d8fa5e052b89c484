/* Quantised tensors: integer codes that stand for (code - zero_point) * scale, and products of them.
 *
 * Sums of codes are exact, and the same on every CPU. Mark weights constant, so that they are packed once and
 * not on each use.
 *
 * Like every op, these submit jobs and never block, on whichever thread has the scope. They borrow their
 * operands, and return a tensor that the scope owns, or NULL with the cause recorded in the scope. */
#ifndef SENNET_OPS_QUANTISED_H
#define SENNET_OPS_QUANTISED_H

#include <sennet/ops/elementwise.h>

SN_BEGIN_DECLS

/* A scale of one element serves the whole tensor. Any other is a vector along `axis`, or with a block size it
 * has the tensor's shape, except that along `axis` it has one element for each block. The last block may be
 * short. A zero point has the scale's shape and the codes' type, and NULL stands for 0. */
typedef struct sn_quantise_options {
  size_t size;
  int64_t block_size;
  int axis; /* 0 by default, where ONNX has 1 */
  /* The result's type. By default codes have the zero point's or u8, and values the scale's. */
  sn_dtype dtype;
} sn_quantise_options;

/* round(x / scale) + zero_point, as u8, i8, u16 or i16. Ties go to even, values out of range to the nearest
 * code, and NaN to the lowest. `x` and the scale are f32, f16 or bf16. */
SN_API sn_tensor *sn_quantise(sn_scope *scope, sn_tensor *x, sn_tensor *scale, sn_tensor *zero_point,
                              const sn_quantise_options *options);

/* (codes - zero_point) * scale, as f32, f16 or bf16. The codes are integers of at most 32 bits, or floats. */
SN_API sn_tensor *sn_dequantise(sn_scope *scope, sn_tensor *codes, sn_tensor *scale, sn_tensor *zero_point,
                                const sn_quantise_options *options);

/* Quantises to u8 over the least range that holds 0 and all of `x`. It gives the f32 scale and the u8 zero
 * point that it chose, as scalars. */
SN_API sn_tensor *sn_quantise_dynamic(sn_scope *scope, sn_tensor *x, sn_tensor **scale,
                                      sn_tensor **zero_point);

typedef struct sn_matmul_integer_options {
  size_t size;
  /* Each has its operand's type, and NULL stands for 0. Those of `a` are one for all or one for each row, as
   * [m] or [..., m, 1]. Those of `b` are one for all or one for each column, as [n] or [..., 1, n]. */
  sn_tensor *a_zero_point, *b_zero_point;
  /* Both or neither, in the same shapes. They make the result a float, which what follows applies to. */
  sn_tensor *a_scale, *b_scale;
  /* Added in this order. Each broadcasts to the result, and has all of its last axis. */
  sn_tensor *bias, *residual;
  sn_activation activation;
  /* `b` is [..., n, k]. */
  bool transpose_b;
} sn_matmul_integer_options;

/* The product of u8 or i8 codes less their zero points, with shapes as in sn_matmul. Without scales the
 * result is i32, and wraps. */
SN_API sn_tensor *sn_matmul_integer(sn_scope *scope, sn_tensor *a, sn_tensor *b,
                                    const sn_matmul_integer_options *options);

typedef struct sn_dense_blocks_options {
  size_t size;
  /* One for each scale: u8 packed as the codes are, with each output's starting on a new byte, or floats.
   * NULL stands for the middle code, such as 8 of 4 bits. */
  sn_tensor *zero_points;
  /* Added in this order. The bias is [outputs], and the residual has the result's shape. */
  sn_tensor *bias, *residual;
  sn_activation activation;
  /* Of a code: 2, 4 or 8. 0 stands for 4. */
  int bits;
  /* Lets each 32 elements of `x` be rounded to 8 bits, which is faster. */
  bool quantise_x;
} sn_dense_blocks_options;

/* activation(x * weights + bias + residual), for weights that are quantised in blocks along their inputs and
 * stay so in memory. `x` is [..., inputs] of f32, f16 or bf16. `codes` is u8 [outputs, blocks, bytes], with
 * the first code of a byte in its low bits. A block holds a multiple of 8 codes, and the last may reach past
 * the inputs. `scales` is [outputs, blocks], or a vector in that order. */
SN_API sn_tensor *sn_dense_blocks(sn_scope *scope, sn_tensor *x, sn_tensor *codes, sn_tensor *scales,
                                  const sn_dense_blocks_options *options);

SN_END_DECLS
#endif
