/* Fences, events, and the queues that bring their completions to event loops. */
#include "native.h"

/* Python handles signals only with the GIL, so a blocked thread takes that this often: Ctrl-C feels
 * immediate, and the interruptions cost nothing that can be measured. */
enum { SIGNAL_PERIOD_NS = 50000000 };

bool wait_for(sn_fence *fence, uint64_t timeout_ns, sn_status *status) {
  bool endless = timeout_ns == SN_FOREVER;
  *status = sn_fence_poll(fence);
  while (*status == SN_PENDING && timeout_ns > 0) {
    uint64_t period = timeout_ns < SIGNAL_PERIOD_NS ? timeout_ns : SIGNAL_PERIOD_NS;
    PyThreadState *thread = PyEval_SaveThread();
    /* A thread that helps may overrun its time, so one that has a time-out does not. */
    *status = endless ? sn_fence_help(fence, period) : sn_fence_wait(fence, period);
    PyEval_RestoreThread(thread);
    if (*status == SN_PENDING && PyErr_CheckSignals() != 0) return false;
    if (!endless) timeout_ns -= period;
  }
  return true;
}

static PyObject *fence_wait(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *value;
  unsigned long long timeout_ns;
  if (!PyArg_ParseTuple(args, "OK", &value, &timeout_ns)) return NULL;
  handle *fence = handle_of(value, FENCE);
  sn_status status;
  if (!fence || !wait_for(fence->object, timeout_ns, &status)) return NULL;
  return Py_BuildValue("iy", (int)status, status == SN_PENDING ? "" : sn_fence_message(fence->object));
}

static PyObject *fence_cancel(PyObject *Py_UNUSED(module), PyObject *value) {
  handle *fence = handle_of(value, FENCE);
  if (!fence) return NULL;
  bool pending = sn_fence_poll(fence->object) == SN_PENDING;
  sn_fence_cancel(fence->object);
  return PyBool_FromLong(pending);
}

static PyObject *fence_progress(PyObject *Py_UNUSED(module), PyObject *value) {
  handle *fence = handle_of(value, FENCE);
  if (!fence) return NULL;
  uint64_t finished, known;
  sn_fence_progress(fence->object, &finished, &known);
  return Py_BuildValue("KK", (unsigned long long)finished, (unsigned long long)known);
}

static PyObject *event_create(PyObject *Py_UNUSED(module), PyObject *args) {
  handle *runtime;
  const char *label;
  if (!PyArg_ParseTuple(args, "O&z", to_runtime, &runtime, &label)) return NULL;
  sn_error error;
  sn_event *event = sn_event_create(runtime->object, SN_OPTIONS(sn_event_options, .label = label), &error);
  if (!event) return raise_status(error.code, error.message);
  PyObject *fence = handle_new(FENCE, sn_event_fence(event), runtime);
  return Py_BuildValue("NN", handle_new(EVENT, event, runtime), fence);
}

static PyObject *event_end(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *value;
  const char *failure;
  if (!PyArg_ParseTuple(args, "Oz", &value, &failure)) return NULL;
  handle *event = handle_of(value, EVENT);
  if (!event) return NULL;
  if (failure)
    sn_event_fail(event->object, failure);
  else
    sn_event_complete(event->object);
  event->object = NULL;
  Py_RETURN_NONE;
}

static PyObject *queue_create(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
  sn_error error;
  sn_queue *queue = sn_queue_create(NULL, &error);
  if (!queue) return raise_status(error.code, error.message);
  int fd = sn_queue_fd(queue);
  return Py_BuildValue("Ni", handle_new(QUEUE, queue, NULL), fd);
}

/* What goes through the queue is a number, so a completion that is never taken holds no Python object. */
static PyObject *queue_watch(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *queue_value, *fence_value, *number;
  if (!PyArg_ParseTuple(args, "OOO", &queue_value, &fence_value, &number)) return NULL;
  handle *queue = handle_of(queue_value, QUEUE);
  handle *fence = queue ? handle_of(fence_value, FENCE) : NULL;
  void *ticket = fence ? PyLong_AsVoidPtr(number) : NULL;
  if (!fence || PyErr_Occurred()) return NULL;
  sn_status status = sn_queue_watch(queue->object, fence->object, ticket);
  if (status != SN_OK) return raise_status(status, "cannot watch for the completion");
  Py_RETURN_NONE;
}

static PyObject *queue_take(PyObject *Py_UNUSED(module), PyObject *value) {
  handle *queue = handle_of(value, QUEUE);
  if (!queue) return NULL;
  void *ticket;
  sn_fence *fence = sn_queue_take(queue->object, &ticket);
  if (!fence) Py_RETURN_NONE;
  sn_fence_release(fence);
  return PyLong_FromVoidPtr(ticket);
}

PyMethodDef fence_functions[] = {
    {"fence_wait", fence_wait, METH_VARARGS},
    {"fence_cancel", fence_cancel, METH_O},
    {"fence_progress", fence_progress, METH_O},
    {"event_create", event_create, METH_VARARGS},
    {"event_end", event_end, METH_VARARGS},
    {"queue_create", queue_create, METH_NOARGS},
    {"queue_watch", queue_watch, METH_VARARGS},
    {"queue_take", queue_take, METH_O},
    {0},
};
