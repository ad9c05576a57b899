// From a job to each rank's plan and the time that it should take, with no weight loaded.
#pragma once

#include "train/chooser.h"
#include "train/forecast.h"
#include "train/ir_dump.h"
#include "train/replica.h"

typedef enum {
    SW_TO_RUN,
    SW_TO_PREDICT,    // times the kernels wherever they can run
    SW_AHEAD_OF_TIME, // runs nothing: workers are those of sw_worker_create_ahead
} sw_purpose;

typedef struct {
    sw_task task;
    sw_assignment assignment;
    sw_cluster cluster;
    sw_chooser chooser; // only rank 0's has searched
    sw_plan plan;
    sw_worker *worker, *host; // see sw_replica; NULL on an idle rank, whose `own` is empty
    sw_rank_plan own;
    sw_replica replica; // made but not started, if the purpose is to run or the kernels were timed
    int compiled_earlier, tuned_earlier; // kernels, by devices that the worker's has replaced
    sw_forecast forecast;
    bool timed;                   // the forecast rests on the kernels' own times, and not on a roofline
    const char *reason;           // NULL, or why the model keeps ranks idle
    sw_ir_dump *dump;             // of rank 0, with fusion.dump_as_text; not yet opened
    SW_VEC(const char *) notices; // for the user, also after a failure; rank 0 has them all
} sw_setup;

// Collective: it fails on every rank or on none. The setup lives in the arena, borrows the job, and points
// into itself, so it does not move.
SW_NODISCARD sw_status sw_set_up(sw_arena *arena, const sw_group *world, const sw_job *job,
                                 sw_purpose purpose, sw_setup *setup);
// Its two halves. The first is quick, and leaves the task and the assignment.
SW_NODISCARD sw_status sw_read_job(sw_arena *arena, const sw_group *world, const sw_job *job,
                                   sw_setup *setup);
SW_NODISCARD sw_status sw_place_job(sw_arena *arena, const sw_group *world, sw_purpose purpose,
                                    sw_setup *setup);

// Collective. Fails unless the ranks' jobs differ only in devices.*.
SW_NODISCARD sw_status sw_check_same_job(sw_arena *arena, const sw_group *world, const sw_job *job);

// Collective, after a setup to run: loads the weights and connects the ranks. `timed` is for
// sw_replica_connect. Whatever it returns, the caller later disconnects the replica and destroys the groups.
SW_NODISCARD sw_status sw_start_replicas(sw_arena *arena, const sw_group *world, sw_setup *setup, bool timed,
                                         sw_groups *groups);

static inline void sw_add_notice(sw_arena *arena, sw_setup *setup, const char *text) {
    if (text)
        SW_PUSH(arena, &setup->notices, text);
}
