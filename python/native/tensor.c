/* Tensors from arrays, and arrays over pinned tensors. Arrays are read through the buffer protocol, so
 * one build serves every version of NumPy. */
#include "native.h"

#include <stdatomic.h>

/* A copy of less takes under 20 microseconds, while getting the GIL back can take 5 milliseconds. */
enum { LONG_COPY_BYTES = 256 << 10 };

static PyObject *array_type; /* numpy.ndarray */
static PyObject *type_codes; /* sennet._arrays.CODES: an sn_dtype for each of NumPy's types */
static PyObject *types;      /* sennet._arrays.TYPES: the other way round */
static PyObject *dtype_name;

bool tensors_init(void) {
  PyObject *arrays = PyImport_ImportModule("sennet._arrays");
  if (!arrays) return false;
  array_type = PyObject_GetAttrString(arrays, "ndarray");
  type_codes = array_type ? PyObject_GetAttrString(arrays, "CODES") : NULL;
  types = type_codes ? PyObject_GetAttrString(arrays, "TYPES") : NULL;
  dtype_name = types ? PyUnicode_InternFromString("dtype") : NULL;
  Py_DECREF(arrays);
  return dtype_name != NULL;
}

bool view_array(PyObject *value, array_view *view) {
  if ((PyObject *)Py_TYPE(value) != array_type) return false;
  PyObject *dtype = PyObject_GetAttr(value, dtype_name);
  PyObject *code = dtype ? PyDict_GetItem(type_codes, dtype) : NULL;
  Py_XDECREF(dtype);
  Py_buffer *buffer = &view->buffer;
  if (!code || PyObject_GetBuffer(value, buffer, PyBUF_ND) != 0) {
    PyErr_Clear();
    return false;
  }
  if (buffer->ndim > SN_MAX_RANK || (buffer->len > 0 && (uintptr_t)buffer->buf % buffer->itemsize != 0)) {
    PyBuffer_Release(buffer);
    return false;
  }
  view->dtype = (sn_dtype)PyLong_AsLong(code);
  view->shape = (sn_shape){.rank = buffer->ndim};
  for (int axis = 0; axis < buffer->ndim; axis++) view->shape.dims[axis] = buffer->shape[axis];
  return true;
}

static int to_view(PyObject *value, void *view) {
  if (view_array(value, view)) return 1;
  PyErr_SetString(PyExc_TypeError, "expected a dense and aligned array");
  return 0;
}

sn_tensor *copy_array(handle *runtime, const array_view *view, bool constant) {
  if (!handle_of((PyObject *)runtime, RUNTIME)) return NULL;
  sn_error error;
  PyThreadState *thread = view->buffer.len >= LONG_COPY_BYTES ? runtime_enter(runtime) : NULL;
  sn_tensor *tensor = sn_tensor_create(runtime->object, view->dtype, view->shape, view->buffer.buf,
                                       SN_OPTIONS(sn_tensor_options, .constant = constant), &error);
  if (thread) runtime_leave(runtime, thread);
  if (!tensor) raise_status(error.code, error.message);
  return tensor;
}

static PyObject *tensor_create(PyObject *Py_UNUSED(module), PyObject *args) {
  handle *runtime;
  int constant;
  array_view view;
  if (!PyArg_ParseTuple(args, "O&pO&", to_runtime, &runtime, &constant, to_view, &view)) return NULL;
  sn_tensor *tensor = copy_array(runtime, &view, constant);
  PyBuffer_Release(&view.buffer);
  return tensor ? handle_new(TENSOR, tensor, runtime) : NULL;
}

/* An array that a tensor wraps. A worker only puts it on a list, for the next thread that has the GIL. */
typedef struct loan {
  array_view view;
  struct loan *next;
} loan;

static _Atomic(loan *) released;

static void return_loan(void *Py_UNUSED(data), void *user) {
  loan *self = user;
  self->next = atomic_load(&released);
  while (!atomic_compare_exchange_weak(&released, &self->next, self)) continue;
}

void drop_released_arrays(void) {
  if (!atomic_load_explicit(&released, memory_order_relaxed)) return;
  for (loan *self = atomic_exchange(&released, NULL), *next; self; self = next) {
    next = self->next;
    PyBuffer_Release(&self->view.buffer);
    PyMem_Free(self);
  }
}

