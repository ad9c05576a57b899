// The `data` section of train/job.h.
#pragma once

#include "graph/type.h"

// An array in a file. Its first axis counts samples.
typedef struct {
    const char *name;     // the model's input that it feeds; NULL for a target
    const char *file;     // NULL when the job gives no such source
    const char *tensor;   // in a safetensors file, or NULL
    double scale, divide; // a value becomes value * scale / divide; at least one of them is 1
    const char *where;    // for messages: "job.yaml:4: data.inputs.x"
    // NULL, or a session's array in memory, whose values change between steps. `file` then only names it.
    const sw_tensor *memory;
} sw_job_source;

typedef SW_VEC(sw_job_source) sw_job_sources;

typedef struct {
    sw_job_sources inputs;
    sw_job_source target;
    double fraction; // of the training data that is held out; 0 for none
    int64_t every;   // steps between evaluations; 0 for only the one after the last step
} sw_job_eval;

typedef struct {
    sw_job_sources inputs;
    sw_job_source target;
    bool synthetic;
    int64_t samples; // of synthetic data
    bool shuffle, drop_last;
    sw_job_eval eval;
} sw_job_data;
