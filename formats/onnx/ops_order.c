// Ops that rank elements. NaN counts as the extreme, as in NumPy and PyTorch.
#include "base/numbers.h"
#include "formats/onnx/flat_rows.h"
#include "formats/onnx/math.h"
#include "formats/onnx/ops.h"

#include <inttypes.h>

static sw_status lower_arg_extreme(sw_onnx_call *call) {
    int axis;
    SW_TRY(sw_onnx_axis(sw_onnx_int(call, "axis", 0), call->in[0]->type.shape.rank, &axis));
    sw_node *found = sw_onnx_find_extreme(call->graph, call->op->code, call->in[0], axis,
                                          sw_onnx_int(call, "select_last_index", 0));
    found = sw_onnx_below(call->graph, found, call->in[0]->type.shape.dims[axis]);
    return sw_onnx_yield(
        call, sw_onnx_squeeze(call->graph, found, sw_onnx_int(call, "keepdims", 1) ? 0 : SW_AXIS(axis)));
}

// Before opset 13, it runs over `axis` and all that follow it.
static sw_status lower_hardmax(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    const sw_shape *whole = &call->in[0]->type.shape;
    bool is_flattening = call->opset < 13;
    int axis;
    SW_TRY(sw_onnx_axis(sw_onnx_int(call, "axis", is_flattening ? 1 : -1), whole->rank, &axis));
    sw_shape shape = *whole;
    if (is_flattening) {
        shape.dims[axis] = sw_onnx_extent(whole, axis, whole->rank);
        shape.rank = axis + 1;
    }
    sw_node *found =
        sw_onnx_find_extreme(graph, SW_OP_REDUCE_MAX, sw_reshape(graph, call->in[0], shape), axis, false);
    sw_node *is_found =
        sw_binary(graph, SW_OP_EQUAL, found, sw_coordinate(graph, (sw_type){SW_I64, shape}, axis));
    return sw_onnx_yield(call, sw_reshape(graph, sw_cast(graph, is_found, call->in[0]->type.dtype), *whole));
}

typedef struct {
    sw_graph *graph;
    int64_t count; // to keep of each row
    bool takes_largest;
} ranking;

static sw_node *is_below(sw_graph *graph, sw_node *a, sw_node *b) {
    sw_node *is_number = sw_binary(graph, SW_OP_EQUAL, a, a);
    sw_node *is_at_least = sw_binary(graph, SW_OP_LESS_EQUAL, b, a);
    return sw_binary(graph, SW_OP_AND, is_number, sw_unary(graph, SW_OP_NOT, is_at_least));
}

// The columns of each row's first elements. An element's rank is the number of those that come before it.
static sw_node *first_by_counting(const ranking *r, sw_node *rows) {
    sw_graph *graph = r->graph;
    if (!rows)
        return NULL;
    sw_shape shape = rows->type.shape;
    sw_type pairs = {SW_I32, SW_SHAPE(shape.dims[0], shape.dims[1], shape.dims[1])};
    sw_node *own = sw_onnx_unsqueeze(graph, rows, 2), *other = sw_onnx_unsqueeze(graph, rows, 1);
    sw_node *low = r->takes_largest ? own : other, *high = r->takes_largest ? other : own;
    sw_node *column = sw_coordinate(graph, pairs, 1);
    sw_node *is_earlier = sw_binary(graph, SW_OP_LESS, sw_coordinate(graph, pairs, 2), column);
    sw_node *ties_or_wins = sw_unary(graph, SW_OP_NOT, is_below(graph, high, low));
    sw_node *precedes = sw_select(graph, is_earlier, ties_or_wins, is_below(graph, low, high));
    sw_node *ranks = sw_reshape(graph, sw_sum(graph, sw_cast(graph, precedes, SW_I32), SW_AXIS(2)), shape);
    sw_node *order = sw_apply(graph, SW_OP_SCATTER_ADD, sw_coordinate(graph, (sw_type){SW_I64, shape}, 1),
                              ranks, &(sw_attrs){.axis = 1, .count = shape.dims[1]});
    return sw_slice_axis(graph, order, 1, 0, r->count);
}

