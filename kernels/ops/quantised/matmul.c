/* The product of two tensors of 8-bit codes. A unit is a block of rows and a strip of columns. All of it
 * is summed into scratch, and gets its zero points, scales and addends from there. */
#include "kernels/dispatch/broadcast.h"
#include "kernels/ops/quantised/matrix.h"
#include "kernels/ops/quantised/product.h"
#include "kernels/simd/activation.h"
#include "kernels/simd/codes.h"

enum {
  MOST_ROWS = 8 * SN__IGEMM_ROW_STEP, /* enough to repay fetching a panel */
  UNIT_CYCLES = 400000,               /* about as long as urgent work should wait */
  BYTES = SN__TYPE(SN_U8) | SN__TYPE(SN_I8)
};

typedef struct product {
  sn__code_matrices b;
  int64_t batches, rows, columns, depth;
  /* Where each input is, along the batch, the rows and the columns: B in matrices, the others in elements. */
  sn__walk batch;
  int64_t row_strides[SN__INTEGER_INPUTS], column_strides[SN__INTEGER_INPUTS];
  int64_t row_step, row_blocks, strips;
} product;

/* A block of one batch's rows. It starts the scratch, and a strip of sums and the staged rows follow. */
typedef struct row_block {
  _Alignas(64) sn__code_rows a;
  const void *in[SN__INTEGER_INPUTS]; /* at the block's first row, and column 0 */
  float *c;                           /* or i32, which are as wide */
  int64_t c_stride;
  int32_t offsets[MOST_ROWS], sums[MOST_ROWS];
  float scales[MOST_ROWS];
  bool has_sums;
} row_block;

static const char *const names[SN__INTEGER_INPUTS] = {
    "a", "b", "a's zero point", "b's zero point", "a's scale", "b's scale", "bias", "residual"};

/* Planning */

static bool check_types(sn__op *op, const sn__matmul_integer_params *params) {
  for (int i = 0; i < SN__INTEGER_INPUTS; i++) {
    const sn__dtypes types = i <= SN__INTEGER_B        ? BYTES
                             : i <= SN__INTEGER_B_ZERO ? SN__TYPE(op->in[i - SN__INTEGER_A_ZERO].dtype)
                                                       : SN__SINGLES;
    if (!sn__op_expect_type(op, i, names[i], types)) return false;
    if (i <= SN__INTEGER_B && op->in[i].shape.rank == 0)
      return sn__reject(op, SN_ERROR_SHAPE, "%s is a scalar, and needs an axis", names[i]);
  }
  const char *fault = sn__activation_fault(params->activation);
  if (fault) return sn__reject(op, SN_ERROR_ARGUMENT, "%s", fault);
  const bool scaled = op->in[SN__INTEGER_A_SCALE].dtype;
  if (scaled != (op->in[SN__INTEGER_B_SCALE].dtype != SN_DTYPE_NONE))
    return sn__reject(op, SN_ERROR_ARGUMENT, "give both scales or neither");
  if (!scaled &&
      (op->in[SN__INTEGER_BIAS].dtype || op->in[SN__INTEGER_RESIDUAL].dtype || params->activation.op))
    return sn__reject(op, SN_ERROR_ARGUMENT, "without scales it takes no bias, residual or activation");
  return true;
}

static sn_shape batch_of(sn_shape shape) {
  shape.rank = shape.rank > 2 ? shape.rank - 2 : 0;
  return shape;
}

/* Declares the result, and gives its shape with both the rows and the columns, even for vectors. */
static bool declare_result(sn__op *op, product *p, bool transpose_b, sn_shape *full) {
  const sn_shape *a = &op->in[SN__INTEGER_A].shape, *b = &op->in[SN__INTEGER_B].shape;
  const int64_t b_depth = b->dims[b->rank > 1 && !transpose_b ? b->rank - 2 : b->rank - 1];
  p->depth = a->dims[a->rank - 1];
  p->rows = a->rank > 1 ? a->dims[a->rank - 2] : 1;
  p->columns = b->rank > 1 ? b->dims[transpose_b ? b->rank - 2 : b->rank - 1] : 1;
  if (p->depth != b_depth)
    return sn__reject(op, SN_ERROR_SHAPE, "a (%s) has an inner size of %" PRId64 " but b (%s) has %" PRId64,
                      sn__shape_text(a).text, p->depth, sn__shape_text(b).text, b_depth);
  const sn_shape b_batch = batch_of(*b);
  *full = batch_of(*a);
  if (!sn__broadcast_shape(op, full, &b_batch)) return false;
  sn_shape result = *full;
  if (a->rank > 1) result.dims[result.rank++] = p->rows;
  if (b->rank > 1) result.dims[result.rank++] = p->columns;
  full->dims[full->rank++] = p->rows;
  full->dims[full->rank++] = p->columns;
  sn_dtype dtype = op->in[SN__INTEGER_A_SCALE].given;
  for (int i = SN__INTEGER_B_SCALE; i < SN__INTEGER_INPUTS; i++)
    if (op->in[i].dtype && op->in[i].given != dtype) dtype = SN_F32;
  return sn__op_output(op, 0, dtype ? dtype : SN_I32, result);
}

