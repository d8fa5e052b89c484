/* Exporters spell x[3] as a Gather, and x[:, 2:6] = y as a ScatterND with a constant index for every element.
 * Constant indices that only walk over a slice become one here. */
#include "kernels/ops/index/index.h"
#include "kernels/ops/movement/movement.h"
#include "model/onnx/import.h"

/* Constant indices, as `count` tuples of coordinates along the axes of the data from `axis` on. */
typedef struct tuples {
  const void *data;
  sn_dtype dtype;
  int64_t count;
  int axis, length;
  sn_shape within;
} tuples;

/* Counted from the start of its axis, or -1 if it is out of range. */
static int64_t coordinate(const tuples *t, int64_t tuple, int k) {
  int64_t at = tuple * t->length + k, size = t->within.dims[t->axis + k];
  int64_t index = sn__index_at(t->data, t->dtype == SN_I32, at);
  if (index < -size || index >= size) return -1;
  return index < 0 ? index + size : index;
}

/* Whether the tuples are the places of a slice, each once and in its row-major order. */
static bool find_slice(const tuples *t, sn__slice_params *slice) {
  if (!t->data || !sn__dtype_in(t->dtype, SN__INDICES) || t->count == 0) return false;
  *slice = (sn__slice_params){.shape = t->within};
  for (int i = 0; i < t->within.rank; i++) slice->steps[i] = 1;
  int64_t period = 1; /* tuples for each place along the axis in hand */
  for (int k = t->length - 1; k >= 0; k--) {
    int64_t first = coordinate(t, 0, k), last = coordinate(t, t->count - 1, k);
    int64_t step = first == last || period >= t->count ? 1 : coordinate(t, period, k) - first;
    int64_t size = step ? (last - first) / step + 1 : 0;
    if (size < 1 || sn__size_mul(size, period) > t->count) return false;
    for (int64_t i = 0, within = 0, along = 0; i < t->count; i++) {
      int64_t place = coordinate(t, i, k);
      if (place < 0 || place != first + along * step) return false;
      if (++within < period) continue;
      within = 0;
      along = along + 1 < size ? along + 1 : 0;
    }
    slice->shape.dims[t->axis + k] = size;
    slice->starts[t->axis + k] = first;
    slice->steps[t->axis + k] = step;
    period *= size;
  }
  return period == t->count;
}

static tuples index_tuples(const sn__import *node, int axis, int length) {
  sn_tensor *indices = node->in[1];
  return (tuples){.data = sn__constant_data(indices),
                  .dtype = sn_tensor_dtype(indices),
                  .count = sn_shape_count(sn_tensor_shape(indices)) / length,
                  .axis = axis,
                  .length = length,
                  .within = sn_tensor_shape(node->in[0])};
}

/* The shape of a gather along a valid axis, whose rank is within the limit. */
static sn_shape gathered_shape(const sn_shape *x, const sn_shape *indices, int axis) {
  sn_shape shape = {0};
  for (int i = 0; i < axis; i++) shape.dims[shape.rank++] = x->dims[i];
  for (int i = 0; i < indices->rank; i++) shape.dims[shape.rank++] = indices->dims[i];
  for (int i = axis + 1; i < x->rank; i++) shape.dims[shape.rank++] = x->dims[i];
  return shape;
}

static void import_gather(sn__import *node) {
  if (!sn__constant_data(node->in[1])) {
    node->out[0] = sn_gather(node->scope, node->in[0], node->in[1], sn__attr_small(node, "axis", 0));
    return;
  }
  sn_shape x = sn_tensor_shape(node->in[0]), indices = sn_tensor_shape(node->in[1]);
  int axis = sn__attr_small(node, "axis", 0);
  if (axis < 0 && axis >= -x.rank) axis += x.rank;
  tuples t = index_tuples(node, axis, 1);
  sn__slice_params slice;
  if (axis >= 0 && axis < x.rank && x.rank - 1 + indices.rank <= SN_MAX_RANK && find_slice(&t, &slice)) {
    sn_tensor *y = sn__submit(node->scope, &sn__slice_class, &slice, sizeof slice, node->in, 1);
    node->out[0] = indices.rank == 1 ? y : sn_reshape(node->scope, y, gathered_shape(&x, &indices, axis));
  } else {
    node->out[0] = sn_gather(node->scope, node->in[0], node->in[1], axis);
  }
}

static void import_gather_elements(sn__import *node) {
  node->out[0] = sn_gather_elements(node->scope, node->in[0], node->in[1], sn__attr_small(node, "axis", 0));
}

static void import_gather_nd(sn__import *node) {
  node->out[0] = sn_gather_nd(node->scope, node->in[0], node->in[1], sn__attr_small(node, "batch_dims", 0));
}

static sn_scatter_op reduction(sn__import *node) {
  return (sn_scatter_op)sn__attr_choice(node, "reduction", "none|add|mul|min|max|mean");
}

