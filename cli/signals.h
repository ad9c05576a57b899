// SIGUSR1, SIGTERM and Ctrl-C, as a request to stop.
#pragma once

#include <stdatomic.h>

// From now on they only set the flag. Ctrl-C again, a second or more after the first, ends the process.
void sw_catch_stop_signals(void);

const atomic_bool *sw_stop_flag(void);
