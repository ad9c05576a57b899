// Sums gradients over the replicas while the backward pass goes on. The gradients are one flat array cut
// into buckets, and each bucket is dealt into one slice a rank. A step is:
//
//     start(bucket) as each is complete, with poll() between launches
//     finish()          this rank's slice of each bucket holds the sum
//     ...               update the same slices of the parameters
//     gather(parameters)
//
// Sums have a fixed order and a step allocates nothing. The reducer's messages are apart from its
// group's, and neither start nor poll waits, so the group's collectives may come anywhere between them.
#pragma once

#include "base/numbers.h"
#include "comm/group.h"

typedef struct sw_reducer sw_reducer;

// Elements of a flat array.
typedef struct {
    int64_t start, count;
} sw_span;

// The slice of `bucket` that belongs to `rank`. It may be empty.
static inline sw_span sw_bucket_slice(sw_span bucket, int ranks, int rank) {
    int64_t start = sw_part_start(bucket.count, ranks, rank);
    return (sw_span){bucket.start + start, sw_part_start(bucket.count, ranks, rank + 1) - start};
}

// Memory that MPI can reach and the host cannot.
typedef struct {
    sw_status (*reserve)(void *context, size_t bytes, float **memory); // once; the caller frees it
    // Returns when the sums are in memory. The count is that of some whole slices.
    sw_status (*add)(void *context, float *sums, const float *terms, int64_t count);
    void *context;
} sw_foreign_memory;

// Collective: it fails on every rank or on none. The buckets, which are copied, do not overlap and are
// equal on all ranks. `gradients` outlives the reducer. `foreign` is NULL if the arrays are the host's.
SW_NODISCARD sw_status sw_reducer_create(const sw_group *replicas, float *gradients, const sw_span *buckets,
                                         int bucket_count, const sw_foreign_memory *foreign,
                                         sw_reducer **reducer);
// Collective.
void sw_reducer_destroy(sw_reducer *reducer);

// From here on each bucket's sum reaches every rank whole, as if a gather followed it. Equal on all ranks.
void sw_reducer_sum_everywhere(sw_reducer *reducer);

// One of the two messages of a bucket's round. Its sender and its receiver tell it alike, but for the peer.
typedef struct {
    int bucket, round;
    int peer; // in the group
    size_t bytes;
    bool outgoing;
    bool gathers; // it is of sw_reducer_gather
} sw_hop;

// Hears of each hop before and after it is handed to MPI, or if it has come, before and after it is added in.
typedef struct {
    void (*begin)(void *context, sw_hop hop);
    void (*end)(void *context);
    void *context;
} sw_hop_watcher;

// Zeros watch nothing.
void sw_reducer_watch(sw_reducer *reducer, sw_hop_watcher watcher);

// Of memory for incoming messages: about one and a half times the largest bucket.
size_t sw_reducer_staging_bytes(const sw_reducer *reducer);

// Collective, but does not wait. Ranks start the same buckets in the same order, each at most once before
// the next finish. The bucket is the reducer's until then.
SW_NODISCARD sw_status sw_reducer_start(sw_reducer *reducer, int bucket);

// Advances the started buckets as far as they can go without waiting. Free when there are none.
SW_NODISCARD sw_status sw_reducer_poll(sw_reducer *reducer);

// Collective. Waits for the started buckets. Outside this rank's slices they hold no useful values.
SW_NODISCARD sw_status sw_reducer_finish(sw_reducer *reducer);

// Collective, after finish. `array` is cut like the gradients; each rank's slices reach all the others.
SW_NODISCARD sw_status sw_reducer_gather(sw_reducer *reducer, float *array);
