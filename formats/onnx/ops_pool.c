// Pooling and its inverse, on [N, C, spatial...].
#include "base/numbers.h"
#include "formats/onnx/window.h"

// How far ceil_mode's last window runs past the padding. One that would start in the padding is dropped.
static int64_t overhang(const sw_attrs *attrs, int axis, int64_t extent) {
    int64_t stride = attrs->strides.dims[axis], end = attrs->before.dims[axis] + extent;
    int64_t slack = end + attrs->after.dims[axis] - sw_onnx_reach(attrs, axis);
    if (slack <= -stride)
        return 0;
    int64_t last_start = slack < 0 ? 0 : sw_round_up(slack, stride);
    return last_start < end ? last_start - slack : 0;
}

// attrs->after includes the overhangs.
static sw_status read_pool(const sw_onnx_call *call, sw_attrs *attrs, sw_shape *overhangs) {
    SW_TRY(sw_onnx_check_image(call));
    sw_shape extents = sw_onnx_spatial(&call->in[0]->type.shape);
    sw_onnx_pad_rule rule;
    *overhangs = attrs->window = (sw_shape){.rank = extents.rank};
    SW_TRY(sw_onnx_read_window(call, attrs, &rule));
    for (int i = 0; i < extents.rank && rule == SW_PAD_AS_LISTED && sw_onnx_int(call, "ceil_mode", 0); i++) {
        overhangs->dims[i] = overhang(attrs, i, extents.dims[i]);
        attrs->after.dims[i] += overhangs->dims[i];
    }
    return SW_OK;
}

// Every window side by side: [N, C, windows, window, windows, window...].
typedef struct {
    sw_node *values;
    sw_node *positions; // of each within its channel; they broadcast to the values
    sw_axes inner;      // the axes within a window
} windows;

// How far to move to the next element that is not `outside` of the operand, in whole dilations.
static sw_node *way_in(sw_graph *graph, sw_node *outside, int64_t dilation) {
    sw_node *distance = sw_binary(graph, SW_OP_MAX, outside, sw_fill_like(graph, outside, 0));
    sw_node *steps = sw_div(graph, sw_shift(graph, distance, (double)(dilation - 1)),
                            sw_fill_like(graph, distance, (double)dilation));
    return sw_scale(graph, steps, (double)dilation);
}

// In place of padding, a window repeats its nearest element, which changes no maximum.
static sw_status unfold(const sw_onnx_call *call, const sw_attrs *attrs, windows *all) {
    sw_graph *graph = call->graph;
    sw_shape extents = sw_onnx_spatial(&call->in[0]->type.shape), counts;
    SW_TRY(sw_onnx_count_windows(attrs, &extents, &counts));
    sw_shape strides = sw_row_major_strides(&extents);
    *all = (windows){call->in[0], sw_fill(graph, (sw_type){.dtype = SW_I64}, 0), 0};
    for (int i = 0; i < extents.rank; i++) {
        int64_t dilation = attrs->dilations.dims[i];
        sw_node *taps = sw_onnx_taps(graph, attrs, i, counts.dims[i]);
        taps = sw_shift(graph, taps, (double)-attrs->before.dims[i]);
        taps = sw_add(graph, taps, way_in(graph, sw_unary(graph, SW_OP_NEG, taps), dilation));
        taps = sw_sub(graph, taps,
                      way_in(graph, sw_shift(graph, taps, (double)(1 - extents.dims[i])), dilation));
        all->values = sw_take(graph, all->values, taps, 2 + 2 * i);
        all->inner |= SW_AXIS(3 + 2 * i);
        sw_shape place = sw_onnx_filled(2 * (extents.rank - i), 1);
        place.dims[0] = counts.dims[i];
        place.dims[1] = attrs->window.dims[i];
        sw_node *offsets = sw_reshape(graph, sw_scale(graph, taps, (double)strides.dims[i]), place);
        all->positions = sw_add(graph, all->positions, offsets);
    }
    return SW_OK;
}

static sw_node *to_column_major(sw_graph *graph, sw_node *position, const sw_shape *extents) {
    sw_node *result = sw_fill_like(graph, position, 0);
    for (int i = extents->rank - 1; i >= 0; i--) {
        sw_node *extent = sw_fill_like(graph, position, (double)extents->dims[i]);
        result = sw_add(graph, sw_mul(graph, result, extent), sw_binary(graph, SW_OP_REM, position, extent));
        position = sw_div(graph, position, extent);
    }
    return result;
}

// Where each channel starts in a tensor of that shape, as [N, C, 1...].
static sw_node *channel_starts(sw_graph *graph, const sw_shape *shape) {
    sw_node *channels = sw_iota(graph, (sw_type){SW_I64, sw_shape_reduced(shape, ~SW_ALL_AXES(2))});
    return sw_scale(graph, channels, (double)sw_onnx_extent(shape, 2, shape->rank));
}

