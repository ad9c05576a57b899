// Chooses the order of each stored value's axes in memory, so that transposes cost nothing and
// convolutions get their channels last. Wishes travel back from the readers, and habits forward from the
// writers. Where a library or an output still cannot use a value as it lies, a copy is added.
//
// An order is carried as strides, of which only the ranking matters. A stride of 0 has no opinion.
#include "base/numbers.h"
#include "fusion/partition.h"
#include "fusion/pass.h"
#include "graph/build.h"
#include "graph/lower.h"
#include "graph/view.h"

typedef enum { NO_WISH, SAVES_STRIDING, SAVES_A_COPY } strength;

typedef struct {
    strength strength;
    sw_shape strides;
    bool needs_strides; // a product reads it in place
} wish;

typedef struct {
    sw_rewrite rewrite;
    const bool *stored;
    // By old id.
    wish *wishes;
    sw_shape *habits;
    sw_node **copies;
} chooser;

static sw_shape order_after_reshape(const sw_shape *from, const sw_shape *to, const sw_shape *strides) {
    sw_shape result = {.rank = to->rank};
    for (sw_axis_group group = {0}; sw_next_axis_group(from, to, &group);) {
        int64_t stride = 0;
        for (int axis = group.from_begin; axis < group.from_end; axis++)
            if (from->dims[axis] > 1 && strides->dims[axis] && (!stride || strides->dims[axis] < stride))
                stride = strides->dims[axis];
        for (int axis = group.to_end - 1; axis >= group.to_begin; axis--) {
            result.dims[axis] = stride;
            if (__builtin_mul_overflow(stride, to->dims[axis], &stride))
                stride = INT64_MAX;
        }
    }
    return result;
}

static sw_shape permuted(const sw_shape *strides, const sw_shape *order) {
    sw_shape result = {.rank = order->rank};
    for (int axis = 0; axis < order->rank; axis++)
        result.dims[axis] = strides->dims[order->dims[axis]];
    return result;
}

static bool joins_axes(const sw_node *reshape) {
    for (sw_axis_group group = {0};
         sw_next_axis_group(&reshape->inputs[0]->type.shape, &reshape->type.shape, &group);)
        if (group.from_end - group.from_begin > 1)
            return true;
    return false;
}

static void offer(chooser *c, const sw_node *node, wish offered) {
    wish *held = &c->wishes[node->id];
    offered.needs_strides |= held->needs_strides;
    held->needs_strides = offered.needs_strides;
    if (offered.strength > held->strength)
        *held = offered;
}

static wish wish_for(const sw_node *node, sw_shape layout) {
    return (wish){SAVES_A_COPY, sw_layout_strides(&node->type.shape, &layout), false};
}

static sw_shape required_layout(const sw_node *node, int input) {
    bool slides = node->op->op_class == SW_CLASS_LIBRARY && !sw_is(node, SW_OP_MATMUL);
    return slides ? sw_window_layout(node, input) : (sw_shape){0};
}

// Whether the node walks that input's axes together with its own.
static bool keeps_axes(const sw_node *node, int input) {
    return node->op->op_class == SW_CLASS_ELEMENTWISE || sw_is(node, SW_OP_PAD) ||
           sw_is(node, SW_OP_CONCAT) || sw_is(node, SW_OP_BROADCAST) ||
           (node->op->op_class == SW_CLASS_INDEXED && input == 0);
}

static wish wish_of_input(const sw_node *node, int input, wish own) {
    if (sw_is(node, SW_OP_MATMUL))
        return (wish){.needs_strides = true};
    if (sw_computes(node) && !sw_is_fusible(node))
        return wish_for(node->inputs[input], required_layout(node, input));
    if (sw_is(node, SW_OP_RESHAPE)) {
        if (own.needs_strides && own.strength < SAVES_A_COPY && joins_axes(node))
            own = wish_for(node, (sw_shape){0});
        own.strides = order_after_reshape(&node->type.shape, &node->inputs[0]->type.shape, &own.strides);
    } else if (sw_is(node, SW_OP_TRANSPOSE)) {
        sw_shape inverse = sw_inverse_order(&node->attrs->order);
        own.strides = permuted(&own.strides, &inverse);
    } else if (keeps_axes(node, input)) {
        own = (wish){own.strength ? SAVES_STRIDING : NO_WISH, own.strides, false};
    } else if (!sw_is(node, SW_OP_SLICE)) {
        own = (wish){0};
    }
    return own;
}

