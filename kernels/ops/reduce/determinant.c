/* Gaussian elimination with partial pivoting, in f64 in the workspace.
 *
 * The first stage converts the matrices. After that a unit is a matrix, and each stage clears a few of its
 * columns. Where even one would take too long, a column has two stages: one chooses the pivot, and the other
 * clears the column in bands of rows. */
#include "kernels/dispatch/cast.h"
#include "kernels/ops/reduce/reduce.h"

#include <math.h>

enum {
  STAGE_CYCLES = 300000,  /* for one matrix, at about a cycle for each element and column */
  UNIT_ELEMENTS = 16384,  /* to convert, or in a band: enough to repay a unit */
  LARGEST_EXPONENT = 4096 /* past the range of f64, and within that of an int */
};

typedef struct determinant_plan {
  int64_t side, columns_per_stage;
  int64_t band_rows, bands; /* 0 for a matrix that is cleared whole */
} determinant_plan;

static void add_stages(sn__op *op, determinant_plan *d) {
  const int64_t area = sn__max(1, d->side * d->side), matrices = op->out[0].count;
  d->columns_per_stage = sn__max(1, sn__min(d->side, STAGE_CYCLES / area));
  const int64_t steps = sn__max(1, sn__ceil_div(d->side, d->columns_per_stage));
  sn__op_stage(op, sn__ceil_div(op->in[0].count, UNIT_ELEMENTS),
               (double)sn__min(op->in[0].count, UNIT_ELEMENTS));
  if (area <= STAGE_CYCLES) {
    sn__op_stage(op, matrices, 100 + (double)(area * d->columns_per_stage));
    sn__op_repeat_stage(op, steps);
    return;
  }
  d->band_rows = sn__ceil_div(UNIT_ELEMENTS, d->side);
  d->bands = sn__ceil_div(d->side, d->band_rows);
  sn__op_stage(op, matrices, 10 * (double)d->side);
  sn__op_stage(op, matrices * d->bands, (double)(d->band_rows * d->side));
  sn__op_repeat_stages(op, 2, steps);
}

static bool plan(sn__op *op) {
  const sn__operand *x = &op->in[0];
  determinant_plan *d = op->state;
  sn_shape shape = x->shape;
  if (!sn__op_expect_type(op, 0, "x", SN__FLOATS)) return false;
  if (shape.rank < 2 || shape.dims[shape.rank - 1] != shape.dims[shape.rank - 2])
    return sn__reject(op, SN_ERROR_SHAPE, "x is %s, but should end in square matrices",
                      sn__shape_text(&shape).text);
  d->side = shape.dims[shape.rank - 1];
  shape.rank -= 2;
  shape.dims[shape.rank] = shape.dims[shape.rank + 1] = 0;
  if (!sn__op_output(op, 0, x->given, shape)) return false;
  op->workspace_bytes = (x->count + 1) * (int64_t)sizeof(double);
  op->flops = 2.0 / 3 * (double)x->count * (double)d->side;
  add_stages(op, d);
  return true;
}

/* Brings the largest element of column k to the diagonal. Negating one of the rows keeps the determinant. */
static void choose_pivot(double *a, int64_t n, int64_t k) {
  int64_t best = k;
  for (int64_t i = k + 1; i < n; i++)
    if (fabs(a[i * n + k]) > fabs(a[best * n + k]) || isnan(a[i * n + k])) best = i;
  for (int64_t j = k; j < n && best != k; j++) {
    double displaced = a[k * n + j];
    a[k * n + j] = a[best * n + j];
    a[best * n + j] = -displaced;
  }
}

/* In the rows from `first` up to `end` that are below the pivot. */
static void clear_column(double *a, int64_t n, int64_t k, int64_t first, int64_t end) {
  const double *pivot = a + k * n;
  for (int64_t i = sn__max(first, k + 1); i < sn__min(end, n); i++) {
    double *row = a + i * n, factor = pivot[k] == 0 ? 0 : row[k] / pivot[k];
    for (int64_t j = k + 1; j < n; j++) row[j] -= factor * pivot[j];
  }
}

/* The exponents are summed apart, so that only the result itself can overflow. */
static double diagonal_product(const double *a, int64_t n) {
  double fraction = 1;
  int64_t exponent = 0;
  for (int64_t k = 0; k < n; k++) {
    int own = 0, carried = 0;
    fraction = frexp(fraction * frexp(a[k * n + k], &own), &carried);
    exponent += (int64_t)own + carried;
  }
  return ldexp(fraction, (int)sn__max(-LARGEST_EXPONENT, sn__min(exponent, LARGEST_EXPONENT)));
}

static void convert(const sn__tile *tile, int64_t first) {
  const sn__operand *x = &tile->op->in[0];
  const char *from = (const char *)tile->in[0] + (size_t)first * sn_dtype_size(x->dtype);
  sn__convert(tile->op->isa, (double *)tile->workspace + first, SN_F64, from, x->dtype,
              sn__min(UNIT_ELEMENTS, x->count - first));
}

static void eliminate(const sn__tile *tile, int64_t matrix, int64_t step) {
  const determinant_plan *d = tile->op->state;
  const int64_t n = d->side, first = step * d->columns_per_stage;
  const int64_t end = sn__min(first + d->columns_per_stage, n);
  double *a = (double *)tile->workspace + matrix * n * n;
  for (int64_t k = first; k < end; k++) {
    choose_pivot(a, n, k);
    if (!d->bands) clear_column(a, n, k, 0, n);
  }
  if (end < n) return;
  const sn_dtype dtype = tile->op->out[0].dtype;
  const double determinant = diagonal_product(a, n);
  sn__convert(tile->op->isa, (char *)tile->out[0] + (size_t)matrix * sn_dtype_size(dtype), dtype,
              &determinant, SN_F64, 1);
}

static void clear_band(const sn__tile *tile, int64_t unit, int64_t column) {
  const determinant_plan *d = tile->op->state;
  const int64_t n = d->side, first = unit % d->bands * d->band_rows;
  clear_column((double *)tile->workspace + unit / d->bands * n * n, n, column, first, first + d->band_rows);
}

static void run(const sn__tile *tile) {
  const determinant_plan *d = tile->op->state;
  const int64_t stage = tile->stage - 1, step = d->bands ? stage / 2 : stage;
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    if (tile->stage == 0)
      convert(tile, unit * UNIT_ELEMENTS);
    else if (d->bands && stage % 2)
      clear_band(tile, unit, step);
    else
      eliminate(tile, unit, step);
  }
}

static const sn__op_class determinant_class = {.name = "determinant",
                                               .flags = SN__OP_WIDENS,
                                               .state_size = sizeof(determinant_plan),
                                               .plan = plan,
                                               .run = run};

sn_tensor *sn_determinant(sn_scope *scope, sn_tensor *x) {
  return sn__submit(scope, &determinant_class, NULL, 0, SN__INPUTS(x));
}
