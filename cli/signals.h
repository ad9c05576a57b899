// SIGUSR1, SIGTERM and Ctrl-C, as a request to stop.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

// From now on they only set the flag. A second Ctrl-C ends the process.
void sw_catch_stop_signals(void);

const atomic_bool *sw_stop_flag(void);

// For each SIGINT: whether it comes a second or more after the first, at which a terminal is told of that.
bool sw_is_second_interrupt(void);
