// Rules on views, all exact. A shorter chain is more often a plain stride, which a library reads in place,
// or a plain broadcast, which keeps a row's value in its kernel.
#include "base/numbers.h"
#include "fusion/readers.h"
#include "fusion/simplify.h"
#include "graph/view.h"

static bool is_chain(const sw_node *node, sw_opcode outer, sw_opcode inner) {
    return sw_is(node, outer) && sw_is(node->inputs[0], inner);
}

static sw_node *view_of_fill(sw_simplifier *s, sw_graph *graph, sw_node *node) {
    (void)s;
    if (node->op->op_class != SW_CLASS_VIEW || sw_is(node, SW_OP_CONCAT) ||
        !sw_is(node->inputs[0], SW_OP_FILL) || (sw_is(node, SW_OP_PAD) && !sw_is_fill_of(node->inputs[0], 0)))
        return NULL;
    sw_attrs attrs = *node->inputs[0]->attrs;
    attrs.shape = node->type.shape;
    return sw_graph_add(graph, sw_op_of(SW_OP_FILL), NULL, 0, &attrs);
}

static bool keeps_positions(const sw_node *view, int axis) {
    if (view->type.shape.dims[axis] == 1)
        return true;
    if (sw_is(view, SW_OP_TRANSPOSE))
        return view->attrs->order.dims[axis] == axis;
    return !sw_is(view, SW_OP_SLICE) || view->attrs->steps.dims[axis] == 1;
}

static sw_node *view_that_changes_nothing(sw_simplifier *s, sw_graph *graph, sw_node *node) {
    (void)s, (void)graph;
    if (node->op->op_class != SW_CLASS_VIEW || node->input_count > 1 ||
        !sw_type_equal(&node->type, &node->inputs[0]->type))
        return NULL;
    for (int axis = 0; axis < node->type.shape.rank; axis++)
        if (!keeps_positions(node, axis))
            return NULL;
    return node->inputs[0];
}

static sw_node *reshape_of_reshape(sw_simplifier *s, sw_graph *graph, sw_node *node) {
    return is_chain(node, SW_OP_RESHAPE, SW_OP_RESHAPE)
               ? sw_simplified(s, sw_reshape(graph, node->inputs[0]->inputs[0], node->type.shape))
               : NULL;
}

static sw_node *broadcast_of_broadcast(sw_simplifier *s, sw_graph *graph, sw_node *node) {
    return is_chain(node, SW_OP_BROADCAST, SW_OP_BROADCAST)
               ? sw_simplified(s, sw_broadcast(graph, node->inputs[0]->inputs[0], node->type.shape))
               : NULL;
}

static sw_node *transpose_of_transpose(sw_simplifier *s, sw_graph *graph, sw_node *node) {
    if (!is_chain(node, SW_OP_TRANSPOSE, SW_OP_TRANSPOSE))
        return NULL;
    sw_shape order = sw_shape_permuted(&node->inputs[0]->attrs->order, &node->attrs->order);
    return sw_simplified(s, sw_transpose(graph, node->inputs[0]->inputs[0], order));
}

static sw_node *pad_of_pad(sw_simplifier *s, sw_graph *graph, sw_node *node) {
    if (!is_chain(node, SW_OP_PAD, SW_OP_PAD))
        return NULL;
    sw_shape before = node->attrs->before, after = node->attrs->after;
    for (int axis = 0; axis < before.rank; axis++) {
        before.dims[axis] += node->inputs[0]->attrs->before.dims[axis];
        after.dims[axis] += node->inputs[0]->attrs->after.dims[axis];
    }
    return sw_simplified(s, sw_pad(graph, node->inputs[0]->inputs[0], before, after));
}

