// What a job asks to be learned: its model, its data and the loss between them. It knows no rank or device.
#pragma once

#include "train/data.h"
#include "train/loss.h"

typedef struct {
    const sw_job *job;
    sw_model *model;
    const char *notice; // for the user, about model.weights; or NULL
    sw_data *data;
    int64_t batch;   // samples in a full batch: train.batch, or all of them if there are fewer
    int port;        // the model's output that the loss reads
    sw_shape output; // that one's, for a full batch
    sw_loss loss;
    struct sw_tally *tally; // see train/tally.h
} sw_task;

// Opens the model and the data and checks that they fit each other. The task lives in the arena and
// borrows the job.
SW_NODISCARD sw_status sw_task_open(sw_arena *arena, const sw_job *job, sw_task *task);

// The model and the loss for a global batch, before any sum over samples. Output 0 is each target's loss. Of
// a loss that the model computes, it is terms that add up to that loss times the samples. For training, batch
// norm's statistics follow, as `forward->updates` says. For evaluation, output 1 is sw_scores, if the loss
// has a metric.
SW_NODISCARD sw_status sw_task_graph(sw_arena *arena, const sw_task *task, int64_t samples, bool training,
                                     sw_forward *forward);

// For a loss that the model computes: a graph with the terms of each total that the one above takes as an
// input. See graph/sample_terms.h.
SW_NODISCARD sw_status sw_task_totals_graph(sw_arena *arena, const sw_task *task, int64_t samples,
                                            bool training, sw_graph **graph);
