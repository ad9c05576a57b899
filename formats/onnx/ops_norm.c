// Normalisations.
#include "formats/onnx/layers.h"

#include <inttypes.h>
#include <string.h>

static double epsilon(const sw_onnx_call *call) {
    return sw_onnx_float(call, "epsilon", 1e-5);
}

static sw_status check_stash_type(const sw_onnx_call *call) {
    int64_t code = sw_onnx_int(call, "stash_type", 1);
    sw_dtype dtype;
    SW_TRY(sw_onnx_dtype(code, &dtype));
    if (!sw_dtype_is_float(dtype))
        return sw_error(SW_INVALID, "stash_type is %s, expected a float", sw_dtype_name(dtype));
    return sw_onnx_check_float(call->in[0]);
}

// The attribute `axis` and all that follow it.
static sw_status normalised_axes(const sw_onnx_call *call, sw_axes *axes) {
    int rank = call->in[0]->type.shape.rank, axis;
    SW_TRY(check_stash_type(call));
    SW_TRY(sw_onnx_axis(sw_onnx_int(call, "axis", -1), rank, &axis));
    *axes = SW_ALL_AXES(rank) & ~SW_ALL_AXES(axis);
    return SW_OK;
}

static sw_node *inverse_rms(const sw_onnx_call *call, sw_node *x, sw_axes axes) {
    sw_graph *graph = call->graph;
    sw_node *square = sw_shift(graph, sw_mean(graph, sw_mul(graph, x, x), axes), epsilon(call));
    return sw_reciprocal(graph, sw_unary(graph, SW_OP_SQRT, square));
}

static sw_status lower_layer_norm(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_node *x = call->in[0], *bias = call->in[2] ? call->in[2] : sw_onnx_scalar(graph, x, 0);
    sw_axes axes = 0;
    SW_TRY(normalised_axes(call, &axes));
    if (call->node->output_count > 1)
        call->out[1] = sw_mean(graph, x, axes);
    if (call->node->output_count > 2)
        call->out[2] = inverse_rms(call, sw_sub(graph, x, call->out[1]), axes);
    return sw_onnx_yield(call, sw_layer_norm(graph, x, call->in[1], bias, axes, epsilon(call)));
}

static sw_status lower_rms_norm(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_node *x = call->in[0];
    sw_axes axes = 0;
    SW_TRY(normalised_axes(call, &axes));
    sw_node *normalised = sw_mul(graph, x, inverse_rms(call, x, axes));
    return sw_onnx_yield(call, sw_mul(graph, normalised, sw_broadcast(graph, call->in[1], x->type.shape)));
}

static sw_status check_channels(const sw_node *x) {
    if (x->type.shape.rank >= 2)
        return SW_OK;
    return sw_error(SW_INVALID, "its operand is %s, expected a batch and channels",
                    sw_type_text(&x->type).chars);
}

// A layer norm over each group's channels and all spatial axes.
static sw_status normalise_groups(sw_onnx_call *call, int64_t groups, bool scales_each_channel) {
    sw_graph *graph = call->graph;
    const sw_shape *shape = &call->in[0]->type.shape;
    if (groups < 1 || shape->dims[1] % groups)
        return sw_error(SW_INVALID, "has %" PRId64 " groups, expected a divisor of its %" PRId64 " channels",
                        groups, shape->dims[1]);
    int64_t members = shape->dims[1] / groups;
    sw_shape grouped = SW_SHAPE(shape->dims[0], groups, members, sw_onnx_extent(shape, 2, shape->rank));
    sw_shape affine = SW_SHAPE(groups, scales_each_channel ? members : 1, 1);
    sw_node *x = sw_reshape(graph, call->in[0], grouped);
    sw_node *scale = sw_reshape(graph, call->in[1], affine), *bias = sw_reshape(graph, call->in[2], affine);
    sw_node *y = sw_layer_norm(graph, x, scale, bias, SW_AXIS(2) | SW_AXIS(3), epsilon(call));
    return sw_onnx_yield(call, sw_reshape(graph, y, *shape));
}

