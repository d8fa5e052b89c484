#include "model/onnx/translate.h"
#include "kernels/dispatch/cast.h"
#include "model/call.h"
#include "model/onnx/import.h"

/* A node is dispatched twice: as itself, and then as the op that it calls. */
enum { IMPORT_COST = 2 * SN__PLANNING_COST };

typedef struct value {
  sn__sized sized;
  bool is_given;  /* to the graph, and not made by its nodes */
  bool is_needed; /* by the outputs */
  bool is_late;   /* its node waits for data */
  bool is_listed; /* in the part of the late nodes */
} value;

/* One graph that is being gone through. */
typedef struct sn__frame {
  struct sn__frame *caller;
  const sn__onnx_graph *graph;
  int next_node;
  int first_effect;      /* that belongs to the part */
  int first_late_effect; /* it and all after it wait for data */
  int output_count;
  int *outputs; /* -1 for one that the caller does not need */
  value values[];
} frame;

static sn_scope *scope_of(sn__translator *self) {
  return &self->graph->scope;
}

/* Frames */

static frame *push_frame(sn__translator *self, const sn__onnx_graph *graph, int output_count) {
  const size_t value_count = (size_t)graph->value_count + 1;
  frame *added = sn__calloc(sn__runtime_heap(scope_of(self)->runtime), 1,
                            sizeof *added + value_count * sizeof(value) + (size_t)output_count * sizeof(int));
  if (!added) {
    sn__scope_lacks_memory(scope_of(self));
    return NULL;
  }
  added->caller = self->frame;
  added->graph = graph;
  added->first_late_effect = graph->node_count;
  added->output_count = output_count;
  added->outputs = (int *)(void *)&added->values[value_count];
  for (int i = 0; i < graph->constant_count; i++) {
    const sn__onnx_constant *constant = &graph->constants[i];
    if (constant->name.value >= 0)
      added->values[constant->name.value] = (value){.sized = {.tensor = constant->tensor}, .is_given = true};
  }
  self->frame = added;
  return added;
}

static void pop_frame(sn__translator *self) {
  frame *popped = self->frame;
  self->frame = popped->caller;
  sn__free(popped);
}

static value *value_of(frame *current, sn__onnx_name name) {
  return name.value < 0 ? NULL : &current->values[name.value];
}

static int index_of(const frame *current, const sn__onnx_node *node) {
  return (int)(node - current->graph->nodes);
}

static bool is_needed(frame *current, const sn__onnx_node *node) {
  if (node->is_effect) return index_of(current, node) >= current->first_effect;
  for (int i = 0; i < node->output_count; i++) {
    const value *result = value_of(current, node->outputs[i]);
    if (result && result->is_needed && !result->is_given) return true;
  }
  return false;
}

static void mark_needed(frame *current) {
  for (int i = 0; i < current->output_count; i++)
    if (current->outputs[i] >= 0) current->values[current->outputs[i]].is_needed = true;
  for (int n = current->graph->node_count - 1; n >= 0; n--) {
    const sn__onnx_node *node = &current->graph->nodes[n];
    if (!is_needed(current, node)) continue;
    for (int i = 0; i < node->input_count; i++)
      if (node->inputs[i].value >= 0) current->values[node->inputs[i].value].is_needed = true;
  }
}

void sn__translator_begin(sn__translator *self, sn__graph *graph, const sn__part *part,
                          sn_tensor *const *inputs, sn_tensor **outputs) {
  const sn__part_key *key = &part->key;
  *self =
      (sn__translator){.graph = graph, .model = part->model, .sizes = {.graph = graph}, .outputs = outputs};
  frame *first = graph->scope.failure ? NULL : push_frame(self, key->graph, key->output_count);
  if (!first) return;
  for (int i = 0; i < key->input_count; i++)
    first->values[key->inputs[i]] = (value){.sized = {.tensor = inputs[i]}, .is_given = true};
  for (int i = 0; i < key->constant_count; i++)
    first->values[key->constant_values[i]] =
        (value){.sized = {.tensor = key->constants[i]}, .is_given = true};
  for (int i = 0; i < key->output_count; i++) first->outputs[i] = key->outputs[i];
  first->first_effect = key->first_effect;
  mark_needed(first);
}

void sn__translator_end(sn__translator *self) {
  while (self->frame) pop_frame(self);
  sn__sizes_free(&self->sizes);
}

/* Subgraphs */

static void enter(sn__translator *self, const sn__onnx_node *node, const sn__onnx_attribute *subgraph) {
  const sn__onnx_graph *graph = subgraph->graph;
  frame *caller = self->frame, *inner = push_frame(self, graph, node->output_count);
  if (!inner) return;
  for (int i = 0; i < graph->input_count; i++) {
    const bool is_own = i < graph->own_input_count;
    const int index = is_own ? i : subgraph->first_input + i - graph->own_input_count;
    const int given = is_own && i >= node->own_input_count ? -1 : node->inputs[index].value;
    inner->values[graph->inputs[i].value] =
        (value){.sized = given < 0 ? (sn__sized){0} : caller->values[given].sized, .is_given = true};
  }
  inner->values[sn__random_key_value(graph)] = caller->values[sn__random_key_value(caller->graph)];
  for (int i = 0; i < node->output_count; i++) {
    const value *result = value_of(caller, node->outputs[i]);
    inner->outputs[i] = result && result->is_needed ? graph->outputs[i].value : -1;
  }
  mark_needed(inner);
}

