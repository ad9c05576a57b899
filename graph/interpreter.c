// Walks the nodes that a result needs, depth first on a stack of its own, and keeps their values in a
// map: the cost follows the size of that cone, whatever the graph's.
#include "graph/interpreter.h"

#include "base/map.h"
#include "graph/interpreter_ops.h"

typedef struct {
    sw_arena *arena; // for the bookkeeping and every value
    const sw_feed *feeds;
    int feed_count;
    sw_map values; // node id to sw_tensor
} evaluation;

static const sw_tensor *value_of(const evaluation *e, const sw_node *node) {
    return sw_map_get(&e->values, &node->id, sizeof node->id);
}

static const char *label(const sw_node *node) {
    return node->origin.name ? node->origin.name : "unnamed";
}

static sw_status read_feed(const evaluation *e, const sw_node *node, sw_tensor *value) {
    for (const sw_feed *feed = e->feeds; feed && feed < e->feeds + e->feed_count; feed++) {
        if (feed->space != node->attrs->space || feed->index != node->attrs->index)
            continue;
        if (!sw_type_equal(&feed->tensor.type, &node->type))
            return sw_error(SW_INVALID, "input '%s' (%%%d) is %s, and its feed is %s", label(node), node->id,
                            sw_type_text(&node->type).chars, sw_type_text(&feed->tensor.type).chars);
        *value = feed->tensor;
        return SW_OK;
    }
    return sw_error(SW_INVALID, "the value of input '%s' (%%%d) is needed, and it has no feed", label(node),
                    node->id);
}

static void generate(const sw_node *node, const sw_tensor *out) {
    for (int64_t i = 0, size = sw_shape_size(&out->type.shape); i < size; i++)
        if (sw_is(node, SW_OP_IOTA))
            sw_tensor_set_integer(out, i, i);
        else if (sw_dtype_is_float(out->type.dtype))
            sw_tensor_set_real(out, i, node->attrs->real);
        else
            sw_tensor_set_integer(out, i, node->attrs->integer);
}

// Evaluates a compound op's expansion, in a graph whose inputs stand for its operands.
static sw_status expand(sw_arena *scratch, const sw_node *node, const sw_tensor *in, const sw_tensor *out) {
    sw_graph *graph = sw_graph_create(scratch);
    sw_feed *feeds = SW_NEW(scratch, sw_feed, node->input_count);
    sw_node **operands = SW_NEW(scratch, sw_node *, node->input_count);
    graph->origin = node->origin;
    for (int i = 0; i < node->input_count; i++) {
        sw_attrs attrs = {.dtype = in[i].type.dtype, .shape = in[i].type.shape, .index = i};
        operands[i] = sw_graph_add(graph, sw_op_of(SW_OP_INPUT), NULL, 0, &attrs);
        feeds[i] = (sw_feed){SW_SPACE_DATA, i, in[i]};
    }
    sw_node *twin = sw_graph_add_like(graph, node, operands);
    sw_node *expansion = twin ? node->op->expand(graph, twin) : NULL;
    SW_TRY(sw_graph_take_error(graph));
    sw_tensor value = {0};
    SW_TRY(sw_evaluate(scratch, graph, &expansion, 1, feeds, node->input_count, &value));
    sw_convert(out->data, out->type.dtype, value.data, value.type.dtype, sw_shape_size(&out->type.shape));
    return SW_OK;
}

static sw_status compute(sw_arena *scratch, const sw_node *node, const sw_tensor *in, const sw_tensor *out) {
    switch (node->op->op_class) {
    case SW_CLASS_LEAF:
        generate(node, out);
        return SW_OK;
    case SW_CLASS_ELEMENTWISE:
        sw_interpret_elementwise(node, in, out);
        return SW_OK;
    case SW_CLASS_VIEW:
        sw_interpret_view(node, in, out);
        return SW_OK;
    case SW_CLASS_REDUCE:
        return sw_interpret_reduce(scratch, node, in, out);
    case SW_CLASS_INDEXED:
        if (sw_is(node, SW_OP_SCATTER_ADD))
            return sw_interpret_scatter(scratch, node, in, out);
        sw_interpret_gather(node, in, out);
        return SW_OK;
    case SW_CLASS_LIBRARY:
        return sw_interpret_library(scratch, node, in, out);
    case SW_CLASS_CUSTOM:
        return sw_interpret_custom(scratch, node, in, out);
    default:
        return expand(scratch, node, in, out);
    }
}

