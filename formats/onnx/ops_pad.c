// Padding and cropping.
#include "base/numbers.h"
#include "formats/onnx/layers.h"

#include <inttypes.h>

typedef enum { CONSTANT, REFLECT, EDGE, WRAP } pad_mode;

// The axes that the setting at `input`, or else the attribute, lists. All of them by default.
static sw_status listed_axes(const sw_onnx_call *call, int input, sw_shape *list) {
    int rank = call->in[0]->type.shape.rank;
    sw_axes axes;
    *list = sw_identity_order(rank);
    SW_TRY(sw_onnx_short_list(call, input, "axes", list));
    return sw_onnx_axes(list, rank, &axes);
}

static sw_status read_pads(const sw_onnx_call *call, sw_shape *before, sw_shape *after) {
    const sw_shape *shape = &call->in[0]->type.shape;
    *before = *after = (sw_shape){.rank = shape->rank};
    sw_shape list;
    const sw_tensor *pads;
    SW_TRY(listed_axes(call, 3, &list));
    SW_TRY(sw_onnx_list(call, 1, "pads", &pads));
    SW_TRY(sw_onnx_check_length("pads", sw_shape_size(&pads->type.shape), 2 * list.rank));
    for (int i = 0; i < list.rank; i++) {
        int64_t axis = list.dims[i];
        before->dims[axis] = sw_tensor_integer(pads, i);
        after->dims[axis] = sw_tensor_integer(pads, list.rank + i);
        SW_TRY(sw_onnx_check_range("pads", before->dims[axis], -INT32_MAX));
        SW_TRY(sw_onnx_check_range("pads", after->dims[axis], -INT32_MAX));
        if (shape->dims[axis] + before->dims[axis] + after->dims[axis] < 0)
            return sw_error(SW_INVALID, "pads crops more than the %" PRId64 " elements of axis %" PRId64,
                            shape->dims[axis], axis);
    }
    return SW_OK;
}

// Adds zeros where a pad is positive, and then crops where it is negative.
static sw_node *pad_or_crop(sw_graph *graph, sw_node *x, sw_shape before, sw_shape after) {
    if (!x)
        return NULL;
    sw_shape shape = x->type.shape, starts = {.rank = shape.rank};
    for (int i = 0; i < shape.rank; i++) {
        starts.dims[i] = sw_max(-before.dims[i], 0);
        shape.dims[i] += before.dims[i] + after.dims[i];
        before.dims[i] = sw_max(before.dims[i], 0);
        after.dims[i] = sw_max(after.dims[i], 0);
    }
    return sw_slice(graph, sw_pad(graph, x, before, after), starts, sw_onnx_filled(shape.rank, 1), shape);
}

static sw_node *pad_with(sw_graph *graph, sw_node *x, sw_shape before, sw_shape after, sw_node *value) {
    sw_node *padded = pad_or_crop(graph, x, before, after);
    if (!padded || !value || sw_onnx_is_zero(value))
        return padded;
    sw_node *inside =
        pad_or_crop(graph, sw_fill_integer(graph, (sw_type){SW_BOOL, x->type.shape}, true), before, after);
    return sw_select(graph, inside, padded, sw_reshape(graph, value, (sw_shape){0}));
}

// Reflects or wraps any number of times.
static sw_node *extend_by_gather(sw_graph *graph, sw_node *x, int axis, int64_t before, int64_t after,
                                 pad_mode mode) {
    int64_t extent = x->type.shape.dims[axis], period = mode == WRAP ? extent : 2 * (extent - 1);
    sw_node *at = sw_iota(graph, (sw_type){SW_I64, SW_SHAPE(before + extent + after)});
    sw_node *periods = sw_fill_like(graph, at, (double)period);
    at = sw_binary(graph, SW_OP_REM, sw_shift(graph, at, (double)(period - before % period)), periods);
    if (mode == REFLECT)
        at = sw_binary(graph, SW_OP_MIN, at, sw_sub(graph, periods, at));
    return sw_take(graph, x, at, axis);
}

