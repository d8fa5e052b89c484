#include "kernels/ops/norm/norm.h"
#include "kernels/ops/elementwise/as_type.h"
#include "model/onnx/ops/softmax.h"

/* The codes of rows. */
enum { SOFTMAX, LOG_SOFTMAX, HARDMAX };
enum { CENTRED, RMS };
enum { FLOATS, QUANTISED };

sn_tensor *sn__softmax_of_doubles(sn__import *node, const sn__softmax_params *params) {
  sn_scope *s = node->scope;
  int rank = sn__rank_of(node->in[0]), first = params->axis < 0 ? params->axis + rank : params->axis;
  if (first < 0 || first >= rank) {
    sn__import_reject(node, SN_ERROR_ARGUMENT, "axis %d is out of range for rank %d", params->axis, rank);
    return NULL;
  }
  sn_axes axes = {params->flatten ? rank - first : 1};
  for (int i = 0; i < axes.count; i++) axes.axes[i] = first + i;
  const sn_reduce_options *keep = SN_OPTIONS(sn_reduce_options, .keep_dims = true);
  sn_tensor *shifted = sn_sub(s, node->in[0], sn_reduce(s, SN_REDUCE_MAX, node->in[0], axes, keep));
  sn_tensor *powers = sn_exp(s, shifted);
  if (!params->logarithm) return sn_div(s, powers, sn_reduce(s, SN_REDUCE_SUM, powers, axes, keep));
  /* The terms of 1 are summed apart, or they would swallow tiny ones. */
  sn_tensor *ones = sn_floor(s, powers);
  sn_tensor *further_ones =
      sn_binary_scalar(s, SN_BINARY_SUB, sn_reduce(s, SN_REDUCE_SUM, ones, axes, keep), 1);
  sn_tensor *rest = sn_reduce(s, SN_REDUCE_SUM, sn_sub(s, powers, ones), axes, keep);
  return sn_sub(s, shifted, sn_unary(s, SN_UNARY_LOG1P, sn_add(s, further_ones, rest), 0, 0));
}

static void import_softmax(sn__import *node) {
  bool flatten = node->row->since < 13;
  sn__softmax_params params = {.axis = sn__attr_small(node, "axis", flatten ? 1 : -1),
                               .flatten = flatten,
                               .logarithm = node->row->code == LOG_SOFTMAX};
  const sn__op_class *cls = node->row->code == HARDMAX ? &sn__hardmax_class : &sn__softmax_class;
  if (cls == &sn__softmax_class && sn_tensor_dtype(node->in[0]) == SN_F64)
    node->out[0] = sn__softmax_of_doubles(node, &params);
  else
    node->out[0] = sn__submit(node->scope, cls, &params, sizeof params, node->in, 1);
}

static float epsilon_of(sn__import *node) {
  return sn__attr_float(node, "epsilon", 1e-5F);
}

/* The least precision of the statistics. Ours are summed in f32 for a few terms, and in f64 from there. */
static sn_dtype stash_type(sn__import *node) {
  sn_dtype dtype = sn__attr_dtype(node, "stash_type", SN_F32);
  if (!sn__dtype_in(dtype, SN__FLOATS))
    sn__import_reject(node, SN_ERROR_TYPE, "stash_type should be a float and is %s", sn_dtype_name(dtype));
  return dtype;
}

static void import_layer_norm(sn__import *node) {
  sn__layer_norm_params params = {
      .axis = sn__attr_small(node, "axis", -1), .rms = node->row->code == RMS, .epsilon = epsilon_of(node)};
  sn_dtype stash = stash_type(node);
  int count = sn__import_wants(node, 1) || sn__import_wants(node, 2) ? 3 : 1;
  sn__submit_many(node->scope, &sn__layer_norm_class, &params, sizeof params,
                  SN__INPUTS(node->in[0], node->in[1], node->in[2], NULL), node->out, count);
  for (int i = 1; i < count; i++) node->out[i] = sn__as_type(node->scope, node->out[i], stash);
  if (params.rms) node->out[0] = sn__as_type(node->scope, node->out[0], sn_tensor_dtype(node->in[1]));
}

