#include "formats/onnx/fold.h"

#include "base/numbers.h"
#include "graph/interpreter.h"

#include <string.h>

enum { TINY_ELEMENTS = 64 };

typedef SW_VEC(sw_feed) feeds;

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

static sw_status feed_input(const sw_folder *folder, sw_arena *scratch, const sw_node *input, sw_feed *feed) {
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
    return sw_error(SW_INVALID,
                    "depends on the values of the model's input '%s', and training needs it fixed; make it "
                    "a constant of the model, and export that again",
                    folder->model->inputs.items[feed->index].name);
}

// Feeds only what the node needs, so that no other weight is loaded.
static sw_status find_feeds(const sw_folder *folder, sw_arena *scratch, const sw_node *node, feeds *found) {
    bool *needed = SW_NEW(scratch, bool, node->id + 1);
    needed[node->id] = true;
    for (int id = node->id; id >= 0; id--) {
        const sw_node *next = folder->graph->nodes.items[id];
        for (int i = 0; needed[id] && i < next->input_count; i++)
            needed[next->inputs[i]->id] = true;
        if (needed[id] && sw_is(next, SW_OP_INPUT)) {
            sw_feed feed;
            SW_TRY(feed_input(folder, scratch, next, &feed));
            SW_PUSH(scratch, found, feed);
        }
    }
    return SW_OK;
}

static sw_status evaluate(sw_folder *folder, sw_arena *scratch, sw_node *node, sw_tensor *value) {
    feeds found = {0};
    if (sw_dependence_of(folder, node) != SW_FROM_CONSTANTS)
        SW_TRY(find_feeds(folder, scratch, node, &found));
    sw_tensor result;
    SW_TRY(sw_evaluate(scratch, folder->graph, &node, 1, found.items, found.count, &result));
    SW_TRY(sw_tensor_create(folder->graph->arena, result.type, value));
    if (sw_type_bytes(&result.type) > 0)
        memcpy(value->data, result.data, sw_type_bytes(&result.type));
    return SW_OK;
}

sw_status sw_fold_value(sw_folder *folder, sw_node *node, sw_tensor *value) {
    if (sw_is(node, SW_OP_CONSTANT)) {
        *value = (sw_tensor){node->type, (void *)node->attrs->data};
        return SW_OK;
    }
    sw_arena *scratch = sw_arena_create();
    sw_status status = evaluate(folder, scratch, node, value);
    sw_arena_destroy(scratch);
    return status;
}

sw_status sw_fold_decision(sw_folder *folder, sw_node *node, sw_tensor *value) {
    if (folder->request->training && sw_dependence_of(folder, node) == SW_FROM_PARAMETERS)
        return sw_error(SW_INVALID, "depends on weights that train, and training needs it fixed; choose with "
                                    "torch.where, and export the model again");
    return sw_fold_value(folder, node, value);
}

static const sw_node *viewed(const sw_node *node) {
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
    const sw_node *base = viewed(node);
    if (sw_is(base, SW_OP_FILL)) {
        *result = sw_dtype_is_float(node->type.dtype)
                      ? sw_fill(graph, node->type, base->attrs->real)
                      : sw_fill_integer(graph, node->type, base->attrs->integer);
    } else if (sw_shape_size(&node->type.shape) <= TINY_ELEMENTS && !sw_is(node, SW_OP_BROADCAST)) {
        sw_tensor value;
        SW_TRY(sw_fold_value(folder, node, &value));
        *result = sw_literal(graph, &value);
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