static bool is_true(const sn__op *op, const void *condition) {
  double number;
  sn__convert(SN__ISA_BASELINE, &number, SN_F64, condition, op->in[0].given, 1);
  return number != 0;
}

/* Refuses a binding in which a condition that follows from sizes is not what it was in the program. */
static bool expand_guard(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  (void)scope, (void)inputs, (void)outputs;
  if (op->in[0].count != 1) return sn__reject(op, SN_ERROR_SHAPE, "the condition must be one value");
  if (is_true(op, op->in[0].value) == *(const bool *)op->params) return true;
  return sn__reject(op, SN_ERROR_SHAPE, "the other branch is taken");
}

static void enter_branch(sn__translator *self, const sn__onnx_node *node) {
  static const sn__op_class guard_class = {
      .name = "If", .flags = SN__OP_IS_KEPT, .value_inputs = SN__BIT(0), .expand = expand_guard};
  sn_scope *scope = scope_of(self);
  sn_tensor *condition = sn__sized_tensor(&self->sizes, &value_of(self->frame, node->inputs[0])->sized);
  double number = 0;
  const void *data = condition && condition->count == 1 ? sn__scope_peek(scope, condition) : NULL;
  if (data) sn__convert(SN__ISA_BASELINE, &number, SN_F64, data, condition->dtype, 1);
  const bool is_then = number != 0;
  if (!sn__submit_many(scope, &guard_class, &is_then, sizeof is_then, &condition, 1, NULL, 0)) return;
  sn__import import = {.scope = scope, .row = node->row, .node = node};
  const char *name = is_then ? "then_branch" : "else_branch";
  const sn__onnx_attribute *branch = sn__attr_find(&import, name, SN__ATTRIBUTE_GRAPH, 1);
  if (branch && branch->graph->own_input_count == 0 && branch->graph->output_count >= node->output_count)
    enter(self, node, branch);
  else
    sn__import_reject(&import, SN_ERROR_FORMAT, "its %s is missing, has inputs, or has fewer than %d outputs",
                      name, node->output_count);
}

/* The nodes that wait for data */

typedef struct late_part {
  sn__part_key key;
  int *inputs, *constant_values, *outputs;
  sn_tensor **given, **constants, **results;
} late_part;

static void list_given(sn__translator *self, late_part *late, int number) {
  value *given = number < 0 ? NULL : &self->frame->values[number];
  if (!given || given->is_late || given->is_listed) return;
  given->is_listed = true;
  sn_tensor *x = sn__graph_handle(self->graph, sn__sized_tensor(&self->sizes, &given->sized));
  if (x && !x->buffer) {
    late->inputs[late->key.input_count] = number;
    late->given[late->key.input_count++] = x;
  } else {
    late->constant_values[late->key.constant_count] = number;
    late->constants[late->key.constant_count++] = x;
  }
}

static bool is_late(frame *current, const sn__onnx_node *node) {
  if (node->is_effect) return index_of(current, node) >= current->first_late_effect;
  for (int i = 0; i < node->output_count; i++)
    if (node->outputs[i].value >= 0 && value_of(current, node->outputs[i])->is_late) return true;
  return false;
}

static void call_late_part(sn__translator *self, late_part *late) {
  frame *current = self->frame;
  const sn__onnx_graph *graph = current->graph;
  for (int i = 0; i < current->output_count; i++) {
    value *output = current->outputs[i] < 0 ? NULL : &current->values[current->outputs[i]];
    if (!output || !output->is_late || output->is_listed) continue;
    output->is_listed = true;
    late->outputs[late->key.output_count++] = current->outputs[i];
  }
  if (late->key.output_count == 0 && current->first_late_effect == graph->node_count) return;
  for (const sn__onnx_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
    if (!is_late(current, node)) continue;
    for (int i = 0; i < node->input_count; i++) list_given(self, late, node->inputs[i].value);
    if (node->random) list_given(self, late, sn__random_key_value(graph));
  }
  sn_scope *scope = scope_of(self);
  const sn__part *part = scope->failure ? NULL : sn__part_for(self->model, &late->key);
  if (!part) sn__scope_lacks_memory(scope);
  sn__submit_many(scope, &sn__part_class, (const void *)&part, sizeof(sn__part *), late->given,
                  late->key.input_count, late->results, late->key.output_count);
  for (int i = 0; i < late->key.output_count; i++)
    current->values[late->outputs[i]].sized.tensor = late->results[i];
}

