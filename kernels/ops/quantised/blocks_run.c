/* The tiles of a product with quantised weights. */
#include "kernels/gemm/gemm.h"
#include "kernels/ops/quantised/blocks.h"
#include "kernels/ops/quantised/panels.h"

#include <string.h>

/* Rounds rows [begin, end) of x, which start a group, into their place among the spans of all rows. */
static void round_rows(const sn__tile *tile, sn__span *spans, int64_t begin, int64_t end) {
  const sn__blocks_plan *p = tile->op->state;
  const sn__span_kernels *kernels = sn__span_kernels_for(sn__op_integer_isa(tile->op));
  const int64_t count = p->padded_depth / SN__SPAN;
  for (int64_t row = begin; row < end; row++) {
    const int64_t first = row - row % SN__SPAN_ROWS;
    kernels->round(spans + first * count + (row - first), count, sn__min(SN__SPAN_ROWS, p->rows - first),
                   (const float *)tile->in[SN__BLOCKS_X] + row * p->depth, p->depth, p->weights.zero);
  }
}

/* Each of these three computes a task whose `a` is the first of its rows of x, which is row `row`. */

static void multiply_by_spans(const sn__tile *tile, sn__block_task task, int64_t row) {
  const sn__blocks_plan *p = tile->op->state;
  const sn__span *spans = p->rounds_first ? tile->workspace : tile->scratch;
  float *c = task.c;
  for (int64_t i = 0, rows = task.rows; i < rows; i += SN__SPAN_ROWS) {
    task.rows = sn__min(SN__SPAN_ROWS, rows - i);
    task.a = spans + (row + i) * (p->padded_depth / SN__SPAN);
    task.c = c + i * task.c_stride;
    sn__span_kernels_for(sn__op_integer_isa(tile->op))->multiply(&task);
  }
}

static void multiply_by_rows(const sn__tile *tile, sn__block_task task) {
  const sn__blocks_plan *p = tile->op->state;
  const float *x = task.a;
  float *c = task.c, *padded = tile->scratch;
  const int64_t rows = task.rows, height = sn__even_size(rows, SN__FLOAT_BLOCK_ROWS);
  task.a_stride = p->padded_depth;
  for (int64_t first = 0; first < rows; first += height) {
    task.rows = sn__min(height, rows - first);
    task.a = padded ? padded : x + first * p->depth;
    task.c = c + first * task.c_stride;
    for (int64_t i = 0; padded && i < task.rows; i++) {
      memcpy(padded + i * p->padded_depth, x + (first + i) * p->depth, (size_t)p->depth * sizeof(float));
      memset(padded + i * p->padded_depth + p->depth, 0,
             (size_t)(p->padded_depth - p->depth) * sizeof(float));
    }
    sn__float_block_kernels_for(tile->op->isa)->multiply(&task);
  }
}

static void multiply_by_panels(const sn__tile *tile, sn__block_task task) {
  const sn__blocks_plan *p = tile->op->state;
  const sn__gemm_kernels *gemm = sn__gemm_kernels_for(tile->op->isa);
  const int64_t width = gemm->best_vectors * gemm->lanes, word_codes = 32 / p->weights.bits;
  const int64_t step = sn__round_up(sn__even_size(p->depth, SN__BLOCKS_PANEL_FLOATS / width), word_codes);
  float *panel = tile->scratch;
  for (int64_t column = task.begin; column < task.end; column += width) {
    const int64_t columns = sn__min(width, task.end - column);
    for (int64_t k = 0; k < p->depth; k += step) {
      const int64_t depth = sn__min(step, p->depth - k);
      for (int64_t j = 0; j < columns; j += gemm->lanes)
        sn__float_block_kernels_for(tile->op->isa)
            ->dequantise(task.weights, column + j, k / word_codes, sn__ceil_div(k + depth, word_codes),
                         panel + j, width);
      gemm->multiply(&(sn__gemm_block){.rows = task.rows,
                                       .columns = columns,
                                       .depth = depth,
                                       .a = {.data = (const float *)task.a + k, .stride = p->depth},
                                       .b = panel,
                                       .b_stride = width,
                                       .c = task.c + column,
                                       .c_stride = task.c_stride,
                                       .accumulates = k > 0});
    }
  }
}

static void finish(const sn__tile *tile, const sn__block_task *task, int64_t row) {
  const sn__blocks_plan *p = tile->op->state;
  const float *residual = tile->in[SN__BLOCKS_RESIDUAL];
  const sn__epilogue epilogue = {.bias = tile->in[SN__BLOCKS_BIAS],
                                 .residual = residual ? residual + row * p->columns : NULL,
                                 .residual_stride = p->columns,
                                 .activation =
                                     ((const sn__dense_blocks_params *)tile->op->params)->activation};
  if (epilogue.bias || epilogue.residual || epilogue.activation.op != SN_UNARY_IDENTITY)
    sn__epilogue_apply(tile->op->isa, &epilogue, task->c, task->c_stride, task->rows, task->begin, task->end);
}

void sn__blocks_run(const sn__tile *tile) {
  const sn__op *op = tile->op;
  const sn__blocks_plan *p = op->state;
  if (p->rounds_first && tile->stage == 0) {
    round_rows(tile, tile->workspace, tile->begin * SN__SPAN_ROWS,
               sn__min(tile->end * SN__SPAN_ROWS, p->rows));
    return;
  }
  if (p->kernel == SN__BLOCKS_BY_SPANS && !p->rounds_first && !sn__scratch_carries_over(tile, tile->begin))
    round_rows(tile, tile->scratch, 0, p->rows);
  sn__block_weights weights = p->weights;
  weights.codes = tile->in[SN__BLOCKS_CODES];
  weights.scales = tile->in[SN__BLOCKS_SCALES];
  weights.zeros = tile->in[SN__BLOCKS_ZEROS];
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    const int64_t row = unit / p->column_units * p->row_step;
    const int64_t column = unit % p->column_units * SN__BLOCKS_UNIT_COLUMNS;
    const sn__block_task task = {.weights = &weights,
                                 .begin = column,
                                 .end = sn__min(column + SN__BLOCKS_UNIT_COLUMNS, p->columns),
                                 .rows = sn__min(p->row_step, p->rows - row),
                                 .a = (const float *)tile->in[SN__BLOCKS_X] + row * p->depth,
                                 .c = (float *)tile->out[0] + row * op->pitch,
                                 .c_stride = op->pitch};
    switch (p->kernel) {
    case SN__BLOCKS_BY_SPANS: multiply_by_spans(tile, task, row); break;
    case SN__BLOCKS_BY_ROWS: multiply_by_rows(tile, task); break;
    case SN__BLOCKS_BY_PANELS: multiply_by_panels(tile, task); break;
    }
    finish(tile, &task, row);
  }
}
