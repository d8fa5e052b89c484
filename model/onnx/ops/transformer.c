/* Attention, rotary embeddings, caches and experts: ONNX's own, and then ONNX Runtime's. */
#include "kernels/ops/transformer/transformer.h"
#include "kernels/ops/elementwise/as_type.h"
#include "model/onnx/import.h"

#include <string.h>

static int64_t head_count(sn__import *node, const char *name) {
  const int64_t heads = sn__attr_int(node, name, 0);
  if (heads >= 1 && heads <= INT32_MAX) return heads;
  sn__import_reject(node, SN_ERROR_ARGUMENT, "%s should be 1 or more and is %" PRId64, name, heads);
  return 1;
}

/* [batch, tokens, heads * features], with the heads that an attribute counts; or else heads first. */
static sn__head_layout layout_of(sn__import *node, const sn_tensor *x, const char *heads) {
  return sn__rank_of(x) == 3 ? sn__tokens_first(head_count(node, heads)) : sn__heads_first();
}

static bool refuse_input(sn__import *node, int index, const char *name) {
  const bool is_given = index < node->input_count && node->in[index];
  if (is_given) sn__import_reject(node, SN_ERROR_UNSUPPORTED, "its input %s is not supported", name);
  return is_given;
}

static void refuse_attribute(sn__import *node, const char *name) {
  if (sn__attr_int(node, name, 0)) sn__import_reject(node, SN_ERROR_UNSUPPORTED, "%s is not supported", name);
}

/* The outputs of the attention operators. */
enum { RESULT, PRESENT_KEY, PRESENT_VALUE, SCORES };

/* A call of the attention class, while it is put together. */
typedef struct attention {
  sn__attention_params params;
  sn_tensor *in[SN__ATTENTION_INPUTS];
} attention;

static sn_tensor *result_of(sn__import *node, const attention *a) {
  return sn__submit(node->scope, &sn__attention_class, &a->params, sizeof a->params, a->in,
                    SN__ATTENTION_INPUTS);
}

static void attend(sn__import *node, const attention *a) {
  sn_tensor *results[2] = {0};
  sn__submit_many(node->scope, &sn__attention_class, &a->params, sizeof a->params, a->in,
                  SN__ATTENTION_INPUTS, results, sn__import_wants(node, SCORES) ? 2 : 1);
  node->out[RESULT] = results[0];
  node->out[SCORES] = results[1];
}

/* Call it while the keys are still the new ones alone. */
static void place_after_past(attention *a) {
  a->params.place = SN__QUERIES_AT_NEW_KEYS;
  a->in[SN__ATTENTION_NEW_KEYS] = a->in[SN__ATTENTION_K];
}

/* Puts the attention's keys and values after their pasts, which may be NULL, and has it read the results. */
static void add_to_past(sn__import *node, attention *a, sn_tensor *past_key, sn_tensor *past_value) {
  sn_tensor **k = &a->in[SN__ATTENTION_K], **v = &a->in[SN__ATTENTION_V];
  sn__head_layout *layouts = a->params.operands;
  if (layouts[SN__ATTENTION_K].parts) {
    const sn__present_params params = {.heads = 1, .kv_heads = layouts[SN__ATTENTION_K].parts};
    sn_tensor *in[SN__PRESENT_INPUTS] = {NULL, *k, *v, past_key, past_value};
    sn_tensor *present[2];
    sn__submit_many(node->scope, &sn__present_class, &params, sizeof params, in, SN__PRESENT_INPUTS, present,
                    2);
    *k = present[0];
    *v = present[1];
  } else if (past_key || past_value) {
    *k = sn_cache_append(node->scope, past_key, *k, SN__TOKENS);
    *v = sn_cache_append(node->scope, past_value, *v, SN__TOKENS);
  }
  layouts[SN__ATTENTION_K] = layouts[SN__ATTENTION_V] = sn__heads_first();
}

