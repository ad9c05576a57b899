// A graph has static shapes, so the model builds two, for batches that differ by one sample. An extent that
// differs between them is written as a multiple of the input's batch.
#include "formats/onnx/write_nodes.h"
#include "formats/onnx/write_parts.h"
#include "graph/ops.h"

#include <math.h>

enum { IR_VERSION = 8, OPSET = 17, SAMPLES = 2 };

typedef struct {
    sw_node_writer *w;
    const sw_graph *graph, *larger;
    const char **names; // by node id
    const char *batch;  // of the value that is the batch's size
} translator;

// The node's shape for the batch at hand, plus `offsets`.
static const char *extents(translator *t, const sw_node *node, sw_shape offsets) {
    sw_shape each = t->larger->nodes.items[node->id]->type.shape, fixed = node->type.shape;
    bool grows = !sw_shape_equal(&each, &fixed);
    for (int i = 0; i < each.rank; i++) {
        each.dims[i] -= fixed.dims[i];
        fixed.dims[i] += offsets.dims[i] - SAMPLES * each.dims[i];
    }
    const char *base = sw_emit_list(t->w, fixed);
    return grows ? sw_emit(t->w, "Add",
                           SW_NAMES(base, sw_emit(t->w, "Mul", SW_NAMES(t->batch, sw_emit_list(t->w, each)))))
                 : base;
}

static const char *shape_of(translator *t, const sw_node *node) {
    return extents(t, node, (sw_shape){0});
}

static bool is_stretched(const sw_node *node) {
    return sw_is(node, SW_OP_BROADCAST) || sw_is(node, SW_OP_FILL);
}

// A value that broadcasts to the node's.
static const char *unstretched(translator *t, const sw_node *node) {
    while (sw_is(node, SW_OP_BROADCAST))
        node = node->inputs[0];
    if (!sw_is(node, SW_OP_FILL))
        return t->names[node->id];
    bool is_float = sw_dtype_is_float(node->type.dtype);
    return sw_emit_scalar(t->w, node->type.dtype,
                          is_float ? node->attrs->real : (double)node->attrs->integer);
}

// Most ONNX ops broadcast by themselves, so a value is stretched only once one needs that.
static const char *operand(translator *t, const sw_node *reader, int input) {
    const sw_node *node = reader->inputs[input];
    if (!t->names[node->id]) {
        const char *small = unstretched(t, node);
        t->names[node->id] = sw_emit(t->w, "Expand", SW_NAMES(small, shape_of(t, node)));
    }
    return t->names[node->id];
}

static const char *elementwise(translator *t, const char *op, const sw_node *node) {
    const char *inputs[4] = {0};
    bool has_whole = false;
    for (int i = 0; i < node->input_count; i++)
        has_whole |= !is_stretched(node->inputs[i]);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = has_whole || i ? unstretched(t, node->inputs[i]) : operand(t, node, i);
    return sw_emit(t->w, op, inputs);
}

static const char *with_number(translator *t, const char *op, const char *x, double number) {
    return sw_emit(t->w, op, SW_NAMES(x, sw_emit_scalar(t->w, SW_F32, number)));
}

static const char *gelu(translator *t, const char *x, bool by_tanh) {
    const char *gate = NULL;
    if (by_tanh) {
        const char *cube = sw_emit(t->w, "Mul", SW_NAMES(x, sw_emit(t->w, "Mul", SW_NAMES(x, x))));
        const char *inner = sw_emit(t->w, "Add", SW_NAMES(x, with_number(t, "Mul", cube, 0.044715)));
        gate = sw_emit(t->w, "Tanh", SW_NAMES(with_number(t, "Mul", inner, sqrt(2 / M_PI))));
    } else {
        gate = sw_emit(t->w, "Erf", SW_NAMES(with_number(t, "Mul", x, M_SQRT1_2)));
    }
    return with_number(t, "Mul", sw_emit(t->w, "Mul", SW_NAMES(x, with_number(t, "Add", gate, 1))), 0.5);
}

// Over the last axis.
static const char *layer_norm(translator *t, const sw_node *node) {
    const char *inputs[] = {operand(t, node, 0), NULL, NULL, NULL};
    for (int i = 1; i < node->input_count; i++) {
        const char *row = unstretched(t, node->inputs[i]);
        inputs[i] = sw_emit(t->w, "Reshape", SW_NAMES(row, sw_emit_list(t->w, SW_SHAPE(-1))));
    }
    return sw_emit_with(t->w, "LayerNormalization", inputs,
                        (sw_setting){"epsilon", .real = (float)node->attrs->real});
}

static const char *iota(translator *t, const sw_node *node) {
    sw_dtype dtype = node->type.dtype;
    const char *bounds[] = {sw_emit_scalar(t->w, dtype, 0), NULL, NULL, NULL};
    bounds[1] = sw_emit_scalar(t->w, dtype, (double)sw_shape_size(&node->type.shape));
    bounds[2] = sw_emit_scalar(t->w, dtype, 1);
    const char *flat = sw_emit(t->w, "Range", bounds);
    return sw_emit(t->w, "Reshape", SW_NAMES(flat, shape_of(t, node)));
}

static const char *slice(translator *t, const sw_node *node, const char *x) {
    const char *starts = sw_emit_list(t->w, node->attrs->starts);
    return sw_emit(t->w, "Slice", SW_NAMES(x, starts, extents(t, node, node->attrs->starts)));
}

static const char *with_axis(translator *t, const char *op, const sw_node *node) {
    const char **inputs = SW_NEW(t->graph->arena, const char *, node->input_count + 1);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = operand(t, node, i);
    return sw_emit_with(t->w, op, inputs, (sw_setting){"axis", .integers = SW_SHAPE(node->attrs->axis)});
}

