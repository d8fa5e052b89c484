#include "kernels/ops/linear/product.h"
#include "kernels/gemm/blas.h"
#include "kernels/ops/linear/weights.h"
#include "kernels/simd/activation.h"
#include "kernels/simd/gemm_typed.h"

#include <string.h>

/* Planning */

enum { UNIT_CYCLES = 500000, WIDE_TILE_ROWS = 6 };

/* The most elements of each matrix in a constant batch that is not worth packing. */
enum { TINY_MATRIX = 64 };

static bool suits_blas(const sn__op *op, const sn__product *p) {
  if (op->gemm == SN_GEMM_BUILTIN || !sn__dtype_in(p->dtype, SN__FLOATS) || p->depth == 0) return false;
  if (op->gemm == SN_GEMM_BLAS) return true;
  const int64_t shortest = sn__min(sn__min(p->rows, p->columns), p->depth);
  if (p->dtype == SN_F64)
    return shortest >= 16 && (double)p->rows * (double)p->columns * (double)p->depth >= 64 * 64 * 64;
  return shortest >= 512 && !op->in[p->a].constant && !op->in[p->b].constant;
}

/* As sn__even_size, but a multiple of `step` where there are several parts. */
static int64_t block_size(int64_t count, int64_t limit, int64_t step) {
  return sn__min(count, sn__round_up(sn__even_size(count, limit), step));
}

/* Where there are enough rows each thread gets its own, which then stay in its cache from one op to the next.
 * Otherwise threads share out the panels, and each streams only its own weights. The packed kernel's bits do
 * not depend on this. */
static double cut_packed(const sn__op *op, sn__product *p) {
  const bool thin = p->depth * p->columns <= 16 * 1024;
  p->column_step = sn__gemm_column_step(&p->layout, p->rows, thin || p->batches > 1 ? 1 : op->threads);
  if (thin && p->rows > 2 * SN__GEMM_ROW_STEP) p->column_step = p->columns;
  const int64_t others = p->batches * sn__ceil_div(p->columns, p->column_step);
  const int64_t affordable = UNIT_CYCLES * 16 / (p->depth * sn__min(p->column_step, p->columns));
  int64_t limit = sn__min(affordable, (thin ? 2 : 6) * SN__GEMM_ROW_STEP);
  if (op->threads > 1) limit = sn__min(limit, sn__ceil_div(p->rows, sn__ceil_div(2 * op->threads, others)));
  int64_t blocks = sn__ceil_div(p->rows, sn__max(limit, SN__GEMM_ROW_STEP));
  if (p->batches == 1 && p->rows >= 2 * SN__GEMM_ROW_STEP * op->threads)
    blocks = sn__round_up(blocks, op->threads);
  p->row_step = block_size(p->rows, sn__ceil_div(p->rows, blocks), thin ? SN__GEMM_ROW_STEP : WIDE_TILE_ROWS);
  p->depth_step = p->depth;
  return sn__gemm_cycles(&p->layout, p->row_step, sn__min(p->column_step, p->columns));
}

/* Each unit packs its own part of B, and under OpenBLAS of A too, so it must be large for that to cost
 * little. */
static double cut_unpacked(sn__product *p) {
  const bool typed = p->kernel == SN__PRODUCT_TYPED;
  const double per_cycle = !typed ? 16 : p->tries_blas ? 8 : 2;
  p->row_step = block_size(p->rows, p->tries_blas ? 384 : typed ? 48 : 288, SN__GEMM_ROW_STEP);
  p->column_step =
      block_size(p->columns, p->tries_blas || (p->rows <= 8 && p->b_depth_stride != 1) ? 256 : 64, 64);
  const double per_depth = (double)(p->row_step + 6) * (double)p->column_step / per_cycle;
  p->depth_step = p->depth ? block_size(p->depth, sn__max((int64_t)(UNIT_CYCLES / per_depth), 256), 16) : 1;
  return 100 + per_depth * (double)(p->depth_step + 8);
}

/* This looks at B alone, so that a weight has one form however many rows it meets. A vector, or each of many
 * tiny matrices, would be mostly padding. */
static bool suits_packing(const sn__op *op, const sn__product *p) {
  return p->dtype == SN_F32 && op->in[p->b].constant && !p->tries_blas && p->depth > 0 && p->columns > 1 &&
         (p->b_matrices == 1 || p->depth * p->columns > TINY_MATRIX);
}