/* ONNX Runtime's. The sums are ops of their own, which the passes move into the product before them. */
static void import_skip_norm(sn__import *node) {
  const sn__layer_norm_params params = {
      .axis = -1, .rms = node->row->code == RMS, .epsilon = sn__attr_float(node, "epsilon", 1e-12F)};
  sn_tensor *offset = params.rms ? NULL : node->in[3], *bias = node->in[params.rms ? 3 : 4];
  sn_tensor *sum =
      sn_add(node->scope, bias ? sn_add(node->scope, node->in[0], bias) : node->in[0], node->in[1]);
  const int count = sn__import_wants(node, 1) || sn__import_wants(node, 2) ? 3 : 1;
  sn__submit_many(node->scope, &sn__layer_norm_class, &params, sizeof params,
                  SN__INPUTS(sum, node->in[2], offset, NULL), node->out, count);
  node->out[3] = sum;
}

/* ONNX Runtime's first layer of BERT. In its quantised form, the inputs from the words to beta are codes, and
 * the mask is followed by their scales and then their zero points. */
enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };
enum { TABLES = BETA - WORDS + 1, FIRST_SCALE = MASK + 1, QUANTISED_INPUTS = FIRST_SCALE + 2 * TABLES };

/* The values of `rows`, which are all or part of input `table`. */
static sn_tensor *values_of(sn__import *node, int table, sn_tensor *rows) {
  if (node->row->code != QUANTISED || !rows) return rows;
  const int scale = FIRST_SCALE + table - WORDS;
  if (node->input_count < QUANTISED_INPUTS || sn_shape_count(sn_tensor_shape(node->in[scale])) != 1) {
    sn__import_reject(node, SN_ERROR_FORMAT, "input %d needs one scale and one zero point", table);
    return NULL;
  }
  return sn_dequantise(node->scope, rows, node->in[scale], node->in[scale + TABLES], NULL);
}

static sn_tensor *embedding(sn__import *node, int table, sn_tensor *ids) {
  return values_of(node, table, sn_gather(node->scope, node->in[table], ids, 0));
}

/* Output 1 counts the tokens of each sentence. */
static void import_embedding_norm(sn__import *node) {
  sn_scope *scope = node->scope;
  sn_tensor *const *in = node->in;
  const sn_shape ids = sn_tensor_shape(in[IDS]);
  if (ids.rank != 2 || !in[WORDS] || !in[POSITIONS] || !in[SEGMENT_IDS] != !in[SEGMENTS]) {
    sn__import_reject(node, SN_ERROR_FORMAT, "it needs a matrix of ids, and a table for each kind of id");
    return;
  }
  sn_tensor *positions = node->row->code != QUANTISED && in[POSITION_IDS]
                             ? embedding(node, POSITIONS, in[POSITION_IDS])
                             : values_of(node, POSITIONS, sn_slice(scope, in[POSITIONS], 0, 0, ids.dims[1]));
  sn_tensor *sum = sn_add(scope, embedding(node, WORDS, in[IDS]), positions);
  if (in[SEGMENTS]) sum = sn_add(scope, sum, embedding(node, SEGMENTS, in[SEGMENT_IDS]));
  sn_tensor *gamma = values_of(node, GAMMA, in[GAMMA]), *beta = values_of(node, BETA, in[BETA]);
  const sn__layer_norm_params params = {.axis = -1, .epsilon = sn__attr_float(node, "epsilon", 1e-12F)};
  node->out[0] =
      sn__submit(scope, &sn__layer_norm_class, &params, sizeof params, SN__INPUTS(sum, gamma, beta, NULL));
  node->out[1] = in[MASK] ? sn_reduce_sum(scope, in[MASK], SN_AXES(1), false)
                          : sn_fill(scope, SN_I32, SN_SHAPE(ids.dims[0]), 0);
  node->out[2] = sum;
}

