/* Finds the rotary embedding for the attention pass: x * cos + concat(-right, left) * sin, where left and
 * right are the two sides of x along its last axis. */
#include "kernels/ops/movement/movement.h"
#include "kernels/ops/transformer/heads.h"
#include "model/passes/match.h"

enum { RANK = SN__HEAD_AXES };

/* The x of which `side` is the left side, for a `which` of 0, or the right. */
static sn_tensor *match_side(const sn__graph *graph, const sn_tensor *side, int which) {
  const sn__node *slice = sn__sole_producer(graph, side, &sn__slice_class);
  if (!slice || side->shape.rank != RANK || slice->in[0]->count != 2 * side->count) return NULL;
  const sn__slice_params *params = slice->op->params;
  for (int axis = 0; axis < RANK; axis++)
    if (params->steps[axis] != 1) return NULL;
  const int64_t size = side->shape.dims[RANK - 1];
  return slice->in[0]->shape.dims[RANK - 1] == 2 * size && params->starts[RANK - 1] == which * size
             ? slice->in[0]
             : NULL;
}

static sn_tensor *match_swapped_sides(const sn__graph *graph, const sn_tensor *y) {
  const sn__node *concat = sn__sole_producer(graph, y, &sn__concat_class);
  if (!concat || concat->op->input_count != 2 || sn__join_axis(concat->op) != RANK - 1) return NULL;
  const sn__node *negation = sn__as_unary(sn__sole_producer(graph, concat->in[0], NULL), SN_UNARY_NEG);
  sn_tensor *x = negation ? match_side(graph, negation->in[0], 1) : NULL;
  return x == match_side(graph, concat->in[1], 0) ? x : NULL;
}

sn_tensor *sn__match_rotation(sn__graph *graph, const sn__node *sum) {
  const sn__node *kept = sn__as_binary(sn__sole_producer(graph, sum->in[0], NULL), SN_BINARY_MUL);
  const sn__node *turned = sn__as_binary(sn__sole_producer(graph, sum->in[1], NULL), SN_BINARY_MUL);
  if (!kept || !turned || graph->has_open_sizes || match_swapped_sides(graph, turned->in[0]) != kept->in[0])
    return NULL;
  sn_tensor *cos = kept->in[1], *sin = turned->in[1];
  /* The op would take the first axis of three for the batch, where broadcasting takes it for the heads. */
  if (cos->shape.rank == 3 && cos->shape.dims[0] != 1) return NULL;
  const sn__rotary_params params = {.layout = sn__heads_first(), .column_for_each = true};
  return sn__submit(&graph->scope, &sn__rotary_class, &params, sizeof params,
                    SN__INPUTS(kept->in[0], cos, sin, NULL));
}
