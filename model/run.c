/* Runs models. To the host a run is one deferred op. Its job calls the part of the main graph that is behind
 * the outputs, whose steps become its children. */
#include "model/call.h"
#include "model/model.h"

#include <stdio.h>
#include <string.h>

/* As a user would write it: 2×3, with ? for an open size. */
static sn__text spelt(const sn_shape *shape) {
  sn__text out = {"scalar"};
  size_t length = 0;
  for (int axis = 0; axis < shape->rank && length < sizeof out.text; axis++) {
    char size[24] = "?";
    if (shape->dims[axis] >= 0) snprintf(size, sizeof size, "%" PRId64, shape->dims[axis]);
    length += (size_t)snprintf(out.text + length, sizeof out.text - length, "%s%s", axis ? "×" : "", size);
  }
  return out;
}

static bool check_input(sn_scope *scope, const sn_port *port, const sn_tensor *x) {
  bool fits = port->shape.rank < 0 || port->shape.rank == x->shape.rank;
  for (int axis = 0; fits && axis < port->shape.rank; axis++)
    fits = port->shape.dims[axis] < 0 || port->shape.dims[axis] == x->shape.dims[axis];
  if (port->dtype && port->dtype != x->dtype)
    sn__scope_reject(scope, SN_ERROR_TYPE, "input \"%s\" should be %s and is %s", port->name,
                     sn_dtype_name(port->dtype), sn_dtype_name(x->dtype));
  else if (!fits)
    sn__scope_reject(scope, SN_ERROR_SHAPE, "input \"%s\" should be %s and is %s", port->name,
                     spelt(&port->shape).text, spelt(&x->shape).text);
  return !scope->failure;
}

/* The host can make these checks once the model has loaded. The job makes them in any case. */
static bool check_call(sn_scope *scope, sn_model *model, size_t input_count, size_t output_count,
                       bool outputs_are_named) {
  sn__failure *lacks = sn__model_lacks(model);
  if (lacks)
    sn__scope_fail(scope, lacks);
  else if (input_count != sn_model_input_count(model))
    sn__scope_reject(scope, SN_ERROR_ARGUMENT, "the model has %zu inputs, and was given %zu",
                     sn_model_input_count(model), input_count);
  else if (!outputs_are_named && output_count != sn_model_output_count(model))
    sn__scope_reject(scope, SN_ERROR_ARGUMENT,
                     "the model has %zu outputs, and was asked for %zu without their names",
                     sn_model_output_count(model), output_count);
  return !scope->failure;
}

typedef struct run_params {
  sn_model *model;
  uint64_t random_key[2];
  bool is_recorded; /* so it is submitted once, and must take a new stream each time that it runs */
  int name_count;   /* -1 for all of the outputs, in order */
  int weight_count; /* that follow the inputs. A recording's captures follow those */
  char names[];     /* one after another: the outputs', and then those weights' */
} run_params;

typedef struct run_state {
  sn__call call;
  sn__part *part;
  sn_tensor *random_key;
} run_state;

static const char *next_name(const char *name) {
  return name + strlen(name) + 1;
}

