// Rows of the ONNX op table for a job's custom ops.
#pragma once

#include "formats/onnx/ops.h"
#include "graph/custom.h"

// Whether the op is the node's: by its name with the domain, or in any domain but ONNX's own without.
bool sw_onnx_is_custom(const sw_custom_op *op, const sw_onnx_node *node);

// A row for this node alone, or NULL if none of the ops is its own. It borrows the ops and the document.
const sw_onnx_op *sw_onnx_custom_row(sw_arena *arena, const sw_custom_ops *ops,
                                     const sw_onnx_document *document, const sw_onnx_node *node);
