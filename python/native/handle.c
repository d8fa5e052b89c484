/* The one type of the module, and how its objects end: by their last reference, by a fork, or at exit. */
#include "native.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

static const char *const kind_names[] = {
    [RUNTIME] = "runtime", [MODEL] = "model", [SCOPE] = "scope", [TENSOR] = "tensor",
    [FENCE] = "future",    [PIN] = "pin",     [QUEUE] = "queue", [EVENT] = "event"};

static PyTypeObject *handle_type;
static PyObject *error_for; /* sennet._errors.error_for */
static handle *runtimes;    /* those of this process that are not destroyed */
static unsigned forks;

PyObject *text_object(const char *text) {
  return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "surrogateescape");
}

PyObject *raise_status(sn_status status, const char *message) {
  PyObject *error = PyObject_CallFunction(error_for, "iy", (int)status, message);
  if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
  Py_XDECREF(error);
  return NULL;
}

bool append_new(PyObject *list, PyObject *item) {
  bool appended = item && PyList_Append(list, item) == 0;
  Py_XDECREF(item);
  return appended;
}

static void release_object(handle_kind kind, void *object) {
  switch (kind) {
  case RUNTIME: sn_runtime_destroy(object); break;
  case MODEL: sn_model_release(object); break;
  case SCOPE: sn_fence_release(sn_scope_end(object)); break;
  case TENSOR: sn_tensor_release(object); break;
  case FENCE: sn_fence_release(object); break;
  case PIN: sn_pin_release(object); break;
  case EVENT: sn_event_fail(object, "an event was dropped before it ended"); break;
  case QUEUE: sn_queue_release(object); break;
  }
}

PyObject *handle_new(handle_kind kind, void *object, handle *runtime) {
  handle *self = (handle *)PyType_GenericAlloc(handle_type, 0);
  if (!self) {
    release_object(kind, object);
    return NULL;
  }
  self->kind = kind;
  self->object = object;
  self->runtime = runtime;
  self->forks = forks;
  Py_XINCREF((PyObject *)runtime);
  if (kind == RUNTIME) {
    self->next = runtimes;
    runtimes = self;
  }
  return (PyObject *)self;
}

bool is_handle(PyObject *value) {
  return Py_TYPE(value) == handle_type;
}

static const char *why_unusable(const handle *self) {
  bool takes_work = self->kind == MODEL || self->kind == SCOPE;
  if (self->forks != forks) return "belongs to the process from which this one was forked";
  if (self->closed) return "is closed";
  if (takes_work && self->runtime->closed) return "belongs to a runtime that is closed";
  return self->object ? NULL : "has ended";
}

handle *handle_of(PyObject *value, handle_kind kind) {
  handle *self = (handle *)value;
  if (!is_handle(value) || self->kind != kind) {
    PyErr_Format(PyExc_TypeError, "expected the handle of a %s", kind_names[kind]);
    return NULL;
  }
  const char *why = why_unusable(self);
  if (!why) return self;
  char message[128];
  snprintf(message, sizeof message, "the %s %s", kind_names[kind], why);
  raise_status(SN_ERROR_ARGUMENT, message);
  return NULL;
}

static int convert(PyObject *value, handle_kind kind, handle **result) {
  *result = handle_of(value, kind);
  return *result != NULL;
}

int to_runtime(PyObject *value, void *result) {
  return convert(value, RUNTIME, result);
}

int to_model(PyObject *value, void *result) {
  return convert(value, MODEL, result);
}

int to_scope(PyObject *value, void *result) {
  return convert(value, SCOPE, result);
}

void runtime_close(handle *runtime) {
  sn_runtime *object = runtime->object;
  runtime->closed = true;
  if (!object || runtime->callers > 0 || runtime->forks != forks) return;
  runtime->object = NULL;
  handle **link = &runtimes;
  while (*link != runtime) link = &(*link)->next;
  *link = runtime->next;
  PyThreadState *thread = PyEval_SaveThread();
  sn_runtime_destroy(object);
  PyEval_RestoreThread(thread);
}

PyThreadState *runtime_enter(handle *runtime) {
  runtime->callers++;
  return PyEval_SaveThread();
}

void runtime_leave(handle *runtime, PyThreadState *thread) {
  PyEval_RestoreThread(thread);
  runtime->callers--;
  if (runtime->closed) runtime_close(runtime);
}

/* A forked child leaves its parent's objects alone: their locks may be held by threads that it lacks. */
static void handle_dealloc(PyObject *value) {
  handle *self = (handle *)value;
  if (self->kind == RUNTIME)
    runtime_close(self);
  else if (self->object && self->forks == forks)
    release_object(self->kind, self->object);
  Py_XDECREF((PyObject *)self->runtime);
  PyObject_Free(self);
  Py_DECREF((PyObject *)handle_type);
  drop_released_arrays();
}

static int handle_get_buffer(PyObject *value, Py_buffer *buffer, int flags) {
  handle *self = (handle *)value;
  if (self->kind == PIN)
    return PyBuffer_FillInfo(buffer, value, sn_pin_data(self->object), self->bytes, !self->writable, flags);
  PyErr_SetString(PyExc_BufferError, "only a pin has elements");
  return -1;
}

static void note_fork(void) {
  forks++;
  runtimes = NULL;
}

/* OpenBLAS unmaps its buffers at exit, so no worker may be left inside it. */
static void destroy_runtimes(void) {
  for (handle *runtime = runtimes; runtime; runtime = runtime->next)
    if (runtime->callers == 0) sn_runtime_destroy(runtime->object);
  runtimes = NULL;
}

static PyObject *address(PyObject *Py_UNUSED(module), PyObject *value) {
  handle *self = handle_of(value, is_handle(value) ? ((handle *)value)->kind : TENSOR);
  return self ? PyLong_FromVoidPtr(self->object) : NULL;
}

PyMethodDef handle_functions[] = {{"address", address, METH_O}, {0}};

bool handles_init(PyObject *module) {
  static PyType_Slot slots[] = {{Py_tp_dealloc, handle_dealloc}, {Py_bf_getbuffer, handle_get_buffer}, {0}};
  static PyType_Spec spec = {.name = "sennet._native.Handle",
                             .basicsize = sizeof(handle),
                             .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                             .slots = slots};
  PyObject *errors = PyImport_ImportModule("sennet._errors");
  if (!errors) return false;
  error_for = PyObject_GetAttrString(errors, "error_for");
  Py_DECREF(errors);
  if (!error_for) return false;
  if (pthread_atfork(NULL, NULL, note_fork) != 0 || Py_AtExit(destroy_runtimes) != 0) {
    PyErr_SetString(PyExc_ImportError, "cannot register Sennet's handlers for fork and exit");
    return false;
  }
  handle_type = (PyTypeObject *)PyType_FromSpec(&spec);
  return handle_type && PyModule_AddType(module, handle_type) == 0;
}
