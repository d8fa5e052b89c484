/* Compress is a gather of the places where its condition holds. */
#include "kernels/ops/index/index.h"

#include <sennet/ops/movement.h>
#include <sennet/ops/select.h>

static bool expand_compress(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  const sn_shape *condition = &op->in[1].shape;
  int axis;
  if (!sn__op_axis(op, *(const int *)op->params, op->in[0].shape.rank, &axis) ||
      !sn__op_expect_type(op, 1, "the condition", SN__TYPE(SN_BOOL)))
    return false;
  if (condition->rank != 1)
    return sn__reject(op, SN_ERROR_SHAPE, "the condition should be a vector, and is %s",
                      sn__shape_text(condition).text);
  sn_tensor *kept = sn_squeeze(scope, sn_non_zero(scope, inputs[1]), SN_AXES(0));
  outputs[0] = sn_gather(scope, inputs[0], kept, axis);
  return outputs[0];
}

static const sn__op_class compress_class = {
    .name = "compress", .flags = SN__OP_ANY_SIZE, .expand = expand_compress};

sn_tensor *sn_compress(sn_scope *scope, sn_tensor *x, sn_tensor *condition, int axis) {
  return sn__submit(scope, &compress_class, &axis, sizeof axis, SN__INPUTS(x, condition));
}