/* The strides along the full result of a zero point or a scale. */
static bool place_coding(sn__op *op, int index, const sn_shape *full, int64_t *strides) {
  const bool of_rows = index == SN__INTEGER_A_ZERO || index == SN__INTEGER_A_SCALE;
  sn_shape shape = op->in[index].shape;
  if (op->in[index].count == 1) return true;
  if (of_rows && shape.rank == 1) shape = SN_SHAPE(shape.dims[0], 1);
  const int across = shape.rank - (of_rows ? 1 : 2);
  if (!sn__broadcasts_to(&shape, full) || (across >= 0 && shape.dims[across] != 1))
    return sn__reject(op, SN_ERROR_SHAPE,
                      "%s has the shape %s, and should have one element, or one for each %s of %s",
                      names[index], sn__shape_text(&op->in[index].shape).text, of_rows ? "row" : "column",
                      sn__shape_text(full).text);
  sn__broadcast_strides(&shape, full, strides);
  return true;
}

/* The same for the bias or the residual, which broadcast to the result as the caller sees it. */
static bool place_addend(sn__op *op, int index, const sn_shape *full, int64_t *strides) {
  const sn_shape *shape = &op->in[index].shape, *result = &op->out[0].shape;
  const int rows = full->rank - 2, columns = full->rank - 1;
  const bool fits = sn__broadcasts_to(shape, result);
  if (fits) sn__broadcast_strides(shape, result, strides);
  if (op->in[SN__INTEGER_A].shape.rank == 1) {
    strides[columns] = strides[rows];
    strides[rows] = 0;
  }
  if (fits && (strides[columns] || full->dims[columns] <= 1 || op->out[0].count == 0)) return true;
  return sn__reject(op, SN_ERROR_SHAPE,
                    "%s has the shape %s, and should broadcast to %s along all but the last axis",
                    names[index], sn__shape_text(shape).text, sn__shape_text(result).text);
}

/* Walks the batch and the rows together, so that batches that share one B become more rows. */
static bool place_operands(sn__op *op, product *p, const sn_shape *full) {
  sn_shape rows = *full, batch = batch_of(*full);
  rows.rank--;
  sn__walk *walk = &p->batch;
  sn__walk_init(walk, &rows, SN__INTEGER_INPUTS);
  for (int i = SN__INTEGER_A; i <= SN__INTEGER_B; i++) {
    const sn_shape own = batch_of(op->in[i].shape);
    sn__broadcast_strides(&own, &batch, walk->strides[i]);
  }
  for (int axis = 0; axis < batch.rank; axis++) walk->strides[SN__INTEGER_A][axis] *= p->rows * p->depth;
  walk->strides[SN__INTEGER_A][batch.rank] = p->depth;
  walk->strides[SN__INTEGER_B][batch.rank] = 0;
  for (int i = SN__INTEGER_A_ZERO; i < SN__INTEGER_INPUTS; i++) {
    int64_t strides[SN_MAX_RANK] = {0};
    if (op->in[i].dtype && !(i < SN__INTEGER_BIAS ? place_coding : place_addend)(op, i, full, strides))
      return false;
    for (int axis = 0; axis < rows.rank; axis++) walk->strides[i][axis] = strides[axis];
    p->column_strides[i] = strides[rows.rank];
  }
  if (op->out[0].count == 0) return true;
  sn__walk_merge(walk);
  p->rows = 1;
  if (!sn__walk_step(walk, SN__INTEGER_B) && !sn__walk_step(walk, SN__INTEGER_B_ZERO) &&
      !sn__walk_step(walk, SN__INTEGER_B_SCALE)) {
    for (int i = 0; i < SN__INTEGER_INPUTS; i++) p->row_strides[i] = sn__walk_step(walk, i);
    p->rows = walk->dims[--walk->rank];
  }
  p->batches = op->out[0].count / (p->rows * p->columns);
  return true;
}

/* Where there are enough rows each thread gets its own. Otherwise threads share out the strips, and each
 * streams only its own weights. */