static void gather_wishes(chooser *c) {
    const sw_graph *graph = c->rewrite.from;
    for (int i = 0; i < graph->outputs.count; i++)
        offer(c, graph->outputs.items[i].node, wish_for(graph->outputs.items[i].node, (sw_shape){0}));
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const sw_node *node = graph->nodes.items[id];
        for (int i = 0; i < node->input_count; i++)
            offer(c, node->inputs[i], wish_of_input(node, i, c->wishes[id]));
    }
}

static bool is_complete(const sw_shape *strides, const sw_shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] > 1 && !strides->dims[axis])
            return false;
    return true;
}

// The order in which the node's inputs would have it written.
static sw_shape habit_of(const chooser *c, const sw_node *node) {
    sw_shape none = {.rank = node->type.shape.rank};
    if (node->op->op_class != SW_CLASS_VIEW && !sw_op_is_fusible(node->op))
        return none;
    const sw_shape *first = &c->habits[node->inputs[0]->id];
    if (sw_is(node, SW_OP_RESHAPE))
        return order_after_reshape(&node->inputs[0]->type.shape, &node->type.shape, first);
    if (sw_is(node, SW_OP_TRANSPOSE))
        return permuted(first, &node->attrs->order);
    for (int i = 0; i < node->input_count && !sw_is(node, SW_OP_BROADCAST); i++)
        if (is_complete(&c->habits[node->inputs[i]->id], &node->type.shape))
            return c->habits[node->inputs[i]->id];
    return none;
}

// Sorts the axes that are longer than 1 among themselves.
static sw_shape layout_from(const sw_shape *strides, const sw_shape *shape) {
    sw_shape identity = sw_identity_order(shape->rank), layout = identity;
    for (int i = 0; i < shape->rank; i++) {
        for (int j = shape->rank - 1, later = -1; j >= 0; j--) {
            int64_t axis = layout.dims[j];
            if (shape->dims[axis] == 1)
                continue;
            if (later >= 0 && strides->dims[axis] < strides->dims[layout.dims[later]]) {
                layout.dims[j] = layout.dims[later];
                layout.dims[later] = axis;
            }
            later = j;
        }
    }
    return sw_shape_equal(&layout, &identity) ? (sw_shape){0} : layout;
}

static bool keeps_matrices(const sw_shape *layout, const sw_shape *shape) {
    sw_shape strides = sw_layout_strides(shape, layout);
    int last = shape->rank - 1;
    return (shape->dims[last] > 1 && strides.dims[last] == 1) ||
           (shape->dims[last - 1] > 1 && strides.dims[last - 1] == 1);
}

static sw_shape choose_layout(const chooser *c, const sw_node *node) {
    const sw_shape *shape = &node->type.shape, *habit = &c->habits[node->id];
    const wish *wished = &c->wishes[node->id];
    if (!sw_is_fusible(node) && !sw_is(node, SW_OP_MATMUL))
        return required_layout(node, -1);
    // The products of a tiled kernel read its values where they lie: no copy can run between its stages.
    if (sw_is_fusible(node) && node->tiling.rank)
        return (sw_shape){0};
    bool follows_habit = wished->strength < SAVES_A_COPY && is_complete(habit, shape);
    const sw_shape *strides = follows_habit ? habit : &wished->strides;
    sw_shape layout = is_complete(strides, shape) ? layout_from(strides, shape) : (sw_shape){0};
    return !sw_is(node, SW_OP_MATMUL) || keeps_matrices(&layout, shape) ? layout : (sw_shape){0};
}

static sw_node *add_copy(sw_graph *graph, sw_node *value, sw_shape layout) {
    graph->cluster = 0;
    sw_node *copy = sw_unary(graph, SW_OP_COPY, value);
    if (copy)
        copy->layout = layout;
    return copy;
}

static bool swaps_last_axes(const sw_node *node) {
    sw_shape swap = sw_identity_order(node->type.shape.rank);
    swap.dims[swap.rank - 2]++;
    swap.dims[swap.rank - 1]--;
    return sw_is(node, SW_OP_TRANSPOSE) && sw_shape_equal(&node->attrs->order, &swap);
}

