/* Reads ModelProto and the messages in it. Unknown fields are skipped. Only subgraphs and calls recurse. */
#include "kernels/dispatch/cast.h"
#include "model/onnx/import.h"
#include "model/onnx/reader.h"
#include "model/weights.h"

#include <string.h>

/* Where a message lies: how deep, and in which call of a function, if any. */
typedef struct context {
  int depth;
  const sn__function_call *call;
} context;

static sn__onnx_graph *read_graph(sn__reader *reader, sn__bytes message, context where);
static void read_call(sn__reader *reader, sn__bytes message, const sn__function *function, context where,
                      sn__onnx_node *node);

static const char *find_string(sn__reader *reader, sn__bytes message, uint64_t number) {
  return sn__reader_string(reader, sn__reader_find(reader, message, number).bytes);
}

/* Room for each occurrence of a field. */
static void *make_room(sn__reader *reader, sn__bytes message, uint64_t number, size_t item_size, size_t limit,
                       const char *what) {
  size_t count = sn__reader_count(reader, message, number);
  if (count > limit)
    sn__reader_fail(reader, SN_ERROR_LIMIT, "there are %zu %s, and the limit is %zu", count, what, limit);
  return sn__reader_alloc(reader, count, item_size);
}

/* Takes over a constant, which may be NULL, and returns what the document holds for it: a large one's handle.
 */
static sn_tensor *keep_constant(sn__reader *reader, sn_tensor *tensor, sn__payload *later) {
  sn__onnx_document *document = reader->document;
  if (!tensor) return NULL;
  if (!later->tensor && tensor->dtype == SN_F32 && !reader->failure)
    tensor->buffer->fits = sn__half_that_fits(sn__tensor_data(tensor), tensor->count);
  document->info.weight_bytes += sn__tensor_bytes(tensor);
  const bool is_large = sn__tensor_bytes(tensor) > SN__LARGEST_SMALL_WEIGHT;
  later->handle = is_large ? sn__weights_adopt(reader->weights, tensor) : tensor;
  const bool is_kept = later->handle && (!later->tensor || sn__payloads_add(reader->payloads, later)) &&
                       sn__onnx_keep(document, later->handle);
  if (!is_kept) sn__failure_keep_first(&reader->failure, &sn__out_of_memory);
  sn_tensor_release(tensor);
  return is_kept ? later->handle : NULL;
}

static sn_tensor *read_constant(sn__reader *reader, sn__bytes message, bool is_sparse, const char **name) {
  sn__payload later = {0};
  sn_tensor *tensor = is_sparse ? sn__read_sparse_tensor(reader, message, name)
                                : sn__read_tensor(reader, message, true, name, &later);
  return keep_constant(reader, tensor, &later);
}

static void read_numbers(sn__reader *reader, sn__bytes message, uint64_t number, bool are_floats,
                         sn__onnx_attribute *attribute) {
  sn__wire_type wire = are_floats ? SN__FIXED32 : SN__VARINT;
  size_t size = are_floats ? sizeof(float) : sizeof(int64_t);
  attribute->count = sn__reader_count_numbers(reader, message, number, wire);
  void *items = sn__reader_alloc(reader, attribute->count + 1, size);
  char *to = items;
  for (sn__field field; items && sn__reader_field(reader, &message, &field);)
    for (uint64_t value; field.number == number && sn__reader_number(reader, &field.bytes, wire, &value);
         to += size)
      memcpy(to, &value, size);
  if (are_floats)
    attribute->floats = items;
  else
    attribute->ints = items;
}

static void read_strings(sn__reader *reader, sn__bytes message, uint64_t number,
                         sn__onnx_attribute *attribute) {
  attribute->strings =
      sn__reader_alloc(reader, sn__reader_count(reader, message, number) + 1, sizeof(char *));
  if (attribute->strings) attribute->strings[0] = "";
  for (sn__field field; attribute->strings && sn__reader_field(reader, &message, &field);)
    if (field.number == number)
      attribute->strings[attribute->count++] = sn__reader_string(reader, field.bytes);
}

/* The value of an attribute of kind k is in field k + 1. A writer may leave out a value that is zero.
 * Returns false for one that refers to what the function's call leaves out. */
