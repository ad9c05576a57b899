// Whether a tiling is sound is read off the lowered kernel's addresses, so it holds for any views.
#include "fusion/stages.h"

#include "base/numbers.h"
#include "graph/epilogue.h"
#include "graph/lower.h"
#include "graph/nest.h"

#include <string.h>

sw_stager sw_stager_create(const sw_pass_context *context, const sw_graph *graph) {
    sw_arena *arena = context->scratch;
    return (sw_stager){context, sw_partition_create(arena, graph), sw_find_stored(graph, arena)};
}

bool sw_is_one_nest(const sw_stager *stager, int group) {
    const sw_node *first = stager->partition->members[group].items[0];
    return sw_op_is_fusible(first->op) && !first->stage;
}

sw_shape sw_domain_of_nest(const sw_nodes *members, const bool *stored) {
    const sw_shape *domain = sw_domain_of(members->items[members->count - 1]);
    for (int i = 0; i < members->count; i++) {
        const sw_node *node = members->items[i];
        bool is_anchor = stored[node->id] || node->op->op_class == SW_CLASS_REDUCE;
        if (is_anchor && sw_shape_size(sw_domain_of(node)) > sw_shape_size(domain))
            domain = sw_domain_of(node);
    }
    return *domain;
}

sw_shape sw_nest_domain(const sw_stager *stager, int group) {
    return sw_domain_of_nest(&stager->partition->members[group], stager->stored);
}

bool sw_tile_leading_axes(const sw_shape *domain, int64_t points, sw_shape *tiling) {
    *tiling = (sw_shape){.rank = domain->rank};
    int64_t covered = 1;
    for (int axis = 0; axis < domain->rank && covered < points; covered *= domain->dims[axis++])
        tiling->dims[axis] = 1;
    return covered == points;
}

// The elements that an access reaches at a point of the tile domain: [lowest, highest] from the point's own.
typedef struct {
    int64_t strides[SW_MAX_RANK]; // along the tile domain
    int64_t lowest, highest;
} footprint;

static footprint footprint_of(const sw_tiling *tiling, const int64_t *extents, const int64_t *strides,
                              int count, int64_t offset) {
    footprint found = {.lowest = offset, .highest = offset};
    for (int i = 0; i < count; i++) {
        int64_t travel = (extents[i] - 1) * strides[i];
        if (tiling[i].axis) {
            found.strides[tiling[i].axis - 1] = extents[i] > 1 ? strides[i] : 0;
        } else {
            found.lowest += sw_min(travel, 0);
            found.highest += sw_max(travel, 0);
        }
    }
    return found;
}

static footprint footprint_of_instr(const sw_stage *stage, const sw_instr *instr) {
    return footprint_of(stage->tiling, stage->nest->extents, instr->at.strides, stage->nest->loop_count,
                        instr->at.offset);
}

static footprint footprint_of_operand(const sw_stage *stage, int input) {
    const sw_strided *x = &stage->call->inputs[input];
    int sum = x->type.shape.rank;
    sw_tiling tiling[SW_MAX_LOOPS];
    memcpy(tiling, stage->tiling, sizeof tiling);
    tiling[sum - 1 - input] = stage->tiling[sum];
    return footprint_of(tiling, x->type.shape.dims, x->strides.dims, x->type.shape.rank, x->offset);
}

// False for a sum or a scatter, which no tile finishes by itself.
static bool find_written(const sw_kernel *kernel, int buffer, footprint *written) {
    for (int s = 0; s < kernel->stages.count; s++) {
        const sw_stage *stage = &kernel->stages.items[s];
        const sw_strided *result = stage->call ? &stage->call->result : NULL;
        if (result && result->buffer == buffer) {
            *written = footprint_of(stage->tiling, result->type.shape.dims, result->strides.dims,
                                    result->type.shape.rank, 0);
            return !stage->tiling[result->type.shape.rank].axis;
        }
        for (int i = 0; stage->nest && i < stage->nest->instrs.count; i++) {
            const sw_instr *sink = &stage->nest->instrs.items[i];
            if (sink->kind == SW_INSTR_STORE && sink->buffer == buffer) {
                *written = footprint_of_instr(stage, sink);
                return true;
            }
        }
    }
    return false;
}

// The writer must fill a run of memory at each point, and the reader must stay inside it.
static bool reads_own_tile(const sw_kernel *kernel, int buffer, footprint read, sw_dtype dtype,
                           int64_t most_bytes) {
    footprint written;
    if (!find_written(kernel, buffer, &written))
        return false;
    for (int axis = 0; axis < kernel->tile_domain.rank; axis++)
        if (written.strides[axis] != read.strides[axis] ||
            (written.strides[axis] && written.strides[axis] <= written.highest))
            return false;
    return read.lowest >= 0 && read.highest <= written.highest &&
           (written.highest + 1) * (int64_t)sw_dtype_size(dtype) <= most_bytes;
}

// Each axis of the tile domain must be one whole parallel loop.
static bool runs_along_tiles(const sw_kernel *kernel, const sw_stage *stage) {
    sw_shape covered = sw_shape_reduced(&kernel->tile_domain, SW_ALL_AXES(kernel->tile_domain.rank));
    for (int loop = 0; loop < stage->nest->loop_count; loop++) {
        sw_tiling tiling = stage->tiling[loop];
        if (tiling.axis && (tiling.step != 1 || loop >= stage->nest->parallel_count))
            return false;
        if (tiling.axis)
            covered.dims[tiling.axis - 1] = stage->nest->extents[loop];
    }
    return sw_shape_equal(&covered, &kernel->tile_domain);
}

