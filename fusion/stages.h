// Joins finished kernels into the stages of one, for the passes that run after layouts are chosen.
#pragma once

#include "fusion/partition.h"
#include "fusion/pass.h"

typedef struct {
    const sw_pass_context *context;
    sw_partition *partition;
    const bool *stored; // before any joining
} sw_stager;

sw_stager sw_stager_create(const sw_pass_context *context, const sw_graph *graph);

// Whether the group is one nest of loops, and then the shape that it runs over.
bool sw_is_one_nest(const sw_stager *stager, int group);
sw_shape sw_nest_domain(const sw_stager *stager, int group);

// The same for a nest's nodes; `stored` is by node id.
sw_shape sw_domain_of_nest(const sw_nodes *members, const bool *stored);

// Marks the leading axes that hold exactly `points`. False if none do.
bool sw_tile_leading_axes(const sw_shape *domain, int64_t points, sw_shape *tiling);

// Whether, as the nodes of a kernel are marked, each tile would read only what the same tile wrote.
bool sw_runs_tile_by_tile(const sw_nodes *members, const bool *stored);

// Makes the nest `consumer` a last stage of `producer`, if each tile would read only what the same tile
// wrote, in pieces of at most `most_bytes` for each point of the tile domain. A producer that has stages
// already keeps its tiling.
bool sw_join_in_tiles(const sw_stager *stager, int producer, sw_shape producer_tiling, int consumer,
                      sw_shape consumer_tiling, int64_t most_bytes);

// Makes the nest `other` one more independent stage of `pack`, if neither needs the other.
bool sw_join_side_by_side(const sw_stager *stager, int pack, int other);
