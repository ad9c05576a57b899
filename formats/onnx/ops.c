#include "formats/onnx/ops.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>

const sw_onnx_value *sw_onnx_made_by(const sw_onnx_value *value, const char *op) {
    return value && value->maker && strcmp(value->maker->op, op) == 0 ? value->operands : NULL;
}

const sw_onnx_attribute *sw_onnx_find(const sw_onnx_call *call, const char *name) {
    for (int i = 0; i < call->node->attributes.count; i++)
        if (strcmp(call->node->attributes.items[i].name, name) == 0)
            return &call->node->attributes.items[i];
    return NULL;
}

int64_t sw_onnx_int(const sw_onnx_call *call, const char *name, int64_t fallback) {
    const sw_onnx_attribute *attribute = sw_onnx_find(call, name);
    return attribute ? sw_tensor_integer(&attribute->value, 0) : fallback;
}

double sw_onnx_float(const sw_onnx_call *call, const char *name, double fallback) {
    const sw_onnx_attribute *attribute = sw_onnx_find(call, name);
    return attribute ? sw_tensor_real(&attribute->value, 0) : fallback;
}

sw_status sw_onnx_choice(const sw_onnx_call *call, const char *name, const char *const *choices,
                         int *choice) {
    const sw_onnx_attribute *attribute = sw_onnx_find(call, name);
    const char *given = attribute ? attribute->text : choices[0];
    for (*choice = 0; choices[*choice]; ++*choice)
        if (strcmp(choices[*choice], given) == 0)
            return SW_OK;
    sw_text expected = sw_text_in(call->graph->arena);
    for (int i = 0; choices[i]; i++)
        sw_text_add(&expected, "%s'%s'", i ? " or " : "", choices[i]);
    return sw_error(SW_INVALID, "%s '%s' is not supported, expected %s", name, given, expected.chars);
}

sw_status sw_onnx_list(const sw_onnx_call *call, int input, const char *name, const sw_tensor **list) {
    const sw_onnx_attribute *attribute = sw_onnx_find(call, name);
    *list = attribute ? &attribute->value : NULL;
    if (input == SW_NO_INPUT || !call->in[input])
        return SW_OK;
    if (attribute)
        return sw_error(SW_INVALID, "%s is both an input and an attribute, expected one of them", name);
    *list = &call->settings[input];
    const sw_type *type = &(*list)->type;
    if (sw_dtype_is_float(type->dtype) || type->shape.rank > 1)
        return sw_error(SW_INVALID, "%s is %s, expected a list of integers", name, sw_type_text(type).chars);
    return SW_OK;
}

sw_status sw_onnx_short_list(const sw_onnx_call *call, int input, const char *name, sw_shape *list) {
    const sw_tensor *values;
    SW_TRY(sw_onnx_list(call, input, name, &values));
    if (!values)
        return SW_OK;
    int64_t count = sw_shape_size(&values->type.shape);
    if (count > SW_MAX_RANK)
        return sw_error(SW_INVALID, "%s has %" PRId64 " entries, expected at most %d", name, count,
                        SW_MAX_RANK);
    list->rank = (int)count;
    for (int i = 0; i < list->rank; i++)
        list->dims[i] = sw_tensor_integer(values, i);
    return SW_OK;
}

sw_status sw_onnx_check_scalar(const sw_onnx_call *call, int input) {
    const sw_node *node = call->in[input];
    if (!node || sw_shape_size(&node->type.shape) == 1)
        return SW_OK;
    return sw_error(SW_INVALID, "its input '%s' is %s, expected one number", call->node->inputs[input],
                    sw_type_text(&node->type).chars);
}

sw_status sw_onnx_axis(int64_t given, int rank, int *axis) {
    *axis = 0;
    if (given < -rank || given >= rank)
        return sw_error(SW_INVALID, "axis %" PRId64 " is out of range for a tensor of %d axes", given, rank);
    *axis = (int)(given < 0 ? given + rank : given);
    return SW_OK;
}

