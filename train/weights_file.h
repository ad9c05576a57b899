// Saves a model whose weights may be spread over stages. Rank 0 holds one of them at a time.
#pragma once

#include "train/predictor.h"
#include "train/replica.h"

// Of a weight that the replica holds: its memory, or a copy in the arena. Not collective.
SW_NODISCARD sw_status sw_read_own_weight(sw_arena *arena, const sw_replica *replica, int weight,
                                          const float **values);
// Into each copy that it holds, which may be none. Not collective.
SW_NODISCARD sw_status sw_write_own_weight(const sw_replica *replica, int weight, const float *values);

// Collective over `everyone`. Every parameter and running statistic, under the model's names and shapes.
// `replica` is NULL on an idle rank, and `path` counts on rank 0.
SW_NODISCARD sw_status sw_save_weights(const sw_group *everyone, const sw_task *task, const sw_plan *plan,
                                       const sw_replica *replica, const char *path);
// The same from rank 0's predictor.
SW_NODISCARD sw_status sw_save_predictor_weights(const sw_group *everyone, const sw_model *model,
                                                 sw_predictor *predictor, const char *path);
