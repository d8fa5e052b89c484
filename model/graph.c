#include "model/graph.h"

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
  if (graph->has_open_sizes) x->keeper = &graph->keeper;
  return x;
}

static void free_node(sn__node *node) {
  sn__op_release(node->op);
  sn__free(node);
}

static bool list_node(sn__graph *graph, sn__node *node) {
  if (!sn__grow(heap_of(graph), &graph->nodes, graph->node_count, sizeof node))
    return sn__scope_lacks_memory(&graph->scope);
  graph->nodes[graph->node_count++] = node;
  return true;
}

bool sn__graph_add_node(sn__graph *graph, sn__op *op, sn_tensor *const *inputs, sn_tensor **outputs) {
  for (int i = 0; i < op->output_count; i++) {
    if (!outputs[i])
      outputs[i] = sn__graph_value(graph, op->out[i].given, op->planned ? &op->out[i].shape : NULL);
    if (!outputs[i]) return false;
  }
  const size_t operand_count = (size_t)op->input_count + (size_t)op->output_count;
  sn__node *node = sn__alloc(heap_of(graph), sizeof *node + operand_count * sizeof(sn_tensor *));
  if (!node || !list_node(graph, node)) {
    sn__free(node);
    return sn__scope_lacks_memory(&graph->scope);
  }
  *node = (sn__node){.op = sn__op_retain(op), .in = (sn_tensor **)(void *)(node + 1)};
  node->out = node->in + op->input_count;
  bool is_open = false;
  for (int i = 0; i < op->input_count; i++) {
    node->in[i] = inputs[i];
    sn__value *value = value_of(graph, inputs[i]);
    if (!value) continue;
    value->uses++;
    is_open |= value->is_open || value->example;
  }
  for (int i = 0; i < op->output_count; i++) {
    node->out[i] = outputs[i];
    value_of(graph, outputs[i])->producer = node;
    value_of(graph, outputs[i])->is_open = is_open;
  }
  return true;
}

void sn__graph_open(sn__graph *graph, sn__weights *weights) {
  *graph = (sn__graph){.weights = weights};
  sn__scope_open(&graph->scope, weights->runtime);
  sn__graph_listen(graph);
}

sn__failure *sn__graph_failure(sn__graph *graph) {
  if (graph->weights->failure) sn__scope_fail(&graph->scope, graph->weights->failure);
  graph->weights->failure = NULL;
  return graph->scope.failure;
}

sn__failure *sn__graph_close(sn__graph *graph) {
  for (size_t i = 0; i < graph->node_count; i++) free_node(graph->nodes[i]);
  for (size_t i = graph->next_unseen; i < graph->unseen_count; i++) free_node(graph->unseen[i]);
  sn__free(graph->nodes);
  sn__free(graph->unseen);
  sn__free(graph->values);
  return sn__scope_close(&graph->scope);
}

static bool is_unused(const sn__graph *graph, const sn__node *node) {
  for (int i = 0; i < node->op->output_count; i++)
    if (value_of(graph, node->out[i])->uses > 0) return false;
  return !node->dead && !sn__op_has_effect(node->op);
}

/* Drops a node if nothing uses it, and then whatever only it used. */
static void prune(sn__graph *graph, sn__node *node) {
  if (!is_unused(graph, node)) return;
  node->dead = true;
  node->next_dead = NULL;
  for (sn__node *due = node; due;) {
    node = due;
    due = node->next_dead;
    for (int i = 0; i < node->op->input_count; i++) {
      sn__value *value = value_of(graph, node->in[i]);
      if (!value) continue;
      value->uses--;
      if (value->uses > 0 || !value->producer || !is_unused(graph, value->producer)) continue;
      value->producer->dead = true;
      value->producer->next_dead = due;
      due = value->producer;
    }
  }
}

static void prune_from(sn__graph *graph, size_t first) {
  for (size_t i = graph->node_count; i-- > first;) prune(graph, graph->nodes[i]);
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
  prune_from(graph, 0);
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
  for (size_t i = first_new; i < graph->node_count; i++) graph->nodes[i]->awaits_sizes = node->awaits_sizes;
  prune_from(graph, first_new);
  prune(graph, node);
}

