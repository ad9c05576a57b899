#include "formats/onnx/tuples.h"

#include "formats/onnx/math.h"

#include <inttypes.h>

enum { MAX_COUNTERS = (SW_MAX_RANK - 2) / 2 }; // each takes two axes of the grouping's factors

// Tuple number i has i / inner % extent for the data's `axes`.
typedef struct {
    sw_axes axes;
    int64_t extent, inner;
} counter;

typedef struct {
    counter items[MAX_COUNTERS]; // the outermost first
    int count;
    sw_axes axes; // of all
} counters;

sw_node *sw_onnx_group(sw_graph *graph, sw_node *x, const sw_onnx_grouping *grouping) {
    x = sw_transpose(graph, sw_reshape(graph, x, grouping->factors), grouping->order);
    return sw_reshape(graph, x, grouping->grouped);
}

sw_node *sw_onnx_ungroup(sw_graph *graph, sw_node *x, const sw_onnx_grouping *grouping) {
    x = sw_reshape(graph, x, sw_shape_permuted(&grouping->factors, &grouping->order));
    return sw_reshape(graph, sw_transpose(graph, x, sw_inverse_order(&grouping->order)), grouping->whole);
}

sw_status sw_onnx_check_indices(const sw_onnx_call *call) {
    const sw_type *type = &call->in[1]->type;
    if (type->dtype == SW_I32 || type->dtype == SW_I64)
        return SW_OK;
    return sw_error(SW_INVALID, "its indices are %s, expected i32 or i64", sw_type_text(type).chars);
}

sw_status sw_onnx_read_elements(sw_onnx_call *call, int *axis, sw_node **reached) {
    const sw_shape *shape = &call->in[1]->type.shape;
    int rank = call->in[0]->type.shape.rank;
    SW_TRY(sw_onnx_check_indices(call));
    SW_TRY(sw_onnx_axis(sw_onnx_int(call, "axis", 0), rank, axis));
    if (shape->rank != rank)
        return sw_error(SW_INVALID, "its indices have %d axes, expected %d", shape->rank, rank);
    *reached = call->in[0];
    for (int i = 0; i < rank; i++)
        if (i != *axis)
            *reached = sw_slice_axis(call->graph, *reached, i, 0, shape->dims[i]);
    return sw_graph_take_error(call->graph);
}

// That entry of each tuple. Looking through a concat keeps a constant entry apart from the computed ones.
static sw_node *entry_of(sw_graph *graph, sw_node *indices, int64_t entry) {
    int last = indices->type.shape.rank - 1;
    if (!sw_is(indices, SW_OP_CONCAT) || indices->attrs->axis != last)
        return sw_slice_axis(graph, indices, last, entry, 1);
    sw_node **part = indices->inputs;
    while (entry >= (*part)->type.shape.dims[last])
        entry -= (*part++)->type.shape.dims[last];
    return entry_of(graph, *part, entry);
}

// Where element i of a shape lies in a broadcast of it that has those strides.
static int64_t offset_in(const sw_shape *shape, const sw_shape *strides, int64_t i) {
    int64_t offset = 0;
    for (int axis = shape->rank - 1; axis >= 0; i /= shape->dims[axis--])
        offset += i % shape->dims[axis] * strides->dims[axis];
    return offset;
}

static bool nests(int64_t inner, int64_t extent, int64_t other_inner, int64_t other_extent) {
    return inner % (other_inner * other_extent) == 0 || other_inner % (inner * extent) == 0;
}

// The `inner` with which the values, broadcast to `shape`, count up to `extent`. 0 if they do not.
static int64_t counting_inner(const sw_tensor *values, const sw_shape *shape, int64_t extent) {
    const sw_shape *own = &values->type.shape;
    sw_shape strides = sw_row_major_strides(shape);
    int64_t size = sw_shape_size(own), first = 0;
    while (first < size && sw_tensor_integer(values, first) == 0)
        first++;
    int64_t inner = first < size ? offset_in(own, &strides, first) : 0;
    if (inner == 0 || sw_shape_size(shape) % inner || sw_shape_size(shape) / inner % extent)
        return 0;
    for (int axis = 0; axis < shape->rank; axis++)
        if (own->dims[axis] != shape->dims[axis] &&
            !nests(inner, extent, strides.dims[axis], shape->dims[axis]))
            return 0;
    for (int64_t i = first; i < size; i++)
        if (sw_tensor_integer(values, i) != offset_in(own, &strides, i) / inner % extent)
            return 0;
    return inner;
}

static void add_counter(counters *found, counter next) {
    for (int i = 0; i < found->count; i++)
        if (!nests(next.inner, next.extent, found->items[i].inner, found->items[i].extent))
            return;
    int place = found->count++;
    for (; place > 0 && found->items[place - 1].inner < next.inner; place--)
        found->items[place] = found->items[place - 1];
    found->items[place] = next;
    found->axes |= next.axes;
}