static PyObject *tensor_wrap(PyObject *Py_UNUSED(module), PyObject *args) {
  handle *runtime;
  loan *self = PyMem_Malloc(sizeof *self);
  if (!self) return PyErr_NoMemory();
  array_view *view = &self->view;
  if (!PyArg_ParseTuple(args, "O&O&", to_runtime, &runtime, to_view, view)) {
    PyMem_Free(self);
    return NULL;
  }
  sn_error error;
  sn_tensor *tensor = sn_tensor_wrap(
      runtime->object, view->dtype, view->shape, view->buffer.buf,
      SN_OPTIONS(sn_tensor_options, .read_only = view->buffer.readonly, .release = return_loan, .user = self),
      &error);
  if (tensor) return handle_new(TENSOR, tensor, runtime);
  PyBuffer_Release(&view->buffer);
  PyMem_Free(self);
  return raise_status(error.code, error.message);
}

static PyObject *tensor_retain(PyObject *Py_UNUSED(module), PyObject *args) {
  handle *scope;
  PyObject *address;
  if (!PyArg_ParseTuple(args, "O&O", to_scope, &scope, &address)) return NULL;
  sn_tensor *tensor = PyLong_AsVoidPtr(address);
  return PyErr_Occurred() ? NULL : handle_new(TENSOR, sn_tensor_retain(tensor), scope->runtime);
}

PyObject *shape_object(sn_shape shape) {
  if (shape.rank < 0) Py_RETURN_NONE;
  PyObject *sizes = PyTuple_New(shape.rank);
  for (int axis = 0; sizes && axis < shape.rank; axis++) {
    PyObject *size = PyLong_FromLongLong(shape.dims[axis]);
    if (!size || PyTuple_SetItem(sizes, axis, size) != 0) Py_CLEAR(sizes);
  }
  return sizes;
}

static PyObject *tensor_form(PyObject *Py_UNUSED(module), PyObject *value) {
  handle *tensor = handle_of(value, TENSOR);
  if (!tensor) return NULL;
  return Py_BuildValue("iN", (int)sn_tensor_dtype(tensor->object),
                       shape_object(sn_tensor_shape(tensor->object)));
}

static PyObject *tensor_read_fence(PyObject *Py_UNUSED(module), PyObject *value) {
  handle *tensor = handle_of(value, TENSOR);
  return tensor ? handle_new(FENCE, sn_tensor_read_fence(tensor->object), tensor->runtime) : NULL;
}

/* A pin that waits cannot be interrupted, so the long part of the wait is for the fence. */
static sn_pin *await_pin(sn_tensor *tensor, sn_access access) {
  sn_error error;
  sn_pin *pin = sn_tensor_pin(tensor, access, 0, &error);
  if (!pin && error.code == SN_ERROR_TIMEOUT) {
    sn_status status;
    sn_fence *written = sn_tensor_read_fence(tensor);
    bool waited = wait_for(written, SN_FOREVER, &status);
    sn_fence_release(written);
    if (!waited) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    pin = sn_tensor_pin(tensor, access, SN_FOREVER, &error);
    PyEval_RestoreThread(thread);
  }
  if (!pin) raise_status(error.code, error.message);
  return pin;
}

PyObject *pin_tensor(sn_tensor *tensor, sn_access access) {
  sn_pin *pin = await_pin(tensor, access);
  handle *self = pin ? (handle *)handle_new(PIN, pin, NULL) : NULL;
  if (!self) return NULL;
  sn_dtype dtype = sn_tensor_dtype(tensor);
  sn_shape shape = sn_tensor_shape(tensor);
  self->bytes = sn_shape_count(shape) * (Py_ssize_t)sn_dtype_size(dtype);
  self->writable = access != SN_READ;
  PyObject *code = PyLong_FromLong(dtype);
  PyObject *type = code ? PyObject_GetItem(types, code) : NULL;
  PyObject *sizes = type ? shape_object(shape) : NULL;
  PyObject *array = sizes ? PyObject_CallFunctionObjArgs(array_type, sizes, type, self, NULL) : NULL;
  Py_XDECREF(sizes);
  Py_XDECREF(type);
  Py_XDECREF(code);
  Py_DECREF((PyObject *)self);
  return array;
}

static PyObject *tensor_pin(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *value;
  int writable;
  if (!PyArg_ParseTuple(args, "Op", &value, &writable)) return NULL;
  handle *tensor = handle_of(value, TENSOR);
  return tensor ? pin_tensor(tensor->object, writable ? SN_READ_WRITE : SN_READ) : NULL;
}

PyMethodDef tensor_functions[] = {
    {"tensor_create", tensor_create, METH_VARARGS},
    {"tensor_wrap", tensor_wrap, METH_VARARGS},
    {"tensor_retain", tensor_retain, METH_VARARGS},
    {"tensor_form", tensor_form, METH_O},
    {"tensor_read_fence", tensor_read_fence, METH_O},
    {"tensor_pin", tensor_pin, METH_VARARGS},
    {0},
};
