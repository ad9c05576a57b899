// A source's elements as its files hold them, counted through all its shards. Threads may read at once.
#pragma once

#include "formats/array.h"

// Reading at random maps a store up to this size, and so keeps it in memory, where a node's ranks share it.
// A larger one streams.
enum { SW_MOST_MAPPED_BYTES = 256 << 20 };

typedef struct {
    sw_array array;
    const char *elements;
    int64_t first; // of its elements, in the store
} sw_store_shard;

// Zero is an empty one.
typedef struct {
    sw_type type; // with the samples of all shards along axis 0
    size_t bytes;
    SW_VEC(sw_store_shard) shards;
    bool is_in_memory;
    _Atomic(sw_status) *failure;
} sw_store;

// Appends an array that has at least one axis. The message does not name its file.
SW_NODISCARD sw_status sw_store_add(sw_arena *arena, sw_store *store, const sw_array *array);

// A store of one tensor, whose values may change. `name` is for messages.
sw_store sw_store_in_memory(sw_arena *arena, const char *name, const sw_tensor *tensor);

// The shard that holds an element.
const sw_store_shard *sw_store_find(const sw_store *store, int64_t element);

// These two give zeros for what cannot be read, and leave the reason for sw_store_failure.
void sw_store_read(const sw_store *store, int64_t first, int64_t count, void *to);
void sw_store_gather(const sw_store *store, const int64_t *samples, int count, void *to);

// The first failure of any read so far, or SW_OK.
SW_NODISCARD sw_status sw_store_failure(const sw_store *store);
