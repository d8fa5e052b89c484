/* Ops that move or select elements give the same result on codes as on their values. */
#include "kernels/ops/resample/resample.h"
#include "model/passes/int8/rewrites.h"

#include <string.h>

sn_tensor *sn__channels_last(sn__graph *graph, sn_tensor *x) {
  return sn__transposed(graph, x, sn__to_channels_last(x->shape.rank));
}

sn_tensor *sn__channels_first(sn__graph *graph, sn_tensor *x) {
  if (!x) return NULL;
  sn_axes perm = {.count = x->shape.rank};
  for (int axis = 1; axis < perm.count; axis++) perm.axes[axis] = axis > 1 ? axis - 1 : perm.count - 1;
  sn_tensor *restored = sn_transpose(&graph->scope, x, perm);
  sn__node *transpose = sn__producer(graph, restored, &sn__transpose_class);
  if (transpose) transpose->is_provisional = true;
  return restored;
}

sn_tensor *sn__pool_codes(sn__graph *graph, const sn__node *pool, sn_tensor *codes, sn__quantiser x,
                          sn__quantiser result) {
  const sn__int8_pool_params params = {.pool = *(const sn__pool_params *)pool->op->params,
                                       .is_global = pool->op->cls == &sn__global_pool_class,
                                       .x = x,
                                       .result = result};
  if (pool->op->output_count > 1) return NULL;
  if (params.pool.input_layout == SN_NCHW) codes = sn__channels_last(graph, codes);
  sn_tensor *pooled = sn__submit(&graph->scope, &sn__int8_pool_class, &params, sizeof params, &codes, 1);
  return params.pool.output_layout == SN_NCHW ? sn__channels_first(graph, pooled) : pooled;
}

/* The maximum of no values is minus infinity, for which no code stands. */
static bool windows_are_never_empty(const sn__node *pool) {
  const sn_window *window = &((const sn__pool_params *)pool->op->params)->window;
  for (int i = 0; i < SN_MAX_WINDOW_RANK; i++)
    if (window->dilations[i] > 1 ||
        sn__max(window->pads_begin[i], window->pads_end[i]) >= sn__max(window->kernel[i], 1))
      return false;
  return true;
}

/* Zero is the one value that is sure to have a code. */
static sn_tensor *pad_codes(sn__graph *graph, const sn__node *node, sn_tensor *codes,
                            sn__quantiser quantiser) {
  sn__pad_params params = *(const sn__pad_params *)node->op->params;
  if (params.value.bits || (node->op->input_count > 1 && node->in[1])) return NULL;
  params.value.bytes[0] = (unsigned char)quantiser.zero;
  return sn__graph_resubmit(graph, node, &params, (sn_tensor *[]){codes, NULL});
}

static bool only_moves(const sn__op *op) {
  if (op->cls == &sn__resize_class) {
    const sn_resize_options *options = &((const sn__resize_params *)op->params)->options;
    return options->interpolation == SN_INTERPOLATE_NEAREST && options->coordinates != SN_RESIZE_CROP;
  }
  return op->cls == &sn__reshape_class || op->cls == &sn__transpose_class || op->cls == &sn__slice_class ||
         op->cls == &sn__split_class || op->cls == &sn__block_class;
}

static void move_codes(sn__graph *graph, const sn__node *node, const sn__node *dequantise) {
  const sn__op *op = node->op;
  sn__tensor_list list;
  if (!sn__list_open(&list, &graph->scope, (size_t)op->input_count + (size_t)op->output_count)) return;
  sn_tensor **in = list.items, **out = in + op->input_count;
  memcpy(in, node->in, (size_t)op->input_count * sizeof *in);
  in[0] = dequantise->in[SN__QUANTISE_X];
  sn__submit_many(&graph->scope, op->cls, op->params, op->params_size, in, op->input_count, out,
                  op->output_count);
  for (int i = 0; i < op->output_count; i++)
    sn__graph_replace(graph, node->out[i], sn__dequantise_like(graph, dequantise, out[i]));
  sn__list_close(&list);
}

void sn__sink_dequantiser(sn__graph *graph, const sn__node *node) {
  const sn__op *op = node->op;
  sn__quantiser quantiser;
  sn_tensor *codes = op->input_count ? sn__codes_of(graph, node->in[0], &quantiser) : NULL, *moved = NULL;
  if (!codes || codes->buffer) return;
  const sn__node *dequantise = sn__producer(graph, node->in[0], NULL);
  if (only_moves(op))
    move_codes(graph, node, dequantise);
  else if (op->cls == &sn__pad_class)
    moved = pad_codes(graph, node, codes, quantiser);
  else if ((op->cls == &sn__global_pool_class ||
            (op->cls == &sn__pool_class && windows_are_never_empty(node))) &&
           ((const sn__pool_params *)op->params)->kind == SN__POOL_MAX)
    moved = sn__pool_codes(graph, node, codes, quantiser, quantiser);
  sn__graph_replace(graph, node->out[0], sn__dequantise_like(graph, dequantise, moved));
}