/* The same, if there is a past or the node wants the present. */
static void make_present(sn__import *node, attention *a, sn_tensor *past_key, sn_tensor *past_value) {
  if (!past_key != !past_value)
    sn__import_reject(node, SN_ERROR_ARGUMENT, "it needs both past_key and past_value, or neither");
  if (!past_key && !sn__import_wants(node, PRESENT_KEY) && !sn__import_wants(node, PRESENT_VALUE)) return;
  add_to_past(node, a, past_key, past_value);
  node->out[PRESENT_KEY] = a->in[SN__ATTENTION_K];
  node->out[PRESENT_VALUE] = a->in[SN__ATTENTION_V];
}

/* The softmax is in f32 whatever softmax_precision says, which is at least as precise as the result. */
static void import_attention(sn__import *node) {
  enum { Q, K, V, MASK, PAST_KEY, PAST_VALUE, LENGTHS };
  sn_tensor *const *in = node->in;
  attention a = {sn__plain_attention(layout_of(node, in[Q], "q_num_heads")),
                 {in[Q], in[K], in[V], in[MASK], [SN__ATTENTION_LENGTHS] = in[LENGTHS]}};
  a.params.operands[K] = a.params.operands[V] = layout_of(node, in[K], "kv_num_heads");
  a.params.scale = sn__attr_float(node, "scale", 0);
  a.params.softcap = sn__attr_float(node, "softcap", 0);
  a.params.mask_may_be_short = true;
  a.params.zeroed = SN__ZERO_HIDDEN_ROWS;
  a.params.before = sn__attr_int(node, "left_window_size", -1);
  a.params.after = sn__attr_int(node, "is_causal", 0) ? 0 : sn__attr_int(node, "right_window_size", -1);
  if (in[LENGTHS]) a.params.place = SN__QUERIES_LAST;
  if (in[PAST_KEY]) place_after_past(&a);
  if (in[MASK] && sn__dtype_in(sn_tensor_dtype(in[MASK]), SN__INTEGERS))
    a.in[SN__ATTENTION_MASK] = sn_cast(node->scope, in[MASK], SN_F32);
  const int64_t mode = sn__attr_int(node, "qk_matmul_output_mode", 0);
  if (mode < SN__SCORES_SCALED || mode > SN__SCORES_WEIGHED)
    sn__import_reject(node, SN_ERROR_ARGUMENT, "qk_matmul_output_mode is %" PRId64 ", and not 0 to 3", mode);
  else
    a.params.scores = (sn__scores_stage)mode;
  make_present(node, &a, in[PAST_KEY], in[PAST_VALUE]);
  attend(node, &a);
  const sn_dtype dtype = sn_tensor_dtype(in[Q]);
  if (sn_tensor_dtype(in[V]) == dtype) return;
  node->out[RESULT] = sn__as_type(node->scope, node->out[RESULT], dtype);
  node->out[SCORES] = sn__as_type(node->scope, node->out[SCORES], dtype);
}

static sn__rotary_params read_rotation(sn__import *node) {
  const int64_t features = sn__attr_int(node, "rotary_embedding_dim", 0);
  if (features < 0) sn__import_reject(node, SN_ERROR_ARGUMENT, "rotary_embedding_dim is %" PRId64, features);
  return (sn__rotary_params){.features = features, .interleaved = sn__attr_int(node, "interleaved", 0) != 0};
}

static void import_rotary(sn__import *node) {
  sn__rotary_params params = read_rotation(node);
  params.layout = layout_of(node, node->in[0], "num_heads");
  node->out[0] =
      sn__submit(node->scope, &sn__rotary_class, &params, sizeof params, node->in, SN__ROTARY_INPUTS);
}

static void import_tensor_scatter(sn__import *node) {
  node->out[0] =
      sn_cache_write(node->scope, node->in[0], node->in[1], node->in[2], sn__attr_small(node, "axis", -2),
                     sn__attr_choice(node, "mode", "linear|circular") != 0);
}

#define UPDATE_RULES "gated_delta|gated|delta|linear"

