// Views, gather, scatter and reductions: ops that map each element's coordinates to another's.
#include "base/numbers.h"
#include "graph/interpreter_ops.h"

#include <math.h>
#include <string.h>

static sw_shape coordinates_of(const sw_tensor *tensor, int64_t position) {
    const sw_shape *shape = &tensor->type.shape;
    sw_shape at = {.rank = shape->rank};
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        at.dims[axis] = position % shape->dims[axis];
        position /= shape->dims[axis];
    }
    return at;
}

// The one element of an axis of extent 1 stands at every coordinate, as broadcasts and reductions need.
static int64_t position_of(const sw_tensor *tensor, const sw_shape *at) {
    const sw_shape *shape = &tensor->type.shape;
    int64_t position = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        position = position * shape->dims[axis] + (shape->dims[axis] == 1 ? 0 : at->dims[axis]);
    return position;
}

static int64_t size_of(const sw_tensor *tensor) {
    return sw_shape_size(&tensor->type.shape);
}

static void copy_element(const sw_tensor *to, int64_t to_position, const sw_tensor *from, int64_t position) {
    size_t size = sw_dtype_size(to->type.dtype);
    memcpy((char *)to->data + (size_t)to_position * size, (const char *)from->data + (size_t)position * size,
           size);
}

// Where a transpose, a broadcast or a slice reads the element that it shows at `at`.
static sw_shape viewed_coordinates(const sw_node *node, const sw_shape *at) {
    const sw_attrs *attrs = node->attrs;
    sw_shape source = *at;
    for (int axis = 0; axis < at->rank; axis++)
        if (sw_is(node, SW_OP_TRANSPOSE))
            source.dims[attrs->order.dims[axis]] = at->dims[axis];
        else if (sw_is(node, SW_OP_SLICE))
            source.dims[axis] = attrs->starts.dims[axis] + at->dims[axis] * attrs->steps.dims[axis];
    return source;
}

static void paste(const sw_tensor *out, const sw_tensor *part, const sw_shape *corner) {
    for (int64_t i = 0, size = size_of(part); i < size; i++) {
        sw_shape at = coordinates_of(part, i);
        for (int axis = 0; axis < at.rank; axis++)
            at.dims[axis] += corner->dims[axis];
        copy_element(out, position_of(out, &at), part, i);
    }
}

static void concatenate(const sw_node *node, const sw_tensor *in, const sw_tensor *out) {
    sw_shape corner = {.rank = out->type.shape.rank};
    for (int i = 0; i < node->input_count; i++) {
        paste(out, &in[i], &corner);
        corner.dims[node->attrs->axis] += in[i].type.shape.dims[node->attrs->axis];
    }
}

void sw_interpret_view(const sw_node *node, const sw_tensor *in, const sw_tensor *out) {
    if (sw_is(node, SW_OP_PAD)) {
        paste(out, &in[0], &node->attrs->before);
    } else if (sw_is(node, SW_OP_CONCAT)) {
        concatenate(node, in, out);
    } else {
        for (int64_t i = 0, size = size_of(out); i < size; i++) {
            sw_shape at = coordinates_of(out, i), source = viewed_coordinates(node, &at);
            copy_element(out, i, &in[0], position_of(&in[0], &source));
        }
    }
}

// The position in `table` that element i of `indices` names.
static int64_t indexed_position(const sw_tensor *table, const sw_tensor *indices, int64_t i, int64_t axis) {
    int64_t extent = table->type.shape.dims[axis], index = sw_tensor_integer(indices, i);
    sw_shape at = coordinates_of(indices, i);
    at.dims[axis] = sw_max(0, sw_min(index < 0 ? index + extent : index, extent - 1));
    return position_of(table, &at);
}

void sw_interpret_gather(const sw_node *node, const sw_tensor *in, const sw_tensor *out) {
    for (int64_t i = 0, size = size_of(&in[0]) ? size_of(out) : 0; i < size; i++)
        copy_element(out, i, &in[0], indexed_position(&in[0], &in[1], i, node->attrs->axis));
}

