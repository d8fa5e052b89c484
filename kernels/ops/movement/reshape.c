/* The ops that only give the same elements another shape. */
#include "kernels/dispatch/axes.h"
#include "kernels/ops/movement/movement.h"

typedef struct reshape_params {
  enum { RESHAPE, FLATTEN, SQUEEZE, UNSQUEEZE } kind;
  int axis;
  bool zero_copies;
  sn_axes axes;
  sn_shape shape;
} reshape_params;

static bool reshape(sn__op *op, const reshape_params *p, sn_shape *shape) {
  const sn__operand *x = &op->in[0];
  if (!sn__check_sizes(op, "the shape", &p->shape, -1)) return false;
  *shape = p->shape;
  int open = -1;
  int64_t known = 1;
  for (int i = 0; i < shape->rank; i++) {
    if (shape->dims[i] == 0 && p->zero_copies) {
      if (i >= x->shape.rank)
        return sn__reject(op, SN_ERROR_SHAPE,
                          "size %d of the shape is 0, but x has only %d axes to copy from", i, x->shape.rank);
      shape->dims[i] = x->shape.dims[i];
    }
    if (shape->dims[i] >= 0)
      known = sn__size_mul(known, shape->dims[i]);
    else if (open < 0)
      open = i;
    else
      return sn__reject(op, SN_ERROR_SHAPE, "only one size may be -1");
  }
  if (open >= 0 && known == 0)
    return sn__reject(op, SN_ERROR_SHAPE, "a size of -1 cannot be worked out beside one of 0");
  if (open >= 0 ? x->count % known != 0 : x->count != known)
    return sn__reject(op, SN_ERROR_SHAPE, "x is %s, and its %" PRId64 " elements do not make %s",
                      sn__shape_text(&x->shape).text, x->count, sn__shape_text(shape).text);
  if (open >= 0) shape->dims[open] = x->count / known;
  return true;
}

static bool flatten(sn__op *op, const reshape_params *p, sn_shape *shape) {
  const sn_shape *x = &op->in[0].shape;
  int axis = p->axis;
  if (axis != x->rank && !sn__op_axis(op, axis, x->rank, &axis)) return false;
  *shape = SN_SHAPE(sn__shape_product(x, 0, axis), sn__shape_product(x, axis, x->rank));
  return true;
}

static bool squeeze(sn__op *op, const reshape_params *p, sn_shape *shape) {
  const sn_shape *x = &op->in[0].shape;
  sn_axes axes = p->axes;
  unsigned named;
  if (!sn__resolve_axes(op, &axes, x->rank, &named)) return false;
  for (int i = 0; i < x->rank; i++) {
    bool drops = named ? named & SN__BIT(i) : x->dims[i] == 1;
    if (!drops)
      shape->dims[shape->rank++] = x->dims[i];
    else if (x->dims[i] != 1)
      return sn__reject(op, SN_ERROR_SHAPE, "x is %s, so axis %d does not have size 1",
                        sn__shape_text(x).text, i);
  }
  return true;
}

static bool unsqueeze(sn__op *op, const reshape_params *p, sn_shape *shape) {
  const sn_shape *x = &op->in[0].shape;
  sn_axes axes = p->axes;
  if (axes.count < 0 || axes.count > SN_MAX_RANK - x->rank)
    return sn__reject(op, SN_ERROR_LIMIT, "x has rank %d, and %d more axes do not fit in the limit of %d",
                      x->rank, axes.count, SN_MAX_RANK);
  shape->rank = x->rank + axes.count;
  unsigned named;
  if (!sn__resolve_axes(op, &axes, shape->rank, &named)) return false;
  for (int i = 0, next = 0; i < shape->rank; i++) shape->dims[i] = named & SN__BIT(i) ? 1 : x->dims[next++];
  return true;
}

static bool plan(sn__op *op) {
  static const struct {
    const char *name;
    bool (*infer)(sn__op *op, const reshape_params *p, sn_shape *shape);
  } kinds[] = {[RESHAPE] = {"reshape", reshape},
               [FLATTEN] = {"flatten", flatten},
               [SQUEEZE] = {"squeeze", squeeze},
               [UNSQUEEZE] = {"unsqueeze", unsqueeze}};
  const reshape_params *p = op->params;
  sn_shape shape = {0};
  op->name = kinds[p->kind].name;
  if (!kinds[p->kind].infer(op, p, &shape) || !sn__op_output(op, 0, op->in[0].dtype, shape)) return false;
  sn__op_view(op, 0);
  return true;
}

const sn__op_class sn__reshape_class = {.name = "reshape", .flags = SN__OP_SHARES, .plan = plan};

static sn_tensor *submit(sn_scope *scope, sn_tensor *x, const reshape_params *p) {
  return sn__submit(scope, &sn__reshape_class, p, sizeof *p, SN__INPUTS(x));
}

sn_tensor *sn_reshape(sn_scope *scope, sn_tensor *x, sn_shape shape) {
  return submit(scope, x, &(reshape_params){.kind = RESHAPE, .shape = shape});
}

sn_tensor *sn__reshape_copying(sn_scope *scope, sn_tensor *x, sn_shape shape) {
  return submit(scope, x, &(reshape_params){.kind = RESHAPE, .zero_copies = true, .shape = shape});
}

sn_tensor *sn_flatten(sn_scope *scope, sn_tensor *x, int axis) {
  return submit(scope, x, &(reshape_params){.kind = FLATTEN, .axis = axis});
}

sn_tensor *sn_squeeze(sn_scope *scope, sn_tensor *x, sn_axes axes) {
  return submit(scope, x, &(reshape_params){.kind = SQUEEZE, .axes = axes});
}

sn_tensor *sn_unsqueeze(sn_scope *scope, sn_tensor *x, sn_axes axes) {
  return submit(scope, x, &(reshape_params){.kind = UNSQUEEZE, .axes = axes});
}
