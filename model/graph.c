#include "model/graph.h"
#include "kernels/dispatch/cast.h"

/* A result past this size, and much larger than its inputs, is cheaper to compute in each run than to keep.
 */
enum { LARGEST_FOLDED_ELEMENTS = 1 << 22 };

static sn__value *value_of(const sn__graph *graph, const sn_tensor *x) {
  return x && !x->buffer ? &graph->values[x->value] : NULL;
}

static sn__heap *heap_of(sn__graph *graph) {
  return sn__runtime_heap(graph->scope.runtime);
}

sn_tensor *sn__graph_value(sn__graph *graph, sn_dtype dtype, const sn_shape *shape) {
  bool has_room = graph->value_count < INT32_MAX &&
                  sn__grow(heap_of(graph), &graph->values, graph->value_count, sizeof(sn__value));
  sn_tensor *x =
      sn__scope_adopt(&graph->scope, has_room ? sn__tensor_symbol(graph->scope.runtime, dtype, shape) : NULL);
  if (!x) return NULL;
  graph->values[graph->value_count] = (sn__value){0};
  x->value = (int)graph->value_count++;
  return x;
}

static void free_node(sn__node *node) {
  sn__op_release(node->op);
  sn__free(node);
}

static bool list_node(sn__graph *graph, sn__node *node) {
  if (!sn__grow(heap_of(graph), &graph->nodes, graph->node_count, sizeof node)) {
    sn__scope_fail(&graph->scope, &sn__out_of_memory);
    return false;
  }
  graph->nodes[graph->node_count++] = node;
  return true;
}

static bool should_fold(const sn__op *op, sn_tensor *const *inputs) {
  int64_t read = 0;
  for (int i = 0; i < op->input_count; i++) {
    if (inputs[i] && !inputs[i]->buffer) return false;
    if (inputs[i]) read += inputs[i]->count;
  }
  if (op->cls->flags & SN__OP_UNFOLDED) return false;
  return op->planned && op->out[0].count <= LARGEST_FOLDED_ELEMENTS + 4 * read;
}

static bool fold(sn_scope *scope, sn__op *op, sn_tensor *const *inputs, sn_tensor **outputs) {
  sn__evaluate(scope, op, inputs, outputs);
  for (int i = 0; i < op->output_count; i++)
    if (outputs[i]) outputs[i] = sn__scope_adopt(scope, outputs[i]);
  sn_tensor *first = scope->failure ? NULL : outputs[0];
  if (first && first->dtype == SN_F32 && op->view_offset < 0)
    first->buffer->fits = sn__half_that_fits(sn__tensor_data(first), first->count);
  return !scope->failure;
}

static bool record(sn_scope *scope, sn__op *op, sn_tensor *const *inputs, sn_tensor **outputs) {
  sn__graph *graph = SN__CONTAINER(scope, sn__graph, scope);
  if (should_fold(op, inputs)) return fold(scope, op, inputs, outputs);
  for (int i = 0; i < op->output_count; i++)
    if (!(outputs[i] = sn__graph_value(graph, op->out[i].given, op->planned ? &op->out[i].shape : NULL)))
      return false;
  sn__node *node = sn__calloc(
      heap_of(graph), 1, sizeof *node + (size_t)(op->input_count + op->output_count) * sizeof(sn_tensor *));
  if (!node || !list_node(graph, node)) {
    sn__free(node);
    return sn__scope_fail(scope, &sn__out_of_memory) != NULL;
  }
  node->op = sn__op_retain(op);
  node->in = (sn_tensor **)(void *)(node + 1);
  node->out = node->in + op->input_count;
  for (int i = 0; i < op->input_count; i++) {
    sn__value *value = value_of(graph, node->in[i] = inputs[i]);
    if (value) value->uses++;
  }
  for (int i = 0; i < op->output_count; i++) value_of(graph, node->out[i] = outputs[i])->producer = node;
  return true;
}

void sn__graph_open(sn__graph *graph, sn_runtime *runtime) {
  *graph = (sn__graph){.recorder = {record}};
  sn__scope_open(&graph->scope, runtime);
  graph->scope.recorder = &graph->recorder;
}

sn__failure *sn__graph_close(sn__graph *graph) {
  for (size_t i = 0; i < graph->node_count; i++) free_node(graph->nodes[i]);
  sn__free(graph->nodes);
  sn__free(graph->values);
  return sn__scope_close(&graph->scope);
}

static bool is_unused(const sn__graph *graph, const sn__node *node) {
  for (int i = 0; i < node->op->output_count; i++)
    if (value_of(graph, node->out[i])->uses > 0) return false;
  return !node->dead;
}

/* Drops a node if nothing uses it, and then whatever only it used. */
static void prune(sn__graph *graph, sn__node *node) {
  if (!is_unused(graph, node)) return;
  node->dead = true;
  node->next_dead = NULL;
  for (sn__node *due = node; (node = due);) {
    due = node->next_dead;
    for (int i = 0; i < node->op->input_count; i++) {
      sn__value *value = value_of(graph, node->in[i]);
      if (!value || --value->uses > 0 || !value->producer || !is_unused(graph, value->producer)) continue;
      value->producer->dead = true;
      value->producer->next_dead = due;
      due = value->producer;
    }
  }
}