static void make_operand_readable(chooser *c, const sw_node *node, sw_node *draft, int input) {
    sw_strided unused;
    if (sw_library_operand(draft, input, &unused))
        return;
    // A product reads a matrix or its transpose alike, so the backward pass shares the forward pass's copy.
    const sw_node *operand = node->inputs[input];
    bool swapped = sw_is(node, SW_OP_MATMUL) && swaps_last_axes(operand);
    int id = (swapped ? operand->inputs[0] : operand)->id;
    draft->inputs[input] = swapped ? sw_swap_last_axes(c->rewrite.to, c->copies[id]) : c->copies[id];
    if (c->copies[id] && sw_library_operand(draft, input, &unused))
        return;
    c->copies[id] = add_copy(c->rewrite.to, c->rewrite.image[id], required_layout(node, input));
    draft->inputs[input] = swapped ? sw_swap_last_axes(c->rewrite.to, c->copies[id]) : c->copies[id];
}

static void place_node(chooser *c, const sw_node *node) {
    sw_node draft = sw_rewrite_peek(&c->rewrite, node);
    for (int i = 0; sw_computes(node) && !sw_is_fusible(node) && i < node->input_count; i++)
        make_operand_readable(c, node, &draft, i);
    c->habits[node->id] = habit_of(c, node);
    if (sw_computes(node) && c->stored[node->id])
        draft.layout = choose_layout(c, node);
    if (sw_has_memory(node) && c->stored[node->id])
        c->habits[node->id] = sw_layout_strides(&node->type.shape, &draft.layout);
    c->rewrite.image[node->id] = sw_graph_add_like(c->rewrite.to, &draft, draft.inputs);
}

// An internal output may lie in data that came, or in another internal output: its readers follow it there.
static bool takes_whole_root(const sw_output *output, bool *taken) {
    const sw_shape *shape = &output->node->type.shape;
    sw_view view;
    if (!sw_resolve_view(output->node, &view) ||
        sw_shape_size(shape) != sw_shape_size(&view.root->type.shape) ||
        !sw_view_is_dense(&view, shape, &(sw_shape){0}))
        return false;
    bool is_data = sw_is(view.root, SW_OP_INPUT) && view.root->attrs->space == SW_SPACE_DATA;
    if (output->internal ? !sw_computes(view.root) && !is_data
                         : !sw_computes(view.root) || taken[view.root->id])
        return false;
    taken[view.root->id] = true;
    return true;
}

bool *sw_find_homeless_outputs(sw_arena *arena, const sw_graph *graph) {
    bool *taken = SW_NEW(arena, bool, graph->nodes.count),
         *homeless = SW_NEW(arena, bool, graph->outputs.count);
    for (int internal = 1; internal >= 0; internal--) {
        for (int i = 0; i < graph->outputs.count; i++) {
            const sw_output *output = &graph->outputs.items[i];
            if (output->internal == internal)
                homeless[i] = sw_shape_size(&output->node->type.shape) && !takes_whole_root(output, taken);
        }
    }
    return homeless;
}

static void give_outputs_their_own_memory(sw_arena *scratch, sw_graph *graph) {
    const bool *homeless = sw_find_homeless_outputs(scratch, graph);
    for (int i = 0; i < graph->outputs.count; i++) {
        sw_node *value = graph->outputs.items[i].node;
        if (homeless[i]) {
            graph->origin = value->origin;
            graph->outputs.items[i].node = add_copy(graph, value, (sw_shape){0});
        }
    }
}

sw_status sw_pass_choose_layouts(const sw_pass_context *context, sw_graph **graph) {
    int count = (*graph)->nodes.count;
    chooser c = {sw_rewrite_begin(*graph), sw_find_stored(*graph, context->scratch),
                 SW_NEW(context->scratch, wish, count), SW_NEW(context->scratch, sw_shape, count),
                 SW_NEW(context->scratch, sw_node *, count)};
    gather_wishes(&c);
    for (int id = 0; id < count; id++)
        place_node(&c, (*graph)->nodes.items[id]);
    SW_TRY(sw_rewrite_end(&c.rewrite, graph));
    give_outputs_their_own_memory(context->scratch, *graph);
    sw_partition_mark_kernels(sw_partition_create(context->scratch, *graph));
    return sw_graph_take_error(*graph);
}