sw_status sw_interpret_scatter(sw_arena *scratch, const sw_node *node, const sw_tensor *in,
                               const sw_tensor *out) {
    sw_number *sums = NULL;
    SW_TRY(sw_numbers_load(scratch, out, &sums));
    for (int64_t i = 0, size = size_of(&in[0]); i < size; i++) {
        sw_number *sum = &sums[indexed_position(out, &in[1], i, node->attrs->axis)];
        *sum = sw_number_apply(sw_scatter_op(node), out->type.dtype, *sum, sw_number_at(&in[0], i));
    }
    sw_numbers_store(out, sums);
    return SW_OK;
}

// Fills `out` with the maximum, or the minimum, of nothing.
static void fill_with_extreme(const sw_tensor *out, bool lowest) {
    double bottom = out->type.dtype == SW_BOOL ? 0 : -INFINITY;
    for (int64_t i = 0, size = size_of(out); i < size; i++)
        sw_tensor_set_real(out, i, lowest ? bottom : INFINITY);
}

// The sum of terms [begin, end) of the result at `corner`; `terms` is the shape that all of them make.
static sw_number sum_block(const sw_tensor *in, const sw_shape *corner, const sw_tensor *terms, int64_t begin,
                           int64_t end) {
    sw_number sum = {0};
    for (int64_t term = begin; term < end; term++) {
        sw_shape at = coordinates_of(terms, term);
        for (int axis = 0; axis < at.rank; axis++)
            at.dims[axis] += corner->dims[axis];
        sum = sw_number_apply(SW_OP_ADD, in->type.dtype, sum, sw_number_at(in, position_of(in, &at)));
    }
    return sum;
}

// Each block's sum, and each addition of one into the output, is rounded to the node's type.
static void sum_by_blocks(const sw_node *node, const sw_tensor *in, const sw_tensor *out) {
    int64_t storage = 0, blocks = node->attrs->count;
    sw_tensor terms = {.type.shape = sw_shape_reduced(&in->type.shape, ~(sw_axes)node->attrs->axes)};
    sw_tensor partial = {{.dtype = out->type.dtype}, &storage};
    for (int64_t i = 0, size = size_of(out), count = size_of(&terms); i < size; i++) {
        sw_shape corner = coordinates_of(out, i);
        for (int64_t block = 0; block < blocks; block++) {
            sw_number_put(&partial, 0,
                          sum_block(in, &corner, &terms, sw_part_start(count, blocks, block),
                                    sw_part_start(count, blocks, block + 1)));
            sw_number_put(
                out, i,
                sw_number_apply(SW_OP_ADD, out->type.dtype, sw_number_at(out, i), sw_number_at(&partial, 0)));
        }
    }
}

sw_status sw_interpret_reduce(sw_arena *scratch, const sw_node *node, const sw_tensor *in,
                              const sw_tensor *out) {
    if (sw_is_atomic_sum(node)) {
        sum_by_blocks(node, &in[0], out);
        return SW_OK;
    }
    sw_opcode combine = SW_OP_ADD;
    if (!sw_is(node, SW_OP_REDUCE_SUM)) {
        combine = sw_is(node, SW_OP_REDUCE_MAX) ? SW_OP_MAX : SW_OP_MIN;
        fill_with_extreme(out, combine == SW_OP_MAX);
    }
    sw_number *results = NULL;
    SW_TRY(sw_numbers_load(scratch, out, &results));
    for (int64_t i = 0, size = size_of(&in[0]); i < size; i++) {
        sw_shape at = coordinates_of(&in[0], i);
        sw_number *result = &results[position_of(out, &at)];
        *result = sw_number_apply(combine, out->type.dtype, *result, sw_number_at(&in[0], i));
    }
    sw_numbers_store(out, results);
    return SW_OK;
}
