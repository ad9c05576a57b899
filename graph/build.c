#include "graph/build.h"

#include "base/numbers.h"
#include "graph/rules.h"

static sw_node *leaf(sw_graph *graph, sw_opcode code, sw_type type, sw_attrs attrs) {
    attrs.dtype = type.dtype;
    attrs.shape = type.shape;
    return sw_graph_add(graph, sw_op_of(code), NULL, 0, &attrs);
}

sw_node *sw_apply(sw_graph *graph, sw_opcode code, sw_node *a, sw_node *b, const sw_attrs *attrs) {
    const sw_op *op = sw_op_of(code);
    return sw_graph_add(graph, op, (sw_node *[]){a, b}, op->arity == 1 ? 1 : 2, attrs);
}

sw_node *sw_input(sw_graph *graph, sw_space space, int index, sw_type type, const char *name) {
    sw_node *input = leaf(graph, SW_OP_INPUT, type, (sw_attrs){.space = space, .index = index});
    if (input)
        input->origin.name = name;
    return input;
}

sw_node *sw_constant(sw_graph *graph, const sw_tensor *tensor) {
    return leaf(graph, SW_OP_CONSTANT, tensor->type, (sw_attrs){.data = tensor->data});
}

sw_node *sw_fill(sw_graph *graph, sw_type type, double value) {
    if (sw_dtype_is_float(type.dtype))
        return leaf(graph, SW_OP_FILL, type, (sw_attrs){.real = value});
    int64_t storage = 0;
    sw_tensor element = {{.dtype = type.dtype}, &storage};
    sw_tensor_set_real(&element, 0, value);
    return sw_fill_integer(graph, type, sw_tensor_integer(&element, 0));
}

sw_node *sw_fill_integer(sw_graph *graph, sw_type type, int64_t value) {
    return leaf(graph, SW_OP_FILL, type,
                sw_dtype_is_float(type.dtype) ? (sw_attrs){.real = (double)value}
                                              : (sw_attrs){.integer = value});
}

sw_node *sw_fill_like(sw_graph *graph, const sw_node *like, double value) {
    return like ? sw_fill(graph, like->type, value) : NULL;
}

sw_node *sw_iota(sw_graph *graph, sw_type type) {
    return leaf(graph, SW_OP_IOTA, type, (sw_attrs){0});
}

static bool has_axis(sw_graph *graph, const sw_shape *shape, int axis) {
    if (axis >= 0 && axis < shape->rank)
        return true;
    sw_graph_fail(graph, sw_error(SW_INVALID, "shape %s has no axis %d", sw_shape_text(shape).chars, axis));
    return false;
}

sw_node *sw_coordinate(sw_graph *graph, sw_type type, int axis) {
    if (!has_axis(graph, &type.shape, axis))
        return NULL;
    sw_type line = {type.dtype, sw_shape_reduced(&type.shape, ~SW_AXIS(axis))};
    return sw_broadcast(graph, sw_iota(graph, line), type.shape);
}

static sw_shape with_leading_ones(const sw_shape *shape, int rank) {
    sw_shape padded = {.rank = rank};
    for (int axis = 0, added = rank - shape->rank; axis < rank; axis++)
        padded.dims[axis] = axis < added ? 1 : shape->dims[axis - added];
    return padded;
}

// Widens *common by NumPy's rule.
static bool widen(sw_graph *graph, sw_shape *common, const sw_shape *shape) {
    int rank = (int)sw_max(common->rank, shape->rank);
    sw_shape wider = with_leading_ones(common, rank), other = with_leading_ones(shape, rank);
    for (int axis = 0; axis < rank; axis++) {
        if (wider.dims[axis] == 1)
            wider.dims[axis] = other.dims[axis];
        if (other.dims[axis] != 1 && other.dims[axis] != wider.dims[axis]) {
            sw_graph_fail(graph, sw_error(SW_INVALID, "shapes %s and %s do not broadcast together",
                                          sw_shape_text(common).chars, sw_shape_text(shape).chars));
            return false;
        }
    }
    *common = wider;
    return true;
}

