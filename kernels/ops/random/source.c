#include "kernels/ops/random/source.h"
#include "memory/scope.h"

sn_tensor *sn__random_submit(sn_scope *scope, sn_rng *rng, const sn__op_class *cls, sn__random_source *source,
                             size_t params_size, sn_tensor *const *inputs, int input_count,
                             sn_tensor **outputs, int output_count) {
  if (!rng) return sn__scope_reject(scope, SN_ERROR_ARGUMENT, "%s: rng is NULL", cls->name);
  source->rng = *rng;
  /* A run's key will replace both of those. The odd factor keeps the streams of nearby seeds apart. */
  if (scope && scope->base->recorder) source->stream = rng->seed * 0x9e3779b97f4a7c15U + rng->counter;
  if (!sn__submit_many(scope, cls, source, params_size, inputs, input_count, outputs, output_count))
    return NULL;
  rng->counter++;
  return outputs[0];
}

sn__random_key sn__random_tile_key(const sn__tile *tile) {
  const sn__random_source *source = tile->op->params;
  const uint64_t *key = tile->in[0];
  return (sn__random_key){.seed = key ? key[0] : source->rng.seed,
                          .stream = source->stream,
                          .counter = key ? key[1] : source->rng.counter};
}

void sn__random_unit_f64(double *to, sn__isa isa, const sn__random_key *key, int64_t block, int attempt) {
  uint32_t high[SN__RANDOM_BLOCK], low[SN__RANDOM_BLOCK];
  sn__random_kernels_for(isa)->words(high, key, block, 2 * attempt);
  sn__random_kernels_for(isa)->words(low, key, block, 2 * attempt + 1);
  for (int i = 0; i < SN__RANDOM_BLOCK; i++)
    to[i] = ((double)((int64_t)high[i] << 20 | low[i] >> 12) + 0.5) * 0x1p-52;
}
