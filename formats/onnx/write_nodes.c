#include "formats/onnx/write_nodes.h"

#include "formats/onnx/write_parts.h"

enum { GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { ATTRIBUTE_FLOAT = 2, ATTRIBUTE_INT = 3, ATTRIBUTE_INTS = 8, ATTRIBUTE_TYPE = 20 };
enum { KIND_FLOAT = 1, KIND_INT = 2, KIND_TENSOR = 4, KIND_INTS = 7 };

static const char *fresh_name(sw_node_writer *w, const char *op) {
    return sw_arena_format(w->draft->main.arena, "/%s_%d", op, w->names++);
}

static sw_rope_mark begin_node(sw_rope *rope, const char *op, const char *const *inputs, const char *output) {
    sw_rope_mark mark = sw_rope_begin(rope);
    for (; *inputs; inputs++)
        sw_rope_text(rope, SW_NODE_INPUT, *inputs);
    sw_rope_text(rope, SW_NODE_OUTPUT, output);
    sw_rope_text(rope, SW_NODE_OP_TYPE, op);
    return mark;
}

static sw_rope_mark begin_attribute(sw_rope *rope, const char *name, int kind) {
    sw_rope_mark mark = sw_rope_begin(rope);
    sw_rope_text(rope, SW_ATTRIBUTE_NAME, name);
    sw_rope_integer(rope, ATTRIBUTE_TYPE, kind);
    return mark;
}

static void add_setting(sw_rope *rope, const sw_setting *setting) {
    int kind = setting->is_list ? KIND_INTS : setting->integers.rank ? KIND_INT : KIND_FLOAT;
    sw_rope_mark mark = begin_attribute(rope, setting->name, kind);
    for (int i = 0; i < setting->integers.rank; i++)
        sw_rope_integer(rope, setting->is_list ? ATTRIBUTE_INTS : ATTRIBUTE_INT, setting->integers.dims[i]);
    if (kind == KIND_FLOAT)
        sw_rope_float(rope, ATTRIBUTE_FLOAT, setting->real);
    sw_rope_end(rope, mark, SW_NODE_ATTRIBUTE);
}

const char *sw_emit_with(sw_node_writer *w, const char *op, const char *const *inputs, sw_setting setting) {
    const char *name = fresh_name(w, op);
    sw_rope_mark mark = begin_node(&w->draft->main, op, inputs, name);
    if (setting.name)
        add_setting(&w->draft->main, &setting);
    sw_rope_end(&w->draft->main, mark, SW_GRAPH_NODE);
    return name;
}

const char *sw_emit(sw_node_writer *w, const char *op, const char *const *inputs) {
    return sw_emit_with(w, op, inputs, (sw_setting){0});
}

static void add_tensor(sw_onnx_draft *draft, int field, const char *name, sw_type type,
                       sw_piece_of_file elements) {
    enum { DIMS = 1, DATA_TYPE = 2 };
    sw_rope *rope = &draft->main;
    sw_rope_mark mark = sw_rope_begin(rope);
    for (int i = 0; i < type.shape.rank; i++)
        sw_rope_integer(rope, DIMS, type.shape.dims[i]);
    sw_rope_integer(rope, DATA_TYPE, sw_onnx_dtype_code(type.dtype));
    sw_rope_text(rope, SW_TENSOR_NAME, name);
    sw_draft_elements(draft, elements);
    sw_rope_end(rope, mark, field);
}

static void add_constant(sw_onnx_draft *draft, const char *name, sw_type type, sw_piece_of_file elements) {
    sw_rope *rope = &draft->main;
    sw_rope_mark node = begin_node(rope, "Constant", SW_NAMES(NULL), name);
    sw_rope_mark value = begin_attribute(rope, "value", KIND_TENSOR);
    add_tensor(draft, SW_ATTRIBUTE_TENSOR, name, type, elements);
    sw_rope_end(rope, value, SW_NODE_ATTRIBUTE);
    sw_rope_end(rope, node, SW_GRAPH_NODE);
}

static const char *literal(sw_node_writer *w, sw_type type, const void *data) {
    const char *name = fresh_name(w, "Constant");
    sw_bytes bytes = {sw_arena_copy(w->draft->main.arena, data, sw_type_bytes(&type)), sw_type_bytes(&type)};
    add_constant(w->draft, name, type, (sw_piece_of_file){.bytes = bytes});
    return name;
}

const char *sw_emit_list(sw_node_writer *w, sw_shape values) {
    return literal(w, (sw_type){SW_I64, SW_SHAPE(values.rank)}, values.dims);
}

const char *sw_emit_scalar(sw_node_writer *w, sw_dtype dtype, double value) {
    int64_t room = 0;
    sw_tensor tensor = {{.dtype = dtype}, &room};
    sw_tensor_set_real(&tensor, 0, value);
    return literal(w, tensor.type, &room);
}

const char *sw_emit_weight(sw_node_writer *w, int weight) {
    const sw_weight *own = &w->draft->model->weights.items[weight];
    sw_piece_of_file elements = sw_weight_piece(w->draft->model, weight, SW_F32);
    if (sw_is_saved(own))
        add_tensor(w->draft, SW_GRAPH_INITIALIZER, own->name, (sw_type){SW_F32, own->shape}, elements);
    else
        add_constant(w->draft, own->name, (sw_type){SW_F32, own->shape}, elements);
    return own->name;
}

static void add_port(sw_rope *rope, int field, const sw_port *port) {
    enum {
        NAME = 1,
        TYPE = 2,
        TENSOR_TYPE = 1,
        ELEM_TYPE = 1,
        SHAPE = 2,
        DIM = 1,
        DIM_VALUE = 1,
        DIM_PARAM = 2
    };
    sw_rope_mark info = sw_rope_begin(rope);
    sw_rope_text(rope, NAME, port->name);
    sw_rope_mark type = sw_rope_begin(rope), tensor = sw_rope_begin(rope);
    sw_rope_integer(rope, ELEM_TYPE, sw_onnx_dtype_code(port->type.dtype));
    sw_rope_mark shape = sw_rope_begin(rope);
    for (int i = 0; i < port->type.shape.rank; i++) {
        sw_rope_mark dim = sw_rope_begin(rope);
        if (i)
            sw_rope_integer(rope, DIM_VALUE, port->type.shape.dims[i]);
        else
            sw_rope_text(rope, DIM_PARAM, "batch");
        sw_rope_end(rope, dim, DIM);
    }
    sw_rope_end(rope, shape, SHAPE);
    sw_rope_end(rope, tensor, TENSOR_TYPE);
    sw_rope_end(rope, type, TYPE);
    sw_rope_end(rope, info, field);
}

void sw_emit_input(sw_node_writer *w, const sw_port *port) {
    add_port(&w->draft->main, GRAPH_INPUT, port);
}

void sw_emit_output(sw_node_writer *w, const sw_port *port, const char *value) {
    sw_rope *rope = &w->draft->main;
    sw_rope_end(rope, begin_node(rope, "Identity", SW_NAMES(value), port->name), SW_GRAPH_NODE);
    add_port(rope, GRAPH_OUTPUT, port);
}
