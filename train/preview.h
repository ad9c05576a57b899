// A job's plan as `swingle plan` shows it: the figures that training would report, and the choices behind
// them.
#pragma once

#include "train/report.h"

// What the rank that recomputes the most bytes does in its largest micro-batch.
typedef struct {
    int rank;
    SW_VEC(sw_recomputed) items;
} sw_recompute_list;

typedef struct {
    sw_setup setup;
    sw_rank_report *reports; // by rank
    sw_recompute_list recomputed;
} sw_preview;

// Collective: it fails on every rank or on none. It loads no weight, and writes only to the kernel
// repository. The preview lives in the arena, and does not move.
SW_NODISCARD sw_status sw_preview_job(sw_arena *arena, const sw_group *world, const sw_job *job,
                                      sw_preview *preview);
// For the cluster that a file describes, or if `first_ranks` is not 0, for that many of its ranks. Not
// collective.
SW_NODISCARD sw_status sw_preview_described(sw_arena *arena, const char *path, int first_ranks,
                                            const sw_job *job, sw_preview *preview);

typedef struct {
    const char *id, *name; // as enable_pass takes them
    int level;
    const char *why_not; // NULL if it ran on any rank
} sw_pass_outcome;

// On rank 0, as is the next.
sw_pass_outcome sw_pass_outcome_of(sw_arena *arena, const sw_preview *preview, sw_pass_code code);

sw_tree *sw_describe_preview(sw_arena *arena, const sw_preview *preview);