/* ONNX Runtime's RMS norm, whose second output is the inverse of the root. */
static void import_simplified_norm(sn__import *node) {
  const sn__layer_norm_params params = {
      .axis = sn__attr_small(node, "axis", -1), .rms = true, .epsilon = epsilon_of(node)};
  sn_tensor *results[3] = {0};
  sn__submit_many(node->scope, &sn__layer_norm_class, &params, sizeof params,
                  SN__INPUTS(node->in[0], node->in[1], NULL, NULL), results,
                  sn__import_wants(node, 1) ? 3 : 1);
  node->out[0] = sn__as_type(node->scope, results[0], sn_tensor_dtype(node->in[1]));
  node->out[1] = sn__as_type(node->scope, results[2], stash_type(node));
}

static sn_tensor *channel_norm(sn__import *node, int64_t groups, int64_t samples, sn_tensor *x,
                               sn_tensor *scale, sn_tensor *bias) {
  sn__channel_norm_params params = {
      .groups = groups, .samples = samples, .layout = SN_NCHW, .epsilon = epsilon_of(node)};
  return sn__submit(node->scope, &sn__channel_norm_class, &params, sizeof params,
                    SN__INPUTS(x, scale, bias, NULL));
}

static void import_instance_norm(sn__import *node) {
  node->out[0] = channel_norm(node, 0, 1, node->in[0], node->in[1], node->in[2]);
}

/* Before opset 21, scale and bias have a value for each group. */
static sn_tensor *for_each_channel(sn__import *node, sn_tensor *values, int64_t groups) {
  sn_shape x = sn_tensor_shape(node->in[0]);
  if (node->row->since >= 21 || x.rank < 2 || x.dims[1] % groups ||
      sn_shape_count(sn_tensor_shape(values)) != groups)
    return values;
  sn_tensor *column = sn_reshape(node->scope, values, SN_SHAPE(groups, 1));
  return sn_expand(node->scope, column, SN_SHAPE(groups, x.dims[1] / groups));
}

static void import_group_norm(sn__import *node) {
  int64_t groups = sn__attr_int(node, "num_groups", 0);
  stash_type(node);
  if (groups < 1) {
    sn__import_reject(node, SN_ERROR_ARGUMENT, "num_groups should be 1 or more and is %" PRId64, groups);
    return;
  }
  sn_tensor *scale = for_each_channel(node, node->in[1], groups);
  sn_tensor *bias = for_each_channel(node, node->in[2], groups);
  node->out[0] = channel_norm(node, groups, 1, node->in[0], scale, bias);
}

/* BatchNormalization's inputs. */
enum { X, SCALE, BIAS, MEAN, VARIANCE, BATCH_NORM_INPUTS };

/* A plain multiply and add, which the passes fold into a convolution. `shape` lays a channel's value over x.
 */
static void infer_batch_norm(sn__import *node, sn_shape shape) {
  sn_scope *scope = node->scope;
  sn_dtype dtype = sn_tensor_dtype(node->in[X]), wide = dtype == SN_F64 ? SN_F64 : SN_F32;
  sn_tensor *in[BATCH_NORM_INPUTS] = {sn__as_type(node->scope, node->in[X], wide)};
  for (int i = SCALE; i < BATCH_NORM_INPUTS; i++)
    in[i] = sn_reshape(scope, sn__as_type(node->scope, node->in[i], wide), shape);
  sn_tensor *deviation =
      sn_sqrt(scope, sn_binary_scalar(scope, SN_BINARY_ADD, in[VARIANCE], epsilon_of(node)));
  sn_tensor *factor = sn_div(scope, in[SCALE], deviation);
  sn_tensor *offset = sn_sub(scope, in[BIAS], sn_mul(scope, in[MEAN], factor));
  node->out[0] = sn__as_type(node->scope, sn_add(scope, sn_mul(scope, in[X], factor), offset), dtype);
}

