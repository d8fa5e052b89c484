/* The extension module sennet._native: the C API's handles as Python objects. _native.pyi lists its
 * functions, and all policy is in Python.
 *
 * Every field and global here is guarded by the GIL, and no worker ever takes that. */
#ifndef SN_PYTHON_NATIVE_H
#define SN_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <sennet/sennet.h>

typedef enum handle_kind { RUNTIME, MODEL, SCOPE, TENSOR, FENCE, PIN, QUEUE, EVENT } handle_kind;

/* Owns one reference to an object of the library. */
typedef struct handle {
  PyObject head;
  handle_kind kind;
  void *object;           /* NULL once a scope or event has ended, or a runtime is destroyed */
  struct handle *runtime; /* kept alive by the handles whose work it may yet do, and NULL in the others */
  unsigned forks;         /* how many lay between the first process and the one that made this */
  Py_ssize_t bytes;       /* of a pin */
  bool writable;          /* of a pin */
  bool closed;            /* of a runtime, which is destroyed when `callers` falls to 0 */
  int callers;            /* of a runtime: the calls that use it without the GIL */
  struct handle *next;    /* of a runtime: the next one that is not destroyed */
} handle;

/* handle.c */

bool handles_init(PyObject *module);
bool is_handle(PyObject *value);

/* Takes over `object`, even if this fails. */
PyObject *handle_new(handle_kind kind, void *object, handle *runtime);

/* `value` as a handle of this process that can still be used, or NULL with an exception. */
handle *handle_of(PyObject *value, handle_kind kind);

/* Converters for the "O&" of PyArg_ParseTuple, to a `handle *`. */
int to_runtime(PyObject *value, void *result);
int to_model(PyObject *value, void *result);
int to_scope(PyObject *value, void *result);

/* Lets go of the GIL and takes it back, around a call that is given the runtime, which a close then awaits.
 */
PyThreadState *runtime_enter(handle *runtime);
void runtime_leave(handle *runtime, PyThreadState *thread);
void runtime_close(handle *runtime);

/* Sets the exception that stands for a status, and returns NULL. */
PyObject *raise_status(sn_status status, const char *message);

/* A str of text that may have come from a file. Encoding it with "surrogateescape" gives the same bytes. */
PyObject *text_object(const char *text);

/* Appends `item` and drops the reference to it. It may be NULL, with an exception, and this then fails. */
bool append_new(PyObject *list, PyObject *item);

/* fence.c */

/* Waits without the GIL, and sets the fence's status. Returns false if a signal's handler raised. */
bool wait_for(sn_fence *fence, uint64_t timeout_ns, sn_status *status);

/* tensor.c */

/* The elements of a NumPy array, lent until PyBuffer_Release. */
typedef struct array_view {
  Py_buffer buffer;
  sn_dtype dtype;
  sn_shape shape;
} array_view;

bool tensors_init(void);

/* Fails, with no exception, unless `value` is a dense and aligned array of one of the library's types. */
bool view_array(PyObject *value, array_view *view);

/* A tensor with a copy of the elements, or NULL with an exception. It may let go of the GIL. */
sn_tensor *copy_array(handle *runtime, const array_view *view, bool constant);

/* Waits for a tensor, and returns an array over its elements, which holds a pin. */
PyObject *pin_tensor(sn_tensor *tensor, sn_access access);

PyObject *shape_object(sn_shape shape);

/* Drops the wrapped arrays that the library has finished with. */
void drop_released_arrays(void);

extern PyMethodDef handle_functions[], runtime_functions[], fence_functions[], tensor_functions[],
    model_functions[], recording_functions[];

#endif
