// The op table. Operands of elementwise ops have equal shapes: broadcasting is an explicit view.
#pragma once

#include "graph/graph.h"

// clang-format off
typedef enum {
    // Leaves; all read dtype and shape.
    SW_OP_INPUT,    // space, index
    SW_OP_CONSTANT, // data
    SW_OP_FILL,     // every element is `real` (floats) or `integer` (the rest)
    SW_OP_IOTA,     // each element is its own row-major position; i32 or i64

    // Elementwise. max and min pass NaN on. Integer div and rem truncate, and give 0 for a divisor of 0.
    SW_OP_COPY, SW_OP_CAST /* dtype; by graph/type.h's rules */, SW_OP_DETACH /* a copy with no gradient */,
    SW_OP_NEG, SW_OP_ABS,
    SW_OP_EXP, SW_OP_LOG, SW_OP_SQRT, SW_OP_TANH, SW_OP_ERF, SW_OP_SIN, SW_OP_COS, // floats only
    SW_OP_FLOOR, SW_OP_CEIL, SW_OP_ROUND /* to even */, SW_OP_POW,                 // floats only
    SW_OP_ADD, SW_OP_SUB, SW_OP_MUL, SW_OP_DIV, SW_OP_REM /* integers only */, SW_OP_MAX, SW_OP_MIN,
    SW_OP_EQUAL, SW_OP_LESS, SW_OP_LESS_EQUAL,
    SW_OP_NOT, SW_OP_AND, SW_OP_OR, SW_OP_XOR, // logical on bool, bitwise on integers
    SW_OP_SELECT,                              // (condition, if true, if false)
    SW_OP_RANDOM,                              // (key, position), both i64: sw_random_uniform

    // Reductions over `axes`, which stay with extent 1. An f32 sum whose `mode` is SW_ATOMIC_SUM deals
    // each result's terms into blocks, which add their sums into zeros in any order. The interpreter makes
    // `count` even blocks, and a device as many as fill it.
    SW_OP_REDUCE_SUM, SW_OP_REDUCE_MAX, SW_OP_REDUCE_MIN,

    // Views.
    SW_OP_RESHAPE,   // shape
    SW_OP_TRANSPOSE, // result axis i is input axis order[i]
    SW_OP_BROADCAST, // shape, of the same rank: stretches extents of 1
    SW_OP_SLICE,     // shape; result[i] = x[starts + i * steps]; steps may be negative
    SW_OP_PAD,       // zeros `before` and `after` each axis
    SW_OP_CONCAT,    // axis

    // (x, indices), equal in shape but along `axis`: the result has the indices' shape, and reads x with
    // that coordinate replaced. An index counts from the end if negative, and is then clamped into range.
    SW_OP_GATHER,
    // (updates, indices) of one shape: gather's transpose. Adds into zeros with `count` along `axis`;
    // in any order, if `mode` is SW_ATOMIC_SUM. With SW_LARGEST_TERM each result is the largest of 0 and
    // its terms, and there is no gradient.
    SW_OP_SCATTER_ADD,

    // A product or convolution sums in f32 or wider. With `mode` SW_WIDE_RESULT its result is f32.
    // [..., M, K] by [..., K, N]; the leading extents are equal. For attention's scores, `index` holds
    // sw_attention_facts and `real` the scale of a plain one. Neither changes the product.
    SW_OP_MATMUL,

    // x is [N, C, spatial...] and w is [O, C / groups, window...], with 1 to 3 spatial axes.
    // strides, dilations, before and after have an entry for each spatial axis; groups is at least 1.
    SW_OP_CONV,             // (x, w)
    SW_OP_CONV_INPUT_GRAD,  // (dy, w); shape is x's
    SW_OP_CONV_WEIGHT_GRAD, // (x, dy); shape is w's
    // As conv, with `window` and `mode` (sw_pool_mode). The first of equal maxima takes the gradient.
    SW_OP_POOL,      // (x)
    SW_OP_POOL_GRAD, // (x, dy)

    SW_OP_ALL_SUM, // over rank_group. Collective: no pass fuses, clones or reorders it.

    // A user's function: see graph/custom.h. These and custom_result read custom, dtype and shape.
    SW_OP_CUSTOM,
    SW_OP_CUSTOM_GRAD, // (the op's operands, y, dy): its float inputs' gradients, end to end

    // Compound ops, which expand into the ones above.
    SW_OP_RELU, SW_OP_SIGMOID, SW_OP_GELU, SW_OP_GELU_TANH,
    SW_OP_SOFTMAX, SW_OP_LOG_SOFTMAX, // over `axes`
    SW_OP_LAYER_NORM,                 // (x, scale, bias), all of x's shape; over `axes`; real is epsilon
    // Statistics over every axis but 1, as [1, C, 1...]. Sums run over rank_group and are divided by
    // `count`. With `mode` set, each rank uses its own samples.
    SW_OP_BATCH_MEAN,     // (x)
    SW_OP_BATCH_VARIANCE, // (x, its batch_mean); biased
    SW_OP_BATCH_NORM,     // (x, scale, bias, mean, variance), the last four [1, C, 1...]; real is epsilon
    SW_OP_DROPOUT,        // (x, key, position), all of x's shape; real is the share dropped
    // (logits, labels): each target's loss along `axis`, where the labels and the result have extent 1.
    // A label equal to `integer` gives 0.
    SW_OP_CROSS_ENTROPY,
    // dropout(softmax(select(keep, q k * scale + bias, fallback))) v. Operands: sw_attention_operand.
    // `real` is the share dropped. With `count` set, a row that is all masked gives zeros, not NaNs.
    // `mode` is as a product's. It compiles to one tiled kernel, which never stores the scores.
    SW_OP_ATTENTION,
    // Also takes dy. `index` says whose gradient it is: q's, k's, v's, or for SW_ATTENTION_SCALE that of
    // the softmax's operand. Those with equal operands share a kernel.
    SW_OP_ATTENTION_GRAD,
    SW_OP_CUSTOM_RESULT, // output `index` of a custom op that has several

    SW_OP_COUNT
} sw_opcode;
// clang-format on