static sw_node *elementwise(sw_graph *graph, sw_opcode code, sw_node **operands, int count) {
    sw_shape common = {0};
    for (int i = 0; i < count; i++)
        if (!operands[i] || !widen(graph, &common, &operands[i]->type.shape))
            return NULL;
    for (int i = 0; i < count; i++)
        operands[i] = sw_broadcast(graph, operands[i], common);
    return sw_graph_add(graph, sw_op_of(code), operands, count, NULL);
}

sw_node *sw_unary(sw_graph *graph, sw_opcode code, sw_node *x) {
    return elementwise(graph, code, &x, 1);
}

sw_node *sw_binary(sw_graph *graph, sw_opcode code, sw_node *a, sw_node *b) {
    return elementwise(graph, code, (sw_node *[]){a, b}, 2);
}

sw_node *sw_select(sw_graph *graph, sw_node *condition, sw_node *if_true, sw_node *if_false) {
    return elementwise(graph, SW_OP_SELECT, (sw_node *[]){condition, if_true, if_false}, 3);
}

sw_node *sw_add(sw_graph *graph, sw_node *a, sw_node *b) {
    return sw_binary(graph, SW_OP_ADD, a, b);
}

sw_node *sw_sub(sw_graph *graph, sw_node *a, sw_node *b) {
    return sw_binary(graph, SW_OP_SUB, a, b);
}

sw_node *sw_mul(sw_graph *graph, sw_node *a, sw_node *b) {
    return sw_binary(graph, SW_OP_MUL, a, b);
}

sw_node *sw_div(sw_graph *graph, sw_node *a, sw_node *b) {
    return sw_binary(graph, SW_OP_DIV, a, b);
}

sw_node *sw_scale(sw_graph *graph, sw_node *x, double factor) {
    return factor == 1 ? x : sw_mul(graph, x, sw_fill_like(graph, x, factor));
}

sw_node *sw_shift(sw_graph *graph, sw_node *x, double term) {
    return term == 0 ? x : sw_add(graph, x, sw_fill_like(graph, x, term));
}

sw_node *sw_reciprocal(sw_graph *graph, sw_node *x) {
    return sw_div(graph, sw_fill_like(graph, x, 1), x);
}

sw_node *sw_cast(sw_graph *graph, sw_node *x, sw_dtype dtype) {
    if (!x || x->type.dtype == dtype)
        return x;
    return sw_apply(graph, SW_OP_CAST, x, NULL, &(sw_attrs){.dtype = dtype});
}

sw_node *sw_reduce(sw_graph *graph, sw_opcode code, sw_node *x, sw_axes axes) {
    return axes ? sw_apply(graph, code, x, NULL, &(sw_attrs){.axes = axes}) : x;
}

sw_node *sw_sum(sw_graph *graph, sw_node *x, sw_axes axes) {
    return sw_reduce(graph, SW_OP_REDUCE_SUM, x, axes);
}

sw_node *sw_mean(sw_graph *graph, sw_node *x, sw_axes axes) {
    sw_node *sum = sw_sum(graph, x, axes);
    if (!sum || sum == x)
        return sum;
    sw_shape row = sw_shape_reduced(&x->type.shape, ~axes);
    double count = (double)sw_shape_size(&row);
    return sw_dtype_is_float(x->type.dtype) ? sw_scale(graph, sum, 1 / count)
                                            : sw_div(graph, sum, sw_fill_like(graph, sum, count));
}

sw_node *sw_sum_all(sw_graph *graph, sw_node *x) {
    return x ? sw_reshape(graph, sw_sum(graph, x, SW_ALL_AXES(x->type.shape.rank)), (sw_shape){0}) : NULL;
}

// A view of a fill is a fill. `view` has been built, so its operands and settings are checked.
static sw_node *folded_if_fill(sw_graph *graph, sw_node *view) {
    if (!view || !sw_is(view->inputs[0], SW_OP_FILL))
        return view;
    return leaf(graph, SW_OP_FILL, view->type, *view->inputs[0]->attrs);
}

