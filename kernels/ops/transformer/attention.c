/* Attention's checks, and how its work is cut up. */
#include "kernels/ops/transformer/attention.h"
#include "kernels/dispatch/broadcast.h"

#include <math.h>

enum { Q = SN__ATTENTION_Q, K = SN__ATTENTION_K, V = SN__ATTENTION_V, MASK = SN__ATTENTION_MASK };

enum {
  /* Keys are split until there are about this many units, which keeps any usual pool busy. The count of
   * threads has no say, since splitting changes the rounding. */
  ENOUGH_UNITS = 32,
  /* A smaller split would not repay the second stage. */
  LEAST_SPLIT_CYCLES = 12000,
  /* A unit has fewer panels where it would take longer than this. */
  MOST_UNIT_CYCLES = 700000,
  /* What one core draws from memory. */
  BYTES_PER_CYCLE = 6,
  /* The cost of a score's share of the softmax, in multiply-adds. */
  SOFTMAX_COST = 16,
  CACHE_LINE_FLOATS = 16
};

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
  return s->q.dims[role] != 1 ? s->q.dims[role] : s->k.dims[role] != 1 ? s->k.dims[role] : s->v.dims[role];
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
  if (which == 0 && p->mask_may_be_short && mask->rank > 0 && mask->dims[mask->rank - 1] < s->keys)
    scores.dims[3] = s->unmasked_keys = mask->dims[mask->rank - 1];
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

static int64_t common_divisor(int64_t a, int64_t b) {
  return b ? common_divisor(b, a % b) : a;
}

static bool has_whole_vectors(const sn__heads *h, int lanes) {
  return h->strides[SN__FEATURES] == 1 && h->dims[SN__FEATURES] % lanes == 0;
}

/* The cycles that so many rows take for each key. */
static double key_cycles(const sn__op *op, const sn__attention *s, int64_t rows) {
  const int lanes = sn__attention_kernels_for(op->isa)->lanes;
  const double features = (double)(s->depth + s->width);
  const double computing = (double)rows * (features + SOFTMAX_COST) / (2 * lanes);
  return fmax(computing, features * (double)sn_dtype_size(op->in[K].dtype) / BYTES_PER_CYCLE);
}

static void cut_rows(const sn__op *op, sn__attention *s) {
  const int lanes = sn__attention_kernels_for(op->isa)->lanes;
  s->group = common_divisor(s->heads / s->k.dims[SN__HEADS], s->heads / s->v.dims[SN__HEADS]);
  s->group_rows = s->group * s->queries;
  s->by_panels = s->group_rows > sn__max(8, lanes * 3 / 4) || !has_whole_vectors(&s->k, lanes) ||
                 !has_whole_vectors(&s->v, lanes);
  const int64_t vectors = sn__ceil_div(s->group_rows, lanes);
  s->panel_rows = sn__even_size(vectors, SN__PANEL_VECTORS) * lanes;
  const int64_t panels = sn__ceil_div(s->group_rows, s->panel_rows), groups = s->batch * s->heads / s->group;
  const double fitting = MOST_UNIT_CYCLES / (1 + (double)s->keys * key_cycles(op, s, s->panel_rows));
  const int64_t most = sn__min((int64_t)fmin(fitting, SN__MOST_PANELS), groups * panels / ENOUGH_UNITS);
  s->unit_rows = sn__even_size(panels, sn__max(most, 1)) * s->panel_rows;
  s->row_blocks = sn__ceil_div(s->group_rows, s->unit_rows);
}

/* A product walks its depth at this stride. At a multiple of 1 KB, the walk falls in a few sets of L1. */
static bool is_worth_copying(const sn__attention *s, int64_t stride) {
  return stride != 0 && stride % (1024 / (int64_t)sizeof(float)) == 0 && s->group_rows > s->panel_rows;
}

static void lay_out_scratch(sn__op *op, sn__attention *s) {
  s->copies_keys =
      s->by_panels && (op->in[K].dtype != SN_F32 || is_worth_copying(s, s->k.strides[SN__FEATURES]));
  s->copies_values =
      s->by_panels && (op->in[V].dtype != SN_F32 || is_worth_copying(s, s->v.strides[SN__TOKENS]));
  /* An odd number of cache lines, so that a column of the copy falls in every set of L1. */
  s->key_pitch = sn__round_up(s->depth, CACHE_LINE_FLOATS) | CACHE_LINE_FLOATS;
  s->value_pitch = sn__round_up(s->width, CACHE_LINE_FLOATS) | CACHE_LINE_FLOATS;
  s->keys_at = SN__KEY_BLOCK * s->panel_rows;
  s->values_at = s->keys_at + (s->copies_keys ? SN__KEY_BLOCK * s->key_pitch : 0);
  s->panels_at = s->values_at + (s->copies_values ? SN__KEY_BLOCK * s->value_pitch : 0);
  s->panel_floats = (s->depth + sn__round_up(s->width, SN__PANEL_SLACK) + 3) * s->panel_rows;
  op->scratch_bytes =
      (s->panels_at + s->unit_rows / s->panel_rows * s->panel_floats) * (int64_t)sizeof(float);
}

