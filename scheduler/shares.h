// Dealing a batch's samples to ranks.
#pragma once

#include "base/arena.h"
#include "graph/shard.h"

// Gives each of `ranks` a run of the batch, in rank order; a run may be empty. With no weights the runs are
// even, the longer first. Weights are not negative and not all 0: each rank gets the whole part of its
// quota, and the samples left over go to the largest remainders, the lower rank first.
void sw_deal_batch(int64_t samples, const double *weights, int ranks, sw_share *shares);

// Part `index` of a share that is cut evenly into `parts`, the larger first. Those past its count are empty.
sw_share sw_micro_batch(sw_share share, int64_t parts, int64_t index);

// Deals each of a batch's `parts` micro-batches to the ranks, so that over the batch each gets the count of
// its share, in pieces that differ by one sample at most, the larger ones spread evenly. Rank r's piece of
// micro-batch m starts at element m * ranks + r of the result, and ends at the next.
int64_t *sw_deal_micro_batches(sw_arena *arena, const sw_share *shares, int ranks, int64_t parts);
