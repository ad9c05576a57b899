// Where a rank keeps each part of what a step changes: the one place that maps a plan's layout to weights and
// their elements.
#pragma once

#include "train/replica.h"

// A weight's value, and then the optimizer's moments of it.
enum { SW_VALUE, SW_MOST_STATES = 3 };

// "value", and torch.optim's names for the moments. NULL for a state that the optimizer lacks.
const char *sw_state_name(const sw_job_optimizer *optimizer, int state);

// Some elements of one state of one weight.
typedef struct {
    int state, weight;
    sw_span elements;
    sw_regions *regions;
    int region;
    int64_t start; // of the first of them in the region
} sw_stretch;

typedef SW_VEC(sw_stretch) sw_stretches;

// All that the rank holds, copies on a GPU's host included.
sw_stretches sw_held_state(sw_arena *arena, const sw_replica *replica);
// A share of that. The ranks' shares have each element of the whole state once, and are about equal within a
// stage.
sw_stretches sw_own_state(sw_arena *arena, const sw_replica *replica);

static inline size_t sw_stretch_bytes(const sw_stretch *stretch) {
    return (size_t)stretch->elements.count * sizeof(float);
}

// NULL if it is on a GPU.
const float *sw_stretch_memory(const sw_stretch *stretch);

// Both wait for the device. The second writes `elements` of the weight, which lie within the stretch.
SW_NODISCARD sw_status sw_read_stretch(const sw_stretch *stretch, void *values);
SW_NODISCARD sw_status sw_write_stretch(const sw_stretch *stretch, sw_span elements, const void *values);

// It may be empty.
static inline sw_span sw_overlap(sw_span a, sw_span b) {
    int64_t start = sw_max(a.start, b.start);
    return (sw_span){start, sw_max(0, sw_min(a.start + a.count, b.start + b.count) - start)};
}
