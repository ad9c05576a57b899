// What a rank may ask of all ranks between two steps. A worker's requests travel with the step's sums, so all
// learn of them at one step and at no cost. An idle rank sends its own to the reporter, the first that works.
#pragma once

#include "train/checkpoint/save.h"

#include <stdatomic.h>

// Flags, for sw_replica.requests.
enum {
    SW_ASKS_TO_STOP = 1,     // it has had a signal
    SW_ASKS_TO_TIME_OUT = 2, // train.max_minutes have passed
    SW_ASKS_TO_SAVE = 4,     // output.checkpoint_minutes have
    SW_ASKS_TO_WAIT = 8,     // its part of the checkpoint under way is not yet written
};

typedef struct {
    const sw_job *job;
    const atomic_bool *stop;
    const sw_saver *saver;
    double started, saved_at; // by sw_now
    const sw_group *everyone;
    const sw_plan *plan;
    int reporter;
    // Each idle rank sends one message in a run: when it has a signal, or else at the end.
    bool has_told;
    int heard;
    bool heard_stop;
} sw_requests;

// For sw_replica.ask.
unsigned sw_requests_of(void *requests);

// Between steps, on the workers and rank 0.
SW_NODISCARD sw_status sw_pass_on_requests(sw_requests *requests);

// Collective over all ranks, after the last step. Idle ranks wait here from the first.
SW_NODISCARD sw_status sw_end_requests(sw_requests *requests);
