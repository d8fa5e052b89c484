/* Loop, Scan and SequenceMap, which all become the one loop op. */
#include "model/loop.h"
#include "model/model.h"
#include "model/onnx/import.h"

/* A loop's operands, as they are gathered. Constants from outside become part of the body. */
typedef struct operands {
  sn__part_key key;
  int *inputs, *constant_values, *outputs;
  sn_tensor **constants, **in, **out;
  int input_count;
} operands;

static void list_outside(sn__import *node, const sn__onnx_attribute *body, operands *list) {
  const sn__onnx_graph *graph = body->graph;
  for (int i = graph->own_input_count; i < graph->input_count; i++) {
    sn_tensor *x = node->in[body->first_input + i - graph->own_input_count];
    if (x && !x->buffer) {
      list->inputs[list->key.input_count++] = graph->inputs[i].value;
      list->in[list->input_count++] = x;
    } else {
      list->constant_values[list->key.constant_count] = graph->inputs[i].value;
      list->constants[list->key.constant_count++] = x;
    }
  }
  if (!graph->random) return;
  list->inputs[list->key.input_count++] = sn__random_key_value(graph);
  list->in[list->input_count++] = node->random_key;
}

static void submit_listed(sn__import *node, const sn__onnx_attribute *body, sn__loop_params params,
                          operands *list, sn_tensor **results) {
  const sn__onnx_graph *graph = body->graph;
  for (; list->key.input_count < graph->own_input_count; list->key.input_count++)
    list->inputs[list->key.input_count] = graph->inputs[list->key.input_count].value;
  for (int i = 0; i < graph->output_count; i++) list->outputs[i] = graph->outputs[i].value;
  list_outside(node, body, list);
  params.has_random_key = graph->random;
  params.body = sn__part_for(SN__CONTAINER(node->node->document, sn_model, document), &list->key);
  if (!params.body) sn__scope_lacks_memory(node->scope);
  const int count = graph->output_count - (params.kind == SN__WHILE);
  sn__submit_many(node->scope, &sn__loop_class, &params, sizeof params, list->in, list->input_count,
                  list->out, count);
  for (int i = 0; i < count && i < node->output_count; i++) results[i] = list->out[i];
}

/* `given` has the op's inputs up to the scanned ones. `results` gets as many as the node has outputs. */
static void submit_loop(sn__import *node, sn__loop_params params, sn_tensor *const *given,
                        sn_tensor **results) {
  const sn__onnx_attribute *body = sn__attr_find(node, "body", SN__ATTRIBUTE_GRAPH, 1);
  const int is_while = params.kind == SN__WHILE, value_count = params.carried_count + params.scanned_count;
  const sn__onnx_graph *graph = body ? body->graph : NULL;
  if (!graph || graph->own_input_count != value_count + 2 * is_while ||
      graph->output_count < is_while + sn__max(params.carried_count, node->output_count)) {
    sn__import_reject(node, SN_ERROR_FORMAT,
                      "its body is missing, or has other inputs and outputs than the node");
    return;
  }
  enum { LISTS = 3 };
  const size_t room = SN__LOOP_VALUES + (size_t)graph->input_count + 1 + (size_t)graph->output_count;
  sn_tensor **tensors =
      sn__calloc(sn__runtime_heap(node->scope->runtime), LISTS * room, sizeof(sn_tensor *) + sizeof(int));
  if (!tensors) {
    sn__scope_lacks_memory(node->scope);
    return;
  }
  int *numbers = (int *)(void *)(tensors + LISTS * room);
  operands list = {.inputs = numbers,
                   .constant_values = numbers + room,
                   .outputs = numbers + 2 * room,
                   .constants = tensors,
                   .in = tensors + room,
                   .out = tensors + 2 * room,
                   .input_count = SN__LOOP_VALUES + value_count};
  list.key = (sn__part_key){.graph = graph,
                            .output_count = graph->output_count,
                            .inputs = list.inputs,
                            .constant_values = list.constant_values,
                            .outputs = list.outputs,
                            .constants = list.constants};
  for (int i = 0; i < list.input_count; i++) list.in[i] = given[i];
  submit_listed(node, body, params, &list, results);
  sn__free((void *)tensors);
}

static void import_loop(sn__import *node) {
  const sn__loop_params params = {.kind = SN__WHILE,
                                  .carried_count = (int)sn__max(node->input_count - SN__LOOP_VALUES, 0)};
  sn__tensor_list given; /* the node's own inputs may end early, where those from outside begin */
  if (!sn__list_open(&given, node->scope, (size_t)node->input_count)) return;
  for (int i = 0; i < node->input_count; i++) given.items[i] = node->in[i];
  submit_loop(node, params, given.items, node->out);
  sn__list_close(&given);
}

static void import_map(sn__import *node) {
  sn__tensor_list given;
  if (!sn__list_open(&given, node->scope, SN__LOOP_VALUES + (size_t)node->input_count)) return;
  for (int i = 0; i < node->input_count; i++) given.items[SN__LOOP_VALUES + i] = node->in[i];
  submit_loop(node, (sn__loop_params){.kind = SN__MAP, .scanned_count = node->input_count}, given.items,
              node->out);
  sn__list_close(&given);
}

/* Scan */

static int64_t entry_of(sn__import *node, const char *name, int index) {
  const sn__onnx_attribute *list = sn__attr_find(node, name, SN__ATTRIBUTE_INTS, INT32_MAX);
  return list && (size_t)index < list->count ? list->ints[index] : 0;
}