sw_node *sw_reshape(sw_graph *graph, sw_node *x, sw_shape shape) {
    if (!x || sw_shape_equal(&x->type.shape, &shape))
        return x;
    return folded_if_fill(graph, sw_apply(graph, SW_OP_RESHAPE, x, NULL, &(sw_attrs){.shape = shape}));
}

sw_node *sw_transpose(sw_graph *graph, sw_node *x, sw_shape order) {
    sw_shape identity = sw_identity_order(x ? x->type.shape.rank : 0);
    if (!x || sw_shape_equal(&order, &identity))
        return x;
    return sw_apply(graph, SW_OP_TRANSPOSE, x, NULL, &(sw_attrs){.order = order});
}

sw_node *sw_swap_last_axes(sw_graph *graph, sw_node *x) {
    if (!x || !has_axis(graph, &x->type.shape, 1))
        return NULL;
    sw_shape order = sw_identity_order(x->type.shape.rank);
    order.dims[order.rank - 2]++;
    order.dims[order.rank - 1]--;
    return sw_transpose(graph, x, order);
}

sw_node *sw_broadcast(sw_graph *graph, sw_node *x, sw_shape shape) {
    if (x && x->type.shape.rank < shape.rank)
        x = sw_reshape(graph, x, with_leading_ones(&x->type.shape, shape.rank));
    if (!x || sw_shape_equal(&x->type.shape, &shape))
        return x;
    return folded_if_fill(graph, sw_apply(graph, SW_OP_BROADCAST, x, NULL, &(sw_attrs){.shape = shape}));
}

static sw_shape repeated(int rank, int64_t value) {
    sw_shape list = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        list.dims[axis] = value;
    return list;
}

static bool is_repeated(const sw_shape *list, int rank, int64_t value) {
    sw_shape expected = repeated(rank, value);
    return sw_shape_equal(list, &expected);
}

sw_node *sw_slice(sw_graph *graph, sw_node *x, sw_shape starts, sw_shape steps, sw_shape shape) {
    if (!x || (sw_shape_equal(&x->type.shape, &shape) && is_repeated(&starts, shape.rank, 0) &&
               is_repeated(&steps, shape.rank, 1)))
        return x;
    return sw_apply(graph, SW_OP_SLICE, x, NULL,
                    &(sw_attrs){.starts = starts, .steps = steps, .shape = shape});
}

sw_node *sw_slice_axis(sw_graph *graph, sw_node *x, int axis, int64_t start, int64_t count) {
    if (!x || !has_axis(graph, &x->type.shape, axis))
        return NULL;
    sw_shape shape = x->type.shape, starts = repeated(shape.rank, 0);
    starts.dims[axis] = start;
    shape.dims[axis] = count;
    return sw_slice(graph, x, starts, repeated(shape.rank, 1), shape);
}

sw_node *sw_pad(sw_graph *graph, sw_node *x, sw_shape before, sw_shape after) {
    if (!x || (is_repeated(&before, x->type.shape.rank, 0) && is_repeated(&after, x->type.shape.rank, 0)))
        return x;
    return sw_apply(graph, SW_OP_PAD, x, NULL, &(sw_attrs){.before = before, .after = after});
}

sw_node *sw_concat(sw_graph *graph, sw_node *const *parts, int count, int axis) {
    if (count == 1)
        return parts[0] && has_axis(graph, &parts[0]->type.shape, axis) ? parts[0] : NULL;
    return sw_graph_add(graph, sw_op_of(SW_OP_CONCAT), parts, count, &(sw_attrs){.axis = axis});
}

sw_node *sw_gather(sw_graph *graph, sw_node *x, sw_node *indices, int axis) {
    return sw_apply(graph, SW_OP_GATHER, x, indices, &(sw_attrs){.axis = axis});
}

