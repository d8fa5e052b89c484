/* Einsum as other ops: each operand loses its diagonals and the labels that only it has, and then pairs are
 * multiplied, the one with the smallest result first. */
#include "kernels/ops/linear/equation.h"

#include <sennet/ops/cast.h>
#include <sennet/ops/linear.h>
#include <sennet/ops/movement.h>
#include <sennet/ops/reduce.h>
#include <string.h>

/* A tensor whose elements are laid out by its labels, whatever its shape says. None of them has size 1. */
typedef struct factor {
  sn_tensor *tensor;
  sn__labels labels;
} factor;

typedef struct contraction {
  sn__op *op;
  sn_scope *scope;
  sn__equation equation;
  factor factors[SN__MAX_EINSUM_OPERANDS];
  int count;
} contraction;

static sn_shape shape_of(const contraction *c, const sn__labels *labels) {
  sn_shape shape = {.rank = labels->count};
  for (int i = 0; i < labels->count; i++) shape.dims[i] = c->equation.sizes[labels->at[i]];
  return shape;
}

static int64_t size_of(const contraction *c, uint64_t set) {
  int64_t size = 1;
  for (; set; set &= set - 1) size = sn__size_mul(size, c->equation.sizes[__builtin_ctzll(set)]);
  return size;
}

/* Appends those of `from` that are in `set`, in their order. */
static void append(sn__labels *to, const sn__labels *from, uint64_t set) {
  for (int i = 0; i < from->count; i++)
    if (set >> from->at[i] & 1) to->at[to->count++] = from->at[i];
}

static bool same_order(const sn__labels *a, const sn__labels *b) {
  return memcmp(a->at, b->at, (size_t)a->count) == 0;
}

static sn_tensor *with_axes(const contraction *c, const factor *f) {
  return sn_reshape(c->scope, f->tensor, shape_of(c, &f->labels));
}

/* Moves the axes into another order. A label that is there twice keeps the order of its axes. */
static void reorder(const contraction *c, factor *f, const sn__labels *order) {
  if (same_order(order, &f->labels)) return;
  sn_axes perm = {.count = order->count};
  unsigned taken = 0;
  for (int i = 0; i < order->count; i++) {
    int axis = 0;
    while (f->labels.at[axis] != order->at[i] || taken & SN__BIT(axis)) axis++;
    taken |= SN__BIT(axis);
    perm.axes[i] = axis;
  }
  *f = (factor){sn_transpose(c->scope, with_axes(c, f), perm), *order};
}

/* With a label's axes last and flattened, the diagonal is a strided slice. */
static void take_diagonal(const contraction *c, factor *f, int label) {
  const uint64_t bit = (uint64_t)1 << label;
  sn__labels others = {0};
  append(&others, &f->labels, ~bit);
  sn__labels order = others;
  append(&order, &f->labels, bit);
  if (order.count - others.count < 2) return;
  reorder(c, f, &order);

  sn_shape flat = shape_of(c, &others);
  int64_t step = 0, length = 1;
  for (int axis = others.count; axis < order.count; axis++) {
    step += length;
    length *= c->equation.sizes[label];
  }
  flat.dims[flat.rank++] = length;
  f->tensor = sn_strided_slice(c->scope, sn_reshape(c->scope, f->tensor, flat),
                               &(sn_axis_slice){-1, 0, length, step}, 1);
  f->labels.count = flat.rank;
}

static void sum_all_but(const contraction *c, factor *f, uint64_t kept) {
  sn_axes axes = {0};
  for (int i = 0; i < f->labels.count; i++)
    if (!(kept >> f->labels.at[i] & 1)) axes.axes[axes.count++] = i;
  if (!axes.count) return;
  factor sum = {.tensor = sn_reduce_sum(c->scope, with_axes(c, f), axes, false)};
  append(&sum.labels, &f->labels, kept);
  *f = sum;
}

/* The labels of the result and of every factor but two. */
static uint64_t needed_without(const contraction *c, int first, int second) {
  uint64_t set = sn__label_set(&c->equation.result);
  for (int i = 0; i < c->count; i++)
    if (i != first && i != second) set |= sn__label_set(&c->factors[i].labels);
  return set;
}

/* Lays a factor out as [batch, rows, columns], or as its transpose if it is like that already. */
static sn_tensor *as_matrices(const contraction *c, factor f, const sn__labels *batch, const sn__labels *rows,
                              const sn__labels *columns, bool *transposed) {
  sn__labels plain = *batch, flipped = *batch;
  append(&plain, rows, UINT64_MAX);
  append(&plain, columns, UINT64_MAX);
  append(&flipped, columns, UINT64_MAX);
  append(&flipped, rows, UINT64_MAX);
  *transposed = same_order(&f.labels, &flipped) && !same_order(&f.labels, &plain);
  if (!*transposed) reorder(c, &f, &plain);
  const int64_t down = size_of(c, sn__label_set(*transposed ? columns : rows));
  const int64_t across = size_of(c, sn__label_set(*transposed ? rows : columns));
  return sn_reshape(c->scope, f.tensor, SN_SHAPE(size_of(c, sn__label_set(batch)), down, across));
}

