/* Makes integer convolutions, and grows their epilogues one node at a time. */
#include "kernels/ops/conv/conv.h"
#include "kernels/dispatch/cast.h"
#include "kernels/simd/activation.h"
#include "model/passes/int8/rewrites.h"

#include <string.h>

static sn__int8_draft draft_of(const sn__node *conv, bool is_wrapped) {
  sn__int8_draft draft = {.params = *(const sn__int8_conv_params *)conv->op->params,
                          .is_wrapped = is_wrapped};
  memcpy(draft.in, conv->in, sizeof draft.in);
  if (!draft.params.dtype) draft.params.dtype = conv->out[0]->dtype;
  return draft;
}

bool sn__draft_conv(const sn__graph *graph, const sn_tensor *x, sn__int8_draft *draft) {
  const sn__node *transpose = sn__producer(graph, x, &sn__transpose_class);
  const bool is_wrapped = transpose && transpose->is_provisional;
  const sn__node *conv = is_wrapped ? sn__sole_producer(graph, transpose->in[0], &sn__int8_conv_class)
                                    : sn__producer(graph, x, &sn__int8_conv_class);
  if (conv) *draft = draft_of(conv, is_wrapped);
  return conv != NULL;
}

sn_tensor *sn__submit_draft(sn__graph *graph, const sn__int8_draft *draft) {
  sn_tensor *y = sn__submit(&graph->scope, &sn__int8_conv_class, &draft->params, sizeof draft->params,
                            draft->in, SN__INT8_INPUTS);
  return draft->is_wrapped ? sn__channels_first(graph, y) : y;
}

/* Making one */

/* A pad of the spatial axes of an SN_NCHW image with its zero point is the window's own. */
static void take_pad(const sn__graph *graph, sn__int8_draft *draft) {
  const sn__node *padding = sn__producer(graph, draft->in[SN__INT8_X], &sn__pad_class);
  sn_window window = draft->params.window;
  sn__quantiser x;
  if (!padding || (padding->op->input_count > 1 && padding->in[1]) ||
      !sn__read_quantiser(draft->in[SN__INT8_X_SCALE], draft->in[SN__INT8_X_ZERO], &x) ||
      (window.auto_pad != SN_AUTO_PAD_NONE && window.auto_pad != SN_AUTO_PAD_VALID))
    return;
  const sn__pad_params *pad = padding->op->params;
  if (pad->mode != SN_PAD_CONSTANT || pad->value.bytes[0] != (unsigned char)x.zero) return;
  for (int axis = 0; axis < padding->in[0]->shape.rank; axis++) {
    const int64_t before = pad->before[axis], after = pad->after[axis];
    if (before < 0 || after < 0 || (axis < 2 && (before || after))) return;
    if (axis < 2) continue;
    window.pads_begin[axis - 2] += before;
    window.pads_end[axis - 2] += after;
  }
  window.auto_pad = SN_AUTO_PAD_NONE;
  draft->params.window = window;
  draft->in[SN__INT8_X] = padding->in[0];
}

static sn_tensor *submit_channels_last(sn__graph *graph, sn__int8_draft *draft) {
  if (draft->params.input_layout == SN_NCHW) {
    take_pad(graph, draft);
    draft->in[SN__INT8_X] = sn__channels_last(graph, draft->in[SN__INT8_X]);
  }
  draft->is_wrapped = draft->params.output_layout == SN_NCHW;
  draft->params.input_layout = draft->params.output_layout = SN_NHWC;
  return sn__submit_draft(graph, draft);
}

/* The sums of a ConvInteger go on to ops on f32 that are channels-first, so it stays that way too. */
sn_tensor *sn__conv_channels_last(sn__graph *graph, const sn__node *conv) {
  sn__int8_draft draft = draft_of(conv, false);
  if (!sn__dtype_in(draft.params.dtype, SN__CODE_TYPES) || draft.params.output_layout == SN_NHWC) return NULL;
  return submit_channels_last(graph, &draft);
}

/* Takes a dequantiser's three inputs, if it has one scale, or where allowed one for each filter. */
static bool take_codes(const sn__graph *graph, const sn_tensor *x, bool by_filter, sn_tensor **in) {
  const sn__node *node = sn__producer(graph, x, &sn__dequantise_class);
  if (!node || x->dtype != SN_F32 || node->in[SN__QUANTISE_SCALE]->dtype != SN_F32 ||
      !sn__dtype_in(node->in[SN__QUANTISE_X]->dtype, SN__CODE_TYPES))
    return false;
  const int axis = sn__granularity_of(node->op)->axis;
  if (axis >= 0 && (!by_filter || axis > 0 || ((const sn__quantise_params *)node->op->params)->block_size))
    return false;
  memcpy(in, node->in, SN__QUANTISE_INPUTS * sizeof *in);
  return true;
}

