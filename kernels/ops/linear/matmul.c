#include "kernels/ops/linear/product.h"
#include "kernels/ops/movement/movement.h"
#include "kernels/simd/activation.h"

#include <math.h>

static const char *input_name(const sn__op *op, int index) {
  static const char *const names[] = {"a", "b", "bias", "residual", "slope"};
  static const char *const dense_names[] = {"x", "weights"};
  const bool is_dense = ((const sn__matmul_params *)op->params)->dense;
  return is_dense && index <= SN__MATMUL_B ? dense_names[index] : names[index];
}

static bool check_types(sn__op *op, const sn__matmul_params *params) {
  for (int i = 0; i < SN__MATMUL_INPUTS; i++) {
    const sn__operand *x = &op->in[i];
    if (!sn__op_expect_type(op, i, input_name(op, i), params->dense ? SN__FLOATS : SN__NUMBERS)) return false;
    if (x->dtype && x->dtype != op->in[0].dtype)
      return sn__reject(op, SN_ERROR_TYPE, "%s is %s but %s is %s", input_name(op, 0),
                        sn_dtype_name(op->in[0].given), input_name(op, i), sn_dtype_name(x->given));
  }
  const sn_dtype dtype = op->in[0].dtype;
  const char *fault = sn__activation_fault(params->activation);
  const bool activates = params->activation.op != SN_UNARY_IDENTITY, sloped = op->in[SN__MATMUL_SLOPE].dtype;
  if (fault) return sn__reject(op, SN_ERROR_ARGUMENT, "%s", fault);
  if (activates && sloped)
    return sn__reject(op, SN_ERROR_ARGUMENT, "give an activation or a slope, not both");
  if ((activates || sloped) && dtype != SN_F32)
    return sn__reject(op, SN_ERROR_TYPE, "a product of %s takes no activation", sn_dtype_name(dtype));
  if (sn__dtype_in(dtype, SN__INTEGERS) &&
      !(fabs(params->alpha) < 0x1p63 && params->alpha == trunc(params->alpha)))
    return sn__reject(op, SN_ERROR_ARGUMENT, "alpha must be a whole number for %s, and is %g",
                      sn_dtype_name(dtype), params->alpha);
  return true;
}

/* An operand as a batch of matrices, after any transposition. */
typedef struct matrices {
  sn_shape batch;
  int64_t rows, columns, row_stride, column_stride;
} matrices;

static matrices transposed(matrices m) {
  return (matrices){.batch = m.batch,
                    .rows = m.columns,
                    .columns = m.rows,
                    .row_stride = m.column_stride,
                    .column_stride = m.row_stride};
}

static matrices as_matrices(const sn_shape *shape, bool is_transposed, bool vector_is_row) {
  const int rank = shape->rank;
  const int64_t last = shape->dims[rank - 1];
  matrices m = {.batch = *shape,
                .rows = rank > 1 ? shape->dims[rank - 2] : 1,
                .columns = last,
                .row_stride = last,
                .column_stride = 1};
  m.batch.rank = rank > 1 ? rank - 2 : 0;
  if (rank == 1) is_transposed = !vector_is_row;
  return is_transposed ? transposed(m) : m;
}

