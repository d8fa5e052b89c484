#include "model/replay.h"

typedef struct outcome {
  sn__op *op;     /* where the step came to one planned op on its first inputs */
  bool is_folded; /* or where it came to constants alone */
} outcome;

struct sn__memo {
  _Atomic int references;
  size_t step_count;
  int slot_count;
  sn_tensor **slots; /* each with a reference. A symbol serves only for its shape */
  outcome outcomes[];
};

static sn__memo *memo_new(sn__heap *heap, const sn__steps *steps) {
  const size_t bytes = steps->count * sizeof(outcome) + (size_t)steps->slot_count * sizeof(sn_tensor *);
  sn__memo *memo = sn__calloc(heap, 1, sizeof *memo + bytes);
  if (!memo) return NULL;
  memo->references = 1;
  memo->step_count = steps->count;
  memo->slot_count = steps->slot_count;
  memo->slots = (sn_tensor **)(void *)&memo->outcomes[steps->count];
  return memo;
}

void sn__memo_release(sn__memo *memo) {
  if (!memo || !sn__release(&memo->references)) return;
  for (size_t i = 0; i < memo->step_count; i++) sn__op_release(memo->outcomes[i].op);
  for (int i = 0; i < memo->slot_count; i++) sn_tensor_release(memo->slots[i]);
  sn__free(memo);
}

static bool is_like(const sn_tensor *a, const sn_tensor *b) {
  if (a->buffer || b->buffer) return a == b;
  return sn__tensor_is_known(a) && sn__tensor_is_known(b) && sn__shape_equal(&a->shape, &b->shape);
}

static void fill_slot(sn__replay *self, int slot, sn_tensor *x) {
  self->next->slots[slot] = sn_tensor_retain(x);
  self->is_same[slot] = x && self->last && is_like(x, self->last->slots[slot]);
}

void sn__replay_begin(sn__replay *self, sn__program *program, sn__graph *graph, sn_tensor *const *inputs) {
  sn__heap *heap = sn__runtime_heap(graph->scope.runtime);
  const sn__steps *steps = &program->steps;
  const size_t tensor_count = (size_t)steps->input_count + (size_t)steps->output_count;
  *self =
      (sn__replay){.program = program, .graph = graph, .last = program->memo, .next = memo_new(heap, steps)};
  sn__retain(&program->references);
  if (self->last) sn__retain(&self->last->references);
  self->inputs = sn__calloc(heap, 1, tensor_count * sizeof(sn_tensor *) + (size_t)steps->slot_count);
  if (!self->next || !self->inputs) {
    sn__scope_lacks_memory(&graph->scope);
    return;
  }
  self->outputs = self->inputs + steps->input_count;
  self->is_same = (bool *)(self->inputs + tensor_count);
  for (int i = 0; i < steps->input_count; i++) {
    sn_tensor *x = inputs[i];
    self->inputs[i] =
        program->inputs[i].is_read ? sn__graph_handle(graph, x) : sn__graph_value(graph, x->dtype, &x->shape);
    fill_slot(self, i, self->inputs[i]);
  }
}

static bool has_same_inputs(const sn__replay *self, const sn__step *step) {
  for (int i = 0; i < step->op->input_count; i++)
    if (step->in[i].slot != SN__NO_SLOT && !self->is_same[step->in[i].slot]) return false;
  return self->last != NULL;
}

static bool starts_with(sn_tensor *const *list, int count, sn_tensor *const *start, int start_count) {
  for (int i = 0; i < start_count; i++)
    if (i >= count || list[i] != start[i]) return false;
  return true;
}

