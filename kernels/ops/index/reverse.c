/* Reverses the start of each sequence of a batch. An item is one step of one sequence, and a unit is a block
 * of items, or a piece of a long one. */
#include "kernels/ops/index/places.h"
#include "kernels/ops/movement/strided.h"

typedef struct reverse_plan {
  int64_t steps, batch, step_items;
  int64_t item, piece, pieces; /* the first two in bytes */
  int64_t block;
} reverse_plan;

static bool plan(sn__op *op) {
  const sn__operand *x = &op->in[0], *lengths = &op->in[1];
  reverse_plan *r = op->state;
  int time_axis = *(const int *)op->params;
  if (time_axis != 0 && time_axis != 1)
    return sn__reject(op, SN_ERROR_ARGUMENT, "the time axis is %d, and must be 0 or 1", time_axis);
  if (!sn__op_expect_type(op, 1, "lengths", SN__INDICES)) return false;
  if (x->shape.rank < 2 || !sn__shape_equal(&lengths->shape, &SN_SHAPE(x->shape.dims[!time_axis])))
    return sn__reject(op, SN_ERROR_SHAPE, "x is %s and lengths is %s, but each sequence needs one length",
                      sn__shape_text(&x->shape).text, sn__shape_text(&lengths->shape).text);
  if (!sn__op_output(op, 0, x->dtype, x->shape)) return false;
  if (x->count == 0) return true;
  r->steps = x->shape.dims[time_axis];
  r->batch = lengths->count;
  r->step_items = time_axis ? 1 : r->batch;
  r->item = sn__shape_product(&x->shape, 2, x->shape.rank) * (int64_t)sn_dtype_size(x->dtype);
  r->piece = sn__min(r->item, SN__MOVE_UNIT);
  r->pieces = sn__ceil_div(r->item, r->piece);
  r->block = sn__min(sn__min(r->steps * r->batch, SN__PLACES_BLOCK), SN__MOVE_UNIT / r->piece);
  sn__op_stage(op, sn__ceil_div(r->steps * r->batch, r->block) * r->pieces,
               20 * (double)r->block + sn__move_cycles(r->block, r->piece));
  return true;
}

static bool find_sources(const sn__tile *tile, int64_t first, int64_t count, int64_t *offsets) {
  const reverse_plan *r = tile->op->state;
  bool time_is_first = *(const int *)tile->op->params == 0, narrow = tile->op->in[1].dtype == SN_I32;
  for (int64_t i = first; i < first + count; i++) {
    int64_t step = time_is_first ? i / r->batch : i % r->steps;
    int64_t sequence = time_is_first ? i % r->batch : i / r->steps;
    int64_t length = sn__index_at(tile->in[1], narrow, sequence);
    if (length < 0 || length > r->steps) {
      sn__tile_fail(tile, SN_ERROR_RANGE,
                    "sequence %" PRId64 " has length %" PRId64 ", outside 0 to %" PRId64, sequence, length,
                    r->steps);
      return false;
    }
    offsets[i - first] = (step < length ? i + (length - 1 - 2 * step) * r->step_items : i) * r->item;
  }
  return true;
}

static void run(const sn__tile *tile) {
  const reverse_plan *r = tile->op->state;
  int64_t offsets[SN__PLACES_BLOCK];
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    int64_t first = unit / r->pieces * r->block, byte = unit % r->pieces * r->piece;
    sn__grid grid = {.rows = 1,
                     .columns = sn__min(r->block, r->steps * r->batch - first),
                     .item = sn__min(r->piece, r->item - byte),
                     .to_column = r->item};
    if (!find_sources(tile, first, grid.columns, offsets)) return;
    sn__move_kernels_for(tile->op->isa)
        ->gather((char *)tile->out[0] + first * r->item + byte, (const char *)tile->in[0] + byte, &grid,
                 offsets);
  }
}

static const sn__op_class reverse_class = {
    .name = "reverse_sequence", .state_size = sizeof(reverse_plan), .plan = plan, .run = run};

sn_tensor *sn_reverse_sequence(sn_scope *scope, sn_tensor *x, sn_tensor *lengths, int time_axis) {
  return sn__submit(scope, &reverse_class, &time_axis, sizeof time_axis, SN__INPUTS(x, lengths));
}
