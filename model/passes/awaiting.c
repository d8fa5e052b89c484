/* Marks the nodes around an attention that open sizes have hidden, as behind a reshape that splits the heads.
 * The program's other passes would take the pattern apart, so they leave those nodes to each binding. */
#include "kernels/ops/linear/linear.h"
#include "kernels/ops/norm/norm.h"
#include "kernels/ops/transformer/transformer.h"
#include "model/passes/passes.h"

static sn__node *maker_of(const sn__graph *graph, const sn_tensor *x) {
  return x && !x->buffer ? graph->values[x->value].producer : NULL;
}

static bool is_hidden(const sn__graph *graph, const sn_tensor *x) {
  const sn__node *maker = maker_of(graph, x);
  return maker && !maker->op->planned;
}

static bool is_centre(const sn__graph *graph, const sn__node *node) {
  const sn__op_class *cls = node->op->cls;
  if (cls == &sn__attention_class)
    return is_hidden(graph, node->in[SN__ATTENTION_K]) || is_hidden(graph, node->in[SN__ATTENTION_V]);
  return cls == &sn__softmax_class && node->out[0]->shape.rank > 2;
}

static bool is_product_of_values(const sn__node *node) {
  return node->op->cls == &sn__matmul_class && !node->in[SN__MATMUL_A]->buffer &&
         !node->in[SN__MATMUL_B]->buffer;
}

static bool is_bias_of_layer(const sn__graph *graph, const sn__node *node) {
  if (!(node->op->cls->flags & SN__OP_ELEMENTWISE) || node->op->input_count != 2) return false;
  const sn_tensor *x = node->in[node->in[0]->buffer ? 1 : 0], *bias = node->in[node->in[0]->buffer ? 0 : 1];
  const sn__node *layer = maker_of(graph, x);
  return bias->buffer && bias->count > 1 && layer && (layer->op->cls->flags & SN__OP_IS_PRODUCT) &&
         !is_product_of_values(layer);
}

/* The pattern ends at the layers on either side: a product with weights, or a normalisation. */
static bool may_be_in_pattern(const sn__graph *graph, const sn__node *node) {
  const unsigned flags = node->op->cls->flags;
  if (is_bias_of_layer(graph, node)) return false;
  return is_product_of_values(node) || (flags & SN__OP_ELEMENTWISE) ||
         !(flags & (SN__OP_WIDENS | SN__OP_IS_PRODUCT));
}

void sn__mark_awaiting(sn__graph *graph) {
  if (!graph->has_open_sizes) return;
  for (size_t n = 0; n < graph->node_count; n++) {
    sn__node *node = graph->nodes[n];
    node->awaits_sizes = is_centre(graph, node);
    for (int i = 0; i < node->op->input_count && !node->awaits_sizes; i++) {
      const sn__node *maker = maker_of(graph, node->in[i]);
      node->awaits_sizes = maker && maker->awaits_sizes && may_be_in_pattern(graph, node);
    }
  }
  for (size_t n = graph->node_count; n-- > 0;) {
    const sn__node *node = graph->nodes[n];
    for (int i = 0; i < node->op->input_count && node->awaits_sizes; i++) {
      sn__node *maker = maker_of(graph, node->in[i]);
      if (maker && may_be_in_pattern(graph, maker)) maker->awaits_sizes = true;
    }
  }
}