// Of each window's first maximum or NaN, in the whole operand.
static sw_node *find_indices(const sw_onnx_call *call, const windows *all, sw_node *maxima) {
    sw_graph *graph = call->graph;
    sw_shape extents = sw_onnx_spatial(&call->in[0]->type.shape);
    sw_node *is_nan = sw_unary(graph, SW_OP_NOT, sw_binary(graph, SW_OP_EQUAL, all->values, all->values));
    sw_node *wins = sw_binary(graph, SW_OP_OR, sw_binary(graph, SW_OP_EQUAL, all->values, maxima), is_nan);
    sw_node *never = sw_fill_integer(graph, (sw_type){.dtype = SW_I64}, INT64_MAX);
    sw_node *first =
        sw_reduce(graph, SW_OP_REDUCE_MIN, sw_select(graph, wins, all->positions, never), all->inner);
    first = sw_onnx_squeeze(graph, first, all->inner);
    if (sw_onnx_int(call, "storage_order", 0))
        first = to_column_major(graph, first, &extents);
    return sw_add(graph, first, channel_starts(graph, &call->in[0]->type.shape));
}

// The windows serve integers and the indices, and are pruned if nothing reads those.
static sw_status lower_max_pool(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_attrs attrs = {.mode = SW_POOL_MAX};
    sw_shape overhangs;
    windows all = {0};
    SW_TRY(read_pool(call, &attrs, &overhangs));
    SW_TRY(unfold(call, &attrs, &all));
    sw_node *maxima = sw_reduce(graph, SW_OP_REDUCE_MAX, all.values, all.inner);
    if (call->node->output_count > 1)
        call->out[1] = find_indices(call, &all, maxima);
    return sw_onnx_yield(call, sw_dtype_is_float(call->in[0]->type.dtype)
                                   ? sw_apply(graph, SW_OP_POOL, call->in[0], NULL, &attrs)
                                   : sw_onnx_squeeze(graph, maxima, all.inner));
}

// An average counts the padding and not the overhang, so the padding becomes part of the operand.
static sw_node *pad_explicitly(sw_graph *graph, sw_node *x, sw_attrs *attrs, const sw_shape *overhangs) {
    for (int i = 0; i < overhangs->rank; i++)
        x = sw_onnx_pad_axis(graph, x, 2 + i, attrs->before.dims[i],
                             attrs->after.dims[i] - overhangs->dims[i]);
    attrs->before = (sw_shape){.rank = overhangs->rank};
    attrs->after = *overhangs;
    attrs->mode = SW_POOL_MEAN;
    return x;
}

static sw_status lower_average_pool(sw_onnx_call *call) {
    sw_node *x = call->in[0];
    bool counts_padding = sw_onnx_int(call, "count_include_pad", 0);
    sw_attrs attrs = {.mode = counts_padding ? SW_POOL_MEAN_WITH_PADDING : SW_POOL_MEAN};
    sw_shape overhangs;
    SW_TRY(read_pool(call, &attrs, &overhangs));
    // ONNX counts the overhang of a dilated window, and like PyTorch not that of any other.
    if (counts_padding && !sw_shape_equal(&overhangs, &(sw_shape){.rank = overhangs.rank}) &&
        sw_shape_equal(&attrs.dilations, &(sw_shape){overhangs.rank, {1, 1, 1}}))
        x = pad_explicitly(call->graph, x, &attrs, &overhangs);
    return sw_onnx_yield(call, sw_apply(call->graph, SW_OP_POOL, x, NULL, &attrs));
}

static sw_status lower_lp_pool(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    int64_t p = sw_onnx_int(call, "p", 2);
    sw_attrs attrs = {.mode = SW_POOL_MEAN_WITH_PADDING};
    sw_shape overhangs;
    SW_TRY(sw_onnx_check_range("p", p, 1));
    SW_TRY(read_pool(call, &attrs, &overhangs));
    SW_TRY(sw_shape_check(&attrs.window));
    sw_node *mean = sw_apply(graph, SW_OP_POOL, sw_onnx_magnitude_power(graph, call->in[0], p), NULL, &attrs);
    return sw_onnx_yield(call,
                         sw_onnx_root(graph, sw_scale(graph, mean, (double)sw_shape_size(&attrs.window)), p));
}

static sw_status spatial_axes(const sw_onnx_call *call, sw_axes *axes) {
    *axes = SW_ALL_AXES(call->in[0]->type.shape.rank) & ~SW_ALL_AXES(2);
    SW_TRY(sw_onnx_check_image(call));
    return sw_onnx_check_float(call->in[0]);
}

static sw_status lower_global_average_pool(sw_onnx_call *call) {
    sw_axes axes;
    SW_TRY(spatial_axes(call, &axes));
    return sw_onnx_yield(call, sw_mean(call->graph, call->in[0], axes));
}

