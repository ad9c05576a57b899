// Shows a run on standard output: a bar that redraws itself on a terminal, and plain lines elsewhere.
#pragma once

#include "train/train.h"

typedef struct {
    sw_arena *arena;
    int columns; // of the terminal; 0 for plain lines
    bool bar_is_shown;
    const char *folder;
    int64_t total_steps, resumed;
    double began;
    double shown_at; // when the last bar or line was printed
    // Since then.
    int64_t steps, samples;
    double loss_sum, step_seconds;
} sw_progress;

// The observer borrows `progress`.
sw_observer sw_observe_progress(sw_arena *arena, sw_progress *progress);

// Erases the bar, so that other text starts on a clean line.
void sw_clear_progress(sw_progress *progress);
