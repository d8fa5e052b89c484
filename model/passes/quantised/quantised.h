/* The parts of the pass that finds quantised products. Each returns a replacement for the node's result, or
 * NULL. */
#ifndef SN_MODEL_PASSES_QUANTISED_QUANTISED_H
#define SN_MODEL_PASSES_QUANTISED_QUANTISED_H

#include "model/passes/match.h"

/* products.c: moves scales, addends and an activation into the quantised product that they follow. */
sn_tensor *sn__fuse_into_product(sn__graph *graph, sn__node *node);

/* product + addend, as one op where that can be. The product is new, and has no other use. */
sn_tensor *sn__product_plus(sn__graph *graph, sn_tensor *product, sn_tensor *addend);

/* weights.c: lets a matmul, a gather or a transpose work on the codes of a dequantised constant. */
sn_tensor *sn__use_codes(sn__graph *graph, const sn__node *node);

/* The node that makes `x` by dequantising constants, or NULL. */
const sn__node *sn__dequantised_constant(const sn__graph *graph, const sn_tensor *x);

/* `x` as a constant if such a node makes it, and otherwise as it is. */
sn_tensor *sn__folded(sn__graph *graph, sn_tensor *x);

#endif
