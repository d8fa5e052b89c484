/* Checks a product with quantised weights, packs them, and shares out the work. */
#include "kernels/ops/quantised/blocks.h"

#include "kernels/ops/quantised/strips.h"
#include "kernels/simd/activation.h"

enum {
  BYTES = SN__TYPE(SN_U8) | SN__TYPE(SN_I8),
  WORD_CODES = 8,          /* the most that a word holds, so blocks are multiples of it */
  MOST_ROWS_BY_ROWS = 8,   /* beyond two passes in registers, dequantising a panel pays */
  MOST_ROWS_BY_SPANS = 64, /* in a unit, whose spans stay in L2 */
  MOST_ROWS_BY_PANELS = 144,
  MOST_ROWS_ROUNDED_BY_TILES = 2,
  UNIT_CYCLES = 400000,
  BYTES_PER_CYCLE = 4 /* that one core draws from memory */
};

typedef struct sources {
  sn__strip_source codes, scales, zeros;
  int64_t block_size;
  int zero;
} sources;

static bool expect_count(sn__op *op, int index, const char *name, int64_t count) {
  const sn__operand *operand = &op->in[index];
  if (!operand->dtype || operand->count == count) return true;
  return sn__reject(op, SN_ERROR_SHAPE, "the %s have the shape %s, and should have %" PRId64 " elements",
                    name, sn__shape_text(&operand->shape).text, count);
}

/* Some formats store the transpose, which has as many elements. */
static bool expect_outputs_first(sn__op *op, int index, const char *name, int64_t outputs) {
  const sn_shape *shape = &op->in[index].shape;
  if (shape->rank < 2 || shape->dims[0] == outputs || shape->dims[0] == op->in[index].count) return true;
  return sn__reject(op, SN_ERROR_SHAPE,
                    "the %s have the shape %s, and should be a vector or have the %" PRId64 " outputs first",
                    name, sn__shape_text(shape).text, outputs);
}

static bool describe_packed(sn__op *op, int64_t depth, int bits, sources *s) {
  const sn_shape *codes = &op->in[SN__BLOCKS_CODES].shape;
  if (!sn__op_expect_type(op, SN__BLOCKS_CODES, "codes", SN__TYPE(SN_U8)) ||
      !sn__op_expect_type(op, SN__BLOCKS_ZEROS, "zero_points", SN__TYPE(SN_U8) | SN__SINGLES))
    return false;
  s->block_size = codes->rank == 3 ? codes->dims[2] * (8 / bits) : 0;
  if (s->block_size == 0 || s->block_size % WORD_CODES)
    return sn__reject(
        op, SN_ERROR_SHAPE,
        "the codes are %s, and should be [outputs, blocks, bytes] with a multiple of %d codes in a block",
        sn__shape_text(codes).text, WORD_CODES);
  const int64_t columns = codes->dims[0], blocks = codes->dims[1], padded = blocks * s->block_size;
  if (blocks != sn__ceil_div(depth, s->block_size))
    return sn__reject(op, SN_ERROR_SHAPE,
                      "x has %" PRId64 " inputs, but the codes have %" PRId64 " blocks of %" PRId64, depth,
                      blocks, s->block_size);
  s->codes = (sn__strip_source){
      .depth = padded, .columns = columns, .depth_stride = 1, .column_stride = padded, .bits = bits};
  s->scales = (sn__strip_source){
      .depth = blocks, .columns = columns, .depth_stride = 1, .column_stride = blocks, .bits = 32};
  s->zeros = s->scales;
  s->zero = 1 << (bits - 1);
  int64_t zero_count = columns * blocks;
  if (op->in[SN__BLOCKS_ZEROS].dtype == SN_U8) {
    s->zeros.bits = bits;
    s->zeros.column_stride = sn__round_up(blocks, 8 / bits);
    zero_count = columns * sn__ceil_div(blocks, 8 / bits);
  }
  return expect_count(op, SN__BLOCKS_SCALES, "scales", columns * blocks) &&
         expect_count(op, SN__BLOCKS_ZEROS, "zero points", zero_count) &&
         expect_outputs_first(op, SN__BLOCKS_SCALES, "scales", columns) &&
         expect_outputs_first(op, SN__BLOCKS_ZEROS, "zero points", columns);
}