sn_tensor *sn__conv_on_codes(sn__graph *graph, const sn__node *conv) {
  const sn__conv_params *p = conv->op->params;
  for (int i = SN__CONV_BIAS + 1; i < conv->op->input_count; i++)
    if (conv->in[i]) return NULL;
  sn__int8_draft draft = {.params = {.window = p->window,
                                     .groups = p->groups,
                                     .input_layout = p->input_layout,
                                     .output_layout = p->output_layout,
                                     .dtype = SN_F32,
                                     .activation = p->activation}};
  if (p->weight_layout != SN_OIHW || p->fill != SN__FILL_ZERO ||
      !take_codes(graph, conv->in[SN__CONV_X], false, draft.in + SN__INT8_X) ||
      !take_codes(graph, conv->in[SN__CONV_W], true, draft.in + SN__INT8_W))
    return NULL;
  draft.in[SN__INT8_BIAS] = sn__with_codes_folded(graph, conv->in[SN__CONV_BIAS]);
  return submit_channels_last(graph, &draft);
}

/* Growing its epilogue */

static bool draft_sole(const sn__graph *graph, const sn_tensor *x, sn__int8_draft *draft) {
  return sn__uses(graph, x) == 1 && sn__draft_conv(graph, x, draft);
}

static bool ends_with_bias(const sn__int8_draft *draft) {
  return !draft->in[SN__INT8_RESIDUAL] && draft->params.activation.op == SN_UNARY_IDENTITY;
}

/* If `x` has one element for each channel of `y`, the result of the draft, those as a vector. */
static sn_tensor *by_channel(sn__graph *graph, const sn__int8_draft *draft, const sn_tensor *y,
                             sn_tensor *x) {
  const int64_t channels = draft->in[SN__INT8_W]->shape.dims[0];
  const bool is_first = draft->is_wrapped || draft->params.output_layout == SN_NCHW;
  const int axis = x->shape.rank - (is_first ? y->shape.rank - 1 : 1);
  if (x->count != channels || (channels > 1 && (axis < 0 || x->shape.dims[axis] != channels))) return NULL;
  return sn_reshape(&graph->scope, x, SN_SHAPE(channels));
}

/* Sums that have no scale yet take any, which is how ConvInteger's get theirs. Others take only constants,
 * such as a batch norm's, which fold into those that they have. */
static bool take_scale(sn__graph *graph, sn__int8_draft *draft, const sn_tensor *y, sn_tensor *factor) {
  sn_tensor **scale = &draft->in[SN__INT8_W_SCALE], **bias = &draft->in[SN__INT8_BIAS];
  const bool scales_bias = *bias && (*bias)->dtype == SN_F32;
  if (y->dtype != SN_F32 || !ends_with_bias(draft)) return false;
  if ((*scale && !(*scale)->buffer) || (scales_bias && !(*bias)->buffer)) return false;
  factor =
      factor->count == 1 ? sn_reshape(&graph->scope, factor, SN_SCALAR) : by_channel(graph, draft, y, factor);
  if (!factor) return false;
  if ((*scale || scales_bias || draft->in[SN__INT8_X_SCALE]) && !sn__is_ordinary_constant(factor))
    return false;
  *scale = *scale ? sn_mul(&graph->scope, *scale, factor) : factor;
  if (scales_bias) *bias = sn_mul(&graph->scope, *bias, factor);
  return true;
}

static bool take_bias(sn__graph *graph, sn__int8_draft *draft, const sn_tensor *y, sn_tensor *term) {
  sn_tensor **bias = &draft->in[SN__INT8_BIAS];
  if (!ends_with_bias(draft) || (*bias && (*bias)->dtype != term->dtype)) return false;
  term = by_channel(graph, draft, y, term);
  if (term) *bias = *bias ? sn_add(&graph->scope, *bias, term) : term;
  return term != NULL;
}

