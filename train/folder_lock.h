// Keeps a second job out of a run's folder. The kernel holds the lock, so it ends with its holder.
#pragma once

#include "base/arena.h"

// The folder exists. The lock lasts as long as the arena. It waits a moment for a job that is just ending,
// and then fails with SW_INVALID and names the holder. *notice is NULL, unless the file system has no locks.
SW_NODISCARD sw_status sw_lock_folder(sw_arena *arena, const char *folder, const char **notice);
