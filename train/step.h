// A replica's steps and evaluations: it runs its lists of scheduler/step.h.
#pragma once

#include "train/replica.h"

typedef enum { SW_ALL_FINITE, SW_LOSS_NOT_FINITE, SW_NORM_NOT_FINITE, SW_STATISTIC_NOT_FINITE } sw_not_finite;

static inline const char *sw_not_finite_name(sw_not_finite what) {
    return what == SW_LOSS_NOT_FINITE   ? "the loss"
           : what == SW_NORM_NOT_FINITE ? "the gradient's norm"
                                        : "a batch norm statistic";
}

// The same on all workers.
typedef struct {
    int64_t samples, targets; // in the global batch; targets that are ignored do not count
    double loss;              // before the update
    sw_not_finite not_finite; // if anything was, only early updates have moved: see train/layout.h
} sw_step_outcome;

// Collective over the workers. Steps count from 1. After a failure other ranks may be waiting for this one.
SW_NODISCARD sw_status sw_replica_step(sw_replica *replica, int64_t step, sw_step_outcome *outcome);

// The same on a batch of the caller's choice. `targets` counts those that are not ignored, and `next` may be
// NULL.
SW_NODISCARD sw_status sw_replica_train_on(sw_replica *replica, int64_t step, const sw_batch *batch,
                                           const sw_batch *next, int64_t targets, sw_step_outcome *outcome);

// Means over the evaluation set's targets; NaN if all of them are ignored.
typedef struct {
    double loss;
    double value; // of sw_metric_name
} sw_evaluation;

// "accuracy" or "rmse"; NULL for a loss that the model computes, which has no targets to compare with.
static inline const char *sw_metric_name(const sw_job *job) {
    return sw_is_regression_loss(job->loss.name) ? "rmse"
           : job->loss.name == SW_LOSS_MODEL     ? NULL
                                                 : "accuracy";
}

// Collective, and fails as a step does.
SW_NODISCARD sw_status sw_replica_evaluate(sw_replica *replica, sw_evaluation *evaluation);
SW_NODISCARD sw_status sw_replica_evaluate_on(sw_replica *replica, const sw_batch *batch, int64_t targets,
                                              sw_evaluation *evaluation);