static sw_status lower_global_lp_pool(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    int64_t p = sw_onnx_int(call, "p", 2);
    sw_axes axes;
    SW_TRY(sw_onnx_check_range("p", p, 1));
    SW_TRY(spatial_axes(call, &axes));
    sw_node *sum = sw_sum(graph, sw_onnx_magnitude_power(graph, call->in[0], p), axes);
    return sw_onnx_yield(call, sw_onnx_root(graph, sum, p));
}

// A pool, since a reduction would not give the gradient to the first of equal maxima alone.
static sw_status lower_global_max_pool(sw_onnx_call *call) {
    SW_TRY(sw_onnx_check_image(call));
    sw_attrs attrs = {.window = sw_onnx_spatial(&call->in[0]->type.shape), .mode = SW_POOL_MAX};
    sw_onnx_pad_rule rule;
    SW_TRY(sw_onnx_read_window(call, &attrs, &rule));
    return sw_onnx_yield(call, sw_apply(call->graph, SW_OP_POOL, call->in[0], NULL, &attrs));
}

static sw_status unpooled_shape(const sw_onnx_call *call, sw_shape *shape) {
    *shape = call->in[0]->type.shape;
    sw_attrs attrs = {.window.rank = shape->rank - 2};
    sw_onnx_pad_rule rule;
    SW_TRY(sw_onnx_read_window(call, &attrs, &rule));
    for (int i = 0; i < attrs.window.rank; i++) {
        SW_TRY(sw_onnx_check_range("its operand's extent", shape->dims[2 + i], 1));
        shape->dims[2 + i] = (shape->dims[2 + i] - 1) * attrs.strides.dims[i] + attrs.window.dims[i] -
                             attrs.before.dims[i] - attrs.after.dims[i];
    }
    sw_shape implied = *shape;
    SW_TRY(sw_onnx_window_list(call, 2, "output_shape", 0, shape));
    // Until opset 22, ONNX's own tests count the indices in the implied shape, and runtimes in the given.
    if (call->opset < 22 && !sw_shape_equal(shape, &implied))
        return sw_error(SW_INVALID,
                        "output_shape is %s and the windows cover %s, so the indices are ambiguous; export "
                        "the model with opset_version=22",
                        sw_shape_text(shape).chars, sw_shape_text(&implied).chars);
    return sw_shape_check(shape);
}

// Each channel is scattered by itself, which keeps the samples apart. Windows that overlap may name one
// place with one value several times, so it gets their mean; but each of them gets the whole gradient.
static sw_status lower_max_unpool(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    const sw_shape *from = &call->in[0]->type.shape;
    sw_shape shape;
    SW_TRY(sw_onnx_check_image(call));
    SW_TRY(sw_onnx_check_shape(call, 1, *from));
    SW_TRY(unpooled_shape(call, &shape));
    sw_shape rows = SW_SHAPE(from->dims[0], from->dims[1], sw_onnx_extent(from, 2, from->rank));
    sw_attrs attrs = {.axis = 2, .count = sw_onnx_extent(&shape, 2, shape.rank)};
    sw_node *x = sw_reshape(graph, call->in[0], rows), *indices = sw_reshape(graph, call->in[1], rows);
    indices = sw_binary(graph, SW_OP_REM, indices, sw_fill_like(graph, indices, (double)attrs.count));
    sw_node *sums = sw_apply(graph, SW_OP_SCATTER_ADD, x, indices, &attrs);
    sw_node *counts = sw_apply(graph, SW_OP_SCATTER_ADD, sw_fill_like(graph, x, 1), indices, &attrs);
    sw_node *fixed = sw_unary(graph, SW_OP_DETACH, sums);
    sw_node *means =
        sw_div(graph, fixed, sw_binary(graph, SW_OP_MAX, counts, sw_fill_like(graph, counts, 1)));
    return sw_onnx_yield(call, sw_reshape(graph, sw_add(graph, means, sw_sub(graph, sums, fixed)), shape));
}

#define POOL SW_ONNX_WINDOW " ceil_mode:int"
#define SPATIAL "1 to 3 spatial axes."

const sw_onnx_op sw_onnx_pool_ops[] = {
    {"AveragePool", lower_average_pool, 1, .attributes = POOL " count_include_pad:int", .limits = SPATIAL},
    {"GlobalAveragePool", lower_global_average_pool, 1, .since = 1, .limits = SPATIAL},
    {"GlobalLpPool", lower_global_lp_pool, 1, .attributes = "p:int", .since = 2, .limits = SPATIAL},
    {"GlobalMaxPool", lower_global_max_pool, 1, .since = 1, .limits = SPATIAL},
    {"LpPool", lower_lp_pool, 1, .attributes = POOL " p:int", .limits = SPATIAL},
    {"MaxPool", lower_max_pool, 1, .attributes = POOL " storage_order:int", .limits = SPATIAL},
    {"MaxUnpool", lower_max_unpool, 2, 1, "kernel_shape:ints pads:ints strides:ints", .settings = SW_INPUT(2),
     .limits = SPATIAL " An index stays in its own channel, and values that share one are averaged. Before "
                       "opset 22, `output_shape` must be the implied one."},
    {0},
};
