// Arithmetic that the primitives lack. These follow the builder's convention for NULL.
#pragma once

#include "graph/build.h"

// The op between x and a number of x's element type.
sw_node *sw_onnx_with(sw_graph *graph, sw_opcode code, sw_node *x, double number);
sw_node *sw_onnx_exceeds(sw_graph *graph, sw_node *x, double bound);
sw_node *sw_onnx_is_negative(sw_graph *graph, sw_node *x);
sw_node *sw_onnx_is_nan(sw_graph *graph, sw_node *x);
sw_node *sw_onnx_is_finite(sw_graph *graph, sw_node *x);
// x where the condition holds. Elsewhere it is the number, and x gets no gradient, not even a NaN.
sw_node *sw_onnx_or_else(sw_graph *graph, sw_node *condition, sw_node *x, double number);

// An index into an axis of that extent as an i64, counted from the start if it was negative.
sw_node *sw_onnx_from_start(sw_graph *graph, sw_node *index, int64_t extent);

// These stay accurate near 0.
sw_node *sw_onnx_log1p(sw_graph *graph, sw_node *x);
sw_node *sw_onnx_expm1(sw_graph *graph, sw_node *x);
sw_node *sw_onnx_atan(sw_graph *graph, sw_node *x);

// Of terms that are not negative. It stays accurate where one is 1 and the others vanish beside it, as in a
// confident softmax. The axes stay, with extent 1.
sw_node *sw_onnx_log_of_sum(sw_graph *graph, sw_node *terms, sw_axes axes);
// By that, in a forward pass. Training takes the primitive, whose gradient is cheaper.
sw_node *sw_onnx_log_softmax(sw_graph *graph, sw_node *x, sw_axes axes, bool training);

// The product along an axis, which stays with extent 1.
sw_node *sw_onnx_multiply_along(sw_graph *graph, sw_node *x, int axis);
// The coordinate of the first or last extreme, or NaN, along an axis, which also stays. `code` is a
// reduction.
sw_node *sw_onnx_find_extreme(sw_graph *graph, sw_opcode code, sw_node *x, int axis, bool takes_last);
