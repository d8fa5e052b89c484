#include "kernels/ops/conv/operands.h"
#include "kernels/ops/movement/movement.h"
#include "kernels/simd/activation.h"
#include "kernels/simd/move.h"
#include "kernels/simd/pixels.h"

#include <math.h>

/* Pixels to a unit, where they are only filled or transposed. */
enum { UNIT = 64 };

/* With more filters for each input channel, a matrix product fills its vectors. */
enum { MOST_MULTIPLIER = 7 };

bool sn__conv_only_clamps(const sn__epilogue *epilogue, float *low, float *high) {
  if (!epilogue->residual && !epilogue->slope && !epilogue->after)
    return sn__activation_is_clamp(epilogue->activation, low, high);
  *low = -INFINITY;
  *high = INFINITY;
  return false;
}

void sn__conv_finish(const sn__conv *conv, const sn__conv_data *data, int64_t pixel, int64_t pixels,
                     sn__span channels) {
  sn__epilogue epilogue = sn__conv_epilogue_at(data, pixel, 0);
  epilogue.bias = NULL;
  float *y = data->y + pixel * data->pitch;
  /* Dense pixels that all get the same treatment are one long row, which fills the vectors. */
  if (channels.end - channels.begin == data->pitch && !epilogue.slope && !epilogue.after &&
      (!epilogue.residual ||
       (epilogue.residual_stride == data->pitch && epilogue.residual_columns == data->pitch))) {
    epilogue.residual_columns = 0;
    sn__epilogue_apply(conv->isa, &epilogue, y, 0, 1, 0, pixels * data->pitch);
    return;
  }
  sn__epilogue_apply(conv->isa, &epilogue, y, data->pitch, pixels, channels.begin, channels.end);
}

void sn__conv_activate_input(const sn__conv *conv, float *copy, int64_t count) {
  if (conv->input_slope == 1) return;
  const sn_activation leaky_relu = {.op = SN_UNARY_LEAKY_RELU, .alpha = conv->input_slope};
  sn__activate(sn__activation_kernels_for(conv->isa), leaky_relu, copy, 1, count, count);
}

static bool read_channels_last(sn__op *op, int index) {
  const sn_axes perm = sn__to_channels_last(op->in[index].shape.rank);
  return sn__op_pack(op, index, &sn__transpose_class, &perm, sizeof perm);
}

bool sn__conv_need_channels_last(sn__op *op, sn__conv *conv) {
  if (conv->channel_stride == 1) return true;
  conv->pixel_stride = conv->geometry.channels;
  conv->channel_stride = 1;
  return read_channels_last(op, SN__CONV_X);
}

/* With an empty x or w every sum is empty, and only the epilogue is left. */
static void run_empty(const sn__conv *conv, const sn__conv_data *data, const sn__tile *tile) {
  const int64_t pixel = tile->begin * UNIT;
  const int64_t pixels = sn__min(tile->end * UNIT, conv->geometry.batch * conv->geometry.out_pixels) - pixel;
  sn__pixel_kernels_for(conv->isa)->sum(&(sn__pixel_sum){.pixels = pixels,
                                                         .channels = conv->out_channels,
                                                         .to = data->y + pixel * data->pitch,
                                                         .to_stride = data->pitch,
                                                         .start = data->epilogue.bias});
  sn__conv_finish(conv, data, pixel, pixels, (sn__span){0, conv->out_channels});
}

/* With strides of 1, a transposed convolution is a plain one with its taps reversed. */
static bool untranspose(sn__conv *conv) {
  sn__geometry *g = &conv->geometry;
  for (int i = 0; i < SN_MAX_WINDOW_RANK; i++)
    if (g->axes[i].stride > 1) return false;
  for (int i = 0; i < SN_MAX_WINDOW_RANK; i++) {
    g->axes[i].pad_begin = sn__window_extent(&g->axes[i]) - 1 - g->axes[i].pad_begin;
    g->axes[i].pad_end = sn__window_extent(&g->axes[i]) - 1 - g->axes[i].pad_end;
  }
  conv->weights.origin = (g->taps - 1) * conv->weights.tap;
  conv->weights.tap = -conv->weights.tap;
  return true;
}