static bool keeps_bytes(const sw_node *node) {
    return sw_is(node, SW_OP_RESHAPE) || sw_is(node, SW_OP_COPY) || sw_is(node, SW_OP_DETACH) ||
           sw_is(node, SW_OP_ALL_SUM);
}

// The inputs have their values.
static sw_status evaluate_node(const evaluation *e, const sw_node *node, sw_tensor *value) {
    if (sw_is(node, SW_OP_INPUT))
        return read_feed(e, node, value);
    if (sw_is(node, SW_OP_CONSTANT) || keeps_bytes(node)) {
        const void *data = keeps_bytes(node) ? value_of(e, node->inputs[0])->data : node->attrs->data;
        *value = (sw_tensor){node->type, (void *)data};
        return SW_OK;
    }
    SW_TRY(sw_tensor_create(e->arena, node->type, value));
    if (sw_shape_size(&node->type.shape) == 0)
        return SW_OK;
    sw_tensor *in = SW_NEW(e->arena, sw_tensor, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        in[i] = *value_of(e, node->inputs[i]);
    sw_arena *scratch = sw_arena_create();
    sw_status status = compute(scratch, node, in, value);
    sw_arena_destroy(scratch);
    return sw_context(status, "%s '%s' (%%%d)", node->op->name, label(node), node->id);
}

static sw_status evaluate_cone(evaluation *e, sw_node *root) {
    sw_nodes stack = {0};
    SW_PUSH(e->arena, &stack, root);
    while (stack.count) {
        int height = stack.count;
        const sw_node *node = stack.items[height - 1];
        for (int i = node->input_count - 1; i >= 0; i--)
            if (!value_of(e, node->inputs[i]))
                SW_PUSH(e->arena, &stack, node->inputs[i]);
        if (stack.count > height)
            continue;
        stack.count--;
        if (value_of(e, node))
            continue;
        sw_tensor *value = SW_NEW(e->arena, sw_tensor, 1);
        SW_TRY(evaluate_node(e, node, value));
        sw_map_put(e->arena, &e->values, &node->id, sizeof node->id, value);
    }
    return SW_OK;
}

static sw_status evaluate_result(evaluation *e, sw_arena *arena, sw_node *node, sw_tensor *result) {
    SW_TRY(evaluate_cone(e, node));
    const sw_tensor *value = value_of(e, node);
    if (sw_is(node, SW_OP_INPUT) || sw_is(node, SW_OP_CONSTANT)) {
        *result = *value;
        return SW_OK;
    }
    SW_TRY(sw_tensor_create(arena, node->type, result));
    sw_dtype dtype = node->type.dtype;
    sw_convert(result->data, dtype, value->data, dtype, sw_shape_size(&node->type.shape));
    return SW_OK;
}

sw_status sw_evaluate(sw_arena *arena, const sw_graph *graph, sw_node *const *nodes, int count,
                      const sw_feed *feeds, int feed_count, sw_tensor *results) {
    for (int i = 0; i < count; i++)
        if (!nodes[i] || nodes[i]->id >= graph->nodes.count || graph->nodes.items[nodes[i]->id] != nodes[i])
            return sw_error(SW_FAILED, "result %d is not a node of the graph", i);
    evaluation e = {.arena = sw_arena_create(), .feeds = feeds, .feed_count = feed_count};
    sw_status status = SW_OK;
    for (int i = 0; i < count && !status; i++)
        status = evaluate_result(&e, arena, nodes[i], &results[i]);
    sw_arena_destroy(e.arena);
    return status;
}

sw_status sw_interpret(sw_arena *arena, const sw_graph *graph, const sw_feed *feeds, int feed_count,
                       sw_tensor *outputs) {
    sw_node **nodes = SW_NEW(arena, sw_node *, graph->outputs.count);
    for (int i = 0; i < graph->outputs.count; i++)
        nodes[i] = graph->outputs.items[i].node;
    return sw_evaluate(arena, graph, nodes, graph->outputs.count, feeds, feed_count, outputs);
}
