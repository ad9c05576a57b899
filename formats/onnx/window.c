#include "formats/onnx/window.h"

#include "base/numbers.h"

sw_status sw_onnx_check_image(const sw_onnx_call *call) {
    return sw_onnx_check_axes(call, 0, 3, 2 + SW_ONNX_MAX_SPATIAL,
                              "a batch, channels and 1 to 3 spatial axes");
}

sw_shape sw_onnx_spatial(const sw_shape *shape) {
    sw_shape extents = {.rank = shape->rank - 2};
    for (int i = 0; i < extents.rank; i++)
        extents.dims[i] = shape->dims[2 + i];
    return extents;
}

sw_status sw_onnx_window_list(const sw_onnx_call *call, int input, const char *name, int64_t least,
                              sw_shape *list) {
    int expected = list->rank;
    SW_TRY(sw_onnx_short_list(call, input, name, list));
    SW_TRY(sw_onnx_check_length(name, list->rank, expected));
    for (int i = 0; i < list->rank; i++)
        SW_TRY(sw_onnx_check_range(name, list->dims[i], least));
    return SW_OK;
}

int64_t sw_onnx_reach(const sw_attrs *attrs, int axis) {
    return (attrs->window.dims[axis] - 1) * attrs->dilations.dims[axis] + 1;
}

static void pad_to_same(sw_attrs *attrs, int axis, int64_t extent, sw_onnx_pad_rule rule) {
    int64_t stride = attrs->strides.dims[axis];
    int64_t covered = (sw_ceil_div(extent, stride) - 1) * stride + sw_onnx_reach(attrs, axis);
    int64_t total = sw_max(covered - extent, 0);
    attrs->before.dims[axis] = rule == SW_PAD_SAME_UPPER ? total / 2 : total - total / 2;
    attrs->after.dims[axis] = total - attrs->before.dims[axis];
}

sw_status sw_onnx_read_window(const sw_onnx_call *call, sw_attrs *attrs, sw_onnx_pad_rule *rule) {
    static const char *const rules[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL};
    int spatial = attrs->window.rank, choice;
    sw_shape pads = {.rank = 2 * spatial};
    attrs->strides = attrs->dilations = sw_onnx_filled(spatial, 1);
    attrs->before = attrs->after = (sw_shape){.rank = spatial};
    SW_TRY(sw_onnx_choice(call, "auto_pad", rules, &choice));
    *rule = (sw_onnx_pad_rule)choice;
    SW_TRY(sw_onnx_window_list(call, SW_NO_INPUT, "kernel_shape", 1, &attrs->window));
    SW_TRY(sw_onnx_window_list(call, SW_NO_INPUT, "strides", 1, &attrs->strides));
    SW_TRY(sw_onnx_window_list(call, SW_NO_INPUT, "dilations", 1, &attrs->dilations));
    SW_TRY(sw_onnx_window_list(call, SW_NO_INPUT, "pads", 0, &pads));
    for (int i = 0; i < spatial; i++) {
        SW_TRY(sw_onnx_check_range("the dilated window", sw_onnx_reach(attrs, i), 1));
        if (*rule != SW_PAD_AS_LISTED && (pads.dims[i] || pads.dims[spatial + i]))
            return sw_error(SW_INVALID, "has both pads and auto_pad, expected one of them");
        attrs->before.dims[i] = pads.dims[i];
        attrs->after.dims[i] = pads.dims[spatial + i];
        if (*rule >= SW_PAD_SAME_UPPER)
            pad_to_same(attrs, i, call->in[0]->type.shape.dims[2 + i], *rule);
    }
    return SW_OK;
}

sw_status sw_onnx_read_filter(const sw_onnx_call *call, const sw_node *weight, sw_attrs *attrs,
                              sw_onnx_pad_rule *rule) {
    SW_TRY(sw_onnx_check_image(call));
    int rank = call->in[0]->type.shape.rank;
    if (weight->type.shape.rank != rank)
        return sw_error(SW_INVALID, "its weight is %s, expected %d axes", sw_type_text(&weight->type).chars,
                        rank);
    sw_shape window = sw_onnx_spatial(&weight->type.shape);
    *attrs = (sw_attrs){.window = window, .groups = sw_onnx_int(call, "group", 1)};
    SW_TRY(sw_onnx_check_range("group", attrs->groups, 1));
    SW_TRY(sw_onnx_read_window(call, attrs, rule));
    if (sw_shape_equal(&attrs->window, &window))
        return SW_OK;
    return sw_error(SW_INVALID, "kernel_shape is %s, expected the weight's %s",
                    sw_shape_text(&attrs->window).chars, sw_shape_text(&window).chars);
}

sw_status sw_onnx_count_windows(const sw_attrs *attrs, const sw_shape *extents, sw_shape *counts) {
    *counts = *extents;
    for (int i = 0; i < extents->rank; i++) {
        int64_t room =
            extents->dims[i] + attrs->before.dims[i] + attrs->after.dims[i] - sw_onnx_reach(attrs, i);
        if (room < 0)
            return sw_error(SW_INVALID, "window %s does not fit in %s with its padding",
                            sw_shape_text(&attrs->window).chars, sw_shape_text(extents).chars);
        counts->dims[i] = room / attrs->strides.dims[i] + 1;
    }
    return SW_OK;
}

sw_node *sw_onnx_taps(sw_graph *graph, const sw_attrs *attrs, int axis, int64_t count) {
    sw_node *windows = sw_iota(graph, (sw_type){SW_I64, SW_SHAPE(count, 1)});
    sw_node *elements = sw_iota(graph, (sw_type){SW_I64, SW_SHAPE(1, attrs->window.dims[axis])});
    return sw_add(graph, sw_scale(graph, windows, (double)attrs->strides.dims[axis]),
                  sw_scale(graph, elements, (double)attrs->dilations.dims[axis]));
}
