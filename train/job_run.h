// The `train` and `output` sections of train/job.h.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum { SW_PRECISION_FP32, SW_PRECISION_BF16 } sw_precision;

typedef struct {
    int64_t steps, epochs; // exactly one is not 0
    int64_t batch;         // global
    int64_t seed;          // not negative
    sw_precision precision;
    bool tf32;
    double max_minutes, hang_minutes; // 0 for no limit
} sw_job_train;

typedef struct {
    const char *dir;
    int64_t checkpoint_every;  // steps; 0 for none
    double checkpoint_minutes; // likewise
    int64_t keep_checkpoints;
    bool final_checkpoint, resume;
    bool onnx;
    bool profile, trace;
    int64_t trace_from; // 0 for the first step that the command takes
    int64_t trace_steps;
} sw_job_output;
