// The functions that the op table's rows point to. Private to graph/.
#pragma once

#include "graph/ops.h"

typedef sw_status sw_infer_rule(const sw_node *node, sw_type *type);
typedef void sw_gradient_rule(sw_graph *graph, sw_node *node, sw_node *dy, sw_node **dx);
typedef sw_node *sw_expand_rule(sw_graph *graph, const sw_node *node);

// infer.c
sw_infer_rule sw_infer_leaf, sw_infer_iota, sw_infer_same, sw_infer_number, sw_infer_float, sw_infer_integer,
    sw_infer_bits, sw_infer_cast, sw_infer_compare, sw_infer_select, sw_infer_random, sw_infer_reduce,
    sw_infer_reshape, sw_infer_transpose, sw_infer_broadcast, sw_infer_slice, sw_infer_pad, sw_infer_concat,
    sw_infer_gather, sw_infer_scatter, sw_infer_matmul, sw_infer_rows, sw_infer_statistic,
    sw_infer_batch_norm, sw_infer_dropout, sw_infer_cross_entropy;

// infer_windows.c
sw_infer_rule sw_infer_conv, sw_infer_conv_input_grad, sw_infer_conv_weight_grad, sw_infer_pool,
    sw_infer_pool_grad;

// gradients.c
sw_gradient_rule sw_grad_copy, sw_grad_cast, sw_grad_neg, sw_grad_abs, sw_grad_exp, sw_grad_log, sw_grad_sqrt,
    sw_grad_tanh, sw_grad_erf, sw_grad_sin, sw_grad_cos, sw_grad_pow, sw_grad_add, sw_grad_sub, sw_grad_mul,
    sw_grad_div, sw_grad_extreme, sw_grad_select, sw_grad_sum, sw_grad_reduce_extreme, sw_grad_reshape,
    sw_grad_transpose, sw_grad_broadcast, sw_grad_slice, sw_grad_pad, sw_grad_concat, sw_grad_gather,
    sw_grad_scatter, sw_grad_matmul, sw_grad_conv, sw_grad_conv_input_grad, sw_grad_conv_weight_grad,
    sw_grad_pool, sw_grad_all_sum;

// compound.c
sw_expand_rule sw_expand_relu, sw_expand_sigmoid, sw_expand_gelu, sw_expand_gelu_tanh, sw_expand_softmax,
    sw_expand_log_softmax, sw_expand_layer_norm, sw_expand_batch_mean, sw_expand_batch_variance,
    sw_expand_batch_norm, sw_expand_dropout, sw_expand_cross_entropy;
sw_gradient_rule sw_grad_relu, sw_grad_sigmoid, sw_grad_gelu, sw_grad_gelu_tanh, sw_grad_softmax,
    sw_grad_log_softmax, sw_grad_layer_norm, sw_grad_batch_mean, sw_grad_batch_variance, sw_grad_batch_norm,
    sw_grad_dropout, sw_grad_cross_entropy;

// attention.c
sw_infer_rule sw_infer_attention;
sw_expand_rule sw_expand_attention;
sw_gradient_rule sw_grad_attention;

// custom.c
sw_infer_rule sw_infer_custom;
sw_expand_rule sw_expand_custom_result;
sw_gradient_rule sw_grad_custom, sw_grad_custom_result;

static inline sw_dtype sw_product_dtype(const sw_node *node) {
    return node->attrs->mode == SW_WIDE_RESULT ? SW_F32 : node->inputs[0]->type.dtype;
}

// Every axis of a batch-norm operand but the channels'.
static inline sw_axes sw_statistic_axes(const sw_node *x) {
    return SW_ALL_AXES(x->type.shape.rank) & ~SW_AXIS(1);
}
