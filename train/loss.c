#include "train/loss.h"

#include "graph/build.h"

// PyTorch's bounds in binary_cross_entropy: on a logarithm, and on the gradient's denominator.
static const double LEAST_LOG = -100, LEAST_VARIANCE = 1e-12;

static sw_node *one_minus(sw_graph *g, sw_node *x) {
    return sw_sub(g, sw_fill_like(g, x, 1), x);
}

static sw_node *at_least(sw_graph *g, sw_node *x, double least) {
    return sw_binary(g, SW_OP_MAX, x, sw_fill_like(g, x, least));
}

static sw_node *exceeds(sw_graph *g, sw_node *x, double limit) {
    return sw_binary(g, SW_OP_LESS, sw_fill_like(g, x, limit), x);
}

// `value`, whose derivative by x is `slope`.
static sw_node *with_slope(sw_graph *g, sw_node *x, sw_node *value, sw_node *slope) {
    sw_node *zero = sw_sub(g, x, sw_unary(g, SW_OP_DETACH, x));
    sw_node *tangent = sw_mul(g, zero, sw_unary(g, SW_OP_DETACH, slope));
    return sw_add(g, sw_unary(g, SW_OP_DETACH, value), tangent);
}

// log(1 + x). Near 0 the sum would round most of x away.
static sw_node *log_1_plus(sw_graph *g, sw_node *x) {
    sw_node *is_small = sw_binary(g, SW_OP_LESS, sw_unary(g, SW_OP_ABS, x), sw_fill_like(g, x, 0x1p-8));
    sw_node *series = sw_mul(g, x, sw_shift(g, sw_mul(g, x, sw_shift(g, sw_scale(g, x, 1.0 / 3), -0.5)), 1));
    return sw_select(g, is_small, series, sw_unary(g, SW_OP_LOG, sw_shift(g, x, 1)));
}

// In a shape that broadcasts to the predictions'.
static sw_node *class_weights(sw_graph *g, const sw_loss *loss, const sw_node *predictions) {
    sw_shape shape = sw_shape_reduced(&predictions->type.shape, ~SW_AXIS(loss->class_axis));
    return sw_constant(g, &(sw_tensor){{SW_F32, shape}, (void *)loss->weights});
}

static sw_node *is_counted(sw_graph *g, const sw_loss *loss, sw_node *labels) {
    sw_node *ignored = sw_fill_integer(g, labels->type, loss->keys->ignore_index);
    return sw_unary(g, SW_OP_NOT, sw_binary(g, SW_OP_EQUAL, labels, ignored));
}

// The label's class has a share of 1 - smoothing, and all classes divide the rest.
static sw_node *smoothed_cross_entropy(sw_graph *g, const sw_loss *loss, sw_node *logits, sw_node *labels) {
    int axis = loss->class_axis;
    sw_shape rows = sw_shape_reduced(&logits->type.shape, SW_AXIS(axis));
    double smoothing = loss->keys->label_smoothing, each = smoothing / (double)logits->type.shape.dims[axis];
    sw_node *classes = sw_coordinate(g, (sw_type){SW_I32, logits->type.shape}, axis);
    sw_node *is_label = sw_binary(g, SW_OP_EQUAL, classes, sw_cast(g, sw_reshape(g, labels, rows), SW_I32));
    sw_node *of_label = sw_fill_like(g, logits, -(1 - smoothing + each));
    sw_node *factors = sw_select(g, is_label, of_label, sw_fill_like(g, logits, -each));
    if (loss->weights)
        factors = sw_mul(g, factors, class_weights(g, loss, logits));
    sw_node *logs = sw_apply(g, SW_OP_LOG_SOFTMAX, logits, NULL, &(sw_attrs){.axes = SW_AXIS(axis)});
    sw_node *losses = sw_reshape(g, sw_sum(g, sw_mul(g, factors, logs), SW_AXIS(axis)), labels->type.shape);
    sw_node *counts = is_counted(g, loss, labels);
    return sw_select(g, counts, losses, sw_fill_like(g, losses, 0));
}

static sw_node *cross_entropy(sw_graph *g, const sw_loss *loss, sw_node *logits, sw_node *labels) {
    if (loss->keys->label_smoothing > 0)
        return smoothed_cross_entropy(g, loss, logits, labels);
    sw_node *losses = sw_cross_entropy(g, logits, labels, loss->class_axis, loss->keys->ignore_index);
    if (!loss->weights)
        return losses;
    sw_shape classes = SW_SHAPE(logits->type.shape.dims[loss->class_axis]);
    return sw_mul(g, losses, sw_take(g, sw_reshape(g, class_weights(g, loss, logits), classes), labels, 0));
}