static void import_linear_attention(sn__import *node) {
  enum { GATED_DELTA, GATED, DELTA, LINEAR };
  const int rule = sn__attr_choice(node, "update_rule", UPDATE_RULES);
  const bool decays = rule == GATED_DELTA || rule == GATED, has_beta = rule == GATED_DELTA || rule == DELTA;
  if (decays == !node->in[SN__LINEAR_ATTENTION_DECAY] || has_beta == !node->in[SN__LINEAR_ATTENTION_BETA])
    sn__import_reject(node, SN_ERROR_ARGUMENT, "its update_rule takes %s decay and %s beta",
                      decays ? "a" : "no", has_beta ? "a" : "no");
  sn__linear_attention_params params = {.q_heads = head_count(node, "q_num_heads"),
                                        .k_heads = head_count(node, "kv_num_heads"),
                                        .scale = sn__attr_float(node, "scale", 0)};
  params.v_heads = sn__attr_int(node, "v_num_heads", 0) ? head_count(node, "v_num_heads") : params.k_heads;
  sn__submit_many(node->scope, &sn__linear_attention_class, &params, sizeof params, node->in,
                  SN__LINEAR_ATTENTION_INPUTS, node->out, sn__import_wants(node, 2) ? 3 : 2);
}

/* The convolution of the past and the input, joined. */
static void import_causal_conv(sn__import *node) {
  enum { X, WEIGHTS, BIAS, PAST };
  sn_scope *scope = node->scope;
  sn_tensor *const *in = node->in;
  const sn_shape x = sn_tensor_shape(in[X]), weights = sn_tensor_shape(in[WEIGHTS]);
  const int64_t dilation = sn__attr_int(node, "dilation", 1);
  if (x.rank != 3 || weights.rank != 3 || weights.dims[2] < 1 || dilation < 1 ||
      sn__attr_int(node, "ndim", 1) != 1) {
    sn__import_reject(node, SN_ERROR_SHAPE,
                      "it needs an input and weights of 3 axes, and a dilation of 1 or more");
    return;
  }
  const sn_shape state = SN_SHAPE(x.dims[0], x.dims[1], sn__size_mul(weights.dims[2] - 1, dilation));
  sn_tensor *past = in[PAST] ? in[PAST] : sn_fill(scope, sn_tensor_dtype(in[X]), state, 0);
  const sn_shape given = in[PAST] ? sn_tensor_shape(in[PAST]) : state;
  if (!sn__shape_equal(&given, &state))
    sn__import_reject(node, SN_ERROR_SHAPE, "past_state is %s, and should be %s", sn__shape_text(&given).text,
                      sn__shape_text(&state).text);
  sn_tensor *joined = sn_concat(scope, (sn_tensor *[]){past, in[X]}, 2, 2);
  sn_conv_options options = {.size = sizeof options, .groups = x.dims[1]};
  if (sn__attr_choice(node, "activation", "none|silu|swish"))
    options.activation = (sn_activation){SN_UNARY_SWISH, 1};
  const sn_window window = {.dilations = {dilation}};
  node->out[0] = sn_shape_count(x) ? sn_conv(scope, joined, in[WEIGHTS], in[BIAS], &window, &options) : in[X];
  node->out[1] = sn_slice(scope, joined, 2, x.dims[2], INT64_MAX);
}

/* The op computes in f32, so f64 is spelt out. */
static sn_tensor *grouped_product_of_doubles(sn__import *node, bool is_transposed) {
  sn_scope *scope = node->scope;
  sn_tensor *const *in = node->in, *choices = in[SN__EXPERTS_CHOICES];
  sn_tensor *rows = sn_unsqueeze(scope, in[SN__EXPERTS_X], SN_AXES(1, 2));
  sn_tensor *weights = sn_gather(scope, in[SN__EXPERTS_WEIGHTS], choices, 0);
  sn_tensor *products =
      sn_matmul(scope, rows, weights, SN_OPTIONS(sn_matmul_options, .transpose_b = is_transposed));
  products = sn_squeeze(scope, products, SN_AXES(2));
  return in[SN__EXPERTS_BIAS] ? sn_add(scope, products, sn_gather(scope, in[SN__EXPERTS_BIAS], choices, 0))
                              : products;
}

