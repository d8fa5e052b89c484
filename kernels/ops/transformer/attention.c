/* Attention's checks, and its public functions. */
#include "kernels/ops/transformer/attention.h"
#include "kernels/dispatch/broadcast.h"

#include <math.h>

enum { Q = SN__ATTENTION_Q, K = SN__ATTENTION_K, V = SN__ATTENTION_V, MASK = SN__ATTENTION_MASK };

static bool check_keys_or_values(sn__op *op, const sn__attention *s, const int64_t *dims, const char *name) {
  if (dims[SN__BATCH] != s->batch && dims[SN__BATCH] != 1)
    return sn__reject(op, SN_ERROR_SHAPE, "there is a batch of %" PRId64 " but %s has %" PRId64, s->batch,
                      name, dims[SN__BATCH]);
  if (dims[SN__HEADS] ? s->heads % dims[SN__HEADS] : s->heads)
    return sn__reject(op, SN_ERROR_SHAPE, "the %" PRId64 " heads of %s do not divide the %" PRId64 " of q",
                      dims[SN__HEADS], name, s->heads);
  return true;
}

static int64_t broadcast_size(const sn__attention *s, int role) {
  if (s->q.dims[role] != 1) return s->q.dims[role];
  return s->k.dims[role] != 1 ? s->k.dims[role] : s->v.dims[role];
}

static bool read_operands(sn__op *op, sn__attention *s) {
  const sn__attention_params *p = op->params;
  if (!sn__read_heads(op, Q, "q", &p->operands[Q], &s->q) ||
      !sn__read_heads(op, K, "k", &p->operands[K], &s->k) ||
      !sn__read_heads(op, V, "v", &p->operands[V], &s->v))
    return false;
  if (p->operands[Q].axes[SN__FEATURES] != SN__FEATURES || p->result.axes[SN__FEATURES] != SN__FEATURES)
    return sn__reject(op, SN_ERROR_ARGUMENT, "the layout is not one that it knows");
  s->batch = broadcast_size(s, SN__BATCH);
  s->heads = broadcast_size(s, SN__HEADS);
  s->queries = s->q.dims[SN__TOKENS];
  s->keys = s->unmasked_keys = s->k.dims[SN__TOKENS];
  s->depth = s->q.dims[SN__FEATURES];
  s->width = s->v.dims[SN__FEATURES];
  if (s->depth != s->k.dims[SN__FEATURES])
    return sn__reject(op, SN_ERROR_SHAPE, "q has %" PRId64 " features but k has %" PRId64, s->depth,
                      s->k.dims[SN__FEATURES]);
  if (s->keys != s->v.dims[SN__TOKENS])
    return sn__reject(op, SN_ERROR_SHAPE, "k has %" PRId64 " tokens but v has %" PRId64, s->keys,
                      s->v.dims[SN__TOKENS]);
  for (int i = K; i <= V; i++)
    sn__op_take_slabs(op, i, (int)sn__min(p->operands[i].axes[SN__TOKENS], op->in[i].shape.rank - 1));
  return check_keys_or_values(op, s, s->k.dims, "k") && check_keys_or_values(op, s, s->v.dims, "v");
}

static bool read_mask(sn__op *op, sn__attention *s, int which) {
  const sn__attention_params *p = op->params;
  const sn_shape *mask = &op->in[MASK + which].shape;
  if (!op->in[MASK + which].dtype) return true;
  if (!sn__op_expect_type(op, MASK + which, "the mask", SN__SINGLES | SN__TYPE(SN_BOOL))) return false;
  sn_shape scores = SN_SHAPE(s->batch, s->heads, s->queries, s->keys);
  if (which == 0 && p->mask_may_be_short && mask->rank > 0) {
    s->unmasked_keys = sn__min(s->keys, mask->dims[mask->rank - 1]);
    scores.dims[3] = s->unmasked_keys;
  }
  if (!sn__broadcasts_to(mask, &scores))
    return sn__reject(op, SN_ERROR_SHAPE, "the mask is %s, which does not broadcast to the scores, %s",
                      sn__shape_text(mask).text, sn__shape_text(&scores).text);
  int64_t strides[SN_MAX_RANK];
  sn__broadcast_strides(mask, &scores, strides);
  for (int role = 0; role < SN__HEAD_AXES; role++) s->masks[which].strides[role] = strides[role];
  return true;
}

