// One rule for each op says what a split result needs of its operands. Following the batch forward is
// guessing the result's split from one operand's and checking the guess by that rule.
#include "graph/shard_flow.h"

#include "graph/custom.h"
#include "graph/interpreter.h"

#include <inttypes.h>

// The same elements' split in another shape. False if the batch would straddle two axes.
static bool reshape_split(const sw_shape *from, const sw_shape *to, int64_t total, sw_split *split) {
    int64_t step = split->inner * sw_row_major_strides(from).dims[split->axis]; // from a sample to the next
    sw_shape strides = sw_row_major_strides(to);
    for (int axis = 0; sw_shape_size(to) && axis < to->rank; axis++) {
        int64_t stride = strides.dims[axis];
        if (step % stride == 0 && to->dims[axis] % (step / stride * total) == 0) {
            *split = (sw_split){axis, step / stride};
            return true;
        }
    }
    return false;
}

static bool view_operand_split(const sw_node *node, int64_t total, sw_split *split) {
    const sw_attrs *attrs = node->attrs;
    const sw_shape *from = &node->inputs[0]->type.shape, *to = &node->type.shape;
    int axis = split->axis;
    switch (node->op->code) {
    case SW_OP_RESHAPE:
        return reshape_split(to, from, total, split);
    case SW_OP_TRANSPOSE:
        split->axis = (int)attrs->order.dims[axis];
        return true;
    case SW_OP_BROADCAST:
        *split = from->dims[axis] == 1 ? (sw_split){0} : *split;
        return true;
    case SW_OP_SLICE:
        return to->dims[axis] == from->dims[axis] && attrs->steps.dims[axis] == 1;
    case SW_OP_PAD:
        return !attrs->before.dims[axis] && !attrs->after.dims[axis];
    default:
        return sw_is(node, SW_OP_CONCAT) && attrs->axis != axis;
    }
}

// Whether each element of the result reads its operands at its own coordinate along `axis`, or reads an
// operand that lacks the axis.
static bool keeps_apart(const sw_node *node, int axis) {
    switch (node->op->code) {
    case SW_OP_REDUCE_SUM:
    case SW_OP_REDUCE_MAX:
    case SW_OP_REDUCE_MIN:
    case SW_OP_SOFTMAX:
    case SW_OP_LOG_SOFTMAX:
    case SW_OP_LAYER_NORM:
        return !(node->attrs->axes & SW_AXIS(axis));
    case SW_OP_SCATTER_ADD:
    case SW_OP_CROSS_ENTROPY:
        return axis != node->attrs->axis;
    case SW_OP_CONV:
    case SW_OP_CONV_INPUT_GRAD:
        return axis == 0;
    case SW_OP_POOL:
    case SW_OP_POOL_GRAD:
        return axis <= 1;
    case SW_OP_BATCH_MEAN:
    case SW_OP_BATCH_VARIANCE:
        return axis == 1;
    case SW_OP_CUSTOM:
    case SW_OP_CUSTOM_RESULT:
        return axis == 0 && node->attrs->custom->op->batched;
    case SW_OP_ALL_SUM:
        return node->attrs->rank_group == SW_THIS_RANK;
    case SW_OP_GATHER:
    case SW_OP_MATMUL:
    case SW_OP_RELU:
    case SW_OP_SIGMOID:
    case SW_OP_GELU:
    case SW_OP_GELU_TANH:
    case SW_OP_BATCH_NORM:
    case SW_OP_DROPOUT:
        return true;
    default:
        return node->op->op_class == SW_CLASS_ELEMENTWISE;
    }
}

// Whether that operand lacks the result's `axis`, so that every rank reads all of it.
static bool lacks_axis(const sw_node *node, int index, int axis) {
    switch (node->op->code) {
    case SW_OP_GATHER:
        return index == 0 && axis == node->attrs->axis;
    case SW_OP_MATMUL:
        return axis == node->type.shape.rank - 1 - index;
    case SW_OP_CONV:
    case SW_OP_CONV_INPUT_GRAD:
        return index == 1;
    case SW_OP_BATCH_NORM:
        return index > 0 && axis != 1;
    case SW_OP_CUSTOM:
        return !sw_custom_is_batched(node->attrs->custom, index);
    default:
        return false;
    }
}

bool sw_operand_split(const sw_node *node, int64_t total, sw_split result, int index, sw_split *operand) {
    *operand = result;
    if (!sw_is_split(result))
        return true;
    if (node->op->op_class == SW_CLASS_VIEW)
        return view_operand_split(node, total, operand);
    if (lacks_axis(node, index, result.axis))
        *operand = (sw_split){0};
    return keeps_apart(node, result.axis);
}

typedef struct {
    sw_arena *arena;
    const sw_graph *graph;
    int64_t total;
    sw_split *splits;
    bool *is_fed; // by node id: whether it depends on any input
} follower;

// Finds the split of a node that has a split operand, number `first`. False if it mixes samples.
static bool follow_rule(const follower *f, const sw_node *node, int first, sw_split *result) {
    const sw_node *source = node->inputs[first];
    *result = f->splits[source->id];
    if (sw_is(node, SW_OP_TRANSPOSE))
        result->axis = (int)sw_inverse_order(&node->attrs->order).dims[result->axis];
    if (sw_is(node, SW_OP_RESHAPE))
        return reshape_split(&source->type.shape, &node->type.shape, f->total, result);
    if (sw_is_statistic(node) && result->axis != 1) { // summed over the ranks
        *result = (sw_split){0};
        return node->input_count == 1 || !sw_is_split(f->splits[node->inputs[1]->id]);
    }
    for (int i = 0; i < node->input_count; i++) {
        sw_split has = f->splits[node->inputs[i]->id], needs;
        if (!sw_operand_split(node, f->total, *result, i, &needs) ||
            (sw_is_split(has) && !sw_split_equal(has, needs)))
            return false;
    }
    return true;
}

