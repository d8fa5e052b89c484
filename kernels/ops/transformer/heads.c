#include "kernels/ops/transformer/heads.h"

static bool check_layout(sn__op *op, const sn__head_layout *layout) {
  unsigned seen = 0;
  for (int role = 0; role < SN__HEAD_AXES; role++)
    if (layout->axes[role] >= 0 && layout->axes[role] < SN__HEAD_AXES) seen |= SN__BIT(layout->axes[role]);
  if (seen == SN__BIT(SN__HEAD_AXES) - 1 && layout->parts >= 0 && layout->parts <= SN__MAX_ELEMENTS)
    return true;
  return sn__reject(op, SN_ERROR_ARGUMENT, "the layout is not one that it knows");
}

bool sn__read_head_layout(sn_scope *scope, const char *op_name, sn_attention_layout given,
                          sn__head_layout *layout) {
  *layout = given == SN_ATTENTION_HEADS_FIRST ? sn__heads_first() : sn__tokens_first(0);
  if (given == SN_ATTENTION_HEADS_FIRST || given == SN_ATTENTION_TOKENS_FIRST) return true;
  sn__scope_reject(scope, SN_ERROR_ARGUMENT, "%s: %d is not a layout", op_name, (int)given);
  return false;
}

sn__heads sn__heads_of(const sn_shape *shape, const sn__head_layout *layout) {
  int64_t strides[SN_MAX_RANK];
  sn__shape_strides(shape, strides);
  sn__heads heads;
  for (int role = 0; role < SN__HEAD_AXES; role++) {
    heads.dims[role] = shape->dims[layout->axes[role]];
    heads.strides[role] = heads.dims[role] == 1 ? 0 : strides[layout->axes[role]];
  }
  return heads;
}

bool sn__read_heads(sn__op *op, int index, const char *name, const sn__head_layout *layout,
                    sn__heads *heads) {
  if (!sn__op_expect_type(op, index, name, SN__SINGLES) || !check_layout(op, layout)) return false;
  sn_shape shape = op->in[index].shape;
  const int rank = layout->parts ? 3 : 4;
  if (shape.rank != rank)
    return sn__reject(op, SN_ERROR_SHAPE, "%s must have %d axes, and is %s", name, rank,
                      sn__shape_text(&shape).text);
  if (layout->parts) {
    if (shape.dims[2] % layout->parts || (shape.dims[2] == 0 && layout->parts > 1))
      return sn__reject(op, SN_ERROR_SHAPE, "the %" PRId64 " features of %s do not make %" PRId64 " heads",
                        shape.dims[2], name, layout->parts);
    shape = SN_SHAPE(shape.dims[0], shape.dims[1], layout->parts, shape.dims[2] / layout->parts);
  }
  *heads = sn__heads_of(&shape, layout);
  return true;
}

bool sn__declare_heads(sn__op *op, int index, sn_dtype dtype, const sn__head_layout *layout,
                       sn__heads *heads) {
  if (!check_layout(op, layout)) return false;
  sn_shape shape = {SN__HEAD_AXES};
  for (int role = 0; role < SN__HEAD_AXES; role++) shape.dims[layout->axes[role]] = heads->dims[role];
  if (!sn__op_output(op, index, dtype, shape)) return false;
  *heads = sn__heads_of(&shape, layout);
  if (!layout->parts) return true;
  return sn__op_output(op, index, dtype,
                       SN_SHAPE(shape.dims[0], shape.dims[1], shape.dims[2] * shape.dims[3]));
}

bool sn__expect_batch_of_integers(sn__op *op, int index, const char *name, int64_t batch) {
  const sn__operand *integers = &op->in[index];
  if (!sn__op_expect_type(op, index, name, SN__INDICES)) return false;
  if (!integers->dtype || integers->count == batch || integers->count == 1) return true;
  return sn__reject(op, SN_ERROR_SHAPE, "%s has %" PRId64 " values, for a batch of %" PRId64, name,
                    integers->count, batch);
}

bool sn__expect_rotary_tables(sn__op *op, int cos, int64_t columns) {
  const sn_shape *shape = &op->in[cos].shape, *sines = &op->in[cos + 1].shape;
  if (!sn__op_expect_type(op, cos, "cos", SN__SINGLES) ||
      !sn__op_expect_type(op, cos + 1, "sin", SN__SINGLES))
    return false;
  if (!sn__shape_equal(shape, sines))
    return sn__reject(op, SN_ERROR_SHAPE, "cos is %s but sin is %s", sn__shape_text(shape).text,
                      sn__shape_text(sines).text);
  if (shape->rank >= 2 && shape->dims[shape->rank - 1] == columns) return true;
  return sn__reject(op, SN_ERROR_SHAPE, "cos is %s, and must have rows of %" PRId64,
                    sn__shape_text(shape).text, columns);
}

bool sn__has_position(const sn__tile *tile, int cos, int64_t position) {
  const int64_t rows = tile->op->in[cos].shape.dims[0];
  if (position >= 0 && position < rows) return true;
  sn__tile_fail(tile, SN_ERROR_RANGE, "position %" PRId64 " is outside the %" PRId64 " rows of cos and sin",
                position, rows);
  return false;
}
