// The graphs that follow the gradients' sum. Each works on one rank's slice of every bucket. Pure.
#pragma once

#include "train/compile.h"
#include "train/job.h"

// `positions` has the rank's among each segment's ranks. Where it may be NULL, that stands for whole buckets.

// Writes the slices' sum of squares.
sw_bound_graph sw_norm_graph(sw_arena *arena, const sw_layout *layout, const int *positions);

// Moves the slices of the parameters and the optimizer's state as torch.optim does, and every running
// statistic, all in place.
sw_bound_graph sw_update_graph(sw_arena *arena, const sw_job_optimizer *optimizer, const sw_model *model,
                               const sw_layout *layout, const int *positions);

// Adds the update of the layout's brisk weights, and their gradients' sum of squares, to the graph that has
// those weights and gradients, in the layout's order. The two graphs above leave them out.
void sw_bind_early_updates(sw_bound_graph *bound, const sw_job_optimizer *optimizer, const sw_model *model,
                           sw_node *const *weights, sw_node *const *gradients);

// Of the optimizer's state for each parameter.
int sw_count_moments(const sw_job_optimizer *optimizer);
// Of SW_REGION_MOMENTS, which starts as zeros.
size_t sw_moment_bytes(const sw_job_optimizer *optimizer, const sw_layout *layout, const int *positions);

// Sets the scalars that the update graph reads. Steps count from 1; `norm` is the whole gradient's.
void sw_set_update_scalars(const sw_job_optimizer *optimizer, int64_t step, int64_t total_steps, double norm,
                           sw_scalars *scalars);
