/* What the importers of several families share about attributes. */
#ifndef SN_MODEL_ONNX_OPS_ATTRIBUTES_H
#define SN_MODEL_ONNX_OPS_ATTRIBUTES_H

#include "model/onnx/import.h"

#include <float.h>

/* Refuses the node unless it has the attribute. */
static inline bool sn__attr_require(sn__import *node, const char *name) {
  const bool has = sn__attr_has(node, name);
  if (!has) sn__import_reject(node, SN_ERROR_FORMAT, "the attribute %s is missing", name);
  return has;
}

/* A function with the parameters that ONNX gives it where a node has none. */
static inline sn_activation sn__default_activation(sn_unary_op code) {
  switch (code) {
  case SN_UNARY_AFFINE:
  case SN_UNARY_CELU:
  case SN_UNARY_ELU:
  case SN_UNARY_SWISH:
  case SN_UNARY_THRESHOLDED_RELU: return (sn_activation){code, 1};
  case SN_UNARY_CLIP: return (sn_activation){code, -FLT_MAX, FLT_MAX};
  case SN_UNARY_HARD_SIGMOID: return (sn_activation){code, 0.2F, 0.5F};
  case SN_UNARY_LEAKY_RELU: return (sn_activation){code, 0.01F};
  case SN_UNARY_SCALED_TANH: return (sn_activation){code, 1, 1};
  case SN_UNARY_SELU: return (sn_activation){code, 1.67326319F, 1.05070102F};
  case SN_UNARY_SHRINK: return (sn_activation){code, 0.5F};
  default: return (sn_activation){code};
  }
}

#endif
