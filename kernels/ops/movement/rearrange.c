/* The ops whose result is one strided walk over all of their input: transpose, expand, tile, and the two that
 * trade depth for space. */
#include "kernels/dispatch/axes.h"
#include "kernels/ops/movement/strided.h"

static bool plan_transpose(sn__op *op) {
  const sn_shape *x = &op->in[0].shape;
  sn_axes perm = *(const sn_axes *)op->params;
  unsigned named;
  if (perm.count != x->rank)
    return sn__reject(op, SN_ERROR_ARGUMENT, "x has rank %d, but the permutation has %d axes", x->rank,
                      perm.count);
  if (!sn__resolve_axes(op, &perm, x->rank, &named)) return false;

  sn_shape shape = *x;
  int64_t strides[SN_MAX_RANK] = {0};
  op->in[0].takes_pitch = true;
  sn__operand_strides(&op->in[0], strides);
  sn__permute_list(shape.dims, &perm);
  if (!sn__op_output(op, 0, op->in[0].dtype, shape)) return false;
  sn__box box = {.rank = x->rank};
  for (int i = 0; i < x->rank; i++)
    box.axes[i] = (sn__box_axis){.size = shape.dims[i], .from = strides[perm.axes[i]]};
  sn__strided_plan_dense(op, &box);
  return true;
}

const sn__op_class sn__transpose_class = {
    .name = "transpose", .state_size = sizeof(sn__strided), .plan = plan_transpose, .run = sn__strided_run};

sn_tensor *sn_transpose(sn_scope *scope, sn_tensor *x, sn_axes perm) {
  for (int i = 0; i < perm.count && i < SN_MAX_RANK; i++)
    if (perm.axes[i] < 0 && perm.axes[i] >= -perm.count) perm.axes[i] += perm.count;
  return sn__submit(scope, &sn__transpose_class, &perm, sizeof perm, SN__INPUTS(x));
}

static bool plan_expand(sn__op *op) {
  const sn_shape *x = &op->in[0].shape, *target = op->params;
  if (!sn__check_sizes(op, "the shape", target, 0)) return false;
  sn_shape shape = {.rank = (int)sn__max(x->rank, target->rank)};
  sn__box box = {.rank = shape.rank};
  int64_t stride = 1;
  for (int back = 1; back <= shape.rank; back++) {
    int64_t has = back <= x->rank ? x->dims[x->rank - back] : 1;
    int64_t wants = back <= target->rank ? target->dims[target->rank - back] : 1;
    if (has != wants && has != 1 && wants != 1)
      return sn__reject(op, SN_ERROR_SHAPE, "x is %s, which does not broadcast against %s",
                        sn__shape_text(x).text, sn__shape_text(target).text);
    int i = shape.rank - back;
    shape.dims[i] = has == 1 ? wants : has;
    box.axes[i] = (sn__box_axis){.size = shape.dims[i], .from = has == 1 ? 0 : stride};
    stride *= has;
  }
  if (!sn__op_output(op, 0, op->in[0].dtype, shape)) return false;
  sn__strided_plan_dense(op, &box);
  return true;
}

/* For the ops whose parameter is a shape. */
static bool permute_shape(const sn__op *op, void *params, const sn_axes *perm) {
  sn_shape *shape = params;
  if (shape->rank != perm->count || op->in[0].shape.rank != perm->count) return false;
  sn__permute_list(shape->dims, perm);
  return true;
}

const sn__op_class sn__expand_class = {.name = "expand",
                                       .state_size = sizeof(sn__strided),
                                       .plan = plan_expand,
                                       .run = sn__strided_run,
                                       .permute = permute_shape,
                                       .permuted_inputs = SN__BIT(0)};

sn_tensor *sn_expand(sn_scope *scope, sn_tensor *x, sn_shape shape) {
  return sn__submit(scope, &sn__expand_class, &shape, sizeof shape, SN__INPUTS(x));
}

