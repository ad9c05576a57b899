// Each value that a stage writes pulls its expression from the stage's domain back to loads. Passing a
// view changes the index map and emits nothing.
#include "graph/lower_nest.h"

#include "graph/index_map.h"
#include "graph/view.h"

typedef struct {
    sw_draft draft;
    sw_kernel kernel;
    const sw_node *member; // any of the stage's
    sw_loops rows;         // of the draft's loops
    sw_map pulled;         // a node and a map to the instruction
} lowering;

static int pull(lowering *l, const sw_node *node, const sw_index_map *map);

static int literal(lowering *l, sw_dtype dtype, double real, int64_t integer) {
    if (!sw_dtype_is_float(dtype))
        return sw_draft_integer(&l->draft, dtype, integer);
    int64_t storage = 0;
    sw_tensor rounded = {{.dtype = dtype}, &storage};
    sw_tensor_set_real(&rounded, 0, real);
    sw_instr instr = sw_instr_of(SW_INSTR_LITERAL, dtype);
    instr.real = sw_tensor_real(&rounded, 0);
    instr.fixed = real == 0 || real == 1 || real == -1;
    return sw_draft_add(&l->draft, instr);
}

// Reads a value that the kernel does not compute.
static int read_view(lowering *l, const sw_view *view, const sw_index_map *map) {
    const sw_node *root = view->root;
    if (sw_is(root, SW_OP_FILL))
        return literal(l, root->type.dtype, root->attrs->real, root->attrs->integer);
    sw_coordinate_map position = sw_map_position(&l->draft, map, &view->strides);
    position.at.offset += view->offset;
    if (sw_is(root, SW_OP_IOTA))
        return sw_draft_coordinate(&l->draft, &position, root->type.dtype);
    sw_instr load = sw_instr_of(SW_INSTR_LOAD, root->type.dtype);
    load.buffer = sw_buffer_of(l->draft.arena, &l->kernel, root, false);
    load.at = position.at;
    load.args[SW_ARG_SHIFT] = (int)position.shift;
    load.args[SW_ARG_GUARD] = (int)map->guard;
    return sw_draft_add(&l->draft, load);
}

static int choose(lowering *l, sw_dtype dtype, int condition, int if_true, int if_false) {
    if (condition == SW_NONE)
        return if_true;
    return sw_draft_apply(&l->draft, SW_OP_SELECT, dtype, condition, if_true, if_false);
}

static int pull_pad(lowering *l, const sw_node *pad, sw_index_map map) {
    const sw_shape *inner = &pad->inputs[0]->type.shape;
    for (int axis = 0; axis < inner->rank; axis++)
        sw_map_narrow(&l->draft, &map, axis, pad->type.shape.dims[axis], pad->attrs->before.dims[axis],
                      inner->dims[axis]);
    int value = pull(l, pad->inputs[0], &map);
    return choose(l, pad->type.dtype, (int)map.guard, value, literal(l, pad->type.dtype, 0, 0));
}

static int pull_concat(lowering *l, const sw_node *concat, const sw_index_map *map) {
    int axis = (int)concat->attrs->axis, value = SW_NONE;
    int64_t begin = 0;
    for (int i = 0; i < concat->input_count; i++) {
        sw_index_map part_map = *map;
        int64_t count = concat->inputs[i]->type.shape.dims[axis];
        int inside = sw_map_narrow(&l->draft, &part_map, axis, concat->type.shape.dims[axis], begin, count);
        int part = pull(l, concat->inputs[i], &part_map);
        value = i ? choose(l, concat->type.dtype, inside, part, value) : part;
        begin += count;
    }
    return value;
}

static int pull_whole(lowering *l, const sw_node *node) {
    sw_index_map map = sw_identity_map(&l->draft, &node->type.shape);
    return pull(l, node, &map);
}

// The splitter lets a kernel read a reduction only in that reduction's own row.
static int pull_reduce(lowering *l, const sw_node *node) {
    sw_instr reduce = sw_instr_of(SW_INSTR_REDUCE, node->type.dtype);
    reduce.op = node->op->code;
    reduce.args[SW_ARG_VALUE] = pull_whole(l, node->inputs[0]);
    return l->rows ? sw_draft_add(&l->draft, reduce) : reduce.args[SW_ARG_VALUE];
}

