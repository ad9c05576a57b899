// Decides, before anything is compiled or written, whether a job starts afresh, resumes, or has nothing to
// do.
#pragma once

#include "train/checkpoint/load.h"
#include "train/folder.h"

typedef struct {
    sw_tree *identity;        // on rank 0
    sw_checkpoint checkpoint; // with no path for a fresh start
    int64_t step;             // the checkpoint's, or 0
    bool is_finished;         // the folder has all that the job asks for
} sw_resumption;

// Collective: it fails on every rank or on none. Rank 0's `folder` is prepared, and gets the notices, also
// after a failure. A checkpoint of another job, or of a step past this job's last, is SW_INVALID.
SW_NODISCARD sw_status sw_look_for_earlier_run(sw_arena *arena, const sw_group *world, const sw_task *task,
                                               sw_folder *folder, sw_resumption *resumption);

// On rank 0, once the run is sure to start: sets damaged checkpoints aside, and opens the folder.
SW_NODISCARD sw_status sw_open_for_run(sw_arena *arena, const sw_job *job, const sw_resumption *resumption,
                                       sw_folder *folder);
