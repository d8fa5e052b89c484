/* Linear attention, as a recurrence over the tokens.
 *
 * A head's state is a matrix, with a row for each feature of a key. Its columns never meet, so a unit is a
 * band of one head's columns, which stays in L1 for a run of tokens. The runs are stages, so units stay
 * short. */
#include "kernels/simd/linear_attention.h"
#include "kernels/ops/transformer/heads.h"

#include <math.h>
#include <string.h>

enum {
  Q = SN__LINEAR_ATTENTION_Q,
  K = SN__LINEAR_ATTENTION_K,
  V = SN__LINEAR_ATTENTION_V,
  PAST = SN__LINEAR_ATTENTION_PAST,
  DECAY = SN__LINEAR_ATTENTION_DECAY,
  BETA = SN__LINEAR_ATTENTION_BETA
};
enum { RESULT, STATE, STATES };

/* A stage's tokens take about this long for each unit. */
enum { RUN_CYCLES = 300000 };

typedef struct recurrence {
  sn__heads q, k, v;
  int64_t batch, tokens, depth, width;
  int64_t heads, readers; /* of the state, and how many queries read each */
  int64_t band, bands, run;
  float scale;
} recurrence;

static bool read_operands(sn__op *op, recurrence *s) {
  const sn__linear_attention_params *p = op->params;
  if (p->q_heads < 1 || p->k_heads < 1 || p->v_heads < 1 || p->q_heads % p->k_heads ||
      p->v_heads % p->k_heads || (p->v_heads != p->k_heads && p->q_heads != p->k_heads))
    return sn__reject(op, SN_ERROR_ARGUMENT,
                      "q, k and v cannot have %" PRId64 ", %" PRId64 " and %" PRId64 " heads", p->q_heads,
                      p->k_heads, p->v_heads);
  const sn__head_layout q = sn__tokens_first(p->q_heads), k = sn__tokens_first(p->k_heads);
  const sn__head_layout v = sn__tokens_first(p->v_heads);
  if (!sn__read_heads(op, Q, "q", &q, &s->q) || !sn__read_heads(op, K, "k", &k, &s->k) ||
      !sn__read_heads(op, V, "v", &v, &s->v))
    return false;
  s->batch = s->q.dims[SN__BATCH];
  s->tokens = s->q.dims[SN__TOKENS];
  s->depth = s->q.dims[SN__FEATURES];
  s->width = s->v.dims[SN__FEATURES];
  s->heads = p->v_heads;
  s->readers = p->q_heads / p->k_heads;
  if (s->depth == 0 || s->width == 0) return sn__reject(op, SN_ERROR_SHAPE, "the heads have no features");
  return true;
}

/* Checks that an input is [batch, tokens, n], for either of two n. */
static bool expect_each_token(sn__op *op, int index, const char *name, int64_t count, int64_t other_count) {
  const recurrence *s = op->state;
  const sn_shape *shape = &op->in[index].shape, expected = SN_SHAPE(s->batch, s->tokens, count);
  if (!sn__op_expect_type(op, index, name, SN__SINGLES)) return false;
  if (!op->in[index].dtype || sn__shape_equal(shape, &expected) ||
      sn__shape_equal(shape, &SN_SHAPE(s->batch, s->tokens, other_count)))
    return true;
  return sn__reject(op, SN_ERROR_SHAPE, "%s is %s, and should be %s", name, sn__shape_text(shape).text,
                    sn__shape_text(&expected).text);
}

static bool declare_results(sn__op *op, const recurrence *s) {
  const sn_shape state = SN_SHAPE(s->batch, s->heads, s->depth, s->width);
  if (!sn__op_expect_type(op, PAST, "the past state", SN__SINGLES)) return false;
  if (op->in[PAST].dtype && !sn__shape_equal(&op->in[PAST].shape, &state))
    return sn__reject(op, SN_ERROR_SHAPE, "the past state is %s, and should be %s",
                      sn__shape_text(&op->in[PAST].shape).text, sn__shape_text(&state).text);
  const sn_dtype state_type = op->in[op->in[PAST].dtype ? PAST : Q].given;
  const int64_t features = sn__size_mul(s->heads * s->readers, s->width);
  return sn__op_output(op, RESULT, op->in[Q].given, SN_SHAPE(s->batch, s->tokens, features)) &&
         sn__op_output(op, STATE, state_type, state) &&
         (op->output_count <= STATES ||
          sn__op_output(op, STATES, state_type, SN_SHAPE(s->batch, s->tokens, s->heads, s->depth, s->width)));
}

