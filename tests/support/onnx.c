/* A protobuf writer that knows just enough of ONNX. */
#include "tests/support/onnx.h"
#include "kernels/dispatch/op.h"
#include "tests/support/fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct message {
  char *bytes;
  size_t size, capacity;
} message;

/* An input, a constant or a branch. */
typedef struct named {
  const char *name;
  array values;
  message branch;
  struct named *next;
} named;

struct onnx_graph {
  int opset;
  message body, functions;
  message as_function; /* the nodes again, in the field that a function has for them */
  named *inputs, *others;
};

static void put_raw(message *m, const void *bytes, size_t size) {
  if (!m->bytes || m->size + size > m->capacity) {
    char *larger = test_alloc(m->capacity = 2 * (m->size + size));
    if (m->bytes) memcpy(larger, m->bytes, m->size);
    m->bytes = larger;
  }
  if (size) memcpy(m->bytes + m->size, bytes, size);
  m->size += size;
}

static void put_varint(message *m, uint64_t value) {
  do {
    put_raw(m, &(uint8_t){(uint8_t)((value & 0x7f) | (value > 0x7f ? 0x80 : 0))}, 1);
  } while (value >>= 7);
}

static void put_int(message *m, int field, int64_t value) {
  put_varint(m, (uint64_t)field << 3);
  put_varint(m, (uint64_t)value);
}

static void put_bytes(message *m, int field, const void *bytes, size_t size) {
  put_varint(m, (uint64_t)field << 3 | 2);
  put_varint(m, size);
  put_raw(m, bytes, size);
}

static void put_string(message *m, int field, const char *text) {
  put_bytes(m, field, text, strlen(text));
}

static void put_message(message *m, int field, message inner) {
  put_bytes(m, field, inner.bytes, inner.size);
}

static int onnx_type(sn_dtype dtype) {
  static const int types[] = {0, 1, 10, 16, 11, 3, 5, 6, 7, 2, 4, 12, 13, 9};
  return types[dtype];
}

static message tensor_message(const char *name, array values) {
  message m = {0};
  for (int axis = 0; axis < values.shape.rank; axis++) put_int(&m, 1, values.shape.dims[axis]);
  put_int(&m, 2, onnx_type(values.dtype));
  put_string(&m, 8, name);
  put_bytes(&m, 9, array_bytes(values), (size_t)values.count * sn_dtype_size(values.dtype));
  return m;
}

static named *remember(named **list, const char *name, array values) {
  while (*list) list = &(*list)->next;
  *list = test_alloc(sizeof **list);
  (*list)->name = memcpy(test_alloc(strlen(name) + 1), name, strlen(name));
  (*list)->values = values;
  return *list;
}

static const named *find(const onnx_graph *graph, const char *name, size_t length) {
  const named *item = graph->others;
  while (item && (strlen(item->name) != length || memcmp(item->name, name, length) != 0)) item = item->next;
  ck_assert_msg(item, "nothing is called %.*s", (int)length, name);
  return item;
}

onnx_graph *onnx_begin(int opset) {
  onnx_graph *graph = test_alloc(sizeof *graph);
  graph->opset = opset;
  return graph;
}

void onnx_input(onnx_graph *graph, const char *name, array values) {
  message shape = {0}, tensor_type = {0}, type = {0}, info = {0};
  for (int axis = 0; axis < values.shape.rank; axis++) put_string(&shape, 1, "");
  put_int(&tensor_type, 1, onnx_type(values.dtype));
  put_message(&tensor_type, 2, shape);
  put_message(&type, 1, tensor_type);
  put_string(&info, 1, name);
  put_message(&info, 2, type);
  put_message(&graph->body, 11, info);
  remember(&graph->inputs, name, values);
}

void onnx_constant(onnx_graph *graph, const char *name, array values) {
  put_message(&graph->body, 5, tensor_message(name, values));
  remember(&graph->others, name, values);
}

