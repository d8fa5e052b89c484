/* What a graph does with an op that is called on its scope: it folds it, expands it, or keeps it as a node.
 */
#include "kernels/ops/movement/movement.h"
#include "model/graph.h"

/* A result past this size, and much larger than its inputs, is cheaper to compute in each run than to keep.
 */
enum { LARGEST_FOLDED_ELEMENTS = 1 << 22, MOST_GROWTH = 4 };

static sn__graph *graph_of(const sn_scope *scope) {
  return SN__CONTAINER(scope, sn__graph, scope);
}

static bool is_symbol(const sn_tensor *x) {
  return x && !x->buffer;
}

static sn_tensor *example_of(const sn__graph *graph, sn_tensor *x) {
  return is_symbol(x) ? graph->values[x->value].example : x;
}

/* Looking at the example */

static const void *peek(const sn_scope *scope, sn_tensor *x) {
  return sn__constant_data(example_of(graph_of(scope), x));
}

/* To a pass, a value that follows from sizes is no constant. An expansion may read it, and is then opaque. */
static const void *read_symbol(sn__keeper *keeper, const sn_tensor *x) {
  const sn__graph *graph = SN__CONTAINER(keeper, sn__graph, keeper);
  sn_tensor *example = graph->values[x->value].example;
  if (!example || !graph->saw_example) return NULL;
  *graph->saw_example = true;
  return sn__constant_data(example);
}

static void note_shape_read(sn__keeper *keeper, const sn_tensor *x) {
  const sn__graph *graph = SN__CONTAINER(keeper, sn__graph, keeper);
  if (graph->saw_example && graph->values[x->value].is_open) *graph->saw_example = true;
}

/* Folding */

static bool should_fold(const sn__op *op, sn_tensor *const *inputs) {
  int64_t read = 0;
  for (int i = 0; i < op->input_count; i++) {
    if (is_symbol(inputs[i])) return false;
    if (inputs[i]) read += inputs[i]->count;
  }
  if (op->output_count == 0 || (op->cls->flags & (SN__OP_UNFOLDED | SN__OP_IS_KEPT))) return false;
  return op->out[0].count <= LARGEST_FOLDED_ELEMENTS + MOST_GROWTH * read;
}

static bool fold(sn__graph *graph, sn__op *op, sn_tensor *const *inputs, sn_tensor **outputs) {
  if (!sn__weights_derive(graph->weights, &graph->scope, op, inputs, outputs, true)) return false;
  for (int i = 0; i < op->output_count; i++) sn__scope_adopt(&graph->scope, sn_tensor_retain(outputs[i]));
  return !graph->scope.failure;
}

/* Opaque nodes */

/* Adds a node whose results are like `results`, which are what the op gave in the example. */
static bool add_opaque(sn__graph *graph, sn__op *op, sn_tensor *const *inputs, sn_tensor **results) {
  for (int i = 0; i < op->output_count; i++) {
    sn_tensor *like = results[i];
    results[i] = sn__graph_value(graph, like->dtype, sn__tensor_is_known(like) ? &like->shape : NULL);
    sn_tensor *example = example_of(graph, like);
    if (example && !is_symbol(like)) example = sn__graph_handle(graph, like);
    if (graph->scope.failure) return false;
    graph->values[results[i]->value].example = example;
    if (!example) op->out[i].given = like->dtype;
  }
  return sn__graph_add_node(graph, op, inputs, results);
}

static bool all_only_move(const sn__graph *graph, size_t first) {
  for (size_t i = first; i < graph->node_count; i++) {
    const sn__node *node = graph->nodes[i];
    const sn__op_class *cls = node->op->cls;
    if (!node->only_moves && node->op->view_offset < 0 && cls != &sn__slice_class &&
        cls != &sn__split_class && cls != &sn__expand_class && cls != &sn__tile_class)
      return false;
  }
  return true;
}

/* Takes back the nodes from `first` on, though some of their inputs may then have no use for a moment. */
static void retract(sn__graph *graph, size_t first) {
  for (size_t i = first; i < graph->node_count; i++) {
    sn__node *node = graph->nodes[i];
    for (int k = 0; !node->dead && k < node->op->input_count; k++)
      if (is_symbol(node->in[k])) graph->values[node->in[k]->value].uses--;
    node->dead = true;
  }
}

