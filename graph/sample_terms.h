// Turns a loss that sums over the batch into one term for each sample, so that graph/shard.h can split it.
//
// The loss may be any linear function of sums over the batch: a mean, a weighted sum of several, one plus a
// penalty on the weights. Its factors may depend on *totals*: sums over the batch that need only the data and
// fixed weights, and no product, such as the number of labels that are not ignored. The caller adds those up
// before the step, and the graph takes them as scalar inputs of SW_SPACE_STATE.
#pragma once

#include "graph/model.h"

enum { SW_MAX_TOTALS = 16 };

// The result has the graph's outputs, and the sum of the first one's elements is the same. Then comes an
// output for each total, which is the sum of its elements too. A graph that mixes samples in any other way is
// its own result. Fails if the first output does not depend on the samples.
SW_NODISCARD sw_status sw_spread_over_samples(sw_graph *graph, const sw_model *model, int64_t samples,
                                              sw_graph **result);
