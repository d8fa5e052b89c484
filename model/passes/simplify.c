/* Removes movement that changes nothing, and merges runs of it. */
#include "kernels/ops/movement/movement.h"
#include "model/passes/match.h"

#include <string.h>

static sn_tensor *merged_slices(sn__graph *graph, const sn__node *node) {
  const sn__node *earlier = sn__sole_producer(graph, node->in[0], &sn__slice_class);
  if (!earlier || node->out[0]->count == 0) return NULL;
  const sn__slice_params *first = earlier->op->params;
  sn__slice_params both = *(const sn__slice_params *)node->op->params;
  for (int axis = 0; axis < both.shape.rank; axis++) {
    both.starts[axis] = first->starts[axis] + both.starts[axis] * first->steps[axis];
    if (both.shape.dims[axis] > 1) both.steps[axis] *= first->steps[axis];
  }
  return sn__graph_resubmit(graph, node, &both, earlier->in);
}

static bool repeats_along(sn_tensor *x, int axis) {
  const char *data = sn__constant_data(x);
  if (!data) return false;
  size_t step = (size_t)sn__shape_product(&x->shape, axis + 1, x->shape.rank) * sn_dtype_size(x->dtype);
  size_t block = step * (size_t)x->shape.dims[axis];
  for (size_t at = 0; at < sn__tensor_bytes(x); at += block)
    if (memcmp(data + at, data + at + step, block - step) != 0) return false;
  return block > step;
}

/* A constant that was expanded, and folded so, shrinks back along the axes that the other operand spans. */
static sn_tensor *without_repeats(sn__graph *graph, const sn__node *node) {
  enum { FEWEST_ELEMENTS = 256 }; /* a smaller one is as cheap to read whole */
  int side = node->in[1]->buffer != NULL;
  sn_tensor *in[] = {node->in[0], node->in[1]};
  if (!in[side]->buffer || in[side]->count < FEWEST_ELEMENTS || in[!side]->count != node->out[0]->count)
    return NULL;
  for (int axis = 0; in[side] && axis < in[side]->shape.rank; axis++)
    if (repeats_along(in[side], axis)) in[side] = sn_slice(&graph->scope, in[side], axis, 0, 1);
  return in[side] == node->in[side] ? NULL : sn__graph_resubmit(graph, node, NULL, in);
}

/* The op broadcasts anyway. If that gives a smaller result, the replacement is turned down. */
static sn_tensor *without_expand(sn__graph *graph, const sn__node *node) {
  for (int side = 0; side < 2; side++) {
    const sn__node *expand = sn__producer(graph, node->in[side], &sn__expand_class);
    sn_tensor *in[] = {node->in[0], node->in[1]};
    if (!expand) continue;
    in[side] = expand->in[0];
    return sn__graph_resubmit(graph, node, NULL, in);
  }
  return without_repeats(graph, node);
}

static sn_tensor *simplified(sn__graph *graph, const sn__node *node) {
  const sn__op *op = node->op;
  if (op->cls == &sn__transpose_class && sn__producer(graph, node->in[0], op->cls))
    return sn__transposed(graph, node->in[0], *(const sn_axes *)op->params);
  if (graph->has_open_sizes) return NULL;
  if (op->view_offset == 0 && sn__shape_equal(&op->in[0].shape, &op->out[0].shape)) return node->in[0];
  if (op->cls == &sn__slice_class) return merged_slices(graph, node);
  if (op->cls == &sn__binary_class) return without_expand(graph, node);
  const sn__node *view = op->cls == &sn__reshape_class ? sn__producer(graph, node->in[0], NULL) : NULL;
  if (!view || view->op->view_offset != 0 || view->in[0]->count != node->out[0]->count) return NULL;
  sn_tensor *x = view->in[0];
  return sn__shape_equal(&x->shape, &op->out[0].shape) ? x : sn_reshape(&graph->scope, x, op->out[0].shape);
}

void sn__pass_simplify(sn__graph *graph, sn__node *node) {
  sn__graph_replace(graph, node->out[0], simplified(graph, node));
}
