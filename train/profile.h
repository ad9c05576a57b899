// profile.txt: where a step on a full batch spends its time on one rank.
#pragma once

#include "train/replica.h"

// Times each action of the steps that follow. A second call forgets the times so far.
SW_NODISCARD sw_status sw_start_profile(const sw_replica *replica);

// An action for people. All of it is printable, and "-" where it does not apply.
typedef struct {
    const char *name;     // of its source node
    const char *role;     // "forward", "input_grad", "weight_grad" or "update"
    const char *kind;     // "matmul+generated", "copy"
    const char *operands; // " [4,37] [37,50] -> [4,50]", or empty
    size_t bytes;         // of its buffers
} sw_action_text;

sw_action_text sw_describe_action(sw_arena *arena, const sw_action *action);

const char *sw_profile_text(sw_arena *arena, const sw_replica *replica);