static sw_status lower_group_norm(sw_onnx_call *call) {
    SW_TRY(check_channels(call->in[0]));
    SW_TRY(check_stash_type(call));
    return normalise_groups(call, sw_onnx_int(call, "num_groups", 0), call->opset >= 21);
}

static sw_status lower_instance_norm(sw_onnx_call *call) {
    SW_TRY(check_channels(call->in[0]));
    return normalise_groups(call, call->in[0]->type.shape.dims[1], true);
}

static bool uses_batch_statistics(const sw_onnx_call *call) {
    const sw_model_request *request = call->folder->request;
    if (!request->training || request->batch_norm == SW_NORM_FROZEN)
        return false;
    if (request->batch_norm != SW_NORM_AS_EXPORTED || call->node->was_training)
        return true;
    return call->opset < 14 ? call->node->output_count > 1 : sw_onnx_int(call, "training_mode", 0) != 0;
}

// Makes the running statistic at that input follow the batch's, and gives its new value as an output.
static sw_status follow(sw_onnx_call *call, int input, sw_node *statistic) {
    sw_graph *graph = call->graph;
    sw_node *running = call->in[input];
    const char *name = call->node->inputs[input];
    if (!sw_is(running, SW_OP_INPUT) || running->attrs->space != SW_SPACE_WEIGHT ||
        strcmp(call->folder->model->weights.items[running->attrs->index].name, name) != 0)
        return sw_error(SW_INVALID,
                        "cannot update the running statistic '%s', which is no initializer of its own; "
                        "export the model as docs/models.md says, or set model.batch_norm: frozen",
                        name);
    if (sw_shape_size(&running->type.shape) != call->in[0]->type.shape.dims[1])
        return sw_error(SW_INVALID, "'%s' is %s, expected an element for each of the %" PRId64 " channels",
                        name, sw_type_text(&running->type).chars, call->in[0]->type.shape.dims[1]);
    // ONNX's momentum is the share that stays, and PyTorch's the share that moves.
    double momentum = 1 - sw_onnx_float(call, "momentum", 0.9);
    SW_PUSH(graph->arena, &call->statistics->list,
            (sw_onnx_statistic){statistic, (int)running->attrs->index, momentum});
    int output = 1 + input - SW_ONNX_FIRST_STATISTIC;
    if (call->node->output_count > output) {
        sw_node *moved = sw_scale(graph, sw_reshape(graph, statistic, running->type.shape), momentum);
        call->out[output] = sw_add(graph, moved, sw_scale(graph, running, 1 - momentum));
    }
    return SW_OK;
}

static sw_status lower_batch_norm(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_node *x = call->in[0];
    sw_node *mean = call->in[SW_ONNX_FIRST_STATISTIC], *variance = call->in[SW_ONNX_FIRST_STATISTIC + 1];
    SW_TRY(check_channels(x));
    if (uses_batch_statistics(call)) {
        mean = sw_batch_mean(graph, x, call->folder->request->batch_norm == SW_NORM_LOCAL);
        variance = sw_batch_variance(graph, x, mean);
        SW_TRY(follow(call, SW_ONNX_FIRST_STATISTIC, mean));
        SW_TRY(follow(call, SW_ONNX_FIRST_STATISTIC + 1, variance));
    }
    return sw_onnx_yield(call,
                         sw_batch_norm(graph, x, call->in[1], call->in[2], mean, variance, epsilon(call)));
}

static sw_status lower_lp_norm(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_node *x = call->in[0];
    int64_t p = sw_onnx_int(call, "p", 2);
    int axis;
    SW_TRY(sw_onnx_check_float(x));
    SW_TRY(sw_onnx_check_range("p", p, 1));
    SW_TRY(sw_onnx_axis(sw_onnx_int(call, "axis", -1), x->type.shape.rank, &axis));
    sw_node *norm =
        sw_onnx_root(graph, sw_sum(graph, sw_onnx_magnitude_power(graph, x, p), SW_AXIS(axis)), p);
    sw_node *is_zero = sw_binary(graph, SW_OP_EQUAL, norm, sw_fill_like(graph, norm, 0));
    return sw_onnx_yield(call,
                         sw_div(graph, x, sw_select(graph, is_zero, sw_fill_like(graph, norm, 1), norm)));
}

