#include "formats/onnx/ops.h"

const sw_onnx_op sw_onnx_recurrent_ops[] = {
    {0},
};
