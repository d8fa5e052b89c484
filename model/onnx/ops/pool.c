#include "kernels/ops/pool/pool.h"
#include "model/onnx/ops/attributes.h"
#include "model/onnx/ops/window.h"

static void import_pool(sn__import *node) {
  sn__attr_require(node, "kernel_shape");
  sn_window window = sn__import_window(node);
  const sn_pool_options *options =
      SN_OPTIONS(sn_pool_options, .ceil_mode = sn__attr_int(node, "ceil_mode", 0) != 0,
                 .count_padding = sn__attr_int(node, "count_include_pad", 0) != 0,
                 .column_major_indices = sn__attr_int(node, "storage_order", 0) != 0);
  sn_tensor *x = node->in[0];
  if (node->row->code == SN__POOL_AVERAGE)
    node->out[0] = sn_average_pool(node->scope, x, &window, options);
  else if (node->row->code == SN__POOL_LP)
    node->out[0] = sn_lp_pool(node->scope, x, &window, (double)sn__attr_int(node, "p", 2), options);
  else if (sn__import_wants(node, 1))
    node->out[0] = sn_max_pool_with_indices(node->scope, x, &window, &node->out[1], options);
  else
    node->out[0] = sn_max_pool(node->scope, x, &window, options);
}

static void import_global_average(sn__import *node) {
  node->out[0] = sn_global_average_pool(node->scope, node->in[0], NULL);
}

static void import_global_max(sn__import *node) {
  node->out[0] = sn_global_max_pool(node->scope, node->in[0], NULL);
}

static void import_global_lp(sn__import *node) {
  sn_scope *s = node->scope;
  sn_tensor *x = node->in[0];
  sn_dtype dtype = sn_tensor_dtype(x);
  int64_t p = sn__attr_int(node, "p", 2);
  sn_axes space = {.count = sn__rank_of(x) - 2};
  if (space.count < 1) sn__import_reject(node, SN_ERROR_SHAPE, "the input needs a batch, channels and space");
  if (p < 1) sn__import_reject(node, SN_ERROR_ARGUMENT, "p is %" PRId64 ", but needs at least 1", p);
  for (int i = 0; i < space.count; i++) space.axes[i] = i + 2;
  if (p <= 2) {
    node->out[0] = sn_reduce(s, p == 1 ? SN_REDUCE_L1 : SN_REDUCE_L2, x, space,
                             SN_OPTIONS(sn_reduce_options, .keep_dims = true));
    return;
  }
  /* In f64, where high powers are far from overflow. */
  sn_tensor *powers = sn_unary(s, SN_UNARY_POW, sn_abs(s, sn_cast(s, x, SN_F64)), (double)p, 0);
  node->out[0] =
      sn_cast(s, sn_unary(s, SN_UNARY_POW, sn_reduce_sum(s, powers, space, true), 1 / (double)p, 0), dtype);
}

static void import_roi_pool(sn__import *node) {
  int64_t bins[2] = {0};
  if (sn__attr_ints(node, "pooled_shape", bins, 2) != 2)
    sn__import_reject(node, SN_ERROR_FORMAT, "pooled_shape needs a height and a width");
  sn__roi_pool_params p = {
      .height = bins[0], .width = bins[1], .scale = sn__attr_float(node, "spatial_scale", 1)};
  sn_tensor *x = sn__import_channels_last(node, node->in[0]);
  sn_tensor *y = sn__submit(node->scope, &sn__roi_pool_class, &p, sizeof p, SN__INPUTS(x, node->in[1]));
  node->out[0] = sn__import_channels_first(node, y);
}