static bool plan(sn__op *op) {
  const sn__linear_attention_params *p = op->params;
  const sn__linear_attention_kernels *kernels = sn__linear_attention_kernels_for(op->isa);
  recurrence *s = op->state;
  if (!read_operands(op, s) || !declare_results(op, s)) return false;
  const int64_t key_features = p->k_heads * s->depth, value_features = s->heads * s->width;
  if (!expect_each_token(op, K, "k", key_features, key_features) ||
      !expect_each_token(op, V, "v", value_features, value_features) ||
      !expect_each_token(op, DECAY, "the decay", s->heads, s->heads * s->depth) ||
      !expect_each_token(op, BETA, "beta", s->heads, 1))
    return false;
  s->scale = p->scale != 0 ? p->scale : 1 / sqrtf((float)s->depth);
  s->band = kernels->band;
  s->bands = sn__ceil_div(s->width, s->band);
  const double token_cycles = 30 + (double)s->depth * (double)(4 + 2 * s->readers);
  s->run = (int64_t)fmax(1, RUN_CYCLES / token_cycles);
  op->scratch_bytes = s->depth * (s->band + 1) * (int64_t)sizeof(float);
  op->flops = (double)op->out[STATE].count * (double)s->tokens * (double)(5 + 2 * s->readers);
  sn__op_stage(op, s->batch * s->heads * s->bands, (double)(sn__min(s->run, s->tokens) + 1) * token_cycles);
  sn__op_repeat_stage(op, sn__max(1, sn__ceil_div(s->tokens, s->run)));
  return true;
}

static void copy_band(float *to, int64_t to_pitch, const float *from, int64_t from_pitch,
                      const sn__state_band *band) {
  for (int64_t row = 0; row < band->rows; row++)
    memcpy(to + row * to_pitch, from + row * from_pitch, (size_t)band->columns * sizeof *to);
}

/* `head` counts through the whole batch. */
static void take_token(const sn__tile *tile, const sn__state_band *band, int64_t head, int64_t column,
                       int64_t token) {
  const sn__op *op = tile->op;
  const recurrence *s = op->state;
  const sn__linear_attention_kernels *kernels = sn__linear_attention_kernels_for(op->isa);
  const int64_t batch = head / s->heads, own = head % s->heads;
  const int64_t key_head = own / (s->heads / s->k.dims[SN__HEADS]);
  const int64_t row = batch * s->tokens + token, place = row * s->heads + own;
  const float *key = (const float *)tile->in[K] + sn__head_offset(&s->k, batch, key_head, token);
  sn__state_update update = {.key = key, .value = (const float *)tile->in[V] + place * s->width + column};
  if (tile->in[DECAY]) {
    update.decay_count = op->in[DECAY].shape.dims[2] / s->heads;
    update.decay = (const float *)tile->in[DECAY] + place * update.decay_count;
  }
  if (tile->in[BETA])
    update.beta = (const float *)tile->in[BETA] + (op->in[BETA].shape.dims[2] == 1 ? row : place);
  kernels->update(band, &update);
  for (int64_t i = 0; i < s->readers; i++)
    kernels->read(
        band, (const float *)tile->in[Q] + sn__head_offset(&s->q, batch, key_head * s->readers + i, token),
        s->scale, (float *)tile->out[RESULT] + (place * s->readers + i) * s->width + column);
  if (op->output_count > STATES)
    copy_band((float *)tile->out[STATES] + place * s->depth * s->width + column, s->width, band->state,
              s->band, band);
}

static void run(const sn__tile *tile) {
  const recurrence *s = tile->op->state;
  const int64_t first = tile->stage * s->run, end = sn__min(first + s->run, s->tokens);
  const float *before = first ? tile->out[STATE] : tile->in[PAST];
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    const int64_t head = unit / s->bands, column = unit % s->bands * s->band;
    const int64_t at = head * s->depth * s->width + column;
    const sn__state_band band = {.state = tile->scratch,
                                 .factors = (float *)tile->scratch + s->depth * s->band,
                                 .rows = s->depth,
                                 .columns = sn__min(s->band, s->width - column)};
    if (!before || band.columns < s->band)
      memset(band.state, 0, (size_t)(s->depth * s->band) * sizeof(float));
    if (before) copy_band(band.state, s->band, before + at, s->width, &band);
    for (int64_t token = first; token < end; token++) take_token(tile, &band, head, column, token);
    copy_band((float *)tile->out[STATE] + at, s->width, band.state, s->band, &band);
  }
}

const sn__op_class sn__linear_attention_class = {.name = "linear_attention",
                                                 .flags = SN__OP_WIDENS | SN__OP_IS_PRODUCT,
                                                 .optional_inputs =
                                                     SN__BIT(PAST) | SN__BIT(DECAY) | SN__BIT(BETA),
                                                 .state_size = sizeof(recurrence),
                                                 .plan = plan,
                                                 .run = run};