static bool plan_tile(sn__op *op) {
  const sn_shape *x = &op->in[0].shape, *repeats = op->params;
  if (repeats->rank != x->rank)
    return sn__reject(op, SN_ERROR_SHAPE, "x has rank %d, but there are %d repeats", x->rank, repeats->rank);
  if (!sn__check_sizes(op, "the list of repeats", repeats, 0)) return false;
  sn_shape shape = *x;
  int64_t strides[SN_MAX_RANK];
  sn__shape_strides(x, strides);
  sn__box box = {0};
  for (int i = 0; i < x->rank; i++) {
    shape.dims[i] = sn__size_mul(x->dims[i], repeats->dims[i]);
    box.axes[box.rank++] = (sn__box_axis){.size = repeats->dims[i], .from = 0};
    box.axes[box.rank++] = (sn__box_axis){.size = x->dims[i], .from = strides[i]};
  }
  if (!sn__op_output(op, 0, op->in[0].dtype, shape)) return false;
  sn__strided_plan_dense(op, &box);
  return true;
}

const sn__op_class sn__tile_class = {.name = "tile",
                                     .state_size = sizeof(sn__strided),
                                     .plan = plan_tile,
                                     .run = sn__strided_run,
                                     .permute = permute_shape,
                                     .permuted_inputs = SN__BIT(0)};

sn_tensor *sn_tile(sn_scope *scope, sn_tensor *x, sn_shape repeats) {
  return sn__submit(scope, &sn__tile_class, &repeats, sizeof repeats, SN__INPUTS(x));
}

/* The deep image and the wide one are two orders of the same six axes. */
enum { BATCH, CHANNEL, ROW, COLUMN, BLOCK_ROW, BLOCK_COLUMN, PARTS };
static const uint8_t wide_orders[2][PARTS] = {
    [SN_NCHW] = {BATCH, CHANNEL, ROW, BLOCK_ROW, COLUMN, BLOCK_COLUMN},
    [SN_NHWC] = {BATCH, ROW, BLOCK_ROW, COLUMN, BLOCK_COLUMN, CHANNEL}};
static const uint8_t deep_orders[2][2][PARTS] = {
    [SN_NCHW][SN_BLOCK_DCR] = {BATCH, BLOCK_ROW, BLOCK_COLUMN, CHANNEL, ROW, COLUMN},
    [SN_NCHW][SN_BLOCK_CRD] = {BATCH, CHANNEL, BLOCK_ROW, BLOCK_COLUMN, ROW, COLUMN},
    [SN_NHWC][SN_BLOCK_DCR] = {BATCH, ROW, COLUMN, BLOCK_ROW, BLOCK_COLUMN, CHANNEL},
    [SN_NHWC][SN_BLOCK_CRD] = {BATCH, ROW, COLUMN, CHANNEL, BLOCK_ROW, BLOCK_COLUMN}};

static bool check_block(sn__op *op, const sn__block_params *p) {
  if (p->order != SN_BLOCK_DCR && p->order != SN_BLOCK_CRD)
    return sn__reject(op, SN_ERROR_ARGUMENT, "%d is not an order of blocks", (int)p->order);
  if (!sn__op_expect_layout(op, p->layout)) return false;
  if (p->height < 1 || p->width < 1 || sn__size_mul(p->height, p->width) > SN__MAX_ELEMENTS)
    return sn__reject(op, SN_ERROR_ARGUMENT, "a block cannot be %" PRId64 "x%" PRId64, p->height, p->width);
  if (op->in[0].shape.rank != 4)
    return sn__reject(op, SN_ERROR_SHAPE, "x should have rank 4, and is %s",
                      sn__shape_text(&op->in[0].shape).text);
  return true;
}

