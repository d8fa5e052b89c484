/* The operators on sequences and optionals. Those that must look inside a sequence wait for it. */
#include "model/sequence.h"
#include "kernels/dispatch/cast.h"
#include "model/onnx/document.h"
#include "model/onnx/import.h"

static sn_tensor *empty_sequence(sn_scope *scope) {
  return sn_constant(scope, SN_U8, sn__sequence_shape(0), NULL);
}

/* The elements become sequences of one in place. */
static sn_tensor *sequence_of(sn_scope *scope, sn_tensor **elements, int64_t count) {
  for (int64_t i = 0; i < count; i++) elements[i] = sn__sequence_of(scope, elements[i]);
  return count > 0 ? sn_concat(scope, elements, (size_t)count, SN__SEQUENCE_AXIS) : empty_sequence(scope);
}

static void import_empty(sn__import *node) {
  node->out[0] = empty_sequence(node->scope);
}

static void import_construct(sn__import *node) {
  sn__tensor_list elements;
  if (!sn__list_open(&elements, node->scope, (size_t)node->input_count)) return;
  for (int i = 0; i < node->input_count; i++) elements.items[i] = node->in[i];
  node->out[0] = sequence_of(node->scope, elements.items, node->input_count);
  sn__list_close(&elements);
}

/* A scalar `split` is the size of each part but perhaps the last, and a list has the size of each. */
static void import_split(sn__import *node) {
  const sn_shape shape = sn_tensor_shape(node->in[0]);
  const int given = sn__attr_small(node, "axis", 0), axis = given < 0 ? given + shape.rank : given;
  const bool is_list = sn__rank_of(node->in[1]) > 0;
  const bool drops_axis = !node->in[1] && !sn__attr_int(node, "keepdims", 1);
  int64_t size = 1;
  if (!is_list) sn__input_ints(node, 1, &size, 1);
  if (axis < 0 || axis >= shape.rank || size < 1) {
    sn__import_reject(node, SN_ERROR_ARGUMENT, "axis %d is out of range, or the split is not positive",
                      given);
    return;
  }
  const int64_t length = shape.dims[axis];
  const int64_t count = is_list ? node->in[1]->count : length / size + (length % size > 0);
  const char *sizes = is_list ? sn__input_data(node, 1) : NULL;
  sn__tensor_list parts;
  if (count > SN__MAX_NODES)
    sn__import_reject(node, SN_ERROR_LIMIT, "a sequence may have at most %d elements", SN__MAX_NODES);
  if (node->scope->failure || (is_list && !sizes) || !sn__list_open(&parts, node->scope, (size_t)count))
    return;
  int64_t start = 0;
  for (int64_t i = 0; i < count && start >= 0; i++) {
    int64_t part = sn__min(size, length - start);
    if (sizes) {
      const sn_dtype dtype = node->in[1]->dtype;
      sn__convert(SN__ISA_BASELINE, &part, SN_I64, sizes + (size_t)i * sn_dtype_size(dtype), dtype, 1);
    }
    const int64_t end = part >= 0 && part <= length - start ? start + part : -1;
    parts.items[i] = sn_slice(node->scope, node->in[0], axis, start, end);
    if (drops_axis) parts.items[i] = sn_squeeze(node->scope, parts.items[i], SN_AXES(axis));
    start = end;
  }
  if (start != length)
    sn__import_reject(node, SN_ERROR_SHAPE, "the sizes do not add up to the axis's %" PRId64, length);
  node->out[0] = sequence_of(node->scope, parts.items, count);
  sn__list_close(&parts);
}

/* Looking inside */

typedef struct request {
  enum { LENGTH, AT, ERASE, INSERT, JOIN } kind;
  int axis, stacks; /* for joining */
} request;

enum { SEQUENCE, POSITION, INSERTED };

static sn_tensor *join(sn_scope *scope, const request *asked, sn_tensor *sequence, int64_t length) {
  sn__tensor_list elements;
  size_t cursor = 0;
  if (!sn__list_open(&elements, scope, (size_t)length)) return NULL;
  for (int64_t i = 0; i < length; i++) {
    sn__sequence_element element;
    sn__sequence_next(sequence, &cursor, &element);
    elements.items[i] = sn__sequence_get(scope, sequence, &element);
    if (asked->stacks) elements.items[i] = sn_unsqueeze(scope, elements.items[i], SN_AXES(asked->axis));
  }
  sn_tensor *joined = sn_concat(scope, elements.items, (size_t)length, asked->axis);
  sn__list_close(&elements);
  return joined;
}

static sn_tensor *edit(sn_scope *scope, const request *asked, sn_tensor *const *inputs, int64_t position) {
  sn_tensor *sequence = inputs[SEQUENCE];
  sn__sequence_element element;
  size_t begin = 0;
  for (int64_t i = 0; i < position; i++) sn__sequence_next(sequence, &begin, &element);
  size_t end = begin;
  if (asked->kind != INSERT) sn__sequence_next(sequence, &end, &element);
  if (asked->kind == AT) return sn__sequence_get(scope, sequence, &element);
  sn_tensor *parts[] = {sn_slice(scope, sequence, SN__SEQUENCE_AXIS, 0, (int64_t)begin),
                        asked->kind == INSERT ? sn__sequence_of(scope, inputs[INSERTED])
                                              : empty_sequence(scope),
                        sn_slice(scope, sequence, SN__SEQUENCE_AXIS, (int64_t)end, INT64_MAX)};
  return sn_concat(scope, parts, 3, SN__SEQUENCE_AXIS);
}

