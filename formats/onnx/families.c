// Every family of ops, in the order of docs/ops.md.
#include "formats/onnx/ops.h"

#include <string.h>

extern const sw_onnx_op sw_onnx_activation_ops[];
extern const sw_onnx_op sw_onnx_arithmetic_ops[];
extern const sw_onnx_op sw_onnx_attention_ops[];
extern const sw_onnx_op sw_onnx_blocks_ops[];
extern const sw_onnx_op sw_onnx_constant_ops[];
extern const sw_onnx_op sw_onnx_control_ops[];
extern const sw_onnx_op sw_onnx_cumulative_ops[];
extern const sw_onnx_op sw_onnx_einsum_ops[];
extern const sw_onnx_op sw_onnx_function_ops[];
extern const sw_onnx_op sw_onnx_index_ops[];
extern const sw_onnx_op sw_onnx_layer_ops[];
extern const sw_onnx_op sw_onnx_list_ops[];
extern const sw_onnx_op sw_onnx_loss_ops[];
extern const sw_onnx_op sw_onnx_norm_ops[];
extern const sw_onnx_op sw_onnx_order_ops[];
extern const sw_onnx_op sw_onnx_pad_ops[];
extern const sw_onnx_op sw_onnx_pool_ops[];
extern const sw_onnx_op sw_onnx_power_ops[];
extern const sw_onnx_op sw_onnx_quantisation_ops[];
extern const sw_onnx_op sw_onnx_quantised_ops[];
extern const sw_onnx_op sw_onnx_random_ops[];
extern const sw_onnx_op sw_onnx_recurrent_ops[];
extern const sw_onnx_op sw_onnx_reduce_ops[];
extern const sw_onnx_op sw_onnx_resize_ops[];
extern const sw_onnx_op sw_onnx_sample_ops[];
extern const sw_onnx_op sw_onnx_scatter_ops[];
extern const sw_onnx_op sw_onnx_selection_ops[];
extern const sw_onnx_op sw_onnx_shape_ops[];
extern const sw_onnx_op sw_onnx_signal_ops[];
extern const sw_onnx_op sw_onnx_window_ops[];

const sw_onnx_family sw_onnx_families[] = {
    {"Arithmetic and logic", sw_onnx_arithmetic_ops},
    {"Functions", sw_onnx_function_ops},
    {"Powers and remainders", sw_onnx_power_ops},
    {"Activations", sw_onnx_activation_ops},
    {"Constants", sw_onnx_constant_ops},
    {"Views", sw_onnx_shape_ops},
    {"Lists", sw_onnx_list_ops},
    {"Branches and loops", sw_onnx_control_ops},
    {"Indexing", sw_onnx_index_ops},
    {"Scatters", sw_onnx_scatter_ops},
    {"Selections", sw_onnx_selection_ops},
    {"Reductions", sw_onnx_reduce_ops},
    {"Ranking", sw_onnx_order_ops},
    {"Running sums and products", sw_onnx_cumulative_ops},
    {"Losses", sw_onnx_loss_ops},
    {"Quantisation", sw_onnx_quantisation_ops},
    {"Noise", sw_onnx_random_ops},
    {"Convolutions", sw_onnx_window_ops},
    {"Layers", sw_onnx_layer_ops},
    {"Attention", sw_onnx_attention_ops},
    {"Blocks", sw_onnx_blocks_ops},
    {"Einsum", sw_onnx_einsum_ops},
    {"Normalisations", sw_onnx_norm_ops},
    {"Padding", sw_onnx_pad_ops},
    {"Pooling", sw_onnx_pool_ops},
    {"Quantised products", sw_onnx_quantised_ops},
    {"Recurrent layers", sw_onnx_recurrent_ops},
    {"Resizing", sw_onnx_resize_ops},
    {"Sampling", sw_onnx_sample_ops},
    {"Signals", sw_onnx_signal_ops},
    {0},
};

const sw_onnx_op *sw_onnx_op_named(const char *name) {
    for (const sw_onnx_family *family = sw_onnx_families; family->title; family++)
        for (const sw_onnx_op *op = family->ops; op->name; op++)
            if (strcmp(op->name, name) == 0)
                return op;
    return NULL;
}
