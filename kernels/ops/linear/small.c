/* Batches of matrices so small that blocking each would cost more than multiplying it. */
#include "kernels/ops/linear/product.h"

enum {
  MOST_B = 8 * 1024,         /* elements, which stay in L1 */
  MOST_PRODUCT = 256 * 1024, /* multiplications */
  MOST_FOR_PLAIN_LOOPS = 64, /* multiplications that are done before a microkernel has started */
  SHORTEST_VECTOR_DOT = 16,  /* which repays the sum across lanes */
  START_CYCLES = 60
};

/* One row times a transposed B is a row of dot products, which packing B would only delay. */
static bool is_dots(const sn__product *p) {
  return p->rows == 1 && p->b_depth_stride == 1;
}

static bool suits_plain_loops(const sn__product *p) {
  return is_dots(p) ? p->depth < SHORTEST_VECTOR_DOT
                    : p->rows * p->columns * p->depth <= MOST_FOR_PLAIN_LOOPS;
}

bool sn__product_is_small(const sn__product *p) {
  return p->dtype == SN_F32 && !p->tries_blas && p->b_matrices > 1 && p->depth > 0 &&
         p->depth * p->columns <= MOST_B && sn__size_mul(p->rows * p->columns, p->depth) <= MOST_PRODUCT;
}

void sn__product_plan_small(sn__op *op, sn__product *p) {
  p->row_step = p->rows;
  p->depth_step = p->depth;
  if (suits_plain_loops(p)) {
    sn__op_stage(op, p->batches, (double)(p->rows * p->columns * (p->depth + 3)));
    return;
  }
  p->layout = sn__gemm_layout_for(op->isa, p->depth, p->columns);
  if (!is_dots(p)) op->scratch_bytes = p->depth * p->layout.panel * (int64_t)sizeof(float);
  sn__op_stage(op, p->batches, START_CYCLES + sn__gemm_cycles(&p->layout, p->rows, p->columns));
}

static void multiply_plainly(const sn__product *p, const float *a, const float *b, float *c,
                             int64_t c_stride) {
  for (int64_t i = 0; i < p->rows; i++) {
    for (int64_t j = 0; j < p->columns; j++) {
      const float *row = a + i * p->row_strides[SN__MATMUL_A],
                  *column = b + j * p->column_strides[SN__MATMUL_B];
      float sum = 0;
      for (int64_t k = 0; k < p->depth; k++) sum += row[k] * column[k * p->b_depth_stride];
      c[i * c_stride + j] = sum;
    }
  }
}

/* A row-major B is read in place, unless its last vector would reach past the end of the tensor. */
static void multiply_by_panels(const sn__tile *tile, const sn__product *p, sn__gemm_block *block,
                               int64_t b_offset) {
  float *c = block->c;
  const sn__gemm_kernels *kernels = sn__gemm_kernels_for((sn__isa)p->layout.isa);
  const int64_t column_stride = p->column_strides[SN__MATMUL_B];
  const int64_t slack = tile->op->in[p->b].count - b_offset - p->depth * p->columns;
  for (int64_t j = 0; j < p->columns; j += p->layout.panel) {
    const int64_t width = sn__panel_width(&p->layout, j);
    block->columns = sn__min(width, p->columns - j);
    block->b = (const float *)tile->in[p->b] + b_offset + j * column_stride;
    block->b_stride = p->b_depth_stride;
    block->c = c + j;
    if (column_stride != 1 || width - block->columns > slack) {
      kernels->pack(tile->scratch, block->b, p->depth, block->columns, p->b_depth_stride, column_stride);
      block->b = tile->scratch;
      block->b_stride = width;
    }
    kernels->multiply(block);
  }
}

static void multiply_by_dots(const sn__tile *tile, const sn__product *p, sn__gemm_block *block,
                             int64_t b_offset) {
  block->columns = p->columns;
  block->b = (const float *)tile->in[p->b] + b_offset;
  block->b_stride = p->column_strides[SN__MATMUL_B];
  sn__gemm_kernels_for(tile->op->isa)->dots(block);
}

void sn__product_run_small(const sn__tile *tile, const sn__product *p, int64_t c_stride) {
  const int64_t a_step = sn__walk_step(&p->batch, SN__MATMUL_A),
                b_step = sn__walk_step(&p->batch, SN__MATMUL_B);
  const bool plainly = suits_plain_loops(p);
  sn__gemm_block block = {.rows = p->rows,
                          .depth = p->depth,
                          .a = {.stride = p->row_strides[SN__MATMUL_A]},
                          .c_stride = c_stride};
  for (sn__run run = sn__run_first(&p->batch, tile->begin, tile->end); run.count;
       sn__run_next(&p->batch, &run)) {
    for (int64_t i = 0; i < run.count; i++) {
      const int64_t b_offset = (run.offsets[SN__MATMUL_B] + i * b_step) * p->depth * p->columns;
      block.c = (float *)tile->out[0] + (run.index + i) * p->rows * c_stride;
      block.a.data = (const float *)tile->in[p->a] + run.offsets[SN__MATMUL_A] + i * a_step;
      if (plainly)
        multiply_plainly(p, block.a.data, (const float *)tile->in[p->b] + b_offset, block.c, c_stride);
      else if (is_dots(p))
        multiply_by_dots(tile, p, &block, b_offset);
      else
        multiply_by_panels(tile, p, &block, b_offset);
    }
  }
}
