/* The tiles of a product. */
#include "kernels/gemm/blas.h"
#include "kernels/ops/linear/product.h"
#include "kernels/simd/activation.h"
#include "kernels/simd/gemm_typed.h"

#include <string.h>

/* The typed kernel runs down the columns of B, so it gets few enough rows of it at a time to keep them in L1.
 */
enum { TYPED_DEPTH = 64, TYPED_DEPTH_FOR_FEW_ROWS = 16, TYPED_NARROW_COLUMNS = 8 };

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

  piece at = {.block = {.rows = sn__min(p->row_step, p->rows - row),
                        .columns = columns,
                        .depth = sn__min(p->depth_step, p->depth - k),
                        .a = (const char *)tile->in[p->a] + (p->depth ? offsets[SN__MATMUL_A] + k : 0) * size,
                        .b = (const char *)tile->in[p->b] + (p->depth ? b : 0) * size,
                        .c = (char *)tile->out[0] + ((batch * p->rows + row) * c_stride + column) * size,
                        .a_stride = p->row_strides[SN__MATMUL_A],
                        .b_stride = p->b_depth_stride,
                        .c_stride = c_stride,
                        .alpha = p->dtype == SN_F32 ? 1 : ((const sn__matmul_params *)op->params)->alpha},
              .column = column,
              .first = k == 0,
              .last = k + p->depth_step >= p->depth};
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
    return (sn__epilogue){.activation = {.op = SN_UNARY_LEAKY_RELU, .alpha = *slope}};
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
    const float alpha = (float)((const sn__matmul_params *)tile->op->params)->alpha;
    const sn_activation scale = {.op = SN_UNARY_AFFINE, .alpha = alpha, .beta = -0.0F};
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
      &(sn__blas_task){.dtype = p->dtype,
                       .rows = b->rows,
                       .columns = b->columns,
                       .depth = b->depth,
                       .a = b->a,
                       .b = b->b,
                       .c = b->c,
                       .a_stride = b->a_stride,
                       .b_stride = transposed ? p->column_strides[SN__MATMUL_B] : b->b_stride,
                       .c_stride = b->c_stride,
                       .transposed_b = transposed,
                       .accumulates = p->kernel == SN__PRODUCT_TYPED || !at->first,
                       .alpha = b->alpha});
}

static void multiply_typed(sn__isa isa, const sn__product *p, sn__typed_block block) {
  const int64_t size = (int64_t)sn_dtype_size(p->dtype), depth = block.depth;
  int64_t step = block.rows <= SN__GEMM_FEW_ROWS ? TYPED_DEPTH_FOR_FEW_ROWS : TYPED_DEPTH;
  if (block.columns < TYPED_NARROW_COLUMNS) step = depth;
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
                              .a = {.data = b->a, .stride = b->a_stride},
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
