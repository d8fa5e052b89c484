/* Loads, describes and runs models. */
#include "native.h"

static PyObject *model_load(PyObject *Py_UNUSED(module), PyObject *args) {
  sn_model_options options = {.size = sizeof options};
  handle *runtime;
  const char *path, *data, *folder;
  Py_ssize_t size, max_plans;
  int allow_unsupported;
  if (!PyArg_ParseTuple(args, "O&yy#yznp", to_runtime, &runtime, &path, &data, &size, &folder,
                        &options.skip_passes, &max_plans, &allow_unsupported))
    return NULL;
  options.folder = folder[0] ? folder : NULL;
  options.max_plans = (size_t)max_plans;
  options.allow_unsupported = allow_unsupported;
  sn_error error;
  PyThreadState *thread = runtime_enter(runtime);
  sn_model *model = path[0] ? sn_model_load(runtime->object, path, &options, &error)
                            : sn_model_load_memory(runtime->object, data, (size_t)size, &options, &error);
  runtime_leave(runtime, thread);
  return model ? handle_new(MODEL, model, runtime) : raise_status(error.code, error.message);
}

static PyObject *text_list(const char *const *texts, size_t count) {
  PyObject *list = PyList_New(0);
  for (size_t i = 0; list && i < count; i++)
    if (!append_new(list, text_object(texts[i]))) Py_CLEAR(list);
  return list;
}

static PyObject *port_list(const sn_model *model, const sn_port *(*port_at)(const sn_model *, size_t)) {
  PyObject *list = PyList_New(0);
  for (size_t i = 0; list && port_at(model, i); i++) {
    const sn_port *port = port_at(model, i);
    size_t rank = port->shape.rank < 0 ? 0 : (size_t)port->shape.rank;
    if (!append_new(list, Py_BuildValue("NiNN", text_object(port->name), (int)port->dtype,
                                        shape_object(port->shape), text_list(port->dim_names, rank))))
      Py_CLEAR(list);
  }
  return list;
}

static PyObject *model_describe(PyObject *Py_UNUSED(module), PyObject *value) {
  handle *model = handle_of(value, MODEL);
  if (!model) return NULL;
  const sn_model_info *info = sn_model_get_info(model->object);
  return Py_BuildValue("NNNiNNN", port_list(model->object, sn_model_input),
                       port_list(model->object, sn_model_output), text_object(info->producer), info->opset,
                       text_list(info->unsupported, info->unsupported_count),
                       text_list(info->metadata_keys, info->metadata_count),
                       text_list(info->metadata_values, info->metadata_count));
}

/* The arguments of one run, in the library's terms. */
typedef struct call {
  handle *model;
  PyObject *values; /* a list, in the model's order */
  PyObject *coerce; /* (index, value) gives a tensor's handle, or an array that view_array takes */
  PyObject *wanted; /* a tuple of the outputs' indices, or None for all */
  unsigned long long seed;
  size_t input_count, output_count;
  array_view *views; /* one for each input, and empty for a tensor. The other lists follow in its block. */
  sn_tensor **inputs, **outputs;
  const char **names;
} call;

static bool open_call(call *self) {
  Py_ssize_t inputs = PyList_Size(self->values);
  if (inputs < 0) return false;
  Py_ssize_t outputs = self->wanted == Py_None ? (Py_ssize_t)sn_model_output_count(self->model->object)
                                               : PyTuple_Size(self->wanted);
  if (outputs < 0) return false;
  self->views =
      PyMem_Calloc(1, inputs * (sizeof(array_view) + sizeof(void *)) + outputs * 2 * sizeof(void *));
  if (!self->views) {
    PyErr_NoMemory();
    return false;
  }
  self->input_count = (size_t)inputs;
  self->output_count = (size_t)outputs;
  self->inputs = (sn_tensor **)(self->views + inputs);
  self->outputs = self->inputs + inputs;
  self->names = self->wanted == Py_None ? NULL : (const char **)(self->outputs + outputs);
  for (Py_ssize_t i = 0; self->names && i < outputs; i++) {
    const sn_port *port =
        sn_model_output(self->model->object, PyLong_AsSize_t(PyTuple_GetItem(self->wanted, i)));
    self->names[i] = port ? port->name : "";
  }
  return !PyErr_Occurred();
}

static void close_call(call *self) {
  for (size_t i = 0; i < self->input_count; i++) {
    sn_tensor_release(self->inputs[i]);
    PyBuffer_Release(&self->views[i].buffer);
  }
  for (size_t i = 0; i < self->output_count; i++) sn_tensor_release(self->outputs[i]);
  PyMem_Free(self->views);
}

/* Gives each input a view or a tensor. */
static bool read_inputs(call *self) {
  for (size_t i = 0; i < self->input_count; i++) {
    PyObject *given = PyList_GetItem(self->values, (Py_ssize_t)i);
    if (!given) return false;
    if (view_array(given, &self->views[i])) continue;
    PyObject *value = PyObject_CallFunction(self->coerce, "nO", (Py_ssize_t)i, given);
    if (!value) return false;
    if (!view_array(value, &self->views[i])) {
      handle *tensor = handle_of(value, TENSOR);
      self->inputs[i] = tensor ? sn_tensor_retain(tensor->object) : NULL;
    }
    Py_DECREF(value);
    if (PyErr_Occurred()) return false;
  }
  return true;
}

