/* Moves what follows a convolution, a matmul or a normalisation into it: a constant scale or offset for each
 * channel, which is how batch norm arrives; a residual; and an activation. Those apply in that order, so an
 * op that already has a later one takes no earlier one. A convolution also takes scales and offsets after its
 * activation. */
#include "kernels/ops/conv/conv.h"
#include "kernels/ops/linear/linear.h"
#include "kernels/ops/movement/movement.h"
#include "kernels/ops/norm/norm.h"
#include "model/passes/match.h"

#include <string.h>

enum { NONE = -1, MOST_INPUTS = SN__CONV_INPUTS };

/* Where each class keeps the parts of its epilogue. `scale` is the input that a factor multiplies. */
static const struct form {
  const sn__op_class *cls;
  size_t activation_at;
  int scale, bias, residual, slope;
} forms[] = {
    {&sn__conv_class, offsetof(sn__conv_params, activation), SN__CONV_W, SN__CONV_BIAS, SN__CONV_RESIDUAL,
     SN__CONV_SLOPE},
    {&sn__conv_transpose_class, offsetof(sn__conv_params, activation), SN__CONV_W, SN__CONV_BIAS,
     SN__CONV_RESIDUAL, SN__CONV_SLOPE},
    {&sn__matmul_class, offsetof(sn__matmul_params, activation), SN__MATMUL_B, SN__MATMUL_BIAS,
     SN__MATMUL_RESIDUAL, SN__MATMUL_SLOPE},
    {&sn__channel_norm_class, offsetof(sn__channel_norm_params, activation), SN__NORM_SCALE, SN__NORM_BIAS,
     SN__NORM_RESIDUAL, NONE},
    {&sn__layer_norm_class, offsetof(sn__layer_norm_params, activation), SN__NORM_SCALE, SN__NORM_BIAS, NONE,
     NONE},
};

/* A copy of a producer, to change and submit. */
typedef struct draft {
  sn__graph *graph;
  const sn__node *node;
  const struct form *form;
  union {
    sn__conv_params conv;
    sn__matmul_params matmul;
    sn__channel_norm_params channel_norm;
    sn__layer_norm_params layer_norm;
  } params;
  sn_tensor *in[MOST_INPUTS];
} draft;

static sn_activation *activation_of(draft *d) {
  return (sn_activation *)(void *)((char *)&d->params + d->form->activation_at);
}

static bool has(const draft *d, int input) {
  return input != NONE && d->in[input];
}

static bool is_conv(const draft *d) {
  return d->form->cls == &sn__conv_class || d->form->cls == &sn__conv_transpose_class;
}

static bool open_draft(sn__graph *graph, const sn__node *node, draft *d) {
  for (size_t i = 0; node && node->out[0]->dtype == SN_F32 && i < sizeof forms / sizeof forms[0]; i++) {
    if (node->op->cls != forms[i].cls) continue;
    *d = (draft){graph, node, &forms[i]};
    memcpy(&d->params, node->op->params, node->op->params_size);
    memcpy(d->in, node->in, (size_t)node->op->input_count * sizeof d->in[0]);
    return node->op->output_count == 1;
  }
  return false;
}

/* A draft of the op that made `x` for one user, if nothing is applied to its result yet that must come last.
 */
static bool open_producer(sn__graph *graph, const sn_tensor *x, draft *d) {
  return open_draft(graph, sn__sole_producer(graph, x, NULL), d) && !activation_of(d)->op &&
         !has(d, d->form->slope);
}

static sn_tensor *submit(draft *d) {
  return sn__graph_resubmit(d->graph, d->node, &d->params, d->in);
}

static int channel_axis(const draft *d) {
  const sn_layout layout = is_conv(d)                                ? d->params.conv.output_layout
                           : d->form->cls == &sn__channel_norm_class ? d->params.channel_norm.layout
                                                                     : SN_NHWC;
  return layout == SN_NCHW ? 1 : d->node->out[0]->shape.rank - 1;
}