// The same. A long row is a tournament: only the first of each block, and what the blocks leave, go on.
static sw_node *first_columns(const ranking *r, sw_node *rows) {
    enum { SMALLEST_BLOCK = 32 };
    sw_graph *graph = r->graph;
    if (!rows)
        return NULL;
    int64_t count = rows->type.shape.dims[0], length = rows->type.shape.dims[1];
    int64_t block = sw_max(2 * r->count, SMALLEST_BLOCK), blocks = length / block, covered = blocks * block;
    if (blocks < 2)
        return first_by_counting(r, rows);
    sw_node *heats =
        sw_reshape(graph, sw_slice_axis(graph, rows, 1, 0, covered), SW_SHAPE(count * blocks, block));
    sw_node *winners = sw_reshape(graph, first_by_counting(r, heats), SW_SHAPE(count, blocks, r->count));
    sw_node *starts = sw_scale(graph, sw_iota(graph, (sw_type){SW_I64, SW_SHAPE(blocks, 1)}), (double)block);
    sw_node *parts[2] = {
        sw_reshape(graph, sw_add(graph, winners, starts), SW_SHAPE(count, blocks * r->count))};
    parts[1] = sw_shift(graph, sw_coordinate(graph, (sw_type){SW_I64, SW_SHAPE(count, length - covered)}, 1),
                        (double)covered);
    sw_node *candidates = sw_concat(graph, parts, covered < length ? 2 : 1, 1);
    return sw_gather(graph, candidates, first_columns(r, sw_gather(graph, rows, candidates, 1)), 1);
}

// The result is always sorted, which `sorted` = 0 allows.
static sw_status lower_top_k(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_node *x = call->in[0];
    int rank = x->type.shape.rank, axis;
    SW_TRY(sw_onnx_axis(sw_onnx_int(call, "axis", -1), rank, &axis));
    SW_TRY(sw_onnx_check_scalar(call, 1));
    ranking r = {graph, sw_tensor_integer(&call->settings[1], 0), sw_onnx_int(call, "largest", 1)};
    int64_t length = x->type.shape.dims[axis];
    if (r.count < 0 || r.count > length)
        return sw_error(SW_INVALID, "k is %" PRId64 ", expected 0 to %" PRId64, r.count, length);
    sw_shape order = sw_identity_order(rank); // its own inverse
    order.dims[axis] = rank - 1;
    order.dims[rank - 1] = axis;
    sw_shape moved = sw_shape_permuted(&x->type.shape, &order);
    sw_shape rows = SW_SHAPE(sw_onnx_extent(&moved, 0, rank - 1), length);
    sw_node *columns = first_columns(&r, sw_reshape(graph, sw_transpose(graph, x, order), rows));
    moved.dims[rank - 1] = r.count;
    sw_node *indices = sw_transpose(graph, sw_reshape(graph, columns, moved), order);
    if (call->node->output_count > 1)
        call->out[1] = sw_onnx_below(graph, indices, length);
    return sw_onnx_yield(call, sw_gather(graph, x, indices, axis));
}

#define ARG_EXTREME lower_arg_extreme, 1, .attributes = "axis:int keepdims:int select_last_index:int"

const sw_onnx_op sw_onnx_order_ops[] = {
    {"ArgMax", ARG_EXTREME, .code = SW_OP_REDUCE_MAX},
    {"ArgMin", ARG_EXTREME, .code = SW_OP_REDUCE_MIN},
    {"Hardmax", lower_hardmax, 1, .attributes = "axis:int"},
    {"TopK", lower_top_k, 2, .attributes = "axis:int largest:int sorted:int", .settings = SW_LATER_INPUTS,
     .since = 10, .limits = "Its work is the axis's length times `k`, so a whole sort is quadratic."},
    {0},
};
