/* Appending to a cache, and writing into one of fixed size. A unit is a piece of one slab of the result. */
#include "kernels/ops/transformer/cache.h"
#include "kernels/ops/transformer/heads.h"

#include <string.h>

enum { PAST, NEW, STARTS };

/* Sizes are in bytes. */
typedef struct cache {
  int64_t element, token;
  int64_t past_slab, new_slab, slab;
  int64_t pieces; /* of each slab */
  int64_t slabs_per_batch;
} cache;

static bool read_parts(sn__op *op, int64_t given_axis, int *axis) {
  const sn__operand *past = &op->in[PAST], *new = &op->in[NEW];
  if (!sn__op_axis(op, given_axis, past->shape.rank, axis)) return false;
  if (new->dtype != past->dtype)
    return sn__reject(op, SN_ERROR_TYPE, "tokens is %s, but past is %s", sn_dtype_name(new->dtype),
                      sn_dtype_name(past->dtype));
  sn_shape expected = past->shape;
  expected.dims[*axis] = new->shape.dims[*axis];
  if (!sn__shape_equal(&new->shape, &expected))
    return sn__reject(op, SN_ERROR_SHAPE,
                      "tokens is %s and past is %s, but they may differ only along axis %d",
                      sn__shape_text(&new->shape).text, sn__shape_text(&past->shape).text, *axis);
  cache *s = op->state;
  s->element = (int64_t)sn_dtype_size(past->dtype);
  s->token = sn__shape_product(&past->shape, *axis + 1, past->shape.rank) * s->element;
  s->past_slab = past->shape.dims[*axis] * s->token;
  s->new_slab = new->shape.dims[*axis] * s->token;
  return true;
}

static void add_stage(sn__op *op, int axis, double slab_cycles) {
  cache *s = op->state;
  s->slab = op->out[0].shape.dims[axis] * s->token;
  s->pieces = sn__max(1, sn__ceil_div(s->slab, SN__CACHE_PIECE_BYTES));
  sn__op_stage(op, sn__shape_product(&op->out[0].shape, 0, axis) * s->pieces,
               (20 + slab_cycles) / (double)s->pieces);
}

/* Of `bytes` that belong at `place` in a slab, copies those that fall in one piece of it. */
static void copy_to_piece(char *slab, int64_t piece, int64_t place, const char *from, int64_t bytes) {
  const int64_t begin = sn__max(place, piece * SN__CACHE_PIECE_BYTES);
  const int64_t end = sn__min(place + bytes, (piece + 1) * SN__CACHE_PIECE_BYTES);
  if (begin < end) memcpy(slab + begin, from + (begin - place), (size_t)(end - begin));
}

static bool plan_append(sn__op *op) {
  const cache *s = op->state;
  int axis;
  if (!read_parts(op, *(const int *)op->params, &axis)) return false;
  sn_shape shape = op->in[PAST].shape;
  shape.dims[axis] += op->in[NEW].shape.dims[axis];
  if (!sn__op_output(op, 0, op->in[PAST].dtype, shape)) return false;
  sn__op_extend(op, 0, PAST, axis);
  add_stage(op, axis, sn__cache_cycles(s->new_slab, s->past_slab));
  return true;
}

static void run_append(const sn__tile *tile) {
  const cache *s = tile->op->state;
  const int64_t past_stride = sn__slab_stride(tile, PAST) * s->element;
  const int64_t stride = sn__slab_stride(tile, tile->op->input_count) * s->element;
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    const int64_t index = unit / s->pieces, piece = unit % s->pieces;
    char *slab = (char *)tile->out[0] + index * stride;
    if (tile->out[0] != tile->in[PAST])
      copy_to_piece(slab, piece, 0, (const char *)tile->in[PAST] + index * past_stride, s->past_slab);
    copy_to_piece(slab, piece, s->past_slab, (const char *)tile->in[NEW] + index * s->new_slab, s->new_slab);
  }
}

const sn__op_class sn__append_class = {
    .name = "cache_append", .state_size = sizeof(cache), .plan = plan_append, .run = run_append};

sn_tensor *sn_cache_append(sn_scope *scope, sn_tensor *past, sn_tensor *tokens, int axis) {
  return sn__submit(scope, &sn__append_class, &axis, sizeof axis, SN__INPUTS(past, tokens));
}

static bool plan_write(sn__op *op) {
  const sn_shape *shape = &op->in[PAST].shape;
  cache *s = op->state;
  int axis;
  if (!read_parts(op, ((const sn__cache_write_params *)op->params)->axis, &axis)) return false;
  if (axis == 0)
    return sn__reject(op, SN_ERROR_ARGUMENT, "axis 0 is the batch, and cannot be that of the tokens");
  if (op->in[NEW].shape.dims[axis] > shape->dims[axis])
    return sn__reject(op, SN_ERROR_SHAPE, "%" PRId64 " tokens do not fit in a cache of %" PRId64,
                      op->in[NEW].shape.dims[axis], shape->dims[axis]);
  if (!sn__expect_batch_of_integers(op, STARTS, "the list of starts", shape->dims[0]) ||
      !sn__op_output(op, 0, op->in[PAST].dtype, *shape))
    return false;
  s->slabs_per_batch = sn__shape_product(shape, 1, axis);
  add_stage(op, axis, sn__cache_cycles(s->past_slab, 0));
  return true;
}

/* Where a batch's new tokens start, in bytes; or -1 after failing the job. */
static int64_t find_start(const sn__tile *tile, int64_t batch) {
  const cache *s = tile->op->state;
  const int64_t room = s->slab / s->token, count = s->new_slab / s->token;
  const int64_t start = tile->in[STARTS] ? sn__integer_at(&tile->op->in[STARTS], tile->in[STARTS], batch) : 0;
  if (((const sn__cache_write_params *)tile->op->params)->wraps)
    return (start % room + room) % room * s->token;
  if (start >= 0 && start <= room - count) return start * s->token;
  sn__tile_fail(tile, SN_ERROR_RANGE,
                "%" PRId64 " tokens from %" PRId64 " on do not fit in a cache of %" PRId64, count, start,
                room);
  return -1;
}

static void run_write(const sn__tile *tile) {
  const cache *s = tile->op->state;
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    const int64_t index = unit / s->pieces, piece = unit % s->pieces;
    const int64_t start = find_start(tile, index / s->slabs_per_batch);
    if (start < 0) return;
    char *slab = (char *)tile->out[0] + index * s->slab;
    const char *new = (const char *)tile->in[NEW] + index * s->new_slab;
    const int64_t before_end = sn__min(s->new_slab, s->slab - start);
    copy_to_piece(slab, piece, 0, (const char *)tile->in[PAST] + index * s->slab, s->slab);
    copy_to_piece(slab, piece, start, new, before_end);
    copy_to_piece(slab, piece, 0, new + before_end, s->new_slab - before_end);
  }
}

const sn__op_class sn__cache_write_class = {.name = "cache_write",
                                            .optional_inputs = SN__BIT(STARTS),
                                            .state_size = sizeof(cache),
                                            .plan = plan_write,
                                            .run = run_write};

sn_tensor *sn_cache_write(sn_scope *scope, sn_tensor *past, sn_tensor *tokens, sn_tensor *starts, int axis,
                          bool wraps) {
  const sn__cache_write_params params = {.axis = axis, .wraps = wraps};
  return sn__submit(scope, &sn__cache_write_class, &params, sizeof params, SN__INPUTS(past, tokens, starts));
}
