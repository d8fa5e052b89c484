#include "model/onnx/ops/window.h"

/* Leaves `values` alone if the list is absent. To sn_window a zero is the default, so it is refused here. */
static void read_list(sn__import *node, const char *name, int64_t *values, int expected, int64_t least) {
  int64_t list[2 * SN_MAX_RANK];
  int count = sn__attr_ints(node, name, list, 2 * SN_MAX_RANK);
  if (count && count != expected) {
    sn__import_reject(node, SN_ERROR_SHAPE, "%s has %d values, but the input calls for %d", name, count,
                      expected);
    return;
  }
  for (int i = 0; i < count; i++) {
    if (list[i] < least)
      sn__import_reject(node, SN_ERROR_ARGUMENT, "%s has %" PRId64 ", but needs at least %" PRId64, name,
                        list[i], least);
    values[i] = list[i];
  }
}

sn_window sn__import_window(sn__import *node) {
  int rank = sn__rank_of(node->in[0]) - 2;
  if (rank >= 1 && rank <= SN_MAX_WINDOW_RANK) return sn__import_window_of_rank(node, rank);
  const sn_shape x = sn_tensor_shape(node->in[0]);
  sn__import_reject(node, rank < 1 ? SN_ERROR_SHAPE : SN_ERROR_UNSUPPORTED,
                    "the input needs a batch, channels and 1 to 3 spatial axes, but is %s",
                    sn__shape_text(&x).text);
  return (sn_window){0};
}

sn_window sn__import_window_of_rank(sn__import *node, int rank) {
  sn_window window = {0};
  int64_t pads[2 * SN_MAX_WINDOW_RANK] = {0};
  read_list(node, "kernel_shape", window.kernel, rank, 1);
  read_list(node, "strides", window.strides, rank, 1);
  read_list(node, "dilations", window.dilations, rank, 1);
  read_list(node, "pads", pads, 2 * rank, 0);
  for (int i = 0; i < rank; i++) {
    window.pads_begin[i] = pads[i];
    window.pads_end[i] = pads[rank + i];
  }
  int choice = sn__attr_choice(node, "auto_pad", SN__AUTO_PADS);
  window.auto_pad = choice > SN_AUTO_PAD_VALID ? SN_AUTO_PAD_NONE : (sn_auto_pad)choice;
  return window;
}

sn_tensor *sn__import_channels_last(sn__import *node, sn_tensor *x) {
  sn_axes perm = {.count = sn__rank_of(node->in[0])};
  for (int i = 1; i < perm.count; i++) perm.axes[i] = i + 1 < perm.count ? i + 1 : 1;
  return sn_transpose(node->scope, x, perm);
}

sn_tensor *sn__import_channels_first(sn__import *node, sn_tensor *x) {
  sn_axes perm = {.count = sn__rank_of(node->in[0])};
  for (int i = 1; i < perm.count; i++) perm.axes[i] = i > 1 ? i - 1 : perm.count - 1;
  return sn_transpose(node->scope, x, perm);
}
