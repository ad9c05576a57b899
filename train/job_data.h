// The `data` section of train/job.h.
#pragma once

#include "formats/csv.h"
#include "formats/tokens.h"

enum { SW_MAX_SHARDS = 10000 };

// An array in one or more files. Its first axis counts samples, or a corpus's tokens.
typedef struct {
    const char *name;     // the model's input that it feeds; NULL for a target
    const char *file;     // the first of `files`; NULL when the job gives no such source
    sw_texts files;       // its shards in order, with patterns expanded
    const char *tensor;   // in a safetensors file, or NULL
    double scale, divide; // a value becomes value * scale / divide; at least one of them is 1
    bool standardize;     // in place of those two
    sw_texts columns;     // of a CSV file
    sw_texts labels;      // by class number; none if the data decides
    sw_decimal_mark decimal;
    sw_token_type type; // of a corpus
    const char *where;  // for messages: "job.yaml:4: data.inputs.x"
    // NULL, or a session's array in memory, whose values change between steps. `file` then only names it.
    const sw_tensor *memory;
} sw_job_source;

typedef SW_VEC(sw_job_source) sw_job_sources;

typedef struct {
    sw_job_sources inputs;
    sw_job_source target, tokens;
    double fraction; // of the training data that is held out; 0 for none
    int64_t every;   // steps between evaluations; 0 for only the one after the last step
} sw_job_eval;

typedef struct {
    sw_job_sources inputs;
    sw_job_source target, tokens;
    int64_t length; // tokens in a sample; 0 for the model's own
    bool synthetic;
    int64_t samples; // of synthetic data
    bool shuffle, drop_last;
    sw_job_eval eval;
} sw_job_data;

// NULL if none feeds that input.
const sw_job_source *sw_job_find_source(const sw_job_sources *sources, const char *name);

// Every file of the section, each once.
sw_texts sw_job_data_files(sw_arena *arena, const sw_job_data *data);

// Appends the shards that an absolute path stands for. `written` is that path as the user gave it.
void sw_job_add_files(sw_arena *arena, const char *path, const char *written, sw_job_source *source);