/* Rows of one pixel would be all overhead, so an axis that does nothing gives way to the one before it. */
static void drop_idle_axes(sn__geometry *g) {
  for (int round = 0; round < SN__WIDTH; round++) {
    const sn__window_axis last = g->axes[SN__WIDTH];
    if (last.in != 1 || last.out != 1 || last.kernel != 1 || last.pad_begin) return;
    g->axes[SN__WIDTH] = g->axes[SN__HEIGHT];
    g->axes[SN__HEIGHT] = g->axes[SN__DEPTH];
    g->axes[SN__DEPTH] = last;
  }
}

static bool plan_algorithm(sn__op *op, sn__conv *conv, bool transposed) {
  const sn__conv_params *p = op->params;
  const sn__geometry *g = &conv->geometry;
  if (!op->in[SN__CONV_X].count || !op->in[SN__CONV_W].count || !op->out[0].count) {
    conv->run = run_empty;
    sn__op_stage(op, sn__ceil_div(g->batch * g->out_pixels, UNIT), UNIT * (double)conv->out_channels);
    return true;
  }
  op->flops =
      2 * (double)op->in[SN__CONV_W].count * (double)(g->batch * (transposed ? g->in_pixels : g->out_pixels));
  drop_idle_axes(&conv->geometry);
  const bool evenly_spaced =
      conv->group_out == 1 || conv->weights.group == conv->group_out * conv->weights.out;
  const bool spreads = transposed && !untranspose(conv);
  if (!p->no_winograd && sn__conv_toom_pays(conv, spreads)) return sn__conv_plan_toom(op, conv, spreads);
  if (spreads)
    return sn__conv_is_disjoint(conv) ? sn__conv_plan_disjoint(op, conv) : sn__conv_plan_transposed(op, conv);
  if (conv->groups > 1 && conv->group_in == 1 && conv->group_out <= MOST_MULTIPLIER && evenly_spaced)
    return sn__conv_plan_depthwise(op, conv);
  if (sn__conv_has_small_groups(conv)) return sn__conv_plan_grouped(op, conv);
  sn__winograd_form form;
  if (!p->no_winograd && sn__conv_winograd_pays(conv, op->in[SN__CONV_W].constant, &form))
    return sn__conv_plan_winograd(op, conv, form);
  return sn__conv_plan_direct(op, conv);
}

static bool plan(sn__op *op, bool transposed) {
  const sn__conv_params *p = op->params;
  sn__conv *conv = op->state;
  if (!sn__conv_check(op, transposed, conv)) return false;
  const int64_t batch = conv->geometry.batch, pixels = conv->geometry.out_pixels;
  if (!plan_algorithm(op, conv, transposed)) return false;
  op->takes_pitch = p->output_layout == SN_NHWC;
  conv->transpose_stage = -1;
  if (p->output_layout == SN_NHWC || conv->out_channels <= 1 || pixels <= 1) return true;

  conv->transpose_stage = op->stage_count;
  conv->transpose_offset = op->workspace_bytes;
  op->workspace_bytes += op->out[0].count * (int64_t)sizeof(float);
  sn__op_stage(op, batch * sn__ceil_div(pixels, UNIT),
               (double)(sn__min(pixels, UNIT) * conv->out_channels) / 2);
  return conv->residual_channels <= 1 || read_channels_last(op, SN__CONV_RESIDUAL);
}

static bool plan_conv(sn__op *op) {
  return plan(op, false);
}

static bool plan_conv_transpose(sn__op *op) {
  return plan(op, true);
}

static void transpose_result(const sn__conv *conv, const float *from, const sn__tile *tile) {
  const sn_shape *shape = &tile->op->out[0].shape;
  const int64_t channels = conv->out_channels, pixels = sn__shape_product(shape, 2, shape->rank);
  const int64_t units = sn__ceil_div(pixels, UNIT), size = sizeof(float);
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    int64_t image = unit / units * pixels * channels, pixel = unit % units * UNIT;
    const sn__grid grid = {.rows = channels,
                           .columns = sn__min(UNIT, pixels - pixel),
                           .item = size,
                           .to_row = pixels * size,
                           .to_column = size,
                           .from_row = size,
                           .from_column = channels * size};
    sn__move_kernels_for(conv->isa)->copy((float *)tile->out[0] + image + pixel,
                                          from + image + pixel * channels, &grid);
  }
}

