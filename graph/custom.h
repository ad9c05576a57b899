// Ops whose arithmetic is a function in a user's library. docs/custom-ops.md has the calling convention.
//
// A node has one value, so several results lie end to end in one f32 tensor, and each is a view of it.
#pragma once

#include "graph/ops.h"

typedef int sw_custom_function(int nparam, void **params, int *ndims, int64_t **shapes, const char **dtypes,
                               void *stream, void *extra);

// Functions by name. Any may be NULL.
typedef struct {
    const char *path;
    const char *function, *gradient;
} sw_custom_library;

enum { SW_MOST_CUSTOM_INPUTS = 64 };

// Where an output's type comes from: an input's, or a shape in which SW_FREE_EXTENT is the first input's.
typedef struct {
    int like; // an input's number, or -1
    sw_shape shape;
    int dtype; // an sw_dtype, or -1 for the default
} sw_custom_output;

// An entry of model.custom_ops. It outlives every graph and program.
typedef struct {
    const char *name;
    sw_custom_library cpu, cuda;
    sw_custom_function *function, *gradient; // the CPU's, once they are loaded
    uint64_t batched; // bit i: row r of each output depends on row r of input i, and on none of its others
    SW_VEC(const char *) attributes;  // of the node, which follow its inputs as tensors
    SW_VEC(sw_custom_output) outputs; // empty leaves them to the model
} sw_custom_op;

typedef SW_VEC(sw_custom_op) sw_custom_ops;

// What the nodes of one use of an op share.
struct sw_custom_use {
    const sw_custom_op *op;
    int input_count; // without the attributes
    int output_count;
    const sw_type *outputs; // with op->batched, their first extent is whatever the node's is
};

bool sw_custom_is_batched(const struct sw_custom_use *use, int input);

// `operands` are the inputs and then the attributes. Follows the builder's convention for each result.
void sw_build_custom(sw_graph *graph, const sw_custom_op *op, const sw_nodes *operands, const sw_type *types,
                     int count, sw_node **results);

// One entry of a function's `params`, which is dense and row-major.
typedef struct {
    int operand;   // the node's input that holds it, or -1 for the node's own value
    size_t offset; // bytes into that
    sw_type type;
} sw_custom_parameter;

// A node's call, which keeps no pointer into the graph. What it writes comes after all that it reads.
struct sw_custom_call {
    const sw_custom_op *op;
    bool is_gradient;
    SW_VEC(sw_custom_parameter) parameters;
};

struct sw_custom_call *sw_custom_call_of(sw_arena *arena, const sw_node *node);

// The arrays that a function takes. The caller fills in `params`.
typedef struct {
    const struct sw_custom_call *call;
    void **params;
    int *ndims;
    int64_t **shapes;
    const char **dtypes;
} sw_custom_arguments;

sw_custom_arguments sw_custom_arguments_for(sw_arena *arena, const struct sw_custom_call *call);

// `name` is for the message if it returns anything but 0. Allocates nothing otherwise.
SW_NODISCARD sw_status sw_call_custom(sw_custom_function *function, const char *name,
                                      const sw_custom_arguments *arguments, void *stream);

// "float32", "int64", "bool".
const char *sw_custom_dtype_name(sw_dtype dtype);
