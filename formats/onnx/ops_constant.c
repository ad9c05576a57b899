// Ops whose results are known at import. Patterns stay symbolic, so their size costs no memory.
#include "base/numbers.h"
#include "formats/onnx/ops.h"

#include <math.h>

static sw_status lower_constant(sw_onnx_call *call) {
    if (call->node->attributes.count != 1)
        return sw_error(SW_INVALID, "has %d values, expected 1", call->node->attributes.count);
    return sw_onnx_yield(call, sw_literal(call->graph, &call->node->attributes.items[0].value));
}

static sw_status lower_constant_of_shape(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_shape shape = {0};
    SW_TRY(sw_onnx_short_list(call, 0, "shape", &shape));
    const sw_onnx_attribute *given = sw_onnx_find(call, "value");
    if (!given)
        return sw_onnx_yield(call, sw_fill(graph, (sw_type){SW_F32, shape}, 0));
    sw_node *value = sw_reshape(graph, sw_literal(graph, &given->value), (sw_shape){0});
    return sw_onnx_yield(call, sw_broadcast(graph, value, shape));
}

static sw_status range_length(const sw_tensor *settings, int64_t *length) {
    double start = sw_tensor_real(&settings[0], 0), limit = sw_tensor_real(&settings[1], 0);
    double delta = sw_tensor_real(&settings[2], 0), steps = ceil((limit - start) / delta);
    bool is_exact = sw_dtype_is_float(settings[0].type.dtype) || fmax(fabs(start), fabs(limit)) <= 0x1p52;
    if (delta == 0 || !(steps <= INT32_MAX) || !is_exact)
        return sw_error(SW_INVALID,
                        "runs from %g to %g in steps of %g, expected at most %d elements, below 2^52", start,
                        limit, delta, INT32_MAX);
    *length = steps > 0 ? (int64_t)steps : 0;
    return SW_OK;
}

static sw_status lower_range(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_node *scalars[3];
    for (int i = 0; i < 3; i++) {
        SW_TRY(sw_onnx_check_scalar(call, i));
        scalars[i] = sw_reshape(graph, sw_literal(graph, &call->settings[i]), (sw_shape){0});
    }
    SW_TRY(sw_graph_take_error(graph));
    int64_t length = 0;
    SW_TRY(range_length(call->settings, &length));
    sw_onnx_widen(graph, scalars, 3);
    sw_node *start = scalars[0], *delta = scalars[2];
    sw_type counter = {start->type.dtype == SW_I64 ? SW_I64 : SW_I32, SW_SHAPE(length)};
    sw_node *range = sw_cast(graph, sw_iota(graph, counter), start->type.dtype);
    if (sw_tensor_real(&call->settings[2], 0) != 1)
        range = sw_mul(graph, range, delta);
    if (sw_tensor_real(&call->settings[0], 0) != 0)
        range = sw_add(graph, range, start);
    return sw_onnx_yield(call, range);
}

static int clamp_axis(int64_t axis, int rank) {
    return (int)sw_max(0, sw_min(axis < 0 ? axis + rank : axis, rank));
}

static sw_status lower_shape(sw_onnx_call *call) {
    sw_shape *shape = &call->in[0]->type.shape;
    int start = clamp_axis(sw_onnx_int(call, "start", 0), shape->rank);
    int end = clamp_axis(sw_onnx_int(call, "end", shape->rank), shape->rank);
    sw_tensor extents = {{SW_I64, SW_SHAPE(sw_max(end - start, 0))}, shape->dims + start};
    return sw_onnx_yield(call, sw_literal(call->graph, &extents));
}

static sw_status lower_size(sw_onnx_call *call) {
    int64_t size = sw_shape_size(&call->in[0]->type.shape);
    return sw_onnx_yield(call, sw_fill_integer(call->graph, (sw_type){.dtype = SW_I64}, size));
}

const sw_onnx_op sw_onnx_constant_ops[] = {
    {"Constant", lower_constant,
     .attributes = "value:tensor value_float:float value_floats:floats value_int:int value_ints:ints",
     .since = 1},
    {"ConstantOfShape", lower_constant_of_shape, 1, .attributes = "value:tensor", .settings = SW_INPUT(0),
     .since = 9},
    {"Range", lower_range, 3, .attributes = "stash_type:int", .settings = SW_INPUT(0) | SW_LATER_INPUTS},
    {"Shape", lower_shape, 1, .attributes = "start:int end:int", .since = 1},
    {"Size", lower_size, .required = 1, .since = 1},
    {0},
};
