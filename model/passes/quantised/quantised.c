/* Turns the spellings of a quantised product into one op, and keeps quantised weights in their codes. Weights
 * that go to an op with no such form are dequantised once, here. */
#include "model/passes/quantised/quantised.h"

/* Whether an input is to be folded, or has become a constant since the op was planned. */
static bool has_new_constant(const sn__graph *graph, const sn__node *node) {
  for (int i = 0; i < node->op->input_count; i++) {
    const sn_tensor *x = node->in[i];
    if (sn__dequantised_constant(graph, x) || (x && sn__tensor_is_constant(x) && !node->op->in[i].constant))
      return true;
  }
  return false;
}

static void resubmit_on_constants(sn__graph *graph, const sn__node *node) {
  const sn__op *op = node->op;
  sn__tensor_list list;
  if (!sn__list_open(&list, &graph->scope, (size_t)op->input_count + (size_t)op->output_count)) return;
  sn_tensor **in = list.items, **out = in + op->input_count;
  for (int i = 0; i < op->input_count; i++) in[i] = sn__folded(graph, node->in[i]);
  sn__submit_many(&graph->scope, op->cls, op->params, op->params_size, in, op->input_count, out,
                  op->output_count);
  for (int i = 0; i < op->output_count; i++) sn__graph_replace(graph, node->out[i], out[i]);
  sn__list_close(&list);
}

void sn__pass_quantised(sn__graph *graph, sn__node *node) {
  sn_tensor *replacement = sn__use_codes(graph, node);
  if (!replacement) replacement = sn__fuse_into_product(graph, node);
  if (replacement)
    sn__graph_replace(graph, node->out[0], replacement);
  else if (has_new_constant(graph, node))
    resubmit_on_constants(graph, node);
}
