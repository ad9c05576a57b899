// Activations. Each is written so that its gradient is PyTorch's at its kinks, and so that the branch
// not taken stays finite: an infinity there would turn the gradient into NaN.
#include "formats/onnx/math.h"
#include "formats/onnx/ops.h"

static sw_node *leaky(sw_graph *graph, sw_node *x, sw_node *slope) {
    return sw_select(graph, sw_onnx_exceeds(graph, x, 0), x, sw_mul(graph, x, slope));
}

// x where it is positive, and else alpha * (exp(x * rate) - 1).
static sw_node *elu(sw_graph *graph, sw_node *x, double alpha, double rate) {
    sw_node *is_positive = sw_onnx_exceeds(graph, x, 0);
    sw_node *negative = sw_select(graph, is_positive, sw_onnx_scalar(graph, x, 0), x);
    sw_node *curve = sw_shift(graph, sw_unary(graph, SW_OP_EXP, sw_scale(graph, negative, rate)), -1);
    return sw_select(graph, is_positive, x, sw_scale(graph, curve, alpha));
}

static sw_node *softplus(sw_graph *graph, sw_node *x) {
    sw_node *is_positive = sw_onnx_exceeds(graph, x, 0);
    sw_node *negative = sw_select(graph, is_positive, sw_unary(graph, SW_OP_NEG, x), x);
    sw_node *curve = sw_onnx_log1p(graph, sw_unary(graph, SW_OP_EXP, negative));
    return sw_select(graph, is_positive, sw_add(graph, x, curve), curve);
}

static sw_node *hard_sigmoid(sw_graph *graph, sw_node *x, double alpha, double beta) {
    sw_node *line = sw_unary(graph, SW_OP_RELU, sw_shift(graph, sw_scale(graph, x, alpha), beta));
    sw_node *one = sw_onnx_scalar(graph, x, 1);
    return sw_select(graph, sw_binary(graph, SW_OP_LESS_EQUAL, one, line), one, line);
}

static sw_status lower_leaky_relu(sw_onnx_call *call) {
    SW_TRY(sw_onnx_check_float(call->in[0]));
    sw_node *slope = sw_onnx_scalar(call->graph, call->in[0], sw_onnx_float(call, "alpha", 0.01));
    return sw_onnx_yield(call, leaky(call->graph, call->in[0], slope));
}

static sw_status lower_prelu(sw_onnx_call *call) {
    return sw_onnx_yield(call, leaky(call->graph, call->in[0], call->in[1]));
}

static sw_status lower_thresholded_relu(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_node *x = call->in[0];
    SW_TRY(sw_onnx_check_float(x));
    sw_node *passes = sw_onnx_exceeds(graph, x, sw_onnx_float(call, "alpha", 1));
    return sw_onnx_yield(call, sw_select(graph, passes, x, sw_onnx_scalar(graph, x, 0)));
}

static sw_status lower_elu(sw_onnx_call *call) {
    return sw_onnx_yield(call, elu(call->graph, call->in[0], sw_onnx_float(call, "alpha", 1), 1));
}

static sw_status lower_celu(sw_onnx_call *call) {
    double alpha = sw_onnx_float(call, "alpha", 1);
    return sw_onnx_yield(call, elu(call->graph, call->in[0], alpha, 1 / alpha));
}

static sw_status lower_selu(sw_onnx_call *call) {
    sw_node *unscaled = elu(call->graph, call->in[0], sw_onnx_float(call, "alpha", 1.6732632423543772), 1);
    return sw_onnx_yield(call,
                         sw_scale(call->graph, unscaled, sw_onnx_float(call, "gamma", 1.0507009873554805)));
}

static sw_status lower_softplus(sw_onnx_call *call) {
    return sw_onnx_yield(call, softplus(call->graph, call->in[0]));
}

static sw_status lower_softsign(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_node *x = call->in[0];
    SW_TRY(sw_onnx_check_float(x));
    return sw_onnx_yield(call, sw_div(graph, x, sw_shift(graph, sw_unary(graph, SW_OP_ABS, x), 1)));
}

static sw_status lower_mish(sw_onnx_call *call) {
    sw_node *gate = sw_unary(call->graph, SW_OP_TANH, softplus(call->graph, call->in[0]));
    return sw_onnx_yield(call, sw_mul(call->graph, call->in[0], gate));
}

// A gated linear unit has a second input, by which it multiplies its activation.
static sw_node *gated(const sw_onnx_call *call, sw_node *activation) {
    return call->in[1] ? sw_mul(call->graph, activation, call->in[1]) : activation;
}

