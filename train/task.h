// What a job asks to be learned: its model, its data and the loss between them. It knows no rank or device.
#pragma once

#include "train/data.h"

typedef struct {
    const sw_job *job;
    sw_model *model;
    const char *notice; // for the user, about model.weights; or NULL
    sw_data *data;
    int64_t batch;   // samples in a full batch: train.batch, or all of them if there are fewer
    sw_shape output; // the model's first, for a full batch
    int class_axis;  // of that output, from 0
} sw_task;

// Opens the model and the data and checks that they fit each other. The task lives in the arena and
// borrows the job.
SW_NODISCARD sw_status sw_task_open(sw_arena *arena, const sw_job *job, sw_task *task);

// The model and the loss for a global batch, before any sum over samples. Output 0 is each target's loss.
// For training, batch norm's statistics follow, as `forward->updates` says. For evaluation under
// cross-entropy, output 1 is 1 where the likeliest class is the label, and 0 elsewhere.
SW_NODISCARD sw_status sw_task_graph(sw_arena *arena, const sw_task *task, int64_t samples, bool training,
                                     sw_forward *forward);
