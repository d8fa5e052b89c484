/* Padding. Each axis of the result falls into stretches, along which the source moves forward, moves
 * backward, stands still or is the constant. A stretch of rows by a stretch of columns is one grid for the
 * microkernel. */
#include "kernels/dispatch/axes.h"
#include "kernels/dispatch/cast.h"
#include "kernels/ops/movement/strided.h"

typedef struct pad_axis {
  int64_t size;   /* of the result */
  int64_t before; /* where the source starts in it */
  int64_t source; /* the source's size, after cropping */
  int64_t stride; /* the source's, in bytes */
} pad_axis;

/* Axes that are not padded are merged. The last two are the rows and the columns, of which a unit is a block.
 */
typedef struct pad_plan {
  int rank;
  pad_axis axes[SN_MAX_RANK + 2];
  int64_t element, item, offset; /* bytes */
  int64_t block_rows, block_columns, blocks_down, blocks_across;
} pad_plan;

typedef struct stretch {
  int64_t length;
  int64_t offset, stride; /* in the source, in bytes */
  bool constant;
} stretch;

/* The stretch that starts at a place of the result. It may run on past the end of the axis. */
static stretch stretch_at(const pad_axis *axis, sn_pad_mode mode, int64_t place) {
  int64_t i = place - axis->before, n = axis->source, stride = axis->stride;
  if (i >= 0 && i < n) return (stretch){.length = n - i, .offset = i * stride, .stride = stride};
  int64_t border = i < 0 ? -i : axis->size;
  if (mode == SN_PAD_CONSTANT) return (stretch){.length = border, .constant = true};
  if (mode == SN_PAD_EDGE || n == 1) return (stretch){border, i < 0 ? 0 : (n - 1) * stride};
  const int64_t mirrored = mode == SN_PAD_SYMMETRIC ? n : n - 2; /* the elements on the way back */
  const int64_t period = mode == SN_PAD_WRAP ? n : n + mirrored;
  int64_t phase = i % period + (i % period < 0 ? period : 0);
  if (phase < n) return (stretch){.length = n - phase, .offset = phase * stride, .stride = stride};
  return (stretch){.length = period - phase,
                   .offset = (period - phase - (mode == SN_PAD_SYMMETRIC)) * stride,
                   .stride = -stride};
}

/* Writes rows [top, bottom) and columns [left, right) of one matrix. `from` is NULL if all of it is constant.
 */
static void pad_block(const sn__tile *tile, char *to, const char *from, int64_t top, int64_t bottom,
                      int64_t left, int64_t right) {
  const sn__pad_params *p = tile->op->params;
  const pad_plan *plan = tile->op->state;
  const pad_axis *rows = &plan->axes[plan->rank - 2], *columns = rows + 1;
  const sn__move_kernels *kernels = sn__move_kernels_for(tile->op->isa);
  const void *value = tile->op->input_count > 1 && tile->in[1] ? tile->in[1] : p->value.bytes;
  sn__grid grid = {.to_row = columns->size * plan->item};
  for (int64_t row = top; row < bottom; row += grid.rows) {
    stretch down = from ? stretch_at(rows, p->mode, row) : (stretch){.length = bottom, .constant = true};
    grid.rows = sn__min(down.length, bottom - row);
    for (int64_t column = left, length; column < right; column += length) {
      stretch across =
          down.constant ? (stretch){.length = right, .constant = true} : stretch_at(columns, p->mode, column);
      length = sn__min(across.length, right - column);
      grid.item = grid.to_column = across.constant ? plan->element : plan->item;
      grid.columns =
          across.constant ? length * plan->item >> __builtin_ctzll((uint64_t)plan->element) : length;
      grid.from_row = across.constant ? 0 : down.stride;
      grid.from_column = across.stride;
      kernels->copy(to + row * grid.to_row + column * plan->item,
                    across.constant ? value : from + down.offset + across.offset, &grid);
    }
  }
}