static void import_grouped_matmul(sn__import *node) {
  const bool is_transposed = sn__attr_int(node, "transB", 0) != 0;
  if (sn_tensor_dtype(node->in[SN__EXPERTS_X]) == SN_F64)
    node->out[0] = grouped_product_of_doubles(node, is_transposed);
  else
    node->out[0] = sn__submit(node->scope, &sn__experts_class, &is_transposed, sizeof is_transposed, node->in,
                              SN__EXPERTS_INPUTS);
}

/* ONNX Runtime's */

static void import_runtime_rotary(sn__import *node) {
  sn__rotary_params params = read_rotation(node);
  const bool infers_heads = sn__rank_of(node->in[0]) == 3 && sn__attr_int(node, "num_heads", 0) == 0;
  params.layout = infers_heads ? sn__tokens_first(-1) : layout_of(node, node->in[0], "num_heads");
  params.one_position_starts = true;
  refuse_attribute(node, "is_packed_batching");
  if (sn__attr_float(node, "scale", 1) != 1)
    sn__import_reject(node, SN_ERROR_UNSUPPORTED, "scale is not supported");
  node->out[0] = sn__submit(node->scope, &sn__rotary_class, &params, sizeof params,
                            SN__INPUTS(node->in[0], node->in[2], node->in[3], node->in[1]));
}

/* GroupQueryAttention's inputs. Those up to the positions are in the order of the present class's. */
enum { GROUP_BIAS = SN__PRESENT_INPUTS, GROUP_SINKS, GROUP_UNSUPPORTED };

static bool make_group_present(sn__import *node, const sn__present_params *params, sn_tensor *results[3]) {
  static const char *const unsupported[] = {"k_scale", "v_scale", "q_norm_weight", "k_norm_weight",
                                            "query_seqlens"};
  for (size_t i = 0; i < sizeof unsupported / sizeof unsupported[0]; i++)
    if (refuse_input(node, GROUP_UNSUPPORTED + (int)i, unsupported[i])) return false;
  refuse_attribute(node, "sliding_window_cache");
  refuse_attribute(node, "qk_output");
  sn_tensor *in[SN__PRESENT_INPUTS];
  memcpy(in, node->in, sizeof in);
  if (!in[SN__PRESENT_LAST_PLACES] || !in[SN__PRESENT_TOTAL])
    sn__import_reject(node, SN_ERROR_FORMAT, "it lacks seqlens_k or total_sequence_length");
  if (!sn__attr_int(node, "do_rotary", 0))
    in[SN__PRESENT_COS] = in[SN__PRESENT_SIN] = in[SN__PRESENT_POSITIONS] = NULL;
  else if (!in[SN__PRESENT_COS] || !in[SN__PRESENT_SIN])
    sn__import_reject(node, SN_ERROR_FORMAT, "do_rotary needs cos_cache and sin_cache");
  return sn__submit_many(node->scope, &sn__present_class, params, sizeof *params, in, SN__PRESENT_INPUTS,
                         results, 3);
}

