// What task.h does for training, for a model that only predicts.
#pragma once

#include "train/data.h"

typedef struct {
    sw_type first_output;
    size_t largest_bytes; // of the tensors that depend on the samples
} sw_pass_sizes;

// Tells the data what the model's inference pass on that many samples asks of it, which is no target.
SW_NODISCARD sw_status sw_fit_for_prediction(sw_arena *arena, const sw_model *model, sw_data *data,
                                             int64_t samples, sw_pass_sizes *sizes);
