#include "formats/onnx/flat_rows.h"

#include "formats/onnx/math.h"
#include "formats/onnx/model.h"

#include <string.h>

sw_node *sw_onnx_below(sw_graph *graph, sw_node *indices, int64_t extent) {
    return sw_onnx_with(graph, SW_OP_MIN, sw_onnx_with(graph, SW_OP_MAX, indices, 0), (double)(extent - 1));
}

static sw_node *before_reshapes(sw_node *node) {
    while (sw_is(node, SW_OP_RESHAPE))
        node = node->inputs[0];
    return node;
}

static bool is_limited(const sw_node *node, sw_opcode code, int64_t extent) {
    const sw_node *limit = sw_is(node, code) ? sw_viewed(node->inputs[1]) : NULL;
    return limit && sw_is(limit, SW_OP_FILL) && limit->attrs->integer >= 0 && limit->attrs->integer < extent;
}

static bool is_below(sw_node *indices, int64_t extent) {
    const sw_node *last = sw_viewed(indices);
    return is_limited(last, SW_OP_MIN, extent) && is_limited(last->inputs[0], SW_OP_MAX, extent);
}

// TorchScript's exporter writes x[i, j] as a Gather from a Flatten of x, and PyTorch itself keeps j in range.
static bool was_indexed_by_axes(const sw_onnx_call *call, int64_t extent) {
    const sw_onnx_document *document = &((const sw_onnx_model *)call->folder->model)->document;
    const sw_node *x = call->in[0];
    if (!call->is_from_pytorch || !sw_is(x, SW_OP_RESHAPE) || x->origin.source < 1 ||
        x->origin.source > document->nodes.count)
        return false;
    const sw_shape *axes = &x->inputs[0]->type.shape;
    return strcmp(document->nodes.items[x->origin.source - 1].op, "Flatten") == 0 && axes->rank >= 2 &&
           axes->dims[1] == extent && axes->dims[0] * extent == x->type.shape.dims[0];
}

// The least offset above 0, if it divides the others and `total`. Otherwise 0.
static int64_t common_step(const sw_tensor *offsets, int64_t total) {
    int64_t count = sw_shape_size(&offsets->type.shape), step = total;
    for (int64_t i = 0; i < count; i++) {
        int64_t offset = sw_tensor_integer(offsets, i);
        step = offset > 0 && offset < step ? offset : step;
    }
    if (step == total || total % step)
        return 0;
    for (int64_t i = 0; i < count; i++)
        if (sw_tensor_integer(offsets, i) < 0 || sw_tensor_integer(offsets, i) % step)
            return 0;
    return step;
}

static sw_shape with_axis_0_split(const sw_shape *shape, int64_t inner) {
    sw_shape split = SW_SHAPE(shape->dims[0] / inner, inner);
    for (int axis = 1; axis < shape->rank; axis++)
        split.dims[split.rank++] = shape->dims[axis];
    return split;
}

sw_status sw_onnx_unflatten_rows(sw_onnx_call *call, sw_node *rows, bool *found) {
    const sw_shape *table = &call->in[0]->type.shape, *shape = &rows->type.shape;
    const sw_node *sum = before_reshapes(rows);
    *found = false;
    if (!sw_is(sum, SW_OP_ADD) || table->rank < 1 || table->rank == SW_MAX_RANK)
        return SW_OK;
    int fixed = sw_dependence_of(call->folder, sum->inputs[1]) == SW_FROM_CONSTANTS;
    sw_node *offsets = sum->inputs[fixed], *within = sum->inputs[!fixed];
    if (sw_dependence_of(call->folder, offsets) != SW_FROM_CONSTANTS)
        return SW_OK;
    sw_tensor values;
    SW_TRY(sw_fold_value(call->folder, sw_viewed(offsets), &values));
    int64_t step = common_step(&values, table->dims[0]);
    *found = step && (is_below(within, step) || was_indexed_by_axes(call, step));
    if (!*found)
        return SW_OK;
    sw_graph *graph = call->graph;
    sw_node *entries[] = {sw_reshape(graph, sw_onnx_with(graph, SW_OP_DIV, offsets, (double)step), *shape),
                          sw_reshape(graph, within, *shape)};
    call->in[1] = sw_concat(graph, entries, 2, shape->rank - 1);
    call->in[0] = sw_reshape(graph, call->in[0], with_axis_0_split(table, step));
    return sw_graph_take_error(graph);
}
