/* A unit of each pack is one strip. */
#include "kernels/ops/quantised/strips.h"

#include "kernels/simd/half.h"

static int64_t strip_count(const sn__strip_params *p) {
  return sn__ceil_div(p->source.columns, p->lanes);
}

static uint8_t unsigned_code(const sn__strip_source *source, const uint8_t *codes, int64_t k,
                             int64_t column) {
  const int64_t index = k * source->depth_stride + column * source->column_stride;
  return (uint8_t)(sn__packed_code(codes, index, source->bits) + source->shift);
}

/* Codes */

static int64_t word_count(const sn__strip_params *p) {
  return sn__ceil_div(p->source.depth, 32 / p->stored);
}

/* Whether the source holds each word's codes in 32 bits of its own. */
static bool has_whole_words(const sn__strip_params *p) {
  return p->source.depth_stride == 1 && p->source.bits == p->stored &&
         p->source.depth % (32 / p->stored) == 0;
}

static uint32_t swap_bits(uint32_t word, uint32_t mask, int distance) {
  const uint32_t difference = (word ^ (word >> distance)) & mask;
  return word ^ difference ^ (difference << distance);
}

/* From codes in order to the kernels' word, and back. */
static uint32_t shuffled(const sn__strip_params *p, uint32_t word) {
  return p->stored == 8 ? word : swap_bits(swap_bits(word, 0x0000ff00, 8), 0x00f000f0, 4);
}

static uint32_t unshuffled(const sn__strip_params *p, uint32_t word) {
  return p->stored == 8 ? word : swap_bits(swap_bits(word, 0x00f000f0, 4), 0x0000ff00, 8);
}

static uint32_t read_word(const sn__strip_params *p, const uint8_t *codes, int64_t k, int64_t column) {
  const sn__strip_source *source = &p->source;
  uint32_t word = 0;
  for (int bit = 0; bit < 32 && k < source->depth; bit += p->stored, k++)
    word |= (uint32_t)(unsigned_code(source, codes, k, column) & ((1 << p->stored) - 1)) << bit;
  return word;
}

static void write_word(const sn__strip_params *p, uint8_t *codes, int64_t k, int64_t column, uint32_t word) {
  const sn__strip_source *source = &p->source;
  for (int bit = 0; bit < 32 && k < source->depth; bit += p->stored, k++) {
    const int64_t at = (k * source->depth_stride + column * source->column_stride) * source->bits;
    const uint32_t code = ((word >> bit) & ((1U << p->stored) - 1)) - (uint32_t)source->shift;
    codes[at / 8] = (uint8_t)(at % 8 ? codes[at / 8] | code << (at % 8) : code);
  }
}

static bool plan_codes(sn__op *op) {
  const sn__strip_params *p = op->params;
  sn__op_stage(op, strip_count(p), (double)(word_count(p) * p->lanes) * (has_whole_words(p) ? 4 : 24));
  return sn__op_output(op, 0, SN_U32, SN_SHAPE(strip_count(p), word_count(p), p->lanes));
}

static void pack_codes(const sn__tile *tile) {
  const sn__strip_params params = *(const sn__strip_params *)tile->op->params, *p = &params;
  const int64_t words = word_count(p), steps = 32 / p->stored;
  const bool copies = has_whole_words(p) && p->source.shift == 0;
  const uint8_t *codes = tile->in[0];
  uint32_t *to = (uint32_t *)tile->out[0] + tile->begin * words * p->lanes;
  for (int64_t first = tile->begin * p->lanes; first < tile->end * p->lanes; first += p->lanes) {
    for (int64_t index = 0; index < words; index++) {
      for (int64_t column = first; column < first + p->lanes; column++) {
        uint32_t word = 0;
        if (column < p->source.columns && copies)
          memcpy(&word, codes + (column * words + index) * (int64_t)sizeof word, sizeof word);
        else if (column < p->source.columns)
          word = read_word(p, codes, index * steps, column);
        *to++ = shuffled(p, word);
      }
    }
  }
}

static void unpack_codes(const sn__tile *tile) {
  const sn__strip_params *p = tile->op->params;
  const int64_t words = word_count(p), steps = 32 / p->stored;
  for (int64_t first = tile->begin * p->lanes; first < tile->end * p->lanes; first += p->lanes) {
    const uint32_t *from = (const uint32_t *)tile->in[0] + first * words;
    for (int64_t index = 0; index < words; index++, from += p->lanes)
      for (int64_t lane = 0; lane < sn__min(p->lanes, p->source.columns - first); lane++)
        write_word(p, tile->out[0], index * steps, first + lane, unshuffled(p, from[lane]));
  }
}

/* Scales and zero points */

static bool plan_factors(sn__op *op) {
  const sn__strip_params *p = op->params;
  sn__op_stage(op, strip_count(p), 6.0 * (double)(p->source.depth * p->lanes));
  return sn__op_output(op, 0, p->stored == SN_F32 ? SN_U32 : SN_U16,
                       SN_SHAPE(strip_count(p), p->source.depth, p->lanes));
}

static float read_factor(const sn__strip_source *source, const void *factors, int64_t k, int64_t column) {
  if (column >= source->columns) return 0;
  if (source->bits < 32) return unsigned_code(source, factors, k, column);
  return ((const float *)factors)[k * source->depth_stride + column * source->column_stride];
}

static void pack_factors(const sn__tile *tile) {
  const sn__strip_params *p = tile->op->params;
  int64_t at = tile->begin * p->source.depth * p->lanes;
  for (int64_t first = tile->begin * p->lanes; first < tile->end * p->lanes; first += p->lanes) {
    for (int64_t k = 0; k < p->source.depth; k++) {
      for (int64_t column = first; column < first + p->lanes; column++, at++) {
        const float value = read_factor(&p->source, tile->in[0], k, column);
        if (p->stored == SN_F32)
          ((float *)tile->out[0])[at] = value;
        else
          ((uint16_t *)tile->out[0])[at] =
              p->stored == SN_F16 ? sn__f32_to_f16(value) : sn__f32_to_bf16(value);
      }
    }
  }
}

static void unpack_scales(const sn__tile *tile) {
  const sn__strip_params *p = tile->op->params;
  const sn__strip_source *source = &p->source;
  const uint16_t *halves = tile->in[0];
  /* One scale for all has been copied to every column. */
  const int64_t end = sn__min(tile->end * p->lanes, source->column_stride ? source->columns : 1);
  for (int64_t column = tile->begin * p->lanes; column < end; column++) {
    for (int64_t k = 0; k < source->depth; k++) {
      const int64_t at = (column / p->lanes * source->depth + k) * p->lanes + column % p->lanes;
      ((float *)tile->out[0])[k * source->depth_stride + column * source->column_stride] =
          p->stored == SN_F32   ? ((const float *)tile->in[0])[at]
          : p->stored == SN_F16 ? sn__f16_to_f32(halves[at])
                                : sn__bf16_to_f32(halves[at]);
    }
  }
}

const sn__op_class sn__code_strips_class = {.name = "dense_blocks.pack_codes",
                                            .flags = SN__OP_PACKS,
                                            .plan = plan_codes,
                                            .run = pack_codes,
                                            .unpack = unpack_codes};
const sn__op_class sn__scale_strips_class = {.name = "dense_blocks.pack_scales",
                                             .flags = SN__OP_PACKS,
                                             .plan = plan_factors,
                                             .run = pack_factors,
                                             .unpack = unpack_scales};
const sn__op_class sn__zero_strips_class = {
    .name = "dense_blocks.pack_zeros", .flags = SN__OP_PACKS, .plan = plan_factors, .run = pack_factors};
