// Ops whose result's shape depends on an operand's values, which must therefore be known at import.
#include "formats/onnx/ops.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static sw_status read_operand(sw_onnx_call *call, int input, sw_node *node, sw_tensor *value) {
    SW_TRY(sw_graph_take_error(call->graph));
    return sw_context(sw_fold_decision(call->folder, node, value), "its input '%s' decides a shape",
                      call->node->inputs[input]);
}

// The row-major positions of that input's elements that are not 0.
static sw_status find_nonzero(sw_onnx_call *call, int input, sw_tensor *positions) {
    sw_tensor flags;
    SW_TRY(read_operand(call, input, sw_cast(call->graph, call->in[input], SW_BOOL), &flags));
    int64_t size = sw_shape_size(&flags.type.shape), count = 0;
    SW_TRY(sw_tensor_create(call->graph->arena, (sw_type){SW_I64, SW_SHAPE(size)}, positions));
    for (int64_t i = 0; i < size; i++)
        if (sw_tensor_integer(&flags, i))
            sw_tensor_set_integer(positions, count++, i);
    positions->type.shape.dims[0] = count;
    return SW_OK;
}

static sw_status lower_nonzero(sw_onnx_call *call) {
    const sw_shape *shape = &call->in[0]->type.shape;
    sw_shape strides = sw_row_major_strides(shape);
    sw_tensor positions, found;
    SW_TRY(find_nonzero(call, 0, &positions));
    int64_t count = positions.type.shape.dims[0];
    SW_TRY(sw_tensor_create(call->graph->arena, (sw_type){SW_I64, SW_SHAPE(shape->rank, count)}, &found));
    for (int axis = 0; axis < shape->rank; axis++)
        for (int64_t i = 0; i < count; i++)
            sw_tensor_set_integer(&found, axis * count + i,
                                  sw_tensor_integer(&positions, i) / strides.dims[axis] % shape->dims[axis]);
    return sw_onnx_yield(call, sw_literal(call->graph, &found));
}

// Without the attribute `axis`, the first input is flattened.
static sw_status read_axis(sw_onnx_call *call, sw_node **x, int *axis) {
    *x = call->in[0];
    if (!sw_onnx_find(call, "axis"))
        *x = sw_reshape(call->graph, *x, SW_SHAPE(sw_shape_size(&(*x)->type.shape)));
    return sw_onnx_axis(sw_onnx_int(call, "axis", 0), (*x)->type.shape.rank, axis);
}

static sw_status lower_compress(sw_onnx_call *call) {
    sw_node *x;
    int axis;
    sw_tensor positions;
    SW_TRY(read_axis(call, &x, &axis));
    SW_TRY(find_nonzero(call, 1, &positions));
    int64_t count = positions.type.shape.dims[0], extent = x->type.shape.dims[axis];
    if (count > 0 && sw_tensor_integer(&positions, count - 1) >= extent)
        return sw_error(SW_INVALID, "its condition picks an element past the %" PRId64 " of axis %d", extent,
                        axis);
    return sw_onnx_yield(call, sw_take(call->graph, x, sw_literal(call->graph, &positions), axis));
}

// NaNs are equal, and come last.
static int compare_elements(const sw_tensor *x, int64_t i, int64_t j) {
    double a = sw_tensor_real(x, i), b = sw_tensor_real(x, j);
    if (isnan(a) || isnan(b))
        return !isnan(b) - !isnan(a);
    if (a != b || sw_dtype_is_float(x->type.dtype))
        return (a > b) - (a < b);
    int64_t difference = (int64_t)((uint64_t)sw_tensor_integer(x, i) - (uint64_t)sw_tensor_integer(x, j));
    return (difference > 0) - (difference < 0); // of large integers that round to one double
}

// Of a tensor [outer, slices, inner].
static int compare_slices(const sw_tensor *x, int64_t a, int64_t b) {
    int64_t slices = x->type.shape.dims[1], inner = x->type.shape.dims[2];
    int order = 0;
    for (int64_t i = 0; !order && i < x->type.shape.dims[0] * inner; i++) {
        int64_t first = i / inner * slices * inner + i % inner;
        order = compare_elements(x, first + a * inner, first + b * inner);
    }
    return order;
}

static int by_slice_then_position(const void *a, const void *b, void *tensor) {
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    int order = compare_slices(tensor, first, second);
    return order ? order : (first > second) - (first < second);
}

// Unique's outputs after the first, and what makes them. Each has room for an entry a slice.
enum { FIRSTS, INVERSE, COUNTS, ORDER, LEADERS, LIST_COUNT };

// Sorts the slices, and finds for each the first that equals it.
static void find_leaders(sw_tensor *x, int64_t *order, int64_t *leaders) {
    int64_t slices = x->type.shape.dims[1];
    for (int64_t i = 0; i < slices; i++)
        order[i] = i;
    qsort_r(order, (size_t)slices, sizeof *order, by_slice_then_position, x);
    for (int64_t i = 0; i < slices; i++)
        leaders[order[i]] =
            i > 0 && !compare_slices(x, order[i - 1], order[i]) ? leaders[order[i - 1]] : order[i];
}

static void number_slices(sw_tensor *x, bool sorts, sw_tensor *lists) {
    int64_t *firsts = lists[FIRSTS].data, *inverse = lists[INVERSE].data, *counts = lists[COUNTS].data;
    int64_t *order = lists[ORDER].data, *leaders = lists[LEADERS].data, found = 0;
    find_leaders(x, order, leaders);
    for (int64_t i = 0; i < x->type.shape.dims[1]; i++) {
        int64_t slice = sorts ? order[i] : i;
        if (leaders[slice] == slice) {
            firsts[found] = slice;
            inverse[slice] = found++;
        }
        inverse[slice] = inverse[leaders[slice]];
        counts[inverse[slice]]++;
    }
    lists[FIRSTS].type.shape = lists[COUNTS].type.shape = SW_SHAPE(found);
}

static sw_status lower_unique(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_node *x;
    int axis;
    sw_tensor values, lists[LIST_COUNT];
    SW_TRY(read_axis(call, &x, &axis));
    SW_TRY(read_operand(call, 0, x, &values));
    const sw_shape *shape = &x->type.shape;
    values.type.shape = SW_SHAPE(sw_onnx_extent(shape, 0, axis), shape->dims[axis],
                                 sw_onnx_extent(shape, axis + 1, shape->rank));
    for (int i = 0; i < LIST_COUNT; i++)
        SW_TRY(sw_tensor_create(graph->arena, (sw_type){SW_I64, SW_SHAPE(shape->dims[axis])}, &lists[i]));
    number_slices(&values, sw_onnx_int(call, "sorted", 1), lists);
    for (int i = FIRSTS; i <= COUNTS && i + 1 < call->node->output_count; i++)
        call->out[i + 1] = sw_literal(graph, &lists[i]);
    return sw_onnx_yield(call, sw_take(graph, x, sw_literal(graph, &lists[FIRSTS]), axis));
}

#define KNOWN(operand) "Its " operand " must be [known at import](#what-folds)."

const sw_onnx_op sw_onnx_selection_ops[] = {
    {"Compress", lower_compress, 2, .attributes = "axis:int", .since = 9, .limits = KNOWN("condition")},
    {"NonZero", lower_nonzero, 1, .since = 9, .limits = KNOWN("operand")},
    {"Unique", lower_unique, 1, .attributes = "axis:int sorted:int", .limits = KNOWN("operand")},
    {0},
};
