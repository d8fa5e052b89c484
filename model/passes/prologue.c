/* Moves what precedes a channels-last 1x1 convolution into it: the product of squeeze-and-excite, or the
 * batch norm and relu that dense and pre-activated networks put first. A convolution along one axis
 * takes the leaky relu that vocoders put first. */
#include "kernels/ops/conv/conv.h"
#include "kernels/simd/activation.h"
#include "model/passes/match.h"

#include <string.h>

/* With many more filters than pixels the op splits by filters, and each part would go over the whole image.
 */
enum { MOST_FILTERS_PER_PIXEL = 4 };

typedef struct prologue {
  sn_tensor *x, *scale, *shift;
} prologue;

/* Whether `vector` has one value for each channel of `x`, or with `by_image` also for each of its images. */
static bool follows_channels(const sn_tensor *vector, const sn_tensor *x, bool by_image) {
  const sn_shape *shape = &vector->shape;
  const int64_t channels = x->shape.dims[3];
  if (shape->rank == 0 || shape->dims[shape->rank - 1] != channels) return false;
  return vector->count == channels ||
         (by_image && sn__shape_equal(shape, &SN_SHAPE(x->shape.dims[0], 1, 1, channels)));
}

/* Steps back over one sum or product. Only constants combine with those that came after them. */
static bool absorb(sn__graph *graph, prologue *p) {
  sn__node *node = sn__sole_producer(graph, p->x, NULL);
  const bool adds = sn__as_binary(node, SN_BINARY_ADD);
  if ((!adds && !sn__as_binary(node, SN_BINARY_MUL)) || (p->scale && !p->scale->buffer)) return false;
  const int side = sn__shape_equal(&node->in[0]->shape, &p->x->shape);
  sn_tensor *x = node->in[!side], *vector = node->in[side];
  if (!sn__shape_equal(&x->shape, &p->x->shape) || !follows_channels(vector, x, !adds)) return false;
  if ((adds || p->scale || vector->buffer) && !sn__is_ordinary_constant(vector)) return false;
  if (p->scale && p->scale->count != vector->count) return false;
  sn_scope *scope = &graph->scope;
  if (p->scale && !sn__can_scale(graph, vector, p->scale, true)) return false;
  if (p->scale) vector = sn_mul(scope, vector, p->scale);
  if (adds)
    p->shift = p->shift ? sn_add(scope, p->shift, vector) : vector;
  else
    p->scale = vector;
  p->x = x;
  return !scope->failure;
}

/* It changes no bit. Several convolutions often share the one leaky relu, and each takes it. */
static void take_leak(sn__graph *graph, const sn__node *node) {
  if (node->op->cls != &sn__conv_class || node->op->input_count != SN__CONV_INPUTS) return;
  sn__conv_params params = *(const sn__conv_params *)node->op->params;
  const sn_tensor *x = node->in[SN__CONV_X], *w = node->in[SN__CONV_W];
  if (x->dtype != SN_F32 || x->shape.rank != 3 || params.groups != 1 || params.weight_layout != SN_OIHW ||
      w->shape.dims[2] == 1 || params.input_activation.op != SN_UNARY_IDENTITY)
    return;
  const sn__node *leak = sn__producer(graph, x, NULL);
  if (!leak || !sn__op_as_activation(leak->op, &params.input_activation) ||
      !sn__is_gentle_leak(params.input_activation) || sn__needs_denormals(params.input_activation))
    return;
  sn_tensor *in[SN__CONV_INPUTS];
  memcpy(in, node->in, sizeof in);
  in[SN__CONV_X] = leak->in[0];
  sn__graph_replace(graph, node->out[0], sn__graph_resubmit(graph, node, &params, in));
}

void sn__pass_prologue(sn__graph *graph, sn__node *node) {
  take_leak(graph, node);
  if (!sn__is_pointwise_conv(node) || sn__must_be_exact(graph, node->out[0])) return;
  const int64_t *y = node->out[0]->shape.dims;
  if (y[3] > MOST_FILTERS_PER_PIXEL * y[1] * y[2]) return;
  sn__conv_params params = *(const sn__conv_params *)node->op->params;
  prologue p = {.x = node->in[SN__CONV_X]};
  const sn__node *clamp = sn__sole_producer(graph, p.x, NULL);
  float low, high;
  if (clamp && sn__op_as_activation(clamp->op, &params.input_activation)) {
    if (!sn__activation_is_clamp(params.input_activation, &low, &high) ||
        sn__needs_denormals(params.input_activation))
      return;
    p.x = clamp->in[0];
  }
  while (absorb(graph, &p)) continue;
  if (!p.scale || graph->scope.failure) return;
  sn_tensor *in[SN__CONV_SHIFT + 1] = {[SN__CONV_SCALE] = p.scale, [SN__CONV_SHIFT] = p.shift};
  memcpy(in, node->in, SN__CONV_INPUTS * sizeof in[0]);
  in[SN__CONV_X] = p.x;
  sn__graph_replace(
      graph, node->out[0],
      sn__submit(&graph->scope, &sn__conv_class, &params, sizeof params, in, SN__CONV_SHIFT + 1));
}
