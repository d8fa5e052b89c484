/* Turns the host's calls into a document, as if they had come from a file. */
#include "model/effects.h"
#include "model/model.h"
#include "model/onnx/reader.h"

#include <sennet/recording.h>

/* One of the graph's values. */
typedef struct value {
  enum { RESULT, INPUT, WEIGHT, OUTSIDE } origin;
  sn_tensor *tensor; /* that the host knows it by, borrowed; or NULL */
  int current; /* the value that the tensor now stands for: itself, or the variable that it has become */
  bool is_variable;
} value;

typedef struct recording {
  sn_scope scope;
  sn__recorder recorder;
  sn_model *model;
  sn__onnx_graph *graph;
  sn__reader memory; /* for what the document owns */
  value *values;
  int *outside; /* the values of the tensors from outside */
  size_t outside_count;
} recording;

static sn__failure not_real = {.code = SN_ERROR_ARGUMENT,
                               .message = "the tensor belongs to a recording, and has no elements"};

static recording *recording_of(const sn_scope *scope) {
  return SN__CONTAINER(scope, recording, scope);
}

static void *allocate(recording *self, size_t count, size_t item_size) {
  void *block = sn__reader_alloc(&self->memory, count, item_size);
  if (!block) sn__scope_fail(&self->scope, sn__failure_retain(self->memory.failure));
  return block;
}

/* Makes room for one more item in a list that the document owns. It doubles at each power of two. */
static bool grow(recording *self, void *list_pointer, int count, size_t item_size) {
  if (count > SN__MAX_NODES)
    sn__scope_reject(&self->scope, SN_ERROR_LIMIT, "a recording may have at most %d ops or tensors",
                     SN__MAX_NODES);
  if (self->scope.failure || (count & (count - 1)) != 0) return !self->scope.failure;
  void *old, *larger = allocate(self, count ? 2 * (size_t)count : 1, item_size);
  if (!larger) return false;
  memcpy((void *)&old, list_pointer, sizeof old);
  if (count) memcpy(larger, old, (size_t)count * item_size);
  memcpy(list_pointer, (void *)&larger, sizeof larger);
  return true;
}

/* Values. Each function that gives a number gives -1 after a failure. */

static int add_value(recording *self, value added) {
  if (!grow(self, (void *)&self->values, self->graph->value_count, sizeof added)) return -1;
  added.current = self->graph->value_count;
  self->values[added.current] = added;
  return self->graph->value_count++;
}

/* It is pending and failed, so whatever else the host does with it gives a clear error. */
static sn_tensor *tensor_for(recording *self, int number) {
  sn_tensor *x =
      number < 0 ? NULL
                 : sn__scope_adopt(&self->scope, sn__tensor_new(self->scope.runtime, SN_DTYPE_NONE, NULL));
  if (!x) return NULL;
  x->buffer->order.failure = &not_real;
  x->buffer->is_recorded = true;
  x->value = number;
  self->values[number].tensor = x;
  return x;
}

static bool add_weight(recording *self, sn_tensor *x, int number) {
  sn__onnx_graph *graph = self->graph;
  sn_tensor *kept =
      sn__tensor_bytes(x) > SN__LARGEST_SMALL_WEIGHT ? sn__weights_adopt(&self->model->weights, x) : x;
  if (!kept || !sn__onnx_keep(&self->model->document, kept)) return sn__scope_lacks_memory(&self->scope);
  if (!grow(self, (void *)&graph->constants, graph->constant_count, sizeof *graph->constants)) return false;
  graph->constants[graph->constant_count++] = (sn__onnx_constant){.name = {"", number}, .tensor = kept};
  self->model->document.info.weight_bytes += sn__tensor_bytes(x);
  return true;
}

