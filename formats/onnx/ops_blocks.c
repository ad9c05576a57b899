// Moves between an image's channels and its blocks.
#include "formats/onnx/window.h"

#include <inttypes.h>

static sw_status read_block(const sw_onnx_call *call, int64_t *side, bool *channels_first) {
    int mode;
    *side = sw_onnx_int(call, "blocksize", 0);
    SW_TRY(sw_onnx_check_axes(call, 0, 4, 4, "[batch, channels, height, width]"));
    SW_TRY(sw_onnx_check_range("blocksize", *side, 1));
    SW_TRY(sw_onnx_choice(call, "mode", (const char *const[]){"DCR", "CRD", NULL}, &mode));
    *channels_first = mode == 1;
    return SW_OK;
}

// From [N, C, height, side, width, side] to the order in which the blocks lie among the channels.
static sw_shape depth_order(bool channels_first) {
    return channels_first ? SW_SHAPE(0, 1, 3, 5, 2, 4) : SW_SHAPE(0, 3, 5, 1, 2, 4);
}

static sw_status does_not_divide(const sw_onnx_call *call, int64_t side) {
    return sw_error(SW_INVALID, "blocks of %" PRId64 " by %" PRId64 " do not divide %s", side, side,
                    sw_type_text(&call->in[0]->type).chars);
}

static sw_status lower_depth_to_space(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    const int64_t *dims = call->in[0]->type.shape.dims;
    int64_t side = 1;
    bool channels_first = false;
    SW_TRY(read_block(call, &side, &channels_first));
    if (dims[1] % (side * side))
        return does_not_divide(call, side);
    sw_shape blocks = SW_SHAPE(dims[0], dims[1] / (side * side), dims[2], side, dims[3], side);
    SW_TRY(sw_shape_check(&blocks));
    sw_shape order = depth_order(channels_first);
    sw_node *x = sw_reshape(graph, call->in[0], sw_shape_permuted(&blocks, &order));
    x = sw_transpose(graph, x, sw_inverse_order(&order));
    return sw_onnx_yield(
        call, sw_reshape(graph, x, SW_SHAPE(dims[0], blocks.dims[1], dims[2] * side, dims[3] * side)));
}

static sw_status lower_space_to_depth(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    const int64_t *dims = call->in[0]->type.shape.dims;
    int64_t side = 1;
    bool channels_first = false;
    SW_TRY(read_block(call, &side, &channels_first));
    if (dims[2] % side || dims[3] % side)
        return does_not_divide(call, side);
    sw_shape blocks = SW_SHAPE(dims[0], dims[1], dims[2] / side, side, dims[3] / side, side);
    SW_TRY(sw_shape_check(&blocks));
    sw_node *x = sw_transpose(graph, sw_reshape(graph, call->in[0], blocks), depth_order(channels_first));
    sw_shape shape = SW_SHAPE(dims[0], dims[1] * side * side, blocks.dims[2], blocks.dims[4]);
    return sw_onnx_yield(call, sw_reshape(graph, x, shape));
}

static sw_status read_columns(const sw_onnx_call *call, sw_attrs *attrs, sw_shape *image) {
    sw_onnx_pad_rule rule;
    SW_TRY(sw_onnx_check_axes(call, 0, 3, 3, "[batch, channels times a block's elements, blocks]"));
    SW_TRY(sw_onnx_short_list(call, 1, "image_shape", image));
    if (image->rank < 1 || image->rank > SW_ONNX_MAX_SPATIAL)
        return sw_error(SW_INVALID, "image_shape has %d entries, expected 1 to %d", image->rank,
                        SW_ONNX_MAX_SPATIAL);
    attrs->window.rank = image->rank;
    SW_TRY(sw_onnx_window_list(call, 1, "image_shape", 1, image));
    SW_TRY(sw_onnx_window_list(call, 2, "block_shape", 1, &attrs->window));
    return sw_onnx_read_window(call, attrs, &rule);
}

// Adds the blocks into the padded image an axis at a time, and crops it.
static sw_status lower_col2im(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    const int64_t *dims = call->in[0]->type.shape.dims;
    sw_attrs attrs = {0};
    sw_shape image = {0}, counts;
    SW_TRY(read_columns(call, &attrs, &image));
    SW_TRY(sw_onnx_count_windows(&attrs, &image, &counts));
    SW_TRY(sw_shape_check(&attrs.window));
    SW_TRY(sw_shape_check(&counts));
    int64_t block = sw_shape_size(&attrs.window), channels = dims[1] / block;
    SW_TRY(sw_onnx_check_shape(call, 0, SW_SHAPE(dims[0], channels * block, sw_shape_size(&counts))));
    int spatial = image.rank;
    sw_shape apart = {2 + 2 * spatial, {dims[0], channels}}, order = {apart.rank, {0, 1}};
    sw_shape paired = {2 + spatial, {dims[0], channels}};
    for (int i = 0; i < spatial; i++) {
        apart.dims[order.dims[2 + 2 * i] = 2 + spatial + i] = counts.dims[i];
        apart.dims[order.dims[3 + 2 * i] = 2 + i] = attrs.window.dims[i];
        paired.dims[2 + i] = counts.dims[i] * attrs.window.dims[i];
    }
    sw_node *x = sw_reshape(graph, sw_transpose(graph, sw_reshape(graph, call->in[0], apart), order), paired);
    for (int i = 0; i < spatial && x; i++) {
        sw_node *taps =
            sw_onnx_along(graph, sw_onnx_taps(graph, &attrs, i, counts.dims[i]), 2 + i, paired.rank);
        sw_attrs into = {.axis = 2 + i, .count = attrs.before.dims[i] + image.dims[i] + attrs.after.dims[i]};
        x = sw_apply(graph, SW_OP_SCATTER_ADD, x, sw_broadcast(graph, taps, x->type.shape), &into);
        x = sw_slice_axis(graph, x, 2 + i, attrs.before.dims[i], image.dims[i]);
    }
    return sw_onnx_yield(call, x);
}

const sw_onnx_op sw_onnx_blocks_ops[] = {
    {"Col2Im", lower_col2im, 3, .attributes = "dilations:ints pads:ints strides:ints",
     .settings = SW_LATER_INPUTS, .limits = "1 to 3 spatial axes."},
    {"DepthToSpace", lower_depth_to_space, 1, .attributes = "blocksize:int mode:string"},
    {"SpaceToDepth", lower_space_to_depth, 1, .attributes = "blocksize:int mode:string"},
    {0},
};
