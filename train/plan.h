// A placement, worked out: which samples each rank takes and when, what crosses between stages, and where the
// weights live. Pure, so all ranks plan alike.
#pragma once

#include "scheduler/simulator.h"
#include "train/layout.h"
#include "train/task.h"

// A value that one part makes and a later one reads: see sw_cut_value.
typedef struct {
    int from, to;
    size_t bytes; // for the whole batch
    bool has_gradient;
    int first; // of the handovers that are the same value, and so lie in one place
} sw_handover;

// One size of batch that the run will meet.
typedef struct {
    bool training;
    int64_t samples;
    SW_VEC(sw_handover) handovers;
    const int *handover_of; // by crossing
    const sw_step *steps;   // by rank
} sw_deal;

static inline size_t sw_piece_bytes(const sw_deal *deal, const sw_handover *handover, int64_t samples) {
    return samples == deal->samples ? handover->bytes
                                    : handover->bytes / (size_t)deal->samples * (size_t)samples;
}

typedef struct {
    sw_placement placement;
    int ranks, workers;          // the others stay idle
    int part_count;              // the host's part, if there is one, and then the stages
    int cuts[SW_MAX_STAGES + 1]; // of the parts
    SW_VEC(sw_deal) deals;       // the first is a full training batch
    const sw_layout *layouts;    // by part
    const sw_stages *holders;    // by weight: the parts that have it
    const sw_stages *readers;    // by input, the target last: the parts that read it
    SW_VEC(sw_segment) circles;  // every part's segments, each once and in order
    int64_t parameters;          // that train
} sw_plan;

// Fails for cuts that the graph of some batch does not allow. The plan borrows the placement's ranks.
SW_NODISCARD sw_status sw_plan_job(sw_arena *arena, const sw_task *task, const sw_placement *placement,
                                   sw_plan *plan);

// A plan whose one deal is that batch's, with the placement and the weights' layout of `first`, which it
// borrows.
SW_NODISCARD sw_status sw_plan_batch(sw_arena *arena, const sw_task *task, const sw_plan *first,
                                     const sw_batch *batch, sw_plan *plan);

static inline int sw_part_of_stage(const sw_plan *plan, int stage) {
    return stage + (plan->placement.host_cut != 0);
}

static inline int sw_stage_of_part(const sw_plan *plan, int part) {
    return part > 0 ? part - (plan->placement.host_cut != 0) : 0;
}

static inline bool sw_is_idle(const sw_plan *plan, int rank) {
    return plan->placement.ranks[rank].stage == SW_IDLE;
}

// Whether a rank, if it has a GPU, also runs programs on its cores.
static inline bool sw_needs_host(const sw_placement *placement, int rank) {
    return placement->ranks[rank].host_update || (placement->host_cut && placement->ranks[rank].stage == 0);
}

// Of a full batch.
int64_t sw_samples_of(const sw_plan *plan, int rank);

// Whether the rank runs one of the parts.
bool sw_runs_any_of(const sw_plan *plan, int rank, sw_stages parts);
// The lowest that does.
int sw_first_rank_of(const sw_plan *plan, sw_stages parts);

// The position in plan->deals of a batch's deal, or -1.
int sw_find_deal(const sw_plan *plan, const sw_batch *batch);

// Tells which batch a failure concerns, unless it is a full training batch. Passes SW_OK through.
SW_NODISCARD sw_status sw_deal_context(const sw_task *task, const sw_deal *deal, sw_status status);

// The nodes of a batch's graph that forbid cutting the batch. Each may be NULL.
typedef struct {
    const sw_node *mixer;     // in any way
    const sw_node *statistic; // into pieces that run one after another
} sw_obstacles;

SW_NODISCARD sw_status sw_find_obstacles(const sw_graph *graph, int64_t samples, sw_obstacles *found);
