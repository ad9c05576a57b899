// Running sums and products, by Hillis and Steele's scan: each step doubles the length of the run that an
// element has combined, so an axis of n takes log2(n) steps.
#include "base/numbers.h"
#include "formats/onnx/math.h"
#include "formats/onnx/ops.h"

#include <math.h>

typedef struct {
    sw_node *(*combine)(sw_graph *graph, sw_node *a, sw_node *b);
    double neutral;
} monoid;

// Moves the elements `distance` along the axis, toward its start if `backward`; `neutral` takes their place.
static sw_node *moved(sw_graph *graph, sw_node *x, int axis, int64_t distance, bool backward,
                      double neutral) {
    if (!x || distance == 0)
        return x;
    sw_node *kept =
        sw_slice_axis(graph, x, axis, backward ? distance : 0, x->type.shape.dims[axis] - distance);
    sw_shape before = {.rank = x->type.shape.rank}, after = before;
    (backward ? &after : &before)->dims[axis] = distance;
    if (neutral == 0)
        return sw_pad(graph, kept, before, after);
    sw_type gap = x->type;
    gap.shape.dims[axis] = distance;
    sw_node *parts[] = {kept, kept};
    parts[backward] = sw_fill(graph, gap, neutral);
    return sw_concat(graph, parts, 2, axis);
}

static sw_status scan(sw_onnx_call *call, monoid m) {
    sw_node *x = call->in[0];
    int axis;
    SW_TRY(sw_onnx_check_scalar(call, 1));
    int64_t given = call->in[1] ? sw_tensor_integer(&call->settings[1], 0) : sw_onnx_int(call, "axis", 0);
    SW_TRY(sw_onnx_axis(given, x->type.shape.rank, &axis));
    int64_t extent = x->type.shape.dims[axis];
    bool backward = sw_onnx_int(call, "reverse", 0);
    if (sw_onnx_int(call, "exclusive", 0))
        x = moved(call->graph, x, axis, sw_min(extent, 1), backward, m.neutral);
    for (int64_t combined = 1; combined < extent; combined *= 2)
        x = m.combine(call->graph, x, moved(call->graph, x, axis, combined, backward, m.neutral));
    return sw_onnx_yield(call, x);
}

static sw_node *log_add_exp(sw_graph *graph, sw_node *a, sw_node *b) {
    sw_node *high = sw_binary(graph, SW_OP_MAX, a, b), *low = sw_binary(graph, SW_OP_MIN, a, b);
    sw_node *gap = sw_onnx_or_else(graph, sw_onnx_is_finite(graph, high), sw_sub(graph, low, high), 0);
    return sw_add(graph, high, sw_onnx_log1p(graph, sw_unary(graph, SW_OP_EXP, gap)));
}

static sw_status lower_sum(sw_onnx_call *call) {
    return scan(call, (monoid){sw_add, 0});
}

static sw_status lower_product(sw_onnx_call *call) {
    return scan(call, (monoid){sw_mul, 1});
}

static sw_status lower_log_sum_exp(sw_onnx_call *call) {
    SW_TRY(sw_onnx_check_float(call->in[0]));
    return scan(call, (monoid){log_add_exp, -INFINITY});
}

const sw_onnx_op sw_onnx_cumulative_ops[] = {
    {"CumProd", lower_product, 2, 0, "exclusive:int reverse:int", .settings = SW_LATER_INPUTS},
    {"CumSum", lower_sum, 2, 0, "exclusive:int reverse:int", .settings = SW_LATER_INPUTS},
    {"LogCumSumExp", lower_log_sum_exp, 1, .attributes = "axis:int"},
    {0},
};
