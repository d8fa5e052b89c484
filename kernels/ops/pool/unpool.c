/* Max unpooling is a scatter into zeros. */
#include "kernels/dispatch/axes.h"

#include <sennet/sennet.h>

static bool expand(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  const sn_shape *shape = op->params;
  if (!sn__check_sizes(op, "the shape", shape, 0)) return false;
  if (!sn__shape_equal(&op->in[0].shape, &op->in[1].shape))
    return sn__reject(op, SN_ERROR_SHAPE, "x is %s, but indices is %s", sn__shape_text(&op->in[0].shape).text,
                      sn__shape_text(&op->in[1].shape).text);
  sn_tensor *zeros = sn_reshape(scope, sn_fill(scope, op->in[0].given, *shape, 0), SN_SHAPE(-1));
  sn_tensor *y = sn_scatter_elements(scope, zeros, sn_reshape(scope, inputs[1], SN_SHAPE(-1)),
                                     sn_reshape(scope, inputs[0], SN_SHAPE(-1)), 0, SN_SCATTER_SET);
  outputs[0] = sn_reshape(scope, y, *shape);
  return outputs[0];
}

static const sn__op_class unpool_class = {.name = "max_unpool", .expand = expand};

sn_tensor *sn_max_unpool(sn_scope *scope, sn_tensor *x, sn_tensor *indices, sn_shape shape) {
  return sn__submit(scope, &unpool_class, &shape, sizeof shape, SN__INPUTS(x, indices));
}