static void import_group_query_attention(sn__import *node) {
  const sn__present_params heads = {.heads = head_count(node, "num_heads"),
                                    .kv_heads = head_count(node, "kv_num_heads"),
                                    .interleaved = sn__attr_int(node, "rotary_interleaved", 0) != 0};
  enum { KEYS, VALUES, QUERIES };
  sn_tensor *present[3];
  if (!make_group_present(node, &heads, present)) return;
  attention a = {.params = sn__plain_attention(sn__tokens_first(heads.heads)),
                 .in = {[SN__ATTENTION_Q] = present[QUERIES],
                        [SN__ATTENTION_K] = present[KEYS],
                        [SN__ATTENTION_V] = present[VALUES],
                        [SN__ATTENTION_MASK] = node->in[GROUP_BIAS],
                        [SN__ATTENTION_LENGTHS] = node->in[SN__PRESENT_LAST_PLACES],
                        [SN__ATTENTION_SINKS] = node->in[GROUP_SINKS]}};
  if (!node->in[GROUP_SINKS] && sn__attr_int(node, "smooth_softmax", 0) == 1)
    a.in[SN__ATTENTION_SINKS] = sn_scalar(node->scope, SN_F32, 0);
  const int64_t window = sn__attr_int(node, "local_window_size", -1);
  a.params.operands[SN__ATTENTION_K] = a.params.operands[SN__ATTENTION_V] = sn__heads_first();
  a.params.scale = sn__attr_float(node, "scale", 0);
  a.params.softcap = sn__attr_float(node, "softcap", 0);
  a.params.mask_may_be_short = true;
  a.params.before = window > 0 ? window - 1 : -1;
  a.params.after = sn__attr_int(node, "causal", 1) ? 0 : -1;
  a.params.place = SN__QUERIES_AFTER_PAST;
  a.params.zeroed = SN__ZERO_HIDDEN_ROWS;
  node->out[PRESENT_KEY] = present[KEYS];
  node->out[PRESENT_VALUE] = present[VALUES];
  node->out[RESULT] = result_of(node, &a);
}

/* What MultiHeadAttention and Attention share. Their key mask is lengths, or else integers whose 0 adds a
 * large negative number to a key's score. */
static attention begin_multi_head(sn__import *node, sn_tensor *key_mask, sn_tensor *bias) {
  sn_scope *scope = node->scope;
  attention a = {sn__plain_attention(sn__tokens_first(head_count(node, "num_heads"))),
                 {[SN__ATTENTION_MASK] = bias}};
  a.params.scale = sn__attr_float(node, "scale", 0);
  a.params.after = sn__attr_int(node, "unidirectional", 0) ? 0 : -1;
  a.params.last_query_sees_on = true;
  a.params.zeroed = SN__ZERO_HIDDEN_ROWS;
  a.params.scores = SN__SCORES_MASKED;
  a.params.lengths_are_mask_index = true;
  const int rank = sn__rank_of(key_mask);
  if (rank == 1) {
    a.in[SN__ATTENTION_LENGTHS] = key_mask;
  } else if (rank == 2 || rank == 3) {
    sn_tensor *kept = sn_binary_scalar(scope, SN_BINARY_GREATER, key_mask, 0);
    sn_tensor *filter = sn_scalar(scope, SN_F32, sn__attr_float(node, "mask_filter_value", -10000));
    sn_tensor *terms = sn_where(scope, kept, sn_scalar(scope, SN_F32, 0), filter);
    a.in[SN__ATTENTION_SECOND_MASK] = sn_unsqueeze(scope, terms, rank == 2 ? SN_AXES(1, 2) : SN_AXES(1));
  } else if (key_mask) {
    sn__import_reject(node, SN_ERROR_UNSUPPORTED, "a key mask of rank %d is not supported", rank);
  }
  return a;
}

static sn_tensor *part_of(sn__import *node, sn_tensor *packed, int axis, int index) {
  return sn_gather(node->scope, packed, sn_scalar(node->scope, SN_I64, index), axis);
}

/* Takes q, k or v out of [batch, tokens, heads, parts, features]. */
static sn_tensor *unpacked(sn__import *node, sn_tensor *packed, int index) {
  const sn_shape shape = sn_tensor_shape(packed);
  return sn_reshape(node->scope, part_of(node, packed, 3, index),
                    SN_SHAPE(shape.dims[0], shape.dims[1], shape.dims[2] * shape.dims[4]));
}