static bool is_open_to_passes(const sn__graph *graph, const sn__node *node) {
  return !node->dead && node->op->output_count > 0 && !(node->awaits_sizes && graph->has_open_sizes);
}

static bool is_shown(const sn__graph *graph, const sn__node *node, sn__sight sight) {
  if (!is_open_to_passes(graph, node) || (sight == SN__SEES_AWAITING && !node->awaits_sizes)) return false;
  return node->op->planned || (sight == SN__SEES_MOVES_TOO && node->only_moves);
}

static void begin_pass(sn__graph *graph) {
  graph->unseen = graph->nodes;
  graph->unseen_count = graph->node_count;
  graph->nodes = NULL;
  graph->node_count = 0;
  for (size_t i = 0; i < graph->value_count; i++) graph->values[i].note = NULL;
}

static void end_pass(sn__graph *graph) {
  sn__free(graph->unseen);
  graph->unseen = NULL;
  graph->unseen_count = 0;
  graph->next_unseen = 0;
  follow_replacements(graph, graph->outputs, graph->output_count);
  sweep(graph);
}

bool sn__graph_rewrite_some(sn__graph *graph, void (*rewrite)(sn__graph *graph, sn__node *node),
                            sn__sight sight, int *budget) {
  if (!graph->unseen) begin_pass(graph);
  for (; graph->next_unseen < graph->unseen_count; graph->next_unseen++) {
    if (graph->scope.failure || *budget <= 0) return graph->scope.failure;
    sn__node *node = graph->unseen[graph->next_unseen];
    const size_t before = graph->node_count;
    if (!node->dead) follow_replacements(graph, node->in, node->op->input_count);
    if (is_shown(graph, node, sight)) rewrite_node(graph, node, rewrite);
    *budget -= 1 + SN__PLANNING_COST * (int)(graph->node_count - before);
    if (!list_node(graph, node)) return true;
  }
  if (!graph->scope.failure) end_pass(graph);
  return true;
}

void sn__graph_rewrite(sn__graph *graph, void (*rewrite)(sn__graph *graph, sn__node *node)) {
  for (int budget = INT32_MAX; !sn__graph_rewrite_some(graph, rewrite, SN__SEES_PLANNED, &budget);)
    budget = INT32_MAX;
}

sn_tensor *sn__graph_resubmit(sn__graph *graph, const sn__node *node, const void *params,
                              sn_tensor *const *inputs) {
  const sn__op *op = node->op;
  return sn__submit(&graph->scope, op->cls, params ? params : op->params, op->params_size,
                    inputs ? inputs : node->in, op->input_count);
}

void sn__graph_replan(sn__graph *graph, sn__node *node) {
  sn__op *old = node->op;
  sn__op *op = sn__op_new(old->runtime, old->cls, old->params, old->params_size, old->input_count,
                          old->output_count, old->node);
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
  if (old->view_offset >= 0) op->view_offset = old->view_offset;
  node->op = op;
  sn__op_release(old);
}

sn__op *sn__graph_own_op(sn__graph *graph, sn__node *node) {
  if (node->op->references > 1) sn__graph_replan(graph, node);
  return graph->scope.failure ? NULL : node->op;
}

sn__node *sn__producer(const sn__graph *graph, const sn_tensor *x, const sn__op_class *cls) {
  sn__node *node = value_of(graph, x) ? value_of(graph, x)->producer : NULL;
  if (!node || !is_open_to_passes(graph, node) || !node->op->planned) return NULL;
  return !cls || node->op->cls == cls ? node : NULL;
}

sn__node *sn__sole_producer(const sn__graph *graph, const sn_tensor *x, const sn__op_class *cls) {
  sn__node *node = sn__producer(graph, x, cls);
  return node && node->op->output_count == 1 && sn__uses(graph, x) == 1 ? node : NULL;
}
