/* Small questions that several passes ask of a graph. Each takes NULL, and then matches nothing. */
#ifndef SN_MODEL_PASSES_MATCH_H
#define SN_MODEL_PASSES_MATCH_H

#include "kernels/ops/elementwise/elementwise.h"
#include "model/passes/passes.h"

/* Whether a floor, a comparison or the like could see a change in the rounding of `x`, which the pass found
 * in the graph. */
static inline bool sn__must_be_exact(const sn__graph *graph, const sn_tensor *x) {
  return !x->buffer && graph->values[x->value].must_be_exact;
}

/* The node, if it applies this op to f32. */
sn__node *sn__as_unary(sn__node *node, sn_unary_op code);
sn__node *sn__as_binary(sn__node *node, sn_binary_op code);

/* The operand of the unary op `code`, if that made `y`, and nothing else uses `y`. */
sn_tensor *sn__operand_of(const sn__graph *graph, const sn_tensor *y, sn_unary_op code);

/* Whether `x` is a finite f32 constant of one element. */
bool sn__is_scalar(sn_tensor *x, double *value);

/* If the node adds a scalar constant, the other operand, which has the result's shape. Otherwise NULL. */
sn_tensor *sn__match_offset(sn__node *node, double *offset);

/* The same for multiplying or dividing by one that is neither huge nor tiny. It multiplies `factor` by what
 * it finds. */
sn_tensor *sn__match_scaling(sn__node *node, double *factor);

/* Steps back over such scalings of `x`, while nothing else uses them. */
sn_tensor *sn__unscaled(const sn__graph *graph, sn_tensor *x, double *factor);

/* rotary.c: the one op that can replace a sum which is a rotary embedding. `sum` must not be NULL. */
sn_tensor *sn__match_rotation(sn__graph *graph, const sn__node *sum);

/* Whether the activation has a denormal parameter, or makes denormals of other numbers. A product that took
 * it in would flush those. */
bool sn__needs_denormals(sn_activation activation);

/* Equal, as far as an exporter's f32 spelling of a constant goes. */
bool sn__is_about(double value, double expected);

/* Whether the node is a transpose of the last two axes alone. */
bool sn__swaps_last_axes(const sn__node *transpose);

/* transpose(x, perm), merged with a transpose that made `x`. */
sn_tensor *sn__transposed(sn__graph *graph, sn_tensor *x, sn_axes perm);

/* Whether the node is a 2-D, channels-last convolution of f32 with no prologue; and also a 1x1 of one group
 * that visits every pixel. */
bool sn__is_plain_conv(const sn__node *node);
bool sn__is_pointwise_conv(const sn__node *node);

/* Whether `x` is an f32 constant that is safe among a product's coefficients: no element is NaN or huge, and
 * they are not all tiny, as an epsilon is. It reads them all, so it is not for weights. */
bool sn__is_ordinary_constant(sn_tensor *x);

/* Whether coefficients of the sizes in `peaks` neither overflow nor underflow when multiplied by `factors`.
 * Both are small constants. Training decays a convolution's unused channels to nothing, so `some_may_vanish`
 * lets those pass, if others do not. */
bool sn__can_scale(sn__graph *graph, sn_tensor *peaks, sn_tensor *factors, bool some_may_vanish);

#endif
