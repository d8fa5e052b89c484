/* Marks the values whose last bit can decide a result: those that reach a floor, a comparison, an index or a
 * cast to an integer. Other passes then leave their rounding as the model has it.
 *
 * The mark spreads back through elementwise ops, movement, pools and reductions. It stops at the result of a
 * product, a normalisation or the like, for which a model can count on no one order of roundings. */
#include "kernels/dispatch/cast.h"
#include "kernels/ops/pool/pool.h"
#include "kernels/ops/reduce/reduce.h"
#include "model/call.h"
#include "model/loop.h"
#include "model/passes/match.h"

static bool unary_jumps(sn_unary_op code) {
  return code == SN_UNARY_SIGN || code == SN_UNARY_CEIL || code == SN_UNARY_FLOOR || code == SN_UNARY_ROUND ||
         code == SN_UNARY_SHRINK || code == SN_UNARY_THRESHOLDED_RELU || code == SN_UNARY_IS_INF ||
         code == SN_UNARY_IS_FINITE;
}

static bool binary_jumps(sn_binary_op code) {
  return code == SN_BINARY_FLOOR_DIV || code == SN_BINARY_MOD || code == SN_BINARY_FMOD ||
         sn__binary_compares(code);
}

/* Whether the op's results can jump when an operand moves by one bit. */
static bool jumps(const sn__op *op) {
  if (op->cls == &sn__part_class || op->cls == &sn__loop_class) return true; /* for all that is known here */
  if (op->cls == &sn__unary_class) return unary_jumps(((const sn__unary_params *)op->params)->op);
  if (op->cls == &sn__binary_class) return binary_jumps(*(const sn_binary_op *)op->params);
  if (op->cls == &sn__cast_class) return !sn__dtype_in(*(const sn_dtype *)op->params, SN__FLOATS);
  for (int i = 0; i < op->output_count; i++)
    if (op->out[i].given == SN_BOOL || op->out[i].given == SN_I64) return true;
  return false;
}

static bool passes_exactness_on(const sn__op *op) {
  const sn__op_class *cls = op->cls;
  if (cls == &sn__reduce_class || cls == &sn__cumsum_class || cls == &sn__pool_class ||
      cls == &sn__global_pool_class)
    return true;
  return cls->flags & SN__OP_ELEMENTWISE || !(cls->flags & (SN__OP_WIDENS | SN__OP_IS_PRODUCT));
}

static void mark(sn__graph *graph, const sn_tensor *x) {
  if (x && !x->buffer && sn__dtype_in(x->dtype, SN__FLOATS)) graph->values[x->value].must_be_exact = true;
}

void sn__pass_exactness(sn__graph *graph) {
  for (size_t i = 0; i < graph->value_count; i++) graph->values[i].must_be_exact = false;
  for (int i = 0; graph->is_subgraph && i < graph->output_count; i++) mark(graph, graph->outputs[i]);
  for (size_t n = graph->node_count; n-- > 0;) {
    const sn__node *node = graph->nodes[n];
    bool marks = jumps(node->op);
    for (int i = 0; i < node->op->output_count; i++)
      marks |= sn__must_be_exact(graph, node->out[i]) && passes_exactness_on(node->op);
    for (int i = 0; marks && i < node->op->input_count; i++) mark(graph, node->in[i]);
  }
}