static int pull_elementwise(lowering *l, const sw_node *node, const sw_index_map *map) {
    int args[SW_MAX_ARGS] = {SW_NONE, SW_NONE, SW_NONE};
    for (int i = 0; i < node->input_count; i++)
        args[i] = pull(l, node->inputs[i], map);
    if (sw_is(node, SW_OP_COPY) || sw_is(node, SW_OP_DETACH))
        return args[0];
    return sw_draft_apply(&l->draft, node->op->code, node->type.dtype, args[0], args[1], args[2]);
}

static int pull_anew(lowering *l, const sw_node *node, const sw_index_map *map) {
    sw_view view;
    if (sw_resolve_view(node, &view) &&
        (view.root->kernel != l->member->kernel || view.root->stage != l->member->stage))
        return read_view(l, &view, map);
    if (sw_is(node, SW_OP_PAD))
        return pull_pad(l, node, *map);
    if (sw_is(node, SW_OP_CONCAT))
        return pull_concat(l, node, map);
    if (node->op->op_class == SW_CLASS_REDUCE)
        return pull_reduce(l, node);
    if (node->op->op_class == SW_CLASS_ELEMENTWISE)
        return pull_elementwise(l, node, map);
    sw_index_map input = *map;
    if (sw_is(node, SW_OP_GATHER))
        sw_map_replace(&l->draft, &input, (int)node->attrs->axis,
                       node->inputs[0]->type.shape.dims[node->attrs->axis], pull(l, node->inputs[1], map));
    else
        input = sw_map_through(&l->draft, node, map);
    return pull(l, node->inputs[0], &input);
}

static int pull(lowering *l, const sw_node *node, const sw_index_map *map) {
    struct {
        int64_t node;
        sw_index_map map;
    } key = {node->id, *map};
    size_t key_bytes = sizeof key;
    const int *known = sw_map_get(&l->pulled, &key, key_bytes);
    if (known)
        return *known;
    int value = pull_anew(l, node, map);
    sw_map_put(l->draft.arena, &l->pulled, &key, key_bytes,
               sw_arena_copy(l->draft.arena, &value, sizeof value));
    return value;
}

static sw_loops loops_along(const sw_loop_plan *plan, sw_axes axes) {
    sw_loops loops = 0;
    for (int loop = 0; loop < plan->count; loop++)
        loops |= axes & SW_AXIS(plan->loops[loop].axis) ? SW_LOOP(loop) : 0;
    return loops;
}

static sw_axes long_axes(const sw_shape *shape) {
    sw_axes axes = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        axes |= shape->dims[axis] > 1 ? SW_AXIS(axis) : 0;
    return axes;
}

static void add_sink(lowering *l, const sw_node *node) {
    bool scatters = sw_is(node, SW_OP_SCATTER_ADD), sums = sw_sums_columns(node);
    const sw_node *value = scatters || sums ? node->inputs[0] : node;
    sw_instr_kind ordered = scatters ? SW_INSTR_SCATTER : sums ? SW_INSTR_SUM : SW_INSTR_STORE;
    sw_instr sink = sw_instr_of(sw_is_atomic_sum(node) ? SW_INSTR_ATOMIC : ordered, node->type.dtype);
    sink.op = scatters ? sw_scatter_op(node) : SW_OP_ADD;
    sink.args[SW_ARG_VALUE] = pull_whole(l, value);
    sink.loops = loops_along(&l->draft.plan, long_axes(&value->type.shape));

    sw_index_map map = sw_identity_map(&l->draft, &node->type.shape);
    if (scatters)
        sw_map_replace(&l->draft, &map, (int)node->attrs->axis, node->attrs->count,
                       pull_whole(l, node->inputs[1]));
    sw_shape strides = sw_layout_strides(&node->type.shape, &node->layout);
    sw_coordinate_map position = sw_map_position(&l->draft, &map, &strides);
    sink.at = position.at;
    sink.args[SW_ARG_SHIFT] = (int)position.shift;
    sink.buffer = sw_buffer_of(l->draft.arena, &l->kernel, node, true);
    sw_draft_add(&l->draft, sink);
}