/* Names tend to come in the model's order, so the search starts after the last one that was found. */
static int find_output(const sn__onnx_graph *graph, const char *name, int *port) {
  for (int tried = 0; tried < graph->output_count; tried++) {
    *port = (*port + 1) % graph->output_count;
    if (strcmp(graph->outputs[*port].text, name) == 0) return graph->outputs[*port].value;
  }
  for (const sn__onnx_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
    for (int i = 0; i < node->output_count; i++)
      if (strcmp(node->outputs[i].text, name) == 0) return node->outputs[i].value;
  return -1;
}

static int find_weight(sn_scope *scope, const sn__onnx_graph *graph, const char *name,
                       const sn_tensor *given) {
  for (int i = graph->constant_count - 1; i >= 0; i--) {
    const sn__onnx_constant *constant = &graph->constants[i];
    if (!constant->port || strcmp(constant->name.text, name) != 0) continue;
    check_input(scope, constant->port, given);
    return constant->name.value;
  }
  sn__scope_reject(scope, SN_ERROR_ARGUMENT, "the model has no weight called \"%s\" that is also an input",
                   name);
  return -1;
}

static int given_count(const run_params *params) {
  return params->model->document.main->input_count + params->weight_count + params->model->capture_count;
}

/* `values` has room for the inputs, the random key and the outputs. */
static sn__part_key key_for(sn_scope *scope, const run_params *params, sn_tensor *const *inputs,
                            int *values) {
  const sn__onnx_graph *graph = params->model->document.main;
  sn__part_key key = {.graph = graph,
                      .output_count = params->name_count < 0 ? graph->output_count : params->name_count};
  int *outputs = values + given_count(params) + 1, port = -1;
  const char *name = params->names;
  for (int i = 0; i < key.output_count && params->name_count < 0; i++) outputs[i] = graph->outputs[i].value;
  for (int i = 0; i < params->name_count; i++, name = next_name(name)) {
    outputs[i] = find_output(graph, name, &port);
    if (outputs[i] < 0)
      sn__scope_reject(scope, SN_ERROR_ARGUMENT, "the model has no output called \"%s\"", name);
  }
  for (; key.input_count < graph->input_count; key.input_count++) {
    values[key.input_count] = graph->inputs[key.input_count].value;
    check_input(scope, &graph->input_ports[key.input_count], inputs[key.input_count]);
  }
  for (int i = 0; i < params->weight_count; i++, key.input_count++, name = next_name(name))
    values[key.input_count] = find_weight(scope, graph, name, inputs[key.input_count]);
  for (int i = 0; i < params->model->capture_count; i++)
    values[key.input_count++] = params->model->captures[i].value;
  if (graph->random) values[key.input_count++] = sn__random_key_value(graph);
  key.inputs = values;
  key.outputs = outputs;
  return key;
}

static uint64_t next_stream(sn_model *model, uint64_t seed) {
  return seed ? 0 : atomic_fetch_add_explicit(&model->runs, 1, memory_order_relaxed);
}

static sn_tensor *random_key_for(sn_scope *scope, const run_params *params) {
  const uint64_t seed = params->random_key[0];
  const uint64_t key[] = {seed,
                          params->is_recorded ? next_stream(params->model, seed) : params->random_key[1]};
  return sn_upload(scope, SN_U64, SN_SHAPE(2), key);
}

static bool find_part(run_state *state, sn_scope *scope, const run_params *params, sn_tensor *const *inputs) {
  const sn__onnx_graph *graph = params->model->document.main;
  const size_t count =
      (size_t)given_count(params) + 1 + (size_t)sn__max(graph->output_count, params->name_count);
  int *values = sn__calloc(sn__runtime_heap(scope->runtime), count, sizeof *values);
  if (!values) return sn__scope_lacks_memory(scope);
  const sn__part_key key = key_for(scope, params, inputs, values);
  if (graph->random) state->random_key = sn_tensor_retain(random_key_for(scope, params));
  if (!scope->failure) state->part = sn__part_for(params->model, &key);
  sn__free(values);
  if (!state->part) return sn__scope_lacks_memory(scope);
  return true;
}

static void end_run(sn__op *op) {
  run_state *state = op->state;
  sn__call_end(&state->call);
  sn_tensor_release(state->random_key);
  state->random_key = NULL;
}

/* One turn of a run, or with no outputs, of preparing for one. */
static bool call_model(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, int input_count,
                       sn_tensor **outputs) {
  run_state *state = op->state;
  sn__tensor_list all;
  if (!state->part && !find_part(state, scope, op->params, inputs)) return false;
  if (!sn__list_open(&all, scope, (size_t)input_count + 1)) return false;
  for (int i = 0; i < input_count; i++) all.items[i] = inputs[i];
  all.items[input_count] = state->random_key;
  op->wants_turn = !sn__call_part(&state->call, scope, state->part, all.items, outputs);
  if (!op->wants_turn) end_run(op);
  sn__list_close(&all);
  return !scope->failure;
}

/* Input 0 is the model's `ready` tensor, if it has one. */
static bool expand_run(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  const run_params *params = op->params;
  const int input_count = op->input_count - 1;
  return check_call(scope, params->model,
                    (size_t)(input_count - params->weight_count - params->model->capture_count),
                    (size_t)op->output_count, params->name_count >= 0) &&
         call_model(op, scope, inputs + 1, input_count, outputs);
}

static sn_access access_of_run(const sn__op *op, int input) {
  const sn_model *model = ((const run_params *)op->params)->model;
  const int capture = input - (op->input_count - model->capture_count);
  return capture < 0 ? SN_READ : model->captures[capture].access;
}

static const sn__op_class run_class = {.name = "model",
                                       .flags = SN__OP_DEFERS,
                                       .optional_inputs = SN__BIT(0),
                                       .state_size = sizeof(run_state),
                                       .expand = expand_run,
                                       .access = access_of_run,
                                       .dispose = end_run,
                                       .retain = sn__retain_model_in,
                                       .release = sn__release_model_in};

typedef struct name_list {
  const char *const *names;
  size_t count;
} name_list;

/* Returns the size of the names, and copies them if there is a place. */
static size_t copy_names(char *to, name_list list) {
  size_t size = 0;
  for (size_t i = 0; list.names && i < list.count; i++) {
    const char *name = list.names[i] ? list.names[i] : "";
    if (to) memcpy(to + size, name, strlen(name) + 1);
    size += strlen(name) + 1;
  }
  return size;
}

static run_params *make_run_params(sn_scope *scope, sn_model *model, name_list outputs, name_list weights,
                                   size_t *size) {
  *size = sizeof(run_params) + copy_names(NULL, outputs) + copy_names(NULL, weights);
  run_params *params = sn__alloc(sn__runtime_heap(scope->runtime), *size);
  if (!params) return NULL;
  *params = (run_params){.model = model,
                         .name_count = outputs.names ? (int)outputs.count : -1,
                         .weight_count = (int)weights.count};
  copy_names(params->names + copy_names(params->names, outputs), weights);
  return params;
}

static bool check_model(sn_scope *scope, const sn_model *model) {
  if (!model || model->runtime != scope->runtime)
    sn__scope_reject(scope, SN_ERROR_ARGUMENT, "the model is NULL, or belongs to another runtime");
  return !scope->failure;
}

static size_t operands_of(const sn_model *model, size_t input_count, const sn_run_options *settings) {
  return 1 + input_count + settings->weight_count + (size_t)model->capture_count;
}

/* `tensors` has the model's `ready` tensor, its inputs, the weights that are given, room for its captures,
 * and the destinations. */
static bool submit_run(sn_scope *scope, sn_model *model, sn_tensor **tensors, size_t input_count,
                       size_t output_count, const sn_run_options *settings) {
  const size_t operand_count = operands_of(model, input_count, settings);
  sn_tensor **outputs = tensors + operand_count;
  for (int i = 0; i < model->capture_count; i++) {
    outputs[i - model->capture_count] = model->captures[i].tensor;
    sn__scope_may_use(scope, model->captures[i].tensor, model->captures[i].access, "model",
                      "a tensor that was recorded");
  }
  for (size_t i = 1; i < operand_count; i++)
    if (!tensors[i]) sn__scope_reject(scope, SN_ERROR_ARGUMENT, "the model's input %zu is NULL", i - 1);
  if (scope->failure) return false;
  for (size_t i = 0; i < output_count; i++)
    if (outputs[i] && !sn__scope_may_use(scope, outputs[i], SN_WRITE, "model", "a destination")) return false;
  if (sn_model_get_info(model) &&
      !check_call(scope, model, input_count, output_count, settings->output_names))
    return false;
  size_t size;
  run_params *params = make_run_params(scope, model, (name_list){settings->output_names, output_count},
                                       (name_list){settings->weight_names, settings->weight_count}, &size);
  if (!params) return sn__scope_lacks_memory(scope);
  params->random_key[0] = settings->seed;
  params->random_key[1] = next_stream(model, settings->seed);
  params->is_recorded = scope->recorder != NULL;
  bool submitted =
      sn__dispatch(scope, &run_class, params, size, tensors, (int)operand_count, outputs, (int)output_count);
  sn__free(params);
  return submitted;
}

/* A model that has loaded needs no waiting for, and so a job's children can run it too. */
static sn_tensor *awaited_load(const sn_model *model) {
  return sn_model_get_info(model) ? NULL : model->ready;
}

static bool is_list(const void *list, size_t count) {
  return (list || count == 0) && count <= SN__MAX_OPERANDS;
}

static bool read_run_options(sn_scope *scope, sn_run_options *settings, const sn_run_options *options) {
  if (!sn__scope_options(scope, "model", settings, sizeof *settings, options)) return false;
  if (!is_list((const void *)settings->weight_names, settings->weight_count) ||
      !is_list((const void *)settings->weights, settings->weight_count))
    sn__scope_reject(scope, SN_ERROR_ARGUMENT, "the list of weights or of their names is NULL, or too long");
  return !scope->failure;
}

sn_status sn_model_run(sn_scope *scope, sn_model *model, sn_tensor *const *inputs, size_t input_count,
                       sn_tensor **outputs, size_t output_count, const sn_run_options *options) {
  if (!is_list((const void *)inputs, input_count) || !is_list((const void *)outputs, output_count))
    sn__scope_reject(scope, SN_ERROR_ARGUMENT,
                     "the list of the model's inputs or outputs is NULL, or too long");
  sn_scope *base = sn__scope_usable(scope);
  sn_run_options settings;
  sn__tensor_list list;
  const bool opened = base && check_model(base, model) && read_run_options(base, &settings, options) &&
                      sn__list_open(&list, base, operands_of(model, input_count, &settings) + output_count);
  sn_tensor **results = opened ? list.items + operands_of(model, input_count, &settings) : NULL;
  bool submitted = false;
  if (opened) {
    list.items[0] = awaited_load(model);
    for (size_t i = 0; i < input_count; i++) list.items[1 + i] = inputs[i];
    for (size_t i = 0; i < settings.weight_count; i++) list.items[1 + input_count + i] = settings.weights[i];
    for (size_t i = 0; settings.into && i < output_count; i++) results[i] = settings.into[i];
    if (scope->into && output_count > 0) results[0] = scope->into;
    submitted = submit_run(base, model, list.items, input_count, output_count, &settings);
  }
  for (size_t i = 0; outputs && i < output_count; i++) outputs[i] = submitted ? results[i] : NULL;
  if (opened) sn__list_close(&list);
  return sn_scope_status(scope, NULL);
}

/* A symbol for an input, of the given shape or else the declared one. */
static sn_tensor *example_input(sn_scope *scope, const sn_port *port, const sn_shape *given) {
  sn_shape shape = given ? *given : port->shape;
  for (int axis = 0; !given && axis < shape.rank; axis++)
    if (shape.dims[axis] < 0) shape.dims[axis] = 1;
  if (!given && shape.rank < 0)
    return sn__scope_reject(scope, SN_ERROR_SHAPE, "prepare: the rank of input \"%s\" is not known",
                            port->name);
  const char *why;
  if (sn__shape_fault(&shape, &why) != SN_OK)
    return sn__scope_reject(scope, SN_ERROR_SHAPE, "prepare: input \"%s\" would be %s, %s", port->name,
                            sn__shape_text(&shape).text, why);
  if (!sn__dtype_in(port->dtype, SN__ANY_TYPE))
    return sn__scope_reject(scope, SN_ERROR_SHAPE, "prepare: input \"%s\" declares no type", port->name);
  return sn__scope_adopt(scope, sn__tensor_symbol(scope->runtime, port->dtype, &shape));
}

/* Input 1 holds the shapes, if any were given. */
static bool expand_prepare(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  (void)outputs;
  const run_params *params = op->params;
  sn_model *model = params->model;
  const sn_shape *shapes = op->in[1].value;
  size_t count = shapes ? (size_t)inputs[1]->count / sizeof *shapes : sn_model_input_count(model);
  sn__tensor_list examples;
  if (!check_call(scope, model, count, 0, true) ||
      !sn__list_open(&examples, scope, count + (size_t)model->capture_count))
    return false;
  for (size_t i = 0; i < count; i++)
    examples.items[i] = example_input(scope, sn_model_input(model, i), shapes ? &shapes[i] : NULL);
  for (int i = 0; i < model->capture_count; i++) {
    const sn_tensor *x = model->captures[i].tensor;
    examples.items[count++] = example_input(
        scope,
        &(sn_port){.name = "that was recorded", .dtype = sn_tensor_dtype(x), .shape = sn_tensor_shape(x)},
        NULL);
  }
  const bool done = !scope->failure && call_model(op, scope, examples.items, (int)count, NULL);
  sn__list_close(&examples);
  return done;
}

sn_status sn_model_prepare(sn_scope *scope, sn_model *model, const sn_shape *shapes, size_t shape_count,
                           const sn_prepare_options *options) {
  static const sn__op_class prepare_class = {.name = "prepare",
                                             .flags = SN__OP_DEFERS | SN__OP_IS_UNREPEATABLE,
                                             .optional_inputs = SN__BIT(0) | SN__BIT(1),
                                             .state_size = sizeof(run_state),
                                             .dispose = end_run,
                                             .value_inputs = SN__BIT(1),
                                             .expand = expand_prepare,
                                             .retain = sn__retain_model_in,
                                             .release = sn__release_model_in};
  sn_scope *base = sn__scope_usable(scope);
  sn_prepare_options settings;
  if (!base || !check_model(base, model) ||
      !sn__scope_options(base, "prepare", &settings, sizeof settings, options))
    return sn_scope_status(scope, NULL);
  if (shape_count > SN__MAX_OPERANDS || settings.output_count > SN__MAX_OPERANDS) {
    sn__scope_reject(base, SN_ERROR_ARGUMENT, "prepare: the list of shapes or names is too long");
    return SN_ERROR_ARGUMENT;
  }
  size_t size;
  run_params *params = make_run_params(base, model, (name_list){settings.output_names, settings.output_count},
                                       (name_list){0}, &size);
  if (!params) sn__scope_fail(base, &sn__out_of_memory);
  sn_tensor *copy =
      shapes ? sn_constant(base, SN_U8, SN_SHAPE((int64_t)(shape_count * sizeof *shapes)), shapes) : NULL;
  sn__submit_many(base, &prepare_class, params, size, SN__INPUTS(awaited_load(model), copy), NULL, 0);
  sn__free(params);
  return sn_scope_status(scope, NULL);
}
