/* Finds group norm as PyTorch exports it: an instance norm of the image reshaped to one row for each group.
 * As one op it can stay channels-last, and the epilogue pass then takes in the scale and the bias. */
#include "kernels/ops/movement/movement.h"
#include "kernels/ops/norm/norm.h"
#include "model/passes/passes.h"

/* Each group's value, repeated for its channels. */
static sn_tensor *for_each_channel(sn_scope *scope, sn_tensor *values, int64_t channels) {
  if (!values) return NULL;
  sn_tensor *column = sn_reshape(scope, values, SN_SHAPE(values->count, 1));
  return sn_reshape(scope, sn_expand(scope, column, SN_SHAPE(1, channels / values->count)),
                    SN_SHAPE(channels));
}

void sn__pass_group_norm(sn__graph *graph, sn__node *node) {
  if (node->op->cls != &sn__reshape_class || node->out[0]->count == 0) return;
  const sn__node *norm = sn__sole_producer(graph, node->in[0], &sn__channel_norm_class);
  const sn__node *grouping = norm ? sn__producer(graph, norm->in[SN__NORM_X], &sn__reshape_class) : NULL;
  if (!grouping || norm->in[SN__NORM_RESIDUAL]) return;
  sn__channel_norm_params params = *(const sn__channel_norm_params *)norm->op->params;
  const sn_shape *image = &node->out[0]->shape, *rows = &node->in[0]->shape;
  if (params.groups || params.samples != 1 || params.layout != SN_NCHW || image->rank < 2 ||
      image->dims[0] != rows->dims[0] || image->dims[1] % rows->dims[1] != 0)
    return;
  sn_scope *scope = &graph->scope;
  sn_tensor *x = grouping->in[0];
  sn_tensor *in[SN__NORM_INPUTS] = {sn__shape_equal(&x->shape, image) ? x : sn_reshape(scope, x, *image),
                                    for_each_channel(scope, norm->in[SN__NORM_SCALE], image->dims[1]),
                                    for_each_channel(scope, norm->in[SN__NORM_BIAS], image->dims[1])};
  params.groups = rows->dims[1];
  sn__graph_replace(graph, node->out[0], sn__graph_resubmit(graph, norm, &params, in));
}
