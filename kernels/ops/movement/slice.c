/* Reading a strided slice, and replacing one. */
#include "kernels/dispatch/axes.h"
#include "kernels/ops/movement/strided.h"

/* Describes the slice of input 0 as the source of a box. A pass may have made the parameters from those of
 * other ops, so they are checked again. */
static bool slice_box(sn__op *op, sn__box *box) {
  const sn__slice_params *p = op->params;
  const sn_shape *x = &op->in[0].shape;
  if (p->shape.rank != x->rank)
    return sn__reject(op, SN_ERROR_SHAPE, "x has rank %d, but the slice has rank %d", x->rank, p->shape.rank);
  int64_t strides[SN_MAX_RANK];
  sn__operand_strides(&op->in[0], strides);
  *box = (sn__box){.rank = x->rank};
  for (int i = 0; i < x->rank; i++) {
    int64_t size = p->shape.dims[i], first = p->starts[i];
    if (size <= 0) continue;
    int64_t last = sn__size_add(first, sn__size_mul(size - 1, p->steps[i]));
    if (sn__min(first, last) < 0 || sn__max(first, last) >= x->dims[i])
      return sn__reject(op, SN_ERROR_RANGE, "places %" PRId64 " to %" PRId64 " are not all in axis %d of %s",
                        first, last, i, sn__shape_text(x).text);
    box->axes[i] = (sn__box_axis){.size = size, .from = size > 1 ? p->steps[i] * strides[i] : 0};
    box->from_offset += first * strides[i];
  }
  return true;
}

static bool plan_slice(sn__op *op) {
  const sn__slice_params *p = op->params;
  sn__box box = {0};
  if (!slice_box(op, &box) || !sn__op_output(op, 0, op->in[0].dtype, p->shape)) return false;
  op->in[0].takes_pitch = true;
  sn__strided_plan_dense(op, &box);
  return true;
}

static bool permute_slice(const sn__op *op, void *params, const sn_axes *perm) {
  (void)op;
  sn__slice_params *p = params;
  sn__permute_list(p->shape.dims, perm);
  sn__permute_list(p->starts, perm);
  sn__permute_list(p->steps, perm);
  return true;
}

const sn__op_class sn__slice_class = {.name = "slice",
                                      .state_size = sizeof(sn__strided),
                                      .plan = plan_slice,
                                      .run = sn__strided_run,
                                      .permute = permute_slice,
                                      .permuted_inputs = SN__BIT(0)};

/* A slice as the caller gives it. */
typedef struct request {
  sn_axes axes;
  sn_axis_slice slices[SN_MAX_RANK];
} request;

static int64_t clamp_place(int64_t place, int64_t size, int64_t lowest, int64_t highest) {
  return sn__min(sn__max(place < 0 ? place + size : place, lowest), highest);
}

static void resolve_slice(sn__slice_params *p, int axis, const sn_axis_slice *slice) {
  int64_t size = p->shape.dims[axis], backward = slice->step < 0;
  int64_t start = clamp_place(slice->start, size, 0, size - backward);
  int64_t end = clamp_place(slice->end, size, -backward, size - backward);
  int64_t span = backward ? start - end : end - start;
  int64_t stride = backward ? -sn__max(slice->step, -INT64_MAX) : slice->step;
  p->shape.dims[axis] = span > 0 ? sn__ceil_div(span, stride) : 0;
  p->starts[axis] = span > 0 ? start : 0;
  p->steps[axis] = p->shape.dims[axis] > 1 ? slice->step : 1;
}

static bool expand_request(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  const request *asked = op->params;
  sn__slice_params p = {.shape = op->in[0].shape};
  sn_axes axes = asked->axes;
  unsigned named;
  if (!sn__resolve_axes(op, &axes, p.shape.rank, &named)) return false;
  for (int i = 0; i < p.shape.rank; i++) p.steps[i] = 1;
  for (int i = 0; i < axes.count; i++) {
    if (asked->slices[i].step == 0)
      return sn__reject(op, SN_ERROR_ARGUMENT, "the step along axis %d is 0", axes.axes[i]);
    resolve_slice(&p, axes.axes[i], &asked->slices[i]);
  }
  outputs[0] = sn__submit(scope, &sn__slice_class, &p, sizeof p, inputs, 1);
  return outputs[0];
}

static const sn__op_class request_class = {.name = "slice", .expand = expand_request};

sn_tensor *sn_strided_slice(sn_scope *scope, sn_tensor *x, const sn_axis_slice *slices, size_t count) {
  if (count > SN_MAX_RANK)
    return sn__scope_reject(scope, SN_ERROR_LIMIT, "slice: %zu axes are named, and the limit is %d", count,
                            SN_MAX_RANK);
  if (count && !slices)
    return sn__scope_reject(scope, SN_ERROR_ARGUMENT, "slice: the list of slices is NULL");
  request asked = {.axes.count = (int)count};
  for (size_t i = 0; i < count; i++) {
    asked.axes.axes[i] = slices[i].axis;
    asked.slices[i] = slices[i];
  }
  return sn__submit(scope, &request_class, &asked, sizeof asked, SN__INPUTS(x));
}

sn_tensor *sn_slice(sn_scope *scope, sn_tensor *x, int axis, int64_t start, int64_t end) {
  return sn_strided_slice(scope, x, &(sn_axis_slice){.axis = axis, .start = start, .end = end, .step = 1}, 1);
}

/* Stage 0 copies all of input 0, and stage 1 writes over the slice. */
static bool plan_paste(sn__op *op) {
  const sn__slice_params *p = op->params;
  const sn__operand *x = &op->in[0], *updates = &op->in[1];
  sn__strided *stages = op->state;
  sn__box box = {0};
  if (!sn__op_expect_type(op, 1, "updates", SN__TYPE(x->dtype)) || !slice_box(op, &box)) return false;
  if (updates->count != sn_shape_count(p->shape))
    return sn__reject(op, SN_ERROR_SHAPE, "updates is %s, which does not fill a slice of %s",
                      sn__shape_text(&updates->shape).text, sn__shape_text(&p->shape).text);
  if (!sn__op_output(op, 0, x->dtype, x->shape)) return false;
  if (updates->count == 0) {
    sn__op_view(op, 0);
    return true;
  }
  int64_t strides[SN_MAX_RANK];
  sn__shape_strides(&p->shape, strides);
  for (int i = 0; i < box.rank; i++)
    box.axes[i] = (sn__box_axis){.size = box.axes[i].size, .to = box.axes[i].from, .from = strides[i]};
  box.to_offset = box.from_offset;
  box.from_offset = 0;
  sn__strided_plan_copy(op, &stages[0]);
  sn__strided_plan(op, &stages[1], &box);
  return true;
}

static void run_paste(const sn__tile *tile) {
  const sn__strided *stages = tile->op->state;
  sn__strided_copy(&stages[tile->stage], tile->out[0], tile->in[tile->stage], tile);
}

const sn__op_class sn__paste_class = {
    .name = "paste", .state_size = 2 * sizeof(sn__strided), .plan = plan_paste, .run = run_paste};
