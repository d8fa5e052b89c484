/* Operators that only combine others. */
#include "model/onnx/import.h"

static void import_unary(sn__import *node) {
  node->out[0] = sn_unary(node->scope, (sn_unary_op)node->row->code, node->in[0], 0, 0);
}

/* An odd element is cropped from the end, or added there. */
static void import_center_crop_pad(sn__import *node) {
  sn_shape x = sn_tensor_shape(node->in[0]);
  sn_pad_options options = {.size = sizeof options, .axes = sn__import_axes(node, "axes", 2)};
  int64_t sizes[SN_MAX_RANK];
  int count = sn__input_ints(node, 1, sizes, SN_MAX_RANK),
      axes = options.axes.count ? options.axes.count : x.rank;
  if (count != axes) sn__import_reject(node, SN_ERROR_SHAPE, "shape has %d sizes for %d axes", count, axes);
  for (int i = 0; i < count; i++) {
    int axis = options.axes.count ? options.axes.axes[i] : i;
    if (axis < -x.rank || axis >= x.rank) continue; /* which the pad refuses */
    int64_t growth = sn__size_add(sizes[i], -x.dims[axis < 0 ? axis + x.rank : axis]);
    options.before[i] = growth / 2;
    options.after[i] = growth - growth / 2;
  }
  node->out[0] = sn_pad(node->scope, node->in[0], &options);
}

/* Losses. Halves are summed in f32, since a count of targets soon passes their range. */

static sn_tensor *widened(sn_scope *s, sn_tensor *x) {
  return sn__dtype_in(sn_tensor_dtype(x), SN__HALVES) ? sn_cast(s, x, SN_F32) : x;
}

static sn_tensor *zero_where(sn_scope *s, sn_tensor *mask, sn_tensor *x, sn_dtype dtype) {
  return mask ? sn_where(s, mask, sn_scalar(s, dtype, 0), x) : x;
}

/* The result has the type of input 0. */
static sn_tensor *likelihood_loss(sn__import *node, sn_tensor *log_probabilities) {
  enum { MEAN, SUM, NONE };
  sn_scope *s = node->scope;
  sn_dtype given = sn_tensor_dtype(node->in[0]), dtype = given == SN_F64 ? SN_F64 : SN_F32;
  if (!sn__dtype_in(given, SN__FLOATS) || !sn__dtype_in(sn_tensor_dtype(node->in[1]), SN__INDICES))
    sn__import_reject(node, SN_ERROR_TYPE, "it takes floats, and targets of i32 or i64");
  if (node->in[2] && sn__rank_of(node->in[2]) != 1)
    sn__import_reject(node, SN_ERROR_SHAPE, "the weights should be a vector");

  int64_t ignore_index = sn__attr_int(node, "ignore_index", 0);
  sn_tensor *targets = sn_cast(s, node->in[1], SN_I64), *ignored = NULL;
  if (sn__attr_has(node, "ignore_index"))
    ignored = sn_equal(s, targets, sn_constant(s, SN_I64, SN_SCALAR, &ignore_index));
  targets = zero_where(s, ignored, targets, SN_I64);
  sn_tensor *picked = sn_gather_elements(s, log_probabilities, sn_unsqueeze(s, targets, SN_AXES(1)), 1);
  sn_tensor *loss = sn_neg(s, widened(s, sn_squeeze(s, picked, SN_AXES(1))));
  sn_tensor *weights = node->in[2] ? widened(s, sn_gather(s, node->in[2], targets, 0)) : NULL;
  loss = zero_where(s, ignored, weights ? sn_mul(s, loss, weights) : loss, dtype);

  int reduction = sn__attr_choice(node, "reduction", "mean|sum|none");
  if (reduction == MEAN && (weights || ignored)) {
    weights = zero_where(s, ignored, weights ? weights : sn_scalar(s, dtype, 1), dtype);
    loss =
        sn_div(s, sn_reduce_sum(s, loss, SN_ALL_AXES, false), sn_reduce_sum(s, weights, SN_ALL_AXES, false));
  } else if (reduction != NONE) {
    loss = sn_reduce(s, reduction == SUM ? SN_REDUCE_SUM : SN_REDUCE_MEAN, loss, SN_ALL_AXES, NULL);
  }
  return given == dtype ? loss : sn_cast(s, loss, given);
}

static void import_likelihood_loss(sn__import *node) {
  node->out[0] = likelihood_loss(node, node->in[0]);
}

static void import_cross_entropy_loss(sn__import *node) {
  sn_scope *s = node->scope;
  sn_tensor *x = node->in[0];
  sn_dtype given = sn_tensor_dtype(x);
  const sn_reduce_options *keep_dims = SN_OPTIONS(sn_reduce_options, .keep_dims = true);
  sn_tensor *logs = given == SN_F64
                        ? sn_sub(s, x, sn_reduce(s, SN_REDUCE_LOG_SUM_EXP, x, SN_AXES(1), keep_dims))
                        : sn_log_softmax(s, widened(s, x), 1);
  node->out[0] = likelihood_loss(node, logs);
  if (sn__import_wants(node, 1))
    node->out[1] = sn__dtype_in(given, SN__HALVES) ? sn_cast(s, logs, given) : logs;
}

#define LOSS "ignore_index reduction=mean|sum|none"

const sn__onnx_op sn__onnx_composite_ops[] = {
    {"CenterCropPad", 18, 2, 2, import_center_crop_pad, "axes", SN__BIT(1)},
    {"Expm1", 29, 1, 1, import_unary, "", .code = SN_UNARY_EXPM1},
    {"Log1p", 29, 1, 1, import_unary, "", .code = SN_UNARY_LOG1P},
    {"NegativeLogLikelihoodLoss", 12, 2, 3, import_likelihood_loss, LOSS},
    {"SoftmaxCrossEntropyLoss", 12, 2, 3, import_cross_entropy_loss, LOSS},
    {0},
};
