// A trained model as an ONNX file that serves inference.
#pragma once

#include "graph/model.h"

// Protobuf refuses a larger message.
#define SW_ONNX_MOST_BYTES ((size_t)INT32_MAX)

// Writes the model with the values in the safetensors file at `weights_path`, and its own where that has
// none. A model from sw_onnx_open keeps all else that its file has, but dropout and batch norm leave training
// mode. Any other is written from its graph, in opset 17.
//
// If the file would have more than `most_bytes`, its larger tensors go to one with ".data" after its path.
// Not collective.
SW_NODISCARD sw_status sw_onnx_write(const sw_model *model, const char *weights_path, const char *path,
                                     size_t most_bytes);
