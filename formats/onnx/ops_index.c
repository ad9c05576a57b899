// Ops that choose elements by their coordinates.
#include "base/numbers.h"
#include "formats/onnx/flat_rows.h"
#include "formats/onnx/math.h"
#include "formats/onnx/tuples.h"

#include <inttypes.h>

// One constant index makes a view.
static sw_status gather_one(sw_onnx_call *call, int axis) {
    sw_node *x = call->in[0], *index = call->in[1];
    int64_t position = index->attrs->integer, extent = x->type.shape.dims[axis];
    if (position < -extent || position >= extent)
        return sw_error(SW_INVALID, "index %" PRId64 " is out of range for axis %d of %s", position, axis,
                        sw_type_text(&x->type).chars);
    sw_node *row = sw_slice_axis(call->graph, x, axis, position < 0 ? position + extent : position, 1);
    return sw_onnx_yield(call,
                         index->type.shape.rank ? row : sw_onnx_squeeze(call->graph, row, SW_AXIS(axis)));
}

static sw_status gather_tuples(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_onnx_tuples tuples;
    SW_TRY(sw_onnx_read_tuples(call, &tuples));
    sw_node *positions = sw_broadcast(graph, tuples.positions, tuples.picked.grouped);
    sw_node *picked = sw_gather(graph, sw_onnx_group(graph, call->in[0], &tuples.data), positions, 1);
    return sw_onnx_yield(call, sw_onnx_ungroup(graph, picked, &tuples.picked));
}

static sw_status lower_gather(sw_onnx_call *call) {
    sw_node *x = call->in[0], *indices = call->in[1];
    const sw_shape *shape = &indices->type.shape;
    int axis;
    SW_TRY(sw_onnx_check_indices(call));
    SW_TRY(sw_onnx_axis(sw_onnx_int(call, "axis", 0), x->type.shape.rank, &axis));
    SW_TRY(sw_onnx_check_rank(x->type.shape.rank - 1 + shape->rank));
    if (sw_is(indices, SW_OP_FILL) && shape->rank <= 1 && sw_shape_size(shape) == 1)
        return gather_one(call, axis);
    bool has_tuples = false;
    if (axis == 0 && shape->rank < SW_MAX_RANK)
        SW_TRY(
            sw_onnx_unflatten_rows(call, sw_onnx_unsqueeze(call->graph, indices, shape->rank), &has_tuples));
    return has_tuples ? gather_tuples(call) : sw_onnx_yield(call, sw_take(call->graph, x, indices, axis));
}

static sw_status lower_gather_elements(sw_onnx_call *call) {
    sw_node *reached = NULL;
    int axis = 0;
    SW_TRY(sw_onnx_read_elements(call, &axis, &reached));
    return sw_onnx_yield(call, sw_gather(call->graph, reached, call->in[1], axis));
}

static sw_status lower_gather_nd(sw_onnx_call *call) {
    const sw_shape *shape = &call->in[1]->type.shape;
    SW_TRY(sw_onnx_check_indices(call));
    if (shape->rank > 0 && shape->dims[shape->rank - 1] == 1 && sw_onnx_int(call, "batch_dims", 0) == 0)
        SW_TRY(sw_onnx_unflatten_rows(call, call->in[1], &(bool){0}));
    return gather_tuples(call);
}

static sw_status lower_one_hot(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_shape shape = call->in[0]->type.shape;
    int axis;
    SW_TRY(sw_onnx_check_rank(++shape.rank));
    SW_TRY(sw_onnx_axis(sw_onnx_int(call, "axis", -1), shape.rank, &axis));
    SW_TRY(sw_onnx_check_scalar(call, 1));
    SW_TRY(sw_onnx_check_length("values", sw_shape_size(&call->in[2]->type.shape), 2));
    int64_t depth = sw_tensor_integer(&call->settings[1], 0);
    SW_TRY(sw_onnx_check_range("depth", depth, 1));
    sw_shape line = sw_onnx_filled(shape.rank, 1);
    line.dims[axis] = depth;
    sw_node *indices = sw_onnx_unsqueeze(graph, sw_onnx_from_start(graph, call->in[0], depth), axis);
    sw_node *is_on = sw_binary(graph, SW_OP_EQUAL, indices, sw_iota(graph, (sw_type){SW_I64, line}));
    sw_node *values = sw_reshape(graph, call->in[2], SW_SHAPE(2)),
            *off = sw_slice_axis(graph, values, 0, 0, 1);
    return sw_onnx_yield(call, sw_select(graph, is_on, sw_slice_axis(graph, values, 0, 1, 1), off));
}

