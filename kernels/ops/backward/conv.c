/* A convolution's gradients, each as other ops: a transposed convolution, a matrix product and a sum. */
#include "kernels/ops/backward/backward.h"
#include "kernels/ops/elementwise/as_type.h"

#include <sennet/ops/linear.h>
#include <sennet/ops/reduce.h>
#include <sennet/scope.h>

enum { DY, X, W };

/* The filter gradient is summed over slabs of windows, whose patches have about this many elements.
 * Their number is bounded, since each is a few jobs that the caller's thread submits. */
enum { SLAB_ELEMENTS = 1 << 21, LEAST_SLAB_WINDOWS = 512, MOST_SLABS = 256 };

typedef struct params {
  sn_window window;
  int64_t groups;
  sn_layout input_layout, output_layout;
  sn_weight_layout weight_layout;
  bool no_winograd;
} params;

/* Where the weights keep their output channels, their input channels and their first spatial axis. */
typedef struct weight_axes {
  int outputs, inputs, space;
} weight_axes;

static weight_axes find_weight_axes(sn_weight_layout layout, int rank) {
  if (layout == SN_OIHW) return (weight_axes){.outputs = 0, .inputs = 1, .space = 2};
  return layout == SN_OHWI ? (weight_axes){.outputs = 0, .inputs = rank - 1, .space = 1}
                           : (weight_axes){.outputs = rank - 1, .inputs = rank - 2, .space = 0};
}

/* Checks that `dy` could be the gradient of a convolution of `x` with `w`. */
static bool resolve(sn__op *op, sn__geometry *geometry) {
  const params *p = op->params;
  const sn_shape *x = &op->in[X].shape, *w = &op->in[W].shape;
  if (!sn__op_expect_type(op, X, "x", SN__SINGLES) || !sn__op_expect_type(op, W, "w", SN__SINGLES) ||
      !sn__op_expect_layout(op, p->output_layout))
    return false;
  if ((unsigned)p->weight_layout > SN_HWIO)
    return sn__reject(op, SN_ERROR_ARGUMENT, "%d is not a weight layout", (int)p->weight_layout);
  if (p->groups < 1)
    return sn__reject(op, SN_ERROR_ARGUMENT, "there cannot be %" PRId64 " groups", p->groups);
  if (w->rank != x->rank)
    return sn__reject(op, SN_ERROR_SHAPE, "x has rank %d but w has rank %d", x->rank, w->rank);
  weight_axes axes = find_weight_axes(p->weight_layout, w->rank);
  if (!sn__window_resolve(op, &p->window, x, p->input_layout, w->dims + axes.space, false, geometry))
    return false;
  if (sn__size_mul(w->dims[axes.inputs], p->groups) != geometry->channels ||
      w->dims[axes.outputs] % p->groups)
    return sn__reject(op, SN_ERROR_SHAPE,
                      "w is %s, which does not fit %" PRId64 " channels in %" PRId64 " groups",
                      sn__shape_text(w).text, geometry->channels, p->groups);
  return sn__expect_gradient(op, sn__geometry_output(geometry, w->dims[axes.outputs], p->output_layout));
}

/* Where any operand is empty, no term reaches the gradient. */
static bool any_empty(const sn__op *op) {
  return !op->in[DY].count || !op->in[X].count || !op->in[W].count;
}

