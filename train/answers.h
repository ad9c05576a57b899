// A model's predictions as the bytes of a file, in the units and under the names of the job's target.
#pragma once

#include "train/job.h"
#include "train/preparation.h"

typedef enum { SW_ANSWERS_NPY, SW_ANSWERS_SAFETENSORS, SW_ANSWERS_CSV } sw_answer_format;

// By the end of its name.
SW_NODISCARD sw_status sw_answer_format_of(const char *path, sw_answer_format *format);

typedef struct sw_answers sw_answers;

// `name` is the model's output's, and `sample` its shape without the batch axis. `target` is what the run
// learned of its target. The result lives in the arena, and borrows all of them.
SW_NODISCARD sw_status sw_answers_create(sw_arena *arena, const sw_job *job, const sw_preparation *target,
                                         sw_answer_format format, const char *name, sw_shape sample,
                                         sw_answers **answers);

// The file is its header and then rows. The bytes of either last until the next call, or as `values` do.
SW_NODISCARD sw_status sw_answers_header(sw_answers *answers, int64_t samples, sw_bytes *bytes);
sw_bytes sw_answers_rows(sw_answers *answers, const float *values, int64_t samples);
