#include "kernels/ops/movement/movement.h"
#include "kernels/dispatch/cast.h"
#include "kernels/ops/movement/bits.h"
#include "model/onnx/ops/attributes.h"

#include <stdlib.h>
#include <string.h>

static sn_shape input_shape(sn__import *node, int index) {
  sn_shape shape = {0};
  shape.rank = sn__input_ints(node, index, shape.dims, SN_MAX_RANK);
  return shape;
}

/* A list that later opsets moved from an attribute to an input. */
static int read_list(sn__import *node, const char *name, int index, int64_t *values, int capacity) {
  return node->in[index] ? sn__input_ints(node, index, values, capacity)
                         : sn__attr_ints(node, name, values, capacity);
}

static void import_reshape(sn__import *node) {
  const sn_shape shape = input_shape(node, 1);
  if (sn__attr_int(node, "allowzero", 0))
    node->out[0] = sn_reshape(node->scope, node->in[0], shape);
  else
    node->out[0] = sn__reshape_copying(node->scope, node->in[0], shape);
}

static void import_flatten(sn__import *node) {
  node->out[0] = sn_flatten(node->scope, node->in[0], sn__attr_small(node, "axis", 1));
}

static void import_squeeze(sn__import *node) {
  sn_axes axes = sn__import_axes(node, "axes", 1);
  bool names_none = node->in[1] && axes.count == 0;
  node->out[0] = names_none ? node->in[0] : sn_squeeze(node->scope, node->in[0], axes);
}

static void import_unsqueeze(sn__import *node) {
  if (node->in[1] || sn__attr_require(node, "axes"))
    node->out[0] = sn_unsqueeze(node->scope, node->in[0], sn__import_axes(node, "axes", 1));
}

static void import_transpose(sn__import *node) {
  sn_axes perm = sn__import_axes(node, "perm", 1);
  if (perm.count == 0) {
    perm.count = sn__rank_of(node->in[0]);
    for (int i = 0; i < perm.count; i++) perm.axes[i] = perm.count - 1 - i;
  }
  node->out[0] = sn_transpose(node->scope, node->in[0], perm);
}

static void import_expand(sn__import *node) {
  node->out[0] = sn_expand(node->scope, node->in[0], input_shape(node, 1));
}

static void import_tile(sn__import *node) {
  node->out[0] = sn_tile(node->scope, node->in[0], input_shape(node, 1));
}

static void import_concat(sn__import *node) {
  if (!sn__attr_require(node, "axis")) return;
  int axis = sn__attr_small(node, "axis", 0), rank = sn__rank_of(node->in[0]);
  if (axis < 0 && axis >= -rank) axis += rank;
  node->out[0] = sn_concat(node->scope, node->in, (size_t)node->input_count, axis);
}

static void import_split(sn__import *node) {
  int count = node->output_count, axis = sn__attr_small(node, "axis", 0);
  int64_t parts = sn__attr_int(node, "num_outputs", count);
  if (parts != count)
    sn__import_reject(node, SN_ERROR_FORMAT, "num_outputs is %" PRId64 ", but there are %d outputs", parts,
                      count);
  int64_t *sizes = calloc((size_t)count + 1, sizeof *sizes);
  if (!sizes) sn__import_reject(node, SN_ERROR_OUT_OF_MEMORY, "there is no memory for %d sizes", count);
  int listed = sizes ? read_list(node, "split", 1, sizes, count) : 0;
  if (listed && sn__attr_has(node, "num_outputs"))
    sn__import_reject(node, SN_ERROR_FORMAT, "it has both split and num_outputs");
  if (listed && listed != count)
    sn__import_reject(node, SN_ERROR_SHAPE, "split has %d sizes, but there are %d outputs", listed, count);

  /* Only num_outputs allows a shorter last part. */
  sn_shape x = sn_tensor_shape(node->in[0]);
  int64_t size = axis >= -x.rank && axis < x.rank ? x.dims[axis < 0 ? axis + x.rank : axis] : 0;
  if (!listed && node->opset < 18 && count && size % count)
    sn__import_reject(node, SN_ERROR_SHAPE, "%" PRId64 " elements do not split into %d equal parts", size,
                      count);
  sn_split(node->scope, node->in[0], axis, listed == count ? sizes : NULL, node->out, (size_t)count);
  free(sizes);
}