static bool check_rules(sn__op *op, sn__attention *s) {
  const sn__attention_params *p = op->params;
  const sn__operand *sinks = &op->in[SN__ATTENTION_SINKS], *new_keys = &op->in[SN__ATTENTION_NEW_KEYS];
  s->has_starts = p->lengths_are_mask_index && op->in[SN__ATTENTION_LENGTHS].count == 2 * s->batch;
  if (!sn__expect_batch_of_integers(op, SN__ATTENTION_LENGTHS, "the list of lengths",
                                    s->has_starts ? 2 * s->batch : s->batch) ||
      !sn__op_expect_type(op, SN__ATTENTION_SINKS, "the list of sinks", SN__SINGLES))
    return false;
  if (sinks->dtype && sinks->count != s->heads && sinks->count != 1)
    return sn__reject(op, SN_ERROR_SHAPE, "there are %" PRId64 " sinks for %" PRId64 " heads", sinks->count,
                      s->heads);
  if (p->before < -1 || p->after < -1)
    return sn__reject(op, SN_ERROR_ARGUMENT, "a window cannot reach %" PRId64 " keys",
                      sn__min(p->before, p->after));
  if (!isfinite(p->softcap)) return sn__reject(op, SN_ERROR_ARGUMENT, "the softcap is %g", p->softcap);
  if (p->place != SN__QUERIES_AT_NEW_KEYS) return true;
  if (new_keys->shape.rank < 2) return sn__reject(op, SN_ERROR_SHAPE, "the new keys have no axis of tokens");
  sn__op_take_slabs(op, SN__ATTENTION_NEW_KEYS, new_keys->shape.rank - 2);
  return true;
}

static bool declare_results(sn__op *op, sn__attention *s) {
  const sn__attention_params *p = op->params;
  sn_dtype dtype = op->in[Q].given;
  if (op->in[K].given != dtype || op->in[V].given != dtype) dtype = SN_F32;
  s->result = (sn__heads){.dims = {s->batch, s->heads, s->queries, s->width}};
  return sn__declare_heads(op, 0, dtype, &p->result, &s->result) &&
         (op->output_count == 1 ||
          sn__op_output(op, 1, dtype, SN_SHAPE(s->batch, s->heads, s->queries, s->keys)));
}

/* A scale goes where it cannot overflow what would otherwise be finite. */
static void place_scale(sn__attention *s, double scale) {
  if (scale == 0) scale = 1 / sqrt((double)sn__max(s->depth, 1));
  s->query_scale = fabs(scale) <= 1 ? (float)scale : 1;
  s->score_scale = fabs(scale) <= 1 ? 1 : (float)scale;
}

static bool plan(sn__op *op) {
  const sn__attention_params *p = op->params;
  sn__attention *s = op->state;
  if (p->place == SN__QUERIES_LAST && p->after == 0) op->name = "causal_attention";
  if (!read_operands(op, s) || !read_mask(op, s, 0) || !read_mask(op, s, 1) || !check_rules(op, s) ||
      !declare_results(op, s))
    return false;
  if (op->out[0].count == 0 && op->out[op->output_count - 1].count == 0) return true;
  place_scale(s, p->scale);
  sn__attention_cut(op);
  return true;
}

const sn__op_class sn__attention_class = {
    .name = "attention",
    .flags = SN__OP_WIDENS | SN__OP_IS_PRODUCT,
    .optional_inputs = ~(SN__BIT(Q) | SN__BIT(K) | SN__BIT(V)),
    .state_size = sizeof(sn__attention),
    .plan = plan,
    .run = sn__attention_run,
};

sn__attention_params sn__plain_attention(sn__head_layout layout) {
  return (sn__attention_params){.operands = {layout, layout, layout},
                                .result = layout,
                                .masks = {{.fill = -INFINITY}, {.fill = -INFINITY}},
                                .before = -1,
                                .after = -1};
}

sn_tensor *sn_attention(sn_scope *scope, sn_tensor *q, sn_tensor *k, sn_tensor *v,
                        const sn_attention_options *options) {
  sn_attention_options o;
  sn__head_layout layout;
  if (!sn__scope_options(scope, "attention", &o, sizeof o, options) ||
      !sn__read_head_layout(scope, "attention", o.layout, &layout))
    return NULL;
  sn__attention_params params = sn__plain_attention(layout);
  params.scale = o.scale;
  sn_tensor *in[SN__ATTENTION_INPUTS] = {q, k, v, o.mask};
  return sn__submit(scope, &sn__attention_class, &params, sizeof params, in, SN__ATTENTION_INPUTS);
}

sn_tensor *sn_causal_attention(sn_scope *scope, sn_tensor *q, sn_tensor *k, sn_tensor *v,
                               const sn_causal_attention_options *options) {
  sn_causal_attention_options o;
  sn__head_layout layout;
  if (!sn__scope_options(scope, "causal_attention", &o, sizeof o, options) ||
      !sn__read_head_layout(scope, "causal_attention", o.layout, &layout))
    return NULL;
  if (o.window < 0)
    return sn__scope_reject(scope, SN_ERROR_ARGUMENT,
                            "causal_attention: a window cannot have %" PRId64 " keys", o.window);
  sn__attention_params params = sn__plain_attention(layout);
  params.scale = o.scale;
  params.softcap = o.softcap;
  params.before = o.window - 1;
  params.after = 0;
  params.place = SN__QUERIES_LAST;
  params.zeroed = SN__ZERO_HIDDEN_ROWS;
  sn_tensor *in[SN__ATTENTION_INPUTS] = {[Q] = q,
                                         [K] = k,
                                         [V] = v,
                                         [MASK] = o.mask,
                                         [SN__ATTENTION_LENGTHS] = o.lengths,
                                         [SN__ATTENTION_SINKS] = o.sinks};
  return sn__submit(scope, &sn__attention_class, &params, sizeof params, in, SN__ATTENTION_INPUTS);
}
