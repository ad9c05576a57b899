#include "formats/onnx/fold.h"

#include "base/map.h"
#include "base/numbers.h"
#include "graph/interpreter.h"

#include <string.h>

enum { TINY_ELEMENTS = 64 };
// The interpreter's work, in elements. A node costs some whatever its size.
enum { NODE_WORK = 32, MOST_OPTIONAL_WORK = 1 << 20, MOST_WORK = 1 << 27 };

// The nodes that a value needs.
typedef struct {
    sw_nodes nodes;
    int64_t work;
} cone;

static sw_dependence own_dependence(const sw_folder *folder, const sw_node *node) {
    if (!sw_is(node, SW_OP_INPUT))
        return SW_FROM_CONSTANTS;
    if (node->attrs->space != SW_SPACE_WEIGHT)
        return SW_FROM_DATA;
    return folder->model->weights.items[node->attrs->index].trains ? SW_FROM_PARAMETERS : SW_FROM_BUFFERS;
}

sw_dependence sw_dependence_of(sw_folder *folder, const sw_node *node) {
    sw_ints *known = &folder->dependences;
    while (known->count <= node->id) {
        const sw_node *next = folder->graph->nodes.items[known->count];
        int64_t dependence = own_dependence(folder, next);
        for (int i = 0; i < next->input_count; i++)
            dependence = sw_max(dependence, known->items[next->inputs[i]->id]);
        SW_PUSH(folder->graph->arena, known, (int)dependence);
    }
    return (sw_dependence)known->items[node->id];
}

static sw_status feed_input(sw_folder *folder, sw_arena *scratch, const sw_node *input, sw_feed *feed) {
    *feed = (sw_feed){.space = (sw_space)input->attrs->space, .index = (int)input->attrs->index};
    if (feed->space == SW_SPACE_WEIGHT) {
        SW_TRY(sw_tensor_create(scratch, input->type, &feed->tensor));
        return folder->model->load_weight(folder->model, feed->index, 0, feed->tensor.data);
    }
    if (feed->space != SW_SPACE_DATA)
        return sw_error(SW_INVALID, "depends on random numbers, expected a constant");
    feed->tensor = folder->request->inputs[feed->index];
    if (feed->tensor.data || sw_shape_size(&input->type.shape) == 0)
        return SW_OK;
    folder->lacked_data = true;
    return sw_error(SW_INVALID,
                    "depends on the values of the model's input '%s', and training needs it fixed; make it "
                    "a constant of the model, or choose with torch.where, and export the model again",
                    folder->model->inputs.items[feed->index].name);
}

static int64_t work_of(const sw_node *node) {
    if (sw_is(node, SW_OP_CONSTANT) || sw_is(node, SW_OP_RESHAPE))
        return NODE_WORK;
    int64_t terms = node->op->op_class == SW_CLASS_REDUCE ? sw_shape_size(&node->inputs[0]->type.shape) : 0;
    return NODE_WORK + sw_shape_size(&node->type.shape) + terms;
}

// Stops once the work exceeds `most`.
static cone find_cone(sw_arena *scratch, sw_node *root, int64_t most) {
    cone found = {0};
    sw_map seen = {0};
    SW_PUSH(scratch, &found.nodes, root);
    for (int next = 0; next < found.nodes.count && found.work <= most; next++) {
        const sw_node *node = found.nodes.items[next];
        found.work += work_of(node);
        for (sw_node **input = node->inputs; input < node->inputs + node->input_count; input++)
            if (!sw_map_get(&seen, &(*input)->id, sizeof(int))) {
                sw_map_put(scratch, &seen, &(*input)->id, sizeof(int), *input);
                SW_PUSH(scratch, &found.nodes, *input);
            }
    }
    return found;
}

// Feeds only what the node needs, so that no other weight is loaded.
static sw_status find_feeds(sw_folder *folder, sw_arena *scratch, const cone *needed, sw_feed **feeds,
                            int *count) {
    *feeds = SW_NEW(scratch, sw_feed, needed->nodes.count);
    for (int i = 0; i < needed->nodes.count; i++)
        if (sw_is(needed->nodes.items[i], SW_OP_INPUT))
            SW_TRY(feed_input(folder, scratch, needed->nodes.items[i], &(*feeds)[(*count)++]));
    return SW_OK;
}

