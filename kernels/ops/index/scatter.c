/* The scatters. The first stage copies the data, and the rest apply the updates.
 *
 * Updates that may meet form a group, and must apply in order. So units differ in group, or in the piece of
 * each item that they write, and a long group is cut into bands, with a stage for each. */
#include "kernels/ops/index/places.h"
#include "kernels/ops/movement/strided.h"

#include <math.h>
#include <sennet/sennet.h>

/* As sn__move_kernels.scatter, for a grid of one row, but each element is combined with the one in its place.
 */
typedef void (*apply_fn)(void *to, const void *from, const sn__grid *grid, const int64_t *offsets);

#define ADD(a, b) ((a) + (b))
#define MUL(a, b) (1U * (a) * (b)) /* unsigned, since two u16 would overflow the int that they promote to */
#define MIN(a, b) ((b) < (a) ? (b) : (a))
#define MAX(a, b) ((b) > (a) ? (b) : (a))
#define REAL_MIN(a, b) (isnan(b) ? (b) : MIN(a, b))
#define REAL_MAX(a, b) (isnan(b) ? (b) : MAX(a, b))

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type name. */
#define DEFINE_APPLY(name, type, combine, lanes)                                               \
  static inline void name##_lanes(type *restrict y, const type *restrict x) {                  \
    for (int k = 0; k < (lanes); k++) y[k] = (type)combine(y[k], x[k]);                        \
  }                                                                                            \
  static void name(void *to, const void *from, const sn__grid *grid, const int64_t *offsets) { \
    int64_t length = grid->item / (int64_t)sizeof(type);                                       \
    for (int64_t c = 0; c < grid->columns; c++) {                                              \
      type *y = (type *)((char *)to + offsets[c]);                                             \
      const type *x = (const type *)((const char *)from + c * grid->from_column);              \
      int64_t i = 0;                                                                           \
      for (; (lanes) > 1 && i + (lanes) <= length; i += (lanes)) name##_lanes(y + i, x + i);   \
      for (; i < length; i++) y[i] = (type)combine(y[i], x[i]);                                \
    }                                                                                          \
  }
/* NOLINTEND(bugprone-macro-parentheses) */

