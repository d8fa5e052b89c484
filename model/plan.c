#include "model/plan.h"
#include "model/passes/passes.h"

#include <string.h>

/* A run keeps its tensors in numbered slots: the inputs, then the random key, then the steps' results. */
typedef struct operand {
  sn_tensor *constant; /* with a reference */
  int slot;            /* -1 for a constant, or an input that is left out */
  bool is_last_use;
} operand;

typedef struct step {
  sn__op *op;
  operand *in, *out;
  /* The concat that result 0 is a part of, or the whole of. Its first part makes the tensor, in its slot. */
  int target_slot;
  int64_t target_offset;
  sn_shape target_shape;
  bool assembled;
} step;

typedef struct input_key {
  sn_dtype dtype;
  sn_shape shape;
  sn_tensor *baked; /* with a reference */
} input_key;

struct sn__plan {
  _Atomic int references;
  int input_count, output_count, slot_count, widest_step;
  size_t step_count, operand_count;
  input_key *inputs;
  int *wanted;
  step *steps;
  operand *operands, *outputs; /* the outputs are the last operands */
};

sn__plan *sn__plan_retain(sn__plan *plan) {
  if (plan) sn__retain(&plan->references);
  return plan;
}

void sn__plan_release(sn__plan *plan) {
  if (!plan || !sn__release(&plan->references)) return;
  for (int i = 0; plan->inputs && i < plan->input_count; i++) sn_tensor_release(plan->inputs[i].baked);
  for (size_t i = 0; i < plan->step_count; i++) sn__op_release(plan->steps[i].op);
  for (size_t i = 0; i < plan->operand_count; i++) sn_tensor_release(plan->operands[i].constant);
  sn__free(plan->inputs);
  sn__free(plan->wanted);
  sn__free(plan->steps);
  sn__free(plan->operands);
  sn__free(plan);
}

static int wanted_at(const sn__graph_call *call, int index) {
  return call->wanted ? call->wanted[index] : index;
}

bool sn__plan_fits(const sn__plan *plan, const sn__graph_call *call) {
  if (plan->output_count != call->output_count) return false;
  for (int i = 0; i < plan->output_count; i++)
    if (plan->wanted[i] != wanted_at(call, i)) return false;
  for (int i = 0; i < plan->input_count; i++) {
    const input_key *key = &plan->inputs[i];
    const sn_tensor *x = call->inputs[i];
    if (key->baked ? key->baked != x : key->dtype != x->dtype || !sn__shape_equal(&key->shape, &x->shape))
      return false;
  }
  return true;
}

/* Building */

typedef struct builder {
  sn__plan *plan;
  sn__graph graph;
  int *slots; /* for each of the graph's values, its slot plus one */
  const sn__plan *sibling;
  size_t sibling_at;
} builder;

/* Plans for different shapes fold the same weights in nearly the same order. Sharing them also shares their
 * packed forms. */
static sn_tensor *shared_constant(builder *self, sn_tensor *x) {
  enum { SMALLEST_SHARED = 1024, LOOK_AHEAD = 256 };
  const sn__plan *sibling = self->sibling;
  if (!sibling || sn__tensor_bytes(x) < SMALLEST_SHARED) return x;
  for (size_t i = self->sibling_at; i < sibling->operand_count && i < self->sibling_at + LOOK_AHEAD; i++) {
    sn_tensor *other = sibling->operands[i].constant;
    if (!other || other->dtype != x->dtype || !sn__shape_equal(&other->shape, &x->shape)) continue;
    if (other != x && memcmp(sn__tensor_data(other), sn__tensor_data(x), sn__tensor_bytes(x)) != 0) continue;
    self->sibling_at = i;
    return other;
  }
  return x;
}

static int slot_of(builder *self, const sn_tensor *x) {
  if (!self->slots[x->value]) self->slots[x->value] = ++self->plan->slot_count;
  return self->slots[x->value] - 1;
}

static operand *add_operands(builder *self, sn_tensor *const *tensors, int count) {
  operand *first = &self->plan->operands[self->plan->operand_count];
  for (int i = 0; i < count; i++) {
    sn_tensor *x = tensors[i];
    first[i] = (operand){x && x->buffer ? sn_tensor_retain(shared_constant(self, x)) : NULL,
                         x && !x->buffer ? slot_of(self, x) : -1};
  }
  self->plan->operand_count += (size_t)count;
  return first;
}

