// One rank's part of a checkpoint: a safetensors file of stretches of the state. Nothing here is collective.
#pragma once

#include "train/checkpoint/manifest.h"
#include "train/checkpoint/state.h"

typedef struct {
    sw_bytes header;
    sw_stretches stretches;
    size_t bytes; // of the file
} sw_saved_part;

SW_NODISCARD sw_status sw_plan_saved_part(sw_arena *arena, const sw_replica *replica, sw_saved_part *part);

// Copies the whole file to memory, after which the replica may move on.
SW_NODISCARD sw_status sw_snapshot_part(const sw_saved_part *part, char *image);

// Both sync the file. The image starts on a page. The second writes straight from the replica, and holds one
// stretch of a GPU's at a time.
SW_NODISCARD sw_status sw_write_snapshot(const char *path, sw_bytes image, sw_part_seal *seal);
SW_NODISCARD sw_status sw_write_live_part(const char *path, const sw_saved_part *part, sw_part_seal *seal);

// Fills a replica from the parts of any plan's checkpoint, one at a time.
typedef struct sw_restorer sw_restorer;

sw_restorer *sw_restorer_create(sw_arena *arena, const sw_replica *replica);
// Takes what the replica holds of a part's file. Of one that is `mapped`, it lets go of each page once read.
SW_NODISCARD sw_status sw_restore_part(sw_restorer *restorer, const char *path, sw_bytes file, bool mapped);
// After the last part: fails unless they had each element once.
SW_NODISCARD sw_status sw_check_restored(const sw_restorer *restorer);
