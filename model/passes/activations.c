/* Finds swish, hard swish and gelu where a model spells them as small ops.
 *
 * Each is c * x * gate(x). Exporters put the constant in any place, so the product is flattened first. */
#include "model/passes/match.h"

#include <math.h>

static const sn__unary_params *unary_params(const sn__node *node) {
  return node->op->params;
}

/* What `offset` was added to, to make `y`. */
static sn_tensor *before_offset(const sn__graph *graph, const sn_tensor *y, double offset) {
  double found = 0;
  sn_tensor *x = sn__match_offset(sn__sole_producer(graph, y, NULL), &found);
  return found == offset ? x : NULL;
}

/* The x of clip(x + 3, 0, 6). */
static sn_tensor *before_hard_gate(const sn__graph *graph, const sn_tensor *y) {
  sn__node *node = sn__sole_producer(graph, y, NULL);
  bool clips =
      sn__as_unary(node, SN_UNARY_RELU6) ||
      (sn__as_unary(node, SN_UNARY_CLIP) && unary_params(node)->alpha == 0 && unary_params(node)->beta == 6);
  return clips ? before_offset(graph, node->in[0], 3) : NULL;
}

/* The power to which `y` raises `x`, up to 3, or 0. */
static int power_of(const sn__graph *graph, sn_tensor *y, const sn_tensor *x, double *factor, int depth) {
  if (y != x) y = sn__unscaled(graph, y, factor);
  if (y == x) return 1;
  if (sn__operand_of(graph, y, SN_UNARY_SQUARE) == x) return 2;
  if (sn__operand_of(graph, y, SN_UNARY_CUBE) == x) return 3;
  const sn__node *product =
      depth < 2 ? sn__as_binary(sn__sole_producer(graph, y, NULL), SN_BINARY_MUL) : NULL;
  int left = product ? power_of(graph, product->in[0], x, factor, depth + 1) : 0;
  int right = left ? power_of(graph, product->in[1], x, factor, depth + 1) : 0;
  return right ? left + right : 0;
}

static bool is_multiple(const sn__graph *graph, sn_tensor *y, const sn_tensor *x, int power,
                        double expected) {
  double factor = 1;
  return y && power_of(graph, y, x, &factor, 0) == power && sn__is_about(factor, expected);
}

/* sqrt(2 / pi) * (x + 0.044715 x^3) */
static bool is_gelu_cubic(const sn__graph *graph, sn_tensor *y, const sn_tensor *x) {
  double factor = 1;
  const sn__node *sum =
      sn__as_binary(sn__sole_producer(graph, sn__unscaled(graph, y, &factor), NULL), SN_BINARY_ADD);
  if (!sum || !sn__is_about(factor, M_2_SQRTPI * M_SQRT1_2)) return false;
  int side = sum->in[1] == x;
  return sum->in[side] == x && is_multiple(graph, sum->in[!side], x, 3, 0.044715);
}

static sn_activation gated(const sn__graph *graph, const sn_tensor *x, const sn_tensor *gate, double factor) {
  double slope = 1;
  sn_tensor *logit = sn__operand_of(graph, gate, SN_UNARY_SIGMOID), *centred = before_offset(graph, gate, 1);
  if (logit && sn__is_about(factor, 1) && power_of(graph, logit, x, &slope, 0) == 1)
    return (sn_activation){.op = SN_UNARY_SWISH, .alpha = (float)slope};
  if (sn__operand_of(graph, gate, SN_UNARY_HARD_SIGMOID) == x && sn__is_about(factor, 1)) {
    const sn__unary_params *params = unary_params(sn__producer(graph, gate, NULL));
    if (sn__is_about(params->alpha, 1.0 / 6) && params->beta == 0.5)
      return (sn_activation){.op = SN_UNARY_HARD_SWISH};
  }
  if (before_hard_gate(graph, gate) == x && sn__is_about(factor, 1.0 / 6))
    return (sn_activation){.op = SN_UNARY_HARD_SWISH};
  if (!sn__is_about(factor, 0.5)) return (sn_activation){0};
  if (is_multiple(graph, sn__operand_of(graph, centred, SN_UNARY_ERF), x, 1, M_SQRT1_2))
    return (sn_activation){.op = SN_UNARY_GELU};
  return (sn_activation){.op = is_gelu_cubic(graph, sn__operand_of(graph, centred, SN_UNARY_TANH), x)
                                   ? SN_UNARY_GELU_TANH
                                   : SN_UNARY_IDENTITY};
}

void sn__pass_activations(sn__graph *graph, sn__node *node) {
  double factor = 1;
  sn_tensor *scaled = sn__unscaled(graph, sn__match_scaling(node, &factor), &factor);
  sn_tensor *x = before_hard_gate(graph, scaled);
  /* The hard gates are exact at many points as the model spells them, but the ops multiply by a sixth. */
  const bool must_be_exact = sn__must_be_exact(graph, node->out[0]);
  if (x && sn__is_about(factor, 1.0 / 6) && !must_be_exact) {
    sn__graph_replace(graph, node->out[0], sn_hard_sigmoid(&graph->scope, x, 1.0 / 6, 0.5));
    return;
  }
  const sn__node *product =
      sn__as_binary(scaled ? sn__sole_producer(graph, scaled, NULL) : node, SN_BINARY_MUL);
  if (!product) return;
  sn_tensor *terms[] = {sn__unscaled(graph, product->in[0], &factor),
                        sn__unscaled(graph, product->in[1], &factor)};
  for (int side = 0; side < 2; side++) {
    sn_activation activation = gated(graph, terms[side], terms[!side], factor);
    if (activation.op != SN_UNARY_IDENTITY && !(activation.op == SN_UNARY_HARD_SWISH && must_be_exact))
      sn__graph_replace(graph, node->out[0], sn_activate(&graph->scope, terms[side], activation));
  }
}
