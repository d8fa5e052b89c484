/* Folds a pad of the spatial axes into the convolution that reads it. Not into a pool, where padding is not
 * made of zeros. */
#include "kernels/ops/conv/conv.h"
#include "kernels/ops/movement/movement.h"
#include "model/passes/passes.h"

#include <string.h>

static bool fill_for(const sn__pad_params *pad, sn__window_fill *fill) {
  *fill = SN__FILL_ZERO;
  if (pad->mode == SN_PAD_REFLECT) *fill = SN__FILL_REFLECT;
  if (pad->mode == SN_PAD_EDGE) *fill = SN__FILL_EDGE;
  return *fill != SN__FILL_ZERO || (pad->mode == SN_PAD_CONSTANT && pad->value.bits == 0);
}

void sn__pass_pads(sn__graph *graph, sn__node *node) {
  const sn__node *padding =
      node->op->cls == &sn__conv_class ? sn__producer(graph, node->in[SN__CONV_X], &sn__pad_class) : NULL;
  if (!padding || (padding->op->input_count > 1 && padding->in[1])) return;
  const sn__pad_params *pad = padding->op->params;
  sn__conv_params params = *(const sn__conv_params *)node->op->params;
  sn_window *window = &params.window;
  sn__window_fill fill;
  if (!fill_for(pad, &fill) ||
      (window->auto_pad != SN_AUTO_PAD_NONE && window->auto_pad != SN_AUTO_PAD_VALID))
    return;

  const sn_shape *shape = &padding->in[0]->shape;
  int first = params.input_layout == SN_NCHW ? 2 : 1;
  for (int axis = 0; axis < shape->rank; axis++) {
    int64_t before = pad->before[axis], after = pad->after[axis];
    int at = axis - first;
    bool is_spatial = at >= 0 && at < shape->rank - 2;
    if (before < 0 || after < 0 || (!is_spatial && (before || after))) return;
    if (!is_spatial) continue;
    /* Zeros may go around zeros, but a reflection of a reflection is something else. */
    if ((window->pads_begin[at] || window->pads_end[at]) &&
        (fill != SN__FILL_ZERO || params.fill != SN__FILL_ZERO))
      return;
    if (fill == SN__FILL_REFLECT && sn__max(before, after) >= shape->dims[axis]) return;
    window->pads_begin[at] += before;
    window->pads_end[at] += after;
  }
  window->auto_pad = SN_AUTO_PAD_NONE;
  params.fill = fill;
  sn_tensor *in[SN__CONV_INPUTS];
  memcpy(in, node->in, sizeof in);
  in[SN__CONV_X] = padding->in[0];
  sn__graph_replace(graph, node->out[0], sn__graph_resubmit(graph, node, &params, in));
}
