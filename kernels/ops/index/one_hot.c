/* One-hot. The first stage turns every element off, and the second turns one on for each index. */
#include "kernels/dispatch/cast.h"
#include "kernels/ops/index/places.h"
#include "kernels/ops/movement/strided.h"

typedef struct one_hot_plan {
  sn__strided fill;
  int64_t inner; /* elements between neighbours along the new axis */
} one_hot_plan;

static bool plan(sn__op *op) {
  const sn__one_hot_params *p = op->params;
  const sn__operand *indices = &op->in[0], *values = &op->in[1];
  one_hot_plan *state = op->state;
  sn_shape shape = indices->shape;
  int axis;
  if (!sn__op_expect_type(op, 0, "indices", SN__NUMBERS)) return false;
  if (values->dtype && values->count != 2)
    return sn__reject(op, SN_ERROR_SHAPE, "values should be two elements, and is %s",
                      sn__shape_text(&values->shape).text);
  if (p->depth < 0)
    return sn__reject(op, SN_ERROR_ARGUMENT, "the depth is %" PRId64 ", which is negative", p->depth);
  if (shape.rank == SN_MAX_RANK)
    return sn__reject(op, SN_ERROR_LIMIT, "indices already has %d axes, which is the limit", SN_MAX_RANK);
  if (!sn__op_axis(op, p->axis, shape.rank + 1, &axis)) return false;
  state->inner = sn__shape_product(&shape, axis, shape.rank);
  for (int i = shape.rank++; i > axis; i--) shape.dims[i] = shape.dims[i - 1];
  shape.dims[axis] = p->depth;
  if (!sn__op_output(op, 0, values->dtype ? values->dtype : SN_F32, shape)) return false;
  if (op->out[0].count == 0) return true;
  sn__strided_plan_fill(op, &state->fill);
  sn__op_stage(op, sn__ceil_div(indices->count, SN__PLACES_BLOCK),
               8 * (double)sn__min(indices->count, SN__PLACES_BLOCK));
  return true;
}

static void turn_on(const sn__tile *tile, const void *on, int64_t first) {
  const sn__op *op = tile->op;
  const sn__one_hot_params *p = op->params;
  sn_dtype dtype = op->in[0].dtype;
  int64_t inner = ((const one_hot_plan *)op->state)->inner;
  int64_t element = (int64_t)sn_dtype_size(op->out[0].dtype);
  int64_t count = sn__min(SN__PLACES_BLOCK, op->in[0].count - first), indices[SN__PLACES_BLOCK];
  int64_t offsets[SN__PLACES_BLOCK];
  sn__convert(op->isa, indices, SN_I64, (const char *)tile->in[0] + (size_t)first * sn_dtype_size(dtype),
              dtype, count);
  /* A u64 that came out negative is only very large. */
  bool wraps = p->wraps && dtype != SN_U64;
  sn__grid grid = {.rows = 1, .item = element};
  for (int64_t i = 0, outer = first / inner, within = first % inner; i < count; i++) {
    int64_t place = indices[i] < 0 && wraps ? indices[i] + p->depth : indices[i];
    if (place >= 0 && place < p->depth)
      offsets[grid.columns++] = ((outer * p->depth + place) * inner + within) * element;
    if (++within == inner) {
      within = 0;
      outer++;
    }
  }
  if (grid.columns) sn__move_kernels_for(op->isa)->scatter(tile->out[0], on, &grid, offsets);
}

static void run(const sn__tile *tile) {
  static const float zero_and_one[] = {0, 1};
  const char *off = tile->in[1] ? tile->in[1] : zero_and_one;
  if (tile->stage == 0) {
    sn__strided_copy(&((const one_hot_plan *)tile->op->state)->fill, tile->out[0], off, tile);
    return;
  }
  for (int64_t unit = tile->begin; unit < tile->end; unit++)
    turn_on(tile, off + sn_dtype_size(tile->op->out[0].dtype), unit * SN__PLACES_BLOCK);
}

const sn__op_class sn__one_hot_class = {.name = "one_hot",
                                        .optional_inputs = SN__BIT(1),
                                        .state_size = sizeof(one_hot_plan),
                                        .plan = plan,
                                        .run = run};

sn_tensor *sn_one_hot(sn_scope *scope, sn_tensor *indices, sn_tensor *values, int64_t depth, int axis) {
  sn__one_hot_params p = {.depth = depth, .axis = axis, .wraps = true};
  return sn__submit(scope, &sn__one_hot_class, &p, sizeof p, SN__INPUTS(indices, values));
}