static sn_tensor *reversed(sn_scope *scope, sn_tensor *x) {
  return sn_strided_slice(scope, x, &(sn_axis_slice){.axis = 0, .start = -1, .end = INT64_MIN, .step = -1},
                          1);
}

typedef struct axis_move {
  int64_t axis, to_front; /* the second is a truth value, as wide so that there is no padding */
} axis_move;

/* A scan output's rank is known only when the loop has run, so this is an op. */
static bool expand_move(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  const axis_move *move = op->params;
  sn_axes perm = {op->in[0].shape.rank};
  int axis;
  if (!sn__op_axis(op, move->axis, perm.count, &axis)) return false;
  for (int place = 0; place < perm.count; place++) {
    const int from = place == 0 ? axis : place - (place <= axis);
    perm.axes[move->to_front ? place : from] = move->to_front ? from : place;
  }
  outputs[0] = sn_transpose(scope, inputs[0], perm);
  return outputs[0] != NULL;
}

static sn_tensor *moved(sn_scope *scope, sn_tensor *x, axis_move move) {
  static const sn__op_class move_class = {.name = "scan", .flags = SN__OP_ANY_SIZE, .expand = expand_move};
  return move.axis == 0 ? x : sn__submit(scope, &move_class, &move, sizeof move, SN__INPUTS(x));
}

/* `values` are the carried and the scanned ones, and have room for the op's first inputs before them. */
static void scan(sn__import *node, sn_tensor **values, int count, sn_tensor **results) {
  sn_scope *scope = node->scope;
  const int scanned_count = sn__attr_small(node, "num_scan_inputs", 0), carried_count = count - scanned_count;
  if (scanned_count < 1 || scanned_count > count) {
    sn__import_reject(node, SN_ERROR_FORMAT, "num_scan_inputs is %d, and there are %d inputs", scanned_count,
                      count);
    return;
  }
  for (int i = 0; i < scanned_count; i++) {
    sn_tensor **x = &values[carried_count + i];
    *x = moved(scope, *x, (axis_move){entry_of(node, "scan_input_axes", i), true});
    if (entry_of(node, node->row->since < 9 ? "directions" : "scan_input_directions", i))
      *x = reversed(scope, *x);
  }
  const sn__loop_params params = {
      .kind = SN__SCAN, .carried_count = carried_count, .scanned_count = scanned_count};
  submit_loop(node, params, values - SN__LOOP_VALUES, results);
  for (int i = 0; i < node->output_count - carried_count; i++) {
    sn_tensor **y = &results[carried_count + i];
    if (entry_of(node, "scan_output_directions", i)) *y = reversed(scope, *y);
    *y = moved(scope, *y, (axis_move){entry_of(node, "scan_output_axes", i), false});
  }
}

static void import_scan(sn__import *node) {
  sn__tensor_list given;
  if (!sn__list_open(&given, node->scope, SN__LOOP_VALUES + (size_t)node->input_count)) return;
  for (int i = 0; i < node->input_count; i++) given.items[SN__LOOP_VALUES + i] = node->in[i];
  scan(node, given.items + SN__LOOP_VALUES, node->input_count, node->out);
  sn__list_close(&given);
}

/* At opset 8 every value has a batch axis first, and each of its rows is a scan of its own. */
static void scan_row(sn__import *node, int64_t row, sn_tensor **room) {
  sn_scope *scope = node->scope;
  const int count = node->input_count - 1;
  sn_tensor **values = room + SN__LOOP_VALUES, **results = values + count;
  for (int i = 0; i < count; i++)
    values[i] = sn_squeeze(scope, sn_slice(scope, node->in[1 + i], 0, row, row + 1), SN_AXES(0));
  scan(node, values, count, results);
  for (int i = 0; i < node->output_count; i++) {
    sn_tensor *parts[] = {node->out[i], sn_unsqueeze(scope, results[i], SN_AXES(0))};
    node->out[i] = row == 0 ? parts[1] : sn_concat(scope, parts, 2, 0);
  }
}

static void import_batched_scan(sn__import *node) {
  enum { LARGEST_BATCH = 1024 };
  const sn_shape shape = node->input_count > 1 ? sn_tensor_shape(node->in[1]) : SN_SCALAR;
  sn__tensor_list room;
  if (node->in[0] || shape.rank < 1 || shape.dims[0] < 1 || shape.dims[0] > LARGEST_BATCH) {
    sn__import_reject(node, SN_ERROR_UNSUPPORTED,
                      "at opset 8 it needs a batch of 1 to %d, and no sequence_lens", LARGEST_BATCH);
    return;
  }
  if (!sn__list_open(&room, node->scope,
                     SN__LOOP_VALUES + (size_t)node->input_count + (size_t)node->output_count))
    return;
  for (int64_t row = 0; row < shape.dims[0] && !node->scope->failure; row++) scan_row(node, row, room.items);
  sn__list_close(&room);
}

const sn__onnx_op sn__onnx_loop_ops[] = {
    {"Loop", 1, 0, SN__ONNX_VARIADIC, import_loop, "body", .has_subgraphs = true},
    {"Scan", 8, 0, SN__ONNX_VARIADIC, import_batched_scan, "body directions num_scan_inputs",
     .has_subgraphs = true},
    {"Scan", 9, 1, SN__ONNX_VARIADIC, import_scan,
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
     .has_subgraphs = true},
    {"SequenceMap", 17, 1, SN__ONNX_VARIADIC, import_map, "body", .has_subgraphs = true},
    {0},
};