static int add_outside(recording *self, sn_tensor *x) {
  const bool is_weight = sn__tensor_is_known(x) && sn__constant_data(x);
  const int number = add_value(
      self, (value){.origin = is_weight ? WEIGHT : OUTSIDE, .tensor = x, .is_variable = !is_weight});
  if (number < 0 || !sn__scope_adopt(&self->scope, sn_tensor_retain(x)) ||
      (is_weight && !add_weight(self, x, number)) ||
      !grow(self, (void *)&self->outside, (int)self->outside_count, sizeof(int)))
    return -1;
  self->outside[self->outside_count++] = number;
  return number;
}

static int value_of(recording *self, sn_tensor *x) {
  if (x->value >= 0 && x->value < self->graph->value_count && self->values[x->value].tensor == x)
    return x->value;
  for (size_t i = self->outside_count; i-- > 0;)
    if (self->values[self->outside[i]].tensor == x) return self->outside[i];
  if (x->value < 0) return add_outside(self, x);
  sn__scope_reject(&self->scope, SN_ERROR_ARGUMENT, "a tensor belongs to another recording");
  return -1;
}

/* Nodes */

static bool add_node(recording *self, sn__op *op, const int *inputs, int *outputs, bool is_effect) {
  sn__onnx_graph *graph = self->graph;
  sn__onnx_name *names = allocate(self, (size_t)op->input_count + (size_t)op->output_count, sizeof *names);
  if (!names || !grow(self, (void *)&graph->nodes, graph->node_count, sizeof *graph->nodes)) return false;
  for (int i = 0; i < op->input_count; i++) names[i] = (sn__onnx_name){"", inputs[i]};
  for (int i = 0; i < op->output_count; i++) {
    outputs[i] = add_value(self, (value){.origin = RESULT});
    names[op->input_count + i] = (sn__onnx_name){"", outputs[i]};
  }
  graph->nodes[graph->node_count++] = (sn__onnx_node){.name = "",
                                                      .op_type = op->cls->name,
                                                      .domain = "",
                                                      .input_count = op->input_count,
                                                      .own_input_count = op->input_count,
                                                      .output_count = op->output_count,
                                                      .inputs = names,
                                                      .outputs = names + op->input_count,
                                                      .op = sn__op_retain(op),
                                                      .document = &self->model->document,
                                                      .is_effect = is_effect};
  return !self->scope.failure;
}

static int add_own_node(recording *self, const sn__op_class *cls, const int *inputs, int input_count,
                        int output_count) {
  int result = -1;
  sn__op *op = sn__op_new(self->scope.runtime, cls, NULL, 0, input_count, output_count, NULL);
  if (!op) sn__scope_lacks_memory(&self->scope);
  const bool is_added = op && !self->scope.failure && add_node(self, op, inputs, &result, true);
  sn__op_release(op);
  return is_added ? result : -1;
}

/* The value for an op that only reads. An effect may read a variable itself. */
static int to_read(recording *self, sn_tensor *x, bool is_effect) {
  const int known = x ? value_of(self, x) : -1, number = known < 0 ? -1 : self->values[known].current;
  if (number < 0 || is_effect || !self->values[number].is_variable) return number;
  return add_own_node(self, &sn__snapshot_class, &number, 1, 1);
}

static int to_write(recording *self, sn_tensor *x) {
  const int known = value_of(self, x);
  if (known < 0) return -1;
  if (self->values[known].origin == INPUT)
    sn__scope_reject(&self->scope, SN_ERROR_ARGUMENT, "a recording cannot write to its input");
  if (!self->values[self->values[known].current].is_variable) {
    const int variable = add_own_node(self, &sn__snapshot_class, &known, 1, 1);
    if (variable < 0) return -1;
    self->values[variable].is_variable = true;
    self->values[known].current = variable;
  }
  return self->values[known].current;
}

static void give_result(recording *self, int number, sn_tensor **output) {
  if (*output)
    add_own_node(self, &sn__store_class, (const int[]){to_write(self, *output), number}, 2, 0);
  else
    *output = tensor_for(self, number);
}