static void sweep(sn__graph *graph) {
  size_t kept = 0;
  for (size_t i = 0; i < graph->node_count; i++) {
    sn__node *node = graph->nodes[i];
    if (!node->dead) {
      graph->nodes[kept++] = node;
      continue;
    }
    for (int k = 0; k < node->op->output_count; k++) value_of(graph, node->out[k])->producer = NULL;
    free_node(node);
  }
  graph->node_count = kept;
}

void sn__graph_set_outputs(sn__graph *graph, sn_tensor **outputs, int count) {
  graph->outputs = outputs;
  graph->output_count = count;
  for (int i = 0; i < count; i++)
    if (value_of(graph, outputs[i])) value_of(graph, outputs[i])->uses++;
  for (size_t i = graph->node_count; i-- > 0;) prune(graph, graph->nodes[i]);
  sweep(graph);
}

void sn__graph_replace(sn__graph *graph, const sn_tensor *result, sn_tensor *replacement) {
  if (!replacement || replacement == result || replacement->dtype != result->dtype ||
      !sn__tensor_is_known(replacement) || !sn__shape_equal(&replacement->shape, &result->shape))
    return;
  sn__value *old = &graph->values[result->value];
  if (!replacement->buffer) graph->values[replacement->value].uses += old->uses;
  old->uses = 0;
  old->replacement = replacement;
}

static void follow_replacements(const sn__graph *graph, sn_tensor **tensors, int count) {
  for (int i = 0; i < count; i++) {
    const sn__value *value = value_of(graph, tensors[i]);
    if (value && value->replacement) tensors[i] = value->replacement;
  }
}

static void rewrite_node(sn__graph *graph, sn__node *node, void (*rewrite)(sn__graph *, sn__node *)) {
  sn_scope *scope = &graph->scope;
  size_t first_new = graph->node_count;
  scope->node = node->op->node;
  rewrite(graph, node);
  scope->node = NULL;
  if (scope->failure && scope->failure->code != SN_ERROR_OUT_OF_MEMORY) {
    sn__failure_release(scope->failure);
    scope->failure = NULL;
  }
  for (size_t i = graph->node_count; i-- > first_new;) prune(graph, graph->nodes[i]);
  prune(graph, node);
}

void sn__graph_rewrite(sn__graph *graph, void (*rewrite)(sn__graph *graph, sn__node *node)) {
  sn__node **nodes = graph->nodes;
  size_t count = graph->node_count;
  graph->nodes = NULL;
  graph->node_count = 0;
  for (size_t i = 0; i < graph->value_count; i++) graph->values[i].note = NULL;
  for (size_t i = 0; i < count; i++) {
    sn__node *node = nodes[i];
    if (!graph->scope.failure && !node->dead) {
      follow_replacements(graph, node->in, node->op->input_count);
      if (node->op->planned) rewrite_node(graph, node, rewrite);
    }
    if (!list_node(graph, node)) free_node(node);
  }
  sn__free(nodes);
  if (graph->scope.failure) return;
  follow_replacements(graph, graph->outputs, graph->output_count);
  sweep(graph);
}

sn_tensor *sn__graph_resubmit(sn__graph *graph, const sn__node *node, const void *params,
                              sn_tensor *const *inputs) {
  const sn__op *op = node->op;
  return sn__submit(&graph->scope, op->cls, params ? params : op->params, op->params_size,
                    inputs ? inputs : node->in, op->input_count);
}

void sn__graph_replan(sn__graph *graph, sn__node *node) {
  sn__op *old = node->op, *op = sn__op_new(old->runtime, old->cls, old->params, old->params_size,
                                           old->input_count, old->output_count, old->node);
  if (!op) {
    sn__scope_fail(&graph->scope, &sn__out_of_memory);
    return;
  }
  for (int i = 0; i < op->input_count; i++) {
    op->in[i] = old->in[i];
    op->in[i].pack = NULL;
    if (sn__mask_has(op->cls->value_inputs, i)) op->in[i].value = sn__constant_data(node->in[i]);
  }
  if (!sn__op_plan(op)) sn__scope_fail(&graph->scope, sn__failure_retain(op->failure));
  op->pitch = old->pitch;
  node->op = op;
  sn__op_release(old);
}

sn__node *sn__producer(const sn__graph *graph, const sn_tensor *x, const sn__op_class *cls) {
  sn__node *node = value_of(graph, x) ? value_of(graph, x)->producer : NULL;
  return node && !node->dead && node->op->planned && (!cls || node->op->cls == cls) ? node : NULL;
}

sn__node *sn__sole_producer(const sn__graph *graph, const sn_tensor *x, const sn__op_class *cls) {
  sn__node *node = sn__producer(graph, x, cls);
  return node && node->op->output_count == 1 && sn__uses(graph, x) == 1 ? node : NULL;
}
