#include "kernels/ops/conv/deformable.h"
#include "model/onnx/ops/window.h"

static sn_conv_options read_options(sn__import *node) {
  sn_conv_options options = {.size = sizeof options, .groups = sn__attr_int(node, "group", 1)};
  if (options.groups < 1)
    sn__import_reject(node, SN_ERROR_ARGUMENT, "group is %" PRId64 ", but needs at least 1", options.groups);
  return options;
}

static void import_conv(sn__import *node) {
  sn_window window = sn__import_window(node);
  sn_conv_options options = read_options(node);
  node->out[0] = sn_conv(node->scope, node->in[0], node->in[1], node->in[2], &window, &options);
}

/* One value for each spatial axis. Where `leading` is 2, values for the batch and channels may come first, as
 * some exporters write them. */
static void read_spatial(sn__import *node, const char *name, int leading, int64_t least, int64_t *values) {
  int64_t list[SN_MAX_RANK];
  const int count = sn__attr_ints(node, name, list, SN_MAX_RANK), rank = sn__rank_of(node->in[0]) - 2;
  if (!count || rank < 1 || rank > SN_MAX_WINDOW_RANK) return;
  if (count != rank && count != rank + leading) {
    sn__import_reject(node, SN_ERROR_SHAPE, "%s has %d values, but the input calls for %d", name, count,
                      rank);
    return;
  }
  for (int i = 0; i < rank; i++) {
    values[i] = list[count - rank + i];
    if (values[i] < least)
      sn__import_reject(node, SN_ERROR_ARGUMENT, "%s has %" PRId64 ", but needs at least %" PRId64, name,
                        values[i], least);
  }
}

/* Version 1 contradicts itself on where an odd element of padding goes, and version 11 settles it. */
static void import_conv_transpose(sn__import *node) {
  sn_window window = sn__import_window(node);
  sn_conv_options options = read_options(node);
  read_spatial(node, "output_padding", 0, 0, options.output_padding);
  read_spatial(node, "output_shape", 2, 1, options.output_size);
  node->out[0] = sn_conv_transpose(node->scope, node->in[0], node->in[1], node->in[2], &window, &options);
}

static void import_deformable(sn__import *node) {
  sn__deformable_params p = {.window = sn__import_window(node),
                             .groups = sn__attr_int(node, "group", 1),
                             .offset_groups = sn__attr_int(node, "offset_group", 1)};
  sn_tensor *const *in = node->in, *x = sn__import_channels_last(node, in[0]);
  sn_tensor *y =
      sn__submit(node->scope, &sn__deformable_class, &p, sizeof p, SN__INPUTS(x, in[1], in[2], in[3], in[4]));
  node->out[0] = sn__import_channels_first(node, y);
}

const sn__onnx_op sn__onnx_conv_ops[] = {
    {"Conv", 1, 2, 3, import_conv, SN__WINDOW_ATTRIBUTES " group"},
    {"ConvTranspose", 1, 2, 3, import_conv_transpose,
     SN__WINDOW_ATTRIBUTES " group output_padding output_shape"},
    {"DeformConv", 19, 3, 5, import_deformable, "dilations group kernel_shape offset_group pads strides"},
    {0},
};
