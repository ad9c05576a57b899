// What a checkpoint says of itself, and the names within it. docs/checkpoints.md has the format.
#pragma once

#include "formats/file.h"
#include "train/task.h"

enum { SW_CHECKPOINT_VERSION = 1 };

// Of a part's file. Ranks exchange these as bytes.
typedef struct {
    int64_t bytes;     // 0 for a rank that has no part
    uint64_t checksum; // XXH3, in 64 bits
} sw_part_seal;

typedef struct {
    const char *file; // within the checkpoint
    sw_part_seal seal;
} sw_listed_part;

typedef struct {
    int64_t step, total_steps;
    const sw_tree *job; // see train/job_identity.h
    SW_VEC(sw_listed_part) parts;
} sw_manifest;

// Whether steps change it, so that a checkpoint has it.
static inline bool sw_is_state(const sw_weight *weight) {
    return weight->trains || weight->is_statistic;
}

const char *sw_part_file(sw_arena *arena, int rank);

// Of the tensor that holds a weight's elements from `first` on: "exp_avg/4096/fc1.weight".
const char *sw_piece_name(sw_arena *arena, const char *state, int64_t first, const char *weight);
// False for any other name. The weight's points into `name`.
bool sw_parse_piece_name(sw_arena *arena, const char *name, const char **state, int64_t *first,
                         const char **weight);

// Writes it and its checksum, synced, into a checkpoint's folder. `seals` is by rank.
SW_NODISCARD sw_status sw_write_manifest(sw_arena *arena, const char *folder, const sw_task *task,
                                         const sw_tree *identity, int64_t step, const sw_part_seal *seals,
                                         int ranks);

// Below, SW_FAILED means damage, and SW_INVALID a sound checkpoint of a later version.

// The manifest's text, if it has its checksum.
SW_NODISCARD sw_status sw_read_manifest(sw_arena *arena, const char *folder, sw_bytes *text);
SW_NODISCARD sw_status sw_parse_manifest(sw_arena *arena, const char *folder, sw_bytes text,
                                         sw_manifest *manifest);
// Reads the whole file, a little at a time.
SW_NODISCARD sw_status sw_verify_part(const char *folder, const sw_listed_part *part);
