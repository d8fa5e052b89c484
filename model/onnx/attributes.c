/* What an import function reads from its node. */
#include "kernels/dispatch/cast.h"
#include "memory/scope.h"
#include "model/onnx/document.h"
#include "model/onnx/import.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

void sn__import_reject(sn__import *node, sn_status code, const char *format, ...) {
  char context[160];
  snprintf(context, sizeof context, "%s (node \"%.100s\")", node->row->name, node->node->name);
  va_list arguments;
  va_start(arguments, format);
  sn__scope_fail(node->scope,
                 sn__failure_vnew(sn__runtime_heap(node->scope->runtime), code, context, format, arguments));
  va_end(arguments);
}

int sn__rank_of(const sn_tensor *tensor) {
  return tensor ? tensor->shape.rank : -1;
}

bool sn__import_wants(const sn__import *node, int index) {
  return index < node->output_count && node->node->outputs[index].value >= 0;
}

static const sn__onnx_attribute *find(const sn__import *node, const char *name) {
  for (int i = 0; i < node->node->attribute_count; i++)
    if (strcmp(node->node->attributes[i].name, name) == 0) return &node->node->attributes[i];
  return NULL;
}

bool sn__attr_has(const sn__import *node, const char *name) {
  return find(node, name) != NULL;
}

const sn__onnx_attribute *sn__attr_find(sn__import *node, const char *name, int kind, int capacity) {
  static const char *const kinds[] = {
      "",        "a float",          "an integer",         "a string",         "a tensor",
      "a graph", "a list of floats", "a list of integers", "a list of strings"};
  const sn__onnx_attribute *attribute = find(node, name);
  if (!attribute) return NULL;
  /* An empty list has no kind worth minding. */
  if (attribute->kind != (uint64_t)kind && (kind < SN__ATTRIBUTE_FLOATS || attribute->count > 0))
    sn__import_reject(node, SN_ERROR_FORMAT, "attribute %s must be %s", name, kinds[kind]);
  else if (attribute->count > (size_t)capacity)
    sn__import_reject(node, SN_ERROR_ARGUMENT, "attribute %s has %zu values, and can have at most %d", name,
                      attribute->count, capacity);
  else
    return attribute;
  return NULL;
}

int64_t sn__attr_int(sn__import *node, const char *name, int64_t fallback) {
  const sn__onnx_attribute *attribute = sn__attr_find(node, name, SN__ATTRIBUTE_INT, 1);
  return attribute ? attribute->ints[0] : fallback;
}

float sn__attr_float(sn__import *node, const char *name, float fallback) {
  const sn__onnx_attribute *attribute = sn__attr_find(node, name, SN__ATTRIBUTE_FLOAT, 1);
  return attribute ? attribute->floats[0] : fallback;
}

const char *sn__attr_string(sn__import *node, const char *name, const char *fallback) {
  const sn__onnx_attribute *attribute = sn__attr_find(node, name, SN__ATTRIBUTE_STRING, 1);
  return attribute ? attribute->strings[0] : fallback;
}

sn_dtype sn__attr_dtype(sn__import *node, const char *name, sn_dtype fallback) {
  const sn__onnx_attribute *attribute = sn__attr_find(node, name, SN__ATTRIBUTE_INT, 1);
  if (!attribute) return fallback;
  sn_dtype dtype = sn__onnx_dtype(attribute->ints[0]);
  if (!dtype)
    sn__import_reject(node, SN_ERROR_UNSUPPORTED, "Sennet lacks the type that attribute %s names", name);
  return dtype ? dtype : SN_F32;
}

sn_tensor *sn__attr_tensor(sn__import *node, const char *name) {
  const sn__onnx_attribute *attribute = sn__attr_find(node, name, SN__ATTRIBUTE_TENSOR, 1);
  return attribute ? attribute->tensor : NULL;
}

static int narrow(sn__import *node, const char *name, int64_t value) {
  if (value > INT_MIN && value <= INT_MAX) return (int)value;
  sn__import_reject(node, SN_ERROR_ARGUMENT, "%s holds %" PRId64 ", which is out of range", name, value);
  return 0;
}

int sn__attr_small(sn__import *node, const char *name, int fallback) {
  return sn__attr_has(node, name) ? narrow(node, name, sn__attr_int(node, name, 0)) : fallback;
}

int sn__choice_index(const char *choices, const char *word) {
  for (int index = 0;; index++) {
    size_t length = strcspn(choices, "| ");
    if (strlen(word) == length && memcmp(choices, word, length) == 0) return index;
    if (choices[length] != '|') return -1;
    choices += length + 1;
  }
}

int sn__attr_choice(sn__import *node, const char *name, const char *choices) {
  const char *word = sn__attr_string(node, name, NULL);
  int index = word ? sn__choice_index(choices, word) : 0;
  if (index < 0)
    sn__import_reject(node, SN_ERROR_UNSUPPORTED, "%s is \"%s\", and must be %s", name, word, choices);
  return index < 0 ? 0 : index;
}

int sn__attr_ints(sn__import *node, const char *name, int64_t *values, int capacity) {
  const sn__onnx_attribute *list = sn__attr_find(node, name, SN__ATTRIBUTE_INTS, capacity);
  for (size_t i = 0; list && i < list->count; i++) values[i] = list->ints[i];
  return list ? (int)list->count : 0;
}

int sn__attr_floats(sn__import *node, const char *name, float *values, int capacity) {
  const sn__onnx_attribute *list = sn__attr_find(node, name, SN__ATTRIBUTE_FLOATS, capacity);
  for (size_t i = 0; list && i < list->count; i++) values[i] = list->floats[i];
  return list ? (int)list->count : 0;
}

int sn__attr_strings(sn__import *node, const char *name, const char **values, int capacity) {
  const sn__onnx_attribute *list = sn__attr_find(node, name, SN__ATTRIBUTE_STRINGS, capacity);
  for (size_t i = 0; list && i < list->count; i++) values[i] = list->strings[i];
  return list ? (int)list->count : 0;
}

const void *sn__input_data(sn__import *node, int index) {
  return sn__constant_data(node->in[index]);
}

static int read_input(sn__import *node, int index, void *values, sn_dtype dtype, int capacity) {
  const void *data = sn__input_data(node, index);
  if (!data) return 0;
  const sn_tensor *input = node->in[index];
  if (input->count > capacity) {
    sn__import_reject(node, SN_ERROR_SHAPE, "input %d has %" PRId64 " values, and can have at most %d", index,
                      input->count, capacity);
    return 0;
  }
  sn__convert(SN__ISA_BASELINE, values, dtype, data, input->dtype, input->count);
  return (int)input->count;
}

int sn__input_ints(sn__import *node, int index, int64_t *values, int capacity) {
  return read_input(node, index, values, SN_I64, capacity);
}

int sn__input_reals(sn__import *node, int index, double *values, int capacity) {
  return read_input(node, index, values, SN_F64, capacity);
}

sn_axes sn__import_axes(sn__import *node, const char *name, int index) {
  int64_t values[SN_MAX_RANK];
  sn_axes axes = {.count = node->in[index] ? sn__input_ints(node, index, values, SN_MAX_RANK)
                                           : sn__attr_ints(node, name, values, SN_MAX_RANK)};
  for (int i = 0; i < axes.count; i++) axes.axes[i] = narrow(node, name, values[i]);
  return axes;
}
