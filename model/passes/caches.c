/* Lets a cache grow in place, where a model returns one of its inputs with more added along an inner axis. */
#include "kernels/ops/movement/movement.h"
#include "kernels/ops/transformer/transformer.h"
#include "model/passes/passes.h"

static bool is_output(const sn__graph *graph, const sn_tensor *x) {
  for (int i = 0; i < graph->output_count; i++)
    if (graph->outputs[i] == x) return true;
  return false;
}

void sn__pass_caches(sn__graph *graph, sn__node *node) {
  const sn__op *op = node->op;
  if (op->cls != &sn__concat_class || op->input_count != 2 || node->in[0]->buffer) return;
  const sn__value *past = &graph->values[node->in[0]->value];
  const int axis = sn__join_axis(op);
  if (past->producer || !past->is_open || axis == op->out[0].shape.rank - 1 ||
      !is_output(graph, node->out[0]))
    return;
  sn__graph_replace(graph, node->out[0],
                    sn__submit(&graph->scope, &sn__append_class, &axis, sizeof axis, node->in, 2));
}
