/* The softmax that the operator of that name and the cross-entropy loss share. */
#ifndef SN_MODEL_ONNX_OPS_SOFTMAX_H
#define SN_MODEL_ONNX_OPS_SOFTMAX_H

#include "kernels/ops/norm/norm.h"
#include "model/onnx/import.h"

/* Of the node's input 0, which is f64. The kernels compute in f32, so this is spelt out. */
sn_tensor *sn__softmax_of_doubles(sn__import *node, const sn__softmax_params *params);

#endif
