/* Makes convolutions channels-last, and sinks transposes until they cancel.
 *
 * A convolution gets a transpose on each side. An op that follows a transpose, and can work in any order of
 * axes, then swaps places with it, so the transpose moves down the graph until it meets the one in front of
 * the next convolution. Only those at the edges remain. A model's own transposes sink in the same way, which
 * removes the ones that converters from channels-last frameworks leave. */
#include "kernels/ops/conv/conv.h"
#include "kernels/ops/movement/movement.h"
#include "model/passes/match.h"

#include <string.h>

/* A convolution reads so few channels as fast in either layout. */
enum { FEW_CHANNELS = 4 };

/* Room on the stack for the parameters of any op that can be permuted. */
enum { LARGEST_PARAMS = 1024 };

static sn_axes inverse_of(const sn_axes *perm) {
  sn_axes inverse = {.count = perm->count};
  for (int axis = 0; axis < perm->count; axis++) inverse.axes[perm->axes[axis]] = axis;
  return inverse;
}

static bool is_transpose_by(const sn__node *node, const sn_axes *perm) {
  const sn_axes *own = node ? node->op->params : NULL;
  return own && own->count == perm->count &&
         memcmp(own->axes, perm->axes, (size_t)perm->count * sizeof(int)) == 0;
}

/* A value's note is its last transpose, which other users share. */
static sn_tensor *permuted(sn__graph *graph, sn_tensor *x, const sn_axes *perm) {
  if (x->shape.rank < perm->count) {
    sn_shape shape = {.rank = perm->count};
    for (int axis = 0, from = x->shape.rank - perm->count; axis < perm->count; axis++, from++)
      shape.dims[axis] = from < 0 ? 1 : x->shape.dims[from];
    x = sn_reshape(&graph->scope, x, shape);
    if (!x) return NULL;
  }
  if (x->buffer) return sn__transposed(graph, x, *perm);
  const sn__node *known = sn__producer(graph, graph->values[x->value].note, &sn__transpose_class);
  if (is_transpose_by(known, perm) && known->in[0] == x) return known->out[0];
  sn_tensor *result = sn__transposed(graph, x, *perm);
  graph->values[x->value].note = result;
  return result;
}

static void replace_by_transpose(sn__graph *graph, const sn_tensor *old, sn_tensor *result, sn_axes perm,
                                 bool is_provisional) {
  sn_tensor *restored = result ? sn_transpose(&graph->scope, result, perm) : NULL;
  sn__node *transpose = sn__producer(graph, restored, &sn__transpose_class);
  if (transpose) transpose->is_provisional = is_provisional;
  sn__graph_replace(graph, old, restored);
}

static void make_channels_last(sn__graph *graph, const sn__node *node) {
  sn__conv_params params = *(const sn__conv_params *)node->op->params;
  sn_tensor *in[SN__CONV_INPUTS], *x = node->in[SN__CONV_X];
  if (params.input_layout != SN_NCHW || params.output_layout != SN_NCHW || node->in[SN__CONV_RESIDUAL])
    return;
  sn_axes to_last = {.count = x->shape.rank};
  for (int axis = 1; axis < to_last.count; axis++)
    to_last.axes[axis] = axis + 1 < to_last.count ? axis + 1 : 1;
  sn_axes to_first = inverse_of(&to_last);
  memcpy(in, node->in, sizeof in);
  params.output_layout = SN_NHWC;
  bool reads_directly =
      x->shape.dims[1] <= FEW_CHANNELS && params.groups == 1 && node->op->cls == &sn__conv_class;
  if (!reads_directly || is_transpose_by(sn__producer(graph, x, &sn__transpose_class), &to_first)) {
    params.input_layout = SN_NHWC;
    in[SN__CONV_X] = permuted(graph, x, &to_last);
  }
  replace_by_transpose(graph, node->out[0], sn__graph_resubmit(graph, node, &params, in), to_first, true);
}

static bool is_permuted(const sn__node *node, int index) {
  const sn__op_class *cls = node->op->cls;
  if (!node->in[index]) return false;
  return cls->flags & SN__OP_ELEMENTWISE ? node->in[index]->shape.rank > 0
                                         : sn__mask_has(cls->permuted_inputs, index);
}

/* The transpose in front of the largest input, if moving it past the node removes at least as much
 * transposing as it adds. One of the model's own that has other users would stay, so it does not count. */
static const sn__node *transpose_to_sink(const sn__graph *graph, const sn__node *node) {
  const sn__node *best = NULL;
  for (int i = 0; i < node->op->input_count; i++) {
    const sn__node *transpose =
        is_permuted(node, i) ? sn__producer(graph, node->in[i], &sn__transpose_class) : NULL;
    if (!transpose || node->in[i]->shape.rank != node->out[0]->shape.rank) continue;
    if (!transpose->is_provisional && sn__uses(graph, node->in[i]) > 1) continue;
    if (!best || node->in[i]->count > best->out[0]->count) best = transpose;
  }
  int64_t gain = 0;
  for (int i = 0; best && i < node->op->input_count; i++) {
    if (!is_permuted(node, i) || node->in[i]->buffer) continue;
    const sn__node *transpose = sn__producer(graph, node->in[i], &sn__transpose_class);
    if (is_transpose_by(transpose, best->op->params)) gain += node->in[i]->count;
    if (!transpose) gain -= node->in[i]->count;
  }
  /* A transpose that is only a view is not worth trading for one that may not be. */
  bool grows = best && !best->is_provisional && (best->op->view_offset >= 0 || node->out[0]->count > gain);
  return gain >= 0 && !grows ? best : NULL;
}

