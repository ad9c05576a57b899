// Whether a job's loss fits its model's output.
#pragma once

#include "train/task.h"

// The output that loss.output names; by default the first, or for the model's own loss one named "loss".
SW_NODISCARD sw_status sw_choose_loss_output(const sw_job *job, const sw_model *model, int *port);

// `output` is that one, in the graph of a full batch. The result lives in the arena.
SW_NODISCARD sw_status sw_fit_loss(sw_arena *arena, const sw_task *task, const sw_output *output,
                                   sw_loss *loss);