/* Declares the result, and gives the sizes of the six axes. */
static bool infer_block(sn__op *op, const sn__block_params *p, int64_t sizes[PARTS]) {
  sn_shape shape = op->in[0].shape;
  int64_t *channels = &shape.dims[p->layout == SN_NCHW ? 1 : 3];
  int64_t *space = &shape.dims[p->layout == SN_NCHW ? 2 : 1];
  int64_t area = p->height * p->width;
  if (p->to_space ? *channels % area : space[0] % p->height || space[1] % p->width)
    return sn__reject(op, SN_ERROR_SHAPE,
                      "x is %s, and its %s do not divide into blocks of %" PRId64 "x%" PRId64,
                      sn__shape_text(&shape).text, p->to_space ? "channels" : "pixels", p->height, p->width);
  sizes[BATCH] = shape.dims[0];
  sizes[CHANNEL] = p->to_space ? *channels / area : *channels;
  sizes[ROW] = p->to_space ? space[0] : space[0] / p->height;
  sizes[COLUMN] = p->to_space ? space[1] : space[1] / p->width;
  sizes[BLOCK_ROW] = p->height;
  sizes[BLOCK_COLUMN] = p->width;
  *channels = sn__size_mul(sizes[CHANNEL], p->to_space ? 1 : area);
  space[0] = sn__size_mul(sizes[ROW], p->to_space ? p->height : 1);
  space[1] = sn__size_mul(sizes[COLUMN], p->to_space ? p->width : 1);
  return sn__op_output(op, 0, op->in[0].dtype, shape);
}

static bool plan_block(sn__op *op) {
  const sn__block_params *p = op->params;
  int64_t sizes[PARTS] = {0}, strides[PARTS], stride = 1;
  op->name = p->to_space ? "depth_to_space" : "space_to_depth";
  if (!check_block(op, p) || !infer_block(op, p, sizes)) return false;

  const uint8_t *wide = wide_orders[p->layout], *deep = deep_orders[p->layout][p->order];
  const uint8_t *from = p->to_space ? deep : wide, *to = p->to_space ? wide : deep;
  for (int i = PARTS - 1; i >= 0; i--) {
    strides[from[i]] = stride;
    stride = sn__size_mul(stride, sizes[from[i]]);
  }
  sn__box box = {.rank = PARTS};
  for (int i = 0; i < PARTS; i++) box.axes[i] = (sn__box_axis){.size = sizes[to[i]], .from = strides[to[i]]};
  sn__strided_plan_dense(op, &box);
  return true;
}

static bool permute_block(const sn__op *op, void *params, const sn_axes *perm) {
  static const int to_other_layout[2][4] = {[SN_NCHW] = {0, 2, 3, 1}, [SN_NHWC] = {0, 3, 1, 2}};
  sn__block_params *p = params;
  for (int i = 0; i < op->in[0].shape.rank; i++)
    if (perm->axes[i] != to_other_layout[p->layout][i]) return false;
  p->layout = p->layout == SN_NCHW ? SN_NHWC : SN_NCHW;
  return true;
}

const sn__op_class sn__block_class = {.name = "depth_and_space",
                                      .state_size = sizeof(sn__strided),
                                      .plan = plan_block,
                                      .run = sn__strided_run,
                                      .permute = permute_block,
                                      .permuted_inputs = SN__BIT(0)};

static sn_tensor *submit_block(sn_scope *scope, sn_tensor *x, int64_t height, int64_t width,
                               const sn_block_options *options, bool to_space) {
  sn_block_options o;
  if (!sn__scope_options(scope, to_space ? "depth_to_space" : "space_to_depth", &o, sizeof o, options))
    return NULL;
  sn__block_params p = {
      .height = height, .width = width, .order = o.order, .layout = o.layout, .to_space = to_space};
  return sn__submit(scope, &sn__block_class, &p, sizeof p, SN__INPUTS(x));
}

sn_tensor *sn_depth_to_space(sn_scope *scope, sn_tensor *x, int64_t block_height, int64_t block_width,
                             const sn_block_options *options) {
  return submit_block(scope, x, block_height, block_width, options, true);
}

sn_tensor *sn_space_to_depth(sn_scope *scope, sn_tensor *x, int64_t block_height, int64_t block_width,
                             const sn_block_options *options) {
  return submit_block(scope, x, block_height, block_width, options, false);
}
