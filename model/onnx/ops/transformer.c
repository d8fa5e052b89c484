#include "model/onnx/import.h"

const sn__onnx_op sn__onnx_transformer_ops[] = {
    {0},
};
