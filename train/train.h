// A whole training run, from a job to the files in its folder.
#pragma once

#include "train/folder.h"
#include "train/report.h"

#include <stdatomic.h>

typedef struct {
    const sw_task *task;
    const sw_plan *plan;
    const sw_rank_report *ranks;
    int64_t resumed; // the step that it goes on after, or 0
} sw_run_outline;

// Called on rank 0 only, and any may be NULL. Texts may hold whatever the user's files do: see
// base/printable.h. Arguments last for the call.
typedef struct {
    void *context;
    void (*notice)(void *context, const char *text);
    void (*begin)(void *context, const sw_run_outline *outline); // all is checked and compiled
    void (*step)(void *context, const sw_step_record *record);
    void (*end)(void *context, const sw_run_times *times); // the results are written
} sw_observer;

// Collective. `started` is when the process began, by sw_now. Once `stop` is set on any rank, the run ends
// after a step, with a checkpoint and SW_STOPPED. Every rank returns the same status, and SW_INVALID means
// that no step ran. A failure in the middle of a step, which other ranks cannot be told of, ends the job
// through sw_comm_abort, and a rank that hangs ends it through comm/watch.h.
SW_NODISCARD sw_status sw_train(const sw_group *world, const sw_job *job, double started,
                                const atomic_bool *stop, const sw_observer *observer);