static void cut(sn__op *op, product *p, sn_activation activation) {
  const int64_t strip = sn__min(SN__STRIP, p->columns);
  const int64_t affordable =
      (int64_t)(UNIT_CYCLES / sn__code_product_cycles(&p->b, SN__IGEMM_ROW_STEP, strip));
  int64_t blocks = sn__ceil_div(p->rows, sn__min(MOST_ROWS, sn__max(affordable, 1) * SN__IGEMM_ROW_STEP));
  p->strips = sn__ceil_div(p->columns, SN__STRIP);
  if (p->batches == 1 && (blocks > 1 || p->strips < op->threads)) blocks = sn__round_up(blocks, op->threads);
  p->row_step = sn__min(p->rows, sn__round_up(sn__ceil_div(p->rows, blocks), SN__IGEMM_ROW_STEP));
  p->row_blocks = sn__ceil_div(p->rows, p->row_step);
  op->scratch_bytes = (int64_t)sizeof(row_block) + p->row_step * SN__STRIP * (int64_t)sizeof(int32_t) +
                      sn__code_rows_bytes(&p->b, p->row_step);
  sn__op_stage(op, p->batches * p->row_blocks * p->strips,
               sn__code_product_cycles(&p->b, p->row_step, strip) +
                   sn__activation_cycles(activation) * (double)(p->row_step * strip));
}

static bool plan(sn__op *op) {
  const sn__matmul_integer_params *params = op->params;
  product *p = op->state;
  sn_shape full;
  if (!check_types(op, params) || !declare_result(op, p, params->transpose_b, &full) ||
      !place_operands(op, p, &full))
    return false;
  if (op->out[0].count == 0) return true;
  if (!sn__pack_code_matrices(op, SN__INTEGER_B, p->depth, p->columns, params->transpose_b, &p->b))
    return false;
  cut(op, p, params->activation);
  op->takes_pitch = op->in[SN__INTEGER_B].shape.rank > 1;
  op->flops = 2 * (double)op->out[0].count * (double)p->depth;
  return true;
}

/* Running */

static void locate(row_block *block, const sn__tile *tile, int64_t batch, int64_t row) {
  const sn__op *op = tile->op;
  const product *p = op->state;
  int64_t offsets[SN__INTEGER_INPUTS], rest = batch;
  for (int i = 0; i < SN__INTEGER_INPUTS; i++) offsets[i] = row * p->row_strides[i];
  for (int axis = p->batch.rank - 1; axis >= 0; axis--) {
    for (int i = 0; i < SN__INTEGER_INPUTS; i++)
      offsets[i] += rest % p->batch.dims[axis] * p->batch.strides[i][axis];
    rest /= p->batch.dims[axis];
  }
  for (int i = 0; i < SN__INTEGER_INPUTS; i++) {
    const int64_t size = i == SN__INTEGER_B        ? p->b.bytes
                         : i < SN__INTEGER_A_SCALE ? 1
                                                   : (int64_t)sizeof(float);
    block->in[i] = tile->in[i] ? (const char *)tile->in[i] + offsets[i] * size : NULL;
  }
  block->a =
      (sn__code_rows){.codes = block->in[SN__INTEGER_A],
                      .rows = sn__min(p->row_step, p->rows - row),
                      .is_signed = op->in[SN__INTEGER_A].dtype == SN_I8,
                      .scratch = (char *)(block + 1) + p->row_step * SN__STRIP * (int64_t)sizeof(int32_t)};
  block->c_stride = op->takes_pitch ? op->pitch : p->columns;
  block->c = (float *)tile->out[0] + (batch * p->rows + row) * block->c_stride;
}

static void describe_rows(row_block *block, const sn__op *op) {
  const product *p = op->state;
  const uint8_t *zeros = block->in[SN__INTEGER_A_ZERO], flip = block->a.is_signed ? 128 : 0;
  const float *scales = block->in[SN__INTEGER_A_SCALE];
  const int shift = sn__panels_kernels(&p->b.panels)->a_shift;
  for (int64_t i = 0; i < block->a.rows; i++) {
    const int zero = (zeros ? zeros[i * p->row_strides[SN__INTEGER_A_ZERO]] : 0) ^ flip;
    block->offsets[i] = shift - zero;
    if (scales) block->scales[i] = scales[i * p->row_strides[SN__INTEGER_A_SCALE]];
  }
  block->has_sums = false;
}

