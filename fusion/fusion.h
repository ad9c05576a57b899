// From a graph of ops to a graph of kernels. A pure function of the graph, the target and the options.
#pragma once

#include "fusion/options.h"

// Stage 0, for a forward graph that has not been differentiated. The result has the same inputs, outputs
// and values; it may be `graph` itself.
SW_NODISCARD sw_status sw_preprocess(const sw_graph *graph, const sw_target *target,
                                     const sw_fusion_options *options, sw_graph **result);

// Stages 1 to 6. The result has the same inputs, outputs and values. It holds only primitive ops; each one
// that costs a launch is marked with its kernel, kernels are numbered in running order, and layouts are
// chosen. Each output is a row-major value of its own. Collectives keep their order.
SW_NODISCARD sw_status sw_fuse(const sw_graph *graph, const sw_target *target,
                               const sw_fusion_options *options, sw_graph **fused);

// The last pass, which sw_fuse leaves out: recompute and the search want the kernels that it joins apart.
SW_NODISCARD sw_status sw_finish_fusion(const sw_graph *fused, const sw_target *target,
                                        const sw_fusion_options *options, sw_graph **result);

// Renumbers a fused graph's kernels, so that an update within a backward pass runs as soon as its gradient is
// there and nothing else reads its weight. It can then write in place, and holds no activation back.
void sw_put_updates_early(sw_graph *fused);

// Renumbers a fused graph's kernels, so that the forward pass's come before any that reads a seed.
void sw_put_forward_first(sw_graph *fused);
