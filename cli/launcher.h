// The mpirun or srun line that trains a job.
#pragma once

#include "cli/slurm.h"
#include "train/job.h"

// With zeros, a rank for each GPU and each CPU node: of this machine, or of the Slurm allocation.
typedef struct {
    const char *cluster; // a file that has the nodes instead
    int ranks, per_node; // that many instead, which fill the nodes in order
} sw_launch_site;

// `job` is what its file and the overrides give.
SW_NODISCARD sw_status sw_launch_line(sw_arena *arena, sw_launch_site site, const sw_job *job,
                                      const char *const *overrides, int override_count, sw_names *words);

// Of the Slurm allocation, or 1 outside any.
SW_NODISCARD sw_status sw_count_nodes_here(sw_arena *arena, int *nodes);

// Runs the line in this process's place, and returns only on failure.
SW_NODISCARD sw_status sw_become(sw_arena *arena, sw_names words);