void onnx_raw_constant(onnx_graph *graph, const char *name, int data_type, sn_shape shape, const void *bytes,
                       size_t size) {
  message m = {0};
  for (int axis = 0; axis < shape.rank; axis++) put_int(&m, 1, shape.dims[axis]);
  put_int(&m, 2, data_type);
  put_string(&m, 8, name);
  put_bytes(&m, 9, bytes, size);
  put_message(&graph->body, 5, m);
}

void onnx_sparse_constant(onnx_graph *graph, const char *name, sn_shape shape, array values, array places) {
  message m = {0};
  put_message(&m, 1, tensor_message(name, values));
  put_message(&m, 2, tensor_message("", places));
  for (int axis = 0; axis < shape.rank; axis++) put_int(&m, 3, shape.dims[axis]);
  put_message(&graph->body, 15, m);
}

void onnx_external_bytes(onnx_graph *graph, const char *name, int64_t count, const char *location) {
  message m = {0}, entry = {0};
  put_int(&m, 1, count);
  put_int(&m, 2, onnx_type(SN_U8));
  put_string(&m, 8, name);
  put_string(&entry, 1, "location");
  put_string(&entry, 2, location);
  put_message(&m, 13, entry);
  put_int(&m, 14, 1);
  put_message(&graph->body, 5, m);
}

static void put_names(message *m, int field, const char *names) {
  for (const char *name = names; *names; name++) {
    size_t length = strcspn(name, ",");
    put_bytes(m, field, name, length);
    if (!*(name += length)) return;
  }
}

enum { FLOAT = 1, INT = 2, STRING = 3, TENSOR = 4, GRAPH = 5, AS_LIST = 5 };

/* Writes one value, which is part of a list or stands alone, and returns the end of its text. */
static const char *put_value(message *m, int kind, bool in_list, const char *text) {
  int field = kind + 1 + (in_list ? AS_LIST : 0);
  char *end;
  if (kind == STRING) {
    size_t length = strcspn(text + 1, "'");
    put_bytes(m, field, text + 1, length);
    return text + length + 2;
  }
  if (kind == INT) {
    put_int(m, field, strtoll(text, &end, 10));
  } else {
    put_varint(m, (uint64_t)field << 3 | 5);
    put_raw(m, &(float){strtof(text, &end)}, sizeof(float));
  }
  ck_assert_msg(end > text, "no number at \"%s\"", text);
  return end;
}

static const char *put_attribute(const onnx_graph *graph, message *node, int field, const char *text) {
  message m = {0};
  put_bytes(&m, 1, text, strcspn(text, "="));
  text += strcspn(text, "=") + 1;
  bool list = *text == '[';
  text += list;
  size_t length = strcspn(text, list ? "]" : " ");
  int kind = *text == '\''                   ? STRING
             : *text == '@'                  ? TENSOR
             : *text == '#'                  ? GRAPH
             : strcspn(text, ".en") < length ? FLOAT
                                             : INT;
  if (*text == '$') {
    put_bytes(&m, 21, text + 1, length - 1);
    text += length;
  } else if (kind == TENSOR || kind == GRAPH) {
    const named *item = find(graph, text + 1, length - 1);
    put_message(&m, kind + 1, kind == GRAPH ? item->branch : tensor_message("", item->values));
    text += length;
  } else if (list) {
    while (*text != ']') text = put_value(&m, kind, true, text + strspn(text, ", "));
    text++;
  } else {
    text = put_value(&m, kind, false, text);
  }
  put_int(&m, 20, kind + (list ? AS_LIST : 0));
  put_message(node, field, m);
  return text;
}

static void put_attributes(const onnx_graph *graph, message *node, int field, const char *text) {
  while (text && *(text += strspn(text, " "))) text = put_attribute(graph, node, field, text);
}

