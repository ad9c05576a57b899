// What task.h does for training, for a model that only predicts.
#pragma once

#include "train/data.h"

// Tells the data what the model's inference pass on that many samples asks of it, which is no target. Gives
// the type of that pass's first output.
SW_NODISCARD sw_status sw_fit_for_prediction(sw_arena *arena, const sw_model *model, sw_data *data,
                                             int64_t samples, sw_type *first_output);
