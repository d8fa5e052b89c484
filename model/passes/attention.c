/* Finds softmax(scale * q k^T + mask) v, and takes in the transposes that split and merge its heads. */
#include "kernels/ops/linear/linear.h"
#include "kernels/ops/movement/movement.h"
#include "kernels/ops/norm/norm.h"
#include "kernels/ops/transformer/transformer.h"
#include "model/passes/match.h"

enum { RANK = 4, TOKENS = 2, FEATURES = 3 };

/* The node, if it is a bare product of two batches of matrices. */
static const sn__node *as_product(const sn__node *node) {
  if (!node || node->op->cls != &sn__matmul_class || node->out[0]->dtype != SN_F32) return NULL;
  const sn__matmul_params *params = node->op->params;
  const sn_shape *a = &node->in[0]->shape, *b = &node->in[1]->shape;
  bool bare = !params->transpose_a && !params->transpose_b && params->alpha == 1 && !params->activation.op &&
              !node->in[SN__MATMUL_BIAS] && !node->in[SN__MATMUL_RESIDUAL] && !node->in[SN__MATMUL_SLOPE];
  return bare && a->rank == RANK && b->rank == RANK && a->dims[0] == b->dims[0] && a->dims[1] == b->dims[1]
             ? node
             : NULL;
}

/* Reads an operand from before its transpose. */
static sn_tensor *untransposed(const sn__graph *graph, sn_tensor *x, int axes[RANK],
                               bool features_stay_last) {
  const sn__node *transpose = sn__producer(graph, x, &sn__transpose_class);
  const sn_axes *perm = transpose ? transpose->op->params : NULL;
  if (!perm || (features_stay_last && perm->axes[FEATURES] != FEATURES)) return x;
  for (int i = 0; i < RANK; i++) axes[i] = perm->axes[axes[i]];
  return transpose->in[0];
}

static sn_tensor *match_attention(sn__graph *graph, const sn__node *weighting) {
  const sn__node *softmax = sn__sole_producer(graph, weighting->in[0], &sn__softmax_class);
  const sn__softmax_params *over = softmax ? softmax->op->params : NULL;
  if (!over || over->logarithm || (over->axis != -1 && over->axis != RANK - 1)) return NULL;
  const sn__node *masking = sn__as_binary(sn__sole_producer(graph, softmax->in[0], NULL), SN_BINARY_ADD);
  for (int side = 0; side <= (masking != NULL); side++) {
    sn__attention_params params = sn__plain_attention(sn__heads_first());
    params.operands[SN__ATTENTION_K] = (sn__head_layout){.axes = {0, 1, FEATURES, TOKENS}};
    params.scale = 1;
    sn_tensor *scores = sn__unscaled(graph, masking ? masking->in[side] : softmax->in[0], &params.scale);
    const sn__node *product = as_product(sn__sole_producer(graph, scores, NULL));
    if (!product || !sn__shape_equal(&scores->shape, &softmax->in[0]->shape)) continue;
    sn_tensor *in[SN__ATTENTION_INPUTS] = {product->in[0], product->in[1], weighting->in[1],
                                           masking ? masking->in[!side] : NULL};
    for (int i = SN__ATTENTION_Q; i <= SN__ATTENTION_V; i++) {
      if (i != SN__ATTENTION_V) in[i] = sn__unscaled(graph, in[i], &params.scale);
      in[i] = untransposed(graph, in[i], params.operands[i].axes, i == SN__ATTENTION_Q);
    }
    return sn__submit(&graph->scope, &sn__attention_class, &params, sizeof params, in, SN__ATTENTION_INPUTS);
  }
  return NULL;
}

static sn_tensor *match_merging_of_heads(sn__graph *graph, const sn__node *transpose) {
  const sn__node *attention = sn__sole_producer(graph, transpose->in[0], &sn__attention_class);
  const sn_axes *perm = transpose->op->params;
  if (!attention || perm->count != RANK || perm->axes[FEATURES] != FEATURES) return NULL;
  const sn__attention_params *before = attention->op->params;
  sn__attention_params params = *before;
  for (int role = 0; role < RANK; role++)
    for (int axis = 0; axis < RANK; axis++)
      if (perm->axes[axis] == before->result.axes[role]) params.result.axes[role] = axis;
  return sn__graph_resubmit(graph, attention, &params, NULL);
}

void sn__pass_attention(sn__graph *graph, sn__node *node) {
  if (as_product(node)) sn__graph_replace(graph, node->out[0], match_attention(graph, node));
  if (node->op->cls == &sn__transpose_class)
    sn__graph_replace(graph, node->out[0], match_merging_of_heads(graph, node));
}