static bool multiply(const contraction *c, factor a, factor b, uint64_t needed, factor *product) {
  const uint64_t in_a = sn__label_set(&a.labels), in_b = sn__label_set(&b.labels);
  if (__builtin_popcountll((in_a | in_b) & needed) > SN_MAX_RANK)
    return sn__reject(c->op, SN_ERROR_LIMIT, "a partial product would have more than %d axes", SN_MAX_RANK);
  sn__labels batch = {0}, rows = {0}, depth = {0}, columns = {0};
  append(&batch, &a.labels, in_b & needed);
  append(&rows, &a.labels, ~in_b);
  append(&depth, &a.labels, in_b & ~needed);
  append(&columns, &b.labels, ~in_a);
  product->labels = batch;
  append(&product->labels, &rows, UINT64_MAX);
  append(&product->labels, &columns, UINT64_MAX);

  sn_matmul_options options = {.size = sizeof options};
  sn_tensor *x = as_matrices(c, a, &batch, &rows, &depth, &options.transpose_a);
  sn_tensor *y = as_matrices(c, b, &batch, &depth, &columns, &options.transpose_b);
  /* Matmul would do for all three, but spends tens of cycles on each matrix of a batch. */
  if (!depth.count)
    product->tensor = sn_mul(c->scope, x, y);
  else if (rows.count || columns.count)
    product->tensor = sn_matmul(c->scope, x, y, &options);
  else
    product->tensor = sn_pair_reduce(c->scope, SN_PAIR_DOT, sn_flatten(c->scope, x, 1),
                                     sn_flatten(c->scope, y, 1), SN_AXES(1), NULL);
  return product->tensor;
}

static bool multiply_best_pair(contraction *c) {
  int first = 0, second = 1;
  int64_t smallest = INT64_MAX;
  for (int i = 0; i < c->count; i++) {
    for (int j = i + 1; j < c->count; j++) {
      const uint64_t both = sn__label_set(&c->factors[i].labels) | sn__label_set(&c->factors[j].labels);
      const uint64_t kept = both & needed_without(c, i, j);
      const int64_t size = __builtin_popcountll(kept) > SN_MAX_RANK ? INT64_MAX : size_of(c, kept);
      if (size >= smallest) continue;
      smallest = size;
      first = i;
      second = j;
    }
  }
  if (!multiply(c, c->factors[first], c->factors[second], needed_without(c, first, second),
                &c->factors[first]))
    return false;
  c->factors[second] = c->factors[--c->count];
  return true;
}

static bool expand(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  contraction c = {.op = op, .scope = scope, .count = op->input_count};
  sn_dtype dtype = op->in[0].dtype;
  for (int i = 0; i < c.count; i++) {
    if (!sn__op_expect_type(op, i, "an operand", SN__NUMBERS)) return false;
    if (op->in[i].dtype == dtype) continue;
    if (!sn__dtype_in(dtype, SN__SINGLES) || !sn__dtype_in(op->in[i].dtype, SN__SINGLES))
      return sn__reject(op, SN_ERROR_TYPE, "operand 0 is %s but operand %d is %s",
                        sn_dtype_name(op->in[0].dtype), i, sn_dtype_name(op->in[i].dtype));
    dtype = SN_F32;
  }
  if (!sn__equation_read(op, op->params, &c.equation)) return false;
  const sn_shape shape = shape_of(&c, &c.equation.result);
  if (size_of(&c, ((uint64_t)1 << SN__LABELS) - 1) == 0)
    return (outputs[0] = sn_fill(scope, dtype, shape, 0));

  for (int i = 0; i < c.count; i++) {
    factor *f = &c.factors[i];
    /* Halves are rounded once, at the end. */
    f->tensor = sn__dtype_in(op->in[i].dtype, SN__HALVES) ? sn_cast(scope, inputs[i], SN_F32) : inputs[i];
    for (int axis = 0; axis < op->in[i].shape.rank; axis++)
      if (op->in[i].shape.dims[axis] != 1) f->labels.at[f->labels.count++] = c.equation.operands[i].at[axis];
    for (uint64_t set = sn__label_set(&f->labels); set; set &= set - 1)
      take_diagonal(&c, f, __builtin_ctzll(set));
  }
  for (int i = 0; i < c.count; i++) sum_all_but(&c, &c.factors[i], needed_without(&c, i, i));
  while (c.count > 1)
    if (!multiply_best_pair(&c)) return false;

  factor *last = &c.factors[0];
  sn__labels order = {0};
  append(&order, &c.equation.result, sn__label_set(&last->labels));
  reorder(&c, last, &order);
  if (sn__dtype_in(dtype, SN__HALVES)) last->tensor = sn_cast(scope, last->tensor, dtype);
  if (last->tensor == inputs[0]) last->tensor = sn_copy(scope, last->tensor);
  return (outputs[0] = sn_reshape(scope, last->tensor, shape));
}

static const sn__op_class einsum_class = {.name = "einsum", .expand = expand};

sn_tensor *sn_einsum(sn_scope *scope, const char *equation, sn_tensor *const *operands, size_t count) {
  if (!equation || !operands || count < 1)
    return sn__scope_reject(scope, SN_ERROR_ARGUMENT,
                            "einsum: it needs an equation and at least one operand");
  if (count > SN__MAX_EINSUM_OPERANDS)
    return sn__scope_reject(scope, SN_ERROR_LIMIT, "einsum: it takes up to %d operands, and got %zu",
                            SN__MAX_EINSUM_OPERANDS, count);
  return sn__submit(scope, &einsum_class, equation, strlen(equation) + 1, operands, (int)count);
}
