/* The operators that are about the graph itself: constants, shapes, types and branches. */
#include "kernels/ops/elementwise/as_type.h"
#include "model/onnx/document.h"
#include "model/onnx/import.h"

#include <limits.h>

static void import_constant(sn__import *node) {
  static const struct {
    const char *name;
    sn__attribute_kind kind;
  } forms[] = {{"value_float", SN__ATTRIBUTE_FLOAT},
               {"value_floats", SN__ATTRIBUTE_FLOATS},
               {"value_int", SN__ATTRIBUTE_INT},
               {"value_ints", SN__ATTRIBUTE_INTS}};
  if (node->node->attribute_count != 1)
    sn__import_reject(node, SN_ERROR_FORMAT, "it must have exactly one value");
  node->out[0] = sn__attr_tensor(node, sn__attr_has(node, "value") ? "value" : "sparse_value");
  for (size_t i = 0; i < sizeof forms / sizeof forms[0]; i++) {
    sn__attribute_kind kind = forms[i].kind;
    const sn__onnx_attribute *value = sn__attr_find(node, forms[i].name, kind, INT_MAX);
    if (!value) continue;
    sn_shape shape = kind >= SN__ATTRIBUTE_FLOATS ? SN_SHAPE((int64_t)value->count) : SN_SCALAR;
    node->out[0] = kind == SN__ATTRIBUTE_FLOAT || kind == SN__ATTRIBUTE_FLOATS
                       ? sn_constant(node->scope, SN_F32, shape, value->floats)
                       : sn_constant(node->scope, SN_I64, shape, value->ints);
  }
}

static void import_identity(sn__import *node) {
  node->out[0] = node->in[0];
}

/* The attributes saturate and round_mode concern only 8-bit floats, which are refused as types. */
static void import_cast(sn__import *node) {
  sn_dtype to = node->in[1] ? sn_tensor_dtype(node->in[1]) : sn__attr_dtype(node, "to", SN_DTYPE_NONE);
  node->out[0] = sn__as_type(node->scope, node->in[0], to);
}

static int64_t clamp_axis(int64_t axis, int rank) {
  return sn__min(sn__max(axis < 0 ? axis + rank : axis, 0), rank);
}

static void import_shape(sn__import *node) {
  sn_shape shape = sn_tensor_shape(node->in[0]);
  int64_t start = clamp_axis(sn__attr_int(node, "start", 0), shape.rank);
  int64_t end = clamp_axis(sn__attr_int(node, "end", shape.rank), shape.rank);
  node->out[0] = sn_constant(node->scope, SN_I64, SN_SHAPE(sn__max(end - start, 0)), shape.dims + start);
}

static void import_size(sn__import *node) {
  const int64_t count = sn_shape_count(sn_tensor_shape(node->in[0]));
  node->out[0] = sn_constant(node->scope, SN_I64, SN_SCALAR, &count);
}

/* translate.c takes in the bodies of these two, so they have no function. */
const sn__onnx_op sn__onnx_call = {
    .name = "function", .since = 1, .min_inputs = 0, .max_inputs = SN__ONNX_VARIADIC, .has_subgraphs = true};

const sn__onnx_op sn__onnx_branch_ops[] = {
    {"If", 1, 1, 1, NULL, "then_branch else_branch", SN__BIT(0), .has_subgraphs = true},
    {0},
};

const sn__onnx_op sn__onnx_core_ops[] = {
    {"Cast", 6, 1, 1, import_cast, "to=type saturate round_mode"},
    {"CastLike", 15, 2, 2, import_cast, "saturate round_mode"},
    {"Constant", 1, 0, 0, import_constant,
     "sparse_value value value_float value_floats value_int value_ints"},
    {"Identity", 1, 1, 1, import_identity, ""},
    {"Shape", 1, 1, 1, import_shape, "start end"},
    {"Size", 1, 1, 1, import_size, ""},
    {0},
};
