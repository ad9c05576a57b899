// The primitives' gradients. Where a derivative has a kink or a tie, the choice is PyTorch's.
#include "graph/build.h"
#include "graph/rules.h"

#include <math.h>
#include <stdlib.h>

static sw_node *negated(sw_graph *g, sw_node *x) {
    return sw_unary(g, SW_OP_NEG, x);
}

void sw_grad_copy(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    (void)g, (void)node;
    dx[0] = dy;
}

void sw_grad_cast(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    dx[0] = sw_cast(g, dy, node->inputs[0]->type.dtype);
}

void sw_grad_neg(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    (void)node;
    dx[0] = negated(g, dy);
}

void sw_grad_abs(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    sw_node *x = node->inputs[0], *zero = sw_fill_like(g, x, 0), *down = negated(g, dy);
    sw_node *unless_rising = sw_select(g, sw_binary(g, SW_OP_LESS, x, zero), down, zero);
    dx[0] = sw_select(g, sw_binary(g, SW_OP_LESS, zero, x), dy, unless_rising);
}

void sw_grad_exp(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    dx[0] = sw_mul(g, dy, node);
}

void sw_grad_log(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    dx[0] = sw_div(g, dy, node->inputs[0]);
}

void sw_grad_sqrt(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    dx[0] = sw_div(g, sw_scale(g, dy, 0.5), node);
}

void sw_grad_tanh(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    sw_node *one = sw_fill_like(g, node, 1);
    dx[0] = sw_mul(g, dy, sw_sub(g, one, sw_mul(g, node, node)));
}

void sw_grad_erf(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    sw_node *x = node->inputs[0];
    dx[0] = sw_mul(g, dy, sw_scale(g, sw_unary(g, SW_OP_EXP, negated(g, sw_mul(g, x, x))), M_2_SQRTPI));
}

void sw_grad_sin(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    dx[0] = sw_mul(g, dy, sw_unary(g, SW_OP_COS, node->inputs[0]));
}

void sw_grad_cos(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    dx[0] = sw_mul(g, dy, negated(g, sw_unary(g, SW_OP_SIN, node->inputs[0])));
}

// `slope`, but 0 where x is.
static sw_node *unless_zero(sw_graph *g, sw_node *x, sw_node *slope) {
    sw_node *zero = sw_fill_like(g, x, 0);
    return sw_select(g, sw_binary(g, SW_OP_EQUAL, x, zero), zero, slope);
}

void sw_grad_pow(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    sw_node *base = node->inputs[0], *power = node->inputs[1];
    sw_node *by_base = sw_mul(g, power, sw_binary(g, SW_OP_POW, base, sw_shift(g, power, -1)));
    dx[0] = sw_mul(g, dy, unless_zero(g, power, by_base));
    dx[1] = sw_mul(g, dy, unless_zero(g, base, sw_mul(g, node, sw_unary(g, SW_OP_LOG, base))));
}

void sw_grad_add(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    (void)g, (void)node;
    dx[0] = dx[1] = dy;
}

void sw_grad_sub(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    (void)node;
    dx[0] = dy;
    dx[1] = negated(g, dy);
}

void sw_grad_mul(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    dx[0] = sw_mul(g, dy, node->inputs[1]);
    dx[1] = node->inputs[0] == node->inputs[1] ? dx[0] : sw_mul(g, dy, node->inputs[0]);
}

void sw_grad_div(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    dx[0] = sw_div(g, dy, node->inputs[1]);
    dx[1] = negated(g, sw_mul(g, dx[0], node));
}

// max and min. Equal operands take half each.
void sw_grad_extreme(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    sw_node *tied = sw_binary(g, SW_OP_EQUAL, node->inputs[0], node->inputs[1]);
    sw_node *share = sw_select(g, tied, sw_scale(g, dy, 0.5), dy), *zero = sw_fill_like(g, dy, 0);
    for (int i = 0; i < 2; i++)
        dx[i] = sw_select(g, sw_binary(g, SW_OP_EQUAL, node->inputs[i], node), share, zero);
}

void sw_grad_select(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    sw_node *zero = sw_fill_like(g, dy, 0);
    dx[1] = sw_select(g, node->inputs[0], dy, zero);
    dx[2] = sw_select(g, node->inputs[0], zero, dy);
}

void sw_grad_sum(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    dx[0] = sw_broadcast(g, dy, node->inputs[0]->type.shape);
}

// Equal extremes share the gradient evenly.
void sw_grad_reduce_extreme(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    sw_node *chosen = sw_cast(g, sw_binary(g, SW_OP_EQUAL, node->inputs[0], node), node->type.dtype);
    dx[0] = sw_mul(g, chosen, sw_div(g, dy, sw_sum(g, chosen, (sw_axes)node->attrs->axes)));
}

void sw_grad_reshape(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    dx[0] = sw_reshape(g, dy, node->inputs[0]->type.shape);
}

void sw_grad_transpose(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    dx[0] = sw_transpose(g, dy, sw_inverse_order(&node->attrs->order));
}

void sw_grad_broadcast(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    sw_axes stretched = 0;
    for (int axis = 0; axis < node->type.shape.rank; axis++)
        if (node->inputs[0]->type.shape.dims[axis] != node->type.shape.dims[axis])
            stretched |= SW_AXIS(axis);
    dx[0] = sw_sum(g, dy, stretched);
}