static sw_node *binary_cross_entropy(sw_graph *g, sw_node *p, sw_node *y) {
    sw_node *if_true = sw_mul(g, y, at_least(g, sw_unary(g, SW_OP_LOG, p), LEAST_LOG));
    sw_node *log_false = at_least(g, log_1_plus(g, sw_unary(g, SW_OP_NEG, p)), LEAST_LOG);
    sw_node *value = sw_sub(g, sw_mul(g, sw_shift(g, y, -1), log_false), if_true);
    sw_node *variance = at_least(g, sw_mul(g, p, one_minus(g, p)), LEAST_VARIANCE);
    return with_slope(g, p, value, sw_div(g, sw_sub(g, p, y), variance));
}

// -(positive * log(sigmoid(x)) + negative * log(sigmoid(-x))), with no difference of large numbers.
static sw_node *binary_cross_entropy_with_logits(sw_graph *g, const sw_loss *loss, sw_node *x, sw_node *y) {
    sw_node *negative = one_minus(g, y), *positive = y;
    if (loss->keys->pos_weight.count)
        positive = loss->keys->pos_weight.count == 1 ? sw_scale(g, y, loss->weights[0])
                                                     : sw_mul(g, y, class_weights(g, loss, x));
    sw_node *both = sw_add(g, positive, negative), *is_up = exceeds(g, x, 0);
    sw_node *far_slope = sw_select(g, is_up, negative, sw_unary(g, SW_OP_NEG, positive));
    sw_node *tail = sw_unary(g, SW_OP_EXP, sw_unary(g, SW_OP_NEG, sw_unary(g, SW_OP_ABS, x)));
    sw_node *line = sw_mul(g, far_slope, x);
    sw_node *value = sw_add(g, line, sw_mul(g, both, log_1_plus(g, tail)));
    sw_node *bend = sw_mul(g, both, sw_div(g, tail, sw_shift(g, tail, 1)));
    sw_node *slope = sw_add(g, far_slope, sw_select(g, is_up, sw_unary(g, SW_OP_NEG, bend), bend));
    return with_slope(g, x, value, slope);
}

static sw_node *huber(sw_graph *g, sw_node *error, double delta) {
    sw_node *size = sw_unary(g, SW_OP_ABS, error), *is_far = exceeds(g, size, delta);
    sw_node *line = sw_scale(g, sw_shift(g, size, -delta / 2), delta);
    return sw_select(g, is_far, line, sw_scale(g, sw_mul(g, error, error), 0.5));
}

static sw_node *squared_error(sw_graph *g, sw_node *predictions, sw_node *targets) {
    sw_node *error = sw_sub(g, predictions, targets);
    return sw_mul(g, error, error);
}

sw_node *sw_losses(sw_graph *graph, const sw_loss *loss, sw_node *predictions, sw_node *targets) {
    switch (loss->keys->name) {
    case SW_LOSS_CROSS_ENTROPY:
        return cross_entropy(graph, loss, predictions, targets);
    case SW_LOSS_BCE:
        return binary_cross_entropy(graph, predictions, targets);
    case SW_LOSS_BCE_WITH_LOGITS:
        return binary_cross_entropy_with_logits(graph, loss, predictions, targets);
    case SW_LOSS_L1:
        return sw_unary(graph, SW_OP_ABS, sw_sub(graph, predictions, targets));
    case SW_LOSS_HUBER:
        return huber(graph, sw_sub(graph, predictions, targets), loss->keys->delta);
    default:
        return squared_error(graph, predictions, targets);
    }
}

// Of equal logits the first is the likeliest, as in torch.argmax.
static sw_node *is_likeliest(sw_graph *g, const sw_loss *loss, sw_node *logits, sw_node *labels) {
    sw_axes axes = SW_AXIS(loss->class_axis);
    sw_type classes = {SW_I32, logits->type.shape};
    sw_node *is_top = sw_binary(g, SW_OP_EQUAL, logits, sw_reduce(g, SW_OP_REDUCE_MAX, logits, axes));
    sw_node *top_classes = sw_select(g, is_top, sw_coordinate(g, classes, loss->class_axis),
                                     sw_fill_integer(g, classes, INT32_MAX));
    sw_node *guesses = sw_cast(g, sw_reduce(g, SW_OP_REDUCE_MIN, top_classes, axes), SW_I64);
    sw_node *is_right = sw_binary(g, SW_OP_EQUAL, sw_reshape(g, guesses, labels->type.shape), labels);
    return sw_binary(g, SW_OP_AND, is_right, is_counted(g, loss, labels));
}

sw_node *sw_scores(sw_graph *graph, const sw_loss *loss, sw_node *predictions, sw_node *targets) {
    sw_loss_kind name = loss->keys->name;
    if (name == SW_LOSS_CROSS_ENTROPY)
        return sw_cast(graph, is_likeliest(graph, loss, predictions, targets), SW_F32);
    if (sw_is_regression_loss(name))
        return squared_error(graph, predictions, targets);
    sw_node *guesses = exceeds(graph, predictions, name == SW_LOSS_BCE ? 0.5 : 0);
    sw_node *is_wrong = sw_binary(graph, SW_OP_XOR, guesses, exceeds(graph, targets, 0.5));
    return sw_cast(graph, sw_unary(graph, SW_OP_NOT, is_wrong), SW_F32);
}