/* Outputs 1 and 2 are the running mean and variance. Before opset 14, outputs 3 and 4 are the batch's own. */
static void train_batch_norm(sn__import *node, sn_shape shape, int64_t channels) {
  sn_scope *scope = node->scope;
  int64_t space = channels && shape.dims[0] ? sn_shape_count(shape) / shape.dims[0] / channels : 0;
  sn_tensor *x = sn_reshape(scope, node->in[X], SN_SHAPE(shape.dims[0], channels, space));
  node->out[0] = sn_reshape(scope, channel_norm(node, 0, 0, x, node->in[SCALE], node->in[BIAS]), shape);
  double momentum = sn__attr_float(node, "momentum", 0.9F);
  for (int i = 0; i < 2; i++) {
    if (!sn__import_wants(node, 1 + i) && !sn__import_wants(node, 3 + i)) continue;
    sn_tensor *given = node->in[MEAN + i], *wide = sn__as_type(node->scope, x, SN_F32);
    sn_tensor *batch = i ? sn_statistic(scope, SN_STATISTIC_VARIANCE, wide, SN_AXES(0, 2), NULL)
                         : sn_reduce_mean(scope, wide, SN_AXES(0, 2), false);
    batch = sn_reshape(scope, batch, sn_tensor_shape(given));
    sn_tensor *kept =
        sn_binary_scalar(scope, SN_BINARY_MUL, sn__as_type(node->scope, given, SN_F32), momentum);
    sn_tensor *running = sn_add(scope, kept, sn_binary_scalar(scope, SN_BINARY_MUL, batch, 1 - momentum));
    node->out[1 + i] = sn__as_type(node->scope, running, sn_tensor_dtype(given));
    if (node->row->since < 14) node->out[3 + i] = sn__as_type(node->scope, batch, sn_tensor_dtype(given));
  }
}

static bool check_batch_norm(sn__import *node, int64_t channels) {
  static const char *const names[] = {"X", "scale", "B", "mean", "var"};
  for (int i = X; i < BATCH_NORM_INPUTS; i++) {
    sn_dtype dtype = sn_tensor_dtype(node->in[i]);
    int64_t count = sn_shape_count(sn_tensor_shape(node->in[i]));
    if (!sn__dtype_in(dtype, SN__FLOATS)) {
      sn__import_reject(node, SN_ERROR_TYPE, "%s should be a float and is %s", names[i],
                        sn_dtype_name(dtype));
      return false;
    }
    if (i != X && count != channels) {
      sn__import_reject(node, SN_ERROR_SHAPE, "%s should have %" PRId64 " values and has %" PRId64, names[i],
                        channels, count);
      return false;
    }
  }
  return true;
}

static void import_batch_norm(sn__import *node) {
  sn_shape x = sn_tensor_shape(node->in[X]), per_channel = SN_SCALAR;
  bool spatial = sn__attr_int(node, "spatial", 1) != 0;
  bool training = sn__attr_int(node, "training_mode", 0) != 0;
  for (int axis = 1; axis < x.rank; axis++)
    per_channel.dims[per_channel.rank++] = axis > 1 && spatial ? 1 : x.dims[axis];
  for (int i = 1; i < BATCH_NORM_INPUTS && node->row->since < 14; i++) training |= sn__import_wants(node, i);
  int64_t channels = sn_shape_count(per_channel);
  if (x.rank == 0) sn__import_reject(node, SN_ERROR_SHAPE, "X needs a batch axis, and is a scalar");
  if (x.rank == 0 || !check_batch_norm(node, channels)) return;
  if (training)
    train_batch_norm(node, x, channels);
  else
    infer_batch_norm(node, per_channel);
}