// Leaves the value alone if that would take more work than `most`, or than the folder has left.
static sw_status evaluate_in(sw_folder *folder, sw_arena *scratch, sw_node *node, int64_t most,
                             sw_tensor *value) {
    most = sw_min(most, MOST_WORK - folder->work);
    cone needed = find_cone(scratch, node, most);
    folder->work += needed.work > most ? (int64_t)needed.nodes.count * NODE_WORK : needed.work;
    if (needed.work > most)
        return SW_OK;
    sw_feed *feeds;
    int feed_count = 0;
    SW_TRY(find_feeds(folder, scratch, &needed, &feeds, &feed_count));
    sw_tensor result;
    SW_TRY(sw_evaluate(scratch, folder->graph, &node, 1, feeds, feed_count, &result));
    SW_TRY(sw_tensor_create(folder->graph->arena, result.type, value));
    if (sw_type_bytes(&result.type) > 0)
        memcpy(value->data, result.data, sw_type_bytes(&result.type));
    return SW_OK;
}

static sw_status evaluate(sw_folder *folder, sw_node *node, int64_t most, sw_tensor *value) {
    sw_arena *scratch = sw_arena_create();
    *value = (sw_tensor){.type.shape.rank = -1};
    sw_status status = evaluate_in(folder, scratch, node, most, value);
    sw_arena_destroy(scratch);
    return status;
}

static bool was_evaluated(const sw_tensor *value) {
    return value->type.shape.rank >= 0;
}

sw_status sw_fold_value(sw_folder *folder, sw_node *node, sw_tensor *value) {
    if (sw_is(node, SW_OP_CONSTANT)) {
        *value = (sw_tensor){node->type, (void *)node->attrs->data};
        return SW_OK;
    }
    SW_TRY(evaluate(folder, node, MOST_WORK, value));
    if (was_evaluated(value))
        return SW_OK;
    return sw_error(SW_INVALID,
                    "must be known at import, and the model's shapes and settings take more than %d "
                    "elements of arithmetic; store it as a constant, and export the model again",
                    MOST_WORK);
}

sw_status sw_fold_decision(sw_folder *folder, sw_node *node, sw_tensor *value) {
    if (folder->request->training && sw_dependence_of(folder, node) == SW_FROM_PARAMETERS)
        return sw_error(SW_INVALID, "depends on weights that train, and training needs it fixed; choose with "
                                    "torch.where, and export the model again");
    return sw_fold_value(folder, node, value);
}

sw_node *sw_viewed(sw_node *node) {
    while (sw_is(node, SW_OP_RESHAPE) || sw_is(node, SW_OP_TRANSPOSE) || sw_is(node, SW_OP_BROADCAST) ||
           sw_is(node, SW_OP_SLICE))
        node = node->inputs[0];
    return node;
}

sw_status sw_fold(sw_folder *folder, sw_node **result) {
    sw_graph *graph = folder->graph;
    sw_node *node = *result;
    if (node->op->op_class == SW_CLASS_LEAF || sw_dependence_of(folder, node) != SW_FROM_CONSTANTS)
        return SW_OK;
    const sw_node *base = sw_viewed(node);
    if (sw_is(base, SW_OP_FILL)) {
        *result = sw_dtype_is_float(node->type.dtype)
                      ? sw_fill(graph, node->type, base->attrs->real)
                      : sw_fill_integer(graph, node->type, base->attrs->integer);
    } else if (sw_shape_size(&node->type.shape) <= TINY_ELEMENTS && !sw_is(node, SW_OP_BROADCAST)) {
        sw_tensor value;
        SW_TRY(evaluate(folder, node, MOST_OPTIONAL_WORK, &value));
        *result = was_evaluated(&value) ? sw_literal(graph, &value) : node;
    }
    return sw_graph_take_error(graph);
}

static bool is_uniform(const sw_tensor *tensor) {
    size_t element = sw_dtype_size(tensor->type.dtype);
    return memcmp(tensor->data, (char *)tensor->data + element, sw_type_bytes(&tensor->type) - element) == 0;
}

sw_node *sw_literal(sw_graph *graph, const sw_tensor *tensor) {
    bool is_float = sw_dtype_is_float(tensor->type.dtype);
    sw_type type = {is_float ? SW_F32 : tensor->type.dtype, tensor->type.shape};
    int64_t count = sw_shape_size(&type.shape);
    if (count == 0)
        return sw_fill(graph, type, 0);
    if (is_uniform(tensor))
        return is_float ? sw_fill(graph, type, (float)sw_tensor_real(tensor, 0))
                        : sw_fill_integer(graph, type, sw_tensor_integer(tensor, 0));
    if (type.dtype == tensor->type.dtype)
        return sw_constant(graph, tensor);
    sw_tensor converted;
    sw_status status = sw_tensor_create(graph->arena, type, &converted);
    if (status)
        return sw_graph_fail(graph, status);
    sw_convert(converted.data, type.dtype, tensor->data, tensor->type.dtype, count);
    return sw_constant(graph, &converted);
}