static bool nest_is_sound(const sw_kernel *kernel, const sw_stage *stage, int64_t most_bytes) {
    for (int i = 0; i < stage->nest->instrs.count; i++) {
        const sw_instr *load = &stage->nest->instrs.items[i];
        if (load->kind == SW_INSTR_LOAD && kernel->buffers.items[load->buffer].written &&
            (load->args[SW_ARG_SHIFT] != SW_NONE ||
             !reads_own_tile(kernel, load->buffer, footprint_of_instr(stage, load), load->dtype, most_bytes)))
            return false;
    }
    return runs_along_tiles(kernel, stage);
}

static bool product_is_sound(const sw_kernel *kernel, const sw_stage *stage, int64_t most_bytes) {
    for (int i = 0; i < stage->call->input_count; i++) {
        const sw_strided *x = &stage->call->inputs[i];
        if (kernel->buffers.items[x->buffer].written &&
            !reads_own_tile(kernel, x->buffer, footprint_of_operand(stage, i), x->type.dtype, most_bytes))
            return false;
    }
    return true;
}

static bool is_sound(const sw_kernel *kernel, int64_t most_bytes) {
    for (const sw_stage *s = kernel->stages.items; s < kernel->stages.items + kernel->stages.count; s++)
        if (!(s->nest ? nest_is_sound : product_is_sound)(kernel, s, most_bytes))
            return false;
    return true;
}

bool sw_runs_tile_by_tile(const sw_nodes *members, const bool *stored) {
    sw_arena *scratch = sw_arena_create();
    bool sound = is_sound(sw_lower_kernel(scratch, members, stored), INT64_MAX);
    sw_arena_destroy(scratch);
    return sound;
}

static void mark(const sw_nodes *nodes, int kernel, int stage, sw_shape tiling) {
    for (int i = 0; i < nodes->count; i++) {
        nodes->items[i]->kernel = kernel;
        nodes->items[i]->stage = stage;
        nodes->items[i]->tiling = tiling;
    }
}

static int count_stages(const sw_nodes *nodes) {
    int64_t stages = 0;
    for (int i = 0; i < nodes->count; i++)
        stages = sw_max(stages, nodes->items[i]->stage);
    return (int)stages;
}

static bool lowers_soundly(const sw_stager *stager, int first, int second, int64_t most_bytes) {
    sw_arena *scratch = sw_arena_create();
    sw_nodes members = sw_partition_union(stager->partition, scratch, first, second);
    const sw_kernel *kernel = sw_lower_kernel(scratch, &members, stager->stored);
    // A GPU's products are a library's, which knows only a few tails.
    bool by_library = stager->context->target->kind == SW_TARGET_GPU && kernel->stages.items[0].call;
    bool sound =
        is_sound(kernel, most_bytes) && (!by_library || sw_match_epilogue(kernel, &(sw_epilogue){0}));
    sw_arena_destroy(scratch);
    return sound;
}

// `most_bytes` is 0 for independent stages.
static bool runs_alone(const sw_stager *stager, int group) {
    const sw_nodes *members = &stager->partition->members[group];
    for (int m = 0; m < members->count; m++)
        if (sw_runs_alone(stager->context, members->items[m]))
            return true;
    return false;
}

static bool join(const sw_stager *stager, int first, sw_shape first_tiling, int second,
                 sw_shape second_tiling, int64_t most_bytes) {
    if (runs_alone(stager, first) || runs_alone(stager, second))
        return false;
    sw_nodes early = stager->partition->members[first], late = stager->partition->members[second];
    int stages = count_stages(&early), kernel = early.items[0]->kernel, late_kernel = late.items[0]->kernel;
    if (!stages)
        mark(&early, kernel, 1, first_tiling);
    mark(&late, kernel, (int)sw_max(stages, 1) + 1, second_tiling);
    if ((!most_bytes || lowers_soundly(stager, first, second, most_bytes)) &&
        sw_partition_merge(stager->partition, first, second))
        return true;
    if (!stages)
        mark(&early, kernel, 0, (sw_shape){0});
    mark(&late, late_kernel, 0, (sw_shape){0});
    return false;
}

bool sw_join_in_tiles(const sw_stager *stager, int producer, sw_shape producer_tiling, int consumer,
                      sw_shape consumer_tiling, int64_t most_bytes) {
    return join(stager, producer, producer_tiling, consumer, consumer_tiling, most_bytes);
}

static bool feeds(const sw_partition *partition, int producer, int consumer) {
    for (int m = 0; m < partition->members[consumer].count; m++) {
        const sw_nodes *producers = &partition->producers[partition->members[consumer].items[m]->id];
        for (int i = 0; i < producers->count; i++)
            if (partition->group[producers->items[i]->id] == producer)
                return true;
    }
    return false;
}

bool sw_join_side_by_side(const sw_stager *stager, int pack, int other) {
    return !feeds(stager->partition, pack, other) && !feeds(stager->partition, other, pack) &&
           join(stager, pack, (sw_shape){0}, other, (sw_shape){0}, 0);
}
