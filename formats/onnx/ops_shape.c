// Views of one tensor.
#include "base/numbers.h"
#include "formats/onnx/ops.h"

#include <inttypes.h>

static sw_status cannot_reshape(const sw_shape *from, const sw_shape *wanted) {
    return sw_error(
        SW_INVALID,
        "cannot reshape %s to %s; if the export froze the batch size there, export the model "
        "again with dynamic_shapes (dynamic_axes for the TorchScript exporter) and optimize=False",
        sw_shape_text(from).chars, sw_shape_text(wanted).chars);
}

static sw_status lower_reshape(sw_onnx_call *call) {
    const sw_shape *from = &call->in[0]->type.shape;
    sw_shape wanted = {0};
    SW_TRY(sw_onnx_short_list(call, 1, "shape", &wanted));
    sw_shape shape = wanted;
    int inferred = -1;
    for (int i = 0; i < shape.rank; i++) {
        if (shape.dims[i] == 0 && !sw_onnx_int(call, "allowzero", 0))
            shape.dims[i] = i < from->rank ? from->dims[i] : -1;
        else if (shape.dims[i] == -1 && inferred < 0)
            shape.dims[inferred = i] = 1;
    }
    SW_TRY(sw_shape_check(&shape));
    if (inferred >= 0 && sw_shape_size(&shape) > 0)
        shape.dims[inferred] = sw_shape_size(from) / sw_shape_size(&shape);
    if (sw_shape_size(&shape) != sw_shape_size(from))
        return cannot_reshape(from, &wanted);
    return sw_onnx_yield(call, sw_reshape(call->graph, call->in[0], shape));
}

static sw_status lower_flatten(sw_onnx_call *call) {
    const sw_shape *from = &call->in[0]->type.shape;
    int64_t given = sw_onnx_int(call, "axis", 1);
    int axis = from->rank;
    if (given != from->rank)
        SW_TRY(sw_onnx_axis(given, from->rank, &axis));
    sw_shape shape = SW_SHAPE(sw_onnx_extent(from, 0, axis), sw_onnx_extent(from, axis, from->rank));
    return sw_onnx_yield(call, sw_reshape(call->graph, call->in[0], shape));
}

static sw_status lower_squeeze(sw_onnx_call *call) {
    const sw_shape *from = &call->in[0]->type.shape;
    sw_shape list = {0};
    for (int i = 0; i < from->rank; i++)
        if (from->dims[i] == 1)
            list.dims[list.rank++] = i;
    sw_axes axes;
    SW_TRY(sw_onnx_short_list(call, 1, "axes", &list));
    SW_TRY(sw_onnx_axes(&list, from->rank, &axes));
    for (int i = 0; i < list.rank; i++)
        if (from->dims[list.dims[i]] != 1 && call->is_from_pytorch) // whose squeeze(axis) leaves it alone
            axes &= ~SW_AXIS(list.dims[i]);
        else if (from->dims[list.dims[i]] != 1)
            return sw_error(SW_INVALID, "cannot squeeze axis %" PRId64 " of %s, expected an extent of 1",
                            list.dims[i], sw_shape_text(from).chars);
    return sw_onnx_yield(call, sw_onnx_squeeze(call->graph, call->in[0], axes));
}

static sw_status lower_unsqueeze(sw_onnx_call *call) {
    const sw_shape *from = &call->in[0]->type.shape;
    sw_shape list = {0};
    SW_TRY(sw_onnx_short_list(call, 1, "axes", &list));
    sw_shape shape = {.rank = from->rank + list.rank};
    sw_axes axes;
    SW_TRY(sw_onnx_check_rank(shape.rank));
    SW_TRY(sw_onnx_axes(&list, shape.rank, &axes));
    for (int i = 0, next = 0; i < shape.rank; i++)
        shape.dims[i] = axes & SW_AXIS(i) ? 1 : from->dims[next++];
    return sw_onnx_yield(call, sw_reshape(call->graph, call->in[0], shape));
}

static sw_status lower_transpose(sw_onnx_call *call) {
    int rank = call->in[0]->type.shape.rank;
    sw_shape order = {.rank = rank};
    for (int i = 0; i < rank; i++)
        order.dims[i] = rank - 1 - i;
    sw_axes axes;
    SW_TRY(sw_onnx_short_list(call, SW_NO_INPUT, "perm", &order));
    SW_TRY(sw_onnx_check_length("perm", order.rank, rank));
    SW_TRY(sw_onnx_axes(&order, rank, &axes));
    return sw_onnx_yield(call, sw_transpose(call->graph, call->in[0], order));
}

// The operand and the shape broadcast against each other.
static sw_status lower_expand(sw_onnx_call *call) {
    const sw_shape *from = &call->in[0]->type.shape;
    sw_shape wanted = {0};
    SW_TRY(sw_onnx_short_list(call, 1, "shape", &wanted));
    sw_shape shape = {.rank = (int)sw_max(from->rank, wanted.rank)};
    for (int i = 1; i <= shape.rank; i++) {
        int64_t own = i <= from->rank ? from->dims[from->rank - i] : 1;
        int64_t other = i <= wanted.rank ? wanted.dims[wanted.rank - i] : 1;
        shape.dims[shape.rank - i] = other == 1 ? own : other;
    }
    return sw_onnx_yield(call, sw_broadcast(call->graph, call->in[0], shape));
}