static bool describe_matrix(sn__op *op, int64_t depth, int bits, sources *s) {
  const sn__dense_blocks_params *params = op->params;
  const sn__operand *codes = &op->in[SN__BLOCKS_CODES];
  const bool outputs_first = params->form == SN__BLOCKS_OUTPUTS_FIRST;
  if (!sn__op_expect_type(op, SN__BLOCKS_CODES, "codes", BYTES) ||
      !sn__op_expect_type(op, SN__BLOCKS_ZEROS, "zero_points", SN__TYPE(codes->dtype)))
    return false;
  if (codes->shape.rank != 2 || codes->shape.dims[outputs_first] != depth || params->block_size < 0 ||
      params->block_size % WORD_CODES)
    return sn__reject(op, SN_ERROR_SHAPE,
                      "codes of %s in blocks of %" PRId64 " do not suit %" PRId64 " inputs",
                      sn__shape_text(&codes->shape).text, params->block_size, depth);
  const int64_t columns = codes->shape.dims[!outputs_first];
  s->block_size = params->block_size ? params->block_size : sn__round_up(depth + 1, WORD_CODES);
  const int64_t blocks = sn__ceil_div(depth, s->block_size);
  s->zero = codes->dtype == SN_I8 ? (bits == 8 ? 128 : 8) : 0;
  s->codes = (sn__strip_source){.depth = depth,
                                .columns = columns,
                                .depth_stride = outputs_first ? 1 : columns,
                                .column_stride = outputs_first ? depth : 1,
                                .bits = 8,
                                .shift = s->zero};
  s->scales = (sn__strip_source){.depth = blocks, .columns = columns, .bits = 32};
  const bool shares_one = op->in[SN__BLOCKS_SCALES].count == 1;
  if (!shares_one) {
    s->scales.depth_stride = outputs_first ? 1 : columns;
    s->scales.column_stride = outputs_first ? blocks : 1;
  }
  s->zeros = s->scales;
  s->zeros.bits = 8;
  s->zeros.shift = s->zero;
  return expect_count(op, SN__BLOCKS_SCALES, "scales", shares_one ? 1 : blocks * columns) &&
         expect_count(op, SN__BLOCKS_ZEROS, "zero points", op->in[SN__BLOCKS_SCALES].count);
}

static bool check_settings(sn__op *op, const sn__dense_blocks_params *params) {
  const sn_shape *x = &op->in[SN__BLOCKS_X].shape;
  const char *fault = sn__activation_fault(params->activation);
  if (fault) return sn__reject(op, SN_ERROR_ARGUMENT, "%s", fault);
  if (params->bits != 2 && params->bits != 4 && params->bits != 8)
    return sn__reject(op, SN_ERROR_ARGUMENT, "codes have 2, 4 or 8 bits, not %d", params->bits);
  if (x->rank == 0) return sn__reject(op, SN_ERROR_SHAPE, "x is a scalar, and needs an axis");
  if (params->inputs && x->dims[x->rank - 1] != params->inputs)
    return sn__reject(op, SN_ERROR_SHAPE, "x is %s, and should end in %" PRId64 " inputs",
                      sn__shape_text(x).text, params->inputs);
  return sn__op_expect_type(op, SN__BLOCKS_X, "x", SN__SINGLES) &&
         sn__op_expect_type(op, SN__BLOCKS_SCALES, "scales", SN__SINGLES) &&
         sn__op_expect_type(op, SN__BLOCKS_BIAS, "bias", SN__SINGLES) &&
         sn__op_expect_type(op, SN__BLOCKS_RESIDUAL, "residual", SN__SINGLES);
}