static sw_status find_counters(sw_onnx_call *call, int entries, counters *found) {
    for (int axis = 0; axis < entries && found->count < MAX_COUNTERS; axis++) {
        int64_t extent = call->in[0]->type.shape.dims[axis];
        sw_node *entry = entry_of(call->graph, call->in[1], axis);
        if (!entry || extent < 2 || sw_dependence_of(call->folder, entry) != SW_FROM_CONSTANTS)
            continue;
        while (sw_is(entry, SW_OP_RESHAPE))
            entry = entry->inputs[0];
        sw_tensor values;
        SW_TRY(
            sw_fold_value(call->folder, sw_is(entry, SW_OP_BROADCAST) ? entry->inputs[0] : entry, &values));
        int64_t inner = counting_inner(&values, &entry->type.shape, extent);
        if (inner)
            add_counter(found, (counter){SW_AXIS(axis), extent, inner});
    }
    return SW_OK;
}

static void append_axes(sw_shape *order, sw_axes axes) {
    for (int axis = 0; axis < SW_MAX_RANK; axis++)
        if (axes & SW_AXIS(axis))
            order->dims[order->rank++] = axis;
}

// The tuples index the data's axes before `end`.
static sw_onnx_grouping group_data(const sw_shape *data, int end, const counters *found) {
    sw_shape order = {0};
    for (int i = 0; i < found->count; i++)
        append_axes(&order, found->items[i].axes);
    int counted = order.rank;
    append_axes(&order, SW_ALL_AXES(data->rank) & ~found->axes);
    sw_shape moved = sw_shape_permuted(data, &order);
    return (sw_onnx_grouping){*data, *data, order,
                              SW_SHAPE(sw_onnx_extent(&moved, 0, counted),
                                       sw_onnx_extent(&moved, counted, end),
                                       sw_onnx_extent(&moved, end, data->rank))};
}

static sw_onnx_grouping group_tuples(sw_shape whole, int64_t tuples, int64_t width, const counters *found) {
    sw_shape factors = {0}, order = {0};
    int64_t groups = 1, rest = tuples;
    sw_axes counted = 0;
    for (const counter *c = found->items; c < found->items + found->count; c++) {
        factors.dims[factors.rank++] = rest / (c->extent * c->inner);
        counted |= SW_AXIS(factors.rank);
        factors.dims[factors.rank++] = c->extent;
        groups *= c->extent;
        rest = c->inner;
    }
    factors.dims[factors.rank++] = rest;
    factors.dims[factors.rank++] = width;
    append_axes(&order, counted);
    append_axes(&order, SW_ALL_AXES(factors.rank) & ~counted);
    return (sw_onnx_grouping){whole, factors, order, SW_SHAPE(groups, tuples / groups, width)};
}

// Each tuple's row-major position among the axes that are indexed and not counted.
static sw_node *positions_of(sw_onnx_call *call, int first, int end, sw_axes counted) {
    sw_graph *graph = call->graph;
    const sw_shape *data = &call->in[0]->type.shape, *indices = &call->in[1]->type.shape;
    sw_node *position = NULL;
    for (int axis = first; axis < end; axis++) {
        if (counted & SW_AXIS(axis))
            continue;
        sw_node *entry =
            sw_onnx_from_start(graph, entry_of(graph, call->in[1], axis - first), data->dims[axis]);
        position =
            position ? sw_add(graph, sw_scale(graph, position, (double)data->dims[axis]), entry) : entry;
    }
    return position
               ? position
               : sw_fill(graph, (sw_type){SW_I64, sw_shape_reduced(indices, SW_AXIS(indices->rank - 1))}, 0);
}

static sw_status check_tuples(const sw_onnx_call *call, int *first, int *end) {
    const sw_shape *data = &call->in[0]->type.shape, *indices = &call->in[1]->type.shape;
    int64_t shared = sw_onnx_int(call, "batch_dims", 0);
    bool fits =
        shared >= 0 && shared < indices->rank && shared + indices->dims[indices->rank - 1] <= data->rank;
    for (int i = 0; fits && i < shared; i++)
        fits = data->dims[i] == indices->dims[i];
    if (!fits)
        return sw_error(SW_INVALID,
                        "indices of shape %s do not fit data of shape %s with batch_dims %" PRId64,
                        sw_shape_text(indices).chars, sw_shape_text(data).chars, shared);
    *first = (int)shared;
    *end = (int)(shared + indices->dims[indices->rank - 1]);
    SW_TRY(sw_onnx_check_indices(call));
    return sw_onnx_check_rank(indices->rank - 1 + data->rank - *end);
}

sw_status sw_onnx_read_tuples(sw_onnx_call *call, sw_onnx_tuples *tuples) {
    const sw_shape *data = &call->in[0]->type.shape, *indices = &call->in[1]->type.shape;
    int first = 0, end = 0;
    SW_TRY(check_tuples(call, &first, &end));
    sw_shape picked = *indices;
    int64_t count = sw_onnx_extent(indices, 0, --picked.rank), shared = sw_onnx_extent(indices, 0, first);
    for (int i = end; i < data->rank; i++)
        picked.dims[picked.rank++] = data->dims[i];
    SW_TRY(sw_shape_check(&picked));
    counters found = {0};
    if (count > 0 && first > 0)
        add_counter(&found, (counter){SW_ALL_AXES(first), shared, count / shared});
    else if (count > 0)
        SW_TRY(find_counters(call, end, &found));
    tuples->data = group_data(data, end, &found);
    tuples->picked = group_tuples(picked, count, tuples->data.grouped.dims[2], &found);
    sw_onnx_grouping single = group_tuples(picked, count, 1, &found);
    tuples->positions = sw_onnx_group(call->graph, positions_of(call, first, end, found.axes), &single);
    return sw_graph_take_error(call->graph);
}
