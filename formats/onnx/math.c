// Where a function has two formulas, each sees only its own arguments: an infinity in the one not taken
// would turn the gradient into NaN.
#include "formats/onnx/math.h"

#include <math.h>

sw_node *sw_onnx_with(sw_graph *graph, sw_opcode code, sw_node *x, double number) {
    return sw_binary(graph, code, x, sw_fill_like(graph, x, number));
}

sw_node *sw_onnx_exceeds(sw_graph *graph, sw_node *x, double bound) {
    return sw_binary(graph, SW_OP_LESS, sw_fill_like(graph, x, bound), x);
}

sw_node *sw_onnx_is_negative(sw_graph *graph, sw_node *x) {
    return sw_onnx_with(graph, SW_OP_LESS, x, 0);
}

sw_node *sw_onnx_is_nan(sw_graph *graph, sw_node *x) {
    return sw_unary(graph, SW_OP_NOT, sw_binary(graph, SW_OP_EQUAL, x, x));
}

static sw_node *is_within(sw_graph *graph, sw_node *x, double bound) {
    return sw_onnx_with(graph, SW_OP_LESS, sw_unary(graph, SW_OP_ABS, x), bound);
}

sw_node *sw_onnx_is_finite(sw_graph *graph, sw_node *x) {
    return is_within(graph, x, INFINITY);
}

sw_node *sw_onnx_or_else(sw_graph *graph, sw_node *condition, sw_node *x, double number) {
    return sw_select(graph, condition, x, sw_fill_like(graph, x, number));
}

sw_node *sw_onnx_from_start(sw_graph *graph, sw_node *index, int64_t extent) {
    index = sw_cast(graph, index, SW_I64);
    return sw_select(graph, sw_onnx_is_negative(graph, index), sw_shift(graph, index, (double)extent), index);
}

// 2 (s + sign s^3 / 3 + s^5 / 5 + sign s^7 / 7...): twice atanh(s) for a sign of 1, twice atan(s) for -1.
static sw_node *odd_series(sw_graph *graph, sw_node *s, int sign, int terms) {
    sw_node *square = sw_scale(graph, sw_mul(graph, s, s), sign);
    sw_node *sum = sw_fill_like(graph, s, 2.0 / (2 * terms - 1));
    for (int term = terms - 2; term >= 0; term--)
        sum = sw_shift(graph, sw_mul(graph, sum, square), 2.0 / (2 * term + 1));
    return sw_mul(graph, s, sum);
}

// log(1 + x) = 2 atanh(x / (2 + x))
sw_node *sw_onnx_log1p(sw_graph *graph, sw_node *x) {
    sw_node *is_small = is_within(graph, x, 0.125), *small = sw_onnx_or_else(graph, is_small, x, 0);
    sw_node *series = odd_series(graph, sw_div(graph, small, sw_shift(graph, small, 2)), 1, 3);
    return sw_select(graph, is_small, series, sw_unary(graph, SW_OP_LOG, sw_shift(graph, x, 1)));
}

sw_node *sw_onnx_expm1(sw_graph *graph, sw_node *x) {
    enum { TERMS = 6 };
    sw_node *is_small = is_within(graph, x, 0.125), *small = sw_onnx_or_else(graph, is_small, x, 0);
    sw_node *series = small;
    for (int term = TERMS; term > 1; term--)
        series = sw_mul(graph, small, sw_shift(graph, sw_scale(graph, series, 1.0 / term), 1));
    return sw_select(graph, is_small, series, sw_shift(graph, sw_unary(graph, SW_OP_EXP, x), -1));
}

