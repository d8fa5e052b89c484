#include "kernels/ops/movement/strided.h"

#include <stdlib.h>

enum {
  LINE = 64,      /* bytes in a cache line */
  FEW_ITEMS = 32, /* a smaller grid is not worth a call */
  STREAMS = 32    /* columns that a transpose reads side by side, which a prefetcher can still follow */
};

/* Drops the axes of size 1, and joins neighbours that step as one on both sides. Returns how many are left.
 */
static int merge_axes(sn__box_axis *merged, const sn__box *box, int64_t scale) {
  int count = 0;
  for (int i = 0; i < box->rank; i++) {
    sn__box_axis axis = box->axes[i];
    if (axis.size == 1) continue;
    axis.to *= scale;
    axis.from *= scale;
    if (count && merged[count - 1].to == axis.size * axis.to &&
        merged[count - 1].from == axis.size * axis.from) {
      count--;
      axis.size *= merged[count].size;
    }
    merged[count++] = axis;
  }
  return count;
}

/* Takes an axis out of the loops. With none left, it is one of size 1. */
static sn__box_axis take_loop(sn__strided *plan, int index) {
  if (index < 0) return (sn__box_axis){.size = 1, .to = 0, .from = 0};
  sn__box_axis axis = plan->loops[index];
  plan->loop_count--;
  for (int i = index; i < plan->loop_count; i++) plan->loops[i] = plan->loops[i + 1];
  return axis;
}

/* Where the columns use only a part of each cache line that they read, finds the axis that uses the rest. */
static int find_crossing_loop(const sn__strided *plan, sn__box_axis columns, int64_t item) {
  int best = -1;
  int64_t shortest = sn__min(llabs(columns.from), 2 * LINE);
  for (int i = 0; i < plan->loop_count && item < 2 * LINE; i++) {
    int64_t stride = llabs(plan->loops[i].from);
    if (stride && stride < shortest) {
      shortest = stride;
      best = i;
    }
  }
  return best;
}

/* Adds to the columns the loops that continue them in the destination, while the table of their sources has
 * room. It leaves a loop for the rows. */
static void list_columns(sn__strided *plan, sn__box_axis *columns) {
  plan->tabled = true;
  for (int64_t i = 0; i < columns->size; i++) plan->offsets[i] = i * columns->from;
  while (plan->loop_count > 1) {
    sn__box_axis next = plan->loops[plan->loop_count - 1];
    int64_t size = columns->size * next.size;
    if (size > SN__BOX_TABLE || next.to != columns->size * columns->to) return;
    for (int64_t i = columns->size; i < size; i++)
      plan->offsets[i] = plan->offsets[i - columns->size] + next.from;
    columns->size = size;
    plan->loop_count--;
  }
}

/* The length of the blocks along a side: about `target`, but even, so that the last is no sliver. */
static int64_t block_length(int64_t size, int64_t target) {
  if (size <= target + target / 2) return size;
  int64_t length = sn__even_size(size, target);
  return target >= STREAMS ? sn__round_up(length, 16) : length;
}

static void cut_into_blocks(sn__strided *plan, sn__box_axis rows, sn__box_axis columns, bool crossing) {
  sn__grid *grid = &plan->grid;
  /* A transpose's block is tall, so that its columns are long streams, and at least two lines wide. */
  int64_t bytes = crossing ? 4 * SN__MOVE_UNIT : SN__MOVE_UNIT;
  int64_t items =
      bytes / grid->item; /* NOLINT(clang-analyzer-core.DivideZero): a result's type has a size. */
  int64_t narrowest = sn__max(STREAMS, 2 * LINE / grid->item);
  grid->columns = block_length(columns.size, crossing ? sn__max(narrowest, items / rows.size) : items);
  grid->rows = block_length(rows.size, sn__max(1, items / grid->columns));
  plan->blocked = grid->rows < rows.size || grid->columns < columns.size;
  if (!plan->blocked) return;

  int64_t down = sn__ceil_div(rows.size, grid->rows), across = sn__ceil_div(columns.size, grid->columns);
  plan->last_rows = rows.size - (down - 1) * grid->rows;
  plan->last_columns = columns.size - (across - 1) * grid->columns;
  plan->loops[plan->loop_count++] =
      (sn__box_axis){.size = down, .to = grid->rows * rows.to, .from = grid->rows * rows.from};
  plan->loops[plan->loop_count++] =
      (sn__box_axis){.size = across, .to = grid->columns * columns.to, .from = grid->columns * columns.from};
}

