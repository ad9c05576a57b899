// What the layers' lowerings share. The functions that return a node follow the builder's convention for
// NULL, and expect an axis that the operand has.
#pragma once

#include "formats/onnx/ops.h"

// `count` elements of an axis, `step` apart.
sw_node *sw_onnx_stride(sw_graph *graph, sw_node *x, int axis, int64_t start, int64_t step, int64_t count);
// Adds zeros where an amount is positive, and then crops where it is negative.
sw_node *sw_onnx_pad_axis(sw_graph *graph, sw_node *x, int axis, int64_t before, int64_t after);
// Each element of an axis, `times` in a row.
sw_node *sw_onnx_repeat_each(sw_graph *graph, sw_node *x, int axis, int64_t times);
// The values, in order, along `axis` of a shape whose other extents are 1.
sw_node *sw_onnx_along(sw_graph *graph, sw_node *values, int axis, int rank);
sw_node *sw_onnx_clamp(sw_graph *graph, sw_node *x, double least, double most);
// sw_matmul, also of integers.
sw_node *sw_onnx_product(sw_graph *graph, sw_node *a, sw_node *b);

// |x| to the power p, and its inverse for sums of those, whose slope at 0 is 0. For p of at least 1.
sw_node *sw_onnx_magnitude_power(sw_graph *graph, sw_node *x, int64_t p);
sw_node *sw_onnx_root(sw_graph *graph, sw_node *sum, int64_t p);

// Zeros for a lowering to fill in, such as a resize's weights. Refuses a size that no layer needs.
SW_NODISCARD sw_status sw_onnx_table(sw_graph *graph, sw_type type, sw_tensor *table);

// A setting that is one integer of at least `least`. Leaves *value alone if the input is left out.
SW_NODISCARD sw_status sw_onnx_count(const sw_onnx_call *call, int input, const char *name, int64_t least,
                                     int64_t *value);
// Checks an input, if it is given.
SW_NODISCARD sw_status sw_onnx_check_shape(const sw_onnx_call *call, int input, sw_shape expected);
// `axes` describes them for the message, as in "[batch, length, 1]".
SW_NODISCARD sw_status sw_onnx_check_axes(const sw_onnx_call *call, int input, int least, int most,
                                          const char *axes);
