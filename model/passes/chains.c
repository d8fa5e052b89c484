/* Makes one pass of the f32 elementwise ops whose results only feed each other. No bit of a result changes.
 */
#include "kernels/ops/elementwise/elementwise.h"
#include "model/passes/passes.h"

#include <string.h>

/* Some nodes, of which the first gives the result, and the program that does their work. */
typedef struct chain {
  const sn__node *nodes[SN__FUSED_STEPS];
  int values[SN__FUSED_STEPS]; /* each node's result in the program, or -1 until it has its steps */
  int node_count;
  sn_tensor *inputs[SN__WALK_OPERANDS];
  int input_count;
  sn__fused_params program;
  bool overflows;
} chain;

static bool can_fuse(const sn__node *node) {
  const sn__op *op = node->op;
  if (op->cls != &sn__unary_class && op->cls != &sn__binary_class && op->cls != &sn__scale_bias_class &&
      op->cls != &sn__fused_class)
    return false;
  for (int i = 0; i < op->input_count; i++)
    if (op->in[i].given != SN_F32) return false;
  return op->out[0].given == SN_F32;
}

static int add_step(chain *c, sn__fused_step step) {
  if (c->program.step_count == SN__FUSED_STEPS) {
    c->overflows = true;
    return 0;
  }
  c->program.steps[c->program.step_count] = step;
  return SN__WALK_OPERANDS + c->program.step_count++;
}

static int add_node(chain *c, const sn__node *node);

/* The program's value for a tensor, which is an input unless one of the nodes makes it. */
static int value_for(chain *c, sn_tensor *x) {
  for (int i = 0; i < c->node_count; i++) {
    if (c->nodes[i]->out[0] != x) continue;
    if (c->values[i] < 0) c->values[i] = add_node(c, c->nodes[i]);
    return c->values[i];
  }
  for (int i = 0; i < c->input_count; i++)
    if (c->inputs[i] == x) return i;
  if (c->input_count == SN__WALK_OPERANDS) {
    c->overflows = true;
    return 0;
  }
  c->inputs[c->input_count] = x;
  return c->input_count++;
}

/* A sum, difference or product with a constant scalar is an affine step, which needs no input for it. Adding
 * -0 and multiplying by 1 change nothing. */
static bool is_affine(const sn__node *node, int side, sn_activation *affine) {
  const sn_tensor *other = node->in[!side];
  const float *scalar = sn__constant_data(node->in[side]);
  if (!scalar || node->in[side]->count != 1 || node->in[side]->shape.rank > other->shape.rank) return false;
  switch (*(const sn_binary_op *)node->op->params) {
  case SN_BINARY_ADD:
    *affine = (sn_activation){.op = SN_UNARY_AFFINE, .alpha = 1, .beta = *scalar};
    return true;
  case SN_BINARY_SUB:
    *affine =
        (sn_activation){.op = SN_UNARY_AFFINE, .alpha = side ? 1 : -1, .beta = side ? -*scalar : *scalar};
    return true;
  case SN_BINARY_MUL:
    *affine = (sn_activation){.op = SN_UNARY_AFFINE, .alpha = *scalar, .beta = -0.0f};
    return true;
  default: return false;
  }
}

static int add_program(chain *c, const sn__fused_params *program, int *values) {
  for (int i = 0; i < program->step_count; i++) {
    sn__fused_step step = program->steps[i];
    step.a = values[step.a];
    if (step.b >= 0) step.b = values[step.b];
    values[SN__WALK_OPERANDS + i] = add_step(c, step);
  }
  return values[SN__WALK_OPERANDS + program->step_count - 1];
}

static int add_node(chain *c, const sn__node *node) {
  const sn__op *op = node->op;
  sn_activation f;
  for (int side = 0; op->cls == &sn__binary_class && side < 2; side++)
    if (is_affine(node, side, &f))
      return add_step(c, (sn__fused_step){.activation = f, .a = value_for(c, node->in[!side]), .b = -1});

  int in[SN__WALK_OPERANDS + SN__FUSED_STEPS] = {0};
  for (int i = 0; i < op->input_count; i++) in[i] = value_for(c, node->in[i]);
  if (sn__op_as_activation(op, &f))
    return add_step(c, (sn__fused_step){.activation = f, .a = in[0], .b = -1});
  if (op->cls == &sn__fused_class) return add_program(c, op->params, in);
  if (op->cls == &sn__binary_class)
    return add_step(c, (sn__fused_step){.op = *(const sn_binary_op *)op->params, .a = in[0], .b = in[1]});
  int product = add_step(c, (sn__fused_step){.op = SN_BINARY_MUL, .a = in[0], .b = in[1]});
  return add_step(c, (sn__fused_step){.op = SN_BINARY_ADD, .a = product, .b = in[2]});
}

/* Adds a node and writes the program afresh, unless that would be too long or have too many inputs. */
static void try_to_add(chain *c, const sn__node *node) {
  if (c->node_count == SN__FUSED_STEPS) return;
  chain longer = {.node_count = c->node_count + 1};
  memcpy(longer.nodes, c->nodes, sizeof c->nodes);
  longer.nodes[c->node_count] = node;
  for (int i = 0; i < longer.node_count; i++) longer.values[i] = -1;
  add_node(&longer, longer.nodes[0]);
  if (!longer.overflows) *c = longer;
}

/* The node behind `x`, if the chain has every use of `x`, and would not compute it again for each repeat. */
static const sn__node *absorbable(const sn__graph *graph, const chain *c, const sn_tensor *x) {
  const sn__node *producer = sn__producer(graph, x, NULL);
  if (!producer || !can_fuse(producer) || x->count != c->nodes[0]->out[0]->count) return NULL;
  int uses = 0;
  for (int i = 0; i < c->node_count; i++) {
    if (c->nodes[i] == producer) return NULL;
    for (int k = 0; k < c->nodes[i]->op->input_count; k++) uses += c->nodes[i]->in[k] == x;
  }
  return uses == sn__uses(graph, x) ? producer : NULL;
}

void sn__pass_chains(sn__graph *graph, sn__node *node) {
  if (!can_fuse(node)) return;
  chain c = {.nodes = {node}, .node_count = 1};
  for (int i = 0; i < c.node_count; i++) {
    for (int k = 0; k < c.nodes[i]->op->input_count; k++) {
      const sn__node *producer = absorbable(graph, &c, c.nodes[i]->in[k]);
      if (producer) try_to_add(&c, producer);
    }
  }
  if (c.node_count == 1) return;
  sn__graph_replace(
      graph, node->out[0],
      sn__submit(&graph->scope, &sn__fused_class, &c.program, sizeof c.program, c.inputs, c.input_count));
}
