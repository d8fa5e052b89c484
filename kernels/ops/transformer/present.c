/* From a decoder's projections to its queries and its present keys and values.
 *
 * A unit is one new token with all of its heads, and an even share of the pieces of the caches around the new
 * tokens. Where the caches grow in place, those pieces need nothing. */
#include "kernels/ops/transformer/cache.h"
#include "kernels/ops/transformer/heads.h"
#include "kernels/simd/cast.h"
#include "kernels/simd/rotary.h"

#include <string.h>

enum {
  Q = SN__PRESENT_Q,
  K = SN__PRESENT_K,
  V = SN__PRESENT_V,
  PAST = SN__PRESENT_PAST_K,
  LAST_PLACES = SN__PRESENT_LAST_PLACES,
  TOTAL = SN__PRESENT_TOTAL,
  COS = SN__PRESENT_COS,
  SIN = SN__PRESENT_SIN,
  POSITIONS = SN__PRESENT_POSITIONS
};

/* The results. */
enum { KEYS, VALUES, QUERIES };

/* Where the new keys, values or queries are. */
typedef struct source {
  int input;
  int64_t first_head;
  sn__heads heads;
} source;

typedef struct present {
  source sources[3]; /* by result */
  int64_t batch, tokens, past_tokens, all_tokens;
  int64_t pairs;
  bool is_first_prompt;
  int64_t piece_tokens, slab_pieces, pieces, units;
} present;

static int64_t features_of(const present *s, int result) {
  return s->sources[result].heads.dims[SN__FEATURES];
}

static bool read_source(sn__op *op, source *from, int input, int64_t heads, int64_t first_head) {
  static const char *const names[] = {[Q] = "q", [K] = "k", [V] = "v"};
  const sn__head_layout layout = sn__tokens_first(heads);
  *from = (source){.input = input, .first_head = first_head};
  return sn__read_heads(op, input, names[input], &layout, &from->heads);
}

static bool read_sources(sn__op *op, present *s) {
  const sn__present_params *p = op->params;
  const bool has_queries = op->output_count > QUERIES, is_packed = !op->in[K].dtype && !op->in[V].dtype;
  if (p->heads < 1 || p->kv_heads < 1 || sn__max(p->heads, p->kv_heads) > INT32_MAX)
    return sn__reject(op, SN_ERROR_ARGUMENT, "it cannot have %" PRId64 " and %" PRId64 " heads", p->heads,
                      p->kv_heads);
  const int64_t all = p->heads + 2 * p->kv_heads;
  const int64_t heads = is_packed ? all : p->kv_heads;
  if (!read_source(op, &s->sources[KEYS], is_packed ? Q : K, heads, is_packed ? p->heads : 0) ||
      !read_source(op, &s->sources[VALUES], is_packed ? Q : V, heads, is_packed ? p->heads + p->kv_heads : 0))
    return false;
  if (has_queries && !read_source(op, &s->sources[QUERIES], Q, is_packed ? all : p->heads, 0)) return false;
  s->batch = s->sources[KEYS].heads.dims[SN__BATCH];
  s->tokens = s->sources[KEYS].heads.dims[SN__TOKENS];
  for (int i = VALUES; i < op->output_count; i++) {
    const int64_t *dims = s->sources[i].heads.dims;
    if (dims[SN__BATCH] != s->batch || dims[SN__TOKENS] != s->tokens ||
        (i == QUERIES && dims[SN__FEATURES] != features_of(s, KEYS)))
      return sn__reject(op, SN_ERROR_SHAPE, "%s is %s, which does not go with k, %s", i == VALUES ? "v" : "q",
                        sn__shape_text(&op->in[s->sources[i].input].shape).text,
                        sn__shape_text(&op->in[K].shape).text);
  }
  return true;
}

static sn_shape cache_shape(const sn__op *op, int result, int64_t tokens) {
  const present *s = op->state;
  return SN_SHAPE(s->batch, ((const sn__present_params *)op->params)->kv_heads, tokens,
                  features_of(s, result));
}

