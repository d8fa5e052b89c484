#include "kernels/ops/conv/operands.h"
#include "kernels/simd/activation.h"

static bool check_types(sn__op *op) {
  static const char *const names[SN__CONV_INPUTS] = {"x", "w", "bias", "residual", "slope", "the last scale"};
  for (int i = 0; i < SN__CONV_INPUTS; i++)
    if (!sn__op_expect_type(op, i, names[i], SN__SINGLES)) return false;
  return true;
}

static bool check_options(sn__op *op, const sn__conv_params *p, bool transposed) {
  const char *fault = sn__activation_fault(p->activation);
  if (fault) return sn__reject(op, SN_ERROR_ARGUMENT, "%s", fault);
  if (op->in[SN__CONV_SLOPE].dtype && p->activation.op != SN_UNARY_IDENTITY)
    return sn__reject(op, SN_ERROR_ARGUMENT, "an activation and a slope cannot both be set");
  if ((unsigned)p->weight_layout > SN_HWIO)
    return sn__reject(op, SN_ERROR_ARGUMENT, "%d is not a weight layout", (int)p->weight_layout);
  if (p->groups < 1)
    return sn__reject(op, SN_ERROR_ARGUMENT, "there cannot be %" PRId64 " groups", p->groups);
  if (transposed && p->fill != SN__FILL_ZERO)
    return sn__reject(op, SN_ERROR_ARGUMENT, "its pads crop the result, so they take no pad_mode");
  for (int i = 0; i < SN_MAX_WINDOW_RANK; i++) {
    const int64_t padding = p->output_padding[i], size = p->output_size[i];
    if ((padding || size) && !transposed)
      return sn__reject(op, SN_ERROR_ARGUMENT,
                        "only a transposed convolution takes output_padding or output_size");
    if ((padding || size) && i >= op->in[SN__CONV_X].shape.rank - 2)
      return sn__reject(op, SN_ERROR_ARGUMENT,
                        "output_padding or output_size is set for spatial axis %d, which x lacks", i);
    if (padding < 0 || padding > INT32_MAX)
      return sn__reject(op, SN_ERROR_ARGUMENT, "output_padding[%d] is %" PRId64 ", outside 0 to 2^31 - 1", i,
                        padding);
    if (size < 0 || size > SN__MAX_ELEMENTS)
      return sn__reject(op, SN_ERROR_ARGUMENT, "output_size[%d] cannot be %" PRId64, i, size);
  }
  return sn__op_expect_layout(op, p->output_layout);
}

/* Works out one axis of a transposed convolution. `size` is 0 unless the caller asks for one. */
static bool size_transposed(sn__op *op, sn__window_axis *axis, int64_t padding, int64_t size,
                            sn_auto_pad mode) {
  const int64_t full =
      sn__size_add(sn__size_mul(axis->in - 1, axis->stride), sn__window_extent(axis) + padding);
  if (full > SN__MAX_ELEMENTS) return sn__reject(op, SN_ERROR_LIMIT, "the strides make the result too large");
  if (!size && mode != SN_AUTO_PAD_SAME_UPPER && mode != SN_AUTO_PAD_SAME_LOWER) {
    axis->out = full - axis->pad_begin - axis->pad_end;
    if (axis->out >= 0) return true;
    return sn__reject(op, SN_ERROR_SHAPE,
                      "the pads take %" PRId64 " from an axis of the result that has %" PRId64,
                      axis->pad_begin + axis->pad_end, full);
  }
  /* A result that is larger than the kernel can reach grows at its end. */
  axis->out = size ? size : axis->in * axis->stride;
  const int64_t total = sn__max(full - axis->out, 0);
  axis->pad_begin = mode == SN_AUTO_PAD_SAME_UPPER ? total / 2 : total - total / 2;
  axis->pad_end = full - axis->out - axis->pad_begin;
  return true;
}