static void add_step(builder *self, const sn__node *node) {
  sn__plan *plan = self->plan;
  step *added = &plan->steps[plan->step_count++];
  *added = (step){sn__op_retain(node->op), .target_slot = -1, .assembled = node->assembled};
  added->in = add_operands(self, node->in, node->op->input_count);
  added->out = add_operands(self, node->out, node->op->output_count);
  if (node->target) {
    added->target_slot = slot_of(self, node->target);
    added->target_offset = node->target_offset;
    added->target_shape = node->target->shape;
  }
  plan->widest_step = (int)sn__max(plan->widest_step, node->op->input_count + node->op->output_count);
}

/* Releasing a tensor right after its last use chains its free job as early as can be. */
static void mark_last_uses(sn__plan *plan, int *seen) {
  memset(seen, 0, (size_t)plan->slot_count * sizeof *seen);
  for (size_t i = plan->operand_count; i-- > 0;) {
    operand *use = &plan->operands[i];
    if (use->slot > plan->input_count) use->is_last_use = !seen[use->slot]++ && use < plan->outputs;
  }
}

static bool list_steps(builder *self, sn_tensor *const *inputs) {
  sn__plan *plan = self->plan;
  const sn__graph *graph = &self->graph;
  sn__heap *heap = sn__runtime_heap(graph->scope.runtime);
  size_t operands = (size_t)graph->output_count;
  for (size_t i = 0; i < graph->node_count; i++)
    operands += (size_t)(graph->nodes[i]->op->input_count + graph->nodes[i]->op->output_count);
  plan->steps = sn__calloc(heap, graph->node_count, sizeof *plan->steps);
  plan->operands = sn__calloc(heap, operands, sizeof *plan->operands);
  self->slots = sn__calloc(heap, graph->value_count + (size_t)plan->input_count + 1, sizeof *self->slots);
  if (!plan->steps || !plan->operands || !self->slots) return false;
  plan->slot_count = plan->input_count + 1;
  for (int i = 0; i <= plan->input_count; i++)
    if (inputs[i] && !inputs[i]->buffer) self->slots[inputs[i]->value] = i + 1;
  for (size_t i = 0; i < graph->node_count; i++) add_step(self, graph->nodes[i]);
  plan->outputs = add_operands(self, graph->outputs, graph->output_count);
  mark_last_uses(plan, self->slots);
  return true;
}

/* `tensors` has room for the inputs, the random key and the outputs. */
static void build(builder *self, const sn__graph_call *call, const sn__plan_settings *settings,
                  sn_tensor **tensors) {
  sn__plan *plan = self->plan;
  sn__graph *graph = &self->graph;
  for (int i = 0; i < plan->output_count; i++) plan->wanted[i] = wanted_at(call, i);
  for (int i = 0; i < plan->input_count; i++) {
    sn_tensor *x = call->inputs[i];
    bool bakes = settings->bakes_constants && sn__constant_data(x);
    plan->inputs[i] = (input_key){x->dtype, x->shape, bakes ? sn_tensor_retain(x) : NULL};
    tensors[i] = bakes ? x : sn__graph_value(graph, x->dtype, &x->shape);
  }
  sn_tensor **outputs = tensors + plan->input_count + 1;
  sn__graph_call symbolic = *call;
  symbolic.inputs = tensors;
  symbolic.random_key = tensors[plan->input_count] =
      call->graph->random ? sn__graph_value(graph, SN_U64, &SN_SHAPE(2)) : NULL;
  if (graph->scope.failure || !sn__translate(&graph->scope, &symbolic, outputs)) return;
  sn__graph_set_outputs(graph, outputs, plan->output_count);
  sn__run_passes(graph, settings->skipped_passes);
  if (!graph->scope.failure && !list_steps(self, tensors)) sn__scope_fail(&graph->scope, &sn__out_of_memory);
}

sn__plan *sn__plan_new(sn_scope *scope, const sn__graph_call *call, const sn__plan_settings *settings) {
  sn__heap *heap = sn__runtime_heap(scope->runtime);
  size_t input_count = (size_t)call->graph->input_count, output_count = (size_t)call->output_count;
  builder self = {sn__calloc(heap, 1, sizeof(sn__plan)), .sibling = settings->sibling};
  sn_tensor **tensors = sn__calloc(heap, input_count + 1 + output_count, sizeof *tensors);
  sn__plan *plan = self.plan;
  sn__graph_open(&self.graph, scope->runtime);
  if (plan)
    *plan = (sn__plan){1, (int)input_count, (int)output_count,
                       .inputs = sn__calloc(heap, input_count, sizeof(input_key)),
                       .wanted = sn__calloc(heap, output_count, sizeof(int))};
  if (tensors && plan && plan->inputs && plan->wanted)
    build(&self, call, settings, tensors);
  else
    sn__scope_fail(&self.graph.scope, &sn__out_of_memory);
  sn__free(self.slots);
  sn__free(tensors);
  sn__failure *failure = sn__graph_close(&self.graph);
  if (!failure) return plan;
  sn__scope_fail(scope, failure);
  sn__plan_release(plan);
  return NULL;
}