/* A finite constant that varies along the result's channels alone, as a vector of them; or NULL. */
static sn_tensor *per_channel(const draft *d, sn_tensor *x) {
  const sn_shape *result = &d->node->out[0]->shape;
  if (!sn__is_finite_constant(x) || x->shape.rank > result->rank || result->rank == 0) return NULL;
  if (d->form->cls == &sn__matmul_class && d->node->op->in[SN__MATMUL_B].shape.rank < 2) return NULL;
  int at = channel_axis(d) - (result->rank - x->shape.rank);
  int64_t channels = result->dims[channel_axis(d)];
  if (x->count != 1 && (at < 0 || x->count != channels || x->shape.dims[at] != channels)) return NULL;
  return sn_expand(&d->graph->scope, sn_reshape(&d->graph->scope, x, SN_SHAPE(x->count)), SN_SHAPE(channels));
}

/* Layer norm's scale and bias broadcast as they are, over any of the axes. */
static sn_tensor *as_coefficient(const draft *d, sn_tensor *x) {
  if (d->form->cls != &sn__layer_norm_class) return per_channel(d, x);
  return x && x->buffer && x->shape.rank <= d->node->out[0]->shape.rank ? x : NULL;
}

/* The axis of the scaled input along which the result's channels lie, or NONE. */
static int weight_axis(const draft *d) {
  const sn__conv_params *conv = &d->params.conv;
  const sn_shape *weights = &d->node->op->in[d->form->scale].shape;
  if (!is_conv(d)) return weights->rank - 1 - d->params.matmul.transpose_b;
  if (conv->weight_layout != SN_OIHW) return NONE;
  if (d->form->cls == &sn__conv_class) return 0;
  return conv->groups == 1 ? 1 : weights->dims[0] == conv->groups && weights->dims[1] == 1 ? 0 : NONE;
}

static sn_tensor *with_scale(draft *d, sn_binary_op code, sn_tensor *x) {
  sn_scope *scope = &d->graph->scope;
  int scale = d->form->scale, bias = d->form->bias;
  if (has(d, d->form->residual) || (d->in[scale] && !d->in[scale]->buffer) ||
      (d->in[bias] && !d->in[bias]->buffer))
    return NULL;
  sn_tensor *factor = as_coefficient(d, code == SN_BINARY_DIV && x->buffer ? sn_reciprocal(scope, x) : x);
  if (!factor) return NULL;
  if (d->form->cls == &sn__layer_norm_class || d->form->cls == &sn__channel_norm_class)
    d->in[scale] = d->in[scale] ? sn_mul(scope, d->in[scale], factor) : factor;
  else if (weight_axis(d) != NONE)
    d->in[scale] = sn_binary_along(scope, SN_BINARY_MUL, d->in[scale], factor, SN_AXES(weight_axis(d)));
  else
    return NULL;
  if (d->in[bias]) d->in[bias] = sn_mul(scope, d->in[bias], factor);
  return submit(d);
}

static sn_tensor *with_offset(draft *d, sn_binary_op code, sn_tensor *x) {
  sn_scope *scope = &d->graph->scope;
  int bias = d->form->bias;
  sn_tensor *offset = !d->in[bias] || d->in[bias]->buffer ? as_coefficient(d, x) : NULL;
  if (!offset) return NULL;
  if (code == SN_BINARY_SUB) offset = sn_neg(scope, offset);
  d->in[bias] = d->in[bias] ? sn_add(scope, d->in[bias], offset) : offset;
  return submit(d);
}

static bool is_all_zeros(sn_tensor *x) {
  const float *values = sn__constant_data(x);
  for (int64_t i = 0; values && i < x->count; i++)
    if (values[i] != 0) return false;
  return values != NULL;
}

/* A convolution's residual may lack its last channels, so zeros need not be put there. */
static sn_tensor *without_zero_channels(const draft *d, sn_tensor *x) {
  const sn__node *node = is_conv(d) ? sn__producer(d->graph, x, NULL) : NULL;
  const sn__op *op = node ? node->op : NULL;
  if (op && op->cls == &sn__concat_class)
    return op->input_count == 2 && sn__join_axis(op) == channel_axis(d) && is_all_zeros(node->in[1])
               ? node->in[0]
               : x;
  if (!op || op->cls != &sn__pad_class || (op->input_count > 1 && node->in[1])) return x;
  const sn__pad_params *pad = op->params;
  for (int axis = 0; axis < x->shape.rank; axis++)
    if (pad->before[axis] != 0 || (axis == channel_axis(d) ? pad->after[axis] < 0 : pad->after[axis] != 0))
      return x;
  return pad->mode == SN_PAD_CONSTANT && pad->value.bits == 0 ? node->in[0] : x;
}

