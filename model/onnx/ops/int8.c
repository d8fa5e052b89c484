#include "model/onnx/import.h"

const sn__onnx_op sn__onnx_int8_ops[] = {
    {0},
};
