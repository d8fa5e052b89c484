/* The bit cast, and small codes packed into words. Words are little-endian, like the tensors in a file. */
#include "kernels/ops/movement/bits.h"
#include "kernels/ops/movement/strided.h"

static bool plan_bit_cast(sn__op *op) {
  const sn__operand *x = &op->in[0];
  sn_dtype to = *(const sn_dtype *)op->params;
  if (!sn__op_output(op, 0, to, x->shape)) return false;
  if (to == SN_BOOL || sn_dtype_size(to) != sn_dtype_size(x->dtype))
    return sn__reject(op, SN_ERROR_TYPE, "the bits of %s do not make %s", sn_dtype_name(x->dtype),
                      sn_dtype_name(to));
  if (x->count) sn__strided_plan_copy(op, op->state);
  return true;
}

static const sn__op_class bit_cast_class = {
    .name = "bit_cast", .state_size = sizeof(sn__strided), .plan = plan_bit_cast, .run = sn__strided_run};

sn_tensor *sn_bit_cast(sn_scope *scope, sn_tensor *x, sn_dtype dtype) {
  return sn__submit(scope, &bit_cast_class, &dtype, sizeof dtype, SN__INPUTS(x));
}

/* A unit is so many groups of one row. That is a multiple of 32, so it ends with a word. */
enum { UNIT_GROUPS = 256, LARGEST_RADIX = 256 };

typedef struct packing_plan {
  int64_t codes, groups, words; /* in a row */
  int64_t inner, blocks;
  int group_bits;
  int64_t word_bytes;
} packing_plan;

/* One unit's codes and bytes. */
typedef struct stretch {
  int64_t first_group, end_group;
  int64_t code_origin, byte_origin; /* of the row */
} stretch;

static bool plan_rows(sn__op *op, int axis, int64_t codes, sn_dtype word) {
  const sn__code_packing *p = op->params;
  const sn_shape *x = &op->in[0].shape;
  packing_plan *r = op->state;
  int64_t values = 1;
  bool valid = p->radix >= 2 && p->radix <= LARGEST_RADIX && p->group >= 1;
  for (int64_t i = 0; valid && i < p->group; i++) valid = !__builtin_mul_overflow(values, p->radix, &values);
  if (!valid)
    return sn__reject(op, SN_ERROR_ARGUMENT, "there cannot be groups of %" PRId64 " codes in base %" PRId64,
                      p->group, p->radix);
  if (codes < 0 || codes > SN__MAX_ELEMENTS)
    return sn__reject(op, SN_ERROR_ARGUMENT, "a row cannot have %" PRId64 " codes", codes);
  if (word != SN_U8 && word != SN_U32)
    return sn__reject(op, SN_ERROR_TYPE, "the words are %s, and must be u8 or u32", sn_dtype_name(word));
  *r = (packing_plan){.codes = codes,
                      .groups = sn__ceil_div(codes, p->group),
                      .inner = sn__shape_product(x, axis + 1, x->rank),
                      .group_bits = 64 - __builtin_clzll((uint64_t)values - 1),
                      .word_bytes = (int64_t)sn_dtype_size(word)};
  r->words = sn__ceil_div(r->groups * r->group_bits, 8 * r->word_bytes);
  r->blocks = sn__ceil_div(r->groups, UNIT_GROUPS);
  return true;
}

static bool declare_rows(sn__op *op, int axis, sn_dtype dtype, int64_t length) {
  const packing_plan *r = op->state;
  sn_shape shape = op->in[0].shape;
  shape.dims[axis] = length;
  if (!sn__op_output(op, 0, dtype, shape)) return false;
  sn__op_stage(op, sn__shape_product(&shape, 0, axis) * r->blocks * r->inner,
               50 + 10 * (double)r->codes / (double)sn__max(r->blocks, 1));
  return true;
}

static bool plan_pack(sn__op *op) {
  const sn__code_packing *p = op->params;
  const packing_plan *r = op->state;
  int axis;
  return sn__op_expect_type(op, 0, "x", SN__TYPE(SN_U8)) &&
         sn__op_axis(op, p->axis, op->in[0].shape.rank, &axis) &&
         plan_rows(op, axis, op->in[0].shape.dims[axis], p->word) &&
         declare_rows(op, axis, p->word, r->words);
}

