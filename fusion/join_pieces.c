// A library cannot read a concat or a pad in place, so that must be written out. Adding the copy before
// the split lets the kernel that computes the pieces write them side by side, once for all readers.
//
// A kernel that reads a concat chooses among all of its pieces for every element. So a concat of many, such
// as an unrolled loop's steps, is written out as a tree of narrow ones.
#include "base/numbers.h"
#include "fusion/pass.h"
#include "graph/build.h"
#include "graph/view.h"

enum { MOST_PIECES = 16, PIECES_IN_A_BRANCH = 8 };

static bool joins(const sw_node *node) {
    return sw_is(node, SW_OP_CONCAT) || sw_is(node, SW_OP_PAD);
}

// Returns whether there are any.
static bool find_joins_that_libraries_read(const sw_graph *graph, bool *wanted) {
    bool found = false;
    for (int id = 0; id < graph->nodes.count; id++) {
        const sw_node *node = graph->nodes.items[id];
        for (int i = 0; node->op->op_class == SW_CLASS_LIBRARY && i < node->input_count; i++) {
            const sw_node *operand = node->inputs[i];
            while (operand->op->op_class == SW_CLASS_VIEW && !joins(operand))
                operand = operand->inputs[0];
            found |= wanted[operand->id] = joins(operand);
        }
    }
    return found;
}

static int cluster_of_pieces(sw_arena *scratch, sw_node *join) {
    sw_nodes pieces = {0};
    sw_add_roots(scratch, join, &pieces);
    const sw_node *latest = pieces.items[0];
    for (int i = 1; i < pieces.count; i++)
        latest = pieces.items[i]->id > latest->id ? pieces.items[i] : latest;
    return sw_phase_of(latest) == sw_phase_of(join) ? latest->cluster : 0;
}

static bool is_wide(const sw_node *node) {
    return sw_is(node, SW_OP_CONCAT) && node->input_count > MOST_PIECES;
}

// A copy in no cluster is a kernel of its own, so each branch is stored.
static sw_node *join_as_tree(sw_rewrite *rewrite, const sw_node *concat) {
    sw_node **pieces = sw_rewrite_peek(rewrite, concat).inputs;
    sw_graph *graph = rewrite->to;
    int count = concat->input_count, axis = (int)concat->attrs->axis;
    graph->cluster = 0;
    while (count > PIECES_IN_A_BRANCH) {
        int branches = (int)sw_ceil_div(count, PIECES_IN_A_BRANCH);
        for (int i = 0; i < branches; i++) {
            int64_t first = sw_part_start(count, branches, i), end = sw_part_start(count, branches, i + 1);
            pieces[i] =
                sw_unary(graph, SW_OP_COPY, sw_concat(graph, pieces + first, (int)(end - first), axis));
        }
        count = branches;
    }
    return sw_concat(graph, pieces, count, axis);
}

sw_status sw_pass_join_pieces(const sw_pass_context *context, sw_graph **graph) {
    const sw_nodes *nodes = &(*graph)->nodes;
    bool *wanted = SW_NEW(context->scratch, bool, nodes->count);
    bool changes = find_joins_that_libraries_read(*graph, wanted);
    for (int id = 0; id < nodes->count; id++)
        changes |= is_wide(nodes->items[id]);
    if (!changes)
        return SW_OK;
    sw_rewrite rewrite = sw_rewrite_begin(*graph);
    for (int id = 0; id < nodes->count; id++) {
        sw_node *node = nodes->items[id];
        sw_node *copy = rewrite.image[id] =
            is_wide(node) ? join_as_tree(&rewrite, node) : sw_rewrite_copy(&rewrite, node);
        if (!wanted[id])
            continue;
        rewrite.to->cluster = cluster_of_pieces(context->scratch, node);
        rewrite.image[id] = sw_unary(rewrite.to, SW_OP_COPY, copy);
    }
    return sw_rewrite_end(&rewrite, graph);
}
