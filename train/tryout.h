// Tries placements on the running ranks: opens their devices, plans each rank's programs, and times them. It
// holds one placement at a time, in its setup. Every function is collective, and fails on all ranks or on
// none.
#pragma once

#include "train/setup.h"

typedef struct {
    sw_arena *arena;
    sw_arena *hardware, *attempt; // for the workers; and for one placement's plan and replica
    const sw_group *world;
    int rank, ranks;
    sw_purpose purpose;
    sw_setup *setup;
    sw_survey survey;
    sw_worker *worker, *host;
    sw_processor processor; // this rank's, while no rank has given up its cores
    bool cores_can_move, cores_have_moved;
    bool measures; // every rank can compile kernels and run them
    double *times; // of all ranks: see train/forecast.h
} sw_tryout;

// For a setup with its task and assignment. Fills in its cluster. The state lasts as long as the arena.
SW_NODISCARD sw_status sw_begin_tryout(sw_arena *arena, const sw_group *world, sw_purpose purpose,
                                       sw_setup *setup, sw_tryout **state);

// Probes the cluster, unless that is done or cannot be.
SW_NODISCARD sw_status sw_measure_once(sw_tryout *s);

// With `hands_over`, idle ranks leave their cores to the others. *demands is by rank.
SW_NODISCARD sw_status sw_try_placement(sw_tryout *s, const sw_placement *placement, bool hands_over,
                                        const sw_demand **demands);

// Of the placement that it holds. With 0 seconds for a rehearsal, the roofline prices the kernels.
SW_NODISCARD sw_status sw_forecast_tryout(sw_tryout *s, double seconds);

// Whether it holds the placement as that would run. Not collective.
bool sw_holds_placement(const sw_tryout *s, const sw_placement *placement);

// Tries it and rehearses it for `seconds`, unless that is done. If it does not fit or cannot be rehearsed,
// its step is infinite and the tryout holds nothing.
SW_NODISCARD sw_status sw_time_placement(sw_tryout *s, const sw_placement *placement, double seconds,
                                         double *step_seconds);

SW_NODISCARD sw_status sw_make_replica(const sw_tryout *s);