static bool take_residual(sn__graph *graph, sn__int8_draft *draft, const sn_tensor *y, sn_tensor *residual) {
  if (y->dtype != SN_F32 || draft->params.output_layout != SN_NHWC || !ends_with_bias(draft) ||
      !sn__shape_equal(&y->shape, &residual->shape))
    return false;
  sn_tensor *codes = sn__codes_of(graph, residual, &draft->params.residual);
  if (!codes) draft->params.residual = (sn__quantiser){.dtype = SN_F32, .scale = 1};
  if (codes) residual = codes;
  draft->in[SN__INT8_RESIDUAL] = draft->is_wrapped ? sn__channels_last(graph, residual) : residual;
  return true;
}

/* Whether `x` is a convolution's codes dequantised again. If so the draft gives `x` itself, by rounding. */
static bool draft_rounded(const sn__graph *graph, const sn_tensor *x, sn__int8_draft *draft) {
  sn__quantiser read, written;
  const sn_tensor *codes = sn__codes_of(graph, x, &read);
  float low, high;
  if (!codes || sn__uses(graph, x) != 1 || !draft_sole(graph, codes, draft) || draft->params.table.dtype ||
      draft->in[SN__INT8_RESIDUAL] ||
      !sn__read_quantiser(draft->in[SN__INT8_Y_SCALE], draft->in[SN__INT8_Y_ZERO], &written) ||
      read.scale != written.scale || read.zero != written.zero ||
      !sn__activation_is_clamp(draft->params.activation, &low, &high))
    return false;
  draft->params.step = read.scale;
  draft->params.rounding = sn__steps_within(read, low, high);
  draft->params.activation = (sn_activation){0};
  draft->params.dtype = SN_F32;
  draft->in[SN__INT8_Y_SCALE] = draft->in[SN__INT8_Y_ZERO] = NULL;
  return true;
}

static bool take_operand(sn__graph *graph, sn_binary_op op, sn_tensor *y, sn_tensor *other,
                         sn__int8_draft *draft) {
  if (y->dtype != other->dtype || sn__dtype_in(y->dtype, SN__CODE_TYPES)) return false;
  if (op == SN_BINARY_MUL) return draft_sole(graph, y, draft) && take_scale(graph, draft, y, other);
  if (op != SN_BINARY_ADD) return false;
  if (draft_sole(graph, y, draft))
    return take_bias(graph, draft, y, other) || take_residual(graph, draft, y, other);
  return draft_rounded(graph, y, draft) && take_residual(graph, draft, y, other);
}

sn_tensor *sn__join_conv(sn__graph *graph, const sn__node *node) {
  const sn__op *op = node->op;
  sn__int8_draft draft;
  sn_activation activation;
  if (op->cls == &sn__binary_class) {
    for (int side = 0; side < 2; side++)
      if (take_operand(graph, *(const sn_binary_op *)op->params, node->in[side], node->in[!side], &draft))
        return sn__submit_draft(graph, &draft);
    return NULL;
  }
  if (sn__dtype_in(node->in[0]->dtype, SN__CODE_TYPES) || !draft_sole(graph, node->in[0], &draft))
    return NULL;
  if (op->cls == &sn__cast_class && draft.params.dtype == SN_I32 && node->out[0]->dtype == SN_F32)
    draft.params.dtype = SN_F32;
  else if (sn__op_as_activation(op, &activation) && draft.params.activation.op == SN_UNARY_IDENTITY)
    draft.params.activation = activation;
  else
    return NULL;
  return sn__submit_draft(graph, &draft);
}

/* Joining two */

sn_tensor *sn__join_expansion(sn__graph *graph, const sn__node *depthwise) {
  const sn__node *expand = sn__sole_producer(graph, depthwise->in[SN__INT8_X], &sn__int8_conv_class);
  sn__quantiser between;
  if (!expand || !sn__int8_are_separable(expand->op, depthwise->op) ||
      !sn__read_quantiser(expand->in[SN__INT8_Y_SCALE], NULL, &between))
    return NULL;
  const sn__int8_draft first = draft_of(expand, false), second = draft_of(depthwise, false);
  const sn__int8_separable_params params = {.steps = {first.params, second.params}};
  sn_tensor *in[SN__INT8_STEPS * SN__INT8_INPUTS];
  memcpy(in, first.in, sizeof first.in);
  memcpy(in + SN__INT8_INPUTS, second.in, sizeof second.in);
  in[SN__INT8_INPUTS + SN__INT8_X] = NULL;
  return sn__submit(&graph->scope, &sn__int8_separable_class, &params, sizeof params, in,
                    SN__INT8_STEPS * SN__INT8_INPUTS);
}
