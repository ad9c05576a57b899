// Elementwise arithmetic, comparisons, logic and casts.
#include "formats/onnx/math.h"
#include "formats/onnx/ops.h"

#include <math.h>

static sw_status lower_identity(sw_onnx_call *call) {
    call->results[0] = call->values[0];
    return sw_onnx_yield(call, call->in[0]);
}

// `saturate` and `round_mode` concern only 8-bit floats, which sw_onnx_dtype refuses.
static sw_status lower_cast(sw_onnx_call *call) {
    sw_dtype dtype;
    SW_TRY(sw_onnx_dtype(sw_onnx_int(call, "to", 0), &dtype));
    return sw_onnx_yield(call, sw_cast(call->graph, call->in[0], sw_onnx_computed(dtype)));
}

static sw_status lower_cast_like(sw_onnx_call *call) {
    return sw_onnx_yield(call, sw_cast(call->graph, call->in[0], call->in[1]->type.dtype));
}

static sw_status lower_unary(sw_onnx_call *call) {
    return sw_onnx_yield(call, sw_unary(call->graph, call->op->code, call->in[0]));
}

// The row's op between each input and the next.
static sw_node *combine(sw_onnx_call *call) {
    sw_onnx_widen(call->graph, call->in, call->node->input_count);
    sw_node *result = call->in[0];
    for (int i = 1; i < call->node->input_count; i++)
        result = sw_binary(call->graph, call->op->code, result, call->in[i]);
    return result;
}

static sw_status lower_combined(sw_onnx_call *call) {
    return sw_onnx_yield(call, combine(call));
}

static sw_status lower_swapped(sw_onnx_call *call) {
    sw_onnx_widen(call->graph, call->in, 2);
    return sw_onnx_yield(call, sw_binary(call->graph, call->op->code, call->in[1], call->in[0]));
}

static sw_status lower_mean(sw_onnx_call *call) {
    SW_TRY(sw_onnx_check_float(call->in[0]));
    return sw_onnx_yield(call, sw_scale(call->graph, combine(call), 1.0 / call->node->input_count));
}

static sw_status lower_where(sw_onnx_call *call) {
    sw_onnx_widen(call->graph, call->in + 1, 2);
    return sw_onnx_yield(call, sw_select(call->graph, call->in[0], call->in[1], call->in[2]));
}

static sw_status lower_sign(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_node *x = call->in[0];
    sw_node *positive = sw_cast(graph, sw_onnx_exceeds(graph, x, 0), x->type.dtype);
    return sw_onnx_yield(
        call, sw_sub(graph, positive, sw_cast(graph, sw_onnx_is_negative(graph, x), x->type.dtype)));
}

static sw_status lower_is_nan(sw_onnx_call *call) {
    return sw_onnx_yield(call, sw_onnx_is_nan(call->graph, call->in[0]));
}

static sw_node *detect(sw_onnx_call *call, const char *attribute, double value) {
    sw_graph *graph = call->graph;
    sw_node *x = call->in[0];
    if (!sw_onnx_int(call, attribute, 1))
        return sw_fill_integer(graph, (sw_type){SW_BOOL, x->type.shape}, false);
    return sw_binary(graph, SW_OP_EQUAL, x, sw_onnx_scalar(graph, x, value));
}

static sw_status lower_is_inf(sw_onnx_call *call) {
    SW_TRY(sw_onnx_check_float(call->in[0]));
    sw_node *positive = detect(call, "detect_positive", INFINITY);
    sw_node *negative = detect(call, "detect_negative", -INFINITY);
    return sw_onnx_yield(call, sw_binary(call->graph, SW_OP_OR, positive, negative));
}

// By selection, so that an element on a bound keeps its whole gradient, as with PyTorch's clamp.
static sw_status lower_clip(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_node *x = call->in[0], *low = call->in[1], *high = call->in[2];
    if (low)
        x = sw_select(graph, sw_binary(graph, SW_OP_LESS, x, low), low, x);
    if (high)
        x = sw_select(graph, sw_binary(graph, SW_OP_LESS, high, x), high, x);
    return sw_onnx_yield(call, x);
}

const sw_onnx_op sw_onnx_arithmetic_ops[] = {
    {"Identity", lower_identity, 1, .takes_any = true, .since = 1},
    {"Cast", lower_cast, 1, .attributes = "to:int saturate:int round_mode:string", .since = 6,
     .limits = "Every float [is f32](#types)."},
    {"CastLike", lower_cast_like, 2, .attributes = "saturate:int round_mode:string"},

    {"Abs", lower_unary, 1, .code = SW_OP_ABS, .since = 6},
    {"BitwiseNot", lower_unary, 1, .code = SW_OP_NOT},
    {"Ceil", lower_unary, 1, .code = SW_OP_CEIL, .since = 6},
    {"Floor", lower_unary, 1, .code = SW_OP_FLOOR, .since = 6},
    {"Neg", lower_unary, 1, .code = SW_OP_NEG, .since = 6},
    {"Not", lower_unary, 1, .code = SW_OP_NOT, .since = 1},
    {"Relu", lower_unary, 1, .code = SW_OP_RELU, .since = 6},
    {"Round", lower_unary, 1, .code = SW_OP_ROUND},
    {"Sigmoid", lower_unary, 1, .code = SW_OP_SIGMOID, .since = 6},
    {"IsInf", lower_is_inf, 1, .attributes = "detect_negative:int detect_positive:int", .since = 10},
    {"IsNaN", lower_is_nan, .required = 1, .since = 9},
    {"Sign", lower_sign, .required = 1, .since = 9},

    {"Add", lower_combined, 2, .code = SW_OP_ADD, .since = 7},
    {"And", lower_combined, 2, .code = SW_OP_AND, .since = 7},
    {"BitwiseAnd", lower_combined, 2, .code = SW_OP_AND},
    {"BitwiseOr", lower_combined, 2, .code = SW_OP_OR},
    {"BitwiseXor", lower_combined, 2, .code = SW_OP_XOR},
    {"Div", lower_combined, 2, .code = SW_OP_DIV, .since = 7},
    {"Equal", lower_combined, 2, .code = SW_OP_EQUAL, .since = 7},
    {"Greater", lower_swapped, 2, .code = SW_OP_LESS, .since = 7},
    {"GreaterOrEqual", lower_swapped, 2, .code = SW_OP_LESS_EQUAL},
    {"Less", lower_combined, 2, .code = SW_OP_LESS, .since = 7},
    {"LessOrEqual", lower_combined, 2, .code = SW_OP_LESS_EQUAL},
    {"Mul", lower_combined, 2, .code = SW_OP_MUL, .since = 7},
    {"Or", lower_combined, 2, .code = SW_OP_OR, .since = 7},
    {"Sub", lower_combined, 2, .code = SW_OP_SUB, .since = 7},
    {"Xor", lower_combined, 2, .code = SW_OP_XOR, .since = 7},

    {"Max", lower_combined, 1, SW_VARIADIC, .code = SW_OP_MAX, .since = 6},
    {"Mean", lower_mean, 1, SW_VARIADIC, .code = SW_OP_ADD, .since = 6},
    {"Min", lower_combined, 1, SW_VARIADIC, .code = SW_OP_MIN, .since = 6},
    {"Sum", lower_combined, 1, SW_VARIADIC, .code = SW_OP_ADD, .since = 6},
    {"Clip", lower_clip, 1, .optional = 2},
    {"Where", lower_where, .required = 3, .since = 9},
    {0},
};
