// What a job learns, apart from where, how fast and for how long: all that must stay as it is for a
// checkpoint to resume.
#pragma once

#include "train/task.h"

// The resolved job's keys that decide the answer, with each file given by its size and digest. Not
// collective.
SW_NODISCARD sw_status sw_job_identity(sw_arena *arena, const sw_task *task, sw_tree **identity);

// Fails with SW_INVALID, and names the differences. A key that `saved` lacks counts as its default, so that
// checkpoints outlive new keys. The message names `checkpoint`, a path, and ends in `other_way`.
SW_NODISCARD sw_status sw_check_identity(const sw_job *job, const sw_tree *identity, const sw_tree *saved,
                                         const char *checkpoint, const char *other_way);
