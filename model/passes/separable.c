/* Joins a depthwise convolution to the 1x1 convolutions before and after it, once they are channels-last and
 * have their epilogues. The results keep their bits, so the choice may depend on the number of threads. */
#include "kernels/ops/conv/separable.h"
#include "model/passes/int8/rewrites.h"

enum {
  ROWS_PER_THREAD = 4,   /* the joined op splits by rows alone */
  ROWS_PER_OVERLAP = 3,  /* and its threads each expand the rows where their parts meet */
  UNSPLIT_CYCLES = 16000 /* which one thread does alone in any case */
};

/* The rows that a window spans. */
static int64_t extent_of(const sn__op *depthwise) {
  const sn__conv_params *p = depthwise->params;
  return (depthwise->in[SN__CONV_W].shape.dims[2] - 1) * sn__max(p->window.dilations[0], 1) + 1;
}

static bool is_joinable_depthwise(const sn__node *node) {
  if (!sn__is_plain_conv(node) || node->in[SN__CONV_RESIDUAL]) return false;
  const sn__op *op = node->op;
  const sn__conv_params *p = op->params;
  const int64_t *x = op->in[SN__CONV_X].shape.dims, *y = op->out[0].shape.dims;
  return p->groups > 1 && p->groups == x[3] && p->groups == y[3] && p->fill == SN__FILL_ZERO &&
         p->window.strides[0] <= 2 && extent_of(op) <= 2 * x[1] + 1;
}

static bool splits_by_rows(const sn__op *first, const sn__op *second) {
  const int64_t *y = second->out[0].shape.dims;
  return y[0] * y[1] >= ROWS_PER_THREAD * second->threads || first->cycles + second->cycles < UNSPLIT_CYCLES;
}

static bool overlap_is_cheap(const sn__op *depthwise) {
  const sn__conv_params *p = depthwise->params;
  const int64_t overlap = extent_of(depthwise) - sn__max(p->window.strides[0], 1);
  return depthwise->in[SN__CONV_X].shape.dims[1] >= ROWS_PER_OVERLAP * overlap * depthwise->threads;
}

typedef struct joined {
  sn__separable_params params;
  sn_tensor *in[SN__SEPARABLE_INPUTS];
} joined;

static void add_step(joined *j, sn__separable_step step, const sn__node *node, bool first) {
  const sn__conv_params *p = node->op->params;
  j->params.activations[step] = p->activation;
  if (step == SN__DEPTHWISE) j->params.window = p->window;
  for (int i = first ? SN__CONV_X : SN__CONV_W; i < SN__CONV_INPUTS; i++)
    j->in[step * SN__CONV_INPUTS + i] = node->in[i];
}

static bool join_expansion(joined *j, const sn__node *before, const sn__node *node) {
  if (!sn__is_pointwise_conv(before) || before->in[SN__CONV_RESIDUAL] || !overlap_is_cheap(node->op) ||
      before->op->out[0].count < before->op->in[SN__CONV_X].count)
    return false;
  add_step(j, SN__EXPAND, before, true);
  add_step(j, SN__DEPTHWISE, node, false);
  return true;
}

static bool join_projection(joined *j, const sn__node *before, const sn__node *node) {
  if (is_joinable_depthwise(before)) {
    add_step(j, SN__DEPTHWISE, before, true);
  } else if (before->op->cls == &sn__separable_class &&
             !before->in[SN__PROJECT * SN__CONV_INPUTS + SN__CONV_W]) {
    j->params = *(const sn__separable_params *)before->op->params;
    for (int i = 0; i < SN__SEPARABLE_INPUTS; i++) j->in[i] = before->in[i];
  } else {
    return false;
  }
  add_step(j, SN__PROJECT, node, false);
  return true;
}

void sn__pass_separable(sn__graph *graph, sn__node *node) {
  if (node->op->cls == &sn__int8_conv_class)
    sn__graph_replace(graph, node->out[0], sn__join_expansion(graph, node));
  if (!sn__is_plain_conv(node)) return;
  const sn__node *before = sn__sole_producer(graph, node->in[SN__CONV_X], NULL);
  if (!before || !splits_by_rows(before->op, node->op)) return;
  joined j = {0};
  if (sn__is_pointwise_conv(node) ? join_projection(&j, before, node)
                                  : is_joinable_depthwise(node) && join_expansion(&j, before, node))
    sn__graph_replace(graph, node->out[0],
                      sn__submit(&graph->scope, &sn__separable_class, &j.params, sizeof j.params, j.in,
                                 SN__SEPARABLE_INPUTS));
}