sw_node *sw_take(sw_graph *graph, sw_node *x, sw_node *indices, int axis) {
    if (!x || !indices || !has_axis(graph, &x->type.shape, axis))
        return NULL;
    const sw_shape *table = &x->type.shape, *picks = &indices->type.shape;
    sw_shape result = {.rank = table->rank - 1 + picks->rank};
    if (result.rank > SW_MAX_RANK)
        return sw_graph_fail(graph, sw_shape_check(&result));
    for (int i = 0; i < result.rank; i++) {
        bool picked = i >= axis && i < axis + picks->rank;
        result.dims[i] = picked ? picks->dims[i - axis] : table->dims[i < axis ? i : i - picks->rank + 1];
    }
    sw_shape flat = *table;
    flat.dims[axis] = sw_shape_size(picks);
    sw_node *line = sw_reshape(graph, indices, sw_shape_reduced(&flat, ~SW_AXIS(axis)));
    return sw_reshape(graph, sw_gather(graph, x, sw_broadcast(graph, line, flat), axis), result);
}

static sw_shape without_axis(const sw_shape *shape, int axis) {
    sw_shape rest = {.rank = shape->rank - 1};
    for (int i = 0; i < rest.rank; i++)
        rest.dims[i] = shape->dims[i + (i >= axis)];
    return rest;
}

static sw_node *drop_axis_from_end(sw_graph *graph, sw_node *x, int distance) {
    return x ? sw_reshape(graph, x, without_axis(&x->type.shape, x->type.shape.rank - distance)) : NULL;
}

// One large product rather than many that share b, whose gradient would need a second sum.
static sw_node *matmul_of_stacked_rows(sw_graph *graph, sw_node *a, sw_node *b) {
    sw_shape result = a->type.shape, rows = without_axis(&result, result.rank - 1);
    sw_node *flat = sw_reshape(graph, a, SW_SHAPE(sw_shape_size(&rows), result.dims[result.rank - 1]));
    result.dims[result.rank - 1] = b->type.shape.dims[1];
    return sw_reshape(graph, sw_apply(graph, SW_OP_MATMUL, flat, b, NULL), result);
}

static sw_node *broadcast_matrices(sw_graph *graph, sw_node *x, sw_shape leading) {
    const sw_shape *shape = &x->type.shape;
    leading.dims[leading.rank++] = shape->dims[shape->rank - 2];
    leading.dims[leading.rank++] = shape->dims[shape->rank - 1];
    return sw_broadcast(graph, x, leading);
}

sw_node *sw_matmul(sw_graph *graph, sw_node *a, sw_node *b) {
    if (!a || !b || !has_axis(graph, &a->type.shape, 0) || !has_axis(graph, &b->type.shape, 0))
        return NULL;
    sw_shape left = a->type.shape, right = b->type.shape;
    if (right.rank == 1)
        return drop_axis_from_end(graph,
                                  sw_matmul(graph, a, sw_reshape(graph, b, SW_SHAPE(right.dims[0], 1))), 1);
    if (left.rank == 1)
        return drop_axis_from_end(graph, sw_matmul(graph, sw_reshape(graph, a, SW_SHAPE(1, left.dims[0])), b),
                                  2);
    if (right.rank == 2)
        return matmul_of_stacked_rows(graph, a, b);
    left.rank -= 2;
    right.rank -= 2;
    if (!widen(graph, &left, &right))
        return NULL;
    a = broadcast_matrices(graph, a, left);
    return sw_apply(graph, SW_OP_MATMUL, a, broadcast_matrices(graph, b, left), NULL);
}

sw_node *sw_all_sum(sw_graph *graph, sw_node *x, sw_rank_group group) {
    return group == SW_THIS_RANK ? x
                                 : sw_apply(graph, SW_OP_ALL_SUM, x, NULL, &(sw_attrs){.rank_group = group});
}

sw_node *sw_softmax(sw_graph *graph, sw_node *x, sw_axes axes) {
    return sw_apply(graph, SW_OP_SOFTMAX, x, NULL, &(sw_attrs){.axes = axes});
}

sw_node *sw_layer_norm(sw_graph *graph, sw_node *x, sw_node *scale, sw_node *bias, sw_axes axes,
                       double epsilon) {
    if (!x)
        return NULL;
    sw_node *operands[] = {x, sw_broadcast(graph, scale, x->type.shape), NULL};
    operands[2] = sw_broadcast(graph, bias, x->type.shape);
    return sw_graph_add(graph, sw_op_of(SW_OP_LAYER_NORM), operands, SW_COUNT(operands),
                        &(sw_attrs){.axes = axes, .real = epsilon});
}