static sn_tensor *with_residual(draft *d, sn_tensor *x) {
  if (d->form->residual == NONE || has(d, d->form->residual) ||
      !sn__shape_equal(&x->shape, &d->node->out[0]->shape))
    return NULL;
  d->in[d->form->residual] = without_zero_channels(d, x);
  return submit(d);
}

static sn_tensor *with_binary(draft *d, sn_binary_op code, sn_tensor *x, bool comes_first) {
  if (code == SN_BINARY_MUL || (code == SN_BINARY_DIV && comes_first)) return with_scale(d, code, x);
  if (code == SN_BINARY_SUB && comes_first) return with_offset(d, code, x);
  if (code == SN_BINARY_PRELU && comes_first && d->form->slope != NONE)
    return (d->in[d->form->slope] = per_channel(d, x)) ? submit(d) : NULL;
  if (code != SN_BINARY_ADD) return NULL;
  sn_tensor *fused = with_offset(d, code, x);
  return fused ? fused : with_residual(d, x);
}

/* For a convolution that has its activation. */
static sn_tensor *with_last_scale(draft *d, sn_binary_op code, sn_tensor *x) {
  sn_scope *scope = &d->graph->scope;
  sn_tensor *values = code == SN_BINARY_MUL || code == SN_BINARY_ADD ? per_channel(d, x) : NULL;
  if (!values) return NULL;
  sn_tensor *ones = sn_constant(scope, SN_F32, SN_SHAPE(2, 1), (const float[]){1, 0});
  sn_tensor *rows = d->in[SN__CONV_AFTER] ? d->in[SN__CONV_AFTER] : ones;
  if (code == SN_BINARY_ADD)
    values = sn_mul(scope, values, sn_constant(scope, SN_F32, SN_SHAPE(2, 1), (const float[]){0, 1}));
  d->in[SN__CONV_AFTER] = sn_binary(scope, code, rows, values);
  return submit(d);
}

/* A matmul reads transposed operands as they are, and layer norm adds a residual on its way in. */
static sn_tensor *with_prologue(draft *d) {
  bool changed = false;
  for (int i = SN__MATMUL_A; d->form->cls == &sn__matmul_class && i <= SN__MATMUL_B; i++) {
    const sn__node *transpose = sn__sole_producer(d->graph, d->in[i], &sn__transpose_class);
    if (!sn__swaps_last_axes(transpose) || transpose->op->view_offset >= 0) continue;
    *(i == SN__MATMUL_A ? &d->params.matmul.transpose_a : &d->params.matmul.transpose_b) ^= true;
    d->in[i] = transpose->in[0];
    changed = true;
  }
  const sn__node *sum = sn__as_binary(sn__sole_producer(d->graph, d->in[0], NULL), SN_BINARY_ADD);
  if (d->form->cls == &sn__layer_norm_class && sum && !d->in[SN__NORM_RESIDUAL] &&
      sn__shape_equal(&sum->in[0]->shape, &sum->in[1]->shape)) {
    d->in[SN__NORM_X] = sum->in[0];
    d->in[SN__NORM_RESIDUAL] = sum->in[1];
    changed = true;
  }
  return changed ? submit(d) : NULL;
}

static sn_tensor *fused(sn__graph *graph, sn__node *node) {
  draft d;
  sn_activation activation;
  if (open_draft(graph, node, &d)) return with_prologue(&d);
  if (sn__op_as_activation(node->op, &activation) && open_producer(graph, node->in[0], &d)) {
    *activation_of(&d) = activation;
    return submit(&d);
  }
  if (node->op->cls != &sn__binary_class) return NULL;
  sn_binary_op code = *(const sn_binary_op *)node->op->params;
  sn_tensor *result = NULL;
  for (int side = 0; !result && side < 2 && sn__as_binary(node, code); side++) {
    if (open_producer(graph, node->in[side], &d))
      result = with_binary(&d, code, node->in[!side], side == 0);
    else if (open_draft(graph, sn__sole_producer(graph, node->in[side], NULL), &d) && is_conv(&d))
      result = with_last_scale(&d, code, node->in[!side]);
  }
  return result;
}

void sn__pass_epilogue(sn__graph *graph, sn__node *node) {
  sn__graph_replace(graph, node->out[0], fused(graph, node));
}
