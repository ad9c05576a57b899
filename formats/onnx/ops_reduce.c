// Reductions.
#include "formats/onnx/math.h"
#include "formats/onnx/ops.h"

// The reduced axes stay, with extent 1.
typedef sw_node *reduction(sw_onnx_call *call, sw_node *x, sw_axes axes);

static sw_status reduce_with(sw_onnx_call *call, reduction *reduce) {
    int rank = call->in[0]->type.shape.rank;
    sw_shape list = {0};
    sw_axes axes;
    SW_TRY(sw_onnx_short_list(call, 1, "axes", &list));
    SW_TRY(sw_onnx_axes(&list, rank, &axes));
    if (list.rank == 0 && !sw_onnx_int(call, "noop_with_empty_axes", 0))
        axes = SW_ALL_AXES(rank);
    sw_axes dropped = sw_onnx_int(call, "keepdims", 1) ? 0 : axes;
    return sw_onnx_yield(call, sw_onnx_squeeze(call->graph, reduce(call, call->in[0], axes), dropped));
}

static sw_node *primitive(sw_onnx_call *call, sw_node *x, sw_axes axes) {
    sw_graph *graph = call->graph;
    sw_node *numbers = x->type.dtype == SW_BOOL ? sw_cast(graph, x, SW_U8) : x;
    return sw_cast(graph, sw_reduce(graph, call->op->code, numbers, axes), x->type.dtype);
}

static sw_node *mean(sw_onnx_call *call, sw_node *x, sw_axes axes) {
    return sw_mean(call->graph, x, axes);
}

static sw_node *l1(sw_onnx_call *call, sw_node *x, sw_axes axes) {
    return sw_sum(call->graph, sw_unary(call->graph, SW_OP_ABS, x), axes);
}

static sw_node *sum_of_squares(sw_onnx_call *call, sw_node *x, sw_axes axes) {
    return sw_sum(call->graph, sw_mul(call->graph, x, x), axes);
}

// The norm of zeros passes no gradient, as in PyTorch, where the square root's own would be infinite.
static sw_node *l2(sw_onnx_call *call, sw_node *x, sw_axes axes) {
    sw_graph *graph = call->graph;
    sw_node *square = sum_of_squares(call, x, axes), *zero = sw_onnx_scalar(graph, x, 0);
    return sw_unary(graph, SW_OP_SQRT,
                    sw_select(graph, sw_binary(graph, SW_OP_EQUAL, square, zero), zero, square));
}

static sw_node *log_sum(sw_onnx_call *call, sw_node *x, sw_axes axes) {
    return sw_unary(call->graph, SW_OP_LOG, sw_sum(call->graph, x, axes));
}

static sw_node *log_sum_exp(sw_onnx_call *call, sw_node *x, sw_axes axes) {
    sw_graph *graph = call->graph;
    sw_node *peak = sw_reduce(graph, SW_OP_REDUCE_MAX, sw_unary(graph, SW_OP_DETACH, x), axes);
    sw_node *shift = sw_onnx_or_else(graph, sw_onnx_is_finite(graph, peak), peak, 0);
    sw_node *terms = sw_unary(graph, SW_OP_EXP, sw_sub(graph, x, shift));
    return sw_add(graph, sw_onnx_log_of_sum(graph, terms, axes), shift);
}

static sw_node *product(sw_onnx_call *call, sw_node *x, sw_axes axes) {
    for (int axis = 0; axis < SW_MAX_RANK; axis++)
        if (axes & SW_AXIS(axis))
            x = sw_onnx_multiply_along(call->graph, x, axis);
    return x;
}

static sw_status lower_primitive(sw_onnx_call *call) {
    return reduce_with(call, primitive);
}

static sw_status lower_mean(sw_onnx_call *call) {
    return reduce_with(call, mean);
}

static sw_status lower_l1(sw_onnx_call *call) {
    return reduce_with(call, l1);
}

static sw_status lower_l2(sw_onnx_call *call) {
    return reduce_with(call, l2);
}

static sw_status lower_sum_square(sw_onnx_call *call) {
    return reduce_with(call, sum_of_squares);
}

static sw_status lower_log_sum(sw_onnx_call *call) {
    return reduce_with(call, log_sum);
}

static sw_status lower_log_sum_exp(sw_onnx_call *call) {
    return reduce_with(call, log_sum_exp);
}