// Reverses each sample's first elements along the time axis.
static sw_status lower_reverse_sequence(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    const sw_shape *shape = &call->in[0]->type.shape;
    int batch, time;
    SW_TRY(sw_onnx_axis(sw_onnx_int(call, "batch_axis", 1), shape->rank, &batch));
    SW_TRY(sw_onnx_axis(sw_onnx_int(call, "time_axis", 0), shape->rank, &time));
    SW_TRY(sw_onnx_check_indices(call));
    sw_node *lengths =
        sw_reshape(graph, sw_cast(graph, call->in[1], SW_I64), sw_shape_reduced(shape, ~SW_AXIS(batch)));
    sw_node *step = sw_coordinate(graph, (sw_type){SW_I64, *shape}, time);
    sw_node *mirrored = sw_sub(graph, sw_shift(graph, lengths, -1), step);
    sw_node *indices = sw_select(graph, sw_onnx_is_negative(graph, mirrored), step, mirrored);
    return sw_onnx_yield(call, sw_gather(graph, call->in[0], indices, time));
}

// Compares, in a matrix, each element's row + offset with its column; with `swaps`, the other way around.
static sw_status compare_with_diagonal(sw_onnx_call *call, int64_t offset, sw_opcode code, bool swaps,
                                       sw_node **result) {
    sw_graph *graph = call->graph;
    const sw_shape *shape = &call->in[0]->type.shape;
    int axis;
    SW_TRY(sw_onnx_axis(-2, shape->rank, &axis));
    int64_t rows = shape->dims[axis], columns = shape->dims[axis + 1];
    SW_TRY(sw_onnx_check_range("the sum of its rows and columns", rows + columns, 0));
    sw_type plane = {SW_I32, SW_SHAPE(rows, columns)};
    sw_node *diagonal = sw_coordinate(graph, plane, 0), *column = sw_coordinate(graph, plane, 1);
    diagonal = sw_shift(graph, diagonal, (double)sw_max(-rows, sw_min(offset, columns)));
    *result = sw_binary(graph, code, swaps ? column : diagonal, swaps ? diagonal : column);
    return SW_OK;
}

static sw_status lower_eye_like(sw_onnx_call *call) {
    sw_dtype dtype = call->in[0]->type.dtype;
    sw_node *is_on = NULL;
    SW_TRY(sw_onnx_check_length("its operand's shape", call->in[0]->type.shape.rank, 2));
    if (sw_onnx_find(call, "dtype"))
        SW_TRY(sw_onnx_dtype(sw_onnx_int(call, "dtype", 0), &dtype));
    SW_TRY(compare_with_diagonal(call, sw_onnx_int(call, "k", 0), SW_OP_EQUAL, false, &is_on));
    return sw_onnx_yield(call, sw_cast(call->graph, is_on, sw_onnx_computed(dtype)));
}

static sw_status lower_trilu(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_node *x = call->in[0], *is_kept = NULL;
    SW_TRY(sw_onnx_check_scalar(call, 1));
    int64_t offset = call->in[1] ? sw_tensor_integer(&call->settings[1], 0) : 0;
    SW_TRY(compare_with_diagonal(call, offset, SW_OP_LESS_EQUAL, !sw_onnx_int(call, "upper", 1), &is_kept));
    if (x->type.dtype == SW_BOOL && sw_is(x, SW_OP_FILL) && !sw_onnx_is_zero(x))
        return sw_onnx_yield(call, sw_broadcast(graph, is_kept, x->type.shape));
    return sw_onnx_yield(call, sw_select(graph, is_kept, x, sw_onnx_scalar(graph, x, 0)));
}

const sw_onnx_op sw_onnx_index_ops[] = {
    {"EyeLike", lower_eye_like, 1, .attributes = "dtype:int k:int", .since = 9},
    {"Gather", lower_gather, 2, .attributes = "axis:int", .since = 1},
    {"GatherElements", lower_gather_elements, 2, .attributes = "axis:int"},
    {"GatherND", lower_gather_nd, 2, .attributes = "batch_dims:int"},
    {"OneHot", lower_one_hot, 3, .attributes = "axis:int", .settings = SW_INPUT(1)},
    {"ReverseSequence", lower_reverse_sequence, 2, .attributes = "batch_axis:int time_axis:int", .since = 10},
    {"Trilu", lower_trilu, 1, 1, "upper:int", .settings = SW_LATER_INPUTS},
    {0},
};