// atan(x) = ±pi / 2 + atan(-1 / x), and halving the angle then brings the series' argument below 0.42.
sw_node *sw_onnx_atan(sw_graph *graph, sw_node *x) {
    sw_node *is_large = sw_onnx_exceeds(graph, sw_unary(graph, SW_OP_ABS, x), 1);
    sw_node *turned = sw_div(graph, sw_fill_like(graph, x, -1), sw_onnx_or_else(graph, is_large, x, 1));
    sw_node *tangent = sw_select(graph, is_large, turned, x);
    sw_node *secant = sw_unary(graph, SW_OP_SQRT, sw_shift(graph, sw_mul(graph, tangent, tangent), 1));
    sw_node *angle = odd_series(graph, sw_div(graph, tangent, sw_shift(graph, secant, 1)), -1, 9);
    sw_node *quarter =
        sw_onnx_or_else(graph, sw_onnx_is_negative(graph, x), sw_fill_like(graph, x, -M_PI_2), M_PI_2);
    return sw_select(graph, is_large, sw_add(graph, angle, quarter), angle);
}

sw_node *sw_onnx_log_of_sum(sw_graph *graph, sw_node *terms, sw_axes axes) {
    sw_node *is_one = sw_onnx_with(graph, SW_OP_EQUAL, terms, 1);
    sw_node *ones = sw_sum(graph, sw_onnx_or_else(graph, is_one, terms, 0), axes);
    sw_node *rest = sw_sum(graph, sw_onnx_or_else(graph, sw_unary(graph, SW_OP_NOT, is_one), terms, 0), axes);
    sw_node *has_one = sw_onnx_exceeds(graph, ones, 0);
    sw_node *excess = sw_add(graph, rest, sw_onnx_or_else(graph, has_one, sw_shift(graph, ones, -1), 0));
    sw_node *plain = sw_unary(graph, SW_OP_LOG, sw_add(graph, rest, ones));
    return sw_select(graph, has_one, sw_onnx_log1p(graph, excess), plain);
}

sw_node *sw_onnx_log_softmax(sw_graph *graph, sw_node *x, sw_axes axes, bool training) {
    if (training)
        return sw_apply(graph, SW_OP_LOG_SOFTMAX, x, NULL, &(sw_attrs){.axes = axes});
    sw_node *shifted = sw_sub(graph, x, sw_reduce(graph, SW_OP_REDUCE_MAX, x, axes));
    return sw_sub(graph, shifted, sw_onnx_log_of_sum(graph, sw_unary(graph, SW_OP_EXP, shifted), axes));
}

// The two halves share their work by being multiplied elementwise first.
sw_node *sw_onnx_multiply_along(sw_graph *graph, sw_node *x, int axis) {
    if (!x || x->type.shape.dims[axis] == 1)
        return x;
    int64_t extent = x->type.shape.dims[axis], half = extent / 2;
    if (extent == 0)
        return sw_fill(graph, (sw_type){x->type.dtype, sw_shape_reduced(&x->type.shape, SW_AXIS(axis))}, 1);
    sw_node *low = sw_slice_axis(graph, x, axis, 0, half), *high = sw_slice_axis(graph, x, axis, half, half);
    sw_node *paired = sw_onnx_multiply_along(graph, sw_mul(graph, low, high), axis);
    return extent % 2 ? sw_mul(graph, paired, sw_slice_axis(graph, x, axis, extent - 1, 1)) : paired;
}

sw_node *sw_onnx_find_extreme(sw_graph *graph, sw_opcode code, sw_node *x, int axis, bool takes_last) {
    if (!x)
        return NULL;
    sw_node *is_extreme = sw_binary(graph, SW_OP_EQUAL, x, sw_reduce(graph, code, x, SW_AXIS(axis)));
    is_extreme = sw_binary(graph, SW_OP_OR, is_extreme, sw_onnx_is_nan(graph, x));
    sw_node *coordinate = sw_coordinate(graph, (sw_type){SW_I64, x->type.shape}, axis);
    double never = takes_last ? -1 : (double)x->type.shape.dims[axis];
    return sw_reduce(graph, takes_last ? SW_OP_REDUCE_MAX : SW_OP_REDUCE_MIN,
                     sw_onnx_or_else(graph, is_extreme, coordinate, never), SW_AXIS(axis));
}
