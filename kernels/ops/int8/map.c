/* The elementwise ops on codes: a table, and a function of two operands between their quantisers. */
#include "kernels/dispatch/broadcast.h"
#include "kernels/ops/int8/int8.h"
#include "kernels/simd/int8_map.h"

/* Elements to a unit. */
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

enum { OPERANDS = 3 };

typedef struct binary {
  /* Over the elements; or over the rows, if those are short. */
  sn__walk walk;
  int64_t columns; /* of a short row, or 0 */
  bool repeats[OPERANDS];
  int64_t unit, count; /* places of the walk */
  bool swaps;          /* a and b, for the kernel's sake */
  void (*kernel)(const sn__combination *task);
} binary;

static const char *binary_name(sn_binary_op code) {
  switch (code) {
  case SN_BINARY_ADD: return "quantised_add";
  case SN_BINARY_SUB: return "quantised_sub";
  case SN_BINARY_MUL: return "quantised_mul";
  default: return "quantised_prelu";
  }
}

static bool has_dense_codes(const sn__op *op, int index) {
  return op->in[index].dtype != SN_F32 && op->in[index].count == op->out[0].count;
}

static void choose_kernel(const sn__op *op, binary *s) {
  const sn_binary_op code = ((const sn__int8_binary_params *)op->params)->op;
  const sn__int8_map_kernels *kernels = sn__int8_map_kernels_for(op->isa);
  s->swaps = (code == SN_BINARY_ADD || code == SN_BINARY_MUL) && !has_dense_codes(op, 0);
  s->kernel = kernels->combine;
  if (!has_dense_codes(op, s->swaps)) return;
  if (code == SN_BINARY_ADD && has_dense_codes(op, !s->swaps) && !op->in[2].dtype)
    s->kernel = kernels->add_codes;
  else if (s->columns && sn__walk_step(&s->walk, !s->swaps) == 0 && sn__walk_step(&s->walk, 2) == 0)
    s->kernel = kernels->combine_by_column;
}

static bool plan_binary(sn__op *op) {
  static const char *const names[OPERANDS] = {"a", "b", "c"};
  const sn__int8_binary_params *p = op->params;
  binary *s = op->state;
  sn_shape shape = SN_SCALAR;
  op->name = binary_name(p->op);
  for (int i = 0; i < OPERANDS; i++)
    if (!sn__op_expect_type(op, i, names[i], SN__TYPE(p->operands[i].dtype)) ||
        !sn__broadcast_shape(op, &shape, &op->in[i].shape))
      return false;
  if (!sn__op_output(op, 0, p->result.dtype, shape)) return false;
  if (!op->out[0].count) return true;
  sn__walk_init(&s->walk, &shape, OPERANDS);
  for (int i = 0; i < OPERANDS; i++) sn__broadcast_strides(&op->in[i].shape, &shape, s->walk.strides[i]);
  sn__walk_merge(&s->walk);
  for (int i = 0; i < OPERANDS; i++) s->repeats[i] = sn__walk_step(&s->walk, i) == 0;
  s->unit = UNIT;
  s->count = op->out[0].count;
  if (s->walk.rank > 1 && s->walk.dims[s->walk.rank - 1] <= SN__MOST_SHORT_COLUMNS) {
    s->walk.rank--;
    s->columns = s->walk.dims[s->walk.rank];
    s->unit = sn__ceil_div(UNIT, s->columns);
    s->count /= s->columns;
  }
  choose_kernel(op, s);
  sn__op_stage(op, sn__ceil_div(s->count, s->unit), 0.5 * UNIT);
  return true;
}

static sn__coded_operand operand_at(const sn__tile *tile, int index, const sn__run *run) {
  const binary *s = tile->op->state;
  const sn__quantiser quantiser = ((const sn__int8_binary_params *)tile->op->params)->operands[index];
  if (!tile->in[index]) return (sn__coded_operand){0};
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
    task.a = operand_at(tile, s->swaps, &run);
    task.b = operand_at(tile, !s->swaps, &run);
    task.c = operand_at(tile, 2, &run);
    task.y = (uint8_t *)tile->out[0] + run.index * sn__max(s->columns, 1);
    s->kernel(&task);
  }
}

const sn__op_class sn__int8_binary_class = {.name = "quantised_binary",
                                            .flags = SN__OP_ELEMENTWISE,
                                            .optional_inputs = SN__BIT(2),
                                            .state_size = sizeof(binary),
                                            .plan = plan_binary,
                                            .run = run_binary};