static bool pack_b(sn__op *op, sn__product *p) {
  p->layout = sn__gemm_layout_narrowed(sn__gemm_layout_for(op->isa, p->depth, p->columns), op->in[p->b].fits);
  const sn__packed_matrices pack = {
      .layout = p->layout, .matrices = p->b_matrices, .transposed = p->column_strides[SN__MATMUL_B] != 1};
  return sn__op_pack(op, p->b, &sn__packed_matrices_class, &pack, sizeof pack);
}

/* Alpha scales the sums, since scaled weights could overflow or vanish where the result does not. */
static sn__apart first_step_apart(const sn__op *op, const sn__product *p) {
  const bool fuses = p->kernel == SN__PRODUCT_PACKED || p->kernel == SN__PRODUCT_UNPACKED;
  const bool biased = op->in[SN__MATMUL_BIAS].dtype, adds = op->in[SN__MATMUL_RESIDUAL].dtype;
  const sn__matmul_params *params = op->params;
  if (p->dtype == SN_F32 && params->alpha != 1) return SN__APART_SCALE;
  if (biased && (!fuses || p->row_strides[SN__MATMUL_BIAS] || !p->column_strides[SN__MATMUL_BIAS]))
    return SN__APART_BIAS;
  if (fuses) return adds && !p->column_strides[SN__MATMUL_RESIDUAL] ? SN__APART_RESIDUAL : SN__APART_NONE;
  const bool activates = op->in[SN__MATMUL_SLOPE].dtype || params->activation.op != SN_UNARY_IDENTITY;
  return adds || activates ? SN__APART_RESIDUAL : SN__APART_NONE;
}

bool sn__product_plan(sn__op *op, sn__product *p) {
  const sn__matmul_params *params = op->params;
  p->tries_blas = suits_blas(op, p);
  p->kernel = p->dtype != SN_F32        ? SN__PRODUCT_TYPED
              : suits_packing(op, p)    ? SN__PRODUCT_PACKED
              : sn__product_is_small(p) ? SN__PRODUCT_SMALL
                                        : SN__PRODUCT_UNPACKED;
  p->apart = first_step_apart(op, p);
  if (p->kernel == SN__PRODUCT_SMALL) {
    sn__product_plan_small(op, p);
    return true;
  }
  if (p->kernel == SN__PRODUCT_PACKED && !pack_b(op, p)) return false;
  double cycles = p->kernel == SN__PRODUCT_PACKED ? cut_packed(op, p) : cut_unpacked(p);
  if (p->kernel == SN__PRODUCT_UNPACKED)
    op->scratch_bytes = sn__gemm_scratch_count(p->depth_step, p->column_step) * (int64_t)sizeof(float);
  if (p->kernel == SN__PRODUCT_PACKED) op->scratch_bytes = sn__gemm_widening_bytes(&p->layout, p->row_step);
  cycles +=
      sn__activation_cycles(params->activation) * (double)(p->row_step * sn__min(p->column_step, p->columns));

  p->row_blocks = sn__ceil_div(p->rows, p->row_step);
  p->column_blocks = sn__ceil_div(p->columns, p->column_step);
  sn__op_stage(op, p->batches * p->row_blocks * p->column_blocks, cycles);
  if (p->depth > p->depth_step) sn__op_repeat_stage(op, sn__ceil_div(p->depth, p->depth_step));
  return true;
}

/* Running */

/* A block of one batch's result, and this stage's part of the depth. */
typedef struct piece {
  sn__typed_block block; /* B is the whole matrix if it is packed */
  int64_t column;
  bool first, last;
  const char *addends[SN__PRODUCT_OPERANDS]; /* at the block's first row, and column 0 */
} piece;

static int64_t result_stride(const sn__op *op, const sn__product *p) {
  return op->takes_pitch ? op->pitch : p->columns;
}