// The `count` elements that lie beyond one end of the axis.
static sw_node *margin(sw_graph *graph, sw_node *x, int axis, int64_t count, bool is_after, pad_mode mode) {
    int64_t extent = x->type.shape.dims[axis];
    if (mode == WRAP)
        return sw_slice_axis(graph, x, axis, is_after ? 0 : extent - count, count);
    if (mode == REFLECT)
        return sw_onnx_stride(graph, x, axis, is_after ? extent - 2 : count, -1, count);
    sw_shape shape = x->type.shape;
    shape.dims[axis] = count;
    return sw_broadcast(graph, sw_slice_axis(graph, x, axis, is_after ? extent - 1 : 0, 1), shape);
}

// Margins that are views of the operand cost no kernel, and their gradient needs no scatter.
static sw_node *extend(sw_graph *graph, sw_node *x, int axis, int64_t before, int64_t after, pad_mode mode) {
    if (!x || (!before && !after))
        return x;
    int64_t extent = x->type.shape.dims[axis];
    if (extent == 0)
        return sw_graph_fail(graph,
                             sw_error(SW_INVALID, "axis %d is empty, so only a constant can pad it", axis));
    mode = extent == 1 ? EDGE : mode;
    if (mode != EDGE && sw_max(before, after) > extent - (mode == REFLECT))
        return extend_by_gather(graph, x, axis, before, after, mode);
    sw_node *parts[3];
    int count = 0;
    if (before)
        parts[count++] = margin(graph, x, axis, before, false, mode);
    parts[count++] = x;
    if (after)
        parts[count++] = margin(graph, x, axis, after, true, mode);
    return sw_concat(graph, parts, count, axis);
}

static sw_status lower_pad(sw_onnx_call *call) {
    static const char *const modes[] = {"constant", "reflect", "edge", "wrap", NULL};
    sw_graph *graph = call->graph;
    sw_node *x = call->in[0];
    int mode;
    sw_shape before, after;
    SW_TRY(sw_onnx_choice(call, "mode", modes, &mode));
    SW_TRY(read_pads(call, &before, &after));
    if (mode == CONSTANT) {
        SW_TRY(sw_onnx_check_scalar(call, 2));
        return sw_onnx_yield(call, pad_with(graph, x, before, after, call->in[2]));
    }
    for (int i = 0; i < before.rank; i++) {
        x = sw_onnx_pad_axis(graph, x, i, sw_min(before.dims[i], 0), sw_min(after.dims[i], 0));
        x = extend(graph, x, i, sw_max(before.dims[i], 0), sw_max(after.dims[i], 0), (pad_mode)mode);
    }
    return sw_onnx_yield(call, x);
}

static sw_status lower_center_crop_pad(sw_onnx_call *call) {
    const sw_shape *from = &call->in[0]->type.shape;
    sw_shape list, wanted = {0}, before = {.rank = from->rank}, after = before;
    SW_TRY(listed_axes(call, SW_NO_INPUT, &list));
    SW_TRY(sw_onnx_short_list(call, 1, "shape", &wanted));
    SW_TRY(sw_onnx_check_length("shape", wanted.rank, list.rank));
    for (int i = 0; i < list.rank; i++) {
        SW_TRY(sw_onnx_check_range("shape", wanted.dims[i], 0));
        int64_t axis = list.dims[i], growth = wanted.dims[i] - from->dims[axis];
        before.dims[axis] = growth / 2;
        after.dims[axis] = growth - growth / 2;
    }
    return sw_onnx_yield(call, pad_or_crop(call->graph, call->in[0], before, after));
}

const sw_onnx_op sw_onnx_pad_ops[] = {
    {"CenterCropPad", lower_center_crop_pad, 2, .attributes = "axes:ints", .settings = SW_LATER_INPUTS},
    {"Pad", lower_pad, 2, 2, "mode:string", .settings = SW_INPUT(1) | SW_INPUT(3)},
    {0},
};
