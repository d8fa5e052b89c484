/* Keeps the values of a quantised network as 8-bit codes. rewrites.h says how. */
#include "kernels/dispatch/cast.h"
#include "kernels/ops/conv/conv.h"
#include "kernels/simd/activation.h"
#include "model/passes/int8/rewrites.h"

#include <math.h>

/* A quantiser, and the values that it is to be applied to. They are its own input, or a part of that. */
typedef struct target {
  const sn__node *node;
  sn__quantiser quantiser;
  sn_tensor *x;
} target;

static sn_tensor *from_conv(sn__graph *graph, const target *t) {
  sn__int8_draft draft;
  if (sn__uses(graph, t->x) != 1 || !sn__draft_conv(graph, t->x, &draft)) return NULL;
  draft.params.dtype = t->quantiser.dtype;
  draft.in[SN__INT8_Y_SCALE] = t->node->in[SN__QUANTISE_SCALE];
  draft.in[SN__INT8_Y_ZERO] = t->node->in[SN__QUANTISE_ZERO];
  return sn__submit_draft(graph, &draft);
}

/* Whether the node is a op b, for an op that has a kernel, or a * b + c, as a batch norm is. */
static bool match_binary(const sn__graph *graph, sn__node *node, sn_binary_op *code, sn_tensor *in[3]) {
  if (!node || node->op->cls != &sn__binary_class) return false;
  const sn__node *product = sn__as_binary(node, SN_BINARY_ADD)
                                ? sn__as_binary(sn__sole_producer(graph, node->in[0], NULL), SN_BINARY_MUL)
                                : NULL;
  const sn__node *first = product ? product : node;
  *code = *(const sn_binary_op *)first->op->params;
  in[0] = first->in[0];
  in[1] = first->in[1];
  in[2] = product ? node->in[1] : NULL;
  return *code == SN_BINARY_ADD || *code == SN_BINARY_SUB || *code == SN_BINARY_MUL ||
         *code == SN_BINARY_PRELU;
}

static sn_tensor *from_binary(sn__graph *graph, const target *t) {
  sn__int8_binary_params params = {.result = t->quantiser, .low = -INFINITY, .high = INFINITY};
  sn__node *node = sn__sole_producer(graph, t->x, NULL);
  sn_activation activation;
  if (node && sn__op_as_activation(node->op, &activation) &&
      sn__activation_is_clamp(activation, &params.low, &params.high))
    node = sn__sole_producer(graph, node->in[0], NULL);
  sn_tensor *in[3];
  if (!match_binary(graph, node, &params.op, in)) return NULL;
  bool reads_codes = false;
  for (int i = 0; i < 3 && in[i]; i++) {
    sn_tensor *codes = sn__codes_of(graph, in[i], &params.operands[i]);
    reads_codes |= codes != NULL;
    if (!codes) params.operands[i] = (sn__quantiser){.dtype = SN_F32, .scale = 1};
    in[i] = codes ? codes : sn__with_codes_folded(graph, in[i]);
  }
  return reads_codes ? sn__submit(&graph->scope, &sn__int8_binary_class, &params, sizeof params, in, 3)
                     : NULL;
}

static bool is_pool(const sn__node *node, sn__pool_kind kind) {
  return node && (node->op->cls == &sn__pool_class || node->op->cls == &sn__global_pool_class) &&
         ((const sn__pool_params *)node->op->params)->kind == kind;
}

static sn_tensor *from_average(sn__graph *graph, const target *t) {
  const sn__node *pool = sn__sole_producer(graph, t->x, NULL);
  sn__quantiser x;
  sn_tensor *codes = is_pool(pool, SN__POOL_AVERAGE) ? sn__codes_of(graph, pool->in[0], &x) : NULL;
  return codes ? sn__pool_codes(graph, pool, codes, x, t->quantiser) : NULL;
}

static sn_tensor *from_one_op(sn__graph *graph, const target *t) {
  sn_tensor *codes = from_conv(graph, t);
  if (!codes) codes = sn__quantise_by_table(graph, t->node, t->x);
  if (!codes) codes = from_binary(graph, t);
  return codes ? codes : from_average(graph, t);
}

/* Each part is quantised first. One that has the same quantiser already needs no work at all. */
static sn_tensor *from_concat(sn__graph *graph, const target *t) {
  const sn__node *concat = sn__sole_producer(graph, t->x, &sn__concat_class);
  sn__tensor_list parts;
  if (!concat || !sn__list_open(&parts, &graph->scope, (size_t)concat->op->input_count)) return NULL;
  for (int i = 0; i < concat->op->input_count; i++) {
    const target part = {
        .node = t->node, .quantiser = t->quantiser, .x = sn__with_codes_folded(graph, concat->in[i])};
    sn_tensor *in[] = {part.x, t->node->in[SN__QUANTISE_SCALE], t->node->in[SN__QUANTISE_ZERO]};
    if (part.x && part.x->dtype == SN_F32) parts.items[i] = from_one_op(graph, &part);
    if (!parts.items[i]) parts.items[i] = sn__graph_resubmit(graph, t->node, NULL, in);
  }
  sn_tensor *codes = sn__graph_resubmit(graph, concat, NULL, parts.items);
  sn__list_close(&parts);
  return codes;
}

static sn_tensor *quantised_at_once(sn__graph *graph, const sn__node *node) {
  target t = {.node = node, .x = node->in[SN__QUANTISE_X]};
  if (!sn__match_quantiser(node, &t.quantiser)) return NULL;
  sn_tensor *codes = from_one_op(graph, &t);
  return codes ? codes : from_concat(graph, &t);
}

static sn_tensor *rewritten(sn__graph *graph, const sn__node *node) {
  const sn__op_class *cls = node->op->cls;
  if (cls == &sn__quantise_class) return quantised_at_once(graph, node);
  if (cls == &sn__conv_class) return sn__conv_on_codes(graph, node);
  if (cls == &sn__int8_conv_class) return sn__conv_channels_last(graph, node);
  if (cls == &sn__binary_class || cls == &sn__unary_class || cls == &sn__cast_class)
    return sn__join_conv(graph, node);
  if (is_pool(node, SN__POOL_MAX) && sn__dtype_in(node->in[0]->dtype, SN__CODE_TYPES))
    return sn__pool_codes(graph, node, node->in[0], (sn__quantiser){0}, (sn__quantiser){0});
  sn__sink_dequantiser(graph, node);
  return NULL;
}

void sn__pass_int8(sn__graph *graph, sn__node *node) {
  sn__graph_replace(graph, node->out[0], rewritten(graph, node));
}
