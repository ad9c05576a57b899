// Makes the kernel that reads a product, with its bias, activation, residual or norm, a second stage of
// the product's, so that it runs on each tile while that is in cache. A product that nothing else reads
// then never reaches memory. On a GPU the tail must be an epilogue of graph/epilogue.h, and the only reader.
#include "base/numbers.h"
#include "fusion/pass.h"
#include "fusion/stages.h"
#include "graph/view.h"

enum {
    WIDE = 512,   // fewer columns are not cut, so the tail's code knows their number
    LONG_SUM = 8, // times the result's longer side: threads then share the sum, and no tile is ever whole
};

// Tiles the domain's axes as the product's, if it runs through the product in the order `order`.
static bool follow_product(const sw_node *product, const sw_shape *order, const sw_shape *product_tiling,
                           const sw_shape *domain, sw_shape *tiling) {
    sw_shape seen = {.rank = order->rank};
    for (int place = 0; place < order->rank; place++)
        seen.dims[place] = product->type.shape.dims[order->dims[place]];
    if (sw_shape_size(&seen) != sw_shape_size(domain))
        return false;
    *tiling = (sw_shape){.rank = domain->rank};
    for (sw_axis_group group = {0}; sw_next_axis_group(&seen, domain, &group);) {
        if (group.from_end - group.from_begin > 1)
            return false;
        for (int axis = group.to_begin; axis < group.to_end; axis++)
            tiling->dims[axis] = product_tiling->dims[order->dims[group.from_begin]];
    }
    return true;
}

static bool try_tiling(const sw_stager *stager, const sw_node *product, int tail, bool cuts_columns) {
    int rank = product->type.shape.rank;
    sw_shape product_tiling = {.rank = rank}, domain = sw_nest_domain(stager, tail), tiling;
    for (int axis = 0; axis < rank - !cuts_columns; axis++)
        product_tiling.dims[axis] = axis + 1;
    const sw_shape orders[] = {sw_identity_order(rank), product->layout};
    for (int i = 0; i < SW_COUNT(orders) && orders[i].rank; i++)
        if (follow_product(product, &orders[i], &product_tiling, &domain, &tiling) &&
            sw_join_in_tiles(stager, stager->partition->group[product->id], product_tiling, tail, tiling,
                             INT64_MAX))
            return true;
    return false;
}

static bool has_one_reader(const sw_partition *partition, const sw_node *node) {
    const sw_nodes *readers = &partition->consumers[node->id];
    for (int i = 1; i < readers->count; i++)
        if (partition->group[readers->items[i]->id] != partition->group[readers->items[0]->id])
            return false;
    return !partition->is_output[node->id];
}

static bool can_have_tail(const sw_stager *stager, const sw_node *node) {
    if (!sw_is(node, SW_OP_MATMUL) || node->stage)
        return false;
    if (stager->context->target->kind == SW_TARGET_GPU)
        return has_one_reader(stager->partition, node);
    const int64_t *last = &node->type.shape.dims[node->type.shape.rank - 1];
    int64_t sum = node->inputs[0]->type.shape.dims[node->type.shape.rank - 1];
    return sum <= LONG_SUM * sw_max(last[-1], last[0]) || sum <= WIDE;
}

static bool may_follow(const sw_node *reader, const sw_node *product) {
    return sw_phase_of(reader) == sw_phase_of(product) || reader->origin.role == SW_UPDATE;
}

static void find_tail(const sw_stager *stager, const sw_node *product) {
    const sw_partition *partition = stager->partition;
    const sw_nodes *readers = &partition->consumers[product->id];
    for (int i = 0; i < readers->count; i++) {
        int tail = partition->group[readers->items[i]->id];
        // An update is bound by memory, which streams best in whole rows.
        bool wide = product->type.shape.dims[product->type.shape.rank - 1] > WIDE &&
                    readers->items[i]->origin.role != SW_UPDATE;
        if (sw_is_one_nest(stager, tail) && may_follow(readers->items[i], product) &&
            (try_tiling(stager, product, tail, wide) || try_tiling(stager, product, tail, !wide)))
            return;
    }
}

// Last first, so that a kernel that reads several products follows the latest, and none is held back.
sw_status sw_pass_matmul_tail(const sw_pass_context *context, sw_graph **graph) {
    sw_stager stager = sw_stager_create(context, *graph);
    for (int id = (*graph)->nodes.count - 1; id >= 0; id--)
        if (can_have_tail(&stager, (*graph)->nodes.items[id]))
            find_tail(&stager, (*graph)->nodes.items[id]);
    sw_partition_mark_kernels(stager.partition);
    return SW_OK;
}
