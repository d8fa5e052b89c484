/* The gathers. A result is rows of items, one for each tuple of indices. Only a gather along an axis has more
 * than one row, and its rows share their offsets. A unit is a block of those, or a piece of one long item. */
#include "kernels/ops/index/places.h"
#include "kernels/ops/movement/strided.h"

typedef struct gather_plan {
  sn__places places;
  int64_t rows, from_row;
  int64_t block_rows, block_columns, piece;
  int64_t blocks_across, pieces;
} gather_plan;

static bool plan_blocks(sn__op *op, sn_shape shape, int64_t rows) {
  gather_plan *g = op->state;
  if (!sn__op_output(op, 0, op->in[0].dtype, shape)) return false;
  if (op->out[0].count == 0) return true;
  op->bytes = 2 * (double)op->out[0].count * (double)sn_dtype_size(op->out[0].dtype) +
              (double)op->in[1].count * (double)sn_dtype_size(op->in[1].dtype);
  g->rows = rows;
  g->from_row = op->in[0].count / rows * (int64_t)sn_dtype_size(op->in[0].dtype);
  g->piece = sn__min(g->places.item, SN__MOVE_UNIT);
  g->pieces = sn__ceil_div(g->places.item, g->piece);
  g->block_columns = sn__min(sn__min(g->places.count, SN__PLACES_BLOCK), SN__MOVE_UNIT / g->piece);
  g->blocks_across = sn__ceil_div(g->places.count, g->block_columns);
  g->block_rows = sn__min(rows, SN__MOVE_UNIT / (g->block_columns * g->piece));
  int64_t items = g->block_rows * g->block_columns;
  sn__op_stage(op, sn__ceil_div(rows, g->block_rows) * g->blocks_across * g->pieces,
               (double)(items + 3 * g->block_columns * g->places.tuple) + sn__move_cycles(items, g->piece));
  return true;
}

static void run(const sn__tile *tile) {
  const gather_plan *g = tile->op->state;
  const sn__move_kernels *kernels = sn__move_kernels_for(tile->op->isa);
  int64_t item = g->places.item, offsets[SN__PLACES_BLOCK];
  sn__grid grid = {.to_row = g->places.count * item, .to_column = item, .from_row = g->from_row};
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    int64_t block = unit / g->pieces, byte = unit % g->pieces * g->piece;
    int64_t row = block / g->blocks_across * g->block_rows;
    int64_t column = block % g->blocks_across * g->block_columns;
    grid.rows = sn__min(g->block_rows, g->rows - row);
    grid.columns = sn__min(g->block_columns, g->places.count - column);
    grid.item = sn__min(g->piece, item - byte);
    if (!sn__places_find(&g->places, tile, column, grid.columns, offsets)) return;
    kernels->gather((char *)tile->out[0] + row * grid.to_row + column * item + byte,
                    (const char *)tile->in[0] + row * grid.from_row + byte, &grid, offsets);
  }
}

static bool plan_gather(sn__op *op) {
  sn__places *places = &((gather_plan *)op->state)->places;
  sn_shape shape;
  return sn__places_along_axis(op, *(const int *)op->params, places, &shape) &&
         plan_blocks(op, shape, sn__shape_product(&op->in[0].shape, 0, places->axis));
}

static bool plan_elements(sn__op *op) {
  sn_shape shape;
  return sn__places_of_elements(op, *(const int *)op->params, &((gather_plan *)op->state)->places, &shape) &&
         plan_blocks(op, shape, 1);
}

static bool plan_nd(sn__op *op) {
  sn_shape shape;
  return sn__places_of_tuples(op, *(const int *)op->params, &((gather_plan *)op->state)->places, &shape) &&
         plan_blocks(op, shape, 1);
}

const sn__op_class sn__gather_class = {
    .name = "gather", .state_size = sizeof(gather_plan), .plan = plan_gather, .run = run};
static const sn__op_class elements_class = {
    .name = "gather_elements", .state_size = sizeof(gather_plan), .plan = plan_elements, .run = run};
static const sn__op_class nd_class = {
    .name = "gather_nd", .state_size = sizeof(gather_plan), .plan = plan_nd, .run = run};

sn_tensor *sn_gather(sn_scope *scope, sn_tensor *x, sn_tensor *indices, int axis) {
  return sn__submit(scope, &sn__gather_class, &axis, sizeof axis, SN__INPUTS(x, indices));
}

sn_tensor *sn_gather_elements(sn_scope *scope, sn_tensor *x, sn_tensor *indices, int axis) {
  return sn__submit(scope, &elements_class, &axis, sizeof axis, SN__INPUTS(x, indices));
}

sn_tensor *sn_gather_nd(sn_scope *scope, sn_tensor *x, sn_tensor *indices, int batch_axes) {
  return sn__submit(scope, &nd_class, &batch_axes, sizeof batch_axes, SN__INPUTS(x, indices));
}
