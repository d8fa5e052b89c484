#include "kernels/ops/select/tally.h"

bool sn__tally_plan(sn__op *op, int64_t groups, double cycles_per_group, int64_t rounds) {
  sn__op_stage(op, groups, cycles_per_group);
  sn__op_repeat_stage(op, rounds);
  sn__op_stage(op, 1, (double)(groups + 1));
  return sn__op_output(op, SN__TALLY_STARTS, SN_I64, SN_SHAPE(groups + 1)) &&
         sn__op_output(op, SN__TALLY_TOTAL, SN_I64, SN_SCALAR);
}

void sn__tally_sum(const sn__tile *tile) {
  int64_t *starts = tile->out[SN__TALLY_STARTS], groups = tile->op->out[SN__TALLY_STARTS].count - 1;
  starts[0] = 0;
  for (int64_t group = 0; group < groups; group++) starts[group + 1] += starts[group];
  *(int64_t *)tile->out[SN__TALLY_TOTAL] = starts[groups];
}