static sw_node *slice_of_slice(sw_simplifier *s, sw_graph *graph, sw_node *node) {
    if (!is_chain(node, SW_OP_SLICE, SW_OP_SLICE))
        return NULL;
    const sw_node *inner = node->inputs[0];
    sw_shape starts = inner->attrs->starts, steps = inner->attrs->steps;
    for (int axis = 0; axis < starts.rank; axis++) {
        starts.dims[axis] += node->attrs->starts.dims[axis] * steps.dims[axis];
        steps.dims[axis] =
            node->type.shape.dims[axis] > 1 ? steps.dims[axis] * node->attrs->steps.dims[axis] : 1;
    }
    return sw_simplified(s, sw_slice(graph, inner->inputs[0], starts, steps, node->type.shape));
}

// The same elements of `part`, which lies at `corner` of what the slice reads. NULL if any is outside it.
static sw_node *slice_of_part(sw_simplifier *s, sw_graph *graph, const sw_node *slice, sw_node *part,
                              const sw_shape *corner) {
    sw_shape starts = slice->attrs->starts;
    for (int axis = 0; axis < starts.rank; axis++) {
        int64_t first = starts.dims[axis] -= corner->dims[axis];
        int64_t last = first + (slice->type.shape.dims[axis] - 1) * slice->attrs->steps.dims[axis];
        if (sw_min(first, last) < 0 || sw_max(first, last) >= part->type.shape.dims[axis])
            return NULL;
    }
    return sw_simplified(s, sw_slice(graph, part, starts, slice->attrs->steps, slice->type.shape));
}

static sw_node *slice_of_pad(sw_simplifier *s, sw_graph *graph, sw_node *node) {
    return is_chain(node, SW_OP_SLICE, SW_OP_PAD)
               ? slice_of_part(s, graph, node, node->inputs[0]->inputs[0], &node->inputs[0]->attrs->before)
               : NULL;
}

static sw_node *slice_of_concat(sw_simplifier *s, sw_graph *graph, sw_node *node) {
    if (!is_chain(node, SW_OP_SLICE, SW_OP_CONCAT) || !sw_may_drop(s, node->inputs[0]))
        return NULL;
    const sw_node *concat = node->inputs[0];
    int64_t axis = concat->attrs->axis;
    sw_shape corner = {.rank = node->type.shape.rank};
    for (int i = 0; i < concat->input_count; i++) {
        int64_t end = corner.dims[axis] + concat->inputs[i]->type.shape.dims[axis];
        if (node->attrs->starts.dims[axis] < end)
            return slice_of_part(s, graph, node, concat->inputs[i], &corner);
        corner.dims[axis] = end;
    }
    return NULL;
}

// The order of `from`'s axes that `order` gives to those of `to`. False if the reshape splits an axis.
static bool order_before_joining(const sw_shape *from, const sw_shape *to, const sw_shape *order,
                                 sw_shape *result) {
    sw_axis_group groups[SW_MAX_RANK] = {0}; // by axis of `to`
    sw_axes grouped = 0;
    for (sw_axis_group group = {0}; sw_next_axis_group(from, to, &group);) {
        if (group.to_end - group.to_begin > 1)
            return false;
        groups[group.to_begin] = group;
        grouped |= SW_AXIS(group.from_end) - SW_AXIS(group.from_begin);
    }
    *result = (sw_shape){0};
    for (int axis = 0; axis < from->rank; axis++)
        if (!(grouped & SW_AXIS(axis)))
            result->dims[result->rank++] = axis;
    for (int i = 0; i < order->rank; i++)
        for (int axis = groups[order->dims[i]].from_begin; axis < groups[order->dims[i]].from_end; axis++)
            result->dims[result->rank++] = axis;
    return true;
}

// How PyTorch exports the transposed keys of attention.
static sw_node *transpose_between_reshapes(sw_simplifier *s, sw_graph *graph, sw_node *node) {
    if (!is_chain(node, SW_OP_RESHAPE, SW_OP_TRANSPOSE) || !sw_is(node->inputs[0]->inputs[0], SW_OP_RESHAPE))
        return NULL;
    const sw_node *turned = node->inputs[0], *joined = turned->inputs[0];
    sw_node *x = joined->inputs[0];
    sw_shape order;
    if (!order_before_joining(&x->type.shape, &joined->type.shape, &turned->attrs->order, &order))
        return NULL;
    sw_shape shape = sw_shape_permuted(&x->type.shape, &order);
    return sw_shape_equal(&shape, &node->type.shape) ? sw_simplified(s, sw_transpose(graph, x, order)) : NULL;
}