static void import_slice(sn__import *node) {
  if (!node->in[1] && !(sn__attr_require(node, "starts") && sn__attr_require(node, "ends"))) return;
  int64_t starts[SN_MAX_RANK], ends[SN_MAX_RANK], steps[SN_MAX_RANK];
  int count = read_list(node, "starts", 1, starts, SN_MAX_RANK);
  int end_count = read_list(node, "ends", 2, ends, SN_MAX_RANK);
  int step_count = sn__input_ints(node, 4, steps, SN_MAX_RANK);
  sn_axes axes = sn__import_axes(node, "axes", 3);
  if (end_count != count || (axes.count && axes.count != count) || (step_count && step_count != count)) {
    sn__import_reject(node, SN_ERROR_SHAPE, "there are %d starts, but %d ends, %d axes and %d steps", count,
                      end_count, axes.count, step_count);
    return;
  }
  sn_axis_slice slices[SN_MAX_RANK];
  for (int i = 0; i < count; i++)
    slices[i] = (sn_axis_slice){.axis = axes.count ? axes.axes[i] : i,
                                .start = starts[i],
                                .end = ends[i],
                                .step = step_count ? steps[i] : 1};
  node->out[0] = sn_strided_slice(node->scope, node->in[0], slices, (size_t)count);
}

/* Moves a constant value into the options, where passes can see it, if a double holds it exactly. */
static void inline_pad_value(sn__import *node, sn_pad_options *options) {
  sn_tensor *value = options->value_tensor;
  sn_dtype dtype = sn_tensor_dtype(value);
  const void *data = sn__constant_data(value);
  if (!data || dtype != sn_tensor_dtype(node->in[0]) || sn_shape_count(sn_tensor_shape(value)) != 1) return;
  sn__element back;
  sn__convert(SN__ISA_BASELINE, &options->value, SN_F64, data, dtype, 1);
  sn__convert(SN__ISA_BASELINE, back.bytes, dtype, &options->value, SN_F64, 1);
  if (memcmp(back.bytes, data, sn_dtype_size(dtype)) == 0) options->value_tensor = NULL;
}

static void import_pad(sn__import *node) {
  if (!node->in[1] && !sn__attr_require(node, "pads")) return;
  int64_t pads[2 * SN_MAX_RANK];
  int count = read_list(node, "pads", 1, pads, 2 * SN_MAX_RANK);
  sn_pad_options options = {.size = sizeof options,
                            .axes = sn__import_axes(node, "axes", 3),
                            .value = sn__attr_float(node, "value", 0)};
  options.mode = (sn_pad_mode)sn__attr_choice(node, "mode", "constant|reflect|symmetric|edge|wrap");
  int axis_count = node->in[3] ? options.axes.count : sn__rank_of(node->in[0]);
  if (count != 2 * axis_count) {
    sn__import_reject(node, SN_ERROR_SHAPE, "pads should have 2 entries for each of %d axes, and has %d",
                      axis_count, count);
    return;
  }
  for (int i = 0; i < axis_count; i++) {
    options.before[i] = pads[i];
    options.after[i] = pads[axis_count + i];
  }
  if (node->in[2] && options.mode == SN_PAD_CONSTANT) {
    options.value_tensor = node->in[2];
    inline_pad_value(node, &options);
  }
  node->out[0] = sn_pad(node->scope, node->in[0], &options);
}

enum { TO_DEPTH, TO_SPACE };

static void import_block(sn__import *node) {
  if (!sn__attr_require(node, "blocksize")) return;
  int64_t side = sn__attr_int(node, "blocksize", 1);
  sn_block_options options = {.size = sizeof options,
                              .order = (sn_block_order)sn__attr_choice(node, "mode", "DCR|CRD")};
  if (node->row->code == TO_SPACE)
    node->out[0] = sn_depth_to_space(node->scope, node->in[0], side, side, &options);
  else
    node->out[0] = sn_space_to_depth(node->scope, node->in[0], side, side, &options);
}

