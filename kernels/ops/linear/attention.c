/* A unit is a block of one head's queries. It meets the keys a block at a time, and keeps a running softmax,
 * so its scores stay in L2 however many tokens there are. */
#include "kernels/simd/attention.h"
#include "kernels/dispatch/broadcast.h"
#include "kernels/gemm/gemm.h"
#include "kernels/ops/linear/linear.h"
#include "kernels/simd/gemm_typed.h"

#include <math.h>

enum { BATCH, HEADS, TOKENS, FEATURES, AXES };
enum { Q = SN__ATTENTION_Q, K = SN__ATTENTION_K, V = SN__ATTENTION_V, MASK = SN__ATTENTION_MASK, RESULT = 3 };
enum { QUERY_BLOCK = 144, KEY_BLOCK = 256 };

/* An operand with its axes in the order above. The mask's last two are queries and keys. */
typedef struct heads {
  int64_t dims[AXES], strides[AXES];
} heads;

typedef struct attention {
  heads q, k, v, mask, result;
  float scale;
  int64_t query_step, query_blocks;
  int64_t key_step; /* a multiple of 16, and the stride of the scores */
} attention;

static bool is_permutation(const int axes[AXES]) {
  unsigned seen = 0;
  for (int i = 0; i < AXES; i++) seen |= axes[i] >= 0 && axes[i] < AXES ? SN__BIT(axes[i]) : 0;
  return seen == SN__BIT(AXES) - 1;
}

static heads as_heads(const sn_shape *shape, const int axes[AXES]) {
  int64_t strides[SN_MAX_RANK];
  sn__shape_strides(shape, strides);
  heads h;
  for (int i = 0; i < AXES; i++) {
    h.dims[i] = shape->dims[axes[i]];
    h.strides[i] = h.dims[i] == 1 && i == BATCH ? 0 : strides[axes[i]];
  }
  return h;
}

static bool read_operands(sn__op *op, attention *s) {
  static const char *const names[] = {"q", "k", "v", "the mask"};
  const sn__attention_params *params = op->params;
  for (int i = 0; i < SN__ATTENTION_INPUTS; i++) {
    if (!sn__op_expect_type(op, i, names[i], SN__SINGLES)) return false;
    if (!is_permutation(params->axes[i]) ||
        ((i == Q || i == RESULT) && params->axes[i][FEATURES] != FEATURES))
      return sn__reject(op, SN_ERROR_ARGUMENT, "the layout is not one that it knows");
    if (i != MASK && op->in[i].shape.rank != AXES)
      return sn__reject(op, SN_ERROR_SHAPE, "%s must have 4 axes, and is %s", names[i],
                        sn__shape_text(&op->in[i].shape).text);
  }
  s->q = as_heads(&op->in[Q].shape, params->axes[Q]);
  s->k = as_heads(&op->in[K].shape, params->axes[K]);
  s->v = as_heads(&op->in[V].shape, params->axes[V]);
  return true;
}

static bool check_sizes(sn__op *op, const attention *s) {
  const int64_t *q = s->q.dims, *k = s->k.dims, *v = s->v.dims;
  if (q[FEATURES] != k[FEATURES])
    return sn__reject(op, SN_ERROR_SHAPE, "q has %" PRId64 " features but k has %" PRId64, q[FEATURES],
                      k[FEATURES]);
  if (k[TOKENS] != v[TOKENS])
    return sn__reject(op, SN_ERROR_SHAPE, "k has %" PRId64 " tokens but v has %" PRId64, k[TOKENS],
                      v[TOKENS]);
  for (int i = K; i <= V; i++) {
    const int64_t *dims = i == K ? k : v;
    const char *name = i == K ? "k" : "v";
    if (dims[BATCH] != q[BATCH] && dims[BATCH] != 1)
      return sn__reject(op, SN_ERROR_SHAPE, "q has a batch of %" PRId64 " but %s has %" PRId64, q[BATCH],
                        name, dims[BATCH]);
    if (dims[HEADS] ? q[HEADS] % dims[HEADS] : q[HEADS])
      return sn__reject(op, SN_ERROR_SHAPE, "the %" PRId64 " heads of %s do not divide the %" PRId64 " of q",
                        dims[HEADS], name, q[HEADS]);
  }
  const sn_shape scores = SN_SHAPE(q[BATCH], q[HEADS], q[TOKENS], k[TOKENS]);
  if (op->in[MASK].dtype && !sn__broadcasts_to(&op->in[MASK].shape, &scores))
    return sn__reject(op, SN_ERROR_SHAPE, "the mask is %s, which does not broadcast to the scores, %s",
                      sn__shape_text(&op->in[MASK].shape).text, sn__shape_text(&scores).text);
  return true;
}

