#include "tests/reference/linear.h"

#include <math.h>
#include <string.h>

/* The element of `x` at the last of `rank` coordinates, where an axis of size 1 repeats. */
static double broadcast_at(const array *x, const int64_t *coordinates, int rank) {
  int64_t index = 0;
  for (int axis = 0; axis < x->shape.rank; axis++)
    index = index * x->shape.dims[axis] +
            (x->shape.dims[axis] == 1 ? 0 : coordinates[rank - x->shape.rank + axis]);
  return x->data[index];
}

static array swap_last_axes(array x) {
  sn_axes perm = {x.shape.rank, {0, 1, 2, 3, 4, 5, 6, 7}};
  perm.axes[perm.count - 2] = perm.count - 1;
  perm.axes[perm.count - 1] = perm.count - 2;
  return array_transpose(x, perm);
}

static int64_t size_from_end(const array *x, int back) {
  return back <= x->shape.rank ? x->shape.dims[x->shape.rank - back] : 1;
}

array reference_matmul(array a, array b, bool transpose_a, bool transpose_b, double alpha) {
  const bool a_is_vector = a.shape.rank == 1, b_is_vector = b.shape.rank == 1;
  if (a_is_vector)
    a.shape = SN_SHAPE(1, a.count);
  else if (transpose_a)
    a = swap_last_axes(a);
  if (b_is_vector)
    b.shape = SN_SHAPE(b.count, 1);
  else if (transpose_b)
    b = swap_last_axes(b);

  const int rank = a.shape.rank > b.shape.rank ? a.shape.rank : b.shape.rank;
  const int64_t rows = size_from_end(&a, 2), depth = size_from_end(&a, 1), columns = size_from_end(&b, 1);
  sn_shape shape = {rank};
  for (int back = 3; back <= rank; back++)
    shape.dims[rank - back] = size_from_end(size_from_end(&a, back) == 1 ? &b : &a, back);
  shape.dims[rank - 2] = rows;
  shape.dims[rank - 1] = columns;

  array c = array_zeros(a.dtype, shape);
  for (int64_t start = 0; start < c.count; start += columns) {
    int64_t at[SN_MAX_RANK], b_matrix = 0, a_row = 0;
    array_coordinates(&shape, start, at);
    for (int back = rank; back >= 2; back--) {
      a_row = a_row * size_from_end(&a, back) + at[rank - back] % size_from_end(&a, back);
      if (back > 2) b_matrix = b_matrix * size_from_end(&b, back) + at[rank - back] % size_from_end(&b, back);
    }
    for (int64_t k = 0; k < depth; k++)
      for (int64_t j = 0; j < columns; j++)
        c.data[start + j] += alpha * a.data[a_row * depth + k] * b.data[(b_matrix * depth + k) * columns + j];
  }

  c.shape.rank -= 2;
  if (!a_is_vector) c.shape.dims[c.shape.rank++] = rows;
  if (!b_is_vector) c.shape.dims[c.shape.rank++] = columns;
  return c;
}

array reference_add_scaled(array x, array addend, double scale) {
  if (!addend.data) return x;
  array sum = array_zeros(x.dtype, x.shape);
  for (int64_t i = 0; i < x.count; i++) {
    int64_t at[SN_MAX_RANK];
    array_coordinates(&x.shape, i, at);
    sum.data[i] = x.data[i] + scale * broadcast_at(&addend, at, x.shape.rank);
  }
  return sum;
}

enum { LETTERS = 26 };

static void coordinates_of(const char *term, int rank, const int64_t *places, int64_t *coordinates) {
  for (int axis = 0; axis < rank; axis++) coordinates[axis] = places[term[axis] - 'a'];
}

array reference_einsum(const char *equation, const array *operands, int count) {
  int64_t sizes[LETTERS], total = 1;
  for (int letter = 0; letter < LETTERS; letter++) sizes[letter] = 1;
  const char *term = equation, *result = strchr(equation, '>') + 1;
  for (int i = 0; i < count; term += operands[i++].shape.rank + 1)
    for (int axis = 0; axis < operands[i].shape.rank; axis++)
      if (operands[i].shape.dims[axis] != 1) sizes[term[axis] - 'a'] = operands[i].shape.dims[axis];
  for (int letter = 0; letter < LETTERS; letter++) total *= sizes[letter];
  sn_shape shape = {(int)strlen(result)};
  coordinates_of(result, shape.rank, sizes, shape.dims);

  array sums = array_zeros(operands[0].dtype, shape);
  for (int64_t point = 0; point < total; point++) {
    int64_t places[LETTERS], at[SN_MAX_RANK], rest = point;
    for (int letter = 0; letter < LETTERS; rest /= sizes[letter++]) places[letter] = rest % sizes[letter];
    double product = 1;
    term = equation;
    for (int i = 0; i < count; term += operands[i++].shape.rank + 1) {
      coordinates_of(term, operands[i].shape.rank, places, at);
      product *= broadcast_at(&operands[i], at, operands[i].shape.rank);
    }
    coordinates_of(result, shape.rank, places, at);
    sums.data[array_index(&shape, at)] += product;
  }
  return sums;
}
