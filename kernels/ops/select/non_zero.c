/* The first op reads x once and leaves a bit for each element. The second turns those into coordinates. Its
 * parameter is the shape of x. */
#include "kernels/ops/select/select.h"
#include "kernels/ops/select/tally.h"
#include "kernels/simd/select.h"

enum { GROUP_WORDS = 64, GROUP = 64 * GROUP_WORDS };

static bool plan_mark(sn__op *op) {
  int64_t count = op->in[0].count;
  return sn__op_output(op, SN__TALLY_CHOICES, SN_U64, SN_SHAPE(sn__ceil_div(count, 64))) &&
         sn__tally_plan(op, sn__ceil_div(count, GROUP), 0.5 * (double)sn__min(count, GROUP), 1);
}

static void run_mark(const sn__tile *tile) {
  if (tile->stage) {
    sn__tally_sum(tile);
    return;
  }
  const sn__operand *x = &tile->op->in[0];
  const sn__select_kernels *kernels = sn__select_kernels_for(tile->op->isa);
  size_t size = sn_dtype_size(x->dtype);
  uint64_t tested = UINT64_MAX >> (64 - 8 * size);
  if (sn__dtype_in(x->dtype, SN__FLOATS)) tested >>= 1; /* -0 is zero too */
  for (int64_t group = tile->begin; group < tile->end; group++) {
    uint64_t *words = (uint64_t *)tile->out[SN__TALLY_CHOICES] + group * GROUP_WORDS;
    const char *elements = (const char *)tile->in[0] + (size_t)group * GROUP * size;
    int64_t count = sn__min(GROUP, x->count - group * GROUP);
    sn__tally_set(tile, group, kernels->mark_non_zero(words, elements, count, size, tested));
  }
}

static bool plan_write(sn__op *op) {
  int rank = ((const sn_shape *)op->params)->rank;
  int64_t total = *(const int64_t *)op->in[SN__TALLY_TOTAL].value;
  int64_t groups = op->in[SN__TALLY_STARTS].count - 1;
  sn__op_stage(op, groups, 2 * GROUP_WORDS + (double)total * (4 + 2 * rank) / (double)sn__max(1, groups));
  return sn__op_output(op, 0, SN_I64, SN_SHAPE(rank, total));
}

/* Moves coordinates on by `distance` elements, and divides only where one passes the end of its axis. */
static inline void advance(int64_t *coordinates, const sn_shape *shape, int64_t distance) {
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    coordinates[axis] += distance;
    if (coordinates[axis] < shape->dims[axis]) return;
    distance = coordinates[axis] / shape->dims[axis];
    coordinates[axis] %= shape->dims[axis];
  }
}

static void run_write(const sn__tile *tile) {
  const sn__op *op = tile->op;
  sn_shape shape = *(const sn_shape *)op->params;
  const uint64_t *words = tile->in[SN__TALLY_CHOICES];
  int64_t *y = (int64_t *)tile->out[0] + ((const int64_t *)tile->in[SN__TALLY_STARTS])[tile->begin];
  int64_t end = sn__min(tile->end * GROUP_WORDS, op->in[SN__TALLY_CHOICES].count);
  int64_t total = op->out[0].shape.dims[1];
  int64_t coordinates[SN_MAX_RANK] = {0}, previous = 0;
  for (int64_t i = tile->begin * GROUP_WORDS; i < end; i++) {
    for (uint64_t word = words[i]; word; word &= word - 1, y++) {
      int64_t element = 64 * i + __builtin_ctzll(word);
      advance(coordinates, &shape, element - previous);
      previous = element;
      for (int axis = 0; axis < shape.rank; axis++) y[axis * total] = coordinates[axis];
    }
  }
}

static const sn__op_class mark_class = {.name = "non_zero.mark", .plan = plan_mark, .run = run_mark};

static const sn__op_class write_class = {
    .name = "non_zero.write", .value_inputs = SN__BIT(SN__TALLY_TOTAL), .plan = plan_write, .run = run_write};

static bool expand(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  sn_tensor *tally[SN__TALLY_RESULTS];
  if (!sn__submit_many(scope, &mark_class, NULL, 0, inputs, 1, tally, SN__TALLY_RESULTS)) return false;
  outputs[0] = sn__submit(scope, &write_class, &op->in[0].shape, sizeof(sn_shape), tally, SN__TALLY_RESULTS);
  return outputs[0];
}

const sn__op_class sn__non_zero_class = {.name = "non_zero", .expand = expand};

sn_tensor *sn_non_zero(sn_scope *scope, sn_tensor *x) {
  return sn__submit(scope, &sn__non_zero_class, NULL, 0, SN__INPUTS(x));
}
