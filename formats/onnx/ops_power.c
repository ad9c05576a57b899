// Powers, shifts and remainders.
#include "formats/onnx/math.h"
#include "formats/onnx/ops.h"

#include <math.h>

enum { LARGEST_UNROLLED_POWER = 16 };
enum { WORD_BITS = 64 };

static sw_node *whole_power(sw_graph *graph, sw_node *x, int exponent) {
    if (exponent <= 1)
        return exponent ? x : sw_fill_like(graph, x, 1);
    sw_node *root = whole_power(graph, x, exponent / 2);
    sw_node *square = sw_mul(graph, root, root);
    return exponent % 2 ? sw_mul(graph, square, x) : square;
}

static bool is_cheap_power(const sw_node *x, double exponent) {
    bool is_whole = exponent == trunc(exponent) && fabs(exponent) <= LARGEST_UNROLLED_POWER;
    return is_whole || (sw_dtype_is_float(x->type.dtype) && fabs(exponent) == 0.5);
}

static sw_node *cheap_power(sw_graph *graph, sw_node *x, double exponent) {
    sw_node *power =
        fabs(exponent) == 0.5 ? sw_unary(graph, SW_OP_SQRT, x) : whole_power(graph, x, (int)fabs(exponent));
    return exponent < 0 ? sw_reciprocal(graph, power) : power;
}

// Of integers, by the exponent's low bits: only 0, 1 and -1 have higher powers that fit.
static sw_node *squaring_power(sw_graph *graph, sw_node *x, sw_node *exponent) {
    sw_node *power = sw_onnx_scalar(graph, x, 1);
    for (int bit = 1; bit < WORD_BITS; bit *= 2, x = sw_mul(graph, x, x)) {
        sw_node *is_set = sw_cast(graph, sw_onnx_with(graph, SW_OP_AND, exponent, bit), SW_BOOL);
        power = sw_select(graph, is_set, sw_mul(graph, power, x), power);
    }
    return power;
}

static sw_node *integer_power(sw_graph *graph, sw_node *x, sw_node *exponent) {
    sw_node *whole = sw_cast(graph, exponent, SW_I64), *size = sw_unary(graph, SW_OP_ABS, whole);
    sw_node *highest = sw_shift(graph, sw_onnx_with(graph, SW_OP_AND, size, 1), WORD_BITS - 2);
    sw_node *power = squaring_power(graph, x, sw_binary(graph, SW_OP_MIN, size, highest));
    power = sw_select(graph, sw_onnx_is_negative(graph, whole), sw_reciprocal(graph, power), power);
    if (!sw_dtype_is_float(exponent->type.dtype))
        return power;
    sw_node *is_whole = sw_binary(graph, SW_OP_EQUAL, sw_cast(graph, whole, SW_F32), exponent);
    sw_node *real = sw_binary(graph, SW_OP_POW, sw_cast(graph, x, SW_F32), exponent);
    // A root that is whole must not be rounded to just below itself.
    return sw_select(graph, is_whole, power, sw_cast(graph, sw_scale(graph, real, 1 + 1e-6), x->type.dtype));
}

static sw_status lower_pow(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_node *x = call->in[0], *exponent = call->in[1];
    if (sw_shape_size(&exponent->type.shape) == 1 && exponent->type.shape.rank <= x->type.shape.rank &&
        sw_dependence_of(call->folder, exponent) <= SW_FROM_BUFFERS) {
        sw_tensor value;
        SW_TRY(sw_fold_value(call->folder, exponent, &value));
        if (is_cheap_power(x, sw_tensor_real(&value, 0)))
            return sw_onnx_yield(call, cheap_power(graph, x, sw_tensor_real(&value, 0)));
        exponent = sw_literal(graph, &value);
    }
    if (!sw_dtype_is_float(x->type.dtype))
        return sw_onnx_yield(call, integer_power(graph, x, exponent));
    return sw_onnx_yield(call, sw_binary(graph, SW_OP_POW, x, sw_cast(graph, exponent, SW_F32)));
}