void onnx_node(onnx_graph *graph, const char *op, const char *inputs, const char *outputs,
               const char *attributes) {
  message node = {0};
  put_names(&node, 1, inputs);
  put_names(&node, 2, outputs);
  const char *dot = strrchr(op, '.');
  put_string(&node, 4, dot ? dot + 1 : op);
  if (dot) put_bytes(&node, 7, op, (size_t)(dot - op));
  put_attributes(graph, &node, 5, attributes);
  put_message(&graph->body, 1, node);
  put_message(&graph->as_function, 7, node);
}

void onnx_function(onnx_graph *graph, const char *name, const onnx_graph *body, const char *inputs,
                   const char *outputs, const char *defaults) {
  message m = {0}, opset = {0};
  put_raw(&m, body->as_function.bytes, body->as_function.size);
  put_string(&m, 1, name);
  put_string(&m, 10, "local");
  put_names(&m, 4, inputs);
  put_names(&m, 5, outputs);
  put_attributes(graph, &m, 11, defaults);
  put_int(&opset, 2, body->opset);
  put_message(&m, 9, opset);
  put_message(&graph->functions, 25, m);
}

static message graph_message(const onnx_graph *graph, const char *outputs) {
  message m = {0};
  put_raw(&m, graph->body.bytes, graph->body.size);
  while (*outputs) {
    message info = {0};
    size_t length = strcspn(outputs, ",");
    put_bytes(&info, 1, outputs, length);
    put_message(&m, 12, info);
    outputs += length + (outputs[length] == ',');
  }
  return m;
}

void onnx_branch(onnx_graph *graph, const char *name, onnx_graph *branch, const char *outputs) {
  remember(&graph->others, name, NO_ARRAY)->branch = graph_message(branch, outputs);
}

/* Seeds the fuzzer with the first small models of each test. */
static void keep_as_seed(message model) {
  static int kept;
  const char *folder = getenv("SENNET_TEST_MODELS");
  char path[4096];
  if (!folder || model.size > 4096 || kept == 12) return;
  snprintf(path, sizeof path, "%s/%s-%d", folder, tcase_name(), kept++);
  FILE *file = fopen(path, "wb");
  ck_assert(file && fwrite(model.bytes, 1, model.size, file) == model.size && fclose(file) == 0);
}

const void *onnx_bytes(onnx_graph *graph, const char *outputs, size_t *size) {
  message model = {0}, opset = {0}, extensions = {0};
  put_int(&model, 1, 9);
  put_message(&model, 7, graph_message(graph, outputs));
  put_int(&opset, 2, graph->opset);
  put_message(&model, 8, opset);
  put_string(&extensions, 1, "com.microsoft");
  put_int(&extensions, 2, 1);
  put_message(&model, 8, extensions);
  put_raw(&model, graph->functions.bytes, graph->functions.size);
  keep_as_seed(model);
  *size = model.size;
  return model.bytes;
}

sn_tensor **onnx_run_with(onnx_graph *graph, const char *outputs, const sn_model_options *load,
                          const sn_run_options *run) {
  size_t size, count = 0;
  const void *bytes = onnx_bytes(graph, outputs, &size);
  sn_tensor **results = test_alloc(strlen(outputs) * sizeof *results);
  sn_error error;
  sn_model *model = sn_model_load_memory(test_runtime(), bytes, size, load, &error);
  if (!model) {
    sn__scope_reject(test_scope(), error.code, "%s", error.message);
    return results;
  }
  sn_tensor **inputs = test_alloc(sn_model_input_count(model) * sizeof *inputs);
  for (const named *input = graph->inputs; input; input = input->next) inputs[count++] = put(input->values);
  sn_model_run(test_scope(), model, inputs, count, results, sn_model_output_count(model), run);
  sn_model_release(model);
  return results;
}

sn_tensor **onnx_run(onnx_graph *graph, const char *outputs) {
  return onnx_run_with(graph, outputs, NULL, NULL);
}
