// The folder that holds a run's checkpoints, on the one rank that keeps it. A checkpoint appears by one
// rename and goes by one, so whatever is named step-N there was once whole. All else of ours is hidden, and
// is swept.
#pragma once

#include "base/arena.h"

typedef SW_VEC(int64_t) sw_steps;

const char *sw_checkpoint_path(sw_arena *arena, const char *shelf, int64_t step);

// Of the published checkpoints, the newest first. A shelf that does not exist has none.
SW_NODISCARD sw_status sw_list_checkpoints(sw_arena *arena, const char *shelf, sw_steps *steps);

// Makes an empty folder, and the shelf if need be. No other job has had its name, so the ranks that outlive a
// killed job cannot write there.
SW_NODISCARD sw_status sw_make_draft(sw_arena *arena, const char *shelf, int64_t step, const char **draft);

// The draft's files are synced. Returns when the new name is too, and only then hides the checkpoints before
// it, but for `keep` - 1 of them.
SW_NODISCARD sw_status sw_publish_draft(sw_arena *arena, const char *shelf, const char *draft, int64_t step,
                                        int64_t keep);

// Removes drafts and hidden checkpoints, as far as it can.
void sw_sweep_shelf(const char *shelf);

// Renames a checkpoint to step-N.damaged, which nothing reads or removes.
SW_NODISCARD sw_status sw_set_checkpoint_aside(sw_arena *arena, const char *shelf, int64_t step);