/* Takes the grid's item, columns and rows out of the loops. */
static void choose_grid(sn__strided *plan, int64_t item) {
  sn__box_axis columns = take_loop(plan, plan->loop_count - 1);
  if (columns.to == item && columns.from == item && columns.size * item <= SN__LONGEST_ITEM) {
    item *= columns.size;
    columns = take_loop(plan, plan->loop_count - 1);
  }
  int crossing = find_crossing_loop(plan, columns, item);
  int row_loop = crossing >= 0 ? crossing : plan->loop_count - 1;
  if (plan->loop_count > 1 && item <= LINE && plan->loops[row_loop].size * columns.size < FEW_ITEMS) {
    list_columns(plan, &columns);
    crossing = -1;
    row_loop = plan->loop_count - 1;
  }
  sn__box_axis rows = take_loop(plan, row_loop);
  plan->grid = (sn__grid){.item = item,
                          .to_row = rows.to,
                          .to_column = columns.to,
                          .from_row = rows.from,
                          .from_column = columns.from};
  cut_into_blocks(plan, rows, columns, crossing >= 0);
}

void sn__strided_plan(sn__op *op, sn__strided *plan, const sn__box *box) {
  int64_t element = (int64_t)sn_dtype_size(op->out[0].dtype);
  plan->kernels = sn__move_kernels_for(op->isa);
  plan->to_offset = box->to_offset * element;
  plan->from_offset = box->from_offset * element;
  plan->loop_count = merge_axes(plan->loops, box, element);
  choose_grid(plan, element);

  const sn__grid *grid = &plan->grid;
  int64_t units = 1, items = grid->rows * grid->columns, item = grid->item;
  for (int i = 0; i < plan->loop_count; i++) units *= plan->loops[i].size;
  bool contiguous =
      !plan->tabled && grid->to_column == item && (grid->from_column == item || grid->from_column == 0);
  sn__op_stage(op, units, contiguous ? sn__move_cycles(1, items * item) : sn__move_cycles(items, item));
}

static void plan_line(sn__op *op, sn__strided *plan, int64_t from) {
  const sn__box line = {.rank = 1, .axes = {{.size = op->out[0].count, .to = 1, .from = from}}};
  sn__strided_plan(op, plan, &line);
}

void sn__strided_plan_copy(sn__op *op, sn__strided *plan) {
  plan_line(op, plan, 1);
}

void sn__strided_plan_fill(sn__op *op, sn__strided *plan) {
  plan_line(op, plan, 0);
}

void sn__strided_copy(const sn__strided *plan, void *to, const void *from, const sn__tile *tile) {
  const sn__box_axis *loops = plan->loops;
  int last = plan->loop_count - 1;
  int64_t place[SN__BOX_RANK], y = plan->to_offset, x = plan->from_offset, rest = tile->begin;
  for (int i = last; i >= 0; i--) {
    place[i] = rest ? rest % loops[i].size : 0;
    rest = rest ? rest / loops[i].size : 0;
    y += place[i] * loops[i].to;
    x += place[i] * loops[i].from;
  }
  sn__grid grid = plan->grid;
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    if (plan->blocked && last > 0) {
      grid.rows = place[last - 1] + 1 == loops[last - 1].size ? plan->last_rows : plan->grid.rows;
      grid.columns = place[last] + 1 == loops[last].size ? plan->last_columns : plan->grid.columns;
    }
    if (plan->tabled)
      plan->kernels->gather((char *)to + y, (const char *)from + x, &grid, plan->offsets);
    else
      plan->kernels->copy((char *)to + y, (const char *)from + x, &grid);
    for (int i = last; i >= 0; i--) {
      y += loops[i].to;
      x += loops[i].from;
      if (++place[i] < loops[i].size) break;
      place[i] = 0;
      y -= loops[i].size * loops[i].to;
      x -= loops[i].size * loops[i].from;
    }
  }
}

void sn__strided_plan_dense(sn__op *op, sn__box *box) {
  if (op->out[0].count == 0) return;
  const sn_shape *x = &op->in[0].shape;
  bool contiguous = x->rank == 0 || op->in[0].pitch == x->dims[x->rank - 1];
  int64_t stride = 1;
  for (int i = box->rank - 1; i >= 0; i--) {
    box->axes[i].to = stride;
    contiguous &= box->axes[i].size == 1 || box->axes[i].from == stride;
    stride *= box->axes[i].size;
  }
  if (contiguous)
    sn__op_view(op, box->from_offset);
  else
    sn__strided_plan(op, op->state, box);
}

void sn__strided_run(const sn__tile *tile) {
  sn__strided_copy(tile->op->state, tile->out[0], tile->in[0], tile);
}
