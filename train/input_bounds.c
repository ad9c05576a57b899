#include "train/input_bounds.h"

#include "graph/ops.h"

// Zeros for none.
typedef struct {
    int64_t bound;
    int64_t ignored; // a value that the graph tests for, as a loss does for its ignore_index
} limits;

// Whether each element of the node's inputs shows up in it with the same value. A slice does not count:
// the elements that it drops may index another table, or none.
static bool keeps_all_values(const sw_node *node) {
    if (sw_is(node, SW_OP_CAST))
        return node->type.dtype != SW_BOOL && !sw_dtype_is_float(node->inputs[0]->type.dtype);
    if (node->op->op_class == SW_CLASS_VIEW)
        return !sw_is(node, SW_OP_SLICE);
    return sw_is(node, SW_OP_COPY) || sw_is(node, SW_OP_DETACH);
}

static void tighten(limits *held, limits more) {
    if (more.bound && (!held->bound || more.bound < held->bound))
        held->bound = more.bound;
    held->ignored = more.ignored ? more.ignored : held->ignored;
}

static int64_t filled_with(const sw_node *node) {
    while (sw_is(node, SW_OP_BROADCAST))
        node = node->inputs[0];
    return sw_is(node, SW_OP_FILL) ? node->attrs->integer : 0;
}

static void limit_operands(const sw_node *node, limits *of_node) {
    sw_node *const *in = node->inputs;
    if (sw_is(node, SW_OP_GATHER) || sw_is(node, SW_OP_CROSS_ENTROPY))
        tighten(&of_node[in[1]->id],
                (limits){in[0]->type.shape.dims[node->attrs->axis], node->attrs->integer});
    else if (sw_is(node, SW_OP_EQUAL))
        tighten(&of_node[in[0]->id], (limits){.ignored = filled_with(in[1])});
    else if (keeps_all_values(node))
        for (int i = 0; i < node->input_count; i++)
            tighten(&of_node[in[i]->id], of_node[node->id]);
}

void sw_bound_inputs(sw_arena *arena, const sw_graph *graph, int input_count, sw_data_needs *needs) {
    int64_t *bounds = SW_NEW(arena, int64_t, input_count), *ignored = SW_NEW(arena, int64_t, input_count);
    limits *of_node = SW_NEW(graph->arena, limits, graph->nodes.count);
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const sw_node *node = graph->nodes.items[id];
        limit_operands(node, of_node);
        if (!sw_is(node, SW_OP_INPUT) || node->attrs->space != SW_SPACE_DATA)
            continue;
        limits found = of_node[id];
        bool is_apart =
            found.bound && found.ignored != INT64_MIN && (found.ignored < 0 || found.ignored >= found.bound);
        bounds[node->attrs->index] = found.bound;
        ignored[node->attrs->index] = is_apart ? found.ignored : 0;
    }
    needs->input_bounds = bounds;
    needs->input_ignored = ignored;
}
