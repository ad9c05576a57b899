// Products and dropout.
#include "formats/onnx/layers.h"

static sw_status lower_matmul(sw_onnx_call *call) {
    return sw_onnx_yield(call, sw_onnx_product(call->graph, call->in[0], call->in[1]));
}

static sw_status lower_gemm(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_node *a = call->in[0], *b = call->in[1], *bias = call->in[2];
    SW_TRY(sw_onnx_check_float(a));
    bool stacks = call->opset >= 29;
    SW_TRY(sw_onnx_check_axes(call, 0, stacks ? 1 : 2, stacks ? SW_MAX_RANK : 2, "a matrix"));
    SW_TRY(sw_onnx_check_axes(call, 1, 2, 2, "a matrix"));
    a = sw_onnx_int(call, "transA", 0) && a->type.shape.rank > 1 ? sw_swap_last_axes(graph, a) : a;
    b = sw_onnx_int(call, "transB", 0) ? sw_swap_last_axes(graph, b) : b;
    sw_node *y = sw_scale(graph, sw_matmul(graph, a, b), sw_onnx_float(call, "alpha", 1));
    double beta = sw_onnx_float(call, "beta", 1);
    if (y && bias && beta != 0 && !sw_onnx_is_zero(bias))
        y = sw_add(graph, y, sw_broadcast(graph, sw_scale(graph, bias, beta), y->type.shape));
    return sw_onnx_yield(call, y);
}

static sw_status lower_dropout(sw_onnx_call *call) {
    sw_node *x = call->in[0];
    SW_TRY(sw_onnx_check_scalar(call, 1));
    SW_TRY(sw_onnx_check_scalar(call, 2));
    double share = call->in[1] ? sw_tensor_real(&call->settings[1], 0) : sw_onnx_float(call, "ratio", 0.5);
    // Before opset 12 there is no switch, and exporters write the node only for training.
    bool is_switched_on = call->in[2] ? sw_tensor_integer(&call->settings[2], 0) != 0
                                      : call->opset < 12 || call->node->was_training;
    if (!call->folder->request->training || !is_switched_on || share == 0) {
        if (call->node->output_count > 1)
            call->out[1] = sw_fill_integer(call->graph, (sw_type){SW_BOOL, x->type.shape}, true);
        return sw_onnx_yield(call, x);
    }
    if (!(share > 0 && share < 1))
        return sw_error(SW_INVALID, "its ratio is %g, expected at least 0 and less than 1", share);
    if (sw_onnx_find(call, "seed"))
        return sw_error(SW_INVALID, "has a seed of its own, and train.seed decides every mask; export the "
                                    "model without it");
    return sw_onnx_yield(call, sw_dropout(call->graph, x, share));
}

const sw_onnx_op sw_onnx_layer_ops[] = {
    {"Dropout", lower_dropout, 1, 2, "ratio:float seed:int", .settings = SW_LATER_INPUTS,
     .limits = "While it drops, it takes no `seed` and gives no mask."},
    {"Gemm", lower_gemm, 2, 1, .attributes = "alpha:float beta:float transA:int transB:int",
     .limits = "Floats only."},
    {"MatMul", lower_matmul, 2, .since = 1},
    {0},
};
