// GatherND's and ScatterND's tuples of indices, as positions along the middle axis of [groups, rows, width].
//
// PyTorch exports x[arange(batch), j] and x[:, a:b] = y with the samples' numbers as one entry of each tuple.
// Such an entry, which only counts, makes groups and not rows. That shows that no sample reads another, so
// the graph can be split by batch.
#pragma once

#include "formats/onnx/ops.h"

// The views from a shape to three axes: a reshape to `factors`, a transpose by `order`, and a reshape.
typedef struct {
    sw_shape whole, factors, order, grouped;
} sw_onnx_grouping;

sw_node *sw_onnx_group(sw_graph *graph, sw_node *x, const sw_onnx_grouping *grouping);
sw_node *sw_onnx_ungroup(sw_graph *graph, sw_node *x, const sw_onnx_grouping *grouping);

typedef struct {
    sw_onnx_grouping data;   // to [groups, rows, width]
    sw_onnx_grouping picked; // the gathered or scattered elements, to [groups, tuples, width]
    sw_node *positions;      // i64[groups, tuples, 1]
} sw_onnx_tuples;

// Of a node whose first inputs are the data and the indices.
SW_NODISCARD sw_status sw_onnx_read_tuples(sw_onnx_call *call, sw_onnx_tuples *tuples);

// Checks the element type of the node's second input.
SW_NODISCARD sw_status sw_onnx_check_indices(const sw_onnx_call *call);
// For GatherElements and ScatterElements: checks the indices, and cuts the data's other axes to theirs.
SW_NODISCARD sw_status sw_onnx_read_elements(sw_onnx_call *call, int *axis, sw_node **reached);
