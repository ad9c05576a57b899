// TensorBoard's event files, with scalars.
#pragma once

#include "base/arena.h"

typedef struct sw_event_file sw_event_file;

// Makes the file, or goes on with one: its events up to `last_kept_step` stay, and later ones go, as does
// anything from a damaged record on. The file is open as long as the arena lasts.
SW_NODISCARD sw_status sw_event_file_open(sw_arena *arena, const char *path, int64_t last_kept_step,
                                          sw_event_file **file);

typedef struct {
    const char *tag;
    double value;
} sw_scalar;

enum { SW_MOST_SCALARS = 8 };

// Appends one event, and flushes it.
SW_NODISCARD sw_status sw_event_file_add(sw_event_file *file, int64_t step, const sw_scalar *scalars,
                                         int count);