static piece locate(const sn__tile *tile, const sn__product *p, int64_t batch, int64_t row, int64_t column,
                    int64_t columns) {
  const sn__op *op = tile->op;
  const int64_t size = (int64_t)sn_dtype_size(p->dtype), k = tile->stage * p->depth_step;
  const int64_t c_stride = result_stride(op, p);
  int64_t offsets[SN__PRODUCT_OPERANDS], rest = batch;
  for (int i = 0; i < SN__PRODUCT_OPERANDS; i++) offsets[i] = row * p->row_strides[i];
  for (int axis = p->batch.rank - 1; axis >= 0; axis--) {
    for (int i = 0; i < SN__PRODUCT_OPERANDS; i++)
      offsets[i] += rest % p->batch.dims[axis] * p->batch.strides[i][axis];
    rest /= p->batch.dims[axis];
  }
  int64_t b = offsets[SN__MATMUL_B] * p->depth * p->columns + k * p->b_depth_stride +
              column * p->column_strides[SN__MATMUL_B];
  if (p->kernel == SN__PRODUCT_PACKED) b = offsets[SN__MATMUL_B] * sn__gemm_packed_count(&p->layout);

  piece at = {{.rows = sn__min(p->row_step, p->rows - row),
               .columns = columns,
               .depth = sn__min(p->depth_step, p->depth - k),
               .a = (const char *)tile->in[p->a] + (p->depth ? offsets[SN__MATMUL_A] + k : 0) * size,
               .b = (const char *)tile->in[p->b] + (p->depth ? b : 0) * size,
               .c = (char *)tile->out[0] + ((batch * p->rows + row) * c_stride + column) * size,
               .a_stride = p->row_strides[SN__MATMUL_A],
               .b_stride = p->b_depth_stride,
               .c_stride = c_stride,
               .alpha = p->dtype == SN_F32 ? 1 : ((const sn__matmul_params *)op->params)->alpha},
              column,
              k == 0,
              k + p->depth_step >= p->depth};
  for (int i = SN__MATMUL_BIAS; i <= SN__MATMUL_RESIDUAL; i++)
    if (tile->in[i]) at.addends[i] = (const char *)tile->in[i] + offsets[i] * size;
  return at;
}

/* Adds the bias or the residual to the block, however it broadcasts. */
static void add(sn__isa isa, const sn__product *p, const piece *at, int index) {
  if (!at->addends[index]) return;
  const int64_t offset = at->column * p->column_strides[index] * (int64_t)sn_dtype_size(p->dtype);
  sn__typed_gemm_kernels_for(isa)->add[p->dtype](&at->block, at->addends[index] + offset,
                                                 p->row_strides[index], p->column_strides[index]);
}

static void clear(const sn__product *p, const sn__typed_block *block) {
  const int64_t size = (int64_t)sn_dtype_size(p->dtype);
  for (int64_t i = 0; i < block->rows; i++)
    memset((char *)block->c + i * block->c_stride * size, 0, (size_t)(block->columns * size));
}

/* The activation or the slopes, from column 0. */
static sn__epilogue activation_of(const sn__tile *tile) {
  const float *slope = tile->in[SN__MATMUL_SLOPE];
  if (slope && tile->op->in[SN__MATMUL_SLOPE].count == 1)
    return (sn__epilogue){.activation = {SN_UNARY_LEAKY_RELU, *slope}};
  return (sn__epilogue){.activation = ((const sn__matmul_params *)tile->op->params)->activation,
                        .slope = slope};
}

/* What the kernel is to do after the sums of the block's rows, from column 0. */
static sn__epilogue whole_epilogue(const sn__tile *tile, const sn__product *p, const piece *at) {
  sn__epilogue e = {0};
  if (p->apart == SN__APART_NONE) {
    e = activation_of(tile);
    e.residual = (const float *)at->addends[SN__MATMUL_RESIDUAL];
    e.residual_stride = p->row_strides[SN__MATMUL_RESIDUAL];
  }
  if (p->apart > SN__APART_BIAS) e.bias = (const float *)at->addends[SN__MATMUL_BIAS];
  return e;
}

/* The steps that the kernel has left. */
static void finish_apart(const sn__tile *tile, const sn__product *p, const piece *at) {
  const sn__typed_block *b = &at->block;
  if (p->apart <= SN__APART_SCALE) {
    const sn_activation scale = {SN_UNARY_AFFINE, (float)((const sn__matmul_params *)tile->op->params)->alpha,
                                 -0.0F};
    sn__activate(sn__activation_kernels_for(tile->op->isa), scale, b->c, b->rows, b->columns, b->c_stride);
  }
  if (p->apart <= SN__APART_BIAS) add(tile->op->isa, p, at, SN__MATMUL_BIAS);
  add(tile->op->isa, p, at, SN__MATMUL_RESIDUAL);
  if (p->dtype != SN_F32) return;
  const sn__epilogue e = activation_of(tile);
  sn__epilogue_apply(tile->op->isa, &e, (float *)b->c - at->column, b->c_stride, b->rows, at->column,
                     at->column + b->columns);
}