// A product or a quotient in u64, by a power of 2 that is 0 for a shift past the word.
static sw_status lower_bit_shift(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    int is_right;
    SW_TRY(sw_onnx_choice(call, "direction", (const char *const[]){"LEFT", "RIGHT", NULL}, &is_right));
    sw_dtype dtype = call->in[0]->type.dtype;
    if (sw_dtype_is_float(dtype) || dtype != call->in[1]->type.dtype)
        return sw_error(SW_INVALID, "its operands are %s and %s, expected integers of one type",
                        sw_dtype_name(dtype), sw_dtype_name(call->in[1]->type.dtype));
    sw_node *x = sw_cast(graph, call->in[0], SW_U64), *distance = sw_cast(graph, call->in[1], SW_U64);
    sw_node *power = sw_onnx_or_else(graph, sw_onnx_with(graph, SW_OP_LESS, distance, WORD_BITS),
                                     squaring_power(graph, sw_onnx_scalar(graph, x, 2), distance), 0);
    if (!is_right)
        return sw_onnx_yield(call, sw_cast(graph, sw_mul(graph, x, power), dtype));
    // A negative number is complemented before and after, so that ones come in.
    sw_node *sign =
        sw_unary(graph, SW_OP_NEG, sw_cast(graph, sw_onnx_is_negative(graph, call->in[0]), SW_U64));
    sw_node *quotient = sw_div(graph, sw_binary(graph, SW_OP_XOR, x, sign), power);
    return sw_onnx_yield(call, sw_cast(graph, sw_binary(graph, SW_OP_XOR, quotient, sign), dtype));
}

// C's fmod. In f64 the product is exact for any quotient below 2^29.
static sw_node *float_remainder(sw_graph *graph, sw_node *a, sw_node *b) {
    sw_node *dividend = sw_cast(graph, a, SW_F64), *divisor = sw_cast(graph, b, SW_F64);
    sw_node *quotient = sw_div(graph, dividend, divisor), *down = sw_unary(graph, SW_OP_FLOOR, quotient);
    sw_node *is_negative = sw_onnx_is_negative(graph, quotient);
    sw_node *whole = sw_select(graph, is_negative, sw_unary(graph, SW_OP_CEIL, quotient), down);
    sw_node *is_smaller = sw_onnx_with(graph, SW_OP_EQUAL, whole, 0); // also than an infinity
    sw_node *rest = sw_sub(graph, dividend, sw_mul(graph, whole, divisor));
    return sw_select(graph, is_smaller, a, sw_cast(graph, rest, SW_F32));
}

static sw_status lower_mod(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_onnx_widen(graph, call->in, 2);
    sw_node *dividend = call->in[0], *divisor = call->in[1];
    sw_node *rest = sw_dtype_is_float(dividend->type.dtype) ? float_remainder(graph, dividend, divisor)
                                                            : sw_binary(graph, SW_OP_REM, dividend, divisor);
    if (sw_onnx_int(call, "fmod", 0))
        return sw_onnx_yield(call, rest);
    // The result takes the divisor's sign.
    sw_node *is_opposed = sw_onnx_is_negative(graph, rest);
    is_opposed = sw_binary(graph, SW_OP_XOR, is_opposed, sw_onnx_is_negative(graph, divisor));
    sw_node *moves = sw_binary(graph, SW_OP_AND, is_opposed, sw_cast(graph, rest, SW_BOOL));
    return sw_onnx_yield(call, sw_select(graph, moves, sw_add(graph, rest, divisor), rest));
}

const sw_onnx_op sw_onnx_power_ops[] = {
    {"BitShift", lower_bit_shift, 2, .attributes = "direction:string"},
    {"Mod", lower_mod, 2, .attributes = "fmod:int", .since = 10,
     .limits = "A remainder of floats is exact for quotients below 2^29."},
    {"Pow", lower_pow, 2, .since = 7},
    {0},
};
