/* A node as an op, which expands into what its row's function calls. So a graph can keep it, unimported,
 * where that function looks at sizes. */
#include "model/onnx/import.h"
#include "model/onnx/translate.h"

/* A function's input may have been left out of its call. */
static void check_inputs(sn__import *import) {
  const sn__onnx_op *row = import->row;
  const int needed =
      row->max_inputs == SN__ONNX_VARIADIC && !row->has_subgraphs ? import->input_count : row->min_inputs;
  for (int i = 0; i < needed; i++)
    if (!import->in[i]) sn__import_reject(import, SN_ERROR_FORMAT, "it lacks its input %d", i);
}

/* The inputs are the node's and then the random key. The model outlives the op, so the pointer is safe. */
static bool expand_node(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  const sn__onnx_node *node = *(const sn__onnx_node *const *)op->params;
  sn__tensor_list in;
  if (!sn__list_open(&in, scope, (size_t)node->input_count)) return false;
  for (int i = 0; i < node->input_count; i++) in.items[i] = inputs[i];
  sn__import import = {.scope = scope,
                       .row = node->row,
                       .opset = node->opset,
                       .input_count = node->own_input_count,
                       .output_count = node->output_count,
                       .in = in.items,
                       .out = outputs,
                       .random_key = inputs[node->input_count],
                       .random_stream = (uint64_t)node->serial,
                       .node = node};
  check_inputs(&import);
  if (!scope->failure) node->row->import(&import);
  for (int i = 0; i < node->output_count && !scope->failure; i++) {
    if (!outputs[i] && sn__import_wants(&import, i))
      sn__import_reject(&import, SN_ERROR_UNSUPPORTED, "it has no output %d", i);
    if (!outputs[i]) outputs[i] = sn_scalar(scope, SN_BOOL, 0);
  }
  sn__list_close(&in);
  return !scope->failure;
}

bool sn__import_node(sn_scope *scope, const sn__onnx_node *node, sn_tensor *const *inputs,
                     sn_tensor **outputs) {
  static const sn__op_class node_class = {
      .name = "node", .flags = SN__OP_ANY_SIZE, .optional_inputs = UINT32_MAX, .expand = expand_node};
  const sn__op *op = node->op;
  if (op)
    return sn__dispatch(scope, op->cls, op->params, op->params_size, inputs, op->input_count, outputs,
                        op->output_count);
  return sn__dispatch(scope, &node_class, (const void *)&node, sizeof(sn__onnx_node *), inputs,
                      node->input_count + 1, outputs, node->output_count);
}