static bool count_tokens(sn__op *op, present *s) {
  static const char *const names[] = {"the past key", "the past value"};
  if (!op->in[PAST + KEYS].dtype != !op->in[PAST + VALUES].dtype)
    return sn__reject(op, SN_ERROR_ARGUMENT, "it needs both the past key and the past value, or neither");
  s->past_tokens = op->in[PAST].shape.rank == 4 ? op->in[PAST].shape.dims[SN__TOKENS] : 0;
  for (int i = KEYS; i <= VALUES && op->in[PAST].dtype; i++) {
    const sn_shape expected = cache_shape(op, i, s->past_tokens);
    if (!sn__op_expect_type(op, PAST + i, names[i], SN__SINGLES)) return false;
    if (!sn__shape_equal(&op->in[PAST + i].shape, &expected))
      return sn__reject(op, SN_ERROR_SHAPE, "%s is %s, and should be %s", names[i],
                        sn__shape_text(&op->in[PAST + i].shape).text, sn__shape_text(&expected).text);
  }
  s->all_tokens = s->past_tokens + s->tokens;
  if (!op->in[TOTAL].dtype) return true;
  if (!sn__expect_batch_of_integers(op, LAST_PLACES, "the list of lengths", s->batch) ||
      !sn__expect_batch_of_integers(op, TOTAL, "the total length", 1))
    return false;
  const int64_t total = sn__integer_at(&op->in[TOTAL], op->in[TOTAL].value, 0);
  if (total < s->tokens)
    return sn__reject(op, SN_ERROR_SHAPE, "the total length is %" PRId64 ", with %" PRId64 " new tokens",
                      total, s->tokens);
  s->is_first_prompt = total == s->tokens;
  s->all_tokens = sn__max(total, s->past_tokens);
  return true;
}

static bool check_rotation(sn__op *op, present *s) {
  const sn_shape *cos = &op->in[COS].shape;
  const sn__operand *positions = &op->in[POSITIONS];
  if (!op->in[COS].dtype) return true;
  if (cos->rank != 2 || 2 * cos->dims[1] > features_of(s, KEYS))
    return sn__reject(op, SN_ERROR_SHAPE, "cos is %s, for heads of %" PRId64 " features",
                      sn__shape_text(cos).text, features_of(s, KEYS));
  s->pairs = cos->dims[1];
  if (!sn__expect_rotary_tables(op, COS, s->pairs) ||
      !sn__op_expect_type(op, POSITIONS, "the list of positions", SN__INDICES))
    return false;
  if (!positions->dtype || positions->count == s->batch * s->tokens ||
      (s->is_first_prompt && positions->count))
    return true;
  return sn__reject(op, SN_ERROR_SHAPE,
                    "the positions are %s, for a batch of %" PRId64 " with %" PRId64 " tokens",
                    sn__shape_text(&positions->shape).text, s->batch, s->tokens);
}

static bool declare_results(sn__op *op, const present *s) {
  for (int i = KEYS; i <= VALUES; i++) {
    const bool has_past = op->in[PAST + i].dtype;
    if (!sn__op_output(op, i, op->in[has_past ? PAST + i : s->sources[i].input].given,
                       cache_shape(op, i, s->all_tokens)))
      return false;
    if (has_past) sn__op_extend(op, i, PAST + i, SN__TOKENS);
  }
  if (op->output_count == QUERIES) return true;
  const int64_t heads = ((const sn__present_params *)op->params)->heads;
  return sn__op_output(op, QUERIES, op->in[Q].given,
                       SN_SHAPE(s->batch, s->tokens, heads * features_of(s, QUERIES)));
}