static sw_status lower_swish(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_node *gate =
        sw_unary(graph, SW_OP_SIGMOID, sw_scale(graph, call->in[0], sw_onnx_float(call, "alpha", 1)));
    return sw_onnx_yield(call, gated(call, sw_mul(graph, call->in[0], gate)));
}

static sw_status lower_shrink(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_node *x = call->in[0];
    SW_TRY(sw_onnx_check_float(x));
    double bound = sw_onnx_float(call, "lambd", 0.5), bias = sw_onnx_float(call, "bias", 0);
    sw_node *above = sw_onnx_or_else(graph, sw_onnx_exceeds(graph, x, bound), sw_shift(graph, x, -bias), 0);
    sw_node *is_below = sw_onnx_with(graph, SW_OP_LESS, x, -bound);
    return sw_onnx_yield(call, sw_select(graph, is_below, sw_shift(graph, x, bias), above));
}

static sw_status lower_hard_sigmoid(sw_onnx_call *call) {
    SW_TRY(sw_onnx_check_float(call->in[0]));
    double alpha = sw_onnx_float(call, "alpha", 0.2), beta = sw_onnx_float(call, "beta", 0.5);
    return sw_onnx_yield(call, hard_sigmoid(call->graph, call->in[0], alpha, beta));
}

static sw_status lower_hard_swish(sw_onnx_call *call) {
    SW_TRY(sw_onnx_check_float(call->in[0]));
    sw_node *gate = hard_sigmoid(call->graph, call->in[0], 1.0 / 6, 0.5);
    return sw_onnx_yield(call, sw_mul(call->graph, call->in[0], gate));
}

static sw_status lower_gelu(sw_onnx_call *call) {
    int uses_tanh;
    SW_TRY(sw_onnx_choice(call, "approximate", (const char *const[]){"none", "tanh", NULL}, &uses_tanh));
    return sw_onnx_yield(
        call, gated(call, sw_unary(call->graph, uses_tanh ? SW_OP_GELU_TANH : SW_OP_GELU, call->in[0])));
}

// Before opset 13, a softmax runs over `axis` and all that follow it.
static sw_status lower_softmax(sw_onnx_call *call) {
    bool is_flattening = call->opset < 13;
    int rank = call->in[0]->type.shape.rank, axis;
    SW_TRY(sw_onnx_axis(sw_onnx_int(call, "axis", is_flattening ? 1 : -1), rank, &axis));
    sw_axes axes = is_flattening ? SW_ALL_AXES(rank) & ~SW_ALL_AXES(axis) : SW_AXIS(axis);
    return sw_onnx_yield(
        call, call->op->code == SW_OP_SOFTMAX
                  ? sw_softmax(call->graph, call->in[0], axes)
                  : sw_onnx_log_softmax(call->graph, call->in[0], axes, call->folder->request->training));
}

const sw_onnx_op sw_onnx_activation_ops[] = {
    {"Celu", lower_celu, 1, .attributes = "alpha:float"},
    {"Elu", lower_elu, 1, .attributes = "alpha:float", .since = 6},
    {"GeGLU", lower_gelu, 2, .attributes = "approximate:string"},
    {"Gelu", lower_gelu, 1, .attributes = "approximate:string"},
    {"HardSigmoid", lower_hard_sigmoid, 1, .attributes = "alpha:float beta:float", .since = 6},
    {"HardSwish", lower_hard_swish, .required = 1},
    {"LeakyRelu", lower_leaky_relu, 1, .attributes = "alpha:float", .since = 6},
    {"LogSoftmax", lower_softmax, 1, .attributes = "axis:int", .code = SW_OP_LOG_SOFTMAX, .since = 1},
    {"Mish", lower_mish, .required = 1},
    {"PRelu", lower_prelu, .required = 2, .since = 7},
    {"Selu", lower_selu, 1, .attributes = "alpha:float gamma:float", .since = 6},
    {"Shrink", lower_shrink, 1, .attributes = "bias:float lambd:float", .since = 9, .limits = "Of floats."},
    {"Softmax", lower_softmax, 1, .attributes = "axis:int", .code = SW_OP_SOFTMAX, .since = 1},
    {"Softplus", lower_softplus, .required = 1, .since = 1},
    {"Softsign", lower_softsign, .required = 1, .since = 1},
    {"SwiGLU", lower_swish, 2, .attributes = "alpha:float"},
    {"Swish", lower_swish, 1, .attributes = "alpha:float"},
    {"ThresholdedRelu", lower_thresholded_relu, 1, .attributes = "alpha:float", .since = 10},
    {0},
};