/* A view of a tensor from outside is made at once, as in any scope, and is one more such tensor. */
static bool is_view_of_outside(const sn__op *op, sn_tensor *const *inputs, sn_tensor *const *outputs) {
  return (op->cls->flags & SN__OP_SHARES) && !outputs[0] && sn__tensor_is_known(inputs[0]) &&
         !inputs[0]->follows_pending && !sn__constant_data(inputs[0]);
}

static bool take(sn_scope *scope, sn__op *op, sn_tensor *const *inputs, sn_tensor **outputs) {
  recording *self = recording_of(scope);
  if (is_view_of_outside(op, inputs, outputs)) return sn__dispatch_now(scope, op, inputs, outputs);
  if (op->cls->flags & SN__OP_IS_UNREPEATABLE)
    sn__scope_reject(scope, SN_ERROR_ARGUMENT, "%s cannot be recorded", op->cls->name);
  int *numbers = sn__calloc(sn__runtime_heap(scope->runtime),
                            (size_t)op->input_count + (size_t)op->output_count, sizeof(int));
  if (!numbers) return sn__scope_lacks_memory(scope);
  const bool has_effect = sn__op_has_effect(op), sees_variables = op->cls == &sn__job_class;
  for (int i = 0; i < op->input_count && !scope->failure; i++)
    if (sn__op_access(op, i) != SN_READ) numbers[i] = to_write(self, inputs[i]);
  for (int i = 0; i < op->input_count && !scope->failure; i++)
    if (sn__op_access(op, i) == SN_READ) numbers[i] = to_read(self, inputs[i], sees_variables);
  if (!scope->failure) add_node(self, op, numbers, numbers + op->input_count, has_effect);
  for (int i = 0; i < op->output_count && !scope->failure; i++)
    give_result(self, numbers[op->input_count + i], &outputs[i]);
  sn__free(numbers);
  return !scope->failure;
}

static void take_job(sn_scope *scope, sn_job_fn run, void *user, const sn_use *uses, size_t use_count,
                     const sn_job_options *settings) {
  sn_model *model = recording_of(scope)->model;
  sn__tensor_list tensors;
  const size_t size = sizeof(sn__job_params) + use_count;
  sn__job_params *params = allocate(recording_of(scope), 1, size);
  if (!params ||
      !grow(recording_of(scope), (void *)&model->cleanups, model->cleanup_count, sizeof *model->cleanups) ||
      !sn__list_open(&tensors, scope, use_count))
    return;
  *params =
      (sn__job_params){.run = run, .user = user, .tiles = settings->tiles, .cost_ns = settings->cost_ns};
  sn__copy_name(params->name, sizeof params->name, settings->name);
  for (size_t i = 0; i < use_count; i++) {
    tensors.items[i] = uses[i].tensor;
    params->accesses[i] = (unsigned char)uses[i].access;
  }
  if (sn__dispatch(scope, &sn__job_class, params, size, tensors.items, (int)use_count, NULL, 0) &&
      settings->cleanup)
    model->cleanups[model->cleanup_count++] = (sn__cleanup){.call = settings->cleanup, .user = user};
  sn__list_close(&tensors);
}

static const void *peek_nothing(const sn_scope *scope, sn_tensor *tensor) {
  (void)scope, (void)tensor;
  return NULL;
}

/* The public calls */

sn_scope *sn_recording_begin(sn_runtime *runtime, const sn_model_options *options) {
  recording *self = runtime ? sn__calloc(sn__runtime_heap(runtime), 1, sizeof *self) : NULL;
  if (!self) return NULL;
  sn_error error;
  sn__pool_retain(&runtime->pool);
  sn__scope_open(&self->scope, runtime);
  self->recorder = (sn__recorder){.take = take, .peek = peek_nothing, .take_job = take_job};
  self->scope.recorder = &self->recorder;
  self->model = sn__model_new(runtime, options, &error);
  if (!self->model) {
    sn__scope_reject(&self->scope, error.code, "%s", error.message);
    return &self->scope;
  }
  self->memory.document = &self->model->document;
  self->graph = allocate(self, 1, sizeof *self->graph);
  if (self->graph) self->graph->nodes = allocate(self, 0, sizeof *self->graph->nodes);
  self->model->document.main = self->graph;
  self->model->document.info.producer = "recording";
  return &self->scope;
}