/* The bias has a part for each of q, k and v. Keys and values with their heads first have theirs already. */
static void add_biases(sn__import *node, attention *a, sn_tensor *bias) {
  if (sn__rank_of(a->in[SN__ATTENTION_Q]) != 3) return;
  const int64_t hidden = sn_tensor_shape(a->in[SN__ATTENTION_Q]).dims[2];
  for (int i = SN__ATTENTION_Q; i <= SN__ATTENTION_V && sn__rank_of(a->in[i]) == 3; i++) {
    sn_tensor *part =
        sn_slice(node->scope, bias, 0, i * hidden, i == SN__ATTENTION_V ? INT64_MAX : (i + 1) * hidden);
    a->in[i] = sn_add(node->scope, a->in[i], part);
  }
}

static void import_multi_head_attention(sn__import *node) {
  enum { Q, K, V, BIAS, KEY_MASK, ATTENTION_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, BEAMS };
  sn_tensor *const *in = node->in;
  if (refuse_input(node, PAST_LENGTH, "past_sequence_length") ||
      refuse_input(node, BEAMS, "cache_indirection"))
    return;
  attention a = begin_multi_head(node, in[KEY_MASK], in[ATTENTION_BIAS]);
  for (int i = Q; i <= V; i++) {
    if (sn__rank_of(in[Q]) == 5)
      a.in[i] = unpacked(node, in[Q], i);
    else
      a.in[i] = i > Q && sn__rank_of(in[K]) == 5 ? unpacked(node, in[K], i - K) : in[i];
  }
  if (!a.in[K] || !a.in[V]) sn__import_reject(node, SN_ERROR_FORMAT, "it lacks its key or its value");
  if (in[BIAS]) add_biases(node, &a, in[BIAS]);
  a.params.operands[K] = a.params.operands[V] = layout_of(node, a.in[K], "num_heads");
  if (in[PAST_KEY]) place_after_past(&a);
  make_present(node, &a, in[PAST_KEY], in[PAST_VALUE]);
  attend(node, &a);
}

/* The weights and the bias have the columns of q, k and v side by side. */
static void project(sn__import *node, attention *a, sn_tensor *x, sn_tensor *weights, sn_tensor *bias) {
  const sn_shape shape = sn_tensor_shape(weights);
  const int64_t columns = shape.rank == 2 ? shape.dims[1] : 0;
  int64_t sizes[3] = {columns / 3, columns / 3, columns / 3};
  sn__attr_ints(node, "qkv_hidden_sizes", sizes, 3);
  sn_tensor *parts[3] = {0}, *biases[3] = {0};
  sn_split(node->scope, weights, 1, sizes, parts, 3);
  if (bias) sn_split(node->scope, bias, 0, sizes, biases, 3);
  for (int i = SN__ATTENTION_Q; i <= SN__ATTENTION_V; i++)
    a->in[i] = sn_dense(node->scope, x, parts[i], biases[i], NULL);
}

/* The past, which may be NULL, and the present are each the keys and the values, stacked. */
static void attend_after_stacked_past(sn__import *node, attention *a, sn_tensor *past) {
  refuse_attribute(node, "do_rotary");
  refuse_attribute(node, "past_present_share_buffer");
  if (past) {
    place_after_past(a);
    add_to_past(node, a, part_of(node, past, 0, 0), part_of(node, past, 0, 1));
  } else if (sn__import_wants(node, 1)) {
    add_to_past(node, a, NULL, NULL);
  }
  if (sn__import_wants(node, 1)) {
    sn_tensor *both[] = {sn_unsqueeze(node->scope, a->in[SN__ATTENTION_K], SN_AXES(0)),
                         sn_unsqueeze(node->scope, a->in[SN__ATTENTION_V], SN_AXES(0))};
    node->out[1] = sn_concat(node->scope, both, 2, 0);
  }
  node->out[0] = result_of(node, a);
}

static void import_projected_attention(sn__import *node) {
  enum { X, WEIGHTS, BIAS, KEY_MASK, PAST, ATTENTION_BIAS, PAST_LENGTH };
  sn_tensor *const *in = node->in;
  if (refuse_input(node, PAST_LENGTH, "past_sequence_length")) return;
  attention a = begin_multi_head(node, in[KEY_MASK], in[ATTENTION_BIAS]);
  project(node, &a, in[X], in[WEIGHTS], in[BIAS]);
  attend_after_stacked_past(node, &a, in[PAST]);
}