// The largest shape that the stage writes or reduces. Every other one is that with its rows reduced.
static sw_shape find_domain(const sw_stage_nodes *stage, sw_axes *rows) {
    const sw_nodes *members = &stage->nodes;
    const sw_shape *domain = sw_domain_of(members->items[members->count - 1]);
    sw_axes everywhere = ~(sw_axes)0;
    *rows = 0;
    for (int i = 0; i < members->count; i++) {
        const sw_node *node = members->items[i];
        if (!stage->written[i] && node->op->op_class != SW_CLASS_REDUCE)
            continue;
        everywhere &= long_axes(sw_domain_of(node));
        if (sw_shape_size(sw_domain_of(node)) > sw_shape_size(domain))
            domain = sw_domain_of(node);
        if (sw_is(node, SW_OP_SCATTER_ADD) && !sw_is_atomic_sum(node))
            *rows |= SW_AXIS(node->attrs->axis);
        else if (node->op->op_class == SW_CLASS_REDUCE && !sw_sums_columns(node))
            *rows |= (sw_axes)node->attrs->axes;
    }
    *rows |= long_axes(domain) & ~everywhere;
    return *domain;
}

static sw_loop_plan plan_loops(const sw_shape *domain) {
    sw_loop_plan plan = {0};
    for (int axis = 0; axis < domain->rank; axis++) {
        if (domain->dims[axis] == 1)
            continue;
        plan.loops[plan.count].axis = axis;
        plan.loops[plan.count].step = 1;
        plan.loops[plan.count++].extent = domain->dims[axis];
    }
    return plan;
}

// Axes that share one of the tile domain's are its digits, the last one the fastest.
static void tile_loops(const sw_loop_plan *plan, const sw_shape *domain, const sw_shape *marks,
                       sw_tiling *tiling) {
    for (int loop = 0; loop < plan->count && marks->rank; loop++) {
        int axis = plan->loops[loop].axis;
        if (!marks->dims[axis])
            continue;
        tiling[loop] = (sw_tiling){(int)marks->dims[axis], plan->loops[loop].step};
        for (int inner = axis + 1; inner < domain->rank; inner++)
            tiling[loop].step *= marks->dims[inner] == marks->dims[axis] ? domain->dims[inner] : 1;
    }
}

// Starts again whenever a reshape has split a loop.
static lowering draft_nest(sw_arena *scratch, const sw_stage_nodes *members, const sw_kernel *kernel,
                           sw_loop_plan plan, sw_axes rows) {
    for (;;) {
        lowering l = {.draft = {.arena = scratch, .plan = plan},
                      .member = members->nodes.items[0],
                      .rows = loops_along(&plan, rows)};
        l.kernel.buffers.items = sw_arena_copy(scratch, kernel->buffers.items,
                                               (size_t)kernel->buffers.count * sizeof *kernel->buffers.items);
        l.kernel.buffers.count = l.kernel.buffers.capacity = kernel->buffers.count;
        for (int i = 0; i < members->nodes.count && !l.draft.outdated; i++)
            if (members->written[i])
                add_sink(&l, members->nodes.items[i]);
        if (!l.draft.outdated)
            return l;
        plan = l.draft.plan;
    }
}

sw_stage sw_lower_nest(sw_arena *arena, const sw_stage_nodes *members, sw_kernel *kernel) {
    sw_arena *scratch = sw_arena_create();
    sw_axes rows = 0;
    sw_shape domain = find_domain(members, &rows);
    lowering l = draft_nest(scratch, members, kernel, plan_loops(&domain), rows);
    for (int i = kernel->buffers.count; i < l.kernel.buffers.count; i++)
        SW_PUSH(arena, &kernel->buffers, l.kernel.buffers.items[i]);

    sw_nest *nest = sw_arena_copy(arena, &l.draft.nest, sizeof *nest);
    nest->instrs.items =
        sw_arena_copy(arena, nest->instrs.items, (size_t)nest->instrs.count * sizeof(sw_instr));
    nest->instrs.capacity = nest->instrs.count;
    nest->loop_count = l.draft.plan.count;
    for (int loop = 0; loop < nest->loop_count; loop++)
        nest->extents[loop] = l.draft.plan.loops[loop].extent;
    sw_stage stage = {.nest = nest};
    tile_loops(&l.draft.plan, &domain, &members->nodes.items[members->nodes.count - 1]->tiling, stage.tiling);
    sw_nest_arrange(nest, l.rows, stage.tiling);
    sw_arena_destroy(scratch);
    return stage;
}
