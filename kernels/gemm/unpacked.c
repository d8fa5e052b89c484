#include "kernels/gemm/gemm.h"
#include "memory/shape.h"

/* A piece of B has at most this depth and this many floats, so it is still in L2 when it is used. Its columns
 * are a multiple of every panel's best width. */
enum { PIECE_DEPTH = 384, PIECE_COLUMNS = 64, PIECE_FLOATS = PIECE_DEPTH * PIECE_COLUMNS };

/* Up to this many rows, B is read too few times for packing to pay. */
enum { FEW_ROWS = 8 };

int64_t sn__gemm_scratch_count(int64_t depth, int64_t columns) {
  return sn__min(sn__min(depth, PIECE_DEPTH) * sn__round_up(columns, 16), PIECE_FLOATS);
}

static void multiply_by_dots(const sn__gemm_unpacked_task *task) {
  sn__epilogue rest = task->epilogue;
  if (rest.residual == task->c) {
    rest.residual = NULL;
    rest.accumulates = true;
  }
  const sn__gemm_block block = {.rows = task->rows,
                                .columns = task->columns,
                                .depth = task->depth,
                                .a = {task->a, task->a_stride},
                                .b = task->b,
                                .b_stride = task->column_stride,
                                .c = task->c,
                                .c_stride = task->c_stride,
                                .accumulates = rest.accumulates};
  sn__gemm_kernels_for(task->isa)->dots(&block);
  sn__epilogue_apply(task->isa, &rest, task->c, task->c_stride, task->rows, 0, task->columns);
}

static void multiply_piece(const sn__gemm_unpacked_task *whole, int64_t k, int64_t depth, int64_t j,
                           int64_t columns, bool in_place) {
  const sn__gemm_layout layout = sn__gemm_layout_for(whole->isa, depth, columns);
  const float *b = whole->b + k * whole->depth_stride + j * whole->column_stride;
  sn__gemm_task task = {.layout = &layout,
                        .packed = in_place ? b : whole->scratch,
                        .b_stride = in_place ? whole->depth_stride : 0,
                        .a = {whole->a + k, whole->a_stride},
                        .rows = whole->rows,
                        .end = columns,
                        .c = whole->c + j,
                        .c_stride = whole->c_stride};
  task.epilogue = sn__epilogue_part(&whole->epilogue, j, k == 0, k + depth == whole->depth, task.c);
  if (!in_place) {
    const sn__gemm_source source = {b, whole->depth_stride, whole->column_stride, 0, depth};
    sn__gemm_pack(&layout, whole->scratch, &source, 0, columns);
  }
  sn__gemm(&task);
}

void sn__gemm_unpacked(const sn__gemm_unpacked_task *task) {
  /* Each dot ends in a sum across lanes, which only a long depth repays. */
  if (task->depth_stride == 1 && task->rows <= FEW_ROWS && task->depth >= 4 * task->rows * task->rows + 12) {
    multiply_by_dots(task);
    return;
  }
  const bool small = task->depth * task->depth_stride <= 4096;
  const bool in_place = task->column_stride == 1 && (task->rows <= FEW_ROWS || small);
  /* In place, a shallow piece is a few rows of B that the hardware can follow from end to end. */
  const int64_t depth_step = in_place && !small && task->columns > PIECE_COLUMNS ? 32 : PIECE_DEPTH;
  const int64_t whole_vectors = in_place ? task->columns - task->columns % 16 : 0;
  int64_t k = 0;
  do {
    const int64_t depth = sn__min(depth_step, task->depth - k);
    const int64_t column_step = PIECE_DEPTH / sn__max(depth, 1) * PIECE_COLUMNS;
    if (whole_vectors) multiply_piece(task, k, depth, 0, whole_vectors, true);
    for (int64_t j = whole_vectors; j < task->columns; j += column_step)
      multiply_piece(task, k, depth, j, sn__min(column_step, task->columns - j), false);
    k += depth_step;
  } while (k < task->depth);
}
