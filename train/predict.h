// A data set through a job's trained weights, from a file to a file. docs/data.md describes both.
#pragma once

#include "train/survey.h"

// It holds one batch at a time. `inputs` may be a pattern. *notice is NULL, or a text for the user that lives
// in the arena. Not collective.
SW_NODISCARD sw_status sw_predict(sw_arena *arena, const sw_job *job, const sw_survey *survey,
                                  const char *inputs, const char *outputs, const char **notice);