/* The source of a matrix of the result, or NULL if it lies in a constant border. */
static const char *find_matrix(const sn__tile *tile, int64_t matrix) {
  const sn__pad_params *p = tile->op->params;
  const pad_plan *plan = tile->op->state;
  int64_t offset = plan->offset;
  for (int i = plan->rank - 3; i >= 0; i--) {
    stretch s = stretch_at(&plan->axes[i], p->mode, i ? matrix % plan->axes[i].size : matrix);
    if (s.constant) return NULL;
    offset += s.offset;
    if (i) matrix /= plan->axes[i].size;
  }
  return (const char *)tile->in[0] + offset;
}

static void run(const sn__tile *tile) {
  const pad_plan *plan = tile->op->state;
  int64_t rows = plan->axes[plan->rank - 2].size, columns = plan->axes[plan->rank - 1].size;
  int64_t band = tile->begin / plan->blocks_across, matrix = band / plan->blocks_down;
  int64_t top = band % plan->blocks_down * plan->block_rows;
  int64_t left = tile->begin % plan->blocks_across * plan->block_columns;
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    int64_t bottom = sn__min(top + plan->block_rows, rows);
    int64_t right = sn__min(left + plan->block_columns, columns);
    pad_block(tile, (char *)tile->out[0] + matrix * rows * columns * plan->item, find_matrix(tile, matrix),
              top, bottom, left, right);
    left = right == columns ? 0 : right;
    if (left == 0) top = bottom == rows ? 0 : bottom;
    if (left == 0 && top == 0) matrix++;
  }
}

/* Describes each axis, and declares the result. */
static bool infer(sn__op *op, pad_axis *axes, int64_t *offset) {
  const sn__pad_params *p = op->params;
  sn_shape shape = op->in[0].shape;
  int64_t strides[SN_MAX_RANK], element = (int64_t)sn_dtype_size(op->in[0].dtype);
  sn__shape_strides(&shape, strides);
  for (int i = 0; i < shape.rank; i++) {
    int64_t before = p->before[i], after = p->after[i], size = shape.dims[i];
    int64_t source = sn__size_add(sn__size_add(size, sn__min(before, 0)), sn__min(after, 0));
    shape.dims[i] = sn__size_add(size, sn__size_add(before, after));
    if (shape.dims[i] < 0)
      return sn__reject(op, SN_ERROR_SHAPE,
                        "pads of %" PRId64 " and %" PRId64 " crop more than the %" PRId64
                        " elements of axis %d",
                        before, after, size, i);
    if (source <= 0 && shape.dims[i] > 0 && p->mode != SN_PAD_CONSTANT)
      return sn__reject(op, SN_ERROR_SHAPE, "axis %d has no elements to repeat", i);
    axes[i] = (pad_axis){.size = shape.dims[i], .stride = strides[i] * element};
    if (source <= 0) continue;
    axes[i].before = sn__max(before, 0);
    axes[i].source = source;
    *offset -= sn__min(before, 0) * axes[i].stride;
  }
  return sn__op_output(op, 0, op->in[0].dtype, shape);
}

static bool is_whole(const pad_axis *axis) {
  return axis->source == axis->size;
}

static void merge_axes(pad_plan *plan, const pad_axis *axes, int rank) {
  for (int i = 0; i < rank; i++) {
    pad_axis axis = axes[i];
    if (is_whole(&axis) && axis.size == 1) continue;
    const pad_axis *outer = &plan->axes[plan->rank ? plan->rank - 1 : 0];
    if (plan->rank && is_whole(outer) && is_whole(&axis) && outer->stride == axis.size * axis.stride) {
      axis.size *= outer->size;
      axis.source = axis.size;
      plan->rank--;
    }
    plan->axes[plan->rank++] = axis;
  }
  const pad_axis *last = &plan->axes[plan->rank ? plan->rank - 1 : 0];
  plan->item = plan->element;
  if (plan->rank && is_whole(last) && last->stride == plan->element &&
      last->size * plan->element <= SN__LONGEST_ITEM) {
    plan->item *= last->size;
    plan->rank--;
  }
  for (; plan->rank < 2; plan->rank++) {
    plan->axes[1] = plan->axes[0];
    plan->axes[0] = (pad_axis){.size = 1, .source = 1};
  }
}