static void import_trilu(sn__import *node) {
  int64_t diagonal = 0;
  sn__input_ints(node, 1, &diagonal, 1);
  if (sn__attr_int(node, "upper", 1))
    node->out[0] = sn_triu(node->scope, node->in[0], diagonal);
  else
    node->out[0] = sn_tril(node->scope, node->in[0], diagonal);
}

static void import_constant_of_shape(sn__import *node) {
  sn_tensor *value = sn__attr_tensor(node, "value");
  value = value ? sn_reshape(node->scope, value, SN_SCALAR) : sn_scalar(node->scope, SN_F32, 0);
  node->out[0] = sn_expand(node->scope, value, input_shape(node, 0));
}

static void import_eye_like(sn__import *node) {
  sn_shape x = sn_tensor_shape(node->in[0]);
  if (x.rank != 2)
    sn__import_reject(node, SN_ERROR_SHAPE, "the input should be a matrix, and is %s",
                      sn__shape_text(&x).text);
  sn_dtype dtype = sn__attr_dtype(node, "dtype", sn_tensor_dtype(node->in[0]));
  node->out[0] = sn_eye(node->scope, dtype, x.dims[0], x.dims[1], sn__attr_int(node, "k", 0));
}

/* A range of halves is worked out in f64, which is at least as exact as either stash type asks. */
static void import_range(sn__import *node) {
  sn_dtype stash = sn__attr_dtype(node, "stash_type", SN_F32);
  if (stash != SN_F32 && stash != SN_F64 && sn__dtype_in(sn_tensor_dtype(node->in[0]), SN__HALVES))
    sn__import_reject(node, SN_ERROR_UNSUPPORTED, "stash_type should be f32 or f64, and is %s",
                      sn_dtype_name(stash));
  node->out[0] = sn_range(node->scope, node->in[0], node->in[1], node->in[2]);
}

/* A bool is always 0 or 1, so any other byte becomes 1. */
static void import_bit_cast(sn__import *node) {
  if (!sn__attr_require(node, "to")) return;
  sn_dtype to = sn__attr_dtype(node, "to", SN_U8);
  sn_tensor *y = sn_bit_cast(node->scope, node->in[0], to == SN_BOOL ? SN_U8 : to);
  node->out[0] = to == SN_BOOL ? sn_cast(node->scope, y, SN_BOOL) : y;
}

/* Pack, and Unpack, which has a second input. */
static void import_codes(sn__import *node) {
  sn__code_packing p = {.radix = sn__attr_int(node, "radix", 0),
                        .group = sn__attr_int(node, "group_size", 1),
                        .axis = sn__attr_small(node, "axis", -1),
                        .word = sn__attr_dtype(node, "output_type", SN_U8)};
  bool by_bits = sn__attr_has(node, "bits");
  int64_t bits = sn__attr_int(node, "bits", 1);
  if (sn__attr_has(node, "radix") == by_bits || sn__attr_has(node, "group_size") == by_bits)
    sn__import_reject(node, SN_ERROR_FORMAT, "it needs either bits, or radix and group_size");
  else if (bits < 1 || bits > 8)
    sn__import_reject(node, SN_ERROR_ARGUMENT, "bits is %" PRId64 ", and must be from 1 to 8", bits);
  else if (by_bits)
    p.radix = 1 << bits;
  if (node->in[1] && sn__input_ints(node, 1, &p.codes, 1) != 1)
    sn__import_reject(node, SN_ERROR_SHAPE, "count should be one number");
  const sn__op_class *cls = node->in[1] ? &sn__unpack_codes_class : &sn__pack_codes_class;
  node->out[0] = sn__submit(node->scope, cls, &p, sizeof p, node->in, 1);
}