enum { SW_WIDE_RESULT = 1 };
enum { SW_ATOMIC_SUM = 1, SW_LARGEST_TERM = 2 };

// q is [..., T, D], k is [..., D, S], v is [..., S, E] and dy is [..., T, E]. The rest are [..., T, S].
typedef enum {
    SW_ATTENTION_Q,
    SW_ATTENTION_K,
    SW_ATTENTION_V,
    SW_ATTENTION_SCALE,
    SW_ATTENTION_BIAS,
    SW_ATTENTION_KEEP,
    SW_ATTENTION_FALLBACK,
    SW_ATTENTION_KEY, // and the next: dropout's
    SW_ATTENTION_POSITION,
    SW_ATTENTION_DY,
} sw_attention_operand;

// What is known of an attention before it runs.
typedef enum {
    SW_CAUSAL_ATTENTION = 1, // query i gives no weight to the keys after i
    SW_PLAIN_ATTENTION = 2,  // it has no other mask, no bias, no dropout, and one scale
} sw_attention_facts;

typedef enum { SW_POOL_MAX, SW_POOL_MEAN, SW_POOL_MEAN_WITH_PADDING } sw_pool_mode;

typedef enum {
    SW_CLASS_LEAF,
    SW_CLASS_ELEMENTWISE,
    SW_CLASS_REDUCE,
    SW_CLASS_VIEW,
    SW_CLASS_INDEXED, // gather and scatter
    SW_CLASS_LIBRARY, // products, convolution and pooling
    SW_CLASS_COLLECTIVE,
    SW_CLASS_CUSTOM,
    SW_CLASS_COMPOUND,
} sw_op_class;

enum { SW_VARIADIC = -1 };

struct sw_op {
    sw_opcode code;
    const char *name;
    sw_op_class op_class;
    int arity;
    // Pure: reads the node's op, attrs and its inputs' types.
    sw_status (*infer)(const sw_node *node, sw_type *type);
    // Builds dx[i], the gradient of input i, from the result's gradient. Leaves NULL where it is zero.
    // NULL for an op that passes no gradient.
    void (*gradient)(sw_graph *graph, sw_node *node, sw_node *dy, sw_node **dx);
    // Builds the node's value from other ops. Compound ops only.
    sw_node *(*expand)(sw_graph *graph, const sw_node *node);
};

const sw_op *sw_op_of(sw_opcode code);
const sw_op *sw_op_named(const char *name); // NULL if there is none

// Whether it can share a nest of loops with other ops.
static inline bool sw_op_is_fusible(const sw_op *op) {
    return op->op_class == SW_CLASS_ELEMENTWISE || op->op_class == SW_CLASS_REDUCE ||
           op->op_class == SW_CLASS_INDEXED;
}

static inline bool sw_is(const sw_node *node, sw_opcode code) {
    return node->op->code == code;
}

// A gradient that a later stage sends back: data that does not belong to the forward pass.
static inline bool sw_is_seed(const sw_node *node) {
    return sw_is(node, SW_OP_INPUT) && node->attrs->space == SW_SPACE_DATA && node->origin.role != SW_FORWARD;
}

static inline bool sw_is_attention(const sw_node *node) {
    return sw_is(node, SW_OP_ATTENTION) || sw_is(node, SW_OP_ATTENTION_GRAD);
}

// The op between a scatter's terms.
static inline sw_opcode sw_scatter_op(const sw_node *node) {
    return node->attrs->mode == SW_LARGEST_TERM ? SW_OP_MAX : SW_OP_ADD;
}

static inline bool sw_is_atomic_sum(const sw_node *node) {
    return (sw_is(node, SW_OP_REDUCE_SUM) || sw_is(node, SW_OP_SCATTER_ADD)) &&
           node->attrs->mode == SW_ATOMIC_SUM;
}
