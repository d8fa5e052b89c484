/* The grid of points that an affine map makes of an image's pixels. A unit is a piece of one row, along which
 * each coordinate rises by a constant step. */
#include "kernels/dispatch/axes.h"
#include "kernels/dispatch/cast.h"
#include "kernels/ops/resample/resample.h"

enum { PIECE = 256, MOST_AXES = 3 };

typedef struct grid_params {
  sn_shape size;
  int64_t align_corners;
} grid_params;

static bool plan(sn__op *op) {
  const sn_shape *size = &((const grid_params *)op->params)->size;
  const sn__operand *theta = &op->in[0];
  if (!sn__op_expect_type(op, 0, "theta", SN__FLOATS) || !sn__check_sizes(op, "the size", size, 0))
    return false;
  int axes = size->rank - 2;
  if (axes < 2 || axes > MOST_AXES)
    return sn__reject(op, SN_ERROR_SHAPE, "the size should have 4 or 5 entries, and has %d", size->rank);
  sn_shape matrices = SN_SHAPE(size->dims[0], axes, axes + 1), shape = {axes + 2, {size->dims[0]}};
  if (!sn__shape_equal(&theta->shape, &matrices))
    return sn__reject(op, SN_ERROR_SHAPE, "theta should be %s, and is %s", sn__shape_text(&matrices).text,
                      sn__shape_text(&theta->shape).text);
  for (int i = 1; i <= axes; i++) shape.dims[i] = size->dims[i + 1];
  shape.dims[axes + 1] = axes;
  if (!sn__op_output(op, 0, theta->given, shape)) return false;
  sn__op_stage(op, sn__shape_product(&shape, 0, axes) * sn__ceil_div(shape.dims[axes], PIECE),
               150 + 2 * axes * (double)sn__min(shape.dims[axes], PIECE));
  return true;
}

/* The distance between neighbours on an axis that spans -1 to 1. */
static double spacing(const grid_params *p, int64_t size) {
  return 2 / (double)(p->align_corners ? sn__max(size - 1, 1) : size);
}

static double position(const grid_params *p, int64_t size, int64_t place) {
  if (size == 1) return 0;
  return ((double)place + (p->align_corners ? 0 : 0.5)) * spacing(p, size) - 1;
}

static void write_piece(const sn__tile *tile, int64_t row, int64_t column) {
  const sn__op *op = tile->op;
  const grid_params *p = op->params;
  const int64_t *dims = op->out[0].shape.dims;
  sn_dtype dtype = op->out[0].dtype;
  int axes = p->size.rank - 2;
  int64_t width = dims[axes], count = sn__min(PIECE, width - column), element = (int64_t)sn_dtype_size(dtype);
  /* A point lists its coordinates from the last axis to the first. */
  double point[MOST_AXES] = {position(p, width, column)}, theta[MOST_AXES * (MOST_AXES + 1)];
  int64_t image = row;
  for (int k = 1; k < axes; k++) {
    point[k] = position(p, dims[axes - k], image % dims[axes - k]);
    image /= dims[axes - k];
  }
  int64_t entries = axes * (axes + 1);
  sn__convert(op->isa, theta, SN_F64, (const char *)tile->in[0] + image * entries * element, dtype, entries);

  double piece[PIECE * MOST_AXES];
  for (int c = 0; c < axes; c++) {
    const double *map = theta + c * (axes + 1);
    double start = map[axes], step = map[0] * spacing(p, width);
    for (int k = 0; k < axes; k++) start += map[k] * point[k];
    for (int64_t i = 0; i < count; i++) piece[i * axes + c] = start + (double)i * step;
  }
  char *to = (char *)tile->out[0] + (row * width + column) * axes * element;
  sn__convert(op->isa, to, dtype, piece, SN_F64, count * axes);
}

static void run(const sn__tile *tile) {
  const sn_shape *shape = &tile->op->out[0].shape;
  int64_t pieces = sn__ceil_div(shape->dims[shape->rank - 2], PIECE);
  for (int64_t unit = tile->begin; unit < tile->end; unit++)
    write_piece(tile, unit / pieces, unit % pieces * PIECE);
}

static const sn__op_class grid_class = {
    .name = "affine_grid", .flags = SN__OP_WIDENS, .plan = plan, .run = run};

sn_tensor *sn_affine_grid(sn_scope *scope, sn_tensor *theta, sn_shape size, bool align_corners) {
  grid_params p = {size, align_corners};
  return sn__submit(scope, &grid_class, &p, sizeof p, SN__INPUTS(theta));
}
