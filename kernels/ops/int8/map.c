/* The elementwise ops on codes: a table, and a function of two operands between their quantisers. */
#include "kernels/dispatch/broadcast.h"
#include "kernels/ops/int8/int8.h"
#include "kernels/simd/int8_map.h"

/* Elements to a unit. Rows that are shorter go to the kernel several at a time. */
enum { UNIT = 1024 };

static bool plan_lookup(sn__op *op) {
  const sn__code_table *table = op->params;
  if (!sn__op_expect_type(op, 0, "x", SN__CODE_TYPES) || !sn__op_output(op, 0, table->dtype, op->in[0].shape))
    return false;
  sn__op_stage(op, sn__ceil_div(op->in[0].count, UNIT), 0.4 * UNIT);
  return true;
}

static void run_lookup(const sn__tile *tile) {
  const sn__code_table *table = tile->op->params;
  const int64_t begin = tile->begin * UNIT, count = sn__min(tile->end * UNIT, tile->op->in[0].count) - begin;
  sn__int8_map_kernels_for(tile->op->isa)
      ->look_up((uint8_t *)tile->out[0] + begin, (const uint8_t *)tile->in[0] + begin, 1, count, count,
                table->entries);
}

const sn__op_class sn__lookup_class = {
    .name = "lookup", .flags = SN__OP_ELEMENTWISE, .plan = plan_lookup, .run = run_lookup};

typedef struct binary {
  /* Over the elements; or over the rows, if those are short. */
  sn__walk walk;
  int64_t columns; /* of a short row, or 0 */
  bool repeats[2];
  int64_t unit, count; /* places of the walk */
} binary;

static const char *binary_name(sn_binary_op code) {
  switch (code) {
  case SN_BINARY_ADD: return "quantised_add";
  case SN_BINARY_SUB: return "quantised_sub";
  case SN_BINARY_MUL: return "quantised_mul";
  default: return "quantised_prelu";
  }
}

static bool plan_binary(sn__op *op) {
  const sn__int8_binary_params *p = op->params;
  binary *s = op->state;
  sn_shape shape = op->in[0].shape;
  op->name = binary_name(p->op);
  if (!sn__op_expect_type(op, 0, "a", SN__TYPE(p->a.dtype)) ||
      !sn__op_expect_type(op, 1, "b", SN__TYPE(p->b.dtype)) ||
      !sn__broadcast_shape(op, &shape, &op->in[1].shape) || !sn__op_output(op, 0, p->result.dtype, shape))
    return false;
  if (!op->out[0].count) return true;
  sn__walk_init(&s->walk, &shape, 2);
  for (int i = 0; i < 2; i++) sn__broadcast_strides(&op->in[i].shape, &shape, s->walk.strides[i]);
  sn__walk_merge(&s->walk);
  for (int i = 0; i < 2; i++) s->repeats[i] = sn__walk_step(&s->walk, i) == 0;
  s->unit = UNIT;
  s->count = op->out[0].count;
  if (s->walk.rank > 1 && s->walk.dims[s->walk.rank - 1] <= UNIT) {
    s->walk.rank--;
    s->columns = s->walk.dims[s->walk.rank];
    s->unit /= s->columns;
    s->count /= s->columns;
  }
  sn__op_stage(op, sn__ceil_div(s->count, s->unit), 0.5 * UNIT);
  return true;
}

static sn__coded_operand operand_at(const sn__tile *tile, int index, sn__quantiser quantiser,
                                    const sn__run *run) {
  const binary *s = tile->op->state;
  return (sn__coded_operand){.data = (const char *)tile->in[index] +
                                     run->offsets[index] * (quantiser.dtype == SN_F32 ? 4 : 1),
                             .stride = sn__walk_step(&s->walk, index),
                             .repeats = s->repeats[index],
                             .quantiser = quantiser};
}

static void run_binary(const sn__tile *tile) {
  const sn__int8_binary_params *p = tile->op->params;
  const binary *s = tile->op->state;
  sn__combination task = {
      .op = p->op, .bounds = sn__steps_within(p->result, p->low, p->high), .y_quantiser = p->result};
  const int64_t end = sn__min(tile->end * s->unit, s->count);
  for (sn__run run = sn__run_first(&s->walk, tile->begin * s->unit, end); run.count;
       sn__run_next(&s->walk, &run)) {
    task.rows = s->columns ? run.count : 1;
    task.columns = s->columns ? s->columns : run.count;
    task.a = operand_at(tile, 0, p->a, &run);
    task.b = operand_at(tile, 1, p->b, &run);
    task.y = (uint8_t *)tile->out[0] + run.index * sn__max(s->columns, 1);
    sn__int8_map_kernels_for(tile->op->isa)->combine(&task);
  }
}

const sn__op_class sn__int8_binary_class = {.name = "quantised_binary",
                                            .flags = SN__OP_ELEMENTWISE,
                                            .state_size = sizeof(binary),
                                            .plan = plan_binary,
                                            .run = run_binary};