/* Only zero points of B call for these. */
static void sum_rows(row_block *block, const sn__op *op) {
  const product *p = op->state;
  const int shift = sn__panels_kernels(&p->b.panels)->a_shift;
  for (int64_t i = 0; i < block->a.rows; i++) {
    const uint32_t sum =
        sn__code_kernels_for(op->isa)->sum(block->a.codes + i * p->depth, p->depth, block->a.is_signed);
    block->sums[i] = (int32_t)(sum - (uint32_t)((shift - block->offsets[i]) * p->depth));
  }
  block->has_sums = true;
}

static const float *float_at(const row_block *block, const product *p, int index, int64_t column) {
  return block->in[index] ? (const float *)block->in[index] + column * p->column_strides[index] : NULL;
}

static void multiply(const sn__tile *tile, row_block *block, int64_t begin, int64_t end) {
  const sn__op *op = tile->op;
  const product *p = op->state;
  const sn_activation activation = ((const sn__matmul_integer_params *)op->params)->activation;
  const int64_t zero_step = p->column_strides[SN__INTEGER_B_ZERO];
  const uint8_t *zeros = block->in[SN__INTEGER_B_ZERO];
  if (zeros) zeros += begin * zero_step;
  const bool has_offsets = sn__has_column_offsets(&p->b, zeros, zero_step, end - begin);
  if (has_offsets && !block->has_sums) sum_rows(block, op);
  int32_t *sums = (void *)(block + 1);
  int32_t column_sums[SN__STRIP], column_offsets[SN__STRIP];
  sn__rescaling task = {.rows = block->a.rows,
                        .sums = sums,
                        .sums_stride = SN__STRIP,
                        .row_offsets = block->offsets,
                        .column_sums = column_sums,
                        .row_sums = block->sums,
                        .column_offsets = has_offsets ? column_offsets : NULL,
                        .row_scales = block->in[SN__INTEGER_A_SCALE] ? block->scales : NULL,
                        .one_column_scale = !p->column_strides[SN__INTEGER_B_SCALE],
                        .bias_stride = p->row_strides[SN__INTEGER_BIAS],
                        .residual_stride = p->row_strides[SN__INTEGER_RESIDUAL],
                        .c_stride = block->c_stride};
  for (int64_t column = begin; column < end; column += SN__STRIP) {
    task.columns = sn__min(SN__STRIP, end - column);
    if (has_offsets && (zero_step || column == begin))
      sn__column_offsets(&p->b, zeros ? zeros + (column - begin) * zero_step : NULL, zero_step, task.columns,
                         column_offsets);
    task.column_scales = float_at(block, p, SN__INTEGER_B_SCALE, column);
    task.bias = float_at(block, p, SN__INTEGER_BIAS, column);
    task.residual = float_at(block, p, SN__INTEGER_RESIDUAL, column);
    task.c = block->c + column;
    sn__multiply_strip(&p->b, block->in[SN__INTEGER_B], column, &block->a, sums, column_sums);
    sn__code_kernels_for(op->isa)->rescale(&task);
    sn__activate(sn__activation_kernels_for(op->isa), activation, task.c, task.rows, task.columns,
                 task.c_stride);
  }
}

static void run(const sn__tile *tile) {
  const product *p = tile->op->state;
  row_block *block = tile->scratch;
  for (int64_t unit = tile->begin, joined; unit < tile->end; unit += joined) {
    const int64_t strip = unit % p->strips, down = unit / p->strips;
    joined = sn__min(p->strips - strip, tile->end - unit);
    if (strip == 0 || !sn__scratch_carries_over(tile, unit)) {
      locate(block, tile, down / p->row_blocks, down % p->row_blocks * p->row_step);
      describe_rows(block, tile->op);
    }
    multiply(tile, block, strip * SN__STRIP, sn__min((strip + joined) * SN__STRIP, p->columns));
  }
}

const sn__op_class sn__matmul_integer_class = {
    .name = "matmul_integer",
    .flags = SN__OP_WIDENS | SN__OP_IS_PRODUCT,
    .optional_inputs = ~(SN__BIT(SN__INTEGER_A) | SN__BIT(SN__INTEGER_B)),
    .state_size = sizeof(product),
    .plan = plan,
    .run = run,
};

sn_tensor *sn_matmul_integer(sn_scope *scope, sn_tensor *a, sn_tensor *b,
                             const sn_matmul_integer_options *options) {
  sn_matmul_integer_options o;
  if (!sn__scope_options(scope, "matmul_integer", &o, sizeof o, options)) return NULL;
  const sn__matmul_integer_params params = {.activation = o.activation, .transpose_b = o.transpose_b};
  return sn__submit(
      scope, &sn__matmul_integer_class, &params, sizeof params,
      SN__INPUTS(a, b, o.a_zero_point, o.b_zero_point, o.a_scale, o.b_scale, o.bias, o.residual));
}
