#include "formats/onnx/custom.h"

#include "base/text.h"

#include <string.h>

typedef struct {
    sw_onnx_op row; // first, so that the lowering can cast to this
    const sw_custom_op *op;
    const sw_onnx_document *document;
} custom_row;

static sw_status check_attributes(const sw_onnx_call *call, const sw_custom_op *op) {
    for (int i = 0; i < call->node->attributes.count; i++) {
        const char *name = call->node->attributes.items[i].name;
        bool is_listed = false;
        for (int j = 0; j < op->attributes.count; j++)
            is_listed |= !strcmp(op->attributes.items[j], name);
        if (!is_listed)
            return sw_error(SW_INVALID,
                            "the function would not get its attribute '%s'; list that in "
                            "model.custom_ops.%s.attributes",
                            name, op->name);
    }
    return SW_OK;
}

static sw_status add_attribute(const sw_onnx_call *call, const char *name, sw_nodes *operands) {
    const sw_onnx_attribute *attribute = sw_onnx_find(call, name);
    if (!attribute)
        return sw_error(SW_INVALID, "has no attribute '%s', which the job lists for it", name);
    sw_tensor value = attribute->value;
    if (attribute->text)
        value = (sw_tensor){{SW_U8, SW_SHAPE((int64_t)strlen(attribute->text) + 1)}, (void *)attribute->text};
    if (!value.data)
        return sw_error(SW_INVALID, "its attribute '%s' holds no numbers, text or tensor", name);
    SW_PUSH(call->graph->arena, operands, sw_literal(call->graph, &value));
    return sw_graph_take_error(call->graph);
}

// The job's word, else the file's, else the first input's type.
static sw_custom_output wanted_output(const custom_row *row, const sw_onnx_node *node, int index) {
    if (row->op->outputs.count)
        return row->op->outputs.items[index];
    const sw_type *declared = sw_map_get_name(&row->document->declared, node->outputs[index]);
    if (!declared)
        return (sw_custom_output){.like = 0, .dtype = -1};
    return (sw_custom_output){declared->shape.rank < 0 ? 0 : -1, declared->shape, (int)declared->dtype};
}

static sw_status find_output_type(const sw_onnx_call *call, int index, sw_type *type) {
    const custom_row *row = (const custom_row *)call->op;
    sw_custom_output wanted = wanted_output(row, call->node, index);
    if (wanted.like >= call->node->input_count)
        return sw_error(SW_INVALID, "output %d is to be like input %d, and the inputs count from 0 to %d",
                        index, wanted.like, call->node->input_count - 1);
    *type = wanted.like >= 0 ? call->in[wanted.like]->type : (sw_type){SW_F32, wanted.shape};
    type->dtype = wanted.dtype >= 0 ? sw_onnx_computed((sw_dtype)wanted.dtype) : type->dtype;
    const sw_shape *first = &call->in[0]->type.shape;
    for (int axis = 0; axis < type->shape.rank; axis++) {
        if (type->shape.dims[axis] != SW_FREE_EXTENT)
            continue;
        if (axis >= first->rank)
            return sw_error(
                SW_INVALID,
                "axis %d of output %d has no fixed extent, and the first input is only %s; give the "
                "shape in model.custom_ops.%s.outputs",
                axis, index, sw_shape_text(first).chars, row->op->name);
        type->shape.dims[axis] = first->dims[axis];
    }
    return SW_OK;
}

static sw_status lower_custom(sw_onnx_call *call) {
    const sw_custom_op *op = ((const custom_row *)call->op)->op;
    sw_arena *arena = call->graph->arena;
    int count = call->node->output_count;
    if (op->outputs.count && op->outputs.count != count)
        return sw_error(SW_INVALID, "has %d outputs, and model.custom_ops.%s.outputs describes %d", count,
                        op->name, op->outputs.count);
    SW_TRY(check_attributes(call, op));
    sw_nodes operands = {0};
    for (int i = 0; i < call->node->input_count; i++)
        SW_PUSH(arena, &operands, call->in[i]);
    for (int i = 0; i < op->attributes.count; i++)
        SW_TRY(add_attribute(call, op->attributes.items[i], &operands));
    sw_type *types = SW_NEW(arena, sw_type, count);
    for (int i = 0; i < count; i++)
        SW_TRY(find_output_type(call, i, &types[i]));
    sw_build_custom(call->graph, op, &operands, types, count, call->out);
    return SW_OK;
}

bool sw_onnx_is_custom(const sw_custom_op *op, const sw_onnx_node *node) {
    const char *dot = strrchr(node->op, '.');
    return !strcmp(op->name, node->op) || (dot && !strcmp(op->name, dot + 1));
}

const sw_onnx_op *sw_onnx_custom_row(sw_arena *arena, const sw_custom_ops *ops,
                                     const sw_onnx_document *document, const sw_onnx_node *node) {
    const sw_custom_op *op = NULL;
    for (int i = 0; i < ops->count; i++)
        if (op ? !strcmp(ops->items[i].name, node->op) : sw_onnx_is_custom(&ops->items[i], node))
            op = &ops->items[i];
    if (!op)
        return NULL;
    sw_text attributes = sw_text_in(arena);
    for (int i = 0; i < node->attributes.count; i++)
        sw_text_add(&attributes, "%s:%s ", node->attributes.items[i].name, node->attributes.items[i].kind);
    custom_row *made = SW_NEW(arena, custom_row, 1);
    *made =
        (custom_row){{node->op, lower_custom, 1, SW_VARIADIC, .attributes = attributes.chars}, op, document};
    return &made->row;
}
