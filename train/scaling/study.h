// A scaling study: one job at several rank counts, for each value of a swept key. docs/scaling.md describes
// it.
#pragma once

#include "train/job.h"

typedef SW_VEC(const char *) sw_words;

// One run of a point, measured or simulated. Times are a step's, in milliseconds.
typedef struct {
    double step;
    // These add up to the step. Each is a mean over the ranks, weighted by their capacity.
    double compute, recompute, imbalance, bubble, communication;
    double capacity; // of all its ranks: their arithmetic's rate if it is simulated, and else their number
    int64_t samples, micro_batches;
    int workers, stages;
    int64_t activation_bytes, planned_bytes; // the most of any rank
} sw_study_run;

typedef struct {
    int value, ranks;   // the first is a position among the swept values
    sw_words overrides; // all that make its job of the file, but for output.dir
    sw_job job;
    const char *folder; // whose name stands for everything that decides the point's times
    bool is_oversubscribed;
    SW_VEC(sw_study_run) runs;
    const char *failure; // NULL, or why it has fewer runs than the others
    bool was_refused;    // as an invalid job is
} sw_study_point;

typedef struct {
    sw_arena *arena;
    sw_job job; // with the user's overrides
    sw_words overrides;
    sw_ints ranks;   // rising
    const char *key; // that is swept, or NULL
    sw_words values; // as YAML; with no key, one empty text
    bool weak;
    int repeats;
    // A simulated study has these.
    const char *cluster;
    const double *capacities; // by rank
    // A measured one has these, of each node.
    int ranks_per_node, cores, gpus;
    SW_VEC(sw_study_point) points; // by value, and then by rank count
    sw_words notices;
} sw_study;

// Reads --ranks and --sweep into a study that has its arena.
SW_NODISCARD sw_status sw_read_rank_counts(sw_study *study, const char *text);
SW_NODISCARD sw_status sw_read_sweep(sw_study *study, const char *text);

// Gives a study that has the user's choices its points, and takes its folder for as long as the arena lasts.
// A measured one runs on that many nodes, which are like this one.
SW_NODISCARD sw_status sw_begin_study(sw_study *study, int nodes);

const char *sw_run_folder(const sw_study *study, const sw_study_point *point, int repeat);

// Adds the run to its point if an earlier start finished it. Otherwise leaves its folder empty.
SW_NODISCARD sw_status sw_recall_run(sw_study *study, sw_study_point *point, int repeat, bool *found);
// Adds the run that has just finished, and deletes its weights and checkpoints.
SW_NODISCARD sw_status sw_collect_run(sw_study *study, sw_study_point *point, int repeat);
// Plans and simulates the point, into the folder of its only run.
SW_NODISCARD sw_status sw_simulate_point(sw_study *study, const sw_study_point *point);
