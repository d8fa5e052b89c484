/* Checks an integer convolution's operands against its parameters. */
#include "kernels/ops/int8/algorithm.h"
#include "kernels/simd/activation.h"

static const char *const names[SN__INT8_INPUTS] = {"x",      "x_scale", "x_zero", "w",    "w_scale",
                                                   "w_zero", "y_scale", "y_zero", "bias", "the residual"};

static bool expect(sn__op *op, int index, sn__dtypes types) {
  return sn__op_expect_type(op, index, names[index], types);
}

static sn_dtype result_type(const sn__op *op, const sn__int8_conv_params *p) {
  if (p->dtype) return p->dtype;
  if (op->in[SN__INT8_Y_ZERO].dtype) return op->in[SN__INT8_Y_ZERO].dtype;
  if (op->in[SN__INT8_Y_SCALE].dtype) return SN_U8;
  return op->in[SN__INT8_X_SCALE].dtype || op->in[SN__INT8_W_SCALE].dtype ? SN_F32 : SN_I32;
}

static bool check_types(sn__op *op, const sn__int8_conv_params *p, sn_dtype result) {
  if (!expect(op, SN__INT8_X, SN__CODE_TYPES) || !expect(op, SN__INT8_W, SN__CODE_TYPES) ||
      !expect(op, SN__INT8_X_ZERO, SN__TYPE(op->in[SN__INT8_X].dtype)) ||
      !expect(op, SN__INT8_W_ZERO, SN__TYPE(op->in[SN__INT8_W].dtype)) ||
      !expect(op, SN__INT8_Y_ZERO, SN__CODE_TYPES) || !expect(op, SN__INT8_X_SCALE, SN__TYPE(SN_F32)) ||
      !expect(op, SN__INT8_W_SCALE, SN__TYPE(SN_F32)) || !expect(op, SN__INT8_Y_SCALE, SN__TYPE(SN_F32)) ||
      !expect(op, SN__INT8_BIAS, SN__TYPE(SN_I32) | (result == SN_I32 ? 0 : SN__TYPE(SN_F32))) ||
      !expect(op, SN__INT8_RESIDUAL, SN__TYPE(p->residual.dtype)))
    return false;
  if (sn__dtype_in(result, SN__CODE_TYPES)) return expect(op, SN__INT8_Y_ZERO, SN__TYPE(result));
  if (result != SN_I32 && result != SN_F32)
    return sn__reject(op, SN_ERROR_TYPE, "the result must be f32, i8, i32 or u8");
  if (op->in[SN__INT8_Y_SCALE].dtype || op->in[SN__INT8_Y_ZERO].dtype)
    return sn__reject(op, SN_ERROR_ARGUMENT, "a result of %s takes no y_scale or y_zero",
                      sn_dtype_name(result));
  if (result == SN_I32 && (op->in[SN__INT8_X_SCALE].dtype || op->in[SN__INT8_W_SCALE].dtype ||
                           p->activation.op != SN_UNARY_IDENTITY))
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

static bool check_weights(sn__op *op, const sn__int8_conv_params *p, sn__int8_conv *conv) {
  const sn_shape *x = &op->in[SN__INT8_X].shape, *w = &op->in[SN__INT8_W].shape;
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

static bool check_single(sn__op *op, int index) {
  const sn__operand *operand = &op->in[index];
  if (!operand->dtype || operand->count == 1) return true;
  return sn__reject(op, SN_ERROR_SHAPE, "%s is %s, but must have one element", names[index],
                    sn__shape_text(&operand->shape).text);
}

static bool check_by_filter(sn__op *op, int index, int64_t filters) {
  const sn__operand *operand = &op->in[index];
  if (!operand->dtype || (operand->shape.rank == 1 && operand->count == filters) ||
      (index != SN__INT8_BIAS && operand->count == 1))
    return true;
  return sn__reject(op, SN_ERROR_SHAPE, "%s is %s, but w has %" PRId64 " filters", names[index],
                    sn__shape_text(&operand->shape).text, filters);
}

static bool check_residual(sn__op *op, sn_layout layout) {
  const sn__operand *residual = &op->in[SN__INT8_RESIDUAL];
  if (!residual->dtype || (layout == SN_NHWC && sn__shape_equal(&residual->shape, &op->out[0].shape)))
    return true;
  return sn__reject(op, SN_ERROR_SHAPE, "the residual is %s, but the result is %s",
                    sn__shape_text(&residual->shape).text, sn__shape_text(&op->out[0].shape).text);
}

bool sn__int8_conv_check(sn__op *op, sn__int8_conv *conv) {
  const sn__int8_conv_params *p = op->params;
  conv->dtype = result_type(op, p);
  if (!check_types(op, p, conv->dtype) || !check_options(op, p) || !check_weights(op, p, conv)) return false;
  const int64_t filters = conv->out_channels, pixels = conv->geometry.out_pixels;
  conv->plane = p->output_layout == SN_NCHW && filters > 1 && pixels > 1 ? pixels : 0;
  return check_single(op, SN__INT8_X_SCALE) && check_single(op, SN__INT8_X_ZERO) &&
         check_single(op, SN__INT8_Y_SCALE) && check_single(op, SN__INT8_Y_ZERO) &&
         check_by_filter(op, SN__INT8_W_SCALE, filters) && check_by_filter(op, SN__INT8_W_ZERO, filters) &&
         check_by_filter(op, SN__INT8_BIAS, filters) &&
         sn__op_output(op, 0, p->table.dtype ? p->table.dtype : conv->dtype,
                       sn__geometry_output(&conv->geometry, filters, p->output_layout)) &&
         check_residual(op, p->output_layout);
}
