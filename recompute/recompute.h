// Trades time for memory: a value is computed again near a late reader instead of being kept for it.
// A pure function of the graph, the options and the cost model. See docs/recompute.md.
#pragma once

#include "graph/graph.h"
#include "graph/target.h"

// Zero turns each one off.
typedef struct {
    size_t increment_threshold, peak_threshold; // bytes
    // The cap on activation bytes: at most one of the two.
    size_t budget_bytes;
    double budget_share; // of the activation bytes with no budget; 0.5 is half
} sw_recompute_options;

static inline bool sw_has_threshold(const sw_recompute_options *options) {
    return options->increment_threshold || options->peak_threshold;
}

static inline bool sw_has_budget(const sw_recompute_options *options) {
    return options->budget_bytes || options->budget_share > 0;
}

// The recomputed values of one origin.
typedef struct {
    const char *name; // the origin's, or else the op's
    int source;
    int copies;     // made beside the first
    size_t bytes;   // of the values, each counted once
    double seconds; // that the copies take as launches of their own
} sw_recomputed;

typedef struct {
    SW_VEC(sw_recomputed) items; // in the order of their first copies
    size_t recomputed_bytes;     // the items' sum
    // Activation bytes as a program counts them. The saving is their difference.
    size_t bytes_before, bytes_after;
    size_t budget_bytes;                  // the cap, also when given as a share; 0 for none
    size_t unlimited_bytes;               // of which such a share is
    size_t smallest_budget;               // 0, unless the budget cannot be met
    double seconds_before, seconds_added; // for one run of the graph, by the cost model
} sw_recompute_report;

// `fused` comes from sw_fuse, and *result is another such graph with the same inputs, outputs and values.
// With every option off it is `fused` itself, and the report is zero. The report lives in `arena` and keeps
// no pointer into the graph. A budget that cannot be met is SW_INVALID, and names the smallest that can.
SW_NODISCARD sw_status sw_recompute(sw_arena *arena, const sw_graph *fused, const sw_target *target,
                                    const sw_cost_model *cost, const sw_recompute_options *options,
                                    sw_graph **result, sw_recompute_report *report);