static bool read_attribute(sn__reader *reader, sn__bytes message, context where,
                           sn__onnx_attribute *attribute) {
  enum { NAME = 1, TYPE = 20, SPARSE_TENSOR = 22 };
  const char *unused;
  attribute->name = find_string(reader, message, NAME);
  if (!sn__resolve_attribute(reader, &message, &where.call)) return false;
  uint64_t kind = sn__reader_find(reader, message, TYPE).value;
  for (uint64_t guess = SN__ATTRIBUTE_FLOAT; kind == 0 && guess <= SN__ATTRIBUTE_STRINGS; guess++)
    if (sn__reader_find(reader, message, guess + 1).number) kind = guess;
  attribute->kind = kind;
  switch (kind) {
  case SN__ATTRIBUTE_FLOAT:
  case SN__ATTRIBUTE_FLOATS: read_numbers(reader, message, kind + 1, true, attribute); break;
  case SN__ATTRIBUTE_INT:
  case SN__ATTRIBUTE_INTS: read_numbers(reader, message, kind + 1, false, attribute); break;
  case SN__ATTRIBUTE_STRING:
  case SN__ATTRIBUTE_STRINGS: read_strings(reader, message, kind + 1, attribute); break;
  case SN__ATTRIBUTE_TENSOR:
    attribute->tensor =
        read_constant(reader, sn__reader_find(reader, message, kind + 1).bytes, false, &unused);
    break;
  case SN__ATTRIBUTE_SPARSE_TENSOR:
    attribute->kind = SN__ATTRIBUTE_TENSOR;
    attribute->tensor =
        read_constant(reader, sn__reader_find(reader, message, SPARSE_TENSOR).bytes, true, &unused);
    break;
  case SN__ATTRIBUTE_GRAPH:
    attribute->graph = read_graph(reader, sn__reader_find(reader, message, kind + 1).bytes,
                                  (context){.depth = where.depth + 1, .call = where.call});
    break;
  default: break;
  }
  if (attribute->kind < SN__ATTRIBUTE_FLOATS) attribute->count = 1;
  return true;
}

static void read_node(sn__reader *reader, sn__bytes message, context where, sn__onnx_node *node) {
  enum { INPUT = 1, OUTPUT = 2, NAME = 3, OP_TYPE = 4, ATTRIBUTE = 5, DOMAIN = 7 };
  *node = (sn__onnx_node){.name = "",
                          .op_type = "",
                          .domain = "",
                          .document = reader->document,
                          .serial = reader->document->node_count++};
  node->opset = where.call ? where.call->opset : reader->document->info.opset;
  if (node->serial >= SN__MAX_NODES)
    sn__reader_fail(reader, SN_ERROR_LIMIT, "the model is past the limit of %d nodes", SN__MAX_NODES);
  node->inputs =
      make_room(reader, message, INPUT, sizeof *node->inputs, SN__MAX_OPERANDS, "inputs of one node");
  node->outputs =
      make_room(reader, message, OUTPUT, sizeof *node->outputs, SN__MAX_OPERANDS, "outputs of one node");
  sn__bytes rest = message;
  for (sn__field field; sn__reader_field(reader, &rest, &field);) {
    switch (field.number) {
    case INPUT: node->inputs[node->input_count++].text = sn__reader_string(reader, field.bytes); break;
    case OUTPUT: node->outputs[node->output_count++].text = sn__reader_string(reader, field.bytes); break;
    case NAME: node->name = sn__reader_string(reader, field.bytes); break;
    case OP_TYPE: node->op_type = sn__reader_string(reader, field.bytes); break;
    case DOMAIN: node->domain = sn__reader_string(reader, field.bytes); break;
    default: break;
    }
  }
  while (node->input_count > 0 && !node->inputs[node->input_count - 1].text[0]) node->input_count--;
  /* The number of a Split's outputs is the number of its parts, whether or not they are named. */
  const bool counts_outputs = strcmp(node->op_type, "Split") == 0;
  while (!counts_outputs && node->output_count > 0 && !node->outputs[node->output_count - 1].text[0])
    node->output_count--;
  node->own_input_count = node->input_count;
  if (!node->name[0] && node->output_count > 0) node->name = node->outputs[0].text;
  const bool may_call = reader->function_count > 0 && !reader->failure && !sn__has_operator(node);
  const sn__function *function = may_call ? sn__function_for(reader, message) : NULL;
  if (function) {
    read_call(reader, message, function, where, node);
    return;
  }
  node->attributes = make_room(reader, message, ATTRIBUTE, sizeof *node->attributes, SN__MAX_ATTRIBUTES,
                               "attributes of one node");
  for (sn__field field; sn__reader_field(reader, &message, &field);)
    if (field.number == ATTRIBUTE &&
        read_attribute(reader, field.bytes, where, &node->attributes[node->attribute_count]))
      node->attribute_count++;
}

