// The model that a job's `model` section describes.
#pragma once

#include "train/job.h"

// The file or the built-in model, with model.weights' values and with model.frozen's parameters frozen.
// *notice is NULL, or a sentence for the user. The model lives in the arena. Not collective.
SW_NODISCARD sw_status sw_open_model(sw_arena *arena, const sw_job *job, sw_model **model,
                                     const char **notice);

// Sets `chosen`, by weight, for the parameters that the globs match, frozen ones too. A glob that matches
// none is an error of the job's `key`.
SW_NODISCARD sw_status sw_match_parameters(const sw_job *job, const char *key, const sw_model *model,
                                           const sw_globs *globs, bool *chosen);
