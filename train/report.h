// What each rank's plan comes to, and its forms as JSON: plan.json, summary.json and `swingle plan --json`.
#pragma once

#include "train/setup.h"

// Plain data, which ranks exchange as bytes. All but the stage and the peak are zero for an idle rank.
typedef struct {
    char device[16];
    char hardware[SW_MOST_OBSTACLE_BYTES]; // see sw_worker
    int threads;
    bool has_gpu, has_bf16;
    int stage;          // or SW_IDLE
    sw_pass_set passes; // that ran
    // Of a step on a full batch.
    int64_t samples, micro_batches, launches;
    double recompute_seconds; // by the roofline
    double recompute_share;   // of its launches' time, likewise
    size_t boundary_copy_bytes;
    // Of its largest micro-batch; the first with what the others in flight have saved.
    size_t activation_bytes, recomputed_bytes, saved_bytes;
    size_t arena_bytes, live_bytes; // the most that any program needs, and the least that a packing could
    size_t planned_bytes;           // the regions, the arena and the constants
    size_t host_bytes;              // the same, of what a rank with a GPU keeps on its host
    // Measured when the report was made.
    int compiled_kernels, tuned_kernels;
    size_t peak_bytes;         // the process's resident memory, or its GPU's
    sw_rank_forecast measured; // of a typical step, once the run has ended
} sw_rank_report;

// Collective. Every rank gets an entry for each rank.
SW_NODISCARD sw_status sw_gather_reports(sw_arena *arena, const sw_group *world, const sw_setup *setup,
                                         sw_rank_report **reports);

// What a rank's plan alone tells.
sw_rank_report sw_report_plan(const sw_rank_plan *own, const sw_member *member, int stage);

// What multiplies, in words.
const char *sw_arithmetic(const sw_setup *setup, const sw_rank_report *reports);

// Such as "cuda on 2 ranks (NVIDIA H100); cpu on 1 rank".
const char *sw_devices_text(sw_arena *arena, const sw_plan *plan, const sw_rank_report *reports);

// To a tenth of a microsecond.
sw_tree *sw_milliseconds(sw_arena *arena, double seconds);

// The part of summary.json that is known before a step is taken.
sw_tree *sw_describe_plan(sw_arena *arena, const sw_setup *setup, const sw_rank_report *reports);

typedef struct {
    int64_t steps, resumed;    // the second is the step that this command went on after, or 0
    double step_seconds;       // the median
    double first_step_seconds; // from the start of the process to the end of its first step
    int rebalances;
} sw_run_times;

SW_NODISCARD sw_status sw_write_plan(sw_arena *arena, const char *path, const sw_setup *setup,
                                     const sw_rank_report *reports);
SW_NODISCARD sw_status sw_write_summary(sw_arena *arena, const char *path, const sw_setup *setup,
                                        const sw_rank_report *reports, const sw_run_times *times);
