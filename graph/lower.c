#include "graph/lower.h"

#include "base/numbers.h"
#include "graph/causal.h"
#include "graph/custom.h"
#include "graph/lower_nest.h"
#include "graph/nest.h"
#include "graph/view.h"

#include <assert.h>

bool *sw_find_stored(const sw_graph *graph, sw_arena *arena) {
    bool *stored = SW_NEW(arena, bool, graph->nodes.count);
    sw_nodes roots = {0};
    for (int i = 0; i < graph->outputs.count; i++)
        sw_add_roots(arena, graph->outputs.items[i].node, &roots);
    for (int i = 0; i < roots.count; i++)
        stored[roots.items[i]->id] = true;
    for (int id = 0; id < graph->nodes.count; id++) {
        const sw_node *node = graph->nodes.items[id];
        roots.count = 0;
        for (int i = 0; sw_computes(node) && i < node->input_count; i++)
            sw_add_roots(arena, node->inputs[i], &roots);
        for (int i = 0; i < roots.count; i++)
            stored[roots.items[i]->id] |= roots.items[i]->kernel != node->kernel;
    }
    return stored;
}

sw_nodes *sw_kernel_members(const sw_graph *graph, sw_arena *arena, int *count) {
    *count = 0;
    for (int id = 0; id < graph->nodes.count; id++)
        *count = (int)sw_max(*count, graph->nodes.items[id]->kernel);
    sw_nodes *members = SW_NEW(arena, sw_nodes, *count + 1);
    for (int id = 0; id < graph->nodes.count; id++)
        SW_PUSH(arena, &members[graph->nodes.items[id]->kernel], graph->nodes.items[id]);
    return members;
}

bool sw_sums_columns(const sw_node *node) {
    // With few rows and many columns, each thread's partial sums would outweigh its share of the input.
    enum { FEW_ROWS = 64, MANY_COLUMNS = 16384 };
    if (!sw_is(node, SW_OP_REDUCE_SUM) || node->type.dtype != SW_F32)
        return false;
    if (sw_is_atomic_sum(node) || !(node->attrs->axes & 1))
        return sw_is_atomic_sum(node);
    int64_t columns = sw_shape_size(&node->type.shape);
    return columns < MANY_COLUMNS || sw_shape_size(sw_domain_of(node)) >= FEW_ROWS * columns;
}

const sw_shape *sw_domain_of(const sw_node *node) {
    bool reads_more = node->op->op_class == SW_CLASS_REDUCE || sw_is(node, SW_OP_SCATTER_ADD);
    return reads_more ? &node->inputs[0]->type.shape : &node->type.shape;
}

int sw_buffer_of(sw_arena *arena, sw_kernel *kernel, const sw_node *node, bool written) {
    for (int i = 0; i < kernel->buffers.count; i++)
        if (kernel->buffers.items[i].node == node->id)
            return i;
    bool zeroed = written && (sw_is(node, SW_OP_SCATTER_ADD) || sw_is_atomic_sum(node) ||
                              node->op->op_class == SW_CLASS_CUSTOM);
    SW_PUSH(arena, &kernel->buffers,
            (sw_kernel_buffer){node->id, sw_type_bytes(&node->type), written, zeroed, false});
    return kernel->buffers.count - 1;
}

sw_shape sw_window_layout(const sw_node *node, int input) {
    bool is_weight = sw_is(node, SW_OP_CONV_WEIGHT_GRAD)
                         ? input < 0
                         : input == 1 && (sw_is(node, SW_OP_CONV) || sw_is(node, SW_OP_CONV_INPUT_GRAD));
    sw_shape layout = sw_identity_order(node->type.shape.rank);
    for (int place = 1; !is_weight && place < layout.rank; place++)
        layout.dims[place] = place + 1 < layout.rank ? place + 1 : 1;
    return layout;
}

static bool is_matrix_major(const sw_view *view, const sw_shape *shape, int outer, int inner) {
    const int64_t *strides = view->strides.dims;
    return (shape->dims[inner] == 1 || strides[inner] == 1) &&
           (shape->dims[outer] == 1 || strides[outer] >= shape->dims[inner]);
}

static bool suits_matmul(const sw_view *view, const sw_shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++)
        if (view->strides.dims[axis] < 0)
            return false;
    int last = shape->rank - 1;
    return is_matrix_major(view, shape, last - 1, last) || is_matrix_major(view, shape, last, last - 1);
}

bool sw_library_operand(const sw_node *node, int input, sw_strided *operand) {
    const sw_type *type = &node->inputs[input]->type;
    sw_view view;
    if (!sw_resolve_view(node->inputs[input], &view) || !sw_has_memory(view.root))
        return false;
    *operand = (sw_strided){view.root->id, *type, view.offset, view.strides};
    if (sw_is(node, SW_OP_MATMUL))
        return suits_matmul(&view, &type->shape);
    sw_shape layout = node->op->op_class == SW_CLASS_LIBRARY ? sw_window_layout(node, input) : (sw_shape){0};
    return sw_view_is_dense(&view, &type->shape, &layout);
}

sw_status sw_check_library_types(const sw_library_call *call) {
    sw_dtype dtype = call->inputs[0].type.dtype;
    bool pools = call->code == SW_OP_POOL || call->code == SW_OP_POOL_GRAD;
    if (dtype == SW_F32 || (dtype == SW_BF16 && !pools))
        return SW_OK;
    return sw_error(SW_INVALID, "its operands are %s, and it takes %s only; cast them", sw_dtype_name(dtype),
                    pools ? "f32" : "f32 and bf16");
}