/* Declares the result, whose leading axes are `batch`, and checks what is added to it. */
static bool declare_result(sn__op *op, const matrices *a, const matrices *b, sn_shape *batch) {
  if (a->columns != b->rows)
    return sn__reject(op, SN_ERROR_SHAPE, "%s (%s) has an inner size of %" PRId64 " but %s (%s) has %" PRId64,
                      input_name(op, 0), sn__shape_text(&op->in[0].shape).text, a->columns, input_name(op, 1),
                      sn__shape_text(&op->in[1].shape).text, b->rows);
  *batch = a->batch;
  if (!sn__broadcast_shape(op, batch, &b->batch)) return false;
  sn_shape shape = *batch;
  if (op->in[SN__MATMUL_A].shape.rank > 1) shape.dims[shape.rank++] = a->rows;
  if (op->in[SN__MATMUL_B].shape.rank > 1) shape.dims[shape.rank++] = b->columns;

  sn_dtype dtype = op->in[0].given;
  for (int i = 1; i < SN__MATMUL_INPUTS; i++)
    if (op->in[i].dtype && op->in[i].given != dtype) dtype = SN_F32;
  if (!sn__op_output(op, 0, dtype, shape)) return false;

  for (int i = SN__MATMUL_BIAS; i <= SN__MATMUL_RESIDUAL; i++)
    if (op->in[i].dtype && !sn__broadcasts_to(&op->in[i].shape, &shape))
      return sn__reject(op, SN_ERROR_SHAPE, "%s is %s, which does not broadcast to the result, %s",
                        input_name(op, i), sn__shape_text(&op->in[i].shape).text,
                        sn__shape_text(&shape).text);
  const sn__operand *residual = &op->in[SN__MATMUL_RESIDUAL];
  if (residual->dtype && !((const sn__matmul_params *)op->params)->dense &&
      !sn__shape_equal(&residual->shape, &shape))
    return sn__reject(op, SN_ERROR_SHAPE, "the residual is %s, but the result is %s",
                      sn__shape_text(&residual->shape).text, sn__shape_text(&shape).text);
  const sn__operand *slope = &op->in[SN__MATMUL_SLOPE];
  if (slope->dtype && slope->count != 1 && slope->count != b->columns)
    return sn__reject(op, SN_ERROR_SHAPE, "slope has %" PRId64 " elements for %" PRId64 " outputs",
                      slope->count, b->columns);
  return true;
}

/* Has `run` see an operand with its columns adjacent in memory, as the kernels need. */
static bool make_row_major(sn__op *op, int index, matrices *m) {
  if (m->column_stride != 1 && m->columns > 1 && m->rows > 0) {
    sn_axes perm = {.count = op->in[index].shape.rank};
    for (int i = 0; i < perm.count; i++) perm.axes[i] = i < perm.count - 2 ? i : 2 * perm.count - 3 - i;
    if (!sn__op_pack(op, index, &sn__transpose_class, &perm, sizeof perm)) return false;
    m->row_stride = m->columns;
  }
  m->column_stride = 1;
  return true;
}

/* Fills in the walk's strides for bias or residual, along the batch and then the rows. */
static void place_addend(const sn__op *op, sn__product *p, int index, int batch_rank) {
  int64_t *strides = p->batch.strides[index], along[SN_MAX_RANK] = {0};
  if (op->in[index].dtype) sn__broadcast_strides(&op->in[index].shape, &op->out[0].shape, along);
  int axis = 0;
  for (; axis < batch_rank; axis++) strides[axis] = along[axis];
  const int64_t down = op->in[SN__MATMUL_A].shape.rank > 1 ? along[axis++] : 0;
  const int64_t across = op->in[SN__MATMUL_B].shape.rank > 1 ? along[axis] : 0;
  const bool swapped = p->a != SN__MATMUL_A;
  strides[batch_rank] = swapped ? across : down;
  p->column_strides[index] = p->columns == 1 ? 1 : swapped ? down : across;
}

/* Walks the batch and the rows together, so that batches that share one B become more rows. */
static void place_operands(const sn__op *op, sn__product *p, sn_shape batch, const matrices *a,
                           const matrices *b) {
  const int rank = batch.rank;
  sn_shape with_rows = batch;
  with_rows.dims[with_rows.rank++] = a->rows;
  sn__walk *walk = &p->batch;
  sn__walk_init(walk, &with_rows, SN__PRODUCT_OPERANDS);
  sn__broadcast_strides(&a->batch, &batch, walk->strides[SN__MATMUL_A]);
  sn__broadcast_strides(&b->batch, &batch, walk->strides[SN__MATMUL_B]);
  for (int axis = 0; axis < rank; axis++) walk->strides[SN__MATMUL_A][axis] *= a->rows * a->columns;
  walk->strides[SN__MATMUL_A][rank] = a->row_stride;
  walk->strides[SN__MATMUL_B][rank] = 0;
  place_addend(op, p, SN__MATMUL_BIAS, rank);
  place_addend(op, p, SN__MATMUL_RESIDUAL, rank);
  sn__walk_merge(walk);

  p->rows = 1;
  if (sn__walk_step(walk, SN__MATMUL_B) == 0) {
    for (int i = 0; i < SN__PRODUCT_OPERANDS; i++) p->row_strides[i] = sn__walk_step(walk, i);
    p->rows = walk->dims[--walk->rank];
  }
  p->batches = op->out[0].count / (p->rows * p->columns);
  p->b_matrices = sn__shape_product(&b->batch, 0, b->batch.rank);
  p->b_depth_stride = b->row_stride;
  p->column_strides[SN__MATMUL_B] = b->column_stride;
}

