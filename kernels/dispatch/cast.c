#include "kernels/dispatch/cast.h"

#include <sennet/ops/cast.h>

/* A unit is long enough that no two tiles write to one cache line. */
enum { UNIT = 256 };

static bool plan_as(sn__op *op, sn_dtype dtype) {
  const sn__operand *x = &op->in[0];
  if (!sn_dtype_size(dtype)) return sn__reject(op, SN_ERROR_TYPE, "%d is not an element type", (int)dtype);
  sn__op_stage(op, sn__ceil_div(x->count, UNIT), UNIT * sn__convert_cycles(op->isa, dtype, x->dtype));
  return sn__op_output(op, 0, dtype, x->shape);
}

static bool plan_cast(sn__op *op) {
  sn_dtype to = *(const sn_dtype *)op->params, from = op->in[0].dtype;
  if (to == SN_F32 && sn__dtype_in(from, SN__HALVES)) op->name = "widen";
  if (from == SN_F32 && sn__dtype_in(to, SN__HALVES)) op->name = "narrow";
  if (!plan_as(op, to)) return false;
  if (to == from) sn__op_view(op, 0);
  return true;
}

static bool plan_copy(sn__op *op) {
  return plan_as(op, op->in[0].dtype);
}

static void run(const sn__tile *tile) {
  const sn__op *op = tile->op;
  const sn__operand *x = &op->in[0];
  sn_dtype to = op->out[0].dtype;
  const size_t begin = (size_t)tile->begin * UNIT;
  sn__convert(op->isa, (char *)tile->out[0] + begin * sn_dtype_size(to), to,
              (const char *)tile->in[0] + begin * sn_dtype_size(x->dtype), x->dtype,
              sn__min(tile->end * UNIT, x->count) - (int64_t)begin);
}

const sn__op_class sn__cast_class = {
    .name = "cast", .flags = SN__OP_ELEMENTWISE | SN__OP_CONVERTS, .plan = plan_cast, .run = run};

const sn__op_class sn__copy_class = {
    .name = "copy", .flags = SN__OP_ELEMENTWISE, .plan = plan_copy, .run = run};

sn_tensor *sn_cast(sn_scope *scope, sn_tensor *x, sn_dtype dtype) {
  return sn__submit(scope, &sn__cast_class, &dtype, sizeof dtype, SN__INPUTS(x));
}

sn_tensor *sn_copy(sn_scope *scope, sn_tensor *x) {
  return sn__submit(scope, &sn__copy_class, NULL, 0, SN__INPUTS(x));
}
