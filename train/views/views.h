// All that shows a run: TensorBoard's events, trace.json and report.html. None of it changes a result. A file
// that cannot be written gets a notice and does not stop the run, so a failure here is a device's or MPI's.
#pragma once

#include "train/folder.h"
#include "train/report.h"

typedef struct sw_views sw_views;

typedef struct {
    const sw_group *world;
    const sw_groups *groups;
    sw_setup *setup;                                 // whose replica is connected
    const sw_folder *folder;                         // open on rank 0
    int64_t resumed;                                 // the steps that earlier commands took
    void (*notice)(void *context, const char *text); // may be NULL
    void *context;
} sw_viewed_run;

// Collective over the workers. The views last as long as the arena, and borrow all that `run` points to.
SW_NODISCARD sw_status sw_views_open(sw_arena *arena, const sw_viewed_run *run, const sw_rank_report *reports,
                                     sw_views **views);

// Collective over the workers and rank 0.
SW_NODISCARD sw_status sw_views_before_step(sw_views *views, int64_t step);
// Collective over the workers, straight after sw_replica_step.
SW_NODISCARD sw_status sw_views_after_step(sw_views *views);
// Shows in the trace what this rank has done since `began`, after its latest step.
void sw_views_note(sw_views *views, const char *name, double began);
// On rank 0.
void sw_views_log(sw_views *views, const sw_step_record *record);

// Collective. Writes what is still due, and fills in the reports' measured times. `ending` is NULL, or the
// reason that the run ends early.
SW_NODISCARD sw_status sw_views_finish(sw_views *views, sw_rank_report *reports, const char *ending);