static void read_port_shape(sn__reader *reader, sn__bytes message, sn_port *port) {
  enum { DIM = 1, DIM_VALUE = 1, DIM_PARAM = 2 };
  port->shape.rank = 0;
  for (sn__field field; sn__reader_field(reader, &message, &field);) {
    if (field.number != DIM) continue;
    if (port->shape.rank == SN_MAX_RANK) {
      sn__reader_lacks(reader, "more than %d axes, in \"%s\"", SN_MAX_RANK, port->name);
      return;
    }
    sn__field size = sn__reader_find(reader, field.bytes, DIM_VALUE);
    port->dim_names[port->shape.rank] = find_string(reader, field.bytes, DIM_PARAM);
    port->shape.dims[port->shape.rank++] = size.number && (int64_t)size.value >= 0 ? (int64_t)size.value : -1;
  }
}

/* Only the main graph's ports have to be tensors. */
static void read_port(sn__reader *reader, sn__bytes message, bool is_main, sn_port *port,
                      sn__onnx_name *name) {
  enum { NAME = 1, TYPE = 2, TENSOR_TYPE = 1, ELEMENT_TYPE = 1, SHAPE = 2 };
  name->text = find_string(reader, message, NAME);
  *port = (sn_port){.name = name->text,
                    .dtype = SN_DTYPE_NONE,
                    .shape = {.rank = -1},
                    .dim_names = {"", "", "", "", "", "", "", ""}};
  sn__bytes type = sn__reader_find(reader, message, TYPE).bytes;
  sn__field tensor = sn__reader_find(reader, type, TENSOR_TYPE),
            shape = sn__reader_find(reader, tensor.bytes, SHAPE);
  if (is_main && !tensor.number && sn__bytes_size(type) > 0)
    sn__reader_lacks(reader, "inputs and outputs that are sequences, maps, optional or sparse");
  int64_t element_type = (int64_t)sn__reader_find(reader, tensor.bytes, ELEMENT_TYPE).value;
  port->dtype = sn__onnx_dtype(element_type);
  if (is_main && element_type && !port->dtype)
    sn__reader_lacks(reader, "type %s", sn__onnx_type_name(element_type));
  if (shape.number) read_port_shape(reader, shape.bytes, port);
}

static sn__onnx_graph *new_graph(sn__reader *reader, sn__bytes message, uint64_t node_field, int depth) {
  if (depth > SN__MAX_NESTING)
    sn__reader_fail(reader, SN_ERROR_LIMIT, "graphs and functions are nested past the limit of %d",
                    SN__MAX_NESTING);
  sn__onnx_graph *graph = sn__reader_alloc(reader, 1, sizeof *graph);
  if (graph)
    graph->nodes = make_room(reader, message, node_field, sizeof *graph->nodes, SN__MAX_NODES, "nodes");
  return graph;
}

static int find_opset(sn__reader *reader, sn__bytes message, uint64_t number, int fallback) {
  enum { DOMAIN = 1, VERSION = 2 };
  for (sn__field field; sn__reader_field(reader, &message, &field);) {
    const char *domain = field.number == number ? find_string(reader, field.bytes, DOMAIN) : "none";
    if (domain[0] && strcmp(domain, "ai.onnx") != 0) continue;
    const uint64_t version = sn__reader_find(reader, field.bytes, VERSION).value;
    fallback = version < INT32_MAX ? (int)version : INT32_MAX;
  }
  return fallback;
}

static void read_call(sn__reader *reader, sn__bytes message, const sn__function *function, context where,
                      sn__onnx_node *node) {
  enum { INPUT = 4, OUTPUT = 5, NODE = 7, OPSET_IMPORT = 9 };
  sn__bytes body = function->message;
  const sn__function_call call = {.outer = where.call,
                                  .function = function,
                                  .node = message,
                                  .opset = find_opset(reader, body, OPSET_IMPORT, node->opset)};
  sn__onnx_graph *graph = new_graph(reader, body, NODE, where.depth + 1);
  node->attributes = sn__reader_alloc(reader, 1, sizeof *node->attributes);
  if (!graph || !node->attributes) return;
  graph->inputs = make_room(reader, body, INPUT, sizeof *graph->inputs, SN__MAX_OPERANDS, "inputs");
  graph->input_ports = make_room(reader, body, INPUT, sizeof(sn_port), SN__MAX_OPERANDS, "inputs");
  graph->outputs = make_room(reader, body, OUTPUT, sizeof *graph->outputs, SN__MAX_OPERANDS, "outputs");
  for (sn__field field; sn__reader_field(reader, &body, &field);) {
    if (field.number == INPUT)
      graph->inputs[graph->input_count++].text = sn__reader_string(reader, field.bytes);
    if (field.number == OUTPUT)
      graph->outputs[graph->output_count++].text = sn__reader_string(reader, field.bytes);
    if (field.number == NODE)
      read_node(reader, field.bytes, (context){.depth = where.depth + 1, .call = &call},
                &graph->nodes[graph->node_count++]);
  }
  if (node->input_count > graph->input_count || node->output_count > graph->output_count)
    sn__reader_fail(reader, SN_ERROR_FORMAT, "node \"%s\" has more inputs or outputs than the function %s",
                    node->name, node->op_type);
  if (!reader->failure) sn__link_graph(reader, graph, true);
  node->row = &sn__onnx_call;
  node->attributes[0] =
      (sn__onnx_attribute){.name = "body", .kind = SN__ATTRIBUTE_GRAPH, .count = 1, .graph = graph};
  node->attribute_count = 1;
}

