/* Chooses a product's kernel, and cuts its result into units. */
#include "kernels/ops/linear/product.h"
#include "kernels/ops/linear/weights.h"
#include "kernels/simd/activation.h"

enum {
  UNIT_CYCLES = 500000, /* about as long as urgent work should wait */
  WIDE_TILE_ROWS = 6,   /* the height of the best register tile */
  THIN_B = 16 * 1024,   /* floats that stay in the cache, so that a unit may take all the columns */
  THIN_ROWS = 2 * SN__GEMM_ROW_STEP,   /* of a unit with such a B, whose A and C then stay in L1 */
  PACKED_ROWS = 6 * SN__GEMM_ROW_STEP, /* of any other unit, past which fetching B costs under 1% */
  SHALLOWEST_STEP = 256                /* of depth, which repays reading C again */
};

/* OpenBLAS packs both operands in each call. That pays against our f64 kernel from a modest size on, and
 * against the f32 one only where every side is long. */
enum { BLAS_F64_SIDE = 16, BLAS_F64_PRODUCTS = 64 * 64 * 64, BLAS_F32_SIDE = 512 };

/* A unit packs its own part of an unpacked B, and under OpenBLAS of A too, so it must be large for that to
 * cost little. The typed kernel packs nothing. Columns go in whole panels of the widest instruction set. */
enum { BLAS_ROWS = 384, UNPACKED_ROWS = 288, TYPED_ROWS = 48, COLUMN_STEP = 64, WIDE_COLUMNS = 256 };

/* For estimates. */
enum { TYPED_PRODUCTS_PER_CYCLE = 2, BLAS_F64_PRODUCTS_PER_CYCLE = 8 };

/* The most elements of each matrix in a constant batch that is not worth packing. */
enum { TINY_MATRIX = 64 };

static bool suits_blas(const sn__op *op, const sn__product *p) {
  if (op->gemm == SN_GEMM_BUILTIN || !sn__dtype_in(p->dtype, SN__FLOATS) || p->depth == 0) return false;
  if (op->gemm == SN_GEMM_BLAS) return true;
  const int64_t shortest = sn__min(sn__min(p->rows, p->columns), p->depth);
  if (p->dtype == SN_F64)
    return shortest >= BLAS_F64_SIDE &&
           (double)p->rows * (double)p->columns * (double)p->depth >= BLAS_F64_PRODUCTS;
  return shortest >= BLAS_F32_SIDE && !op->in[p->a].constant && !op->in[p->b].constant;
}

/* As sn__even_size, but a multiple of `step` where there are several parts. */
static int64_t block_size(int64_t count, int64_t limit, int64_t step) {
  return sn__min(count, sn__round_up(sn__even_size(count, limit), step));
}

/* Where there are enough rows each thread gets its own, which then stay in its cache from one op to the next.
 * Otherwise threads share out the panels, and each streams only its own weights. The packed kernel's bits do
 * not depend on this. */
static double cut_packed(const sn__op *op, sn__product *p) {
  const bool thin = p->depth * p->columns <= THIN_B;
  p->column_step = sn__gemm_column_step(&p->layout, p->rows, thin || p->batches > 1 ? 1 : op->threads);
  if (thin && p->rows > THIN_ROWS) p->column_step = p->columns;
  const int64_t others = p->batches * sn__ceil_div(p->columns, p->column_step);
  const int64_t affordable =
      UNIT_CYCLES * SN__PRODUCTS_PER_CYCLE / (p->depth * sn__min(p->column_step, p->columns));
  int64_t limit = sn__min(affordable, thin ? THIN_ROWS : PACKED_ROWS);
  if (op->threads > 1) limit = sn__min(limit, sn__ceil_div(p->rows, sn__ceil_div(2 * op->threads, others)));
  int64_t blocks = sn__ceil_div(p->rows, sn__max(limit, SN__GEMM_ROW_STEP));
  if (p->batches == 1 && p->rows >= THIN_ROWS * op->threads) blocks = sn__round_up(blocks, op->threads);
  p->row_step = block_size(p->rows, sn__ceil_div(p->rows, blocks), thin ? SN__GEMM_ROW_STEP : WIDE_TILE_ROWS);
  p->depth_step = p->depth;
  return sn__gemm_cycles(&p->layout, p->row_step, sn__min(p->column_step, p->columns));
}

static double cut_unpacked(sn__product *p) {
  const bool typed = p->kernel == SN__PRODUCT_TYPED;
  int64_t rows = typed ? TYPED_ROWS : UNPACKED_ROWS;
  double per_cycle = typed ? TYPED_PRODUCTS_PER_CYCLE : SN__PRODUCTS_PER_CYCLE;
  if (p->tries_blas) rows = BLAS_ROWS;
  if (p->tries_blas && typed) per_cycle = BLAS_F64_PRODUCTS_PER_CYCLE;
  const bool is_wide = p->tries_blas || (p->rows <= SN__GEMM_FEW_ROWS && p->b_depth_stride != 1);
  p->row_step = block_size(p->rows, rows, SN__GEMM_ROW_STEP);
  p->column_step = block_size(p->columns, is_wide ? WIDE_COLUMNS : COLUMN_STEP, COLUMN_STEP);
  const double per_depth = (double)(p->row_step + WIDE_TILE_ROWS) * (double)p->column_step / per_cycle;
  const int64_t deepest = sn__max((int64_t)(UNIT_CYCLES / per_depth), SHALLOWEST_STEP);
  p->depth_step = p->depth ? block_size(p->depth, deepest, 16) : 1;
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