// The split of `indices` under which each one points into its own sample of a table that is split along
// the gathered axis. Zero if there is none.
static sw_split own_sample_split(const sw_tensor *indices, const sw_node *table, sw_split rows,
                                 int64_t total) {
    const sw_shape *shape = &indices->type.shape;
    int64_t stride = sw_row_major_strides(shape).dims[rows.axis], extent = shape->dims[rows.axis];
    int64_t run = 0; // of indices into the first sample
    while (run < extent && sw_tensor_integer(indices, run * stride) / rows.inner % total == 0)
        run++;
    if (run == 0 || extent % (run * total))
        return (sw_split){0};
    for (int64_t i = 0, size = sw_shape_size(shape); i < size; i++) {
        int64_t index = sw_tensor_integer(indices, i);
        if (index < 0 || index >= table->type.shape.dims[rows.axis] ||
            index / rows.inner % total != i / stride / run % total)
            return (sw_split){0};
    }
    return (sw_split){rows.axis, run};
}

// A gather along the batch mixes nothing if its indices are constants, as in x[arange(batch), ...], that
// stay within each sample. Leaves *result zero otherwise.
static sw_status follow_gather(const follower *f, const sw_node *node, sw_split *result) {
    sw_split rows = f->splits[node->inputs[0]->id];
    if (!sw_is_split(rows) || rows.axis != node->attrs->axis || f->is_fed[node->inputs[1]->id])
        return SW_OK;
    sw_tensor indices;
    SW_TRY(sw_evaluate(f->arena, f->graph, &node->inputs[1], 1, NULL, 0, &indices));
    *result = own_sample_split(&indices, node->inputs[0], rows, f->total);
    return SW_OK;
}

static sw_status follow_input(const follower *f, const sw_node *node) {
    f->is_fed[node->id] = true;
    if (node->attrs->space != SW_SPACE_DATA)
        return SW_OK;
    if (node->type.shape.rank == 0 || node->type.shape.dims[0] != f->total)
        return sw_error(SW_INVALID, "input '%s' is %s; its first axis must be the batch of %" PRId64,
                        node->origin.name ? node->origin.name : "unnamed", sw_type_text(&node->type).chars,
                        f->total);
    f->splits[node->id] = (sw_split){0, 1};
    return SW_OK;
}

static sw_status follow_node(const follower *f, const sw_node *node, bool *mixes) {
    if (sw_is(node, SW_OP_INPUT))
        return follow_input(f, node);
    int first = -1;
    for (int i = node->input_count - 1; i >= 0; i--) {
        f->is_fed[node->id] |= f->is_fed[node->inputs[i]->id];
        first = sw_is_split(f->splits[node->inputs[i]->id]) ? i : first;
    }
    sw_split *result = &f->splits[node->id];
    if (first < 0 || follow_rule(f, node, first, result))
        return SW_OK;
    *result = (sw_split){0};
    if (sw_shape_size(&node->type.shape) == 0) // holds nothing of any sample
        return SW_OK;
    if (sw_is(node, SW_OP_GATHER))
        SW_TRY(follow_gather(f, node, result));
    *mixes = !sw_is_split(*result);
    return SW_OK;
}

static bool *find_needed(sw_arena *arena, const sw_graph *graph) {
    bool *needed = SW_NEW(arena, bool, graph->nodes.count);
    for (int i = 0; i < graph->outputs.count; i++)
        needed[graph->outputs.items[i].node->id] = true;
    for (int id = graph->nodes.count - 1; id >= 0; id--)
        for (int i = 0; needed[id] && i < graph->nodes.items[id]->input_count; i++)
            needed[graph->nodes.items[id]->inputs[i]->id] = true;
    return needed;
}

static sw_status follow(sw_arena *arena, const sw_graph *graph, int64_t total, sw_batch_flow *flow) {
    int count = graph->nodes.count;
    follower f = {arena, graph, total, SW_NEW(arena, sw_split, count), SW_NEW(arena, bool, count)};
    const bool *needed = find_needed(arena, graph);
    flow->splits = f.splits;
    for (int id = 0; id < count && !flow->mixer; id++) {
        bool mixes = false;
        if (needed[id])
            SW_TRY(follow_node(&f, graph->nodes.items[id], &mixes));
        if (mixes && flow->sums_batch && sw_is(graph->nodes.items[id], SW_OP_REDUCE_SUM))
            flow->sums_batch[id] = true;
        else if (mixes)
            flow->mixer = graph->nodes.items[id];
    }
    return SW_OK;
}

sw_status sw_follow_batch(sw_arena *arena, const sw_graph *graph, int64_t total, sw_batch_flow *flow) {
    *flow = (sw_batch_flow){0};
    return follow(arena, graph, total, flow);
}

sw_status sw_follow_batch_through_sums(sw_arena *arena, const sw_graph *graph, int64_t total,
                                       sw_batch_flow *flow) {
    *flow = (sw_batch_flow){.sums_batch = SW_NEW(arena, bool, graph->nodes.count)};
    return follow(arena, graph, total, flow);
}