/* In a program, the elements that the op is shown may be an example's, and the input a symbol. */
static sn_tensor *readable(const sn__op *op, sn_scope *scope, sn_tensor *sequence) {
  return sequence->buffer ? sequence
                          : sn_constant(scope, sequence->dtype, sequence->shape, op->in[SEQUENCE].value);
}

static bool expand_request(sn__op *op, sn_scope *scope, sn_tensor *const *given, sn_tensor **outputs) {
  const request *asked = op->params;
  sn_tensor *inputs[] = {readable(op, scope, given[SEQUENCE]), given[POSITION], given[INSERTED]};
  const int64_t length = inputs[SEQUENCE] ? sn__sequence_length(inputs[SEQUENCE]) : -1;
  int64_t position = -1;
  if (length < 0) return sn__reject(op, SN_ERROR_TYPE, "its input is not a sequence");
  if (inputs[POSITION] && op->in[POSITION].count != 1)
    return sn__reject(op, SN_ERROR_SHAPE, "the position must be one value");
  if (inputs[POSITION])
    sn__convert(SN__ISA_BASELINE, &position, SN_I64, op->in[POSITION].value, op->in[POSITION].given, 1);
  if (asked->kind == LENGTH)
    outputs[0] = sn_constant(scope, SN_I64, SN_SCALAR, &length);
  else if (asked->kind == JOIN)
    outputs[0] = join(scope, asked, inputs[SEQUENCE], length);
  else if (position < -length || position > length - (asked->kind != INSERT))
    return sn__reject(op, SN_ERROR_RANGE, "position %" PRId64 " is out of range for %" PRId64 " elements",
                      position, length);
  else
    outputs[0] = edit(scope, asked, inputs, position < 0 ? position + length : position);
  return outputs[0] != NULL;
}

static void import_request(sn__import *node) {
  static const sn__op_class request_class = {.name = "sequence",
                                             .optional_inputs = SN__BIT(POSITION) | SN__BIT(INSERTED),
                                             .value_inputs = SN__BIT(SEQUENCE) | SN__BIT(POSITION),
                                             .expand = expand_request};
  const request asked = {.kind = node->row->code,
                         .axis = sn__attr_small(node, "axis", 0),
                         .stacks = sn__attr_int(node, "new_axis", 0) != 0};
  const bool inserts = asked.kind == INSERT;
  if (inserts && !node->in[2]) {
    sn_tensor *parts[] = {node->in[0], sn__sequence_of(node->scope, node->in[1])};
    node->out[0] = sn_concat(node->scope, parts, 2, SN__SEQUENCE_AXIS);
    return;
  }
  node->out[0] = sn__submit(node->scope, &request_class, &asked, sizeof asked,
                            SN__INPUTS(node->in[0], node->in[inserts ? 2 : 1], inserts ? node->in[1] : NULL));
}

/* Optionals */

/* An optional with no element is left out, or is an empty u8 tensor of the greatest rank. */
static bool is_absent(const sn_tensor *x) {
  return !x ||
         (sn_tensor_dtype(x) == SN_U8 && sn__rank_of(x) == SN_MAX_RANK && sn_tensor_shape(x).dims[0] == 0);
}

static void import_optional(sn__import *node) {
  node->out[0] = node->in[0] ? node->in[0] : sn_constant(node->scope, SN_U8, (sn_shape){SN_MAX_RANK}, NULL);
}

static void import_has_element(sn__import *node) {
  node->out[0] = sn_scalar(node->scope, SN_BOOL, !is_absent(node->in[0]));
}

static void import_get_element(sn__import *node) {
  if (is_absent(node->in[0])) sn__import_reject(node, SN_ERROR_ARGUMENT, "the optional has no element");
  node->out[0] = node->in[0];
}

const sn__onnx_op sn__onnx_sequence_ops[] = {
    {"ConcatFromSequence", 11, 1, 1, import_request, "axis new_axis", .code = JOIN},
    {"Optional", 15, 0, 1, import_optional, "type"},
    {"OptionalGetElement", 15, 1, 1, import_get_element, ""},
    {"OptionalHasElement", 15, 0, 1, import_has_element, ""},
    {"SequenceAt", 11, 2, 2, import_request, "", .code = AT},
    {"SequenceConstruct", 11, 1, SN__ONNX_VARIADIC, import_construct, ""},
    {"SequenceEmpty", 11, 0, 0, import_empty, "dtype=type"},
    {"SequenceErase", 11, 1, 2, import_request, "", .code = ERASE},
    {"SequenceInsert", 11, 2, 3, import_request, "", .code = INSERT},
    {"SequenceLength", 11, 1, 1, import_request, "", .code = LENGTH},
    {"SplitToSequence", 11, 1, 2, import_split, "axis keepdims", SN__BIT(1)},
    {0},
};