#define DEFINE_REAL(name, type, lanes)            \
  DEFINE_APPLY(add_##name, type, ADD, lanes)      \
  DEFINE_APPLY(mul_##name, type, MUL, lanes)      \
  DEFINE_APPLY(min_##name, type, REAL_MIN, lanes) \
  DEFINE_APPLY(max_##name, type, REAL_MAX, lanes)
DEFINE_REAL(f32, float, 4)
DEFINE_REAL(f64, double, 1)

/* Signed sums and products have the bits of unsigned ones. */
#define DEFINE_WHOLE(bits)                          \
  DEFINE_APPLY(add_u##bits, uint##bits##_t, ADD, 1) \
  DEFINE_APPLY(mul_u##bits, uint##bits##_t, MUL, 1) \
  DEFINE_APPLY(min_u##bits, uint##bits##_t, MIN, 1) \
  DEFINE_APPLY(max_u##bits, uint##bits##_t, MAX, 1) \
  DEFINE_APPLY(min_i##bits, int##bits##_t, MIN, 1)  \
  DEFINE_APPLY(max_i##bits, int##bits##_t, MAX, 1)
DEFINE_WHOLE(8)
DEFINE_WHOLE(16)
DEFINE_WHOLE(32)
DEFINE_WHOLE(64)

#define WHOLE_ROWS(bits)                                                     \
  [SN_U##bits] = {NULL, add_u##bits, mul_u##bits, min_u##bits, max_u##bits}, \
  [SN_I##bits] = {NULL, add_u##bits, mul_u##bits, min_i##bits, max_i##bits}

static const apply_fn combiners[SN__DTYPE_COUNT][SN_SCATTER_MAX + 1] = {
    [SN_F32] = {NULL, add_f32, mul_f32, min_f32, max_f32},
    [SN_F64] = {NULL, add_f64, mul_f64, min_f64, max_f64},
    [SN_BOOL] = {NULL, max_u8, min_u8, min_u8, max_u8},
    WHOLE_ROWS(8),
    WHOLE_ROWS(16),
    WHOLE_ROWS(32),
    WHOLE_ROWS(64),
};

typedef struct scatter_params {
  sn_scatter_op op;
  int axis;
  bool by_tuples;
} scatter_params;

typedef struct scatter_plan {
  sn__places places;
  sn__strided copy;
  apply_fn apply;
  int64_t span, band; /* tuples: in a unit's whole groups, and in the part of those that one stage applies */
  int64_t piece, pieces;
} scatter_plan;

enum {
  PIECE = 4096,        /* bytes of an item: threads share long items, but no page */
  BAND_CYCLES = 200000 /* a tile of the usual length */
};

static void plan_updates(sn__op *op, scatter_plan *s, int64_t group) {
  s->piece = sn__min(s->places.item, PIECE);
  s->pieces = sn__ceil_div(s->places.item, s->piece);
  int64_t cycles = 3 + 2 * s->places.tuple + s->piece / 8;
  s->span = sn__min(sn__round_up(SN__PLACES_BLOCK, group), s->places.count);
  s->band = sn__min(s->span, BAND_CYCLES / cycles);
  sn__op_stage(op, sn__ceil_div(s->places.count, s->span) * s->pieces, (double)(s->band * cycles));
  sn__op_repeat_stage(op, sn__ceil_div(s->span, s->band));
}

static bool plan(sn__op *op) {
  const scatter_params *p = op->params;
  const sn__operand *x = &op->in[0], *indices = &op->in[1], *updates = &op->in[2];
  scatter_plan *s = op->state;
  sn_shape picked;
  op->name = p->by_tuples ? "scatter_nd" : "scatter_elements";
  if ((unsigned)p->op > SN_SCATTER_MAX)
    return sn__reject(op, SN_ERROR_ARGUMENT, "%d is not a way to apply updates", (int)p->op);
  if (updates->given != x->given)
    return sn__reject(op, SN_ERROR_TYPE, "updates is %s, but x is %s", sn_dtype_name(updates->given),
                      sn_dtype_name(x->given));
  const bool fits = p->by_tuples ? sn__places_of_tuples(op, p->axis, &s->places, &picked)
                                 : sn__places_of_elements(op, p->axis, &s->places, &picked);
  if (!fits) return false;
  if (!sn__shape_equal(&updates->shape, &picked))
    return sn__reject(op, SN_ERROR_SHAPE, "updates should be %s, and is %s", sn__shape_text(&picked).text,
                      sn__shape_text(&updates->shape).text);
  if (!sn__op_output(op, 0, x->given, x->shape)) return false;
  if (x->count == 0)
    return updates->count == 0 || sn__reject(op, SN_ERROR_RANGE, "x is empty, so no index is in range");

  s->apply = p->op == SN_SCATTER_SET ? sn__move_kernels_for(op->isa)->scatter : combiners[x->dtype][p->op];
  sn__strided_plan_copy(op, &s->copy);
  if (updates->count)
    plan_updates(op, s,
                 p->by_tuples ? s->places.count
                              : sn__shape_product(&indices->shape, s->places.axis, x->shape.rank));
  return true;
}

static void run(const sn__tile *tile) {
  const scatter_plan *s = tile->op->state;
  if (tile->stage == 0) {
    sn__strided_copy(&s->copy, tile->out[0], tile->in[0], tile);
    return;
  }
  int64_t item = s->places.item, offsets[SN__PLACES_BLOCK];
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    int64_t start = unit / s->pieces * s->span, byte = unit % s->pieces * s->piece;
    int64_t end = sn__min(start + sn__min(tile->stage * s->band, s->span), s->places.count);
    for (int64_t first = start + (tile->stage - 1) * s->band; first < end; first += SN__PLACES_BLOCK) {
      sn__grid grid = {.rows = 1,
                       .columns = sn__min(SN__PLACES_BLOCK, end - first),
                       .item = sn__min(s->piece, item - byte),
                       .from_column = item};
      if (!sn__places_find(&s->places, tile, first, grid.columns, offsets)) return;
      s->apply((char *)tile->out[0] + byte, (const char *)tile->in[2] + first * item + byte, &grid, offsets);
    }
  }
}

/* Halves are combined in f32, but set as they are. */
static const sn__op_class set_class = {
    .name = "scatter", .state_size = sizeof(scatter_plan), .plan = plan, .run = run};
static const sn__op_class combine_class = {
    .name = "scatter", .flags = SN__OP_WIDENS, .state_size = sizeof(scatter_plan), .plan = plan, .run = run};

static sn_tensor *add_up(sn_scope *s, scatter_params p, sn_tensor *x, sn_tensor *indices,
                         sn_tensor *updates) {
  p.op = SN_SCATTER_ADD;
  return sn__submit(s, &combine_class, &p, sizeof p, SN__INPUTS(x, indices, updates));
}

/* A mean is worked out in 64 bits. Integers are divided first, and their remainders summed apart, so that no
 * sum overflows. */
static bool expand_mean(sn__op *op, sn_scope *s, sn_tensor *const *inputs, sn_tensor **outputs) {
  const scatter_params p = *(const scatter_params *)op->params;
  sn_dtype given = op->in[0].given;
  if (!sn__op_expect_type(op, 0, "x", SN__NUMBERS) || !sn__op_expect_type(op, 2, "updates", SN__TYPE(given)))
    return false;
  sn_dtype wide = given == SN_U64 ? SN_U64 : SN_I64;
  if (sn__dtype_in(given, SN__FLOATS)) wide = SN_F64;
  sn_tensor *x = sn_cast(s, inputs[0], wide), *indices = inputs[1], *updates = sn_cast(s, inputs[2], wide);
  sn_tensor *mean;
  sn_tensor *counts =
      add_up(s, p, sn_fill(s, wide, op->in[0].shape, 1), indices, sn_fill(s, wide, op->in[2].shape, 1));
  if (wide == SN_F64) {
    mean = sn_div(s, add_up(s, p, x, indices, updates), counts);
  } else {
    sn_tensor *shares = p.by_tuples ? sn_gather_nd(s, counts, indices, p.axis)
                                    : sn_gather_elements(s, counts, indices, p.axis);
    sn_tensor *quotients = add_up(s, p, sn_div(s, x, counts), indices, sn_div(s, updates, shares));
    sn_tensor *remainders = add_up(s, p, sn_binary(s, SN_BINARY_FMOD, x, counts), indices,
                                   sn_binary(s, SN_BINARY_FMOD, updates, shares));
    mean = sn_add(s, quotients, sn_binary(s, SN_BINARY_FLOOR_DIV, remainders, counts));
  }
  outputs[0] = sn_cast(s, mean, given);
  return outputs[0];
}

static const sn__op_class mean_class = {.name = "scatter", .expand = expand_mean};

static sn_tensor *submit(sn_scope *scope, sn_tensor *x, sn_tensor *indices, sn_tensor *updates,
                         const scatter_params *p) {
  const sn__op_class *cls = &combine_class;
  if (p->op == SN_SCATTER_SET) cls = &set_class;
  if (p->op == SN_SCATTER_MEAN) cls = &mean_class;
  return sn__submit(scope, cls, p, sizeof *p, SN__INPUTS(x, indices, updates));
}

sn_tensor *sn_scatter_elements(sn_scope *scope, sn_tensor *x, sn_tensor *indices, sn_tensor *updates,
                               int axis, sn_scatter_op op) {
  return submit(scope, x, indices, updates, &(scatter_params){.op = op, .axis = axis});
}

sn_tensor *sn_scatter_nd(sn_scope *scope, sn_tensor *x, sn_tensor *indices, sn_tensor *updates,
                         sn_scatter_op op) {
  return submit(scope, x, indices, updates, &(scatter_params){.op = op, .by_tuples = true});
}