static sw_node *slice_from(sw_graph *g, sw_node *x, int axis, int64_t start, int64_t step, int64_t count) {
    if (!x)
        return NULL;
    sw_shape shape = x->type.shape, starts = {.rank = shape.rank};
    sw_shape steps = sw_shape_reduced(&shape, SW_ALL_AXES(shape.rank));
    starts.dims[axis] = start;
    steps.dims[axis] = step;
    shape.dims[axis] = count;
    return sw_slice(g, x, starts, steps, shape);
}

// Puts step - 1 zeros between neighbours along the axis.
static sw_node *spread(sw_graph *g, sw_node *x, int axis, int64_t step) {
    if (!x || step == 1)
        return x;
    sw_shape shape = x->type.shape;
    int64_t count = shape.dims[axis], inner = sw_row_major_strides(&shape).dims[axis];
    sw_node *rows = sw_reshape(g, x, SW_SHAPE(sw_shape_size(&shape) / inner, 1, inner));
    shape.dims[axis] *= step;
    sw_node *spaced = sw_reshape(g, sw_pad(g, rows, SW_SHAPE(0, 0, 0), SW_SHAPE(0, step - 1, 0)), shape);
    return sw_slice_axis(g, spaced, axis, 0, (count - 1) * step + 1);
}

void sw_grad_slice(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    const sw_shape *whole = &node->inputs[0]->type.shape;
    if (!sw_shape_size(&node->type.shape))
        return;
    sw_shape before = node->attrs->starts, after = before;
    for (int axis = 0; axis < whole->rank; axis++) {
        int64_t count = node->type.shape.dims[axis], step = count > 1 ? node->attrs->steps.dims[axis] : 1;
        if (step < 0) {
            dy = slice_from(g, dy, axis, count - 1, -1, count);
            before.dims[axis] += (count - 1) * step;
        }
        dy = spread(g, dy, axis, llabs(step));
        after.dims[axis] = whole->dims[axis] - before.dims[axis] - (count - 1) * llabs(step) - 1;
    }
    dx[0] = sw_pad(g, dy, before, after);
}

void sw_grad_pad(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    const sw_shape *shape = &node->inputs[0]->type.shape;
    dx[0] = sw_slice(g, dy, node->attrs->before, sw_shape_reduced(shape, SW_ALL_AXES(shape->rank)), *shape);
}

void sw_grad_concat(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    int axis = (int)node->attrs->axis;
    int64_t start = 0;
    for (int i = 0; i < node->input_count; i++) {
        int64_t count = node->inputs[i]->type.shape.dims[axis];
        dx[i] = sw_slice_axis(g, dy, axis, start, count);
        start += count;
    }
}

void sw_grad_gather(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    sw_attrs attrs = {.axis = node->attrs->axis,
                      .count = node->inputs[0]->type.shape.dims[node->attrs->axis]};
    dx[0] = sw_apply(g, SW_OP_SCATTER_ADD, dy, node->inputs[1], &attrs);
}

void sw_grad_scatter(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    if (sw_scatter_op(node) == SW_OP_ADD)
        dx[0] = sw_gather(g, dy, node->inputs[1], (int)node->attrs->axis);
}

void sw_grad_matmul(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    dx[1] = sw_apply(g, SW_OP_MATMUL, sw_swap_last_axes(g, node->inputs[0]), dy, NULL);
    dx[0] = sw_apply(g, SW_OP_MATMUL, dy, sw_swap_last_axes(g, node->inputs[1]), NULL);
}

// The three convolutions are one trilinear form with a different operand left out, so each one's
// gradients are the other two.
static sw_node *conv_shaped_like(sw_graph *g, sw_opcode code, const sw_node *node, int input, sw_node *a,
                                 sw_node *b) {
    sw_attrs attrs = *node->attrs;
    attrs.shape = code == SW_OP_CONV ? (sw_shape){0} : node->inputs[input]->type.shape;
    return sw_apply(g, code, a, b, &attrs);
}

void sw_grad_conv(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    dx[1] = conv_shaped_like(g, SW_OP_CONV_WEIGHT_GRAD, node, 1, node->inputs[0], dy);
    dx[0] = conv_shaped_like(g, SW_OP_CONV_INPUT_GRAD, node, 0, dy, node->inputs[1]);
}

void sw_grad_conv_input_grad(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    dx[1] = conv_shaped_like(g, SW_OP_CONV_WEIGHT_GRAD, node, 1, dy, node->inputs[0]);
    dx[0] = conv_shaped_like(g, SW_OP_CONV, node, 0, dy, node->inputs[1]);
}

void sw_grad_conv_weight_grad(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    dx[1] = conv_shaped_like(g, SW_OP_CONV, node, 1, node->inputs[0], dy);
    dx[0] = conv_shaped_like(g, SW_OP_CONV_INPUT_GRAD, node, 0, node->inputs[1], dy);
}

void sw_grad_pool(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    dx[0] = sw_apply(g, SW_OP_POOL_GRAD, node->inputs[0], dy, node->attrs);
}

// Each rank holds its own term of the result's gradient, and needs the whole of it.
void sw_grad_all_sum(sw_graph *g, sw_node *node, sw_node *dy, sw_node **dx) {
    dx[0] = sw_all_sum(g, dy, (sw_rank_group)node->attrs->rank_group);
}