static outcome call(sn__graph *graph, const sn__op *op, sn_tensor *const *in, sn_tensor **out) {
  const size_t first = graph->node_count;
  graph->scope.node = op->node;
  sn__dispatch(&graph->scope, op->cls, op->params, op->params_size, in, op->input_count, out,
               op->output_count);
  graph->scope.node = NULL;
  bool is_folded = graph->node_count == first;
  for (int i = 0; i < op->output_count && !graph->scope.failure; i++) {
    out[i] = sn__graph_handle(graph, out[i]);
    is_folded &= out[i] && out[i]->buffer;
  }
  const sn__node *node = graph->node_count == first + 1 ? graph->nodes[first] : NULL;
  const bool is_one_op = node && node->op->planned && node->op->output_count == op->output_count &&
                         starts_with(in, op->input_count, node->in, node->op->input_count) &&
                         starts_with(out, op->output_count, node->out, op->output_count);
  return (outcome){.op = is_one_op ? node->op : NULL, .is_folded = is_folded};
}

/* The steps that follow were imported for the example's types and ranks. */
static bool is_as_compiled(const sn__use *use, const sn_tensor *x) {
  if (!sn__tensor_is_known(x)) return use->rank == SN__PENDING_RANK;
  return use->rank == x->shape.rank && use->dtype == x->dtype;
}

/* A step that is as in the last binding needs no planning. */
enum { REUSE_COST = SN__PLANNING_COST / 4 };

/* Returns its cost in the budget. */
static int replay_step(sn__replay *self, const sn__step *step, sn_tensor **in) {
  sn__graph *graph = self->graph;
  const size_t first = graph->node_count;
  sn_tensor **out = in + step->op->input_count;
  for (int i = 0; i < step->op->input_count; i++) in[i] = sn__use_tensor(&step->in[i], self->next->slots);
  outcome result = has_same_inputs(self, step) ? self->last->outcomes[self->step] : (outcome){0};
  const bool is_known = result.op || result.is_folded;
  for (int i = 0; i < step->op->output_count; i++)
    out[i] = result.is_folded ? self->last->slots[step->out[i].slot] : NULL;
  if (result.op) sn__graph_add_node(graph, result.op, in, out);
  if (!is_known) result = call(graph, step->op, in, out);

  for (int i = 0; i < step->op->output_count && !graph->scope.failure; i++) {
    fill_slot(self, step->out[i].slot, out[i]);
    if (!is_as_compiled(&step->out[i], out[i]))
      sn__scope_reject(&graph->scope, SN_ERROR_SHAPE, "node \"%s\" has a result of another type or rank",
                       step->op->node);
  }
  for (size_t i = first; i < graph->node_count; i++) {
    graph->nodes[i]->is_provisional = step->is_provisional;
    graph->nodes[i]->awaits_sizes = step->awaits_sizes;
  }
  self->next->outcomes[self->step] =
      (outcome){.op = result.op ? sn__op_retain(result.op) : NULL, .is_folded = result.is_folded};
  return is_known ? REUSE_COST : SN__PLANNING_COST;
}

bool sn__replay_some(sn__replay *self, int *budget) {
  sn__graph *graph = self->graph;
  sn__program *program = self->program;
  const sn__steps *steps = &program->steps;
  sn__tensor_list operands;
  if (graph->scope.failure || !sn__list_open(&operands, &graph->scope, (size_t)steps->widest)) return true;
  for (; *budget > 0 && !graph->scope.failure && self->step < steps->count; self->step++)
    *budget -= replay_step(self, &steps->items[self->step], operands.items);
  sn__list_close(&operands);
  if (graph->scope.failure) return true;
  if (self->step < steps->count) return false;

  for (int i = 0; i < steps->output_count; i++)
    self->outputs[i] = sn__use_tensor(&steps->outputs[i], self->next->slots);
  sn__graph_set_outputs(graph, self->outputs, steps->output_count);
  if (program->has_open_sizes && !graph->weights->failure) {
    sn__memo_release(program->memo);
    program->memo = self->next;
    sn__retain(&program->memo->references);
  }
  return true;
}

void sn__replay_end(sn__replay *self) {
  sn__memo_release(self->last);
  sn__memo_release(self->next);
  sn__program_release(self->program);
  sn__free((void *)self->inputs);
  *self = (sn__replay){0};
}
