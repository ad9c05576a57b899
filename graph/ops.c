#include "graph/ops.h"

#include "graph/rules.h"

#include <string.h>

#define ROW(code, name, op_class, arity, infer, gradient, expand)                                            \
    [SW_OP_##code] = {SW_OP_##code, name, SW_CLASS_##op_class, arity, infer, gradient, expand}

static const sw_op ops[SW_OP_COUNT] = {
    ROW(INPUT, "input", LEAF, 0, sw_infer_leaf, NULL, NULL),
    ROW(CONSTANT, "constant", LEAF, 0, sw_infer_leaf, NULL, NULL),
    ROW(FILL, "fill", LEAF, 0, sw_infer_leaf, NULL, NULL),
    ROW(IOTA, "iota", LEAF, 0, sw_infer_iota, NULL, NULL),

    ROW(COPY, "copy", ELEMENTWISE, 1, sw_infer_same, sw_grad_copy, NULL),
    ROW(CAST, "cast", ELEMENTWISE, 1, sw_infer_cast, sw_grad_cast, NULL),
    ROW(DETACH, "detach", ELEMENTWISE, 1, sw_infer_same, NULL, NULL),
    ROW(NEG, "neg", ELEMENTWISE, 1, sw_infer_number, sw_grad_neg, NULL),
    ROW(ABS, "abs", ELEMENTWISE, 1, sw_infer_number, sw_grad_abs, NULL),
    ROW(EXP, "exp", ELEMENTWISE, 1, sw_infer_float, sw_grad_exp, NULL),
    ROW(LOG, "log", ELEMENTWISE, 1, sw_infer_float, sw_grad_log, NULL),
    ROW(SQRT, "sqrt", ELEMENTWISE, 1, sw_infer_float, sw_grad_sqrt, NULL),
    ROW(TANH, "tanh", ELEMENTWISE, 1, sw_infer_float, sw_grad_tanh, NULL),
    ROW(ERF, "erf", ELEMENTWISE, 1, sw_infer_float, sw_grad_erf, NULL),
    ROW(SIN, "sin", ELEMENTWISE, 1, sw_infer_float, sw_grad_sin, NULL),
    ROW(COS, "cos", ELEMENTWISE, 1, sw_infer_float, sw_grad_cos, NULL),
    ROW(FLOOR, "floor", ELEMENTWISE, 1, sw_infer_float, NULL, NULL),
    ROW(CEIL, "ceil", ELEMENTWISE, 1, sw_infer_float, NULL, NULL),
    ROW(ROUND, "round", ELEMENTWISE, 1, sw_infer_float, NULL, NULL),
    ROW(POW, "pow", ELEMENTWISE, 2, sw_infer_float, sw_grad_pow, NULL),
    ROW(ADD, "add", ELEMENTWISE, 2, sw_infer_number, sw_grad_add, NULL),
    ROW(SUB, "sub", ELEMENTWISE, 2, sw_infer_number, sw_grad_sub, NULL),
    ROW(MUL, "mul", ELEMENTWISE, 2, sw_infer_number, sw_grad_mul, NULL),
    ROW(DIV, "div", ELEMENTWISE, 2, sw_infer_number, sw_grad_div, NULL),
    ROW(REM, "rem", ELEMENTWISE, 2, sw_infer_integer, NULL, NULL),
    ROW(MAX, "max", ELEMENTWISE, 2, sw_infer_same, sw_grad_extreme, NULL),
    ROW(MIN, "min", ELEMENTWISE, 2, sw_infer_same, sw_grad_extreme, NULL),
    ROW(EQUAL, "equal", ELEMENTWISE, 2, sw_infer_compare, NULL, NULL),
    ROW(LESS, "less", ELEMENTWISE, 2, sw_infer_compare, NULL, NULL),
    ROW(LESS_EQUAL, "less_equal", ELEMENTWISE, 2, sw_infer_compare, NULL, NULL),
    ROW(NOT, "not", ELEMENTWISE, 1, sw_infer_bits, NULL, NULL),
    ROW(AND, "and", ELEMENTWISE, 2, sw_infer_bits, NULL, NULL),
    ROW(OR, "or", ELEMENTWISE, 2, sw_infer_bits, NULL, NULL),
    ROW(XOR, "xor", ELEMENTWISE, 2, sw_infer_bits, NULL, NULL),
    ROW(SELECT, "select", ELEMENTWISE, 3, sw_infer_select, sw_grad_select, NULL),
    ROW(RANDOM, "random", ELEMENTWISE, 2, sw_infer_random, NULL, NULL),

    ROW(REDUCE_SUM, "reduce_sum", REDUCE, 1, sw_infer_reduce, sw_grad_sum, NULL),
    ROW(REDUCE_MAX, "reduce_max", REDUCE, 1, sw_infer_reduce, sw_grad_reduce_extreme, NULL),
    ROW(REDUCE_MIN, "reduce_min", REDUCE, 1, sw_infer_reduce, sw_grad_reduce_extreme, NULL),

    ROW(RESHAPE, "reshape", VIEW, 1, sw_infer_reshape, sw_grad_reshape, NULL),
    ROW(TRANSPOSE, "transpose", VIEW, 1, sw_infer_transpose, sw_grad_transpose, NULL),
    ROW(BROADCAST, "broadcast", VIEW, 1, sw_infer_broadcast, sw_grad_broadcast, NULL),
    ROW(SLICE, "slice", VIEW, 1, sw_infer_slice, sw_grad_slice, NULL),
    ROW(PAD, "pad", VIEW, 1, sw_infer_pad, sw_grad_pad, NULL),
    ROW(CONCAT, "concat", VIEW, SW_VARIADIC, sw_infer_concat, sw_grad_concat, NULL),

    ROW(GATHER, "gather", INDEXED, 2, sw_infer_gather, sw_grad_gather, NULL),
    ROW(SCATTER_ADD, "scatter_add", INDEXED, 2, sw_infer_scatter, sw_grad_scatter, NULL),

    ROW(MATMUL, "matmul", LIBRARY, 2, sw_infer_matmul, sw_grad_matmul, NULL),
    ROW(CONV, "conv", LIBRARY, 2, sw_infer_conv, sw_grad_conv, NULL),
    ROW(CONV_INPUT_GRAD, "conv_input_grad", LIBRARY, 2, sw_infer_conv_input_grad, sw_grad_conv_input_grad,
        NULL),
    ROW(CONV_WEIGHT_GRAD, "conv_weight_grad", LIBRARY, 2, sw_infer_conv_weight_grad, sw_grad_conv_weight_grad,
        NULL),
    ROW(POOL, "pool", LIBRARY, 1, sw_infer_pool, sw_grad_pool, NULL),
    ROW(POOL_GRAD, "pool_grad", LIBRARY, 2, sw_infer_pool_grad, NULL, NULL),

    ROW(ALL_SUM, "all_sum", COLLECTIVE, 1, sw_infer_float, sw_grad_all_sum, NULL),

    ROW(CUSTOM, "custom", CUSTOM, SW_VARIADIC, sw_infer_custom, sw_grad_custom, NULL),
    ROW(CUSTOM_GRAD, "custom_grad", CUSTOM, SW_VARIADIC, sw_infer_custom, NULL, NULL),

    ROW(RELU, "relu", COMPOUND, 1, sw_infer_number, sw_grad_relu, sw_expand_relu),
    ROW(SIGMOID, "sigmoid", COMPOUND, 1, sw_infer_float, sw_grad_sigmoid, sw_expand_sigmoid),
    ROW(GELU, "gelu", COMPOUND, 1, sw_infer_float, sw_grad_gelu, sw_expand_gelu),
    ROW(GELU_TANH, "gelu_tanh", COMPOUND, 1, sw_infer_float, sw_grad_gelu_tanh, sw_expand_gelu_tanh),
    ROW(SOFTMAX, "softmax", COMPOUND, 1, sw_infer_rows, sw_grad_softmax, sw_expand_softmax),
    ROW(LOG_SOFTMAX, "log_softmax", COMPOUND, 1, sw_infer_rows, sw_grad_log_softmax, sw_expand_log_softmax),
    ROW(LAYER_NORM, "layer_norm", COMPOUND, 3, sw_infer_rows, sw_grad_layer_norm, sw_expand_layer_norm),
    ROW(BATCH_MEAN, "batch_mean", COMPOUND, 1, sw_infer_statistic, sw_grad_batch_mean, sw_expand_batch_mean),
    ROW(BATCH_VARIANCE, "batch_variance", COMPOUND, 2, sw_infer_statistic, sw_grad_batch_variance,
        sw_expand_batch_variance),
    ROW(BATCH_NORM, "batch_norm", COMPOUND, 5, sw_infer_batch_norm, sw_grad_batch_norm, sw_expand_batch_norm),
    ROW(DROPOUT, "dropout", COMPOUND, 3, sw_infer_dropout, sw_grad_dropout, sw_expand_dropout),
    ROW(CROSS_ENTROPY, "cross_entropy", COMPOUND, 2, sw_infer_cross_entropy, sw_grad_cross_entropy,
        sw_expand_cross_entropy),
    ROW(ATTENTION, "attention", COMPOUND, SW_ATTENTION_DY, sw_infer_attention, sw_grad_attention,
        sw_expand_attention),
    ROW(ATTENTION_GRAD, "attention_grad", COMPOUND, SW_ATTENTION_DY + 1, sw_infer_attention, NULL,
        sw_expand_attention),
    ROW(CUSTOM_RESULT, "custom_result", COMPOUND, 1, sw_infer_custom, sw_grad_custom_result,
        sw_expand_custom_result),
};

const sw_op *sw_op_of(sw_opcode code) {
    return &ops[code];
}

const sw_op *sw_op_named(const char *name) {
    for (int code = 0; code < SW_OP_COUNT; code++)
        if (!strcmp(ops[code].name, name))
            return &ops[code];
    return NULL;
}
