/* Finds (x - mean) / sqrt(mean((x - mean)^2) + epsilon) over trailing axes, and x / sqrt(mean(x^2) +
 * epsilon). The epilogue pass then takes in the scale and the bias.
 *
 * Over the spatial axes of a convolution's result that is instance norm, which can stay channels-last. */
#include "kernels/ops/conv/conv.h"
#include "kernels/ops/norm/norm.h"
#include "kernels/ops/reduce/reduce.h"
#include "model/passes/match.h"

/* If `y` is a mean over the axes from some axis to the last, which it keeps: that axis. Otherwise -1. */
static int match_mean(const sn__graph *graph, const sn_tensor *y, sn_tensor **x) {
  const sn__node *node = sn__producer(graph, y, &sn__reduce_class);
  const sn__reduce_params *params = node ? node->op->params : NULL;
  if (!params || params->code != SN_REDUCE_MEAN || !params->keep_dims || params->axes.count == 0) return -1;
  *x = node->in[0];
  int rank = (*x)->shape.rank, first = rank - params->axes.count;
  for (int i = 0; i < params->axes.count; i++)
    if ((params->axes.axes[i] + rank) % rank < first) return -1;
  return first;
}

static sn_tensor *match_square(const sn__graph *graph, const sn_tensor *y) {
  sn__node *node = sn__sole_producer(graph, y, NULL);
  bool squares = sn__as_unary(node, SN_UNARY_SQUARE) ||
                 (sn__as_binary(node, SN_BINARY_MUL) && node->in[0] == node->in[1]);
  return squares ? node->in[0] : NULL;
}

/* The x of x - mean(x). Some exporters compute that twice, so two of them are compared by their x. */
static sn_tensor *match_centred(const sn__graph *graph, const sn_tensor *y, int axis) {
  const sn__node *difference = sn__as_binary(sn__producer(graph, y, NULL), SN_BINARY_SUB);
  sn_tensor *x = NULL;
  return difference && match_mean(graph, difference->in[1], &x) == axis && x == difference->in[0] ? x : NULL;
}

/* The x of 1 / x, which PyTorch spells as a division. */
static sn_tensor *match_reciprocal(const sn__graph *graph, const sn_tensor *y) {
  const sn__node *quotient = sn__as_binary(sn__sole_producer(graph, y, NULL), SN_BINARY_DIV);
  if (!quotient) return sn__operand_of(graph, y, SN_UNARY_RECIPROCAL);
  double one = 0;
  const bool inverts = sn__is_scalar(quotient->in[0], &one) && one == 1;
  return inverts && quotient->in[1]->shape.rank == y->shape.rank ? quotient->in[1] : NULL;
}

/* What the node divides by the square root of; and in `numerator`, what it divides. */
static sn_tensor *match_root_division(const sn__graph *graph, sn__node *node, sn_tensor **numerator) {
  if (sn__as_binary(node, SN_BINARY_DIV)) {
    *numerator = node->in[0];
    return sn__operand_of(graph, node->in[1], SN_UNARY_SQRT);
  }
  for (int side = 0; sn__as_binary(node, SN_BINARY_MUL) && side < 2; side++) {
    const sn_tensor *factor = node->in[!side];
    sn_tensor *radicand = sn__operand_of(graph, factor, SN_UNARY_RSQRT);
    if (!radicand) radicand = sn__operand_of(graph, match_reciprocal(graph, factor), SN_UNARY_SQRT);
    *numerator = node->in[side];
    if (radicand) return radicand;
  }
  return NULL;
}

/* Whether a convolution made `x`, or an operand of one of the last `steps` elementwise ops that led to it. */
static bool follows_convolution(const sn__graph *graph, const sn_tensor *x, int steps) {
  const sn__node *node = sn__producer(graph, x, NULL);
  if (!node) return false;
  if (node->op->cls == &sn__conv_class || node->op->cls == &sn__conv_transpose_class) return true;
  for (int i = 0; steps > 0 && node->op->cls->flags & SN__OP_ELEMENTWISE && i < node->op->input_count; i++)
    if (follows_convolution(graph, node->in[i], steps - 1)) return true;
  return false;
}

static sn_tensor *normalised(sn__graph *graph, sn_tensor *x, sn__layer_norm_params params) {
  enum { FIRST_SPATIAL_AXIS = 2, MOST_STEPS = 4 };
  sn_tensor *in[SN__NORM_INPUTS] = {x};
  if (params.rms || params.axis != FIRST_SPATIAL_AXIS || !follows_convolution(graph, x, MOST_STEPS))
    return sn__submit(&graph->scope, &sn__layer_norm_class, &params, sizeof params, in, SN__NORM_INPUTS);
  const sn__channel_norm_params instance = {.samples = 1, .layout = SN_NCHW, .epsilon = params.epsilon};
  return sn__submit(&graph->scope, &sn__channel_norm_class, &instance, sizeof instance, in, SN__NORM_INPUTS);
}

void sn__pass_layer_norm(sn__graph *graph, sn__node *node) {
  double epsilon = 0;
  sn_tensor *numerator = NULL, *squares = NULL;
  sn_tensor *variance = sn__match_offset(
      sn__sole_producer(graph, match_root_division(graph, node, &numerator), NULL), &epsilon);
  int axis = match_mean(graph, variance, &squares);
  sn_tensor *squared = axis >= 0 ? match_square(graph, squares) : NULL;
  if (!squared || epsilon < 0) return;
  sn_tensor *x = match_centred(graph, numerator, axis);
  bool rms = !x || x != match_centred(graph, squared, axis);
  if (rms && squared != numerator) return;
  const sn__layer_norm_params params = {.axis = axis, .rms = rms, .epsilon = (float)epsilon};
  sn__graph_replace(graph, node->out[0], normalised(graph, rms ? numerator : x, params));
}
