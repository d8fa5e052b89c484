/* Moves what follows a convolution, a matmul or a normalisation into it: a constant scale or offset for each
 * channel, which is how batch norm arrives; a residual; and an activation. Those apply in that order, so an
 * op that already has a later one takes no earlier one. A convolution also takes scales and offsets after its
 * activation.
 *
 * Scales and offsets move roundings, so they stay where they are if the result must be exact. With open sizes
 * they go by the sizes of constants alone, and none passes a residual, whose fusion may depend on the
 * example. */
#include "kernels/ops/conv/conv.h"
#include "kernels/ops/linear/linear.h"
#include "kernels/ops/movement/movement.h"
#include "kernels/ops/norm/norm.h"
#include "model/passes/match.h"

#include <sennet/ops/reduce.h>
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
  bool must_be_exact; /* the value that the draft is to replace */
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

static bool is_norm(const draft *d) {
  return d->form->cls == &sn__layer_norm_class || d->form->cls == &sn__channel_norm_class;
}

static bool open_draft(sn__graph *graph, const sn__node *node, draft *d) {
  for (size_t i = 0; node && node->out[0]->dtype == SN_F32 && i < sizeof forms / sizeof forms[0]; i++) {
    if (node->op->cls != forms[i].cls) continue;
    *d = (draft){.graph = graph, .node = node, .form = &forms[i]};
    memcpy(&d->params, node->op->params, node->op->params_size);
    memcpy(d->in, node->in, (size_t)node->op->input_count * sizeof d->in[0]);
    return node->op->output_count == 1;
  }
  return false;
}

