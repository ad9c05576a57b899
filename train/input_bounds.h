// The integers that a model's graph can take in each input.
#pragma once

#include "train/data.h"

// Sets `input_bounds` and `input_ignored`, which live in the arena.
void sw_bound_inputs(sw_arena *arena, const sw_graph *graph, int input_count, sw_data_needs *needs);
