/* The rotary embedding. A unit is one token, with all of its heads. */
#include "kernels/simd/rotary.h"
#include "kernels/ops/transformer/heads.h"

enum { X = SN__ROTARY_X, COS = SN__ROTARY_COS, SIN = SN__ROTARY_SIN, POSITIONS = SN__ROTARY_POSITIONS };

typedef struct rotary {
  sn__heads x;
  int64_t pairs, columns;
  int64_t batch_stride; /* in positions, or without them in rows of the tables */
  bool counts_on;       /* from the only position */
} rotary;

/* Whether these sizes are the batch, or 1, and then the tokens. */
static bool covers_tokens(rotary *s, int64_t batch, int64_t tokens) {
  s->batch_stride = batch == 1 ? 0 : tokens;
  return (batch == 1 || batch == s->x.dims[SN__BATCH]) && tokens == s->x.dims[SN__TOKENS];
}

static bool check_positions(sn__op *op, rotary *s) {
  const sn_shape *cos = &op->in[COS].shape, *positions = &op->in[POSITIONS].shape;
  const int64_t batch = s->x.dims[SN__BATCH], tokens = s->x.dims[SN__TOKENS];
  if (!op->in[POSITIONS].dtype) {
    const bool has_one_head = cos->rank <= 3 || (cos->rank == 4 && cos->dims[1] == 1);
    if (has_one_head && covers_tokens(s, cos->rank > 2 ? cos->dims[0] : 1, cos->dims[cos->rank - 2]))
      return true;
    return sn__reject(op, SN_ERROR_SHAPE,
                      "cos is %s, but without positions it needs a row for each token, of %" PRId64
                      "x%" PRId64,
                      sn__shape_text(cos).text, batch, tokens);
  }
  if (!sn__op_expect_type(op, POSITIONS, "the list of positions", SN__INDICES)) return false;
  if (cos->rank != 2)
    return sn__reject(op, SN_ERROR_SHAPE, "with positions, cos must be a matrix, and is %s",
                      sn__shape_text(cos).text);
  s->counts_on = ((const sn__rotary_params *)op->params)->one_position_starts && op->in[POSITIONS].count == 1;
  if (s->counts_on || (positions->rank == 2 && covers_tokens(s, positions->dims[0], positions->dims[1])))
    return true;
  return sn__reject(op, SN_ERROR_SHAPE,
                    "positions has the shape %s, and must be batch x tokens, which is %" PRId64 "x%" PRId64,
                    sn__shape_text(positions).text, batch, tokens);
}

static bool plan(sn__op *op) {
  const sn__rotary_params *p = op->params;
  const sn_shape *x = &op->in[X].shape, *cos = &op->in[COS].shape;
  rotary *s = op->state;
  const int64_t tabled = cos->rank ? 2 * cos->dims[cos->rank - 1] : 0;
  sn__head_layout layout = p->layout;
  if (layout.parts == -1) layout.parts = x->rank && tabled ? sn__max(1, x->dims[x->rank - 1] / tabled) : 1;
  if (!sn__read_heads(op, X, "x", &layout, &s->x)) return false;
  const int64_t features = s->x.dims[SN__FEATURES];
  int64_t turned = p->features ? p->features : features;
  if (turned == -1) turned = tabled;
  if (p->features == -1 && turned > features)
    return sn__reject(op, SN_ERROR_SHAPE,
                      "cos has %" PRId64 " columns, one for each pair, but a head has only %" PRId64
                      " features",
                      tabled / 2, features);
  if (turned < 0 || turned > features || turned % 2)
    return sn__reject(op, SN_ERROR_SHAPE,
                      "it cannot rotate %" PRId64 " of a head's %" PRId64 " features in pairs", turned,
                      features);
  s->pairs = turned / 2;
  s->columns = p->column_for_each ? turned : s->pairs;
  if (!sn__expect_rotary_tables(op, COS, s->columns) || !check_positions(op, s)) return false;
  sn__op_stage(op, s->x.dims[SN__BATCH] * s->x.dims[SN__TOKENS],
               20 + (double)s->x.dims[SN__HEADS] * (10 + (double)features / 4));
  return sn__op_output(op, 0, op->in[X].given, *x);
}

static void run(const sn__tile *tile) {
  const sn__op *op = tile->op;
  const sn__rotary_params *p = op->params;
  const rotary *s = op->state;
  const sn__rotary_kernels *kernels = sn__rotary_kernels_for(op->isa);
  sn__rotation rotation = {.pairs = s->pairs,
                           .features = s->x.dims[SN__FEATURES],
                           .second = s->columns - s->pairs,
                           .interleaved = p->interleaved};
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    const int64_t batch = unit / s->x.dims[SN__TOKENS], token = unit % s->x.dims[SN__TOKENS];
    int64_t row = batch * s->batch_stride + token;
    if (tile->in[POSITIONS]) {
      row = sn__size_add(sn__integer_at(&op->in[POSITIONS], tile->in[POSITIONS], row),
                         s->counts_on ? token : 0);
      if (!sn__has_position(tile, COS, row)) return;
    }
    rotation.cos = (const float *)tile->in[COS] + row * s->columns;
    rotation.sin = (const float *)tile->in[SIN] + row * s->columns;
    for (int64_t head = 0; head < s->x.dims[SN__HEADS]; head++) {
      const int64_t at = sn__head_offset(&s->x, batch, head, token);
      kernels->rotate((float *)tile->out[0] + at, (const float *)tile->in[X] + at, &rotation);
    }
  }
}

const sn__op_class sn__rotary_class = {.name = "rotary_embedding",
                                       .flags = SN__OP_WIDENS,
                                       .optional_inputs = SN__BIT(POSITIONS),
                                       .state_size = sizeof(rotary),
                                       .plan = plan,
                                       .run = run};

sn_tensor *sn_rotary_embedding(sn_scope *scope, sn_tensor *x, sn_tensor *cos, sn_tensor *sin,
                               sn_tensor *positions, const sn_rotary_options *options) {
  sn_rotary_options o;
  sn__head_layout layout;
  if (!sn__scope_options(scope, "rotary_embedding", &o, sizeof o, options) ||
      !sn__read_head_layout(scope, "rotary_embedding", o.layout, &layout))
    return NULL;
  if (o.pairing != SN_ROTARY_HALVES && o.pairing != SN_ROTARY_NEIGHBOURS)
    return sn__scope_reject(scope, SN_ERROR_ARGUMENT, "rotary_embedding: %d is not a pairing",
                            (int)o.pairing);
  const sn__rotary_params params = {.layout = layout,
                                    .features = -1,
                                    .interleaved = o.pairing == SN_ROTARY_NEIGHBOURS,
                                    .one_position_starts = true};
  return sn__submit(scope, &sn__rotary_class, &params, sizeof params, SN__INPUTS(x, cos, sin, positions));
}