static sw_node *repeat(sw_graph *graph, sw_node *x, int axis, int64_t times) {
    sw_node *single = sw_onnx_unsqueeze(graph, x, axis);
    if (!single)
        return NULL;
    sw_shape copies = single->type.shape, merged = x->type.shape;
    copies.dims[axis] = times;
    sw_node *repeated = sw_broadcast(graph, single, copies);
    if (!repeated)
        return NULL;
    merged.dims[axis] *= times;
    return sw_reshape(graph, repeated, merged);
}

static sw_status lower_tile(sw_onnx_call *call) {
    sw_node *x = call->in[0];
    sw_shape repeats = {0};
    SW_TRY(sw_onnx_short_list(call, 1, "repeats", &repeats));
    SW_TRY(sw_onnx_check_length("repeats", repeats.rank, x->type.shape.rank));
    for (int axis = 0; axis < repeats.rank; axis++)
        if (repeats.dims[axis] != 1)
            x = repeat(call->graph, x, axis, repeats.dims[axis]);
    return sw_onnx_yield(call, x);
}

typedef struct {
    int64_t start, step, count;
} run;

// Python's rule, except that a start before the axis moves to its first element, also going backward.
static run clamp_run(int64_t start, int64_t end, int64_t step, int64_t extent) {
    int64_t last = step > 0 ? extent : extent - 1;
    start = sw_min(sw_max(start < 0 ? start + extent : start, 0), last);
    end = sw_min(sw_max(end < 0 ? end + extent : end, step > 0 ? 0 : -1), last);
    int64_t distance = step > 0 ? end - start : start - end;
    if (distance <= 0)
        return (run){0, 1, 0};
    int64_t stride = step > 0 ? sw_min(step, distance) : -sw_max(step, -distance);
    int64_t count = sw_ceil_div(distance, stride);
    return (run){start, count > 1 ? step : 1, count};
}

static sw_status lower_slice(sw_onnx_call *call) {
    sw_shape shape = call->in[0]->type.shape, starts = {0}, ends = {0};
    SW_TRY(sw_onnx_short_list(call, 1, "starts", &starts));
    SW_TRY(sw_onnx_short_list(call, 2, "ends", &ends));
    sw_shape list = sw_identity_order(starts.rank), steps = sw_onnx_filled(starts.rank, 1);
    sw_axes axes;
    SW_TRY(sw_onnx_short_list(call, 3, "axes", &list));
    SW_TRY(sw_onnx_short_list(call, 4, "steps", &steps));
    SW_TRY(sw_onnx_check_length("ends", ends.rank, starts.rank));
    SW_TRY(sw_onnx_check_length("axes", list.rank, starts.rank));
    SW_TRY(sw_onnx_check_length("steps", steps.rank, starts.rank));
    SW_TRY(sw_onnx_axes(&list, shape.rank, &axes));
    sw_shape all_starts = sw_onnx_filled(shape.rank, 0), all_steps = sw_onnx_filled(shape.rank, 1);
    for (int i = 0; i < list.rank; i++) {
        int64_t axis = list.dims[i];
        if (steps.dims[i] == 0)
            return sw_error(SW_INVALID, "its step along axis %" PRId64 " is 0, expected any other", axis);
        run taken = clamp_run(starts.dims[i], ends.dims[i], steps.dims[i], shape.dims[axis]);
        all_starts.dims[axis] = taken.start;
        all_steps.dims[axis] = taken.step;
        shape.dims[axis] = taken.count;
    }
    return sw_onnx_yield(call, sw_slice(call->graph, call->in[0], all_starts, all_steps, shape));
}

const sw_onnx_op sw_onnx_shape_ops[] = {
    {"Expand", lower_expand, 2, .settings = SW_LATER_INPUTS, .since = 8},
    {"Flatten", lower_flatten, 1, .attributes = "axis:int", .since = 1},
    {"Reshape", lower_reshape, 2, .attributes = "allowzero:int", .settings = SW_LATER_INPUTS, .since = 5},
    {"Slice", lower_slice, 3, 2, .settings = SW_LATER_INPUTS, .since = 10},
    {"Squeeze", lower_squeeze, 1, 1, "axes:ints", .settings = SW_LATER_INPUTS, .since = 1,
     .limits = "In a file from PyTorch, a listed axis whose extent is not 1 stays, as it does there."},
    {"Tile", lower_tile, 2, .settings = SW_LATER_INPUTS, .since = 6},
    {"Transpose", lower_transpose, 1, .attributes = "perm:ints", .since = 1},
    {"Unsqueeze", lower_unsqueeze, 1, 1, "axes:ints", .settings = SW_LATER_INPUTS, .since = 1},
    {0},
};
