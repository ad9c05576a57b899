// Each update follows a kernel of the forward or backward pass, its anchor, and those keep their order.
#include "base/numbers.h"
#include "fusion/pass.h"
#include "graph/lower.h"
#include "graph/view.h"

static bool updates(const sw_nodes *members) {
    for (int m = 0; m < members->count; m++)
        if (members->items[m]->origin.role == SW_UPDATE)
            return true;
    return false;
}

static sw_nodes roots_read_by(sw_arena *scratch, const sw_nodes *members) {
    sw_nodes roots = {0};
    for (int m = 0; m < members->count; m++)
        for (int i = 0; i < members->items[m]->input_count; i++)
            sw_add_roots(scratch, members->items[m]->inputs[i], &roots);
    return roots;
}

// By kernel. One that stays in its place is its own: one that is no update, and one that such a kernel reads,
// as when an update is the tail of a product that other gradients need.
static const int *find_anchors(sw_arena *scratch, const sw_graph *graph, const sw_nodes *members, int count) {
    int *anchors = SW_NEW(scratch, int, count + 1), *last_reader = SW_NEW(scratch, int, graph->nodes.count);
    for (int kernel = count; kernel > 0; kernel--) {
        if (!anchors[kernel] && updates(&members[kernel]))
            continue;
        anchors[kernel] = kernel;
        sw_nodes roots = roots_read_by(scratch, &members[kernel]);
        for (int i = 0; i < roots.count; i++) {
            const sw_node *root = roots.items[i];
            last_reader[root->id] = (int)sw_max(last_reader[root->id], kernel);
            anchors[root->kernel] = root->kernel;
        }
    }
    for (int kernel = 1; kernel <= count; kernel++) {
        sw_nodes roots = anchors[kernel] ? (sw_nodes){0} : roots_read_by(scratch, &members[kernel]);
        for (int i = 0; i < roots.count; i++) {
            const sw_node *root = roots.items[i];
            bool is_weight = sw_is(root, SW_OP_INPUT) && root->attrs->space == SW_SPACE_WEIGHT;
            anchors[kernel] =
                (int)sw_max(anchors[kernel], is_weight ? last_reader[root->id] : anchors[root->kernel]);
        }
    }
    return anchors;
}

void sw_put_updates_early(sw_graph *fused) {
    sw_arena *scratch = sw_arena_create();
    int count = 0, next = 0;
    const sw_nodes *members = sw_kernel_members(fused, scratch, &count);
    const int *anchors = find_anchors(scratch, fused, members, count);
    sw_ints *followers = SW_NEW(scratch, sw_ints, count + 1);
    for (int late = 0; late < 2; late++)
        for (int kernel = 1; kernel <= count; kernel++)
            if ((anchors[kernel] != kernel) == late)
                SW_PUSH(scratch, &followers[anchors[kernel]], kernel);
    for (int anchor = 0; anchor <= count; anchor++) {
        for (int i = 0; i < followers[anchor].count; i++) {
            const sw_nodes *kernel = &members[followers[anchor].items[i]];
            next++;
            for (int m = 0; m < kernel->count; m++)
                kernel->items[m]->kernel = next;
        }
    }
    sw_arena_destroy(scratch);
}
