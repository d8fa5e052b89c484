/* A gather from quantised codes. The result is items, one for each index in each slab of the codes, and a
 * unit is a stretch of its elements. */
#include "kernels/ops/quantised/quantise.h"
#include "kernels/ops/quantised/strips.h"

enum { UNIT = 1024, LONGEST_RUN = 256, NIBBLE_UNIT = 4096 };

/* Codes of up to 4 bits that came one to a byte are kept two to a byte. */

static bool plan_nibbles(sn__op *op) {
  const int64_t bytes = sn__ceil_div(op->in[0].count, 2);
  sn__op_stage(op, sn__ceil_div(bytes, NIBBLE_UNIT), 2 * NIBBLE_UNIT);
  return sn__op_output(op, 0, SN_U8, SN_SHAPE(bytes));
}

static void pack_nibbles(const sn__tile *tile) {
  const uint8_t *codes = tile->in[0];
  uint8_t *packed = tile->out[0];
  const int64_t count = tile->op->in[0].count, end = sn__min(2 * tile->end * NIBBLE_UNIT, count);
  for (int64_t i = 2 * tile->begin * NIBBLE_UNIT; i < end; i += 2)
    packed[i / 2] = (uint8_t)((codes[i] & 0xf) | (i + 1 < count ? codes[i + 1] << 4 : 0));
}

static int extended(int code, int bits, bool is_signed) {
  const int sign = is_signed ? 1 << (bits - 1) : 0;
  return (code ^ sign) - sign;
}

static void unpack_nibbles(const sn__tile *tile) {
  const sn__operand *original = &tile->op->in[0];
  uint8_t *codes = tile->out[0];
  for (int64_t i = 2 * tile->begin * NIBBLE_UNIT; i < sn__min(2 * tile->end * NIBBLE_UNIT, original->count);
       i++)
    codes[i] = (uint8_t)extended(sn__packed_code(tile->in[0], i, 4), 4, original->dtype == SN_I8);
}

static const sn__op_class nibbles_class = {.name = "gather_codes.pack",
                                           .flags = SN__OP_PACKS,
                                           .plan = plan_nibbles,
                                           .run = pack_nibbles,
                                           .unpack = unpack_nibbles};

/* Planning */

typedef struct gather_plan {
  sn__granularity scales;
  int64_t length, item;          /* of the gathered axis, and of those after it */
  int bits, zero_bits;           /* as `run` sees them */
  int64_t row_scales, row_zeros; /* along the last axis, with the padding of packed zero points */
} gather_plan;

/* The shape of the codes, were each an element. */
static bool unpacked_shape(sn__op *op, gather_plan *g, sn_shape *shape) {
  const sn__gather_codes_params *params = op->params;
  const int bits = params->coding.bits;
  const char *why;
  *shape = op->in[SN__QUANTISE_X].shape;
  g->bits = g->zero_bits = 8;
  if (!sn__op_expect_type(op, SN__QUANTISE_X, "data",
                          SN__TYPE(SN_U8) | (params->packed ? 0 : SN__TYPE(SN_I8))))
    return false;
  if (!params->packed || shape->rank == 0) return true;
  if (bits != 2 && bits != 4 && bits != 8)
    return sn__reject(op, SN_ERROR_UNSUPPORTED, "codes have 2, 4 or 8 bits, not %d", bits);
  g->bits = g->zero_bits = bits;
  shape->dims[shape->rank - 1] *= 8 / bits;
  const sn_status fault = sn__shape_fault(shape, &why);
  return !fault || sn__reject(op, fault, "the codes are %s, %s", sn__shape_text(shape).text, why);
}

static bool check_zeros(sn__op *op, gather_plan *g) {
  const sn__operand *scales = &op->in[SN__QUANTISE_SCALE], *zeros = &op->in[SN__QUANTISE_ZERO];
  g->row_scales = sn__max(scales->shape.rank ? scales->shape.dims[scales->shape.rank - 1] : 1, 1);
  g->row_zeros = sn__round_up(g->row_scales, 8 / g->zero_bits);
  if (!sn__op_expect_type(op, SN__QUANTISE_ZERO, "the zero point", SN__TYPE(op->in[SN__QUANTISE_X].dtype)))
    return false;
  if (!zeros->dtype || zeros->count == scales->count / g->row_scales * g->row_zeros * g->zero_bits / 8)
    return true;
  return sn__reject(op, SN_ERROR_SHAPE, "zero points of %s do not suit scales of %s",
                    sn__shape_text(&zeros->shape).text, sn__shape_text(&scales->shape).text);
}

