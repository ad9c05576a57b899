// For a GPU. A long sum with few results would keep one block of threads busy for each of them. If it ends
// its kernel, each result's terms are dealt to several blocks, which add into a zeroed output. The order of
// those additions varies, so such a run does not repeat bit for bit. A scatter, whose updates would
// otherwise wait for each other, adds in the same way.
#include "base/numbers.h"
#include "fusion/pass.h"
#include "graph/lower.h"
#include "graph/view.h"

enum {
    BLOCK_THREADS = 256,
    MIN_BLOCK_TERMS = 4 * BLOCK_THREADS, // so that adding outweighs the atomic operation
    MIN_SCATTER_TERMS = 16,              // fewer, one after another, take no longer than a launch
};

// By node id: whether its own kernel reads it.
static bool *find_read_in_place(const sw_graph *graph, sw_arena *arena) {
    bool *read = SW_NEW(arena, bool, graph->nodes.count);
    sw_nodes roots = {0};
    for (int id = 0; id < graph->nodes.count; id++) {
        const sw_node *node = graph->nodes.items[id];
        roots.count = 0;
        for (int i = 0; node->kernel && i < node->input_count; i++)
            sw_add_roots(arena, node->inputs[i], &roots);
        for (int i = 0; i < roots.count; i++)
            read[roots.items[i]->id] |= roots.items[i]->kernel == node->kernel;
    }
    return read;
}

static bool needs_whole_rows(const sw_node *node, const bool *read_in_place) {
    bool adds_atomically =
        sw_is(node, SW_OP_REDUCE_SUM) && !read_in_place[node->id] && node->type.dtype == SW_F32;
    return node->stage || sw_is(node, SW_OP_SCATTER_ADD) ||
           (node->op->op_class == SW_CLASS_REDUCE && !adds_atomically);
}

static double seconds_with_blocks(const sw_pass_context *context, const sw_node *sum, int64_t blocks) {
    double result_bytes = (double)sw_type_bytes(&sum->type);
    sw_work work = {.element_ops = (double)sw_shape_size(sw_domain_of(sum)),
                    .bytes = (double)sw_type_bytes(&sum->inputs[0]->type) + (double)blocks * result_bytes,
                    .parallelism = (double)(sw_shape_size(&sum->type.shape) * blocks * BLOCK_THREADS)};
    double zeroing = blocks > 1 ? sw_seconds_of(context, &(sw_work){.bytes = result_bytes}) : 0;
    return zeroing + sw_seconds_of(context, &work);
}

static void make_atomic(sw_graph *graph, sw_node *node, int64_t count) {
    sw_attrs *attrs = sw_arena_copy(graph->arena, node->attrs, sizeof *attrs);
    attrs->mode = SW_ATOMIC_SUM;
    attrs->count = count;
    node->attrs = attrs;
}

static bool is_long_scatter(const sw_node *node) {
    return sw_is(node, SW_OP_SCATTER_ADD) && sw_scatter_op(node) == SW_OP_ADD && !node->stage &&
           node->type.dtype == SW_F32 && sw_domain_of(node)->dims[node->attrs->axis] >= MIN_SCATTER_TERMS;
}

// As many blocks as fill the device, if that pays.
static void split_sum(const sw_pass_context *context, sw_graph *graph, sw_node *sum) {
    int64_t results = sw_shape_size(&sum->type.shape), terms = sw_shape_size(sw_domain_of(sum)) / results;
    int64_t blocks =
        sw_min(sw_ceil_div(context->target->threads, results * BLOCK_THREADS), terms / MIN_BLOCK_TERMS);
    if (blocks >= 2 && seconds_with_blocks(context, sum, blocks) < seconds_with_blocks(context, sum, 1))
        make_atomic(graph, sum, blocks);
}

// A kernel has one grid, so all of its sums must reduce the same axes.
static bool can_split(const sw_nodes *members, const bool *read_in_place) {
    const sw_node *first = NULL;
    for (int m = 0; m < members->count; m++) {
        const sw_node *node = members->items[m];
        if (needs_whole_rows(node, read_in_place))
            return false;
        if (!sw_is(node, SW_OP_REDUCE_SUM))
            continue;
        first = first ? first : node;
        if (!sw_type_equal(&node->type, &first->type))
            return false;
    }
    return true;
}

sw_status sw_pass_atomic_add(const sw_pass_context *context, sw_graph **graph) {
    int count = 0;
    const sw_nodes *kernels = sw_kernel_members(*graph, context->scratch, &count);
    const bool *read_in_place = find_read_in_place(*graph, context->scratch);
    for (const sw_nodes *members = kernels + 1; members <= kernels + count; members++) {
        bool splits = can_split(members, read_in_place);
        for (int m = 0; m < members->count; m++) {
            sw_node *node = members->items[m];
            if (splits && sw_is(node, SW_OP_REDUCE_SUM))
                split_sum(context, *graph, node);
            else if (is_long_scatter(node))
                make_atomic(*graph, node, node->attrs->count);
        }
    }
    return SW_OK;
}
