// x.view(-1, C)[arange(batch) * N + j] reads each sample's own rows, provided that j stays below N. As the
// tuple (sample, j) into [batch, N, C] that is plain to see, so the graph can be split by batch: see
// tuples.h.
#pragma once

#include "formats/onnx/ops.h"

// Indices that already lie in [0, extent), with that written into the graph for sw_onnx_unflatten_rows.
sw_node *sw_onnx_below(sw_graph *graph, sw_node *indices, int64_t extent);

// `rows` are indices into axis 0 of the node's first input, with a last axis of extent 1. If they have that
// form, makes the node's inputs those of the equal GatherND, and sets *found.
SW_NODISCARD sw_status sw_onnx_unflatten_rows(sw_onnx_call *call, sw_node *rows, bool *found);
