// Where the batch is in each value of a graph that was built for all of it.
#pragma once

#include "graph/ops.h"

// Along `axis`, whose extent is outer * total * inner, coordinate c belongs to sample c / inner % total.
// Zero is a replicated value.
typedef struct {
    int axis;
    int64_t inner;
} sw_split;

static inline bool sw_is_split(sw_split split) {
    return split.inner != 0;
}

static inline bool sw_split_equal(sw_split a, sw_split b) {
    return a.axis == b.axis && a.inner == b.inner;
}

static inline bool sw_is_statistic(const sw_node *node) {
    return sw_is(node, SW_OP_BATCH_MEAN) || sw_is(node, SW_OP_BATCH_VARIANCE);
}

// How operand `index` is split when each rank computes its own part of the result from its own parts of
// the operands. False if the op cannot be computed so.
bool sw_operand_split(const sw_node *node, int64_t total, sw_split result, int index, sw_split *operand);

typedef struct {
    sw_split *splits;     // by node id; set for the nodes that the outputs need, up to the mixer
    const sw_node *mixer; // the first of those that mixes samples, or NULL
    bool *sums_batch;     // by node id, where the batch is followed through sums; else NULL
} sw_batch_flow;

// `total` is at least 2.
SW_NODISCARD sw_status sw_follow_batch(sw_arena *arena, const sw_graph *graph, int64_t total,
                                       sw_batch_flow *flow);
// The same, but a sum over the batch is marked, and its result counts as replicated.
SW_NODISCARD sw_status sw_follow_batch_through_sums(sw_arena *arena, const sw_graph *graph, int64_t total,
                                                    sw_batch_flow *flow);