static bool declare_result(sn__op *op, int64_t columns) {
  const sn__operand *bias = &op->in[SN__BLOCKS_BIAS], *residual = &op->in[SN__BLOCKS_RESIDUAL];
  sn_shape shape = op->in[SN__BLOCKS_X].shape;
  shape.dims[shape.rank - 1] = columns;
  if (bias->dtype && (bias->count != columns || bias->pitch != columns || bias->shape.rank > shape.rank))
    return sn__reject(op, SN_ERROR_SHAPE, "bias is %s, for %" PRId64 " outputs",
                      sn__shape_text(&bias->shape).text, columns);
  if (residual->dtype && !sn__shape_equal(&residual->shape, &shape))
    return sn__reject(op, SN_ERROR_SHAPE, "residual is %s, but the result is %s",
                      sn__shape_text(&residual->shape).text, sn__shape_text(&shape).text);
  return sn__op_output(op, 0, op->in[SN__BLOCKS_X].given, shape);
}

/* The narrowest type that holds a table of scales or zero points, and that the kernels widen quickly. */
static sn_dtype stored_type(const sn__op *op, int index) {
  const sn__operand *table = &op->in[index];
  if (table->dtype != SN_F32) return SN_BF16; /* it holds every integer up to 256 */
  return table->fits == SN_BF16 || (table->fits && op->isa != SN__ISA_BASELINE) ? table->fits : SN_F32;
}

static bool pack(sn__op *op, int index, const sn__op_class *cls, sn__strip_source source, int stored) {
  const sn__strip_params params = {
      .source = source, .lanes = sn__float_block_kernels_for(op->isa)->lanes, .stored = stored};
  return !op->in[index].dtype || sn__op_pack(op, index, cls, &params, sizeof params);
}

static bool pack_weights(sn__op *op, sn__blocks_plan *p, int bits, const sources *s) {
  sn__block_weights *w = &p->weights;
  w->bits = bits == 8 ? 8 : 4;
  const int64_t word_codes = 32 / w->bits;
  w->words = sn__ceil_div(s->codes.depth, word_codes);
  w->blocks = s->scales.depth;
  w->block_words = sn__min(s->block_size / word_codes, sn__max(w->words, 1));
  w->zero = op->in[SN__BLOCKS_ZEROS].dtype ? 0 : s->zero;
  w->scale_type = stored_type(op, SN__BLOCKS_SCALES);
  w->zero_type = stored_type(op, SN__BLOCKS_ZEROS);
  p->padded_depth = w->words * word_codes;
  if (p->depth == 0) return true;
  return pack(op, SN__BLOCKS_CODES, &sn__code_strips_class, s->codes, w->bits) &&
         pack(op, SN__BLOCKS_SCALES, &sn__scale_strips_class, s->scales, (int)w->scale_type) &&
         pack(op, SN__BLOCKS_ZEROS, &sn__zero_strips_class, s->zeros, (int)w->zero_type);
}

static void plan_rounding(sn__op *op, sn__blocks_plan *p) {
  const int64_t bytes = sn__size_mul(p->rows, p->padded_depth / SN__SPAN * (int64_t)sizeof(sn__span));
  p->rounds_first = p->rows > MOST_ROWS_ROUNDED_BY_TILES;
  if (!p->rounds_first) {
    op->scratch_bytes = bytes;
    return;
  }
  op->workspace_bytes = bytes;
  sn__op_stage(op, sn__ceil_div(p->rows, SN__SPAN_ROWS),
               (double)(sn__min(p->rows, SN__SPAN_ROWS) * p->padded_depth));
}