static bool copy_inputs(call *self) {
  for (size_t i = 0; i < self->input_count; i++) {
    if (!self->inputs[i]) self->inputs[i] = copy_array(self->model->runtime, &self->views[i], false);
    if (!self->inputs[i]) return false;
  }
  return true;
}

/* The arrays must then be held until the run's fence is done. */
static bool borrow_inputs(call *self) {
  handle *runtime = handle_of((PyObject *)self->model->runtime, RUNTIME);
  if (!runtime) return false;
  for (size_t i = 0; i < self->input_count; i++) {
    const array_view *view = &self->views[i];
    if (self->inputs[i] || view->buffer.len == 0) continue;
    sn_error error;
    self->inputs[i] = sn_tensor_wrap(runtime->object, view->dtype, view->shape, view->buffer.buf,
                                     SN_OPTIONS(sn_tensor_options, .read_only = true), &error);
    if (self->inputs[i]) continue;
    raise_status(error.code, error.message);
    return false;
  }
  return true;
}

static bool awaits_other_work(const call *self) {
  for (size_t i = 0; i < self->input_count; i++)
    if (self->inputs[i] && sn_tensor_status(self->inputs[i], NULL) == SN_PENDING) return true;
  return false;
}

static sn_status submit(call *self, sn_scope *scope) {
  sn_status status = sn_model_run(
      scope, self->model->object, self->inputs, self->input_count, self->outputs, self->output_count,
      SN_OPTIONS(sn_run_options, .seed = self->seed, .output_names = self->names));
  for (size_t i = 0; i < self->output_count; i++) sn_tensor_retain(self->outputs[i]);
  return status;
}

/* A handle for each output that is kept, and an array for each other. `kept` is a bool for all, or a tuple.
 */
static PyObject *output_list(const call *self, PyObject *kept) {
  PyObject *list = PyList_New(0);
  for (size_t i = 0; list && i < self->output_count; i++) {
    PyObject *keeps = PyBool_Check(kept) ? kept : PyTuple_GetItem(kept, (Py_ssize_t)i);
    PyObject *output = NULL;
    if (keeps == Py_True)
      output = handle_new(TENSOR, sn_tensor_retain(self->outputs[i]), self->model->runtime);
    else if (keeps)
      output = pin_tensor(self->outputs[i], SN_READ_WRITE);
    if (!append_new(list, output)) Py_CLEAR(list);
  }
  return list;
}

static PyObject *submit_copies(call *self, PyObject *scope_value) {
  if (!open_call(self) || !read_inputs(self) || !copy_inputs(self)) return NULL;
  handle *scope = handle_of(scope_value, SCOPE);
  if (!scope) return NULL;
  if (submit(self, scope->object) == SN_OK) return output_list(self, Py_True);
  sn_error error;
  sn_scope_status(scope->object, &error);
  return raise_status(error.code, error.message);
}

static PyObject *model_submit(PyObject *Py_UNUSED(module), PyObject *args) {
  call self = {0};
  PyObject *scope;
  if (!PyArg_ParseTuple(args, "O&OOOKO", to_model, &self.model, &self.values, &self.coerce, &self.wanted,
                        &self.seed, &scope))
    return NULL;
  PyObject *outputs = submit_copies(&self, scope);
  close_call(&self);
  return outputs;
}

/* An interrupted run that has borrowed arrays must be seen to stop. That would be slow if it were waiting for
 * other work, so such a run takes copies. */
static bool run_to_end(call *self, int priority) {
  bool borrows = !awaits_other_work(self);
  if ((borrows && !borrow_inputs(self)) || !copy_inputs(self)) return false;
  handle *runtime = handle_of((PyObject *)self->model->runtime, RUNTIME);
  if (!runtime) return false;
  sn_scope *scope = sn_scope_begin(runtime->object, SN_OPTIONS(sn_scope_options, .priority = priority));
  submit(self, scope);
  sn_fence *fence = sn_scope_end(scope);
  sn_status status;
  if (!wait_for(fence, SN_FOREVER, &status)) {
    sn_fence_cancel(fence);
    PyThreadState *thread = PyEval_SaveThread();
    sn_fence_wait(fence, borrows ? SN_FOREVER : 0);
    PyEval_RestoreThread(thread);
  } else if (status != SN_OK) {
    raise_status(status, sn_fence_message(fence));
  }
  sn_fence_release(fence);
  return status == SN_OK;
}

static PyObject *model_run(PyObject *Py_UNUSED(module), PyObject *args) {
  call self = {0};
  PyObject *kept;
  int priority;
  if (!PyArg_ParseTuple(args, "O&OOOKOi", to_model, &self.model, &self.values, &self.coerce, &self.wanted,
                        &self.seed, &kept, &priority))
    return NULL;
  bool ran = open_call(&self) && read_inputs(&self) && run_to_end(&self, priority);
  PyObject *outputs = ran ? output_list(&self, kept) : NULL;
  close_call(&self);
  return outputs;
}

PyMethodDef model_functions[] = {
    {"model_load", model_load, METH_VARARGS},
    {"model_describe", model_describe, METH_O},
    {"model_submit", model_submit, METH_VARARGS},
    {"model_run", model_run, METH_VARARGS},
    {0},
};