// Its epsilon is added to the deviation, not to the variance.
static sw_status lower_mean_variance_norm(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_node *x = call->in[0];
    sw_shape list = SW_SHAPE(0, 2, 3);
    sw_axes axes;
    SW_TRY(sw_onnx_check_float(x));
    SW_TRY(sw_onnx_short_list(call, SW_NO_INPUT, "axes", &list));
    SW_TRY(sw_onnx_axes(&list, x->type.shape.rank, &axes));
    axes = axes ? axes : SW_ALL_AXES(x->type.shape.rank);
    sw_node *centred = sw_sub(graph, x, sw_mean(graph, x, axes));
    sw_node *deviation = sw_onnx_root(graph, sw_mean(graph, sw_mul(graph, centred, centred), axes), 2);
    return sw_onnx_yield(
        call, sw_div(graph, centred, sw_shift(graph, deviation, sw_onnx_float(call, "epsilon", 1e-9))));
}

// The neighbouring channels' squares are shifted views, which one kernel adds.
static sw_status lower_local_response_norm(sw_onnx_call *call) {
    enum { LARGEST_SIZE = 255 };
    sw_graph *graph = call->graph;
    sw_node *x = call->in[0];
    int64_t size = sw_onnx_int(call, "size", 0);
    SW_TRY(check_channels(x));
    SW_TRY(sw_onnx_check_float(x));
    if (size < 1 || size > LARGEST_SIZE)
        return sw_error(SW_INVALID, "size is %" PRId64 ", expected 1 to %d", size, LARGEST_SIZE);
    sw_node *squares = sw_onnx_pad_axis(graph, sw_mul(graph, x, x), 1, (size - 1) / 2, size / 2), *sum = NULL;
    for (int64_t i = 0; i < size; i++) {
        sw_node *shifted = sw_slice_axis(graph, squares, 1, i, x->type.shape.dims[1]);
        sum = i ? sw_add(graph, sum, shifted) : shifted;
    }
    sw_node *base = sw_scale(graph, sum, sw_onnx_float(call, "alpha", 1e-4) / (double)size);
    base = sw_shift(graph, base, sw_onnx_float(call, "bias", 1));
    sw_node *power = sw_fill_like(graph, base, -sw_onnx_float(call, "beta", 0.75));
    return sw_onnx_yield(call, sw_mul(graph, x, sw_binary(graph, SW_OP_POW, base, power)));
}

const sw_onnx_op sw_onnx_norm_ops[] = {
    {"BatchNormalization", lower_batch_norm, 5,
     .attributes = "epsilon:float momentum:float training_mode:int", .since = 9,
     .limits = "Uses the batch's statistics only while training, and only then gives the new running ones."},
    {"GroupNormalization", lower_group_norm, 3, .attributes = "epsilon:float num_groups:int stash_type:int"},
    {"InstanceNormalization", lower_instance_norm, 3, .attributes = "epsilon:float", .since = 6},
    {"LayerNormalization", lower_layer_norm, 2, 1, .attributes = "axis:int epsilon:float stash_type:int"},
    {"LpNormalization", lower_lp_norm, 1, .attributes = "axis:int p:int", .since = 1},
    {"LRN", lower_local_response_norm, 1, .attributes = "alpha:float beta:float bias:float size:int",
     .since = 1, .limits = "`size` is at most 255."},
    {"MeanVarianceNormalization", lower_mean_variance_norm, 1, .attributes = "axes:ints epsilon:float",
     .since = 9},
    {"RMSNormalization", lower_rms_norm, 2, .attributes = "axis:int epsilon:float stash_type:int"},
    {0},
};