static void import_gguf(sn__import *node) {
  if (!sn__attr_require(node, "format") || !sn__attr_require(node, "shape")) return;
  sn__gguf_params p = {.dtype = sn__attr_dtype(node, "output_dtype", SN_F32),
                       .format = sn__attr_choice(node, "format", SN__GGUF_FORMATS)};
  p.shape.rank = sn__attr_ints(node, "shape", p.shape.dims, SN_MAX_RANK);
  node->out[0] = sn__submit(node->scope, &sn__gguf_class, &p, sizeof p, node->in, 1);
}

const sn__onnx_op sn__onnx_movement_ops[] = {
    {"BitCast", 26, 1, 1, import_bit_cast, "to=type"},
    {"Concat", 4, 1, SN__ONNX_VARIADIC, import_concat, "axis"},
    {"ConstantOfShape", 9, 1, 1, import_constant_of_shape, "value", SN__BIT(0)},
    {"DepthToSpace", 1, 1, 1, import_block, "blocksize", .code = TO_SPACE},
    {"DepthToSpace", 11, 1, 1, import_block, "blocksize mode=DCR|CRD", .code = TO_SPACE},
    {"DequantizePacked", 29, 1, 1, import_gguf, "output_dtype=type shape format=" SN__GGUF_FORMATS},
    {"Expand", 8, 2, 2, import_expand, "", SN__BIT(1)},
    {"EyeLike", 9, 1, 1, import_eye_like, "dtype=type k"},
    {"Flatten", 1, 1, 1, import_flatten, "axis"},
    {"Pack", 29, 1, 1, import_codes, "axis bits group_size output_type=type radix"},
    {"Pad", 2, 1, 1, import_pad, "mode=constant|reflect|edge pads value"},
    {"Pad", 11, 2, 3, import_pad, "mode=constant|reflect|edge", SN__BIT(1)},
    {"Pad", 18, 2, 4, import_pad, "mode=constant|reflect|edge", SN__BIT(1) | SN__BIT(3)},
    {"Pad", 19, 2, 4, import_pad, "mode=constant|reflect|edge|wrap", SN__BIT(1) | SN__BIT(3)},
    {"Range", 11, 3, 3, import_range, "", SN__BIT(0) | SN__BIT(1) | SN__BIT(2)},
    {"Range", 27, 3, 3, import_range, "stash_type=type", SN__BIT(0) | SN__BIT(1) | SN__BIT(2)},
    {"Reshape", 5, 2, 2, import_reshape, "", SN__BIT(1)},
    {"Reshape", 14, 2, 2, import_reshape, "allowzero", SN__BIT(1)},
    {"Slice", 1, 1, 1, import_slice, "axes ends starts"},
    {"Slice", 10, 3, 5, import_slice, "", SN__BIT(1) | SN__BIT(2) | SN__BIT(3) | SN__BIT(4)},
    {"SpaceToDepth", 1, 1, 1, import_block, "blocksize", .code = TO_DEPTH},
    {"SpaceToDepth", 28, 1, 1, import_block, "blocksize mode=DCR|CRD", .code = TO_DEPTH},
    {"Split", 2, 1, 1, import_split, "axis split"},
    {"Split", 13, 1, 2, import_split, "axis", SN__BIT(1)},
    {"Split", 18, 1, 2, import_split, "axis num_outputs", SN__BIT(1)},
    {"Squeeze", 1, 1, 1, import_squeeze, "axes"},
    {"Squeeze", 13, 1, 2, import_squeeze, "", SN__BIT(1)},
    {"Tile", 6, 2, 2, import_tile, "", SN__BIT(1)},
    {"Transpose", 1, 1, 1, import_transpose, "perm"},
    {"Trilu", 14, 1, 2, import_trilu, "upper", SN__BIT(1)},
    {"Unpack", 29, 2, 2, import_codes, "axis bits group_size radix", SN__BIT(1)},
    {"Unsqueeze", 1, 1, 1, import_unsqueeze, "axes"},
    {"Unsqueeze", 13, 2, 2, import_unsqueeze, "", SN__BIT(1)},
    {0},
};
