/* Checks an integer convolution's operands against its parameters. */
#include "kernels/ops/int8/algorithm.h"
#include "kernels/simd/activation.h"

static const char *const names[SN__INT8_INPUTS] = {"x",       "x_scale",      "x_zero_point", "w",
                                                   "w_scale", "w_zero_point", "y_scale",      "y_zero_point",
                                                   "bias",    "the residual"};

static bool expect(sn__op *op, const sn__int8_conv *conv, int index, sn__dtypes types) {
  return sn__op_expect_type(op, conv->first_input + index, names[index], types);
}

static sn_dtype result_type(const sn__operand *in, const sn__int8_conv_params *p) {
  if (p->dtype) return p->dtype;
  if (in[SN__INT8_Y_ZERO].dtype) return in[SN__INT8_Y_ZERO].dtype;
  if (in[SN__INT8_Y_SCALE].dtype) return SN_U8;
  return in[SN__INT8_X_SCALE].dtype || in[SN__INT8_W_SCALE].dtype ? SN_F32 : SN_I32;
}

static bool check_types(sn__op *op, const sn__int8_conv *conv) {
  const sn__operand *in = op->in + conv->first_input;
  const sn__int8_conv_params *p = conv->params;
  const sn_dtype result = conv->dtype;
  if (!expect(op, conv, SN__INT8_X, SN__CODE_TYPES) || !expect(op, conv, SN__INT8_W, SN__CODE_TYPES) ||
      !expect(op, conv, SN__INT8_X_ZERO, SN__TYPE(conv->x_type)) ||
      !expect(op, conv, SN__INT8_W_ZERO, SN__TYPE(in[SN__INT8_W].dtype)) ||
      !expect(op, conv, SN__INT8_Y_ZERO, SN__CODE_TYPES) ||
      !expect(op, conv, SN__INT8_X_SCALE, SN__TYPE(SN_F32)) ||
      !expect(op, conv, SN__INT8_W_SCALE, SN__TYPE(SN_F32)) ||
      !expect(op, conv, SN__INT8_Y_SCALE, SN__TYPE(SN_F32)) ||
      !expect(op, conv, SN__INT8_BIAS, SN__TYPE(SN_I32) | (result == SN_I32 ? 0 : SN__TYPE(SN_F32))) ||
      !expect(op, conv, SN__INT8_RESIDUAL, SN__TYPE(p->residual.dtype)))
    return false;
  if (sn__dtype_in(result, SN__CODE_TYPES)) return expect(op, conv, SN__INT8_Y_ZERO, SN__TYPE(result));
  if (result != SN_I32 && result != SN_F32)
    return sn__reject(op, SN_ERROR_TYPE, "the result must be f32, i8, i32 or u8");
  if (in[SN__INT8_Y_SCALE].dtype || in[SN__INT8_Y_ZERO].dtype)
    return sn__reject(op, SN_ERROR_ARGUMENT, "a result of %s takes no y_scale or y_zero_point",
                      sn_dtype_name(result));
  if (result == SN_I32 &&
      (in[SN__INT8_X_SCALE].dtype || in[SN__INT8_W_SCALE].dtype || p->activation.op != SN_UNARY_IDENTITY))
    return sn__reject(op, SN_ERROR_ARGUMENT, "a result of i32 takes no scale or activation");
  return true;
}

static bool check_options(sn__op *op, const sn__int8_conv_params *p) {
  const char *fault = sn__activation_fault(p->activation);
  if (fault) return sn__reject(op, SN_ERROR_ARGUMENT, "%s", fault);
  if (p->groups < 1)
    return sn__reject(op, SN_ERROR_ARGUMENT, "there cannot be %" PRId64 " groups", p->groups);
  return sn__op_expect_layout(op, p->output_layout);
}