static void sink_transpose(sn__graph *graph, const sn__node *node) {
  const sn__op *op = node->op;
  const sn__node *transpose = transpose_to_sink(graph, node);
  if (!transpose || op->params_size > LARGEST_PARAMS) return;
  sn_axes perm = *(const sn_axes *)transpose->op->params, inverse = inverse_of(&perm);
  _Alignas(16) char params[LARGEST_PARAMS];
  memcpy(params, op->params, op->params_size);
  sn__tensor_list list;
  if (!(op->cls->flags & SN__OP_ELEMENTWISE) && !op->cls->permute(op, params, &inverse)) return;
  if (!sn__list_open(&list, &graph->scope, (size_t)op->input_count + (size_t)op->output_count)) return;
  sn_tensor **in = list.items, **out = in + op->input_count;
  for (int i = 0; i < op->input_count; i++)
    in[i] = is_permuted(node, i) ? permuted(graph, node->in[i], &inverse) : node->in[i];
  sn__submit_many(&graph->scope, op->cls, params, op->params_size, in, op->input_count, out,
                  op->output_count);
  for (int i = 0; i < op->output_count; i++)
    replace_by_transpose(graph, node->out[i], out[i], perm, transpose->is_provisional);
  sn__list_close(&list);
}

/* A reshape turns each run of its input's axes into a run of its result's. */
typedef struct run {
  int in_begin, in_end, out_begin, out_end;
  int place; /* of its outermost axis, before the transpose */
} run;

/* Axes of size 1 join the run that follows them, or at the end the last. */
static int find_runs(const sn_shape *in, const sn_shape *out, const sn_axes *perm, run runs[SN_MAX_RANK]) {
  int count = 0, i = 0, o = 0;
  for (int64_t left = sn_shape_count(*in); left > 1; count++) {
    run *next = &runs[count];
    *next = (run){.in_begin = i, .out_begin = o, .place = SN_MAX_RANK};
    int64_t taken = 1, given = 1;
    while (taken == 1 || taken != given) {
      if (taken > given) {
        given *= out->dims[o++];
        continue;
      }
      if (in->dims[i] > 1 && perm->axes[i] < next->place) next->place = perm->axes[i];
      taken *= in->dims[i++];
    }
    left /= taken;
    next->in_end = left > 1 ? i : in->rank;
    next->out_end = left > 1 ? o : out->rank;
  }
  return count;
}

/* reshape(transpose(x)) becomes transpose(reshape(x)), so that a channel shuffle or a flattening of the
 * pixels stays channels-last. A run whose axes are out of order in x is put in order first. */
static void sink_past_reshape(sn__graph *graph, const sn__node *node) {
  const sn__node *transpose = sn__sole_producer(graph, node->in[0], &sn__transpose_class);
  if (!transpose || !transpose->is_provisional || transpose->op->view_offset >= 0) return;
  const sn_axes *perm = transpose->op->params;
  const sn_shape *result = &node->out[0]->shape;
  run runs[SN_MAX_RANK];
  int count = find_runs(&node->in[0]->shape, result, perm, runs);
  /* A batch of 1 stays in front, where the next convolution expects it. */
  const bool keeps_batch = count > 0 && result->dims[0] == 1;
  sn_shape shape = keeps_batch ? SN_SHAPE(1) : SN_SCALAR;
  sn_axes gather = {0}, restore = {.count = result->rank};
  for (int place = 0; place < perm->count; place++) {
    for (const run *r = runs; r < runs + count; r++) {
      if (r->place != place) continue;
      for (int i = r->in_begin; i < r->in_end; i++) gather.axes[gather.count++] = perm->axes[i];
      for (int o = r->out_begin + (r == runs && keeps_batch); o < r->out_end; o++) {
        restore.axes[o] = shape.rank;
        shape.dims[shape.rank++] = result->dims[o];
      }
    }
  }
  bool moves = false;
  for (int axis = 0; axis < restore.count; axis++) moves |= restore.axes[axis] != axis;
  if (count == 0 || !moves) return;
  sn_tensor *reshaped =
      sn_reshape(&graph->scope, sn_transpose(&graph->scope, transpose->in[0], gather), shape);
  replace_by_transpose(graph, node->out[0], reshaped, restore, true);
}

static void merge_transposes(sn__graph *graph, const sn__node *node) {
  const sn__node *earlier = sn__producer(graph, node->in[0], &sn__transpose_class);
  sn_tensor *merged = earlier ? sn__transposed(graph, node->in[0], *(const sn_axes *)node->op->params) : NULL;
  sn__node *transpose = merged && merged != earlier->in[0] ? sn__producer(graph, merged, NULL) : NULL;
  if (transpose) transpose->is_provisional = earlier->is_provisional;
  sn__graph_replace(graph, node->out[0], merged);
}

void sn__pass_layout(sn__graph *graph, sn__node *node) {
  const sn__op_class *cls = node->op->cls;
  if (cls == &sn__conv_class || cls == &sn__conv_transpose_class)
    make_channels_last(graph, node);
  else if (cls == &sn__transpose_class)
    merge_transposes(graph, node);
  else if (cls == &sn__reshape_class)
    sink_past_reshape(graph, node);
  else if (cls->permute || (cls->flags & SN__OP_ELEMENTWISE))
    sink_transpose(graph, node);
}
