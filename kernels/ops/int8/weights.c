#include "kernels/ops/int8/weights.h"

sn__int8_weights sn__int8_weights_for(const sn__op *op, const sn__operand *w, int64_t groups, int64_t taps,
                                      int64_t depth) {
  sn__int8_weights weights = {
      .piece = {.taps = taps, .depth = depth, .isa = sn__op_integer_isa(op), .is_signed = w->dtype == SN_I8},
      .groups = groups,
      .group_out = w->shape.dims[0] / groups};
  weights.piece.columns = sn__min(sn__panels_kernels(&weights.piece)->panel, weights.group_out);
  weights.group_pieces = sn__ceil_div(weights.group_out, weights.piece.columns);
  weights.piece_bytes = sn__panels_bytes(&weights.piece);
  sn__panels last = weights.piece;
  last.columns = weights.group_out - (weights.group_pieces - 1) * weights.piece.columns;
  weights.group_bytes =
      sn__size_add(sn__size_mul(weights.group_pieces - 1, weights.piece_bytes), sn__panels_bytes(&last));
  return weights;
}

sn__int8_piece sn__int8_piece_at(const sn__int8_weights *weights, int64_t index) {
  sn__int8_piece piece = {.group = weights->groups > 1 ? index / weights->group_pieces : 0,
                          .panels = weights->piece};
  index -= piece.group * weights->group_pieces;
  const int64_t column = index * weights->piece.columns;
  piece.panels.columns = sn__min(weights->piece.columns, weights->group_out - column);
  piece.channels.begin = piece.group * weights->group_out + column;
  piece.channels.end = piece.channels.begin + piece.panels.columns;
  piece.offset = piece.group * weights->group_bytes + index * weights->piece_bytes;
  return piece;
}

static bool plan(sn__op *op) {
  const sn__int8_weights *weights = op->params;
  const int64_t codes = weights->piece.columns * weights->piece.taps * weights->piece.depth;
  op->scratch_bytes = codes;
  sn__op_stage(op, weights->groups * weights->group_pieces, 100 + 4 * (double)codes);
  return sn__op_output(op, 0, SN_U8, SN_SHAPE(sn__size_mul(weights->groups, weights->group_bytes)));
}

/* Transposes each of `filters` matrices of codes. */
static void transpose_filters(uint8_t *to, const uint8_t *from, int64_t filters, int64_t rows,
                              int64_t columns) {
  for (int64_t filter = 0; filter < filters; filter++, to += rows * columns)
    for (int64_t row = 0; row < rows; row++)
      for (int64_t column = 0; column < columns; column++) to[column * rows + row] = *from++;
}

/* A piece goes by way of scratch, where its filters have their channels last. */
static void move_pieces(const sn__tile *tile, bool packs) {
  const sn__int8_weights *weights = tile->op->params;
  const sn_shape *shape = &tile->op->in[0].shape;
  const int64_t channels = shape->dims[1], taps = sn__shape_product(shape, 2, shape->rank);
  const sn__code_strides strides = {.tap = weights->piece.depth, .depth = 1, .column = channels * taps};
  const uint8_t *from = tile->in[0];
  uint8_t *to = tile->out[0];
  for (int64_t index = tile->begin; index < tile->end; index++) {
    const sn__int8_piece piece = sn__int8_piece_at(weights, index);
    const int64_t original = piece.channels.begin * strides.column;
    if (packs) {
      transpose_filters(tile->scratch, from + original, piece.panels.columns, channels, taps);
      sn__panel_pack(&piece.panels, to + piece.offset, tile->scratch, strides, 0);
    } else {
      sn__panel_unpack(&piece.panels, from + piece.offset, tile->scratch, strides, 0);
      transpose_filters(to + original, tile->scratch, piece.panels.columns, taps, channels);
    }
  }
}

static void pack(const sn__tile *tile) {
  move_pieces(tile, true);
}

static void unpack(const sn__tile *tile) {
  move_pieces(tile, false);
}

const sn__op_class sn__int8_weights_class = {
    .name = "pack.quantised_conv", .flags = SN__OP_PACKS, .plan = plan, .run = pack, .unpack = unpack};

/* Depthwise filters are few enough for one unit. */
static bool plan_taps(sn__op *op) {
  sn__op_stage(op, 1, 2 * (double)op->in[0].count);
  return sn__op_output(op, 0, op->in[0].dtype, SN_SHAPE(op->in[0].count));
}

static void pack_taps(const sn__tile *tile) {
  const sn__operand *w = &tile->op->in[0];
  transpose_filters(tile->out[0], tile->in[0], 1, w->shape.dims[0], w->count / w->shape.dims[0]);
}

static void unpack_taps(const sn__tile *tile) {
  const sn__operand *w = &tile->op->in[0];
  transpose_filters(tile->out[0], tile->in[0], 1, w->count / w->shape.dims[0], w->shape.dims[0]);
}

const sn__op_class sn__int8_taps_class = {.name = "pack.quantised_depthwise",
                                          .flags = SN__OP_PACKS,
                                          .plan = plan_taps,
                                          .run = pack_taps,
                                          .unpack = unpack_taps};
