#include "kernels/ops/int8/weights.h"
#include "kernels/simd/quantiser.h"

#include <string.h>

/* What comes before a piece's panel, in a cache line of its own. */
typedef struct header {
  int32_t is_small, centre;
} header;

enum { HEADER_BYTES = 64 };

/* Small codes pad the depth further, which a shallow tap does not repay. */
static bool may_be_small(sn__panels panels) {
  const sn__igemm_kernels *ordinary = sn__panels_kernels(&panels), *small = ordinary->for_small_codes;
  return small && sn__round_up(panels.depth, small->group) * ordinary->products_per_cycle <
                      sn__panels_depth(&panels) * small->products_per_cycle;
}

/* With room for either form. */
static int64_t piece_bytes(sn__panels panels) {
  panels.is_small = may_be_small(panels);
  return sn__size_add(HEADER_BYTES, sn__panels_bytes(&panels));
}

sn__int8_weights sn__int8_weights_for(const sn__op *op, const sn__operand *w, int64_t groups, int64_t taps,
                                      int64_t depth) {
  sn__int8_weights weights = {
      .piece = {.taps = taps, .depth = depth, .isa = sn__op_integer_isa(op), .is_signed = w->dtype == SN_I8},
      .groups = groups,
      .group_out = w->shape.dims[0] / groups};
  weights.piece.columns = sn__min(sn__panels_kernels(&weights.piece)->panel, weights.group_out);
  weights.group_pieces = sn__ceil_div(weights.group_out, weights.piece.columns);
  weights.piece_bytes = piece_bytes(weights.piece);
  sn__panels last = weights.piece;
  last.columns = weights.group_out - (weights.group_pieces - 1) * weights.piece.columns;
  weights.group_bytes =
      sn__size_add(sn__size_mul(weights.group_pieces - 1, weights.piece_bytes), piece_bytes(last));
  return weights;
}

/* All that follows from a piece's index alone. */
typedef struct place {
  int64_t group, channel;
  int64_t offset; /* in bytes */
  sn__panels panels;
} place;

static place place_of(const sn__int8_weights *weights, int64_t index) {
  place p = {.group = weights->groups > 1 ? index / weights->group_pieces : 0, .panels = weights->piece};
  index -= p.group * weights->group_pieces;
  const int64_t column = index * weights->piece.columns;
  p.panels.columns = sn__min(weights->piece.columns, weights->group_out - column);
  p.channel = p.group * weights->group_out + column;
  p.offset = p.group * weights->group_bytes + index * weights->piece_bytes;
  return p;
}

sn__int8_piece sn__int8_piece_at(const sn__int8_weights *weights, const void *packed, int64_t index) {
  place p = place_of(weights, index);
  const header *head = (const void *)((const char *)packed + p.offset);
  p.panels.is_small = (int16_t)head->is_small;
  return (sn__int8_piece){.group = p.group,
                          .channels = {p.channel, p.channel + p.panels.columns},
                          .is_small = head->is_small,
                          .centre = head->centre,
                          .panel = sn__panel_at(&p.panels, (const char *)head + HEADER_BYTES, 0)};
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

static int64_t code_count(const sn__panels *panels) {
  return panels->columns * panels->taps * panels->depth;
}

static int signed_code(const sn__panels *panels, uint8_t code) {
  return (code ^ sn__sign_bit(panels->is_signed ? SN_I8 : SN_U8)) - 128;
}

static bool is_small_around(const sn__panels *panels, const uint8_t *codes, int centre) {
  for (int64_t tap = 0; tap < panels->columns * panels->taps; tap++, codes += panels->depth) {
    for (int64_t k = 0, before = 0; k < panels->depth; k++) {
      const int code = signed_code(panels, codes[k]) - centre;
      if (code < INT8_MIN || code > INT8_MAX || (k % 2 && !sn__is_small_pair((int)before, code)))
        return false;
      before = code;
    }
  }
  return true;
}

/* A centre of 0 comes first, since it leaves symmetric weights with no zero point. */
static header choose_form(const sn__panels *panels, const uint8_t *codes) {
  if (!may_be_small(*panels)) return (header){0};
  if (is_small_around(panels, codes, 0)) return (header){.is_small = true};
  int64_t sum = 0;
  for (int64_t i = 0; i < code_count(panels); i++) sum += signed_code(panels, codes[i]);
  const int mean = (int)(sum / sn__max(code_count(panels), 1));
  return mean && is_small_around(panels, codes, mean) ? (header){.is_small = true, .centre = mean}
                                                      : (header){0};
}

static void add_to_codes(const sn__panels *panels, uint8_t *codes, int term) {
  for (int64_t i = 0, count = term ? code_count(panels) : 0; i < count; i++)
    codes[i] = (uint8_t)(codes[i] + term);
}

/* A piece goes by way of scratch, where its filters have their channels last. */
static void move_pieces(const sn__tile *tile, bool packs) {
  const sn__int8_weights *weights = tile->op->params;
  const sn_shape *shape = &tile->op->in[0].shape;
  const int64_t channels = shape->dims[1], taps = sn__shape_product(shape, 2, shape->rank);
  const sn__code_strides strides = {.tap = weights->piece.depth, .depth = 1, .column = channels * taps};
  const uint8_t *from = tile->in[0];
  uint8_t *to = tile->out[0], *codes = tile->scratch;
  for (int64_t index = tile->begin; index < tile->end; index++) {
    place p = place_of(weights, index);
    header head;
    if (packs) {
      transpose_filters(codes, from + p.channel * strides.column, p.panels.columns, channels, taps);
      head = choose_form(&p.panels, codes);
      memcpy(to + p.offset, &head, sizeof head);
      p.panels.is_small = (int16_t)head.is_small;
      add_to_codes(&p.panels, codes, -head.centre);
      sn__panel_pack(&p.panels, to + p.offset + HEADER_BYTES, codes, strides, 0);
    } else {
      memcpy(&head, from + p.offset, sizeof head);
      p.panels.is_small = (int16_t)head.is_small;
      sn__panel_unpack(&p.panels, from + p.offset + HEADER_BYTES, codes, strides, 0);
      add_to_codes(&p.panels, codes, head.centre);
      transpose_filters(to + p.channel * strides.column, codes, p.panels.columns, taps, channels);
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
