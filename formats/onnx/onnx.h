// ONNX files as models. docs/ops.md lists the ops, and docs/models.md says which weights train.
#pragma once

#include "graph/custom.h"
#include "graph/model.h"

// Maps the file and its external data until `arena` is destroyed, and checks all that does not depend on
// the inputs' shapes. It copies no weight.
//
// Every float is f32, in the model's inputs and in its graphs; its output ports keep the file's types. A
// request may give an input in another width of its kind, float or integer; the graph then casts it.
// origin.source counts the ONNX nodes from 1: a function's at each call, and a loop's in each turn.
SW_NODISCARD sw_status sw_onnx_open(sw_arena *arena, const char *path, sw_model **model);

// The same, where the custom ops come before ONNX's own. Each must be some node's. They outlive the model.
SW_NODISCARD sw_status sw_onnx_open_with(sw_arena *arena, const char *path, sw_custom_ops ops,
                                         sw_model **model);

// Fails if PyTorch exported the file for inference, with a frozen batch or with weights that are no longer
// the model's parameters. The model is as sw_onnx_open gave it.
SW_NODISCARD sw_status sw_onnx_check_export(const sw_model *model);