static bool plan(sn__op *op) {
  const sn__matmul_params *params = op->params;
  sn__product *p = op->state;
  if (params->dense) op->name = "dense";
  if (!check_types(op, params)) return false;
  for (int i = SN__MATMUL_A; i <= SN__MATMUL_B; i++)
    if (op->in[i].shape.rank == 0)
      return sn__reject(op, SN_ERROR_SHAPE, "%s is a scalar, and needs an axis", input_name(op, i));
  matrices a = as_matrices(&op->in[SN__MATMUL_A].shape, params->transpose_a, true);
  matrices b = as_matrices(&op->in[SN__MATMUL_B].shape, params->transpose_b, false);
  sn_shape batch;
  if (!declare_result(op, &a, &b, &batch)) return false;
  if (op->out[0].count == 0) return true;

  /* One column would fill one lane of each vector, so a matrix times a vector is done as its transpose. */
  *p = (sn__product){.dtype = op->in[0].dtype, .depth = a.columns, .a = SN__MATMUL_A, .b = SN__MATMUL_B};
  if (p->dtype == SN_F32 && b.columns == 1 && a.rows > 1) {
    const matrices vector = transposed(b);
    b = transposed(a);
    a = vector;
    p->a = SN__MATMUL_B;
    p->b = SN__MATMUL_A;
  }
  if (!make_row_major(op, p->a, &a) || (p->dtype != SN_F32 && !make_row_major(op, p->b, &b))) return false;
  p->columns = b.columns;
  place_operands(op, p, batch, &a, &b);
  op->takes_pitch = p->a == SN__MATMUL_A && op->in[SN__MATMUL_B].shape.rank > 1;
  op->flops = 2 * (double)op->out[0].count * (double)p->depth;
  return sn__product_plan(op, p);
}

const sn__op_class sn__matmul_class = {
    .name = "matmul",
    .flags = SN__OP_WIDENS | SN__OP_IS_PRODUCT,
    .optional_inputs = SN__BIT(SN__MATMUL_BIAS) | SN__BIT(SN__MATMUL_RESIDUAL) | SN__BIT(SN__MATMUL_SLOPE),
    .state_size = sizeof(sn__product),
    .plan = plan,
    .run = sn__product_run,
};

sn_tensor *sn_matmul(sn_scope *scope, sn_tensor *a, sn_tensor *b, const sn_matmul_options *options) {
  sn_matmul_options o;
  if (!sn__scope_options(scope, "matmul", &o, sizeof o, options)) return NULL;
  const sn__matmul_params params = {
      .transpose_a = o.transpose_a, .transpose_b = o.transpose_b, .alpha = o.alpha == 0 ? 1 : o.alpha};
  return sn__submit(scope, &sn__matmul_class, &params, sizeof params, SN__INPUTS(a, b, NULL, NULL, NULL));
}

sn_tensor *sn_dense(sn_scope *scope, sn_tensor *x, sn_tensor *weights, sn_tensor *bias,
                    const sn_dense_options *options) {
  sn_dense_options o;
  if (!sn__scope_options(scope, "dense", &o, sizeof o, options)) return NULL;
  const sn__matmul_params params = {
      .transpose_b = o.transpose_weights, .dense = true, .alpha = 1, .activation = o.activation};
  return sn__submit(scope, &sn__matmul_class, &params, sizeof params,
                    SN__INPUTS(x, weights, bias, o.residual, o.slope));
}
