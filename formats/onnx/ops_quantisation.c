// Conversions between floats and scaled integers. The gradient passes straight through a quantisation and
// the dequantisation that follows it, as it does through PyTorch's fake_quantize.
#include "base/numbers.h"
#include "formats/onnx/layers.h"
#include "formats/onnx/math.h"

#include <math.h>

// The scale or the zero point, in a shape that broadcasts to the first input's: it has one value, one for
// each index along `axis`, or one for each block along it.
static sw_status spread(sw_onnx_call *call, int input, sw_node **result) {
    sw_graph *graph = call->graph;
    const sw_shape *shape = &call->in[0]->type.shape;
    sw_node *values = call->in[input] ? call->in[input] : sw_onnx_scalar(graph, call->in[0], 0);
    values = sw_unary(graph, SW_OP_DETACH, sw_cast(graph, values, SW_F32));
    if (sw_shape_size(&values->type.shape) == 1) {
        *result = sw_reshape(graph, values, (sw_shape){0});
        return SW_OK;
    }
    int axis;
    int64_t block = sw_onnx_int(call, "block_size", 0);
    SW_TRY(sw_onnx_axis(sw_onnx_int(call, "axis", 1), shape->rank, &axis));
    SW_TRY(sw_onnx_check_range("block_size", block, 0));
    sw_shape expected = block ? *shape : SW_SHAPE(shape->dims[axis]);
    if (block)
        expected.dims[axis] = sw_ceil_div(shape->dims[axis], block);
    SW_TRY(sw_onnx_check_shape(call, input, expected));
    *result = block ? sw_slice_axis(graph, sw_onnx_repeat_each(graph, values, axis, block), axis, 0,
                                    shape->dims[axis])
                    : sw_onnx_along(graph, values, axis, shape->rank);
    return SW_OK;
}

// `value`, with the gradient of `like`.
static sw_node *straight_through(sw_graph *graph, sw_node *value, sw_node *like) {
    return sw_add(graph, like, sw_unary(graph, SW_OP_DETACH, sw_sub(graph, value, like)));
}

static sw_node *quantise(sw_graph *graph, sw_node *x, sw_node *scale, sw_node *zero, sw_dtype dtype) {
    double span = ldexp(1, 8 * (int)sw_dtype_size(dtype)), least = sw_dtype_is_signed(dtype) ? -span / 2 : 0;
    sw_node *steps =
        sw_onnx_clamp(graph, sw_div(graph, sw_cast(graph, x, SW_F32), scale), -2 * span, 2 * span);
    sw_node *level = sw_add(graph, straight_through(graph, sw_unary(graph, SW_OP_ROUND, steps), steps), zero);
    level = sw_select(graph, sw_onnx_with(graph, SW_OP_LESS, level, least), sw_fill_like(graph, level, least),
                      level);
    double most = least + span - 1;
    level = sw_select(graph, sw_onnx_exceeds(graph, level, most), sw_fill_like(graph, level, most), level);
    return sw_cast(graph, level, dtype);
}

static sw_status quantised_type(const sw_onnx_call *call, sw_dtype *dtype) {
    int64_t code = sw_onnx_int(call, "output_dtype", 0);
    *dtype = call->in[2] ? call->in[2]->type.dtype : SW_U8;
    if (code)
        SW_TRY(sw_onnx_dtype(code, dtype));
    if (sw_dtype_is_float(*dtype) || *dtype == SW_BOOL || sw_dtype_size(*dtype) > 2)
        return sw_error(SW_INVALID, "its result is %s, expected integers of 8 or 16 bits",
                        sw_dtype_name(*dtype));
    return SW_OK;
}

// `saturate` concerns only 8-bit floats, and every `precision` is f32.
static sw_status lower_quantise(sw_onnx_call *call) {
    sw_node *scale = NULL, *zero = NULL;
    sw_dtype dtype;
    SW_TRY(quantised_type(call, &dtype));
    SW_TRY(spread(call, 1, &scale));
    SW_TRY(spread(call, 2, &zero));
    return sw_onnx_yield(call, quantise(call->graph, call->in[0], scale, zero, dtype));
}

static sw_status lower_dequantise(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_node *x = call->in[0], *scale = NULL, *zero = NULL;
    SW_TRY(spread(call, 1, &scale));
    SW_TRY(spread(call, 2, &zero));
    sw_node *level = sw_cast(graph, x, SW_F32);
    if (sw_is(x, SW_OP_CAST) && x->inputs[0]->type.dtype == SW_F32)
        level = straight_through(graph, level, x->inputs[0]);
    return sw_onnx_yield(call, sw_mul(graph, sw_sub(graph, level, zero), scale));
}

static sw_node *extreme_or_zero(sw_graph *graph, sw_opcode reduction, sw_opcode code, sw_node *x) {
    sw_node *extreme =
        sw_reduce(graph, reduction, sw_unary(graph, SW_OP_DETACH, x), SW_ALL_AXES(x->type.shape.rank));
    return sw_onnx_with(graph, code, sw_reshape(graph, extreme, (sw_shape){0}), 0);
}

static sw_status lower_dynamic_quantise(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_node *x = call->in[0];
    SW_TRY(sw_onnx_check_float(x));
    SW_TRY(sw_onnx_check_length("its list of outputs", call->node->output_count, 3));
    sw_node *low = extreme_or_zero(graph, SW_OP_REDUCE_MIN, SW_OP_MIN, x);
    sw_node *range = sw_sub(graph, extreme_or_zero(graph, SW_OP_REDUCE_MAX, SW_OP_MAX, x), low);
    range = sw_onnx_or_else(graph, sw_onnx_exceeds(graph, range, 0), range, UINT8_MAX);
    sw_node *scale = call->out[1] = sw_onnx_with(graph, SW_OP_DIV, range, UINT8_MAX);
    sw_node *zero = sw_unary(graph, SW_OP_ROUND, sw_unary(graph, SW_OP_NEG, sw_div(graph, low, scale)));
    call->out[2] = sw_cast(graph, zero, SW_U8);
    return sw_onnx_yield(call, quantise(graph, x, scale, zero, SW_U8));
}

const sw_onnx_op sw_onnx_quantisation_ops[] = {
    {"DequantizeLinear", lower_dequantise, 2, 1, "axis:int block_size:int output_dtype:int", .since = 10,
     .limits = "After a `QuantizeLinear`, the gradient passes straight through both. The scale gets none."},
    {"DynamicQuantizeLinear", lower_dynamic_quantise, .required = 1},
    {"QuantizeLinear", lower_quantise, 2, 1,
     "axis:int block_size:int output_dtype:int precision:int saturate:int", .since = 10,
     .limits = "To integers of 8 or 16 bits."},
    {0},
};
