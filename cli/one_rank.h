// Commands whose work rank 0 does alone, while any others wait.
#pragma once

#include "train/survey.h"

// Collective. Gives rank 0 its node's cores and a GPU, and prints what the user should know of them and of
// the job's fusion.*.
SW_NODISCARD sw_status sw_survey_for_one_rank(sw_arena *arena, const sw_group *world, const sw_job *job,
                                              sw_survey **survey);