static void cut(sn__op *op, sn__blocks_plan *p, sn_activation activation) {
  const bool by_spans = p->kernel == SN__BLOCKS_BY_SPANS;
  const double rate = by_spans ? 30 : 1.5 * sn__float_block_kernels_for(op->isa)->lanes;
  const double columns = (double)sn__min(p->columns, SN__BLOCKS_UNIT_COLUMNS),
               depth = (double)p->padded_depth;
  const double row_cycles = columns * (depth / rate + 0.5 + sn__activation_cycles(activation));
  const int64_t grain = by_spans ? SN__SPAN_ROWS : 3 * MOST_ROWS_BY_ROWS;
  const int64_t limit =
      sn__min(by_spans ? MOST_ROWS_BY_SPANS : MOST_ROWS_BY_PANELS, (int64_t)(UNIT_CYCLES / row_cycles));
  p->row_step = sn__min(
      p->rows, sn__round_up(sn__even_size(p->rows, sn__max(limit, by_spans ? grain : 2 * grain)), grain));
  p->column_units = sn__ceil_div(p->columns, SN__BLOCKS_UNIT_COLUMNS);
  const double fetch_cycles = columns * depth * p->weights.bits / 8 / BYTES_PER_CYCLE;
  sn__op_stage(op, sn__ceil_div(p->rows, p->row_step) * p->column_units,
               100 + fetch_cycles + (double)p->row_step * row_cycles);
}

static bool plan(sn__op *op) {
  const sn__dense_blocks_params *params = op->params;
  sn__blocks_plan *p = op->state;
  const sn_shape *x = &op->in[SN__BLOCKS_X].shape;
  sources s = {0};
  if (!check_settings(op, params)) return false;
  p->depth = x->dims[x->rank - 1];
  if (!(params->form == SN__BLOCKS_PACKED ? describe_packed : describe_matrix)(op, p->depth, params->bits,
                                                                               &s) ||
      !declare_result(op, s.codes.columns))
    return false;
  p->columns = s.codes.columns;
  p->rows = sn__shape_product(x, 0, x->rank - 1);
  if (p->rows == 0 || p->columns == 0) return true;
  if (!pack_weights(op, p, params->bits, &s)) return false;

  if (params->quantise_x && params->bits <= 4 && s.block_size % SN__SPAN == 0 && p->depth > 0 &&
      params->form == SN__BLOCKS_PACKED) {
    p->kernel = SN__BLOCKS_BY_SPANS;
    op->name = "dense_blocks.int8";
    plan_rounding(op, p);
  } else if (p->rows <= MOST_ROWS_BY_ROWS || p->depth == 0) {
    p->kernel = SN__BLOCKS_BY_ROWS;
    if (p->padded_depth > p->depth)
      op->scratch_bytes = SN__FLOAT_BLOCK_ROWS * p->padded_depth * (int64_t)sizeof(float);
  } else {
    p->kernel = SN__BLOCKS_BY_PANELS;
    op->scratch_bytes = SN__BLOCKS_PANEL_FLOATS * sizeof(float);
  }
  cut(op, p, params->activation);
  op->takes_pitch = true;
  op->flops = 2 * (double)op->out[0].count * (double)p->depth;
  return true;
}

const sn__op_class sn__dense_blocks_class = {
    .name = "dense_blocks",
    .flags = SN__OP_WIDENS | SN__OP_IS_PRODUCT,
    .optional_inputs = SN__BIT(SN__BLOCKS_ZEROS) | SN__BIT(SN__BLOCKS_BIAS) | SN__BIT(SN__BLOCKS_RESIDUAL),
    .state_size = sizeof(sn__blocks_plan),
    .plan = plan,
    .run = sn__blocks_run,
};

sn_tensor *sn_dense_blocks(sn_scope *scope, sn_tensor *x, sn_tensor *codes, sn_tensor *scales,
                           const sn_dense_blocks_options *options) {
  sn_dense_blocks_options o;
  if (!sn__scope_options(scope, "dense_blocks", &o, sizeof o, options)) return NULL;
  const sn__dense_blocks_params params = {
      .activation = o.activation, .bits = o.bits ? o.bits : 4, .quantise_x = o.quantise_x};
  return sn__submit(scope, &sn__dense_blocks_class, &params, sizeof params,
                    SN__INPUTS(x, codes, scales, o.zero_points, o.bias, o.residual));
}