sw_status sw_onnx_axes(sw_shape *list, int rank, sw_axes *axes) {
    *axes = 0;
    for (int i = 0; i < list->rank; i++) {
        int axis;
        SW_TRY(sw_onnx_axis(list->dims[i], rank, &axis));
        if (*axes & SW_AXIS(axis))
            return sw_error(SW_INVALID, "axis %d is listed twice, expected once", axis);
        *axes |= SW_AXIS(axis);
        list->dims[i] = axis;
    }
    return SW_OK;
}

sw_status sw_onnx_check_range(const char *name, int64_t value, int64_t least) {
    if (value >= least && value <= INT32_MAX)
        return SW_OK;
    return sw_error(SW_INVALID, "%s has the value %" PRId64 ", expected %" PRId64 " to %d", name, value,
                    least, INT32_MAX);
}

sw_status sw_onnx_check_rank(int rank) {
    if (rank <= SW_MAX_RANK)
        return SW_OK;
    return sw_error(SW_INVALID, "needs a tensor of %d axes, expected at most %d", rank, SW_MAX_RANK);
}

sw_status sw_onnx_check_float(const sw_node *x) {
    if (sw_dtype_is_float(x->type.dtype))
        return SW_OK;
    return sw_error(SW_INVALID, "its operand is %s, expected floats; cast it first",
                    sw_type_text(&x->type).chars);
}

sw_node *sw_onnx_unsqueeze(sw_graph *graph, sw_node *x, int axis) {
    if (!x)
        return NULL;
    sw_shape shape = x->type.shape;
    sw_status status = sw_onnx_check_rank(shape.rank + 1);
    if (status)
        return sw_graph_fail(graph, status);
    for (int i = shape.rank++; i > axis; i--)
        shape.dims[i] = shape.dims[i - 1];
    shape.dims[axis] = 1;
    return sw_reshape(graph, x, shape);
}

sw_node *sw_onnx_squeeze(sw_graph *graph, sw_node *x, sw_axes axes) {
    if (!x)
        return NULL;
    sw_shape shape = {0};
    for (int i = 0; i < x->type.shape.rank; i++)
        if (!(axes & SW_AXIS(i)))
            shape.dims[shape.rank++] = x->type.shape.dims[i];
    return sw_reshape(graph, x, shape);
}

sw_node *sw_onnx_scalar(sw_graph *graph, const sw_node *like, double value) {
    return like ? sw_fill(graph, (sw_type){.dtype = like->type.dtype}, value) : NULL;
}

sw_node *sw_onnx_per_channel(sw_graph *graph, sw_node *values, int64_t channels, int rank) {
    sw_shape shape = {rank - 1, {channels, 1, 1, 1, 1, 1, 1, 1}};
    return sw_reshape(graph, values, shape);
}

void sw_onnx_widen(sw_graph *graph, sw_node **nodes, int count) {
    bool are_mixed = false;
    for (int i = 0; i < count; i++) {
        if (sw_dtype_is_float(nodes[i]->type.dtype) || nodes[i]->type.dtype == SW_BOOL)
            return;
        are_mixed |= nodes[i]->type.dtype != nodes[0]->type.dtype;
    }
    for (int i = 0; are_mixed && i < count; i++)
        nodes[i] = sw_cast(graph, nodes[i], SW_I64);
}

bool sw_onnx_is_zero(const sw_node *node) {
    return sw_is(node, SW_OP_FILL) && node->attrs->real == 0 && node->attrs->integer == 0;
}

int64_t sw_onnx_extent(const sw_shape *shape, int first, int end) {
    sw_shape part = {0};
    for (int i = first; i < end; i++)
        part.dims[part.rank++] = shape->dims[i];
    return sw_shape_size(&part);
}

sw_status sw_onnx_check_length(const char *name, int64_t found, int expected) {
    if (found == expected)
        return SW_OK;
    return sw_error(SW_INVALID, "%s has %" PRId64 " entries, expected %d", name, found, expected);
}

sw_shape sw_onnx_filled(int rank, int64_t value) {
    sw_shape list = {.rank = rank};
    for (int i = 0; i < rank; i++)
        list.dims[i] = value;
    return list;
}
