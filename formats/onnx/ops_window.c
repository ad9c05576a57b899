// Convolutions, on [N, C, spatial...].
#include "base/numbers.h"
#include "formats/onnx/window.h"

#include <inttypes.h>

static sw_status yield_with_bias(sw_onnx_call *call, sw_node *y) {
    sw_node *bias = call->in[2];
    if (y && bias && !sw_onnx_is_zero(bias))
        y = sw_add(call->graph, y,
                   sw_onnx_per_channel(call->graph, bias, y->type.shape.dims[1], y->type.shape.rank));
    return sw_onnx_yield(call, y);
}

static sw_status lower_conv(sw_onnx_call *call) {
    sw_attrs attrs;
    sw_onnx_pad_rule rule;
    SW_TRY(sw_onnx_read_filter(call, call->in[1], &attrs, &rule));
    attrs.window = (sw_shape){0};
    return yield_with_bias(call, sw_apply(call->graph, SW_OP_CONV, call->in[0], call->in[1], &attrs));
}

// Settles a transposed convolution's result, as attrs->shape, and the padding before it, which is cut off.
// `touched` gets the extents that the windows cover.
static sw_status size_transposed(const sw_onnx_call *call, sw_onnx_pad_rule rule, sw_attrs *attrs,
                                 sw_shape *touched) {
    const sw_shape *from = &call->in[0]->type.shape;
    sw_shape added = {.rank = attrs->window.rank}, wanted = added;
    bool is_listed = sw_onnx_find(call, "output_shape") != NULL;
    SW_TRY(sw_onnx_window_list(call, SW_NO_INPUT, "output_padding", 0, &added));
    SW_TRY(sw_onnx_window_list(call, SW_NO_INPUT, "output_shape", 0, &wanted));
    for (int i = 0; i < wanted.rank; i++) {
        SW_TRY(sw_onnx_check_range("its operand's extent", from->dims[2 + i], 1));
        touched->dims[i] = (from->dims[2 + i] - 1) * attrs->strides.dims[i] + sw_onnx_reach(attrs, i);
        int64_t whole = touched->dims[i] + added.dims[i];
        int64_t extent = whole - attrs->before.dims[i] - attrs->after.dims[i];
        if (is_listed || rule >= SW_PAD_SAME_UPPER) {
            extent = is_listed ? wanted.dims[i] : from->dims[2 + i] * attrs->strides.dims[i];
            int64_t cut = sw_max(whole - extent, 0);
            attrs->before.dims[i] = rule == SW_PAD_SAME_UPPER ? cut / 2 : cut - cut / 2;
        }
        SW_TRY(sw_onnx_check_range("its result's extent", extent, 1));
        attrs->shape.dims[2 + i] = extent;
    }
    return SW_OK;
}

// It is the input's gradient of the convolution that would undo it. That one has room for less than a
// stride past its last window, so any more is added afterwards, as zeros.
static sw_status lower_conv_transpose(sw_onnx_call *call) {
    sw_node *x = call->in[0], *w = call->in[1];
    sw_attrs attrs;
    sw_onnx_pad_rule rule;
    SW_TRY(sw_onnx_read_filter(call, w, &attrs, &rule));
    if (x->type.shape.dims[1] != w->type.shape.dims[0] || w->type.shape.dims[0] % attrs.groups)
        return sw_error(SW_INVALID,
                        "the input is %s and the weights %s in %" PRId64
                        " groups, expected [N, C, ...] and [C, O / groups, ...]",
                        sw_type_text(&x->type).chars, sw_type_text(&w->type).chars, attrs.groups);
    SW_TRY(sw_onnx_check_range("its weight's second extent", w->type.shape.dims[1], 1));
    attrs.shape = x->type.shape;
    attrs.shape.dims[1] = w->type.shape.dims[1] * attrs.groups;
    sw_shape touched = attrs.window, none = {.rank = attrs.shape.rank}, zeros = none;
    SW_TRY(size_transposed(call, rule, &attrs, &touched));
    for (int i = 0; i < touched.rank; i++) {
        int64_t spare = attrs.before.dims[i] + attrs.shape.dims[2 + i] - touched.dims[i];
        int64_t room = attrs.strides.dims[i] - 1;
        zeros.dims[2 + i] = sw_max(spare - room, 0);
        attrs.shape.dims[2 + i] -= zeros.dims[2 + i];
        // Of the paddings that give as many windows, the nearest to a symmetric one, which libraries prefer.
        attrs.after.dims[i] = sw_max(sw_min(sw_max(attrs.before.dims[i], -spare), room - spare), 0);
    }
    attrs.window = (sw_shape){0};
    sw_node *y = sw_apply(call->graph, SW_OP_CONV_INPUT_GRAD, x, w, &attrs);
    return yield_with_bias(call, sw_pad(call->graph, y, none, zeros));
}

const sw_onnx_op sw_onnx_window_ops[] = {
    {"Conv", lower_conv, 2, 1, .attributes = SW_ONNX_WINDOW " group:int", .limits = "1 to 3 spatial axes."},
    {"ConvTranspose", lower_conv_transpose, 2, 1,
     .attributes = SW_ONNX_WINDOW " group:int output_padding:ints output_shape:ints", .since = 1,
     .limits = "1 to 3 spatial axes."},
    {0},
};
