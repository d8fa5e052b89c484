/* Quantising, dequantising, and the products of quantised matrices. */
#include "kernels/ops/quantised/quantise.h"
#include "model/onnx/import.h"
#include "model/onnx/narrow.h"

static sn__quantise_params read_granularity(sn__import *node) {
  return (sn__quantise_params){.block_size = sn__attr_int(node, "block_size", 0),
                               .axis = sn__attr_small(node, "axis", 1)};
}

/* An attribute that names a type, where 0 names none. */
static sn_dtype optional_dtype(sn__import *node, const char *name, sn_dtype fallback) {
  return sn__attr_int(node, name, 0) ? sn__attr_dtype(node, name, fallback) : fallback;
}

static sn_tensor *as_float(sn__import *node, sn_tensor *x) {
  return sn__dtype_in(sn_tensor_dtype(x), SN__SINGLES) ? x : sn_cast(node->scope, x, SN_F32);
}

static void import_quantise(sn__import *node) {
  sn_tensor *scale = node->in[SN__QUANTISE_SCALE], *zero = node->in[SN__QUANTISE_ZERO];
  sn__quantise_params params = read_granularity(node);
  const sn__narrow_type narrow = sn__narrow_type_of(sn__attr_int(node, "output_dtype", 0));
  params.dtype = narrow.bits ? narrow.dtype : optional_dtype(node, "output_dtype", SN_DTYPE_NONE);
  params.bits = narrow.bits;
  if (params.bits && sn__dtype_in(narrow.bits ? narrow.dtype : sn_tensor_dtype(zero), SN__FLOATS))
    sn__import_reject(node, SN_ERROR_UNSUPPORTED, "%d-bit floats may be weights, but not results",
                      params.bits);
  const sn_dtype precision = optional_dtype(node, "precision", sn_tensor_dtype(scale));
  if (sn__dtype_in(precision, SN__HALVES)) params.precision = precision;
  node->out[0] =
      sn__submit(node->scope, &sn__quantise_class, &params, sizeof params,
                 SN__INPUTS(as_float(node, node->in[SN__QUANTISE_X]), as_float(node, scale), zero));
}

static void import_dequantise(sn__import *node) {
  sn__quantise_params params = read_granularity(node);
  params.dtype = optional_dtype(node, "output_dtype", SN_DTYPE_NONE);
  node->out[0] =
      sn__submit(node->scope, &sn__dequantise_class, &params, sizeof params, node->in, SN__QUANTISE_INPUTS);
}

static void import_quantise_dynamic(sn__import *node) {
  node->out[0] = sn_quantise_dynamic(node->scope, node->in[0], &node->out[1], &node->out[2]);
}

const sn__onnx_op sn__onnx_quantised_ops[] = {
    {"DequantizeLinear", 10, 2, 3, import_dequantise, "axis block_size output_dtype"},
    {"DequantizeLinear", 1, 2, 3, import_dequantise, "axis", .domain = SN__ONNX_RUNTIME_DOMAIN},
    {"DynamicQuantizeLinear", 11, 1, 1, import_quantise_dynamic, ""},
    {"QuantizeLinear", 10, 2, 3, import_quantise, "axis block_size output_dtype precision saturate"},
    {"QuantizeLinear", 1, 2, 3, import_quantise, "axis", .domain = SN__ONNX_RUNTIME_DOMAIN},
    {0},
};
