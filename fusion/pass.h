// What a pass gets, and the passes themselves. Private to fusion/ and its tests.
#pragma once

#include "fusion/fusion.h"
#include "graph/ops.h"

typedef struct {
    const sw_target *target;
    const sw_fusion_options *options;
    sw_arena *scratch;  // freed after the pass
    sw_cost_model cost; // never missing
} sw_pass_context;

// Replaces *graph, or changes its marks in place. Values never change.
typedef sw_status sw_pass(const sw_pass_context *context, sw_graph **graph);

sw_pass *sw_pass_function(sw_pass_code code);

// Runs one pass, whatever its level, and verifies the result.
SW_NODISCARD sw_status sw_run_pass(sw_pass *pass, const sw_target *target, const sw_fusion_options *options,
                                   sw_graph **graph);

static inline double sw_seconds_of(const sw_pass_context *context, const sw_work *work) {
    return context->cost.seconds(context->cost.context, work);
}

sw_pass sw_pass_attention, sw_pass_matmul_tail, sw_pass_stitch_fusion, sw_pass_parallel_fusion;
sw_pass sw_pass_expand, sw_pass_cluster, sw_pass_split;

sw_pass sw_pass_eliminate_redundant_parameters, sw_pass_rewrite_output_shape, sw_pass_depth_first;
sw_pass sw_pass_reorder_ops, sw_pass_raise_reduction_precision, sw_pass_simplify, sw_pass_cse;
sw_pass sw_pass_optimize_transposes, sw_pass_insert_pad_ops, sw_pass_atomic_add;

// These run at every level, since no kernel could be lowered without them.
sw_pass sw_pass_drop_empty, sw_pass_tile_attention, sw_pass_join_pieces, sw_pass_seal, sw_pass_choose_layouts;

// Builds a compound node's expansion in the rewrite, all of it in `cluster`, and makes that its image.
// On failure the new graph is as it was.
SW_NODISCARD sw_status sw_expand_into(sw_rewrite *rewrite, const sw_node *node, int cluster);

// Marks kernels within each cluster. Nodes that already share a kernel stay together.
void sw_split_clusters(sw_arena *scratch, sw_graph *graph);

// Computes cheap values again in the kernels that read them, where that saves storing them.
SW_NODISCARD sw_status sw_copy_cheap_producers(sw_arena *scratch, sw_graph **graph);

// By output: whether it still needs a copy. Each must be all of one computed node's memory, in row-major
// order, and have that to itself. An internal output may be a view of data, or of another.
bool *sw_find_homeless_outputs(sw_arena *arena, const sw_graph *graph);

// After sealing: whether the options keep the node's op out of other ops' kernels. Only the expansion of an
// op that was left closed still has a cluster by then.
static inline bool sw_runs_alone(const sw_pass_context *context, const sw_node *node) {
    return node->cluster || !sw_op_is_chosen(&context->options->cluster_ops, node->op);
}

// The forward pass, the backward pass and the update are apart: no kernel holds nodes of two, but for a
// gradient's product with the update as its tail.
static inline int sw_phase_of(const sw_node *node) {
    return node->origin.role == SW_WEIGHT_GRADIENT ? SW_INPUT_GRADIENT : (int)node->origin.role;
}

static inline bool sw_is_fusible(const sw_node *node) {
    return sw_op_is_fusible(node->op);
}
