// Messages from one rank to another, which neither waits for. Those with one sender, receiver and tag arrive
// in the order of their posting.
#pragma once

#include "base/arena.h"
#include "comm/group.h"

typedef struct sw_transfer sw_transfer;

// Serves one message at a time, of up to that many bytes. It lives in the arena.
sw_transfer *sw_transfer_create(sw_arena *arena, const sw_group *group, size_t most_bytes);

// The memory is MPI's until the transfer is done. Tags are below 32,768.
SW_NODISCARD sw_status sw_transfer_start(sw_transfer *transfer, bool outgoing, int peer, int tag,
                                         void *memory, size_t bytes);

// Also lets the group's other messages advance.
SW_NODISCARD sw_status sw_transfer_test(sw_transfer *transfer, bool *done);

// A whole message. The receiver sleeps through most of a long wait.
SW_NODISCARD sw_status sw_send(const sw_group *group, int peer, const void *data, size_t bytes);
SW_NODISCARD sw_status sw_receive(const sw_group *group, int peer, void *data, size_t bytes);
// A rank whose whole message has arrived and is not yet received, or -1. It does not wait.
SW_NODISCARD sw_status sw_find_sender(const sw_group *group, int *sender);

// Collective. Others pass anything for the root's `data` and `bytes`. The copy lives in the arena.
SW_NODISCARD sw_status sw_group_copy_from(sw_arena *arena, const sw_group *world, int root, const void *data,
                                          size_t bytes, void **copy);
