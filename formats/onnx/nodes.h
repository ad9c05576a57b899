// From a graph, the subgraphs in its nodes and the functions that they call, to the document's one list.
#pragma once

#include "formats/onnx/tensor.h"

#include <schema.pb-c.h>

// Decodes a GraphProto, and appends its initializers, which stay in `message`.
SW_NODISCARD sw_status sw_onnx_decode_graph(sw_onnx_store *store, sw_bytes message, const SwPb__Graph **graph,
                                            sw_onnx_initializers *initializers);

// Fills the document's nodes and declared types. It has its initializers. Checks that each value is defined
// once, before it is read, and that the graph's outputs are. A call of a function stays a node if it is one
// of the custom ops.
SW_NODISCARD sw_status sw_onnx_read_nodes(sw_onnx_store *store, const SwPb__Model *model,
                                          const SwPb__Graph *graph, const sw_custom_ops *custom_ops);
