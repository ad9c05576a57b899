// One piece of work at a time on a thread of its own, such as writing a file.
#pragma once

#include "base/status.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

// Zero is one with nothing to do. It does not move while it works.
typedef struct {
    sw_status (*work)(void *context);
    void *context;
    pthread_t thread;
    bool has_thread;
    atomic_bool is_busy;
    sw_status outcome;
} sw_errand;

// The work before it has been finished. If the system has no thread to give, it is done before this returns.
void sw_errand_start(sw_errand *errand, sw_status (*work)(void *context), void *context);

static inline bool sw_errand_is_busy(const sw_errand *errand) {
    return errand->is_busy;
}

// Waits for the work, if there is any, and returns its outcome.
SW_NODISCARD sw_status sw_errand_finish(sw_errand *errand);
