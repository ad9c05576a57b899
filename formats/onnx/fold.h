// Values that are known while a graph is being imported.
#pragma once

#include "graph/build.h"
#include "graph/model.h"

// What a node's value depends on, in rising order. A node has the highest of its inputs'.
typedef enum {
    SW_FROM_CONSTANTS,
    SW_FROM_BUFFERS,
    SW_FROM_PARAMETERS,
    SW_FROM_DATA,
} sw_dependence;

typedef struct {
    sw_graph *graph;
    const sw_model *model;
    const sw_model_request *request;
    sw_ints dependences; // by node id, as far as they were asked for
    int64_t work;        // of the interpreter so far, which has a limit
    bool lacked_data;    // set by a failure to fold for that reason
} sw_folder;

sw_dependence sw_dependence_of(sw_folder *folder, const sw_node *node);

// Computes the node from constants, the weights' stored values and the request's data. The result lives
// in the graph's arena.
SW_NODISCARD sw_status sw_fold_value(sw_folder *folder, sw_node *node, sw_tensor *value);

// The same for a value that decides a shape or a branch, so that it may not depend on weights that train.
SW_NODISCARD sw_status sw_fold_decision(sw_folder *folder, sw_node *node, sw_tensor *value);

// The node before any views that only pick and move its values.
sw_node *sw_viewed(sw_node *node);

// Replaces *node with a leaf, if it is a tiny constant or a view of a fill.
SW_NODISCARD sw_status sw_fold(sw_folder *folder, sw_node **node);

// A fill if all elements are equal, so that kernels see a literal, and else a constant. Floats become f32.
sw_node *sw_literal(sw_graph *graph, const sw_tensor *tensor);
