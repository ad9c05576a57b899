// The model that a job's `model` section describes.
#pragma once

#include "train/job.h"

// The file or the built-in model, with model.weights' values, and with each parameter frozen or in its group.
// *notice is NULL, or a sentence for the user. The model lives in the arena. Not collective.
SW_NODISCARD sw_status sw_open_model(sw_arena *arena, const sw_job *job, sw_model **model,
                                     const char **notice);
