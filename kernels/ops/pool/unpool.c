/* Max unpooling. The first stage clears the result. The others put a band of x each, in order and on one
 * thread, since two indices may be the same. */
#include "kernels/dispatch/axes.h"
#include "kernels/ops/index/places.h"
#include "kernels/ops/movement/strided.h"

#include <sennet/ops/pool.h>
#include <string.h>

enum { X, INDICES };

/* A band is a tile of the longest usual length. */
enum { ELEMENT_CYCLES = 3, BAND_ELEMENTS = 1 << 17 };

static int64_t result_bytes(const sn__op *op) {
  return op->out[0].count * (int64_t)sn_dtype_size(op->out[0].dtype);
}

static bool plan(sn__op *op) {
  const sn_shape *shape = op->params;
  const sn__operand *x = &op->in[X], *indices = &op->in[INDICES];
  if (!sn__check_sizes(op, "the shape", shape, 0) || !sn__op_expect_type(op, INDICES, "indices", SN__INDICES))
    return false;
  if (!sn__shape_equal(&x->shape, &indices->shape))
    return sn__reject(op, SN_ERROR_SHAPE, "x is %s, but indices is %s", sn__shape_text(&x->shape).text,
                      sn__shape_text(&indices->shape).text);
  if (!sn__op_output(op, 0, x->dtype, *shape)) return false;
  if (op->out[0].count == 0 && x->count > 0)
    return sn__reject(op, SN_ERROR_RANGE, "the result is empty, so no index is in range");
  sn__op_stage(op, sn__ceil_div(result_bytes(op), SN__MOVE_UNIT), sn__move_cycles(1, SN__MOVE_UNIT));
  sn__op_stage(op, 1, ELEMENT_CYCLES * (double)sn__min(x->count, BAND_ELEMENTS));
  sn__op_repeat_stage(op, sn__max(1, sn__ceil_div(x->count, BAND_ELEMENTS)));
  return true;
}

static bool put_block(const sn__tile *tile, int64_t first, int64_t count) {
  const sn__op *op = tile->op;
  const int64_t size = op->out[0].count, item = (int64_t)sn_dtype_size(op->out[0].dtype);
  const bool narrow = op->in[INDICES].dtype == SN_I32;
  const void *indices = tile->in[INDICES];
  int64_t offsets[SN__PLACES_BLOCK];
  for (int64_t i = 0; i < count; i++) {
    const int64_t index = sn__index_at(indices, narrow, first + i), place = index < 0 ? index + size : index;
    if ((uint64_t)place >= (uint64_t)size) {
      sn__tile_fail(tile, SN_ERROR_RANGE,
                    "index %" PRId64 " is out of range for a result of %" PRId64 " elements", index, size);
      return false;
    }
    offsets[i] = place * item;
  }
  const sn__grid grid = {.rows = 1, .columns = count, .item = item, .from_column = item};
  sn__move_kernels_for(op->isa)->scatter(tile->out[0], (const char *)tile->in[X] + first * item, &grid,
                                         offsets);
  return true;
}

static void run(const sn__tile *tile) {
  if (tile->stage == 0) {
    const int64_t first = tile->begin * SN__MOVE_UNIT;
    const int64_t end = sn__min(tile->end * SN__MOVE_UNIT, result_bytes(tile->op));
    memset((char *)tile->out[0] + first, 0, (size_t)(end - first));
    return;
  }
  const int64_t end = sn__min(tile->stage * BAND_ELEMENTS, tile->op->in[X].count);
  for (int64_t first = (tile->stage - 1) * BAND_ELEMENTS; first < end; first += SN__PLACES_BLOCK)
    if (!put_block(tile, first, sn__min(SN__PLACES_BLOCK, end - first))) return;
}

static const sn__op_class unpool_class = {.name = "max_unpool", .plan = plan, .run = run};

sn_tensor *sn_max_unpool(sn_scope *scope, sn_tensor *x, sn_tensor *indices, sn_shape shape) {
  return sn__submit(scope, &unpool_class, &shape, sizeof shape, SN__INPUTS(x, indices));
}