static sw_stage lower_call(sw_arena *arena, const sw_node *node, sw_kernel *kernel) {
    sw_library_call *call = SW_NEW(arena, sw_library_call, 1);
    *call =
        (sw_library_call){.code = node->op->code, .attrs = *node->attrs, .input_count = node->input_count};
    sw_strided *inputs = call->inputs;
    if (node->op->op_class == SW_CLASS_CUSTOM) {
        inputs = SW_NEW(arena, sw_strided, node->input_count);
        *call = (sw_library_call){node->op->code, .custom = sw_custom_call_of(arena, node),
                                  .custom_inputs = inputs};
    }
    for (int i = 0; i < node->input_count; i++) {
        sw_view view;
        bool readable = sw_resolve_view(node->inputs[i], &view) && sw_library_operand(node, i, &inputs[i]);
        assert(readable);
        inputs[i].buffer = sw_buffer_of(arena, kernel, view.root, false);
    }
    call->result = (sw_strided){sw_buffer_of(arena, kernel, node, true), node->type, 0,
                                sw_layout_strides(&node->type.shape, &node->layout)};
    sw_stage stage = {.call = call};
    for (int axis = 0; axis < node->tiling.rank; axis++)
        stage.tiling[axis] = (sw_tiling){(int)node->tiling.dims[axis], 1};
    return stage;
}

// The costliest member speaks for the kernel.
static sw_origin origin_of(sw_arena *arena, const sw_nodes *members) {
    sw_origin origin = {0};
    int64_t heaviest = -1;
    for (int i = 0; i < members->count; i++) {
        const sw_node *node = members->items[i];
        int64_t cost = node->op->op_class == SW_CLASS_REDUCE ? 2 : sw_op_cost(node->op->code);
        int64_t weight = sw_is(node, SW_OP_MATMUL) ? INT64_MAX : cost * sw_shape_size(sw_domain_of(node));
        if (weight >= heaviest) {
            heaviest = weight;
            origin = node->origin;
        }
    }
    origin.name = origin.name ? sw_arena_string(arena, origin.name) : NULL;
    return origin;
}

static bool reads_through_views(const sw_node *operand, const sw_node *root) {
    for (int i = 0; operand->op->op_class == SW_CLASS_VIEW && i < operand->input_count; i++)
        if (reads_through_views(operand->inputs[i], root))
            return true;
    return operand == root;
}

static bool is_read_by_another_stage(const sw_nodes *members, const sw_node *node) {
    for (int m = 0; node->stage && m < members->count; m++) {
        const sw_node *reader = members->items[m];
        for (int i = 0; reader->stage != node->stage && i < reader->input_count; i++)
            if (reads_through_views(reader->inputs[i], node))
                return true;
    }
    return false;
}

static sw_stage_nodes nodes_of_stage(sw_arena *scratch, const sw_nodes *members, const bool *stored,
                                     int stage) {
    bool *written = SW_NEW(scratch, bool, members->count);
    sw_stage_nodes found = {.written = written};
    for (int m = 0; m < members->count; m++) {
        sw_node *node = members->items[m];
        if (node->stage != stage)
            continue;
        written[found.nodes.count] = stored[node->id] || is_read_by_another_stage(members, node);
        SW_PUSH(scratch, &found.nodes, node);
    }
    return found;
}

// Every stage spans the axes of the tile domain that it names, so any one of them gives the extents.
static void measure_tile_domain(const sw_node *node, sw_shape *domain) {
    sw_shape extents = *sw_domain_of(node), found = {0};
    if (sw_is(node, SW_OP_MATMUL) && node->tiling.rank > extents.rank)
        extents.dims[extents.rank] = node->inputs[0]->type.shape.dims[extents.rank - 1];
    for (int i = 0; i < node->tiling.rank; i++) {
        int axis = (int)node->tiling.dims[i];
        for (; found.rank < axis; found.rank++)
            found.dims[found.rank] = 1;
        if (axis)
            found.dims[axis - 1] *= extents.dims[i];
    }
    domain->rank = (int)sw_max(domain->rank, found.rank);
    for (int axis = 0; axis < found.rank; axis++)
        domain->dims[axis] = sw_max(domain->dims[axis], found.dims[axis]);
}

static void add_stage(sw_arena *arena, const sw_stage_nodes *members, const bool *stored, sw_kernel *kernel) {
    const sw_node *last = members->nodes.items[members->nodes.count - 1];
    int known_buffers = kernel->buffers.count;
    bool is_call = last->op->op_class == SW_CLASS_LIBRARY || last->op->op_class == SW_CLASS_CUSTOM;
    sw_stage stage = is_call ? lower_call(arena, last, kernel) : sw_lower_nest(arena, members, kernel);
    SW_PUSH(arena, &kernel->stages, stage);
    measure_tile_domain(last, &kernel->tile_domain);
    for (int i = known_buffers; i < kernel->buffers.count; i++) {
        sw_kernel_buffer *buffer = &kernel->buffers.items[i];
        buffer->local = buffer->written && !stored[buffer->node];
    }
}

sw_kernel *sw_lower_kernel(sw_arena *arena, const sw_nodes *members, const bool *stored) {
    sw_kernel *kernel = SW_NEW(arena, sw_kernel, 1);
    kernel->origin = origin_of(arena, members);
    sw_arena *scratch = sw_arena_create();
    for (int stage = 0, left = members->count; left > 0; stage++) {
        sw_stage_nodes nodes = nodes_of_stage(scratch, members, stored, stage);
        if (nodes.nodes.count)
            add_stage(arena, &nodes, stored, kernel);
        left -= nodes.nodes.count;
    }
    sw_arena_destroy(scratch);
    sw_mark_key_loops(kernel);
    return kernel;
}