static bool plan(sn__op *op) {
  const sn__gather_codes_params *params = op->params;
  const sn_shape *indices = &op->in[SN__GATHER_CODES_INDICES].shape;
  gather_plan *g = op->state;
  sn_shape codes, result = {0};
  int axis;
  if (!unpacked_shape(op, g, &codes) || !sn__op_axis(op, params->axis, codes.rank, &axis) ||
      !sn__op_expect_type(op, SN__QUANTISE_SCALE, "the scale", SN__SINGLES) ||
      !sn__op_expect_type(op, SN__GATHER_CODES_INDICES, "indices", SN__INDICES) ||
      !sn__find_granularity(op, &params->coding, &codes, &g->scales) || !check_zeros(op, g))
    return false;
  if (codes.rank - 1 + indices->rank > SN_MAX_RANK)
    return sn__reject(op, SN_ERROR_LIMIT, "the result would have more than %d axes", SN_MAX_RANK);
  for (int i = 0; i < codes.rank; i++) {
    for (int j = 0; i == axis && j < indices->rank; j++) result.dims[result.rank++] = indices->dims[j];
    if (i != axis) result.dims[result.rank++] = codes.dims[i];
  }
  if (!sn__op_output(op, 0, params->coding.dtype ? params->coding.dtype : op->in[SN__QUANTISE_SCALE].given,
                     result))
    return false;
  g->length = codes.dims[axis];
  g->item = sn__shape_product(&codes, axis + 1, codes.rank);
  sn__op_stage(op, sn__ceil_div(op->out[0].count, UNIT), 5.0 * (double)sn__min(op->out[0].count, UNIT));
  op->bytes = 5.0 * (double)op->out[0].count;
  if (params->packed || !params->coding.bits || !op->in[SN__QUANTISE_X].constant) return true;
  g->bits = 4;
  return sn__op_pack(op, SN__QUANTISE_X, &nibbles_class, &g->bits, sizeof g->bits) != NULL;
}

/* Running */

static float zero_point(const sn__tile *tile, int64_t scale) {
  const sn__op *op = tile->op;
  const gather_plan *g = op->state;
  const uint8_t *zeros = tile->in[SN__QUANTISE_ZERO];
  if (!zeros) return ((const sn__gather_codes_params *)op->params)->packed ? (float)(1 << (g->bits - 1)) : 0;
  const int code =
      sn__packed_code(zeros, scale / g->row_scales * g->row_zeros + scale % g->row_scales, g->zero_bits);
  return (float)extended(code, g->zero_bits, op->in[SN__QUANTISE_X].dtype == SN_I8);
}

/* Dequantises the codes [begin, end). */
static void dequantise(const sn__tile *tile, float *y, int64_t begin, int64_t end) {
  const sn__op *op = tile->op;
  const gather_plan *g = op->state;
  const uint8_t *codes = tile->in[SN__QUANTISE_X];
  const bool is_signed = op->in[SN__QUANTISE_X].dtype == SN_I8;
  const int bits = g->bits;
  float zeros[LONGEST_RUN];
  for (int64_t at = begin, count; at < end; at += count, y += count) {
    const sn__scale_run run = sn__scale_run_at(&g->scales, at);
    count = sn__min(sn__min(run.count, LONGEST_RUN), end - at);
    for (int64_t i = 0; i < (run.varies ? count : 1); i++) zeros[i] = zero_point(tile, run.scale + i);
    for (int64_t i = 0; i < count; i++)
      y[i] = (float)extended(sn__packed_code(codes, at + i, bits), bits, is_signed);
    const sn__coding coding = {.scales = (const float *)tile->in[SN__QUANTISE_SCALE] + run.scale,
                               .zeros = zeros,
                               .varies = run.varies,
                               .dtype = SN_F32};
    sn__code_kernels_for(op->isa)->dequantise(y, y, count, &coding);
  }
}

static void run(const sn__tile *tile) {
  const sn__op *op = tile->op;
  const gather_plan *g = op->state;
  const sn__operand *about = &op->in[SN__GATHER_CODES_INDICES];
  const void *indices = tile->in[SN__GATHER_CODES_INDICES];
  const int64_t end = sn__min(tile->end * UNIT, op->out[0].count);
  for (int64_t at = tile->begin * UNIT, count; at < end; at += count) {
    const int64_t item = at / g->item, within = at % g->item, place = item % about->count;
    const int64_t index =
        about->dtype == SN_I32 ? ((const int32_t *)indices)[place] : ((const int64_t *)indices)[place];
    if (index < -g->length || index >= g->length) {
      sn__tile_fail(tile, SN_ERROR_RANGE, "index %" PRId64 " is out of range for an axis of %" PRId64, index,
                    g->length);
      return;
    }
    const int64_t first =
        (item / about->count * g->length + (index < 0 ? index + g->length : index)) * g->item + within;
    count = sn__min(g->item - within, end - at);
    dequantise(tile, (float *)tile->out[0] + at, first, first + count);
  }
}

const sn__op_class sn__gather_codes_class = {.name = "gather_codes",
                                             .flags = SN__OP_WIDENS,
                                             .optional_inputs = SN__BIT(SN__QUANTISE_ZERO),
                                             .state_size = sizeof(gather_plan),
                                             .plan = plan,
                                             .run = run};