enum { MAX_RESHAPED_OPS = 8, MAX_OPERANDS = 3 };

// Whether the node is a few elementwise ops on fills and on reshapes of values that have `shape`.
static bool came_from_shape(sw_simplifier *s, const sw_node *node, const sw_shape *shape, int *ops_left) {
    if (sw_is(node, SW_OP_RESHAPE))
        return sw_shape_equal(&node->inputs[0]->type.shape, shape);
    if (node->op->op_class != SW_CLASS_ELEMENTWISE || !sw_is_read_once(s, node) || --*ops_left < 0)
        return sw_is(node, SW_OP_FILL);
    for (int i = 0; i < node->input_count; i++)
        if (!came_from_shape(s, node->inputs[i], shape, ops_left))
            return false;
    return true;
}

static sw_node *built_in_shape(sw_simplifier *s, sw_graph *graph, sw_node *node, const sw_shape *shape) {
    if (node->op->op_class != SW_CLASS_ELEMENTWISE)
        return sw_simplified(s, sw_reshape(graph, node, *shape));
    sw_node *operands[MAX_OPERANDS];
    for (int i = 0; i < node->input_count; i++)
        operands[i] = built_in_shape(s, graph, node->inputs[i], shape);
    return sw_simplified(s, sw_graph_add_like(graph, node, operands));
}

// So a reduction that dropped its axes reaches its readers through a plain broadcast.
static sw_node *ops_between_reshapes(sw_simplifier *s, sw_graph *graph, sw_node *node) {
    int ops_left = MAX_RESHAPED_OPS;
    if (!sw_is(node, SW_OP_RESHAPE) || node->inputs[0]->op->op_class != SW_CLASS_ELEMENTWISE ||
        !came_from_shape(s, node->inputs[0], &node->type.shape, &ops_left))
        return NULL;
    return built_in_shape(s, graph, node->inputs[0], &node->type.shape);
}

enum { MAX_PIECES = 4096 }; // such as the steps of an unrolled loop

// A value that is zero outside some stretches of one axis.
typedef struct {
    int axis, count;
    int64_t starts[MAX_PIECES]; // in rising order
    sw_node *parts[MAX_PIECES];
} pieces;

static bool add_piece(pieces *all, int64_t start, sw_node *part) {
    if (sw_is_fill_of(part, 0))
        return true;
    if (all->count == MAX_PIECES)
        return false;
    int place = all->count++;
    for (; place > 0 && all->starts[place - 1] > start; place--) {
        all->starts[place] = all->starts[place - 1];
        all->parts[place] = all->parts[place - 1];
    }
    all->starts[place] = start;
    all->parts[place] = part;
    return true;
}

// The one axis along which a pad or a concat is longer than its first operand, or -1.
static int joined_axis(const sw_node *node) {
    int found = -1, count = 0;
    for (int axis = 0; (sw_is(node, SW_OP_PAD) || sw_is(node, SW_OP_CONCAT)) && axis < node->type.shape.rank;
         axis++)
        if (node->type.shape.dims[axis] != node->inputs[0]->type.shape.dims[axis])
            found = axis, count++;
    return count == 1 ? found : -1;
}

static bool add_pieces(sw_simplifier *s, pieces *all, const sw_node *term) {
    if (sw_is(term, SW_OP_COPY) && sw_is_read_once(s, term))
        term = term->inputs[0];
    int axis = joined_axis(term);
    if (axis < 0 || (all->count && axis != all->axis))
        return false;
    all->axis = axis;
    int64_t start = sw_is(term, SW_OP_PAD) ? term->attrs->before.dims[axis] : 0;
    for (int i = 0; i < term->input_count; start += term->inputs[i++]->type.shape.dims[axis])
        if (!add_piece(all, start, term->inputs[i]))
            return false;
    return true;
}