// NULL for a node that no built-in model has.
static const char *translate(translator *t, const sw_node *node) {
    static const char *const same[SW_OP_COUNT] = {
        [SW_OP_ADD] = "Add",         [SW_OP_SUB] = "Sub",
        [SW_OP_MUL] = "Mul",         [SW_OP_DIV] = "Div",
        [SW_OP_SQRT] = "Sqrt",       [SW_OP_TANH] = "Tanh",
        [SW_OP_SIGMOID] = "Sigmoid", [SW_OP_RELU] = "Relu",
        [SW_OP_SELECT] = "Where",    [SW_OP_LESS_EQUAL] = "LessOrEqual"};
    sw_opcode code = node->op->code;
    if (code < SW_OP_COUNT && same[code])
        return elementwise(t, same[code], node);
    const char *x = node->input_count ? operand(t, node, 0) : NULL;
    bool is_last_axis = node->attrs->axes && node->attrs->axes == SW_AXIS(node->type.shape.rank - 1);
    switch (code) {
    case SW_OP_INPUT:
        return node->attrs->space == SW_SPACE_DATA ? t->w->draft->model->inputs.items[node->attrs->index].name
                                                   : sw_emit_weight(t->w, (int)node->attrs->index);
    case SW_OP_IOTA:
        return iota(t, node);
    case SW_OP_RESHAPE:
        return sw_emit(t->w, "Reshape", SW_NAMES(x, shape_of(t, node)));
    case SW_OP_TRANSPOSE:
        return sw_emit_with(t->w, "Transpose", SW_NAMES(x),
                            (sw_setting){"perm", node->attrs->order, .is_list = true});
    case SW_OP_SLICE:
        return sw_shape_size(&node->attrs->steps) == 1 ? slice(t, node, x) : NULL;
    case SW_OP_CONCAT:
        return with_axis(t, "Concat", node);
    case SW_OP_GATHER:
        return with_axis(t, "GatherElements", node);
    case SW_OP_MATMUL:
        return sw_emit(t->w, "MatMul", SW_NAMES(x, operand(t, node, 1)));
    case SW_OP_GELU:
    case SW_OP_GELU_TANH:
        return gelu(t, x, code == SW_OP_GELU_TANH);
    case SW_OP_REDUCE_SUM:
        return is_last_axis ? sw_emit(t->w, "ReduceSum", SW_NAMES(x, sw_emit_list(t->w, SW_SHAPE(-1))))
                            : NULL;
    case SW_OP_SOFTMAX:
        return is_last_axis ? sw_emit(t->w, "Softmax", SW_NAMES(x)) : NULL;
    case SW_OP_LAYER_NORM:
        return is_last_axis ? layer_norm(t, node) : NULL;
    default:
        return NULL;
    }
}

static sw_status add_graph(translator *t) {
    enum { NAME = 2 };
    const sw_model *model = t->w->draft->model;
    sw_rope_text(&t->w->draft->main, NAME, model->name);
    t->batch = sw_emit_with(t->w, "Shape", SW_NAMES(model->inputs.items[0].name),
                            (sw_setting){"end", .integers = SW_SHAPE(1)});
    for (int id = 0; id < t->graph->nodes.count; id++) {
        const sw_node *node = t->graph->nodes.items[id];
        if (!is_stretched(node) && !(t->names[id] = translate(t, node)))
            return sw_error(SW_FAILED, "node '%s' (%s) cannot be written as ONNX", node->origin.name,
                            node->op->name);
    }
    for (int i = 0; i < model->inputs.count; i++)
        sw_emit_input(t->w, &model->inputs.items[i]);
    for (int i = 0; i < model->outputs.count; i++)
        sw_emit_output(t->w, &model->outputs.items[i], t->names[t->graph->outputs.items[i].node->id]);
    return SW_OK;
}

static sw_status build_for(sw_arena *arena, const sw_model *model, int64_t samples, const sw_graph **graph) {
    sw_tensor *inputs = SW_NEW(arena, sw_tensor, model->inputs.count);
    for (int i = 0; i < model->inputs.count; i++) {
        inputs[i].type = model->inputs.items[i].type;
        inputs[i].type.shape.dims[0] = samples;
    }
    sw_forward forward = {0};
    SW_TRY(model->build(model, arena, &(sw_model_request){.inputs = inputs}, &forward));
    *graph = forward.graph;
    return SW_OK;
}

sw_status sw_draft_from_graph(sw_onnx_draft *draft) {
    enum { IR = 1, PRODUCER_NAME = 2, OPSET_IMPORT = 8, VERSION = 2 };
    sw_rope *rope = &draft->main;
    translator t = {.w = &(sw_node_writer){.draft = draft}};
    SW_TRY(build_for(rope->arena, draft->model, SAMPLES, &t.graph));
    SW_TRY(build_for(rope->arena, draft->model, SAMPLES + 1, &t.larger));
    if (t.graph->nodes.count != t.larger->nodes.count)
        return sw_error(SW_FAILED, "the graph's nodes depend on the batch, so it cannot be written as ONNX");
    t.names = SW_NEW(rope->arena, const char *, t.graph->nodes.count);
    sw_rope_integer(rope, IR, IR_VERSION);
    sw_rope_text(rope, PRODUCER_NAME, "swingle");
    sw_rope_mark mark = sw_rope_begin(rope);
    SW_TRY(add_graph(&t));
    sw_rope_end(rope, mark, SW_MODEL_GRAPH);
    mark = sw_rope_begin(rope);
    sw_rope_integer(rope, VERSION, OPSET);
    sw_rope_end(rope, mark, OPSET_IMPORT);
    return SW_OK;
}
