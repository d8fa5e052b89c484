/* What follows a quantised product moves into it, in the order in which the product applies it: scales, a
 * bias, a residual, and an activation. No bit of the result changes. */
#include "kernels/dispatch/cast.h"
#include "kernels/ops/movement/movement.h"
#include "kernels/ops/quantised/product.h"
#include "model/passes/quantised/quantised.h"

#include <string.h>

/* A copy of a product, to change and submit. */
typedef struct draft {
  const sn__node *node;
  union {
    sn__matmul_integer_params integer;
    sn__dense_blocks_params blocks;
  } params;
  sn_activation *activation;
  sn_tensor *in[SN__INTEGER_INPUTS];
  int bias, residual;
} draft;

/* It fails for any other node, and for a product that has its activation. */
static bool open_draft(const sn__node *node, draft *d) {
  const sn__op_class *cls = node ? node->op->cls : NULL;
  if (cls == &sn__matmul_integer_class)
    *d = (draft){.activation = &d->params.integer.activation,
                 .bias = SN__INTEGER_BIAS,
                 .residual = SN__INTEGER_RESIDUAL};
  else if (cls == &sn__dense_blocks_class)
    *d = (draft){
        .activation = &d->params.blocks.activation, .bias = SN__BLOCKS_BIAS, .residual = SN__BLOCKS_RESIDUAL};
  else
    return false;
  d->node = node;
  memcpy(&d->params, node->op->params, node->op->params_size);
  memcpy(d->in, node->in, (size_t)node->op->input_count * sizeof d->in[0]);
  return d->activation->op == SN_UNARY_IDENTITY;
}

static sn_tensor *submit(sn__graph *graph, const draft *d) {
  return sn__graph_resubmit(graph, d->node, &d->params, d->in);
}

/* Whether `x` broadcasts to the result, and varies along its last axis at most. */
static bool is_one_row(const sn_tensor *x, const sn_shape *result) {
  return sn__broadcasts_to(&x->shape, result) &&
         (x->shape.rank == 0 || x->count == x->shape.dims[x->shape.rank - 1]);
}

/* cast(sums) * factor, where the factor is usually the scale of `a` times those of `b`. */
static sn_tensor *with_scales(sn__graph *graph, const sn_tensor *cast_sums, sn_tensor *factor) {
  const sn__node *cast = sn__sole_producer(graph, cast_sums, &sn__cast_class);
  draft d;
  if (!cast || cast->in[0]->dtype != SN_I32 || !sn__producer(graph, cast->in[0], &sn__matmul_integer_class) ||
      !open_draft(sn__sole_producer(graph, cast->in[0], NULL), &d) ||
      d.node->op->in[SN__INTEGER_B].shape.rank < 2 || !is_one_row(factor, &cast_sums->shape))
    return NULL;
  const sn__node *both = sn__as_binary(sn__producer(graph, factor, NULL), SN_BINARY_MUL);
  const int scalar = both && both->in[0]->shape.rank > 0;
  if (both && both->in[scalar]->shape.rank == 0) {
    d.in[SN__INTEGER_A_SCALE] = both->in[scalar];
    d.in[SN__INTEGER_B_SCALE] = both->in[!scalar];
  } else {
    d.in[SN__INTEGER_A_SCALE] = sn_constant(&graph->scope, SN_F32, SN_SCALAR, &(float){1});
    d.in[SN__INTEGER_B_SCALE] = factor;
  }
  return submit(graph, &d);
}

static sn_tensor *with_addend(sn__graph *graph, const sn__node *product, sn_tensor *addend) {
  draft d;
  if (!open_draft(product, &d) || d.in[d.residual]) return NULL;
  const sn_shape *result = &product->out[0]->shape;
  if (result->rank == 0 || addend->shape.rank == 0) return NULL;
  const bool is_weight = addend->buffer || sn__dequantised_constant(graph, addend);
  const int64_t columns = result->dims[result->rank - 1];
  const bool is_bias = is_weight && !d.in[d.bias] && is_one_row(addend, result);
  if (is_bias && addend->count == columns)
    d.in[d.bias] = sn__folded(graph, addend);
  else if (is_bias && !graph->has_open_sizes) /* `simplify` has shrunk one whose elements are all the same */
    d.in[d.bias] = sn_expand(&graph->scope, sn_reshape(&graph->scope, sn__folded(graph, addend), SN_SCALAR),
                             SN_SHAPE(columns));
  else if (sn__shape_equal(&addend->shape, result))
    d.in[d.residual] = sn__folded(graph, addend);
  else
    return NULL;
  return submit(graph, &d);
}

sn_tensor *sn__product_plus(sn__graph *graph, sn_tensor *product, sn_tensor *addend) {
  if (!addend) return product;
  sn_tensor *fused = with_addend(graph, sn__producer(graph, product, NULL), addend);
  return fused ? fused : sn_add(&graph->scope, product, sn__folded(graph, addend));
}

/* Quantisers that work on matrices alone leave a reshape between a product and its residual or activation. */
static sn_tensor *with_reshaped_residual(sn__graph *graph, const sn_tensor *x, sn_tensor *residual) {
  const sn__node *reshape = sn__sole_producer(graph, x, &sn__reshape_class);
  draft d;
  if (!reshape || graph->has_open_sizes || !sn__shape_equal(&x->shape, &residual->shape) ||
      !open_draft(sn__sole_producer(graph, reshape->in[0], NULL), &d) || d.in[d.residual])
    return NULL;
  d.in[d.residual] = sn_reshape(&graph->scope, sn__folded(graph, residual), reshape->in[0]->shape);
  return sn_reshape(&graph->scope, submit(graph, &d), x->shape);
}

static sn_tensor *with_sum(sn__graph *graph, const sn_tensor *x, sn_tensor *addend) {
  sn_tensor *fused = with_addend(graph, sn__sole_producer(graph, x, NULL), addend);
  return fused ? fused : with_reshaped_residual(graph, x, addend);
}

static sn_tensor *with_activation(sn__graph *graph, const sn_tensor *x, sn_activation activation) {
  const sn__node *reshape = sn__sole_producer(graph, x, &sn__reshape_class);
  draft d;
  if (reshape && reshape->op->input_count > 1) return NULL;
  if (!open_draft(sn__sole_producer(graph, reshape ? reshape->in[0] : x, NULL), &d)) return NULL;
  *d.activation = activation;
  sn_tensor *product = submit(graph, &d);
  return reshape ? sn__graph_resubmit(graph, reshape, NULL, &product) : product;
}

sn_tensor *sn__fuse_into_product(sn__graph *graph, sn__node *node) {
  sn_activation activation;
  if (sn__op_as_activation(node->op, &activation)) return with_activation(graph, node->in[0], activation);
  sn_tensor *fused = NULL;
  for (int side = 0; side < 2 && !fused; side++) {
    if (sn__as_binary(node, SN_BINARY_MUL))
      fused = with_scales(graph, node->in[side], node->in[!side]);
    else if (sn__as_binary(node, SN_BINARY_ADD))
      fused = with_sum(graph, node->in[side], node->in[!side]);
  }
  return fused;
}