static bool resolve_window(sn__op *op, const sn__conv_params *p, bool transposed, sn__geometry *g) {
  static const int first_spatial[] = {[SN_OIHW] = 2, [SN_OHWI] = 1, [SN_HWIO] = 0};
  const sn_shape *x = &op->in[SN__CONV_X].shape, *w = &op->in[SN__CONV_W].shape;
  const int64_t *kernel = w->dims + first_spatial[p->weight_layout];
  if (w->rank != x->rank)
    return sn__reject(op, SN_ERROR_SHAPE, "x is %s and w is %s, but they need the same rank",
                      sn__shape_text(x).text, sn__shape_text(w).text);
  if (!transposed) return sn__window_resolve(op, &p->window, x, p->input_layout, kernel, false, g);
  if (!sn__window_check(op, &p->window, x, p->input_layout, kernel, g)) return false;
  g->out_pixels = 1;
  for (int axis = 0, i = g->rank - SN_MAX_WINDOW_RANK; axis < SN_MAX_WINDOW_RANK; axis++, i++) {
    if (!size_transposed(op, &g->axes[axis], i < 0 ? 0 : p->output_padding[i], i < 0 ? 0 : p->output_size[i],
                         p->window.auto_pad))
      return false;
    g->out_pixels = sn__size_mul(g->out_pixels, g->axes[axis].out);
  }
  return true;
}

/* O and I are the weights' axes as sn_weight_layout names them. A transposed convolution reads O. */
static bool resolve_channels(sn__op *op, const sn__conv_params *p, bool transposed, sn__conv *conv) {
  const sn_shape *w = &op->in[SN__CONV_W].shape;
  const int last = w->rank - 1, o = p->weight_layout == SN_HWIO ? last : 0;
  const int i = p->weight_layout == SN_OIHW ? 1 : p->weight_layout == SN_OHWI ? last : last - 1;
  const int innermost_tap = p->weight_layout == SN_OIHW ? last : i - 1;
  if (w->dims[o] % p->groups)
    return sn__reject(op, SN_ERROR_SHAPE,
                      "the %" PRId64 " filters of w do not divide into %" PRId64 " groups", w->dims[o],
                      p->groups);
  const int64_t group_o = w->dims[o] / p->groups;
  conv->groups = p->groups;
  conv->group_in = transposed ? group_o : w->dims[i];
  conv->group_out = transposed ? w->dims[i] : group_o;
  conv->out_channels = sn__size_mul(p->groups, conv->group_out);
  const int64_t expected = sn__size_mul(p->groups, conv->group_in);
  if (conv->geometry.channels != expected)
    return sn__reject(op, SN_ERROR_SHAPE, "x has %" PRId64 " channels but w, which is %s, expects %" PRId64,
                      conv->geometry.channels, sn__shape_text(w).text, expected);

  int64_t strides[SN_MAX_RANK];
  sn__shape_strides(w, strides);
  conv->weights = (sn__weight_strides){.group = group_o * strides[o],
                                       .out = strides[transposed ? i : o],
                                       .in = strides[transposed ? o : i],
                                       .tap = strides[innermost_tap]};
  return true;
}

static bool check_vector(sn__op *op, int index, const char *name, int64_t channels) {
  const sn__operand *vector = &op->in[index];
  if (!vector->dtype || (vector->shape.rank == 1 && vector->count == channels)) return true;
  return sn__reject(op, SN_ERROR_SHAPE, "%s is %s, but the result has %" PRId64 " channels", name,
                    sn__shape_text(&vector->shape).text, channels);
}

static bool check_residual(sn__op *op, sn_layout layout, sn__conv *conv) {
  if (!op->in[SN__CONV_RESIDUAL].dtype) return true;
  const sn_shape *residual = &op->in[SN__CONV_RESIDUAL].shape, *result = &op->out[0].shape;
  if (residual->rank == result->rank) {
    conv->residual_channels = residual->dims[layout == SN_NHWC ? result->rank - 1 : 1];
    sn_shape fitting =
        sn__geometry_output(&conv->geometry, sn__min(conv->residual_channels, conv->out_channels), layout);
    if (sn__shape_equal(residual, &fitting)) return true;
  }
  return sn__reject(op, SN_ERROR_SHAPE, "the residual is %s, but the result is %s",
                    sn__shape_text(residual).text, sn__shape_text(result).text);
}