static bool declare_result(sn__op *op, attention *s) {
  const int *axes = ((const sn__attention_params *)op->params)->axes[RESULT];
  sn_shape shape = {AXES};
  for (int i = 0; i < AXES; i++) shape.dims[axes[i]] = (i == FEATURES ? s->v : s->q).dims[i];
  sn_dtype dtype = op->in[Q].given;
  if (op->in[K].given != dtype || op->in[V].given != dtype) dtype = SN_F32;
  if (!sn__op_output(op, 0, dtype, shape)) return false;
  s->result = as_heads(&shape, axes);
  return true;
}

/* Scratch holds the scores, the running softmax, and then what the products need. */
static int64_t softmax_floats(const attention *s) {
  return s->query_step * s->key_step + 3 * sn__round_up(s->query_step, 16);
}

static bool plan(sn__op *op) {
  attention *s = op->state;
  if (!read_operands(op, s) || !check_sizes(op, s) || !declare_result(op, s)) return false;
  if (op->out[0].count == 0) return true;
  const int64_t queries = s->q.dims[TOKENS], keys = s->k.dims[TOKENS], depth = s->q.dims[FEATURES],
                width = s->v.dims[FEATURES];
  const int64_t all_heads = s->q.dims[BATCH] * s->q.dims[HEADS];
  const double scale = ((const sn__attention_params *)op->params)->scale;
  s->scale = (float)(scale != 0 ? scale : 1 / sqrt((double)sn__max(depth, 1)));
  if (op->in[MASK].dtype) {
    int64_t strides[SN_MAX_RANK];
    sn__broadcast_strides(&op->in[MASK].shape, &SN_SHAPE(1, 1, 1, 1), strides);
    for (int i = 0; i < AXES; i++) s->mask.strides[i] = strides[i];
  }

  /* Each unit packs all of its head's keys, so queries are cut finely only where there are few heads. */
  s->query_step = sn__even_size(queries, all_heads < 4 ? QUERY_BLOCK / 3 : QUERY_BLOCK);
  s->query_blocks = sn__ceil_div(queries, s->query_step);
  s->key_step = sn__min(sn__round_up(sn__max(keys, 1), 16), KEY_BLOCK);
  const int64_t products = sn__max(sn__gemm_scratch_count(sn__max(depth, 1), s->key_step),
                                   sn__gemm_scratch_count(s->key_step, width));
  op->scratch_bytes = (softmax_floats(s) + products) * (int64_t)sizeof(float);
  op->flops = 2 * (double)(all_heads * queries) * (double)keys * (double)(depth + width);
  sn__op_stage(op, all_heads * s->query_blocks,
               300 + (double)(s->query_step + 6) * (double)keys * (double)(depth + width + 32) / 16);
  return true;
}

/* A block of one head's queries. */
typedef struct unit {
  int64_t batch, head, query, rows;
} unit;

static unit unit_at(const attention *s, int64_t index) {
  const int64_t head = index / s->query_blocks, query = index % s->query_blocks * s->query_step;
  return (unit){head / s->q.dims[HEADS], head % s->q.dims[HEADS], query,
                sn__min(s->query_step, s->q.dims[TOKENS] - query)};
}

/* Where the unit's head has `token`. A head of k or v may serve several of q. */
static int64_t offset_of(const attention *s, const heads *h, const unit *u, int64_t token) {
  const int64_t head = h == &s->k || h == &s->v ? u->head / (s->q.dims[HEADS] / h->dims[HEADS]) : u->head;
  return u->batch * h->strides[BATCH] + head * h->strides[HEADS] + token * h->strides[TOKENS];
}

static sn__running_softmax begin_softmax(const sn__tile *tile, const attention *s, const unit *u) {
  const int64_t padded_rows = sn__round_up(s->query_step, 16);
  float *highest = (float *)tile->scratch + s->query_step * s->key_step;
  const sn__running_softmax running = {highest, highest + padded_rows, highest + 2 * padded_rows};
  for (int64_t i = 0; i < u->rows; i++) {
    running.highest[i] = -INFINITY;
    running.total[i] = 0;
  }
  return running;
}

/* The next two describe a unit's products, but for what changes with each block of keys. */
static sn__gemm_unpacked_task queries_times_keys(const sn__tile *tile, const attention *s, const unit *u) {
  return (sn__gemm_unpacked_task){tile->op->isa,
                                  u->rows,
                                  .depth = s->q.dims[FEATURES],
                                  .a = (const float *)tile->in[Q] + offset_of(s, &s->q, u, u->query),
                                  .a_stride = s->q.strides[TOKENS],
                                  .depth_stride = s->k.strides[FEATURES],
                                  .column_stride = s->k.strides[TOKENS],
                                  .scale = s->scale,
                                  .c = tile->scratch,
                                  .c_stride = s->key_step,
                                  .scratch = (float *)tile->scratch + softmax_floats(s)};
}