static bool is_recording(const sn_scope *scope) {
  return scope->recorder && scope->recorder->take == take;
}

static recording *usable(sn_scope *scope, const char *name) {
  scope = sn__scope_usable(scope);
  if (scope && (!is_recording(scope) || !name))
    sn__scope_reject(scope, SN_ERROR_ARGUMENT,
                     "an input or output needs a name, and a scope from sn_recording_begin");
  return scope && !scope->failure ? recording_of(scope) : NULL;
}

/* Adds to the graph's inputs, or to its outputs. */
static bool add_port(recording *self, sn__onnx_name **names, sn_port **ports, int *count, sn_port port,
                     int number) {
  if (*count == SN__MAX_OPERANDS)
    sn__scope_reject(&self->scope, SN_ERROR_LIMIT, "a model may have at most %d inputs or outputs",
                     SN__MAX_OPERANDS);
  for (int i = 0; i < *count; i++)
    if (strcmp((*ports)[i].name, port.name) == 0)
      sn__scope_reject(&self->scope, SN_ERROR_ARGUMENT, "the name \"%s\" is taken", port.name);
  char *name = allocate(self, strlen(port.name) + 1, 1);
  if (!name || !grow(self, (void *)names, *count, sizeof **names) ||
      !grow(self, (void *)ports, *count, sizeof port))
    return false;
  port.name = memcpy(name, port.name, strlen(port.name) + 1);
  for (int axis = 0; axis < SN_MAX_RANK; axis++) port.dim_names[axis] = "";
  (*names)[*count] = (sn__onnx_name){name, number};
  (*ports)[(*count)++] = port;
  return true;
}

static bool check_input_form(sn_scope *scope, const char *name, sn_dtype dtype, sn_shape shape) {
  for (int axis = 0; axis < shape.rank && axis < SN_MAX_RANK; axis++)
    if (shape.dims[axis] == -1) shape.dims[axis] = 1;
  const char *why;
  const sn_status fault = sn__shape_fault(&shape, &why);
  if (shape.rank == -1)
    sn__scope_reject(scope, fault, "input \"%s\" has rank -1, %s; give its axes, with -1 for each open size",
                     name, why);
  else if (fault)
    sn__scope_reject(scope, fault, "input \"%s\" would be %s, %s", name, sn__shape_text(&shape).text, why);
  else if (!sn_dtype_size(dtype))
    sn__scope_reject(scope, SN_ERROR_TYPE, "input \"%s\" has no element type", name);
  return !scope->failure;
}

sn_tensor *sn_recording_input(sn_scope *scope, const char *name, sn_dtype dtype, sn_shape shape) {
  recording *self = usable(scope, name);
  if (!self || !check_input_form(&self->scope, name, dtype, shape)) return NULL;
  sn__onnx_graph *graph = self->graph;
  const int number = add_value(self, (value){.origin = INPUT});
  const bool is_added = add_port(self, &graph->inputs, &graph->input_ports, &graph->input_count,
                                 (sn_port){.name = name, .dtype = dtype, .shape = shape}, number);
  return is_added ? tensor_for(self, number) : NULL;
}

sn_status sn_recording_output(sn_scope *scope, const char *name, sn_tensor *tensor) {
  recording *self = usable(scope, name);
  if (self && sn__scope_may_use(&self->scope, tensor, SN_READ, "output", name)) {
    sn__onnx_graph *graph = self->graph;
    const int number = to_read(self, tensor, false);
    add_port(self, &graph->outputs, &graph->output_ports, &graph->output_count,
             (sn_port){.name = name, .dtype = SN_DTYPE_NONE, .shape = {.rank = -1}}, number);
  }
  return sn_scope_status(scope, NULL);
}

/* Ending */

