// The files of `swingle predict --inputs`, in place of a job's own data.
#pragma once

#include "train/data.h"

typedef struct {
    const sw_model *model; // narrowed to the output, and to the inputs that the files have
    sw_data *data;         // in the files' order, with no target
} sw_prediction_inputs;

// The result lives in the arena, and borrows all that it is given.
SW_NODISCARD sw_status sw_open_prediction_inputs(sw_arena *arena, const sw_job *job, const sw_model *model,
                                                 int output, const sw_preparations *learned,
                                                 const sw_texts *files, sw_prediction_inputs *inputs);
