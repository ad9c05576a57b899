// What PyTorch's default exporter notes in a file's metadata. A file may lack any of it.
#pragma once

#include "formats/onnx/document.h"

#include <schema.pb-c.h>

// Fills the document's signature, and what the notes say of its initializers and nodes.
void sw_onnx_read_notes(sw_arena *arena, const SwPb__Graph *graph, sw_onnx_document *document);

const char *sw_onnx_traced_call(const SwPb__Node *node);

// ONNX has no gradients, so detach() is exported as an Identity, and an embedding's padding_idx not at all.
// Gives the node's first `result` with the gradient that it had in PyTorch.
sw_node *sw_onnx_restore_gradient(sw_graph *graph, const sw_onnx_node *node, sw_node *const *inputs,
                                  sw_node *result);