static void call_late_nodes(sn__translator *self) {
  enum { LISTS = 3 };
  const size_t room = (size_t)self->frame->graph->value_count + 1;
  sn_tensor **tensors = sn__alloc(sn__runtime_heap(scope_of(self)->runtime),
                                  LISTS * room * (sizeof(sn_tensor *) + sizeof(int)));
  if (!tensors) {
    sn__scope_lacks_memory(scope_of(self));
    return;
  }
  int *numbers = (int *)(void *)(tensors + LISTS * room);
  late_part late = {.inputs = numbers,
                    .constant_values = numbers + room,
                    .outputs = numbers + 2 * room,
                    .given = tensors,
                    .constants = tensors + room,
                    .results = tensors + 2 * room};
  late.key = (sn__part_key){.graph = self->frame->graph,
                            .first_effect = self->frame->first_late_effect,
                            .inputs = late.inputs,
                            .constant_values = late.constant_values,
                            .outputs = late.outputs,
                            .constants = late.constants};
  call_late_part(self, &late);
  sn__free((void *)tensors);
}

static void leave(sn__translator *self) {
  frame *inner = self->frame, *caller = inner->caller;
  scope_of(self)->node = NULL;
  call_late_nodes(self);
  for (int i = 0; i < inner->output_count && !scope_of(self)->failure; i++) {
    if (inner->outputs[i] < 0) continue;
    sn__sized *result = &inner->values[inner->outputs[i]].sized;
    if (!result->tensor && !result->terms)
      sn__scope_reject(scope_of(self), SN_ERROR_FORMAT,
                       "a function returns an input that its call leaves out");
    else if (caller)
      value_of(caller, caller->graph->nodes[caller->next_node - 1].outputs[i])->sized = *result;
    else
      self->outputs[i] = sn__sized_tensor(&self->sizes, result);
  }
  pop_frame(self);
}

/* Nodes */

static bool must_wait(sn__translator *self, const sn__onnx_node *node) {
  const uint32_t value_inputs = node->row ? node->row->value_inputs : 0;
  if (node->is_effect && index_of(self->frame, node) > self->frame->first_late_effect) return true;
  for (int i = 0; i < node->input_count; i++) {
    const value *input = value_of(self->frame, node->inputs[i]);
    if (input && input->is_late) return true;
    const sn_tensor *x = input ? input->sized.tensor : NULL;
    if (!x || x->buffer) continue;
    if (!sn__tensor_is_known(x)) return true;
    const bool is_read = i < node->own_input_count && sn__mask_has(value_inputs, i);
    if (is_read && !self->graph->values[x->value].example) return true;
  }
  return false;
}

static void import(sn__translator *self, const sn__onnx_node *node, sn_tensor **in) {
  frame *current = self->frame;
  sn_tensor **out = in + node->input_count + 1;
  for (int i = 0; i < node->input_count; i++)
    if (node->inputs[i].value >= 0)
      in[i] = sn__sized_tensor(&self->sizes, &value_of(current, node->inputs[i])->sized);
  if (node->random)
    in[node->input_count] = current->values[sn__random_key_value(current->graph)].sized.tensor;
  if (scope_of(self)->failure || !sn__import_node(scope_of(self), node, in, out)) return;
  for (int i = 0; i < node->output_count; i++) {
    value *result = value_of(current, node->outputs[i]);
    if (result && !result->is_given) result->sized.tensor = out[i];
  }
}

static bool follow_sizes(sn__translator *self, const sn__onnx_node *node) {
  sn__sized inputs[SN__MOST_SIZE_OPERANDS] = {0};
  if (node->op || node->input_count > SN__MOST_SIZE_OPERANDS || node->output_count != 1) return false;
  for (int i = 0; i < node->input_count; i++)
    if (node->inputs[i].value >= 0) inputs[i] = value_of(self->frame, node->inputs[i])->sized;
  return sn__sizes_follow(&self->sizes, node, inputs, &value_of(self->frame, node->outputs[0])->sized);
}

static void translate_node(sn__translator *self, const sn__onnx_node *node) {
  sn__tensor_list operands;
  scope_of(self)->node = node->name;
  if (must_wait(self, node)) {
    if (node->is_effect && !is_late(self->frame, node))
      self->frame->first_late_effect = index_of(self->frame, node);
    for (int i = 0; i < node->output_count; i++)
      if (node->outputs[i].value >= 0) value_of(self->frame, node->outputs[i])->is_late = true;
  } else if (node->row == &sn__onnx_call) {
    enter(self, node, &node->attributes[0]);
  } else if (node->row == &sn__onnx_branch_ops[0]) {
    enter_branch(self, node);
  } else if (!follow_sizes(self, node) &&
             sn__list_open(&operands, scope_of(self),
                           (size_t)node->input_count + 1 + (size_t)node->output_count)) {
    import(self, node, operands.items);
    sn__list_close(&operands);
  }
}

bool sn__translate_some(sn__translator *self, int *budget) {
  while (self->frame && !scope_of(self)->failure && *budget > 0) {
    frame *current = self->frame;
    if (current->next_node == current->graph->node_count) {
      leave(self);
      continue;
    }
    const sn__onnx_node *node = &current->graph->nodes[current->next_node++];
    const bool is_wanted = is_needed(current, node);
    if (is_wanted) translate_node(self, node);
    *budget -= is_wanted ? IMPORT_COST : 1;
  }
  scope_of(self)->node = NULL;
  return !self->frame || scope_of(self)->failure;
}