static bool plan(sn__op *op) {
  const sn__present_params *p = op->params;
  present *s = op->state;
  if (!read_sources(op, s) || !count_tokens(op, s) || !check_rotation(op, s) || !declare_results(op, s))
    return false;
  const int64_t slabs = s->batch * p->kv_heads, features = features_of(s, KEYS) + features_of(s, VALUES);
  const int64_t token_bytes = sn__max(1, features * (int64_t)sn_dtype_size(op->out[KEYS].dtype));
  s->piece_tokens = sn__ceil_div(SN__CACHE_PIECE_BYTES, token_bytes);
  s->slab_pieces = sn__ceil_div(s->all_tokens, s->piece_tokens);
  s->pieces = slabs * s->slab_pieces;
  s->units = sn__max(1, sn__max(s->batch * s->tokens, s->pieces));
  op->scratch_bytes = op->out[KEYS].dtype == SN_F32 ? 0 : features_of(s, KEYS) * (int64_t)sizeof(float);
  /* A cache that does not grow is written whole. */
  const int64_t kept = s->all_tokens > s->past_tokens ? s->past_tokens : 0;
  const int64_t query_bytes =
      op->output_count > QUERIES ? op->out[QUERIES].count * (int64_t)sizeof(float) : 0;
  const double cycles = sn__cache_cycles(query_bytes + slabs * (s->all_tokens - kept) * token_bytes,
                                         slabs * kept * token_bytes);
  sn__op_stage(op, s->units, 10 + cycles / (double)s->units);
  return true;
}

/* The place of a batch's first new token. A first prompt may end in padding, and still starts at 0. */
static int64_t start_of(const sn__op *op, const void *const *in, int64_t batch) {
  const present *s = op->state;
  if (!in[LAST_PLACES]) return s->past_tokens;
  return sn__max(0,
                 sn__size_add(sn__integer_at(&op->in[LAST_PLACES], in[LAST_PLACES], batch), 1 - s->tokens));
}

static bool only_appends(const sn__op *op, const void *const *in) {
  const present *s = op->state;
  for (int64_t batch = 0; batch < s->batch; batch++)
    if (start_of(op, in, batch) != s->past_tokens) return false;
  return true;
}

static bool find_start(const sn__tile *tile, int64_t batch, int64_t *start) {
  const present *s = tile->op->state;
  *start = start_of(tile->op, tile->in, batch);
  if (*start <= s->past_tokens && *start + s->tokens <= s->all_tokens) return true;
  sn__tile_fail(tile, SN_ERROR_RANGE,
                "batch %" PRId64 " has a length of %" PRId64 ", with %" PRId64 " past tokens, %" PRId64
                " new ones and room for %" PRId64,
                batch, sn__size_add(*start, s->tokens), s->past_tokens, s->tokens, s->all_tokens);
  return false;
}

static char *cache_at(const sn__tile *tile, int result, int64_t slab, int64_t token) {
  const sn__op *op = tile->op;
  const present *s = op->state;
  const int64_t features = features_of(s, result);
  const int64_t stride =
      tile->in[PAST] ? sn__slab_stride(tile, op->input_count + result) : s->all_tokens * features;
  return (char *)tile->out[result] +
         (slab * stride + token * features) * (int64_t)sn_dtype_size(op->out[result].dtype);
}

static const float *new_head(const sn__tile *tile, int result, int64_t batch, int64_t head, int64_t token) {
  const source *from = &((const present *)tile->op->state)->sources[result];
  return (const float *)tile->in[from->input] +
         sn__head_offset(&from->heads, batch, from->first_head + head, token);
}

static bool find_rotation(const sn__tile *tile, int64_t batch, int64_t token, int64_t start,
                          sn__rotation *rotation) {
  const sn__op *op = tile->op;
  const present *s = op->state;
  *rotation = (sn__rotation){.pairs = s->pairs,
                             .features = features_of(s, KEYS),
                             .interleaved = ((const sn__present_params *)op->params)->interleaved};
  if (!tile->in[COS]) return true;
  int64_t position = start + token;
  if (tile->in[POSITIONS] && s->is_first_prompt)
    position = sn__size_add(sn__integer_at(&op->in[POSITIONS], tile->in[POSITIONS], 0), token);
  else if (tile->in[POSITIONS])
    position = sn__integer_at(&op->in[POSITIONS], tile->in[POSITIONS], batch * s->tokens + token);
  if (!sn__has_position(tile, COS, position)) return false;
  rotation->cos = (const float *)tile->in[COS] + position * s->pairs;
  rotation->sin = (const float *)tile->in[SIN] + position * s->pairs;
  return true;
}

