// Whether the ranks see the same model and data.
#pragma once

#include "comm/group.h"
#include "train/task.h"

// Collective: it fails on every rank or on none. Compares the model's file, its external data and the data
// files with rank 0's, by sw_data_file_hash, and names a rank and a file that differ. In a group of one it
// reads nothing.
SW_NODISCARD sw_status sw_check_same_inputs(sw_arena *arena, const sw_group *world, const sw_task *task);