/* Two tensors from outside may share a buffer, so a write to either counts for both. */
static void mark_written(recording *self, bool *is_written) {
  const sn__onnx_graph *graph = self->graph;
  for (const sn__onnx_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
    for (int i = 0; i < node->input_count; i++)
      if (sn__op_access(node->op, i) != SN_READ) is_written[node->inputs[i].value] = true;
  for (size_t i = 0; i < self->outside_count; i++)
    for (size_t k = 0; is_written[self->outside[i]] && k < self->outside_count; k++)
      is_written[self->outside[k]] |=
          self->values[self->outside[k]].tensor->buffer == self->values[self->outside[i]].tensor->buffer;
}

static void drop_needless_snapshots(recording *self) {
  const sn__onnx_graph *graph = self->graph;
  for (sn__onnx_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
    const int read = node->op->cls == &sn__snapshot_class ? node->inputs[0].value : -1;
    if (read < 0 || self->values[read].origin != OUTSIDE || graph->is_written[read]) continue;
    node->op->cls = &sn__alias_class;
    node->is_effect = false;
  }
}

/* A tensor that is overwritten before anything reads it may be one that an earlier run has left failed. */
static sn_access access_of_run(const sn__onnx_graph *graph, int number) {
  if (!graph->is_written[number]) return SN_READ;
  unsigned first_use = 0;
  for (int n = 0; n < graph->node_count && !first_use; n++)
    for (int i = 0; i < graph->nodes[n].input_count; i++)
      if (graph->nodes[n].inputs[i].value == number) first_use |= sn__op_access(graph->nodes[n].op, i);
  return first_use == SN_WRITE ? SN_WRITE : SN_READ_WRITE;
}

static void give_random_key(sn__onnx_graph *graph) {
  for (int n = 0; n < graph->node_count; n++) {
    if (!(graph->nodes[n].op->cls->flags & SN__OP_DRAWS)) continue;
    graph->nodes[n].inputs[0].value = sn__random_key_value(graph);
    graph->random = true;
  }
}

static void finish(recording *self) {
  sn__onnx_graph *graph = self->graph;
  sn_model *model = self->model;
  graph->own_input_count = graph->input_count;
  graph->size_roles = allocate(self, (size_t)graph->value_count + 1, 1);
  graph->is_written = allocate(self, (size_t)graph->value_count + 1, sizeof(bool));
  model->captures = allocate(self, self->outside_count, sizeof *model->captures);
  if (self->scope.failure) return;
  mark_written(self, graph->is_written);
  drop_needless_snapshots(self);
  give_random_key(graph);
  for (size_t i = 0; i < self->outside_count && !self->scope.failure; i++) {
    const value *outside = &self->values[self->outside[i]];
    if (outside->origin != OUTSIDE) continue;
    if (!sn__onnx_keep(&model->document, outside->tensor)) sn__scope_lacks_memory(&self->scope);
    model->captures[model->capture_count++] = (sn__capture){.tensor = outside->tensor,
                                                            .value = self->outside[i],
                                                            .access = access_of_run(graph, self->outside[i])};
  }
}

sn_model *sn_recording_end(sn_scope *scope, sn_error *error) {
  if (!scope) {
    sn__error(error, SN_ERROR_OUT_OF_MEMORY, "sn_recording_begin had no runtime, or no memory");
    return NULL;
  }
  if (!is_recording(scope->base)) {
    sn__error(error, SN_ERROR_ARGUMENT, "the scope is not from sn_recording_begin");
    return NULL;
  }
  recording *self = recording_of(scope->base);
  sn__pool *pool = &self->scope.runtime->pool;
  sn_model *model = self->model;
  if (!self->scope.failure) finish(self);
  sn__failure *failure = sn__scope_close(&self->scope);
  if (sn__failure_report(failure, error) == SN_OK) {
    sn__model_publish(model);
  } else {
    sn_model_release(model);
    model = NULL;
  }
  sn__failure_release(failure);
  sn__failure_release(self->memory.failure);
  sn__free(self);
  sn__pool_release(pool);
  return model;
}