static bool check_weights(sn__op *op, sn__int8_conv *conv, const sn_shape *x) {
  const sn__int8_conv_params *p = conv->params;
  const sn_shape *w = &op->in[conv->first_input + SN__INT8_W].shape;
  if (w->rank != x->rank)
    return sn__reject(op, SN_ERROR_SHAPE, "x is %s and w is %s, but they need the same rank",
                      sn__shape_text(x).text, sn__shape_text(w).text);
  if (!sn__window_resolve(op, &p->window, x, p->input_layout, w->dims + 2, false, &conv->geometry))
    return false;
  if (w->dims[0] % p->groups)
    return sn__reject(op, SN_ERROR_SHAPE,
                      "the %" PRId64 " filters of w do not divide into %" PRId64 " groups", w->dims[0],
                      p->groups);
  conv->groups = p->groups;
  conv->group_in = w->dims[1];
  conv->group_out = w->dims[0] / p->groups;
  conv->out_channels = w->dims[0];
  const int64_t expected = sn__size_mul(p->groups, conv->group_in);
  if (conv->geometry.channels == expected) return true;
  return sn__reject(op, SN_ERROR_SHAPE, "x has %" PRId64 " channels but w, which is %s, expects %" PRId64,
                    conv->geometry.channels, sn__shape_text(w).text, expected);
}

static bool check_single(sn__op *op, const sn__int8_conv *conv, int index) {
  const sn__operand *operand = &op->in[conv->first_input + index];
  if (!operand->dtype || operand->count == 1) return true;
  return sn__reject(op, SN_ERROR_SHAPE, "%s has the shape %s, but must have one element", names[index],
                    sn__shape_text(&operand->shape).text);
}

static bool check_by_filter(sn__op *op, const sn__int8_conv *conv, int index) {
  const sn__operand *operand = &op->in[conv->first_input + index];
  const int64_t filters = conv->out_channels;
  if (!operand->dtype || (operand->shape.rank == 1 && operand->count == filters) ||
      (index != SN__INT8_BIAS && operand->count == 1))
    return true;
  return sn__reject(op, SN_ERROR_SHAPE, "%s has the shape %s, but w has %" PRId64 " filters", names[index],
                    sn__shape_text(&operand->shape).text, filters);
}

static bool check_residual(sn__op *op, const sn__int8_conv *conv) {
  const sn__operand *residual = &op->in[conv->first_input + SN__INT8_RESIDUAL];
  const sn_shape result = sn__int8_result_shape(conv);
  if (!residual->dtype ||
      (conv->params->output_layout == SN_NHWC && sn__shape_equal(&residual->shape, &result)))
    return true;
  return sn__reject(op, SN_ERROR_SHAPE, "the residual is %s, but the result is %s",
                    sn__shape_text(&residual->shape).text, sn__shape_text(&result).text);
}

static double epilogue_cycles(const sn__operand *in, const sn__int8_conv *conv) {
  const double pass_cycles = 0.3; /* for an element, in each of the vector passes over a tile */
  const sn__int8_conv_params *p = conv->params;
  const int extras = (in[SN__INT8_RESIDUAL].dtype != 0) + (p->table.dtype != 0) + (conv->plane != 0);
  return pass_cycles * (1 + extras) +
         (p->activation.op == SN_UNARY_IDENTITY ? 0 : sn__activation_cycles(p->activation));
}

bool sn__int8_conv_check(sn__op *op, sn__int8_conv *conv, const sn_shape *x) {
  const sn__operand *in = op->in + conv->first_input;
  const sn__int8_conv_params *p = conv->params;
  conv->dtype = result_type(in, p);
  if (!check_types(op, conv) || !check_options(op, p) || !check_weights(op, conv, x)) return false;
  const int64_t pixels = conv->geometry.out_pixels;
  conv->plane = p->output_layout == SN_NCHW && conv->out_channels > 1 && pixels > 1 ? pixels : 0;
  conv->epilogue_cycles = epilogue_cycles(in, conv);
  op->flops += 2 * (double)in[SN__INT8_W].count * (double)conv->geometry.batch * (double)pixels;
  return check_single(op, conv, SN__INT8_X_SCALE) && check_single(op, conv, SN__INT8_X_ZERO) &&
         check_single(op, conv, SN__INT8_Y_SCALE) && check_single(op, conv, SN__INT8_Y_ZERO) &&
         check_by_filter(op, conv, SN__INT8_W_SCALE) && check_by_filter(op, conv, SN__INT8_W_ZERO) &&
         check_by_filter(op, conv, SN__INT8_BIAS) && check_residual(op, conv);
}
