#include "formats/onnx/layers.h"

#include "base/numbers.h"

enum { LARGEST_TABLE = 1 << 26 }; // elements

sw_node *sw_onnx_stride(sw_graph *graph, sw_node *x, int axis, int64_t start, int64_t step, int64_t count) {
    if (!x)
        return NULL;
    sw_shape shape = x->type.shape, starts = {.rank = shape.rank}, steps = sw_onnx_filled(shape.rank, 1);
    starts.dims[axis] = count ? start : 0;
    steps.dims[axis] = count > 1 ? step : 1;
    shape.dims[axis] = count;
    return sw_slice(graph, x, starts, steps, shape);
}

sw_node *sw_onnx_pad_axis(sw_graph *graph, sw_node *x, int axis, int64_t before, int64_t after) {
    if (!x)
        return NULL;
    sw_shape leading = {.rank = x->type.shape.rank}, trailing = leading;
    leading.dims[axis] = sw_max(before, 0);
    trailing.dims[axis] = sw_max(after, 0);
    return sw_slice_axis(graph, sw_pad(graph, x, leading, trailing), axis, sw_max(-before, 0),
                         x->type.shape.dims[axis] + before + after);
}

sw_node *sw_onnx_repeat_each(sw_graph *graph, sw_node *x, int axis, int64_t times) {
    sw_node *single = times == 1 ? NULL : sw_onnx_unsqueeze(graph, x, axis + 1);
    if (!single)
        return times == 1 ? x : NULL;
    sw_shape copies = single->type.shape, merged = x->type.shape;
    copies.dims[axis + 1] = times;
    sw_node *repeated = sw_broadcast(graph, single, copies);
    if (!repeated)
        return NULL;
    merged.dims[axis] *= times;
    return sw_reshape(graph, repeated, merged);
}

sw_node *sw_onnx_along(sw_graph *graph, sw_node *values, int axis, int rank) {
    if (!values)
        return NULL;
    sw_shape shape = sw_onnx_filled(rank, 1);
    shape.dims[axis] = sw_shape_size(&values->type.shape);
    return sw_reshape(graph, values, shape);
}

sw_node *sw_onnx_clamp(sw_graph *graph, sw_node *x, double least, double most) {
    x = sw_binary(graph, SW_OP_MAX, x, sw_fill_like(graph, x, least));
    return sw_binary(graph, SW_OP_MIN, x, sw_fill_like(graph, x, most));
}

// No library multiplies integers, so they become a sum of products, which one kernel computes.
sw_node *sw_onnx_product(sw_graph *graph, sw_node *a, sw_node *b) {
    if (!a || !b || sw_dtype_is_float(a->type.dtype))
        return sw_matmul(graph, a, b);
    const sw_node *model = sw_matmul(graph, sw_cast(graph, a, SW_F32), sw_cast(graph, b, SW_F32));
    if (!model)
        return NULL;
    a = a->type.shape.rank == 1 ? sw_onnx_unsqueeze(graph, a, 0) : a;
    b = b->type.shape.rank == 1 ? sw_onnx_unsqueeze(graph, b, 1) : b;
    sw_node *terms = sw_mul(graph, sw_onnx_unsqueeze(graph, a, a->type.shape.rank),
                            sw_onnx_unsqueeze(graph, b, b->type.shape.rank - 2));
    if (!terms)
        return NULL;
    return sw_reshape(graph, sw_sum(graph, terms, SW_AXIS(terms->type.shape.rank - 2)), model->type.shape);
}

sw_node *sw_onnx_magnitude_power(sw_graph *graph, sw_node *x, int64_t p) {
    if (p == 2)
        return sw_mul(graph, x, x);
    x = sw_unary(graph, SW_OP_ABS, x);
    return p == 1 ? x : sw_binary(graph, SW_OP_POW, x, sw_fill_like(graph, x, (double)p));
}

sw_node *sw_onnx_root(sw_graph *graph, sw_node *sum, int64_t p) {
    if (p == 1)
        return sum;
    sw_node *zero = sw_fill_like(graph, sum, 0), *is_zero = sw_binary(graph, SW_OP_EQUAL, sum, zero);
    sw_node *positive = sw_select(graph, is_zero, sw_fill_like(graph, sum, 1), sum);
    sw_node *root = p == 2 ? sw_unary(graph, SW_OP_SQRT, positive)
                           : sw_binary(graph, SW_OP_POW, positive, sw_fill_like(graph, sum, 1 / (double)p));
    return sw_select(graph, is_zero, zero, root);
}

sw_status sw_onnx_table(sw_graph *graph, sw_type type, sw_tensor *table) {
    SW_TRY(sw_shape_check(&type.shape));
    if (sw_shape_size(&type.shape) > LARGEST_TABLE)
        return sw_error(SW_INVALID, "needs a table of %s, expected at most %d elements; use smaller sizes",
                        sw_type_text(&type).chars, LARGEST_TABLE);
    return sw_tensor_create(graph->arena, type, table);
}

sw_status sw_onnx_count(const sw_onnx_call *call, int input, const char *name, int64_t least,
                        int64_t *value) {
    SW_TRY(sw_onnx_check_scalar(call, input));
    if (call->in[input])
        *value = sw_tensor_integer(&call->settings[input], 0);
    return sw_onnx_check_range(name, *value, least);
}

static sw_status unexpected(const sw_onnx_call *call, int input, const char *expected) {
    return sw_error(SW_INVALID, "its input '%s' is %s, expected %s", call->node->inputs[input],
                    sw_type_text(&call->in[input]->type).chars, expected);
}

sw_status sw_onnx_check_shape(const sw_onnx_call *call, int input, sw_shape expected) {
    const sw_node *node = call->in[input];
    return !node || sw_shape_equal(&node->type.shape, &expected)
               ? SW_OK
               : unexpected(call, input, sw_shape_text(&expected).chars);
}

sw_status sw_onnx_check_axes(const sw_onnx_call *call, int input, int least, int most, const char *axes) {
    const sw_node *node = call->in[input];
    return !node || (node->type.shape.rank >= least && node->type.shape.rank <= most)
               ? SW_OK
               : unexpected(call, input, axes);
}