sw_node *sw_batch_mean(sw_graph *graph, sw_node *x, bool local) {
    if (!x)
        return NULL;
    sw_shape channel = sw_shape_reduced(&x->type.shape, SW_AXIS(1));
    return sw_apply(graph, SW_OP_BATCH_MEAN, x, NULL,
                    &(sw_attrs){.count = sw_shape_size(&channel), .mode = local});
}

sw_node *sw_batch_variance(sw_graph *graph, sw_node *x, sw_node *mean) {
    return mean ? sw_apply(graph, SW_OP_BATCH_VARIANCE, x, mean, mean->attrs) : NULL;
}

sw_node *sw_batch_norm(sw_graph *graph, sw_node *x, sw_node *scale, sw_node *bias, sw_node *mean,
                       sw_node *variance, double epsilon) {
    if (!x)
        return NULL;
    sw_node *operands[] = {x, scale, bias, mean, variance};
    for (int i = 1; i < SW_COUNT(operands); i++)
        operands[i] = sw_reshape(graph, operands[i], sw_shape_reduced(&x->type.shape, sw_statistic_axes(x)));
    return sw_graph_add(graph, sw_op_of(SW_OP_BATCH_NORM), operands, SW_COUNT(operands),
                        &(sw_attrs){.real = epsilon});
}

static sw_node *key_input(sw_graph *graph) {
    for (int id = 0; id < graph->nodes.count; id++) {
        sw_node *node = graph->nodes.items[id];
        if (sw_is(node, SW_OP_INPUT) && node->attrs->space == SW_SPACE_KEY)
            return node;
    }
    return sw_input(graph, SW_SPACE_KEY, 0, (sw_type){.dtype = SW_I64}, "random key");
}

static sw_node *source_key(sw_graph *graph, sw_type wide, int draw) {
    sw_node *step_key = key_input(graph);
    uint64_t bits = (uint64_t)graph->origin.source << 32 ^ (uint64_t)draw << 60;
    return sw_binary(graph, SW_OP_XOR, step_key, sw_fill_integer(graph, wide, (int64_t)bits));
}

sw_node *sw_uniform(sw_graph *graph, sw_shape shape, int draw) {
    sw_type wide = {SW_I64, shape};
    sw_node *key = source_key(graph, wide, draw);
    return sw_binary(graph, SW_OP_RANDOM, key, sw_iota(graph, wide));
}

sw_node *sw_dropout(sw_graph *graph, sw_node *x, double share) {
    if (!x || share == 0)
        return x;
    sw_type wide = {SW_I64, x->type.shape};
    sw_node *operands[] = {x, source_key(graph, wide, 0), NULL};
    operands[2] = sw_iota(graph, wide);
    return sw_graph_add(graph, sw_op_of(SW_OP_DROPOUT), operands, SW_COUNT(operands),
                        &(sw_attrs){.real = share});
}

sw_node *sw_cross_entropy(sw_graph *graph, sw_node *logits, sw_node *labels, int axis, int64_t ignored) {
    if (!logits || !labels || !has_axis(graph, &logits->type.shape, axis))
        return NULL;
    sw_shape targets = without_axis(&logits->type.shape, axis);
    if (!sw_shape_equal(&targets, &labels->type.shape))
        return sw_graph_fail(graph, sw_error(SW_INVALID, "cross_entropy: the labels are %s, expected %s",
                                             sw_shape_text(&labels->type.shape).chars,
                                             sw_shape_text(&targets).chars));
    labels = sw_reshape(graph, labels, sw_shape_reduced(&logits->type.shape, SW_AXIS(axis)));
    sw_attrs attrs = {.axis = axis, .integer = ignored};
    return sw_reshape(graph, sw_apply(graph, SW_OP_CROSS_ENTROPY, logits, labels, &attrs), targets);
}
