#include "native.h"

static bool fill(PyObject *module) {
  PyMethodDef *tables[] = {handle_functions, runtime_functions, fence_functions,
                           tensor_functions, model_functions,   recording_functions};
  for (size_t i = 0; i < sizeof tables / sizeof tables[0]; i++)
    if (PyModule_AddFunctions(module, tables[i]) != 0) return false;
  return PyModule_AddIntConstant(module, "VERSION", sn_version()) == 0 && handles_init(module) &&
         tensors_init();
}

SN_API PyObject *PyInit__native(void);

PyObject *PyInit__native(void) {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "sennet._native", .m_size = -1};
  PyObject *module = PyModule_Create(&definition);
  if (module && !fill(module)) Py_CLEAR(module);
  return module;
}
