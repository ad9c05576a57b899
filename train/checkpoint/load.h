// Finds the checkpoint to resume from, and gives its state to the replicas of any plan. Both functions are
// collective: they fail on every rank or on none. Neither changes a file.
#pragma once

#include "train/checkpoint/manifest.h"
#include "train/checkpoint/shelf.h"
#include "train/replica.h"

typedef struct {
    const char *path; // NULL if there is none
    sw_manifest manifest;
    bool is_shared;              // all ranks see it; otherwise rank 0 reads for them
    sw_steps damaged;            // the newer ones that were passed over
    SW_VEC(const char *) damage; // what is wrong with each of those
} sw_checkpoint;

// The newest on rank 0's shelf whose files all have their checksums. An empty shelf is no failure, but one
// with only damaged checkpoints is, and its message ends in `other_way`. Whether it is this job's is for
// sw_check_identity to say.
SW_NODISCARD sw_status sw_find_checkpoint(sw_arena *arena, const sw_group *group, const char *shelf,
                                          const char *other_way, sw_checkpoint *found);

// After sw_replica_start, and over the same group. `replica` is NULL on an idle rank.
SW_NODISCARD sw_status sw_restore_checkpoint(const sw_group *group, const sw_checkpoint *checkpoint,
                                             const sw_replica *replica);
