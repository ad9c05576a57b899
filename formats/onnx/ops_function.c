// Roots, logarithms, and the trigonometric and hyperbolic functions.
#include "formats/onnx/math.h"
#include "formats/onnx/ops.h"

#include <math.h>

static sw_node *root(sw_graph *graph, sw_node *x) {
    return sw_unary(graph, SW_OP_SQRT, x);
}

static sw_node *negated(sw_graph *graph, sw_node *x) {
    return sw_unary(graph, SW_OP_NEG, x);
}

static sw_node *one_minus(sw_graph *graph, sw_node *x) {
    return sw_sub(graph, sw_fill_like(graph, x, 1), x);
}

// A logarithm of a sum of exponentials is a softmax's, written out.
static sw_node *logarithm(sw_graph *graph, sw_node *x) {
    const sw_node *sum = sw_is(x, SW_OP_RESHAPE) ? x->inputs[0] : x;
    if (!sw_is(sum, SW_OP_REDUCE_SUM) || !sw_is(sum->inputs[0], SW_OP_EXP))
        return sw_unary(graph, SW_OP_LOG, x);
    return sw_reshape(graph, sw_onnx_log_of_sum(graph, sum->inputs[0], (sw_axes)sum->attrs->axes),
                      x->type.shape);
}

static sw_node *tangent(sw_graph *graph, sw_node *x) {
    sw_node *sine = sw_unary(graph, SW_OP_SIN, x);
    return sw_div(graph, sine, sw_unary(graph, SW_OP_COS, x));
}

// This and the next take twice the angle whose tangent is known.
static sw_node *arc_sine(sw_graph *graph, sw_node *x) {
    sw_node *below = one_minus(graph, x), *cosine = root(graph, sw_mul(graph, below, sw_shift(graph, x, 1)));
    return sw_scale(graph, sw_onnx_atan(graph, sw_div(graph, x, sw_shift(graph, cosine, 1))), 2);
}

static sw_node *arc_cosine(sw_graph *graph, sw_node *x) {
    sw_node *below = one_minus(graph, x);
    return sw_scale(graph, sw_onnx_atan(graph, root(graph, sw_div(graph, below, sw_shift(graph, x, 1)))), 2);
}

// This and the next are products of two factors, so that they overflow no sooner than they must.
static sw_node *hyperbolic_cosine(sw_graph *graph, sw_node *x) {
    sw_node *up = sw_unary(graph, SW_OP_EXP, sw_scale(graph, sw_unary(graph, SW_OP_ABS, x), 0.5));
    sw_node *half = sw_mul(graph, sw_scale(graph, up, 0.5), up);
    return sw_add(graph, half, sw_div(graph, sw_fill_like(graph, x, 0.25), half));
}

static sw_node *hyperbolic_sine(sw_graph *graph, sw_node *x) {
    sw_node *ratio = sw_unary(graph, SW_OP_TANH, x);
    return sw_mul(graph, ratio, hyperbolic_cosine(graph, x));
}

// For a >= 0, log(1 + a + a^2 / (1 + sqrt(1 + a^2))), which is log(2 a) long before the square overflows.
static sw_node *area_sine(sw_graph *graph, sw_node *x) {
    sw_node *is_negative = sw_onnx_is_negative(graph, x);
    sw_node *size = sw_select(graph, is_negative, negated(graph, x), x);
    sw_node *is_large = sw_onnx_exceeds(graph, size, 1e4);
    sw_node *small = sw_onnx_or_else(graph, sw_unary(graph, SW_OP_NOT, is_large), size, 0);
    sw_node *square = sw_mul(graph, small, small);
    sw_node *rest = sw_div(graph, square, sw_shift(graph, root(graph, sw_shift(graph, square, 1)), 1));
    sw_node *near = sw_onnx_log1p(graph, sw_add(graph, small, rest));
    sw_node *far = sw_unary(graph, SW_OP_LOG, sw_onnx_or_else(graph, is_large, size, 1));
    sw_node *area = sw_select(graph, is_large, sw_shift(graph, far, M_LN2), near);
    return sw_select(graph, is_negative, negated(graph, area), area);
}

static sw_node *area_cosine(sw_graph *graph, sw_node *x) {
    return sw_scale(graph, area_sine(graph, root(graph, sw_scale(graph, sw_shift(graph, x, -1), 0.5))), 2);
}

static sw_node *area_tangent(sw_graph *graph, sw_node *x) {
    sw_node *up = sw_onnx_log1p(graph, x);
    return sw_scale(graph, sw_sub(graph, up, sw_onnx_log1p(graph, negated(graph, x))), 0.5);
}

static sw_status lower_function(sw_onnx_call *call) {
    SW_TRY(sw_onnx_check_float(call->in[0]));
    const sw_onnx_op *op = call->op;
    return sw_onnx_yield(call, op->function ? op->function(call->graph, call->in[0])
                                            : sw_unary(call->graph, op->code, call->in[0]));
}

const sw_onnx_op sw_onnx_function_ops[] = {
    {"Cos", lower_function, 1, .code = SW_OP_COS, .since = 7},
    {"Erf", lower_function, 1, .code = SW_OP_ERF, .since = 9},
    {"Exp", lower_function, 1, .code = SW_OP_EXP, .since = 6},
    {"Sin", lower_function, 1, .code = SW_OP_SIN, .since = 7},
    {"Sqrt", lower_function, 1, .code = SW_OP_SQRT, .since = 6},
    {"Tanh", lower_function, 1, .code = SW_OP_TANH, .since = 6},
    {"Acos", lower_function, 1, .function = arc_cosine, .since = 7},
    {"Acosh", lower_function, 1, .function = area_cosine, .since = 9},
    {"Asin", lower_function, 1, .function = arc_sine, .since = 7},
    {"Asinh", lower_function, 1, .function = area_sine, .since = 9},
    {"Atan", lower_function, 1, .function = sw_onnx_atan, .since = 7},
    {"Atanh", lower_function, 1, .function = area_tangent, .since = 9},
    {"Cosh", lower_function, 1, .function = hyperbolic_cosine, .since = 9},
    {"Expm1", lower_function, 1, .function = sw_onnx_expm1},
    {"Log", lower_function, 1, .function = logarithm, .since = 6},
    {"Log1p", lower_function, 1, .function = sw_onnx_log1p},
    {"Reciprocal", lower_function, 1, .function = sw_reciprocal, .since = 6},
    {"Sinh", lower_function, 1, .function = hyperbolic_sine, .since = 9},
    {"Tan", lower_function, 1, .function = tangent, .since = 7},
    {0},
};