/* Submitting */

enum { STEPS_PER_BATCH = 24 };

static sn_tensor *tensor_for(const operand *use, sn_tensor *const *slots) {
  return use->slot < 0 ? use->constant : slots[use->slot];
}

static sn_tensor *part_of_target(sn_scope *scope, const step *current, sn_tensor **slots) {
  const sn__operand *result = &current->op->out[0];
  sn_tensor **whole = &slots[current->target_slot];
  if (!*whole) *whole = sn__tensor_new(scope->runtime, result->given, &current->target_shape);
  if (!*whole || current->target_slot == current->out[0].slot) return *whole;
  return sn__tensor_view(*whole, current->target_offset, &result->shape);
}

/* Leaves a reference, or NULL, in each of `out`. */
static void submit_step(sn_scope *scope, const step *current, sn_tensor **slots, sn_tensor *const *in,
                        sn_tensor **out) {
  sn__op *op = current->op;
  if (!op->planned) {
    scope->node = op->node;
    bool done =
        sn__dispatch(scope, op->cls, op->params, op->params_size, in, op->input_count, out, op->output_count);
    for (int i = 0; i < op->output_count; i++) out[i] = done ? sn_tensor_retain(out[i]) : NULL;
    scope->node = NULL;
    return;
  }
  if (current->assembled)
    out[0] = part_of_target(scope, current, slots);
  else if (op->view_offset >= 0)
    out[0] = sn__tensor_view(in[0], op->view_offset, &op->out[0].shape);
  else if (current->target_slot < 0 || (out[0] = part_of_target(scope, current, slots)))
    sn__launch(scope, op, in, out);
  if (!out[0]) sn__scope_fail(scope, &sn__out_of_memory);
}

bool sn__plan_submit(const sn__plan *plan, sn_scope *scope, const sn__graph_call *call, sn_tensor **outputs) {
  sn_tensor **slots = sn__calloc(sn__runtime_heap(scope->runtime),
                                 (size_t)plan->slot_count + (size_t)plan->widest_step, sizeof *slots);
  if (!slots) return sn__scope_fail(scope, &sn__out_of_memory) != NULL;
  for (int i = 0; i < plan->input_count; i++) slots[i] = call->inputs[i];
  slots[plan->input_count] = call->random_key;
  sn__pool *outer = sn__batch_begin(&scope->runtime->pool);
  for (const step *current = plan->steps; current < plan->steps + plan->step_count && !scope->failure;
       current++) {
    int input_count = current->op->input_count, count = input_count + current->op->output_count;
    sn_tensor **in = slots + plan->slot_count, **out = in + input_count;
    for (int i = 0; i < count; i++) in[i] = i < input_count ? tensor_for(&current->in[i], slots) : NULL;
    submit_step(scope, current, slots, in, out);
    for (int i = 0; i < count; i++) {
      const operand *use = &current->in[i];
      if (i >= input_count) slots[use->slot] = in[i];
      if (!use->is_last_use) continue;
      sn_tensor_release(slots[use->slot]);
      slots[use->slot] = NULL;
    }
    /* The first step goes at once, for another thread to start on. */
    if ((current - plan->steps) % STEPS_PER_BATCH == 0) sn__batch_flush();
    if (sn__job_is_cancelled(&scope->runtime->pool, scope->parent)) sn__scope_fail(scope, &sn__cancelled);
  }
  sn__batch_end(outer);
  for (int i = 0; i < plan->output_count && !scope->failure; i++)
    outputs[i] = sn__scope_adopt(scope, sn_tensor_retain(tensor_for(&plan->outputs[i], slots)));
  for (int i = plan->input_count + 1; i < plan->slot_count; i++) sn_tensor_release(slots[i]);
  sn__free(slots);
  return !scope->failure;
}

static bool plan_nothing(sn__op *op) {
  (void)op;
  return true;
}

bool sn__plan_warm(const sn__plan *plan, sn_scope *scope) {
  static const sn__op_class await_class = {.name = "await", .flags = SN__OP_PACKS, .plan = plan_nothing};
  for (const step *current = plan->steps; current < plan->steps + plan->step_count; current++) {
    for (int i = 0; current->op->planned && i < current->op->input_count && !scope->failure; i++) {
      sn_tensor *constant = current->in[i].constant;
      sn_tensor *seen = constant ? sn__launch_input(scope, current->op, i, constant) : NULL;
      if (seen && seen != constant) sn__dispatch(scope, &await_class, NULL, 0, &seen, 1, NULL, 0);
      sn_tensor_release(seen);
    }
  }
  return !scope->failure;
}