static bool check_value(sn__op *op) {
  if (op->input_count < 2 || !op->in[1].dtype) return true;
  if (op->in[1].count != 1)
    return sn__reject(op, SN_ERROR_SHAPE, "the value should be one element, and is %s",
                      sn__shape_text(&op->in[1].shape).text);
  return sn__op_expect_type(op, 1, "the value", SN__TYPE(op->in[0].dtype));
}

static bool plan_pad(sn__op *op) {
  const sn__pad_params *p = op->params;
  pad_plan *plan = op->state;
  pad_axis axes[SN_MAX_RANK];
  if ((unsigned)p->mode > SN_PAD_WRAP)
    return sn__reject(op, SN_ERROR_ARGUMENT, "%d is not a mode of padding", (int)p->mode);
  if (!check_value(op) || !infer(op, axes, &plan->offset)) return false;
  bool changes = false;
  for (int i = 0; i < op->in[0].shape.rank; i++) changes |= p->before[i] || p->after[i];
  if (!changes) sn__op_view(op, 0);
  if (!changes || op->out[0].count == 0) return true;

  plan->element = (int64_t)sn_dtype_size(op->in[0].dtype);
  merge_axes(plan, axes, op->in[0].shape.rank);
  int64_t rows = plan->axes[plan->rank - 2].size, columns = plan->axes[plan->rank - 1].size;
  int64_t items = SN__MOVE_UNIT / plan->item;
  plan->block_columns = sn__min(columns, items);
  plan->block_rows = sn__min(rows, items / plan->block_columns);
  plan->blocks_across = sn__ceil_div(columns, plan->block_columns);
  plan->blocks_down = sn__ceil_div(rows, plan->block_rows);
  int64_t units = plan->blocks_down * plan->blocks_across;
  for (int i = 0; i < plan->rank - 2; i++) units *= plan->axes[i].size;
  sn__op_stage(op, units, 100 + sn__move_cycles(plan->block_rows, plan->block_columns * plan->item));
  return true;
}

static bool permute(const sn__op *op, void *params, const sn_axes *perm) {
  (void)op;
  sn__pad_params *p = params;
  sn__permute_list(p->before, perm);
  sn__permute_list(p->after, perm);
  return true;
}

const sn__op_class sn__pad_class = {.name = "pad",
                                    .optional_inputs = SN__BIT(1),
                                    .state_size = sizeof(pad_plan),
                                    .plan = plan_pad,
                                    .run = run,
                                    .permute = permute,
                                    .permuted_inputs = SN__BIT(0)};

/* Its parameters are the caller's options. */
static bool expand_request(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  const sn_pad_options *o = op->params;
  int rank = op->in[0].shape.rank;
  sn_axes axes = o->axes.count ? o->axes : (sn_axes){rank, {0, 1, 2, 3, 4, 5, 6, 7}};
  unsigned named;
  if (!sn__resolve_axes(op, &axes, rank, &named)) return false;
  sn__pad_params p = {.mode = o->mode};
  for (int i = 0; i < SN_MAX_RANK; i++) {
    if (i < axes.count) {
      p.before[axes.axes[i]] = o->before[i];
      p.after[axes.axes[i]] = o->after[i];
    } else if (o->before[i] || o->after[i]) {
      return sn__reject(op, SN_ERROR_ARGUMENT, "entry %d of the pads is set, but there are %d axes", i,
                        axes.count);
    }
  }
  sn__convert(op->isa, p.value.bytes, op->in[0].dtype, &o->value, SN_F64, 1);
  outputs[0] = sn__submit(scope, &sn__pad_class, &p, sizeof p, inputs, 2);
  return outputs[0];
}

static const sn__op_class request_class = {
    .name = "pad", .flags = SN__OP_ANY_SIZE, .optional_inputs = SN__BIT(1), .expand = expand_request};

sn_tensor *sn_pad(sn_scope *scope, sn_tensor *x, const sn_pad_options *options) {
  sn_pad_options o;
  if (!sn__scope_options(scope, "pad", &o, sizeof o, options)) return NULL;
  return sn__submit(scope, &request_class, &o, sizeof o, SN__INPUTS(x, o.value_tensor));
}
