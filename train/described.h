// A job on a cluster that a file describes. It needs none of the cluster's devices and no other rank.
#pragma once

#include "train/setup.h"

// With `first_ranks` above 0, the cluster has only that many of the file's.
// Leaves the setup without a worker. *ranks has each rank's plan, which is empty for an idle one. Ranks with
// equal devices and equal work share one, so only its figures hold for them all.
SW_NODISCARD sw_status sw_set_up_described(sw_arena *arena, const sw_job *job, const char *path,
                                           int first_ranks, sw_setup *setup,
                                           const sw_rank_plan *const **ranks);