static bool expand_data(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  const params *p = op->params;
  sn__geometry g = {0};
  if (!resolve(op, &g)) return false;
  if (any_empty(op)) {
    outputs[0] = sn_fill(scope, op->in[X].given, op->in[X].shape, 0);
    return outputs[0];
  }
  sn_window window = p->window;
  sn_conv_options options = {.size = sizeof options,
                             .input_layout = p->output_layout,
                             .output_layout = p->input_layout,
                             .weight_layout = p->weight_layout,
                             .groups = p->groups,
                             .no_winograd = p->no_winograd};
  window.auto_pad = SN_AUTO_PAD_NONE;
  for (int i = 0; i < g.rank; i++) {
    const sn__window_axis *axis = &g.axes[i + SN_MAX_WINDOW_RANK - g.rank];
    /* The last window may end in the padding, or short of the image's end. */
    int64_t overhang = sn__window_coordinate(axis, axis->out - 1, axis->kernel - 1) + 1 - axis->in;
    window.pads_begin[i] = axis->pad_begin;
    window.pads_end[i] = sn__max(overhang, 0);
    options.output_padding[i] = sn__max(-overhang, 0);
  }
  sn_tensor *dy = sn__as_type(scope, inputs[DY], SN_F32), *w = sn__as_type(scope, inputs[W], SN_F32);
  outputs[0] = sn__as_type(scope, sn_conv_transpose(scope, dy, w, NULL, &window, &options), op->in[X].given);
  return outputs[0];
}

/* A kernel of one tap over the convolution's result, whose patches are that result's pixels. */
static sn__geometry pointwise_over_result(const sn__geometry *g, int64_t channels) {
  sn__geometry result = {.rank = g->rank,
                         .batch = g->batch,
                         .channels = channels,
                         .in_pixels = g->out_pixels,
                         .out_pixels = g->out_pixels,
                         .taps = 1};
  for (int i = 0; i < SN_MAX_WINDOW_RANK; i++)
    result.axes[i] = (sn__window_axis){
        .in = g->axes[i].out, .out = g->axes[i].out, .kernel = 1, .stride = 1, .dilation = 1};
  return result;
}

/* Slabs of one size take turns in one tensor, which bounds the memory that they hold. */
static sn_scope *reusing(sn_scope *scope, sn_tensor *previous) {
  return previous ? sn_into(scope, previous) : scope;
}

/* The sum of dy times x over all windows: [groups, outputs of a group, taps * inputs of a group]. */
static sn_tensor *correlate(sn_scope *scope, const params *p, const sn__geometry *g, int64_t out_channels,
                            sn_tensor *dy, sn_tensor *x) {
  sn__patches_params of_x = {.geometry = *g, .layout = p->input_layout, .groups = p->groups};
  sn__patches_params of_dy = {
      .geometry = pointwise_over_result(g, out_channels), .layout = p->output_layout, .groups = p->groups};
  int64_t windows = g->batch * g->out_pixels;
  int64_t slab = sn__max(SLAB_ELEMENTS / (g->taps * g->channels + out_channels), LEAST_SLAB_WINDOWS);
  slab = sn__max(slab, sn__ceil_div(windows, MOST_SLABS));
  sn_tensor *total = NULL, *a = NULL, *b = NULL, *product = NULL;
  for (int64_t first = 0; first < windows; first += slab) {
    if (windows - first < slab) a = b = NULL;
    of_x.first = of_dy.first = first;
    of_x.count = of_dy.count = sn__min(slab, windows - first);
    a = sn__patches(reusing(scope, a), dy, &of_dy);
    b = sn__patches(reusing(scope, b), x, &of_x);
    sn_tensor *part =
        sn_matmul(reusing(scope, product), a, b, SN_OPTIONS(sn_matmul_options, .transpose_a = true));
    if (total) product = part;
    total = total ? sn_add(sn_into(scope, total), total, part) : part;
    if (!total) break;
  }
  return total;
}