/* Whether the draft already applies what must come last. */
static bool is_activated(draft *d) {
  return activation_of(d)->op || has(d, d->form->slope);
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

/* Whether the result has an axis of channels, which is as long at any size as it is now. */
static bool has_fixed_channels(const draft *d) {
  const sn_tensor *weights = d->in[d->form->scale];
  if (d->form->cls == &sn__matmul_class && weights->shape.rank < 2) return false;
  return !d->graph->has_open_sizes || (weights && weights->buffer);
}

/* An ordinary constant that varies along the result's channels alone, as a vector of them; or NULL. */
static sn_tensor *per_channel(const draft *d, sn_tensor *x) {
  const sn_shape *result = &d->node->out[0]->shape;
  if (!x || x->shape.rank > result->rank || result->rank == 0 || !has_fixed_channels(d)) return NULL;
  int at = channel_axis(d) - (result->rank - x->shape.rank);
  int64_t channels = result->dims[channel_axis(d)];
  if (x->count != 1 && (at < 0 || x->count != channels || x->shape.dims[at] != channels)) return NULL;
  if (!sn__is_ordinary_constant(x)) return NULL;
  return sn_expand(&d->graph->scope, sn_reshape(&d->graph->scope, x, SN_SHAPE(x->count)), SN_SHAPE(channels));
}

/* Layer norm's scale and bias broadcast as they are. Only along the normalised axes is their length sure to
 * be the result's at any size. */
static sn_tensor *as_coefficient(const draft *d, sn_tensor *x) {
  if (d->form->cls != &sn__layer_norm_class) return per_channel(d, x);
  const int rank = d->node->out[0]->shape.rank, axis = d->params.layer_norm.axis;
  if (!x || x->shape.rank > rank) return NULL;
  const int outer_axes = x->shape.rank - (axis < 0 ? -axis : rank - axis);
  if (d->graph->has_open_sizes && outer_axes > 0 && sn__shape_product(&x->shape, 0, outer_axes) != 1)
    return NULL;
  return sn__is_ordinary_constant(x) ? x : NULL;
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

/* The op's weights times a factor for each channel, or NULL if that would leave the safe range. */
static sn_tensor *scaled_weights(const draft *d, sn_tensor *factor) {
  sn_scope *scope = &d->graph->scope;
  sn_tensor *weights = d->in[d->form->scale];
  if (is_norm(d)) {
    if (!weights) return factor;
    return sn__can_scale(d->graph, weights, factor, false) ? sn_mul(scope, weights, factor) : NULL;
  }
  const int along = weight_axis(d);
  if (along == NONE) return NULL;
  sn_axes others = {0};
  for (int axis = 0; axis < weights->shape.rank; axis++)
    if (axis != along) others.axes[others.count++] = axis;
  sn_tensor *peaks = sn_reduce(scope, SN_REDUCE_ABS_MAX, weights, others, NULL);
  if (!sn__can_scale(d->graph, peaks, factor, is_conv(d))) return NULL;
  return sn_binary_along(scope, SN_BINARY_MUL, weights, factor, SN_AXES(along));
}

static bool is_variable(const sn_tensor *x) {
  return x && !x->buffer;
}

static sn_tensor *with_scale(draft *d, sn_binary_op code, sn_tensor *x) {
  sn_scope *scope = &d->graph->scope;
  const int scale = d->form->scale, bias = d->form->bias;
  if (d->must_be_exact || has(d, d->form->residual) || is_variable(x) || is_variable(d->in[scale]) ||
      is_variable(d->in[bias]))
    return NULL;
  sn_tensor *factor = as_coefficient(d, code == SN_BINARY_DIV ? sn_reciprocal(scope, x) : x);
  if (!factor || (d->in[bias] && !sn__can_scale(d->graph, d->in[bias], factor, true))) return NULL;
  d->in[scale] = scaled_weights(d, factor);
  if (!d->in[scale]) return NULL;
  if (d->in[bias]) d->in[bias] = sn_mul(scope, d->in[bias], factor);
  return submit(d);
}

static sn_tensor *with_offset(draft *d, sn_binary_op code, sn_tensor *x) {
  sn_scope *scope = &d->graph->scope;
  const int bias = d->form->bias;
  const bool has_residual = has(d, d->form->residual);
  if (has_residual && d->graph->has_open_sizes) return NULL;
  if (d->must_be_exact) return NULL; /* a kernel may add the bias before it has finished the sum */
  sn_tensor *offset = !d->in[bias] || sn__is_ordinary_constant(d->in[bias]) ? as_coefficient(d, x) : NULL;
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

static sn_tensor *peak_of(const draft *d, sn_tensor *x) {
  sn_scope *scope = &d->graph->scope;
  return sn_reduce(scope, SN_REDUCE_ABS_MAX, sn_reshape(scope, x, SN_SHAPE(x->count)), SN_AXES(0), NULL);
}

/* With open sizes, equal shapes may be an accident. A matmul then takes any residual of its rank, since it
 * can broadcast one. */
static bool suits_as_residual(const draft *d, sn_tensor *x) {
  const sn_shape *result = &d->node->out[0]->shape;
  if (x->buffer && !sn__is_ordinary_constant(peak_of(d, x))) return false;
  if (!d->graph->has_open_sizes) return sn__shape_equal(&x->shape, result);
  return d->form->cls == &sn__matmul_class && x->shape.rank == result->rank;
}

static sn_tensor *with_residual(draft *d, sn_tensor *x) {
  if (d->form->residual == NONE || has(d, d->form->residual) || !suits_as_residual(d, x)) return NULL;
  d->in[d->form->residual] = without_zero_channels(d, x);
  return submit(d);
}

static sn_tensor *with_binary(draft *d, sn_binary_op code, sn_tensor *x, bool comes_first) {
  if (code == SN_BINARY_MUL || (code == SN_BINARY_DIV && comes_first)) return with_scale(d, code, x);
  if (code == SN_BINARY_SUB && comes_first) return with_offset(d, code, x);
  if (code == SN_BINARY_PRELU && comes_first && d->form->slope != NONE) {
    d->in[d->form->slope] = per_channel(d, x);
    return d->in[d->form->slope] ? submit(d) : NULL;
  }
  if (code != SN_BINARY_ADD) return NULL;
  sn_tensor *fused = with_offset(d, code, x);
  return fused ? fused : with_residual(d, x);
}

/* For a convolution that has its activation. */
static sn_tensor *with_last_scale(draft *d, sn_binary_op code, sn_tensor *x) {
  sn_scope *scope = &d->graph->scope;
  sn_tensor *values = code == SN_BINARY_MUL || code == SN_BINARY_ADD ? per_channel(d, x) : NULL;
  if (!values || d->must_be_exact) return NULL;
  sn_tensor *ones = sn_constant(scope, SN_F32, SN_SHAPE(2, 1), (const float[]){1, 0});
  sn_tensor *rows = d->in[SN__CONV_AFTER] ? d->in[SN__CONV_AFTER] : ones;
  if (code == SN_BINARY_MUL && !sn__can_scale(d->graph, rows, values, true)) return NULL;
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
    if (!sn__swaps_last_axes(transpose)) continue;
    if (transpose->op->view_offset >= 0 && !d->graph->has_open_sizes) continue;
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
  if (sn__op_as_activation(node->op, &activation) && !sn__needs_denormals(activation) &&
      open_draft(graph, sn__sole_producer(graph, node->in[0], NULL), &d) && !is_activated(&d)) {
    *activation_of(&d) = activation;
    return submit(&d);
  }
  if (node->op->cls != &sn__binary_class) return NULL;
  sn_binary_op code = *(const sn_binary_op *)node->op->params;
  sn_tensor *result = NULL;
  for (int side = 0; !result && side < 2 && sn__as_binary(node, code); side++) {
    if (!open_draft(graph, sn__sole_producer(graph, node->in[side], NULL), &d)) continue;
    d.must_be_exact = sn__must_be_exact(graph, node->out[0]);
    if (!is_activated(&d))
      result = with_binary(&d, code, node->in[!side], side == 0);
    else if (is_conv(&d))
      result = with_last_scale(&d, code, node->in[!side]);
  }
  return result;
}

void sn__pass_epilogue(sn__graph *graph, sn__node *node) {
  sn__graph_replace(graph, node->out[0], fused(graph, node));
}
