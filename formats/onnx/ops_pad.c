#include "base/numbers.h"
#include "formats/onnx/ops.h"

static sw_status read_pads(const sw_onnx_call *call, sw_shape *before, sw_shape *after) {
    int rank = call->in[0]->type.shape.rank;
    sw_shape list = sw_identity_order(rank);
    sw_axes axes;
    const sw_tensor *pads;
    SW_TRY(sw_onnx_short_list(call, 3, "axes", &list));
    SW_TRY(sw_onnx_axes(&list, rank, &axes));
    SW_TRY(sw_onnx_list(call, 1, "pads", &pads));
    SW_TRY(sw_onnx_check_length("pads", sw_shape_size(&pads->type.shape), 2 * list.rank));
    *before = *after = sw_onnx_filled(rank, 0);
    for (int i = 0; i < 2 * list.rank; i++) {
        int64_t pad = sw_tensor_integer(pads, i);
        SW_TRY(sw_onnx_check_range("pads", pad, -INT32_MAX));
        if (i < list.rank)
            before->dims[list.dims[i]] = pad;
        else
            after->dims[list.dims[i - list.rank]] = pad;
    }
    return SW_OK;
}

// Adds zeros where a pad is positive, and then crops where it is negative.
static sw_node *pad_or_crop(sw_graph *graph, sw_node *x, sw_shape before, sw_shape after) {
    if (!x)
        return NULL;
    sw_shape shape = x->type.shape, starts = sw_onnx_filled(shape.rank, 0);
    for (int i = 0; i < shape.rank; i++) {
        starts.dims[i] = sw_max(-before.dims[i], 0);
        shape.dims[i] += before.dims[i] + after.dims[i];
        before.dims[i] = sw_max(before.dims[i], 0);
        after.dims[i] = sw_max(after.dims[i], 0);
    }
    return sw_slice(graph, sw_pad(graph, x, before, after), starts, sw_onnx_filled(shape.rank, 1), shape);
}

static sw_status lower_pad(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    int mode;
    sw_shape before, after;
    SW_TRY(sw_onnx_choice(call, "mode", (const char *const[]){"constant", NULL}, &mode));
    SW_TRY(sw_onnx_check_scalar(call, 2));
    SW_TRY(read_pads(call, &before, &after));
    sw_node *x = call->in[0], *value = call->in[2];
    sw_node *padded = pad_or_crop(graph, x, before, after);
    if (!padded || !value || sw_onnx_is_zero(value))
        return sw_onnx_yield(call, padded);
    sw_node *inside =
        pad_or_crop(graph, sw_fill_integer(graph, (sw_type){SW_BOOL, x->type.shape}, true), before, after);
    return sw_onnx_yield(call, sw_select(graph, inside, padded, sw_reshape(graph, value, (sw_shape){0})));
}

const sw_onnx_op sw_onnx_pad_ops[] = {
    {"Pad", lower_pad, 2, 2, "mode:string", .settings = SW_INPUT(1) | SW_INPUT(3)},
    {0},
};
