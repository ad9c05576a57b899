// Products and convolutions of 8-bit integers, which sum exactly, in i32.
#include "formats/onnx/window.h"

// A scale or zero point is one number, or one for each element of x's `axis`, or has x's rank already.
static sw_node *spread(sw_graph *graph, sw_node *setting, const sw_node *x, int axis) {
    if (!setting || sw_shape_size(&setting->type.shape) == 1)
        return sw_reshape(graph, setting, (sw_shape){0});
    int rank = x->type.shape.rank;
    return setting->type.shape.rank == 1 && axis >= 0 ? sw_onnx_along(graph, setting, axis, rank) : setting;
}

static sw_node *centred(sw_graph *graph, sw_node *x, sw_node *zero, int axis) {
    sw_node *wide = sw_cast(graph, x, SW_I32);
    if (!zero)
        return wide;
    return sw_sub(graph, wide,
                  sw_broadcast(graph, sw_cast(graph, spread(graph, zero, x, axis), SW_I32), x->type.shape));
}

static sw_status check_bytes(const sw_node *x) {
    if (x->type.dtype == SW_I8 || x->type.dtype == SW_U8)
        return SW_OK;
    return sw_error(SW_INVALID, "its operand is %s, expected 8-bit integers", sw_type_text(&x->type).chars);
}

// Where an op has its two operands and their zero points.
typedef struct {
    int b, a_zero, b_zero;
} places;

static const places of_integer_op = {1, 2, 3}, of_scaled_op = {3, 2, 5};
enum { A_SCALE = 1, B_SCALE = 4, Y_SCALE = 6, Y_ZERO, BIAS };

static sw_status multiply(const sw_onnx_call *call, places at, sw_node **y) {
    sw_node *a = call->in[0], *b = call->in[at.b];
    SW_TRY(check_bytes(a));
    SW_TRY(check_bytes(b));
    a = centred(call->graph, a, call->in[at.a_zero], a->type.shape.rank - 2);
    b = centred(call->graph, b, call->in[at.b_zero], b->type.shape.rank - 1);
    *y = sw_onnx_product(call->graph, a, b);
    return sw_graph_take_error(call->graph);
}

// The filters times a matrix that has a column for each window.
static sw_status convolve(const sw_onnx_call *call, places at, sw_node **y) {
    sw_graph *graph = call->graph;
    sw_node *x = call->in[0], *w = call->in[at.b];
    sw_attrs attrs;
    sw_onnx_pad_rule rule;
    SW_TRY(check_bytes(x));
    SW_TRY(check_bytes(w));
    SW_TRY(sw_onnx_read_filter(call, w, &attrs, &rule));
    // The same convolution of floats checks the shapes, and is pruned.
    sw_node *floats = sw_cast(graph, x, SW_F32);
    const sw_node *model = sw_apply(graph, SW_OP_CONV, floats, sw_cast(graph, w, SW_F32), &attrs);
    SW_TRY(sw_graph_take_error(graph));
    const sw_shape *shape = &model->type.shape;
    int spatial = attrs.window.rank;
    sw_shape order = {2 + 2 * spatial, {0, 1}};
    x = centred(graph, x, call->in[at.a_zero], 1);
    for (int i = 0; i < spatial; i++) {
        x = sw_onnx_pad_axis(graph, x, 2 + 2 * i, attrs.before.dims[i], attrs.after.dims[i]);
        x = sw_take(graph, x, sw_onnx_taps(graph, &attrs, i, shape->dims[2 + i]), 2 + 2 * i);
        order.dims[2 + i] = 3 + 2 * i;
        order.dims[2 + spatial + i] = 2 + 2 * i;
    }
    int64_t depth = sw_onnx_extent(&w->type.shape, 1, shape->rank);
    x = sw_reshape(graph, sw_transpose(graph, x, order),
                   SW_SHAPE(shape->dims[0], attrs.groups, depth, sw_onnx_extent(shape, 2, shape->rank)));
    w = sw_reshape(graph, centred(graph, w, call->in[at.b_zero], 0),
                   SW_SHAPE(attrs.groups, shape->dims[1] / attrs.groups, depth));
    *y = sw_reshape(graph, sw_onnx_product(graph, w, x), *shape);
    return sw_graph_take_error(graph);
}

// `a_axis` and `b_axis` are the sums' axes along which the operands' scales may vary.
static sw_status requantise(sw_onnx_call *call, sw_node *sums, int a_axis, int b_axis) {
    sw_graph *graph = call->graph;
    sw_node *zero = call->in[Y_ZERO];
    SW_TRY(check_bytes(zero));
    sw_node *scale = spread(graph, call->in[A_SCALE], sums, a_axis);
    scale = sw_mul(graph, scale, spread(graph, call->in[B_SCALE], sums, b_axis));
    scale = sw_div(graph, scale, spread(graph, call->in[Y_SCALE], sums, a_axis));
    sw_node *y = sw_unary(graph, SW_OP_ROUND, sw_mul(graph, sw_cast(graph, sums, SW_F32), scale));
    y = sw_add(graph, y, sw_cast(graph, spread(graph, zero, sums, a_axis), SW_F32));
    return sw_onnx_yield(call, sw_cast(graph, y, zero->type.dtype));
}

static sw_status lower_matmul_integer(sw_onnx_call *call) {
    return multiply(call, of_integer_op, call->out);
}

static sw_status lower_conv_integer(sw_onnx_call *call) {
    return convolve(call, of_integer_op, call->out);
}

static sw_status lower_linear_matmul(sw_onnx_call *call) {
    sw_node *sums = NULL;
    SW_TRY(multiply(call, of_scaled_op, &sums));
    return requantise(call, sums, sums->type.shape.rank - 2, sums->type.shape.rank - 1);
}

static sw_status lower_linear_conv(sw_onnx_call *call) {
    sw_node *sums = NULL;
    SW_TRY(convolve(call, of_scaled_op, &sums));
    if (call->in[BIAS])
        sums = sw_add(call->graph, sums, spread(call->graph, call->in[BIAS], sums, 1));
    SW_TRY(sw_graph_take_error(call->graph));
    return requantise(call, sums, 1, 1);
}

#define LIMITS "8-bit integers only. Passes no gradient, and is much slower than with floats."

const sw_onnx_op sw_onnx_quantised_ops[] = {
    {"ConvInteger", lower_conv_integer, 2, 2, SW_ONNX_WINDOW " group:int", .since = 10, .limits = LIMITS},
    {"MatMulInteger", lower_matmul_integer, 2, 2, .since = 10, .limits = LIMITS},
    {"QLinearConv", lower_linear_conv, 8, 1, SW_ONNX_WINDOW " group:int", .since = 10, .limits = LIMITS},
    {"QLinearMatMul", lower_linear_matmul, 8, .since = 10, .limits = LIMITS},
    {0},
};
