/* Concat and split. Seen as matrices that are cut at the axis, the parts are bands of columns of the whole. A
 * unit is a block of the whole, so its cache lines are finished together however narrow the parts are. */
#include "kernels/dispatch/axes.h"
#include "kernels/ops/movement/strided.h"

#include <limits.h>
#include <sennet/scope.h>

/* Among parts that are narrower than a cache line, a block has this many rows, to be worth a call for each.
 */
enum { CACHE_LINE = 64, NARROW_PART_ROWS = 16 };

/* All widths are in bytes. */
typedef struct join {
  const int64_t *edges; /* where each part starts in a row of the whole, and then where the last ends */
  int64_t rows, width;
  int64_t block_rows, block_width, blocks_across;
  int64_t pitch_unit; /* bytes per element where the operands take pitches, and otherwise 0 */
} join;

static bool plan_join(sn__op *op, const sn__operand *whole, const sn__operand *parts, int count, int axis) {
  join *j = op->state;
  int64_t *edges = sn__op_table(op, (int64_t)count + 1, sizeof *edges);
  if (!edges) return false;
  if (whole->count == 0) return true;
  int64_t slice =
      sn__shape_product(&whole->shape, axis + 1, whole->shape.rank) * (int64_t)sn_dtype_size(whole->dtype);
  edges[0] = 0;
  int64_t copied = 0;
  for (int i = 0; i < count; i++) {
    edges[i + 1] = edges[i] + parts[i].shape.dims[axis] * slice;
    if (!parts[i].is_in_place) copied += edges[i + 1] - edges[i];
  }
  j->edges = edges;
  j->rows = sn__shape_product(&whole->shape, 0, axis);
  j->width = edges[count];
  int64_t least_rows = j->width / count < CACHE_LINE ? sn__min(j->rows, NARROW_PART_ROWS) : 1;
  j->block_width = sn__min(j->width, sn__round_up(SN__MOVE_UNIT / least_rows, CACHE_LINE));
  j->block_rows = sn__min(j->rows, SN__MOVE_UNIT / j->block_width);
  j->blocks_across = sn__ceil_div(j->width, j->block_width);
  int64_t runs = sn__ceil_div(count, j->blocks_across) * j->block_rows;
  sn__op_stage(op, sn__ceil_div(j->rows, j->block_rows) * j->blocks_across,
               (2 * (double)runs + sn__move_cycles(1, j->block_rows * j->block_width)) * (double)copied /
                   (double)j->width);
  return true;
}

/* The last part that starts at or before a column. */
static int find_part(const int64_t *edges, int count, int64_t column) {
  int low = 0, high = count;
  while (column && high - low > 1) {
    int middle = low + (high - low) / 2;
    if (edges[middle] <= column)
      low = middle;
    else
      high = middle;
  }
  return low;
}

static void run_join(const sn__tile *tile) {
  const sn__op *op = tile->op;
  const join *j = op->state;
  const sn__move_kernels *kernels = sn__move_kernels_for(op->isa);
  bool joins = op->cls == &sn__concat_class;
  int64_t pitch = j->pitch_unit ? op->pitch * j->pitch_unit : j->width;
  int64_t row = tile->begin ? tile->begin / j->blocks_across * j->block_rows : 0;
  int64_t left = tile->begin ? tile->begin % j->blocks_across * j->block_width : 0;
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    int64_t right = sn__min(left + j->block_width, j->width), rows = sn__min(j->block_rows, j->rows - row);
    for (int i = find_part(j->edges, joins ? op->input_count : op->output_count, left); left < right; i++) {
      int64_t width = j->edges[i + 1] - j->edges[i], bytes = sn__min(right, j->edges[i + 1]) - left;
      if (joins && j->pitch_unit) width = op->in[i].pitch * j->pitch_unit;
      int64_t in_part = row * width + left - j->edges[i], in_whole = row * pitch + left;
      sn__grid grid = {.rows = 1,
                       .columns = rows,
                       .item = bytes,
                       .to_column = joins ? pitch : width,
                       .from_column = joins ? width : pitch};
      left += bytes;
      if (bytes == 0 || (joins && op->in[i].is_in_place)) continue;
      if (joins)
        kernels->copy((char *)tile->out[0] + in_whole, (const char *)tile->in[i] + in_part, &grid);
      else
        kernels->copy((char *)tile->out[i] + in_part, (const char *)tile->in[0] + in_whole, &grid);
    }
    if (left == j->width) {
      left = 0;
      row += rows;
    }
  }
}

static bool permute_join(const sn__op *op, void *params, const sn_axes *perm) {
  *(int *)params = sn__permuted_axis(perm, sn__join_axis(op));
  return true;
}

static bool check_part(sn__op *op, int index, int axis) {
  const sn__operand *first = &op->in[0], *part = &op->in[index];
  if (part->dtype != first->dtype)
    return sn__reject(op, SN_ERROR_TYPE, "input %d is %s, but input 0 is %s", index,
                      sn_dtype_name(part->dtype), sn_dtype_name(first->dtype));
  sn_shape expected = first->shape;
  expected.dims[axis] = part->shape.dims[axis];
  if (!sn__shape_equal(&part->shape, &expected))
    return sn__reject(op, SN_ERROR_SHAPE,
                      "input %d is %s and input 0 is %s, but they may differ only along axis %d", index,
                      sn__shape_text(&part->shape).text, sn__shape_text(&first->shape).text, axis);
  return true;
}