static sw_status lower_product(sw_onnx_call *call) {
    return reduce_with(call, product);
}

// One step of Gaussian elimination on [matrices, n, n], which leaves [matrices, n - 1, n - 1]. The row with
// the largest first element changes places with the first.
static sw_node *eliminate(sw_graph *graph, sw_node *matrices, sw_node **determinant) {
    int64_t count = matrices->type.shape.dims[0], n = matrices->type.shape.dims[1];
    sw_node *sizes = sw_unary(graph, SW_OP_ABS, sw_slice_axis(graph, matrices, 2, 0, 1));
    sw_node *best = sw_onnx_find_extreme(graph, SW_OP_REDUCE_MAX, sizes, 1, false);
    sw_node *row = sw_gather(graph, matrices, sw_broadcast(graph, best, SW_SHAPE(count, 1, n)), 1);
    sw_node *is_best = sw_binary(graph, SW_OP_EQUAL, sw_iota(graph, (sw_type){SW_I64, SW_SHAPE(n, 1)}), best);
    sw_node *swapped = sw_select(graph, is_best, sw_slice_axis(graph, matrices, 1, 0, 1), matrices);
    sw_node *rest = sw_slice_axis(graph, swapped, 1, 1, n - 1), *pivot = sw_slice_axis(graph, row, 2, 0, 1);
    sw_node *factor = sw_select(graph, sw_onnx_exceeds(graph, best, 0), sw_scale(graph, pivot, -1), pivot);
    *determinant = sw_mul(graph, *determinant, factor);
    sw_node *divisor = sw_onnx_or_else(graph, sw_cast(graph, pivot, SW_BOOL), pivot, 1);
    sw_node *ratios = sw_div(graph, sw_slice_axis(graph, rest, 2, 0, 1), divisor);
    return sw_slice_axis(graph, sw_sub(graph, rest, sw_mul(graph, ratios, row)), 2, 1, n - 1);
}

static sw_status lower_determinant(sw_onnx_call *call) {
    enum { MOST_ROWS = 64 };
    sw_graph *graph = call->graph;
    sw_shape shape = call->in[0]->type.shape;
    SW_TRY(sw_onnx_check_float(call->in[0]));
    int64_t n = shape.rank >= 2 ? shape.dims[shape.rank - 1] : 0;
    if (shape.rank < 2 || n != shape.dims[shape.rank - 2] || n > MOST_ROWS)
        return sw_error(SW_INVALID, "its operand is %s, expected square matrices of at most %d rows",
                        sw_shape_text(&shape).chars, MOST_ROWS);
    shape.rank -= 2;
    sw_node *matrices = sw_reshape(graph, call->in[0], SW_SHAPE(sw_shape_size(&shape), n, n));
    sw_node *determinant = sw_fill(graph, (sw_type){SW_F32, SW_SHAPE(sw_shape_size(&shape), 1, 1)}, 1);
    for (int64_t step = 0; matrices && step < n; step++)
        matrices = eliminate(graph, matrices, &determinant);
    return sw_onnx_yield(call, sw_reshape(graph, determinant, shape));
}

#define REDUCTION                                                                                            \
    1, 1, "axes:ints keepdims:int noop_with_empty_axes:int", .settings = SW_LATER_INPUTS, .since = 1

const sw_onnx_op sw_onnx_reduce_ops[] = {
    {"Det", lower_determinant, 1,
     .limits = "At most 64 rows. The gradient needs a matrix that is not singular."},
    {"ReduceL1", lower_l1, REDUCTION},
    {"ReduceL2", lower_l2, REDUCTION},
    {"ReduceLogSum", lower_log_sum, REDUCTION},
    {"ReduceLogSumExp", lower_log_sum_exp, REDUCTION},
    {"ReduceMax", lower_primitive, REDUCTION, .code = SW_OP_REDUCE_MAX},
    {"ReduceMean", lower_mean, REDUCTION},
    {"ReduceMin", lower_primitive, REDUCTION, .code = SW_OP_REDUCE_MIN},
    {"ReduceProd", lower_product, REDUCTION},
    {"ReduceSum", lower_primitive, REDUCTION, .code = SW_OP_REDUCE_SUM},
    {"ReduceSumSquare", lower_sum_square, REDUCTION},
    {0},
};
