// A plan as data: one rank's list of launches, copies and messages over planned offsets.
// Building one touches no device, weight or communicator.
#pragma once

#include "graph/kernel.h"

// The executor owns the first two regions. The caller numbers and provides the rest.
enum { SW_REGION_ARENA, SW_REGION_CONSTANTS, SW_FIRST_CALLER_REGION };

typedef struct {
    int region;
    size_t offset; // bytes
} sw_address;

typedef enum {
    SW_DO_LAUNCH,  // kernel, with an address for each of its buffers
    SW_DO_ZERO,    // bytes at addresses[0]
    SW_DO_COPY,    // bytes to addresses[0] from addresses[1]
    SW_DO_ALL_SUM, // the f32 values in the bytes at addresses[0], in place, over the replicas
    SW_DO_REDUCE,  // the bucket is complete: start its sum over the replicas
} sw_action_kind;

typedef struct {
    sw_action_kind kind;
    const sw_kernel *kernel;
    const sw_address *addresses;
    size_t bytes;
    int bucket;
    size_t live_bytes; // that the arena and the stash hold meanwhile
} sw_action;

typedef struct {
    SW_VEC(sw_action) actions;
    int launches;
    int pause;          // the actions before it are the first half; 0 for a program that runs at one go
    size_t stash_bytes; // of what the first half leaves for the second
    const sw_address *outputs; // where each lies: as bound, unless it is internal and a view of another value
    size_t boundary_copy_bytes; // of internal outputs that are only copies of what it stores elsewhere
    size_t arena_bytes;
    size_t live_bytes;       // the most that the arena holds at once: no packing is smaller
    size_t activation_bytes; // the same, without outputs, weight gradients and the update's values
    const void *constants;   // the contents of SW_REGION_CONSTANTS
    size_t constant_bytes;
} sw_program;

// The bytes of one region that are summed over the replicas together.
typedef struct {
    sw_address start;
    size_t bytes;
} sw_bucket;

// Where a graph's inputs and outputs live. All are dense and row-major. An output may have the address
// of an input, to update it in place.
typedef struct {
    sw_address (*input)(const void *context, const sw_node *node);
    const void *context;
    const sw_address *outputs; // one for each of the graph's
    // Each is reduced once, in this order, as soon as the outputs that overlap it are written.
    const sw_bucket *buckets;
    int bucket_count;
    // NULL, or by output: the program pauses once those are written, and reads no seed until it goes on. What
    // lives across the pause lies in `stash_region`, since the arena serves other runs meanwhile.
    const bool *before_pause;
    int stash_region;
} sw_bindings;

// `graph` comes from sw_fuse. The program lives in `arena` and keeps no pointer into the graph.
SW_NODISCARD sw_status sw_program_build(sw_arena *arena, const sw_graph *graph, const sw_bindings *bindings,
                                        sw_program **program);

// The program of a rank with no samples: it zeroes the buckets and joins each of `busy`'s messages
// with zeros.
sw_program *sw_program_idle(sw_arena *arena, const sw_program *busy, const sw_bindings *bindings);