// The gradient of a split. The copy leaves the splitter free to store the whole, as it could the sum.
static sw_node *sum_of_pads(sw_simplifier *s, sw_graph *graph, sw_node *node) {
    pieces all; // too large to clear for every node
    all.count = 0;
    if (!sw_is(node, SW_OP_ADD) || !add_pieces(s, &all, node->inputs[0]) ||
        !add_pieces(s, &all, node->inputs[1]))
        return NULL;
    sw_node *parts[2 * MAX_PIECES + 1];
    int count = 0;
    int64_t end = 0;
    for (int i = 0; i <= all.count; i++) {
        sw_type gap = node->type;
        gap.shape.dims[all.axis] = (i < all.count ? all.starts[i] : gap.shape.dims[all.axis]) - end;
        if (gap.shape.dims[all.axis] < 0)
            return NULL;
        if (gap.shape.dims[all.axis] > 0)
            parts[count++] = sw_fill(graph, gap, 0);
        if (i < all.count) {
            parts[count++] = all.parts[i];
            end = all.starts[i] + all.parts[i]->type.shape.dims[all.axis];
        }
    }
    return sw_unary(graph, SW_OP_COPY, sw_concat(graph, parts, count, all.axis));
}

// How much of the start of `axis` a slice keeps, or -1 if it keeps something else.
static int64_t kept_prefix(const sw_node *slice, int axis) {
    return !slice->attrs->starts.dims[axis] && keeps_positions(slice, axis) ? slice->type.shape.dims[axis]
                                                                            : -1;
}

// For pad(slice(x)) that differs from x only along `axis`, and only where `result` does not look: x.
static sw_node *without_repadding(sw_node *operand, int axis, const sw_node *result) {
    if (!is_chain(operand, SW_OP_PAD, SW_OP_SLICE) || joined_axis(operand) != axis ||
        operand->attrs->before.dims[axis] || kept_prefix(result, axis) < 0)
        return operand;
    const sw_node *slice = operand->inputs[0];
    for (int other = 0; other < operand->type.shape.rank; other++)
        if (kept_prefix(slice, other) < (other == axis ? kept_prefix(result, axis) : 0))
            return operand;
    return sw_type_equal(&slice->inputs[0]->type, &operand->type) ? slice->inputs[0] : operand;
}

// Between two padded products, rows or columns that the second one's slice drops need not be zeros.
// Along the sum they must: the first product's padding holds NaN wherever it met an infinity.
static sw_node *repadding_between_products(sw_simplifier *s, sw_graph *graph, sw_node *node) {
    if (!is_chain(node, SW_OP_SLICE, SW_OP_MATMUL) || !sw_is_read_once(s, node->inputs[0]))
        return NULL;
    const sw_node *product = node->inputs[0];
    sw_node *operands[2];
    for (int i = 0; i < 2; i++)
        operands[i] = without_repadding(product->inputs[i], node->type.shape.rank - 2 + i, node);
    if (operands[0] == product->inputs[0] && operands[1] == product->inputs[1])
        return NULL;
    sw_node *whole = sw_graph_add_like(graph, product, operands);
    return sw_graph_add_like(graph, node, &whole);
}

const sw_rule sw_view_rules[] = {
    {"view_of_fill", view_of_fill},
    {"view_that_changes_nothing", view_that_changes_nothing},
    {"reshape_of_reshape", reshape_of_reshape},
    {"broadcast_of_broadcast", broadcast_of_broadcast},
    {"transpose_of_transpose", transpose_of_transpose},
    {"pad_of_pad", pad_of_pad},
    {"slice_of_slice", slice_of_slice},
    {"slice_of_pad", slice_of_pad},
    {"slice_of_concat", slice_of_concat},
    {"transpose_between_reshapes", transpose_between_reshapes},
    {"ops_between_reshapes", ops_between_reshapes},
    {"sum_of_pads", sum_of_pads},
    {"repadding_between_products", repadding_between_products},
    {0},
};
