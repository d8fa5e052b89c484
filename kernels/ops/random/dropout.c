#include "kernels/ops/random/source.h"

#include <string.h>

enum { BLOCK = SN__RANDOM_BLOCK };
enum { KEY, X };

static bool plan(sn__op *op) {
  double ratio = ((const sn__dropout_params *)op->params)->ratio;
  const sn__operand *x = &op->in[X];
  if (!sn__op_expect_type(op, X, "x", SN__FLOATS)) return false;
  if (!(ratio >= 0 && ratio < 1))
    return sn__reject(op, SN_ERROR_ARGUMENT, "ratio must be in [0, 1), and is %g", ratio);
  sn__op_stage(op, sn__ceil_div(x->count, BLOCK), BLOCK * 2);
  return sn__op_output(op, 0, x->given, x->shape) &&
         (op->output_count < 2 || sn__op_output(op, 1, SN_BOOL, x->shape));
}

static void run(const sn__tile *tile) {
  const sn__op *op = tile->op;
  const sn__random_kernels *kernels = sn__random_kernels_for(op->isa);
  double ratio = ((const sn__dropout_params *)op->params)->ratio, scale = 1 / (1 - ratio);
  uint32_t threshold = (uint32_t)(ratio * 0x1p32);
  sn__random_key key = sn__random_tile_key(tile);
  for (int64_t block = tile->begin; block < tile->end; block++) {
    int64_t start = block * BLOCK, count = sn__min(BLOCK, op->in[X].count - start);
    uint32_t words[BLOCK];
    uint8_t kept[BLOCK];
    kernels->words(words, &key, block, 0);
    for (int i = 0; i < BLOCK; i++) kept[i] = words[i] >= threshold;
    if (op->output_count > 1) memcpy((uint8_t *)tile->out[1] + start, kept, (size_t)count);
    if (op->in[X].dtype == SN_F64) {
      const double *x = (const double *)tile->in[X] + start;
      double *y = (double *)tile->out[0] + start;
      for (int64_t i = 0; i < count; i++) y[i] = x[i] * (kept[i] * scale);
    } else {
      kernels->drop((float *)tile->out[0] + start, (const float *)tile->in[X] + start, count, words,
                    threshold, (float)scale);
    }
  }
}

const sn__op_class sn__dropout_class = {.name = "dropout",
                                        .flags = SN__OP_WIDENS | SN__OP_DRAWS,
                                        .optional_inputs = SN__BIT(KEY),
                                        .plan = plan,
                                        .run = run};

sn_tensor *sn_dropout(sn_scope *scope, sn_rng *rng, sn_tensor *x, double ratio, sn_tensor **mask) {
  sn__dropout_params params = {.ratio = ratio};
  sn_tensor *results[2] = {NULL, NULL};
  sn__random_submit(scope, rng, &sn__dropout_class, &params.source, sizeof params, SN__INPUTS(NULL, x),
                    results, mask ? 2 : 1);
  if (mask) *mask = results[1];
  return results[0];
}
