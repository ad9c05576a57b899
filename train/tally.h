// The sums over a global batch that its loss needs before the step: its labels' class weights, or the totals
// of graph/sample_terms.h. Each rank adds up the samples that it will run, on the host.
#pragma once

#include "graph/sample_terms.h"
#include "graph/shard.h"
#include "train/task.h"

typedef struct sw_tally sw_tally;

// It keeps what it builds in the arena. NULL if the job's loss needs no such sum.
sw_tally *sw_tally_create(sw_arena *arena, const sw_job *job);

// Adds a share's terms to `sums`, which has room for SW_MAX_TOTALS, and sets how many of those the batch has.
// The share may be empty. Not collective.
SW_NODISCARD sw_status sw_tally_share(const sw_task *task, const sw_batch *batch, sw_share share,
                                      double *sums, int *count);