static bool shows_example(const sn__graph *graph, const sn__op *op, sn_tensor *const *inputs) {
  for (int i = 0; i < op->input_count; i++) {
    if (!is_symbol(inputs[i])) continue;
    if (sn__mask_has(op->cls->value_inputs, i)) return true;
    if (graph->values[inputs[i]->value].is_open && !(op->cls->flags & SN__OP_ANY_SIZE)) return true;
  }
  return false;
}

static bool expand(sn__graph *graph, sn__op *op, sn_tensor *const *inputs, sn_tensor **outputs) {
  const size_t first = graph->node_count;
  bool saw_example = graph->has_open_sizes && shows_example(graph, op, inputs);
  bool *outer = graph->saw_example;
  graph->saw_example = &saw_example;
  const bool expanded = sn__expand(&graph->scope, op, inputs, outputs);
  graph->saw_example = outer;
  if (!expanded || !saw_example) return expanded;
  const bool moves = all_only_move(graph, first);
  retract(graph, first);
  if (!add_opaque(graph, op, inputs, outputs)) return false;
  graph->nodes[graph->node_count - 1]->only_moves = moves;
  return true;
}

static bool follows_from_sizes(const sn__graph *graph, const sn__op *op, sn_tensor *const *inputs) {
  bool has_symbol = false;
  for (int i = 0; i < op->input_count; i++) {
    if (inputs[i] && !example_of(graph, inputs[i])) return false;
    has_symbol |= is_symbol(inputs[i]);
  }
  return has_symbol && op->output_count > 0;
}

/* An op on values that follow from sizes folds in each binding. This folds it for the example, and says
 * whether it did. */
static bool fold_example(sn__graph *graph, const sn__op *op, sn_tensor *const *inputs, sn_tensor **outputs) {
  sn__tensor_list examples;
  if (!sn__list_open(&examples, &graph->scope, (size_t)op->input_count)) return false;
  for (int i = 0; i < op->input_count; i++) examples.items[i] = example_of(graph, inputs[i]);
  const size_t first = graph->node_count;
  bool folded = sn__dispatch(&graph->scope, op->cls, op->params, op->params_size, examples.items,
                             op->input_count, outputs, op->output_count);
  for (int i = 0; folded && i < op->output_count; i++) folded = !is_symbol(outputs[i]);
  for (int i = 0; !folded && i < op->output_count; i++) outputs[i] = NULL;
  retract(graph, first);
  sn__list_close(&examples);
  return folded;
}

/* Taking a call */

static bool add_call(sn__graph *graph, sn__op *op, sn_tensor *const *inputs, sn_tensor **outputs) {
  sn_scope *scope = &graph->scope;
  if (sn__must_wait(scope, op, inputs)) return sn__graph_add_node(graph, op, inputs, outputs);
  if (follows_from_sizes(graph, op, inputs) && fold_example(graph, op, inputs, outputs))
    return add_opaque(graph, op, inputs, outputs);
  if (scope->failure || !sn__examine(scope, op, inputs)) return false;
  if (!op->planned) return expand(graph, op, inputs, outputs);
  if (should_fold(op, inputs)) return fold(graph, op, inputs, outputs);
  return sn__graph_add_node(graph, op, inputs, outputs);
}

sn_tensor *sn__graph_handle(sn__graph *graph, sn_tensor *x) {
  if (!x || is_symbol(x)) return x;
  sn_tensor *handle = sn__weights_intern(graph->weights, &graph->scope, x);
  return handle && handle != x ? sn__scope_adopt(&graph->scope, sn_tensor_retain(handle)) : handle;
}

static bool take(sn_scope *scope, sn__op *op, sn_tensor *const *inputs, sn_tensor **outputs) {
  sn__tensor_list handles;
  if (!sn__list_open(&handles, scope, (size_t)op->input_count)) return false;
  for (int i = 0; i < op->input_count; i++) handles.items[i] = sn__graph_handle(graph_of(scope), inputs[i]);
  const bool done = !scope->failure && add_call(graph_of(scope), op, handles.items, outputs);
  sn__list_close(&handles);
  return done;
}

void sn__graph_listen(sn__graph *graph) {
  graph->recorder = (sn__recorder){.take = take, .peek = peek};
  graph->keeper = (sn__keeper){.elements = read_symbol, .shape_was_read = note_shape_read};
  graph->scope.recorder = &graph->recorder;
}
