/* Recordings. One is a scope to the other functions, and Python always ends it with recording_end. */
#include "native.h"

#include <string.h>

static PyObject *recording_begin(PyObject *Py_UNUSED(module), PyObject *value) {
  handle *runtime = handle_of(value, RUNTIME);
  if (!runtime) return NULL;
  sn_scope *scope = sn_recording_begin(runtime->object, NULL);
  return scope ? handle_new(SCOPE, scope, runtime) : PyErr_NoMemory();
}

static PyObject *raise_recorded(const handle *scope) {
  sn_error error;
  sn_scope_status(scope->object, &error);
  return raise_status(error.code, error.message);
}

/* The sizes come as an array of int64. */
static PyObject *recording_input(PyObject *Py_UNUSED(module), PyObject *args) {
  handle *scope;
  const char *name, *sizes;
  int dtype;
  Py_ssize_t bytes;
  if (!PyArg_ParseTuple(args, "O&siy#", to_scope, &scope, &name, &dtype, &sizes, &bytes)) return NULL;
  sn_shape shape = {.rank = (int)(bytes / sizeof shape.dims[0])};
  if ((size_t)bytes > sizeof shape.dims) return raise_status(SN_ERROR_LIMIT, "an input has too many axes");
  memcpy(shape.dims, sizes, (size_t)bytes);
  sn_tensor *input = sn_recording_input(scope->object, name, dtype, shape);
  return input ? handle_new(TENSOR, sn_tensor_retain(input), scope->runtime) : raise_recorded(scope);
}

static PyObject *recording_output(PyObject *Py_UNUSED(module), PyObject *args) {
  handle *scope;
  const char *name;
  PyObject *value;
  if (!PyArg_ParseTuple(args, "O&sO", to_scope, &scope, &name, &value)) return NULL;
  handle *tensor = handle_of(value, TENSOR);
  if (!tensor) return NULL;
  if (sn_recording_output(scope->object, name, tensor->object) != SN_OK) return raise_recorded(scope);
  Py_RETURN_NONE;
}

static PyObject *recording_end(PyObject *Py_UNUSED(module), PyObject *value) {
  handle *scope = handle_of(value, SCOPE);
  if (!scope) return NULL;
  sn_error error;
  sn_model *model = sn_recording_end(scope->object, &error);
  scope->object = NULL;
  return model ? handle_new(MODEL, model, scope->runtime) : raise_status(error.code, error.message);
}

PyMethodDef recording_functions[] = {
    {"recording_begin", recording_begin, METH_O},
    {"recording_input", recording_input, METH_VARARGS},
    {"recording_output", recording_output, METH_VARARGS},
    {"recording_end", recording_end, METH_O},
    {0},
};