static void import_local_response(sn__import *node) {
  node->out[0] = sn_local_response_norm(
      node->scope, node->in[0], sn__attr_int(node, "size", 0), sn__attr_float(node, "alpha", 1e-4F),
      sn__attr_float(node, "beta", 0.75F), sn__attr_float(node, "bias", 1), NULL);
}

static void import_lp(sn__import *node) {
  node->out[0] = sn_lp_normalize(node->scope, node->in[0], sn__attr_small(node, "p", 2),
                                 sn__attr_small(node, "axis", -1), NULL);
}

/* The default epsilon is that of the operator's defining function. */
static void import_mean_variance(sn__import *node) {
  sn_axes axes = sn__attr_has(node, "axes") ? sn__import_axes(node, "axes", 1) : SN_AXES(0, 2, 3);
  const sn__normalize_params params = {.axes = axes, .epsilon = sn__attr_float(node, "epsilon", 1e-9F)};
  node->out[0] = sn__submit(node->scope, &sn__mean_variance_class, &params, sizeof params, node->in, 1);
}

const sn__onnx_op sn__onnx_norm_ops[] = {
    {"BatchNormalization", 7, 5, 5, import_batch_norm, "epsilon momentum spatial"},
    {"BatchNormalization", 9, 5, 5, import_batch_norm, "epsilon momentum"},
    {"BatchNormalization", 14, 5, 5, import_batch_norm, "epsilon momentum training_mode"},
    {"GroupNormalization", 18, 3, 3, import_group_norm, "epsilon num_groups"},
    {"GroupNormalization", 21, 3, 3, import_group_norm, "epsilon num_groups stash_type=type"},
    {"Hardmax", 1, 1, 1, import_softmax, "axis", .code = HARDMAX},
    {"Hardmax", 13, 1, 1, import_softmax, "axis", .code = HARDMAX},
    {"InstanceNormalization", 6, 3, 3, import_instance_norm, "epsilon"},
    {"LRN", 1, 1, 1, import_local_response, "alpha beta bias size"},
    /* ONNX Runtime wrote this, and the simplified one, in ONNX's domain before ONNX had it. */
    {"LayerNormalization", 1, 2, 3, import_layer_norm, "axis epsilon stash_type=type"},
    {"LogSoftmax", 1, 1, 1, import_softmax, "axis", .code = LOG_SOFTMAX},
    {"LogSoftmax", 13, 1, 1, import_softmax, "axis", .code = LOG_SOFTMAX},
    {"LpNormalization", 1, 1, 1, import_lp, "axis p"},
    {"MeanVarianceNormalization", 9, 1, 1, import_mean_variance, "axes"},
    {"MeanVarianceNormalization", 29, 1, 1, import_mean_variance, "axes epsilon"},
    {"RMSNormalization", 23, 2, 2, import_layer_norm, "axis epsilon stash_type=type", .code = RMS},
    {"SimplifiedLayerNormalization", 1, 2, 2, import_simplified_norm, "axis epsilon stash_type=type"},
    {"Softmax", 1, 1, 1, import_softmax, "axis", .code = SOFTMAX},
    {"Softmax", 13, 1, 1, import_softmax, "axis", .code = SOFTMAX},

    {"EmbedLayerNormalization", 1, 1, 9, import_embedding_norm, "epsilon mask_index_type",
     .domain = SN__ONNX_RUNTIME_DOMAIN},
    {"QEmbedLayerNormalization", 1, 1, QUANTISED_INPUTS, import_embedding_norm, "epsilon", .code = QUANTISED,
     .domain = SN__ONNX_RUNTIME_DOMAIN},
    {"SkipLayerNormalization", 1, 3, 5, import_skip_norm, "epsilon", .domain = SN__ONNX_RUNTIME_DOMAIN},
    {"SkipSimplifiedLayerNormalization", 1, 3, 4, import_skip_norm, "epsilon", .code = RMS,
     .domain = SN__ONNX_RUNTIME_DOMAIN},
    {0},
};
