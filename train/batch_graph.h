// The graph that one part runs on a piece of a batch. Pure.
//
// For training it is the forward and backward passes: it writes this rank's terms of the gradients, of the
// loss and of batch norm's statistics. For evaluation it writes its terms of the summed loss and scores.
// What it hands over to other parts are internal outputs.
#pragma once

#include "train/compile.h"
#include "train/plan.h"

// Offsets in SW_REGION_SLOT.
typedef struct {
    const size_t *data;         // by input, the target last
    size_t *values, *gradients; // by handover
} sw_slot_map;

typedef struct {
    const sw_plan *plan;
    int deal, part;
    sw_share share;
    bool anywhere; // the graph serves every share of this size, and reads the start from sw_scalars.first
    bool reduces;  // see sw_bound_graph
    sw_slot_map slot;
    const sw_layout *layout; // the part's, or one like it with early updates
} sw_batch_request;

typedef struct {
    sw_bound_graph bound;
    int *value_outputs, *gradient_outputs; // by handover: the graph's output, or -1
} sw_batch_graph;

// The graph lives in `arena`.
SW_NODISCARD sw_status sw_build_batch_graph(sw_arena *arena, const sw_task *task,
                                            const sw_compile_options *options,
                                            const sw_batch_request *request, sw_batch_graph *result);
