/* Quantising over a tensor's own range. The first stage finds the range of each unit, and the second joins
 * them and writes the codes. A single unit does both at once. */
#include "kernels/ops/quantised/quantise.h"

#include <math.h>

enum {
  SMALL_TENSOR = 16384, /* elements that one thread does in less time than two take to meet twice */
  SHORTEST_UNIT = 4096,
  LONGEST_UNIT = 1 << 19,
  USUAL_UNITS = 64 /* every tile of the second stage reads the range of each */
};

typedef struct dynamic_plan {
  int64_t units, unit_size;
} dynamic_plan;

static bool plan(sn__op *op) {
  dynamic_plan *p = op->state;
  const int64_t count = op->in[0].count;
  if (!sn__op_expect_type(op, 0, "x", SN__SINGLES)) return false;
  p->unit_size = sn__min(sn__round_up(count / USUAL_UNITS + 1, SHORTEST_UNIT), LONGEST_UNIT);
  if (count <= SMALL_TENSOR) p->unit_size = SMALL_TENSOR;
  p->units = sn__max(1, sn__ceil_div(count, p->unit_size));
  const double size = (double)sn__min(count, p->unit_size);
  if (p->units > 1) {
    op->workspace_bytes = p->units * (int64_t)sizeof(sn__range);
    sn__op_stage(op, p->units, 0.5 * size);
  }
  sn__op_stage(op, p->units, 100 + 0.7 * size);
  return sn__op_output(op, SN__QUANTISE_X, SN_U8, op->in[0].shape) &&
         sn__op_output(op, SN__QUANTISE_SCALE, SN_F32, SN_SCALAR) &&
         sn__op_output(op, SN__QUANTISE_ZERO, SN_U8, SN_SCALAR);
}

void sn__cover_range(sn__range range, float *scale, float *zero) {
  *scale = range.high == range.low ? 1 : (range.high - range.low) / UINT8_MAX;
  const float exact = -range.low / *scale;
  *zero = exact > UINT8_MAX ? UINT8_MAX : exact > 0 ? rintf(exact) : 0;
}

static sn__range joined(const sn__range *ranges, int64_t count) {
  sn__range all = ranges[0];
  for (int64_t i = 1; i < count; i++) {
    if (ranges[i].low < all.low) all.low = ranges[i].low;
    if (ranges[i].high > all.high || isnan(ranges[i].high)) all.high = ranges[i].high;
  }
  return all;
}

static void run(const sn__tile *tile) {
  const sn__op *op = tile->op;
  const dynamic_plan *p = op->state;
  const sn__code_kernels *kernels = sn__code_kernels_for(op->isa);
  const float *x = tile->in[0];
  const int64_t count = op->in[0].count;
  sn__range *ranges = tile->workspace;
  if (p->units > 1 && tile->stage == 0) {
    for (int64_t unit = tile->begin; unit < tile->end; unit++)
      ranges[unit] =
          kernels->range(x + unit * p->unit_size, sn__min(p->unit_size, count - unit * p->unit_size));
    return;
  }
  float scale, zero;
  sn__cover_range(p->units > 1 ? joined(ranges, p->units) : kernels->range(x, count), &scale, &zero);
  const sn__coding coding = {.scales = &scale, .zeros = &zero, .dtype = SN_U8, .high = UINT8_MAX};
  const int64_t begin = tile->begin * p->unit_size, end = sn__min(tile->end * p->unit_size, count);
  kernels->quantise((uint8_t *)tile->out[SN__QUANTISE_X] + begin, x + begin, end - begin, &coding);
  if (tile->begin > 0) return;
  *(float *)tile->out[SN__QUANTISE_SCALE] = scale;
  *(uint8_t *)tile->out[SN__QUANTISE_ZERO] = (uint8_t)zero;
}

const sn__op_class sn__quantise_dynamic_class = {.name = "quantise_dynamic",
                                                 .flags = SN__OP_WIDENS,
                                                 .state_size = sizeof(dynamic_plan),
                                                 .plan = plan,
                                                 .run = run};

sn_tensor *sn_quantise_dynamic(sn_scope *scope, sn_tensor *x, sn_tensor **scale, sn_tensor **zero_point) {
  sn_tensor *results[SN__QUANTISE_INPUTS];
  sn__submit_many(scope, &sn__quantise_dynamic_class, NULL, 0, SN__INPUTS(x), results, SN__QUANTISE_INPUTS);
  if (scale) *scale = results[SN__QUANTISE_SCALE];
  if (zero_point) *zero_point = results[SN__QUANTISE_ZERO];
  return results[SN__QUANTISE_X];
}