static bool check_scale(sn__op *op, bool transposed, sn__conv *conv) {
  const sn__geometry *g = &conv->geometry;
  conv->scaled = op->input_count > SN__CONV_SHIFT;
  if (!conv->scaled) return true;
  const sn__operand *scale = &op->in[SN__CONV_SCALE], *shift = &op->in[SN__CONV_SHIFT];
  conv->scale_stride = scale->count == g->channels ? 0 : g->channels;
  if (!transposed && conv->groups == 1 && conv->channel_stride == 1 && sn__is_pointwise(g) &&
      scale->dtype == SN_F32 && scale->count == (conv->scale_stride ? g->batch : 1) * g->channels &&
      (!shift->dtype || (shift->dtype == SN_F32 && shift->count == g->channels)))
    return true;
  return sn__reject(op, SN_ERROR_ARGUMENT, "it cannot scale its input by %s",
                    sn__shape_text(&scale->shape).text);
}

static bool check_input_activation(sn__op *op, bool transposed, sn__conv *conv) {
  const sn_activation activation = ((const sn__conv_params *)op->params)->input_activation;
  conv->input_slope = 1;
  if (conv->scaled || activation.op == SN_UNARY_IDENTITY) return true;
  conv->input_slope = activation.alpha;
  if (!transposed && conv->groups == 1 && conv->geometry.rank == 1 && sn__is_gentle_leak(activation))
    return true;
  return sn__reject(op, SN_ERROR_ARGUMENT, "it cannot apply that activation to its input");
}

bool sn__conv_check(sn__op *op, bool transposed, sn__conv *conv) {
  const sn__conv_params *p = op->params;
  const sn__geometry *g = &conv->geometry;
  if (!check_types(op) || !check_options(op, p, transposed) ||
      !resolve_window(op, p, transposed, &conv->geometry) || !resolve_channels(op, p, transposed, conv) ||
      !sn__op_output(op, 0, op->in[SN__CONV_X].given,
                     sn__geometry_output(g, conv->out_channels, p->output_layout)) ||
      !check_vector(op, SN__CONV_BIAS, "bias", conv->out_channels) ||
      !check_vector(op, SN__CONV_SLOPE, "slope", conv->out_channels) ||
      !check_residual(op, p->output_layout, conv))
    return false;
  if (op->in[SN__CONV_AFTER].dtype &&
      !sn__shape_equal(&op->in[SN__CONV_AFTER].shape, &SN_SHAPE(2, conv->out_channels)))
    return sn__reject(op, SN_ERROR_SHAPE, "the last scale does not fit the result");
  const bool planar = p->input_layout == SN_NCHW && g->channels > 1 && g->in_pixels > 1;
  conv->isa = op->isa;
  conv->fill = p->fill;
  op->in[SN__CONV_X].takes_pitch = p->input_layout == SN_NHWC;
  op->in[SN__CONV_RESIDUAL].takes_pitch = p->output_layout == SN_NHWC;
  conv->pixel_stride = planar ? 1 : p->input_layout == SN_NHWC ? op->in[SN__CONV_X].pitch : g->channels;
  conv->image_stride = sn__size_mul(g->in_pixels, planar ? g->channels : conv->pixel_stride);
  conv->channel_stride = planar ? g->in_pixels : 1;
  conv->epilogue_cycles = p->activation.op == SN_UNARY_IDENTITY ? 0 : sn__activation_cycles(p->activation);
  return check_scale(op, transposed, conv) && check_input_activation(op, transposed, conv);
}