/* The smallest image that the window pools to the input's size. It may have any number of axes. */
static sn_shape unpooled_shape(sn__import *node) {
  sn_shape shape = sn_tensor_shape(node->in[0]);
  int64_t kernel[SN_MAX_RANK], strides[SN_MAX_RANK], pads[2 * SN_MAX_RANK] = {0};
  int rank = sn__attr_ints(node, "kernel_shape", kernel, SN_MAX_RANK);
  int stride_count = sn__attr_ints(node, "strides", strides, SN_MAX_RANK);
  int pad_count = sn__attr_ints(node, "pads", pads, 2 * SN_MAX_RANK);
  if (rank != shape.rank - 2 || (stride_count && stride_count != rank) ||
      (pad_count && pad_count != 2 * rank)) {
    sn__import_reject(node, SN_ERROR_SHAPE, "its window does not suit an input of rank %d", shape.rank);
    return shape;
  }
  for (int i = 0; i < rank; i++) {
    int64_t stride = stride_count ? strides[i] : 1;
    if (kernel[i] < 1 || stride < 1 || pads[i] < 0 || pads[rank + i] < 0) {
      sn__import_reject(node, SN_ERROR_ARGUMENT, "its window is out of range along spatial axis %d", i);
      return shape;
    }
    int64_t span = sn__size_add(sn__size_mul(shape.dims[i + 2] - 1, stride), kernel[i]);
    shape.dims[i + 2] = sn__size_add(span, -sn__size_add(pads[i], pads[rank + i]));
  }
  return shape;
}

static void import_unpool(sn__import *node) {
  sn__attr_require(node, "kernel_shape");
  sn_shape shape = node->in[2] ? SN_SCALAR : unpooled_shape(node);
  if (node->in[2]) shape.rank = sn__input_ints(node, 2, shape.dims, SN_MAX_RANK);
  if (shape.rank != sn__rank_of(node->in[0]))
    sn__import_reject(node, SN_ERROR_SHAPE, "output_shape has %d sizes for %d axes", shape.rank,
                      sn__rank_of(node->in[0]));
  node->out[0] = sn_max_unpool(node->scope, node->in[0], node->in[1], shape);
}

static void import_col2im(sn__import *node) {
  sn_shape image = {0};
  image.rank = sn__input_ints(node, 1, image.dims, SN_MAX_WINDOW_RANK);
  sn_window window = sn__import_window_of_rank(node, image.rank);
  if (sn__input_ints(node, 2, window.kernel, SN_MAX_WINDOW_RANK) != image.rank)
    sn__import_reject(node, SN_ERROR_SHAPE, "block_shape should have %d sizes, as image_shape has",
                      image.rank);
  for (int i = 0; i < image.rank; i++)
    if (window.kernel[i] == 0) sn__import_reject(node, SN_ERROR_ARGUMENT, "block_shape has a size of 0");
  node->out[0] = sn_col2im(node->scope, node->in[0], image, &window);
}

/* Later versions only add attributes, whose defaults are the older behaviour. */
const sn__onnx_op sn__onnx_pool_ops[] = {
    {"AveragePool", 1, 1, 1, import_pool, SN__WINDOW_ATTRIBUTES " ceil_mode count_include_pad",
     .code = SN__POOL_AVERAGE},
    {"Col2Im", 18, 3, 3, import_col2im, "dilations pads strides", SN__BIT(1) | SN__BIT(2)},
    {"GlobalAveragePool", 1, 1, 1, import_global_average, ""},
    {"GlobalLpPool", 2, 1, 1, import_global_lp, "p"},
    {"GlobalMaxPool", 1, 1, 1, import_global_max, ""},
    {"LpPool", 2, 1, 1, import_pool, SN__WINDOW_ATTRIBUTES " ceil_mode p", .code = SN__POOL_LP},
    {"MaxPool", 1, 1, 1, import_pool, SN__WINDOW_ATTRIBUTES " ceil_mode storage_order", .code = SN__POOL_MAX},
    {"MaxRoiPool", 1, 2, 2, import_roi_pool, "pooled_shape spatial_scale"},
    {"MaxUnpool", 9, 2, 3, import_unpool, "kernel_shape pads strides", SN__BIT(2)},
    {0},
};
