// Noise, as in stochastic depth and variational autoencoders. Like a dropout's mask, it depends only on
// train.seed, the step, the node and the element's position in the global batch.
#include "formats/onnx/ops.h"

#include <math.h>

static sw_status check_seed(const sw_onnx_call *call) {
    if (!sw_onnx_find(call, "seed"))
        return SW_OK;
    return sw_error(SW_INVALID,
                    "has a seed of its own, and train.seed decides all noise; export the model without it");
}

// The result's type: the attributes', or else the input's.
static sw_status read_type(const sw_onnx_call *call, sw_type *type) {
    *type = call->in[0] ? call->in[0]->type : (sw_type){SW_F32, {0}};
    SW_TRY(check_seed(call));
    SW_TRY(sw_onnx_short_list(call, SW_NO_INPUT, "shape", &type->shape));
    if (sw_onnx_find(call, "dtype"))
        SW_TRY(sw_onnx_dtype(sw_onnx_int(call, "dtype", 0), &type->dtype));
    type->dtype = sw_onnx_computed(type->dtype);
    return SW_OK;
}

static sw_status lower_uniform(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_type type;
    SW_TRY(read_type(call, &type));
    double low = sw_onnx_float(call, "low", 0), high = sw_onnx_float(call, "high", 1);
    return sw_onnx_yield(call,
                         sw_shift(graph, sw_scale(graph, sw_uniform(graph, type.shape, 0), high - low), low));
}

// Box and Muller's transform.
static sw_status lower_normal(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_type type;
    SW_TRY(read_type(call, &type));
    sw_node *above_zero = sw_shift(graph, sw_unary(graph, SW_OP_NEG, sw_uniform(graph, type.shape, 0)), 1);
    sw_node *radius =
        sw_unary(graph, SW_OP_SQRT, sw_scale(graph, sw_unary(graph, SW_OP_LOG, above_zero), -2));
    sw_node *angle = sw_scale(graph, sw_uniform(graph, type.shape, 1), 2 * M_PI);
    sw_node *normal = sw_mul(graph, radius, sw_unary(graph, SW_OP_COS, angle));
    normal = sw_scale(graph, normal, sw_onnx_float(call, "scale", 1));
    return sw_onnx_yield(call, sw_shift(graph, normal, sw_onnx_float(call, "mean", 0)));
}

static sw_status lower_bernoulli(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_type type;
    SW_TRY(read_type(call, &type));
    sw_node *is_drawn = sw_binary(graph, SW_OP_LESS, sw_uniform(graph, type.shape, 0), call->in[0]);
    return sw_onnx_yield(call, sw_cast(graph, is_drawn, type.dtype));
}

#define NOISE .limits = "`train.seed` decides the noise, and a `seed` is refused."
#define NORMAL "dtype:int mean:float scale:float seed:float"
#define UNIFORM "dtype:int high:float low:float seed:float"

const sw_onnx_op sw_onnx_random_ops[] = {
    {"Bernoulli", lower_bernoulli, 1, .attributes = "dtype:int seed:float", NOISE},
    {"RandomNormal", lower_normal, .attributes = NORMAL " shape:ints", .since = 1, NOISE},
    {"RandomNormalLike", lower_normal, 1, .attributes = NORMAL, .since = 1, NOISE},
    {"RandomUniform", lower_uniform, .attributes = UNIFORM " shape:ints", .since = 1, NOISE},
    {"RandomUniformLike", lower_uniform, 1, .attributes = UNIFORM, .since = 1, NOISE},
    {0},
};
