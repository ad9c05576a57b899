// Splitting and joining. A sequence is a list of nodes; like an optional, it leaves no trace in the graph.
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

static const sw_nodes *sequence_of(const sw_onnx_call *call) {
    return call->values[0].sequence;
}

// An empty one, which is the node's first output.
static sw_nodes *yield_sequence(sw_onnx_call *call) {
    sw_nodes *sequence = SW_NEW(call->graph->arena, sw_nodes, 1);
    call->results[0].sequence = sequence;
    return sequence;
}

static sw_status lower_concat(sw_onnx_call *call) {
    return join(call, call->in, call->node->input_count);
}

static sw_status lower_concat_from_sequence(sw_onnx_call *call) {
    int count = sequence_of(call)->count;
    if (count == 0)
        return sw_error(SW_INVALID, "its sequence is empty, expected at least one tensor");
    sw_node **parts = sw_arena_copy(call->graph->arena, sequence_of(call)->items, count * sizeof(sw_node *));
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
    sw_nodes *parts = yield_sequence(call);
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
    sw_nodes *sequence = yield_sequence(call);
    for (int i = 0; i < call->node->input_count; i++)
        SW_PUSH(call->graph->arena, sequence, call->in[i]);
    return SW_OK;
}

// The setting at `input`, from the start and at most `last`, which is also the default.
static sw_status read_position(const sw_onnx_call *call, int input, int last, int *position) {
    int count = sequence_of(call)->count;
    SW_TRY(sw_onnx_check_scalar(call, input));
    int64_t given = call->in[input] ? sw_tensor_integer(&call->settings[input], 0) : last;
    if (given < -count || given > last)
        return sw_error(SW_INVALID, "position %" PRId64 " is out of range for a sequence of %d", given,
                        count);
    *position = (int)(given < 0 ? given + count : given);
    return SW_OK;
}

static sw_status lower_sequence_at(sw_onnx_call *call) {
    int position = 0;
    SW_TRY(read_position(call, 1, sequence_of(call)->count - 1, &position));
    return sw_onnx_yield(call, sequence_of(call)->items[position]);
}

// A copy of the sequence, with `added`, or else without its own tensor, at that position.
static void yield_changed(sw_onnx_call *call, int position, sw_node *added) {
    const sw_nodes *old = sequence_of(call);
    sw_nodes *changed = yield_sequence(call);
    changed->count = changed->capacity = old->count + (added ? 1 : -1);
    changed->items = SW_NEW(call->graph->arena, sw_node *, changed->count);
    for (int i = 0; i < changed->count; i++)
        changed->items[i] =
            added && i == position ? added : old->items[i < position ? i : i + old->count - changed->count];
}

static sw_status lower_sequence_insert(sw_onnx_call *call) {
    int position = 0;
    SW_TRY(read_position(call, 2, sequence_of(call)->count, &position));
    yield_changed(call, position, call->in[1]);
    return SW_OK;
}

static sw_status lower_sequence_erase(sw_onnx_call *call) {
    int position = 0;
    SW_TRY(read_position(call, 1, sequence_of(call)->count - 1, &position));
    yield_changed(call, position, NULL);
    return SW_OK;
}

static bool has_element(const sw_onnx_call *call) {
    return call->in[0] || sequence_of(call);
}

static sw_status lower_optional(sw_onnx_call *call) {
    call->results[0] = (sw_onnx_value){call->in[0], sequence_of(call), .is_none = !has_element(call)};
    return SW_OK;
}

static sw_status lower_get_element(sw_onnx_call *call) {
    return has_element(call) ? lower_optional(call)
                             : sw_error(SW_INVALID, "its optional is empty, expected an element");
}

static sw_status lower_has_element(sw_onnx_call *call) {
    return sw_onnx_yield(call, sw_fill_integer(call->graph, (sw_type){.dtype = SW_BOOL}, has_element(call)));
}

static sw_status lower_sequence_length(sw_onnx_call *call) {
    return sw_onnx_yield(call,
                         sw_fill_integer(call->graph, (sw_type){.dtype = SW_I64}, sequence_of(call)->count));
}

const sw_onnx_op sw_onnx_list_ops[] = {
    {"Concat", lower_concat, 1, SW_VARIADIC, .attributes = "axis:int", .since = 4},
    {"ConcatFromSequence", lower_concat_from_sequence, 1, 0, "axis:int new_axis:int", .takes_sequence = true},
    {"Optional", lower_optional, 0, 1, "type:type", .takes_any = true},
    {"OptionalGetElement", lower_get_element, 1, .takes_any = true},
    {"OptionalHasElement", lower_has_element, 0, 1, .takes_any = true},
    {"SequenceAt", lower_sequence_at, 2, .settings = SW_LATER_INPUTS, .takes_sequence = true},
    {"SequenceConstruct", lower_sequence_construct, 1, .optional = SW_VARIADIC},
    {"SequenceEmpty", lower_sequence_construct, .attributes = "dtype:int"},
    {"SequenceErase", lower_sequence_erase, 1, 1, .settings = SW_LATER_INPUTS, .takes_sequence = true},
    {"SequenceInsert", lower_sequence_insert, 2, 1, .settings = SW_INPUT(2), .takes_sequence = true},
    {"SequenceLength", lower_sequence_length, 1, .takes_sequence = true},
    {"Split", lower_split, 1, 1, "axis:int num_outputs:int split:ints", .settings = SW_LATER_INPUTS,
     .since = 2},
    {"SplitToSequence", lower_split_to_sequence, 1, 1, "axis:int keepdims:int", .settings = SW_LATER_INPUTS},
    {0},
};
