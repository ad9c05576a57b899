// Saves checkpoints between steps. Each rank writes its own part, and rank 0 publishes the whole:
//
//     sw_begin_save    takes a snapshot, which a thread writes while training goes on
//     sw_is_writing    tells when this rank's part is on the disk
//     sw_finish_save   waits for all the parts, and publishes them
//
// A collective function here fails on every rank or on none, with SW_FAILED, and a failure leaves the
// published checkpoints as they were.
#pragma once

#include "train/setup.h"

typedef struct sw_saver sw_saver;

// `group` has rank 0 and all the workers, and may have idle ranks. `shelf` is the folder of checkpoints, of
// which `keep` stay. A rank that does not see rank 0's sends its part there. `identity` is from
// sw_job_identity, and counts on rank 0. The saver lives in the arena, and borrows all these.
sw_saver *sw_saver_create(sw_arena *arena, const sw_group *group, const sw_setup *setup, const char *shelf,
                          const sw_tree *identity, int64_t keep);

// Collective. Finishes the save before it. A rank with no memory for a snapshot writes before it returns.
SW_NODISCARD sw_status sw_begin_save(sw_saver *saver, int64_t step);
bool sw_is_writing(const sw_saver *saver);
// Collective. Does nothing if no save has begun.
SW_NODISCARD sw_status sw_finish_save(sw_saver *saver);

// Collective. Returns when the state after that step is published. It takes no snapshot.
SW_NODISCARD sw_status sw_save_now(sw_saver *saver, int64_t step);
