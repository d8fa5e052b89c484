/* The integer convolution's class, which picks an algorithm, and its public function. */
#include "kernels/ops/int8/depthwise.h"
#include "kernels/ops/movement/movement.h"

static bool read_channels_last(sn__op *op, sn__int8_conv *conv) {
  const sn__int8_conv_params *p = op->params;
  sn__operand *x = &op->in[SN__INT8_X];
  x->takes_pitch = p->input_layout == SN_NHWC;
  conv->pixel_stride = x->takes_pitch ? x->pitch : conv->geometry.channels;
  if (x->takes_pitch || conv->geometry.channels < 2 || conv->geometry.in_pixels < 2) return true;
  const sn_axes perm = sn__to_channels_last(x->shape.rank);
  return sn__op_pack(op, SN__INT8_X, &sn__transpose_class, &perm, sizeof perm);
}

static bool plan_algorithm(sn__op *op, sn__int8_conv *conv) {
  if (sn__int8_suits_depthwise(conv)) return sn__int8_plan_depthwise(op, conv);
  const int side = sn__int8_winograd_side(op, conv);
  return side ? sn__int8_plan_winograd(op, conv, side) : sn__int8_plan_direct(op, conv);
}

static bool plan(sn__op *op) {
  sn__int8_conv *conv = op->state;
  conv->params = op->params;
  conv->x_type = op->in[SN__INT8_X].dtype;
  if (!sn__int8_conv_check(op, conv, &op->in[SN__INT8_X].shape) ||
      !sn__op_output(op, 0, sn__int8_result_type(conv), sn__int8_result_shape(conv)))
    return false;
  if (!op->out[0].count) return true;
  op->takes_pitch = conv->params->output_layout == SN_NHWC;
  op->in[SN__INT8_RESIDUAL].takes_pitch = true;
  if (!read_channels_last(op, conv) || !plan_algorithm(op, conv)) return false;
  op->scratch_bytes = sn__size_add(op->scratch_bytes, sn__int8_epilogue_bytes(conv));
  return true;
}

static void run(const sn__tile *tile) {
  const sn__int8_conv *conv = tile->op->state;
  sn__int8_epilogue epilogue;
  sn__int8_epilogue_begin(&epilogue, tile, conv, tile->scratch);
  conv->run(conv, &epilogue);
}

const sn__op_class sn__int8_conv_class = {.name = "quantised_conv",
                                          .flags = SN__OP_IS_PRODUCT,
                                          .optional_inputs = ~(SN__BIT(SN__INT8_X) | SN__BIT(SN__INT8_W)),
                                          .state_size = sizeof(sn__int8_conv),
                                          .plan = plan,
                                          .run = run};

sn_tensor *sn_quantised_conv(sn_scope *scope, sn_tensor *x, sn_tensor *w, sn_tensor *bias,
                             const sn_window *window, const sn_quantised_conv_options *options) {
  sn_quantised_conv_options o;
  if (!sn__scope_options(scope, sn__int8_conv_class.name, &o, sizeof o, options)) return NULL;
  sn__int8_conv_params params = {.groups = o.groups ? o.groups : 1,
                                 .input_layout = o.input_layout,
                                 .output_layout = o.output_layout,
                                 .dtype = o.dtype,
                                 .activation = o.activation};
  if (window) params.window = *window;
  return sn__submit(scope, &sn__int8_conv_class, &params, sizeof params,
                    SN__INPUTS(x, o.x_scale, o.x_zero_point, w, o.w_scale, o.w_zero_point, o.y_scale,
                               o.y_zero_point, bias, NULL));
}
