#include "kernels/gemm/gemm.h"
#include "memory/shape.h"

/* A piece of B has at most this depth and this many floats, so it is still in L2 when it is used. Its columns
 * are a multiple of every panel's best width. */
enum { PIECE_DEPTH = 384, PIECE_COLUMNS = 64, PIECE_FLOATS = PIECE_DEPTH * PIECE_COLUMNS };

/* A B that spans no more floats than this stays in L1, and is read in place by any number of rows. */
enum { SMALL_SPAN = 4096 };

/* In place, a shallow piece is a few rows of B that the hardware can follow from end to end. */
enum { SHALLOW_DEPTH = 32 };

enum { WIDEST_VECTOR = 16 };

int64_t sn__gemm_scratch_count(int64_t depth, int64_t columns) {
  return sn__min(sn__min(depth, PIECE_DEPTH) * sn__round_up(columns, WIDEST_VECTOR), PIECE_FLOATS);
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
                                .a = {.data = task->a, .stride = task->a_stride},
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
                        .a = {.data = whole->a + k, .stride = whole->a_stride},
                        .rows = whole->rows,
                        .end = columns,
                        .c = whole->c + j,
                        .c_stride = whole->c_stride};
  task.epilogue = sn__epilogue_part(&whole->epilogue, j, k == 0, k + depth == whole->depth, task.c);
  if (!in_place) {
    const sn__gemm_source source = {.data = b,
                                    .depth_stride = whole->depth_stride,
                                    .column_stride = whole->column_stride,
                                    .depth_count = depth};
    sn__gemm_pack(&layout, whole->scratch, &source, 0, columns);
  }
  sn__gemm(&task);
}

void sn__gemm_unpacked(const sn__gemm_unpacked_task *task) {
  /* Each dot ends in a sum across lanes, which only a long depth repays. */
  if (task->depth_stride == 1 && task->rows <= SN__GEMM_FEW_ROWS &&
      task->depth >= 4 * task->rows * task->rows + 12) {
    multiply_by_dots(task);
    return;
  }
  const bool small = task->depth * task->depth_stride <= SMALL_SPAN;
  const bool in_place = task->column_stride == 1 && (task->rows <= SN__GEMM_FEW_ROWS || small);
  const int64_t depth_step =
      in_place && !small && task->columns > PIECE_COLUMNS ? SHALLOW_DEPTH : PIECE_DEPTH;
  const int64_t whole_vectors = in_place ? task->columns - task->columns % WIDEST_VECTOR : 0;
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
