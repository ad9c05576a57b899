// What a run learns from its training data about reading it. Evaluation and prediction read theirs alike.
#pragma once

#include "formats/data_file.h"

enum { SW_MAX_STANDARDIZED_FEATURES = 1 << 20 };

// Of one source. Zero is none.
typedef struct {
    const char *name; // of the model's input; NULL for the target
    sw_texts columns; // of a CSV file, with patterns expanded
    sw_texts labels;  // by class number
    // A value becomes (value - mean) / deviation, with one of each for each element of a sample.
    int64_t features; // 0 when values stay as they are
    double *mean, *deviation;
} sw_preparation;

typedef SW_VEC(sw_preparation) sw_preparations;

bool sw_same_texts(const sw_texts *a, const sw_texts *b);

// One that is all zero if there is none of that name.
const sw_preparation *sw_find_preparation(const sw_preparations *all, const char *name);

// As JSON. Where no source needs any preparation, there is no file.
SW_NODISCARD sw_status sw_preparations_write(const char *path, const sw_preparations *all);
SW_NODISCARD sw_status sw_preparations_read(sw_arena *arena, const char *path, sw_preparations *all);
