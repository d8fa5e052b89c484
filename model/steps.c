#include "model/steps.h"

typedef struct lister {
  sn__steps *steps;
  sn__graph *graph;
  int *slots; /* for each of the graph's values, its slot plus one */
} lister;

static int slot_of(lister *self, const sn_tensor *x) {
  if (!self->slots[x->value]) self->slots[x->value] = ++self->steps->slot_count;
  return self->slots[x->value] - 1;
}

static sn__use use_of(lister *self, sn_tensor *x) {
  if (!x || x->buffer)
    return (sn__use){.constant = sn_tensor_retain(sn__graph_handle(self->graph, x)), .slot = SN__NO_SLOT};
  return (sn__use){.slot = slot_of(self, x),
                   .dtype = (unsigned char)x->dtype,
                   .rank = (signed char)(sn__tensor_is_known(x) ? x->shape.rank : SN__PENDING_RANK)};
}

static sn__use *add_uses(lister *self, sn_tensor *const *tensors, int count) {
  sn__use *first = &self->steps->uses[self->steps->use_count];
  for (int i = 0; i < count; i++) first[i] = use_of(self, tensors[i]);
  self->steps->use_count += (size_t)count;
  return first;
}

static void add_step(lister *self, const sn__node *node) {
  sn__steps *steps = self->steps;
  sn__step *step = &steps->items[steps->count++];
  *step = (sn__step){.op = sn__op_retain(node->op),
                     .is_provisional = node->is_provisional,
                     .awaits_sizes = node->awaits_sizes,
                     .assembled = node->assembled,
                     .target_slot = SN__NO_SLOT};
  step->in = add_uses(self, node->in, node->op->input_count);
  step->out = add_uses(self, node->out, node->op->output_count);
  if (node->target) {
    step->target_slot = slot_of(self, node->target);
    step->target_offset = node->target_offset;
    step->target_shape = &self->graph->values[node->target->value].producer->op->out[0].shape;
  }
  steps->widest = (int)sn__max(steps->widest, node->op->input_count + node->op->output_count);
  steps->shares_tensors |= !node->op->planned || node->op->cls->launch;
}

/* Releasing a tensor right after its last use chains its free job as early as can be. */
static void mark_last_uses(sn__steps *steps, int *is_seen) {
  memset(is_seen, 0, (size_t)steps->slot_count * sizeof *is_seen);
  for (size_t i = steps->use_count; i-- > 0;) {
    sn__use *use = &steps->uses[i];
    if (use->slot < steps->input_count) continue;
    use->is_last = !is_seen[use->slot] && use < steps->outputs;
    is_seen[use->slot] = true;
  }
}

bool sn__steps_list(sn__steps *steps, sn__graph *graph, sn_tensor *const *inputs, int input_count) {
  sn__heap *heap = sn__runtime_heap(graph->scope.runtime);
  size_t use_count = (size_t)graph->output_count;
  for (size_t i = 0; i < graph->node_count; i++)
    use_count += (size_t)(graph->nodes[i]->op->input_count + graph->nodes[i]->op->output_count);
  lister self = {.steps = steps,
                 .graph = graph,
                 .slots = sn__calloc(heap, graph->value_count + (size_t)input_count, sizeof(int))};
  *steps = (sn__steps){.input_count = input_count,
                       .output_count = graph->output_count,
                       .slot_count = input_count,
                       .items = sn__calloc(heap, graph->node_count, sizeof(sn__step)),
                       .uses = sn__calloc(heap, use_count, sizeof(sn__use))};
  if (self.slots && steps->items && steps->uses) {
    for (int i = 0; i < input_count; i++)
      if (inputs[i] && !inputs[i]->buffer) self.slots[inputs[i]->value] = i + 1;
    for (size_t i = 0; i < graph->node_count; i++) add_step(&self, graph->nodes[i]);
    steps->outputs = add_uses(&self, graph->outputs, graph->output_count);
    mark_last_uses(steps, self.slots);
  } else {
    sn__scope_lacks_memory(&graph->scope);
  }
  sn__free(self.slots);
  return !graph->scope.failure;
}

void sn__steps_free(sn__steps *steps) {
  for (size_t i = 0; i < steps->count; i++) sn__op_release(steps->items[i].op);
  for (size_t i = 0; i < steps->use_count; i++) sn_tensor_release(steps->uses[i].constant);
  sn__free(steps->items);
  sn__free(steps->uses);
  *steps = (sn__steps){0};
}