/* The same, where the input and the weights are codes. */
static void import_quantised_attention(sn__import *node) {
  enum { X, WEIGHTS, BIAS, X_SCALE, WEIGHTS_SCALE, KEY_MASK, X_ZERO, WEIGHTS_ZERO, PAST };
  sn_tensor *const *in = node->in;
  attention a = begin_multi_head(node, in[KEY_MASK], NULL);
  sn_tensor *projected = sn_matmul_integer(
      node->scope, in[X], in[WEIGHTS],
      SN_OPTIONS(sn_matmul_integer_options, .a_scale = in[X_SCALE], .b_scale = in[WEIGHTS_SCALE],
                 .a_zero_point = in[X_ZERO], .b_zero_point = in[WEIGHTS_ZERO], .bias = in[BIAS]));
  sn_split(node->scope, projected, -1, NULL, &a.in[SN__ATTENTION_Q], 3);
  attend_after_stacked_past(node, &a, in[PAST]);
}

#define ATTENTION_ATTRIBUTES \
  "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision"
#define LINEAR_ATTRIBUTES "chunk_size kv_num_heads q_num_heads scale update_rule=" UPDATE_RULES
#define MULTI_HEAD_ATTRIBUTES "mask_filter_value num_heads scale unidirectional"
#define RUNTIME .domain = SN__ONNX_RUNTIME_DOMAIN

const sn__onnx_op sn__onnx_transformer_ops[] = {
    {"Attention", 23, 3, 6, import_attention, ATTENTION_ATTRIBUTES},
    {"Attention", 24, 3, 7, import_attention, ATTENTION_ATTRIBUTES},
    {"Attention", 25, 3, 7, import_attention, ATTENTION_ATTRIBUTES " left_window_size right_window_size"},
    {"CausalConvWithState", 27, 2, 4, import_causal_conv, "activation=none|silu|swish"},
    {"CausalConvWithState", 29, 2, 4, import_causal_conv, "activation=none|silu|swish dilation"},
    {"GroupedMatMul", 29, 3, 4, import_grouped_matmul, "transB"},
    {"LinearAttention", 27, 3, 6, import_linear_attention, LINEAR_ATTRIBUTES},
    {"LinearAttention", 29, 3, 6, import_linear_attention, LINEAR_ATTRIBUTES " v_num_heads"},
    {"RotaryEmbedding", 23, 3, 4, import_rotary, "interleaved num_heads rotary_embedding_dim"},
    {"TensorScatter", 24, 2, 3, import_tensor_scatter, "axis mode=linear|circular"},

    {"Attention", 1, 2, 7, import_projected_attention,
     MULTI_HEAD_ATTRIBUTES " do_rotary past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim",
     RUNTIME},
    {"CausalConvWithState", 1, 2, 4, import_causal_conv, "activation=none|silu|swish dilation ndim", RUNTIME},
    {"GroupQueryAttention", 1, 1, 17, import_group_query_attention,
     "causal do_rotary kv_num_heads local_window_size num_heads qk_output rotary_interleaved scale "
     "smooth_softmax softcap sliding_window_cache k_quant_type=NONE v_quant_type=NONE "
     "kv_cache_bit_width qk_norm_epsilon",
     SN__BIT(SN__PRESENT_TOTAL), RUNTIME},
    {"LinearAttention", 1, 3, 6, import_linear_attention, LINEAR_ATTRIBUTES, RUNTIME},
    {"MultiHeadAttention", 1, 1, 10, import_multi_head_attention, MULTI_HEAD_ATTRIBUTES, RUNTIME},
    {"QAttention", 1, 5, 9, import_quantised_attention,
     MULTI_HEAD_ATTRIBUTES " do_rotary past_present_share_buffer", RUNTIME},
    {"RotaryEmbedding", 1, 4, 4, import_runtime_rotary,
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale", RUNTIME},
    {0},
};