static bool plan_unpack(sn__op *op) {
  const sn__code_packing *p = op->params;
  const sn__operand *x = &op->in[0];
  const packing_plan *r = op->state;
  int axis;
  if (!sn__op_axis(op, p->axis, x->shape.rank, &axis) || !plan_rows(op, axis, p->codes, x->dtype))
    return false;
  if (x->shape.dims[axis] != r->words)
    return sn__reject(op, SN_ERROR_SHAPE, "%" PRId64 " codes take %" PRId64 " words, but x has %" PRId64,
                      p->codes, r->words, x->shape.dims[axis]);
  return declare_rows(op, axis, SN_U8, p->codes);
}

static stretch stretch_of(const packing_plan *r, int64_t unit) {
  int64_t column = unit % r->inner, block = unit / r->inner % r->blocks, slice = unit / r->inner / r->blocks;
  return (stretch){.first_group = block * UNIT_GROUPS,
                   .end_group = sn__min((block + 1) * UNIT_GROUPS, r->groups),
                   .code_origin = slice * r->codes * r->inner + column,
                   .byte_origin = (slice * r->words * r->inner + column) * r->word_bytes};
}

/* Where the byte is that holds a bit of the row. */
static inline int64_t byte_of(const packing_plan *r, const stretch *s, int64_t bit) {
  int64_t byte = bit >> 3, within = byte & (r->word_bytes - 1);
  return s->byte_origin + (byte - within) * r->inner + within;
}

static void run_pack(const sn__tile *tile) {
  const sn__code_packing *p = tile->op->params;
  const packing_plan *r = tile->op->state;
  const uint8_t *codes = tile->in[0];
  uint8_t *bytes = tile->out[0];
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    stretch s = stretch_of(r, unit);
    int64_t end = sn__round_up(s.end_group * r->group_bits, 8 * r->word_bytes);
    for (int64_t bit = s.first_group * r->group_bits; bit < end; bit += 8) bytes[byte_of(r, &s, bit)] = 0;
    for (int64_t g = s.first_group; g < s.end_group; g++) {
      uint64_t value = 0;
      for (int64_t i = sn__min((g + 1) * p->group, r->codes) - 1; i >= g * p->group; i--) {
        uint8_t code = codes[s.code_origin + i * r->inner];
        if (code >= p->radix) {
          sn__tile_fail(tile, SN_ERROR_RANGE, "%d is no code in base %" PRId64, code, p->radix);
          return;
        }
        value = value * (uint64_t)p->radix + code;
      }
      for (int64_t bit = g * r->group_bits; value; bit = (bit | 7) + 1) {
        bytes[byte_of(r, &s, bit)] |= (uint8_t)(value << (bit & 7));
        value >>= 8 - (bit & 7);
      }
    }
  }
}

static void run_unpack(const sn__tile *tile) {
  const sn__code_packing p = *(const sn__code_packing *)tile->op->params;
  const packing_plan r = *(const packing_plan *)tile->op->state;
  const uint8_t *bytes = tile->in[0];
  uint8_t *codes = tile->out[0];
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    stretch s = stretch_of(&r, unit);
    for (int64_t g = s.first_group; g < s.end_group; g++) {
      uint64_t value = 0;
      int64_t start = g * r.group_bits;
      for (int64_t bit = start; bit < start + r.group_bits; bit = (bit | 7) + 1)
        value |= (uint64_t)(bytes[byte_of(&r, &s, bit)] >> (bit & 7)) << (bit - start);
      value &= UINT64_MAX >> (64 - r.group_bits);
      for (int64_t i = g * p.group; i < sn__min((g + 1) * p.group, r.codes); i++) {
        uint64_t higher = p.group > 1 ? value / (uint64_t)p.radix : 0;
        codes[s.code_origin + i * r.inner] = (uint8_t)(value - higher * (uint64_t)p.radix);
        value = higher;
      }
    }
  }
}

const sn__op_class sn__pack_codes_class = {
    .name = "pack_codes", .state_size = sizeof(packing_plan), .plan = plan_pack, .run = run_pack};
const sn__op_class sn__unpack_codes_class = {
    .name = "unpack_codes", .state_size = sizeof(packing_plan), .plan = plan_unpack, .run = run_unpack};