static void run(const sn__tile *tile) {
  const sn__op *op = tile->op;
  const sn__conv *conv = op->state;
  const sn__conv_data data = {
      .x = tile->in[SN__CONV_X],
      .w = tile->in[SN__CONV_W],
      .scale = conv->scaled ? tile->in[SN__CONV_SCALE] : NULL,
      .shift = conv->scaled ? tile->in[SN__CONV_SHIFT] : NULL,
      .y = conv->transpose_stage < 0 ? tile->out[0]
                                     : (void *)((char *)tile->workspace + conv->transpose_offset),
      .pitch = op->takes_pitch ? op->pitch : conv->out_channels,
      .epilogue = {.bias = tile->in[SN__CONV_BIAS],
                   .residual = conv->residual_channels ? tile->in[SN__CONV_RESIDUAL] : NULL,
                   .residual_stride =
                       op->takes_pitch ? op->in[SN__CONV_RESIDUAL].pitch : conv->residual_channels,
                   .residual_columns = conv->residual_channels,
                   .activation = ((const sn__conv_params *)op->params)->activation,
                   .slope = tile->in[SN__CONV_SLOPE],
                   .after = tile->in[SN__CONV_AFTER],
                   .after_stride = conv->out_channels}};
  if (tile->stage == conv->transpose_stage)
    transpose_result(conv, data.y, tile);
  else
    conv->run(conv, &data, tile);
}

enum {
  OPTIONAL_INPUTS =
      SN__BIT(SN__CONV_BIAS) | SN__BIT(SN__CONV_RESIDUAL) | SN__BIT(SN__CONV_SLOPE) | SN__BIT(SN__CONV_AFTER)
};

const sn__op_class sn__conv_class = {.name = "conv",
                                     .flags = SN__OP_WIDENS | SN__OP_IS_PRODUCT,
                                     .optional_inputs = OPTIONAL_INPUTS | SN__BIT(SN__CONV_SHIFT),
                                     .state_size = sizeof(sn__conv),
                                     .plan = plan_conv,
                                     .run = run};

const sn__op_class sn__conv_transpose_class = {.name = "conv_transpose",
                                               .flags = SN__OP_WIDENS | SN__OP_IS_PRODUCT,
                                               .optional_inputs = OPTIONAL_INPUTS,
                                               .state_size = sizeof(sn__conv),
                                               .plan = plan_conv_transpose,
                                               .run = run};

static sn_tensor *submit(sn_scope *scope, const sn__op_class *cls, sn_tensor *x, sn_tensor *w,
                         sn_tensor *bias, const sn_window *window, const sn_conv_options *options) {
  sn_conv_options o;
  if (!sn__scope_options(scope, cls->name, &o, sizeof o, options)) return NULL;
  sn__conv_params params = {.groups = o.groups ? o.groups : 1,
                            .input_layout = o.input_layout,
                            .output_layout = o.output_layout,
                            .weight_layout = o.weight_layout,
                            .activation = o.activation,
                            .no_winograd = o.no_winograd};
  if (window) params.window = *window;
  switch (o.pad_mode) {
  case SN_PAD_CONSTANT: params.fill = SN__FILL_ZERO; break;
  case SN_PAD_REFLECT: params.fill = SN__FILL_REFLECT; break;
  case SN_PAD_EDGE: params.fill = SN__FILL_EDGE; break;
  default:
    return sn__scope_reject(scope, SN_ERROR_ARGUMENT,
                            "%s: pad_mode is %d, but must be constant, reflect or edge", cls->name,
                            (int)o.pad_mode);
  }
  for (int i = 0; i < SN_MAX_WINDOW_RANK; i++) {
    params.output_padding[i] = o.output_padding[i];
    params.output_size[i] = o.output_size[i];
  }
  return sn__submit(scope, cls, &params, sizeof params, SN__INPUTS(x, w, bias, o.residual, o.slope, NULL));
}

sn_tensor *sn_conv(sn_scope *scope, sn_tensor *x, sn_tensor *w, sn_tensor *bias, const sn_window *window,
                   const sn_conv_options *options) {
  return submit(scope, &sn__conv_class, x, w, bias, window, options);
}

sn_tensor *sn_conv_transpose(sn_scope *scope, sn_tensor *x, sn_tensor *w, sn_tensor *bias,
                             const sn_window *window, const sn_conv_options *options) {
  return submit(scope, &sn__conv_transpose_class, x, w, bias, window, options);
}