static sn__gemm_unpacked_task weights_times_values(const sn__tile *tile, const attention *s, const unit *u) {
  return (sn__gemm_unpacked_task){tile->op->isa,
                                  u->rows,
                                  s->v.dims[FEATURES],
                                  .a = tile->scratch,
                                  .a_stride = s->key_step,
                                  .depth_stride = s->v.strides[TOKENS],
                                  .column_stride = s->v.strides[FEATURES],
                                  .scale = 1,
                                  .c = (float *)tile->out[0] + offset_of(s, &s->result, u, u->query),
                                  .c_stride = s->result.strides[TOKENS],
                                  .scratch = (float *)tile->scratch + softmax_floats(s)};
}

static void score(const sn__tile *tile, const attention *s, sn__gemm_unpacked_task *task, const float *mask) {
  const bool along_keys = s->mask.strides[FEATURES] != 0;
  task->epilogue =
      (sn__epilogue){.residual = along_keys ? mask : NULL, .residual_stride = s->mask.strides[TOKENS]};
  sn__gemm_unpacked(task);
  if (!mask || along_keys) return;
  const sn__typed_block block = {task->rows, task->columns, .c = task->c, .c_stride = task->c_stride};
  sn__typed_gemm_kernels_for(tile->op->isa)->add[SN_F32](&block, mask, s->mask.strides[TOKENS], 0);
}

static void attend(const sn__tile *tile, const attention *s, unit u) {
  const sn__attention_kernels *kernels = sn__attention_kernels_for(tile->op->isa);
  const int64_t rows = u.rows, keys = s->k.dims[TOKENS];
  const sn__running_softmax running = begin_softmax(tile, s, &u);
  sn__gemm_unpacked_task qk = queries_times_keys(tile, s, &u), pv = weights_times_values(tile, s, &u);
  const float *mask =
      tile->in[MASK] ? (const float *)tile->in[MASK] + offset_of(s, &s->mask, &u, u.query) : NULL;
  int64_t key = 0;
  do {
    qk.columns = pv.depth = sn__min(s->key_step, keys - key);
    qk.b = (const float *)tile->in[K] + offset_of(s, &s->k, &u, key);
    pv.b = (const float *)tile->in[V] + offset_of(s, &s->v, &u, key);
    if (keys) score(tile, s, &qk, mask ? mask + key * s->mask.strides[FEATURES] : NULL);
    kernels->weigh(qk.c, rows, qk.columns, s->key_step, &running);
    if (key) {
      kernels->scale_rows(pv.c, rows, pv.columns, pv.c_stride, running.factors);
      pv.epilogue = (sn__epilogue){.residual = pv.c, .residual_stride = pv.c_stride};
    }
    sn__gemm_unpacked(&pv);
    key += s->key_step;
  } while (key < keys);

  /* A sum over no keys is 0. */
  if (!keys) return;
  for (int64_t i = 0; i < rows; i++) running.factors[i] = 1 / running.total[i];
  kernels->scale_rows(pv.c, rows, pv.columns, pv.c_stride, running.factors);
}

static void run(const sn__tile *tile) {
  const attention *s = tile->op->state;
  for (int64_t index = tile->begin; index < tile->end; index++) attend(tile, s, unit_at(s, index));
}

const sn__op_class sn__attention_class = {
    .name = "attention",
    .flags = SN__OP_WIDENS,
    .optional_inputs = SN__BIT(MASK),
    .state_size = sizeof(attention),
    .plan = plan,
    .run = run,
};

sn_tensor *sn_attention(sn_scope *scope, sn_tensor *q, sn_tensor *k, sn_tensor *v,
                        const sn_attention_options *options) {
  sn_attention_options o;
  if (!sn__scope_options(scope, "attention", &o, sizeof o, options)) return NULL;
  if (o.layout != SN_ATTENTION_HEADS_FIRST && o.layout != SN_ATTENTION_TOKENS_FIRST)
    return sn__scope_reject(scope, SN_ERROR_ARGUMENT, "attention: %d is not a layout", (int)o.layout);
  sn__attention_params params = {.scale = o.scale};
  for (int i = Q; i <= RESULT; i++) {
    params.axes[i][HEADS] = o.layout == SN_ATTENTION_HEADS_FIRST ? 1 : 2;
    params.axes[i][TOKENS] = o.layout == SN_ATTENTION_HEADS_FIRST ? 2 : 1;
    params.axes[i][FEATURES] = 3;
  }
  return sn__submit(scope, &sn__attention_class, &params, sizeof params, SN__INPUTS(q, k, v, o.mask));
}
