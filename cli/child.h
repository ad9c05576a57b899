// Runs a launcher as a child, for a command that has more to do afterwards.
#pragma once

#include "cli/slurm.h"

typedef struct {
    int code;        // its exit status, or 128 and the signal that killed it
    bool was_halted; // this process got SIGINT, SIGTERM, SIGHUP or SIGUSR1 meanwhile, and passed that on
} sw_child_outcome;

// Waits for its end. With a `log`, it reads nothing and writes all its output to that file. It gets SIGTERM
// if this process dies. Call it from the main thread.
SW_NODISCARD sw_status sw_run_child(sw_arena *arena, sw_names words, const char *log,
                                    sw_child_outcome *outcome);