static bool multiply_by_blas(const sn__product *p, const piece *at) {
  const sn__typed_block *b = &at->block;
  const bool transposed = p->column_strides[SN__MATMUL_B] != 1;
  return sn__blas_multiply(
      &(sn__blas_task){p->dtype, b->rows, b->columns, b->depth, b->a, b->b, b->c, b->a_stride,
                       transposed ? p->column_strides[SN__MATMUL_B] : b->b_stride, b->c_stride, transposed,
                       p->kernel == SN__PRODUCT_TYPED || !at->first, b->alpha});
}

/* The kernel runs down the columns of B, so it gets few enough rows of it at a time to keep them in L1. */
static void multiply_typed(sn__isa isa, const sn__product *p, sn__typed_block block) {
  const int64_t size = (int64_t)sn_dtype_size(p->dtype), depth = block.depth,
                step = block.columns < 8 ? depth
                       : block.rows <= 8 ? 16
                                         : 64;
  const char *a = block.a, *b = block.b;
  for (int64_t k = 0; k < depth; k += step) {
    block.depth = sn__min(step, depth - k);
    block.a = a + k * size;
    block.b = b + k * block.b_stride * size;
    sn__typed_gemm_kernels_for(isa)->multiply[p->dtype](&block);
  }
}

static void multiply(const sn__tile *tile, const sn__product *p, const piece *at) {
  const sn__isa isa = tile->op->isa;
  const sn__typed_block *b = &at->block;
  if (p->kernel == SN__PRODUCT_TYPED && at->first) clear(p, b);
  const bool done = p->tries_blas && multiply_by_blas(p, at);
  if (p->kernel == SN__PRODUCT_TYPED) {
    if (!done) multiply_typed(isa, p, *b);
    return;
  }
  const sn__epilogue whole = whole_epilogue(tile, p, at);
  if (p->kernel == SN__PRODUCT_PACKED) {
    sn__gemm(&(sn__gemm_task){.layout = &p->layout,
                              .packed = b->b,
                              .a = {b->a, b->a_stride},
                              .rows = b->rows,
                              .begin = at->column,
                              .end = at->column + b->columns,
                              .c = (float *)b->c - at->column,
                              .c_stride = b->c_stride,
                              .epilogue = whole,
                              .scratch = tile->scratch});
    return;
  }
  sn__epilogue part = sn__epilogue_part(&whole, at->column, at->first, at->last, b->c);
  if (done) {
    sn__epilogue_apply(isa, &part, b->c, b->c_stride, b->rows, 0, b->columns);
  } else {
    sn__gemm_unpacked(&(sn__gemm_unpacked_task){.isa = isa,
                                                .rows = b->rows,
                                                .columns = b->columns,
                                                .depth = b->depth,
                                                .a = b->a,
                                                .b = b->b,
                                                .a_stride = b->a_stride,
                                                .depth_stride = b->b_stride,
                                                .column_stride = p->column_strides[SN__MATMUL_B],
                                                .c = b->c,
                                                .c_stride = b->c_stride,
                                                .epilogue = part,
                                                .scratch = tile->scratch});
  }
}

static void run_small(const sn__tile *tile, const sn__product *p) {
  sn__product_run_small(tile, p, result_stride(tile->op, p));
  if (p->apart == SN__APART_NONE) return;
  for (int64_t batch = tile->begin; batch < tile->end; batch++) {
    const piece at = locate(tile, p, batch, 0, 0, p->columns);
    finish_apart(tile, p, &at);
  }
}

void sn__product_run(const sn__tile *tile) {
  const sn__product *p = tile->op->state;
  if (p->kernel == SN__PRODUCT_SMALL) {
    run_small(tile, p);
    return;
  }
  for (int64_t unit = tile->begin; unit < tile->end;) {
    const int64_t across = unit % p->column_blocks, down = unit / p->column_blocks;
    /* Only the packed kernel gives the same bits when neighbours are joined. */
    const int64_t joined =
        p->kernel == SN__PRODUCT_PACKED ? sn__min(p->column_blocks - across, tile->end - unit) : 1;
    const int64_t column = across * p->column_step;
    const piece at = locate(tile, p, down / p->row_blocks, down % p->row_blocks * p->row_step, column,
                            sn__min(joined * p->column_step, p->columns - column));
    multiply(tile, p, &at);
    if (p->apart != SN__APART_NONE && at.last) finish_apart(tile, p, &at);
    unit += joined;
  }
}
