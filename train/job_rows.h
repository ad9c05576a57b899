// What the files that hold the rows of train/job_keys.h share.
#pragma once

#include "base/numbers.h"
#include "train/job_keys.h"

#include <float.h>
#include <inttypes.h>

static const sw_job_range at_least_0 = {0, DBL_MAX, "of at least 0"};
static const sw_job_range above_0 = {DBL_MIN, DBL_MAX, "above 0"};
static const sw_job_range below_1 = {0, 1 - DBL_EPSILON / 2, "of at least 0 and below 1"};
static const sw_job_range extent = {1, 0x1p30, "from 1 to 2^30"};
static const sw_job_range long_count = {1, 0x1p40, "from 1 to 2^40"};

#define CONDITION(name, test, text)                                                                          \
    static bool name##_holds(const sw_job *job) {                                                            \
        return test;                                                                                         \
    }                                                                                                        \
    static const sw_job_condition name = {name##_holds, text}

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define FIELD(text, field, type, ...)                                                                        \
    {                                                                                                        \
        .path = (text), .kind = &sw_job_##type, .offset = offsetof(sw_job, field),                           \
        .size = sizeof(__typeof__(((sw_job *)NULL)->field)), .help = __VA_ARGS__                             \
    }
#define KEY(field, type, ...) FIELD(#field, field, type, __VA_ARGS__)
#define SPELLING(text, ...)                                                                                  \
    { .path = (text), .kind = &sw_job_spelling, .help = __VA_ARGS__ }

#define SECTION(name, rows) const sw_job_section sw_job_##name##_section = {rows, SW_COUNT(rows)}

typedef struct {
    const sw_job_key *rows;
    int count;
} sw_job_section;

extern const sw_job_section sw_job_model_section, sw_job_data_section, sw_job_learning_section,
    sw_job_train_section, sw_job_output_section;