/* About how many keys a query sees. */
static double keys_seen(const sn__attention_params *p, const sn__attention *s) {
  const double keys = (double)s->keys, own = (double)sn__min(s->queries, s->keys);
  if (p->before >= 0 && p->after >= 0) return fmin(keys, (double)p->before + (double)p->after + 1);
  return p->after >= 0 ? keys - (own - 1) / 2 : keys;
}

static void add_stages(sn__op *op, sn__attention *s) {
  const int64_t units = s->batch * s->heads / s->group * s->row_blocks;
  const int64_t rows = s->by_panels ? s->unit_rows : s->group_rows;
  const int64_t all_rows = s->batch * s->heads * s->queries;
  const double keys = keys_seen(op->params, s), cycles = keys * key_cycles(op, s, rows);
  s->splits = 1;
  if (op->output_count == 1 && units < ENOUGH_UNITS) {
    const double wanted = fmax((double)ENOUGH_UNITS / (double)units, cycles / MOST_UNIT_CYCLES);
    s->splits = (int64_t)fmax(1, fmin(wanted, fmin(cycles / LEAST_SPLIT_CYCLES, keys / (2 * SN__KEY_BLOCK))));
  }
  op->flops = 2 * (double)all_rows * keys * (double)(s->depth + s->width);
  sn__op_stage(op, units * s->splits,
               300 + (double)(rows * (s->depth + s->width)) / 2 + cycles / (double)s->splits);
  if (s->splits == 1) return;
  const int64_t partial_bytes = (s->width + SN__PARTIAL_EXTRAS) * (int64_t)sizeof(float);
  op->workspace_bytes = sn__size_mul(sn__size_mul(all_rows, s->splits), partial_bytes);
  sn__op_stage(op, all_rows, (double)s->splits * (20 + (double)s->width / 4));
}

static bool plan(sn__op *op) {
  sn__attention *s = op->state;
  if (!read_operands(op, s) || !read_mask(op, s, 0) || !read_mask(op, s, 1) || !check_rules(op, s) ||
      !declare_results(op, s))
    return false;
  if (op->out[0].count == 0 && op->out[op->output_count - 1].count == 0) return true;
  place_scale(s, ((const sn__attention_params *)op->params)->scale);
  cut_rows(op, s);
  lay_out_scratch(op, s);
  add_stages(op, s);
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

static bool read_layout(sn_scope *scope, sn_attention_layout given, sn__head_layout *layout) {
  *layout = given == SN_ATTENTION_HEADS_FIRST ? sn__heads_first() : sn__tokens_first(0);
  if (given == SN_ATTENTION_HEADS_FIRST || given == SN_ATTENTION_TOKENS_FIRST) return true;
  sn__scope_reject(scope, SN_ERROR_ARGUMENT, "attention: %d is not a layout", (int)given);
  return false;
}

sn_tensor *sn_attention(sn_scope *scope, sn_tensor *q, sn_tensor *k, sn_tensor *v,
                        const sn_attention_options *options) {
  sn_attention_options o;
  sn__head_layout layout;
  if (!sn__scope_options(scope, "attention", &o, sizeof o, options) || !read_layout(scope, o.layout, &layout))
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
  if (!sn__scope_options(scope, "attention", &o, sizeof o, options) || !read_layout(scope, o.layout, &layout))
    return NULL;
  if (o.window < 0)
    return sn__scope_reject(scope, SN_ERROR_ARGUMENT, "attention: a window cannot have %" PRId64 " keys",
                            o.window);
  sn__attention_params params = sn__plain_attention(layout);
  params.scale = o.scale;
  params.softcap = o.softcap;
  params.before = o.window - 1;
  params.after = 0;
  params.place = SN__QUERIES_LAST;
  params.zeroed = SN__ZERO_HIDDEN_ROWS;
  sn_tensor *in[SN__ATTENTION_INPUTS] = {
      q, k, v, o.mask, [SN__ATTENTION_LENGTHS] = o.lengths, [SN__ATTENTION_SINKS] = o.sinks};
  return sn__submit(scope, &sn__attention_class, &params, sizeof params, in, SN__ATTENTION_INPUTS);
}
