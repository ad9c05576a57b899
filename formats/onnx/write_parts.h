// The two ways in which formats/onnx/write.c comes by a ModelProto.
#pragma once

#include "formats/onnx/model.h"
#include "formats/onnx/rope.h"

// ONNX's field numbers.
enum { SW_MODEL_GRAPH = 7, SW_GRAPH_NODE = 1, SW_GRAPH_INITIALIZER = 5 };
enum { SW_NODE_INPUT = 1, SW_NODE_OUTPUT = 2, SW_NODE_OP_TYPE = 4, SW_NODE_ATTRIBUTE = 5 };
enum { SW_ATTRIBUTE_NAME = 1, SW_ATTRIBUTE_TENSOR = 5, SW_TENSOR_NAME = 8 };

// Copies the model's file field by field, and changes the few that must.
SW_NODISCARD sw_status sw_draft_from_file(sw_onnx_draft *draft, const sw_onnx_model *model);

// Translates the graph that the model builds for inference. Its inputs have only their batch free.
SW_NODISCARD sw_status sw_draft_from_graph(sw_onnx_draft *draft);
