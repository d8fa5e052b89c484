#include "kernels/ops/reduce/reduce.h"
#include "model/onnx/import.h"

static void import_reduce(sn__import *node) {
  sn__reduce_params params = {.code = node->row->code,
                              .axes = sn__import_axes(node, "axes", 1),
                              .keep_dims = sn__attr_int(node, "keepdims", 1) != 0,
                              .empty_is_none = sn__attr_int(node, "noop_with_empty_axes", 0) != 0};
  node->out[0] = sn__submit(node->scope, &sn__reduce_class, &params, sizeof params, node->in, 1);
}

static void import_index_reduce(sn__import *node) {
  sn_index_reduce_options options = {.size = sizeof options,
                                     .keep_dims = sn__attr_int(node, "keepdims", 1) != 0,
                                     .last = sn__attr_int(node, "select_last_index", 0) != 0};
  sn_axes axes = {1, {sn__attr_small(node, "axis", 0)}};
  node->out[0] =
      sn_index_reduce(node->scope, (sn_index_reduce_op)node->row->code, node->in[0], axes, &options);
}

static void import_scan(sn__import *node) {
  sn_axes axes = sn__import_axes(node, "axis", 1);
  if (axes.count != 1)
    sn__import_reject(node, SN_ERROR_SHAPE, "axis should be one number and is %d", axes.count);
  sn__cumsum_params params = {.kind = (sn__scan_kind)node->row->code,
                              .axis = axes.axes[0],
                              .exclusive = sn__attr_int(node, "exclusive", 0) != 0,
                              .reverse = sn__attr_int(node, "reverse", 0) != 0};
  node->out[0] = sn__submit(node->scope, &sn__cumsum_class, &params, sizeof params, node->in, 1);
}

static void import_log_cumsum_exp(sn__import *node) {
  node->out[0] = sn_log_cumsum_exp(node->scope, node->in[0], sn__attr_small(node, "axis", 0), NULL);
}

static void import_determinant(sn__import *node) {
  node->out[0] = sn_determinant(node->scope, node->in[0]);
}

/* The axes became an input at opset `moved`. */
/* clang-format off */
#define REDUCE(name, op, moved) \
  {name, 1, 1, 1, import_reduce, "axes keepdims", .code = (op)}, \
  {name, moved, 1, 2, import_reduce, "keepdims noop_with_empty_axes", SN__BIT(1), op}
/* clang-format on */

const sn__onnx_op sn__onnx_reduce_ops[] = {
    {"ArgMax", 1, 1, 1, import_index_reduce, "axis keepdims", .code = SN_INDEX_MAX},
    {"ArgMax", 12, 1, 1, import_index_reduce, "axis keepdims select_last_index", .code = SN_INDEX_MAX},
    {"ArgMin", 1, 1, 1, import_index_reduce, "axis keepdims", .code = SN_INDEX_MIN},
    {"ArgMin", 12, 1, 1, import_index_reduce, "axis keepdims select_last_index", .code = SN_INDEX_MIN},
    {"CumProd", 26, 2, 2, import_scan, "exclusive reverse", SN__BIT(1), SN__SCAN_PRODUCT},
    {"CumSum", 11, 2, 2, import_scan, "exclusive reverse", SN__BIT(1), SN__SCAN_SUM},
    {"Det", 11, 1, 1, import_determinant, ""},
    {"LogCumSumExp", 29, 1, 1, import_log_cumsum_exp, "axis"},
    REDUCE("ReduceL1", SN_REDUCE_L1, 18),
    REDUCE("ReduceL2", SN_REDUCE_L2, 18),
    REDUCE("ReduceLogSum", SN_REDUCE_LOG_SUM, 18),
    REDUCE("ReduceLogSumExp", SN_REDUCE_LOG_SUM_EXP, 18),
    REDUCE("ReduceMax", SN_REDUCE_MAX, 18),
    REDUCE("ReduceMean", SN_REDUCE_MEAN, 18),
    REDUCE("ReduceMin", SN_REDUCE_MIN, 18),
    REDUCE("ReduceProd", SN_REDUCE_PROD, 18),
    REDUCE("ReduceSum", SN_REDUCE_SUM, 13),
    REDUCE("ReduceSumSquare", SN_REDUCE_SUM_SQUARE, 18),
    {0},
};
