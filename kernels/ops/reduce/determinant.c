/* Gaussian elimination with partial pivoting, in f64 in the workspace. A unit is a matrix, and each stage
 * clears a few of its columns. */
#include "kernels/dispatch/cast.h"
#include "kernels/ops/reduce/reduce.h"

#include <math.h>

enum { STAGE_CYCLES = 300000, LARGEST_EXPONENT = 4096 };

typedef struct determinant_plan {
  int64_t side, columns_per_stage;
} determinant_plan;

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
  int64_t area = sn__max(1, d->side * d->side);
  d->columns_per_stage = sn__max(1, sn__min(d->side, STAGE_CYCLES / area));
  op->workspace_bytes = (x->count + 1) * (int64_t)sizeof(double);
  op->flops = 2.0 / 3 * (double)x->count * (double)d->side;
  sn__op_stage(op, op->out[0].count, 100 + (double)(area * d->columns_per_stage));
  sn__op_repeat_stage(op, sn__max(1, sn__ceil_div(d->side, d->columns_per_stage)));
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

static void clear_column(double *a, int64_t n, int64_t k) {
  const double *pivot = a + k * n;
  for (int64_t i = k + 1; i < n; i++) {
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

static void run(const sn__tile *tile) {
  const sn__op *op = tile->op;
  const determinant_plan *d = op->state;
  sn_dtype dtype = op->in[0].dtype;
  int64_t n = d->side, element = (int64_t)sn_dtype_size(dtype);
  int64_t first = tile->stage * d->columns_per_stage, end = sn__min(first + d->columns_per_stage, n);
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    double *a = (double *)tile->workspace + unit * n * n;
    if (first == 0)
      sn__convert(op->isa, a, SN_F64, (const char *)tile->in[0] + unit * n * n * element, dtype, n * n);
    for (int64_t k = first; k < end; k++) {
      choose_pivot(a, n, k);
      clear_column(a, n, k);
    }
    if (end < n) continue;
    double determinant = diagonal_product(a, n);
    sn__convert(op->isa, (char *)tile->out[0] + unit * element, dtype, &determinant, SN_F64, 1);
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
