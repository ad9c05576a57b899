// Runs a launcher as a child, for a command that has more to do afterwards.
#pragma once

#include "cli/slurm.h"

typedef struct {
    int code;        // its exit status, or 128 and the signal that killed it
    bool was_halted; // this process got SIGINT, SIGTERM, SIGHUP or SIGUSR1 meanwhile
} sw_child_outcome;

// Waits for its end. It reads nothing. Those signals reach it as SIGUSR1, on which ranks stop with a
// checkpoint. With a `log` it is a run to throw away: it writes all its output to that file, and they reach
// it as SIGTERM. So does a second Ctrl-C, and this process's death. Call it from the main thread.
SW_NODISCARD sw_status sw_run_child(sw_arena *arena, sw_names words, const char *log,
                                    sw_child_outcome *outcome);