static void store(const sn__op *op, int result, void *to, const float *from) {
  const int64_t count = features_of(op->state, result);
  if (op->out[result].dtype == SN_F32)
    memcpy(to, from, (size_t)count * sizeof *from);
  else
    sn__cast_kernels_for(op->isa)->from_f32[op->out[result].dtype](to, from, count);
}

static bool add_token(const sn__tile *tile, int64_t index) {
  const sn__op *op = tile->op;
  const sn__present_params *p = op->params;
  const present *s = op->state;
  const sn__rotary_kernels *kernels = sn__rotary_kernels_for(op->isa);
  const int64_t batch = index / s->tokens, token = index % s->tokens;
  int64_t start;
  sn__rotation rotation;
  if (!find_start(tile, batch, &start) || !find_rotation(tile, batch, token, start, &rotation)) return false;
  for (int64_t head = 0; op->output_count > QUERIES && head < p->heads; head++)
    kernels->rotate((float *)tile->out[QUERIES] + (index * p->heads + head) * rotation.features,
                    new_head(tile, QUERIES, batch, head, token), &rotation);
  for (int64_t head = 0; head < p->kv_heads; head++) {
    const int64_t slab = batch * p->kv_heads + head;
    void *key = cache_at(tile, KEYS, slab, start + token);
    kernels->rotate(op->scratch_bytes ? tile->scratch : key, new_head(tile, KEYS, batch, head, token),
                    &rotation);
    if (op->scratch_bytes) store(op, KEYS, key, tile->scratch);
    store(op, VALUES, cache_at(tile, VALUES, slab, start + token),
          new_head(tile, VALUES, batch, head, token));
  }
  return true;
}

/* Copies the past before the new tokens, and clears what comes after them. */
static bool fill_piece(const sn__tile *tile, int64_t index) {
  const sn__op *op = tile->op;
  const present *s = op->state;
  const int64_t slab = index / s->slab_pieces, first = index % s->slab_pieces * s->piece_tokens;
  const int64_t end = sn__min(first + s->piece_tokens, s->all_tokens);
  int64_t start;
  if (!find_start(tile, slab / ((const sn__present_params *)op->params)->kv_heads, &start)) return false;
  const int64_t copied = sn__min(end, start) - first, first_unused = sn__max(first, start + s->tokens);
  for (int i = KEYS; i <= VALUES; i++) {
    const int64_t size = (int64_t)sn_dtype_size(op->out[i].dtype), token_bytes = features_of(s, i) * size;
    if (copied > 0 && tile->out[i] != tile->in[PAST + i]) {
      const char *past = (const char *)tile->in[PAST + i] + slab * sn__slab_stride(tile, PAST + i) * size;
      memcpy(cache_at(tile, i, slab, first), past + first * token_bytes, (size_t)(copied * token_bytes));
    }
    if (first_unused < end)
      memset(cache_at(tile, i, slab, first_unused), 0, (size_t)((end - first_unused) * token_bytes));
  }
  return true;
}

/* The first of `count` things that falls to a unit, where there are no fewer units. */
static int64_t share_of(const present *s, int64_t count, int64_t unit) {
  return count ? sn__min(count, sn__ceil_div(unit, s->units / count)) : 0;
}

static void run(const sn__tile *tile) {
  const present *s = tile->op->state;
  const int64_t tokens = s->batch * s->tokens;
  for (int64_t i = share_of(s, tokens, tile->begin), end = share_of(s, tokens, tile->end); i < end; i++)
    if (!add_token(tile, i)) return;
  for (int64_t i = share_of(s, s->pieces, tile->begin), end = share_of(s, s->pieces, tile->end); i < end; i++)
    if (!fill_piece(tile, i)) return;
}

const sn__op_class sn__present_class = {.name = "present",
                                        .flags = SN__OP_WIDENS,
                                        .optional_inputs = UINT32_MAX,
                                        .value_inputs = SN__BIT(TOTAL),
                                        .state_size = sizeof(present),
                                        .plan = plan,
                                        .run = run,
                                        .only_appends = only_appends};
