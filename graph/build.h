// Shorthand for building graphs. Each function follows sw_graph_add: it returns NULL on failure or for
// a NULL operand. One that would change nothing, such as a reshape to the same shape, returns its operand.
#pragma once

#include "graph/ops.h"

sw_node *sw_input(sw_graph *graph, sw_space space, int index, sw_type type, const char *name);
sw_node *sw_constant(sw_graph *graph, const sw_tensor *tensor); // borrows the data
sw_node *sw_fill(sw_graph *graph, sw_type type, double value);
sw_node *sw_fill_integer(sw_graph *graph, sw_type type, int64_t value);
sw_node *sw_fill_like(sw_graph *graph, const sw_node *like, double value);
sw_node *sw_iota(sw_graph *graph, sw_type type);
// Each element is its own coordinate along `axis`.
sw_node *sw_coordinate(sw_graph *graph, sw_type type, int axis);

// Operands broadcast against each other by NumPy's rule.
sw_node *sw_unary(sw_graph *graph, sw_opcode code, sw_node *x);
sw_node *sw_binary(sw_graph *graph, sw_opcode code, sw_node *a, sw_node *b);
sw_node *sw_select(sw_graph *graph, sw_node *condition, sw_node *if_true, sw_node *if_false);
sw_node *sw_add(sw_graph *graph, sw_node *a, sw_node *b);
sw_node *sw_sub(sw_graph *graph, sw_node *a, sw_node *b);
sw_node *sw_mul(sw_graph *graph, sw_node *a, sw_node *b);
sw_node *sw_div(sw_graph *graph, sw_node *a, sw_node *b);
sw_node *sw_scale(sw_graph *graph, sw_node *x, double factor);
sw_node *sw_shift(sw_graph *graph, sw_node *x, double term);
sw_node *sw_reciprocal(sw_graph *graph, sw_node *x);
sw_node *sw_cast(sw_graph *graph, sw_node *x, sw_dtype dtype);

// The reduced axes stay, with extent 1.
sw_node *sw_reduce(sw_graph *graph, sw_opcode code, sw_node *x, sw_axes axes);
sw_node *sw_sum(sw_graph *graph, sw_node *x, sw_axes axes);
sw_node *sw_mean(sw_graph *graph, sw_node *x, sw_axes axes);
sw_node *sw_sum_all(sw_graph *graph, sw_node *x); // a scalar

sw_node *sw_reshape(sw_graph *graph, sw_node *x, sw_shape shape);
sw_node *sw_transpose(sw_graph *graph, sw_node *x, sw_shape order);
sw_node *sw_swap_last_axes(sw_graph *graph, sw_node *x);
sw_node *sw_broadcast(sw_graph *graph, sw_node *x, sw_shape shape); // adds leading axes as needed
sw_node *sw_slice(sw_graph *graph, sw_node *x, sw_shape starts, sw_shape steps, sw_shape shape);
sw_node *sw_slice_axis(sw_graph *graph, sw_node *x, int axis, int64_t start, int64_t count);
sw_node *sw_pad(sw_graph *graph, sw_node *x, sw_shape before, sw_shape after);
sw_node *sw_concat(sw_graph *graph, sw_node *const *parts, int count, int axis);

sw_node *sw_gather(sw_graph *graph, sw_node *x, sw_node *indices, int axis);
// NumPy's take: x's `axis` is replaced by all of the indices' axes.
sw_node *sw_take(sw_graph *graph, sw_node *x, sw_node *indices, int axis);

// NumPy's matmul, for any ranks.
sw_node *sw_matmul(sw_graph *graph, sw_node *a, sw_node *b);

sw_node *sw_all_sum(sw_graph *graph, sw_node *x, sw_rank_group group);

// Any op of one or two operands with its attributes, and no broadcasting. `b` is ignored for one.
sw_node *sw_apply(sw_graph *graph, sw_opcode code, sw_node *a, sw_node *b, const sw_attrs *attrs);

sw_node *sw_softmax(sw_graph *graph, sw_node *x, sw_axes axes);
sw_node *sw_layer_norm(sw_graph *graph, sw_node *x, sw_node *scale, sw_node *bias, sw_axes axes,
                       double epsilon); // scale and bias broadcast to x
// `local`: each rank uses the statistics of its own samples.
sw_node *sw_batch_mean(sw_graph *graph, sw_node *x, bool local);
sw_node *sw_batch_variance(sw_graph *graph, sw_node *x, sw_node *mean);
// The last four operands have C elements each, in any shape.
sw_node *sw_batch_norm(sw_graph *graph, sw_node *x, sw_node *scale, sw_node *bias, sw_node *mean,
                       sw_node *variance, double epsilon);
// Noise in [0, 1) that depends on the key input, graph->origin.source, `draw` and each element's position.
sw_node *sw_uniform(sw_graph *graph, sw_shape shape, int draw);
// The mask depends on the same, with a `draw` of 0.
sw_node *sw_dropout(sw_graph *graph, sw_node *x, double share);
// Labels have the logits' shape without `axis`, and so has the result.
sw_node *sw_cross_entropy(sw_graph *graph, sw_node *logits, sw_node *labels, int axis, int64_t ignored);
