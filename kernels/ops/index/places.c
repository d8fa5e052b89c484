#include "kernels/ops/index/places.h"

/* What all three kinds share. Items are made of the data's axes from `item_axis` on. */
static bool begin(sn__op *op, sn__places *p, int axis, int tuple, int item_axis) {
  const sn__operand *x = &op->in[0];
  int64_t element = (int64_t)sn_dtype_size(x->dtype);
  *p = (sn__places){.count = 1, .axis = axis, .tuple = tuple, .grid_rank = 1, .grid_sizes = {1}};
  p->item = sn__shape_product(&x->shape, item_axis, x->shape.rank) * element;
  sn__shape_strides(&x->shape, p->strides);
  for (int i = 0; i < x->shape.rank; i++) p->strides[i] *= element;
  return sn__op_expect_type(op, 1, "indices", SN__INDICES);
}

/* Adds a faster axis to the grid, merged with the one before where they step as one. */
static void add_grid_axis(sn__places *p, int64_t size, int64_t stride) {
  int last = p->grid_rank - 1;
  p->count *= size;
  if (size == 1) return;
  if (p->grid_sizes[last] == 1 || p->grid_strides[last] == sn__size_mul(size, stride))
    size *= p->grid_sizes[last];
  else
    last = p->grid_rank++;
  p->grid_sizes[last] = size;
  p->grid_strides[last] = stride;
}

static bool append_axes(sn__op *op, sn_shape *to, const sn_shape *from, int first, int end) {
  if (to->rank + end - first > SN_MAX_RANK)
    return sn__reject(op, SN_ERROR_LIMIT, "x is %s and indices is %s, which makes more than %d axes",
                      sn__shape_text(&op->in[0].shape).text, sn__shape_text(&op->in[1].shape).text,
                      SN_MAX_RANK);
  for (int i = first; i < end; i++) to->dims[to->rank++] = from->dims[i];
  return true;
}

static bool reject_shapes(sn__op *op, const char *rule) {
  return sn__reject(op, SN_ERROR_SHAPE, "x is %s and indices is %s, but %s",
                    sn__shape_text(&op->in[0].shape).text, sn__shape_text(&op->in[1].shape).text, rule);
}

bool sn__places_along_axis(sn__op *op, int axis, sn__places *places, sn_shape *picked) {
  const sn_shape *x = &op->in[0].shape, *indices = &op->in[1].shape;
  if (!sn__op_axis(op, axis, x->rank, &axis) || !begin(op, places, axis, 1, axis + 1)) return false;
  add_grid_axis(places, op->in[1].count, 0);
  *picked = SN_SCALAR;
  return append_axes(op, picked, x, 0, axis) && append_axes(op, picked, indices, 0, indices->rank) &&
         append_axes(op, picked, x, axis + 1, x->rank);
}

bool sn__places_of_elements(sn__op *op, int axis, sn__places *places, sn_shape *picked) {
  const sn_shape *x = &op->in[0].shape, *indices = &op->in[1].shape;
  if (!sn__op_axis(op, axis, x->rank, &axis) || !begin(op, places, axis, 1, x->rank)) return false;
  if (indices->rank != x->rank) return reject_shapes(op, "they should have the same rank");
  for (int i = 0; i < x->rank; i++) {
    if (i != axis && indices->dims[i] > x->dims[i])
      return reject_shapes(op, "indices may be larger only along the indexed axis");
    add_grid_axis(places, indices->dims[i], i == axis ? 0 : places->strides[i]);
  }
  *picked = *indices;
  return true;
}

bool sn__places_of_tuples(sn__op *op, int batch_axes, sn__places *places, sn_shape *picked) {
  const sn_shape *x = &op->in[0].shape, *indices = &op->in[1].shape;
  if (indices->rank == 0) return reject_shapes(op, "indices needs an axis for its tuples");
  if (batch_axes < 0 || batch_axes >= indices->rank || batch_axes > x->rank)
    return sn__reject(op, SN_ERROR_ARGUMENT,
                      "there cannot be %d batch axes when x has rank %d and indices has rank %d", batch_axes,
                      x->rank, indices->rank);
  int64_t tuple = indices->dims[indices->rank - 1];
  if (tuple > x->rank - batch_axes)
    return reject_shapes(op, "a tuple has more coordinates than x has axes for it");
  int item_axis = batch_axes + (int)tuple;
  if (!begin(op, places, batch_axes, (int)tuple, item_axis)) return false;
  for (int i = 0; i < indices->rank - 1; i++) {
    if (i < batch_axes && indices->dims[i] != x->dims[i])
      return reject_shapes(op, "their batch axes should agree");
    add_grid_axis(places, indices->dims[i], i < batch_axes ? places->strides[i] : 0);
  }
  *picked = SN_SCALAR;
  return append_axes(op, picked, indices, 0, indices->rank - 1) &&
         append_axes(op, picked, x, item_axis, x->rank);
}

/* A walk over the grid, a row at a time. */
typedef struct walk {
  int64_t place[SN_MAX_RANK];
  int64_t offset;
} walk;

static void begin_walk(walk *w, const sn__places *p, int64_t first) {
  w->offset = 0;
  for (int i = p->grid_rank - 1; i >= 0; i--) {
    w->place[i] = i ? first % p->grid_sizes[i] : first;
    w->offset += w->place[i] * p->grid_strides[i];
    if (i) first /= p->grid_sizes[i];
  }
}

static void next_row(walk *w, const sn__places *p) {
  for (int i = p->grid_rank - 1; i > 0; i--) {
    w->offset += p->grid_strides[i - 1] - w->place[i] * p->grid_strides[i];
    w->place[i] = 0;
    if (++w->place[i - 1] < p->grid_sizes[i - 1]) return;
  }
}

static void find_grid_offsets(const sn__places *p, int64_t first, int64_t count, int64_t *offsets) {
  int last = p->grid_rank - 1;
  walk w = {0};
  begin_walk(&w, p, first);
  for (int64_t i = 0; i < count; next_row(&w, p)) {
    int64_t end = sn__min(count, i + p->grid_sizes[last] - w.place[last]), stride = p->grid_strides[last];
    for (int64_t offset = w.offset; i < end; i++, offset += stride) offsets[i] = offset;
  }
}

bool sn__places_find(const sn__places *places, const sn__tile *tile, int64_t first, int64_t count,
                     int64_t *offsets) {
  const void *indices = tile->in[1];
  bool narrow = tile->op->in[1].dtype == SN_I32;
  int tuple = places->tuple;
  find_grid_offsets(places, first, count, offsets);
  for (int k = 0; k < tuple; k++) {
    int axis = places->axis + k;
    int64_t size = tile->op->in[0].shape.dims[axis], stride = places->strides[axis];
    for (int64_t i = 0, at = first * tuple + k; i < count; i++, at += tuple) {
      int64_t index = sn__index_at(indices, narrow, at);
      int64_t place = index < 0 ? index + size : index;
      if ((uint64_t)place >= (uint64_t)size) {
        sn__tile_fail(tile, SN_ERROR_RANGE,
                      "index %" PRId64 " is out of range for axis %d, which has size %" PRId64, index, axis,
                      size);
        return false;
      }
      offsets[i] += place * stride;
    }
  }
  return true;
}
