#include "model/passes/int8/rewrites.h"

/* Between these, the quotient of two scales and its product with any sum stay far inside the range of f32. */
#define LEAST_SCALE 0x1p-40
#define GREATEST_SCALE 0x1p40

bool sn__read_quantiser(sn_tensor *scale, sn_tensor *zero, sn__quantiser *quantiser) {
  double value;
  if (!sn__is_scalar(scale, &value) || value < LEAST_SCALE || value > GREATEST_SCALE) return false;
  quantiser->scale = (float)value;
  quantiser->zero = 0;
  if (!zero) return true;
  const void *code =
      zero->count == 1 && sn__dtype_in(zero->dtype, SN__CODE_TYPES) ? sn__constant_data(zero) : NULL;
  if (code) quantiser->zero = sn__code_at(code, zero->dtype, 0);
  return code != NULL;
}

bool sn__match_quantiser(const sn__node *node, sn__quantiser *quantiser) {
  if (!node || (node->op->cls != &sn__quantise_class && node->op->cls != &sn__dequantise_class)) return false;
  const sn__quantise_params *params = node->op->params;
  const bool quantises = node->op->cls == &sn__quantise_class;
  const sn_tensor *x = node->in[SN__QUANTISE_X], *y = node->out[0];
  quantiser->dtype = (quantises ? y : x)->dtype;
  return (quantises ? x : y)->dtype == SN_F32 && sn__dtype_in(quantiser->dtype, SN__CODE_TYPES) &&
         !params->bits && !params->precision &&
         sn__read_quantiser(node->in[SN__QUANTISE_SCALE], node->in[SN__QUANTISE_ZERO], quantiser);
}

sn_tensor *sn__codes_of(const sn__graph *graph, const sn_tensor *x, sn__quantiser *quantiser) {
  const sn__node *node = sn__producer(graph, x, &sn__dequantise_class);
  return sn__match_quantiser(node, quantiser) ? node->in[SN__QUANTISE_X] : NULL;
}

sn_tensor *sn__dequantise_like(sn__graph *graph, const sn__node *node, sn_tensor *codes) {
  if (!codes) return NULL;
  const sn__op_class *cls = codes->buffer ? &sn__dequantise_folded_class : &sn__dequantise_class;
  return sn__submit(&graph->scope, cls, node->op->params, node->op->params_size,
                    SN__INPUTS(codes, node->in[SN__QUANTISE_SCALE], node->in[SN__QUANTISE_ZERO]));
}

sn_tensor *sn__with_codes_folded(sn__graph *graph, sn_tensor *x) {
  const sn__node *node = sn__producer(graph, x, &sn__dequantise_class);
  if (!node) return x;
  for (int i = 0; i < SN__QUANTISE_INPUTS; i++)
    if (node->in[i] && !node->in[i]->buffer) return x;
  return sn__dequantise_like(graph, node, node->in[SN__QUANTISE_X]);
}
