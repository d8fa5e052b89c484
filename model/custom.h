/* The host's own ops, as the ONNX reader sees them. */
#ifndef SN_MODEL_CUSTOM_H
#define SN_MODEL_CUSTOM_H

#include "model/onnx/import.h"

/* The import row of the op that is registered for an operator, or NULL. */
const sn__onnx_op *sn__custom_row(sn_runtime *runtime, const char *domain, const char *name);

#endif
