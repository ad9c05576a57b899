// Joins kernels that a reduction keeps apart, because they reduce over different axes or see the data in
// different shapes, as in group norm. They become stages over tiles of their common leading axes, and
// pass each tile on through a buffer that fits the cache, or a GPU's shared memory.
#include "fusion/pass.h"
#include "fusion/stages.h"

enum { MOST_STAGES = 8 };

static bool reduces(const sw_nodes *members) {
    for (int i = 0; i < members->count; i++)
        if (members->items[i]->op->op_class == SW_CLASS_REDUCE)
            return true;
    return false;
}

// An atomic sum is whole only when its launch ends.
static bool can_be_extended(const sw_nodes *members) {
    for (int i = 0; i < members->count; i++)
        if (!sw_is_fusible(members->items[i]) || sw_is_atomic_sum(members->items[i]) ||
            members->items[i]->stage >= MOST_STAGES)
            return false;
    return true;
}

// The finest tiles first: they are the likeliest to fit, and leave the most to share among threads.
static bool stitch(const sw_pass_context *context, const sw_stager *stager, int producer, int consumer) {
    sw_shape from = sw_nest_domain(stager, producer), to = sw_nest_domain(stager, consumer),
             from_tiling = {0}, to_tiling;
    bool is_tiled = !sw_is_one_nest(stager, producer);
    int64_t points = sw_shape_size(&to);
    for (int axis = to.rank - 1; axis > 0; axis--) {
        points /= to.dims[axis];
        if (points > 1 && (is_tiled || sw_tile_leading_axes(&from, points, &from_tiling)) &&
            sw_tile_leading_axes(&to, points, &to_tiling) &&
            sw_join_in_tiles(stager, producer, from_tiling, consumer, to_tiling,
                             context->target->cache_bytes / 2))
            return true;
    }
    return false;
}

static void stitch_to_a_producer(const sw_pass_context *context, const sw_stager *stager, int consumer) {
    const sw_partition *partition = stager->partition;
    const sw_nodes *members = &partition->members[consumer];
    for (int m = 0; m < members->count; m++) {
        const sw_nodes *producers = &partition->producers[members->items[m]->id];
        for (int i = 0; i < producers->count; i++) {
            int producer = partition->group[producers->items[i]->id];
            const sw_nodes *before = &partition->members[producer];
            if (producer != consumer && sw_phase_of(producers->items[i]) == sw_phase_of(members->items[m]) &&
                can_be_extended(before) && (reduces(before) || reduces(members)) &&
                stitch(context, stager, producer, consumer))
                return;
        }
    }
}

sw_status sw_pass_stitch_fusion(const sw_pass_context *context, sw_graph **graph) {
    sw_stager stager = sw_stager_create(context, *graph);
    const sw_partition *partition = stager.partition;
    const int *order =
        sw_arena_copy(context->scratch, partition->order, (size_t)partition->place_count * sizeof(int));
    for (int place = 0; place < partition->place_count; place++)
        if (sw_is_one_nest(&stager, order[place]) && can_be_extended(&partition->members[order[place]]))
            stitch_to_a_producer(context, &stager, order[place]);
    sw_partition_mark_kernels(partition);
    return SW_OK;
}
