/* Runtimes, their scopes and their traces. */
#include "native.h"

static PyObject *runtime_create(PyObject *Py_UNUSED(module), PyObject *args) {
  sn_runtime_options options = {.size = sizeof options};
  int gemm;
  unsigned long long spin_ns;
  Py_ssize_t memory_limit, max_scopes;
  if (!PyArg_ParseTuple(args, "iiKnnz", &options.threads, &gemm, &spin_ns, &memory_limit, &max_scopes,
                        &options.isa))
    return NULL;
  options.gemm = gemm;
  options.spin_ns = spin_ns;
  options.memory_limit = (size_t)memory_limit;
  options.max_scopes = (size_t)max_scopes;
  sn_error error;
  sn_runtime *runtime = sn_runtime_create(&options, &error);
  return runtime ? handle_new(RUNTIME, runtime, NULL) : raise_status(error.code, error.message);
}

static PyObject *runtime_destroy(PyObject *Py_UNUSED(module), PyObject *value) {
  handle *runtime = handle_of(value, RUNTIME);
  if (!runtime) return NULL;
  runtime_close(runtime);
  drop_released_arrays();
  Py_RETURN_NONE;
}

static PyObject *runtime_trim(PyObject *Py_UNUSED(module), PyObject *value) {
  handle *runtime = handle_of(value, RUNTIME);
  if (!runtime) return NULL;
  sn_runtime_trim(runtime->object);
  Py_RETURN_NONE;
}

static PyObject *runtime_stats(PyObject *Py_UNUSED(module), PyObject *value) {
  handle *runtime = handle_of(value, RUNTIME);
  if (!runtime) return NULL;
  sn_runtime_stats stats = {.size = sizeof stats};
  sn_runtime_get_stats(runtime->object, &stats);
  return Py_BuildValue("isnnnKKn", stats.threads, stats.isa, (Py_ssize_t)stats.live_bytes,
                       (Py_ssize_t)stats.peak_live_bytes, (Py_ssize_t)stats.cached_bytes,
                       (unsigned long long)stats.jobs_submitted, (unsigned long long)stats.jobs_finished,
                       (Py_ssize_t)stats.unfinished_scopes);
}

static PyObject *scope_begin(PyObject *Py_UNUSED(module), PyObject *args) {
  handle *runtime;
  int priority;
  const char *label;
  if (!PyArg_ParseTuple(args, "O&iz", to_runtime, &runtime, &priority, &label)) return NULL;
  sn_error error;
  sn_scope *scope =
      sn_scope_begin(runtime->object, SN_OPTIONS(sn_scope_options, .label = label, .priority = priority));
  if (sn_scope_status(scope, &error) == SN_OK) return handle_new(SCOPE, scope, runtime);
  sn_fence_release(sn_scope_end(scope));
  return raise_status(error.code, error.message);
}

static PyObject *scope_check(PyObject *Py_UNUSED(module), PyObject *value) {
  handle *scope = handle_of(value, SCOPE);
  if (!scope) return NULL;
  sn_error error;
  if (sn_scope_status(scope->object, &error) != SN_OK) return raise_status(error.code, error.message);
  Py_RETURN_NONE;
}

static PyObject *scope_after(PyObject *module, PyObject *args) {
  handle *scope;
  PyObject *value;
  if (!PyArg_ParseTuple(args, "O&O", to_scope, &scope, &value)) return NULL;
  handle *fence = handle_of(value, FENCE);
  if (!fence) return NULL;
  sn_scope_after(scope->object, fence->object);
  return scope_check(module, (PyObject *)scope);
}

static PyObject *scope_end(PyObject *Py_UNUSED(module), PyObject *value) {
  handle *scope = handle_of(value, SCOPE);
  if (!scope) return NULL;
  sn_fence *fence = sn_scope_end(scope->object);
  scope->object = NULL;
  return handle_new(FENCE, fence, scope->runtime);
}

static PyObject *trace_start(PyObject *Py_UNUSED(module), PyObject *args) {
  handle *runtime;
  Py_ssize_t capacity;
  if (!PyArg_ParseTuple(args, "O&n", to_runtime, &runtime, &capacity)) return NULL;
  sn_error error;
  if (sn_trace_start(runtime->object, SN_OPTIONS(sn_trace_options, .capacity = (size_t)capacity), &error))
    return raise_status(error.code, error.message);
  Py_RETURN_NONE;
}

static PyObject *trace_stop(PyObject *Py_UNUSED(module), PyObject *value) {
  handle *runtime = handle_of(value, RUNTIME);
  if (!runtime) return NULL;
  sn_trace_stop(runtime->object);
  return PyLong_FromUnsignedLongLong(sn_trace_dropped(runtime->object));
}

static PyObject *trace_span(PyObject *Py_UNUSED(module), PyObject *args) {
  handle *runtime;
  const char *name;
  unsigned long long start_ns;
  if (!PyArg_ParseTuple(args, "O&sK", to_runtime, &runtime, &name, &start_ns)) return NULL;
  sn_trace_span(runtime->object, name, start_ns);
  Py_RETURN_NONE;
}

static PyObject *trace_save(PyObject *Py_UNUSED(module), PyObject *args) {
  handle *runtime;
  const char *path;
  if (!PyArg_ParseTuple(args, "O&y", to_runtime, &runtime, &path)) return NULL;
  sn_error error;
  PyThreadState *thread = runtime_enter(runtime);
  sn_status status = sn_trace_save(runtime->object, path, &error);
  runtime_leave(runtime, thread);
  if (status != SN_OK) return raise_status(error.code, error.message);
  Py_RETURN_NONE;
}

static void append_slice(const sn_trace_slice *slice, void *list) {
  if (PyErr_Occurred()) return;
  append_new(list,
             Py_BuildValue("NNNNNKKKKddi", text_object(slice->name), text_object(slice->category),
                           text_object(slice->node), text_object(slice->shapes), text_object(slice->scope),
                           (unsigned long long)slice->job, (unsigned long long)slice->start_ns,
                           (unsigned long long)slice->duration_ns, (unsigned long long)slice->queued_ns,
                           slice->flops, slice->bytes, slice->thread));
}

static PyObject *trace_slices(PyObject *Py_UNUSED(module), PyObject *value) {
  handle *runtime = handle_of(value, RUNTIME);
  PyObject *list = runtime ? PyList_New(0) : NULL;
  if (!list) return NULL;
  /* A collection of garbage during the visit may run any code, and so close the runtime. */
  runtime->callers++;
  sn_status status = sn_trace_visit(runtime->object, append_slice, list);
  runtime_leave(runtime, PyEval_SaveThread());
  if (status != SN_OK) raise_status(status, "cannot read the trace");
  if (PyErr_Occurred()) Py_CLEAR(list);
  return list;
}

PyMethodDef runtime_functions[] = {
    {"runtime_create", runtime_create, METH_VARARGS}, {"runtime_destroy", runtime_destroy, METH_O},
    {"runtime_trim", runtime_trim, METH_O},           {"runtime_stats", runtime_stats, METH_O},
    {"scope_begin", scope_begin, METH_VARARGS},       {"scope_check", scope_check, METH_O},
    {"scope_after", scope_after, METH_VARARGS},       {"scope_end", scope_end, METH_O},
    {"trace_start", trace_start, METH_VARARGS},       {"trace_stop", trace_stop, METH_O},
    {"trace_span", trace_span, METH_VARARGS},         {"trace_save", trace_save, METH_VARARGS},
    {"trace_slices", trace_slices, METH_O},           {0},
};
