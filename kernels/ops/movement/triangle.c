/* Triangles and diagonals: each row keeps one span of columns, which moves right by one a row, and is zero
 * elsewhere. */
#include "kernels/dispatch/cast.h"
#include "kernels/ops/movement/strided.h"

#include <string.h>

typedef struct band_params {
  int64_t lowest, highest; /* the diagonals that are kept */
  int64_t rows, columns;   /* these three are the eye's, which has no input */
  sn_dtype dtype;
} band_params;

enum { UNIT = 2048 }; /* elements */

static bool plan_band(sn__op *op, sn_dtype dtype, sn_shape shape) {
  if (!sn__op_output(op, 0, dtype, shape)) return false;
  sn__op_stage(op, sn__ceil_div(op->out[0].count, UNIT),
               sn__move_cycles(UNIT, (int64_t)sn_dtype_size(dtype)));
  return true;
}

static bool plan_triangle(sn__op *op) {
  const sn__operand *x = &op->in[0];
  if (x->shape.rank < 2)
    return sn__reject(op, SN_ERROR_SHAPE, "x should have rank 2 or more, and is %s",
                      sn__shape_text(&x->shape).text);
  return plan_band(op, x->dtype, x->shape);
}

static bool plan_eye(sn__op *op) {
  const band_params *p = op->params;
  if (!sn_dtype_size(p->dtype))
    return sn__reject(op, SN_ERROR_TYPE, "%d is not an element type", (int)p->dtype);
  sn__convert(op->isa, op->state, p->dtype, &(double){1}, SN_F64, 1);
  return plan_band(op, p->dtype, SN_SHAPE(p->rows, p->columns));
}

static void run(const sn__tile *tile) {
  const sn__op *op = tile->op;
  const band_params *p = op->params;
  const sn_shape *shape = &op->out[0].shape;
  int64_t rows = shape->dims[shape->rank - 2], columns = shape->dims[shape->rank - 1];
  int64_t element = (int64_t)sn_dtype_size(op->out[0].dtype);
  int64_t lowest = sn__min(sn__max(p->lowest, -rows), columns);
  int64_t highest = sn__min(sn__max(p->highest, -rows), columns);
  char *y = tile->out[0];
  /* A unit at a time, so that the zeros are still in the cache when they are written over. */
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    int64_t begin = unit * UNIT, end = sn__min(begin + UNIT, op->out[0].count), row = begin / columns % rows;
    memset(y + begin * element, 0, (size_t)((end - begin) * element));
    for (int64_t start = begin - begin % columns; start < end; start += columns) {
      int64_t first = sn__max(begin, start + sn__max(row + lowest, 0));
      int64_t last = sn__min(end, start + sn__min(row + highest + 1, columns));
      if (first < last)
        memcpy(y + first * element, op->input_count ? (const char *)tile->in[0] + first * element : op->state,
               (size_t)((last - first) * element));
      if (++row == rows) row = 0;
    }
  }
}

static const sn__op_class triangle_class = {.name = "triangle", .plan = plan_triangle, .run = run};
static const sn__op_class eye_class = {
    .name = "eye", .state_size = sizeof(sn__element), .plan = plan_eye, .run = run};

sn_tensor *sn_triu(sn_scope *scope, sn_tensor *x, int64_t diagonal) {
  band_params p = {.lowest = diagonal, .highest = INT64_MAX};
  return sn__submit(scope, &triangle_class, &p, sizeof p, SN__INPUTS(x));
}

sn_tensor *sn_tril(sn_scope *scope, sn_tensor *x, int64_t diagonal) {
  band_params p = {.lowest = INT64_MIN, .highest = diagonal};
  return sn__submit(scope, &triangle_class, &p, sizeof p, SN__INPUTS(x));
}

sn_tensor *sn_eye(sn_scope *scope, sn_dtype dtype, int64_t rows, int64_t columns, int64_t diagonal) {
  band_params p = {.lowest = diagonal, .highest = diagonal, .rows = rows, .columns = columns, .dtype = dtype};
  return sn__submit(scope, &eye_class, &p, sizeof p, NULL, 0);
}
