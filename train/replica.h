// One rank's share of a model in training: its state, its programs, and the step that moves them.
#pragma once

#include "train/feeder.h"

enum { SW_MOST_REQUESTS = 4 };

// What a part keeps whatever the shares are.
typedef struct {
    sw_regions *memory; // where its pieces run
    sw_regions *master; // where its update runs: the same, unless that is on the host of a GPU
    sw_courier *courier;
} sw_part_state;

typedef struct {
    sw_loaded_program **programs; // one for each of the part's
    sw_place slots, stashes;
    sw_feeder *feeder; // NULL if it reads the main part's slots
} sw_part_programs;

// The groups of one plan. An idle rank has only the last.
typedef struct {
    sw_group *workers;  // all ranks that are not idle
    sw_group *replicas; // of this rank's stage
    sw_group **circles; // by the plan's circle; NULL unless it has several parts, and this rank one of them
    int circle_count;
    sw_group *everyone; // for messages between two ranks
} sw_groups;

typedef struct {
    const sw_task *task;
    sw_worker *worker, *host; // the second has its cores: the same on a CPU, and NULL if nothing runs there
    sw_part_state parts[SW_MOST_PARTS];
    sw_sums *sums; // of all parts, and later of all ranks; a count of each request follows
    // NULL, or gives flags below 1 << SW_MOST_REQUESTS, which reach every worker with a step's sums.
    unsigned (*ask)(void *asker);
    void *asker;
    unsigned requests; // the flags of all workers, in the latest step
    const sw_groups *groups;
    bool rehearsed;      // so its weights, gradients and moments are no longer zeros
    bool direct;         // MPI takes the GPU's pointers
    sw_journal *journal; // NULL, or that of the step under way: see sw_replica_watch
    // What follows from the shares.
    sw_arena *loaded;
    const sw_rank_plan *own;
    sw_part_programs programs[SW_MOST_PARTS];
    sw_mail *mail;
    sw_event **marks;    // NULL, or around each run of a full batch
    double busy_seconds; // with marks: in those runs, in the latest step on a full batch
} sw_replica;

// Compiles every program that the run will need and allocates all memory, so that a step allocates nothing.
// The weights are zeros. The replica lives in the arena, and does not move. A plan that does not fit a GPU is
// SW_INVALID. Not collective.
SW_NODISCARD sw_status sw_replica_create(sw_arena *arena, const sw_task *task, const sw_rank_plan *own,
                                         sw_worker *worker, sw_worker *host, sw_replica *replica);

// Gives it the model's starting values, and clears whatever a rehearsal has left.
SW_NODISCARD sw_status sw_replica_start(sw_replica *replica);

// Collective over `world`, idle ranks included, as is the second.
SW_NODISCARD sw_status sw_groups_create(sw_arena *arena, const sw_group *world, const sw_plan *plan,
                                        sw_groups *groups);
void sw_groups_destroy(sw_groups *groups);

// Collective over the workers, which must agree on a failure. With `timed`, steps measure busy_seconds.
SW_NODISCARD sw_status sw_replica_connect(sw_arena *arena, sw_replica *replica, const sw_groups *groups,
                                          bool timed);
// Collective, before the arena ends. Accepts a zeroed or half-made replica.
void sw_replica_disconnect(sw_replica *replica);

// Between steps: takes a plan that differs only in its deals. The first plan outlives the replica.
SW_NODISCARD sw_status sw_replica_adopt(sw_replica *replica, const sw_rank_plan *own);

// What a replica has loaded for one plan. Its holder destroys `loaded` before the replica ends.
typedef struct {
    const sw_task *task;
    sw_arena *loaded;
    const sw_rank_plan *own;
    sw_part_programs programs[SW_MOST_PARTS];
    sw_mail *mail;
} sw_shelved_plan;

// Between steps of a replica that is not timed. After taking one with only a task, it must adopt a plan.
void sw_replica_swap(sw_replica *replica, sw_shelved_plan *shelved);

// From here on its steps are noted in the journal, which may be NULL. It is NULL whenever the plan changes.
static inline void sw_replica_watch(sw_replica *replica, sw_journal *journal) {
    replica->journal = journal;
    sw_mail_watch(replica->mail, journal);
    for (int part = 0; part < replica->own->part_count; part++)
        sw_courier_watch(replica->parts[part].courier, journal, part);
}

static inline int sw_count_marks(const sw_rank_plan *own) {
    return 4 * sw_step_of(own, 0)->pieces.count;
}

// Points a part's regions at a piece's slot and stash.
void sw_replica_select(sw_replica *replica, int part, int deal, int piece);