static bool plan_concat(sn__op *op) {
  sn_shape shape = op->in[0].shape;
  int axis;
  if (!sn__op_axis(op, *(const int *)op->params, shape.rank, &axis)) return false;
  for (int i = 1; i < op->input_count; i++) {
    if (!check_part(op, i, axis)) return false;
    shape.dims[axis] = sn__size_add(shape.dims[axis], op->in[i].shape.dims[axis]);
  }
  if (!sn__op_output(op, 0, op->in[0].dtype, shape)) return false;
  if (op->input_count == 1) {
    sn__op_view(op, 0);
    return true;
  }
  op->takes_pitch = axis == shape.rank - 1;
  for (int i = 0; i < op->input_count; i++) op->in[i].takes_pitch = op->takes_pitch;
  ((join *)op->state)->pitch_unit = op->takes_pitch ? (int64_t)sn_dtype_size(op->in[0].dtype) : 0;
  return plan_join(op, &op->out[0], op->in, op->input_count, axis);
}

const sn__op_class sn__concat_class = {.name = "concat",
                                       .state_size = sizeof(join),
                                       .plan = plan_concat,
                                       .run = run_join,
                                       .permute = permute_join,
                                       .permuted_inputs = UINT32_MAX};

sn_tensor *sn_concat(sn_scope *scope, sn_tensor *const *inputs, size_t count, int axis) {
  if (!inputs || count == 0) return sn__scope_reject(scope, SN_ERROR_ARGUMENT, "concat: there are no inputs");
  if (count >= INT_MAX)
    return sn__scope_reject(scope, SN_ERROR_LIMIT, "concat: %zu inputs are too many", count);
  return sn__submit(scope, &sn__concat_class, &axis, sizeof axis, inputs, (int)count);
}

/* Resolves the axis of a split, and checks that its sizes add up. */
static bool check_split(sn__op *op, int *axis) {
  const sn_shape *x = &op->in[0].shape;
  const int64_t *sizes = op->in[1].value;
  if (!sn__op_axis(op, *(const int *)op->params, x->rank, axis)) return false;
  if (!op->in[1].dtype) return true;
  int64_t total = 0;
  for (int i = 0; i < op->output_count; i++) {
    if (sizes[i] < 0)
      return sn__reject(op, SN_ERROR_SHAPE, "part %d has the negative size %" PRId64, i, sizes[i]);
    total = sn__size_add(total, sizes[i]);
  }
  if (total != x->dims[*axis])
    return sn__reject(op, SN_ERROR_SHAPE,
                      "the sizes add up to %" PRId64 ", but axis %d of x has size %" PRId64, total, *axis,
                      x->dims[*axis]);
  return true;
}

static int64_t part_size(const sn__op *op, int axis, int index) {
  if (op->in[1].dtype) return ((const int64_t *)op->in[1].value)[index];
  int64_t size = op->in[0].shape.dims[axis], even = sn__ceil_div(size, op->output_count);
  return sn__max(0, sn__min(even, size - index * even));
}

static bool plan_split(sn__op *op) {
  int axis;
  if (!check_split(op, &axis)) return false;
  for (int i = 0; i < op->output_count; i++) {
    sn_shape shape = op->in[0].shape;
    shape.dims[axis] = part_size(op, axis, i);
    if (!sn__op_output(op, i, op->in[0].dtype, shape)) return false;
  }
  return plan_join(op, &op->in[0], op->out, op->output_count, axis);
}

const sn__op_class sn__split_class = {.name = "split",
                                      .optional_inputs = SN__BIT(1),
                                      .value_inputs = SN__BIT(1),
                                      .state_size = sizeof(join),
                                      .plan = plan_split,
                                      .run = run_join,
                                      .permute = permute_join,
                                      .permuted_inputs = SN__BIT(0)};

/* Contiguous parts become slices, which cost a model nothing. */
static bool expand_split(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  int axis;
  if (!check_split(op, &axis)) return false;
  if (sn__shape_product(&op->in[0].shape, 0, axis) > 1)
    return sn__submit_many(scope, &sn__split_class, &axis, sizeof axis, inputs, 2, outputs, op->output_count);
  int64_t start = 0;
  for (int i = 0; i < op->output_count; i++) {
    int64_t end = start + part_size(op, axis, i);
    outputs[i] = sn_slice(scope, inputs[0], axis, start, end);
    if (!outputs[i]) return false;
    start = end;
  }
  return true;
}

static const sn__op_class split_request_class = {
    .name = "split", .optional_inputs = SN__BIT(1), .value_inputs = SN__BIT(1), .expand = expand_split};

sn_status sn_split(sn_scope *scope, sn_tensor *x, int axis, const int64_t *sizes, sn_tensor **parts,
                   size_t count) {
  if (!parts || count == 0) {
    sn__scope_reject(scope, SN_ERROR_ARGUMENT, "split: there are no parts");
  } else if (count >= INT_MAX) {
    sn__scope_reject(scope, SN_ERROR_LIMIT, "split: %zu parts are too many", count);
  } else {
    sn_tensor *list =
        sizes ? sn_constant(sn__scope_base(scope), SN_I64, SN_SHAPE((int64_t)count), sizes) : NULL;
    sn__submit_many(scope, &split_request_class, &axis, sizeof axis, SN__INPUTS(x, list), parts, (int)count);
  }
  return sn_scope_status(scope, NULL);
}
