// What sw_onnx_open learns about a file, for the importer.
#pragma once

#include "formats/onnx/custom.h"

enum { SW_NOT_A_WEIGHT = -1 };

typedef struct {
    sw_model model; // first, so that the model's methods can cast to this
    sw_onnx_document document;
    sw_custom_ops custom_ops;
    const sw_onnx_op **ops; // by node
    int *weight_of;         // by initializer
    sw_ints initializer_of; // by weight
} sw_onnx_model;

// Finds each node's op, and checks its opset, its attributes and its counts.
SW_NODISCARD sw_status sw_onnx_check(sw_arena *arena, sw_onnx_model *model);

// Decides which initializers are parameters, buffers and constants, and lists the model's weights.
void sw_onnx_list_weights(sw_arena *arena, sw_onnx_model *model);

// The model's `build`.
SW_NODISCARD sw_status sw_onnx_import(const sw_model *model, sw_arena *arena, const sw_model_request *request,
                                      sw_forward *forward);
