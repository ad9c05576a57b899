// Losses that a model computes itself. The scores are [N, C, ...], and the labels [N, ...].
#include "formats/onnx/math.h"
#include "formats/onnx/tuples.h"

enum { CLASS_AXIS = 1 };

static sw_status check_loss(const sw_onnx_call *call) {
    const sw_shape *scores = &call->in[0]->type.shape, *labels = &call->in[1]->type.shape;
    SW_TRY(sw_onnx_check_float(call->in[0]));
    SW_TRY(sw_onnx_check_indices(call));
    bool fits = scores->rank > CLASS_AXIS && labels->rank == scores->rank - 1;
    for (int i = 0; fits && i < labels->rank; i++)
        fits = labels->dims[i] == scores->dims[i + (i >= CLASS_AXIS)];
    if (!fits)
        return sw_error(SW_INVALID, "its scores are %s and its labels %s, expected [N, C, ...] and [N, ...]",
                        sw_shape_text(scores).chars, sw_shape_text(labels).chars);
    sw_shape classes = SW_SHAPE(scores->dims[CLASS_AXIS]);
    if (call->in[2] && !sw_shape_equal(&call->in[2]->type.shape, &classes))
        return sw_error(SW_INVALID, "its weights are %s, expected %s",
                        sw_shape_text(&call->in[2]->type.shape).chars, sw_shape_text(&classes).chars);
    return SW_OK;
}

static int64_t ignored_label(const sw_onnx_call *call) {
    return sw_onnx_int(call, "ignore_index", INT64_MIN);
}

static sw_node *is_counted(const sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_node *ignored = sw_fill_integer(graph, (sw_type){.dtype = SW_I64}, ignored_label(call));
    return sw_unary(graph, SW_OP_NOT,
                    sw_binary(graph, SW_OP_EQUAL, sw_cast(graph, call->in[1], SW_I64), ignored));
}

// From each label's loss, which is 0 for an ignored one.
static sw_status yield_loss(sw_onnx_call *call, sw_node *losses) {
    enum { MEAN, SUM, NONE };
    sw_graph *graph = call->graph;
    int reduction;
    SW_TRY(sw_onnx_choice(call, "reduction", (const char *const[]){"mean", "sum", "none", NULL}, &reduction));
    sw_node *weights = sw_cast(graph, is_counted(call), SW_F32);
    if (call->in[2]) {
        weights = sw_mul(graph, weights, sw_take(graph, call->in[2], call->in[1], 0));
        losses = sw_mul(graph, losses, weights);
    }
    if (reduction == NONE)
        return sw_onnx_yield(call, losses);
    sw_node *total = sw_sum_all(graph, losses);
    return sw_onnx_yield(call, reduction == SUM ? total : sw_div(graph, total, sw_sum_all(graph, weights)));
}

static sw_node *label_losses(const sw_onnx_call *call, sw_node *logs) {
    sw_graph *graph = call->graph;
    sw_node *picked = sw_gather(graph, logs, sw_onnx_unsqueeze(graph, call->in[1], CLASS_AXIS), CLASS_AXIS);
    sw_node *losses = sw_unary(graph, SW_OP_NEG, sw_onnx_squeeze(graph, picked, SW_AXIS(CLASS_AXIS)));
    return sw_onnx_or_else(graph, is_counted(call), losses, 0);
}

static sw_status lower_likelihood(sw_onnx_call *call) {
    SW_TRY(check_loss(call));
    return yield_loss(call, label_losses(call, call->in[0]));
}

// Training takes the primitive, which never stores the logarithms.
static sw_status lower_cross_entropy(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    SW_TRY(check_loss(call));
    bool training = call->folder->request->training;
    sw_node *logs = sw_onnx_log_softmax(graph, call->in[0], SW_AXIS(CLASS_AXIS), training);
    if (call->node->output_count > 1)
        call->out[1] = logs;
    return yield_loss(
        call, training ? sw_cross_entropy(graph, call->in[0], call->in[1], CLASS_AXIS, ignored_label(call))
                       : label_losses(call, logs));
}

const sw_onnx_op sw_onnx_loss_ops[] = {
    {"NegativeLogLikelihoodLoss", lower_likelihood, 2, 1, .attributes = "ignore_index:int reduction:string"},
    {"SoftmaxCrossEntropyLoss", lower_cross_entropy, 2, 1, .attributes = "ignore_index:int reduction:string"},
    {0},
};
