// The job's keys as users know them, for the manual and for completion.
#pragma once

#include "base/arena.h"

typedef struct {
    const char *path, *help;
    const char *fallback;     // the default, or NULL
    const char *const *words; // all the values that it takes, up to a NULL; or NULL
} sw_listed_key;

typedef SW_VEC(sw_listed_key) sw_listed_keys;

sw_listed_keys sw_list_job_keys(sw_arena *arena);
