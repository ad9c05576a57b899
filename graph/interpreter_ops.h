// The interpreter's primitives. Each reads the values `in` of a node's inputs and fills `out`, which has
// the node's type, starts as zeros and is not empty. `scratch` lasts for the one call.
#pragma once

#include "graph/ops.h"

// One element of any type: `real` for floats, `integer` for the rest.
typedef union {
    double real;
    int64_t integer;
} sw_number;

sw_number sw_number_at(const sw_tensor *tensor, int64_t index);
void sw_number_put(const sw_tensor *tensor, int64_t index, sw_number value);
// An arithmetic or logical op on operands of that type, without rounding. A unary one ignores `b`.
sw_number sw_number_apply(sw_opcode code, sw_dtype dtype, sw_number a, sw_number b);

// A copy of a tensor's elements to compute on, and its way back.
SW_NODISCARD sw_status sw_numbers_load(sw_arena *scratch, const sw_tensor *tensor, sw_number **numbers);
void sw_numbers_store(const sw_tensor *tensor, const sw_number *numbers);

void sw_interpret_elementwise(const sw_node *node, const sw_tensor *in, const sw_tensor *out);
void sw_interpret_view(const sw_node *node, const sw_tensor *in, const sw_tensor *out);
void sw_interpret_gather(const sw_node *node, const sw_tensor *in, const sw_tensor *out);
SW_NODISCARD sw_status sw_interpret_scatter(sw_arena *scratch, const sw_node *node, const sw_tensor *in,
                                            const sw_tensor *out);
SW_NODISCARD sw_status sw_interpret_reduce(sw_arena *scratch, const sw_node *node, const sw_tensor *in,
                                           const sw_tensor *out);
SW_NODISCARD sw_status sw_interpret_library(sw_arena *scratch, const sw_node *node, const sw_tensor *in,
                                            const sw_tensor *out);
SW_NODISCARD sw_status sw_interpret_custom(sw_arena *scratch, const sw_node *node, const sw_tensor *in,
                                           const sw_tensor *out);