static bool expand_filter(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  const params *p = op->params;
  const sn_shape *w = &op->in[W].shape;
  sn__geometry g = {0};
  if (!resolve(op, &g)) return false;
  if (any_empty(op)) {
    outputs[0] = sn_fill(scope, op->in[W].given, *w, 0);
    return outputs[0];
  }
  /* The product is in the order SN_OHWI. */
  weight_axes axes = find_weight_axes(p->weight_layout, w->rank);
  sn_shape ohwi = {w->rank};
  sn_axes perm = {w->rank};
  for (int from = 0; from < w->rank; from++) {
    int to = axes.space + from - 1;
    if (from == 0) to = axes.outputs;
    if (from == w->rank - 1) to = axes.inputs;
    ohwi.dims[from] = w->dims[to];
    perm.axes[to] = from;
  }
  sn_tensor *dy = sn__as_type(scope, inputs[DY], SN_F32), *x = sn__as_type(scope, inputs[X], SN_F32);
  sn_tensor *dw = sn_reshape(scope, correlate(scope, p, &g, ohwi.dims[0], dy, x), ohwi);
  outputs[0] = sn__as_type(scope, sn_transpose(scope, dw, perm), op->in[W].given);
  return outputs[0];
}

static bool expand_bias(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  const params *p = op->params;
  const sn_shape *dy = &op->in[DY].shape;
  if (!sn__op_expect_type(op, DY, "dy", SN__SINGLES) || !sn__op_expect_layout(op, p->output_layout))
    return false;
  if (dy->rank < 2)
    return sn__reject(op, SN_ERROR_SHAPE, "dy needs a batch and channels, but is %s",
                      sn__shape_text(dy).text);
  sn_axes others = {0};
  for (int axis = 0; axis < dy->rank; axis++)
    if (axis != (p->output_layout == SN_NHWC ? dy->rank - 1 : 1)) others.axes[others.count++] = axis;
  outputs[0] = sn_reduce_sum(scope, inputs[DY], others, false);
  return outputs[0];
}

static const sn__op_class data_class = {.name = "conv_backward_data", .expand = expand_data};
static const sn__op_class filter_class = {.name = "conv_backward_filter", .expand = expand_filter};
static const sn__op_class bias_class = {.name = "conv_backward_bias", .expand = expand_bias};

/* What the options ask for that has no gradient here, or NULL. */
static const char *unsupported_option(const sn_conv_options *options) {
  if (options->activation.op != SN_UNARY_IDENTITY || options->slope) return "a fused activation";
  if (options->pad_mode != SN_PAD_CONSTANT) return "padding other than zeros";
  for (int i = 0; i < SN_MAX_WINDOW_RANK; i++)
    if (options->output_padding[i] || options->output_size[i]) return "a transposed convolution";
  return NULL;
}

static sn_tensor *submit(sn_scope *scope, const sn__op_class *cls, const sn_window *window,
                         const sn_conv_options *options, sn_tensor *const *inputs, int input_count) {
  sn_conv_options given;
  if (!sn__scope_options(scope, cls->name, &given, sizeof given, options)) return NULL;
  const char *unsupported = unsupported_option(&given);
  if (unsupported)
    return sn__scope_reject(scope, SN_ERROR_ARGUMENT, "%s: it does not take %s", cls->name, unsupported);
  params p = {.groups = given.groups ? given.groups : 1,
              .input_layout = given.input_layout,
              .output_layout = given.output_layout,
              .weight_layout = given.weight_layout,
              .no_winograd = given.no_winograd};
  if (window) p.window = *window;
  return sn__submit(scope, cls, &p, sizeof p, inputs, input_count);
}

sn_tensor *sn_conv_backward_data(sn_scope *scope, sn_tensor *dy, sn_tensor *x, sn_tensor *w,
                                 const sn_window *window, const sn_conv_options *options) {
  return submit(scope, &data_class, window, options, SN__INPUTS(dy, x, w));
}

sn_tensor *sn_conv_backward_filter(sn_scope *scope, sn_tensor *dy, sn_tensor *x, sn_tensor *w,
                                   const sn_window *window, const sn_conv_options *options) {
  return submit(scope, &filter_class, window, options, SN__INPUTS(dy, x, w));
}

sn_tensor *sn_conv_backward_bias(sn_scope *scope, sn_tensor *dy, const sn_conv_options *options) {
  return submit(scope, &bias_class, NULL, options, SN__INPUTS(dy));
}