static void import_scatter_elements(sn__import *node) {
  int axis = sn__attr_small(node, "axis", 0);
  node->out[0] =
      sn_scatter_elements(node->scope, node->in[0], node->in[1], node->in[2], axis, reduction(node));
}

/* The length of a ScatterND's tuples, or 0 if its shapes do not fit, which the op itself then explains. */
static int tuple_length(const sn__import *node) {
  sn_shape x = sn_tensor_shape(node->in[0]), indices = sn_tensor_shape(node->in[1]);
  sn_shape updates = sn_tensor_shape(node->in[2]);
  int grid_rank = indices.rank - 1;
  if (grid_rank < 0 || indices.dims[grid_rank] > x.rank) return 0;
  int length = (int)indices.dims[grid_rank];
  if (updates.rank != grid_rank + x.rank - length) return 0;
  for (int i = 0; i < updates.rank; i++)
    if (updates.dims[i] != (i < grid_rank ? indices.dims[i] : x.dims[i - grid_rank + length])) return 0;
  return length;
}

static void import_scatter_nd(sn__import *node) {
  sn_scatter_op op = reduction(node);
  int length = op == SN_SCATTER_SET ? tuple_length(node) : 0;
  tuples t = length ? index_tuples(node, 0, length) : (tuples){0};
  sn__slice_params slice;
  node->out[0] = find_slice(&t, &slice)
                     ? sn__submit(node->scope, &sn__paste_class, &slice, sizeof slice,
                                  SN__INPUTS(node->in[0], node->in[2]))
                     : sn_scatter_nd(node->scope, node->in[0], node->in[1], node->in[2], op);
}

static void import_one_hot(sn__import *node) {
  sn__one_hot_params p = {.axis = sn__attr_small(node, "axis", -1), .wraps = node->opset >= 11};
  if (sn__input_ints(node, 1, &p.depth, 1) != 1)
    sn__import_reject(node, SN_ERROR_SHAPE, "depth should be one number");
  node->out[0] =
      sn__submit(node->scope, &sn__one_hot_class, &p, sizeof p, SN__INPUTS(node->in[0], node->in[2]));
}

static void import_compress(sn__import *node) {
  sn_tensor *x = node->in[0];
  if (!sn__attr_has(node, "axis")) x = sn_reshape(node->scope, x, SN_SHAPE(-1));
  node->out[0] = sn_compress(node->scope, x, node->in[1], sn__attr_small(node, "axis", 0));
}

static void import_reverse_sequence(sn__import *node) {
  int time_axis = sn__attr_small(node, "time_axis", 0);
  if (sn__attr_int(node, "batch_axis", 1) != !time_axis)
    sn__import_reject(node, SN_ERROR_ARGUMENT, "batch_axis and time_axis must be 0 and 1, in either order");
  node->out[0] = sn_reverse_sequence(node->scope, node->in[0], node->in[1], time_axis);
}

static void import_unique(sn__import *node) {
  sn_tensor *x = node->in[0], **out = node->out;
  if (!sn__attr_has(node, "axis")) x = sn_reshape(node->scope, x, SN_SHAPE(-1));
  out[0] = sn_unique(node->scope, x, sn__attr_small(node, "axis", 0), &out[1], &out[2], &out[3],
                     SN_OPTIONS(sn_unique_options, .unsorted = !sn__attr_int(node, "sorted", 1)));
}

const sn__onnx_op sn__onnx_index_ops[] = {
    {"Compress", 9, 2, 2, import_compress, "axis"},
    {"Gather", 1, 2, 2, import_gather, "axis"},
    {"GatherElements", 11, 2, 2, import_gather_elements, "axis"},
    {"GatherND", 11, 2, 2, import_gather_nd, ""},
    {"GatherND", 12, 2, 2, import_gather_nd, "batch_dims"},
    {"OneHot", 9, 3, 3, import_one_hot, "axis", SN__BIT(1)},
    {"ReverseSequence", 10, 2, 2, import_reverse_sequence, "batch_axis time_axis"},
    {"Scatter", 9, 3, 3, import_scatter_elements, "axis"},
    {"ScatterElements", 11, 3, 3, import_scatter_elements, "axis"},
    {"ScatterElements", 16, 3, 3, import_scatter_elements, "axis reduction=none|add|mul"},
    {"ScatterElements", 18, 3, 3, import_scatter_elements, "axis reduction=none|add|mul|min|max"},
    {"ScatterElements", 29, 3, 3, import_scatter_elements, "axis reduction=none|add|mul|min|max|mean"},
    {"ScatterND", 11, 3, 3, import_scatter_nd, ""},
    {"ScatterND", 16, 3, 3, import_scatter_nd, "reduction=none|add|mul"},
    {"ScatterND", 18, 3, 3, import_scatter_nd, "reduction=none|add|mul|min|max"},
    {"ScatterND", 29, 3, 3, import_scatter_nd, "reduction=none|add|mul|min|max|mean"},
    {"Unique", 11, 1, 1, import_unique, "axis sorted"},
    {0},
};
