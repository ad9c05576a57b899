// Measures some of a working rank's steps: those of the trace, and for the report a share that shrinks as the
// run goes on. All ranks measure the same steps, and the others run as if there were no recorder.
#pragma once

#include "train/setup.h"
#include "train/views/sample.h"
#include "train/views/trace.h"

typedef struct sw_recorder sw_recorder;

// All of these are collective over the workers. The recorder lives in the arena, and borrows the setup,
// whose replica is connected.
SW_NODISCARD sw_status sw_recorder_create(sw_arena *arena, sw_setup *setup, sw_recorder **recorder);

// Around each of the replica's steps. `trace` is NULL, or gets the step.
void sw_recorder_begin(sw_recorder *recorder, int64_t step, sw_trace *trace);
SW_NODISCARD sw_status sw_recorder_end(sw_recorder *recorder);

// What puts the host's times on the shared clock, as of the latest step that was measured.
double sw_recorder_clock_offset(const sw_recorder *recorder);

// Plain data. It has zeros if no step was taken.
typedef struct {
    sw_sample typical;         // of the latest steps measured, the one of median length
    sw_sample detailed;        // one that lists actions: the same, unless the job has GPUs
    sw_rank_forecast measured; // a mean over the middle half of those steps
    sw_kernel_table kernels;
    bool has_measured_rates;
    sw_memory_need planned;
} sw_rank_view;

// After the last step. Unless it `hurries`, it may time the device for some hundredths of a second.
SW_NODISCARD sw_status sw_recorder_sum_up(const sw_recorder *recorder, bool hurries, sw_rank_view *view);
