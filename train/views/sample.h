// One step of one rank, boiled down from its journal to plain data of a fixed size. Pure.
#pragma once

#include "scheduler/simulator.h"
#include "train/views/kernels.h"

typedef enum {
    SW_DOING_FORWARD,
    SW_DOING_BACKWARD,
    SW_DOING_BOTH, // on a GPU that replays them as one recording
    SW_DOING_UPDATE,
    SW_DOING_DATA,
    SW_DOING_OTHER,
    SW_DOING_PIPELINE, // waiting for another stage
    SW_DOING_SUMS,
    SW_DOING_COUNT
} sw_doing;

enum { SW_SLICES = 1000, SW_MEMORY_SLICES = 250 };

typedef struct {
    uint8_t doing;
    int piece; // or -1
} sw_slice;

typedef struct {
    int64_t step;               // 0 for no sample
    sw_interval time;           // on the clock that all ranks share
    sw_slice slices[SW_SLICES]; // what it did in the middle of each equal part of that time
    // If the journal lists actions: the most bytes of activations and other temporaries in each part.
    size_t live_bytes[SW_MEMORY_SLICES];
} sw_sample;

// The first entry is the step's.
void sw_take_sample(const sw_entry *entries, int count, int64_t step, double clock_offset, sw_sample *sample);

// In the simulator's three parts.
sw_rank_forecast sw_split_time(const sw_sample *sample);