static sn__onnx_graph *read_graph(sn__reader *reader, sn__bytes message, context where) {
  enum { NODE = 1, INITIALIZER = 5, INPUT = 11, OUTPUT = 12, SPARSE_INITIALIZER = 15 };
  const bool is_main = where.depth == 0;
  sn__onnx_graph *graph = new_graph(reader, message, NODE, where.depth);
  if (!graph) return NULL;
  const size_t constant_count =
      sn__reader_count(reader, message, INITIALIZER) + sn__reader_count(reader, message, SPARSE_INITIALIZER);
  if (constant_count > SN__MAX_NODES)
    sn__reader_fail(reader, SN_ERROR_LIMIT, "there are %zu weights, and the limit is %d", constant_count,
                    SN__MAX_NODES);
  graph->constants = sn__reader_alloc(reader, constant_count, sizeof *graph->constants);
  /* Old models list every weight as an input, so the limit on inputs is checked when those are gone. */
  graph->inputs = make_room(reader, message, INPUT, sizeof *graph->inputs, SN__MAX_NODES, "inputs");
  graph->input_ports = make_room(reader, message, INPUT, sizeof(sn_port), SN__MAX_NODES, "inputs");
  graph->outputs = make_room(reader, message, OUTPUT, sizeof *graph->outputs, SN__MAX_OPERANDS, "outputs");
  graph->output_ports = make_room(reader, message, OUTPUT, sizeof(sn_port), SN__MAX_OPERANDS, "outputs");
  for (sn__field field; sn__reader_field(reader, &message, &field);) {
    if (field.number == NODE) {
      read_node(reader, field.bytes, where, &graph->nodes[graph->node_count++]);
    } else if (field.number == INITIALIZER || field.number == SPARSE_INITIALIZER) {
      sn__onnx_constant *constant = &graph->constants[graph->constant_count++];
      constant->tensor =
          read_constant(reader, field.bytes, field.number == SPARSE_INITIALIZER, &constant->name.text);
    } else if (field.number == INPUT) {
      read_port(reader, field.bytes, is_main, &graph->input_ports[graph->input_count],
                &graph->inputs[graph->input_count]);
      graph->input_count++;
    } else if (field.number == OUTPUT) {
      read_port(reader, field.bytes, is_main, &graph->output_ports[graph->output_count],
                &graph->outputs[graph->output_count]);
      graph->output_count++;
    }
  }
  if (!reader->failure) sn__link_graph(reader, graph, !is_main);
  return graph;
}

static void read_metadata(sn__reader *reader, sn__bytes file) {
  enum { METADATA = 14, KEY = 1, VALUE = 2 };
  sn_model_info *info = &reader->document->info;
  const char **keys = make_room(reader, file, METADATA, sizeof *keys, SN__MAX_NODES, "metadata entries");
  const char **values = make_room(reader, file, METADATA, sizeof *values, SN__MAX_NODES, "metadata entries");
  for (sn__field field; sn__reader_field(reader, &file, &field);) {
    if (field.number != METADATA) continue;
    keys[info->metadata_count] = find_string(reader, field.bytes, KEY);
    values[info->metadata_count++] = find_string(reader, field.bytes, VALUE);
  }
  info->metadata_keys = keys;
  info->metadata_values = values;
}

void sn__read_model(sn__reader *reader, sn__bytes file) {
  enum { PRODUCER_NAME = 2, GRAPH = 7, OPSET_IMPORT = 8 };
  sn__onnx_document *document = reader->document;
  sn__field graph = sn__reader_find(reader, file, GRAPH);
  if (graph.type != SN__DELIMITED)
    sn__reader_fail(reader, SN_ERROR_FORMAT, "the file has no graph: it is truncated, or not an ONNX model");
  if (!sn__reader_find(reader, file, OPSET_IMPORT).number)
    sn__reader_fail(reader, SN_ERROR_FORMAT,
                    "the file names no opset: it is truncated, or older than ONNX 1.0");
  document->info.producer = find_string(reader, file, PRODUCER_NAME);
  read_metadata(reader, file);
  document->info.opset = find_opset(reader, file, OPSET_IMPORT, 0);
  sn__list_functions(reader, file);
  document->main = read_graph(reader, graph.bytes, (context){0});
}
