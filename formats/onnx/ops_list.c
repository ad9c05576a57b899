// Splitting and joining. A sequence is a list of nodes, and leaves no trace in the graph.
#include "base/numbers.h"
#include "formats/onnx/ops.h"

#include <inttypes.h>

static sw_status join(sw_onnx_call *call, sw_node **parts, int count) {
    int axis;
    if (!sw_onnx_find(call, "axis"))
        return sw_error(SW_INVALID, "the attribute axis is missing, and the op needs it");
    SW_TRY(sw_onnx_axis(sw_onnx_int(call, "axis", 0), parts[0]->type.shape.rank, &axis));
    sw_onnx_widen(call->graph, parts, count);
    return sw_onnx_yield(call, sw_concat(call->graph, parts, count, axis));
}

static sw_status lower_concat(sw_onnx_call *call) {
    return join(call, call->in, call->node->input_count);
}

static sw_status lower_concat_from_sequence(sw_onnx_call *call) {
    int count = call->sequence->count;
    if (count == 0)
        return sw_error(SW_INVALID, "its sequence is empty, expected at least one tensor");
    sw_node **parts = sw_arena_copy(call->graph->arena, call->sequence->items, count * sizeof(sw_node *));
    for (int i = 0; i < count && sw_onnx_int(call, "new_axis", 0); i++) {
        int axis;
        SW_TRY(sw_onnx_axis(sw_onnx_int(call, "axis", 0), parts[i]->type.shape.rank + 1, &axis));
        parts[i] = sw_onnx_unsqueeze(call->graph, parts[i], axis);
    }
    SW_TRY(sw_graph_take_error(call->graph));
    return join(call, parts, count);
}

static sw_status split_by_sizes(sw_onnx_call *call, int axis, const sw_tensor *sizes, sw_nodes *parts) {
    int64_t extent = call->in[0]->type.shape.dims[axis], start = 0, count = sw_shape_size(&sizes->type.shape);
    for (int64_t i = 0; i < count; i++) {
        int64_t size = sw_tensor_integer(sizes, i);
        if (size < 0 || size > extent - start)
            break;
        SW_PUSH(call->graph->arena, parts, sw_slice_axis(call->graph, call->in[0], axis, start, size));
        start += size;
    }
    if (parts->count == count && start == extent)
        return SW_OK;
    return sw_error(SW_INVALID, "the sizes in split do not add up to %" PRId64 ", the extent of axis %d",
                    extent, axis);
}

// The last parts are shorter where the axis runs out.
static void split_evenly(sw_onnx_call *call, int axis, int64_t size, int count, sw_nodes *parts) {
    int64_t extent = call->in[0]->type.shape.dims[axis], start = 0;
    for (int i = 0; i < count; i++) {
        int64_t taken = sw_min(size, extent - start);
        SW_PUSH(call->graph->arena, parts, sw_slice_axis(call->graph, call->in[0], axis, start, taken));
        start += taken;
    }
}

static sw_status lower_split(sw_onnx_call *call) {
    const sw_shape *shape = &call->in[0]->type.shape;
    int count = call->node->output_count, axis;
    const sw_tensor *sizes;
    SW_TRY(sw_onnx_axis(sw_onnx_int(call, "axis", 0), shape->rank, &axis));
    SW_TRY(sw_onnx_list(call, 1, "split", &sizes));
    int64_t declared = sizes ? sw_shape_size(&sizes->type.shape) : sw_onnx_int(call, "num_outputs", count);
    if (declared != count)
        return sw_error(SW_INVALID, "has %d outputs, expected %" PRId64, count, declared);
    sw_nodes parts = {0};
    if (sizes)
        SW_TRY(split_by_sizes(call, axis, sizes, &parts));
    else
        split_evenly(call, axis, sw_ceil_div(shape->dims[axis], count), count, &parts);
    for (int i = 0; i < parts.count; i++)
        call->out[i] = parts.items[i];
    return SW_OK;
}

static sw_status lower_split_to_sequence(sw_onnx_call *call) {
    const sw_shape *shape = &call->in[0]->type.shape;
    sw_nodes *parts = call->out_sequence = SW_NEW(call->graph->arena, sw_nodes, 1);
    int axis;
    const sw_tensor *sizes;
    SW_TRY(sw_onnx_axis(sw_onnx_int(call, "axis", 0), shape->rank, &axis));
    SW_TRY(sw_onnx_list(call, 1, "split", &sizes));
    if (sizes && sizes->type.shape.rank == 1)
        return split_by_sizes(call, axis, sizes, parts);
    int64_t size = sizes ? sw_tensor_integer(sizes, 0) : 1;
    SW_TRY(sw_onnx_check_range("split", size, 1));
    int64_t count = sw_ceil_div(shape->dims[axis], size);
    if (count > SW_ONNX_MAX_LIST)
        return sw_error(SW_INVALID, "makes %" PRId64 " tensors, expected at most %d", count,
                        SW_ONNX_MAX_LIST);
    split_evenly(call, axis, size, (int)count, parts);
    for (int i = 0; i < parts->count && !sizes && !sw_onnx_int(call, "keepdims", 1); i++)
        parts->items[i] = sw_onnx_squeeze(call->graph, parts->items[i], SW_AXIS(axis));
    return SW_OK;
}

static sw_status lower_sequence_construct(sw_onnx_call *call) {
    call->out_sequence = SW_NEW(call->graph->arena, sw_nodes, 1);
    for (int i = 0; i < call->node->input_count; i++)
        SW_PUSH(call->graph->arena, call->out_sequence, call->in[i]);
    return SW_OK;
}

static sw_status lower_sequence_at(sw_onnx_call *call) {
    SW_TRY(sw_onnx_check_scalar(call, 1));
    int64_t position = sw_tensor_integer(&call->settings[1], 0);
    int count = call->sequence->count;
    if (position < -count || position >= count)
        return sw_error(SW_INVALID, "position %" PRId64 " is out of range for a sequence of %d", position,
                        count);
    return sw_onnx_yield(call, call->sequence->items[position < 0 ? position + count : position]);
}

static sw_status lower_sequence_length(sw_onnx_call *call) {
    return sw_onnx_yield(call,
                         sw_fill_integer(call->graph, (sw_type){.dtype = SW_I64}, call->sequence->count));
}

const sw_onnx_op sw_onnx_list_ops[] = {
    {"Concat", lower_concat, 1, SW_VARIADIC, .attributes = "axis:int", .since = 4},
    {"ConcatFromSequence", lower_concat_from_sequence, 1, 0, "axis:int new_axis:int", .takes_sequence = true},
    {"SequenceAt", lower_sequence_at, 2, .settings = SW_LATER_INPUTS, .takes_sequence = true},
    {"SequenceConstruct", lower_sequence_construct, 1, .optional = SW_VARIADIC},
    {"SequenceLength", lower_sequence_length, 1, .takes_sequence = true},
    {"Split", lower_split, 1, 1, "axis:int num_outputs:int split:ints", .settings = SW_LATER_INPUTS,
     .since = 2},
    {"SplitToSequence", lower_split_to_sequence, 1, 1, "axis:int keepdims:int", .settings = SW_LATER_INPUTS},
    {0},
};
