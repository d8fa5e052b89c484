/* Matrix products: matmul, dense layers, einsum and attention.
 *
 * Mark weights constant, so that they are packed once and not on each use.
 *
 * Like every op, these submit jobs and never block, on whichever thread has the scope. They borrow their
 * operands, and return a tensor that the scope owns, or NULL with the cause recorded in the scope. */
#ifndef SENNET_OPS_LINEAR_H
#define SENNET_OPS_LINEAR_H

#include <sennet/ops/elementwise.h>

SN_BEGIN_DECLS

typedef struct sn_matmul_options {
  size_t size;
  /* Each swaps the last two axes of its operand, at no cost. A vector ignores it. */
  bool transpose_a, transpose_b;
  /* Multiplies the product. 0 stands for 1, so a factor that may be 0 belongs in sn_mul. For integers it
   * must be a whole number. */
  double alpha;
} sn_matmul_options;

/* [..., m, k] times [..., k, n] gives [..., m, n], as in NumPy: the leading axes broadcast, and an operand of
 * rank 1 is a vector, whose axis the result lacks. Both have one type, which is any but bool. Integers are
 * exact, and wrap. */
SN_API sn_tensor *sn_matmul(sn_scope *scope, sn_tensor *a, sn_tensor *b, const sn_matmul_options *options);

typedef struct sn_dense_options {
  size_t size;
  /* The weights are [..., outputs, inputs], as PyTorch keeps them. */
  bool transpose_weights;
  /* Added after the bias. It has the shape of the result, or broadcasts to it. */
  sn_tensor *residual;
  /* Applied last. */
  sn_activation activation;
  /* In place of the activation, a PRelu with one slope for each output. */
  sn_tensor *slope;
} sn_dense_options;

/* activation(x * weights + bias + residual), in one pass, for floats; f64 takes no activation. `x` is [...,
 * inputs] and the weights are [inputs, outputs]. `bias` is [outputs], broadcasts to the result in some other
 * way, or is NULL.
 *
 * Weights with leading axes make a batch of layers, as in sn_matmul: x [batch, rows, inputs], weights
 * [batch, inputs, outputs] and bias [batch, 1, outputs]. */
SN_API sn_tensor *sn_dense(sn_scope *scope, sn_tensor *x, sn_tensor *weights, sn_tensor *bias,
                           const sn_dense_options *options);

/* Einstein summation, as in NumPy: "bij,bjk->bik". Labels are letters, "..." stands for axes that broadcast,
 * and a label that one operand repeats takes its diagonal. Without "->", the result has the ellipsis and then
 * the labels that occur once, in ASCII order. The operands have one type, which is any but bool. */
SN_API sn_tensor *sn_einsum(sn_scope *scope, const char *equation, sn_tensor *const *operands, size_t count);

typedef enum sn_attention_layout {
  SN_ATTENTION_HEADS_FIRST = 0, /* [batch, heads, tokens, features] */
  SN_ATTENTION_TOKENS_FIRST = 1 /* [batch, tokens, heads, features], as a dense layer leaves them */
} sn_attention_layout;

typedef struct sn_attention_options {
  size_t size;
  sn_attention_layout layout; /* of the three operands and the result */
  /* Multiplies the scores. 0 stands for 1 / sqrt(features of q). */
  double scale;
  /* Floats to add to the scaled scores, or bools whose false hides a key. It broadcasts to [batch, heads,
   * tokens of q, tokens of k]. */
  sn_tensor *mask;
} sn_attention_options;

/* softmax(scale * q * transpose(k) + mask) * v for each head, without ever storing all the scores. The
 * operands have rank 4, and are f32, f16 or bf16. `k` and `v` have the same number of tokens, and `q` and `k`
 * the same number of features. Where `k` or `v` has fewer heads than `q`, each serves a group of neighbouring
 * heads, and a batch of 1 serves every batch. */
SN_API sn_tensor *sn_attention(sn_scope *scope, sn_tensor *q, sn_tensor *k, sn_tensor *v,
                               const sn_attention_options *options);

SN_END_DECLS
#endif
